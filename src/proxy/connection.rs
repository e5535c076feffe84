//! The life of one connection, from the dial to the last byte.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use super::clock::Clock;
use super::config::Config;
use super::dial::{Dialer, Dialled};
use super::protocol::Protocol;
use super::proxy_header::{Accepting, ProxyHeader};
use super::relay::Relay;
use super::silence::{Greeting, Progress};
use super::tap::Observer;
use super::timed_tap::TimedTap;
use super::tls::{Failure, Legs, Negotiation, Tls};
use crate::analyzer::{DialFailure, DialOutcome, FailedDial, Opened};
use crate::wire::proxy_header::unmapped;

/// The system's default is two hours. Its interval and count of probes are left as they are.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);

/// The settings and services that every connection's task uses.
pub struct ConnectionContext<O> {
    pub config: Config,
    tls: Option<Tls>,
    observer: O,
    clock: Clock,
    next_id: AtomicU64,
    accepting: Accepting,
}

impl<O> ConnectionContext<O> {
    pub fn new(config: Config, tls: Option<Tls>, observer: O, clock: Clock) -> Self {
        Self {
            config,
            tls,
            observer,
            clock,
            next_id: AtomicU64::new(1),
            accepting: Accepting::default(),
        }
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

/// Returns once the server has begun to answer.
async fn open<O: Observer>(
    context: &ConnectionContext<O>,
    dialer: &Dialer,
    client: TcpStream,
    address: SocketAddr,
) -> io::Result<Option<Box<Relay<O::Tap>>>> {
    let dial_failed = |attempts, outcome| {
        let dial = FailedDial { client: unmapped(address), attempts, outcome };
        context.observer.dial_failed(context.clock.now(), dial);
    };
    let (dialled, attempts) = dialer.dial().await;
    if !attempts.is_empty() {
        let outcome =
            if dialled.is_some() { DialOutcome::Rerouted } else { DialOutcome::TurnedAway };
        dial_failed(attempts, outcome);
    }
    let Some(Dialled { socket: server, address: server_address, upstream, standing }) = dialled
    else {
        return Ok(None);
    };
    prepare(&client).await?;
    prepare(&server).await?;
    let (config, is_nats) = (&context.config, dialer.protocol == Protocol::Nats);
    let listener = client.local_addr()?;
    let proxy_header = (config.proxy_protocol && is_nats).then_some(ProxyHeader {
        client: address,
        listener,
        server: server_address,
        accepting: &context.accepting,
    });

    let id = context.next_id.fetch_add(1, Relaxed);
    let opened = Opened { id, client: unmapped(address), server: server_address, from_start: true };
    let mut tap = TimedTap::new(context.observer.open(context.clock.now(), opened), context.clock);
    let hide_cluster_urls = config.hide_cluster_urls && is_nats;
    let proxy_header = proxy_header.as_ref();
    let report = &|was_prompted| {
        let attempt = upstream.attempt(Some(server_address), DialFailure::Silent { was_prompted });
        dial_failed(vec![attempt], DialOutcome::LeftWaiting);
    };
    let (protocol, progress) = (dialer.protocol, Progress::default());
    let greeting = &Greeting { protocol, server: server_address, standing, report, progress };
    let negotiation = context.tls.as_ref().map(|tls| Negotiation {
        tls,
        upstream,
        hide_cluster_urls,
        proxy_header,
        greeting,
    });
    let legs = match negotiation.filter(Negotiation::is_needed) {
        Some(negotiation) => negotiation.run(protocol, client, server, &mut tap).await,
        None => pass_through(client, server, proxy_header).await,
    };
    match legs {
        Ok(legs) => {
            let relay = Relay::new(legs, hide_cluster_urls, config.half_close_timeout, tap);
            Ok(Box::new(relay).begin(greeting).await)
        }
        Err(failure) => {
            failure.as_input().into_iter().for_each(|input| tap.feed(input));
            Ok(None)
        }
    }
}

/// The proxy takes no part in TLS, so the peers settle who speaks first.
async fn pass_through(
    client: TcpStream,
    mut server: TcpStream,
    proxy_header: Option<&ProxyHeader<'_>>,
) -> Result<Legs, Failure> {
    if let Some(header) = proxy_header {
        let (mut from_client, mut from_server) = ([0], [0]);
        tokio::select! {
            _ = client.peek(&mut from_client) => {}
            _ = server.peek(&mut from_server) => {}
        }
        header.send(&mut server).await.map_err(Failure::ProxyHeader)?;
    }
    Ok(Legs::untouched(client, server))
}

async fn prepare(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    // Finds a peer whose close never arrives: its host is gone, or its FIN is stuck behind unread bytes.
    SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
    // Until the runtime has heard from a new socket, a write to it looks blocked.
    socket.writable().await
}
