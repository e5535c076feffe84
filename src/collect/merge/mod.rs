//! Merges the proxies' records by time. It owns no socket and no clock.
//!
//! A record goes to the analyzer once every proxy has told all that came before it. A proxy that
//! falls silent is no longer waited for, and its connections are out of sight until it is back.

mod clock;
mod queue;
mod vantage;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use hashlink::LinkedHashMap;
use tracing::{info, warn};

use self::clock::{BusClock, Offset};
use self::queue::{Item, Queue};
use self::vantage::Vantage;
use super::feed::Feed;
use super::format::Batch;
use super::share::Share;
use crate::memory::{Memory, limits};
use crate::report::text::safe;
use crate::time::{Time, spoken};
use crate::track::base::login::shortened;
use crate::wire::secret;

/// The analysis stays this far behind the bus, for the first records of a proxy that has just started.
const HOLD: Duration = Duration::from_secs(1);
/// How much longer than it is waited for a silent proxy's connections are kept.
const GRACE: Duration = Duration::from_secs(60);
/// How many bytes of records are analysed in one go.
const TURN: usize = 4 << 20;

pub struct Merge {
    share: Share,
    max_delay: Duration,
    memory: Memory,
    clock: BusClock,
    /// By their runs.
    proxies: LinkedHashMap<u64, Proxy>,
}

struct Proxy {
    offset: Offset,
    queue: Queue,
    vantage: Vantage,
    key_id: u32,
    /// When its latest block came, by [`BusClock::listened`].
    heard: Duration,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Reporting,
    Silent,
    Ended,
}

impl Merge {
    pub fn new(share: Share, max_delay: Duration, memory: Memory) -> Self {
        Self { share, max_delay, memory, clock: BusClock::default(), proxies: LinkedHashMap::new() }
    }

    /// Takes the next message of the stream, with the time at which it was stored.
    pub fn add(&mut self, stored: Time, message: &[u8], feed: &mut Feed) {
        let stored = self.clock.stamp(stored);
        let batch = match Batch::read(message) {
            Ok(batch) => batch,
            Err(why) => return feed.counts.note_unreadable(&why),
        };
        if !self.proxies.contains_key(&batch.run) && !self.admit(&batch, stored, feed) {
            return;
        }
        let Some(proxy) = self.proxies.get_mut(&batch.run) else { return };
        proxy.add(batch, stored, self.clock.listened);
        if !proxy.queue.fits() {
            self.stop_waiting(feed);
        }
    }

    /// The stream has had nothing new for this much longer.
    pub fn wait(&mut self, time: Duration) {
        self.clock.wait(time);
    }

    /// The time up to which the records are complete.
    pub fn horizon(&mut self) -> Time {
        let (listened, max_delay) = (self.clock.listened, self.max_delay);
        for proxy in self.proxies.values_mut() {
            match (proxy.state, listened - proxy.heard) {
                (State::Reporting, silence) if silence > max_delay => {
                    proxy.fall_silent(&format!("has been silent for {}", spoken(max_delay)));
                }
                (State::Silent, silence) if silence > max_delay.saturating_add(GRACE) => {
                    proxy.end()
                }
                _ => {}
            }
        }
        self.last_horizon().min(self.clock.now() - HOLD)
    }

    /// The same when no further proxy is to be waited for.
    pub fn last_horizon(&self) -> Time {
        let all = self.proxies.values().map(|it| it.queue.horizon).max().unwrap_or(Time::MIN);
        let awaited = self.proxies.values().filter(|it| it.state == State::Reporting);
        let least = awaited.map(|it| it.queue.horizon - self.share.lookahead()).min();
        least.unwrap_or(all.max(self.clock.now()))
    }

    /// Analyses a bounded part of what happened up to `limit`, and says whether there is more.
    pub fn release(&mut self, limit: Time, feed: &mut Feed) -> bool {
        let mut proxies = Vec::from_iter(self.proxies.values_mut());
        let heads = proxies.iter_mut().enumerate();
        let mut heads = BinaryHeap::from_iter(
            heads.filter_map(|(index, it)| Some(Reverse((it.queue.peek()?, index)))),
        );
        let mut room = TURN;
        while let Some(Reverse((_, index))) = heads.pop().filter(|Reverse((it, _))| *it <= limit) {
            let Proxy { queue, vantage, .. } = &mut *proxies[index];
            let until = heads.peek().map_or(limit, |Reverse((next, _))| limit.min(*next));
            while let Some(next) = queue.pop_until(until) {
                if let (_, Item::Record(record)) = &next {
                    room = room.saturating_sub(size_of::<Item>() + record.data.len());
                }
                let takes =
                    |id| self.share == Share::WHOLE || self.share.takes(queue.account_of(id));
                vantage.feed(next, takes, feed);
                if room == 0 {
                    return true;
                }
            }
            heads.extend(queue.peek().map(|time| Reverse((time, index))));
        }
        feed.advance(limit);
        self.proxies.retain(|_, it| it.state != State::Ended || it.queue.peek().is_some());
        false
    }

    /// How far its times are ahead of the stream's own.
    pub fn lead(&self) -> Duration {
        self.clock.lead
    }

    /// How many proxies are reporting, and how many are silent.
    pub fn headcount(&self) -> [u64; 2] {
        let count = |state| self.proxies.values().filter(|it| it.state == state).count() as u64;
        [State::Reporting, State::Silent].map(count)
    }

    fn admit(&mut self, batch: &Batch, stored: Time, feed: &mut Feed) -> bool {
        if self.proxies.len() >= limits::PROXIES.capacity {
            feed.evicted(&limits::PROXIES);
            return false;
        }
        let instance = shortened(&secret::masked(&batch.instance));
        let mut others = self.proxies.values().filter(|it| it.state == State::Reporting);
        if let Some(other) = others.find(|it| it.key_id != batch.key_id) {
            feed.counts.note_other_key(&safe(&instance), &safe(&other.vantage.instance));
        }
        info!("collect: {} is reporting", safe(&instance));
        feed.counts.proxies += 1;
        let proxy = Proxy {
            offset: Offset::default(),
            queue: Queue::new(stored - HOLD, self.memory.lease(&limits::COLLECTED_RECORDS)),
            vantage: Vantage::new(instance.into(), self.memory.lease(&limits::PROXIES)),
            key_id: batch.key_id,
            heard: self.clock.listened,
            state: State::Reporting,
        };
        self.proxies.insert(batch.run, proxy);
        true
    }

    /// Makes room by analysing all that waits, without the proxies that are furthest behind.
    fn stop_waiting(&mut self, feed: &mut Feed) {
        let horizon = self.horizon();
        while self.release(horizon, feed) {}
        if self.proxies.values_mut().all(|it| it.queue.fits()) {
            return;
        }
        feed.evicted(&limits::COLLECTED_RECORDS);
        let overfull = self
            .proxies
            .values_mut()
            .filter_map(|it| (!it.queue.fits()).then_some(it.queue.horizon));
        let limit = overfull.max().unwrap_or(horizon);
        for proxy in self.proxies.values_mut().filter(|it| it.state == State::Reporting) {
            if proxy.queue.horizon < limit {
                proxy.fall_silent("is further behind than --memory-limit allows");
            }
        }
        while self.release(limit, feed) {}
    }
}

impl Proxy {
    fn add(&mut self, batch: Batch, stored: Time, listened: Duration) {
        (self.key_id, self.vantage.host) = (batch.key_id, batch.host.parse().ok());

        let Some(offset) = self.offset.measure(&batch, stored) else { return };
        for block in batch.blocks {
            let is_last = block.is_last;
            if !self.queue.add(block, offset, stored) {
                continue;
            }
            self.heard = listened;
            if std::mem::replace(&mut self.state, State::Reporting) == State::Silent {
                info!("collect: {} is reporting again", safe(&self.vantage.instance));
            }
            if is_last {
                info!("collect: {} has stopped", safe(&self.vantage.instance));
                self.end();
            }
        }
    }

    fn fall_silent(&mut self, why: &str) {
        let instance = safe(&self.vantage.instance);
        warn!("collect: {instance} {why}; its connections count as unseen until it is back");
        self.queue.mark(Item::Silence);
        self.state = State::Silent;
    }

    fn end(&mut self) {
        self.queue.mark(Item::End);
        self.state = State::Ended;
    }
}
