//! Offers events to the rules, and carries out what they ask for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::schedule::{Pending, Schedule, Task};
use super::{Diagnosis, Lookups, Sink};
use crate::rules::context::{Action, Context, PendingLookup};
use crate::rules::{Claim, Rule};
use crate::time::Time;
use crate::track::account::lock::{AccountLock, AccountRef};
use crate::track::account::registry::Accounts;
use crate::track::base::ids::Realm;
use crate::track::base::lookup::{Lookup, LookupRequest, NoAnswer};
use crate::track::base::roster::Roster;
use crate::track::base::table::{Limit, Table};
use crate::track::configs::{Provenance, Source};
use crate::track::event::Event;
use crate::track::resources::Resources;
use crate::wire::jetstream::reply::ApiReply;

/// A diagnosis must come within 2 s, whatever becomes of its lookup.
pub const LOOKUP_PATIENCE: Duration = Duration::from_millis(1500);
static SAID_ONCE: Limit = Limit {
    name: "notices",
    capacity: 4096,
    mebibytes: 1,
    lifetime: Duration::from_secs(24 * 3600),
};

/// An account's lock may be held while taking the schedule's, never the other way round.
pub struct Engine {
    pub resources: Arc<Resources>,
    pub accounts: Arc<Accounts>,
    pub roster: Roster,
    rules: Vec<&'static Rule>,
    sink: Arc<dyn Sink>,
    lookups: Option<Arc<dyn Lookups>>,
    schedule: Mutex<Schedule>,
    /// The schedule's first time, readable without its lock.
    next_due: AtomicU64,
    said_once: Mutex<Table<(&'static str, String), ()>>,
}

impl Engine {
    pub fn new(
        resources: Resources,
        accounts: Accounts,
        rules: Vec<&'static Rule>,
        sink: Arc<dyn Sink>,
        lookups: Option<Arc<dyn Lookups>>,
    ) -> Self {
        Self {
            resources: Arc::new(resources),
            accounts: Arc::new(accounts),
            roster: Roster::default(),
            rules,
            sink,
            lookups,
            schedule: Mutex::default(),
            next_due: AtomicU64::new(u64::MAX),
            said_once: Mutex::new(Table::new(&SAID_ONCE)),
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        Some(Time::from_unix_nanos(self.next_due.load(Relaxed))).filter(|due| *due != Time::MAX)
    }

    /// Offers each event to the rules in turn, until one claims it.
    pub fn judge(&self, now: Time, account: &AccountLock, events: &mut Vec<Event>) {
        for event in std::mem::take(events) {
            let weight = event.weight();
            for rule in &self.rules {
                let mut cx = Context::new(now, account, &self.resources.thresholds);
                let claim = (rule.check)(&event, &mut cx);
                self.carry_out(now, rule.id, weight, account, cx);
                if claim == Claim::Mine {
                    break;
                }
            }
        }
    }

    /// Unlocks an account, first booking a tick if it now needs one sooner.
    pub fn release(&self, account: &mut AccountLock) {
        if !account.is_locked() {
            return;
        }
        let booked = account.next_tick;
        if let Some(due) = account.deadline().filter(|due| booked.is_none_or(|(at, _)| *due < at)) {
            let id = self.with_schedule(|schedule| {
                booked.and_then(|(at, id)| schedule.remove(at, id));
                schedule.add(due, Task::Tick(account.share()))
            });
            account.next_tick = Some((due, id));
        }
        account.release();
    }

    pub fn tick(&self, now: Time) {
        while self.deadline().is_some_and(|due| due <= now) {
            match self.with_schedule(|schedule| schedule.pop_due(now)) {
                Some((due, Task::Tick(account))) => self.tick_account(now, due, account),
                Some((_, Task::Resume(pending))) => self.resume(now, *pending),
                None => break,
            }
        }
    }

    pub fn answer(&self, now: Time, id: u64, lookup: Lookup) {
        let Some(mut pending) = self.with_schedule(|schedule| schedule.take_verdict(id)) else {
            return;
        };
        self.guarded(now, Arc::clone(&pending.account), |account| {
            for answer in &lookup.answers {
                let source = Source::Lookup { assumed: lookup.assumed };
                let provenance = Provenance {
                    at: answer.asked,
                    realm: &pending.realm,
                    source,
                    is_change: false,
                };
                if let Some(reply) = ApiReply::parse(&answer.json) {
                    account.configs.learn(reply, &provenance, &self.resources.counters);
                }
            }
        });
        pending.lookup = lookup;
        self.with_schedule(|schedule| {
            schedule.add(pending.not_before.max(now), Task::Resume(pending))
        });
    }

    pub fn finish(&self, now: Time) {
        self.tick(now);
        for account in self.accounts.all() {
            self.guarded(now, account, |account| {
                let mut events = Vec::new();
                account.finish(now, &self.resources, &mut events);
                self.judge(now, account, &mut events);
            });
        }
        // Ticks that are not yet due are dropped: what would have followed was not seen.
        while let Some((_, task)) = self.with_schedule(|schedule| schedule.pop_due(Time::MAX)) {
            if let Task::Resume(pending) = task {
                self.resume(now, *pending);
            }
        }
    }

    fn tick_account(&self, now: Time, due: Time, account: AccountRef) {
        self.guarded(now, account, |account| {
            // An earlier booking has superseded this one.
            if account.next_tick.is_none_or(|(booked, _)| booked != due) {
                return;
            }
            let mut events = Vec::new();
            account.tick(now, &self.resources, &mut events);
            self.judge(now, account, &mut events);
            account.next_tick = None;
            debug_assert!(
                account.deadline().is_none_or(|next| next > now),
                "a tick left its own deadline due"
            );
        });
    }

    fn resume(&self, now: Time, pending: Pending) {
        self.guarded(now, pending.account, |account| {
            let mut cx = Context::new(pending.event_at, account, &self.resources.thresholds);
            (pending.then)(&mut cx, &pending.lookup);
            self.carry_out(now, pending.rule, pending.weight, account, cx);
        });
    }

    /// Works on an account outside any connection. A panic costs that piece of work and no more.
    fn guarded(&self, now: Time, account: AccountRef, work: impl FnOnce(&mut AccountLock)) {
        let mut account = AccountLock::new(account);
        match catch_unwind(AssertUnwindSafe(|| work(&mut account))) {
            Ok(()) => self.release(&mut account),
            Err(_) => {
                account.next_tick = None;
                self.judge(now, &account, &mut vec![Event::Panicked { client: None }]);
            }
        }
    }

    fn carry_out(
        &self,
        now: Time,
        rule: &'static str,
        weight: usize,
        account: &AccountLock,
        cx: Context<'_>,
    ) {
        let event_at = cx.at;
        for action in cx.into_actions() {
            match action {
                Action::Report(finding) => {
                    self.sink.diagnosis(Diagnosis::new(event_at, rule, finding))
                }
                Action::ReportOnce { key, finding } => {
                    if self.is_first(now, (rule, key)) {
                        self.sink.diagnosis(Diagnosis::new(event_at, rule, finding));
                    }
                }
                Action::Wait { at_least, pending_lookup, then } => {
                    let (realm, lookup) = (Realm::default(), NoAnswer::Off.into());
                    let not_before = now + at_least;
                    let pending = Pending {
                        rule,
                        event_at,
                        weight,
                        not_before,
                        account: account.share(),
                        realm,
                        lookup,
                        then,
                    };
                    self.put_off(now, account, pending, pending_lookup);
                }
            }
        }
    }

    fn is_first(&self, now: Time, key: (&'static str, String)) -> bool {
        let mut said = self.said_once.lock();
        let is_first = said.touch(now, &key).is_none();
        if is_first {
            said.insert(now, key, (), &self.resources.counters);
        }
        is_first
    }

    fn put_off(
        &self,
        now: Time,
        account: &AccountLock,
        mut pending: Pending,
        pending_lookup: Option<PendingLookup>,
    ) {
        if self.schedule.lock().is_full() {
            self.resources.counters.evicted("pending_verdicts");
            let mut cx = Context::new(pending.event_at, account, &self.resources.thresholds);
            (pending.then)(
                &mut cx,
                &NoAnswer::Failed("too many findings were waiting to look it up".into()).into(),
            );
            return self.carry_out(now, pending.rule, pending.weight, account, cx);
        }
        let Some((lookups, PendingLookup { client, realm, questions })) =
            self.lookups.as_ref().zip(pending_lookup)
        else {
            self.with_schedule(|schedule| {
                schedule.add(pending.not_before, Task::Resume(Box::new(pending)))
            });
            return;
        };
        pending.realm = realm.clone();
        pending.lookup = NoAnswer::Failed("the lookup did not answer in time".into()).into();
        let id = self.with_schedule(|schedule| {
            schedule.add(now + LOOKUP_PATIENCE, Task::Resume(Box::new(pending)))
        });
        lookups.ask(LookupRequest { id, client, realm, questions });
    }

    fn with_schedule<T>(&self, change: impl FnOnce(&mut Schedule) -> T) -> T {
        let mut schedule = self.schedule.lock();
        let result = change(&mut schedule);
        self.next_due.store(schedule.next_due().unwrap_or(Time::MAX).unix_nanos(), Relaxed);
        result
    }
}
