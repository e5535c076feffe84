//! Connections as the server's monitoring lists them, which tells what a capture has missed of them.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::client::Client;
use super::login::{Identity, shortened};
use crate::time::Time;
use crate::wire::handshake::Connect;
use crate::wire::proxy_header::unmapped;
use crate::wire::subject::Name;

/// How far the server's clock may be from the capture's. An address is not used again this soon.
const CLOCK_ERROR: Duration = Duration::from_secs(60);
/// The account of users that are configured in none. The server's list leaves it out.
const GLOBAL_ACCOUNT: &str = "$G";

#[derive(Clone, Debug, Default)]
pub struct ListedConnections {
    by_address: HashMap<SocketAddr, Vec<ListedConnection>>,
    names_accounts: bool,
}

#[derive(Clone)]
pub struct ListedConnection {
    name: Option<String>,
    library: Option<String>,
    login: Identity,
    account: Option<String>,
    period: RangeInclusive<Time>,
    pub subscriptions: Vec<ListedSubscription>,
}

#[derive(Clone)]
pub struct ListedSubscription {
    pub subject: Name,
    /// Without it, the queue group is unknown too.
    pub sid: Option<Name>,
    pub queue: Option<Name>,
}

/// Its login may be a token.
impl std::fmt::Debug for ListedConnection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ListedConnection").field("name", &self.name).finish_non_exhaustive()
    }
}

impl ListedConnection {
    pub fn new(
        connect: &Connect,
        account: Option<&str>,
        period: RangeInclusive<Time>,
        subscriptions: Vec<ListedSubscription>,
    ) -> Self {
        let login = match connect.user.as_deref().map(shortened) {
            None => Identity::Unseen,
            Some(key) if nkeys::KeyPair::from_public_key(&key).is_ok() => {
                Identity::Nkey(key.into())
            }
            Some(user) => Identity::User(user.into()),
        };
        let name = connect.client_name().map(shortened);
        let library = connect.library().as_deref().map(shortened);
        Self { name, library, login, account: account.map(shortened), period, subscriptions }
    }
}

impl ListedConnections {
    /// It takes the place of an earlier entry for the same connection.
    pub fn add(&mut self, address: SocketAddr, new: ListedConnection) {
        /// An address that is in use towards several servers, or was over time.
        const MOST_AT_ONE_ADDRESS: usize = 16;
        self.names_accounts |= new.account.is_some();
        let alike = self.by_address.entry(unmapped(address)).or_default();
        alike.retain(|old| old.period.start() != new.period.start());
        alike.truncate(MOST_AT_ONE_ADDRESS - 1);
        alike.push(new);
    }

    /// Tells a client that came into view at `opened` what is listed of it. Of one whose handshake
    /// is in view that is only the account, which older servers do not name there.
    pub fn identify(
        &self,
        client: &mut Client,
        opened: Time,
        from_start: bool,
    ) -> &[ListedSubscription] {
        let Some(listed) = self.find(client.address, opened, from_start) else { return &[] };
        let is_global = self.names_accounts && listed.login != Identity::Unseen;
        client.account = listed.account.clone().or(is_global.then(|| GLOBAL_ACCOUNT.into()));
        if from_start {
            return &[];
        }
        (client.name, client.library) = (listed.name.clone(), listed.library.clone());
        // Where all are in one account, logins would only set them apart.
        if client.account.is_some() {
            client.login = listed.login.clone();
        }
        &listed.subscriptions
    }

    /// `None` also if several fit.
    fn find(
        &self,
        address: SocketAddr,
        opened: Time,
        from_start: bool,
    ) -> Option<&ListedConnection> {
        let mut fitting = self.by_address.get(&unmapped(address))?.iter().filter(|it| {
            let (start, stop) = it.period.clone().into_inner();
            start - opened <= CLOCK_ERROR
                && opened - if from_start { start } else { stop } <= CLOCK_ERROR
        });
        fitting.next().filter(|_| fitting.next().is_none())
    }
}
