//! Offers events to the rules, and does the work that falls due.

mod decisions;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

pub use self::decisions::LOOKUP_PATIENCE;
use super::grounds::Recalled;
use super::output::{Lookups, Outbox, Sink};
use super::repeats::{self, Repeats};
use super::schedule::{Deferred, Origin, Schedule, Task};
use crate::memory::limits;
use crate::rules::context::Context;
use crate::rules::{Claim, Rule};
use crate::time::{Time, earliest};
use crate::track::account::lock::{AccountLock, AccountRef};
use crate::track::account::placement::{Accounts, Premises};
use crate::track::base::roster::Roster;
use crate::track::base::table::Table;
use crate::track::configs::SuppliedConfigs;
use crate::track::event::Event;
use crate::track::resources::Resources;
use crate::track::servers::event::ServerEvent;
use crate::track::stories::book::Book;

/// An account's lock may be held while taking the schedule's, never the other way round.
pub struct Engine {
    pub resources: Arc<Resources>,
    pub accounts: Arc<Accounts>,
    pub roster: Roster,
    pub book: Option<Arc<Mutex<Book>>>,
    pub recalled: Mutex<Recalled>,
    pub has_seen_a_message: AtomicBool,
    rules: Vec<&'static Rule>,
    sink: Arc<dyn Sink>,
    lookups: Option<Arc<dyn Lookups>>,
    /// `None` if the sink wants each finding by itself.
    repeats: Option<Mutex<Repeats>>,
    schedule: Mutex<Schedule>,
    /// The schedule's first time, readable without its lock.
    next_due: AtomicU64,
    said_once: Mutex<Table<(&'static str, String), ()>>,
}

impl Engine {
    pub fn new(
        resources: Resources,
        premises: Premises,
        supplied: SuppliedConfigs,
        rules: Vec<&'static Rule>,
        sink: Arc<dyn Sink>,
        lookups: Option<Arc<dyn Lookups>>,
    ) -> Self {
        let resources = Arc::new(resources);
        let schedule = Mutex::new(Schedule::new(&resources.counters.memory));
        Self {
            accounts: Arc::new(Accounts::new(premises, supplied, Arc::clone(&resources))),
            recalled: Mutex::new(Recalled::new(&resources.counters)),
            resources,
            roster: Roster::default(),
            book: None,
            has_seen_a_message: AtomicBool::new(false),
            rules,
            repeats: sink.folds_repeats().then(Mutex::default),
            sink,
            lookups,
            schedule,
            next_due: AtomicU64::new(u64::MAX),
            said_once: Mutex::new(Table::new(&limits::NOTICES)),
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        let task = Some(Time::from_unix_nanos(self.next_due.load(Relaxed)))
            .filter(|due| *due != Time::MAX);
        earliest([task, self.resources.servers.deadline()])
    }

    /// Judges as many events as there is `room` for, and defers the others while the schedule
    /// takes them. Those of a storm are deferred too, to be judged as one.
    pub fn judge_within(
        &self,
        room: &mut usize,
        now: Time,
        account: &mut AccountLock,
        events: &mut Vec<Event>,
        outbox: &mut Outbox,
    ) {
        for mut event in std::mem::take(events) {
            let signature = self.repeats.as_ref().and_then(|it| it.lock().in_storm(now, &event));
            if signature.is_some() || *room == 0 {
                let due = if signature.is_some() { now + repeats::WINDOW } else { now };
                let account = account.account().clone();
                let deferred = Deferred { event, at: now, account, signature, count: 1 };
                match self.with_schedule(|schedule| schedule.defer(due, deferred)) {
                    Some(refused) => event = refused,
                    None => continue,
                }
            }
            *room = room.saturating_sub(1);
            self.offer(now, (&event, now, 1), account, outbox);
            account.make_way();
        }
    }

    /// For work that holds up no connection's task.
    fn judge(
        &self,
        now: Time,
        account: &mut AccountLock,
        events: &mut Vec<Event>,
        outbox: &mut Outbox,
    ) {
        self.judge_within(&mut events.len(), now, account, events, outbox);
    }

    /// For events of no connection, and so of no account.
    pub fn judge_apart(&self, now: Time, mut events: Vec<Event>) {
        self.guarded(now, self.accounts.lobby(), |account, outbox| {
            self.judge(now, account, &mut events, outbox)
        });
    }

    /// Offers an event to the rules in turn, until one claims it.
    fn offer(
        &self,
        now: Time,
        (event, at, count): (&Event, Time, u64),
        account: &mut AccountLock,
        outbox: &mut Outbox,
    ) {
        let (weight, trace_id) = (event.weight(), event.trace_id());
        for rule in &self.rules {
            let mut cx =
                Context::new(at, now, account.lock(), &self.resources, self.accounts.premises);
            let claim = (rule.check)(event, &mut cx);
            let decisions = cx.into_decisions();
            self.carry_out(
                now,
                Origin { rule: rule.id, at, weight, count, trace_id },
                decisions,
                account,
                outbox,
            );
            if claim == Claim::Mine {
                break;
            }
        }
    }

    /// Unlocks an account, and only then hands over what the rules had to say.
    #[inline]
    pub fn release(&self, account: &mut AccountLock, outbox: &mut Outbox) {
        if account.is_locked() {
            self.book_tick(account);
            account.release();
        }
        if !outbox.diagnoses.is_empty() || !outbox.lookups.is_empty() {
            self.hand_over(std::mem::take(outbox));
        }
    }

    fn hand_over(&self, outbox: Outbox) {
        outbox.diagnoses.into_iter().for_each(|diagnosis| self.sink.diagnosis(diagnosis));
        if let Some(lookups) = &self.lookups {
            outbox.lookups.into_iter().for_each(|request| lookups.ask(request));
        }
    }

    /// Books the ticks of accounts that a connection has left, or whose state has moved.
    #[inline]
    pub fn book_ticks(&self, left: &mut Vec<AccountRef>) {
        if let Some(changed) = self.accounts.take_changed() {
            left.extend(changed);
        }
        while let Some(account) = left.pop() {
            self.book_tick(&mut AccountLock::new(account));
        }
    }

    /// Books a tick for an account, if it now needs one sooner.
    fn book_tick(&self, account: &mut AccountLock) {
        let (booked, deadline) = (account.lock().next_tick, account.lock().deadline());
        if let Some(due) = deadline.filter(|due| booked.is_none_or(|(at, _)| *due < at)) {
            let id = self.with_schedule(|schedule| {
                booked.and_then(|(at, id)| schedule.remove(at, id));
                schedule.add(due, Task::Tick(account.account().clone()))
            });
            account.lock().next_tick = Some((due, id));
        }
    }

    /// Does one task that is due, and says whether there was one.
    pub fn step(&self, now: Time) -> bool {
        if self.resources.servers.deadline().is_some_and(|due| due <= now) {
            self.announce(now, self.resources.servers.review(now));
            return true;
        }
        let is_due = self.deadline().is_some_and(|due| due <= now);
        let task = is_due.then(|| self.with_schedule(|schedule| schedule.pop_due(now))).flatten();
        task.map(|(due, task)| self.run(now, due, task)).is_some()
    }

    /// Each is told under the time of the change, which took a while to prove.
    fn announce(&self, now: Time, events: Vec<ServerEvent>) {
        for event in events {
            let (at, event) = (event.at, Event::Server(Box::new(event)));
            self.guarded(now, self.accounts.lobby(), |account, outbox| {
                self.offer(now, (&event, at, 1), account, outbox)
            });
        }
    }

    fn run(&self, now: Time, due: Time, task: Task) {
        match task {
            Task::Tick(account) => self.tick_account(now, due, account),
            Task::Judge(deferred) => {
                let Deferred { event, at, account, count, .. } = *deferred;
                self.guarded(now, account, |account, outbox| {
                    self.offer(now, (&event, at, count), account, outbox)
                });
            }
            Task::Resume(pending) => {
                self.guarded(now, pending.account.clone(), |account, outbox| {
                    self.continue_with(now, *pending, account, outbox)
                })
            }
        }
    }

    pub fn finish(&self, now: Time) {
        while self.step(now) {}
        self.announce(now, self.resources.servers.stop_waiting(now));
        for account in self.accounts.all() {
            self.guarded(now, account, |account, outbox| {
                let mut events = Vec::new();
                account.lock().finish(now, &self.resources, &mut events);
                self.judge(now, account, &mut events, outbox);
            });
        }
        // Ticks that are not yet due are dropped: what would have followed was not seen.
        while let Some((due, task)) = self.with_schedule(|schedule| schedule.pop_due(Time::MAX)) {
            if !matches!(task, Task::Tick(_)) {
                self.run(now, due, task);
            }
        }
        self.announce(now, self.resources.servers.finish(now));
    }

    fn tick_account(&self, now: Time, due: Time, account: AccountRef) {
        self.guarded(now, account, |account, outbox| {
            // An earlier booking has superseded this one.
            if account.lock().next_tick.is_none_or(|(booked, _)| booked != due) {
                return;
            }
            let mut events = Vec::new();
            account.lock().tick(now, &self.resources, &mut events);
            account.lock().next_tick = None;
            let (next, deferred) =
                (account.lock().deadline(), account.lock().deliveries.deadline());
            debug_assert!(
                next.is_none_or(|next| next > now) || deferred.is_some_and(|due| due <= now),
                "a tick left its own deadline due"
            );
            self.judge(now, account, &mut events, outbox);
        });
    }

    /// Works on an account outside any connection. A panic costs that piece of work and no more.
    fn guarded(
        &self,
        now: Time,
        account: AccountRef,
        work: impl FnOnce(&mut AccountLock, &mut Outbox),
    ) {
        let (mut account, mut outbox) = (AccountLock::new(account), Outbox::default());
        if catch_unwind(AssertUnwindSafe(|| work(&mut account, &mut outbox))).is_err() {
            account.lock().next_tick = None;
            self.resources.counters.update(|totals| totals.panics += 1);
            self.judge(now, &mut account, &mut vec![Event::Panicked { client: None }], &mut outbox);
            // No tick is booked, since it could only fail again at once.
            account.release();
        }
        self.release(&mut account, &mut outbox);
    }

    fn with_schedule<T>(&self, change: impl FnOnce(&mut Schedule) -> T) -> T {
        let mut schedule = self.schedule.lock();
        let result = change(&mut schedule);
        self.next_due.store(schedule.next_due().unwrap_or(Time::MAX).unix_nanos(), Relaxed);
        result
    }
}
