//! How a connection fares: its login, its pings, its pace, the server's `-ERR`s, and its end.

mod churn;
mod denials;
mod generated;
mod stall;
mod vitals;

use std::sync::Arc;
use std::time::Duration;

pub use self::churn::ShortLives;
pub use self::denials::{Denial, Denials};
pub use self::generated::before_generated;
pub use self::stall::Stall;
pub use self::vitals::{Credentials, Login, Oversized, Pings, Vitals, WRITE_DEADLINE};
use super::client::Client;
use super::context::Context;
use super::event::Event;
use super::window::Rate;
use crate::catalog::{self, ProtocolError};
use crate::wire::subject::Name;

pub struct HealthEvent {
    pub client: Arc<Client>,
    pub trouble: Trouble,
    /// The server's own words, if it said any.
    pub complaint: Option<Complaint>,
}

pub enum Trouble {
    Denied(Denial),
    LoginRefused(Login),
    Stale {
        pings: Option<Pings>,
        stall: Option<Stall>,
    },
    /// `None` when no message above the announced limit was seen.
    TooLarge(Option<Oversized>),
    /// The server closed the connection of a client that had stopped reading.
    CutOff(Option<Stall>),
    /// The server closed the connection of a client that was reading, but too slowly.
    Outrun(Stall),
    /// The client is not reading. The server's close, if there was one, is stuck behind the backlog.
    NotReading(Stall),
    Churn {
        rate: Rate,
        longest: Duration,
    },
    /// Any other `-ERR`, with the subject that it is about where that is evident.
    Other {
        subject: Option<Name>,
    },
}

/// An `-ERR`.
#[derive(Clone)]
pub struct Complaint {
    pub text: String,
    pub entry: Option<&'static ProtocolError>,
}

impl Complaint {
    fn new(text: &[u8]) -> Self {
        const LONGEST: usize = 1024;
        let text: String = String::from_utf8_lossy(text).chars().take(LONGEST).collect();
        Self { entry: catalog::protocol_error(&text), text }
    }

    /// Its name in the catalogue.
    pub fn name(&self) -> &'static str {
        self.entry.map_or("", |entry| &entry.explanation.name)
    }

    /// The rule that the catalogue leaves it to.
    pub fn rule(&self) -> Option<&'static str> {
        self.entry?.explanation.rule.as_deref()
    }
}

fn raise(cx: &mut Context, trouble: Trouble, complaint: Option<Complaint>) {
    let event = HealthEvent { client: Arc::clone(&cx.client), trouble, complaint };
    cx.raise(Event::Health(Box::new(event)));
}
