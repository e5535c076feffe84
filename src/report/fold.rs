//! Folds repeats into counts, on two levels.
//!
//! An *object* (a stream, a consumer, a client) gets its first few findings of a cause in full.
//! A *cause* has an allowance of full findings over all objects, so that a fault which touches
//! thousands of them is a few lines too. Nothing is lost: the counts of all lines add up.
//! An incident's symptoms get one finding for each cause, whatever their objects.
//!
//! Only the times that are handed in matter, so a recording folds as the live run did.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use hashlink::LinkedHashMap;
use serde::Serialize;
use serde_json::Value;

use crate::analyzer::{Diagnosis, Finding, Severity};
use crate::time::{Time, earliest};

const FULL_PER_OBJECT: u32 = 5;
const FULL_PER_CAUSE: u32 = 20;
/// How long a cause takes to earn one more full finding.
const REFILL: Duration = Duration::from_secs(60);
const FIRST_INTERVAL: Duration = Duration::from_secs(10);
/// After this long without a repeat, the next one is printed in full again.
const QUIET: Duration = Duration::from_secs(3600);
const MAX_OBJECTS_PER_CAUSE: usize = 32;
const MAX_CAUSES: usize = 512;

/// What is printed: a finding in full, or the latest of `count` repeats.
#[derive(Debug, Serialize)]
pub struct Line {
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folded: Option<Folded>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Folded {
    /// The time of the first repeat that the line counts.
    pub since: Time,
    /// Whether the repeats are about more than one object.
    pub several_objects: bool,
}

/// A rule, a cause, a severity, and the incident that it is a symptom of.
type Kind = (&'static str, Cow<'static, str>, Severity, Option<u64>);

#[derive(Default)]
pub struct Deduplicator {
    causes: LinkedHashMap<Kind, CauseRepeats>,
    /// Nothing is due before this.
    next_due: Option<Time>,
}

impl Deduplicator {
    pub fn add(&mut self, diagnosis: Diagnosis, print: &mut impl FnMut(Line)) {
        let now = diagnosis.time;
        self.release_due(now, print);
        if let Some(incident) = diagnosis.ends_incident() {
            // Its symptoms are counted before it is said to be over.
            let symptoms = self.causes.iter_mut().filter(|((.., of), _)| *of == Some(incident));
            symptoms
                .flat_map(|(_, cause)| cause.counters())
                .filter_map(Repeats::release)
                .for_each(&mut *print);
        }
        let Finding { cause, severity, .. } = &diagnosis.finding;
        let key = (diagnosis.rule, cause.clone(), *severity, diagnosis.symptom_of());
        let cause = self.causes.entry(key).or_insert_with(CauseRepeats::default);
        let due = cause.add(diagnosis, print);
        self.next_due = earliest([self.next_due, due]);
        if self.causes.len() > MAX_CAUSES
            && let Some((_, mut oldest)) = self.causes.pop_front()
        {
            oldest.counters().filter_map(Repeats::release).for_each(print);
        }
    }

    pub fn release_due(&mut self, now: Time, print: &mut impl FnMut(Line)) {
        if self.next_due.is_none_or(|due| due > now) {
            return;
        }
        let mut lines = Vec::new();
        self.next_due = None;
        for repeats in self.causes.values_mut().flat_map(CauseRepeats::counters) {
            if repeats.due().is_some_and(|due| due <= now) {
                lines.extend(repeats.release());
            }
            self.next_due = earliest([self.next_due, repeats.due()]);
        }
        lines.sort_by_key(|line| line.diagnosis.time);
        lines.into_iter().for_each(print);
    }
}

#[derive(Default)]
struct CauseRepeats {
    /// When the allowance of full findings will be whole again.
    refilled: Time,
    objects: BTreeMap<String, Repeats>,
    /// One count for all objects that came when the allowance was spent or `objects` was full.
    other_objects: Repeats,
}

impl CauseRepeats {
    /// Prints the finding, or holds it and says when its count is due.
    fn add(&mut self, mut diagnosis: Diagnosis, print: &mut impl FnMut(Line)) -> Option<Time> {
        let now = diagnosis.time;
        let object = object_of(&diagnosis.finding);
        let mut allowed = self.refilled - now <= REFILL * (FULL_PER_CAUSE - 1);
        if allowed {
            self.objects.retain(|_, repeats| !repeats.is_over(now));
        }
        let is_symptom = diagnosis.symptom_of().is_some();
        let repeats = if is_symptom {
            &mut self.other_objects
        } else if self.objects.contains_key(&object)
            || (allowed && self.objects.len() < MAX_OBJECTS_PER_CAUSE)
        {
            self.objects.entry(object.clone()).or_default()
        } else {
            &mut self.other_objects
        };
        if repeats.is_over(now) {
            *repeats = Repeats::default();
        }
        repeats.latest = repeats.latest.max(now);
        allowed &= repeats.in_full < if is_symptom { 1 } else { FULL_PER_OBJECT }
            && repeats.held.is_none();
        if !allowed {
            repeats.hold(diagnosis, object);
            return repeats.due();
        }
        repeats.in_full += 1;
        self.refilled = self.refilled.max(now) + REFILL;
        if diagnosis.count == 1 {
            print(Line { diagnosis, folded: None });
            return None;
        }
        // It stands for several, and a line in full is one finding.
        let mut rest = diagnosis.clone();
        (diagnosis.count, rest.count) = (1, rest.count - 1);
        print(Line { diagnosis, folded: None });
        repeats.hold(rest, object);
        repeats.due()
    }

    fn counters(&mut self) -> impl Iterator<Item = &mut Repeats> {
        self.objects.values_mut().chain([&mut self.other_objects])
    }
}

#[derive(Default)]
struct Repeats {
    in_full: u32,
    counts_printed: u32,
    latest: Time,
    held: Option<Box<Held>>,
}

struct Held {
    latest: Diagnosis,
    object: String,
    folded: Folded,
}

impl Repeats {
    fn hold(&mut self, mut latest: Diagnosis, object: String) {
        let mut folded = Folded { since: latest.time, several_objects: false };
        if let Some(held) = self.held.take() {
            latest.count += held.latest.count;
            folded = held.folded;
            folded.several_objects |= held.object != object;
        }
        self.held = Some(Box::new(Held { latest, object, folded }));
    }

    fn due(&self) -> Option<Time> {
        let interval = FIRST_INTERVAL.saturating_mul(10_u32.saturating_pow(self.counts_printed));
        self.held.as_ref().map(|held| (held.folded.since + interval).min(self.latest + QUIET))
    }

    fn release(&mut self) -> Option<Line> {
        let held = self.held.take()?;
        self.counts_printed += 1;
        Some(Line { diagnosis: held.latest, folded: Some(held.folded) })
    }

    fn is_over(&self, now: Time) -> bool {
        self.held.is_none() && now - self.latest >= QUIET
    }
}

/// What a finding is about. A client that reconnects stays the same object.
fn object_of(finding: &Finding) -> String {
    let client = finding.client.as_deref();
    let account = client.and_then(|client| client.account.as_deref()).unwrap_or_default();
    let account = format!("{:?} {account}", client.and_then(|client| client.system));
    let fact = |key| finding.facts.get(key).and_then(Value::as_str).unwrap_or_default();
    match (&finding.object, fact("stream"), fact("consumer"), client) {
        (Some(object), ..) => format!("{account} {object}"),
        (None, "", "", Some(client)) => {
            format!("{account} {} {}", client.address.ip(), client.name.as_deref().unwrap_or(""))
        }
        (None, stream, consumer, _) => format!("{account} {stream} {consumer}"),
    }
}
