//! QoS 1 and 2 exchanges that still wait for a packet.

use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;
use hashlink::LinkedHashMap;

use super::{MqttEvent, kept};
use crate::time::{Time, earliest};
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

/// The exchanges in which it is one side's turn.
#[derive(Default)]
struct Debts {
    /// The longest waiting first.
    open: LinkedHashMap<Key, Exchange, RandomState>,
    /// When it last answered the oldest. While it does, it is working through a backlog.
    progressed: Option<Time>,
}

impl Debts {
    fn idle_since(&self) -> Option<Time> {
        let (_, oldest) = self.open.front()?;
        Some(oldest.since).max(self.progressed)
    }
}

pub struct Exchanges {
    client: Debts,
    server: Debts,
    lease: Lease,
    patience: Duration,
    not_reading: Vec<Side>,
}

impl Exchanges {
    pub fn new(cx: &Context) -> Self {
        Self {
            client: Debts::default(),
            server: Debts::default(),
            lease: cx.shared.request_budget.lease(),
            patience: cx.shared.thresholds.mqtt_qos_stall,
            not_reading: Vec::new(),
        }
    }

    fn owed_by(&mut self, side: Side) -> &mut Debts {
        match side {
            Side::Client => &mut self.client,
            Side::Server => &mut self.server,
        }
    }

    pub fn advance(&mut self, cx: &Context, from: Side, packet: &Packet<'_>) {
        let (ack, id) = match *packet {
            Packet::Publish(publish) => {
                let Some(key) = publish.id.map(|id| (from, id)) else { return };
                let debts = self.owed_by(from.opposite());
                if publish.duplicate && debts.open.contains_key(&key) {
                    // A retransmission does not restart the wait, and shows the backlog to be too long.
                    debts.progressed = None;
                } else {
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
        let debts = self.owed_by(from);
        if debts.open.front().is_some_and(|(oldest, _)| *oldest == key) {
            debts.progressed = Some(cx.now);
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

    fn remove_like(&mut self, owed_by: Side, awaits: Ack) -> u64 {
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

    fn insert(&mut self, cx: &Context, key: Key, awaits: Ack, topic: Option<Name>) {
        let exchange = Exchange { awaits, since: cx.now, topic };
        let open = self.client.open.len() + self.server.open.len();
        if open < CAPACITY && self.lease.take(exchange.cost()) {
            self.owed_by(awaits.counterpart(key.0)).open.insert(key, exchange);
        } else {
            cx.shared.counters.evicted("mqtt_exchanges");
        }
    }

    fn remove(&mut self, key: Key) -> Option<Exchange> {
        let exchange = self.client.open.remove(&key).or_else(|| self.server.open.remove(&key))?;
        self.lease.give_back(exchange.cost());
        Some(exchange)
    }
}
