//! The `nats` CLI's context files.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use super::target::{Target, read_secret};

/// The CLI writes every key, and leaves the unused ones empty.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    url: String,
    user: String,
    password: String,
    token: String,
    creds: String,
    nkey: String,
    user_jwt: String,
    user_seed: String,
    cert: String,
    key: String,
    ca: String,
    tls_first: bool,
    inbox_prefix: String,
    jetstream_domain: String,
    socks_proxy: String,
    nsc: String,
}

impl Target {
    /// `name` is a context's name, or the path of its file.
    pub fn from_context(name: &str) -> Result<Self> {
        let path = if name.to_lowercase().ends_with(".json") {
            name.into()
        } else {
            folder()?.join(format!("{name}.json"))
        };
        // The parser's own message may quote a value.
        let settings: Settings = serde_json::from_str(&read_secret(&path)?).map_err(|error| {
            anyhow!("{} is not a context file: see line {}", path.display(), error.line())
        })?;
        settings.target()
    }
}

impl Settings {
    fn target(&self) -> Result<Target> {
        ensure!(self.nsc.is_empty(), "nsc: {RUNS_A_PROGRAM}");
        ensure!(self.socks_proxy.is_empty(), "socks_proxy: lookups cannot use a SOCKS proxy");
        let url = given(&self.url).unwrap_or("127.0.0.1:4222");
        let mut target = self.log_in(Target::from_urls(url).context("url")?)?;
        target.domain = given(&self.jetstream_domain).map(Into::into);
        let mut options = target.options;
        if let Some(ca) = given(&self.ca) {
            options = options.add_root_certificates(existing_file(ca).context("ca")?);
        }
        if let Some(cert) = given(&self.cert) {
            let cert = existing_file(cert).context("cert")?;
            options =
                options.add_client_certificate(cert, existing_file(&self.key).context("key")?);
        }
        if self.tls_first {
            options = options.tls_first();
        }
        if let Some(prefix) = given(&self.inbox_prefix) {
            options = options.custom_inbox_prefix(prefix);
        }
        target.options = options;
        Ok(target)
    }

    fn log_in(&self, mut target: Target) -> Result<Target> {
        if let Some(user) = given(&self.user) {
            let password = given(&self.password).map(value).transpose().context("password")?;
            target = target.with_user(user.into(), password);
        }
        if let Some(token) = given(&self.token) {
            target = target.with_user(value(token).context("token")?, None);
        }
        if let Some(creds) = given(&self.creds) {
            file(creds).and_then(|creds| target.with_creds(&creds)).context("creds")
        } else if let Some(jwt) = given(&self.user_jwt) {
            let jwt = block("NATS USER JWT", &value(jwt).context("user_jwt")?);
            let seed = block("USER NKEY SEED", &value(&self.user_seed).context("user_seed")?);
            target.with_creds(&(jwt + &seed)).context("user_jwt and user_seed")
        } else if let Some(nkey) = given(&self.nkey) {
            file(nkey).and_then(|seed| target.with_nkey(&seed)).context("nkey")
        } else {
            Ok(target)
        }
    }
}

const RUNS_A_PROGRAM: &str = "it takes another program to fetch this, and natsleuth runs none; \
    put the credential in a file, or refer to a variable with env://";

fn given(setting: &str) -> Option<&str> {
    Some(setting).filter(|text| !text.is_empty())
}

/// A setting that holds its value, or refers to it.
fn value(setting: &str) -> Result<String> {
    Ok(referred(setting)?.map_or_else(|| setting.into(), |text| text.trim().into()))
}

/// A setting that names a file, or refers to what would be in it.
fn file(setting: &str) -> Result<String> {
    referred(setting)?.map_or_else(|| read_secret(&expanded(setting)), Ok)
}

fn referred(setting: &str) -> Result<Option<String>> {
    if let Some(data) = setting.strip_prefix("data:") {
        let bytes = data.split_once(";base64,").and_then(|(_, text)| STANDARD.decode(text).ok());
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        return text.map(Some).context("expected data:;base64, and then text in base64");
    }
    Ok(match setting.split_once("://") {
        Some(("file", path)) => Some(read_secret(&expanded(path))?),
        Some(("env", name)) => {
            Some(env::var(name).ok().with_context(|| format!("{name} is not set"))?)
        }
        Some(("op" | "nsc", _)) => bail!(RUNS_A_PROGRAM),
        _ => None,
    })
}

fn existing_file(setting: &str) -> Result<PathBuf> {
    let path = expanded(setting);
    read_secret(&path).map(|_| path)
}

fn block(label: &str, text: &str) -> String {
    format!("-----BEGIN {label}-----\n{text}\n------END {label}------\n\n")
}

fn expanded(path: &str) -> PathBuf {
    let at_home = path.strip_prefix("~/").and_then(|rest| Some(env::home_dir()?.join(rest)));
    at_home.unwrap_or_else(|| path.into())
}

fn folder() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_CONFIG_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let base = chosen.or_else(|| Some(env::home_dir()?.join(".config")));
    Ok(base.context("neither XDG_CONFIG_HOME nor HOME is set")?.join("nats/context"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::track::base::login::Identity;

    fn target(settings: Value) -> Result<Target> {
        serde_json::from_value::<Settings>(settings).unwrap().target()
    }

    #[test]
    fn a_seed_may_be_inline_data() {
        let key = nkeys::KeyPair::new_user();
        let data = format!("data:;base64,{}", STANDARD.encode(key.seed().unwrap()));
        let login = target(json!({"nkey": data, "user": ""})).unwrap().candidate().login;
        assert_eq!(login, Identity::Nkey(key.public_key().into()));
    }

    #[test]
    fn nothing_that_runs_a_program_is_accepted() {
        for settings in [
            json!({"creds": "op://vault/item/creds"}),
            json!({"creds": "nsc://operator/account/user"}),
            json!({"user": "app", "password": "op://vault/item/password"}),
            json!({"nsc": "nsc://operator/account/user"}),
        ] {
            let error = target(settings).err().unwrap();
            assert!(format!("{error:#}").contains("natsleuth runs none"), "{error:#}");
        }
    }

    #[test]
    fn a_seed_in_place_of_its_file_is_not_shown() {
        let seed = nkeys::KeyPair::new_user().seed().unwrap();
        let error = target(json!({"nkey": seed})).err().unwrap();
        assert!(!format!("{error:#}").contains(&seed));
    }
}
