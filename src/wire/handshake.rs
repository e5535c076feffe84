//! The JSON of INFO and CONNECT, and the claims of a user's JWT.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{mqtt, secret};

/// What a server says of itself. The default stands for an INFO that was not seen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    /// New at every start.
    pub server_id: Option<String>,
    pub server_name: Option<String>,
    pub version: Option<String>,
    pub max_payload: Option<usize>,
    pub jetstream: bool,
    pub domain: Option<String>,
    pub cluster: Option<String>,
    pub remote_account: Option<String>,
    /// That account is the system account.
    pub acc_is_sys: bool,
    pub connect_urls: Vec<String>,
    /// Lame-duck mode.
    pub ldm: bool,
}

impl Info {
    pub fn parse(json: &[u8]) -> Option<Self> {
        ignoring_key_case(json)
    }

    /// A server that was given no name goes by its id.
    pub fn configured_name(&self) -> Option<&str> {
        self.server_name.as_deref().filter(|_| self.server_name != self.server_id)
    }

    pub fn release(&self) -> Option<Release> {
        let mut numbers =
            self.version.as_deref()?.trim_start_matches('v').split('.').map(str::parse);
        Some(Release(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    /// False when the version is unknown.
    pub fn is_older_than(&self, release: Release) -> bool {
        self.release().is_some_and(|own| own < release)
    }

    /// For behaviour that changed within a release. False when the version is unknown.
    pub fn is_older_than_patch(&self, release: Release, patch: u32) -> bool {
        let own_patch = || self.version.as_deref()?.split(['.', '-']).nth(2)?.parse().ok();
        self.release().is_some_and(|own| (own, own_patch().unwrap_or(0)) < (release, patch))
    }

    /// Whether the server is in a cluster, or was not seen to be alone.
    pub fn may_have_peers(&self) -> bool {
        self.cluster.is_some() || self.version.is_none()
    }

    /// Whether the server was seen to run without JetStream.
    pub fn lacks_jetstream(&self) -> bool {
        self.version.is_some() && !self.jetstream
    }
}

/// A server's major and minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32, pub u32);

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// What a client says of itself. It holds secrets, so it has no `Debug`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Connect {
    pub name: Option<String>,
    pub lang: Option<String>,
    pub version: Option<String>,
    pub user: Option<String>,
    pub pass: Option<String>,
    pub auth_token: Option<String>,
    pub nkey: Option<String>,
    pub jwt: Option<String>,
    pub no_responders: bool,
    /// Whether its own subscriptions get what it publishes, as they do by default.
    pub echo: Option<bool>,
}

impl Connect {
    pub fn parse(json: &[u8]) -> Option<Self> {
        ignoring_key_case(json)
    }

    /// An MQTT login as the server reads it: the password is also tried as a token and as a JWT.
    pub fn of_mqtt(connect: &mqtt::Connect<'_>) -> Self {
        let text =
            |bytes: &[u8]| (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into());
        let field = |field: &Option<mqtt::Field<'_>>| text(field.as_ref()?.value);
        let password: Option<String> = field(&connect.password);
        let version = match connect.protocol_level {
            3 => Some("3.1"),
            mqtt::LEVEL_3_1_1 => Some("3.1.1"),
            5 => Some("5"),
            _ => None,
        };
        Self {
            name: text(connect.client_id),
            lang: Some("MQTT".into()),
            version: version.map(Into::into),
            // A token needs some user name beside it, and is often given as both.
            user: field(&connect.user).filter(|user| password.as_ref() != Some(user)),
            auth_token: password.clone(),
            pass: password,
            ..Self::default()
        }
    }

    /// The name of the user who logs in, as far as it is safe to show: the one in the user's JWT,
    /// or else the one that was given with a password.
    pub fn user_name(&self) -> Option<String> {
        let in_jwt = self.jwt.iter().chain(&self.auth_token).find_map(|jwt| name_in_jwt(jwt));
        in_jwt.into_iter().chain(self.user.clone()).find(|name| !self.is_secret(name))
    }

    /// The client's name, unless it gives a secret away, as a device's id that is its token does.
    pub fn client_name(&self) -> Option<&str> {
        self.name.as_deref().filter(|name| !self.is_secret(name))
    }

    /// Its language and version, as in `python3 2.17.0`.
    pub fn library(&self) -> Option<String> {
        let library =
            format!("{} {}", self.lang.as_ref()?, self.version.as_deref().unwrap_or_default());
        Some(secret::masked(library.trim_end()).into())
    }

    /// Whether a text of this login, such as its user or its client's name, gives a secret away.
    pub fn is_secret(&self, text: &str) -> bool {
        /// A shorter password may be part of a name by chance.
        const DISTINCTIVE: usize = 12;
        let repeats = |secret: &String| {
            text == secret || (secret.len() >= DISTINCTIVE && text.contains(secret.as_str()))
        };
        // A user without a password is often a token in the wrong place, as from nats://token@host.
        let lone_user = self.user.as_ref().filter(|_| self.pass.is_none());
        self.pass.iter().chain(&self.auth_token).chain(lone_user).any(repeats)
            || secret::masked(text) != text
    }
}

/// Reads an object as the server does: keys in any case, and null or "" as good as absent.
fn ignoring_key_case<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    let fields: Map<String, Value> = serde_json::from_str(&String::from_utf8_lossy(json)).ok()?;
    let fields = fields
        .into_iter()
        .filter(|(_, value)| !value.is_null() && value != "")
        .map(|(key, value)| (key.to_lowercase(), value));
    serde_json::from_value(Value::Object(fields.collect())).ok()
}

/// The public key of the account that a user's JWT belongs to.
pub fn account_of_jwt(jwt: &str) -> Option<String> {
    claim(jwt, &["/nats/issuer_account", "/issuer_account", "/iss"])
}

pub fn name_in_jwt(jwt: &str) -> Option<String> {
    claim(jwt, &["/name"])
}

/// The first of these claims that the JWT makes. Its signature is not checked.
fn claim(jwt: &str, paths: &[&str]) -> Option<String> {
    let claims = URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    let text = |path: &&str| claims.pointer(path)?.as_str().filter(|text| !text.is_empty());
    paths.iter().find_map(text).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_ignore_case_and_escapes() {
        let connect =
            Connect::parse(br#"{"NAME":"a","\u0075ser":"b","pass":"","jwt":null}"#).unwrap();
        assert_eq!(connect.name.as_deref(), Some("a"));
        assert_eq!(connect.user.as_deref(), Some("b"));
        assert_eq!((connect.pass, connect.jwt), (None, None));
    }

    #[test]
    fn a_user_is_named_unless_that_would_show_a_secret() {
        let jwt = format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(r#"{"iss":"ACC","name":"ann"}"#));
        for (fields, expected) in [
            (r#""user":"bob","pass":"pw""#, Some("bob")),
            (r#""jwt":"JWT","user":"bob","pass":"pw""#, Some("ann")),
            (r#""auth_token":"JWT""#, Some("ann")),
            (r#""user":"token""#, None),
            (r#""user":"token","pass":"token""#, None),
            (r#""user":"id:0123456789abcdef","pass":"0123456789abcdef""#, None),
            (r#""user":"JWT","pass":"pw""#, None),
        ] {
            let json = format!("{{{fields}}}").replace("JWT", &jwt);
            let name = Connect::parse(json.as_bytes()).unwrap().user_name();
            assert_eq!(name.as_deref(), expected, "{fields}");
        }
    }

    #[test]
    fn releases_compare_as_numbers() {
        let info = Info::parse(br#"{"version":"2.9.10-beta.1"}"#).unwrap();
        assert!(info.is_older_than(Release(2, 10)));
        assert!(!Info::default().is_older_than(Release(2, 10)));
    }

    #[test]
    fn a_signing_key_does_not_hide_the_account() {
        let jwt = |claims: &str| format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims));
        let account = |claims| account_of_jwt(&jwt(claims));
        assert_eq!(
            account(r#"{"iss":"AKEY","nats":{"issuer_account":"ACC"}}"#).as_deref(),
            Some("ACC")
        );
        assert_eq!(account(r#"{"iss":"ACC","nats":{}}"#).as_deref(), Some("ACC"));
        assert_eq!(account_of_jwt("hunter2"), None);
    }
}
