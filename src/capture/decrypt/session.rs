//! A TLS session whose keys are known: its plaintext, its gaps, and what became of it.

use super::direction::{Direction, Found};
use super::keys::Key;
use super::record::{APPLICATION_DATA, HANDSHAKE, fatal_alert};
use super::summary::{Outcome, TlsSummary};
use crate::analyzer::{Input, Side};
use crate::memory::{Lease, Memory, limits};

/// Enough of a ClientHello for later stages to know a connection for TLS.
const START_OF_HELLO: &[u8] = &[HANDSHAKE, 3, 1, 0, 0, 1];

pub struct Session {
    directions: [Direction; 2],
    output: Output,
    alert: Option<Outcome>,
    was_shed: bool,
    lease: Lease,
}

/// What is passed on. A loss in the handshake costs no plaintext, so until the first application
/// data, a gap waits for the next record to show whether it did.
#[derive(Default)]
struct Output {
    has_begun: bool,
    untold_gaps: [bool; 2],
}

impl Output {
    fn lose(&mut self, from: Side, out: &mut dyn FnMut(Input<'_>)) {
        self.untold_gaps[from as usize] = true;
        if self.has_begun {
            self.tell_gap(from, out);
        }
    }

    fn pass(&mut self, from: Side, bytes: &[u8], out: &mut dyn FnMut(Input<'_>)) {
        if std::mem::replace(&mut self.has_begun, true) {
            self.tell_gap(from.opposite(), out);
        }
        self.tell_gap(from, out);
        out(Input::Bytes { from, bytes });
    }

    /// Its length is unknown, since it holds any number of headers and tags.
    fn tell_gap(&mut self, from: Side, out: &mut dyn FnMut(Input<'_>)) {
        if std::mem::take(&mut self.untold_gaps[from as usize]) {
            out(Input::Gap { from, length: None });
        }
    }
}

impl Session {
    pub fn new(keys: [Vec<Key>; 2], memory: &Memory) -> Result<Self, Outcome> {
        let mut session = Self {
            directions: keys.map(Direction::new),
            output: Output::default(),
            alert: None,
            was_shed: false,
            lease: memory.lease(&limits::TLS_SESSIONS),
        };
        if session.fits() { Ok(session) } else { Err(Outcome::NoMemory) }
    }

    /// Whether any application data has been decrypted.
    pub fn is_open(&self) -> bool {
        self.output.has_begun
    }

    pub fn read(
        &mut self,
        from: Side,
        bytes: &[u8],
        scratch: &mut Vec<u8>,
        out: &mut dyn FnMut(Input<'_>),
    ) {
        let Self { directions, output, alert, .. } = self;
        directions[from as usize].read(bytes, scratch, &mut |found| match found {
            Found::Loss => output.lose(from, out),
            Found::Continuity => output.untold_gaps[from as usize] = false,
            Found::Record { content_type, content } => {
                if content_type == APPLICATION_DATA && !content.is_empty() {
                    output.pass(from, content, out);
                } else if let Some(description) = fatal_alert(content_type, content) {
                    alert.get_or_insert(Outcome::alert(from, description));
                }
            }
        });
        if !self.fits() {
            self.was_shed = true;
            self.gap(from, Some(0), out);
        }
    }

    pub fn gap(&mut self, from: Side, length: Option<u64>, out: &mut dyn FnMut(Input<'_>)) {
        self.directions[from as usize].gap(length);
        self.output.lose(from, out);
    }

    pub fn finish(mut self, summary: &mut TlsSummary, out: &mut dyn FnMut(Input<'_>)) {
        let any = |holds: fn(&Direction) -> bool| self.directions.iter().any(holds);
        let failure = match self.alert {
            Some(alert) => Some(alert),
            None if any(Direction::lacks_application_key) => Some(Outcome::KeyMissing),
            None if any(Direction::is_stuck) && self.is_open() => Some(Outcome::StoppedOpening),
            None if any(Direction::is_stuck) => Some(Outcome::KeyWrong),
            None => self.was_shed.then_some(Outcome::NoMemory),
        };
        failure.into_iter().for_each(|outcome| summary.count(outcome));
        if failure.is_some() && !self.is_open() {
            return out(Input::Bytes { from: Side::Client, bytes: START_OF_HELLO });
        }
        summary.decrypted += 1;
        for from in [Side::Client, Side::Server] {
            self.output.tell_gap(from, out);
        }
    }

    fn fits(&mut self) -> bool {
        let directions: usize = self.directions.iter().map(Direction::weight).sum();
        self.lease.resize(size_of::<Self>() + directions)
    }
}
