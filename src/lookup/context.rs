//! The `nats` CLI's context files.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use super::call::Api;
use super::target::{Target, read_secret};
use crate::wire::jetstream::api::{DEFAULT_PREFIX, domain_of};
use crate::wire::subject::name;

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
    jetstream_api_prefix: String,
    socks_proxy: String,
    windows_cert_store: String,
    nsc: String,
}

impl Target {
    /// `name` is a context's name, or the path of its file.
    pub fn from_context(name: &str) -> Result<Self> {
        let path = path_of(name)?;
        // The parser's own message may quote a value.
        let settings: Settings = serde_json::from_str(&read_secret(&path)?).map_err(|error| {
            anyhow!("{} is not a context file: see line {}", path.display(), error.line())
        })?;
        settings.target()
    }

    /// The context's own file, and those that it names.
    pub fn files_of_context(name: &str) -> Vec<PathBuf> {
        let Ok(path) = path_of(name) else { return Vec::new() };
        // A pipe can be read only once.
        let text = path.is_file().then(|| read_secret(&path).ok()).flatten();
        let settings = text.and_then(|text| serde_json::from_str(&text).ok());
        let Settings { password, token, creds, nkey, user_jwt, user_seed, cert, key, ca, .. } =
            settings.unwrap_or_default();
        let referred =
            [password, token, user_jwt, user_seed].into_iter().filter(|it| reference(it).is_some());
        let named = referred.chain([creds, nkey, cert, key, ca]).filter_map(|setting| {
            let setting = with_variables(&setting);
            match reference(&setting) {
                None => given(&setting).map(at_home),
                Some((Scheme::File, path)) => Some(at_home(path)),
                Some(_) => None,
            }
        });
        named.chain([path]).collect()
    }
}

fn path_of(name: &str) -> Result<PathBuf> {
    let is_path = name.to_lowercase().ends_with(".json");
    Ok(if is_path { name.into() } else { folder()?.join(format!("{name}.json")) })
}

impl Settings {
    fn target(&self) -> Result<Target> {
        ensure!(self.nsc.is_empty(), "nsc: {RUNS_A_PROGRAM}");
        ensure!(self.socks_proxy.is_empty(), "socks_proxy: natsleuth cannot use a SOCKS proxy");
        ensure!(
            self.windows_cert_store.is_empty(),
            "windows_cert_store: export the certificate, and give `cert` and `key`"
        );
        let url = given(&self.url).unwrap_or("127.0.0.1:4222");
        let mut target = self.log_in(Target::from_urls(url).context("url")?)?;
        match self.api().context("jetstream_api_prefix")? {
            Api::Own => {}
            Api::Domain(domain) => target.domain = Some(domain),
            Api::Imported(prefix) => target.imported_prefix = Some(prefix),
        }
        let mut options = target.options;
        let [ca, cert, key] = [&self.ca, &self.cert, &self.key].map(|it| with_variables(it));
        if let Some(ca) = given(&ca) {
            options = options.add_root_certificates(existing_file(ca).context("ca")?);
        }
        if let (Some(cert), Some(key)) = (given(&cert), given(&key)) {
            let cert = existing_file(cert).context("cert")?;
            options = options.add_client_certificate(cert, existing_file(key).context("key")?);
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

    /// As in the CLI, a domain outranks a prefix.
    fn api(&self) -> Result<Api> {
        let prefix = self.jetstream_api_prefix.trim_end_matches('.');
        let domain = given(&self.jetstream_domain).map(Into::into);
        Ok(match domain.or_else(|| domain_of(prefix.as_bytes()).map(name)) {
            Some(domain) => Api::Domain(domain),
            None if ["", DEFAULT_PREFIX].contains(&prefix) => Api::Own,
            None => Some(Api::Imported(prefix.into()))
                .filter(|api| api.prefix().is_some())
                .context("expected a subject without wildcards")?,
        })
    }

    fn log_in(&self, mut target: Target) -> Result<Target> {
        if let Some(user) = given(&self.user) {
            target = target.with_user(user.into(), value(&self.password).context("password")?);
        }
        if let Some(token) = given(&self.token) {
            target = target.with_token(value(token).context("token")?);
        }
        let [creds, nkey] = [&self.creds, &self.nkey].map(|it| with_variables(it));
        if let Some(creds) = given(&creds) {
            file(creds).and_then(|creds| target.with_creds(&creds)).context("creds")
        } else if let Some(jwt) = given(&self.user_jwt) {
            let jwt = value(jwt).context("user_jwt")?;
            let Some(seed) = given(&self.user_seed) else {
                return target.with_bearer_jwt(jwt.trim()).context("user_jwt");
            };
            let seed = block("USER NKEY SEED", &value(seed).context("user_seed")?);
            target
                .with_creds(&(block("NATS USER JWT", &jwt) + &seed))
                .context("user_jwt and user_seed")
        } else if let Some(nkey) = given(&nkey) {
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
    Ok(referred(setting)?
        .map_or_else(|| setting.into(), |text| text.trim_end_matches(['\r', '\n']).into()))
}

/// A setting that names a file, or refers to what would be in it.
fn file(setting: &str) -> Result<String> {
    referred(setting)?.map_or_else(|| read_secret(&at_home(setting)), Ok)
}

fn referred(setting: &str) -> Result<Option<String>> {
    let Some((scheme, rest)) = reference(setting) else { return Ok(None) };
    Ok(Some(match scheme {
        Scheme::Data => {
            let bytes = rest.split_once(";base64,").and_then(|(_, it)| STANDARD.decode(it).ok());
            let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
            text.context("expected data:;base64, and then text in base64")?
        }
        Scheme::File => read_secret(&at_home(&with_variables(rest)))?,
        Scheme::Env => env::var(rest).ok().with_context(|| format!("{rest} is not set"))?,
        Scheme::Program => bail!(RUNS_A_PROGRAM),
    }))
}

#[derive(Clone, Copy)]
enum Scheme {
    Data,
    File,
    Env,
    Program,
}

/// The scheme that a setting starts with, in any case, and what follows it.
fn reference(setting: &str) -> Option<(Scheme, &str)> {
    const SCHEMES: [(&str, Scheme); 5] = [
        ("data:", Scheme::Data),
        ("file://", Scheme::File),
        ("env://", Scheme::Env),
        ("op://", Scheme::Program),
        ("nsc://", Scheme::Program),
    ];
    SCHEMES.into_iter().find_map(|(prefix, scheme)| {
        let (start, rest) = setting.split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(prefix).then_some((scheme, rest))
    })
}

fn existing_file(setting: &str) -> Result<PathBuf> {
    let path = at_home(match reference(setting) {
        None => setting,
        Some((Scheme::File, path)) => path,
        Some(_) => bail!("expected a path, or file:// and a path"),
    });
    read_secret(&path).map(|_| path)
}

fn block(label: &str, text: &str) -> String {
    format!("-----BEGIN {label}-----\n{}\n------END {label}------\n\n", text.trim())
}

/// As in the CLI, a variable that is not set is empty.
fn with_variables(setting: &str) -> String {
    shellexpand::env_with_context_no_errors(setting, |name| {
        Some(env::var(name).unwrap_or_default())
    })
    .into()
}

fn at_home(path: &str) -> PathBuf {
    let below = path.strip_prefix("~/").and_then(|rest| Some(env::home_dir()?.join(rest)));
    below.unwrap_or_else(|| path.into())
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
    fn a_prefix_is_a_domain_or_an_import() {
        for (settings, domain, import) in [
            (json!({"jetstream_api_prefix": "$JS.hub.API"}), Some("hub"), None),
            (json!({"jetstream_api_prefix": "$JS.API"}), None, None),
            (json!({"jetstream_api_prefix": "JS.shop.API."}), None, Some("JS.shop.API")),
            (json!({"jetstream_api_prefix": "shop", "jetstream_domain": "hub"}), Some("hub"), None),
        ] {
            let target = target(settings).unwrap();
            assert_eq!(
                (target.domain.as_deref(), target.imported_prefix.as_deref()),
                (domain, import)
            );
        }
        assert!(target(json!({"jetstream_api_prefix": "shop.>"})).is_err());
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
