//! Follows what a client does after an error, to see whether it gets there after all.

use super::context::Context;
use super::follower::{Follower, Taken};
use crate::memory::limits;
use crate::time::Time;
use crate::track::base::ids::ConsumerId;
use crate::track::base::table::Table;
use crate::track::requests::recovery::{FALLBACK_TIME, Goal};
use crate::track::requests::request::{ApiCall, Reply, ReplyKind, Request};
use crate::wire::class::Published;
use crate::wire::jetstream::api::{ApiSubject, Operation};
use crate::wire::nats::{Message, Status};

/// Empty, and next to free, unless the client has just met an error.
#[derive(Default)]
pub struct Retries(Option<Box<Missed>>);

struct Missed {
    goals: Table<u64, ()>,
    until: Time,
}

impl Retries {
    #[cold]
    fn failed(&mut self, cx: &mut Context, request: &Request) {
        let (goals, until) = (Table::new(&limits::MISSED_GOALS), cx.now + FALLBACK_TIME);
        let missed = self.0.get_or_insert_with(|| Box::new(Missed { goals, until }));
        missed.until = until;
        let consumer = consumer_goal(request);
        if let Some(goal) = consumer {
            cx.account.lock().recoveries.retract(cx.client.connection, goal);
        }
        for goal in consumer.into_iter().chain([Goal::request(request)]) {
            missed.goals.insert(cx.now, goal.key, (), &cx.resources.counters);
        }
    }

    #[cold]
    fn succeeded(&mut self, cx: &mut Context, request: &Request) {
        for goal in consumer_goal(request).into_iter().chain([Goal::request(request)]) {
            self.reach_if_missed(cx, goal);
        }
    }

    #[cold]
    fn pulled(&mut self, cx: &mut Context, api: &ApiSubject<'_>) {
        if let Some(id) = ConsumerId::of_api(&cx.client, api) {
            self.reach_if_missed(cx, Goal::consumer(&id));
        }
    }

    fn reach_if_missed(&mut self, cx: &mut Context, goal: Goal) {
        if self.0.as_mut().and_then(|missed| missed.goals.remove(&goal.key)).is_some() {
            reach(cx, goal);
        }
    }
}

fn reach(cx: &mut Context, goal: Goal) {
    cx.account.lock().recoveries.reach(cx.now, cx.client.connection, goal, &cx.resources.counters);
}

fn consumer_goal(request: &Request) -> Option<Goal> {
    use Operation::{ConsumerCreate, ConsumerInfo, Pull};
    let call = request.api.as_ref()?;
    let uses_it = matches!(call.operation, ConsumerCreate | ConsumerInfo | Pull);
    uses_it.then(|| call.consumer_id()).flatten().map(|id| Goal::consumer(&id))
}

/// Any new consumer may succeed one whose loss drew no error, or one long ago.
fn note_successor(cx: &mut Context, call: &ApiCall) {
    if call.operation == Operation::ConsumerCreate
        && let Some(stream) = call.stream_id()
    {
        reach(cx, Goal::successor(&stream, false));
    }
}

impl Follower for Retries {
    #[inline(always)]
    fn published(&mut self, cx: &mut Context, _: &Message<'_>, class: &Published<'_>) -> Taken {
        if let Published::Pull(api) = class
            && self.0.is_some()
        {
            self.pulled(cx, api);
        }
        Taken::No
    }

    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        let has_failed = match (&reply.kind, &request.api) {
            (ReplyKind::Status(status), _) => status.code == Status::NO_RESPONDERS,
            (ReplyKind::PubAck(ack), _) => ack.error.is_some(),
            (ReplyKind::Api(None), Some(call)) => {
                note_successor(cx, call);
                false
            }
            (ReplyKind::Api(error), _) => error.is_some(),
            (ReplyKind::Other, _) => false,
        };
        if has_failed {
            self.failed(cx, request);
        } else if self.0.is_some() {
            self.succeeded(cx, request);
        }
    }

    #[inline]
    fn deadline(&self) -> Option<Time> {
        self.0.as_ref().map(|missed| missed.until)
    }

    fn tick(&mut self, cx: &mut Context) {
        self.0.take_if(|missed| missed.until <= cx.now);
    }
}
