//! Sessions between rustls's client and server, held in memory.

mod peers;

use std::io::Write;

use tokio_rustls::rustls::crypto::ring::{ALL_CIPHER_SUITES, cipher_suite};
use tokio_rustls::rustls::{HandshakeKind, SupportedCipherSuite};

use self::peers::{Peers, Recorded};
use super::*;
use crate::analyzer::{Ending, Opened};

static TLS12: &SupportedCipherSuite = &cipher_suite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256;
static TLS13: &SupportedCipherSuite = &cipher_suite::TLS13_CHACHA20_POLY1305_SHA256;

/// What came out for one connection. A gap reads as `?`.
struct Seen {
    sides: [Vec<u8>; 2],
    summary: TlsSummary,
}

impl Seen {
    fn notices(&self) -> String {
        Vec::from_iter(self.summary.notices()).join("\n")
    }

    #[track_caller]
    fn assert_is_all_of(&self, session: &Recorded) {
        assert_eq!(self.notices(), "");
        assert!(
            self.sides == session.plaintext,
            "{:.300?}",
            self.sides.each_ref().map(|it| String::from_utf8_lossy(it))
        );
        assert_eq!(self.summary.decrypted, 1);
    }
}

fn with_secrets(log: &str, memory: &Memory) -> Decryptor {
    let mut decryptor = Decryptor::new(KeyLog::new(memory), memory);
    decryptor.add_secrets(log.as_bytes());
    decryptor
}

fn decrypt(log: &str, inputs: &[Input<'_>]) -> Seen {
    play(with_secrets(log, &Memory::default()), inputs, |_, _| {})
}

/// Calls `before` with the number of each input.
fn play(
    mut decryptor: Decryptor,
    inputs: &[Input<'_>],
    mut before: impl FnMut(&mut Decryptor, usize),
) -> Seen {
    let address = "127.0.0.1:1".parse().unwrap();
    let opened = Opened { id: 1, client: address, server: address, from_start: true };
    let mut sides = [Vec::new(), Vec::new()];
    let mut each = |record: Record<'_>| match record.step {
        Step::Input(Input::Bytes { from, bytes }) => sides[from as usize].extend(bytes),
        Step::Input(Input::Gap { from, .. }) if !sides[from as usize].ends_with(b"?") => {
            sides[from as usize].push(b'?');
        }
        _ => {}
    };
    let record = |step| Record { time: Time::default(), connection: 1, step };
    decryptor.feed(record(Step::Open(opened)), &mut each);
    for (number, input) in inputs.iter().enumerate() {
        before(&mut decryptor, number);
        decryptor.feed(record(Step::Input(*input)), &mut each);
    }
    decryptor.feed(record(Step::Finish), &mut each);
    assert!(decryptor.connections.is_empty());
    Seen { sides, summary: decryptor.into_summary() }
}

fn lost(input: Input<'_>) -> Input<'static> {
    let Input::Bytes { from, bytes } = input else { unreachable!() };
    Input::Gap { from, length: Some(bytes.len() as u64) }
}

fn without(log: &str, label: &str) -> String {
    log.lines().filter(|line| !line.contains(label)).map(|line| format!("{line}\n")).collect()
}

#[test]
fn every_suite_gives_its_plaintext_however_the_bytes_are_cut() {
    for suite in ALL_CIPHER_SUITES.iter().filter(|it| !format!("{it:?}").contains("_RSA_")) {
        let session = Peers::new(suite).record(6);
        for size in [1, 7, 1448, usize::MAX] {
            decrypt(&session.log, &session.packets(size)).assert_is_all_of(&session);
        }
    }
}

#[test]
fn the_handshake_secrets_are_not_needed() {
    let session = Peers::new(TLS13).record(6);
    decrypt(&without(&session.log, "HANDSHAKE"), &session.packets(500)).assert_is_all_of(&session);
}

#[test]
fn a_hello_retry_request_changes_nothing() {
    let session = Peers::new(TLS13).with_retry().record(2);
    assert_eq!(session.kind, HandshakeKind::FullWithHelloRetryRequest);
    decrypt(&session.log, &session.packets(1448)).assert_is_all_of(&session);
}

#[test]
fn resumed_sessions_decrypt_also_where_only_the_first_was_logged() {
    for suite in [TLS12, TLS13] {
        let peers = Peers::new(suite);
        let (first, second) = (peers.record(2), peers.record(2));
        assert_eq!(second.kind, HandshakeKind::Resumed);
        decrypt(&second.log, &second.packets(1448)).assert_is_all_of(&second);
        if suite == TLS12 {
            let log = first.log + &Peers::new(suite).record(1).log;
            decrypt(&log, &second.packets(1448)).assert_is_all_of(&second);
        }
    }
}

#[test]
fn a_proxy_header_and_an_info_before_the_handshake_pass() {
    let session = Peers::new(TLS13).record(2);
    let (header, info) = (&b"PROXY TCP4 10.0.0.1 10.0.0.2 1 2\r\n"[..], &b"INFO {}\r\n"[..]);
    let rest = [&header[3..], &session.wire[0].1].concat();
    let mut inputs = session.packets(usize::MAX);
    let opening = [(Side::Client, &header[..3]), (Side::Client, &rest), (Side::Server, info)];
    inputs.splice(..1, opening.map(|(from, bytes)| Input::Bytes { from, bytes }));
    let [client, server] = &session.plaintext;
    assert!(
        decrypt(&session.log, &inputs).sides
            == [[header, client].concat(), [info, server].concat()]
    );
}

#[test]
fn a_lost_packet_costs_only_its_records_and_is_always_marked() {
    for suite in [TLS12, TLS13] {
        let session = Peers::new(suite).record(12);
        let packets = session.packets(300);
        // Each side's first packet has its hello, and only TLS 1.3 can do without the server's.
        let is_servers = |it: &Input<'_>| matches!(it, Input::Bytes { from: Side::Server, .. });
        let server_hello = packets.iter().position(is_servers).unwrap();
        let mut harmless = 0;
        for index in 0..packets.len() {
            let mut inputs = packets.clone();
            inputs[index] = lost(inputs[index]);
            let seen = decrypt(&session.log, &inputs);
            if index == 0 || (index == server_hello && suite == TLS12) {
                assert!(seen.notices().contains("hello"), "{index}: {}", seen.notices());
                continue;
            }
            assert_eq!(seen.notices(), "", "{index}");
            harmless += usize::from(seen.sides == session.plaintext);
            for (got, sent) in seen.sides.iter().zip(&session.plaintext) {
                let parts = Vec::from_iter(got.split(|byte| *byte == b'?'));
                let (before, after) = (parts[0], parts[parts.len() - 1]);
                assert!(parts.len() == 2 || got == sent, "{index}");
                assert!(sent.starts_with(before) && sent.ends_with(after), "{index}");
                assert!(sent.len() < got.len() + (33 << 10), "{index}");
            }
        }
        assert!(harmless > 0, "a loss in the handshake is no gap in the plaintext");
    }
}

#[test]
fn a_long_gap_of_unknown_length_is_crossed() {
    for suite in [TLS12, TLS13] {
        let session = Peers::new(suite).without_updates().record(1500);
        let mut inputs = session.packets(usize::MAX);
        let gaps = [Side::Client, Side::Server].map(|from| Input::Gap { from, length: None });
        inputs.splice(10..inputs.len() - 2, gaps);
        let seen = decrypt(&session.log, &inputs);
        assert!(
            seen.sides[0].ends_with(b"?request 1499\n")
                && seen.sides[1].ends_with(b"?reply 1499\n")
        );
    }
}

#[test]
fn damage_never_becomes_plaintext() {
    let mut random = fastrand::Rng::with_seed(1);
    for suite in [TLS12, TLS13] {
        let session = Peers::new(suite).record(4);
        for _ in 0..200 {
            let mut damaged = session.clone();
            let (_, bytes) = &mut damaged.wire[random.usize(..session.wire.len())];
            let at = random.usize(..bytes.len().min(100));
            bytes[at] ^= random.u8(1..);
            let seen = decrypt(&session.log, &damaged.packets(1448));
            for (got, sent) in
                seen.sides.iter().zip(&session.plaintext).filter(|_| seen.summary.decrypted > 0)
            {
                let mut parts = got.split(|byte| *byte == b'?');
                assert!(parts.all(|part| memchr::memmem::find(sent, part).is_some()));
            }
        }
    }
}

#[test]
fn secrets_may_follow_the_hellos_in_a_block_or_in_a_growing_file() {
    for suite in [TLS12, TLS13] {
        let (session, memory) = (Peers::new(suite).record(3), Memory::default());
        let inputs = session.packets(usize::MAX);
        let seen =
            play(Decryptor::new(KeyLog::new(&memory), &memory), &inputs, |decryptor, number| {
                if number == 3 {
                    decryptor.add_secrets(session.log.as_bytes());
                }
            });
        seen.assert_is_all_of(&session);

        let (mut file, mut key_log) =
            (tempfile::NamedTempFile::new().unwrap(), KeyLog::new(&memory));
        key_log.add_file(file.path(), 1).unwrap();
        let seen = play(Decryptor::new(key_log, &memory), &inputs, |_, number| {
            if number == 2 {
                file.write_all(session.log.as_bytes()).unwrap();
            }
        });
        seen.assert_is_all_of(&session);
    }
}

#[test]
fn without_its_key_a_session_passes_unchanged_and_is_counted() {
    let (session, other) = (Peers::new(TLS13).record(3), Peers::new(TLS13).record(1));
    let seen = decrypt(&format!("{}oops", other.log), &session.packets(100));
    assert!(seen.sides == [Side::Client, Side::Server].map(|side| session.sent_by(side)));
    assert!(
        seen.notices().contains("no key in the key log, which has 1 session; line 6 of"),
        "{}",
        seen.notices()
    );
}

#[test]
fn keys_that_are_wrong_or_half_there_are_named() {
    let session = Peers::new(TLS13).record(3);
    let swapped =
        session.log.replace("CLIENT_", "X_").replace("SERVER_", "CLIENT_").replace("X_", "SERVER_");
    let mut inputs = session.packets(1448);
    inputs.push(Input::Closed { by: Side::Client, how: Ending::Fin });
    let seen = decrypt(&swapped, &inputs);
    assert!(seen.notices().contains("do not open"), "{}", seen.notices());
    assert!(crate::wire::tls::starts_record(&seen.sides[0]) && seen.sides[1].is_empty());

    let seen = decrypt(&without(&session.log, "SERVER_TRAFFIC"), &inputs);
    assert!(seen.notices().contains("no key"), "{}", seen.notices());
    assert!(seen.sides[0] == session.plaintext[0] && seen.sides[1] == b"?");
}

#[test]
fn an_unsupported_suite_is_named() {
    let mut session = Peers::new(TLS12).record(1);
    let hello = &mut session.wire[1].1;
    let suite = 44 + usize::from(hello[43]);
    hello[suite..suite + 2].copy_from_slice(&[0xc0, 0x13]);
    let notices = decrypt(&session.log, &session.packets(1448)).notices();
    assert!(notices.contains("TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA is not supported"), "{notices}");
}

#[test]
fn a_refused_certificate_is_no_missing_key() {
    for suite in [TLS12, TLS13] {
        let session = Peers::new(suite).distrustful().record(0);
        let notices = decrypt(&session.log, &session.packets(1448)).notices();
        assert!(notices.contains("failed: the client sent the alert"), "{notices}");
    }
}

#[test]
fn a_full_memory_is_said_to_be_the_reason() {
    let (session, memory) = (Peers::new(TLS13).record(1), Memory::new(1 << 20));
    let flood: String = (0..20_000).map(|n| format!("CLIENT_RANDOM {n:064x} {n:096x}\n")).collect();
    let inputs = session.packets(1448);
    let seen = play(with_secrets(&(session.log.clone() + &flood), &memory), &inputs, |_, _| {});
    assert!(seen.notices().contains("oldest did not fit"), "{}", seen.notices());

    let decryptor = with_secrets(&session.log, &memory);
    let _others = memory.overdraw(&crate::memory::limits::TLS_SESSIONS, 2 << 20);
    let seen = play(decryptor, &inputs, |_, _| {});
    assert!(seen.notices().contains("for want of memory"), "{}", seen.notices());
}
