//! Traffic as a list of steps, each tied to the step that caused it.

use ahash::AHashMap;

use super::answer::{Answer, Refusal};
use super::op::{Message, Op};
use super::splitter::Protocol;
use crate::analyzer::{self, Ending, Input, Opened, Record, Side};
use crate::time::Time;

/// A place in [`Script::steps`].
pub type StepId = usize;
/// A place in [`Script::connections`].
pub type Lane = usize;

/// What a capture holds, or what came of playing one.
#[derive(Default)]
pub struct Script {
    pub connections: Vec<Connection>,
    pub steps: Vec<Step>,
    pub end: Time,
    /// About how much memory it holds.
    pub weight: usize,
    /// The latest request that named each reply subject.
    requests: AHashMap<String, StepId>,
    /// The latest message with each reply subject that a connection got; without one, that any got.
    offers: AHashMap<(Option<Lane>, String), StepId>,
    /// The steps that each step caused, in order.
    effects: AHashMap<StepId, Vec<StepId>>,
}

#[derive(Clone, Copy)]
pub struct Connection {
    pub opened: Opened,
    pub protocol: Protocol,
}

pub struct Step {
    pub time: Time,
    pub lane: Lane,
    pub event: Event,
    /// For a reply, its request. For an ack or a service's answer, the message that it answers.
    pub cause: Option<StepId>,
}

/// As the client saw it.
pub enum Event {
    Opened,
    Sent(Op),
    Received(Op),
    Closed { by: Side, how: Ending },
}

impl Step {
    pub fn published(&self) -> Option<&Message> {
        match &self.event {
            Event::Sent(Op::Pub(message)) => Some(message),
            _ => None,
        }
    }

    pub fn received(&self) -> Option<&Message> {
        match &self.event {
            Event::Received(Op::Msg(message)) => Some(message),
            _ => None,
        }
    }
}

impl Script {
    pub fn start(&self) -> Time {
        self.steps.first().map_or(self.end, |step| step.time)
    }

    /// How many operations both sides sent.
    pub fn operations(&self) -> u64 {
        let is_operation = |step: &&Step| matches!(step.event, Event::Sent(_) | Event::Received(_));
        self.steps.iter().filter(is_operation).count() as u64
    }

    /// Time never runs backwards in a script.
    pub fn push(&mut self, time: Time, lane: Lane, event: Event) -> StepId {
        let id = self.steps.len();
        let cause = match &event {
            Event::Sent(Op::Pub(message)) => self.link_publish(id, lane, message),
            Event::Received(Op::Msg(message)) => self.link_receipt(id, lane, message),
            _ => None,
        };
        if let Some(cause) = cause {
            self.effects.entry(cause).or_default().push(id);
        }
        if let Event::Sent(op) | Event::Received(op) = &event {
            self.weight += op.weight();
        }
        self.weight += 2 * size_of::<Step>();
        self.end = self.end.max(time);
        self.steps.push(Step { time: self.end, lane, event, cause });
        id
    }

    fn link_publish(&mut self, id: StepId, lane: Lane, message: &Message) -> Option<StepId> {
        self.requests.extend(message.reply.clone().map(|reply| (reply, id)));
        let offer = |lane| self.offers.get(&(lane, message.subject.clone())).copied();
        offer(Some(lane)).or_else(|| offer(None))
    }

    fn link_receipt(&mut self, id: StepId, lane: Lane, message: &Message) -> Option<StepId> {
        if let Some(reply) = &message.reply {
            self.offers.insert((Some(lane), reply.clone()), id);
            if message.delivery().is_some() {
                // Any connection may send the ack.
                self.offers.insert((None, reply.clone()), id);
                return None;
            }
        }
        let request = self.requests.get(&message.subject).copied();
        // Somebody who taps `>` gets the reply too, but did not ask.
        request.filter(|request| self.steps[*request].lane == lane)
    }

    pub fn effects(&self, cause: StepId) -> &[StepId] {
        self.effects.get(&cause).map_or(&[], Vec::as_slice)
    }

    /// The steps that reply to a request, in order, and what each says.
    pub fn answers(&self, request: StepId) -> impl Iterator<Item = (&Step, Answer)> {
        self.effects(request).iter().filter_map(move |reply| {
            let reply = &self.steps[*reply];
            Some((reply, Answer::of(self.steps[request].published()?, reply.received()?)))
        })
    }

    pub fn refusal(&self, request: StepId) -> Option<Refusal> {
        self.answers(request).find_map(|(_, answer)| answer.refusal().cloned())
    }

    /// Hands `each` the script as the records of a capture.
    pub fn records(&self, mut each: impl FnMut(Record<'_>)) {
        let mut open = Vec::new();
        for Step { time, lane, event, .. } in &self.steps {
            let opened = self.connections[*lane].opened;
            let mut give = |step: analyzer::Step<'_>| {
                each(Record { time: *time, connection: opened.id, step });
            };
            let mut bytes = |from, op: &Op| {
                give(analyzer::Step::Input(Input::Bytes { from, bytes: &op.encode() }));
            };
            match *event {
                Event::Sent(ref op) => bytes(Side::Client, op),
                Event::Received(ref op) => bytes(Side::Server, op),
                Event::Closed { by, how } => give(analyzer::Step::Input(Input::Closed { by, how })),
                Event::Opened => {
                    open.push(opened.id);
                    give(analyzer::Step::Open(opened));
                }
            }
        }
        for connection in open {
            each(Record { time: self.end, connection, step: analyzer::Step::Finish });
        }
    }
}
