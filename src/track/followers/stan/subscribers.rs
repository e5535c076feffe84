//! One connection's NATS Streaming subscriptions, whose deliveries and acks feed the timing model.

use std::sync::Arc;

use crate::memory::limits;
use crate::time::Time;
use crate::track::base::table::{Table, bytes_in};
use crate::track::deliveries::ack::{AckKind, ClientAck, Delivery};
use crate::track::deliveries::settings::{AckSettings, ConsumerOrigin, StanId};
use crate::track::deliveries::store::{ConsumerKey, HolderRef};
use crate::track::followers::consumers::{join, leave, visit};
use crate::track::followers::context::Context;
use crate::wire::nats::Message;
use crate::wire::stan::{Ack, MsgProto, SubscriptionRequest};
use crate::wire::subject::{Name, name};

pub struct StanSubscribers {
    by_inbox: Table<Box<[u8]>, Subscriber>,
    inbox_of_ack_inbox: Table<Box<[u8]>, Box<[u8]>>,
    subscribed: u32,
}

struct Subscriber {
    id: Arc<StanId>,
    client_id: Option<Name>,
    settings: Option<Arc<AckSettings>>,
    /// Tells it from the connection's other subscriptions.
    number: u32,
    unsubscribed: Option<Time>,
    holder_ref: Option<HolderRef>,
    ack_inbox: Option<Box<[u8]>>,
}

impl Default for StanSubscribers {
    fn default() -> Self {
        Self {
            by_inbox: Table::new(&limits::STAN_SUBSCRIPTIONS),
            inbox_of_ack_inbox: Table::new(&limits::STAN_ACK_INBOXES),
            subscribed: 0,
        }
    }
}

pub fn optional(text: &str) -> Option<Name> {
    (!text.is_empty()).then(|| text.into())
}

impl StanSubscribers {
    /// At the request, because a resumed durable's messages may come ahead of the reply.
    pub fn subscribe(
        &mut self,
        cx: &Context,
        request: &SubscriptionRequest,
        cluster: Option<Name>,
    ) {
        let (queue, durable) = (optional(&request.queue), optional(&request.durable));
        let owner = match (&queue, &durable) {
            (Some(_), _) => None,
            (None, Some(_)) => optional(&request.client_id),
            (None, None) => Some(name(&request.inbox)),
        };
        let id =
            StanId { cluster, channel: request.channel.as_str().into(), queue, durable, owner };
        let settings = AckSettings::of_stan(request);
        let bytes = size_of::<(StanId, AckSettings)>() + bytes_in(&(&id, &request.client_id));
        let subscriber = Subscriber {
            client_id: optional(&request.client_id),
            settings: Some(Arc::new(settings)),
            ..self.subscriber(id)
        };
        self.by_inbox.insert_holding(
            cx.now,
            request.inbox[..].into(),
            subscriber,
            bytes,
            &cx.resources.counters,
        );
    }

    /// A delivery came on an inbox whose subscription was not seen.
    #[cold]
    fn infer(&mut self, cx: &Context, message: &Message<'_>) {
        let channel = MsgProto::channel_of(message.body).unwrap_or_default();
        let inbox = message.head.subject;
        let id = StanId { channel: name(channel), owner: Some(name(inbox)), ..StanId::default() };
        let bytes = size_of_val(&id) + bytes_in(&id);
        let subscriber = self.subscriber(id);
        self.by_inbox.insert_holding(
            cx.now,
            inbox.into(),
            subscriber,
            bytes,
            &cx.resources.counters,
        );
    }

    pub fn name_ack_inbox(&mut self, cx: &Context, inbox: &[u8], ack_inbox: &[u8]) {
        if let Some(subscriber) = self.by_inbox.touch(cx.now, inbox) {
            subscriber.ack_inbox = Some(ack_inbox.into());
            let counters = &cx.resources.counters;
            self.inbox_of_ack_inbox.insert_holding(
                cx.now,
                ack_inbox.into(),
                inbox.into(),
                inbox.len(),
                counters,
            );
        }
    }

    /// `inbox` may be either of the two.
    pub fn end(&mut self, cx: &mut Context, inbox: &[u8]) {
        let inbox = self.inbox_of_ack_inbox.get(inbox).map_or(inbox, |inbox| inbox);
        let Some(subscriber) = self.by_inbox.touch(cx.now, inbox) else { return };
        subscriber.unsubscribe(cx);
    }

    /// Several clients can share a NATS connection. Those that are not known by id go with any.
    pub fn close(&mut self, cx: &mut Context, client_id: &Name) {
        for (_, subscriber) in self.by_inbox.iter_mut() {
            if subscriber.client_id.as_ref().is_none_or(|id| id == client_id) {
                subscriber.unsubscribe(cx);
            }
        }
    }

    #[inline]
    pub fn delivered(&mut self, cx: &mut Context, message: &Message<'_>) {
        if self.by_inbox.touch(cx.now, message.head.subject).is_none() {
            self.infer(cx, message);
        }
        let Some(subscriber) = self.by_inbox.touch(cx.now, message.head.subject) else { return };
        if let Some(proto) = decode::<MsgProto>(cx, message).filter(|proto| proto.sequence > 0) {
            let (sequence, count) = (proto.sequence, proto.count());
            // First deliveries go in the channel's order, so what is skipped went unseen.
            let number = (count == 1).then_some(sequence);
            let headers = message.headers;
            subscriber.deliver(cx, &Delivery { sequence, count, number, waiting: 0, headers });
        }
    }

    #[inline]
    pub fn acked(&mut self, cx: &mut Context, message: &Message<'_>) {
        let ack_inbox = message.head.subject;
        let is_known = self.inbox_of_ack_inbox.get(ack_inbox).is_some();
        let Some(Ack { channel, sequence }) = Ack::parse(message.body) else {
            return cx.resources.counters.skipped("stan_message");
        };
        if !is_known {
            self.infer_ack_inbox(cx, ack_inbox, channel, sequence);
        }
        let inbox = self.inbox_of_ack_inbox.get(ack_inbox);
        let Some(holder_ref) = inbox.and_then(|inbox| self.by_inbox.get(inbox)?.holder_ref) else {
            return;
        };
        let answer = ClientAck { sequence, count: None, kind: AckKind::Ack };
        visit(cx, holder_ref.consumer, |consumer, consumer_cx| {
            consumer.acked(consumer_cx, holder_ref.holder, &answer)
        });
    }

    /// Of several subscriptions to the channel, it is the one that has waited longest for this ack.
    #[cold]
    fn infer_ack_inbox(
        &mut self,
        cx: &mut Context,
        ack_inbox: &[u8],
        channel: &[u8],
        sequence: u64,
    ) {
        // This runs for each ack that stays unexplained, so only the latest busy are searched.
        const MOST_SEARCHED: usize = 256;
        let mut latest = self.by_inbox.iter().rev();
        let mut candidates: Vec<_> = (latest.by_ref().take(MOST_SEARCHED))
            .filter(|(_, it)| it.ack_inbox.is_none() && it.id.channel.as_bytes() == channel)
            .collect();
        candidates.reverse();
        let is_all = latest.next().is_none();
        drop(latest);
        let mut holds_it = |subscriber: &Subscriber| {
            let holder_ref = subscriber.holder_ref;
            holder_ref.and_then(|holder_ref| {
                visit(cx, holder_ref.consumer, |consumer, _| {
                    consumer.ledger.pending.get_mut(sequence).is_some()
                })
            })
        };
        let found = match candidates[..] {
            [only] if is_all => Some(only),
            _ => candidates.into_iter().find(|(_, subscriber)| holds_it(subscriber) == Some(true)),
        };
        if let Some(inbox) = found.map(|(inbox, _)| inbox.clone()) {
            self.name_ack_inbox(cx, &inbox, ack_inbox);
        }
    }

    pub fn finished(&self, cx: &mut Context) {
        self.by_inbox.iter().for_each(|(_, subscriber)| subscriber.release(cx));
    }

    fn subscriber(&mut self, id: StanId) -> Subscriber {
        self.subscribed = self.subscribed.wrapping_add(1);
        Subscriber {
            id: Arc::new(id),
            client_id: None,
            settings: None,
            number: self.subscribed,
            unsubscribed: None,
            holder_ref: None,
            ack_inbox: None,
        }
    }
}

impl Subscriber {
    #[inline]
    fn deliver(&mut self, cx: &mut Context, delivery: &Delivery<'_>) {
        let attend = |cx: &mut Context, holder_ref: Option<HolderRef>| {
            let HolderRef { consumer, holder } = holder_ref?;
            visit(cx, consumer, |consumer, consumer_cx| {
                consumer.delivered(consumer_cx, holder, delivery)
            })
        };
        if attend(cx, self.holder_ref).is_none() {
            let (key, origin) =
                (ConsumerKey::Stan(self.id.clone()), ConsumerOrigin::Stan(self.id.clone()));
            self.holder_ref = join(cx, &key, origin, self.number, self.settings.clone());
            attend(cx, self.holder_ref);
        }
    }

    fn unsubscribe(&mut self, cx: &mut Context) {
        self.unsubscribed.get_or_insert(cx.now);
        self.release(cx);
    }

    fn release(&self, cx: &mut Context) {
        if let Some(holder_ref) = self.holder_ref {
            leave(cx, holder_ref, self.number, self.unsubscribed);
        }
    }
}

pub fn decode<T: prost::Message + Default>(cx: &Context, message: &Message<'_>) -> Option<T> {
    let decoded = message.whole_body().and_then(|body| T::decode(body).ok());
    if decoded.is_none() {
        cx.resources.counters.skipped("stan_message");
    }
    decoded
}
