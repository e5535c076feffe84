//! Seeded properties: where reads end makes no difference, and no input panics.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use rumqttc::{Packet, QoS};

use super::mqtt_packets::{CONNECT, written};
use super::websocket_frames::{BINARY, COMPRESSED, FIN, NO_CONTEXT, PING, REQUEST};
use super::websocket_frames::{deflated, deflater, frame, reply};
use super::*;
use crate::wire::sniff;

fn read_sizes() -> impl Strategy<Value = Vec<usize>> {
    vec(prop_oneof![1..4_usize, 1..64_usize, 1..30_000_usize], 1..8)
}

fn body() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        6 => vec(any::<u8>(), 0..40),
        2 => Just(b"\r\nPING\r\nPUB a 0\r\n\r\n".to_vec()),
        1 => (16_370..16_400_usize).prop_map(|size| (0..size).map(|at| at as u8).collect()),
    ]
}

fn nats_operation() -> impl Strategy<Value = Vec<u8>> {
    let verb = select(
        &[
            "PUB wanted",
            "PUB orders.eu.created",
            "pub\ta  inbox",
            "MSG a 1",
            "MSG a 1 _INBOX.reply.1",
        ][..],
    );
    let message = (verb, any::<bool>(), body()).prop_map(|(verb, has_headers, body)| {
        let line = match has_headers {
            true => format!("H{verb} 18 {}\r\nNATS/1.0\r\nK: v\r\n\r\n", 18 + body.len()),
            false => format!("{verb} {}\r\n", body.len()),
        };
        [line.as_bytes(), &body, b"\r\n"].concat()
    });
    let lines = &[
        "PING\r\n",
        "pong\n",
        "+OK\r\n",
        "-ERR 'No'\r\n",
        "SUB a q 1\r\n",
        "UNSUB 1 2\r\n",
        "CONNECT{}\r\n",
        "INFO {} \r\n",
    ];
    prop_oneof![message, select(&lines[..]).prop_map(Vec::from)]
}

fn mqtt_packet() -> impl Strategy<Value = Vec<u8>> {
    let qos = select(&[QoS::AtMostOnce, QoS::AtLeastOnce, QoS::ExactlyOnce][..]);
    (0..5, qos, 1..u16::MAX, 1..200_usize, body()).prop_map(|(kind, qos, pkid, length, body)| {
        let topic = "t".repeat(length);
        written(match kind {
            0 => Packet::PingReq,
            1 => Packet::PubRel(rumqttc::PubRel::new(pkid)),
            2 => Packet::Subscribe(rumqttc::Subscribe {
                pkid,
                ..rumqttc::Subscribe::new(topic, qos)
            }),
            _ => Packet::Publish(rumqttc::Publish {
                pkid,
                ..rumqttc::Publish::new(topic, qos, body)
            }),
        })
    })
}

/// How one WebSocket message is sent: its length, whether it is compressed, its mask,
/// and where it is cut in two by a ping.
type Wrapping = (usize, bool, Option<[u8; 4]>, Option<Index>);

fn wrappings() -> impl Strategy<Value = Vec<Wrapping>> {
    vec((1..20_000_usize, any::<bool>(), any::<Option<[u8; 4]>>(), any::<Option<Index>>()), 1..4)
        .prop_map(|mut wrappings| {
            // One is short, so that messages also end inside control lines.
            wrappings.insert(0, (wrappings[0].0 % 40 + 1, false, wrappings[0].2, None));
            wrappings
        })
}

fn wrap(mut stream: &[u8], wrappings: &[Wrapping]) -> Vec<u8> {
    let mut frames = Vec::new();
    for &(length, compress, mask, cut) in wrappings.iter().cycle() {
        let Some(content) =
            stream.split_off(..length.min(stream.len())).filter(|it| !it.is_empty())
        else {
            break;
        };
        let (first, payload) = match compress {
            true => (COMPRESSED | BINARY, deflated(&mut deflater(), content)),
            false => (BINARY, content.to_vec()),
        };
        frames.extend(match cut.map(|cut| payload.split_at(cut.index(payload.len()))) {
            Some((a, b)) => {
                [frame(first, mask, a), frame(FIN | PING, mask, b"?"), frame(FIN, mask, b)].concat()
            }
            None => frame(FIN | first, mask, &payload),
        });
    }
    frames
}

/// Bytes to overwrite, or to remove.
fn damage() -> impl Strategy<Value = Vec<(Index, Option<u8>)>> {
    let byte = prop_oneof![any::<u8>(), select(&b"\r\n 09\0"[..])];
    vec((any::<Index>(), option::of(byte)), 1..4)
}

fn damaged(mut bytes: Vec<u8>, damage: &[(Index, Option<u8>)]) -> Vec<u8> {
    for (index, byte) in damage {
        if !bytes.is_empty() {
            let at = index.index(bytes.len());
            bytes.splice(at..=at, *byte);
        }
    }
    bytes
}

/// Every unit must come out as one frame whose span is exactly its bytes.
fn assert_framed(seen: &Transcript, skip: usize, units: &[Vec<u8>]) {
    let framed: Vec<_> =
        seen.lines[skip..].iter().map(|line| seen.bytes(line.from, line.span.clone())).collect();
    assert!(framed == units, "{:?}", seen.texts());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4222),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn nats_however_split(ops in vec(nats_operation(), 1..10), damage in damage(), sizes in read_sizes()) {
        assert_framed(&Transcript::however_split(&[(Client, ops.concat())], &sizes), 0, &ops);
        Transcript::however_split(&[(Client, damaged(ops.concat(), &damage))], &sizes);
    }

    #[test]
    fn mqtt_however_split(packets in vec(mqtt_packet(), 1..10), damage in damage(), sizes in read_sizes()) {
        let stream = [CONNECT, &packets.concat()].concat();
        assert_framed(&Transcript::however_split(&[(Client, &stream)], &sizes), 1, &packets);
        Transcript::however_split(&[(Client, damaged(stream, &damage))], &sizes);
    }

    #[test]
    fn websocket_however_split(
        ops in vec(nats_operation(), 1..8),
        wrappings in wrappings(),
        damage in damage(),
        sizes in read_sizes(),
    ) {
        let turns = [(Client, REQUEST.to_vec()), (Server, reply(NO_CONTEXT)), (Client, wrap(&ops.concat(), &wrappings))];
        assert_framed(&Transcript::however_split(&turns, &sizes), 2, &ops);
        for broken in 0..turns.len() {
            let mut turns = turns.clone();
            turns[broken].1 = damaged(turns[broken].1.clone(), &damage);
            Transcript::however_split(&turns, &sizes);
        }
    }

    #[test]
    fn a_late_start_invents_nothing(bodies in vec(body(), 2..6), start in any::<Index>()) {
        let stream: Vec<u8> = bodies.iter().flat_map(|body| publish("real", body)).collect();
        let start = start.index(stream.len());
        let late = Session::midway().read(Client, &stream[start..]);
        let all = Transcript::of(&[(Client, &stream)], &[]);
        let later = all.lines.iter().filter(|line| line.span.start >= start as u64);
        prop_assert_eq!(late.texts(), later.map(|line| &line.text).collect::<Vec<_>>());
    }

    /// The transcript checks that frames stay in order and match the stream.
    #[test]
    fn noise_and_gaps_break_nothing(
        opening in select(vec![&b""[..], b"PING\r\n", CONNECT, REQUEST]),
        from_start: bool,
        reads in vec((
            select(&[Client, Server][..]),
            option::weighted(0.3, option::of(0..60_u64)),
            prop_oneof![
                vec(any::<u8>(), 0..30),
                nats_operation(),
                mqtt_packet(),
                (nats_operation(), wrappings()).prop_map(|(op, wrappings)| wrap(&op, &wrappings)),
            ],
            any::<Option<Index>>(),
        ), 1..10),
    ) {
        let session = if from_start { Session::from_start() } else { Session::midway() };
        let mut session = session.read(Client, opening);
        for (from, gap, bytes, cut) in reads {
            let bytes = &bytes[..cut.map_or(bytes.len(), |cut| cut.index(bytes.len() + 1))];
            sniff::sender(bytes);
            session = session.read(from, bytes);
            if let Some(length) = gap {
                session = session.lose(from, length);
            }
        }
        let last_words = session.seen.lines.iter().position(|line| line.span.is_empty());
        prop_assert!(last_words.is_none_or(|at| at + 1 == session.seen.lines.len()));
    }
}
