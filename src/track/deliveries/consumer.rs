//! One consumer, or one NATS Streaming subscription or queue group: its deliveries and their answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;

use super::answers::AckKind;
use super::case::Case;
use super::context::ConsumerContext;
use super::copies::Strays;
use super::crossing::Overdue;
use super::deadlines::Deadlines;
use super::event::ConsumerSnapshot;
use super::holder::{Episode, Holder, Presence};
use super::inactivity::IdlePeriod;
use super::pending::{AckState, CopyRole, PendingAck, PendingAcks};
use super::sequence::ConsumerSequence;
use super::settings::{AckSettings, ConsumerOrigin};
use super::stall::StallWatch;
use super::stats::DeliveryCounts;
use crate::time::{Time, earliest};
use crate::wire::jetstream::info::AckPolicy;

const MOST_UNSETTLED: usize = 65_000;
/// Until a consumer shows that it takes acks. Many never do, and would fill any table.
const MOST_UNSETTLED_ON_TRUST: usize = 2000;
const ECHO_LIFETIME: Duration = Duration::from_secs(1);
const MOST_PEERS: usize = 16;

pub struct Delivery {
    pub sequence: u64,
    /// As the server counts, this delivery included.
    pub count: u64,
    /// Grows by one with each delivery to any client, where the protocol has such a number.
    pub number: Option<u64>,
    /// Messages that have yet to be delivered, or zero if the protocol does not say.
    pub waiting: u64,
}

pub struct Consumer {
    pub origin: ConsumerOrigin,
    pub settings: Option<Arc<AckSettings>>,
    pub(super) pending: PendingAcks,
    pub(super) holders: Vec<Holder>,
    pub view: ConsumerSequence,
    pub(super) tally: DeliveryCounts,
    pub(super) deadlines: Deadlines,
    pub(super) stall: StallWatch,
    pub(super) strays: Strays,
    /// Answers that were analysed before their deliveries, by sequence and count.
    pub(super) early: HashMap<(u64, u64), AckKind, RandomState>,
    pub(super) last_early: Time,
    pub(super) highest_acked: u64,
    /// Holders that have a case open.
    pub(super) cases: Vec<u32>,
    /// When the consumer next wants a tick.
    pub(super) wake: Option<Time>,
    pub last_delivery: Option<Time>,
    /// The latest delivery, verb, pull or end of a pull.
    pub last_active: Time,
    pub lapse: Option<IdlePeriod>,
}

impl Consumer {
    pub(super) fn new(now: Time, origin: ConsumerOrigin) -> Self {
        Self {
            origin,
            settings: None,
            pending: PendingAcks::default(),
            holders: Vec::new(),
            view: ConsumerSequence::default(),
            tally: DeliveryCounts::default(),
            deadlines: Deadlines::default(),
            stall: StallWatch::default(),
            strays: Strays::default(),
            early: HashMap::default(),
            last_early: now,
            highest_acked: 0,
            cases: Vec::new(),
            wake: None,
            last_delivery: None,
            last_active: now,
            lapse: None,
        }
    }

    /// Roughly how much memory it holds. Any holder may come to have a case, an episode and an overdue ack.
    #[inline]
    pub(super) fn weight(&self) -> usize {
        const HOLDER: usize =
            size_of::<Holder>() + size_of::<Case>() + size_of::<Episode>() + size_of::<Overdue>();
        self.pending.weight()
            + self.tally.weight()
            + self.holders.capacity() * HOLDER
            + self.early.capacity() * size_of::<((u64, u64), AckKind)>()
    }

    /// Finds or makes a client's place among the holders.
    pub fn admit(&mut self, presence: &Arc<Presence>, settings: Option<Arc<AckSettings>>) -> u32 {
        let is_same = |holder: &Holder| Arc::ptr_eq(&holder.presence, presence);
        if let Some(index) = self.holders.iter().position(is_same) {
            return index as u32;
        }
        self.settings = settings.clone().or(self.settings.take());
        let holder = Holder::new(Arc::clone(presence), settings);
        if let Some((index, vacant)) =
            self.holders.iter_mut().enumerate().find(|(_, holder)| holder.is_vacant())
        {
            *vacant = holder;
            return index as u32;
        }
        // Most consumers have one client for life.
        self.holders.reserve_exact(usize::from(self.holders.is_empty()));
        self.holders.push(holder);
        self.holders.len() as u32 - 1
    }

    /// Indices come from [`admit`](Self::admit), and holders are never removed.
    pub fn holder(&self, index: u32) -> &Holder {
        &self.holders[index as usize]
    }

    pub(super) fn holder_mut(&mut self, index: u32) -> &mut Holder {
        &mut self.holders[index as usize]
    }

    pub(super) fn settings_of(&self, holder: u32) -> Option<&Arc<AckSettings>> {
        self.holder(holder).settings.as_ref().or(self.settings.as_ref())
    }

    pub(super) fn about(&self, holder: u32) -> ConsumerSnapshot {
        let holding = self.holders.iter().filter(|it| it.holding > 0).take(MOST_PEERS);
        let peers = holding.map(|it| it.presence.client.connection).chain(self.stall.puller);
        ConsumerSnapshot {
            peers: peers.collect(),
            origin: self.origin.clone(),
            client: Arc::clone(&self.holder(holder).presence.client),
            settings: self.settings_of(holder).cloned(),
            is_pull: self
                .settings
                .as_ref()
                .map_or(self.stall.puller.is_some(), |settings| settings.is_pull),
            share: self.view.share(),
        }
    }

    /// Whether an answer since that time may have passed unseen.
    pub(super) fn is_blind_since(&self, time: Time) -> bool {
        self.view.is_partial_since(time)
            || self.holders.iter().any(|holder| holder.presence.was_missed_since(time))
    }

    pub(super) fn wake_by(&mut self, due: Option<Time>) {
        self.wake = earliest([self.wake, due]);
    }

    pub(super) fn configure(&mut self, now: Time, settings: AckSettings) {
        match settings.policy {
            AckPolicy::Explicit => {}
            AckPolicy::All => drop(self.settle_through(self.highest_acked)),
            AckPolicy::None | AckPolicy::Other => self.start_again(),
        }
        if settings.max_deliver.is_some() && self.pending.len() > 0 {
            self.look_for_expiry_by(now);
        }
        (self.settings, self.lapse) = (Some(Arc::new(settings)), None);
    }

    /// The consumer is gone, or is a new one of the same name.
    pub fn start_again(&mut self) {
        self.pending = PendingAcks::default();
        self.view = ConsumerSequence::default();
        self.strays.forget_all();
        self.early = HashMap::default();
        self.highest_acked = 0;
        for holder in &mut self.holders {
            (holder.holding, holder.last_number) = (0, 0);
        }
    }

    #[inline]
    pub fn delivered(&mut self, cx: &mut ConsumerContext<'_>, to: u32, delivery: &Delivery) {
        let now = cx.now;
        if delivery.number.is_some_and(|number| self.is_echo(now, to, number)) {
            return;
        }
        self.last_delivery = Some(now);
        self.responded(now);
        self.tally.count(delivery.count > 1);
        if let Some(number) = delivery.number {
            if number <= self.holder(to).last_number || self.view.starts_again_at(number) {
                self.start_again();
            }
            self.holder_mut(to).last_number = number;
            self.view.saw(now, number);
        }
        if self.settings.as_ref().is_some_and(|settings| !settings.needs_acks()) {
            return;
        }
        let mut held = self.line_up(now, to, delivery);
        if delivery.count > 1 {
            self.copied(cx, &mut held);
        } else {
            self.strays.vouch_for(delivery.sequence);
        }
        self.hold(cx, held);
        self.expect_expiry(&held);
        self.stall.delivered(now, delivery.waiting);
        if !self.early.is_empty() {
            self.catch_up(cx, to, delivery);
        }
        self.expect_stall(cx);
    }

    /// A wildcard subscriber is sent the very deliveries that the worker is.
    #[inline]
    fn is_echo(&self, now: Time, to: u32, number: u64) -> bool {
        self.view.has_seen(number)
            && number >= self.holder(to).last_number
            && self.last_delivery.is_some_and(|last| now - last < ECHO_LIFETIME)
    }

    #[inline]
    fn line_up(&mut self, now: Time, to: u32, delivery: &Delivery) -> PendingAck {
        let holder = self.holder_mut(to);
        holder.places = holder.places.wrapping_add(1);
        PendingAck {
            sequence: delivery.sequence,
            first: now,
            since: now,
            delivered: now,
            timer: now,
            count: u32::try_from(delivery.count).unwrap_or(u32::MAX),
            holder: to,
            place: holder.places,
            finished_before: holder.finished,
            unanswered: 1,
            naks: 0,
            state: AckState::Waiting,
            role: CopyRole::No,
            has_one_place: delivery.count == 1,
        }
    }

    #[inline]
    fn hold(&mut self, cx: &ConsumerContext<'_>, held: PendingAck) {
        self.holder_mut(held.holder).holding += 1;
        if let Some(replaced) = self.pending.insert(held) {
            self.holder_mut(replaced.holder).holding -= 1;
        }
        if self.pending.len() <= MOST_UNSETTLED_ON_TRUST {
            return;
        }
        let takes_acks = self.takes_acks();
        if (self.pending.len() > MOST_UNSETTLED || !takes_acks)
            && let Some(&PendingAck { sequence, .. }) = self.pending.oldest()
        {
            self.forget(sequence);
            if takes_acks {
                self.tally.forgotten += 1;
                cx.resources.counters.evicted("unsettled_messages");
            }
        }
    }

    pub fn holds(&mut self, sequence: u64) -> bool {
        self.pending.get_mut(sequence).is_some()
    }

    pub(super) fn takes_acks(&self) -> bool {
        let shows_it = self.highest_acked > 0 || self.tally.redelivered > 0;
        self.settings.as_ref().map_or(shows_it, |settings| settings.needs_acks())
    }

    /// Lets go of a message that was not acked.
    pub(super) fn forget(&mut self, sequence: u64) {
        self.release(sequence);
        self.strays.forget(sequence);
    }

    #[inline]
    pub(super) fn release(&mut self, sequence: u64) -> Option<PendingAck> {
        let held = self.pending.remove(sequence)?;
        self.holder_mut(held.holder).holding -= 1;
        Some(held)
    }

    pub(super) fn tick(&mut self, cx: &mut ConsumerContext<'_>) {
        self.wake = None;
        self.review_cases(cx);
        self.review_deadlines(cx);
        self.review_stall(cx);
    }

    /// The input has ended.
    pub(super) fn conclude(&mut self, cx: &mut ConsumerContext<'_>) {
        for holder in self.cases.clone() {
            self.conclude_case(cx, holder);
        }
        self.tell_stray(cx);
        self.tell_near(cx);
    }
}
