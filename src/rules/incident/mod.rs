//! When a server is at fault.

mod cause;
mod faults;
mod outcome;
#[cfg(test)]
mod tests;

use self::cause::Cause;
pub use self::outcome::{IncidentSummary, summarise};
use super::context::Context;
use super::finding::Finding;
use super::{Claim, Rule};
use crate::track::event::Event;
use crate::track::servers::event::Change;

pub const RULES: &[&Rule] = &[&RULE];

pub static RULE: Rule = Rule {
    id: "server-incident",
    about: "A server died, froze, restarted or lost its state, and clients were affected",
    page: "An incident is told as one line for each fault and one for the recovery, all with the same `incident` number. \
What clients suffer meanwhile keeps its own rule and cause, gets that number too, and is only `info`. A mistake of \
the client's own is still reported in full.

It takes a client that was affected, so a server that a test stops when it is done is no incident. \
[Incidents](incidents.md) lists the signs, and what the wire cannot tell.",
    causes: Cause::DOCS,
    check,
};

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Server(event) = event else { return Claim::Pass };
    let finding = match &event.change {
        Change::Fault(fault) => faults::finding(fault, event.at),
        Change::Recovered(report) => outcome::recovered(report, event.at),
    };
    let object = format!("{} {}", event.incident, finding.summary);
    cx.report(Finding { incident: Some(event.incident), ..finding.about(object) });
    Claim::Mine
}

pub fn is_recovery(finding: &Finding) -> bool {
    finding.has_cause(Cause::Recovered)
}
