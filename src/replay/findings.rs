//! Diagnoses in a form in which those of a capture and of its replay can be compared.

use ahash::AHashMap;
use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use serde_json::Value;

use super::playback::Aliases;
use super::setup::{AccountId, Plan};
use crate::analyzer::{Diagnosis, Severity, Sink};
use crate::rules::action::{Action, Safety};

/// Further diagnoses are left out. A storm of the same one counts once.
const MOST_DIAGNOSES: usize = 10_000;

/// Keeps an analyzer's diagnoses. One that is told again replaces what was told before.
#[derive(Default)]
pub struct Diagnoses(Mutex<Vec<Diagnosis>>);

impl Sink for Diagnoses {
    fn diagnosis(&self, diagnosis: Diagnosis) {
        let (mut all, id) = (self.0.lock(), &diagnosis.finding.finding_id);
        let told =
            id.as_ref().and_then(|_| all.iter().rposition(|it| it.finding.finding_id == *id));
        match told {
            Some(told) => all[told] = diagnosis,
            None if all.len() < MOST_DIAGNOSES => all.push(diagnosis),
            None => {}
        }
    }

    fn folds_repeats(&self) -> bool {
        true
    }
}

/// What a finding is about, by the capture's names.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Object {
    pub account: AccountId,
    pub stream: Option<String>,
    pub consumer: Option<String>,
    /// Only where there is no stream. A subscription's goes first, since the subject beside it is
    /// just an example.
    pub subject: Option<String>,
}

/// The diagnoses of one rule and cause about one object.
pub struct Fault {
    pub object: Object,
    /// The first of the most severe.
    pub diagnosis: Diagnosis,
    /// Its first safe action, with the highest value that any repeat asks for.
    pub action: Option<Action>,
}

impl Object {
    /// What one finding names and the other does not, they do not disagree on.
    pub fn may_be(&self, other: &Self) -> bool {
        let agree = |a: &Option<_>, b: &Option<_>| a.is_none() || b.is_none() || a == b;
        self.account == other.account
            && agree(&self.stream, &other.stream)
            && agree(&self.consumer, &other.consumer)
            && agree(&self.subject, &other.subject)
    }
}

impl Fault {
    pub fn id(&self) -> String {
        format!("{}/{}", self.diagnosis.rule, self.diagnosis.finding.cause)
    }

    pub fn is_problem(&self) -> bool {
        self.diagnosis.finding.severity > Severity::Info
    }

    pub fn has_rule_of(&self, other: &Self) -> bool {
        self.diagnosis.rule == other.diagnosis.rule && self.object.may_be(&other.object)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.has_rule_of(other) && self.diagnosis.finding.cause == other.diagnosis.finding.cause
    }
}

/// Takes in another action on the same object. Of two numbers for one setting, the higher meets both.
pub fn merge(action: &mut Action, other: &Action) {
    for (field, value) in &other.set {
        let own = action.set.entry(field).or_insert_with(|| value.clone());
        if own.as_u64().zip(value.as_u64()).is_some_and(|(own, other)| own < other) {
            *own = value.clone();
            action.command.clone_from(&other.command);
        }
    }
}

pub fn is_on_same_object(one: &Action, other: &Action) -> bool {
    (one.kind, &one.stream, &one.consumer) == (other.kind, &other.stream, &other.consumer)
}

impl Diagnoses {
    /// `aliases` lead back to the capture's names.
    pub fn faults(&self, plan: &Plan, aliases: &Aliases) -> Vec<Fault> {
        let connections = plan.script.connections.iter().zip(&plan.roles);
        let accounts =
            AHashMap::from_iter(connections.map(|(it, role)| (it.opened.id, role.account)));
        let mut faults = LinkedHashMap::<_, Fault>::new();
        for diagnosis in self.0.lock().drain(..) {
            let finding = &diagnosis.finding;
            let fact = |key| finding.facts.get(key).and_then(Value::as_str);
            let stream = fact("stream").or(fact("channel"));
            let connection = finding.client.as_ref().map(|client| client.connection);
            let object = Object {
                account: connection.and_then(|it| accounts.get(&it)).copied().unwrap_or_default(),
                stream: stream.map(Into::into),
                consumer: fact("consumer").map(|name| aliases.recorded_name(name).into()),
                subject: fact("subscription")
                    .or(fact("subject"))
                    .filter(|_| stream.is_none())
                    .map(Into::into),
            };
            let action = finding.actions.iter().find(|it| it.safety == Safety::Safe).cloned();
            let key = (diagnosis.rule, finding.cause.clone(), object.clone());
            let Some(fault) = faults.get_mut(&key) else {
                faults.insert(key, Fault { object, diagnosis, action });
                continue;
            };
            match (&mut fault.action, action) {
                (Some(own), Some(other)) if is_on_same_object(own, &other) => merge(own, &other),
                (own @ None, other) => *own = other,
                _ => {}
            }
            let count = fault.diagnosis.count + diagnosis.count;
            if finding.severity > fault.diagnosis.finding.severity {
                fault.diagnosis = diagnosis;
            }
            fault.diagnosis.count = count;
        }
        let mut faults = Vec::from_iter(faults.into_iter().map(|(_, fault)| fault));
        faults.sort_by_key(|fault| fault.diagnosis.time);
        faults
    }
}
