//! Holds a handshake back until its keys are known, or are not going to be.
//!
//! Secrets can come after the hellos: in a later block of the capture, or in a log that is still
//! being written.

use std::ops::Range;

use super::hello::{ServerHello, client_random};
use super::key_log::{KeyLog, Secrets};
use super::keys::{Key, Suite};
use super::record::{
    ALERT, APPLICATION_DATA, CHANGE_CIPHER_SPEC, HANDSHAKE, TlsRecord, fatal_alert,
};
use super::summary::Outcome;
use crate::analyzer::{Input, Side};
use crate::memory::{Lease, Memory, limits};
use crate::time::Time;

/// Go refuses a larger handshake message.
const MAX_HELD: usize = 64 << 10;
/// How many of the latest master secrets are tried on a resumed session that has none of its own.
const RESUMABLE_SESSIONS: usize = 1024;

/// The keys that each side's first encrypted records may have, or why there are none.
pub type Next = Result<[Vec<Key>; 2], Outcome>;

pub struct Handshake {
    began: Time,
    flights: [Flights; 2],
    /// In the order of arrival.
    pieces: Vec<(Side, Piece)>,
    /// The server has answered the client's first encrypted record, so both have had the secrets.
    is_over: bool,
    lease: Lease,
}

/// All that one side has sent.
#[derive(Default)]
struct Flights {
    bytes: Vec<u8>,
    first_gap: Option<usize>,
}

enum Piece {
    Bytes(Range<usize>),
    Gap(Option<u64>),
}

impl Flights {
    fn before_gap(&self) -> &[u8] {
        &self.bytes[..self.first_gap.unwrap_or(self.bytes.len())]
    }

    fn records(&self) -> impl Iterator<Item = TlsRecord<'_>> {
        TlsRecord::all(self.before_gap())
    }

    fn has_begun(&self) -> bool {
        !self.bytes.is_empty() || self.first_gap.is_some()
    }
}

impl Handshake {
    pub fn new(began: Time, memory: &Memory) -> Self {
        let lease = memory.lease(&limits::TLS_SESSIONS);
        Self { began, flights: Default::default(), pieces: Vec::new(), is_over: false, lease }
    }

    pub fn hold(&mut self, input: Input<'_>, out: &mut dyn FnMut(Input<'_>)) {
        match input {
            // An INFO that crossed the ClientHello, or a complaint about it.
            Input::Bytes { from, bytes: [first, ..] }
                if !self.of(from).has_begun() && ![HANDSHAKE, ALERT].contains(first) =>
            {
                out(input);
            }
            Input::Bytes { from, bytes } => {
                let client = self.of(Side::Client);
                self.is_over |= from == Side::Server
                    && client.records().any(|it| it.content_type() == APPLICATION_DATA);
                let held = &mut self.flights[from as usize].bytes;
                self.pieces.push((from, Piece::Bytes(held.len()..held.len() + bytes.len())));
                held.extend_from_slice(bytes);
            }
            Input::Gap { from, length } => {
                let flights = &mut self.flights[from as usize];
                flights.first_gap.get_or_insert(flights.bytes.len());
                self.pieces.push((from, Piece::Gap(length)));
            }
            _ => out(input),
        }
    }

    pub fn held(&self) -> impl Iterator<Item = Input<'_>> {
        self.pieces.iter().map(|&(from, ref piece)| match piece {
            Piece::Bytes(range) => {
                Input::Bytes { from, bytes: &self.of(from).bytes[range.clone()] }
            }
            &Piece::Gap(length) => Input::Gap { from, length },
        })
    }

    /// `None` while it is worth waiting.
    pub fn next(&mut self, key_log: &mut KeyLog) -> Option<Next> {
        let [client, server] = [Side::Client, Side::Server].map(|side| self.of(side));
        let random = client_random(client.before_gap());
        let is_ready = match random {
            Some(random) => {
                (server.first_gap.is_some() || ServerHello::parse(server.before_gap()).is_some())
                    && key_log.secrets(&random).is_some_and(Secrets::are_complete)
            }
            None => client.first_gap.is_some(),
        };
        let weight = client.bytes.len() + server.bytes.len() + size_of_val(&self.pieces[..]);
        if is_ready || self.is_over || weight > MAX_HELD {
            return Some(self.conclude(key_log));
        }
        (!self.lease.resize(size_of::<Self>() + weight)).then_some(Err(Outcome::NoMemory))
    }

    /// Makes the best of the secrets that there are.
    pub fn conclude(&self, key_log: &mut KeyLog) -> Next {
        self.keys(key_log).map_err(|outcome| self.failure().unwrap_or(outcome))
    }

    fn keys(&self, key_log: &mut KeyLog) -> Next {
        let client = client_random(self.of(Side::Client).before_gap());
        let client = client.ok_or(Outcome::HelloMissing)?;
        let hello = ServerHello::parse(self.of(Side::Server).before_gap());
        let suites = match &hello {
            Some(ServerHello { suite, .. }) => {
                vec![Suite::with_id(*suite).ok_or(Outcome::UnsupportedSuite(*suite))?]
            }
            None if !self.of(Side::Server).has_begun() => return Err(Outcome::HelloMissing),
            // The keys of TLS 1.3 need nothing from the ServerHello but one choice of three.
            None => Suite::of_tls13().collect(),
        };
        key_log.catch_up_on(&client, self.began);
        let secrets = key_log.secrets(&client);
        if let (Some(hello), [suite]) = (&hello, &suites[..])
            && !suite.is_tls13()
        {
            let keys = |master| suite.tls12_keys(master, &client, &hello.random);
            let own = secrets.and_then(|it| keys(it.master.as_deref()?));
            let keys = own.or_else(|| self.resumed(key_log.master_secrets().filter_map(keys)));
            return Ok(keys.ok_or(Outcome::KeyMissing)?.map(|key| vec![key]));
        }
        let keys = [Side::Client, Side::Server].map(|side| {
            let of_suite = |suite: &&'static Suite| secrets.map(|it| suite.tls13_keys(it, side));
            Vec::from_iter(suites.iter().filter_map(of_suite).flatten())
        });
        match keys.iter().all(Vec::is_empty) {
            true if hello.is_none() && secrets.is_some() => Err(Outcome::HelloMissing),
            true => Err(Outcome::KeyMissing),
            false => Ok(keys),
        }
    }

    /// A resumed TLS 1.2 session has the master secret of an earlier one, and Go does not log it
    /// again. The client's Finished, which follows its hello with no key exchange, tells which.
    fn resumed(&self, candidates: impl Iterator<Item = [Key; 2]>) -> Option<[Key; 2]> {
        let mut records = self.of(Side::Client).records().skip(1);
        records.next().filter(|it| it.content_type() == CHANGE_CIPHER_SPEC)?;
        let (finished, mut scratch) = (records.next()?, Vec::new());
        candidates
            .take(RESUMABLE_SESSIONS)
            .find(|keys| keys[Side::Client as usize].open(finished, 0, &mut scratch).is_some())
    }

    /// An alert that was sent in the clear.
    fn failure(&self) -> Option<Outcome> {
        [Side::Server, Side::Client].into_iter().find_map(|from| {
            let mut records = self.of(from).records();
            let alert = records.find_map(|it| fatal_alert(it.content_type(), it.fragment))?;
            Some(Outcome::alert(from, alert))
        })
    }

    fn of(&self, side: Side) -> &Flights {
        &self.flights[side as usize]
    }
}
