//! What can go wrong with a connection as a whole.

use std::sync::Arc;
use std::time::Duration;

use super::reader::ReadStall;
use crate::catalog::{self, ErrKind, ProtocolError};
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::rate::Rate;
use crate::wire::handshake::Connect;
use crate::wire::subject::Name;
use crate::wire::trace_context::TraceId;

pub struct HealthEvent {
    pub client: Arc<Client>,
    pub fault: ConnectionFault,
    /// The server's own words, if it said any.
    pub err: Option<ErrReply>,
}

pub enum ConnectionFault {
    Denied(Denial),
    LoginRefused(Login),
    Stale {
        pings: Option<Pings>,
        stall: Option<ReadStall>,
    },
    /// The client closed the connection after these PINGs of its own had no answer.
    ServerSilent(Pings),
    /// `None` when no message above the announced limit was seen.
    TooLarge(Option<Oversized>),
    /// The server closed the connection of a client that had stopped reading.
    CutOff(Option<ReadStall>),
    /// The server closed the connection of a client that was reading, but too slowly.
    Outrun(ReadStall),
    /// The client is not reading. The server's close, if there was one, is stuck behind the backlog.
    NotReading(ReadStall),
    Churn {
        rate: Rate,
        longest: Duration,
        /// Most of them subscribed to a subject that none of the others did.
        do_different_work: bool,
    },
    /// Any other `-ERR`, with the subject that it is about where that is evident.
    Other {
        subject: Option<Name>,
    },
}

/// An `-ERR`.
#[derive(Clone)]
pub struct ErrReply {
    pub text: String,
    pub entry: Option<&'static ProtocolError>,
}

impl ErrReply {
    pub fn new(text: &[u8]) -> Self {
        const LONGEST: usize = 1024;
        let text: String = String::from_utf8_lossy(text).chars().take(LONGEST).collect();
        Self { entry: catalog::protocol_error(&text), text }
    }

    pub fn kind(&self) -> ErrKind {
        self.entry.map_or(ErrKind::Other, |entry| entry.kind)
    }
}

pub enum Denial {
    Publish {
        subject: Name,
        was_request: bool,
        trace_id: Option<TraceId>,
    },
    /// The server keeps this reply subject for itself.
    ReplySubject(Name),
    Subscription {
        subject: Name,
        queue: Option<Name>,
    },
    /// A subscription on which the client expects replies. `used` is when it last named a subject in it.
    Inbox {
        subject: Name,
        used: Option<Time>,
    },
}

/// The server's default `write_deadline`.
pub const WRITE_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub struct Login {
    /// `None` when no CONNECT was seen.
    pub credentials: Option<Credentials>,
    pub was_accepted: bool,
    /// When the connection opened, if that was seen.
    pub opened: Option<Time>,
}

/// What kind a CONNECT held.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Credentials {
    None,
    UserAlone,
    Password,
    Token,
    Nkey,
    Jwt,
}

impl Credentials {
    pub fn of(connect: &Connect) -> Self {
        match connect {
            Connect { jwt: Some(_), .. } => Self::Jwt,
            Connect { nkey: Some(_), .. } => Self::Nkey,
            Connect { pass: Some(_), .. } => Self::Password,
            Connect { auth_token: Some(_), .. } => Self::Token,
            Connect { user: Some(_), .. } => Self::UserAlone,
            _ => Self::None,
        }
    }
}

/// One side's PINGs since the other's last PONG.
#[derive(Clone, Copy)]
pub struct Pings {
    pub count: u64,
    pub first: Time,
}

pub struct Oversized {
    pub at: Time,
    pub subject: Name,
    pub header_size: usize,
    pub total_size: usize,
    pub max_payload: usize,
}
