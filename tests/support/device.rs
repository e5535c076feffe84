//! A real MQTT client, driven one step at a time.

use std::net::SocketAddr;

use rumqttc::{AsyncClient, Event, EventLoop, MqttOptions, Packet, QoS, SubscribeReasonCode};

use super::{PATIENCE, soon};

pub struct Device {
    pub client: AsyncClient,
    events: EventLoop,
}

impl Device {
    pub fn options(addr: SocketAddr, client_id: &str) -> MqttOptions {
        MqttOptions::new(client_id, addr.ip().to_string(), addr.port())
    }

    /// `None` if the server refuses or drops it.
    pub async fn connect(options: MqttOptions) -> Option<Self> {
        let (client, mut events) = AsyncClient::new(options, 16);
        events.network_options.set_connection_timeout(PATIENCE.as_secs());
        events.poll().await.ok().map(|_| Self { client, events })
    }

    /// Runs the client until a packet arrives that `wanted` has a value for.
    pub async fn until<T>(&mut self, mut wanted: impl FnMut(Packet) -> Option<T>) -> T {
        loop {
            if let Event::Incoming(packet) = soon("a packet", self.events.poll()).await.unwrap()
                && let Some(value) = wanted(packet)
            {
                return value;
            }
        }
    }

    /// Whether the server granted it.
    pub async fn subscribe(&mut self, filter: &str, qos: QoS) -> bool {
        self.client.subscribe(filter, qos).await.unwrap();
        self.until(|packet| match packet {
            Packet::SubAck(ack) => Some(ack.return_codes != [SubscribeReasonCode::Failure]),
            _ => None,
        })
        .await
    }
}
