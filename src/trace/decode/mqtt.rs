//! An MQTT packet as an operation. Logins, wills and payloads are never shown.

use super::text::text;
use crate::trace::operation::Operation;
use crate::wire::mqtt::Packet;

const SUBSCRIPTION_REFUSED: u8 = 0x80;

pub fn describe(packet: &Packet<'_>, new: impl Fn(&'static str) -> Operation) -> Operation {
    let numbered = |op, id: u16| new(op).with("id", id);
    match *packet {
        Packet::Connect(ref connect) => {
            let operation = new("CONNECT").with("protocol_level", connect.protocol_level);
            awaiting(operation.with("clean_session", connect.clean_session), "connect", 0)
        }
        Packet::ConnAck { session_present, return_code: 0 } => {
            answering(new("CONNACK").with("session_present", session_present), "connect", 0)
        }
        Packet::ConnAck { return_code, .. } => {
            answering(new("CONNACK").failed(Some(return_code.into()), ""), "connect", 0)
        }
        Packet::Publish(publish) => {
            let operation = new("PUBLISH").on(text(publish.topic)).with("qos", publish.qos);
            let operation = operation
                .with("id", publish.id)
                .with("size", publish.payload_size)
                .with("duplicate", publish.duplicate.then_some(true))
                .with("retain", publish.retain.then_some(true));
            match publish.id {
                Some(id) => awaiting(operation, "publish", id),
                None => operation,
            }
        }
        Packet::PubAck { id } => answering(numbered("PUBACK", id), "publish", id),
        Packet::PubRec { id } => answering(numbered("PUBREC", id), "publish", id),
        Packet::PubRel { id } => awaiting(numbered("PUBREL", id), "release", id),
        Packet::PubComp { id } => answering(numbered("PUBCOMP", id), "release", id),
        Packet::Subscribe { id, ref filters } => {
            let topics: Vec<_> = filters.iter().map(|filter| filter.topic).collect();
            awaiting(numbered("SUBSCRIBE", id).on(text(&topics.join(&b' '))), "filters", id)
        }
        Packet::SubAck { id, return_codes } if return_codes.contains(&SUBSCRIPTION_REFUSED) => {
            let refusal = numbered("SUBACK", id).failed(Some(SUBSCRIPTION_REFUSED.into()), "");
            answering(refusal, "filters", id)
        }
        Packet::SubAck { id, .. } => answering(numbered("SUBACK", id), "filters", id),
        Packet::Unsubscribe { id, ref topics } => {
            awaiting(numbered("UNSUBSCRIBE", id).on(text(&topics.join(&b' '))), "filters", id)
        }
        Packet::UnsubAck { id } => answering(numbered("UNSUBACK", id), "filters", id),
        Packet::PingReq => new("PINGREQ"),
        Packet::PingResp => new("PINGRESP"),
        Packet::Disconnect => new("DISCONNECT"),
    }
}

fn awaiting(mut operation: Operation, exchange: &str, id: u16) -> Operation {
    operation.awaits = Some(format!("{exchange} {id}"));
    operation
}

fn answering(mut operation: Operation, exchange: &str, id: u16) -> Operation {
    operation.sent_to = Some(format!("{exchange} {id}"));
    operation
}
