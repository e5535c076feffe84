//! `--keylog`, and secrets in pcapng: on recordings of Python and Node, and against a real server.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use data_encoding::HEXLOWER;
use tempfile::tempdir;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::{ClientConfig, HandshakeKind, KeyLog, RootCertStore};

use crate::packets::{USUAL, load};
use crate::support::{
    Generation, Outcome, Proxy, Server, analyze, exchange, fixture, natsleuth, project_file, soon,
    tool,
};
use crate::{gist, holds};

const WHOLE: [&str; 4] = ["tls12-node", "tls12-python", "tls13-python", "tls13-first-python"];

/// A capture and its key log.
fn recorded(name: &str) -> (PathBuf, PathBuf) {
    ["pcap", "keylog"].map(|kind| project_file(&format!("proto-fixtures/tls/{name}.{kind}"))).into()
}

fn with_keys(arguments: &[&str], capture: &Path, keys: &Path) -> Outcome {
    Outcome::of(natsleuth().args(arguments).arg(capture).arg("--keylog").arg(keys))
}

fn decrypt(capture: &Path, keys: &Path) -> Outcome {
    with_keys(&["analyze", "--format", "json"], capture, keys)
}

#[track_caller]
fn assert_says(outcome: &Outcome, text: &str) {
    assert!(outcome.stderr.contains(text), "no {text:?} in {outcome}");
}

#[test]
fn each_recording_gives_its_error_and_so_does_its_redacted_copy() {
    let directory = tempdir().unwrap();
    for name in WHOLE {
        let ((capture, keys), copy) = (recorded(name), directory.path().join(name));
        let outcome = decrypt(&capture, &keys);
        assert_eq!(outcome.of_rule("wrong-last-sequence").len(), 1, "{outcome}");
        assert_says(&outcome, "1 decrypted");
        assert!(!outcome.stderr.contains("TLS"), "{outcome}");

        let mut redact = natsleuth();
        Outcome::of(redact.arg("redact").args([&capture, &copy]).arg("--keylog").arg(&keys))
            .assert_success();
        assert_eq!(gist(&analyze(&copy)), gist(&outcome));
    }
}

#[test]
fn every_command_that_reads_captures_decrypts() {
    let (capture, keys) = recorded("tls13-python");
    for command in [&["trace"][..], &["flows"], &["follow", "--subject", ">"]] {
        let outcome = with_keys(command, &capture, &keys);
        assert!(!outcome.assert_success().stdout.is_empty(), "{outcome}");
        assert_says(&outcome, "1 decrypted");
    }
}

#[test]
fn replay_decrypts_too() {
    let (capture, keys) = recorded("tls12-node");
    let mut replay = natsleuth();
    replay.env("NATS_SERVER", Generation::Latest.binary()).arg("replay").arg(capture);
    let outcome = Outcome::of(replay.arg("--keylog").arg(keys));
    assert!(outcome.stdout.contains("wrong-last-sequence"), "{outcome}");
}

#[test]
fn embedded_secrets_need_no_flag_and_are_not_copied() {
    let Some(editcap) = tool("editcap") else { return };
    let directory = tempdir().unwrap();
    let (embedded, copy) = (directory.path().join("embedded"), directory.path().join("copy"));
    let (capture, keys) = recorded("tls13-first-python");
    let secrets = format!("tls,{}", keys.display());
    Outcome::of(
        Command::new(editcap).args(["--inject-secrets", &secrets]).args([&capture, &embedded]),
    )
    .assert_success();
    let expected = gist(&decrypt(&capture, &keys));
    assert_eq!(gist(&analyze(&embedded)), expected);

    Outcome::of(natsleuth().arg("redact").args([&embedded, &copy])).assert_success();
    assert_eq!(gist(&analyze(&copy)), expected);
    for line in fs::read_to_string(&keys).unwrap().lines().skip(1) {
        let secret = line.rsplit(' ').next().unwrap();
        assert!(holds(&embedded, secret) && !holds(&copy, secret));
    }
}

#[test]
fn what_is_not_decrypted_is_named_and_is_no_clean_bill() {
    let healthy = fixture("healthy-ack-all");
    let (whole, _) = recorded("tls13-python");
    let (midstream, keys) = recorded("tls13-midstream-python");
    for (capture, keys, reason) in [
        (&whole, None, "1 TLS connection not decrypted: no key log was given"),
        (&whole, Some(&keys), "1 TLS connection not decrypted: no key in the key log"),
        (&midstream, Some(&keys), "1 TLS connection began before the capture"),
    ] {
        let flags = keys.iter().flat_map(|keys| [Path::new("--keylog"), keys]);
        let outcome = Outcome::of(natsleuth().arg("analyze").args([capture, &healthy]).args(flags));
        assert_says(&outcome, reason);
        assert!(!outcome.stderr.contains("found no problems"), "{outcome}");
    }
}

#[test]
fn no_lost_packet_makes_it_say_anything_false() {
    let directory = tempdir().unwrap();
    let damaged = directory.path().join("damaged");
    for name in ["tls12-node", "tls13-first-python"] {
        let (capture, keys) = recorded(name);
        let (packets, whole) = (load(&capture), decrypt(&capture, &keys));
        let true_rules = Vec::from_iter(whole.diagnoses.iter().map(|it| it.rule()));
        for index in (0..packets.len()).filter(|&index| !packets[index].payload.is_empty()) {
            fs::write(&damaged, USUAL.encode(&[&packets[..index], &packets[index + 1..]].concat()))
                .unwrap();
            decrypt(&damaged, &keys).assert_only(&true_rules);
        }
    }
}

#[test]
fn a_key_log_may_be_saved_in_any_way_and_other_files_are_refused() {
    let directory = tempdir().unwrap();
    let ((capture, keys), saved) = (recorded("tls12-node"), directory.path().join("keys"));
    let (line, expected) = (fs::read_to_string(&keys).unwrap(), gist(&decrypt(&capture, &keys)));
    let windows = format!("\u{feff}{}", line.replace('\n', "\r\n").to_uppercase());
    for bytes in [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [b"# caf\xe9\nstarting\n12:00:01 ", line.as_bytes(), b"CLIENT_RANDOM 00"].concat(),
    ] {
        fs::write(&saved, bytes).unwrap();
        assert_eq!(gist(&decrypt(&capture, &saved)), expected);
    }
    for (text, complaint) in [
        ("-----BEGIN PRIVATE KEY-----\nhunter2\n", "no certificate or private key"),
        ("# keys\nCLIENT_RANDOM hunter2\n", "line 2 is not"),
    ] {
        fs::write(&saved, text).unwrap();
        let outcome = decrypt(&capture, &saved);
        assert_says(&outcome, complaint);
        assert!(
            outcome.status.code() == Some(2) && !outcome.stderr.contains("hunter2"),
            "{outcome}"
        );
    }
}

#[derive(Debug)]
struct LogFile(File);

impl KeyLog for LogFile {
    fn log(&self, label: &str, random: &[u8], secret: &[u8]) {
        writeln!(&self.0, "{label} {} {}", HEXLOWER.encode(random), HEXLOWER.encode(secret))
            .unwrap();
    }
}

/// A proxy without a certificate passes TLS through, and so can stand in for tcpdump.
#[tokio::test]
#[expect(deprecated, reason = "ring is the only provider that is built")]
async fn nats_mqtt_and_websocket_of_a_real_server_decrypt_across_resumption_and_key_updates() {
    let directory = tempdir().unwrap();
    let [cert, key, keys, capture, copy] =
        ["cert", "key", "keys", "capture", "copy"].map(|name| directory.path().join(name));
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(&cert, identity.cert.pem()).unwrap();
    fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    let tls =
        |more| format!("tls {{ cert_file: {cert:?}, key_file: {key:?}, timeout: 30\n{more} }}");
    let server = Server::builder()
        .config(tls("handshake_first: true"))
        .mqtt_with(&tls(""))
        .websocket_with(&tls(""))
        .start();
    let proxy =
        Proxy::builder(server.addr()).mqtt(server.mqtt_addr()).websocket(server.websocket_addr());
    let proxy = proxy.flag("--capture", &capture).arg("--keep-unparsed").start();

    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    let mut config = ClientConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.key_log = Arc::new(LogFile(File::create(&keys).unwrap()));
    let connector = TlsConnector::from(Arc::new(config));
    let dial = async |address| {
        let socket = TcpStream::connect(address).await.unwrap();
        soon("the handshake", connector.connect("127.0.0.1".try_into().unwrap(), socket))
            .await
            .unwrap()
    };
    let login = |name| {
        format!("CONNECT {{\"name\":\"{name}\",\"user\":\"u\",\"pass\":\"hunter2\"}}\r\nPING\r\n")
    };
    let ask = |stream| format!("SUB r 1\r\nPUB $JS.API.STREAM.PURGE.{stream} r 0\r\n\r\n");

    for (name, kind) in [("FIRST", HandshakeKind::Full), ("RESUMED", HandshakeKind::Resumed)] {
        let mut nats = dial(proxy.addr()).await;
        assert_eq!(nats.get_ref().1.handshake_kind(), Some(kind));
        exchange(&mut nats, login(name).as_bytes(), b"PONG").await;
        nats.get_mut().1.refresh_traffic_keys().unwrap();
        exchange(&mut nats, ask(name).as_bytes(), b"10059").await;
        nats.shutdown().await.unwrap();
    }

    let mut mqtt = dial(proxy.mqtt_addr()).await;
    exchange(&mut mqtt, b"\x10\x10\0\x04MQTT\x04\x02\0\0\0\x04lamp", b"\x20\x02\0\0").await;
    exchange(&mut mqtt, b"\x82\x0a\0\x01\0\x05a/#/b\0", b"\x90\x03\0\x01\x80").await;

    let mut websocket = dial(proxy.websocket_addr()).await;
    let upgrade = "GET / HTTP/1.1\r\nHost: nats\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
                   Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
    exchange(&mut websocket, upgrade.as_bytes(), b"INFO").await;
    let text = login("BROWSER") + &ask("BROWSER");
    let frame = [&[0x82, 0x80 | text.len() as u8, 0, 0, 0, 0], text.as_bytes()].concat();
    exchange(&mut websocket, &frame, b"10059").await;
    proxy.stop().assert_success();

    let outcome = decrypt(&capture, &keys);
    assert_says(&outcome, "4 decrypted");
    for name in ["FIRST", "RESUMED", "BROWSER", "lamp"] {
        assert!(
            outcome.diagnoses.iter().any(|it| it["client"]["name"] == name),
            "{name}: {outcome}"
        );
    }
    Outcome::of(natsleuth().arg("redact").args([&capture, &copy]).arg("--keylog").arg(&keys))
        .assert_success();
    assert!(holds(&copy, "PURGE.RESUMED") && !holds(&copy, "hunter2"));
    assert_eq!(gist(&analyze(&copy)), gist(&outcome));
}
