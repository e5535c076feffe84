//! Findings that are held back, until the line that counts them is due.

use std::time::Duration;

use super::members::Members;
use super::scope::Keys;
use crate::analyzer::Diagnosis;
use crate::memory::Memory;
use crate::report::line::{Folded, Line};
use crate::time::Time;

const FIRST_INTERVAL: Duration = Duration::from_secs(10);
/// The longest that a first finding waits to be named, however long the intervals have grown.
const LONGEST_UNNAMED: Duration = Duration::from_secs(60);
/// After this long without a repeat, the next one is printed in full again.
pub const QUIET: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Counter {
    counts_printed: u32,
    latest: Option<Time>,
    held: Option<Box<Held>>,
}

struct Held {
    latest: Diagnosis,
    since: Time,
    due: Time,
    /// Of the first finding.
    object: u64,
    several_objects: bool,
    several_clients: bool,
    members: Members,
}

impl Counter {
    pub fn touch(&mut self, now: Time) {
        if self.is_idle(now) {
            *self = Self::default();
        }
        self.latest = self.latest.max(Some(now));
    }

    pub fn hold(&mut self, mut diagnosis: Diagnosis, keys: Keys, is_first: bool, memory: &Memory) {
        let now = diagnosis.time;
        let held = match &mut self.held {
            Some(held) => {
                held.members.add(&diagnosis, keys);
                held.several_objects |= held.object != keys.object;
                held.several_clients |= !have_one_client(&held.latest, &diagnosis);
                diagnosis.count += held.latest.count;
                held.latest = diagnosis;
                held
            }
            None => {
                let mut members = Members::new(memory);
                members.add(&diagnosis, keys);
                let tenfold = 10_u32.saturating_pow(self.counts_printed);
                self.held.insert(Box::new(Held {
                    latest: diagnosis,
                    since: now,
                    due: now + FIRST_INTERVAL.saturating_mul(tenfold),
                    object: keys.object,
                    several_objects: false,
                    several_clients: false,
                    members,
                }))
            }
        };
        if is_first {
            held.due = held.due.min(now + LONGEST_UNNAMED);
        }
    }

    pub fn due(&self) -> Option<Time> {
        Some(self.held.as_ref()?.due.min(self.latest? + QUIET))
    }

    pub fn release(&mut self) -> Option<Line> {
        let line = self.line()?;
        self.held = None;
        self.counts_printed += 1;
        Some(line)
    }

    /// What it holds, as it would be printed now.
    pub fn line(&self) -> Option<Line> {
        let held = self.held.as_ref()?;
        let mut diagnosis = held.latest.clone();
        if held.several_clients {
            // The count is not its own.
            diagnosis.finding.client = None;
        }
        let (members, unlisted) = held.members.list();
        let folded =
            Folded { since: held.since, several_objects: held.several_objects, members, unlisted };
        Some(Line { diagnosis, folded: Some(folded) })
    }

    pub fn is_holding(&self) -> bool {
        self.held.is_some()
    }

    pub fn is_idle(&self, now: Time) -> bool {
        !self.is_holding() && self.latest.is_none_or(|latest| now - latest >= QUIET)
    }
}

/// Without a name, only the connection shows that two clients are one.
fn have_one_client(one: &Diagnosis, other: &Diagnosis) -> bool {
    match (&one.finding.client, &other.finding.client) {
        (Some(one), Some(other)) => {
            one.connection == other.connection
                || (one.name.is_some()
                    && (&one.name, one.address.ip(), &one.account, &one.user)
                        == (&other.name, other.address.ip(), &other.account, &other.user))
        }
        (one, other) => one.is_none() && other.is_none(),
    }
}
