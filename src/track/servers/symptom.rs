//! What a client suffers when a server fails, and what shows that it is over.

use std::fmt;
use std::net::SocketAddr;

use crate::time::Time;
use crate::track::requests::request::ApiCall;
use crate::wire::jetstream::api::Operation;
use crate::wire::subject::Name;

/// Who should have answered.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Stream(Name),
    Consumer {
        stream: Name,
        name: Name,
    },
    /// The rest of the JetStream API.
    Api,
    /// Any responder of the application's own.
    Services,
}

impl Target {
    pub fn of(call: &ApiCall) -> Self {
        use Operation::{ConsumerInfo, DirectGet, MessageGet, Pull, StreamInfo};
        match (call.operation, call.stream.clone(), call.consumer.clone()) {
            (Pull | ConsumerInfo, Some(stream), Some(name)) => Self::Consumer { stream, name },
            (DirectGet | MessageGet | StreamInfo, Some(stream), _) => Self::Stream(stream),
            _ => Self::Api,
        }
    }

    pub fn stream(&self) -> Option<&Name> {
        match self {
            Self::Stream(stream) | Self::Consumer { stream, .. } => Some(stream),
            Self::Api | Self::Services => None,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stream(stream) => write!(f, "stream {stream}"),
            Self::Consumer { stream, name } => write!(f, "consumer {stream} > {name}"),
            Self::Api => f.write_str("the JetStream API"),
            Self::Services => f.write_str("the application's services"),
        }
    }
}

/// Something that a failing server would cause. Its target is known to have worked.
#[derive(Clone, Debug)]
pub struct Symptom {
    /// When the operation that went wrong began.
    pub since: Time,
    pub harm: Harm,
    /// The server that it is about, where the finding has no client.
    pub(super) server: Option<SocketAddr>,
    /// An incident has taken it into account, so that asking again does not count it twice.
    pub(super) is_counted: bool,
}

#[derive(Clone, Debug)]
pub enum Harm {
    /// The operation did not take place.
    Failed(Target),
    /// So many got no answer, and may have taken place.
    InDoubt(Target, u64),
    /// JetStream said that it has no leader.
    NoLeader(Target),
    /// A lone server does not have a stream that it had before it restarted.
    StreamGone(Name),
    /// No operation failed: a message came twice, or a client had to leave.
    SideEffect,
}

impl Symptom {
    pub fn new(since: Time, harm: Harm) -> Self {
        Self { since, harm, server: None, is_counted: false }
    }

    pub fn at(server: SocketAddr, since: Time) -> Self {
        Self { server: Some(server), ..Self::new(since, Harm::SideEffect) }
    }

    pub(super) fn target(&self) -> Option<Target> {
        match &self.harm {
            Harm::Failed(target) | Harm::InDoubt(target, _) | Harm::NoLeader(target) => {
                Some(target.clone())
            }
            Harm::StreamGone(stream) => Some(Target::Stream(stream.clone())),
            Harm::SideEffect => None,
        }
    }
}

#[derive(Hash)]
pub enum Success {
    /// A stream acked a publish, which takes a leader and a quorum.
    Stored(Name),
    /// The JetStream API gave a result.
    Api(Target),
    Answered(Target),
}

/// Whose fault a symptom is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    Incident(u64),
    /// A server is under suspicion. Ask again.
    Undecided,
    Unrelated,
}
