//! Where natsleuth's own connections go, for lookups and to the collector's bus, and as whom.
//! No error or output from here quotes a credential.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_nats::{ClientError, ConnectError, ConnectOptions, Event, ServerAddr};
use percent_encoding::percent_decode_str;
use tokio::sync::mpsc;
use url::Url;

use super::call::Domain;
use super::choice::Candidate;
use super::outage;
use crate::track::base::login::Identity;
use crate::wire::handshake::{Connect, account_of_jwt};
use crate::wire::jetstream::api::prefix_of;
use crate::wire::secret;
use crate::wire::subject::Name;

/// Advisories that may wait to be read. Each holds a whole API reply. A collector's pull must fit too.
const ADVISORY_BACKLOG: usize = 1024;
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// It holds secrets, so it has no `Debug`; its `Display` is the servers' addresses.
pub struct Target {
    /// Without credentials.
    servers: Vec<ServerAddr>,
    pub(super) options: ConnectOptions,
    login: Connect,
    pub(super) domain: Domain,
    pub(super) imported_prefix: Option<Name>,
}

impl Target {
    /// Reads a URL, or a comma-separated list of one system's servers.
    pub fn from_urls(list: &str) -> Result<Self> {
        const FORM: &str = "expected nats://[USER:PASSWORD@]HOST:PORT or tls://..., with any of , / ? # @ in a password percent-encoded";
        let entries: Vec<_> = list.split(',').map(str::trim).collect();
        // A comma in a password would otherwise turn the start of it into a host name.
        let is_split = |entry: &&str| entry.contains('@') && !entry.contains("://");
        ensure!(!entries.iter().skip(1).any(is_split), FORM);
        let (options, login) = (ConnectOptions::new(), Connect::default());
        let mut target =
            Self { servers: Vec::new(), options, login, domain: None, imported_prefix: None };
        for entry in entries {
            let mut url = server_url(entry).context(FORM)?;
            if !url.username().is_empty() {
                let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
                target = match url.password() {
                    Some(password) => target.with_user(decoded(url.username()), decoded(password)),
                    None => target.with_token(decoded(url.username())),
                };
            }
            url.set_password(None).and(url.set_username("")).ok().context(FORM)?;
            target.servers.push(ServerAddr::from_url(url).ok().context(FORM)?);
        }
        Ok(target)
    }

    pub fn with_creds_file(self, path: &Path) -> Result<Self> {
        self.with_creds(&read_secret(path)?).with_context(|| path.display().to_string())
    }

    pub(super) fn with_user(mut self, user: String, password: String) -> Self {
        self.options = self.options.user_and_password(user.clone(), password);
        self.login.user = Some(user);
        self
    }

    pub(super) fn with_token(mut self, token: String) -> Self {
        self.options = self.options.token(token.clone());
        self.login.auth_token = Some(token);
        self
    }

    /// The server asks no signature of a JWT that was issued as a bearer token.
    pub(super) fn with_bearer_jwt(mut self, jwt: &str) -> Result<Self> {
        ensure!(account_of_jwt(jwt).is_some(), "it is not a user's JWT");
        self.options = self.options.jwt(jwt.into(), |_| std::future::ready(Ok(Vec::new())));
        self.login.jwt = Some(jwt.into());
        Ok(self)
    }

    pub(super) fn with_creds(mut self, creds: &str) -> Result<Self> {
        let invalid = || anyhow!("it does not hold a user's JWT and seed, as a .creds file does");
        self.options = self.options.credentials(creds).map_err(|_| invalid())?;
        let jwt = creds.split_whitespace().find(|word| account_of_jwt(word).is_some());
        self.login.jwt = Some(jwt.ok_or_else(invalid)?.into());
        Ok(self)
    }

    pub(super) fn with_nkey(mut self, text: &str) -> Result<Self> {
        let seed = text.split_whitespace().find(|word| word.starts_with("SU")).unwrap_or_default();
        let Ok(key) = nkeys::KeyPair::from_seed(seed) else { bail!("it is not a user's seed") };
        self.options = self.options.nkey(seed.into());
        self.login.nkey = Some(key.public_key());
        Ok(self)
    }

    /// What stands for `$JS.API`, if its context names a domain or an import.
    pub fn api_prefix(&self) -> Option<String> {
        let of_domain = self.domain.as_ref().map(|domain| prefix_of(domain));
        of_domain.or_else(|| self.imported_prefix.as_deref().map(Into::into))
    }

    /// In place of the client library's growing pauses.
    pub fn reconnecting_every(mut self, pause: Duration) -> Self {
        let delay = move |attempt| if attempt > 1 { pause } else { Duration::ZERO };
        self.options = self.options.reconnect_delay_callback(delay);
        self
    }

    pub(super) fn candidate(&self) -> Candidate {
        let login = Identity::of(&self.login);
        let account = Candidate::account_in(&login);
        Candidate {
            login,
            account,
            usual_domain: self.domain.clone(),
            imported_prefix: self.imported_prefix.clone(),
            ..Candidate::default()
        }
    }

    /// Returns at once, and connects and reconnects in the background. Credentials go only to
    /// the servers that were named, never to those that a cluster advertises.
    pub async fn connect(
        &self,
        name: &str,
        events: mpsc::Sender<Event>,
    ) -> Result<async_nats::Client, ConnectError> {
        let failures = events.clone();
        let options = self.options.clone().name(name).event_callback(move |event| {
            let events = events.clone();
            async move {
                // It calls a refused certificate "IO error". The list of servers has the whole text.
                if !matches!(event, Event::ClientError(ClientError::Other(_))) {
                    let _ = events.send(event).await;
                }
            }
        });
        options
            .reconnect_to_server_callback(move |servers, _| {
                let errors: Vec<_> =
                    servers.iter().filter_map(|server| server.last_error.as_deref()).collect();
                if let Some(reason) = outage::reason(&errors) {
                    let _ =
                        failures.try_send(Event::ClientError(ClientError::Other(reason.into())));
                }
                std::future::ready(None)
            })
            .retry_on_initial_connect()
            .ignore_discovered_servers()
            .ping_interval(PING_INTERVAL)
            .subscription_capacity(ADVISORY_BACKLOG)
            .connect(&self.servers)
            .await
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = |server: &ServerAddr| format!("{}:{}", server.host(), server.port());
        f.write_str(&self.servers.iter().map(address).collect::<Vec<_>>().join(","))
    }
}

/// Anything after the address is refused: it is the rest of a password with a `/`, `?` or `#`.
pub fn server_url(entry: &str) -> Option<Url> {
    let scheme = if entry.contains("://") { "" } else { "nats://" };
    let url = Url::parse(&format!("{scheme}{entry}")).ok()?;
    let is_bare = matches!(url.path(), "" | "/") && url.query().or(url.fragment()).is_none();
    (is_bare
        && url.host_str().is_some_and(|host| !secret::is_in(host.as_bytes()))
        && matches!(url.scheme(), "nats" | "tls"))
    .then_some(url)
}

pub(super) fn read_secret(path: &Path) -> Result<String> {
    crate::text_file::read(path).with_context(|| match looks_like_path(path) {
        true => format!("cannot read {}", path.display()),
        false => "cannot read it as the name of a file".into(),
    })
}

/// The secret itself is often given in its file's place, and in any form: whole, on one line, in
/// base64. So what was given is shown only if something about it says that it is a path.
fn looks_like_path(path: &Path) -> bool {
    const EXTENSIONS: [&str; 7] = ["creds", "json", "nk", "pem", "crt", "key", "txt"];
    let text = path.to_string_lossy();
    let has_extension =
        path.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known));
    (path.is_absolute()
        || has_extension
        || path.exists()
        || path.parent().is_some_and(Path::is_dir))
        && !text.contains('\n')
        && secret::masked(&text) == text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_leave_the_url() {
        let target = Target::from_urls("nats://app%40x:s3cret@one:1, tls://two").unwrap();
        assert_eq!(target.to_string(), "one:1,two:4222");
        assert_eq!(target.candidate().login, Identity::User("app@x".into()));
        assert!(!format!("{:?}", target.servers).contains("s3cret"));
    }

    #[test]
    fn a_password_that_breaks_the_url_is_neither_dialled_nor_shown() {
        for url in [
            "nats://s3cret,more@host",
            "nats://u:1@s3cret,more@host",
            "nats://s3cret:1/more@host",
            "nats://s3cret#more@host",
            "ws://u:s3cret@host",
            "nats://u:s3cret@",
        ] {
            let error = Target::from_urls(url).err().expect(url);
            assert!(!format!("{error:?}").contains("s3cret"), "{error:?}");
        }
        assert!(Target::from_urls(&nkeys::KeyPair::new_user().seed().unwrap()).is_err());
    }
}
