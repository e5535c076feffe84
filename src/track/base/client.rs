//! Who is on a connection.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use compact_str::format_compact;
use serde::{Serialize, Serializer};

use super::coverage::Coverage;
use super::login::{Identity, shortened};
use super::replies::RecentReplies;
use crate::wire::handshake::{Connect, Info};
use crate::wire::subject::Name;

pub type ConnectionId = u64;
/// One server or one cluster.
pub type SystemId = u64;

/// The names that the user has given to accounts, by what the server calls them.
pub type AccountNames = BTreeMap<String, Arc<str>>;

/// A client as diagnoses name it. It holds no secret.
#[derive(Clone, Debug, Serialize)]
pub struct Client {
    pub connection: ConnectionId,
    pub address: SocketAddr,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Language and version, as in `python3 2.17.0`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// What the user calls that account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account_name: Option<Arc<str>>,
    /// The proxy that it passes through, where a collector analyses several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<Arc<str>>,
    /// Who it logged in as.
    #[serde(skip)]
    pub login: Identity,
    /// Whether it asked to be told when a request has no responders; `None` if CONNECT was not seen.
    #[serde(skip)]
    pub hears_no_responders: Option<bool>,
    /// Whether its own subscriptions get what it publishes.
    #[serde(skip)]
    pub echo: bool,
    #[serde(skip)]
    pub speaks_mqtt: bool,
    #[serde(skip)]
    pub server_address: SocketAddr,
    /// `None` until the handshake is over.
    #[serde(skip)]
    pub system: Option<SystemId>,
    /// The latest INFO that it was sent. Failing that, what its server told another client.
    #[serde(flatten, serialize_with = "name_and_version")]
    pub server: Arc<Info>,
    /// What was seen of its connection. All copies of a client share it.
    #[serde(skip)]
    pub coverage: Arc<Coverage>,
    #[serde(skip)]
    pub replies: Arc<RecentReplies>,
}

impl Client {
    pub fn new(connection: ConnectionId, address: SocketAddr, server_address: SocketAddr) -> Self {
        Self {
            connection,
            address,
            name: None,
            library: None,
            user: None,
            account: None,
            account_name: None,
            instance: None,
            login: Identity::Unseen,
            hears_no_responders: None,
            echo: true,
            speaks_mqtt: false,
            server_address,
            system: None,
            server: Arc::default(),
            coverage: Arc::new(Coverage::whole()),
            replies: Arc::default(),
        }
    }

    pub fn introduce(&mut self, connect: &Connect) {
        self.name = connect.client_name().map(shortened);
        self.library = connect.library().as_deref().map(shortened);
        self.user = connect.user_name().as_deref().map(shortened);
        self.hears_no_responders = Some(connect.no_responders);
        self.echo = connect.echo.unwrap_or(true);
        self.login = Identity::of(connect);
        if let (None, Identity::Account(account)) = (&self.account, &self.login) {
            self.account = Some(shortened(account));
        }
    }

    pub fn inform(&mut self, info: Info) {
        // Only one INFO names the account; those that follow a change of topology leave it out.
        if let Some(account) = &info.remote_account {
            self.account = Some(shortened(account));
        }
        self.server = Arc::new(info);
    }

    /// Whether the two are in one account by their handshakes, and not only by inference.
    pub fn shares_login_with(&self, other: &Self) -> bool {
        match (&self.account, &other.account) {
            (Some(own), Some(others)) => own == others,
            _ => {
                self.connection == other.connection
                    || (self.is_identified() && self.login == other.login)
            }
        }
    }

    /// What its application's connections have in common: the name, or else the host and library.
    pub fn application(&self) -> Name {
        match (&self.name, &self.library) {
            (Some(name), _) => name.into(),
            (None, Some(library)) => format_compact!("{} ({library})", self.address.ip()),
            (None, None) => format_compact!("{}", self.address.ip()),
        }
    }

    pub fn name_account(&mut self, names: &AccountNames) {
        self.account_name = self.account_name_in(names).cloned();
    }

    pub fn account_name_in<'a>(&self, names: &'a AccountNames) -> Option<&'a Arc<str>> {
        names.get(self.account.as_ref()?)
    }

    /// Its account for people to read. No command takes this.
    pub fn shown_account(&self) -> Option<&str> {
        self.account_name.as_deref().or(self.account.as_deref())
    }

    /// The same where it tells clients apart. Everyone is in `$G` until accounts are configured.
    pub fn notable_account(&self) -> Option<&str> {
        self.shown_account().filter(|account| *account != "$G")
    }

    /// Whether one could be the other after a reconnect.
    pub fn is_like(&self, other: &Self) -> bool {
        self.name == other.name
            && (self.name.is_some()
                || (self.address.ip(), &self.library) == (other.address.ip(), &other.library))
    }

    /// Roughly how much memory a table keeps alive by holding on to it.
    pub fn weight(&self) -> usize {
        let texts = [&self.name, &self.library, &self.user, &self.account].into_iter().flatten();
        let texts = texts.chain(&self.server.connect_urls).map(|it| size_of_val(it) + it.len());
        size_of::<(Self, Info, Coverage, RecentReplies)>() + texts.sum::<usize>()
    }

    pub fn is_nats_command(&self) -> bool {
        self.name.as_ref().is_some_and(|name| name.starts_with("NATS CLI Version"))
    }

    /// False when the login was not seen, so that the account could be any.
    pub fn is_identified(&self) -> bool {
        self.account.is_some() || self.login != Identity::Unseen
    }
}

fn name_and_version<S: Serializer>(server: &Arc<Info>, serializer: S) -> Result<S::Ok, S::Error> {
    let fields = [("server", &server.server_name), ("server_version", &server.version)];
    serializer.collect_map(
        fields.into_iter().filter_map(|(key, text)| Some((key, shortened(text.as_ref()?)))),
    )
}

/// Its name, or its address if it gave none.
impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => f.write_str(name),
            None => self.address.fmt(f),
        }
    }
}

/// Whose part of an account's state is moved to another account.
#[derive(Clone, Copy)]
pub enum Whose<'a> {
    /// All of it, also what is no one client's.
    All,
    Unidentified,
    /// This client's, and that of any other with its login.
    LoginOf(&'a Client),
}

impl Whose<'_> {
    pub fn includes(self, client: &Client) -> bool {
        match self {
            Self::All => true,
            Self::Unidentified => !client.is_identified(),
            Self::LoginOf(own) => own.shares_login_with(client),
        }
    }

    pub fn is_all(self) -> bool {
        matches!(self, Self::All)
    }
}
