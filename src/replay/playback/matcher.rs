//! Recognises what arrives in a replay as a step of the script.

use std::collections::VecDeque;

use ahash::{AHashMap, AHashSet};
use bytes::Bytes;

use super::aliases::Aliases;
use crate::analyzer::Side;
use crate::replay::script::{Event, Lane, Message, Op, StepId, text};
use crate::replay::setup::{AccountId, Plan};

/// An account, a stream, and a consumer by its recorded name.
pub type ConsumerKey = (AccountId, String, String);
/// A stored message's sequence and timestamp.
type Stored = (u64, Option<u64>);

/// What is the same about a receipt in the capture and in the replay. Equal ones pair up in order.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Greeting(Lane),
    Pong(Lane),
    Error(Lane),
    Packet(Lane),
    Hangup(Lane),
    FlowControl(Lane, String),
    Message {
        lane: Lane,
        sid: String,
        subject: String,
    },
    /// The server chooses the member at random.
    QueueMessage {
        account: AccountId,
        queue: String,
        subject: String,
    },
    Delivery(ConsumerKey, Stored),
}

pub struct Matcher<'a> {
    plan: &'a Plan,
    expected: AHashMap<Key, VecDeque<StepId>>,
    /// Whether anything could be recognised as each step.
    is_cue: Vec<bool>,
    /// The queue group of each subscription that has one.
    queues: AHashMap<(Lane, String), &'a str>,
    /// Messages are recognised by their content, since their sequences may have moved. These
    /// have not been delivered yet.
    undelivered: AHashMap<(ConsumerKey, String, Bytes), VecDeque<Stored>>,
    /// From a live message to the recorded one.
    recognised: AHashMap<(ConsumerKey, Stored), Stored>,
}

pub fn consumer_of(
    account: AccountId,
    delivery: &Message,
    aliases: &Aliases,
) -> Option<ConsumerKey> {
    let route = delivery.delivery()?.route;
    Some((account, text(route.stream()), aliases.recorded_name(&text(route.consumer())).into()))
}

fn stored(delivery: &Message) -> Option<Stored> {
    Some((delivery.delivery()?.numbers.stream_sequence, delivery.stored_at()))
}

impl<'a> Matcher<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let sent = plan.script.steps.iter().filter_map(|step| match &step.event {
            Event::Sent(op) => Some((step.lane, op)),
            _ => None,
        });
        let restored = plan.roles.iter().enumerate();
        let restored =
            restored.flat_map(|(lane, role)| role.subscriptions.iter().map(move |op| (lane, op)));
        let queues = sent.chain(restored).filter_map(|(lane, op)| match op {
            Op::Sub { queue: Some(queue), sid, .. } => Some(((lane, sid.clone()), &**queue)),
            _ => None,
        });
        let mut matcher = Self {
            plan,
            expected: AHashMap::new(),
            is_cue: vec![false; plan.script.steps.len()],
            queues: queues.collect(),
            undelivered: AHashMap::new(),
            recognised: AHashMap::new(),
        };
        let (mut seen, unchanged) = (AHashSet::new(), Aliases::default());
        for (id, step) in plan.script.steps.iter().enumerate() {
            let account = plan.roles[step.lane].account;
            let delivery = step
                .received()
                .and_then(|it| Some((it, consumer_of(account, it, &unchanged)?, stored(it)?)));
            let key = match delivery {
                Some((message, consumer, stored)) => {
                    if seen.insert((consumer.clone(), stored)) {
                        let content =
                            (consumer.clone(), message.subject.clone(), message.body.clone());
                        matcher.undelivered.entry(content).or_default().push_back(stored);
                    }
                    Some(Key::Delivery(consumer, stored))
                }
                None => matcher.key(step.lane, &step.event),
            };
            if let Some(key) = key {
                matcher.is_cue[id] = true;
                matcher.expected.entry(key).or_default().push_back(id);
            }
        }
        matcher
    }

    pub fn is_cue(&self, step: StepId) -> bool {
        self.is_cue[step]
    }

    pub fn queue_of(&self, lane: Lane, message: &Message) -> Option<&str> {
        self.queues.get(&(lane, message.sid.clone())).copied()
    }

    /// The step that a live event stands for. Each step is given out once.
    pub fn recognise(&mut self, lane: Lane, event: &Event, aliases: &Aliases) -> Option<StepId> {
        let key = match event {
            Event::Received(Op::Msg(message)) if message.delivery().is_some() => {
                self.delivery(lane, message, aliases)?
            }
            _ => self.key(lane, event)?,
        };
        self.expected.get_mut(&key)?.pop_front()
    }

    /// Whether the capture has this delivery's message at all.
    pub fn has_recorded(&mut self, lane: Lane, delivery: &Message, aliases: &Aliases) -> bool {
        self.delivery(lane, delivery, aliases).is_some()
    }

    fn delivery(&mut self, lane: Lane, message: &Message, aliases: &Aliases) -> Option<Key> {
        let consumer = consumer_of(self.plan.roles[lane].account, message, aliases)?;
        let live = (consumer.clone(), stored(message)?);
        if !self.recognised.contains_key(&live) {
            let content = (consumer.clone(), message.subject.clone(), message.body.clone());
            self.recognised.insert(live.clone(), self.undelivered.get_mut(&content)?.pop_front()?);
        }
        Some(Key::Delivery(consumer, *self.recognised.get(&live)?))
    }

    fn key(&self, lane: Lane, event: &Event) -> Option<Key> {
        Some(match event {
            Event::Received(Op::Info(_)) => Key::Greeting(lane),
            Event::Received(Op::Pong) => Key::Pong(lane),
            Event::Received(Op::Err(_)) => Key::Error(lane),
            Event::Received(Op::Raw(_)) => Key::Packet(lane),
            Event::Closed { by: Side::Server, .. } => Key::Hangup(lane),
            Event::Received(Op::Msg(message)) if message.is_control() => {
                message.reply.as_ref().map(|_| Key::FlowControl(lane, message.sid.clone()))?
            }
            Event::Received(Op::Msg(message)) => {
                let (account, subject) = (self.plan.roles[lane].account, message.subject.clone());
                match self.queue_of(lane, message) {
                    Some(queue) => Key::QueueMessage { account, queue: queue.into(), subject },
                    None => Key::Message { lane, sid: message.sid.clone(), subject },
                }
            }
            _ => return None,
        })
    }
}
