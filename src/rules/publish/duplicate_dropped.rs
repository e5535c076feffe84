use crate::rules::context::{Context, SETTLING};
use crate::rules::finding::Finding;
use crate::rules::{Claim, Rule, causes};
use crate::track::event::Event;
use crate::track::writes::event::WriteEvent;
use crate::track::writes::write::hash_id;

pub static RULE: Rule = Rule {
    id: "duplicate-dropped",
    about: "A new message was dropped because its `Nats-Msg-Id` had been used for another",
    page: "Within its `duplicate_window`, a stream drops any message whose id it has seen, on whatever subject, and \
acknowledges it as a success with `\"duplicate\":true`. A retry of the same subject and body is what ids are for, and \
is silent. The rule needs to have seen the first publish among the stream's latest 8,192; of a body above 16 KiB it \
compares only the size and the start.",
    causes: Cause::DOCS,
    check,
};

causes![IdReused {
    id: "id-reused",
    means: "The first message with that id had another subject or body.",
    fix: "Give each event its own id.",
}];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Write(WriteEvent::Duplicate { client, stream, sequence, write }) = event else {
        return Claim::Pass;
    };
    let (client, stream, sequence, write) =
        (client.clone(), stream.clone(), *sequence, write.clone());
    let is_first_known =
        cx.account.streams.history(&stream).is_some_and(|history| history.at(sequence).is_some());
    let decide = move |cx: &mut Context<'_>| {
        let first = cx.account.streams.history(&stream).and_then(|history| history.at(sequence));
        let Some((first, id)) = first.zip(write.msg_id.as_ref()) else { return };
        let differs = first.digest.zip(write.digest).is_some_and(|(first, second)| first != second);
        if !differs || first.msg_id != Some(hash_id(id)) {
            return;
        }
        let other = if first.subject == write.subject {
            "with another body".into()
        } else {
            format!("to {}", first.subject)
        };
        let summary = format!(
            "a publish to {} was dropped: its id {id} was already used by a message {other}",
            write.subject
        );
        let finding = Finding::error(Cause::IdReused, summary)
            .client(&client)
            .involving(&first.writer)
            .fact("stream", &stream.name)
            .fact("subject", &write.subject)
            .fact("msg_id", id)
            .fact("sequence", sequence)
            .seen(first.acked, format!("{} stored sequence {sequence} on {} with that id", first.writer, first.subject))
            .seen(cx.at, "this publish was acknowledged with \"duplicate\":true, and not stored")
            .fix("give each event its own Nats-Msg-Id, and publish this one again; ids count per stream, not per subject")
            .fix("if it was a retry whose body changes, such as by a timestamp, nothing was lost: build the body once");
        cx.report(finding);
    };
    // Wait only if the first publish's ack may still come: deleting a stream clears its history.
    if is_first_known {
        decide(cx);
    } else {
        cx.after(SETTLING, decide);
    }
    Claim::Mine
}
