//! Packets written by rumqttc must read back as they were meant.

use bytes::BytesMut;
use rumqttc as oracle;
use rumqttc::QoS;

use super::*;
use crate::wire::framer::Grammar;
use crate::wire::mqtt::{Connect, Field, Filter, Mqtt, Packet, Publish};

pub const CONNECT: &[u8] = b"\x10\x0e\0\x04MQTT\x04\x02\0\x3c\0\x02id";

pub fn written(packet: oracle::Packet) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    packet.write(&mut bytes, usize::MAX).unwrap();
    bytes.to_vec()
}

fn connect(bytes: &[u8]) -> Connect<'_> {
    let Ok((Packet::Connect(connect), _)) = Mqtt::head(bytes) else { panic!("not a CONNECT") };
    assert_eq!(client(bytes).texts(), [format!("{:?}", Packet::Connect(connect.clone()))]);
    connect
}

/// The bytes that a field's range points at, which must be its value.
fn located<'a>(packet: &'a [u8], field: Option<Field<'_>>) -> &'a [u8] {
    let field = field.unwrap();
    assert_eq!(&packet[field.range.clone()], field.value);
    &packet[field.range]
}

#[test]
fn connect_with_will_and_login() {
    let mut sent = oracle::Connect::new("sensor-7");
    sent.keep_alive = 45;
    sent.clean_session = false;
    sent.last_will = Some(oracle::LastWill::new("gone", vec![b'w'; 200], QoS::AtLeastOnce, true));
    sent.set_login("alice", "hunter2");
    let bytes = written(oracle::Packet::Connect(sent));
    let read = connect(&bytes);
    assert_eq!((read.protocol_level, read.keep_alive, read.clean_session), (4, 45, false));
    assert_eq!(read.client_id, b"sensor-7");
    assert_eq!(located(&bytes, read.user), b"alice");
    assert_eq!(located(&bytes, read.password), b"hunter2");
    let will = read.will.unwrap();
    assert_eq!((will.topic, will.qos, will.retain), (&b"gone"[..], 1, true));
    assert_eq!(located(&bytes, Some(will.message)), [b'w'; 200]);
}

#[test]
fn connects_of_other_versions() {
    let old = connect(b"\x10\x10\0\x06MQIsdp\x03\x02\0\x3c\0\x02id");
    assert_eq!(
        (old.protocol_name, old.protocol_level, old.client_id),
        (&b"MQIsdp"[..], 3, &b"id"[..])
    );

    let bytes =
        b"\x10\x22\0\x04MQTT\x05\xc6\0\x3c\x05\x16\0\x02pw\0\x02id\0\0\x01t\0\x01m\0\x01u\0\x02pw";
    let new = connect(bytes);
    assert_eq!((new.protocol_level, new.client_id), (5, &b"id"[..]));
    assert_eq!(located(bytes, new.properties), b"\x16\0\x02pw");
    assert_eq!(located(bytes, new.password), b"pw");
}

#[test]
fn every_other_packet() {
    use oracle::{Packet as Sent, SubscribeReasonCode as Code};
    let mut publish = oracle::Publish::new("a/b", QoS::ExactlyOnce, vec![0xff; 20_000]);
    (publish.pkid, publish.dup) = (9, true);
    let mut subscribe = oracle::Subscribe::new("a/#", QoS::AtLeastOnce);
    subscribe.add("b/+".into(), QoS::AtMostOnce).pkid = 5;
    let mut unsubscribe = oracle::Unsubscribe::new("a/#");
    unsubscribe.pkid = 6;
    let large = Publish {
        topic: b"a/b",
        id: Some(9),
        qos: 2,
        duplicate: true,
        retain: false,
        payload_size: 20_000,
        payload: &[],
    };
    let filters = vec![Filter { topic: b"a/#", qos: 1 }, Filter { topic: b"b/+", qos: 0 }];
    for (sent, expected) in [
        (
            Sent::ConnAck(oracle::ConnAck::new(oracle::ConnectReturnCode::NotAuthorized, false)),
            Packet::ConnAck { session_present: false, return_code: 5 },
        ),
        (Sent::Publish(publish), Packet::Publish(large)),
        (
            Sent::Publish(oracle::Publish::new("a/b", QoS::AtMostOnce, "")),
            Packet::Publish(Publish {
                id: None,
                qos: 0,
                duplicate: false,
                payload_size: 0,
                ..large
            }),
        ),
        (Sent::PubAck(oracle::PubAck::new(1)), Packet::PubAck { id: 1 }),
        (Sent::PubRec(oracle::PubRec::new(2)), Packet::PubRec { id: 2 }),
        (Sent::PubRel(oracle::PubRel::new(3)), Packet::PubRel { id: 3 }),
        (Sent::PubComp(oracle::PubComp::new(400)), Packet::PubComp { id: 400 }),
        (Sent::Subscribe(subscribe), Packet::Subscribe { id: 5, filters }),
        (
            Sent::SubAck(oracle::SubAck::new(
                5,
                vec![Code::Success(QoS::AtLeastOnce), Code::Failure],
            )),
            Packet::SubAck { id: 5, return_codes: &[1, 0x80] },
        ),
        (Sent::Unsubscribe(unsubscribe), Packet::Unsubscribe { id: 6, topics: vec![b"a/#"] }),
        (Sent::UnsubAck(oracle::UnsubAck::new(6)), Packet::UnsubAck { id: 6 }),
        (Sent::PingReq, Packet::PingReq),
        (Sent::PingResp, Packet::PingResp),
        (Sent::Disconnect, Packet::Disconnect),
    ] {
        let seen = client([CONNECT, &written(sent), b"\xc0\0"].concat());
        assert_eq!(seen.texts()[1..], [&format!("{expected:?}"), "PingReq"]);
    }
}

#[test]
fn broken_packets() {
    for (bytes, expected) in [
        (&b"\x00\0"[..], "Malformed"),
        (b"\x36\x05\0\x01a\0\x01", "Malformed"),
        (b"\x30\x03\0\x09a", "Malformed"),
        (b"\x40\x03\0\x01\0", "Malformed"),
        (b"\x30\xff\xff\xff\xff\x01", "Malformed"),
        (b"\x82\xff\xff\xff\x7f", "OverLimit"),
    ] {
        let seen = client([CONNECT, bytes].concat());
        assert!(seen.texts()[1].starts_with(expected), "{:?}", seen.texts());
    }
}

#[test]
fn a_gap_in_a_payload_is_passed_over_and_any_other_waits_for_whole_packets() {
    let session = Session::from_start()
        .read(Client, [CONNECT, b"\x30\x09\0\x01aab"].concat())
        .lose(Client, Some(2))
        .read(Client, b"ef\x40\x02")
        .lose(Client, Some(9))
        .read(Client, b"\xc0\0 is in a payload")
        .read(Client, b"\x40\x02\0\x07");
    assert!(session.texts()[1].contains("payload_size: 6"));
    assert_eq!(session.texts()[2..], ["PubAck { id: 7 }"]);
}

#[test]
fn mqtt_is_found_midway() {
    let session =
        Session::midway().read(Server, "payload").read(Client, b"\xc0\0").read(Server, b"\xd0\0");
    assert_eq!(session.texts(), ["PingReq", "PingResp"]);
}
