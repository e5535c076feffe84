//! What can be wrong with a JetStream consumer, apart from the timing of its acks.

use std::sync::Arc;
use std::time::Duration;

use super::inactivity::IdlePeriod;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::ids::ConsumerId;
use crate::wire::jetstream::pull::PullRequest;

pub struct ConsumerFaultEvent {
    pub client: Arc<Client>,
    pub id: ConsumerId,
    pub fault: ConsumerFault,
}

pub enum ConsumerFault {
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
        lapse: IdlePeriod,
        sent: Time,
        sign: GoneSign,
    },
    /// An ack that asked to be confirmed got a 503, and no pause explains that.
    AckUnheard {
        sequence: u64,
        deleted: Option<Time>,
        is_policy_known: bool,
    },
    FlowControlUnanswered {
        asked: Time,
    },
    /// Pulls through an import got one message each, and not the status that ends them.
    OneReplyImported {
        sent: Time,
        batch: u64,
        waiting: u64,
    },
    /// Pulls bring nothing while messages are unsettled, and the configuration was not seen.
    StuckUnconfigured,
    /// The same, from a consumer whose ack policy is none.
    AckNotExpected,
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
pub enum GoneSign {
    PullBounced,
    PullUnanswered,
    AckBounced,
}

#[derive(Clone, Copy)]
pub struct SentPull {
    pub at: Time,
    pub request: PullRequest,
}
