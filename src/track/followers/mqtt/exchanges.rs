//! QoS 1 and 2 exchanges that still wait for a packet.

use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;
use hashlink::LinkedHashMap;

use crate::memory::{Lease, limits};
use crate::time::{Time, earliest};
use crate::track::followers::context::Context;
use crate::track::mqtt::event::{MqttEvent, QosPacket, QosStall, kept};
use crate::wire::Side;
use crate::wire::mqtt::Packet;
use crate::wire::subject::Name;

/// For each connection.
const CAPACITY: usize = limits::MQTT_EXCHANGES.capacity;

struct Exchange {
    awaits: QosPacket,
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

/// The exchanges in which it is one side's turn.
#[derive(Default)]
struct AwaitedPackets {
    /// The longest waiting first.
    open: LinkedHashMap<Key, Exchange, RandomState>,
    /// When it last answered the oldest. While it does, it is working through a backlog.
    progressed: Option<Time>,
}

impl AwaitedPackets {
    fn idle_since(&self) -> Option<Time> {
        let (_, oldest) = self.open.front()?;
        Some(oldest.since).max(self.progressed)
    }
}

pub struct Exchanges {
    client: AwaitedPackets,
    server: AwaitedPackets,
    lease: Lease,
    patience: Duration,
    not_reading: Vec<Side>,
}

impl Exchanges {
    pub fn new(cx: &Context) -> Self {
        Self {
            client: AwaitedPackets::default(),
            server: AwaitedPackets::default(),
            lease: cx.resources.counters.lease(&limits::MQTT_EXCHANGES),
            patience: cx.resources.thresholds.load().mqtt_qos_stall,
            not_reading: Vec::new(),
        }
    }

    fn owed_by(&mut self, side: Side) -> &mut AwaitedPackets {
        match side {
            Side::Client => &mut self.client,
            Side::Server => &mut self.server,
        }
    }

    pub fn advance(&mut self, cx: &Context, from: Side, packet: &Packet<'_>) {
        let (ack, id) = match *packet {
            Packet::Publish(publish) => {
                let Some(key) = publish.id.map(|id| (from, id)) else { return };
                let awaited = self.owed_by(from.opposite());
                if publish.duplicate && awaited.open.contains_key(&key) {
                    // A retransmission does not restart the wait, and shows the backlog to be too long.
                    awaited.progressed = None;
                } else {
                    let awaits =
                        if publish.qos == 1 { QosPacket::Puback } else { QosPacket::Pubrec };
                    self.remove(key);
                    self.insert(cx, key, awaits, Some(kept(publish.topic)));
                }
                return;
            }
            Packet::PubAck { id } => (QosPacket::Puback, id),
            Packet::PubRec { id } => (QosPacket::Pubrec, id),
            Packet::PubRel { id } => (QosPacket::Pubrel, id),
            Packet::PubComp { id } => (QosPacket::Pubcomp, id),
            _ => return,
        };
        let key = (ack.counterpart(from), id);
        let awaited = self.owed_by(from);
        if awaited.open.front().is_some_and(|(oldest, _)| *oldest == key) {
            awaited.progressed = Some(cx.now);
        }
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
        for (_, exchange) in self.client.open.drain().chain(self.server.open.drain()) {
            self.lease.give_back(exchange.cost());
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        earliest([self.client.idle_since(), self.server.idle_since()])
            .map(|since| since + self.patience)
    }

    pub fn tick(&mut self, cx: &mut Context) {
        self.judge(cx, Side::Client);
        self.judge(cx, Side::Server);
    }

    fn judge(&mut self, cx: &mut Context, owed_by: Side) {
        let patience = self.patience;
        while self.owed_by(owed_by).idle_since().is_some_and(|since| since + patience <= cx.now)
            && let Some(((_, packet_id), oldest)) = self.owed_by(owed_by).open.pop_front()
        {
            self.lease.give_back(oldest.cost());
            let others = self.remove_like(owed_by, oldest.awaits);
            // The packet may have been sent, and be stuck behind a side that does not read.
            if !self.not_reading.contains(&owed_by.opposite()) && cx.covers(oldest.since..) {
                cx.raise(MqttEvent::Stalled(QosStall {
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

    fn remove_like(&mut self, owed_by: Side, awaits: QosPacket) -> u64 {
        let (mut count, mut cost) = (0, 0);
        self.owed_by(owed_by).open.retain(|_, exchange| {
            if exchange.awaits == awaits {
                count += 1;
                cost += exchange.cost();
            }
            exchange.awaits != awaits
        });
        self.lease.give_back(cost);
        count
    }

    fn insert(&mut self, cx: &Context, key: Key, awaits: QosPacket, topic: Option<Name>) {
        let exchange = Exchange { awaits, since: cx.now, topic };
        let open = self.client.open.len() + self.server.open.len();
        if open < CAPACITY && self.lease.take(exchange.cost()) {
            self.owed_by(awaits.counterpart(key.0)).open.insert(key, exchange);
        } else {
            cx.resources.counters.evicted(&limits::MQTT_EXCHANGES);
        }
    }

    fn remove(&mut self, key: Key) -> Option<Exchange> {
        let exchange = self.client.open.remove(&key).or_else(|| self.server.open.remove(&key))?;
        self.lease.give_back(exchange.cost());
        Some(exchange)
    }
}
