//! What a tap is told, over real sockets.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::relay::Relay;
use super::timed_tap::TimedTap;
use super::tls::Legs;
use super::{Clock, Tap};
use crate::analyzer::{Ending, Input, Side};
use crate::time::Time;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
enum Observed {
    Bytes(Side, usize),
    Blocked(Side),
    Unblocked(Side),
    Closed(Side, Ending),
    Tick { early: bool },
    Finish,
}

/// Takes its next deadline from `waits` at each read.
struct Recorder {
    observed: UnboundedSender<Observed>,
    waits: VecDeque<Duration>,
    deadline: Option<Time>,
}

impl Tap for Recorder {
    fn feed(&mut self, now: Time, input: Input<'_>) {
        let _ = self.observed.send(match input {
            Input::Bytes { from, bytes } => {
                self.deadline = self.waits.pop_front().map(|wait| now + wait);
                Observed::Bytes(from, bytes.len())
            }
            Input::Blocked { reader } => Observed::Blocked(reader),
            Input::Unblocked { reader } => Observed::Unblocked(reader),
            Input::Closed { by, how } => Observed::Closed(by, how),
            Input::Tick => {
                Observed::Tick { early: self.deadline.take().is_none_or(|due| now < due) }
            }
            other => panic!("{other:?}"),
        });
    }

    fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    fn finish(self, _: Time) {
        let _ = self.observed.send(Observed::Finish);
    }
}

struct Journal(UnboundedReceiver<Observed>);

impl Journal {
    async fn next(&mut self) -> Observed {
        timeout(PATIENCE, self.0.recv()).await.unwrap().unwrap()
    }

    async fn next_but_bytes(&mut self) -> Observed {
        loop {
            match self.next().await {
                Observed::Bytes(..) => {}
                other => return other,
            }
        }
    }
}

/// A peer with a small receive window, and the proxy's socket towards it.
async fn pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let peer = TcpSocket::new_v4().unwrap();
    peer.set_recv_buffer_size(4096).unwrap();
    let peer = peer.connect(listener.local_addr().unwrap()).await.unwrap();
    let (own, _) = listener.accept().await.unwrap();
    own.writable().await.unwrap();
    (peer, own)
}

/// The client, the server, what the tap hears, and the relay between them.
async fn relay(waits: &[Duration]) -> (TcpStream, TcpStream, Journal, JoinHandle<()>) {
    let ((client, to_client), (server, to_server)) = (pair().await, pair().await);
    let (observed, journal) = unbounded_channel();
    let tap = Recorder { observed, waits: waits.to_vec().into(), deadline: None };
    let relay = Relay::new(
        Legs::untouched(to_client, to_server),
        false,
        PATIENCE,
        TimedTap::new(tap, Clock::start()),
    );
    (client, server, Journal(journal), tokio::spawn(Box::new(relay).run()))
}

#[tokio::test]
async fn each_close_is_told_with_its_side() {
    let (mut client, server, mut observed, _) = relay(&[]).await;
    client.shutdown().await.unwrap();
    assert_eq!(observed.next().await, Observed::Closed(Side::Client, Ending::Fin));
    server.set_zero_linger().unwrap();
    drop(server);
    assert_eq!(observed.next().await, Observed::Closed(Side::Server, Ending::Reset));
    assert_eq!(observed.next().await, Observed::Finish);
}

#[tokio::test]
async fn a_close_by_the_proxy_is_blamed_on_neither_side() {
    let (_client, _server, mut observed, task) = relay(&[]).await;
    task.abort();
    assert_eq!(observed.next().await, Observed::Finish);
}

#[tokio::test]
async fn the_tick_follows_a_deadline_that_moves() {
    let [soon, later, never] = [50, 300, 3_600_000].map(Duration::from_millis);
    for waits in [[never, soon], [soon, later]] {
        let (mut client, _server, mut observed, _) = relay(&waits).await;
        for _ in waits {
            client.write_all(b"x").await.unwrap();
            while observed.next().await != Observed::Bytes(Side::Client, 1) {}
        }
        assert_eq!(observed.next().await, Observed::Tick { early: false });
    }
}

#[tokio::test]
async fn a_reader_that_stops_and_goes_on_is_told_of() {
    let (mut client, mut server, mut observed, _) = relay(&[]).await;
    tokio::spawn(async move { tokio::io::copy(&mut tokio::io::repeat(0), &mut server).await });
    assert_eq!(observed.next_but_bytes().await, Observed::Blocked(Side::Client));
    tokio::spawn(async move { tokio::io::copy(&mut client, &mut tokio::io::sink()).await });
    assert_eq!(observed.next().await, Observed::Unblocked(Side::Client));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_reset_waits_for_bytes_that_the_kernel_has_not_sent() {
    const BEYOND_THE_WINDOW: usize = 24 * 1024;
    let (mut client, mut server, mut observed, _) = relay(&[]).await;
    server.write_all(&[0; BEYOND_THE_WINDOW]).await.unwrap();
    let mut forwarded = 0;
    while forwarded < BEYOND_THE_WINDOW {
        if let Observed::Bytes(_, length) = observed.next().await {
            forwarded += length;
        }
    }
    server.set_zero_linger().unwrap();
    drop(server);
    assert_eq!(observed.next().await, Observed::Closed(Side::Server, Ending::Reset));

    let mut arrived = Vec::new();
    let ending = client.read_to_end(&mut arrived).await.unwrap_err();
    assert_eq!((arrived.len(), ending.kind()), (BEYOND_THE_WINDOW, ErrorKind::ConnectionReset));
}
