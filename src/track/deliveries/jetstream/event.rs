//! What can be wrong with a JetStream consumer, apart from the timing of its acks.

use std::sync::Arc;
use std::time::Duration;

use crate::time::Time;
use crate::track::client::Client;
use crate::track::context::Context;
pub use crate::track::deliveries::lapse::Lapse;
use crate::track::event::Event;
use crate::track::ids::ConsumerId;
use crate::wire::jetstream::pull::PullRequest;

pub struct SupplyEvent {
    pub client: Arc<Client>,
    pub id: ConsumerId,
    pub fault: Fault,
}

pub enum Fault {
    /// The server ended a pull with a status that is not routine.
    PullRefused {
        pull: SentPull,
        code: u16,
        text: String,
    },
    /// A pull with heartbeats got none, while other pulls were being served.
    PullDropped {
        pull: SentPull,
    },
    /// After a pause longer than the threshold, something that was sent found nobody.
    Expired {
        lapse: Lapse,
        sent: Time,
        sign: Sign,
    },
    /// An ack that asked to be confirmed got a 503, and no pause explains that.
    AckUnheard {
        sequence: u64,
        deleted: Option<Time>,
    },
    HeartbeatsStopped {
        last_heard: Time,
        interval: Duration,
        deleted: Option<Time>,
    },
    /// The server described a consumer whose AckWait is not what was meant.
    AckWaitOverridden {
        requested: Duration,
        ack_wait: Duration,
    },
    AckWaitTooShort {
        ack_wait: Duration,
        is_backoff: bool,
    },
}

/// How a consumer was found to be gone.
#[derive(Clone, Copy)]
pub enum Sign {
    PullBounced,
    PullUnanswered,
    AckBounced,
}

#[derive(Clone, Copy)]
pub struct SentPull {
    pub at: Time,
    pub request: PullRequest,
}

pub(super) fn raise(cx: &mut Context, id: &ConsumerId, fault: Fault) {
    let event = SupplyEvent { client: Arc::clone(&cx.client), id: id.clone(), fault };
    cx.raise(Event::Supply(Box::new(event)));
}
