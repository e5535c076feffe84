//! What can go wrong with a request, or with the rate of them.

use std::sync::Arc;

use super::request::Request;
use super::responders::ReplyHistory;
use crate::catalog;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::ids::StreamId;
use crate::track::base::rate::Rate;
use crate::wire::subject::Name;

pub enum RequestEvent {
    /// The server said at once that nobody takes the subject.
    NoResponders(FailedRequest),
    Unanswered(FailedRequest, Listening),
    /// JetStream answered with a status line that is not routine.
    Declined {
        call: FailedRequest,
        entry: &'static catalog::Status,
        text: String,
    },
    /// Both a stream and a service answered.
    Intercepted {
        call: FailedRequest,
        stream: Name,
        stored: Time,
        served: Time,
        was_stream_first: bool,
    },
    /// The first reply, which came at that time, was blank or not the JetStream API's. The real one followed.
    Preempted {
        call: FailedRequest,
        first: Time,
    },
    /// The reply came after the caller had sent the same request again.
    AskedAgain {
        call: FailedRequest,
        again: Time,
        repeat: Repeat,
        stored_in: Option<Name>,
    },
    Polled {
        client: Arc<Client>,
        stream: StreamId,
        consumer: Option<Name>,
        rate: Rate,
    },
    /// `are_disposable` unless each is different and all seem to be kept.
    ConsumersCreated {
        client: Arc<Client>,
        stream: StreamId,
        rate: Rate,
        are_disposable: bool,
    },
}

#[derive(Clone)]
pub struct FailedRequest {
    pub client: Arc<Client>,
    pub request: Request,
    pub history: ReplyHistory,
}

/// How a client listens for a reply, which shows whether it is waiting for one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listening {
    /// On an inbox, as a library's `request` does.
    Inbox,
    /// On an inbox until it timed out, or left.
    Until(Time),
    /// On a lasting subject of its own, to which replies may be optional.
    Standing,
}

/// How sure it is that a second, equal request is a retry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    SameId,
    SameBody,
    /// It has no body, or was also sent after it had been answered, as a poll is.
    Habitual,
}
