//! One consumer, or one NATS Streaming subscription or queue group: its deliveries and their answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;

use super::Scene;
use super::case::Case;
use super::copies::Strays;
use super::deadlines::Deadlines;
use super::event::{About, Done, NakLoop, What};
use super::holder::{Episode, Holder, Presence};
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
const MOST_EARLY_ANSWERS: usize = 4096;
const EARLY_ANSWER_LIFETIME: Duration = Duration::from_secs(2);

pub struct Delivery {
    pub sequence: u64,
    /// As the server counts, this delivery included.
    pub count: u64,
    /// Grows by one with each delivery to any client, where the protocol has such a number.
    pub number: Option<u64>,
    /// Messages that have yet to be delivered, or zero if the protocol does not say.
    pub waiting: u64,
}

#[derive(Clone, Copy)]
pub struct Answer {
    pub sequence: u64,
    /// Which delivery it answers. NATS Streaming does not say.
    pub count: Option<u64>,
    pub verb: Verb,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Ack,
    Terminate,
    Nak { is_delayed: bool },
    InProgress,
    Ignored,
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
    early: HashMap<(u64, u64), Verb, RandomState>,
    last_early: Time,
    highest_acked: u64,
    /// Holders that have a case open.
    pub(super) cases: Vec<u32>,
    /// When the consumer next wants a tick.
    pub(super) wake: Option<Time>,
    pub last_delivery: Option<Time>,
    /// The latest delivery, verb, pull or end of a pull.
    pub last_active: Time,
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
        }
    }

    /// Roughly how much memory it holds. Any holder may come to have a case and an episode.
    #[inline]
    pub(super) fn weight(&self) -> usize {
        const HOLDER: usize = size_of::<Holder>() + size_of::<Case>() + size_of::<Episode>();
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
        About {
            origin: self.origin.clone(),
            client: Arc::clone(&self.holder(holder).presence.client),
            terms: self.terms_of(holder).cloned(),
            is_pull: self.terms.as_ref().map_or(self.stillness.is_pulled, |terms| terms.is_pull),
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
        self.terms = Some(Arc::new(terms));
    }

    /// The consumer is gone, or is a new one of the same name.
    pub fn start_again(&mut self) {
        self.window = Window::default();
        self.view = View::default();
        self.strays.forget_all();
        self.highest_acked = 0;
        for holder in &mut self.holders {
            (holder.holding, holder.last_number) = (0, 0);
        }
    }

    #[inline]
    pub fn delivered(&mut self, scene: &mut Scene<'_>, to: u32, delivery: &Delivery) {
        let now = scene.now;
        (self.last_delivery, self.last_active) = (Some(now), now);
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
            self.strays.vouch_from(delivery.sequence);
        }
        self.hold(scene, held);
        self.expect_expiry(&held);
        self.stillness.delivered(now, delivery.waiting);
        if !self.early.is_empty() {
            self.catch_up(scene, to, delivery);
        }
        self.expect_stall(scene);
    }

    #[inline]
    fn line_up(&mut self, now: Time, to: u32, delivery: &Delivery) -> Held {
        let holder = self.holder_mut(to);
        holder.places = holder.places.wrapping_add(1);
        Held {
            sequence: delivery.sequence,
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
    fn release(&mut self, sequence: u64) -> Option<Held> {
        let held = self.window.remove(sequence)?;
        self.holder_mut(held.holder).holding -= 1;
        Some(held)
    }

    /// Returns the oldest of the messages that it settles.
    fn settle_through(&mut self, sequence: u64) -> Option<Held> {
        let oldest = self.window.oldest().copied().filter(|held| held.sequence <= sequence)?;
        while let Some(next) = self.window.oldest().filter(|held| held.sequence <= sequence) {
            self.release(next.sequence);
        }
        Some(oldest)
    }

    fn catch_up(&mut self, scene: &mut Scene<'_>, to: u32, delivery: &Delivery) {
        let Delivery { sequence, count, .. } = *delivery;
        if let Some(verb) = self.early.remove(&(sequence, count)) {
            self.answered(scene, to, &Answer { sequence, count: Some(count), verb });
        } else if scene.now - self.last_early > EARLY_ANSWER_LIFETIME {
            self.early = HashMap::default();
        }
    }

    fn keep_for_later(&mut self, now: Time, sequence: u64, count: u64, verb: Verb) {
        if self.early.len() >= MOST_EARLY_ANSWERS {
            self.early.clear();
            self.deadlines.doubt_until(now + EARLY_ANSWER_LIFETIME);
        }
        self.early.insert((sequence, count), verb);
        self.last_early = now;
    }

    #[inline]
    pub fn answered(&mut self, scene: &mut Scene<'_>, from: u32, answer: &Answer) {
        let now = scene.now;
        self.last_active = now;
        let held = self.window.get_mut(answer.sequence).copied();
        if let Some(count) = answer.count
            && held.is_none_or(|held| count > held.count.into())
        {
            self.keep_for_later(now, answer.sequence, count, answer.verb);
        }
        let by = self.worker_behind(from, held.as_ref());
        let is_cumulative = answer.verb == Verb::Ack
            && self.terms.as_ref().is_some_and(|terms| terms.policy == AckPolicy::All);
        if !self.cases.is_empty() {
            self.tell_cases(scene, by, answer, held.is_none(), is_cumulative);
        }
        match (answer.verb, held) {
            (Verb::Ignored, _) => return self.holder_mut(by).sent_ignored_body = true,
            (Verb::InProgress, _) => self.extend(now, by, answer.sequence),
            (Verb::Nak { is_delayed }, Some(held)) => self.refuse(scene, &held, answer, is_delayed),
            (Verb::Nak { .. }, None) => {}
            (Verb::Ack | Verb::Terminate, _) => self.settle(scene, by, answer, is_cumulative),
        }
        if answer.verb != Verb::InProgress {
            self.finish(now, by, held.as_ref());
        }
        self.holder_mut(by).last_sign = Some(now);
        self.stillness.moved(now);
        self.expect_stall(scene);
    }

    /// A connection that is sent no messages acks on behalf of one that is.
    #[inline]
    fn worker_behind(&mut self, from: u32, held: Option<&Held>) -> u32 {
        let acker = self.holder_mut(from);
        if acker.places > 0 {
            return from;
        }
        acker.acks_for = held.map(|held| held.holder).or(acker.acks_for);
        acker.acks_for.unwrap_or(from)
    }

    fn extend(&mut self, now: Time, by: u32, sequence: u64) {
        self.holder_mut(by).last_progress = Some((now, sequence));
        if let Some(held) = self.window.get_mut(sequence) {
            (held.timer, held.unanswered) = (now, 1);
        }
    }

    fn refuse(&mut self, scene: &mut Scene<'_>, held: &Held, answer: &Answer, is_delayed: bool) {
        let count = answer.count.unwrap_or(held.count.into());
        let Some(entry) = self.window.get_mut(held.sequence) else { return };
        if count > held.count.into() || held.state != State::Waiting {
            return;
        }
        // One that is analysed after the copy that it asked for says nothing of that copy.
        if count < held.count.into() && scene.now < held.delivered + super::SETTLING {
            (entry.since, entry.unanswered, entry.told) = (held.delivered, 1, Told::No);
        } else {
            entry.state = if is_delayed { State::Postponed } else { State::Refused };
        }
        entry.naks = entry.naks.saturating_add(u16::from(!is_delayed));
        if entry.naks > held.naks && u32::from(entry.naks) == scene.shared.thresholds.nak_loop_count
        {
            let (sequence, naks, delivered) = (held.sequence, entry.naks.into(), held.delivered);
            let found = NakLoop { sequence, naks, count, delivered, refused: scene.now };
            scene.raise(self.about(held.holder), What::NakLoop(found));
        }
        self.check_last_refusal(scene, held, count);
    }

    #[inline]
    fn settle(&mut self, scene: &mut Scene<'_>, by: u32, answer: &Answer, is_cumulative: bool) {
        if answer.verb == Verb::Ack {
            self.highest_acked = self.highest_acked.max(answer.sequence);
        }
        let settled = if is_cumulative {
            self.settle_through(answer.sequence)
        } else {
            self.release(answer.sequence)
        };
        let Some(held) = settled else { return };
        if held.state != State::Waiting {
            return self.strays.forget(held.sequence);
        }
        let is_latest = answer.count == Some(held.count.into());
        self.tally.record(scene.now - if is_latest { held.delivered } else { held.since });
        if held.told == Told::No && held.unanswered == 1 {
            self.check_margin(scene, by, &held);
        }
    }

    #[inline]
    fn finish(&mut self, now: Time, by: u32, held: Option<&Held>) {
        let holder = self.holder_mut(by);
        holder.finished = holder.finished.wrapping_add(1);
        let Some(held) = held.filter(|held| held.holder == by) else { return };
        holder.last_done = Some(Done { sequence: held.sequence, at: now, took: now - held.since });
        if held.has_one_place && holder.beyond(held.place) == 0 {
            holder.furthest = held.place;
        }
        if let Some(episode) = &mut holder.episode
            && held.told == Told::No
            && held.since > episode.decided
        {
            episode.ended.get_or_insert(now);
        }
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
