//! Chooses a server and connects to it.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::config::Route;
use super::failures::{self, Counters};
use super::protocol::Protocol;
use super::silence::Standing;
use super::throttle::Throttle;
use super::upstream::Upstream;
use crate::analyzer::{Attempt, DialFailure};

const ITSELF: &str = "it is this proxy's own address, so traffic would loop";

/// Spreads the connections of one listener over its upstreams.
pub struct Dialer {
    pub protocol: Protocol,
    upstreams: Vec<(Upstream, Standing, Throttle)>,
    turn: AtomicUsize,
    timeout: Duration,
    /// Everything this process listens on.
    listeners: Vec<SocketAddr>,
    counters: Arc<Counters>,
}

/// A fresh connection to a server.
pub struct Dialled<'a> {
    pub socket: TcpStream,
    pub address: SocketAddr,
    pub upstream: &'a Upstream,
    /// `None` for an only upstream.
    pub standing: Option<&'a Standing>,
}

impl Dialer {
    pub fn new(route: &Route, all: &[Route], timeout: Duration, counters: Arc<Counters>) -> Self {
        Self {
            protocol: route.protocol,
            upstreams: route
                .upstreams
                .iter()
                .map(|u| (u.clone(), Standing::default(), Throttle::default()))
                .collect(),
            turn: AtomicUsize::new(0),
            timeout,
            listeners: all.iter().map(|route| route.listen).collect(),
            counters,
        }
    }

    /// Fails if an upstream is the proxy itself. A name that does not resolve yet is let through.
    pub async fn check(&self) -> Result<()> {
        for (upstream, ..) in &self.upstreams {
            let addresses = self.resolve(upstream).await.unwrap_or_default();
            if addresses.into_iter().any(|address| self.is_own(address)) {
                let prefix = self.protocol.flag_prefix();
                bail!(
                    "cannot use upstream {upstream}: {ITSELF}; point {prefix}upstream at the server"
                );
            }
        }
        Ok(())
    }

    /// Tries each upstream once, beginning with the one whose turn it is and ending with those that are
    /// silent. Also returns the attempts that failed.
    pub async fn dial(&self) -> (Option<Dialled<'_>>, Vec<Attempt>) {
        let (silent, mut others): (Vec<_>, Vec<_>) =
            self.upstreams.iter().partition(|(_, standing, _)| standing.is_silent());
        let first = self.turn.fetch_add(1, Relaxed).checked_rem(others.len()).unwrap_or(0);
        others.rotate_left(first);
        let mut failed = Vec::new();
        for (upstream, standing, warnings) in others.into_iter().chain(silent) {
            let standing = Some(standing).filter(|_| self.upstreams.len() > 1);
            match self.connect(upstream).await {
                Ok((socket, address)) => {
                    return (Some(Dialled { socket, address, upstream, standing }), failed);
                }
                Err((address, error)) => {
                    self.counters.failed_dials.fetch_add(1, Relaxed);
                    warnings.warn(format_args!(
                        "cannot reach upstream {upstream}: {}",
                        self.explain(&error)
                    ));
                    let failure = failure(address, &error);
                    if let (DialFailure::TimedOut, Some(standing), Some(address)) =
                        (&failure, standing, address)
                    {
                        standing.mark_silent(address, self.protocol);
                    }
                    failed.push(upstream.attempt(address, failure));
                }
            }
        }
        (None, failed)
    }

    /// An error comes with the last address that was tried, if the name had any.
    async fn connect(
        &self,
        upstream: &Upstream,
    ) -> Result<(TcpStream, SocketAddr), (Option<SocketAddr>, io::Error)> {
        let mut failure = (None, io::Error::other("its name has no address"));
        for address in self.resolve(upstream).await.map_err(|error| (None, error))? {
            if self.is_own(address) {
                return Err((Some(address), io::Error::other(ITSELF)));
            }
            match self.in_time(TcpStream::connect(address)).await {
                Ok(socket) => return Ok((socket, address)),
                Err(error) => failure = (Some(address), error),
            }
        }
        Err(failure)
    }

    async fn resolve(&self, upstream: &Upstream) -> io::Result<Vec<SocketAddr>> {
        Ok(self.in_time(lookup_host((upstream.host.as_str(), upstream.port))).await?.collect())
    }

    async fn in_time<T>(&self, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        timeout(self.timeout, step).await?
    }

    fn is_own(&self, target: SocketAddr) -> bool {
        self.listeners.iter().any(|&listener| reaches(target, listener))
    }

    fn explain(&self, error: &io::Error) -> String {
        match error.kind() {
            io::ErrorKind::ConnectionRefused => format!(
                "connection refused; start the server, or correct {}upstream",
                self.protocol.flag_prefix()
            ),
            io::ErrorKind::TimedOut => {
                format!("no answer in {} (--dial-timeout)", crate::time::spoken(self.timeout))
            }
            _ => failures::explain(error),
        }
    }
}

fn failure(address: Option<SocketAddr>, error: &io::Error) -> DialFailure {
    match error.kind() {
        _ if address.is_none() => DialFailure::Unresolved,
        io::ErrorKind::ConnectionRefused => DialFailure::Refused,
        io::ErrorKind::TimedOut => DialFailure::TimedOut,
        _ => DialFailure::Other(failures::explain(error)),
    }
}

/// Whether a dial of `target` would arrive at `listener`.
fn reaches(target: SocketAddr, listener: SocketAddr) -> bool {
    let (to, on) = (target.ip().to_canonical(), listener.ip().to_canonical());
    let same_family = to.is_ipv4() == on.is_ipv4();
    // Only an address of this machine can be bound.
    let is_local = || UdpSocket::bind((to, 0)).is_ok();
    target.port() == listener.port()
        && (to == on
            || (to.is_unspecified() && on.is_loopback() && same_family)
            || (on.is_unspecified() && (same_family || on.is_ipv6()) && is_local()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_which_dials_come_back() {
        for (target, listener, loops) in [
            ("127.0.0.1:1", "127.0.0.1:1", true),
            ("127.0.0.1:1", "0.0.0.0:1", true),
            ("127.0.0.1:1", "[::]:1", true),
            ("0.0.0.0:1", "127.0.0.1:1", true),
            ("[::ffff:127.0.0.1]:1", "127.0.0.1:1", true),
            ("127.0.0.1:2", "127.0.0.1:1", false),
            ("127.0.0.2:1", "127.0.0.1:1", false),
            ("[::1]:1", "0.0.0.0:1", false),
        ] {
            let reached = reaches(target.parse().unwrap(), listener.parse().unwrap());
            assert_eq!(reached, loops, "{target} to {listener}");
        }
    }
}
