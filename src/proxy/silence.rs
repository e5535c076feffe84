//! Upstreams that accept a connection and then say nothing, as a frozen process does.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::protocol::Protocol;

/// Half of what client libraries allow, so that a client's next try goes elsewhere.
const OVERDUE: Duration = Duration::from_secs(1);
/// Longer than the 2 s after which a server that waits for TLS closes by itself.
const SILENT: Duration = Duration::from_secs(3);
/// A probe that has heard nothing is renewed, in case the path has forgotten it.
const PROBE_LIFETIME: Duration = Duration::from_secs(30);

pub const WAITS_FOR_TLS: &str =
    "the server sent no INFO and then closed the connection, as one does that waits for TLS first";

/// Whether new connections should try an upstream last.
#[derive(Clone, Default)]
pub struct Standing(Arc<AtomicBool>);

impl Standing {
    pub fn is_silent(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Holds until the server shows life on a connection of the proxy's own, so that no client
    /// is spent on finding that out.
    pub fn mark_silent(&self, server: SocketAddr, protocol: Protocol) {
        if !self.0.swap(true, Relaxed) {
            let is_silent = Arc::clone(&self.0);
            tokio::spawn(async move {
                while timeout(PROBE_LIFETIME, probe(server, protocol)).await.is_err() {}
                is_silent.store(false, Relaxed);
            });
        }
    }
}

/// Ends on a byte, a close or a refusal. It sends no data.
async fn probe(server: SocketAddr, protocol: Protocol) -> std::io::Result<usize> {
    let mut socket = TcpStream::connect(server).await?;
    if protocol != Protocol::Nats {
        // These ports never speak first, but a server that runs answers a close.
        socket.shutdown().await?;
    }
    socket.read(&mut [0]).await
}

/// Watches for the server's first answer on one connection.
pub struct Greeting<'a> {
    pub protocol: Protocol,
    pub server: SocketAddr,
    /// `None` for an only upstream, which there is no avoiding.
    pub standing: Option<&'a Standing>,
    /// Is told whether the server had been sent anything.
    pub report: &'a (dyn Fn(bool) + Sync),
    pub progress: Progress,
}

#[derive(Default)]
pub struct Progress {
    was_prompted: AtomicBool,
    was_overdue: AtomicBool,
    was_heard: AtomicBool,
    is_reported: AtomicBool,
}

impl Greeting<'_> {
    /// The server has been sent bytes.
    pub fn prompted(&self) {
        self.progress.was_prompted.store(true, Relaxed);
    }

    pub fn heard(&self) {
        self.progress.was_heard.store(true, Relaxed);
    }

    pub fn is_awaited(&self) -> bool {
        !self.progress.was_heard.load(Relaxed)
    }

    /// Runs a step that waits for the server, however long that takes.
    pub async fn expect<T>(&self, step: impl Future<Output = T>) -> T {
        let watching = async {
            sleep(OVERDUE).await;
            self.progress.was_overdue.store(true, Relaxed);
            self.standing.inspect(|it| it.mark_silent(self.server, self.protocol));
            sleep(SILENT - OVERDUE).await;
            // An MQTT server that runs may hold its CONNACK for seconds, while it waits for JetStream.
            if self.protocol != Protocol::Mqtt {
                self.report_silence();
            }
        };
        let mut step = pin!(step);
        tokio::select! {
            biased;
            result = &mut step => result,
            () = watching => step.await,
        }
    }

    pub fn report_silence(&self) {
        if !self.progress.is_reported.swap(true, Relaxed) {
            (self.report)(self.progress.was_prompted.load(Relaxed));
        }
    }

    /// Whether a close by the server, now, shows that it runs and was waiting for a TLS handshake.
    pub fn was_waiting_for_tls(&self) -> bool {
        let Progress { was_prompted, was_overdue, is_reported, .. } = &self.progress;
        was_overdue.load(Relaxed) && !was_prompted.load(Relaxed) && !is_reported.load(Relaxed)
    }
}
