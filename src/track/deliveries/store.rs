//! The consumers of one account, within a memory budget that all accounts share.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ahash::RandomState;

use super::consumer::Consumer;
use super::context::ConsumerContext;
use super::settings::{AckSettings, ConsumerOrigin, StanId};
use super::stats::Consumers;
use crate::memory::{Lease, limits};
use crate::time::Time;
use crate::track::base::client::Whose;
use crate::track::base::ids::ConsumerId;
use crate::track::base::table::{Table, bytes_in};
use crate::track::configs::{Configs, Source};
use crate::track::resources::Resources;
use crate::wire::subject::Name;

const LIFETIME: Duration = limits::CONSUMERS.lifetime;
/// For one whose clients have left with nothing unsettled, once there are more than can be listed.
const DESERTED_LIFETIME: Duration = Duration::from_secs(60);
/// What a consumer's terms and place in the index add to its slot.
const OVERHEAD: usize = size_of::<Slot>() + 640;
/// How many consumers are compared to find one that is idle.
const SAMPLE: usize = 8;
/// A tick visits no further consumer after this much work. A step is a message or a holder that
/// a visit may have walked.
const STEPS_PER_TICK: usize = 1024;
const STEPS_PER_VISIT: usize = 16;
/// A description may be made this long before it is seen.
const DESCRIPTION_LAG: Duration = Duration::from_secs(1);

/// Unique across accounts, since a connection can move to another.
static SERIAL: AtomicU64 = AtomicU64::new(0);

/// A consumer as its traffic names it. The short ack subject says nothing of the API prefix.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ConsumerKey {
    JetStream { stream: Name, consumer: Name, domain: Option<Name> },
    Stan(Arc<StanId>),
}

/// A way to a consumer without hashing. It leads nowhere once the consumer has been evicted.
#[derive(Clone, Copy)]
pub struct ConsumerHandle {
    index: usize,
    serial: u64,
}

/// A client's place at a consumer.
#[derive(Clone, Copy)]
pub struct HolderRef {
    pub consumer: ConsumerHandle,
    pub holder: u32,
}

struct Slot {
    consumer: Consumer,
    key: ConsumerKey,
    serial: u64,
    /// Of the configurations, when its terms were last read from them.
    revision: Option<u64>,
    /// When the description that its terms come from was seen.
    described: Option<Time>,
    booked: Option<Time>,
    /// Its weight with nothing in it.
    overhead: usize,
    charged: usize,
}

pub struct Deliveries {
    slots: Vec<Option<Box<Slot>>>,
    vacant: Vec<usize>,
    index: HashMap<ConsumerKey, usize, RandomState>,
    /// Where the consumers that came from another account are, by the serial in their old handles.
    arrivals: HashMap<u64, usize, RandomState>,
    wakes: BTreeSet<(Time, usize)>,
    /// Where the search for an idle consumer goes on.
    hand: usize,
    lease: Option<Lease>,
    /// Push consumers with heartbeats, since a heartbeat does not name its consumer.
    pub by_deliver_subject: Table<Name, ConsumerId>,
}

impl Default for Deliveries {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            vacant: Vec::new(),
            index: HashMap::default(),
            arrivals: HashMap::default(),
            wakes: BTreeSet::new(),
            hand: 0,
            lease: None,
            by_deliver_subject: Table::new(&limits::DELIVER_SUBJECTS),
        }
    }
}

impl Deliveries {
    pub fn find(&self, key: &ConsumerKey) -> Option<ConsumerHandle> {
        self.handle(*self.index.get(key)?)
    }

    pub fn get(&self, key: &ConsumerKey) -> Option<&Consumer> {
        Some(&self.slot(*self.index.get(key)?)?.consumer)
    }

    /// The short ack subject names no domain, so a consumer of another domain may be under either key.
    pub fn key_of(&self, id: &ConsumerId) -> ConsumerKey {
        let (stream, consumer) = (&id.stream.name, &id.name);
        let key = |domain| ConsumerKey::JetStream {
            stream: stream.clone(),
            consumer: consumer.clone(),
            domain,
        };
        let qualified = id.stream.realm.domain().map(|domain| key(Some(domain)));
        qualified.filter(|key| self.find(key).is_some()).unwrap_or_else(|| key(None))
    }

    fn slot(&self, index: usize) -> Option<&Slot> {
        self.slots.get(index)?.as_deref()
    }

    fn handle(&self, index: usize) -> Option<ConsumerHandle> {
        Some(ConsumerHandle { index, serial: self.slot(index)?.serial })
    }

    pub fn open(
        &mut self,
        key: &ConsumerKey,
        origin: impl FnOnce() -> ConsumerOrigin,
        now: Time,
        configs: &mut Configs,
    ) -> ConsumerHandle {
        if let Some(handle) = self.find(key) {
            return handle;
        }
        self.expire(now, configs);
        self.insert(Box::new(Slot {
            consumer: Consumer::new(now, origin()),
            key: key.clone(),
            serial: SERIAL.fetch_add(1, Relaxed),
            revision: None,
            described: None,
            booked: None,
            // The index, the key and the origin each have the names.
            overhead: OVERHEAD + 3 * bytes_in(key),
            charged: 0,
        }))
    }

    fn insert(&mut self, slot: Box<Slot>) -> ConsumerHandle {
        let (index, serial) = (self.vacant.pop().unwrap_or(self.slots.len()), slot.serial);
        self.slots.resize_with(self.slots.len().max(index + 1), || None);
        self.index.insert(slot.key.clone(), index);
        self.wakes.extend(slot.booked.map(|due| (due, index)));
        self.slots[index] = Some(slot);
        ConsumerHandle { index, serial }
    }

    /// Moves the consumers that only those clients hold. One that they share with others stays,
    /// and forgets what is pending, since some of its acks will now go elsewhere.
    pub fn transfer(&mut self, to: &mut Self, whose: Whose<'_>, resources: &Resources) {
        for index in 0..self.slots.len() {
            let Some(slot) = &mut self.slots[index] else { continue };
            let holders = &slot.consumer.ledger.holders;
            let theirs = holders.iter().filter(|holder| whose.includes(&holder.client)).count();
            if whose.is_all() || (theirs > 0 && theirs == holders.len()) {
                self.remove(index).into_iter().for_each(|slot| to.adopt(slot, resources));
            } else if theirs > 0 {
                slot.consumer.lose_holders();
            }
        }
        if whose.is_all() {
            self.by_deliver_subject.transfer_all(&mut to.by_deliver_subject, &resources.counters);
        }
    }

    /// Of two records of one consumer, the one with more deliveries is kept.
    fn adopt(&mut self, mut slot: Box<Slot>, resources: &Resources) {
        if let Some(&index) = self.index.get(&slot.key) {
            let delivered = |slot: &Slot| slot.consumer.counts.delivered;
            if self.slot(index).map(delivered) >= Some(delivered(&slot)) {
                return;
            }
            self.remove(index);
        }
        // No revision is this high, so its settings are read again from this account's configurations.
        slot.revision = Some(u64::MAX);
        let weight = std::mem::take(&mut slot.charged);
        let ConsumerHandle { index, serial } = self.insert(slot);
        self.arrivals.insert(serial, index);
        self.charge(index, 0, weight, resources);
    }

    /// The same consumer's handle in this account.
    #[inline]
    fn localise(&self, handle: ConsumerHandle) -> ConsumerHandle {
        match self.arrivals.is_empty() {
            true => handle,
            false => self
                .arrivals
                .get(&handle.serial)
                .map_or(handle, |&index| ConsumerHandle { index, ..handle }),
        }
    }

    /// Runs for each new consumer, and lets go of up to two so that it keeps ahead.
    fn expire(&mut self, now: Time, configs: &mut Configs) {
        for _ in 0..2 {
            let Some((index, active)) = self.idlest(None) else { return };
            let is_deserted =
                |slot: &Slot| slot.consumer.ledger.holders.iter().all(|holder| holder.is_vacant());
            let is_surplus = self.index.len() > Consumers::MOST_LISTED
                && self.slot(index).is_some_and(is_deserted);
            if now - active > if is_surplus { DESERTED_LIFETIME } else { LIFETIME }
                && let Some(slot) = self.remove(index)
                && let ConsumerOrigin::JetStream(id) = &slot.consumer.ledger.origin
            {
                configs.forget_if_gone(id, now - active);
            }
        }
    }

    /// A pull shows under which API prefix the consumer's configuration is to be found.
    pub fn locate(&mut self, handle: ConsumerHandle, id: &Arc<ConsumerId>) {
        if let Some(Some(slot)) = self.slots.get_mut(handle.index)
            && slot.described.is_none()
            && !matches!(&slot.consumer.ledger.origin, ConsumerOrigin::JetStream(known) if known == id)
        {
            (slot.consumer.ledger.origin, slot.revision) =
                (ConsumerOrigin::JetStream(Arc::clone(id)), None);
        }
    }

    #[inline]
    pub fn visit<T>(
        &mut self,
        handle: ConsumerHandle,
        configs: &Configs,
        cx: &mut ConsumerContext<'_>,
        work: impl FnOnce(&mut Consumer, &mut ConsumerContext<'_>) -> T,
    ) -> Option<T> {
        let handle = self.localise(handle);
        let slot = self.slots.get_mut(handle.index)?.as_mut()?;
        if slot.serial != handle.serial {
            return None;
        }
        if slot.revision != Some(configs.revision()) {
            slot.read_settings(cx.now, configs);
        }
        let result = work(&mut slot.consumer, cx);
        if slot.consumer.ledger.wake != slot.booked {
            if let Some(booked) = std::mem::replace(&mut slot.booked, slot.consumer.ledger.wake) {
                self.wakes.remove(&(booked, handle.index));
            }
            self.wakes.extend(slot.booked.map(|due| (due, handle.index)));
        }
        let (weight, charged) = (slot.overhead + slot.consumer.weight(), slot.charged);
        if weight != charged {
            self.charge(handle.index, charged, weight, cx.resources);
        }
        Some(result)
    }

    /// Evicts idle consumers until this one fits, or else this one.
    #[cold]
    fn charge(&mut self, index: usize, charged: usize, weight: usize, resources: &Resources) {
        loop {
            let lease =
                self.lease.get_or_insert_with(|| resources.counters.lease(&limits::CONSUMERS));
            if weight < charged {
                break lease.give_back(charged - weight);
            } else if lease.take(weight - charged) {
                break;
            }
            let victim = self.idlest(Some(index)).map_or(index, |(victim, _)| victim);
            resources.counters.evicted(&limits::CONSUMERS);
            self.remove(victim);
            if victim == index {
                return;
            }
        }
        if let Some(Some(slot)) = self.slots.get_mut(index) {
            slot.charged = weight;
        }
    }

    /// The longest idle of the next few consumers, and when it was last active.
    fn idlest(&mut self, sparing: Option<usize>) -> Option<(usize, Time)> {
        let round = (self.hand..self.slots.len()).chain(0..self.hand);
        let idlest = round
            .filter(|index| Some(*index) != sparing)
            .filter_map(|index| Some((index, self.slot(index)?.consumer.inactivity.last_active)))
            .take(SAMPLE)
            .min_by_key(|(_, active)| *active)?;
        self.hand = (idlest.0 + 1) % self.slots.len();
        Some(idlest)
    }

    fn remove(&mut self, index: usize) -> Option<Box<Slot>> {
        let slot = self.slots.get_mut(index)?.take()?;
        self.arrivals.remove(&slot.serial);
        self.index.remove(&slot.key);
        self.vacant.push(index);
        if let Some(booked) = slot.booked {
            self.wakes.remove(&(booked, index));
        }
        if let Some(lease) = &mut self.lease {
            lease.give_back(slot.charged);
        }
        Some(slot)
    }

    pub fn deadline(&self) -> Option<Time> {
        self.wakes.first().map(|(due, _)| *due)
    }

    /// Does a slice of the work that is due, the longest due first. The rest stays due.
    pub fn tick(&mut self, configs: &Configs, cx: &mut ConsumerContext<'_>) {
        let mut steps = 0;
        while steps < STEPS_PER_TICK
            && let Some(&(_, index)) = self.wakes.first().filter(|(due, _)| *due <= cx.now)
            && let Some(handle) = self.handle(index)
        {
            let walked = self.visit(handle, configs, cx, |consumer, cx| {
                let pending = consumer.ledger.pending.len();
                consumer.tick(cx);
                let ledger = &consumer.ledger;
                debug_assert!(
                    ledger.pending.len() < pending || ledger.wake.is_none_or(|next| next > cx.now),
                    "a consumer's tick got nowhere, and left it due"
                );
                pending + ledger.holders.len()
            });
            steps += STEPS_PER_VISIT + walked.unwrap_or_default();
        }
    }

    pub fn finish(&mut self, cx: &mut ConsumerContext<'_>) {
        self.slots.iter_mut().flatten().for_each(|slot| slot.consumer.conclude(cx));
    }

    pub fn list_in(&self, list: &mut Consumers) {
        list.add(self.slots.iter().flatten().map(|slot| &slot.consumer));
    }
}

impl Slot {
    #[cold]
    fn read_settings(&mut self, now: Time, configs: &Configs) {
        let is_first_use = self.revision.replace(configs.revision()).is_none()
            && self.consumer.inactivity.last_active == now;
        let consumer = &mut self.consumer;
        let ConsumerOrigin::JetStream(id) = &consumer.ledger.origin else { return };
        let last_delivery = consumer.last_delivery.unwrap_or_default();
        let Some(known) = configs.consumer(id) else {
            if configs.consumer_deleted(id).is_some_and(|at| at > last_delivery) {
                consumer.start_again();
            }
            return;
        };
        if self.described.replace(known.seen) == Some(known.seen) {
            return;
        }
        let is_new = matches!(known.source, Source::Reply(_))
            && known.changed == Some(known.seen)
            && known.seen > last_delivery + DESCRIPTION_LAG
            && known.info.delivered.consumer_seq < consumer.ledger.sequence.highest();
        if is_new {
            consumer.start_again();
        }
        // Creating a consumer starts its clock of inactivity, also if nothing has used it since.
        if let Some(changed) = known.changed {
            let used = if is_first_use { changed } else { consumer.inactivity.last_active };
            consumer.inactivity.last_active = used.max(changed);
        }
        consumer.configure(now, AckSettings::of_consumer(&known.info.config));
    }
}
