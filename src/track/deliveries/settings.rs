//! Where messages come from, and on what terms they must be acked.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::track::base::ids::ConsumerId;
use crate::wire::jetstream::info::{AckPolicy, ConsumerSettings, DEFAULT_ACK_WAIT};
use crate::wire::stan::SubscriptionRequest;
use crate::wire::subject::Name;

#[derive(Clone, Debug)]
pub enum ConsumerOrigin {
    JetStream(Arc<ConsumerId>),
    Stan(Arc<StanId>),
}

/// `ORDERS > billing`, as the `nats` command writes it; a subscription goes by its group and durable.
impl fmt::Display for ConsumerOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::JetStream(id) => write!(f, "{} > {}", id.stream.name, id.name),
            Self::Stan(id) => {
                write!(f, "STAN {}", id.channel)?;
                [&id.queue, &id.durable]
                    .into_iter()
                    .flatten()
                    .try_for_each(|name| write!(f, " > {name}"))
            }
        }
    }
}

/// The NATS Streaming subscriptions that share one position in a channel.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct StanId {
    pub cluster: Option<Name>,
    pub channel: Name,
    pub queue: Option<Name>,
    pub durable: Option<Name>,
    /// What sets it apart outside a queue group: the client id of a durable, or else the inbox.
    pub owner: Option<Name>,
}

/// A configuration that was seen. Nothing here is ever an estimate.
#[derive(Debug)]
pub struct AckSettings {
    pub policy: AckPolicy,
    pub ack_wait: Duration,
    pub backoff: Vec<Duration>,
    pub max_deliver: Option<u64>,
    /// `max_ack_pending`, or MaxInflight.
    pub max_ack_pending: Option<u64>,
    pub is_pull: bool,
    pub inactive_threshold: Option<Duration>,
}

impl AckSettings {
    pub fn of_consumer(settings: &ConsumerSettings) -> Self {
        let backoff: Vec<_> = settings.backoff.iter().filter_map(|wait| wait.get()).collect();
        let ack_wait = backoff.first().copied().or(settings.ack_wait.get());
        Self {
            policy: settings.ack_policy,
            ack_wait: ack_wait.unwrap_or(DEFAULT_ACK_WAIT),
            backoff,
            max_deliver: settings.max_deliver.get(),
            max_ack_pending: settings.max_ack_pending.get(),
            is_pull: !settings.is_push(),
            inactive_threshold: settings.inactive_threshold.get(),
        }
    }

    pub fn of_stan(request: &SubscriptionRequest) -> Self {
        Self {
            policy: AckPolicy::Explicit,
            ack_wait: Duration::from_secs(request.ack_wait_seconds.unsigned_abs().into()),
            backoff: Vec::new(),
            max_deliver: None,
            max_ack_pending: Some(request.max_in_flight.unsigned_abs().into()),
            is_pull: false,
            inactive_threshold: None,
        }
    }

    pub fn needs_acks(&self) -> bool {
        matches!(self.policy, AckPolicy::Explicit | AckPolicy::All)
    }

    /// How long the server waits after a message's `count`th delivery.
    pub fn wait_after(&self, count: u64) -> Duration {
        let step = usize::try_from(count.saturating_sub(1)).unwrap_or(usize::MAX);
        self.backoff.get(step).or(self.backoff.last()).copied().unwrap_or(self.ack_wait)
    }

    /// A count above the limit shows that the limit has been raised out of sight.
    pub fn is_last_attempt(&self, count: u64) -> bool {
        self.max_deliver == Some(count)
    }
}

/// The server's clock starts a little before the delivery passes here.
pub fn is_overdue(took: Duration, wait: Duration) -> bool {
    took >= wait - wait / 20
}
