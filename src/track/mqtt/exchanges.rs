//! QoS 1 and 2 exchanges that still wait for a packet.

use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;
use hashlink::LinkedHashMap;

use super::{MqttEvent, kept};
use crate::time::Time;
use crate::track::budget::Lease;
use crate::track::client::Client;
use crate::track::context::Context;
use crate::wire::Side;
use crate::wire::mqtt::Packet;
use crate::wire::subject::Name;

/// For each connection.
const CAPACITY: usize = 4096;

/// QoS 1 is PUBLISH, PUBACK. QoS 2 is PUBLISH, PUBREC, PUBREL, PUBCOMP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ack {
    Puback,
    Pubrec,
    Pubrel,
    Pubcomp,
}

impl Ack {
    /// Who sends it, given the publisher; and equally the publisher, given who sent it.
    fn counterpart(self, side: Side) -> Side {
        if self == Self::Pubrel { side } else { side.opposite() }
    }

    fn next(self) -> Option<Self> {
        match self {
            Self::Pubrec => Some(Self::Pubrel),
            Self::Pubrel => Some(Self::Pubcomp),
            Self::Puback | Self::Pubcomp => None,
        }
    }
}

/// The oldest of the exchanges that one side has left without one kind of packet.
pub struct Stall {
    pub client: Arc<Client>,
    pub missing: Ack,
    pub owed_by: Side,
    pub packet_id: u16,
    /// Absent if the PUBLISH was not seen.
    pub topic: Option<Name>,
    /// When the packet before the missing one passed.
    pub since: Time,
    /// How many later exchanges wait for the same.
    pub others: u64,
}

struct Exchange {
    awaits: Ack,
    since: Time,
    topic: Option<Name>,
}

impl Exchange {
    fn cost(&self) -> usize {
        2 * size_of::<Self>() + self.topic.as_ref().map_or(0, Name::len)
    }
}

/// Each side numbers its own publishes, so an exchange is a publisher and a packet id.
type Key = (Side, u16);

pub struct Exchanges {
    /// The longest waiting first.
    open: LinkedHashMap<Key, Exchange, RandomState>,
    lease: Lease,
    patience: Duration,
    not_reading: Vec<Side>,
}

impl Exchanges {
    pub fn new(cx: &Context) -> Self {
        Self {
            open: LinkedHashMap::with_hasher(RandomState::new()),
            lease: cx.shared.request_budget.lease(),
            patience: cx.shared.thresholds.mqtt_qos_stall,
            not_reading: Vec::new(),
        }
    }

    pub fn advance(&mut self, cx: &Context, from: Side, packet: &Packet<'_>) {
        let (ack, id) = match *packet {
            Packet::Publish(publish) => {
                let Some(key) = publish.id.map(|id| (from, id)) else { return };
                // A retransmission does not restart the wait.
                if !(publish.duplicate && self.open.contains_key(&key)) {
                    let awaits = if publish.qos == 1 { Ack::Puback } else { Ack::Pubrec };
                    self.remove(key);
                    self.insert(cx, key, awaits, Some(kept(publish.topic)));
                }
                return;
            }
            Packet::PubAck { id } => (Ack::Puback, id),
            Packet::PubRec { id } => (Ack::Pubrec, id),
            Packet::PubRel { id } => (Ack::Pubrel, id),
            Packet::PubComp { id } => (Ack::Pubcomp, id),
            _ => return,
        };
        let key = (ack.counterpart(from), id);
        let topic = self.remove(key).and_then(|exchange| exchange.topic);
        if let Some(awaits) = ack.next() {
            self.insert(cx, key, awaits, topic);
        }
    }

    pub fn blocked(&mut self, reader: Side, is_blocked: bool) {
        self.not_reading.retain(|side| *side != reader);
        self.not_reading.extend(is_blocked.then_some(reader));
    }

    pub fn clear(&mut self) {
        for (_, exchange) in self.open.drain() {
            self.lease.give_back(exchange.cost());
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        self.open.front().map(|(_, exchange)| exchange.since + self.patience)
    }

    pub fn tick(&mut self, cx: &mut Context) {
        while self.deadline().is_some_and(|due| due <= cx.now)
            && let Some(((publisher, packet_id), oldest)) = self.open.pop_front()
        {
            self.lease.give_back(oldest.cost());
            let others = self.remove_like(publisher, oldest.awaits);
            let owed_by = oldest.awaits.counterpart(publisher);
            // The packet may have been sent, and be stuck behind a side that does not read.
            if !self.not_reading.contains(&owed_by.opposite()) {
                cx.raise(MqttEvent::Stalled(Stall {
                    client: Arc::clone(&cx.client),
                    missing: oldest.awaits,
                    owed_by,
                    packet_id,
                    topic: oldest.topic,
                    since: oldest.since,
                    others,
                }));
            }
        }
    }

    fn remove_like(&mut self, publisher: Side, awaits: Ack) -> u64 {
        let before = self.open.len();
        self.open.retain(|(side, _), exchange| {
            let is_alike = *side == publisher && exchange.awaits == awaits;
            if is_alike {
                self.lease.give_back(exchange.cost());
            }
            !is_alike
        });
        (before - self.open.len()) as u64
    }

    fn insert(&mut self, cx: &Context, key: Key, awaits: Ack, topic: Option<Name>) {
        let exchange = Exchange { awaits, since: cx.now, topic };
        if self.open.len() < CAPACITY && self.lease.take(exchange.cost()) {
            self.open.insert(key, exchange);
        } else {
            cx.shared.counters.evicted("mqtt_exchanges");
        }
    }

    fn remove(&mut self, key: Key) -> Option<Exchange> {
        self.open.remove(&key).inspect(|exchange| self.lease.give_back(exchange.cost()))
    }
}
