//! How a follower reaches a consumer in its account.

use std::sync::Arc;

use crate::time::Time;

use super::context::Context;
use crate::track::account::state::Account;
use crate::track::deliveries::consumer::Consumer;
use crate::track::deliveries::context::ConsumerContext;
use crate::track::deliveries::holder::{Holder, HolderId};
use crate::track::deliveries::settings::{AckSettings, ConsumerOrigin};
use crate::track::deliveries::store::{ConsumerHandle, ConsumerKey, HolderRef};

/// Works on a consumer, unless it has been evicted.
#[inline]
pub fn visit<T>(
    cx: &mut Context,
    handle: ConsumerHandle,
    work: impl FnOnce(&mut Consumer, &mut ConsumerContext<'_>) -> T,
) -> Option<T> {
    let Account { deliveries, configs, is_isolated, .. } = cx.account.lock();
    let mut consumer_cx = ConsumerContext {
        now: cx.now,
        is_isolated: *is_isolated,
        resources: &cx.resources,
        events: &mut cx.events,
    };
    deliveries.visit(handle, configs, &mut consumer_cx, work)
}

/// Makes the client a holder of the consumer. `None` if there is no room for that.
pub fn join(
    cx: &mut Context,
    key: &ConsumerKey,
    origin: ConsumerOrigin,
    subscription: u32,
    settings: Option<Arc<AckSettings>>,
) -> Option<HolderRef> {
    let id = HolderId { connection: cx.client.connection, subscription };
    let holder = Holder::new(cx.now, id, Arc::clone(&cx.client), settings);
    let consumer = cx.account.lock().open_consumer(key, || origin, cx.now);
    let holder = visit(cx, consumer, |consumer, _| consumer.admit(holder))?;
    Some(HolderRef { consumer, holder })
}

/// Nothing more will be seen of the holder. `unsubscribed` is when it said so, if it did.
pub fn leave(
    cx: &mut Context,
    holder_ref: HolderRef,
    subscription: u32,
    unsubscribed: Option<Time>,
) {
    let id = HolderId { connection: cx.client.connection, subscription };
    visit(cx, holder_ref.consumer, |consumer, consumer_cx| {
        // The place of a client that has left may already be another's.
        let holder = consumer.ledger.holder_mut(holder_ref.holder);
        if holder.id == id {
            holder.unsubscribed = holder.unsubscribed.or(unsubscribed);
            consumer.release(consumer_cx, holder_ref.holder);
        }
    });
}
