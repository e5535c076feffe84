//! The finding for each cause that the model of a client can show.

use std::time::Duration;

use super::cause::Cause;
use super::subject::Redelivery;
use crate::prose::counted;
use crate::rules::RuleCause;
use crate::rules::acks::remedies::pool;
use crate::rules::finding::Finding;
use crate::time::{millis, spoken};
use crate::track::deliveries::model::fit::{self, Explanation};

impl Redelivery<'_> {
    pub fn fitted(&self, fit: &Explanation, is_clear: bool) -> Finding {
        let finding = match fit.cause {
            fit::Cause::SlowHandler => self.slow_handler(fit, is_clear),
            fit::Cause::AckBeforeWork => self.ack_before_work(fit),
            fit::Cause::Queued => self.queued(fit),
            fit::Cause::NeverAcked => return self.never_acked(),
            fit::Cause::PullOutlasts => self.pull_outlasts(fit),
        };
        let others = self
            .trace
            .candidates
            .iter()
            .filter(|it| ![fit.cause, fit::Cause::NeverAcked].contains(it));
        let others = Vec::from_iter(others.map(|cause| self.name(*cause).id()));
        finding.when(!is_clear && !others.is_empty(), |finding| {
            finding.note(format!("what was seen also fits {}", others.join(" or ")))
        })
    }

    fn queued(&self, fit: &Explanation) -> Finding {
        let line = match fit.work_each().filter(|_| fit.ahead > 1) {
            Some(each) => format!("{} of {} each", counted(fit.ahead, "other"), spoken(each)),
            None if fit.ahead > 1 => counted(fit.ahead, "other"),
            None => "another".into(),
        };
        let summary = format!(
            "{} came back while it waited in the client behind {line}; {}",
            self.message(),
            self.limit()
        );
        let finding = Finding::warning(self.name(fit.cause), summary)
            .fact("handler_ms", fit.work_each().map(millis))
            .and(pool(fit))
            .note("AckWait runs from the delivery, also for a message that the handler has not reached");
        self.consumer.smaller_batch(finding, fit.pace(), fit.ahead + self.trace.holding, self.wait)
    }

    fn never_acked(&self) -> Finding {
        let trace = self.trace;
        let client = &self.consumer.about.client;
        let conduct = match trace.left {
            _ if trace.never_acks => format!("{client} was not seen to ack any message"),
            Some(_) => format!("{client} was gone before it answered"),
            None => format!("{client} acks later ones"),
        };
        let summary = format!(
            "{} was delivered {} times and never acked; {conduct}",
            self.message(),
            self.deliveries()
        );
        let busy_for = spoken(trace.copies.last - trace.delivered);
        let finding = Finding::warning(Cause::NeverAcked, summary).note(format!(
            "a handler that hangs or is still at work after {busy_for} looks the same, and so do acks that are sent elsewhere and lost"
        ));
        if self.consumer.is_stan() {
            return finding.fix("ack on every path through the handler, errors and duplicates included, or use auto-ack");
        }
        finding
            .fix("ack, NAK or terminate (+TERM) on every path through the handler, errors included")
            .when(trace.never_acks, |finding| {
                finding.fix("if this reader needs no redelivery, give it a new consumer with ack policy none")
            })
    }

    fn pull_outlasts(&self, fit: &Explanation) -> Finding {
        let summary = format!(
            "{} came back while it waited {} for its fetch to end, before any handler had it; {}",
            self.message(),
            spoken(fit.waited),
            self.limit()
        );
        // Libraries take a little off the caller's timeout, which is the number that people know.
        let expires = self.trace.pull.map(|pull| pull.expires + Duration::from_micros(500));
        let finding = Finding::warning(Cause::PullOutlastsAckWait, summary)
            .fact("expires_ms", expires.map(millis))
            .with(self.trace.pull, |finding, pull| {
                finding.fact("batch", pull.batch).seen(pull.sent, format!("the client pulled up to {} messages, to expire in {}", pull.batch, spoken(pull.expires)))
            })
            .note("no ack came until that pull had ended, so the library hands over a fetch only when it is full or has expired")
            .fix(format!("give the fetch a timeout (expires) of {} or less, or handle each message as it arrives", spoken(self.wait / 2)));
        self.consumer.longer_wait(finding, "or ", expires.unwrap_or(fit.waited))
    }

    fn ack_before_work(&self, fit: &Explanation) -> Finding {
        let trace = self.trace;
        let summary = format!(
            "{} waited {} in the client, because the handler acks before it does its work; {}",
            self.message(),
            spoken(fit.waited),
            self.limit()
        );
        let work = fit.longest.max(fit.usual_work.unwrap_or(fit.waited));
        let finding = Finding::warning(Cause::AckBeforeWork, summary)
            .fact("handler_ms", millis(work))
            .and(pool(fit))
            .note("an early ack brings the next message at once, and its AckWait runs while the handler is still busy")
            .note(format!(
                "a free handler acks at once, and then takes no message for {}, so the work comes after the ack",
                spoken(work)
            ))
            .note("a slow message after a quick one looks the same if its copies are worked on in full; the fix covers both");
        let needed = work.max(trace.late.map_or(work, |late| late.at - trace.delivered));
        if self.consumer.is_stan() {
            let finding = finding
                .fix("ack at the end of the handler, or use auto-ack, and go on acking duplicates");
            let lead = "that alone only changes which message repeats, and there is no in-progress ack: also ";
            return self.fewer_at_a_time(self.consumer.longer_wait(finding, lead, needed), fit);
        }
        let every = spoken(self.wait / 3);
        let finding = finding
            .fix(format!("ack when the work is done, and send an in-progress ack (+WPI) every {every} meanwhile"))
            .fix("or pull one message at a time, and pull again only when the handler is free");
        self.fewer_at_a_time(self.consumer.longer_wait(finding, "or ack last and ", needed), fit)
    }

    /// Neither `+WPI` nor an AckWait that suits the handler helps a message that waits for a worker.
    fn fewer_at_a_time(&self, finding: Finding, fit: &Explanation) -> Finding {
        let held = self.trace.holding;
        finding.with(fit.workers.filter(|workers| held > *workers as u64 && !fit.is_erratic), |finding, workers| {
            finding.fix(format!(
                "the client held {held} messages, and AckWait runs for those that wait as well; take no more than {workers} at a time"
            ))
        })
    }

    fn slow_handler(&self, fit: &Explanation, is_clear: bool) -> Finding {
        let trace = self.trace;
        let (message, took, limit) = (self.message(), spoken(fit.longest), self.limit());
        let summary = match trace.progress {
            _ if fit.slowest != trace.sequence => format!(
                "{message} came back because it waited in the client while the handler took {took} over message {}; {limit}",
                fit.slowest
            ),
            None => format!("{message} came back because its handler took {took}; {limit}"),
            Some(progress) => format!(
                "{message} came back because its handler took {took} and let {} pass after a +WPI; {limit}",
                spoken(trace.copies.first - progress),
            ),
        };
        let may_be_early = !is_clear && trace.candidates.contains(&fit::Cause::AckBeforeWork);
        let usual = fit.usual_work.filter(|usual| *usual < fit.longest / 2);
        let finding = Finding::warning(Cause::HandlerSlowerThanAckWait, summary)
            .fact("handler_ms", millis(fit.longest))
            .and(pool(fit))
            .with(usual, |finding, usual| finding.note(match usual < fit.longest / 1000 {
 true => "most acks follow another at once: either few messages are slow, or the client collects messages and acks them together, which it must do well within AckWait".into(),
 false => format!("most messages take far less, about {}", spoken(usual)),
}))
            .when(trace.was_accused, |finding| {
                finding.note("this corrects the earlier never-acked: the ack did come")
            })
            .when(fit.is_erratic, |finding| {
                finding.note("the times vary widely, so part of them may be a wait inside the client, such as for a lock or a queue per key")
            })
            .when(may_be_early && !self.consumer.is_stan(), |finding| {
                finding.fix("first check that the handler acks only after its work")
            });
        let needed = fit.longest.max(fit.usual_work.unwrap_or_default());
        self.fewer_at_a_time(self.consumer.more_time(finding, needed, self.wait), fit)
    }
}
