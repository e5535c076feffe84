//! An incident as a whole: what it did, and whether it is over.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Map, Value};

use super::cause::Cause;
use super::faults::brief;
use crate::prose::{counted, listed, sampled};
use crate::rules::finding::{Confidence, Detail, Finding};
use crate::time::{Time, millis, spoken};
use crate::track::servers::event::{Comeback, Effects, Fault, Report};
use crate::track::servers::symptom::Target;

/// An entry of the closing summary.
#[derive(Clone, Debug, Serialize)]
pub struct IncidentSummary {
    pub incident: u64,
    pub began: Time,
    /// Absent unless it is over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Time>,
    pub summary: String,
    /// Those of a `recovered` line.
    pub facts: Map<String, Value>,
}

pub fn summarise(report: &Report) -> IncidentSummary {
    let Report { incident, began, ended, away, failing, effects, .. } = report;
    let lacking = [
        (!away.is_empty()).then(|| format!("{} not seen to be back", sampled(away))),
        (!failing.is_empty()).then(|| format!("{} not seen to work again", sampled(failing))),
    ];
    let lacking = lacking.into_iter().filter(|_| ended.is_none());
    let parts = [Some(brief(&report.faults)), harm(effects)].into_iter().chain(lacking);
    let summary = Vec::from_iter(parts.flatten()).join("; ");
    let facts = Finding::info(Cause::Recovered, "").and(effect_facts(effects)).facts;
    IncidentSummary { incident: *incident, began: *began, ended: *ended, summary, facts }
}

pub fn recovered(report: &Report, ended: Time) -> Finding {
    let Report { began, away, failing, effects, .. } = report;
    let length = ended - *began;
    let when =
        if length.is_zero() { "at once".into() } else { format!("after {}", spoken(length)) };
    let summary = match away.is_empty() {
        true => format!("recovered {when}: {}", brief(&report.faults)),
        false => format!(
            "clients recovered {when}: {}; {} may still be away",
            brief(&report.faults),
            sampled(away)
        ),
    };
    let finding = Finding::info(Cause::Recovered, summary).fact("duration_ms", millis(length));
    let finding = report.comebacks.iter().fold(finding, |finding, (server, how, at)| {
        let how = match how {
            Comeback::Listed => "was in connect_urls again",
            Comeback::Announced => "is taken to be back, for the cluster announced another change",
            Comeback::NewRun => "was back, as a new process",
            Comeback::SameRun => "spoke again, as the same process",
        };
        finding.seen(*at, format!("{server} {how}"))
    });
    let has_lost_state = report.faults.iter().any(|it| matches!(it, Fault::StateLost { .. }));
    let is_clustered = report.comebacks.iter().any(|(server, ..)| server.info.cluster.is_some());
    finding
        .and(effect_facts(effects))
        .with(harm(effects), Finding::note)
        .with(effects.period, |finding, (first, last)| {
            let (targets, first, last) = (sampled(&effects.targets), first.of_day(), last.of_day());
            finding.note(format!("from {first} to {last}, those were for {targets}"))
        })
        .when(!effects.clients.is_empty(), |finding| {
            finding.note(format!("it affected {}", sampled(&effects.clients)))
        })
        .when(!away.is_empty(), |finding| {
            finding.at_most(Confidence::Likely).note("no client is on it, and connect_urls has not shown it to be back")
        })
        .when(!failing.is_empty(), |finding| {
            finding.at_most(Confidence::Likely).note(format!("not tried again: {}", sampled(failing)))
        })
        .when(report.comebacks.iter().any(|(_, how, _)| *how == Comeback::Announced), |finding| finding.at_most(Confidence::Likely))
.when(has_lost_state, |finding| finding.note("what the streams had held is still lost"))
        .when(effects.in_doubt > 0, |finding| {
            finding.fix("what got no answer may have taken effect; publish it again with the same Nats-Msg-Id, so that nothing is stored twice")
        })
        .when(is_clustered || !away.is_empty(), |finding| {
            finding.fix("check that every node is up, and every stream's replicas are current")
        })
}

fn harm(Effects { disconnected, failed, in_doubt, .. }: &Effects) -> Option<String> {
    let counts = [
        (*disconnected, "connection", "dropped"),
        (*failed, "operation", "failed"),
        (*in_doubt, "operation", "left in doubt"),
    ];
    let counts = counts.into_iter().filter(|(count, ..)| *count > 0);
    let harm = listed(counts.map(|(count, noun, how)| format!("{} {how}", counted(count, noun))));
    (!harm.is_empty()).then_some(harm)
}

fn effect_facts(effects: &Effects) -> impl Detail {
    let streams = BTreeSet::from_iter(effects.targets.iter().filter_map(Target::stream));
    let consumers = Vec::from_iter(effects.targets.iter().filter_map(|target| match target {
        Target::Consumer { stream, name } => Some(format!("{stream} > {name}")),
        _ => None,
    }));
    move |finding| {
        finding
            .fact("disconnected", effects.disconnected)
            .fact("failed", effects.failed)
            .fact("in_doubt", effects.in_doubt)
            .fact("clients", &effects.clients)
            .fact("streams", streams)
            .fact("consumers", consumers)
    }
}
