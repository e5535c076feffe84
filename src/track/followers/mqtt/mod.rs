//! MQTT connections: the login, subscriptions, and QoS 1 and 2 exchanges.

mod exchanges;
mod login;
mod subscribes;
mod topics;

use std::sync::Arc;

use self::exchanges::Exchanges;
use self::subscribes::Subscribes;
use self::topics::Topics;
use super::context::Context;
use super::follower::Follower;
use crate::time::Time;
use crate::track::base::ending::Close;
use crate::track::mqtt::client_ids::ConnectedDevices;
use crate::track::mqtt::event::{ConnectAttempt, MqttEvent, Takeover};
use crate::wire::Side;
use crate::wire::mqtt::{Connect, LEVEL_3_1_1, Packet};
use crate::wire::nats::Head;
use crate::wire::subject::Name;

/// Empty until the first MQTT packet, so that it costs a NATS connection one pointer.
#[derive(Default)]
pub struct Mqtt(Option<Box<Device>>);

struct Device {
    phase: Phase,
    exchanges: Exchanges,
    subscribes: Subscribes,
    topics: Topics,
}

enum Phase {
    /// The CONNECT was not seen.
    Joined,
    Connecting(ConnectAttempt),
    Connected {
        client_id: Name,
        _membership: Arc<ConnectedDevices>,
    },
    /// Refused, leaving, closed, or speaking a version with other packets.
    Over,
}

impl Follower for Mqtt {
    fn mqtt(&mut self, cx: &mut Context, from: Side, packet: &Packet<'_>) {
        let device = self.0.get_or_insert_with(|| Box::new(Device::new(cx)));
        match packet {
            Packet::Connect(connect) => device.connect(cx, connect),
            _ if matches!(device.phase, Phase::Over) => {}
            Packet::ConnAck { return_code, .. } => device.acknowledged(cx, *return_code),
            Packet::Subscribe { id, filters } => device.subscribes.sent(cx, *id, filters),
            Packet::SubAck { id, return_codes } => device.subscribes.acked(cx, *id, return_codes),
            Packet::Disconnect => device.end(cx),
            _ => {
                device.topics.read(cx, from, packet);
                device.exchanges.advance(cx, from, packet);
            }
        }
    }

    fn blocked(&mut self, _: &mut Context, reader: Side, is_blocked: bool) {
        if let Some(device) = &mut self.0 {
            device.exchanges.blocked(reader, is_blocked);
        }
    }

    fn gap(&mut self, cx: &mut Context) {
        if let Some(device) = &mut self.0 {
            device.forget_what_is_open(cx);
        }
    }

    fn closed(&mut self, cx: &mut Context, close: Close, _: Option<Head<'_>>) {
        if let Some(device) = &mut self.0 {
            device.closed(cx, close);
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.0.as_ref()?.exchanges.deadline()
    }

    fn tick(&mut self, cx: &mut Context) {
        if let Some(device) = &mut self.0 {
            device.exchanges.tick(cx);
        }
    }
}

impl Device {
    fn new(cx: &mut Context) -> Self {
        cx.update_client(|client| client.speaks_mqtt = true);
        Self {
            phase: Phase::Joined,
            exchanges: Exchanges::new(cx),
            subscribes: Subscribes::new(cx),
            topics: Topics::default(),
        }
    }

    fn connect(&mut self, cx: &mut Context, connect: &Connect<'_>) {
        if !matches!(self.phase, Phase::Joined) {
            return;
        }
        self.phase = Phase::Connecting(login::begin(cx, connect));
        // A server that is full closes without reading the CONNECT.
        if let Some(close) = cx.close {
            self.closed(cx, close);
        }
    }

    fn acknowledged(&mut self, cx: &mut Context, return_code: u8) {
        let Phase::Connecting(attempt) = &self.phase else { return };
        if return_code != 0 {
            cx.account.lock().mqtt_ids.failed(cx.now, attempt, &cx.resources.counters);
            cx.raise(MqttEvent::Refused { attempt: attempt.clone(), return_code });
            self.end(cx);
        } else if attempt.protocol_level > LEVEL_3_1_1 {
            self.end(cx);
        } else {
            let client_id = attempt.client_id.clone();
            let accepted = Takeover::Accepted(Arc::clone(&cx.client));
            cx.account.lock().mqtt_ids.note(cx.now, &client_id, accepted, &cx.resources.counters);
            let _membership = cx.account.lock().mqtt_ids.join(cx.client.server_address);
            self.phase = Phase::Connected { client_id, _membership };
        }
    }

    fn closed(&mut self, cx: &mut Context, close: Close) {
        let refused = self.topics.refused(cx);
        match &self.phase {
            _ if close.by == Side::Client => {}
            Phase::Joined | Phase::Connected { .. } if refused.is_some() => {
                cx.events.extend(refused.map(|topic| MqttEvent::PublishRefused(topic).into()));
            }
            Phase::Connecting(attempt) if cx.covers(attempt.sent..) => {
                cx.account.lock().mqtt_ids.failed(cx.now, attempt, &cx.resources.counters);
                let unanswered = cx.account.lock().mqtt_ids.unanswered(cx.now, attempt.clone());
                cx.raise(MqttEvent::Unanswered(unanswered));
            }
            Phase::Connected { client_id, .. } => {
                let (ids, counters) = (&mut cx.account.lock().mqtt_ids, &cx.resources.counters);
                let clash = ids.clash(cx.now, &cx.client, client_id, counters);
                ids.note(cx.now, client_id, Takeover::Dropped(Arc::clone(&cx.client)), counters);
                cx.events.extend(clash.map(|clash| MqttEvent::Contested(clash).into()));
            }
            _ => {}
        }
        self.end(cx);
    }

    fn end(&mut self, cx: &Context) {
        self.phase = Phase::Over;
        self.forget_what_is_open(cx);
    }

    fn forget_what_is_open(&mut self, cx: &Context) {
        self.exchanges.clear();
        self.subscribes = Subscribes::new(cx);
    }
}
