//! An ack that asks to be confirmed, and the 503 that it gets when its consumer is not there.

use std::sync::Arc;

use super::descriptions::Deletions;
use super::known::{may_have_expired, raise};
use crate::time::Time;
use crate::track::deliveries::fault::{ConsumerFault, GoneSign};
use crate::track::deliveries::settings::ConsumerOrigin;
use crate::track::deliveries::store::ConsumerHandle;
use crate::track::followers::consumers::visit;
use crate::track::followers::context::Context;
use crate::wire::jetstream::info::AckPolicy;

/// Only a connection's latest is kept: when a consumer is gone, that one bounces with the rest.
#[derive(Default)]
pub struct Confirmation {
    inbox: Vec<u8>,
    ack: Option<SentAck>,
}

#[derive(Clone, Copy)]
pub struct SentAck {
    pub at: Time,
    pub consumer: ConsumerHandle,
    pub sequence: u64,
}

impl Confirmation {
    pub fn expect(&mut self, inbox: &[u8], ack: Option<SentAck>) {
        inbox.clone_into(&mut self.inbox);
        self.ack = ack;
    }

    /// Returns whether the 503 was for the ack.
    pub fn bounced(&mut self, cx: &mut Context, inbox: &[u8], deletions: &Deletions) -> bool {
        let Some(ack) = self.ack.take_if(|_| self.inbox == inbox) else { return false };
        let found = visit(cx, ack.consumer, |consumer, _| match &consumer.ledger.origin {
            ConsumerOrigin::JetStream(id) => {
                Some((Arc::clone(id), consumer.inactivity.idle, consumer.last_delivery))
            }
            ConsumerOrigin::Stan(_) => None,
        });
        if let Some((id, lapse, delivered)) = found.flatten()
            && !deletions.includes(&id, delivered.unwrap_or_default())
        {
            let deleted = cx.account.lock().configs.consumer_deleted(&id);
            let policy =
                cx.account.lock().configs.consumer(&id).map(|it| it.info.config.ack_policy);
            let fault = match lapse.filter(|lapse| may_have_expired(cx, &id, lapse)) {
                _ if policy == Some(AckPolicy::None) => ConsumerFault::AckNotExpected,
                Some(lapse) => {
                    ConsumerFault::Expired { lapse, sent: ack.at, sign: GoneSign::AckBounced }
                }
                None => ConsumerFault::AckUnheard {
                    sequence: ack.sequence,
                    deleted,
                    is_policy_known: policy.is_some(),
                },
            };
            raise(cx, &id, fault);
        }
        true
    }
}
