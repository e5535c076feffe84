//! A consumer: what its deliveries give away, and how to rebuild it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::asset::{Asset, Config, End, Origin};
use super::stream::Stream;
use super::subjects::{example_of, filters_for};
use super::task::{SetUp, Task, api_request, when};
use crate::replay::script::{Lane, Message, Refusal};
use crate::time::Time;
use crate::wire::jetstream::ack::{AckBody, Numbers};
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::pull::PullRequest;

/// A delivery that follows an ack more closely than this was waiting for it.
const PROMPTLY: Duration = Duration::from_millis(20);

pub struct Consumer {
    pub asset: Asset,
    /// Its stream's place among the streams.
    pub stream: usize,
    /// A client sends a create request for it, which must find the configuration that it had.
    pub is_declared: bool,
    /// The subscriptions on which it delivered, by connection and sid.
    pub readers: BTreeSet<(Lane, String)>,
    /// The last stream sequence that it had delivered, when it was first described.
    pub position: Option<u64>,
    pub backlog: Option<Backlog>,
    /// The next message did not fit in a pull of so many bytes.
    pub too_large: Option<u64>,
    pub is_pulled: bool,
    /// Messages that pulls have asked for and not got, and the most by which that fell short.
    credit: i64,
    pub deficit: u64,
    subjects: BTreeSet<String>,
    deliveries: BTreeMap<u64, Delivery>,
    unsettled: usize,
    last_settled: Option<Time>,
    drained: Option<Time>,
    /// The most messages that were unsettled at once, and whether others waited for that.
    window: (usize, bool),
    shortest_ack_wait: Option<Duration>,
    is_acked: bool,
}

/// Messages that it had yet to deliver.
pub struct Backlog {
    pub first: u64,
    pub count: u64,
    pub since: Time,
    pub subject: Option<String>,
}

struct Delivery {
    count: u64,
    /// When AckWait last began.
    timer: Time,
    state: State,
}

#[derive(PartialEq, Eq)]
enum State {
    Held,
    Refused,
    Settled,
}

impl Consumer {
    pub fn new(asset: Asset, stream: usize) -> Self {
        Self {
            asset,
            stream,
            is_declared: false,
            readers: BTreeSet::new(),
            position: None,
            backlog: None,
            too_large: None,
            is_pulled: false,
            credit: 0,
            deficit: 0,
            subjects: BTreeSet::new(),
            deliveries: BTreeMap::new(),
            unsettled: 0,
            last_settled: None,
            drained: None,
            window: (0, false),
            shortest_ack_wait: None,
            is_acked: false,
        }
    }

    pub fn pulled(&mut self, pull: &PullRequest, refusal: Option<&Refusal>) {
        const BECAUSE: &str = "a 409 says so";
        self.is_pulled = true;
        let Some(refusal) = refusal.filter(|refusal| !refusal.says("exceeds maxbytes")) else {
            let batch = pull.batch.get().unwrap_or(1);
            self.credit = self.credit.max(0).saturating_add_unsigned(batch);
            return;
        };
        if refusal.says("maxrequestbatch") {
            self.asset.imply("max_batch", refusal.number(), BECAUSE);
        } else if refusal.says("maxrequestmaxbytes") {
            self.asset.imply("max_bytes", refusal.number(), BECAUSE);
        } else if refusal.says("maxrequestexpires") {
            let limit = refusal.last_word().parse::<SignedDuration>().ok();
            self.asset.imply("max_expires", limit.map(|it| it.as_nanos() as u64), BECAUSE);
        } else if refusal.says("maxwaiting") {
            self.asset.imply("max_waiting", 1, "a 409 says that too many pulls wait");
        } else if refusal.says("push based") {
            self.asset.imply("deliver_subject", "unseen.deliver", BECAUSE);
        }
    }

    /// `stored` is when the stream got the message.
    pub fn delivered(&mut self, message: &Message, numbers: Numbers, at: Time, stored: Time) {
        let Numbers { count, stream_sequence, pending, .. } = numbers;
        self.credit -= 1;
        self.too_large = None;
        self.deficit = self.deficit.max(self.credit.min(0).unsigned_abs());
        self.subjects.insert(message.subject.clone());
        let is_furthest = self.deliveries.keys().next_back().is_none_or(|it| *it < stream_sequence);
        let delivery = Delivery { count, timer: at, state: State::Held };
        let earlier = self.deliveries.insert(stream_sequence, delivery);
        if let Some(Delivery { timer, state: State::Held | State::Settled, .. }) = earlier
            && count > 1
        {
            self.shortest_ack_wait = self.shortest_ack_wait.into_iter().chain([at - timer]).min();
        }
        self.unsettled += usize::from(earlier.is_none_or(|it| it.state == State::Settled));
        let waited = self.backlog.as_ref().is_some_and(|backlog| backlog.count > 0);
        let follows_ack = self.last_settled.is_some_and(|settled| at - settled < PROMPTLY);
        self.window.1 |= is_furthest && waited && follows_ack;
        self.window.0 = self.window.0.max(self.unsettled);
        if is_furthest {
            // The server counted a moment before the delivery was seen.
            self.drained = (pending == 0).then(|| at - PROMPTLY);
            let (first, subject) =
                (stream_sequence.saturating_add(1), Some(message.subject.clone()));
            self.backlog = Some(Backlog { first, count: pending, since: stored, subject });
        }
    }

    pub fn acked(&mut self, sequence: u64, body: AckBody<'_>, at: Time) {
        self.is_acked = true;
        let delivery = self.deliveries.get_mut(&sequence);
        let Some(delivery) = delivery.filter(|it| it.state != State::Settled) else { return };
        match body {
            AckBody::InProgress => delivery.timer = at,
            AckBody::Nak { .. } => delivery.state = State::Refused,
            AckBody::Ignored => {}
            AckBody::Ack | AckBody::AckAndPull(_) | AckBody::Terminate => {
                delivery.state = State::Settled;
                self.unsettled -= 1;
                self.last_settled = Some(at);
            }
        }
    }

    /// When it last delivered a new message, if it then had no further one.
    pub fn was_drained_at(&self) -> Option<Time> {
        self.drained
    }

    pub fn has_delivered(&self) -> bool {
        !self.deliveries.is_empty()
    }

    /// A subject that it would deliver, if its filter says.
    pub fn some_subject(&self) -> Option<String> {
        let config = self.asset.described()?;
        let filter = config.get("filter_subject").or_else(|| config.get("filter_subjects")?.get(0));
        filter?.as_str().filter(|filter| !filter.is_empty()).map(example_of)
    }

    /// Draws from all its deliveries the settings that no single one shows.
    pub fn conclude(&mut self, stream: &Stream, end: Time) {
        let most = self.deliveries.values().map(|it| it.count).max().unwrap_or(0);
        if most == 1 && !self.is_acked {
            self.asset.imply("ack_policy", "none", "nothing was acked or came again");
        }
        // A little less than was seen, as the server's timer and the network both add to it.
        let ack_wait = self.shortest_ack_wait.map(|wait| wait - (wait / 100).min(PROMPTLY));
        if let Some(wait) = ack_wait {
            let millis = (wait.as_millis() as u64).max(1);
            self.asset.imply("ack_wait", millis * 1_000_000, "a copy came after that long");
        }
        let was_given_up = |delivery: &Delivery| {
            let is_overdue = ack_wait.is_some_and(|wait| end - delivery.timer > wait * 2);
            delivery.count == most && delivery.state != State::Settled && is_overdue
        };
        if most > 1 && self.deliveries.values().any(was_given_up) {
            self.asset.imply("max_deliver", most, "no further copy came");
        }
        if let (window, true) = self.window {
            self.asset.imply("max_ack_pending", window, "deliveries waited for acks");
        }
        if self.has_delivered() && stream.subjects.len() > self.subjects.len() {
            const BECAUSE: &str = "it delivered nothing else";
            match &filters_for(self.subjects.iter())[..] {
                [filter] => self.asset.imply("filter_subject", filter.clone(), BECAUSE),
                filters => self.asset.imply("filter_subjects", filters, BECAUSE),
            }
        }
    }

    /// The sequence at which it goes on, if its stream holds earlier messages.
    pub fn resumes_at(&self, stream: &Stream) -> Option<u64> {
        let after_position = self.position.map(|position| position.saturating_add(1));
        let next = self.deliveries.keys().next().copied().or(after_position)?;
        stream.contents.unpublished().next().filter(|(first, _)| *first < next).map(|_| next)
    }

    fn config(&self, length: Duration) -> Config {
        // No copy came, so AckWait was longer than any message was held.
        let ack_wait = (length * 2).max(Duration::from_secs(30)).as_nanos() as u64;
        let defaults = json!({"durable_name": self.asset.name, "ack_policy": "explicit"});
        let mut config = self.asset.config(defaults);
        if self.asset.described().is_none() && config["ack_policy"] != "none" {
            config.entry("ack_wait").or_insert(ack_wait.into());
            config.entry("max_ack_pending").or_insert(self.window.0.max(1000).into());
        }
        config
    }

    fn call(&self, at: Time, operation: Operation, stream: &Stream, body: Value) -> (Time, Task) {
        (at, Task::Call(api_request(operation, &[&stream.asset.name, &self.asset.name], &body)))
    }

    /// Creates and removes it where no client in sight does. The capture lasts for `length`.
    pub fn rebuild(&self, stream: &Stream, length: Duration, set_up: &mut SetUp) {
        let name = format!("consumer {} of stream {}", self.asset.name, stream.asset.name);
        let mut calls = Vec::new();
        if let Origin::Presupposed(at) = self.asset.origin {
            let (at, mut config) = (at.max(stream.asset.ready()), self.config(length));
            let resumes_at = self.resumes_at(stream);
            if let Some(next) = resumes_at.filter(|_| !self.is_declared) {
                config.remove("opt_start_time");
                config.insert("deliver_policy".into(), "by_start_sequence".into());
                config.insert("opt_start_seq".into(), next.into());
            }
            let body = json!({"stream_name": stream.asset.name, "config": config});
            calls.push(self.call(at, Operation::ConsumerCreate, stream, body));
            if let Some(next) = resumes_at.filter(|_| self.is_declared) {
                calls.push(self.call(at, Operation::ConsumerReset, stream, json!({"seq": next})));
            }

            set_up.assume(format!("{name} was created {}, {}", when(at), self.asset.provenance()));
        }
        if let Some(End::Vanished(at)) = self.asset.end.filter(|_| !self.has_expired()) {
            calls.push(self.call(at, Operation::ConsumerDelete, stream, Value::Null));
            set_up.assume(format!("{name} was deleted {}", when(at)));
        }
        calls.into_iter().for_each(|(at, task)| set_up.add(at, self.asset.account, task));
    }

    /// Whether it was idle for so long that the server will remove it again by itself.
    fn has_expired(&self) -> bool {
        let threshold =
            self.asset.described().and_then(|it| it.get("inactive_threshold")?.as_u64());
        let Some((End::Vanished(at), threshold @ 1..)) = self.asset.end.zip(threshold) else {
            return false;
        };
        at - self.asset.last_used >= Duration::from_nanos(threshold)
    }
}
