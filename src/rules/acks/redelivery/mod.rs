mod after_answer;
mod timeline;
mod verdicts;

use super::observed_consumer::report;
use crate::rules::context::Context;
use crate::rules::{Claim, Rule, causes};
use crate::track::deliveries::event::What;
use crate::track::event::Event;

pub static RULE: Rule = Rule {
    id: "redelivery",
    about: "A message was delivered again, on JetStream or NATS Streaming",
    page: "The server sends a message again when no ack comes within AckWait, and tells nobody why. Its clock starts \
at delivery, not when the handler starts. Only the timing of the acks shows the cause, so the first copy is \
reported as `undecided` and the cause follows once they do. A client that is behind gets one cause for the whole \
episode, told again at 100 messages, 1,000 and so on. Copies that a NAK asked for are not reported.\n\n\
Two cases look alike on the wire. A quick message followed by a slow one, whose copies are also worked on in full, \
looks like `ack-before-work`; and a very slow handler looks like `never-acked` until its ack arrives. A copy whose \
earlier delivery did not pass through natsleuth is only a notice.",
    causes: Cause::DOCS,
    check,
};

causes![
    Undecided {
        id: "undecided",
        means: "The message came back, and what was seen fits several causes.",
        fix: "Keep watching until the client acks it.",
    },
    HandlerSlowerThanAckWait {
        id: "handler-slower-than-ack-wait",
        means: "The handler acked more than AckWait after the delivery or its last `+WPI`.",
        fix: "Send `+WPI` every third of AckWait, or set AckWait to twice the slowest run.",
    },
    AckBeforeWork {
        id: "ack-before-work",
        means: "The handler acks first and works afterwards, so the next message waits in the client.",
        fix: "Ack last, and send `+WPI` meanwhile or raise AckWait.",
    },
    QueuedInClient {
        id: "queued-in-client",
        means: "The handler is quick, but the client was handed more than it can finish within AckWait.",
        fix: "Pull smaller batches, or lower `max_ack_pending`.",
    },
    MaxInFlightTooHigh {
        id: "max-in-flight-too-high",
        means: "The same on NATS Streaming.",
        fix: "Keep MaxInflight times the handler's time below AckWait.",
    },
    NeverAcked {
        id: "never-acked",
        means: "It was delivered five times without an answer, and the client moved on or left.",
        fix: "Ack, NAK or terminate on every path through the handler.",
    },
    HolderDisconnected {
        id: "holder-disconnected",
        means: "The client that held it left without acking it.",
        fix: "Finish or NAK what is held before closing.",
    },
    NakLoop {
        id: "nak-loop",
        means: "It was NAKed five times without a delay, and came straight back each time.",
        fix: "NAK with a delay, terminate what can never work, and set `max_deliver`.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Consumer(event) = event else { return Claim::Pass };
    match event.what {
        What::Redelivered(verdict, ref trace) => {
            let trace = trace.clone();
            report(cx, &event.about, move |_, it| Some(verdicts::explain(it, verdict, &trace)));
        }
        What::Stray(copy) => {
            report(cx, &event.about, move |_, it| Some(after_answer::acked_or_unseen(it, &copy)))
        }
        What::NakLoop(found) => {
            report(cx, &event.about, move |_, it| Some(after_answer::nak_loop(it, &found)));
        }
        _ => return Claim::Pass,
    }
    Claim::Mine
}
