//! One proxy's connections as the analyzer knows them, and what it is told when they go out of sight.

use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};

use super::queue::Item;
use crate::analyzer::{Aside, ConnectionId, Input, NO_CONNECTION, Opened, Side};
use crate::capture::aside::{self, FailedHandshake};
use crate::collect::feed::Feed;
use crate::collect::format::{Kind, Record};
use crate::memory::{Lease, limits};
use crate::time::Time;

const CONNECTION_WEIGHT: usize = 2 * size_of::<(ConnectionId, Connection)>();

pub struct Vantage {
    pub instance: Arc<str>,
    /// Stands in for loopback addresses, which every sidecar has.
    pub host: Option<IpAddr>,
    /// By the proxy's own numbers.
    connections: AHashMap<ConnectionId, Connection>,
    lease: Lease,
    /// A proxy begins in the dark, since its first records may come late too.
    dark: Option<Darkness>,
}

struct Darkness {
    since: Time,
    has_lost_records: bool,
}

struct Connection {
    id: ConnectionId,
    /// When it may have subscribed, or been told of lame-duck mode, unseen. It stays dark until its
    /// next preamble has made up for that.
    missed: Option<RangeInclusive<Time>>,
}

impl Vantage {
    pub fn new(instance: Arc<str>, lease: Lease) -> Self {
        let dark = Some(Darkness { since: Time::MIN, has_lost_records: false });
        Self { instance, host: None, connections: AHashMap::new(), lease, dark }
    }

    /// `takes` says whether a connection is in this collector's share.
    pub fn feed(
        &mut self,
        (time, item): (Time, Item),
        takes: impl Fn(ConnectionId) -> bool,
        feed: &mut Feed,
    ) {
        match item {
            Item::Silence => self.go_dark(time, false, feed),
            Item::Loss => self.go_dark(time, true, feed),
            Item::End => self.finish_unless(|_| false, time, feed),
            // The analyzer has moved on, and at a later time these would tell a false story.
            Item::Heard if self.dark.is_some() && time < feed.now() => {}
            Item::Record(record) if self.dark.is_some() && time < feed.now() => {
                self.pass_over(&record, feed);
            }
            Item::Heard => self.come_back(time, feed),
            Item::Record(record) => {
                self.come_back(time, feed);
                self.record(time, &record, takes, feed);
            }
        }
    }

    fn record(
        &mut self,
        time: Time,
        record: &Record,
        takes: impl Fn(ConnectionId) -> bool,
        feed: &mut Feed,
    ) {
        let number = record.connection;
        match record.known_kind() {
            Some(Kind::Open) if takes(number) => {
                if let Some(opened) = self.admit(time, record, feed) {
                    feed.open(time, opened, &self.instance);
                }
            }
            Some(Kind::Preamble) if takes(number) => self.catch_up(time, record, feed),
            Some(Kind::Finish) => self.finish(number, time, feed),
            Some(Kind::Census) => {
                let open = AHashSet::from_iter(&record.open);
                self.finish_unless(|number| open.contains(&number), time, feed);
            }
            Some(Kind::Aside) => self.aside(time, record, feed),
            kind => {
                if let Some((it, input)) = self.connections.get(&number).zip(record.input()) {
                    feed.counts.unmasked += u64::from(kind == Some(Kind::Gap));
                    feed.input(time, it.id, input);
                }
            }
        }
    }

    fn aside(&self, time: Time, record: &Record, feed: &mut Feed) {
        if let Some(Aside::FailedDial(mut dial)) = aside::decode(&record.data) {
            let servers = dial.attempts.iter_mut().filter_map(|it| it.address.as_mut());
            servers.chain([&mut dial.client]).for_each(|it| *it = self.located(*it));
            feed.input(time, NO_CONNECTION, Input::Aside(&Aside::FailedDial(dial)));
        } else if let Some(connection) = self.connections.get(&record.connection)
            && let Some(FailedHandshake { handshake, .. }) = aside::decode(&record.data)
        {
            feed.input(time, connection.id, handshake.as_input());
        }
    }

    fn admit(&mut self, time: Time, opening: &Record, feed: &mut Feed) -> Option<Opened> {
        let opened = opening.opening()?;
        self.finish(opened.id, time, feed);
        if !self.lease.take(CONNECTION_WEIGHT) {
            feed.evicted(&limits::PROXIES);
            return None;
        }
        let id = feed.new_id();
        self.connections.insert(opened.id, Connection { id, missed: None });
        let [client, server] = [opened.client, opened.server].map(|it| self.located(it));
        Some(Opened { id, client, server, ..opened })
    }

    fn located(&self, address: SocketAddr) -> SocketAddr {
        let host = self.host.filter(|_| address.ip().is_loopback());
        SocketAddr::new(host.unwrap_or(address.ip()), address.port())
    }

    /// Tells the analyzer what it has missed of a preamble, which is usually nothing.
    fn catch_up(&mut self, time: Time, preamble: &Record, feed: &mut Feed) {
        let Some((opening, rest)) = preamble.earlier.split_first() else { return };
        let earlier = rest.iter().filter_map(|it| Some((it.time(time), it.input()?)));
        if let Some(Connection { id, missed }) = self.connections.get_mut(&preamble.connection) {
            let Some(period) = missed.take() else { return };
            let mut missed = earlier.filter(|(time, _)| period.contains(time)).peekable();
            if missed.peek().is_some() {
                feed.gap(time, *id);
                feed.recall(*id, missed);
            }
            feed.input(time, *id, Input::CameBack);
        } else if let Some(opened) = self.admit(time, opening, feed) {
            feed.join(time, (opening.time(time), opened), &self.instance, earlier);
        }
    }

    fn pass_over(&mut self, record: &Record, feed: &mut Feed) {
        match record.known_kind() {
            Some(Kind::Preamble | Kind::Census) => return,
            Some(Kind::Finish) => self.finish(record.connection, feed.now(), feed),
            _ => {}
        }
        feed.counts.late_records += 1;
        self.dark.iter_mut().for_each(|dark| dark.has_lost_records = true);
    }

    fn go_dark(&mut self, since: Time, has_lost_records: bool, feed: &mut Feed) {
        if let Some(dark) = &mut self.dark {
            // A new proxy's darkness is a gap only if something is missing from it.
            feed.counts.gaps += u64::from(dark.since == Time::MIN && !dark.has_lost_records);
            return dark.has_lost_records |= has_lost_records;
        }
        self.dark = Some(Darkness { since, has_lost_records });
        feed.counts.gaps += 1;
        for &mut Connection { id, .. } in self.in_order() {
            // The end of a stall could be among what is lost.
            feed.input(since, id, Input::Unblocked { reader: Side::Client });
            feed.input(since, id, Input::WentDark { since });
        }
    }

    fn come_back(&mut self, time: Time, feed: &mut Feed) {
        let Some(Darkness { since, has_lost_records }) = self.dark.take() else { return };
        for Connection { id, missed } in self.in_order() {
            if has_lost_records {
                feed.gap(time, *id);
                *missed = Some(missed.as_ref().map_or(since, |it| *it.start())..=time);
            } else if missed.is_none() {
                feed.input(time, *id, Input::CameBack);
            }
        }
    }

    fn finish(&mut self, number: ConnectionId, time: Time, feed: &mut Feed) {
        if let Some(connection) = self.connections.remove(&number) {
            self.lease.give_back(CONNECTION_WEIGHT);
            feed.finish_connection(time, connection.id);
        }
    }

    fn finish_unless(
        &mut self,
        is_open: impl Fn(ConnectionId) -> bool,
        time: Time,
        feed: &mut Feed,
    ) {
        let mut gone = Vec::from_iter(self.connections.keys().copied().filter(|it| !is_open(*it)));
        gone.sort_unstable();
        gone.into_iter().for_each(|number| self.finish(number, time, feed));
    }

    /// So that the same stream always gives the same diagnoses.
    fn in_order(&mut self) -> Vec<&mut Connection> {
        let mut connections = Vec::from_iter(self.connections.values_mut());
        connections.sort_unstable_by_key(|it| it.id);
        connections
    }
}
