//! What can go wrong with a request, or with the rate of them.

use std::sync::Arc;

use super::queue_groups::Backlog;
use super::request::Request;
use super::responders::ReplyHistory;
use crate::catalog;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::ids::{ConsumerId, Realm, StreamId};
use crate::track::base::rate::Rate;
use crate::wire::jetstream::pull::PullRequest;
use crate::wire::subject::Name;

pub enum RequestEvent {
    /// The server said at once that nobody takes the subject.
    NoResponders(FailedRequest),
    Unanswered(FailedRequest, Listening),
    CutOff(CutOffPublishes),
    PulledDeaf(DeafPull),
    /// The client asked which stream takes a subject, and the list was empty.
    NoStreamListed {
        client: Arc<Client>,
        realm: Realm,
        subject: Name,
    },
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
    Backlog(Backlog),
    Polled {
        client: Arc<Client>,
        stream: StreamId,
        consumer: Option<Name>,
        rate: Rate,
    },

    ConsumersCreated {
        client: Arc<Client>,
        stream: StreamId,
        rate: Rate,
        pattern: CreatePattern,
    },
}

/// What the consumers that a client created in quick succession have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CreatePattern {
    /// Each is different, and all seem to be kept.
    Kept,
    Disposable,
    /// Each takes up further on in the stream, as an ordered reader's do.
    Resuming,
}

/// The publishes to one stream that had no ack when the server closed the connection.
pub struct CutOffPublishes {
    pub client: Arc<Client>,
    pub stream: Name,
    pub first: Request,
    pub count: u64,
}

/// A pull to an inbox on which its client no longer listens.
#[derive(Clone)]
pub struct DeafPull {
    pub client: Arc<Client>,
    pub id: ConsumerId,
    pub request: PullRequest,
    pub unsubscribed: Time,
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
