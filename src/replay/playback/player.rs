//! Plays a script's steps in their order and at their times.
//!
//! Each receipt is waited for before anything later is sent, on any connection, so that whatever
//! followed from it in the capture does again.

use std::time::Duration;

use ahash::AHashSet;
use anyhow::Result;
use indicatif::ProgressBar;
use jiff::SignedDuration;
use tokio::time::Instant;

use super::aliases::Aliases;
use super::clock::{Clock, wall_clock};
use super::fixes::Fix;
use super::login::Access;
use super::provisioner::Provisioner;
use super::run::{Limits, Run};
use super::timeline::{Item, Variation, in_bursts};
use crate::analyzer::{Side, SuppliedConfigs};
use crate::replay::script::{Event, Lane, Op, Protocol, Script, Step, StepId};
use crate::replay::setup::{BEFOREHAND, Plan};
use crate::time::Time;

/// How long past its time a receipt is waited for: one that the server owes, a copy of a message,
/// which a fix is often meant to prevent, and any other.
const OWED: Duration = Duration::from_secs(3);
const COPY: Duration = Duration::from_millis(100);
const LIKELY: Duration = Duration::from_millis(400);

/// What came of one run.
pub struct Played {
    pub transcript: Script,
    /// For each step of the script that happened, its place in the transcript.
    pub played: Vec<Option<StepId>>,
    pub aliases: Aliases,
    pub fixes: Vec<Fix>,
    /// The supplied configurations, as the fixes left them.
    pub known: SuppliedConfigs,
    /// What could not be set up.
    pub failures: Vec<String>,
    pub server_version: Option<String>,
    pub lag: Duration,
}

struct Player<'a> {
    plan: &'a Plan,
    run: Run<'a>,
    /// The last step that was sent, until the server is known to have read it.
    unconfirmed: Option<StepId>,
    /// Connections whose last receipt did not come, and how long it was waited for. Their next of
    /// that kind is not.
    astray: AHashSet<(Lane, Duration)>,
}

pub async fn play(
    plan: &Plan,
    access: &Access,
    variation: &Variation,
    known: SuppliedConfigs,
    limits: Limits,
    progress: &ProgressBar,
) -> Result<Played> {
    let timeline = variation.timeline(plan);
    let (setup, timeline) =
        timeline.split_at(timeline.partition_point(|(at, _)| *at == BEFOREHAND));
    let end = variation.until.unwrap_or(plan.script.end);
    let start = timeline.first().map_or(end, |(time, _)| *time);
    let nanos = |time: Time| SignedDuration::from_nanos(time.unix_nanos() as i64);
    let aliases = Aliases::delayed_by(nanos(wall_clock()).saturating_sub(nanos(start)));
    let mut provisioner = Provisioner::new(plan, access, aliases, variation.fixes.clone(), known);
    let server_version = provisioner.server_version().await?;
    let run = Run::new(plan, access, provisioner, start, limits);
    let mut player = Player { plan, run, unconfirmed: None, astray: AHashSet::new() };
    for burst in in_bursts(setup, plan) {
        player.send_burst(burst).await?;
    }
    player.run.provisioner.apply_fixes().await?;
    player.run.clock = Clock::starting_at(start);

    progress.set_length((end - start).as_millis() as u64);
    let mut previous = start;
    for burst in in_bursts(timeline, plan) {
        let (time, _) = burst[0];
        player.run.clock.limit_pause(previous, time, limits.longest_pause);
        player.send_burst(burst).await?;
        progress.set_position((time - start).as_millis() as u64);
        previous = time;
    }
    player.run.clock.limit_pause(previous, end, limits.longest_pause);
    player.wait_until(end, None).await?;

    let Run { mut clients, provisioner, clock, played, .. } = player.run;
    clients.transcript.end = clock.time_of(Instant::now());
    let Provisioner { aliases, fixes, known, failures, .. } = provisioner;
    let (transcript, lag) = (clients.transcript, clock.lag);
    Ok(Played { transcript, played, aliases, fixes, known, failures, server_version, lag })
}

impl Player<'_> {
    async fn send_burst(&mut self, burst: &[(Time, Item)]) -> Result<()> {
        let mut tasks = Vec::new();
        for &(time, item) in burst {
            match item {
                Item::Step(id) => return self.step(time, id).await,
                Item::TimedTask(id) => tasks.push(&self.plan.tasks[id]),
            }
        }
        let Some(last) = tasks.last() else { return Ok(()) };
        self.wait_until(last.at, None).await?;
        self.run.provisioner.carry_out(&tasks).await
    }

    async fn step(&mut self, time: Time, id: StepId) -> Result<()> {
        let Step { lane, event, .. } = &self.plan.script.steps[id];
        match event {
            Event::Received(_) | Event::Closed { by: Side::Server, .. } => self.expect(id).await?,
            Event::Opened => {
                self.wait_until(time, None).await?;
                self.run.clients.connect(*lane, &self.run.clock).await?;
                self.unconfirmed = Some(id).filter(|_| self.plan.roles[*lane].needs_login);
            }
            Event::Sent(op) => {
                self.run.think(id).await?;
                self.wait_until(time, Some(*lane)).await?;
                self.run.provisioner.apply_fixes().await?;
                self.run.send(id);
                let can_wait = matches!(op, Op::Pub(message) if message.acked().is_some());
                let is_nats = self.plan.script.connections[*lane].protocol == Protocol::Nats;
                if is_nats && !can_wait && self.run.played[id].is_some() {
                    self.unconfirmed = Some(id);
                }
            }
            Event::Closed { how, .. } => {
                self.wait_until(time, None).await?;
                self.run.clients.close(*lane, *how, &self.run.clock);
            }
        }
        Ok(())
    }

    /// Waits for the time, and until the server has read what any connection but `next` has sent.
    /// It reads each on a thread of its own, and would otherwise take them in any order.
    async fn wait_until(&mut self, time: Time, next: Option<Lane>) -> Result<()> {
        let sender = self.unconfirmed.map(|id| self.plan.script.steps[id].lane);
        if let Some(lane) = sender.filter(|_| sender != next) {
            self.unconfirmed = None;
            self.run.clients.flush(lane);
            self.run.run_until(Instant::now() + OWED, |run| !run.clients.is_flushing(lane)).await?;
        }
        self.run.run_until(self.run.clock.due(time), |_| false).await?;
        self.run.clock.keep_up(time, Instant::now());
        self.run.now = time;
        Ok(())
    }

    async fn expect(&mut self, id: StepId) -> Result<()> {
        let step = &self.plan.script.steps[id];
        self.run.now = step.time;
        let Some(patience) = self.patience(id, step) else { return Ok(()) };
        let kind = (step.lane, patience);
        let wait = if self.astray.contains(&kind) { Duration::ZERO } else { patience };
        let deadline = self.run.clock.due(step.time) + wait;
        let is_over =
            |run: &Run<'_>| run.played[id].is_some() || !run.clients.is_connected(step.lane);
        self.run.run_until(deadline, is_over).await?;
        match self.run.heard.get(&id) {
            Some(at) => {
                self.run.clock.keep_up(step.time, *at);
                if let Some(answer) = self.plan.script.effects(id).last() {
                    self.run.clock.hold_until(self.plan.script.steps[*answer].time);
                }
                self.astray.remove(&kind);
                self.unconfirmed.take_if(|sent| step.cause == Some(*sent));
            }
            None => {
                self.run.clock.waited_in_vain(step.time);
                self.astray.insert(kind);
            }
        }
        Ok(())
    }

    /// How long past its time a receipt is waited for. `None` if it is not expected at all.
    fn patience(&self, id: StepId, step: &Step) -> Option<Duration> {
        let is_unasked = step.cause.is_some_and(|request| self.run.played[request].is_none());
        if is_unasked || !self.run.matcher.is_cue(id) {
            return None;
        }
        let request = step.cause.and_then(|request| self.plan.script.steps[request].published());

        Some(match &step.event {
            Event::Received(Op::Pong) if self.run.clients.awaits_pong(step.lane) => OWED,
            Event::Received(Op::Info(_)) if self.run.clients.awaits_greeting(step.lane) => OWED,
            Event::Received(Op::Pong | Op::Info(_)) => return None,

            Event::Received(Op::Raw(_)) => OWED,
            _ if request.is_some_and(|it| !it.is_pull()) => OWED,
            Event::Received(Op::Msg(it))
                if it.delivery().is_some_and(|it| it.numbers.count > 1) =>
            {
                COPY
            }
            _ => LIKELY,
        })
    }
}
