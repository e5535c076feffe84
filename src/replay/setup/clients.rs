//! Which account each connection is in, and how it behaves beyond what it sent.

use std::net::SocketAddr;

use ahash::AHashMap;

use super::task::AccountId;
use crate::catalog::ErrKind;
use crate::replay::script::{Event, Op, Protocol, Script, is_error};
use crate::time::Time;
use crate::wire::handshake::{Connect, Info, account_of_jwt};

#[derive(Default)]
pub struct Role {
    pub account: AccountId,
    /// Its handshake was not seen.
    pub needs_login: bool,
    /// Those that it made before the capture began.
    pub subscriptions: Vec<Op>,
    /// From when it left the server's PINGs unanswered, until the server hung up.
    pub unresponsive_from: Option<Time>,
}

/// What a connection's handshake says of where it is.
#[derive(Default)]
struct Handshake {
    system: Option<String>,
    account: Option<String>,
}

/// The connections' roles, and each account's name where one was seen. Servers that are no
/// cluster share nothing, so they become accounts too.
pub fn roles(script: &Script, is_one_account: bool) -> (Vec<Role>, Vec<Option<String>>) {
    let mut roles = Vec::from_iter(script.connections.iter().map(|it| Role {
        needs_login: !it.opened.from_start && it.protocol == Protocol::Nats,
        ..Role::default()
    }));
    let mut handshakes = Vec::from_iter(roles.iter().map(|_| Handshake::default()));
    let mut unanswered = vec![None; roles.len()];
    for step in &script.steps {
        let Handshake { system, account } = &mut handshakes[step.lane];
        match &step.event {
            Event::Received(Op::Info(json)) => {
                let info = Info::parse(json).unwrap_or_default();
                let name = info.cluster.as_deref().or(info.configured_name());
                system.get_or_insert_with(|| name.unwrap_or_default().into());
                *account = info.remote_account.or(account.take());
            }
            Event::Sent(Op::Connect(json)) => {
                roles[step.lane].needs_login = false;
                *account = Connect::parse(json).and_then(|it| account_of_jwt(&it.jwt?));
            }
            Event::Received(Op::Ping) => drop(unanswered[step.lane].get_or_insert(step.time)),
            Event::Sent(Op::Pong) => unanswered[step.lane] = None,
            Event::Received(Op::Err(error)) if is_error(error, ErrKind::StaleConnection) => {
                roles[step.lane].unresponsive_from = unanswered[step.lane];
            }
            _ => {}
        }
    }
    let mut accounts = Vec::new();
    let mut first_at = AHashMap::<SocketAddr, AccountId>::new();
    let mut unplaced = Vec::new();
    for ((role, handshake), connection) in roles.iter_mut().zip(handshakes).zip(&script.connections)
    {
        let Handshake { system: Some(system), account } = handshake else {
            unplaced.push((role, connection.opened.server));
            continue;
        };
        let key = (system, account.filter(|_| !is_one_account));
        // The server names the account only once the client has sent a PING.
        let fits = |known: &(_, Option<_>)| {
            known.0 == key.0 && (known.1 == key.1 || known.1.is_none() || key.1.is_none())
        };
        role.account = accounts.iter().position(fits).unwrap_or(accounts.len());
        match accounts.get_mut(role.account) {
            Some((_, name)) => *name = name.take().or(key.1),
            None => accounts.push(key),
        }
        first_at.entry(connection.opened.server).or_insert(role.account);
    }
    for (role, server) in unplaced {
        role.account = first_at.get(&server).copied().unwrap_or_default();
    }
    let mut names = Vec::from_iter(accounts.into_iter().map(|(_, name)| name));
    names.resize(names.len().max(1), None);
    (roles, names)
}
