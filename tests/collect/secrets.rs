//! What anyone who may read the stream can learn from it.

use serde_json::json;

use crate::PATIENT;
use crate::support::{Collector, Outcome, Proxy, Raw, Server, natsleuth};

const TOKEN: &str = "token-3f9a1c77e2b04d58";
const KEY: &str = "key-of-the-user-91c4e7";

/// All messages of the records' stream, with their blocks unpacked.
async fn stored_bytes(bus: &Server) -> Vec<u8> {
    #[derive(prost::Message)]
    struct Batch {
        #[prost(message, repeated, tag = 7)]
        blocks: Vec<Block>,
    }
    #[derive(prost::Message)]
    struct Block {
        #[prost(bytes, tag = 4)]
        records: Vec<u8>,
    }

    let jetstream = async_nats::jetstream::new(bus.connect("auditor").await);
    let stream = jetstream.get_stream("NATSLEUTH_RECORDS").await.unwrap();
    let mut all = Vec::new();
    for sequence in 1..=stream.cached_info().state.last_sequence {
        let message = stream.get_raw_message(sequence).await.unwrap().payload;
        let blocks = <Batch as prost::Message>::decode(&message[5..]).unwrap().blocks;
        let mut heading = message.to_vec();
        for Block { records } in blocks {
            let at = memchr::memmem::find(&heading, &records).unwrap();
            heading.drain(at..at + records.len());
            all.extend(lz4_flex::decompress_size_prepended(&records).unwrap());
        }
        all.extend(heading);
    }
    all
}

/// Sends one message through each of two proxies, and returns all that they stored.
async fn report(bus: &Server, keys: [&str; 2]) -> String {
    let server = Server::builder().config(format!("authorization {{token: {TOKEN:?}}}")).start();
    let proxies = keys.map(|key| {
        Proxy::builder(server.addr()).env("NATSLEUTH_REPORT_KEY", key).reporting(bus, "pod")
    });
    for proxy in &proxies {
        let login = json!({"name": "checkout", "auth_token": TOKEN, "pass": "password-hunter2"});
        let mut client = Raw::connect(proxy.addr(), login).await;
        client.api("STREAM.CREATE.CARDS", json!({"name": "CARDS"})).await;
        client.request("CARDS", &[("Customer", "header-value")], "payload-4111111111111111").await;
        client.api("STREAM.MSG.GET.CARDS", json!({"seq": 1})).await;
        client.publish("plain", &[], "payload-4111111111111111").await;
        client.publish("large", &[], "payload-".repeat(100_000)).await;
        client.flush().await;
    }
    proxies.into_iter().for_each(|proxy| drop(proxy.stop()));
    String::from_utf8_lossy(&stored_bytes(bus).await).into()
}

/// The hash behind each `label`.
fn values<'a>(stored: &'a str, label: &str) -> Vec<&'a str> {
    stored.split(label).skip(1).map(|rest| &rest[..16]).collect()
}

#[tokio::test]
async fn no_secret_or_payload_is_stored_and_hashes_agree_between_proxies() {
    for key in ["", KEY] {
        let bus = Server::start();
        let stored = report(&bus, [key; 2]).await;
        assert!(stored.contains("checkout") && stored.contains("Customer"));
        // The last is the payload in the base64 of a message get.
        for secret in [TOKEN, KEY, "hunter2", "header-value", "payload-", "41111111", "cGF5bG9hZC0"]
        {
            assert!(!stored.contains(secret), "{secret}");
        }
        for hashes in [values(&stored, "\"auth_token\":\""), values(&stored, "PUB plain 24\r\n")] {
            assert!(hashes.len() >= 2 && hashes.iter().all(|it| *it == hashes[0]), "{hashes:?}");
        }
        let jetstream = async_nats::jetstream::new(bus.connect("auditor").await);
        let state = jetstream.get_stream("NATSLEUTH_STATE").await.unwrap();
        assert_eq!(state.cached_info().state.messages, u64::from(key.is_empty()));
    }
}

#[tokio::test]
async fn proxies_with_different_keys_are_pointed_out() {
    let bus = Server::start();
    let stored = report(&bus, ["", KEY]).await;
    let hashes = values(&stored, "PUB plain 24\r\n");
    assert_ne!(hashes[0], hashes[1]);
    let outcome = Collector::start(&bus.url(), &PATIENT).stop();
    assert!(outcome.stderr.contains("proxies hash with different keys"), "{outcome}");
}

#[test]
fn a_mistake_in_the_flags_is_named_without_its_value() {
    for (args, complaint) in [
        (&["proxy", "--report-to", "nats://u:hunter2/x@127.0.0.1"][..], "--report-to: expected"),
        (&["proxy", "--report-to", "127.0.0.1:0", "--report-key", "hunter2"], "at least 16"),
        (&["proxy", "--report-key", "hunter2"], "--report-to"),
        (&["collect", "--from-context", "nats://u:hunter2@127.0.0.1"], "give a URL to --from"),
        (&["collect"], "--from"),
    ] {
        let outcome = Outcome::of(natsleuth().args(args));
        assert_eq!(outcome.status.code(), Some(2), "{outcome}");
        assert!(
            outcome.stderr.contains(complaint) && !outcome.stderr.contains("hunter2"),
            "{outcome}"
        );
    }
}
