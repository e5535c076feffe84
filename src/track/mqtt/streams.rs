//! The streams that nats-server keeps for MQTT, in every account that uses it.

use crate::wire::handshake::{Info, Release};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MqttStream {
    pub name: &'static str,
    pub subjects: &'static str,
    /// What the server's log calls it.
    pub purpose: &'static str,
}

const fn stream(name: &'static str, subjects: &'static str, purpose: &'static str) -> MqttStream {
    MqttStream { name, subjects, purpose }
}

pub const SESSIONS: MqttStream = stream("$MQTT_sess", "$MQTT.sess.>", "sessions");
pub const MESSAGES: MqttStream = stream("$MQTT_msgs", "$MQTT.msgs.>", "messages");
const INCOMING: MqttStream = stream("$MQTT_qos2in", "$MQTT.qos2.in.>", "QoS2 incoming messages");
pub const OUTGOING: MqttStream = stream("$MQTT_out", "$MQTT.out.>", "QoS2 outgoing PUBREL");
pub const RETAINED: MqttStream = stream("$MQTT_rmsgs", "$MQTT.rmsgs.>", "retained messages");

const ALL: &[MqttStream] = &[SESSIONS, MESSAGES, INCOMING, OUTGOING, RETAINED];
const BEFORE_QOS_2: &[MqttStream] =
    &[SESSIONS, MESSAGES, MqttStream { subjects: "$MQTT.rmsgs", ..RETAINED }];

/// In the order in which the server creates them. It stops at the first that fails.
pub fn needed_by(server: &Info) -> &'static [MqttStream] {
    if server.is_older_than(Release(2, 10)) { BEFORE_QOS_2 } else { ALL }
}

pub fn named(name: &[u8]) -> Option<MqttStream> {
    ALL.iter().copied().find(|stream| stream.name.as_bytes() == name)
}
