//! Splits a responder's times into the network, its queue and its handler, for a sample of requests.

use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::inbox::stable_hash;
use crate::track::latency::figures::Kind;
use crate::track::latency::request_log::{BATCH, Endpoint, LoggedRequest, Parts, RequestLog};
use crate::track::latency::round_trip::{FIRST_PING, RoundTrip};
use crate::track::latency::sampler::SampleKey;
use crate::track::latency::workers::MOST_WORKERS;
use crate::track::requests::event::RequestEvent;
use crate::track::requests::queue_groups::{Handled, Member};
use crate::wire::nats::Head;

/// A wait depends on the requests before, so they are sampled in runs of this many.
const RUN: u64 = 512;
/// Between two batches, so that a long log does not hold up the connection.
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Workload {
    pub round_trip: RoundTrip,
    delivered: u64,
    is_skipping: bool,
    /// How many more are logged only as what later ones may wait for.
    untimed: usize,
    log: Option<Box<RequestLog>>,
    due: Option<Time>,
}

impl Workload {
    #[inline]
    pub fn delivered(&mut self, cx: &mut Context, head: &Head<'_>, reply: u64) {
        self.delivered += 1;
        if !self.is_skipping || self.delivered.is_multiple_of(RUN) {
            self.log_request(cx, head, reply);
        }
    }

    #[cold]
    fn log_request(&mut self, cx: &mut Context, head: &Head<'_>, reply: u64) {
        if self.delivered.is_multiple_of(RUN) {
            let run = stable_hash(cx.client.connection).wrapping_add(self.delivered / RUN);
            if !cx.resources.timings.chooses_run(cx.now, SampleKey::of_number(run)) {
                return self.skip();
            }
            self.is_skipping = false;
        }
        if matches!(head.subject.first(), Some(b'$' | b'_')) {
            return;
        }
        if self.log.as_ref().is_some_and(|log| log.is_crowded()) {
            self.start_again(cx);
        }
        let counters = &cx.resources.counters;
        let new = || Box::new(RequestLog::new(counters.lease(&limits::LOGGED_REQUESTS)));
        let log = self.log.get_or_insert_with(new);
        if log.is_full() {
            return self.skip();
        }
        // By then the server has measured the round trip of a new connection a second time.
        let due = cx.now + FIRST_PING;
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
        if !log.delivered(cx.now, head, reply, self.untimed == 0, &cx.subscriptions) {
            counters.evicted(&limits::LOGGED_REQUESTS);
            return self.skip();
        }
        self.untimed = self.untimed.saturating_sub(1);
    }

    fn skip(&mut self) {
        (self.is_skipping, self.untimed) = (true, MOST_WORKERS);
    }

    #[inline]
    pub fn is_awaiting(&self) -> bool {
        self.log.as_ref().is_some_and(|log| log.is_awaiting())
    }

    #[inline]
    pub fn published(&mut self, now: Time, subject: u64) {
        if let Some(log) = self.log.as_mut().filter(|log| log.is_awaiting()) {
            log.replied(now, subject);
        }
    }

    /// Requests or replies were missed, so what follows cannot be set against what went before.
    pub fn gap(&mut self, cx: &mut Context) {
        self.round_trip.gap();
        self.start_again(cx);
    }

    fn start_again(&mut self, cx: &mut Context) {
        if self.is_awaiting() {
            self.untimed = MOST_WORKERS;
        }
        self.finish(cx);
    }

    pub fn finish(&mut self, cx: &mut Context) {
        while self.split(cx, Time::MAX).is_some() {}
        (self.log, self.due) = (None, None);
    }

    pub fn deadline(&self) -> Option<Time> {
        self.due
    }

    pub fn tick(&mut self, cx: &mut Context) {
        if self.due.is_none_or(|due| cx.now < due) {
            return;
        }
        let has_more = self.split(cx, cx.now).is_some_and(|count| count > BATCH / 2);
        self.log.take_if(|log| log.oldest_pending().is_none() && log.expires() <= cx.now);
        self.due = self.log.as_ref().map(|log| match log.oldest_pending() {
            Some(_) if has_more => cx.now + PAUSE,
            Some(_) => cx.now + FIRST_PING,
            None => log.expires(),
        });
    }

    /// How many of the next batch had replies, if it is ready.
    fn split(&mut self, cx: &mut Context, now: Time) -> Option<usize> {
        let log = self.log.as_mut()?;
        let count = log.split(now, &self.round_trip)?;
        let mut members: Vec<&Endpoint> = Vec::new();
        for (request, endpoint) in log.recent().rev().take(count).filter(|(it, _)| it.is_timed) {
            record(cx, request, &endpoint.pattern);
            if endpoint.group.is_some() && members.iter().all(|it| it.sid != endpoint.sid) {
                members.push(endpoint);
            }
        }
        for endpoint in members {
            compare_with_group(cx, log, endpoint, self.is_skipping);
        }
        Some(count)
    }
}

fn record(cx: &Context, request: &LoggedRequest, name: &str) {
    let record = |kind, took| cx.resources.latencies.record(kind, name, request.delivered, took);
    let whole = request.replied - request.delivered;
    match request.parts {
        Some(Parts { network, queue }) => {
            record(Kind::ResponderNetwork, network);
            record(Kind::ResponderQueue, queue);
            record(Kind::ResponderHandler, whole.saturating_sub(network + queue));
        }
        None => record(Kind::ResponderUnsplit, whole),
    }
}

fn compare_with_group(cx: &mut Context, log: &RequestLog, endpoint: &Endpoint, is_skipping: bool) {
    let Some(group) = &endpoint.group else { return };
    let unbroken = log.recent().rev().take_while(|(request, _)| request.is_timed);
    let own = unbroken.filter(|(_, it)| it.sid == endpoint.sid);
    let mut requests = Vec::from_iter(own.map(|(request, _)| Handled::from(request)));
    requests.reverse();
    let Some(last) = requests.last() else { return };
    let is_listening =
        cx.close.is_none() && cx.subscriptions.get(endpoint.sid.as_bytes()).is_some();
    let until = match log.oldest_pending() {
        _ if is_skipping || !is_listening => last.arrived,
        pending => pending.unwrap_or(cx.now),
    };
    let member = Member { client: Arc::clone(&cx.client), requests, until };
    let groups = &mut cx.account.lock().activity.queue_groups;
    if let Some(backlog) = groups.update(cx.now, group, member, &cx.resources.counters) {
        cx.raise(RequestEvent::Backlog(backlog));
    }
}
