//! What the account knows of a JetStream consumer, and how a fault of one is raised.

use std::sync::Arc;

use crate::time::Time;
use crate::track::base::ids::ConsumerId;
use crate::track::deliveries::fault::{ConsumerFault, ConsumerFaultEvent};
use crate::track::deliveries::inactivity::IdlePeriod;

use crate::track::followers::context::Context;
use crate::wire::handshake::Release;

/// False if the pause was too short, the consumer was deleted first, or it may have been used unseen.
pub fn may_have_expired(cx: &mut Context, id: &ConsumerId, lapse: &IdlePeriod) -> bool {
    let deleted = cx.account.lock().configs.consumer_deleted(id);
    // From 2.11.7 the server first lets the AckWait of every unacked message run out.
    let acks_due =
        lapse.acks_due.filter(|_| !cx.client.server.is_older_than_patch(Release(2, 11), 7));
    let expiry = acks_due.map_or(lapse.since, |due| due.max(lapse.since)) + lapse.threshold;
    expiry < lapse.until && deleted.is_none_or(|at| at >= expiry) && cx.covers(lapse.since..)
}

pub fn last_delivery(cx: &mut Context, id: &ConsumerId) -> Option<Time> {
    let deliveries = &cx.account.lock().deliveries;
    deliveries.get(&deliveries.key_of(id))?.last_delivery
}

pub fn raise(cx: &mut Context, id: &ConsumerId, fault: ConsumerFault) {
    cx.raise(ConsumerFaultEvent { client: Arc::clone(&cx.client), id: id.clone(), fault });
}
