//! `--known` with the server's monitoring pages.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::packets::{Packet, USUAL};
use crate::support::{Generation, Outcome, Raw, Server, fixture, natsleuth, project_file, soon};

fn run(command: &[&str], capture: &Path, known: &[&Path]) -> Outcome {
    let flags = known.iter().flat_map(|file| [Path::new("--known"), file]);
    Outcome::of(natsleuth().args(command).args(["--format", "json"]).arg(capture).args(flags))
}

fn saved(folder: &TempDir, name: &str, text: impl ToString) -> PathBuf {
    let file = folder.path().join(name);
    fs::write(&file, text.to_string()).unwrap();
    file
}

#[test]
fn jsz_is_read_whole_as_its_list_of_streams_and_as_a_servers_answer() {
    let folder = tempdir().unwrap();
    let [whole, list] = ["jsz", "jsz-stream-detail"]
        .map(|it| project_file(&format!("proto-fixtures/known/{it}.json")));
    let answers =
        format!(r#"[{{"server": {{}}, "data": {}}}]"#, fs::read_to_string(&whole).unwrap());
    for known in [whole, list, saved(&folder, "answers", answers)] {
        let outcome = run(&["analyze"], &fixture("consumer-old-config-unseen"), &[&known]);
        let diagnosis = outcome.expect("immutable-consumer-field", "start-position-changed");
        diagnosis.assert_facts(json!({"current": 2, "requested": 5}));
    }
}

#[test]
fn an_error_points_into_the_file() {
    let folder = tempdir().unwrap();
    let good = "{\"config\": {\"name\": \"é\"}}";
    for (text, complaint) in [
        (
            format!("{good}\n[{good},\n {{\"config\": {{\n  \"name\": 7}}}}]"),
            "line 4, column 11: invalid type",
        ),
        (format!("[{good}, {{\"name\": \"B\"}}]"), "line 1, column 29: this entry has no `config`"),
        (format!("{good}\n\n  {{\"config\": oops}}"), "line 3, column 14: expected value"),
        (
            "{\"connections\": [\n{\"cid\": 1,\n\"port\": 70000}]}".into(),
            "line 3, column 13: invalid value",
        ),
        (
            r#"{"server_id": "N", "config": {}, "streams": 4}"#.into(),
            "/jsz?streams=1&consumers=1&config=1",
        ),
    ] {
        let outcome =
            run(&["analyze"], &fixture("healthy-ack-all"), &[&saved(&folder, "known", text)]);
        assert!(
            outcome.status.code() == Some(2) && outcome.stderr.contains(complaint),
            "{complaint}: {outcome}"
        );
    }
}

/// A real connection, whose bytes after the handshake are kept as a capture would have them.
struct Client {
    socket: TcpStream,
    /// How much it has sent, and been sent.
    positions: [u32; 2],
}

impl Client {
    async fn connect(server: &Server, name: &str, user: &str, subscriptions: &str) -> Self {
        let socket = TcpStream::connect(server.addr()).await.unwrap();
        let mut client = Self { socket, positions: [0; 2] };
        let login = json!({"name": name, "user": user, "pass": "pw", "verbose": false});
        client
            .say(
                &format!("CONNECT {login}\r\n{subscriptions}PING\r\n"),
                "PONG\r\n",
                &mut Vec::new(),
            )
            .await;
        client
    }

    async fn say(&mut self, text: &str, answer: &str, capture: &mut Vec<Packet>) {
        self.socket.write_all(text.as_bytes()).await.unwrap();
        let mut received = Vec::new();
        while !(received.ends_with(b"\r\n") && String::from_utf8_lossy(&received).contains(answer))
        {
            assert_ne!(soon("an answer", self.socket.read_buf(&mut received)).await.unwrap(), 0);
        }
        let ports =
            [self.socket.local_addr(), self.socket.peer_addr()].map(|it| it.unwrap().port());
        for (side, payload) in [text.into(), received].into_iter().enumerate() {
            let mut tcp = etherparse::TcpHeader::new(
                ports[side],
                ports[1 - side],
                self.positions[side],
                1000,
            );
            (tcp.ack, tcp.acknowledgment_number) = (true, self.positions[1 - side]);
            self.positions[side] += payload.len() as u32;
            // By a clock of its own, which a busy machine cannot stretch.
            let time = capture.last().map_or_else(
                || std::time::UNIX_EPOCH.elapsed().unwrap(),
                |last| last.time + Duration::from_millis(20),
            );
            capture.push(Packet { time, tcp, payload });
        }
    }
}

fn consumer(start: u64) -> Value {
    let config = json!({"durable_name": "worker", "deliver_policy": "by_start_sequence", "opt_start_seq": start, "ack_policy": "explicit"});
    json!({"stream_name": "ORDERS", "config": config})
}

#[tokio::test]
async fn connz_names_old_connections_and_each_account_gets_its_own_part_of_jsz() {
    const PUT: &str = "CONSUMER.DURABLE.CREATE.ORDERS.worker";
    const ACCOUNTS: &str = "accounts {
        EU { jetstream: on, users: [{user: eu, password: pw}] }
        US { jetstream: on, users: [{user: us, password: pw}] }
    }";
    for generation in Generation::all() {
        let server = Server::builder().generation(generation).config(ACCOUNTS).start();
        let (folder, mut packets) = (tempdir().unwrap(), Vec::new());
        let mut clients = Vec::new();
        for (name, subscriptions) in [
            ("audit-1", "SUB price.changed q 1\r\n"),
            ("audit-2", "SUB price.changed other 1\r\nSUB price.droped 2\r\n"),
            ("eu", ""),
        ] {
            clients.push(Client::connect(&server, name, "eu", subscriptions).await);
        }
        for (user, start) in [("eu", 2), ("us", 3)] {
            let mut owner = Raw::connect(server.addr(), json!({"user": user, "pass": "pw"})).await;
            owner.create_stream("ORDERS", json!({"subjects": ["orders.>"]})).await;
            owner.api(PUT, consumer(start)).await;
            let mut deployer =
                Client::connect(&server, &format!("deploy-{user}"), user, "SUB _INBOX.r 1\r\n")
                    .await;
            let body = consumer(9).to_string();
            let request = format!("PUB $JS.API.{PUT} _INBOX.r {}\r\n{body}\r\n", body.len());
            deployer.say(&request, "err_code", &mut packets).await;
            clients.push(deployer);
        }
        for (index, text) in [
            (0, ""),
            (1, ""),
            (2, "PUB price.changed 0\r\n\r\nPUB price.dropped 0\r\n\r\n"),
            (0, ""),
            (1, ""),
        ] {
            clients[index].say(&format!("{text}PING\r\n"), "PONG\r\n", &mut packets).await;
        }
        let capture = folder.path().join("capture");
        fs::write(&capture, USUAL.encode(&packets)).unwrap();
        let page =
            |name, query| saved(&folder, name, format!("{:#}", server.monitor(query).unwrap()));
        let jsz = page("jsz", "jsz?streams=1&consumers=1&config=1");

        let unnamed = run(&["analyze"], &capture, &[&jsz]);
        let refusals = unnamed.of_rule("immutable-consumer-field");
        assert!(
            !refusals.is_empty() && refusals.iter().all(|it| it["facts"]["current"].is_null()),
            "{unnamed}"
        );

        for (query, knows_groups) in
            [("connz?subs=1&auth=1", false), ("connz?subs=detail&auth=1", true)]
        {
            let connz = page("connz", query);
            let outcome = run(&["analyze"], &capture, &[&jsz, &connz]);
            let refusals = outcome.of_rule("immutable-consumer-field").into_iter();
            let refusals = refusals.map(|it| {
                json!([it["client"]["name"], it["client"]["account"], it["facts"]["current"]])
            });
            assert_eq!(
                json!(Vec::from_iter(refusals)),
                json!([["deploy-eu", "EU", 2], ["deploy-us", "US", 3]]),
                "{outcome}"
            );
            let miss = outcome.expect("message-misrouted", "subject-near-miss");
            miss.assert_facts(
                json!({"subscriber": "audit-2", "subscription": "price.droped", "publisher": "eu"}),
            );
            let compares_groups = outcome.stdout.contains("their queue groups differ");
            assert_eq!(
                outcome.of_rule("message-misrouted").len(),
                1 + usize::from(knows_groups),
                "{outcome}"
            );
            assert!(
                compares_groups == knows_groups && !outcome.stdout.contains("1970-"),
                "{outcome}"
            );

            let story: Value = run(&["follow", "--subject", "price.changed"], &capture, &[&connz])
                .stdout
                .parse()
                .unwrap();
            let fates = story["fates"].as_array().unwrap().iter();
            let fates =
                fates.map(|it| json!([it["client"]["name"], it["subscription"], it["outcome"]]));
            let delivered = |name| json!([name, "price.changed", "delivered"]);
            assert_eq!(Vec::from_iter(fates), [delivered("audit-1"), delivered("audit-2")]);
        }
    }
}
