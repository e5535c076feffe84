//! Ending a client's TLS, and starting it again towards the server.

mod certificates;
mod handshake;
mod negotiation;
mod reason;
mod reloading;
mod settings;
mod stream;

use anyhow::Result;
use tokio_rustls::rustls::{ClientConfig, ServerConfig};

pub use self::handshake::Failure;
pub use self::negotiation::{Legs, Negotiation};
pub use self::reason::reason;
use self::reloading::Reloading;
pub use self::settings::{Identity, TlsSettings, TowardsClients, TowardsServer};
pub use self::stream::Encrypted;

/// The certificates of both sides, loaded.
pub struct Tls {
    settings: TlsSettings,
    for_clients: Option<Reloading<ServerConfig>>,
    for_server: Reloading<ClientConfig>,
}

impl Tls {
    /// Reads the files once now, so that a mistake in them stops the start.
    pub fn load(settings: TlsSettings) -> Result<Self> {
        let for_clients = settings.clients.clone().map(|clients| {
            Reloading::load(clients.files(), move || certificates::for_clients(&clients))
        });
        let server = settings.server.clone();
        Ok(Self {
            for_clients: for_clients.transpose()?,
            for_server: Reloading::load(server.files(), move || certificates::for_server(&server))?,
            settings,
        })
    }
}
