//! What the user said about TLS.

use std::path::PathBuf;
use std::time::Duration;

use tokio_rustls::rustls::pki_types::ServerName;

#[derive(Clone, Debug)]
pub struct TlsSettings {
    /// Without these, a client's TLS passes through unread.
    pub clients: Option<TowardsClients>,
    pub server: TowardsServer,
    /// For each step: the wait for INFO, and each handshake.
    pub handshake_timeout: Duration,
}

/// The PEM files of a certificate chain and its key.
#[derive(Clone, Debug)]
pub struct Identity {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug)]
pub struct TowardsClients {
    pub identity: Identity,
    /// Every client must show a certificate that this authority signed.
    pub client_ca: Option<PathBuf>,
    /// NATS clients shake hands before INFO, whatever the server does.
    pub handshake_first: bool,
}

#[derive(Clone, Debug)]
pub struct TowardsServer {
    /// Trusted in place of the system's roots.
    pub ca: Option<PathBuf>,
    pub identity: Option<Identity>,
    /// Clients are verified, or the user lends the identity to all of them.
    pub may_show_identity: bool,
    /// Expected in the server's certificate, in place of the host that was dialled.
    pub name: Option<ServerName<'static>>,
    pub insecure: bool,
}

impl TlsSettings {
    pub fn are_given(&self) -> bool {
        self.clients.is_some() || self.server.is_given()
    }
}

impl TowardsClients {
    pub(super) fn files(&self) -> Vec<PathBuf> {
        files(Some(&self.identity), self.client_ca.as_ref())
    }
}

impl TowardsServer {
    /// Whether any `--upstream-*` TLS flag is set, each of which implies TLS towards the server.
    pub(super) fn is_given(&self) -> bool {
        self.ca.is_some() || self.identity.is_some() || self.name.is_some() || self.insecure
    }

    pub(super) fn files(&self) -> Vec<PathBuf> {
        files(self.identity.as_ref(), self.ca.as_ref())
    }
}

fn files(identity: Option<&Identity>, ca: Option<&PathBuf>) -> Vec<PathBuf> {
    identity.into_iter().flat_map(|own| [&own.cert, &own.key]).chain(ca).cloned().collect()
}
