//! Turns a proxy's traffic into records: masked, and with payloads replaced by their hashes.

use std::io;
use std::time::Duration;

use ahash::AHashMap;
use memchr::memmem;

use super::blocks::Blocks;
use crate::analyzer::{self, Aside, ConnectionId, Ending, Input, Opened, Step};
use crate::capture::{
    Event, Preamble, PreambleBudget, Privacy, RecordBuffer, Role, Scrubber, What,
};
use crate::collect::format::{Block, Kind, Record};
use crate::collect::key::Key;
use crate::collect::share::NAMING_TIME;
use crate::memory::{Memory, limits};
use crate::time::Time;
use crate::track::base::login::{Identity, shortened};
use crate::wire::greeting::OWN_NAME;
use crate::wire::handshake::{Connect, Info};

/// How often each open connection is described again, for a collector that missed its start.
pub const PREAMBLE_INTERVAL: Duration = Duration::from_secs(10);
/// The same after a loss.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// Preambles are spread over rounds, so that they never crowd out traffic.
const PREAMBLES_PER_ROUND: usize = 512 << 10;
const LARGEST_RECORD: usize = 64 << 10;

pub struct Encoder {
    scrubber: Scrubber,
    connections: Connections,
    /// When preambles last began to be repeated, and when they next will.
    last_census: Time,
    next_census: Time,
    /// The connections whose turn has yet to come.
    unrepeated: Vec<ConnectionId>,
}

struct Connections {
    open: AHashMap<ConnectionId, Connection>,
    blocks: Blocks,
    preambles: PreambleBudget,
}

struct Connection {
    opened: Opened,
    at: Time,
    account: Option<String>,
    preamble: Preamble,
}

impl Encoder {
    pub fn new(now: Time, key: &Key, memory: &Memory) -> io::Result<Self> {
        let privacy = Privacy { redact_payloads: true, keep_unparsed: false };
        let mut scrubber = Scrubber::new(privacy, memory)?;
        scrubber.use_key(key.bytes());
        let connections = Connections {
            open: AHashMap::new(),
            blocks: Blocks::new(now),
            preambles: PreambleBudget::new(memory.lease(&limits::CAPTURE_PREAMBLES)),
        };
        Ok(Self {
            scrubber,
            connections,
            last_census: now,
            next_census: now + PREAMBLE_INTERVAL,
            unrepeated: Vec::new(),
        })
    }

    /// Encodes all that happened up to `now`, and returns how many bytes had to be dropped. Without
    /// a key it only keeps track of the connections.
    pub fn round(
        &mut self,
        buffer: &RecordBuffer,
        key: Option<&Key>,
        now: Time,
        is_last: bool,
        mut out: impl FnMut(Block),
    ) -> u64 {
        let Self { scrubber, connections, .. } = self;
        match key {
            Some(key) => scrubber.use_key(key.bytes()),
            None => connections.blocks.suspend(),
        }
        let mut dropped = buffer.dropped_bytes;
        for record in buffer.records() {
            match record.step {
                // A proxy misses nothing, so this is where its buffer ran full.
                Step::Input(Input::Gap { .. }) => connections.blocks.suspend(),
                // A collector makes its own lookups.
                Step::Input(Input::Aside(Aside::LookedUp(_) | Aside::Described(_))) => continue,
                Step::Input(Input::Bytes { bytes, .. }) if connections.blocks.is_suspended() => {
                    dropped += bytes.len() as u64;
                }
                _ => {}
            }
            connections.scrub(record, scrubber);
            connections.blocks.ready.drain(..).for_each(&mut out);
        }
        if buffer.overflowed {
            connections.blocks.suspend();
            scrubber.lose_track(now, &mut |event| connections.add(event));
        }
        if connections.blocks.is_suspended() {
            connections.blocks.resume(now);
            self.repeat_preambles_soon();
        }
        if key.is_some() {
            self.repeat_preambles(now);
            self.connections.blocks.end_round(now, is_last);
        }
        self.connections.blocks.ready.drain(..).for_each(out);
        dropped
    }

    pub fn repeat_preambles_soon(&mut self) {
        self.next_census = self.last_census + SHORTEST_INTERVAL;
    }

    fn repeat_preambles(&mut self, now: Time) {
        let Connections { open, blocks, .. } = &mut self.connections;
        if self.unrepeated.is_empty() && self.next_census <= now {
            (self.last_census, self.next_census) = (now, now + PREAMBLE_INTERVAL);
            self.unrepeated.extend(open.keys());
            self.unrepeated.sort_unstable_by(|one, other| other.cmp(one));
            blocks
                .add(now, Record { open: self.unrepeated.clone(), ..Record::new(0, Kind::Census) });
        }
        let mut room = PREAMBLES_PER_ROUND;
        while room > 0
            && let Some(id) = self.unrepeated.pop()
        {
            let Some(connection) = open.get(&id) else { continue };
            room = room.saturating_sub(connection.preamble.weight());
            blocks.add(now, connection.preamble_at(now));
            connection.account.iter().for_each(|account| blocks.name_account(id, account));
        }
    }
}

impl Connections {
    fn scrub(&mut self, record: analyzer::Record<'_>, scrubber: &mut Scrubber) {
        let mut is_own = false;
        scrubber.feed(record, &mut |event| {
            is_own |=
                matches!(&event.what, What::Identified { name: Some(it), .. } if it == OWN_NAME);
            self.add(event);
        });
        // Reports of reports would never end.
        if is_own {
            scrubber
                .feed(analyzer::Record { step: Step::Finish, ..record }, &mut |it| self.add(it));
        }
    }

    fn add(&mut self, event: Event) {
        let Event { time, connection: id, .. } = event;
        let record = match event.what {
            What::Open(opened) => {
                let preamble = Preamble::default();
                self.open.insert(id, Connection { opened, at: time, account: None, preamble });
                Record::of_opening(opened)
            }
            What::Data { from, ref bytes, ref role } => {
                for piece in bytes.chunks(LARGEST_RECORD) {
                    let data = bytes.slice_ref(piece);
                    self.blocks
                        .add(time, Record { data, ..Record::of_side(id, Kind::Bytes, from) });
                }
                if *role != Role::Traffic {
                    self.remember(&event, bytes);
                }
                return;
            }
            What::LeftOut { from, .. } => Record::of_side(id, Kind::Gap, from),
            What::Window { reader, blocked: true } => Record::of_side(id, Kind::Blocked, reader),
            What::Window { reader, blocked: false } => Record::of_side(id, Kind::Unblocked, reader),
            What::Closed { by, how: Ending::Fin } => Record::of_side(id, Kind::Fin, by),
            What::Closed { by, how: Ending::Reset } => Record::of_side(id, Kind::Reset, by),
            What::Finish => {
                if let Some(connection) = self.open.remove(&id) {
                    self.preambles.release(&connection.preamble);
                }
                Record::new(id, Kind::Finish)
            }
            What::Aside(data) => Record { data, ..Record::new(id, Kind::Aside) },
            What::Identified { .. } => return,
        };
        self.blocks.add(time, record);
    }

    fn remember(&mut self, event: &Event, operation: &[u8]) {
        let Some(connection) = self.open.get_mut(&event.connection) else { return };
        if event.is_handshake()
            && connection.account.is_none()
            && event.time - connection.at < NAMING_TIME
            && let Some(account) = account_in(operation)
        {
            self.blocks.name_account(event.connection, connection.account.insert(account));
        }
        self.preambles.update(&mut connection.preamble, event);
    }
}

impl Connection {
    fn preamble_at(&self, now: Time) -> Record {
        let mut earlier = vec![Record::of_opening(self.opened).at(self.at, now)];
        for Event { time, connection, what } in self.preamble.events(|_| true) {
            // Told out of turn, a deletion would undo what others have created since.
            if let What::Data { from, bytes: data, role } = what
                && !(matches!(role, Role::Question { .. }) && contains(&data, b".DELETE."))
            {
                let record = Record { data, ..Record::of_side(connection, Kind::Bytes, from) };
                earlier.push(record.at(time, now));
            }
        }
        Record { earlier, ..Record::new(self.opened.id, Kind::Preamble) }
    }
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    memmem::find(bytes, part).is_some()
}

/// The account that an INFO or a CONNECT names. Either may lie behind a WebSocket frame's header.
fn account_in(handshake: &[u8]) -> Option<String> {
    let after = |verb: &[u8]| handshake.get(memmem::find(handshake, verb)? + verb.len()..);
    let told = after(b"INFO ").and_then(Info::parse).and_then(|info| info.remote_account);
    match after(b"CONNECT ").and_then(Connect::parse).as_ref().map(Identity::of) {
        Some(Identity::Account(account)) => Some(account.into()),
        _ => told.as_deref().map(shortened),
    }
}
