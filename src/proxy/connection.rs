//! The life of one connection, from the dial to the last byte.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use socket2::SockRef;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::clock::Clock;
use super::config::Config;
use super::dial::{Dialer, Dialled};
use super::protocol::Protocol;
use super::relay::Relay;
use super::tap::Observer;
use super::timed_tap::TimedTap;
use super::tls::{Legs, Negotiation, Tls};
use crate::analyzer::Opened;

/// The settings and services that every connection's task uses.
pub struct ConnectionContext<O> {
    pub config: Config,
    tls: Option<Tls>,
    observer: O,
    clock: Clock,
    next_id: AtomicU64,
}

impl<O> ConnectionContext<O> {
    pub fn new(config: Config, tls: Option<Tls>, observer: O, clock: Clock) -> Self {
        Self { config, tls, observer, clock, next_id: AtomicU64::new(1) }
    }
}

pub async fn serve<O: Observer>(
    context: &ConnectionContext<O>,
    dialer: &Dialer,
    client: TcpStream,
    address: SocketAddr,
) {
    // Boxed, so that an idle connection does not carry the memory that dialling and TLS took.
    match Box::pin(open(context, dialer, client, address)).await {
        Ok(Some(relay)) => relay.run().await,
        Ok(None) => {}
        Err(error) => tracing::debug!("the connection of {address} broke as it opened: {error}"),
    }
}

async fn open<O: Observer>(
    context: &ConnectionContext<O>,
    dialer: &Dialer,
    client: TcpStream,
    address: SocketAddr,
) -> io::Result<Option<Box<Relay<O::Tap>>>> {
    let Some(Dialled { socket: mut server, address: server_address, upstream }) =
        dialer.dial().await
    else {
        return Ok(None);
    };
    prepare(&client).await?;
    prepare(&server).await?;
    if context.config.proxy_protocol && dialer.protocol == Protocol::Nats {
        server.write_all(proxy_header(address, client.local_addr()?).as_bytes()).await?;
    }

    let id = context.next_id.fetch_add(1, Relaxed);
    let opened = Opened { id, client: unmapped(address), server: server_address, from_start: true };
    let mut tap = TimedTap::new(context.observer.open(context.clock.now(), opened), context.clock);
    let hide_cluster_urls = context.config.hide_cluster_urls && dialer.protocol == Protocol::Nats;
    let legs = match &context.tls {
        Some(tls) => {
            let negotiation = Negotiation { tls, upstream, hide_cluster_urls };
            negotiation.run(dialer.protocol, client, server, &mut tap).await
        }
        None => Some(Legs::untouched(client, server)),
    };
    Ok(legs.map(|legs| Box::new(Relay::new(legs, hide_cluster_urls, tap))))
}

async fn prepare(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    // Frees a half-closed connection whose remaining peer has vanished.
    SockRef::from(socket).set_keepalive(true)?;
    // Until the runtime has heard from a new socket, a write to it looks blocked.
    socket.writable().await
}

/// Version 1 of the PROXY protocol.
fn proxy_header(client: SocketAddr, listener: SocketAddr) -> String {
    let (from, to) = (unmapped(client), unmapped(listener));
    let family = match from.ip() {
        IpAddr::V4(_) => "TCP4",
        IpAddr::V6(_) => "TCP6",
    };
    format!("PROXY {family} {} {} {} {}\r\n", from.ip(), to.ip(), from.port(), to.port())
}

/// An IPv6 listener sees its IPv4 clients as `::ffff:a.b.c.d`.
fn unmapped(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_header_names_the_family_that_the_client_used() {
        let header =
            |from: &str, to: &str| proxy_header(from.parse().unwrap(), to.parse().unwrap());
        assert_eq!(header("[::1]:5", "[::2]:6"), "PROXY TCP6 ::1 ::2 5 6\r\n");
        assert_eq!(
            header("[::ffff:10.0.0.1]:5", "[::ffff:10.0.0.2]:6"),
            "PROXY TCP4 10.0.0.1 10.0.0.2 5 6\r\n"
        );
    }
}
