//! One direction of a connection.

use std::cell::RefCell;
use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};

use super::hider::UrlHider;
use super::stream::Stream;
use super::tap::Tap;
use super::timed_tap::TimedTap;
use super::tls;
use crate::analyzer::{Ending, Input, Side};
use crate::time::Time;

/// With 64 KiB messages, this took less processor time than half or twice as much.
const READ_SIZE: usize = 256 * 1024;
/// One read in this many is timed, which costs a second look at the clock.
const TIMED_READS: u8 = 32;
/// A read that takes this long ends its connection's turn, and makes the next ones smaller.
const SLOW_READ: Duration = Duration::from_millis(2);
/// How often [`READ_SIZE`] is then halved. Each quick read undoes one halving.
const HALVINGS: u8 = 4;
/// Not worth timing.
const SMALL_READ: usize = 4096;

thread_local! {
    /// Bytes are read, written and analysed within one poll, so no connection needs its own buffer.
    static BUFFER: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_SIZE].into());
}

/// The proxy's link to one side.
pub struct Peer {
    pub side: Side,
    pub stream: Stream,
    /// The socket reports a reset once; after that, reads end as if on a FIN.
    reset: bool,
}

impl Peer {
    pub fn new(side: Side, stream: Stream) -> Self {
        Self { side, stream, reset: false }
    }

    fn write_failed(&mut self, error: &io::Error) -> Broken {
        // A broken pipe is a reset that came after an orderly close.
        self.reset |= error.kind() != io::ErrorKind::BrokenPipe;
        Broken(self.side)
    }
}

/// The socket to this side takes no more bytes.
pub struct Broken(pub Side);

type Step = Poll<Result<(), Broken>>;

#[derive(Default)]
enum State {
    #[default]
    Reading,
    /// Nothing more is read until the sink has taken this, which is how back-pressure passes through.
    Blocked {
        rest: Bytes,
    },
    /// The source has closed, and the sink is yet to be told.
    Closing,
    Ended,
}

#[derive(Default)]
pub struct Flow {
    state: State,
    reads: u8,
    halvings: u8,
    /// How many bytes the sink has taken.
    sent: u64,
    hider: Option<Box<UrlHider>>,
}

impl Flow {
    pub fn hiding_cluster_urls() -> Self {
        Self { hider: Some(Box::default()), ..Self::default() }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended)
    }

    pub fn is_reading(&self) -> bool {
        matches!(self.state, State::Reading)
    }

    /// Whether the latest read took long.
    pub fn was_slow(&self) -> bool {
        self.halvings == HALVINGS
    }

    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// Whether the source's close has yet to be seen.
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Reading | State::Blocked { .. })
    }

    /// Gives up on a sink that is broken.
    pub fn abandon(&mut self) {
        self.state = State::Ended;
    }

    /// Does the next thing that can be done without waiting: at most one read.
    pub fn poll_step<T: Tap>(
        &mut self,
        cx: &mut Context<'_>,
        source: &mut Peer,
        sink: &mut Peer,
        tap: &mut TimedTap<T>,
    ) -> Step {
        match &mut self.state {
            State::Reading => {
                return BUFFER
                    .with_borrow_mut(|buffer| self.poll_read(cx, buffer, source, sink, tap));
            }
            State::Blocked { rest } => {
                let mut unsent = rest.chunk();
                let written = sink.stream.poll_send(cx, &mut unsent);
                let sent = rest.len() - unsent.len();
                rest.advance(sent);
                self.sent += sent as u64;
                ready!(written).map_err(|error| sink.write_failed(&error))?;
                self.state = State::Reading;
                tap.feed(Input::Unblocked { reader: sink.side });
            }
            State::Closing => {
                // If the sink is gone, reading from it will say so.
                let _ = ready!(sink.stream.poll_shutdown(cx));
                self.state = State::Ended;
            }
            State::Ended => return Poll::Pending,
        }
        Poll::Ready(Ok(()))
    }

    fn poll_read<T: Tap>(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
        source: &mut Peer,
        sink: &mut Peer,
        tap: &mut TimedTap<T>,
    ) -> Step {
        Poll::Ready(
            match ready!(source.stream.poll_read(cx, &mut buffer[..READ_SIZE >> self.halvings])) {
                Ok(0) => self.end(cx, None, source, sink, tap),
                Ok(length) => {
                    let (read_at, bytes) = (tap.now(), &buffer[..length]);
                    match &mut self.hider {
                        None => self.forward(cx, bytes, read_at, sink, tap),
                        Some(hider) => {
                            let edited = hider.pass(bytes);
                            self.forward(cx, &edited, read_at, sink, tap)
                        }
                    }
                }
                Err(error) => self.end(cx, Some(error), source, sink, tap),
            },
        )
    }

    /// The source will send no more.
    fn end<T: Tap>(
        &mut self,
        cx: &mut Context<'_>,
        error: Option<io::Error>,
        source: &mut Peer,
        sink: &mut Peer,
        tap: &mut TimedTap<T>,
    ) -> Result<(), Broken> {
        source.reset |= error.is_some();
        if let Some(held) = self.hider.take().and_then(|hider| hider.into_held()) {
            // The next read meets the end again.
            return self.forward(cx, &held, tap.now(), sink, tap);
        }
        // TLS 1.3 rejects a client's certificate only after that client's handshake is done.
        if let Some(reason) = error.and_then(|error| tls::reason(source.side, &error)) {
            tap.feed(Input::TlsFailed { with: source.side, reason: &reason });
        }
        if source.reset {
            tap.closed(source.side, Ending::Reset);
            self.state = State::Ended;
            Err(Broken(source.side))
        } else {
            tap.closed(source.side, Ending::Fin);
            self.state = State::Closing;
            Ok(())
        }
    }

    /// Writes first and analyses second, so that analysis overlaps with the receiver's work.
    fn forward<T: Tap>(
        &mut self,
        cx: &mut Context<'_>,
        bytes: &[u8],
        read_at: Time,
        sink: &mut Peer,
        tap: &mut TimedTap<T>,
    ) -> Result<(), Broken> {
        if bytes.is_empty() {
            return Ok(());
        }
        let mut rest = bytes;
        let written = sink.stream.poll_send(cx, &mut rest);
        if self.reads.is_multiple_of(TIMED_READS) && matches!(written, Poll::Ready(Ok(()))) {
            tap.forwarded(read_at);
        }
        self.reads = self.reads.wrapping_add(1);
        self.sent += (bytes.len() - rest.len()) as u64;
        tap.feed_at(read_at, Input::Bytes { from: sink.side.opposite(), bytes });
        let is_slow = bytes.len() > SMALL_READ && tap.now() - read_at > SLOW_READ;
        self.halvings = if is_slow { HALVINGS } else { self.halvings.saturating_sub(1) };

        match written {
            Poll::Ready(result) => result.map_err(|error| sink.write_failed(&error)),
            Poll::Pending => {
                self.state = State::Blocked { rest: Bytes::copy_from_slice(rest) };
                tap.feed_at(read_at, Input::Blocked { reader: sink.side });
                Ok(())
            }
        }
    }
}
