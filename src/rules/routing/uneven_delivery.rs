use super::facts::{about_consumer, messages, report};
use crate::prose::counted;
use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::{Claim, Rule, causes};
use crate::track::event::Event;
use crate::track::routing::event::ConsumerFinding;

pub static RULE: Rule = Rule {
    id: "uneven-delivery",
    about: "One worker gets all of a consumer's messages while others pull in vain",
    page: "The server fills the pulls that are open, and knows nothing of how busy a client is. A client that asks for \
hundreds at once, as `consume` does by default, takes a whole backlog before the others ask. This notice needs at \
least 10 deliveries to one client and none to the rest.",
    causes: Cause::DOCS,
    check,
};

causes![OneWorkerGetsAll {
    id: "one-worker-gets-all",
    means: "One client's pulls took every message.",
    fix: "Pull no more than a worker can handle at once.",
}];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Some((event, cursor, ConsumerFinding::Monopolised { by })) = about_consumer(event) else {
        return Claim::Pass;
    };
    let summary = format!(
        "{by} got all {} of consumer {}, while {} pulled and got none",
        messages(cursor.delivered),
        cursor.name,
        counted(cursor.readers.len() as u64 - 1, "other client"),
    );
    let finding = Finding::info(Cause::OneWorkerGetsAll, summary)
        .client(by)
        .fact("messages", cursor.delivered)
        .fix("to spread the work, lower the batch size, or max_messages of consume, to what one worker handles at once; a pinned priority group does this on purpose");
    report(cx, event, Some(cursor), finding);
    Claim::Mine
}
