//! What the model of subscriptions tells the rules.

use std::sync::Arc;

use super::subscribers::SubscriberId;
use super::unheard::Publishes;
use super::waiting::Waiting;
use crate::wire::subject::Name;

pub enum InterestEvent {
    /// They reached no subscription that was seen, and no stream that is known.
    Unheard {
        publishes: Publishes,
        /// A subscription of another account or system that would have taken them.
        elsewhere: Option<Arc<Waiting>>,
    },
    /// Their reply subject is no inbox, and nobody was seen to subscribe or publish to it.
    StrayReplySubject { publishes: Publishes, reply: Name },
    /// All that happened around a subscription's start, first message or end has been counted, or
    /// it has waited a long time for a message.
    Review {
        subscriber: SubscriberId,
        /// It has ended, or the input has.
        is_last: bool,
    },
}
