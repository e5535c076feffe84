//! The listeners: accepting, refusing and shutting down.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::clock::Clock;
use super::config::{Config, Route};
use super::connection::{self, ConnectionContext};
use super::dial::Dialer;
use super::failures::{Counters, explain};
use super::protocol::Protocol;
use super::tap::Observer;
use super::throttle::Throttle;
use super::tls::Tls;
use crate::time::spoken;

/// Room for every client of a restarted server to come back at once.
const BACKLOG: u32 = 4096;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const REFUSAL: &[u8] = b"-ERR 'maximum connections exceeded at natsleuth'\r\n";

/// A proxy whose ports are bound, ready to serve.
pub struct Proxy {
    config: Config,
    tls: Option<Tls>,
    listeners: Vec<Listener>,
    counters: Arc<Counters>,
    halt: CancellationToken,
}

impl Proxy {
    /// Binds every listener. An error is one line for the user.
    pub async fn bind(mut config: Config) -> Result<Self> {
        raise_file_limit();
        let tls = config.uses_tls().then(|| Tls::load(config.tls.clone())).transpose()?;
        let sockets = config.routes.iter_mut().map(bind).collect::<Result<Vec<_>>>()?;
        if config.hide_cluster_urls
            && config.routes.iter().any(|route| route.protocol == Protocol::WebSocket)
        {
            tracing::warn!(
                "--hide-cluster-urls leaves WebSocket frames as they are; set no_advertise on the servers"
            );
        }
        let counters = Arc::<Counters>::default();
        let mut listeners = Vec::new();
        for (socket, route) in sockets.into_iter().zip(&config.routes) {
            let dialer = Dialer::new(route, &config.routes, config.dial_timeout, counters.clone());
            dialer.check().await?;
            listeners.push(Listener {
                socket,
                dialer: Arc::new(dialer),
                counters: counters.clone(),
                failures: Throttle::default(),
                refusals: Throttle::default(),
            });
        }
        Ok(Self { config, tls, listeners, counters, halt: CancellationToken::new() })
    }

    /// The routes in the order given, each with the address that was really bound.
    pub fn routes(&self) -> &[Route] {
        &self.config.routes
    }

    pub fn counters(&self) -> Arc<Counters> {
        self.counters.clone()
    }

    /// Cancelling this skips the drain period, or cuts it short.
    pub fn halt(&self) -> CancellationToken {
        self.halt.clone()
    }

    /// Serves until `stop`, then drains. Every tap has been finished when this returns.
    pub async fn serve(self, observer: impl Observer, clock: Clock, stop: CancellationToken) {
        let Self { config, tls, listeners, halt, .. } = self;
        let drain = config.drain;
        let slots = Arc::new(Semaphore::new(config.max_connections.min(Semaphore::MAX_PERMITS)));
        let context = Arc::new(ConnectionContext::new(config, tls, observer, clock));

        let accepting = listeners.into_iter().map(|l| l.serve(&context, &slots, &stop));
        let mut connections = join_all(accepting).await;

        let open: usize = connections.iter().map(JoinSet::len).sum();
        if open > 0 && !drain.is_zero() && !halt.is_cancelled() {
            tracing::info!(
                "draining: serving open connections ({open}) for up to {}",
                spoken(drain)
            );
            let closed = async {
                for tasks in &mut connections {
                    while tasks.join_next().await.is_some() {}
                }
            };
            halt.run_until_cancelled(timeout(drain, closed)).await;
        }
        join_all(connections.iter_mut().map(JoinSet::shutdown)).await;
    }
}

struct Listener {
    socket: TcpListener,
    dialer: Arc<Dialer>,
    counters: Arc<Counters>,
    failures: Throttle,
    refusals: Throttle,
}

impl Listener {
    /// Accepts until `stop`, then frees the port and returns the connections that are still open.
    ///
    /// They are ended by abort, which spares the copy loop from watching for a signal.
    async fn serve<O: Observer>(
        self,
        context: &Arc<ConnectionContext<O>>,
        slots: &Arc<Semaphore>,
        stop: &CancellationToken,
    ) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        loop {
            let (client, address) = tokio::select! {
                biased;
                Some(_) = tasks.join_next() => continue,
                () = stop.cancelled() => return tasks,
                accepted = self.accept() => accepted,
            };
            let Ok(slot) = slots.clone().try_acquire_owned() else {
                self.refuse(&client, address, context.config.max_connections);
                continue;
            };
            let (context, dialer) = (context.clone(), self.dialer.clone());
            tasks.spawn(async move {
                connection::serve(&context, &dialer, client, address).await;
                drop(slot);
            });
        }
    }

    async fn accept(&self) -> (TcpStream, SocketAddr) {
        loop {
            match self.socket.accept().await {
                Ok(accepted) => return accepted,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    self.counters.failed_accepts.fetch_add(1, Relaxed);
                    self.failures.warn(format_args!("cannot accept a client: {}", explain(&error)));
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    fn refuse(&self, client: &TcpStream, address: SocketAddr, limit: usize) {
        self.counters.refused.fetch_add(1, Relaxed);
        self.refusals
            .warn(format_args!("refused {address}: --max-connections ({limit}) is reached"));
        if self.dialer.protocol == Protocol::Nats {
            // Best effort: the close that follows refuses the client even if this is lost.
            let _ = SockRef::from(client).send(REFUSAL);
        }
    }
}

/// Binds a route's listener, and notes the port that it got.
fn bind(route: &mut Route) -> Result<TcpListener> {
    let address = route.listen;
    let mut listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        route.listen = socket.local_addr()?;
        socket.listen(BACKLOG)
    };
    listen().map_err(|error| {
        let cause = match error.kind() {
            io::ErrorKind::AddrInUse => "the port is already in use".to_owned(),
            io::ErrorKind::AddrNotAvailable => "this machine has no such address".to_owned(),
            _ => explain(&error),
        };
        let prefix = route.protocol.flag_prefix();
        anyhow!("cannot listen on {address}: {cause}; choose another with {prefix}listen")
    })
}

/// The usual soft limit of 1024 descriptors is only 500 clients.
fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    // macOS reports no hard limit, but refuses a soft one above this.
    let wanted = limit.maximum.unwrap_or(10_240);
    if limit.current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit })
    {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}
