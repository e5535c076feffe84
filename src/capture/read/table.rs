//! The connections of a capture, and which end of each is the client.

use std::collections::BTreeSet;
use std::time::Duration;

use ahash::RandomState;
use hashlink::{LinkedHashMap, LruCache};

use super::boundary::FileSet;
use super::connection::Connection;
use super::dial::{Dial, Progress};
use super::endpoint::{Endpoint, Route};
use super::lookahead::{Search, Searched};
use super::segment::Segment;
use super::summary::{ReadSummary, Traffic};
use crate::analyzer::{
    Aside, ConnectionId, DialFailure, FailedDial, Input, NO_CONNECTION, Opened, Record, Side, Step,
};
use crate::capture::aside::{self, FailedHandshake, Joiner};
use crate::memory::{Lease, Memory, limits};
use crate::time::Time;
use crate::wire::{sniff, tls};

/// A connection with its place in a map.
const WEIGHT: usize = size_of::<(Ends, Connection)>() + 48;
const MAX_REMEMBERED: usize = 20_000;

/// Enough for the verdicts that wait for other connections. No more time may pass unseen,
/// because a writer that buffers looks just like a network that is silent.
const PAUSE: Duration = Duration::from_millis(150);
/// Less than this between two files is too short for anything to time out in.
const BREAK: Duration = Duration::from_secs(1);
/// The default ports for clients, leaf nodes and MQTT.
const SERVER_PORTS: [u16; 3] = [4222, 7422, 1883];

/// A connection's two ends, the lower first.
type Ends = (Endpoint, Endpoint);

pub struct Table<'a> {
    /// Least recently active first.
    live: LinkedHashMap<Ends, Connection, RandomState>,
    /// Kept so that a late packet, or a second host's copy of one, is not taken for a new connection.
    finished: LruCache<Ends, Connection, RandomState>,
    servers: LruCache<Endpoint, ServerEvidence, RandomState>,
    /// When connections may have gone dark. Each live one is here at most once.
    checks: BTreeSet<(Time, Ends)>,
    /// For the live and the finished.
    connections_lease: Lease,
    /// In segments behind holes, over all connections.
    held_bytes: usize,
    held_lease: Lease,
    /// The time of the latest segment.
    latest: Time,
    asides: Joiner,
    out: Output<'a>,
}

/// How an address came to be known as a server's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ServerEvidence {
    Handshake,
    Content,
}

struct Output<'a> {
    each: &'a mut dyn FnMut(Record<'_>),
    now: Time,
    traffic: Traffic,
}

impl<'a> Table<'a> {
    pub fn new(each: &'a mut dyn FnMut(Record<'_>), memory: &Memory) -> Self {
        Self {
            live: LinkedHashMap::default(),
            finished: LruCache::with_hasher(MAX_REMEMBERED, RandomState::new()),
            servers: LruCache::with_hasher(MAX_REMEMBERED, RandomState::new()),
            checks: BTreeSet::new(),
            connections_lease: memory.lease(&limits::TCP_CONNECTIONS),
            held_bytes: 0,
            held_lease: memory.lease(&limits::TCP_REORDERING),
            latest: Time::default(),
            asides: Joiner::default(),
            out: Output { each, now: Time::default(), traffic: Traffic::default() },
        }
    }

    /// Takes `segment`, unless it first needs a search that it has not had.
    pub fn offer(&mut self, segment: &Segment<'_>, searched: Searched) -> Option<Search> {
        let ends = ends_of(&segment.from, &segment.to);
        if searched == Searched::Nothing {
            self.end_files(segment.boundary.ended);
            if segment.boundary.is_rotation && self.follows_break(ends, segment) {
                self.abandon(|_| true);
            }
        }
        self.take_pulses(segment.time);
        self.latest = segment.time;
        self.out.now = self.out.now.max(segment.time);
        if segment.is_aside {
            self.read_aside(&segment.payload);
            return None;
        }
        let connection = match self.live.to_back(&ends) {
            Some(connection) if connection.owns(segment) => connection,
            _ => {
                let sender = self.opener(ends, segment, searched)?;
                if searched == Searched::Nothing {
                    return Some(Search::Copies { sender });
                }
                self.open(ends, segment, sender);
                self.live.get_mut(&ends)?
            }
        };
        connection.sources.add(segment.source);

        match connection.dial.as_mut().map(|dial| dial.follow(segment, connection.client_end)) {
            None | Some(Progress::Waiting) => {}
            Some(Progress::Repeated) => {
                self.out.dial_failed(connection.opened, DialFailure::TimedOut)
            }
            Some(Progress::Refused) => {
                self.out.dial_failed(connection.opened, DialFailure::Refused);
                self.retire(ends);
                return None;
            }
            Some(Progress::Abandoned) => return None,
            Some(Progress::Connected) => {
                connection.dial = None;
                self.out.step(connection.opened.id, Step::Open(connection.opened));
            }
        }
        if searched != Searched::Missing
            && let Some(missing) = connection.missing_before(segment)
        {
            return Some(Search::Missing(missing));
        }
        let mut out = self.out.inputs(connection.opened.id);
        self.held_bytes -= connection.held_bytes();
        connection.accept(segment, &mut out);
        if !self.held_lease.resize(self.held_bytes + connection.held_bytes()) {
            connection.flush(&mut out);
        }
        self.held_bytes += connection.held_bytes();
        drop(out);
        book_check(&mut self.checks, ends, connection);
        if connection.is_over() {
            self.retire(ends);
        }
        None
    }

    fn read_aside(&mut self, part: &[u8]) {
        let Some(payload) = self.asides.add(part) else { return };
        if let Some(aside) = aside::decode(&payload) {
            return self.out.aside(&aside);
        }
        let Some(FailedHandshake { client, server, handshake }) = aside::decode(&payload) else {
            return;
        };
        let [client, server] = [client, server].map(Endpoint::from);
        if let Some(connection) =
            self.live.get(&(client.min(server), client.max(server))).filter(|it| it.dial.is_none())
        {
            self.out.inputs(connection.opened.id)(handshake.as_input());
        }
    }

    /// Tells of the connections that have gone dark by this time, each at the moment that it did.
    fn take_pulses(&mut self, until: Time) {
        while let Some(&(due, ends)) = self.checks.first().filter(|(due, _)| *due <= until) {
            self.checks.pop_first();
            let Some(connection) = self.live.get_mut(&ends) else { continue };
            connection.next_check = None;
            if let Some(since) = connection.pulse.fade(due) {
                self.out.now = self.out.now.max(due);
                self.out.inputs(connection.opened.id)(Input::WentDark { since });
            }
            book_check(&mut self.checks, ends, connection);
        }
    }

    pub fn is_open(&self, (from, to): Route) -> bool {
        self.live.contains_key(&ends_of(&from, &to))
    }

    pub fn pause(&mut self) {
        self.out.now = self.latest + PAUSE;
        self.out.step(NO_CONNECTION, Step::Input(Input::Tick));
    }

    /// Finishes the connections that only these files showed.
    pub fn end_files(&mut self, ended: FileSet) {
        if !ended.is_empty() {
            self.live.values_mut().for_each(|connection| connection.sources.remove(ended));
            self.abandon(|connection| connection.sources.is_empty());
        }
    }

    /// Whether the first segment of a file shows that time went uncaptured before it.
    fn follows_break(&mut self, ends: Ends, segment: &Segment<'_>) -> bool {
        if segment.time - self.latest < BREAK || segment.syn {
            return false;
        }
        match self.live.get_mut(&ends) {
            Some(connection) => connection.is_behind(segment),
            None => !self.finished.contains_key(&ends) && self.sender(segment).is_some(),
        }
    }

    fn abandon(&mut self, is_lost: impl Fn(&Connection) -> bool) {
        let lost = self.live.iter().filter(|(_, connection)| is_lost(connection));
        for ends in lost.map(|(ends, _)| *ends).collect::<Vec<_>>() {
            self.out.traffic.out_of_view += 1;
            self.retire(ends);
        }
    }

    pub fn finish(mut self, summary: &mut ReadSummary) {
        self.take_pulses(summary.end());
        self.out.now = self.out.now.max(summary.end());
        let mut rest: Vec<_> = self.live.drain().map(|(_, connection)| connection).collect();
        rest.sort_by_key(|connection| connection.opened.id);
        for connection in &mut rest {
            connection.flush(&mut self.out.inputs(connection.opened.id));
        }
        for connection in &rest {
            self.out.finish(connection);
        }
        summary.traffic = self.out.traffic;
    }

    /// Who sent `segment`, if it is of a new connection whose client can be told.
    fn opener(&mut self, ends: Ends, segment: &Segment<'_>, searched: Searched) -> Option<Side> {
        let shows_activity = segment.syn || segment.zero_window || segment.length() > 0;
        if !shows_activity
            || segment.reset
            || self.finished.peek(&ends).is_some_and(|old| old.owns(segment))
        {
            return None;
        }
        if let Searched::Copies { sender } = searched {
            return Some(sender);
        }
        let sender = self.sender(segment).or_else(|| self.tls_sender(segment));
        if sender.is_none() {
            self.out.traffic.count_unattributed(segment);
        }
        sender
    }

    fn open(&mut self, ends: Ends, segment: &Segment<'_>, sender: Side) {
        self.retire(ends);
        self.make_room();
        let (client, server) = match sender {
            Side::Client => (segment.from, segment.to),
            Side::Server => (segment.to, segment.from),
        };
        if segment.syn || !self.servers.contains_key(&server) {
            self.servers.insert(
                server,
                if segment.syn { ServerEvidence::Handshake } else { ServerEvidence::Content },
            );
        }
        self.out.traffic.connections += 1;
        self.out.traffic.joined_midway += u64::from(!segment.syn);
        let opened = Opened {
            id: self.out.traffic.connections,
            client: client.into(),
            server: server.into(),
            from_start: segment.syn,
        };
        let mut connection = Connection::new(opened, client);
        match segment.is_dial() {
            true => connection.dial = Some(Dial::new(segment.time)),
            false => self.out.step(opened.id, Step::Open(opened)),
        }
        self.live.insert(ends, connection);
    }

    /// For one more connection. A finished one goes if there is any, and otherwise the longest idle.
    fn make_room(&mut self) {
        let fits =
            self.connections_lease.resize((self.live.len() + self.finished.len() + 1) * WEIGHT)
                || self.finished.remove_lru().is_some();
        if (!fits || self.live.len() >= limits::TCP_CONNECTIONS.capacity)
            && let Some((&idlest, _)) = self.live.front()
        {
            self.out.traffic.evicted += 1;
            self.retire(idlest);
        }
    }

    fn sender(&self, segment: &Segment<'_>) -> Option<Side> {
        if segment.syn {
            return Some(if segment.ack.is_some() { Side::Server } else { Side::Client });
        }
        let by = |is_server: &dyn Fn(Endpoint) -> bool| match (
            is_server(segment.from),
            is_server(segment.to),
        ) {
            (true, false) => Some(Side::Server),
            (false, true) => Some(Side::Client),
            _ => None,
        };
        // A payload can look like anything, but an address that has accepted a connection is a server.
        by(&|end| self.servers.peek(&end) == Some(&ServerEvidence::Handshake))
            .or_else(|| sniff::sender(&segment.payload))
            .or_else(|| by(&|end| self.servers.contains_key(&end)))
            .or_else(|| by(&|end| SERVER_PORTS.contains(&end.port())))
    }

    /// Ciphertext shows nothing of its sender, but its connection is worth counting.
    fn tls_sender(&mut self, segment: &Segment<'_>) -> Option<Side> {
        tls::starts_record(&segment.payload).then(|| {
            self.out.traffic.unattributed_tls += 1;
            if segment.from.port() < segment.to.port() { Side::Server } else { Side::Client }
        })
    }

    fn retire(&mut self, ends: Ends) {
        let Some(mut connection) = self.live.remove(&ends) else { return };
        if let Some(due) = connection.next_check {
            self.checks.remove(&(due, ends));
        }
        self.held_bytes -= connection.held_bytes();
        connection.flush(&mut self.out.inputs(connection.opened.id));
        self.out.finish(&connection);
        // An evicted or abandoned connection may go on, and is then joined midway.
        if connection.is_over() {
            self.finished.insert(ends, connection);
        }
    }
}

fn ends_of(from: &Endpoint, to: &Endpoint) -> Ends {
    if from < to { (*from, *to) } else { (*to, *from) }
}

/// A booking stays when its deadline moves, so a busy connection costs one a second.
fn book_check(checks: &mut BTreeSet<(Time, Ends)>, ends: Ends, connection: &mut Connection) {
    if connection.next_check.is_none() {
        connection.next_check = connection.pulse.deadline();
        checks.extend(connection.next_check.map(|due| (due, ends)));
    }
}

impl Output<'_> {
    fn step(&mut self, connection: ConnectionId, step: Step<'_>) {
        (self.each)(Record { time: self.now, connection, step });
    }

    fn inputs(&mut self, connection: ConnectionId) -> impl FnMut(Input<'_>) {
        move |input| {
            self.traffic.count(&input);
            self.step(connection, Step::Input(input));
        }
    }

    fn aside(&mut self, aside: &Aside) {
        (self.each)(Record::aside(self.now, aside));
    }

    fn dial_failed(&mut self, opened: Opened, failure: DialFailure) {
        self.aside(&Aside::FailedDial(FailedDial::captured(opened.client, opened.server, failure)));
    }

    fn finish(&mut self, connection: &Connection) {
        if connection.dial.is_some() {
            return;
        }
        self.traffic.one_sided += u64::from(connection.is_one_sided());
        self.step(connection.opened.id, Step::Finish);
    }
}
