//! The finding for each cause that the timing of the acks can show.

use std::time::Duration;

use super::cause::Cause;
use super::timeline;
use crate::prose::counted;
use crate::rules::RuleCause;
use crate::rules::acks::observed_consumer::ObservedConsumer;
use crate::rules::acks::remedies::STAN_HEARTBEATS;
use crate::rules::context::SETTLING;
use crate::rules::finding::{Confidence, Finding};
use crate::time::{millis, spoken};
use crate::track::deliveries::event::{RedeliveryTrace, Verdict};

struct Redelivery<'a> {
    consumer: &'a ObservedConsumer,
    trace: &'a RedeliveryTrace,
    /// AckWait, or its estimate.
    wait: Duration,
}

pub fn explain(consumer: &ObservedConsumer, verdict: Verdict, trace: &RedeliveryTrace) -> Finding {
    let wait = consumer.wait_after(trace.count).unwrap_or(trace.gap);
    let redelivery = Redelivery { consumer, trace, wait };
    let is_cut_short = trace.late.is_some_and(|late| late.is_for_unseen);
    let (finding, clear) = match verdict {
        Verdict::Undecided => (redelivery.undecided(), true),
        Verdict::HolderLeft => (redelivery.holder_left(), true),
        Verdict::Queued { clear } => (redelivery.queued(), clear),
        Verdict::NeverAcked { clear } => (redelivery.never_acked(), clear),
        Verdict::AckBeforeWork { clear, silence } => (redelivery.ack_before_work(silence), clear),
        Verdict::SlowHandler { .. } if is_cut_short => (redelivery.slow_handler(false), false),
        Verdict::SlowHandler { clear } => (redelivery.slow_handler(clear), clear),
    };
    let finding = finding
        .when(!clear, |finding| finding.at_most(Confidence::Possible))
        .when(is_cut_short, |finding| finding.note("the client had the message before the first delivery that was seen, so it took longer than this shows"))
        .fact("sequence", trace.sequence)
        .fact("deliveries", redelivery.deliveries())
        .with(trace.copies.taker.as_deref(), Finding::involving);
    let finding = consumer.draw(finding, timeline::marks(consumer, verdict, trace));
    redelivery.circumstances(finding, verdict)
}

impl Redelivery<'_> {
    /// As the server counts, which includes those that did not pass here.
    fn deliveries(&self) -> u64 {
        self.trace.copies.count.max(self.trace.copies.seen + 1)
    }

    fn message(&self) -> String {
        format!("message {} of {}", self.trace.sequence, self.consumer)
    }

    /// As in `AckWait is 30 s`.
    fn limit(&self) -> String {
        let hedge = match self.consumer.terms() {
            Some(_) => "",
            None if self.consumer.about.is_pull => "at most ",
            None => "about ",
        };
        format!("AckWait is {hedge}{}", spoken(self.wait))
    }

    fn queue_cause(&self) -> Cause {
        if self.consumer.is_stan() { Cause::MaxInFlightTooHigh } else { Cause::QueuedInClient }
    }

    fn circumstances(&self, finding: Finding, verdict: Verdict) -> Finding {
        let trace = self.trace;
        let is_timed = verdict != Verdict::HolderLeft;
        finding
            .when(trace.others > 0, |finding| {
                let others = counted(trace.others, "other message");
                let note = format!("{others} of this client came back in the same episode");
                finding.fact("other_messages", trace.others).note(note)
            })
            .when(is_timed && self.consumer.terms().is_none(), |finding| {
                finding
                    .fact("estimated_ack_wait_ms", millis(trace.gap))
                    .note("AckWait is estimated from the time between two deliveries")
            })
            .when(is_timed && trace.gap + SETTLING < self.wait / 2, |finding| {
                finding.note("the copy came well before AckWait: the consumer was changed, its server restarted, or a NAK passed unseen")
            })
            .when(trace.late.is_some_and(|late| late.at < trace.copies.first), |finding| {
                finding.note("the server sent the copy before it had handled the ack")
            })
            .when(trace.ignored_body, |finding| {
                finding.note("the client published a body to an ack subject that is no ack verb, which the server ignores")
                    .fix("ack with an empty body or exactly +ACK")
            })
    }

    fn candidates(&self) -> Vec<&'static str> {
        let trace = self.trace;
        let is_stuck = !trace.overtaken && trace.progress.is_none();
        let may_be_early = trace.lead.map_or(trace.count > 1, |lead| lead.took <= self.wait / 10);
        let candidates = [
            (Cause::HandlerSlowerThanAckWait, true),
            (Cause::AckBeforeWork, is_stuck && may_be_early),
            (self.queue_cause(), is_stuck && trace.finished_meanwhile > 0),
            (Cause::NeverAcked, trace.progress.is_none()),
        ];
        candidates.into_iter().filter(|(_, fits)| *fits).map(|(cause, _)| cause.id()).collect()
    }

    fn undecided(&self) -> Finding {
        let (trace, candidates) = (self.trace, self.candidates());
        let summary = format!(
            "{} was not acked in time and has been delivered {} times; {}",
            self.message(),
            self.deliveries(),
            self.limit()
        );
        let is_over = trace.left.is_some() || trace.late.is_some();
        let is_blocking =
            self.consumer.terms().is_some_and(|terms| terms.max_ack_pending == Some(1))
                && trace.late.is_none()
                && trace.copy_answered.is_none();
        Finding::warning(Cause::Undecided, summary)
            .fact("candidates", &candidates)
            .when(is_blocking, |finding| {
                finding.note("only one message may be unacked at a time, so it holds up all the rest")
            })
            .note(format!("what was seen fits {}", candidates.join(" or ")))
            .when(!is_over, |finding| {
                finding.fix("keep watching: the cause shows when the client acks this delivery")
            })
            .fix("check that the handler acks on every path, errors included, and only after its work")
            .fix(if self.consumer.is_stan() {
                "subscribe with an AckWait above the handler's longest run"
            } else {
                "if the work can take that long, send an in-progress ack (+WPI) meanwhile, or raise AckWait"
            })
    }

    fn holder_left(&self) -> Finding {
        let RedeliveryTrace { copies, left, holding, was_dropped, .. } = self.trace;
        let idle = spoken(copies.first - left.unwrap_or(copies.first));
        let (message, client) = (self.message(), &self.consumer.about.client);
        let summary = if *was_dropped {
            format!(
                "{message} came back because the server closed the connection of {client} before an ack came"
            )
        } else {
            format!(
                "{message} came back because {client} was gone before it acked, and went unhandled for {idle}"
            )
        };
        let finding =
            Finding::warning(Cause::HolderDisconnected, summary).when(*holding > 1, |finding| {
                finding
                    .fact("held", holding)
                    .note(format!("it held {holding} messages; all of them come back"))
            });
        if *was_dropped {
            return finding
                .fix("look in the server's log for a restart, or for why it dropped the client")
                .fix("make the handler safe to run twice; an ack that is sent after reconnecting still counts");
        }
        if self.consumer.is_stan() {
            return finding
                .fix("let the handler finish and ack before closing, and make it safe to run twice")
                .fix(format!("for quicker failover after a crash, {STAN_HEARTBEATS}"));
        }
        finding
            .note("the server does not notice that a holder is gone, and waits out AckWait")
            .fix("on shutdown, finish or NAK the messages in hand, prefetched ones included, before closing")
            .fix("for quicker recovery from a crash, use a shorter AckWait and send +WPI while working")
    }

    fn queued(&self) -> Finding {
        let trace = self.trace;
        let ahead = trace.finished_meanwhile;
        let paced = trace.lead.filter(|_| ahead > 0).map(|lead| lead.at - trace.delivered);
        let each = paced.map(|busy| busy.div_f64(ahead as f64));
        let line = match each {
            Some(each) => format!("{} of {} each", counted(ahead, "other"), spoken(each)),
            None => "one that was still in progress".into(),
        };
        let summary = format!(
            "{} came back while it waited in the client behind {line}; {}",
            self.message(),
            self.limit()
        );
        let held = ahead + trace.holding;
        let finding = Finding::warning(self.queue_cause(), summary)
            .at_most(Confidence::Likely)
            .fact("handler_ms", each.map(millis))
            .note("AckWait runs from the delivery, also for a message that the handler has not reached");
        let longest = trace.late.map_or(self.wait, |late| late.at - trace.delivered);
        self.consumer.smaller_batch(finding, each.unwrap_or(longest), held, self.wait)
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
        let finding = Finding::warning(Cause::NeverAcked, summary).at_most(Confidence::Likely).note(format!(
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

    fn ack_before_work(&self, silence: Duration) -> Finding {
        let trace = self.trace;
        let waited = trace.late.map_or(silence, |late| late.at - trace.delivered);
        let summary = format!(
            "{} waited {} in the client, because the handler acks before it does its work; {}",
            self.message(),
            spoken(waited),
            self.limit()
        );
        let length = if trace.next_ack.is_some() { "" } else { "at least " };
        let finding = Finding::warning(Cause::AckBeforeWork, summary)
            .at_most(Confidence::Likely)
            .fact("handler_ms", millis(waited))
            .note("an early ack brings the next message at once, and its AckWait runs while the handler is still busy")
            .note(format!(
                "the late ack was followed by {length}{} of silence with copies waiting, so the work comes after the ack",
                spoken(silence)
            ))
            .note("a slow message after a quick one looks the same if its copies are worked on in full; the fix covers both");
        let needed = waited.max(silence);
        if self.consumer.is_stan() {
            let finding = finding
                .fix("ack at the end of the handler, or use auto-ack, and go on acking duplicates");
            let lead = "that alone only changes which message repeats, and there is no in-progress ack: also ";
            return self.fewer_at_a_time(self.consumer.longer_wait(finding, lead, needed));
        }
        let every = spoken(self.wait / 3);
        let finding = finding
            .fix(format!("ack when the work is done, and send an in-progress ack (+WPI) every {every} meanwhile"))
            .fix("or pull one message at a time, and pull again only when the handler is free");
        self.fewer_at_a_time(self.consumer.longer_wait(finding, "or ack last and ", needed))
    }

    fn fewer_at_a_time(&self, finding: Finding) -> Finding {
        let others = self.trace.holding.saturating_sub(1);
        finding.when(others > 0, |finding| {
            finding.fix(format!(
                "the client held {} whose AckWait ran as well; take fewer at a time",
                counted(others, "more message")
            ))
        })
    }

    fn slow_handler(&self, clear: bool) -> Finding {
        let trace = self.trace;
        let late = trace.late.map_or(trace.copies.last, |late| late.at);
        let (took, limit) = (late - trace.delivered, self.limit());
        let summary = match trace.progress {
            None => format!(
                "{} came back because its handler took {}; {limit}",
                self.message(),
                spoken(took)
            ),
            Some(progress) => format!(
                "{} came back because its handler took {} and let {} pass after a +WPI; {limit}",
                self.message(),
                spoken(took),
                spoken(trace.copies.first - progress),
            ),
        };
        let finding = Finding::warning(Cause::HandlerSlowerThanAckWait, summary)
            .at_most(Confidence::Likely)
            .fact("handler_ms", millis(took))
            .when(trace.was_accused, |finding| {
                finding.note("this corrects the earlier never-acked: the ack did come")
            })
            .when(!clear, |finding| {
                finding.note("it may have spent part of that time waiting behind another message, perhaps one that was acked before its work")
            });
        let may_be_early = !clear && trace.lead.is_some_and(|lead| lead.took <= self.wait / 10);
        let finding = finding.when(may_be_early && !self.consumer.is_stan(), |finding| {
            finding.fix("first check that the handler acks only after its work")
        });
        self.fewer_at_a_time(self.consumer.more_time(finding, took, self.wait))
    }
}
