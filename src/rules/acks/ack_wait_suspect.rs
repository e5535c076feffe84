use std::time::Duration;

use super::facts::client_and_consumer;
use crate::rules::consumer_editor::ConsumerEditor;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding};
use crate::rules::{Claim, Rule, causes};
use crate::time::{millis, spoken};
use crate::wire::jetstream::info::DEFAULT_ACK_WAIT;

use crate::track::deliveries::fault::ConsumerFault;
use crate::track::event::Event;

pub static RULE: Rule = Rule {
    id: "ack-wait-suspect",
    about: "A consumer's AckWait is probably not what was meant",
    page: "The server accepts both of these without a word, and the first sign is a stream of redeliveries. Each is \
read from the server's description of the consumer, and reported once per consumer and value.",
    causes: Cause::DOCS,
    check,
};

causes![
    OverriddenByBackoff {
        id: "overridden-by-backoff",
        means: "The request has an `ack_wait` and a `backoff` list, whose shorter first step replaces it.",
        fix: "Make the first step of `backoff` the wanted wait.",
    },
    TooShort {
        id: "too-short",
        means: "AckWait is under 100 ms on a consumer that needs acks.",
        fix: "The field is in nanoseconds; check the unit that the library expects.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::ConsumerFault(event) = event else { return Claim::Pass };
    let id = &event.id;
    let editor = ConsumerEditor::new(id, cx.account);
    let (finding, ack_wait) = match event.fault {
        ConsumerFault::AckWaitOverridden { requested, ack_wait } => {
            (overridden(&editor, requested, ack_wait), ack_wait)
        }
        ConsumerFault::AckWaitTooShort { ack_wait, is_backoff } => {
            (too_short(&editor, ack_wait, is_backoff), ack_wait)
        }
        _ => return Claim::Pass,
    };
    let key = format!(
        "{:?} {} {} {ack_wait:?}",
        (event.client.system, &event.client.account),
        id.stream.name,
        id.name
    );
    cx.report_once(
        key,
        finding.and(client_and_consumer(event)).fact("ack_wait_ms", millis(ack_wait)),
    );
    Claim::Mine
}

fn overridden(editor: &ConsumerEditor, requested: Duration, ack_wait: Duration) -> Finding {
    let (asked, used) = (spoken(requested), spoken(ack_wait));
    let summary = format!(
        "consumer {} asked for an AckWait of {asked} but has {used}, the first step of its backoff list",
        editor.id.name
    );
    let edit = editor.wait_at_least(requested);
    Finding::warning(Cause::OverriddenByBackoff, summary)
        .fact("requested_ack_wait_ms", millis(requested))
        .note(format!("a message that takes more than {used} to handle will be delivered again"))
        .fix_by(format!("each step is the time allowed for an ack, not a pause after a failure, so make none shorter than {asked}: {edit}"), edit)
        .fix("or drop the list, and space out retries by NAKing with a delay")
}

fn too_short(editor: &ConsumerEditor, ack_wait: Duration, is_backoff: bool) -> Finding {
    let summary = format!(
        "consumer {} has an AckWait of only {}, so any slower ack brings the message back",
        editor.id.name,
        spoken(ack_wait)
    );
    let field = if is_backoff { "the first backoff step" } else { "ack_wait" };
    let finding = Finding::warning(Cause::TooShort, summary).at_most(Confidence::Likely).fix(format!(
        "check the unit: {field} is {} on the wire, where it counts nanoseconds and 30 s is 30000000000",
        ack_wait.as_nanos()
    ));
    let edit = editor.wait_at_least(DEFAULT_ACK_WAIT);
    finding.fix_by(format!("to give it the default of 30 s: {edit}"), edit)
}
