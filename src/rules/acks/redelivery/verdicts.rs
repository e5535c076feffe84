//! The finding for a message that came back: what all causes share, and those that need no model.

use super::cause::Cause;
use super::subject::Redelivery;
use super::timeline;
use crate::prose::counted;
use crate::rules::RuleCause;
use crate::rules::acks::observed_consumer::ObservedConsumer;
use crate::rules::acks::remedies::STAN_HEARTBEATS;
use crate::rules::context::SETTLING;
use crate::rules::finding::{Confidence, Finding};
use crate::rules::symptom::symptom;
use crate::time::{millis, spoken};
use crate::track::deliveries::event::{RedeliveryTrace, Verdict};
use crate::track::servers::symptom::Harm;

pub fn explain(consumer: &ObservedConsumer, verdict: Verdict, trace: &RedeliveryTrace) -> Finding {
    let wait = consumer.wait_after(trace.count).unwrap_or(trace.gap);
    let redelivery = Redelivery { consumer, trace, wait };
    let finding = match verdict {
        Verdict::Undecided => redelivery.undecided(),
        Verdict::HolderLeft => redelivery.holder_left(),
        Verdict::Fitted { explanation, is_clear } => {
            let confidence = if is_clear { Confidence::Likely } else { Confidence::Possible };
            redelivery.fitted(&explanation, is_clear).at_most(confidence)
        }
    };
    let id = (consumer.about.client.connection, trace.sequence, trace.delivered);
    let finding = finding
        .revisable(id, trace.told.map(|told| redelivery.cause_of(told)))
        .fact("sequence", trace.sequence)
        .fact("deliveries", redelivery.deliveries())
        .with(trace.copies.taker.as_deref(), Finding::involving);
    let finding = consumer.draw(finding, timeline::marks(consumer, verdict, trace));
    redelivery.circumstances(finding, verdict)
}

impl Redelivery<'_> {
    fn circumstances(&self, finding: Finding, verdict: Verdict) -> Finding {
        let trace = self.trace;
        let is_timed = !matches!(verdict, Verdict::HolderLeft);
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

    /// A message that seems dropped may still be in a slow handler, and one that had a `+WPI` is.
    fn candidates(&self) -> Vec<&'static str> {
        let fitting = self.trace.candidates.iter().map(|cause| self.name(*cause).id());
        let mut candidates = vec![Cause::HandlerSlowerThanAckWait.id()];
        let never = self.trace.progress.is_none().then_some(Cause::NeverAcked.id());
        candidates.extend(
            fitting
                .filter(|id| {
                    ![Cause::HandlerSlowerThanAckWait.id(), Cause::NeverAcked.id()].contains(id)
                })
                .chain(never),
        );
        candidates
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
                .and(symptom(left.unwrap_or(copies.first), Harm::SideEffect))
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
}
