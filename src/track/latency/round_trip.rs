//! The time from the point of observation to a client and back, from exchanges that happen anyway.
//!
//! Each exchange includes the client's own delay, so it is an upper bound, and the least counts.
//! TCP acks are of no use here: a delayed ack rides on the reply, and so includes the handler.

use std::time::Duration;

use serde::Deserialize;

use crate::time::Time;
use crate::wire::Side;
use crate::wire::nats::Op;

/// A server sends its first PING 2 to 2.4 s after CONNECT.
pub const FIRST_PING: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct RoundTrip {
    /// What the client has yet to answer, and when that was sent.
    awaited: Option<(Time, Exchange)>,
    /// Several, since a client may pause for reasons of its own; only the latest, since routes change.
    latest: [Option<Duration>; 3],
    /// The least of the exchanges that may have taken far longer than a round trip.
    bound: Option<Duration>,
    /// An INFO and its CONNECT, with a TLS handshake between them.
    tls_greeting: Option<Duration>,
    is_greeted: bool,
}

#[derive(Clone, Copy)]
enum Exchange {
    Greeting {
        has_tls: bool,
    },
    /// A single-threaded client answers only between two handlers.
    Ping {
        is_busy: bool,
    },
}

impl RoundTrip {
    /// `is_busy` if the client has requests to answer.
    pub fn control(&mut self, now: Time, from: Side, op: &Op<'_>, is_busy: bool) {
        match (from, op, self.awaited) {
            (Side::Server, Op::Info(json), None) if !self.is_greeted => {
                self.awaited = Some((now, Exchange::Greeting { has_tls: requires_tls(json) }));
            }
            (Side::Client, Op::Connect(json), awaited) => {
                (self.is_greeted, self.awaited) = (true, None);
                match awaited {
                    Some((sent, Exchange::Greeting { has_tls }))
                        if has_tls || requires_tls(json) =>
                    {
                        self.tls_greeting = Some(now - sent)
                    }
                    Some((sent, Exchange::Greeting { .. })) => self.add(now - sent),
                    _ => {}
                }
            }
            (Side::Server, Op::Ping, None | Some((_, Exchange::Greeting { .. }))) => {
                self.awaited = Some((now, Exchange::Ping { is_busy }));
            }
            (Side::Client, Op::Pong, Some((sent, Exchange::Ping { is_busy }))) => {
                self.awaited = None;
                if let Some(greeting) = self.tls_greeting.take() {
                    self.add(greeting);
                }
                let took = now - sent;
                if is_busy && self.measured().is_none_or(|known| took > known) {
                    self.bound = Some(self.bound.map_or(took, |bound| bound.min(took)));
                } else {
                    self.add(took);
                }
            }
            _ => {}
        }
    }

    /// The answer may have been among the bytes that were missed.
    pub fn gap(&mut self) {
        self.awaited = None;
    }

    /// `quickest` is the least time from a request's delivery to its reply, which no round trip
    /// exceeds. `None` if all that is known is a bound too loose to be of use.
    pub fn given(&self, quickest: Duration) -> Option<Duration> {
        let bound = self.bound.into_iter().chain(self.tls_greeting).min();
        let negligible = bound.filter(|bound| *bound <= quickest / 10);
        Some(self.measured().or(negligible)?.min(quickest))
    }

    fn measured(&self) -> Option<Duration> {
        self.latest.into_iter().flatten().min()
    }

    fn add(&mut self, took: Duration) {
        self.latest.rotate_right(1);
        self.latest[0] = Some(took);
    }
}

fn requires_tls(json: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Handshake {
        tls_required: bool,
    }
    serde_json::from_slice(json).is_ok_and(|Handshake { tls_required }| tls_required)
}
