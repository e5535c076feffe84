//! Replays a capture as often as the question takes, and gives each finding its verdict.

use std::time::Duration;

use anyhow::Result;
use indicatif::ProgressBar;

use super::findings::Fault;
use super::playback::Variation;
use super::proof;
use super::report::{FixVerdict, Outcome, Report, Verdict, shown};
use super::reproduction::why_not;
use super::script::Protocol;
use super::trial::{Harness, Trial};
use crate::prose::counted;
use crate::time::spoken;

/// A replay that falls behind by more than this, and by more than a tenth, has other timing.
const NOTABLE_LAG: Duration = Duration::from_secs(1);

pub struct Question<'a> {
    /// All of the capture's.
    pub faults: &'a [Fault],
    /// Those that get a verdict.
    pub chosen: &'a [&'a Fault],
    pub applies_fixes: bool,
}

/// Also returns the run without fixes.
pub async fn inquire(
    harness: &Harness,
    question: Question<'_>,
    progress: &ProgressBar,
) -> Result<(Report, Trial)> {
    let Question { faults, chosen, applies_fixes } = question;
    let plan = &harness.plan;
    progress.set_message("replaying");
    let before = harness.run(&Variation::default(), &harness.interrupt, progress).await?;

    let fixes =
        proof::fixes_for(chosen.iter().copied().filter(|it| applies_fixes && before.shows(it)));
    let mut after = None;
    if !fixes.is_empty() {
        progress.set_message("replaying with fixes");
        let variation = Variation { fixes, ..Variation::default() };
        after = Some(harness.run(&variation, &harness.interrupt, progress).await?);
    }

    let recorded_version = plan.server.info.as_ref().and_then(|info| info.version.clone());
    let mut report = Report::new(recorded_version, before.played.server_version.clone());
    report.assumptions = plan.assumptions.iter().map(shown).collect();
    report.warnings = warnings(harness, &report, &before).into_iter().map(shown).collect();
    report.new_findings = before.problems_beyond(faults).map(Into::into).collect();
    report.findings = Vec::from_iter(chosen.iter().map(|fault| {
        let reproduced = before.shows(fault);
        let (outcome, why) = match (&fault.action, after.as_ref().filter(|_| reproduced)) {
            (Some(_), Some(after)) => match proof::check(fault, plan, &before, after) {
                Ok(()) => (Outcome::Fixed, None),
                Err(why) => (Outcome::NotFixed, Some(why)),
            },
            (Some(_), None) => (Outcome::NotTried, None),
            (None, _) if fault.diagnosis.finding.actions.is_empty() => {
                (Outcome::NeedsClientChange, None)
            }
            (None, _) => (Outcome::NoSafeAction, None),
        };
        Verdict {
            finding: (*fault).into(),
            reproduced,
            why: (!reproduced).then(|| shown(why_not(fault, plan, &before))),
            fix: applies_fixes.then(|| FixVerdict::new(fault, outcome, why)),
        }
    }));
    Ok((report, before))
}

fn warnings(harness: &Harness, report: &Report, trial: &Trial) -> Vec<String> {
    let (script, played) = (&harness.plan.script, &trial.played);
    let mut warnings = Vec::new();
    if let (Some(recorded), Some(live)) = (&report.recorded_version, &report.server_version)
        && recorded != live
    {
        warnings.push(format!(
            "the capture is of nats-server {recorded} and the replay ran on {live}, which may \
             behave differently; NATS_SERVER names another"
        ));
    }
    warnings.extend(
        played.failures.iter().map(|failure| format!("the set-up is incomplete: {failure}")),
    );
    if !harness.destination.is_scratch() && harness.plan.server.accounts.len() > 1 {
        let accounts = harness.plan.server.accounts.len();
        warnings.push(format!("the capture's {accounts} accounts are all one on --server"));
    }
    let is_unplayed = |protocol, from_start| {
        protocol == Protocol::Mqtt
            && !(from_start
                && harness.destination.is_scratch()
                && harness.plan.server.has_jetstream())
    };
    let connections = script.connections.iter();
    if let count @ 1.. =
        connections.filter(|it| is_unplayed(it.protocol, it.opened.from_start)).count()
    {
        let count = counted(count as u64, "MQTT connection");
        warnings.push(format!("left out {count}: MQTT needs a scratch server, and its CONNECT"));
    }
    let longest = harness.limits.longest_pause;
    if script.steps.windows(2).any(|pair| pair[1].time - pair[0].time > longest) {
        warnings.push(format!("pauses were cut to {}, which --max-pause sets", spoken(longest)));
    }
    if played.lag > NOTABLE_LAG.max((script.end - script.start()) / 10) {
        warnings.push(format!("the replay fell {} behind the capture's pace", spoken(played.lag)));
    }
    warnings
}
