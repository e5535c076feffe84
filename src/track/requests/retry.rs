//! Tells a retry, the only sign of a timeout on a shared inbox, from a request that is merely alike.

use std::time::Duration;

use super::event::Repeat;
use super::open::OpenRequests;
use super::request::Request;
use crate::time::Time;
use crate::wire::jetstream::header;

/// The shortest default timeout is nats-py's 0.5 s. A client that leaves sooner was not waiting.
pub const SHORTEST_WAIT: Duration = Duration::from_millis(400);
const DEEPEST: usize = 16;

/// When a request that has just been answered was sent again, if it was.
pub fn find(request: &Request, others: &OpenRequests) -> Option<(Time, Repeat)> {
    let id = request.headers().get(header::MSG_ID);
    let is_alike = |other: &Request| {
        other.body == request.body
            && other.subject == request.subject
            && other.headers().get(header::MSG_ID) == id
    };
    let answered = others.answered().map(|answered| &*answered.request);
    let alike = others.waiting().rev().take(DEEPEST).chain(answered).filter(|it| is_alike(it));
    let mut later = Vec::from_iter(alike.filter(|it| it.number > request.number).map(|it| it.sent));
    later.sort();
    let again = *later.first()?;
    let waited = again - request.sent;
    if waited < SHORTEST_WAIT {
        return None;
    }
    if id.is_some() {
        return Some((again, Repeat::SameId));
    }
    // Retries come a timeout apart. These are a load, whose earlier requests may be out of sight.
    if later.get(1).is_some_and(|next| *next - again < SHORTEST_WAIT) {
        return None;
    }
    let is_habit = others.answered().any(|it| {
        it.request.number < request.number && it.at <= request.sent && is_alike(&it.request)
    });
    let repeat = if is_habit || request.size == 0 { Repeat::Habitual } else { Repeat::SameBody };
    is_round(waited).then_some((again, repeat))
}

/// People set timeouts in half seconds, and a timer fires a little late.
fn is_round(waited: Duration) -> bool {
    (waited.as_millis() + 10) % 500 < 130
}
