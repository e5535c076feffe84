//! Masks a frame of any protocol, where the decoder says that its parts lie.

use std::ops::Range;

use memchr::memmem;

use super::login::{mask_connect, mask_mqtt_field};
use super::mask::{BLANK, Masker};
use super::message::Messages;
use super::payload::mask_application;
use crate::capture::event::{Role, What};
use crate::wire::class::Class;
use crate::wire::handshake::Connect;
use crate::wire::nats::{Head, Op};
use crate::wire::subject::name;
use crate::wire::{Frame, mqtt, secret, websocket};

/// `bytes` ends with the message's payload, and has its control line unless that has gone ahead.
pub fn mask_message(
    class: &Class<'_>,
    head: &Head<'_>,
    bytes: &mut [u8],
    messages: &mut Messages,
    masker: &Masker,
) -> Role {
    let whole = 0..bytes.len() as u64;
    let payload = head.header_span(&whole).start as usize..head.body_span(&whole).end as usize;
    masker.secrets(part(bytes, &(0..payload.start)));
    messages.mask(class, head, part(bytes, &payload), masker)
}

/// Masks any frame but a NATS message.
pub fn mask_control(frame: &Frame<'_>, bytes: &mut [u8], masker: &Masker) -> Role {
    match frame {
        Frame::Nats(Op::Connect(object)) => {
            let end = bytes.trim_ascii_end().len();
            mask_connect(part(bytes, &(end.saturating_sub(object.len())..end)), masker);
            Role::Handshake
        }
        Frame::Nats(op) => {
            masker.secrets(bytes);
            match *op {
                Op::Info(_) => Role::Handshake,
                Op::Sub { sid, .. } => Role::Subscribe { id: sid.into() },
                Op::Unsub { sid, .. } => Role::Unsubscribe { id: sid.into() },
                _ => Role::Traffic,
            }
        }
        Frame::Mqtt(packet) => mask_packet(packet, bytes, masker),
        Frame::UpgradeRequest(websocket::UpgradeRequest { secrets, .. })
        | Frame::UpgradeReply(websocket::UpgradeReply { secrets, .. }) => {
            secrets.iter().for_each(|range| part(bytes, range).fill(BLANK));
            masker.secrets(bytes);
            Role::Handshake
        }
        Frame::ProxyHeader { .. } | Frame::Unreadable(_) => Role::Handshake,
    }
}

fn mask_packet(packet: &mqtt::Packet<'_>, bytes: &mut [u8], masker: &Masker) -> Role {
    match packet {
        mqtt::Packet::Connect(connect) => {
            mask_mqtt_connect(connect, bytes, masker);
            Role::Handshake
        }
        mqtt::Packet::ConnAck { .. } => Role::Handshake,
        mqtt::Packet::Publish(publish) => {
            let payload = bytes.len().saturating_sub(publish.payload_size)..bytes.len();
            mask_application(part(bytes, &payload), masker);
            mask_topic(publish.topic, bytes, masker);
            Role::Traffic
        }
        mqtt::Packet::Subscribe { filters, .. } => {
            filters.iter().for_each(|filter| mask_topic(filter.topic, bytes, masker));
            filters.first().map_or(Role::Traffic, |it| Role::Subscribe { id: it.topic.into() })
        }
        mqtt::Packet::Unsubscribe { topics, .. } => {
            topics.iter().for_each(|topic| mask_topic(topic, bytes, masker));
            topics.first().map_or(Role::Traffic, |&topic| Role::Unsubscribe { id: topic.into() })
        }
        _ => Role::Traffic,
    }
}

fn mask_mqtt_connect(connect: &mqtt::Connect<'_>, bytes: &mut [u8], masker: &Masker) {
    let login = Connect::of_mqtt(connect);
    let client_id =
        mqtt::Field { value: connect.client_id, range: connect.client_id_range.clone() };
    for (key, field) in [
        ("name", Some(&client_id)),
        ("user", connect.user.as_ref()),
        ("pass", connect.password.as_ref()),
    ] {
        if let Some(field) = field {
            mask_mqtt_field(&login, key, part(bytes, &field.range), masker);
        }
    }
    if let Some(properties) = &connect.properties {
        part(bytes, &properties.range).fill(BLANK);
    }
    if let Some(will) = &connect.will {
        mask_application(part(bytes, &will.message.range), masker);
        mask_topic(will.topic, bytes, masker);
    }
}

/// A topic is masked by itself, since the binary numbers around it can look like more of a secret.
fn mask_topic(topic: &[u8], packet: &mut [u8], masker: &Masker) {
    if secret::is_in(topic)
        && let Some(start) = memmem::find(packet, topic)
    {
        masker.secrets(&mut packet[start..][..topic.len()]);
    }
}

/// What a client calls itself, and each name by which a filter may ask for its user.
pub fn identity(frame: &Frame<'_>) -> Option<What> {
    let login = match frame {
        Frame::Nats(Op::Connect(json)) => Connect::parse(json)?,
        Frame::Mqtt(mqtt::Packet::Connect(connect)) => Connect::of_mqtt(connect),
        _ => return None,
    };
    // An MQTT user that repeats the password is no user to the server, but is one to its owner.
    let mqtt_user = match frame {
        Frame::Mqtt(mqtt::Packet::Connect(connect)) => {
            connect.user.as_ref().map(|user| name(user.value).into())
        }
        _ => None,
    };
    let users =
        [login.user_name(), login.user.or(mqtt_user), login.nkey].into_iter().flatten().collect();
    Some(What::Identified { name: login.name, users })
}

/// A range that does not fit gives all of `bytes`, so that a mistake masks too much and not too little.
fn part<'a>(bytes: &'a mut [u8], range: &Range<usize>) -> &'a mut [u8] {
    if bytes.get(range.clone()).is_some() { &mut bytes[range.clone()] } else { bytes }
}
