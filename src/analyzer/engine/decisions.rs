//! Carries out what a rule has decided: to report, to wait, or to ask.

use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use crate::analyzer::diagnosis::Diagnosis;
use crate::analyzer::grounds::{OutsideConfigs, resting_on};
use crate::analyzer::output::Outbox;
use crate::analyzer::schedule::{Origin, Pending, Task};
use crate::memory::limits;
use crate::rules::context::{Context, Continuation, Decision, PendingLookup};
use crate::rules::finding::Finding;
use crate::rules::symptom::under_incident;
use crate::time::Time;
use crate::track::account::lock::AccountLock;
use crate::track::base::ids::Realm;
use crate::track::base::lookup::{LookedUp, Lookup, LookupRequest, NoAnswer};
use crate::track::configs::{Provenance, Source};
use crate::track::servers::store::REVIEW_INTERVAL;
use crate::track::servers::symptom::Blame;
use crate::wire::jetstream::reply::ApiReply;

/// A diagnosis must come within 2 s, whatever becomes of its lookup.
pub const LOOKUP_PATIENCE: Duration = Duration::from_millis(1500);

/// How long a symptom may wait for a suspected server to be proved at fault.
const LONGEST_HOLD: Duration = Duration::from_secs(8);

impl Engine {
    pub(super) fn carry_out(
        &self,
        now: Time,
        origin: Origin,
        decisions: Vec<Decision>,
        account: &mut AccountLock,
        outbox: &mut Outbox,
    ) {
        for decision in decisions {
            let (mut finding, count) = match decision {
                Decision::Report(finding) => (finding, origin.count),
                Decision::ReportOnce { key, finding } => {
                    match self.is_first(now, (origin.rule, key)) {
                        true => (finding, 1),
                        false => continue,
                    }
                }
                Decision::Wait { at_least, pending_lookup, then } => {
                    let pending = Pending::new(origin, now + at_least, account.account(), then);
                    self.put_off(now, pending, pending_lookup, account, outbox);
                    continue;
                }
            };
            match self.blame(now, Origin { count, ..origin }, &mut finding) {
                Blame::Incident(incident) => finding = finding.and(under_incident(incident)),
                Blame::Undecided
                    if now - origin.at < LONGEST_HOLD && !self.schedule.lock().is_full() =>
                {
                    let again: Continuation = Box::new(|cx, _| cx.report(finding));
                    let origin = Origin { count, ..origin };
                    let pending =
                        Pending::new(origin, now + REVIEW_INTERVAL, account.account(), again);
                    self.put_off(now, pending, None, account, outbox);
                    continue;
                }
                Blame::Undecided | Blame::Unrelated => {}
            }
            let finding = match self.accounts.premises.one_account {
                true => finding,
                false => finding.allowing_for_inferred_account(),
            };
            let finding = finding.in_trace(origin.trace_id);
            let mut diagnosis = Diagnosis::new(origin.at, origin.rule, finding);
            self.rename_account(&mut diagnosis.finding);
            diagnosis.count = count;
            diagnosis.configs = OutsideConfigs::of(&diagnosis.finding, &account.lock().configs);
            outbox.diagnoses.push(diagnosis);
        }
    }

    /// A client was given its account's name as it connected, and a reload may have changed that.
    fn rename_account(&self, finding: &mut Finding) {
        let names = self.resources.account_names.load();
        if let Some(client) = &mut finding.client
            && client.account_name.as_ref() != client.account_name_in(&names)
        {
            Arc::make_mut(client).name_account(&names);
        }
    }

    fn blame(&self, now: Time, origin: Origin, finding: &mut Finding) -> Blame {
        let (client, at) = (finding.client.as_deref(), (now, &self.resources.counters));
        let blame =
            |symptom| self.resources.servers.blame(at, client, (origin.at, origin.count), symptom);
        finding.symptom.as_mut().map_or(Blame::Unrelated, blame)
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
        mut pending: Pending,
        pending_lookup: Option<PendingLookup>,
        account: &mut AccountLock,
        outbox: &mut Outbox,
    ) {
        if self.schedule.lock().is_full() {
            self.resources.counters.evicted(&limits::PENDING_VERDICTS);
            pending.lookup =
                NoAnswer::Failed("too many findings were waiting to look it up".into()).into();
            return self.continue_with(now, pending, account, outbox);
        }
        if let Some(PendingLookup { client, realm, questions }) = &pending_lookup
            && let Some(recorded) = { self.recalled.lock().answer(now, client.address, questions) }
        {
            self.learn(&recorded.lookup, realm, account);
            pending.lookup = recorded.lookup.clone();
        }
        let Some(PendingLookup { client, realm, questions }) =
            pending_lookup.filter(|_| self.lookups.is_some())
        else {
            self.with_schedule(|schedule| {
                schedule.add(pending.not_before, Task::Resume(Box::new(pending)))
            });
            return;
        };
        pending.realm = realm.clone();
        pending.asked = Some((client.address, questions.clone()));
        pending.lookup = NoAnswer::Failed("the lookup did not answer in time".into()).into();
        let id = self.with_schedule(|schedule| {
            schedule.add(now + LOOKUP_PATIENCE, Task::Resume(Box::new(pending)))
        });
        outbox.lookups.push(LookupRequest { id, client, realm, questions });
    }

    pub(super) fn continue_with(
        &self,
        now: Time,
        pending: Pending,
        account: &mut AccountLock,
        outbox: &mut Outbox,
    ) {
        let mut cx = Context::new(
            pending.origin.at,
            now,
            account.lock(),
            &self.resources,
            self.accounts.premises,
        );
        (pending.then)(&mut cx, &pending.lookup);
        if let Some((client, questions)) = pending.asked {
            let looked_up = Arc::new(LookedUp { client, questions, lookup: pending.lookup });
            cx.map_decisions(|decision| resting_on(decision, &looked_up));
        }
        let decisions = cx.into_decisions();
        self.carry_out(now, pending.origin, decisions, account, outbox);
    }

    pub fn answer(&self, now: Time, id: u64, lookup: Lookup) {
        let Some(mut pending) = self.with_schedule(|schedule| schedule.take_verdict(id)) else {
            return;
        };
        self.guarded(now, pending.account.clone(), |account, _| {
            self.learn(&lookup, &pending.realm, account)
        });
        pending.lookup = lookup;
        self.with_schedule(|schedule| {
            schedule.add(pending.not_before.max(now), Task::Resume(pending))
        });
    }

    fn learn(&self, lookup: &Lookup, realm: &Realm, account: &mut AccountLock) {
        for answer in &lookup.answers {
            let source = Source::Lookup { assumed: lookup.assumed };
            let provenance = Provenance { at: answer.asked, realm, source, is_change: false };
            if let Some(reply) = ApiReply::parse(&answer.json) {
                account.lock().learn(reply, &provenance, answer.asked, &self.resources);
            }
        }
    }
}
