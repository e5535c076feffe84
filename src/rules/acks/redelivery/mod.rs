mod after_answer;
mod cause;
mod fitted;
mod subject;
mod timeline;
mod verdicts;

use self::cause::Cause;
use super::observed_consumer::report;
use crate::rules::context::Context;
use crate::rules::{Claim, Rule};
use crate::track::deliveries::event::AckFinding;
use crate::track::event::Event;

pub static RULE: Rule = Rule {
    id: "redelivery",
    about: "A message was delivered again, on JetStream or NATS Streaming",
    page: "The server sends a message again when no ack comes within AckWait, and tells nobody why. Its clock starts \
at delivery, not when the handler starts. Only the timing of the acks shows the cause, so the first copy is \
reported as `undecided` and the cause, with the same `finding_id`, follows once they do. A client that is behind gets one cause for the whole \
episode, told again at 100 messages, 1,000 and so on. Copies that a NAK asked for are not reported.\n\n\
Two cases look alike on the wire. A quick message followed by a slow one, whose copies are also worked on in full, \
looks like `ack-before-work`; and a very slow handler looks like `never-acked` until its ack arrives. A copy whose \
earlier delivery did not pass through natsleuth is only a notice.",
    causes: Cause::DOCS,
    check,
};

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Consumer(event) = event else { return Claim::Pass };
    match event.what {
        AckFinding::Redelivered(verdict, ref trace) => {
            let trace = trace.clone();
            report(cx, &event.about, move |_, it| Some(verdicts::explain(it, verdict, &trace)));
        }
        AckFinding::UnexpectedCopy(copy) => {
            report(cx, &event.about, move |_, it| Some(after_answer::acked_or_unseen(it, &copy)))
        }
        AckFinding::NakLoop(found) => {
            report(cx, &event.about, move |_, it| Some(after_answer::nak_loop(it, &found)));
        }
        _ => return Claim::Pass,
    }
    Claim::Mine
}
