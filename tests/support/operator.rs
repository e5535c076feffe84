//! Operator-mode credentials, as `nsc` would make them.
//!
//! ```text
//! let mut operator = Operator::generate();
//! let account = operator.account("APP", json!({"tiered_limits": {"R1": {"disk_storage": -1, "streams": 3}}}));
//! let server = Server::builder().config(operator.config()).start();
//! let client = proxy.connect_with(account.user("alice").options()).await;
//! ```

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use nkeys::KeyPair;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::merged;

pub struct Operator {
    key: KeyPair,
    system_account: String,
    /// Each account's JWT, by its public key.
    accounts: BTreeMap<String, String>,
}

impl Operator {
    pub fn generate() -> Self {
        let key = KeyPair::new_operator();
        let mut operator = Self { key, system_account: String::new(), accounts: BTreeMap::new() };
        operator.system_account = operator.account("SYS", json!({})).id();
        operator
    }

    /// Adds an account. `limits` uses the JWT's names: `disk_storage`, `mem_storage`, `streams`,
    /// `consumer`, `conn`, or `tiered_limits` with those under `R1` and `R3`. Without any storage
    /// the account has no JetStream.
    pub fn account(&mut self, name: &str, limits: Value) -> Account {
        let account = Account { key: KeyPair::new_account(), name: name.into() };
        self.set_limits(&account, limits);
        account
    }

    /// Issues the account's JWT anew. A server sees it once it is given the new [`Self::config`].
    pub fn set_limits(&mut self, account: &Account, limits: Value) {
        let unlimited = json!({
            "subs": -1, "data": -1, "payload": -1, "imports": -1, "exports": -1,
            "wildcards": true, "conn": -1, "leaf": -1,
        });
        let claims = json!({"type": "account", "limits": merged(unlimited, limits)});
        self.accounts.insert(account.id(), jwt(&self.key, &account.key, &account.name, claims));
    }

    /// Server configuration that trusts this operator and holds its accounts in memory.
    pub fn config(&self) -> String {
        let operator = jwt(&self.key, &self.key, "test", json!({"type": "operator"}));
        format!(
            "operator: {operator:?}\nsystem_account: {:?}\nresolver: MEMORY\nresolver_preload: {:#}\n",
            self.system_account,
            json!(self.accounts),
        )
    }
}

pub struct Account {
    key: KeyPair,
    name: String,
}

impl Account {
    /// The public key, by which the server knows the account.
    pub fn id(&self) -> String {
        self.key.public_key()
    }

    pub fn user(&self, name: &str) -> User {
        self.user_with(name, json!({}))
    }

    /// `claims` may hold `pub` and `sub` permissions, or `"bearer_token": true`, which lets the JWT
    /// serve as an MQTT password.
    pub fn user_with(&self, name: &str, claims: Value) -> User {
        let key = KeyPair::new_user();
        let unlimited = json!({"type": "user", "subs": -1, "data": -1, "payload": -1});
        let jwt = jwt(&self.key, &key, name, merged(unlimited, claims));
        let user = User { jwt, seed: key.seed().unwrap(), file: NamedTempFile::new().unwrap() };
        std::fs::write(user.creds_file(), user.creds()).unwrap();
        user
    }
}

pub struct User {
    pub jwt: String,
    pub seed: String,
    file: NamedTempFile,
}

impl User {
    pub fn creds(&self) -> String {
        let block =
            |label, text| format!("-----BEGIN {label}-----\n{text}\n------END {label}------\n\n");
        block("NATS USER JWT", &self.jwt) + &block("USER NKEY SEED", &self.seed)
    }

    /// Exists for as long as this user does.
    pub fn creds_file(&self) -> &Path {
        self.file.path()
    }

    pub fn options(&self) -> async_nats::ConnectOptions {
        async_nats::ConnectOptions::with_credentials(&self.creds()).unwrap()
    }
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, name: &str, nats: Value) -> String {
    let header = json!({"typ": "JWT", "alg": "ed25519-nkey"});
    let claims = json!({
        "jti": format!("{:032X}", fastrand::u128(..)),
        "iat": std::time::UNIX_EPOCH.elapsed().unwrap().as_secs(),
        "iss": issuer.public_key(),
        "sub": subject.public_key(),
        "name": name,
        "nats": merged(nats, json!({"version": 2})),
    });
    let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64.encode(issuer.sign(signed.as_bytes()).unwrap()))
}
