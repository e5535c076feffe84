//! The state of one run: which steps have been heard and sent, and what waits for what.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use ahash::AHashMap;
use anyhow::{Result, ensure};
use tokio::time::Instant;

use super::auto_replies::AutoReplies;
use super::clients::Clients;
use super::clock::Clock;
use super::link::Arrival;
use super::login::Access;
use super::matcher::{Matcher, consumer_of};
use super::provisioner::Provisioner;
use crate::replay::script::{Event, Lane, Message, Op, StepId, TooLarge};
use crate::replay::setup::Plan;
use crate::time::Time;

/// A consumer may deliver before the reply that tells its name. An unknown delivery waits for that.
const NAMING: Duration = Duration::from_millis(50);

const MARKEDLY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Limits {
    pub longest_pause: Duration,
    /// For the traffic of one run.
    pub memory: usize,
}

pub struct Run<'a> {
    plan: &'a Plan,
    access: &'a Access,
    pub clients: Clients<'a>,
    pub provisioner: Provisioner<'a>,
    pub clock: Clock,
    pub matcher: Matcher<'a>,
    auto_replies: AutoReplies,
    /// How far the script has got.
    pub now: Time,
    /// For each step of the script that has happened, its place in the transcript.
    pub played: Vec<Option<StepId>>,
    /// When each receipt came.
    pub heard: AHashMap<StepId, Instant>,
    /// Answers whose cause has not come yet, by that cause.
    parked: AHashMap<StepId, Vec<StepId>>,
    /// Those whose cause has come since, by when they are to be sent.
    released: BTreeSet<(Instant, StepId)>,
    /// Deliveries that were not recognised, by their place in the transcript.
    strays: VecDeque<(Instant, StepId)>,
    limits: Limits,
}

impl<'a> Run<'a> {
    pub fn new(
        plan: &'a Plan,
        access: &'a Access,
        provisioner: Provisioner<'a>,
        start: Time,
        limits: Limits,
    ) -> Self {
        Self {
            plan,
            access,
            clients: Clients::new(plan, access),
            provisioner,
            matcher: Matcher::new(plan),
            auto_replies: AutoReplies::of(plan),
            now: start,
            played: vec![None; plan.script.steps.len()],
            heard: AHashMap::new(),
            parked: AHashMap::new(),
            released: BTreeSet::new(),
            strays: VecDeque::new(),
            limits,
            clock: Clock::starting_at(start),
        }
    }

    /// Takes in what arrives until `is_done`, or until `deadline`.
    pub async fn run_until(
        &mut self,
        deadline: Instant,
        is_done: impl Fn(&Self) -> bool,
    ) -> Result<()> {
        // The timer cannot wait for less, and would make each such step late.
        const RESOLUTION: Duration = Duration::from_millis(1);
        // The links share this thread, and have yet to write what was sent.
        tokio::task::yield_now().await;
        loop {
            while let Some(arrival) = self.clients.arrived() {
                self.hear(arrival);
            }
            ensure!(
                self.clients.transcript.weight <= self.limits.memory,
                TooLarge(self.limits.memory)
            );
            let next = self.react();
            if is_done(self) || deadline - Instant::now() < RESOLUTION {
                return Ok(());
            }
            if let Some(arrival) =
                self.clients.next_arrival(next.map_or(deadline, |it| it.min(deadline))).await
            {
                self.hear(arrival);
            }
        }
    }

    /// Lets a client take as long over a message as it did. With a fix, a message that comes
    /// later is one that no longer waits in the client, so its answer keeps its time.
    pub async fn think(&mut self, id: StepId) -> Result<()> {
        let cause = self.plan.script.steps[id].cause.filter(|_| self.provisioner.fixes.is_empty());
        match cause.and_then(|cause| Some(self.answer_due(id, cause, *self.heard.get(&cause)?))) {
            Some(due) => self.run_until(due, |_| false).await,
            None => Ok(()),
        }
    }

    fn answer_due(&self, answer: StepId, cause: StepId, heard: Instant) -> Instant {
        let steps = &self.plan.script.steps;
        heard + (steps[answer].time - steps[cause].time).min(self.limits.longest_pause)
    }

    /// Sends a step of the script. A client cannot answer what it has not got, so an answer
    /// waits for its cause, if need be for ever.
    pub fn send(&mut self, id: StepId) {
        let step = &self.plan.script.steps[id];
        let (Event::Sent(op), None) = (&step.event, self.played[id]) else { return };
        let (mut lane, account) = (step.lane, self.plan.roles[step.lane].account);
        let op = match op {
            Op::Connect(json) => self
                .access
                .connect_as_recorded(account, serde_json::from_slice(json).unwrap_or_default()),
            Op::Pub(message) => {
                let mut message = self.provisioner.adapted(account, message.clone(), Some(id));
                if let Some(cause) = step.cause {
                    let Some(got) = self.played[cause].map(|it| &self.clients.transcript.steps[it])
                    else {
                        return self.parked.entry(cause).or_default().push(id);
                    };
                    message.subject =
                        got.received().and_then(|it| it.reply.clone()).unwrap_or(message.subject);
                    // Whichever worker got the message this time answers it.
                    if self.plan.script.steps[cause].lane == lane && message.reply.is_none() {
                        lane = got.lane;
                    }
                }
                Op::Pub(message)
            }
            // Unreadable bytes may hold a credential.
            Op::Raw(_) if !self.access.is_scratch => return,
            Op::Pong => return,
            op => op.clone(),
        };
        self.played[id] = self.clients.send(lane, op, &self.clock);
    }

    fn hear(&mut self, Arrival { mut lane, at, what }: Arrival) {
        let Some(mut event) = self.clients.event_of(lane, what) else { return };
        let id = self.matcher.recognise(lane, &event, &self.provisioner.aliases);
        let recorded = id.map(|id| &self.plan.script.steps[id]);
        // The server picks a member of a queue group at random. The recorded pick is as good.
        if let (Event::Received(Op::Msg(live)), Some(recorded)) = (&mut event, recorded)
            && let Some(message) = recorded.received()
            && self.matcher.queue_of(lane, live).is_some()
            && self.clients.is_connected(recorded.lane)
        {
            (lane, live.sid) = (recorded.lane, message.sid.clone());
        }
        let auto_reply = self.auto_reply(lane, &event, id.is_some());
        let place = self.clients.transcript.push(self.clock.time_of(at), lane, event);
        match id {
            Some(id) => self.note_heard(id, place, at),
            None if self.delivery_at(place).is_some() => {
                self.strays.push_back((at + NAMING, place))
            }
            None => {}
        }
        if let Some(op) = auto_reply {
            self.clients.send(lane, op, &self.clock);
        }
    }

    fn auto_reply(&self, lane: Lane, event: &Event, is_in_script: bool) -> Option<Op> {
        match event {
            Event::Received(Op::Ping) => {
                let from = self.plan.roles[lane].unresponsive_from;
                from.is_none_or(|from| self.now < from).then_some(Op::Pong)
            }
            Event::Received(Op::Msg(message)) if !is_in_script => {
                self.auto_replies.resume_flow(lane, message).map(Op::Pub)
            }
            _ => None,
        }
    }

    fn delivery_at(&self, place: StepId) -> Option<&Message> {
        self.clients.transcript.steps[place].received().filter(|it| it.delivery().is_some())
    }

    fn note_heard(&mut self, id: StepId, place: StepId, at: Instant) {
        let steps = &self.plan.script.steps;
        self.played[id] = Some(place);
        self.heard.insert(id, at);
        let mut answers = self.parked.remove(&id).unwrap_or_default();
        // Without the copies that were ahead of it, a message comes sooner, and is answered sooner.
        if !self.provisioner.fixes.is_empty() && at + MARKEDLY < self.clock.due(steps[id].time) {
            answers = self.plan.script.effects(id).to_vec();
        }
        for answer in answers {
            self.released.insert((self.answer_due(answer, id, at), answer));
        }
        let request = steps[id].cause.and_then(|request| steps[request].published());
        let live = self.clients.transcript.steps[place].received();
        if let (Some(request), Some(recorded), Some(live)) = (request, steps[id].received(), live) {
            self.provisioner.compare(
                self.plan.roles[steps[id].lane].account,
                request,
                recorded,
                live,
            );
            self.recognise_strays();
        }
    }

    fn recognise_strays(&mut self) {
        for (due, place) in std::mem::take(&mut self.strays) {
            let step = &self.clients.transcript.steps[place];
            match self.matcher.recognise(step.lane, &step.event, &self.provisioner.aliases) {
                Some(id) => self.note_heard(id, place, due - NAMING),
                None => self.strays.push_back((due, place)),
            }
        }
    }

    /// Does what has become due outside the script's order, and says when more will be.
    fn react(&mut self) -> Option<Instant> {
        let now = Instant::now();
        while let Some((_, id)) = self.released.first().copied().filter(|(due, _)| *due <= now) {
            self.released.pop_first();
            self.send(id);
        }
        while let Some((_, place)) = self.strays.pop_front_if(|(due, _)| *due <= now) {
            self.ack_if_new(place);
        }
        let firsts = [self.released.first(), self.strays.front()];
        firsts.into_iter().flatten().map(|(due, _)| *due).min()
    }

    /// A further copy of a recorded message is left alone: what becomes of that is in the script.
    fn ack_if_new(&mut self, place: StepId) -> Option<StepId> {
        let (lane, delivery) =
            (self.clients.transcript.steps[place].lane, self.delivery_at(place)?.clone());
        if self.matcher.has_recorded(lane, &delivery, &self.provisioner.aliases) {
            return None;
        }
        let consumer =
            consumer_of(self.plan.roles[lane].account, &delivery, &self.provisioner.aliases)?;
        self.clients.send(lane, Op::Pub(self.auto_replies.ack(&consumer, &delivery)?), &self.clock)
    }
}
