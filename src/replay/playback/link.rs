//! One connection to the server, served by a task of its own so that it is always read.

use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use crate::analyzer::{Ending, Side};
use crate::replay::script::{Lane, Op, Protocol, Splitter};

const MOST_PER_WRITE: usize = 256;

/// Dropping it closes the connection.
pub struct Link {
    /// `None` stands for a FIN.
    outgoing: UnboundedSender<Option<Op>>,
    task: AbortHandle,
}

pub struct Arrival {
    pub lane: Lane,
    pub at: Instant,
    /// An operation, or how the server closed the connection.
    pub what: Result<Op, Ending>,
}

/// Who answers the server's PINGs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pongs {
    ByLink,
    ByOwner,
}

impl Link {
    pub async fn open(
        server: SocketAddr,
        lane: Lane,
        pongs: Pongs,
        arrivals: UnboundedSender<Arrival>,
    ) -> io::Result<Self> {
        let socket = TcpStream::connect(server).await?;
        socket.set_nodelay(true)?;
        let (outgoing, queued) = mpsc::unbounded_channel();
        let arrive = move |what| drop(arrivals.send(Arrival { lane, at: Instant::now(), what }));
        let task = tokio::spawn(async move {
            let ending = serve(socket, queued, pongs, |op| arrive(Ok(op))).await;
            arrive(Err(ending.map_or(Ending::Reset, |()| Ending::Fin)));
        });
        Ok(Self { outgoing, task: task.abort_handle() })
    }

    pub fn send(&self, op: Op) {
        self.outgoing.send(Some(op)).ok();
    }

    pub fn shut_down(&self) {
        self.outgoing.send(None).ok();
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(
    mut socket: TcpStream,
    mut queued: UnboundedReceiver<Option<Op>>,
    pongs: Pongs,
    arrive: impl Fn(Op),
) -> io::Result<()> {
    let (mut splitter, mut buffer) = (Splitter::new(true), vec![0; 16 << 10]);
    let mut batch = Vec::new();
    loop {
        // A failed write is passed over: the server's last words may still be waiting to be read.
        tokio::select! {
            1.. = queued.recv_many(&mut batch, MOST_PER_WRITE) => {
                let bytes = Vec::from_iter(batch.iter().flatten().map(Op::encode)).concat();
                // Only the client's first bytes tell MQTT from NATS.
                if splitter.protocol() == Protocol::Unknown {
                    splitter.feed(Side::Client, &bytes);
                }
                socket.write_all(&bytes).await.ok();
                if batch.drain(..).any(|next| next.is_none()) {
                    socket.shutdown().await.ok();
                }
            }
            length = socket.read(&mut buffer) => {
                let length @ 1.. = length? else { return Ok(()) };
                for (_, op) in splitter.feed(Side::Server, &buffer[..length]) {
                    if op == Op::Ping && pongs == Pongs::ByLink {
                        socket.write_all(&Op::Pong.encode()).await?;
                    } else {
                        arrive(op);
                    }
                }
            }
        }
    }
}
