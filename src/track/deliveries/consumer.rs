//! One consumer, or one NATS Streaming subscription or queue group: its deliveries and their answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;

use super::Scene;
use super::answers::Verb;
use super::case::Case;
use super::copies::Strays;
use super::crossing::Overdue;
use super::deadlines::Deadlines;
use super::event::About;
use super::holder::{Episode, Holder, Presence};
use super::lapse::Lapse;
use super::stall::Stillness;
use super::stats::Tally;
use super::terms::{Origin, Terms};
use super::view::View;
use super::window::{Held, State, Told, Window};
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
    pub origin: Origin,
    pub terms: Option<Arc<Terms>>,
    pub(super) window: Window,
    pub(super) holders: Vec<Holder>,
    pub(super) view: View,
    pub(super) tally: Tally,
    pub(super) deadlines: Deadlines,
    pub(super) stillness: Stillness,
    pub(super) strays: Strays,
    /// Answers that were analysed before their deliveries, by sequence and count.
    pub(super) early: HashMap<(u64, u64), Verb, RandomState>,
    pub(super) last_early: Time,
    pub(super) highest_acked: u64,
    /// Holders that have a case open.
    pub(super) cases: Vec<u32>,
    /// When the consumer next wants a tick.
    pub(super) wake: Option<Time>,
    pub last_delivery: Option<Time>,
    /// The latest delivery, verb, pull or end of a pull.
    pub last_active: Time,
    pub(super) lapse: Option<Lapse>,
}

impl Consumer {
    pub(super) fn new(now: Time, origin: Origin) -> Self {
        Self {
            origin,
            terms: None,
            window: Window::default(),
            holders: Vec::new(),
            view: View::default(),
            tally: Tally::default(),
            deadlines: Deadlines::default(),
            stillness: Stillness::default(),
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
        self.window.weight()
            + self.tally.weight()
            + self.holders.capacity() * HOLDER
            + self.early.capacity() * size_of::<((u64, u64), Verb)>()
    }

    /// Finds or makes a client's place among the holders.
    pub(super) fn admit(&mut self, presence: &Arc<Presence>, terms: Option<Arc<Terms>>) -> u32 {
        let is_same = |holder: &Holder| Arc::ptr_eq(&holder.presence, presence);
        if let Some(index) = self.holders.iter().position(is_same) {
            return index as u32;
        }
        self.terms = terms.clone().or(self.terms.take());
        let holder = Holder::new(Arc::clone(presence), terms);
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
    pub(super) fn holder(&self, index: u32) -> &Holder {
        &self.holders[index as usize]
    }

    pub(super) fn holder_mut(&mut self, index: u32) -> &mut Holder {
        &mut self.holders[index as usize]
    }

    pub(super) fn terms_of(&self, holder: u32) -> Option<&Arc<Terms>> {
        self.holder(holder).terms.as_ref().or(self.terms.as_ref())
    }

    pub(super) fn about(&self, holder: u32) -> About {
        let holding = self.holders.iter().filter(|it| it.holding > 0).take(MOST_PEERS);
        let peers = holding.map(|it| it.presence.client.connection).chain(self.stillness.puller);
        About {
            peers: peers.collect(),
            origin: self.origin.clone(),
            client: Arc::clone(&self.holder(holder).presence.client),
            terms: self.terms_of(holder).cloned(),
            is_pull: self
                .terms
                .as_ref()
                .map_or(self.stillness.puller.is_some(), |terms| terms.is_pull),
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

    pub(super) fn configure(&mut self, now: Time, terms: Terms) {
        match terms.policy {
            AckPolicy::Explicit => {}
            AckPolicy::All => drop(self.settle_through(self.highest_acked)),
            AckPolicy::None | AckPolicy::Other => self.start_again(),
        }
        if terms.max_deliver.is_some() && self.window.len() > 0 {
            self.look_for_expiry_by(now);
        }
        (self.terms, self.lapse) = (Some(Arc::new(terms)), None);
    }

    /// The consumer is gone, or is a new one of the same name.
    pub fn start_again(&mut self) {
        self.window = Window::default();
        self.view = View::default();
        self.strays.forget_all();
        self.early = HashMap::default();
        self.highest_acked = 0;
        for holder in &mut self.holders {
            (holder.holding, holder.last_number) = (0, 0);
        }
    }

    #[inline]
    pub fn delivered(&mut self, scene: &mut Scene<'_>, to: u32, delivery: &Delivery) {
        let now = scene.now;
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
        if self.terms.as_ref().is_some_and(|terms| !terms.needs_acks()) {
            return;
        }
        let mut held = self.line_up(now, to, delivery);
        if delivery.count > 1 {
            self.copied(scene, &mut held);
        } else {
            self.strays.vouch_for(delivery.sequence);
        }
        self.hold(scene, held);
        self.expect_expiry(&held);
        self.stillness.delivered(now, delivery.waiting);
        if !self.early.is_empty() {
            self.catch_up(scene, to, delivery);
        }
        self.expect_stall(scene);
    }

    /// A wildcard subscriber is sent the very deliveries that the worker is.
    #[inline]
    fn is_echo(&self, now: Time, to: u32, number: u64) -> bool {
        self.view.has_seen(number)
            && number >= self.holder(to).last_number
            && self.last_delivery.is_some_and(|last| now - last < ECHO_LIFETIME)
    }

    #[inline]
    fn line_up(&mut self, now: Time, to: u32, delivery: &Delivery) -> Held {
        let holder = self.holder_mut(to);
        holder.places = holder.places.wrapping_add(1);
        Held {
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
            state: State::Waiting,
            told: Told::No,
            has_one_place: delivery.count == 1,
        }
    }

    #[inline]
    fn hold(&mut self, scene: &Scene<'_>, held: Held) {
        self.holder_mut(held.holder).holding += 1;
        if let Some(replaced) = self.window.insert(held) {
            self.holder_mut(replaced.holder).holding -= 1;
        }
        if self.window.len() <= MOST_UNSETTLED_ON_TRUST {
            return;
        }
        let takes_acks = self.takes_acks();
        if (self.window.len() > MOST_UNSETTLED || !takes_acks)
            && let Some(&Held { sequence, .. }) = self.window.oldest()
        {
            self.forget(sequence);
            if takes_acks {
                self.tally.forgotten += 1;
                scene.shared.counters.evicted("unsettled_messages");
            }
        }
    }

    pub fn holds(&mut self, sequence: u64) -> bool {
        self.window.get_mut(sequence).is_some()
    }

    pub(super) fn takes_acks(&self) -> bool {
        let shows_it = self.highest_acked > 0 || self.tally.redelivered > 0;
        self.terms.as_ref().map_or(shows_it, |terms| terms.needs_acks())
    }

    /// Lets go of a message that was not acked.
    pub(super) fn forget(&mut self, sequence: u64) {
        self.release(sequence);
        self.strays.forget(sequence);
    }

    #[inline]
    pub(super) fn release(&mut self, sequence: u64) -> Option<Held> {
        let held = self.window.remove(sequence)?;
        self.holder_mut(held.holder).holding -= 1;
        Some(held)
    }

    pub(super) fn tick(&mut self, scene: &mut Scene<'_>) {
        self.wake = None;
        self.review_cases(scene);
        self.review_deadlines(scene);
        self.review_stall(scene);
    }

    /// The input has ended.
    pub(super) fn conclude(&mut self, scene: &mut Scene<'_>) {
        for holder in self.cases.clone() {
            self.conclude_case(scene, holder);
        }
        self.tell_stray(scene);
        self.tell_near(scene);
    }
}
