use std::time::Duration;

use crate::prose::counted;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding};
use crate::rules::{Claim, Rule, causes};
use crate::track::base::ending::Ending;
use crate::track::base::ids::Realm;
use crate::track::event::Event;
use crate::track::writes::event::WriteEvent;
use crate::track::writes::open_batches::Stage;
use crate::wire::Side;

pub static RULE: Rule = Rule {
    id: "batch-abandoned",
    about: "An atomic batch was never committed, so none of it is stored",
    page: "An empty reply to a batch message means only that it was staged. The server drops a batch that has \
been idle for 10 s, and tells the client nothing. Any connection may finish a batch, so the rule waits a second \
after a client has closed, and the server's 10 s after a connection has broken.",
    causes: Cause::DOCS,
    check,
};

causes![ClosedBeforeCommit {
    id: "closed-before-commit",
    means: "The connection closed while the batch was open.",
    fix: "Send `Nats-Batch-Commit` on the last message, and wait for that ack before closing.",
}];

const AFTER_CLEAN_CLOSE: Duration = Duration::from_secs(1);
/// The server's default batch timeout: until then, a client that reconnects can carry on.
const AFTER_BREAK: Duration = Duration::from_secs(10);

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Write(WriteEvent::LeftOpen { client, serial, close }) = event else {
        return Claim::Pass;
    };
    let (client, serial, close) = (client.clone(), *serial, *close);
    let was_deliberate = close.by == Side::Client && close.how == Ending::Fin;
    cx.after(if was_deliberate { AFTER_CLEAN_CLOSE } else { AFTER_BREAK }, move |cx| {
        let Some(open) = cx.account.batches.get(serial) else { return };
        let batch = &open.batch;
        let (Some(first), Some(last)) = (batch.frames.first(), batch.frames.last()) else { return };
        if cx.account.is_isolated || open.stage != Stage::Open || open.last_writer != client.connection {
            return;
        }
        let realm = Realm::OWN;
        let stream = cx.account.configs.stream_taking(&realm, first.subject.as_bytes());
        let messages = counted(batch.messages(), "message");
        let summary = format!("the connection closed before batch {} was committed, so its {messages} will not be stored", batch.id);
        let finding = Finding::error(Cause::ClosedBeforeCommit, summary)
            .client(&client)
            .in_trace(batch.trace_id())
            .when(!was_deliberate || !client.is_identified(), |finding| finding.at_most(Confidence::Likely))
            .fact("stream", stream.map(|known| &known.info.config.name))
            .fact("batch_id", &batch.id)
            .fact("messages", batch.messages())
            .seen(last.sent, format!("message {} went to {}, without Nats-Batch-Commit", batch.messages(), last.subject))
            .seen(close.at, format!("the {} closed the connection", close.by))
            .note("no other connection through this proxy went on with the batch")
            .fix("put Nats-Batch-Commit: 1 on the last message and wait for its ack before closing; a flush commits nothing");
        cx.report(finding);
    });
    Claim::Mine
}
