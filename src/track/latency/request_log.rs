//! The requests that one client was given, kept until their times can be split into parts.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use ahash::RandomState;

use super::pattern::{pattern, pattern_tokens};
use super::round_trip::RoundTrip;
use super::window::Job;
use super::workers::{Concurrency, MOST_WORKERS, margin};
use crate::memory::{Lease, limits};
use crate::time::{Time, nanos};
use crate::track::base::inbox::stable_hash;
use crate::track::base::subscriptions::Subscriptions;
use crate::wire::nats::Head;
use crate::wire::subject::{Name, name};

/// How many are split at once.
pub const BATCH: usize = 256;
/// For a reply, and for the further requests that may settle an open question.
const PATIENCE: Duration = limits::LOGGED_REQUESTS.lifetime;
const MOST_ENDPOINTS: usize = 256;

/// One subject pattern on one subscription.
pub struct Endpoint {
    pub pattern: Name,
    pub sid: Name,
    /// The subscription's subject and queue group, if it has one.
    pub group: Option<(Name, Name)>,
    /// The position of that subscription's first endpoint.
    subscription: u16,
}

#[derive(Clone, Copy)]
pub struct LoggedRequest {
    reply: u64,
    pub delivered: Time,
    /// [`Time::MAX`] until then.
    pub replied: Time,
    /// `None` until it is split, and if it cannot be.
    pub parts: Option<Parts>,
    endpoint: u16,
    /// False just after requests were passed over, since it may have waited for those.
    pub is_timed: bool,
}

/// The rest is the handler's.
#[derive(Clone, Copy)]
pub struct Parts {
    pub network: Duration,
    pub queue: Duration,
}

pub struct RequestLog {
    /// In the order of delivery.
    pending: VecDeque<LoggedRequest>,
    /// How many have left `pending`.
    taken: usize,
    /// The numbers of the unanswered, by the fingerprint of the reply subject.
    open: HashMap<u64, usize, RandomState>,
    /// The latest that were split, for which the pending may have waited.
    recent: Vec<LoggedRequest>,
    /// The latest reply that has left `recent`.
    forgotten: Time,
    endpoints: Vec<Endpoint>,
    by_subject: HashMap<u64, u16, RandomState>,
    /// Most libraries run each subscription by itself; others have one thread or pool for all.
    of_subscription: BTreeMap<u16, Concurrency>,
    of_connection: Concurrency,
    /// The bytes that its endpoints hold.
    names: usize,
    lease: Lease,
}

impl RequestLog {
    pub fn new(lease: Lease) -> Self {
        Self {
            pending: VecDeque::new(),
            taken: 0,
            open: HashMap::default(),
            recent: Vec::new(),
            forgotten: Time::MIN,
            endpoints: Vec::new(),
            by_subject: HashMap::default(),
            of_subscription: BTreeMap::new(),
            of_connection: Concurrency::default(),
            names: 0,
            lease,
        }
    }

    pub fn is_full(&self) -> bool {
        self.pending.len() >= limits::LOGGED_REQUESTS.capacity
    }

    /// Endpoints are never freed, so such a log is to be finished and a new one begun.
    pub fn is_crowded(&self) -> bool {
        self.endpoints.len() >= MOST_ENDPOINTS
    }

    /// False when there is no memory for it.
    pub fn delivered(
        &mut self,
        now: Time,
        head: &Head<'_>,
        reply: u64,
        is_timed: bool,
        subscriptions: &Subscriptions,
    ) -> bool {
        if let Some(earlier) = self.open.get(&reply).and_then(|it| it.checked_sub(self.taken)) {
            // One request on two subscriptions, or two with one reply subject: whose is the reply?
            if let Some(earlier) = self.pending.get_mut(earlier) {
                earlier.is_timed &= earlier.delivered == now;
            }
            return true;
        }
        let Some(endpoint) = self.endpoint(head, subscriptions).filter(|_| self.weigh()) else {
            return false;
        };
        self.open.insert(reply, self.taken + self.pending.len());
        let (delivered, replied) = (now, Time::MAX);
        let request = LoggedRequest { reply, delivered, replied, parts: None, endpoint, is_timed };
        self.pending.push_back(request);
        true
    }

    fn weigh(&mut self) -> bool {
        let requests = self.pending.capacity().max(2 * self.pending.len()) + self.recent.capacity();
        let tables = requests * size_of::<LoggedRequest>() + self.open.capacity() * 24;
        self.lease.resize(size_of::<Self>() + tables + self.names)
    }

    fn endpoint(&mut self, head: &Head<'_>, subscriptions: &Subscriptions) -> Option<u16> {
        let of_sid = stable_hash(head.sid);
        let key = pattern_tokens(head.subject).fold(of_sid, |sum, token| stable_hash((sum, token)));
        if let Some(known) = self.by_subject.get(&key) {
            return Some(*known);
        }
        let position = u16::try_from(self.endpoints.len()).ok()?;
        let sid = name(head.sid);
        let sibling = self.endpoints.iter().find(|it| it.sid == sid);
        let endpoint = Endpoint {
            pattern: pattern(head.subject),
            group: subscriptions
                .get(head.sid)
                .and_then(|it| Some((it.subject.clone(), it.queue.clone()?))),
            subscription: sibling.map_or(position, |it| it.subscription),
            sid,
        };
        let group =
            endpoint.group.as_ref().map_or(0, |(subject, queue)| subject.len() + queue.len());
        let weight = 4 * size_of::<Endpoint>() + endpoint.pattern.len() + head.sid.len() + group;
        self.lease.take(weight).then(|| {
            self.names += weight;
            self.endpoints.push(endpoint);
            self.by_subject.insert(key, position);
            position
        })
    }

    #[inline]
    pub fn is_awaiting(&self) -> bool {
        !self.open.is_empty()
    }

    /// The client published to a subject with this fingerprint.
    pub fn replied(&mut self, now: Time, reply: u64) {
        let position = self.open.remove(&reply).and_then(|it| it.checked_sub(self.taken));
        if let Some(request) = position.and_then(|it| self.pending.get_mut(it)) {
            request.replied = now.max(request.delivered);
        }
    }

    /// When the oldest that has yet to be split was delivered.
    pub fn oldest_pending(&self) -> Option<Time> {
        self.pending.front().map(|request| request.delivered)
    }

    /// When it will hold nothing of use, unless more requests come.
    pub fn expires(&self) -> Time {
        self.recent.last().map_or(Time::MIN, |request| request.replied + PATIENCE)
    }

    /// Those that were split, oldest first.
    pub fn recent(&self) -> impl DoubleEndedIterator<Item = (&LoggedRequest, &Endpoint)> {
        self.recent.iter().map(|it| (it, &self.endpoints[usize::from(it.endpoint)]))
    }

    /// Splits the next batch, if one is ready, and says how many it has added to `recent`.
    /// At the end of the input, `now` is [`Time::MAX`].
    pub fn split(&mut self, now: Time, round_trip: &RoundTrip) -> Option<usize> {
        let is_overdue = |it: &LoggedRequest| now - it.delivered >= PATIENCE;
        let is_ready = |it: &&LoggedRequest| it.replied != Time::MAX || is_overdue(it);
        let ready = self.pending.iter().take(BATCH).take_while(is_ready).count();
        let may_wait = ready < BATCH && !is_overdue(self.pending.front().filter(|_| ready > 0)?);
        let surplus = self.recent.len().saturating_sub(MOST_WORKERS);
        self.forgotten =
            self.recent.drain(..surplus).map(|it| it.replied).fold(self.forgotten, Time::max);

        let known = self.recent.len();
        self.recent.extend(self.pending.iter().take(ready).filter(|it| it.replied != Time::MAX));
        let quickest = self.recent.iter().map(|it| it.replied - it.delivered).min();
        if let Some(network) = quickest.and_then(|quickest| round_trip.given(quickest)) {
            let waits = self.waits(network);
            if may_wait && waits.iter().skip(known).any(Option::is_none) {
                self.recent.truncate(known);
                return None;
            }
            for (request, wait) in self.recent.iter_mut().zip(waits).skip(known) {
                request.parts = wait.map(|it| Parts { network, queue: Duration::from_nanos(it) });
            }
        }
        for request in self.pending.drain(..ready).filter(|it| it.replied == Time::MAX) {
            self.open.remove(&request.reply);
        }
        self.taken += ready;
        Some(self.recent.len() - known)
    }

    /// For each of `recent`.
    fn waits(&mut self, network: Duration) -> Vec<Option<u64>> {
        let jobs = Vec::from_iter(self.recent.iter().enumerate().map(|(at, it)| Job {
            arrived: (it.delivered + network).unix_nanos(),
            replied: it.replied.unix_nanos(),
            subject: it.endpoint,
            is_known: it.is_timed && (at >= MOST_WORKERS || it.delivered >= self.forgotten),
        }));
        let subscription_of = |job: &Job| self.endpoints[usize::from(job.subject)].subscription;
        let subscriptions = BTreeSet::from_iter(jobs.iter().map(subscription_of));
        let (mut waits, mut bits) = (vec![None; jobs.len()], 0);
        for subscription in &subscriptions {
            let (positions, own): (Vec<usize>, Vec<Job>) = jobs
                .iter()
                .enumerate()
                .filter(|(_, job)| subscription_of(job) == *subscription)
                .map(|(at, job)| (at, *job))
                .unzip();
            let fit =
                self.of_subscription.entry(*subscription).or_default().fit(&own, nanos(network));
            bits += fit.bits;
            for (at, wait) in positions.into_iter().zip(fit.waits.into_iter().flatten()) {
                waits[at] = Some(wait);
            }
        }
        if subscriptions.len() > 1 {
            let shared = self.of_connection.fit(&jobs, nanos(network));
            match shared.waits {
                _ if shared.bits > bits + margin(jobs.len()) => {}
                Some(all) if all.iter().any(|wait| *wait > 0) => {
                    return all.into_iter().map(Some).collect();
                }
                None if shared.bits + margin(jobs.len()) < bits => waits.fill(None),
                _ => {}
            }
        }
        waits
    }
}
