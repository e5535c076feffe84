//! Counts of findings by stream, consumer and client, within caps that Prometheus can live with.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ahash::AHashMap;

use super::text::escape;
use crate::analyzer::{Diagnosis, OVERFLOW, Severity};
use crate::memory::{Lease, Memory, limits};
use crate::time::Time;
use crate::track::base::login::shortened;
use crate::wire::secret::masked;

pub const LABELS: [&str; 8] =
    ["rule", "cause", "severity", "account", "account_name", "stream", "consumer", "client"];
/// Of each detail, so that one cause leaves room for the others.
const MOST_PER_CAUSE: usize = 200;
/// A series that has not grown for this long gives up its place when one is wanted.
const IDLE: Duration = Duration::from_mins(15);
const SWEEP_INTERVAL: Duration = Duration::from_mins(1);

/// The values of [`LABELS`], masked and escaped.
pub type Labels = Arc<[String; LABELS.len()]>;
type Cause = (&'static str, Cow<'static, str>, Severity);

/// How much a series names. A finding goes to the first that has room.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Detail {
    Client,
    Stream,
    Cause,
}

pub struct ByObject {
    /// By a keyed hash of the names as they came, so that a count copies no text.
    series: AHashMap<u64, Series>,
    taken: AHashMap<(Cause, Detail), usize>,
    /// By detail.
    totals: [usize; 3],
    next_sweep: Time,
    lease: Lease,
}

struct Series {
    labels: Labels,
    place: (Cause, Detail),
    count: u64,
    latest: Time,
}

impl ByObject {
    pub fn new(memory: &Memory) -> Self {
        Self {
            series: AHashMap::new(),
            taken: AHashMap::new(),
            totals: [0; 3],
            next_sweep: Time::MIN,
            lease: memory.lease(&limits::DIAGNOSIS_SERIES),
        }
    }

    pub fn count(&mut self, diagnosis: &Diagnosis) {
        let Diagnosis { time: now, rule, finding, count, .. } = diagnosis;
        let fact = |key| finding.text_fact(key);
        let client = finding.client.as_deref();
        // An alert for a request without a reply should reach whoever sat on it.
        let responder = fact("responder").filter(|_| *rule == "request-unanswered");
        let names = [
            client.and_then(|it| it.account.as_deref()),
            client.and_then(|it| it.account_name.as_deref()),
            fact("stream").or_else(|| fact("channel")),
            fact("consumer"),
            responder.or(client.map(|it| it.name.as_deref().unwrap_or("(unnamed)"))),
        ];
        let cause = (*rule, finding.cause.clone(), finding.severity);
        for (detail, kept) in [(Detail::Client, 5), (Detail::Stream, 3), (Detail::Cause, 0)] {
            let mut names = names.map(Option::unwrap_or_default);
            names[kept..].fill(OVERFLOW);
            let key = self.series.hasher().hash_one((&cause, names));
            if !self.series.contains_key(&key) {
                self.open(*now, key, (cause.clone(), detail), names);
            }
            if let Some(series) = self.series.get_mut(&key) {
                (series.count, series.latest) = (series.count + count, series.latest.max(*now));
                return;
            }
        }
    }

    /// Names that differ only in a secret are one row.
    pub fn rows(&self) -> BTreeMap<Labels, u64> {
        let mut rows = BTreeMap::new();
        for series in self.series.values() {
            *rows.entry(Arc::clone(&series.labels)).or_default() += series.count;
        }
        rows
    }

    fn open(&mut self, now: Time, key: u64, place: (Cause, Detail), names: [&str; 5]) {
        if self.try_to_open(now, key, &place, names).is_none() && now >= self.next_sweep {
            self.sweep(now);
            self.try_to_open(now, key, &place, names);
        }
    }

    fn try_to_open(
        &mut self,
        now: Time,
        key: u64,
        place: &(Cause, Detail),
        names: [&str; 5],
    ) -> Option<()> {
        let ((rule, cause, severity), detail) = place;
        let total = &mut self.totals[*detail as usize];
        let taken = self.taken.get(place).copied().unwrap_or_default();
        (*total < limits::DIAGNOSIS_SERIES.capacity && taken < MOST_PER_CAUSE).then_some(())?;
        let [account, account_name, stream, consumer, client] =
            names.map(|name| escape(&shortened(&masked(name))));
        let (rule, cause, severity) = ((*rule).into(), escape(cause), severity.to_string());
        let labels = [rule, cause, severity, account, account_name, stream, consumer, client];
        let labels = Arc::new(labels);
        // The few that name nothing are not paid for, so that no finding goes uncounted.
        (*detail == Detail::Cause || self.lease.take(weight(&labels))).then_some(())?;
        *total += 1;
        self.taken.insert(place.clone(), taken + 1);
        self.series.insert(key, Series { labels, place: place.clone(), count: 0, latest: now });
        Some(())
    }

    fn sweep(&mut self, now: Time) {
        self.next_sweep = now + SWEEP_INTERVAL;
        for (_, Series { labels, place, .. }) in
            self.series.extract_if(|_, series| now - series.latest >= IDLE)
        {
            self.totals[place.1 as usize] -= 1;
            if place.1 != Detail::Cause {
                self.lease.give_back(weight(&labels));
            }
            self.taken.entry(place).and_modify(|taken| *taken -= 1);
        }
        self.taken.retain(|_, taken| *taken > 0);
    }
}

fn weight(labels: &Labels) -> usize {
    let texts = labels.iter().map(|label| size_of::<String>() + label.len());
    2 * size_of::<(u64, Series)>() + texts.sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analyzer::Finding;

    fn count(counts: &mut ByObject, minute: u64, cause: &'static str, names: [&str; 2]) {
        let finding = Finding::error(cause, "").fact("stream", names[0]).fact("consumer", names[1]);
        counts.count(&Diagnosis::new(Time::MIN + Duration::from_mins(minute), "rule", finding));
    }

    fn total(counts: &ByObject, names: [&str; 2]) -> u64 {
        counts.rows().iter().filter(|(labels, _)| labels[5..7] == names).map(|(_, n)| n).sum()
    }

    #[test]
    fn generated_names_leave_the_stream_and_other_causes_their_place_and_then_give_up_theirs() {
        let counts = &mut ByObject::new(&Memory::default());
        (0..5000).for_each(|n| count(counts, 0, "churn", ["JOBS", &format!("c{n}")]));
        count(counts, 1, "churn", ["MAIL", "sender"]);
        count(counts, 1, "rare", ["MAIL", "audit"]);
        let found = [["JOBS", OVERFLOW], ["MAIL", OVERFLOW], ["MAIL", "audit"]];
        assert_eq!(found.map(|names| total(counts, names)), [4800, 1, 1]);

        count(counts, 10, "churn", ["JOBS", "c7"]);
        count(counts, 16, "churn", ["MAIL", "sender"]);
        let found = [["MAIL", "sender"], ["JOBS", "c7"], ["JOBS", "c8"]];
        assert_eq!(found.map(|names| total(counts, names)), [1, 2, 0]);
    }

    #[test]
    fn an_unanswered_request_counts_for_its_responder() {
        let mut counts = ByObject::new(&Memory::default());
        let finding = Finding::warning("responder-silent", "").fact("responder", "stock");
        counts.count(&Diagnosis::new(Time::MIN, "request-unanswered", finding));
        assert_eq!(Vec::from_iter(counts.rows().keys().map(|labels| &*labels[7])), ["stock"]);
    }

    #[test]
    fn names_that_differ_in_a_secret_are_one_row_without_it() {
        let counts = &mut ByObject::new(&Memory::default());
        ["password=a", "password=b"].iter().for_each(|name| count(counts, 0, "a", ["S", name]));
        assert_eq!((counts.rows().len(), total(counts, ["S", "password=***"])), (1, 2));
    }

    #[test]
    fn every_finding_is_counted_within_the_caps() {
        for memory in [Memory::default(), Memory::new(0)] {
            let counts = &mut ByObject::new(&memory);
            for cause in ["a", "b", "c", "d", "e", "f", "g"] {
                (0..500).for_each(|n| count(counts, 0, cause, [&format!("S{n}"), ""]));
            }
            assert_eq!(counts.rows().values().sum::<u64>(), 3500);
            assert!(counts.rows().len() <= 2007);
        }
    }
}
