//! Follows a client's pulls to the statuses that end them, or to a silence that should not be.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::descriptions::Deletions;
use super::known::{last_delivery, may_have_expired, raise};
use crate::catalog;
use crate::memory::limits;
use crate::time::{Time, earliest};
use crate::track::base::ids::ConsumerId;
use crate::track::base::table::Table;
use crate::track::base::thresholds::SETTLING;
use crate::track::deliveries::consumer::Consumer;
use crate::track::deliveries::context::ConsumerContext;
use crate::track::deliveries::fault::{ConsumerFault, GoneSign, SentPull};
use crate::track::deliveries::inactivity::IdlePeriod;
use crate::track::deliveries::settings::ConsumerOrigin;
use crate::track::deliveries::store::ConsumerHandle;
use crate::track::followers::consumers::visit;
use crate::track::followers::context::Context;
use crate::track::followers::follower::Taken;
use crate::track::requests::request::Request;
use crate::track::servers::symptom::{self, Success};
use crate::wire::class::Classifier;
use crate::wire::handshake::Release;
use crate::wire::jetstream::api::ApiSubject;
use crate::wire::jetstream::pull::PullRequest;
use crate::wire::nats::{Head, Headers, Message, Status};
use crate::wire::subject::{name, number};

/// A pull that is filled ends without a status, so only the latest are kept. Refusals come at once.
const MOST_PULLS: usize = 128;
/// How late a status that is due may be.
const GRACE: Duration = Duration::from_secs(1);

pub struct Pulls {
    /// Oldest first.
    recent: VecDeque<Pull>,
    /// By the subject that is pulled.
    targets: Table<Arc<[u8]>, Target>,
    /// A client sends the same request over and over.
    last_body: Vec<u8>,
    last_request: PullRequest,
    due: Option<Time>,
    /// The server has complained, so a pull or its inbox may have been denied.
    is_silence_explained: bool,
}

struct Pull {
    subject: Arc<[u8]>,
    inbox: SmallVec<[u8; 56]>,
    sent: SentPull,
    /// A pause before it that was long enough for the consumer to expire.
    pause: Option<IdlePeriod>,
    /// By when a consumer that took it will have said something.
    answer_due: Option<Time>,
}

impl Pull {
    /// nats-py pulls again for what is left of a fetch's time, which may be too little for the
    /// fetch's heartbeat. The server refuses that, and the fetch ends as any other would.
    fn is_remainder_of(&self, first: &Self) -> bool {
        let (request, whole) = (self.sent.request, first.sent.request);
        self.inbox == first.inbox
            && request.idle_heartbeat.get() == whole.idle_heartbeat.get()
            && whole.has_time_for_heartbeats()
            && !request.has_time_for_heartbeats()
            && Some(self.sent.at - first.sent.at) < whole.expires.get()
    }
}

struct Target {
    subject: Arc<[u8]>,
    id: Arc<ConsumerId>,
    handle: Option<ConsumerHandle>,
    largest_max_bytes: u64,
    /// When it was found to have expired, unless it has answered since.
    expired: Option<Time>,
    /// Its configuration is known, or has been asked for.
    is_looked_up: bool,
}

impl Default for Pulls {
    fn default() -> Self {
        Self {
            recent: VecDeque::new(),
            targets: Table::new(&limits::PULL_TARGETS),
            last_body: Vec::new(),
            last_request: PullRequest::default(),
            due: None,
            is_silence_explained: false,
        }
    }
}

impl Pulls {
    pub fn sent(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        api: &ApiSubject<'_>,
        inbox: &[u8],
    ) -> Taken {
        let (subject, body) = (message.head.subject, message.body);
        if self.last_body != body {
            body.clone_into(&mut self.last_body);
            self.last_request = PullRequest::parse(body);
        }
        let sent = SentPull { at: cx.now, request: self.last_request };
        let Some(target) = self.target(cx, subject, api) else { return Taken::No };
        let max_bytes = sent.request.max_bytes.get().unwrap_or(0);
        target.largest_max_bytes = target.largest_max_bytes.max(max_bytes);
        let pause = target.pulled(cx, &sent.request);
        target.look_up_if_stuck(cx);
        if let Some(wait) = sent.request.idle_heartbeat.get().or(sent.request.expires.get()) {
            cx.server.pull_due = cx.server.pull_due.min(cx.now + wait);
        }
        let heartbeats = sent.request.idle_heartbeat.get().map(|every| every.saturating_mul(2));
        let patience = heartbeats.or(pause.and(sent.request.expires.get()));
        let answer_due = patience.map(|patience| cx.now + patience + GRACE);
        let subject = Arc::clone(&target.subject);
        self.due = earliest([self.due, answer_due]);
        if self.recent.len() == MOST_PULLS {
            self.recent.pop_front();
        }
        let inbox = SmallVec::from_slice(inbox);
        self.recent.push_back(Pull { subject, inbox, sent, pause, answer_due });
        Taken::Yes
    }

    fn target(
        &mut self,
        cx: &Context,
        subject: &[u8],
        api: &ApiSubject<'_>,
    ) -> Option<&mut Target> {
        if self.targets.get(subject).is_none() {
            let target = Target::new(cx, subject, api)?;
            self.targets.insert(
                cx.now,
                Arc::clone(&target.subject),
                target,
                &cx.resources.counters,
            );
        }
        self.targets.touch(cx.now, subject)
    }

    /// `None` if the status is for no known pull.
    pub fn status(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        status: Status<'_>,
        deletions: &Deletions,
    ) -> Option<Taken> {
        let is_for_it = |pull: &Pull| *pull.inbox == *message.head.subject;
        let position = self.recent.iter().rposition(is_for_it)?;
        // Pulls that share an inbox cannot be told apart, so an answer to one excuses them all.
        for pull in self.recent.range_mut(..=position).filter(|pull| pull.answer_due.is_some()) {
            pull.answer_due.take_if(|_| *pull.inbox == *message.head.subject);
        }
        let pull = self.recent.get(position)?;
        let is_remainder =
            || self.recent.range(..position).any(|first| pull.is_remainder_of(first));
        let target = self.targets.touch(cx.now, &*pull.subject)?;
        if status.code == Status::NO_RESPONDERS {
            return Some(target.found_nobody(cx, pull));
        }
        target.expired = None;
        target.answered(cx, pull, status);
        target.visit(cx, |consumer, consumer_cx| match status.code {
            Status::CONTROL => consumer.pull_served(consumer_cx.now),
            404 | 408 => consumer.pull_ended(consumer_cx),
            _ => consumer.responded(consumer_cx.now),
        });
        if target.is_refusal(cx, pull, status, message.headers)
            && !deletions.includes(&target.id, pull.sent.at - GRACE)
            && !is_remainder()
        {
            let (code, text) = (status.code, name(status.text).into());
            raise(cx, &target.id, ConsumerFault::PullRefused { pull: pull.sent, code, text });
        }
        Some(Taken::Yes)
    }

    pub fn distrust_silence(&mut self) {
        self.is_silence_explained = true;
    }

    pub fn expect_nothing(&mut self) {
        self.recent.iter_mut().for_each(|pull| pull.answer_due = None);
    }

    pub fn deadline(&self) -> Option<Time> {
        self.due
    }

    pub fn tick(&mut self, cx: &mut Context) {
        if self.due.is_none_or(|due| due > cx.now) {
            return;
        }
        for pull in &mut self.recent {
            if pull.answer_due.take_if(|due| *due <= cx.now).is_some()
                && !self.is_silence_explained
                && let Some(target) = self.targets.touch(cx.now, &*pull.subject)
            {
                target.heard_nothing(cx, pull);
            }
        }
        let next = self.recent.iter().filter_map(|pull| pull.answer_due).min();
        self.due = next.map(|due| due.max(cx.now + SETTLING));
    }
}

/// Before 2.10, the server's own subscription to the whole API hides that a consumer is missing.
fn would_hear_503(cx: &Context) -> bool {
    cx.client.hears_no_responders == Some(true) && !cx.client.server.is_older_than(Release(2, 10))
}

impl Target {
    fn new(cx: &Context, subject: &[u8], api: &ApiSubject<'_>) -> Option<Self> {
        Some(Self {
            subject: subject.into(),
            id: Arc::new(ConsumerId::of_api(&cx.client, api)?),
            handle: None,
            largest_max_bytes: 0,
            expired: None,
            is_looked_up: false,
        })
    }

    fn visit<T>(
        &mut self,
        cx: &mut Context,
        work: impl Fn(&mut Consumer, &mut ConsumerContext<'_>) -> T,
    ) -> Option<T> {
        if let Some(done) = self.handle.and_then(|handle| visit(cx, handle, &work)) {
            return Some(done);
        }
        let (key, id) = (cx.account.lock().deliveries.key_of(&self.id), &self.id);
        let handle = cx.account.lock().open_consumer(
            &key,
            || ConsumerOrigin::JetStream(Arc::clone(id)),
            cx.now,
        );
        cx.account.lock().deliveries.locate(handle, id);
        // In another domain, the first delivery may yet show the consumer to be under another key.
        self.handle = id.stream.realm.domain().is_none().then_some(handle);
        visit(cx, handle, work)
    }

    fn pulled(&mut self, cx: &mut Context, request: &PullRequest) -> Option<IdlePeriod> {
        let connection = cx.client.connection;
        let lapse = self.visit(cx, |consumer, consumer_cx| {
            consumer.pulled(consumer_cx, connection, request);
            consumer.inactivity.idle
        })?;
        lapse.filter(|lapse| may_have_expired(cx, &self.id, lapse))
    }

    /// Only the configuration tells a full window from an empty stream.
    fn look_up_if_stuck(&mut self, cx: &mut Context) {
        if self.is_looked_up {
            return;
        }
        let state = self.visit(cx, |consumer, consumer_cx| {
            let is_still = consumer.last_delivery.is_some_and(|at| consumer_cx.now - at >= GRACE);
            (
                consumer.ledger.settings.is_some(),
                is_still && consumer.ledger.pending.oldest().is_some(),
            )
        });
        let (is_known, is_stuck) = state.unwrap_or_default();
        self.is_looked_up = is_known || is_stuck;
        if is_stuck && !is_known {
            raise(cx, &self.id, ConsumerFault::StuckUnconfigured);
        }
    }

    fn answered(&self, cx: &mut Context, pull: &Pull, status: Status<'_>) {
        let ConsumerId { stream, name } = &*self.id;
        if status.text == b"Consumer Deleted" {
            let configs = &mut cx.account.lock().configs;
            // Another connection may already have been told of its successor.
            if configs.consumer(&self.id).is_none_or(|known| known.changed < Some(pull.sent.at)) {
                configs.delete_consumer(cx.now, (*self.id).clone(), &cx.resources.counters);
            }
        } else if matches!(status.code, Status::CONTROL | 404 | 408)
            && cx.resources.servers.is_troubled()
        {
            let target =
                symptom::Target::Consumer { stream: stream.name.clone(), name: name.clone() };
            cx.succeeded(Success::Answered(target));
        }
    }

    /// A 503 that expiry does not explain is handed on, as the answer to a request.
    fn found_nobody(&mut self, cx: &mut Context, pull: &Pull) -> Taken {
        if let Some(pause) = pull.pause {
            self.expired(cx, pull, pause, GoneSign::PullBounced);
        }
        if self.is_known_expired(cx) {
            return Taken::Yes;
        }
        let (subject, reply) = (&*pull.subject, Some(&*pull.inbox));
        let head = Head { subject, sid: &[], reply, header_size: 0, total_size: 0 };
        let message = Message { head, headers: Headers::default(), body: &[] };
        let class = Classifier::default().published(&message);
        let request = Request::new(pull.sent.at, &cx.client, &message, &class);
        cx.requests.open(Box::new(request), &cx.resources.counters);
        Taken::No
    }

    /// The client's retries find nobody too, and are no news.
    fn is_known_expired(&self, cx: &mut Context) -> bool {
        self.expired.is_some() && last_delivery(cx, &self.id) < self.expired
    }

    fn expired(&mut self, cx: &mut Context, pull: &Pull, lapse: IdlePeriod, sign: GoneSign) {
        if !self.is_known_expired(cx) {
            self.expired = Some(cx.now);
            raise(cx, &self.id, ConsumerFault::Expired { lapse, sent: pull.sent.at, sign });
        }
    }

    fn heard_nothing(&mut self, cx: &mut Context, pull: &Pull) {
        let sent = pull.sent;
        let Some((delivered, served)) =
            self.visit(cx, |consumer, _| (consumer.last_delivery, consumer.ledger.last_served))
        else {
            return;
        };
        let is_listening = || cx.subscriptions.receives(&pull.inbox);
        if delivered >= Some(sent.at)
            || cx.close.is_some()
            || !cx.covers(sent.at..)
            || !is_listening()
        {
            return;
        }
        let heartbeat = sent.request.idle_heartbeat.get();
        if heartbeat.is_some_and(|every| served > Some(sent.at + every)) {
            raise(cx, &self.id, ConsumerFault::PullDropped { pull: sent });
        } else if let Some(pause) =
            pull.pause.filter(|_| served < Some(sent.at) && !would_hear_503(cx))
        {
            self.expired(cx, pull, pause, GoneSign::PullUnanswered);
        }
    }

    fn is_refusal(&self, cx: &mut Context, pull: &Pull, status: Status, headers: Headers) -> bool {
        match (status.code, status.text) {
            (Status::CONTROL | 404 | 408, _) | (409, b"Batch Completed") => false,
            (409, b"Message Size Exceeds MaxBytes") => self.never_fits(cx, pull, headers),
            (code, text) => catalog::status(code, &name(text)).is_none_or(|entry| !entry.normal),
        }
    }

    /// A library that tops up its buffer asks for less than the whole, and that may well not fit.
    fn never_fits(&self, cx: &mut Context, pull: &Pull, headers: Headers<'_>) -> bool {
        let max_bytes = pull.sent.request.max_bytes.get();
        let got_nothing = match headers.get("Nats-Pending-Bytes").and_then(number) {
            Some(unused) => Some(unused) == max_bytes,
            None => last_delivery(cx, &self.id) < Some(pull.sent.at),
        };
        got_nothing && max_bytes == Some(self.largest_max_bytes) && cx.covers(pull.sent.at..)
    }
}
