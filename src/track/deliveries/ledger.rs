//! Who holds which of a consumer's messages: the record that its watches all read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::ack::Delivery;
use super::context::ConsumerContext;
use super::early::EarlyAcks;
use super::event::{AckFinding, ConsumerEvent, ConsumerSnapshot};
use super::holder::Holder;
use super::long_pulls::LongPulls;
use super::model::job::Job;
use super::pending::{AckState, CopyRole, PendingAck, PendingAcks};
use super::sequence::ConsumerSequence;
use super::settings::{AckSettings, ConsumerOrigin};
use super::work_log::WorkLog;
use crate::time::{Time, earliest};
use crate::track::base::client::ConnectionId;
use crate::wire::trace_context::TraceId;

/// Copies are put down to a denied ack for this long after the denial, plus AckWait.
const DENIAL_LIFETIME: Duration = Duration::from_secs(600);
const MOST_PEERS: usize = 16;

pub struct Ledger {
    pub origin: ConsumerOrigin,
    pub settings: Option<Arc<AckSettings>>,
    pub pending: PendingAcks,
    /// By sequence, of the messages that came back or are on their last attempt.
    pub trace_ids: BTreeMap<u64, TraceId>,
    pub holders: Vec<Holder>,
    /// What the holders' logs weigh together.
    pub log_weight: usize,
    pub long_pulls: LongPulls,
    pub sequence: ConsumerSequence,
    pub early: EarlyAcks,
    /// When the server last refused a publish to an ack subject.
    pub last_denial: Option<Time>,
    /// Who sent the latest pull.
    pub puller: Option<ConnectionId>,
    /// When any pull last got a heartbeat or came back empty.
    pub last_served: Option<Time>,
    /// When the consumer next wants a tick.
    pub wake: Option<Time>,
}

impl Ledger {
    pub fn new(origin: ConsumerOrigin) -> Self {
        Self {
            origin,
            settings: None,
            pending: PendingAcks::default(),
            trace_ids: BTreeMap::new(),
            holders: Vec::new(),
            log_weight: 0,
            long_pulls: LongPulls::default(),
            sequence: ConsumerSequence::default(),
            early: EarlyAcks::default(),
            last_denial: None,
            puller: None,
            last_served: None,
            wake: None,
        }
    }

    /// Finds or makes a client's place among the holders.
    pub fn admit(&mut self, holder: Holder) -> u32 {
        if let Some(index) = self.holders.iter().position(|known| known.id == holder.id) {
            return index as u32;
        }
        self.settings = holder.settings.clone().or(self.settings.take());
        if let Some((index, vacant)) =
            self.holders.iter_mut().enumerate().find(|(_, it)| it.is_vacant())
        {
            self.log_weight -= std::mem::replace(vacant, holder).log.weight();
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

    pub fn holder_mut(&mut self, index: u32) -> &mut Holder {
        &mut self.holders[index as usize]
    }

    /// How long the server waits for the ack of this delivery, if that is known.
    #[inline]
    pub fn wait_for(&self, held: &PendingAck) -> Option<Duration> {
        self.settings_of(held.holder).map(|settings| settings.wait_after(held.count.into()))
    }

    pub fn settings_of(&self, holder: u32) -> Option<&Arc<AckSettings>> {
        self.holder(holder).settings.as_ref().or(self.settings.as_ref())
    }

    /// Whether it is known to take no acks.
    #[inline]
    pub fn ignores_acks(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| !settings.needs_acks())
    }

    /// A first delivery's headers are not read, unless there can be no second.
    pub fn note_trace_id(&mut self, &Delivery { sequence, count, headers, .. }: &Delivery<'_>) {
        // Settled messages stay for a while, since a verdict may follow the ack.
        const MOST_SETTLED: usize = 256;
        if (count > 1 || self.settings.as_ref().is_some_and(|it| it.is_last_attempt(count)))
            && let Some(id) = TraceId::of(headers)
        {
            if self.trace_ids.len() >= 2 * self.pending.len() + MOST_SETTLED {
                self.trace_ids.retain(|sequence, _| self.pending.get_mut(*sequence).is_some());
            }
            self.trace_ids.insert(sequence, id);
        }
    }

    pub fn raise(&self, cx: &mut ConsumerContext<'_>, holder: u32, what: AckFinding) {
        let trace_id = self.trace_ids.get(&what.sequence()).copied();
        cx.events.raise(ConsumerEvent { about: self.snapshot(holder), what, trace_id });
    }

    pub fn snapshot(&self, holder: u32) -> ConsumerSnapshot {
        let holding = self.holders.iter().filter(|it| it.holding > 0).take(MOST_PEERS);
        let settings = self.settings_of(holder);
        ConsumerSnapshot {
            origin: self.origin.clone(),
            client: Arc::clone(&self.holder(holder).client),
            peers: holding.map(|it| Arc::clone(&it.client)).collect(),
            puller: self.puller,
            settings: settings.cloned(),
            is_pull: self.settings.as_ref().map_or(self.puller.is_some(), |it| it.is_pull),
            share: self.sequence.share(),
        }
    }

    /// Whether an ack for this holder's message, at any time since, would have been seen.
    pub fn covers(&self, cx: &ConsumerContext<'_>, holder: u32, since: Time) -> bool {
        // One that shares the consumer with unseen clients, and never acks here, may ack there.
        let may_ack_elsewhere =
            self.sequence.share().is_some() && self.holder(holder).last_sign.is_none();
        !cx.is_isolated
            && !may_ack_elsewhere
            && self.sequence.covers(since)
            && self.early.covers(since)
            && self.holders.iter().all(|holder| holder.covers(since..))
    }

    /// A denied ack explains whatever follows, and has a diagnosis of its own.
    pub fn is_denied(&self, now: Time) -> bool {
        let wait = self.settings.as_ref().map_or(Duration::ZERO, |it| it.wait_after(u64::MAX));
        self.last_denial.is_some_and(|at| now < at + DENIAL_LIFETIME + wait)
    }

    pub fn wake_by(&mut self, due: Option<Time>) {
        self.wake = earliest([self.wake, due]);
    }

    /// Puts a delivery at the end of its holder's line. It is not yet [held](Self::hold).
    #[inline]
    pub fn line_up(&mut self, now: Time, to: u32, delivery: &Delivery<'_>) -> PendingAck {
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
            progress_ms: 0,
            unanswered: 1,
            naks: 0,
            state: AckState::Waiting,
            role: CopyRole::No,
        }
    }

    #[inline]
    pub fn hold(&mut self, held: PendingAck) {
        self.holder_mut(held.holder).holding += 1;
        if let Some(replaced) = self.pending.insert(held) {
            self.holder_mut(replaced.holder).holding -= 1;
            self.supersede(&replaced);
        }
    }

    /// Its latest delivery is no longer pending, though its holder may yet get to it.
    pub fn supersede(&mut self, held: &PendingAck) {
        if held.state == AckState::Waiting {
            self.grow_log(held.holder, |log| log.supersede(held.job()));
        }
    }

    /// The holder has answered this delivery.
    #[inline]
    pub fn log(&mut self, holder: u32, job: Job) {
        match &mut self.holder_mut(holder).log {
            log if log.is_full() => log.push(job),
            _ => self.grow_log(holder, |log| log.push(job)),
        }
    }

    #[cold]
    fn grow_log(&mut self, holder: u32, add: impl FnOnce(&mut WorkLog)) {
        let log = &mut self.holders[holder as usize].log;
        let before = log.weight();
        add(log);
        self.log_weight += log.weight() - before;
    }

    #[inline]
    pub fn settle(&mut self, sequence: u64) -> Option<PendingAck> {
        let held = self.pending.remove(sequence)?;
        self.holder_mut(held.holder).holding -= 1;
        Some(held)
    }

    /// Settles all up to a sequence, and returns the oldest of them.
    pub fn settle_through(&mut self, sequence: u64) -> Option<PendingAck> {
        let oldest = self.pending.oldest().copied().filter(|held| held.sequence <= sequence)?;
        while let Some(next) = self.pending.oldest().filter(|held| held.sequence <= sequence) {
            self.settle(next.sequence);
        }
        Some(oldest)
    }

    /// Lets go of a message that was not acked.
    pub fn forget(&mut self, sequence: u64) {
        if let Some(held) = self.settle(sequence) {
            self.supersede(&held);
        }
        self.pending.untrack(sequence);
    }

    pub fn forget_all(&mut self) {
        (self.pending, self.trace_ids, self.sequence, self.early) = Default::default();
        for holder in &mut self.holders {
            (holder.holding, holder.last_number) = (0, 0);
            holder.log.forget_superseded();
        }
    }

    /// A connection that is sent no messages acks on behalf of one that is.
    #[inline]
    pub fn worker_behind(&mut self, from: u32, held: Option<&PendingAck>) -> u32 {
        let acker = self.holder_mut(from);
        if acker.places > 0 {
            return from;
        }
        acker.acks_for = held.map(|held| held.holder).or(acker.acks_for);
        acker.acks_for.unwrap_or(from)
    }
}
