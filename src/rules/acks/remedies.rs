//! Fixes for late acks, with the numbers that would have worked.

use std::time::Duration;

use serde_json::json;

use super::observed_consumer::ObservedConsumer;

use crate::rules::finding::{Detail, Finding};
use crate::time::{millis, spoken};

use crate::track::deliveries::model::fit::Explanation;

/// The streaming server's heartbeats give up on a client after this long, by default.
const STAN_FAILOVER: Duration = Duration::from_secs(330);
pub const STAN_HEARTBEATS: &str = "set hb_interval, hb_timeout and hb_fail_count in the streaming server's \
configuration: 1s, 1s and 3 notice a dead client in about 4 s, but also evict one that pauses for that long";

/// Rounds up to a number that a person would configure.
pub fn rounded_up(duration: Duration) -> Duration {
    let seconds = (duration + Duration::from_millis(950)).as_secs().max(1);
    Duration::from_secs(if seconds > 120 { seconds.next_multiple_of(60) } else { seconds })
}

/// How many messages the client works on at once, where that is more than one and was seen to be a limit.
pub fn pool(fit: &Explanation) -> impl Detail + use<> {
    let workers = fit.workers.filter(|_| fit.ahead > 0);
    move |finding: Finding| {
        finding.fact("workers", workers).with(workers.filter(|it| *it > 1), |finding, workers| {
            finding
                .note(format!("the acks fit a client that works on {workers} messages at a time"))
        })
    }
}

impl ObservedConsumer {
    /// Suggests an AckWait of twice what was needed. `lead` begins the sentence.
    pub fn longer_wait(&self, finding: Finding, lead: &str, needed: Duration) -> Finding {
        let wait = rounded_up(needed.saturating_mul(2));
        let finding = finding.fact("suggested_ack_wait_ms", millis(wait));
        let has_backoff = self.terms().is_some_and(|terms| !terms.backoff.is_empty());
        let enough = format!("{} or more", spoken(wait));
        match self.editor.as_ref().map(|editor| editor.wait_at_least(wait)) {
Some(edit) if has_backoff => finding.fix_by(format!("{lead}make each backoff step {enough}, since they take the place of ack_wait: {edit}"), edit),
Some(edit) => finding.fix_by(format!("{lead}raise AckWait to {enough}: {edit}"), edit),
            None => finding.fix(format!("{lead}subscribe with an AckWait of {enough}")).fix(format!(
                "a crashed client's message then waits {}; for quick failover, {STAN_HEARTBEATS}",
                if wait > STAN_FAILOVER { "about 5.5 min" } else { "that long too" }
            )),
        }
    }

    /// For a handler that needs `took` and has `wait`.
    pub fn more_time(&self, finding: Finding, took: Duration, wait: Duration) -> Finding {
        if self.is_stan() {
            let lead = "NATS Streaming has no in-progress ack, so ack when the work is done, and ";
            return self.longer_wait(finding, lead, took);
        }
        let every = spoken(wait / 3);
        let fix = format!("send an in-progress ack (+WPI) every {every} while the handler works");
        self.longer_wait(finding.fix(fix), "or ", took)
    }

    /// For a client that finishes a message after `each`, was handed `held` at once, and has `wait`.
    pub fn smaller_batch(
        &self,
        finding: Finding,
        each: Duration,
        held: u64,
        wait: Duration,
    ) -> Finding {
        let fitting = wait.as_nanos() / each.as_nanos().max(1) / 2;
        let most = u64::try_from(fitting).unwrap_or(u64::MAX).min(held / 2).max(1);
        let busy = spoken(each.saturating_mul(u32::try_from(most).unwrap_or(u32::MAX)));
        let finding = finding
            .fact("suggested_batch", most)
            .note(format!("{most} at a time would take about {busy}"));
        let finding = match &self.editor {
None => finding.fix(format!("subscribe with a MaxInflight of {most} or less")),
Some(_) if self.about.is_pull => finding.fix(format!(
 "pull no more than {most} at a time: the batch of a fetch, or max messages for a continuous consume"
)),
Some(editor) => {
 let edit = editor.update(json!({"max_ack_pending": most}));
 finding.fix_by(format!("lower max_ack_pending to {most} per subscriber: {edit}"), edit)
}
};
        let whole = each.saturating_mul(u32::try_from(held).unwrap_or(u32::MAX));
        self.longer_wait(finding, "or ", whole)
    }
}
