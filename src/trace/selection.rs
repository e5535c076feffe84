//! Which operations, and which diagnoses among them, a trace shows.

use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp, civil};

use super::operation::Operation;
use super::related::Related;
use crate::analyzer::{Client, Diagnosis, Finding, Severity};
use crate::time::Time;
use crate::wire::subject;

/// All of its conditions must hold.
#[derive(Clone, Default)]
pub struct Selection {
    pub subject: Option<String>,
    /// A name, an IP address, an address with its port, or `#` and a connection's number.
    pub client: Option<String>,
    pub stream: Option<String>,
    pub since: Option<Moment>,
    pub until: Option<Moment>,
    pub errors_only: bool,
    /// The time of the first record, from which a [`Moment`] may count. Clones share it.
    pub start: Arc<OnceLock<Time>>,
}

impl Selection {
    pub(super) fn takes(&self, operation: &Operation) -> bool {
        // Without these, a selection could look complete when it is not.
        let is_blind_spot = matches!(operation.op, "gap" | "unreadable");
        let is_on_topic = self.takes_subject_of(operation)
            && self.takes_stream(operation.stream.as_deref())
            && (!self.errors_only || operation.error.is_some());
        (is_on_topic || is_blind_spot)
            && self.takes_time(operation.time)
            && self.takes_client(Some(&operation.client))
    }

    pub(super) fn takes_subject_of(&self, operation: &Operation) -> bool {
        let asked = operation.answers.as_ref().and_then(|answers| answers.subject.as_deref());
        let mut subjects = operation.subject.as_deref().into_iter().chain(asked);
        self.takes_any_subject() || subjects.any(|it| self.takes_subject(it))
    }

    pub fn takes_diagnosis(&self, diagnosis: &Diagnosis, related: &Related) -> bool {
        let finding = &diagnosis.finding;
        let is_error = finding.severity == Severity::Error || finding.server_error.is_some();
        (self.takes_any_subject() || self.is_named_by(finding) || related.includes(diagnosis))
            && self.takes_stream(finding.text_fact("stream"))
            && (!self.errors_only || is_error)
            && self.takes_time(diagnosis.time)
            && self.takes_client(finding.client.as_deref())
    }

    /// Whether the facts name a selected subject. That of `subject` may itself be a pattern.
    fn is_named_by(&self, finding: &Finding) -> bool {
        const KEYS: [&str; 6] =
            ["subject", "checked_subject", "subscription", "filter", "channel", "topic"];
        let fact = |key| finding.text_fact(key);
        let key =
            fact("bucket").zip(fact("key")).map(|(bucket, key)| format!("$KV.{bucket}.{key}"));
        let overlaps = |(own, its): (&str, &str)| subject::overlap(own.as_bytes(), its.as_bytes());
        KEYS.into_iter().filter_map(fact).chain(key.as_deref()).any(|it| self.takes_subject(it))
            || self.subject.as_deref().zip(fact("subject")).is_some_and(overlaps)
    }

    /// `>` also stands for the operations that have no subject.
    pub fn takes_any_subject(&self) -> bool {
        self.subject.as_ref().is_none_or(|pattern| pattern == ">")
    }

    /// The server turns the slashes of an MQTT topic into dots.
    fn takes_subject(&self, name: &str) -> bool {
        self.subject.as_ref().is_none_or(|pattern| {
            let matches = |name: &str| subject::matches(pattern.as_bytes(), name.as_bytes());
            matches(name) || (name.contains('/') && matches(&name.replace('/', ".")))
        })
    }

    fn takes_stream(&self, stream: Option<&str>) -> bool {
        self.stream.is_none() || self.stream.as_deref() == stream
    }

    fn takes_client(&self, client: Option<&Client>) -> bool {
        let Some(wanted) = &self.client else { return true };
        client.is_some_and(|client| {
            client.name.as_ref() == Some(wanted)
                || wanted.parse() == Ok(client.address)
                || wanted.parse() == Ok(client.address.ip())
                || wanted.strip_prefix('#').is_some_and(|it| it.parse() == Ok(client.connection))
        })
    }

    fn takes_time(&self, time: Time) -> bool {
        let start = self.start.get().copied().unwrap_or(time);
        self.since.is_none_or(|since| since.given(start) <= time)
            && self.until.is_none_or(|until| time <= until.given(start))
    }
}

/// A point in a capture, as a user names it.
#[derive(Clone, Copy, Debug)]
pub enum Moment {
    At(Time),
    /// Since midnight, in UTC.
    OfDay(Duration),
    AfterStart(Duration),
}

impl Moment {
    pub(super) fn given(self, start: Time) -> Time {
        const DAY: Duration = Duration::from_secs(24 * 3600);
        match self {
            Self::At(time) => time,
            Self::AfterStart(offset) => start + offset,
            Self::OfDay(offset) => {
                let days = (start - Time::default()).as_secs() / DAY.as_secs();
                let time = Time::default() + Duration::from_secs(days * DAY.as_secs()) + offset;
                // 00:05 in a capture that starts at 23:50 is tomorrow's.
                if start - time > DAY / 2 { time + DAY } else { time }
            }
        }
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let in_utc = || format!("{text}Z").parse().ok();
        let at = || {
            let nanos = text.parse::<Timestamp>().ok().or_else(in_utc)?.as_nanosecond();
            Some(Self::At(Time::from_unix_nanos(nanos.try_into().ok()?)))
        };
        let of_day = || {
            let time = text.parse::<civil::Time>().ok().filter(|_| text.contains(':'))?;
            Some(Self::OfDay(time.duration_since(civil::Time::midnight()).unsigned_abs()))
        };
        // Without its sign, `10:00:05` would be a duration too.
        let after_start = || {
            let offset = text.strip_prefix('+')?.parse::<SignedDuration>().ok()?;
            offset.try_into().ok().map(Self::AfterStart)
        };
        after_start().or_else(at).or_else(of_day).ok_or(
            "expected a UTC time such as 10:00:05 or 2026-01-05T10:00:05Z, or a time from the \
             start such as +30s",
        )
    }
}
