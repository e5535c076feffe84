//! Cuts the start off connections, as if the capture had begun just after their logins.

use std::collections::HashMap;

use crate::packets::{Packet, load};
use crate::support::fixture;

/// What a NATS login is made of, from either side. The second INFO names the account.
const LOGIN: [&[u8]; 6] = [b"INFO ", b"CONNECT ", b"+OK", b"PING", b"PONG", b"INFO "];
const MQTT_CONNECT: u8 = 0x10;
const MQTT_CONNACK: u8 = 0x20;

/// Each of the first `connections` starts with its first byte after the login, or with its close.
pub fn without_handshakes(mut packets: Vec<Packet>, mut connections: usize) -> Vec<Packet> {
    // By its two ports, the lines that a connection's login may still have.
    let mut logging_in = HashMap::new();
    packets.retain_mut(|packet| {
        let (from, to) = (packet.tcp.source_port, packet.tcp.destination_port);
        let ports = (from.min(to), from.max(to));
        if packet.tcp.syn && !packet.tcp.ack && connections > 0 {
            connections -= 1;
            logging_in.insert(ports, LOGIN.to_vec());
        }
        let Some(awaited) = logging_in.get_mut(&ports) else { return true };
        let length = login_length(&packet.payload, awaited);
        packet.payload.drain(..length);
        packet.tcp.sequence_number = packet.tcp.sequence_number.wrapping_add(length as u32);
        let has_begun = !packet.payload.is_empty() || packet.tcp.fin || packet.tcp.rst;
        if has_begun {
            logging_in.remove(&ports);
        }
        has_begun
    });
    packets
}

/// How many bytes at the start of `payload` belong to the login.
fn login_length(payload: &[u8], awaited: &mut Vec<&[u8]>) -> usize {
    if let [MQTT_CONNECT | MQTT_CONNACK, ..] = payload {
        return payload.len();
    }
    let mut length = 0;
    for line in payload.split_inclusive(|byte| *byte == b'\n') {
        let Some(at) = awaited.iter().position(|verb| line.starts_with(verb)) else { break };
        awaited.remove(at);
        length += line.len();
    }
    length
}

#[test]
fn only_the_logins_of_the_chosen_connections_go() {
    let whole = load(&fixture("consumer-ack-policy-seen-elsewhere"));
    let count = |packets: &[Packet], text: &[u8]| -> usize {
        packets.iter().map(|it| memchr::memmem::find_iter(&it.payload, text).count()).sum()
    };
    let logins = count(&whole, b"CONNECT {");
    assert!(logins > 1);
    for (connections, left) in [(1, logins - 1), (usize::MAX, 0)] {
        let cut = without_handshakes(whole.clone(), connections);
        assert_eq!(count(&cut, b"CONNECT {"), left);
        assert_eq!(cut.iter().filter(|packet| packet.tcp.syn).count(), left * 2);
        assert_eq!(count(&cut, b"INFO {") > 0, left > 0);
        assert_eq!(count(&cut, b"PUB "), count(&whole, b"PUB "));
    }
}
