//! One stage from records to records, which replaces TLS by its plaintext where a key log allows.
//!
//! All else passes unchanged, and so does TLS that cannot be decrypted. No secret is passed on.

mod direction;
mod handshake;
mod hello;
mod key_log;
mod keys;
mod opening;
mod record;
mod session;
mod summary;
#[cfg(test)]
mod tests;

use ahash::AHashMap;

use self::handshake::{Handshake, Next};
pub use self::key_log::KeyLog;
use self::opening::{Opening, Sign};
use self::session::Session;
pub use self::summary::TlsSummary;
use crate::analyzer::{ConnectionId, Input, Record, Side, Step};
use crate::memory::Memory;
use crate::time::Time;

pub struct Decryptor {
    /// Those that are or may become TLS. The others are not looked at again.
    connections: AHashMap<ConnectionId, State>,
    shared: Shared,
}

struct Shared {
    /// The time of the record in hand.
    now: Time,
    key_log: KeyLog,
    memory: Memory,
    summary: TlsSummary,
    /// Where a record is decrypted.
    scratch: Vec<u8>,
}

enum State {
    Opening(Opening),
    Handshake(Box<Handshake>),
    Session(Box<Session>),
    /// The rest is passed on as it comes.
    Passing,
}

impl Decryptor {
    pub fn new(key_log: KeyLog, memory: &Memory) -> Self {
        let (now, summary, scratch) = Default::default();
        let shared = Shared { now, key_log, memory: memory.clone(), summary, scratch };
        Self { connections: AHashMap::new(), shared }
    }

    /// Takes lines of a key log that a capture holds.
    pub fn add_secrets(&mut self, lines: &[u8]) {
        self.shared.key_log.add_embedded(lines);
    }

    #[inline]
    pub fn feed(&mut self, record: Record<'_>, each: &mut impl FnMut(Record<'_>)) {
        let id = record.connection;
        if let Step::Open(opened) = record.step {
            self.connections.insert(id, State::Opening(Opening::new(opened.from_start)));
        }
        let Some(state) = self.connections.get_mut(&id) else { return each(record) };
        self.shared.now = record.time;
        let mut out = |input: Input<'_>| each(Record { step: Step::Input(input), ..record });
        match record.step {
            Step::Input(input) => self.shared.feed(state, input, &mut out),
            Step::Open(_) => each(record),
            Step::Finish => {
                self.shared.finish(state, &mut out);
                each(record);
            }
        }
        if matches!(state, State::Passing) {
            self.connections.remove(&id);
        }
    }

    pub fn into_summary(self) -> TlsSummary {
        self.shared.summary.with_key_log(self.shared.key_log.account())
    }
}

impl Shared {
    fn feed(&mut self, state: &mut State, input: Input<'_>, out: &mut dyn FnMut(Input<'_>)) {
        match (&mut *state, input) {
            (State::Opening(opening), Input::Bytes { from, bytes }) => {
                let sign = opening.read(from, bytes);
                self.heed(state, sign, from, bytes, out);
            }
            (State::Opening(opening), Input::Gap { from, .. }) => {
                opening.gap(from);
                out(input);
            }
            (State::Handshake(handshake), Input::Bytes { .. } | Input::Gap { .. }) => {
                handshake.hold(input, out);
                if let Some(next) = handshake.next(&mut self.key_log) {
                    self.go_on(state, next, out);
                }
            }
            (State::Handshake(handshake), Input::Closed { .. }) => {
                let next = handshake.conclude(&mut self.key_log);
                self.go_on(state, next, out);
                self.feed(state, input, out);
            }
            (State::Session(session), Input::Bytes { from, bytes }) => {
                session.read(from, bytes, &mut self.scratch, out);
            }
            (State::Session(session), Input::Gap { from, length }) => {
                session.gap(from, length, out);
            }
            // Or it would look like a client that left without a word.
            (State::Session(session), Input::Closed { .. }) if !session.is_open() => {
                self.finish(state, out);
                out(input);
            }
            _ => out(input),
        }
    }

    /// Acts on what a read of a connection's opening has shown.
    fn heed(
        &mut self,
        state: &mut State,
        sign: Sign,
        from: Side,
        bytes: &[u8],
        out: &mut dyn FnMut(Input<'_>),
    ) {
        match sign {
            Sign::None => {}
            Sign::Plain => *state = State::Passing,
            Sign::Undecryptable(outcome) => {
                self.summary.count(outcome);
                *state = State::Passing;
            }
            Sign::HelloAt(start) => {
                let (before, hello) = bytes.split_at(start);
                if !before.is_empty() {
                    out(Input::Bytes { from, bytes: before });
                }
                *state = State::Handshake(Box::new(Handshake::new(self.now, &self.memory)));
                return self.feed(state, Input::Bytes { from, bytes: hello }, out);
            }
        }
        out(Input::Bytes { from, bytes });
    }

    /// Ends the wait of a handshake, and hands what was held to whatever follows it.
    fn go_on(&mut self, state: &mut State, next: Next, out: &mut dyn FnMut(Input<'_>)) {
        let session = next.and_then(|keys| Session::new(keys, &self.memory));
        let following = session.map(|it| State::Session(Box::new(it))).unwrap_or_else(|outcome| {
            self.summary.count(outcome);
            State::Passing
        });
        if let State::Handshake(handshake) = std::mem::replace(state, following) {
            handshake.held().for_each(|input| self.feed(state, input, out));
        }
    }

    fn finish(&mut self, state: &mut State, out: &mut dyn FnMut(Input<'_>)) {
        if let State::Handshake(handshake) = state {
            let next = handshake.conclude(&mut self.key_log);
            self.go_on(state, next, out);
        }
        if let State::Session(session) = std::mem::replace(state, State::Passing) {
            session.finish(&mut self.summary, out);
        }
    }
}
