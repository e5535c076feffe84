//! Requests whose replies had no way back: the connection was gone, or the inbox.

use std::time::Duration;

use super::cause::Cause;
use crate::prose::counted;
use crate::rules::Claim;
use crate::rules::context::Context;
use crate::rules::finding::Confidence::Likely;
use crate::rules::finding::{Finding, Severity};
use crate::rules::symptom::symptom;
use crate::time::millis;
use crate::track::requests::event::{CutOffPublishes, DeafPull, RequestEvent};
use crate::track::servers::symptom::{Harm, Target};

/// A client that leaves this soon after a pull was shutting down, and not waiting.
const WINDING_DOWN: Duration = Duration::from_millis(400);

pub fn check(event: &RequestEvent, cx: &mut Context<'_>) -> Claim {
    match event {
        RequestEvent::CutOff(publishes) => cx.report(cut_off(publishes, cx)),
        RequestEvent::PulledDeaf(pull) => {
            let pull = pull.clone();
            cx.after(WINDING_DOWN, move |cx| cx.report(inbox_closed(&pull, cx)));
        }
        _ => return Claim::Pass,
    }
    Claim::Mine
}

fn cut_off(publishes: &CutOffPublishes, cx: &Context<'_>) -> Finding {
    let CutOffPublishes { client, stream, first, count } = publishes;
    let summary = format!(
        "the server closed the connection while stream {stream} owed the ack of {}, which may or may not be stored",
        counted(*count, "message")
    );
    Finding::warning(Cause::ConnectionLost, summary)
        .client(client)
        .fact("stream", stream)
        .fact("subject", first.subject())
        .fact("publishes", count)
        .and(symptom(first.sent, Harm::InDoubt(Target::Stream(stream.clone()), *count)))
        .fact("waited_ms", millis(cx.at - first.sent))
        .seen(first.sent, format!("the first was published, to {}", first.subject()))
        .note("libraries do not send these again when they reconnect")
        .fix("publish them again, with a Nats-Msg-Id so that none is stored twice")
        .fix("read the server's log for that time, and that of any load balancer in between")
}

fn inbox_closed(pull: &DeafPull, cx: &Context<'_>) -> Finding {
    let DeafPull { client, id, request, unsubscribed } = pull;
    // A library's own pull loop asks for heartbeats, and may send one pull more as it is stopped.
    let is_stopping = client.coverage.close().is_some()
        || (request.idle_heartbeat.get().is_some() && cx.at - *unsubscribed < WINDING_DOWN);
    let severity = if is_stopping { Severity::Info } else { Severity::Warning };
    let summary = format!(
        "{client} pulled from consumer {} after unsubscribing from the pull's inbox, so nothing can arrive",
        id.name
    );
    Finding::new(severity, Cause::InboxClosed, summary)
        .at_most(Likely)
        .client(client)
        .fact("stream", &id.stream.name)
        .fact("consumer", &id.name)
        .seen(*unsubscribed, "it unsubscribed")
        .note(match is_stopping {
            true => "this is harmless in a client that is stopping",
            false => "the server drops the pull, and the fetch times out as if the stream were empty",
        })
        .fix("do not fetch on a subscription after unsubscribing or draining it; subscribe again first")
}
