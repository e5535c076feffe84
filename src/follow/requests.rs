//! What became of a request.

use super::inquiry::{Inquiry, RACE, took};
use super::story::{Reply, Request, RequestOutcome};
use crate::track::base::coverage::Direction;
use crate::wire::nats::Status;

/// `None` for a plain publish, and for one whose only answer is, or should be, a stream's.
pub fn outcome(inquiry: &Inquiry<'_>, is_for_a_stream: bool) -> Option<Request> {
    let record = inquiry.record;
    if record.replies.is_empty()
        && (record.reply.is_none() || is_for_a_stream || record.batch.is_some())
    {
        return None;
    }
    let replies: Vec<_> = (record.replies.iter())
        .map(|reply| Reply {
            client: reply.sent.as_ref().map(|(_, client)| client.clone()),
            sent: reply.sent.as_ref().map(|(at, _)| *at),
            received: reply.received,
            size: reply.size,
            status: reply.status,
        })
        .collect();
    let (outcome, why) = judge(inquiry, &replies);
    Some(Request { outcome, why, replies })
}

fn judge(inquiry: &Inquiry<'_>, replies: &[Reply]) -> (RequestOutcome, String) {
    let record = inquiry.record;
    let say = |outcome, why: &str| (outcome, inquiry.words(format_args!("{why}")));
    let is_bounce = |it: &Reply| {
        it.status == Some(Status::NO_RESPONDERS) && it.client.is_none() && it.size == 0
    };
    let sent = replies.iter().find_map(|reply| reply.sent);
    if replies.first().is_some_and(is_bounce) {
        return say(
            RequestOutcome::NoResponders,
            "the server knew of no subscriber or stream for it",
        );
    }
    let Some(caller) = &record.publisher else {
        return match sent {
            Some(_) => say(RequestOutcome::Replied, ""),
            None => say(RequestOutcome::Unseen, "its caller is not in view, and no reply was seen"),
        };
    };
    if replies.iter().any(|reply| reply.received.is_some()) {
        return say(RequestOutcome::Replied, "");
    }
    if record.denied.is_some() {
        return say(RequestOutcome::Unanswered, "the publish was denied");
    }
    let outcome =
        if sent.is_some() { RequestOutcome::ReplyLost } else { RequestOutcome::Unanswered };
    if record.is_inbox_denied {
        return say(
            outcome,
            "the caller may not subscribe to its inbox, so no reply or ack can reach it",
        );
    }
    if !inquiry.covers(caller, Direction::FromServer, record.at) {
        return say(RequestOutcome::Unseen, "the capture lacks some of what the caller was sent");
    }
    let since = sent.unwrap_or(record.at);
    match caller.coverage.close() {
        Some(close) if sent.is_none_or(|sent| close.at <= sent + RACE) => (
            outcome,
            inquiry.words(format_args!(
                "the caller's connection closed after {}",
                took(close.at - record.at)
            )),
        ),
        _ if inquiry.is_early || inquiry.now - since < RACE => {
            say(RequestOutcome::Unseen, "it was still open when its story ended")
        }
        _ if sent.is_some() => say(
            outcome,
            "the caller had stopped listening, or a permission or an account kept the reply from it",
        ),
        _ => (
            outcome,
            inquiry.words(format_args!(
                "no reply in the {} to the end of the capture",
                took(inquiry.now - since)
            )),
        ),
    }
}
