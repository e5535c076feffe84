//! `--capture`, against a real server.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::tempdir;
use tokio::net::TcpStream;

use crate::support::{
    Operator, Outcome, Proxy, ProxyBuilder, Raw, Server, analyze, eventually, exchange, natsleuth,
    soon,
};
use crate::{
    analyze_all, ask_for_a_rollup, assert_wireshark_is_content, create_orders, files_in, gist,
    gist_without, holds, tshark,
};

fn capturing(server: &Server, file: &Path) -> ProxyBuilder {
    Proxy::builder(server.addr()).flag("--capture", file)
}

fn mqtt_connect(level: u8, user: &str, password: &str) -> Vec<u8> {
    let field = |text: &str| [&[0, text.len() as u8], text.as_bytes()].concat();
    let content =
        [field("MQTT"), vec![level, 0xc2, 0, 60], field("sensor"), field(user), field(password)]
            .concat();
    [vec![0x10, content.len() as u8], content].concat()
}

async fn send_megabytes(client: &mut Raw, count: usize) {
    for _ in 0..count * 4 {
        client.publish("bulk", &[], vec![b'x'; 256 << 10]).await;
    }
    client.flush().await;
}

/// The filler goes to nobody, and a capture with a gap counts less of it.
fn assert_same_faults(captured: &Outcome, live: &Outcome) {
    let [captured, live] = [captured, live].map(|it| gist_without(it, &["message-misrouted"]));
    assert!(!live.is_empty());
    assert_eq!(captured, live);
}

#[tokio::test]
async fn the_capture_gives_the_live_diagnoses_of_each_family() {
    let directory = tempdir().unwrap();
    let file = directory.path().join("all.pcapng");
    let server = Server::builder().config("max_payload: 100000").mqtt().start();
    let proxy = capturing(&server, &file).mqtt(server.mqtt_addr()).start();
    let mut client = proxy.raw("checkout").await;
    create_orders(&mut client).await;

    ask_for_a_rollup(&mut client).await;
    client.request("orders.1", &[], "first").await;
    client.request("orders.1", &[("Nats-Expected-Last-Sequence", "7")], "second").await;
    client
        .api(
            "STREAM.UPDATE.ORDERS",
            json!({"name": "ORDERS", "subjects": ["orders.>"], "storage": "memory"}),
        )
        .await;
    client.api("STREAM.CREATE.OTHER", json!({"name": "OTHER", "num_replicas": 3})).await;
    client.request("nobody.home", &[], "").await;

    client.subscribe("work").await;
    let config = json!({"durable_name": "w", "ack_policy": "explicit", "deliver_subject": "work", "ack_wait": 200_000_000, "max_deliver": 2});
    client
        .api("CONSUMER.CREATE.ORDERS.w", json!({"stream_name": "ORDERS", "config": config}))
        .await;
    proxy.expect_where("a redelivery", |it| it.rule() == "redelivery").await;

    let mut oversized = proxy.raw("uploader").await;
    oversized.send("PUB big 200000\r\nonly the start").await;
    oversized.expect_line("-ERR").await;
    let mut sensor = TcpStream::connect(proxy.mqtt_addr()).await.unwrap();
    exchange(&mut sensor, &mqtt_connect(3, "ann", "password"), &[0x20, 2]).await;

    let live = proxy.stop();
    // Both sides measure time to the nanosecond, but not the moment at which their input ends.
    let verdicts = |outcome: &Outcome| {
        let verdict =
            |line: &String| serde_json::from_str::<Vec<Value>>(line).unwrap()[..4].to_vec();
        gist(outcome).iter().map(verdict).collect::<Vec<_>>()
    };
    assert_eq!(verdicts(&analyze(&file)), verdicts(&live));
    for rule in [
        "rollup-rejected",
        "wrong-last-sequence",
        "immutable-stream-field",
        "api-error",
        "no-responders",
        "max-payload",
    ] {
        assert!(!live.of_rule(rule).is_empty(), "no {rule} in {live:?}");
    }
    assert!(live.diagnoses.iter().any(|it| it.rule().starts_with("mqtt")), "{live:?}");

    assert_wireshark_is_content(&file);
    let Some(comments) = tshark(&file, "frame.comment", "frame.comment") else { return };
    for diagnosis in &live.diagnoses {
        assert!(
            comments.contains(&format!("[{}/{}]", diagnosis.rule(), diagnosis.cause())),
            "{comments}"
        );
    }
    let port = client.socket.get_ref().local_addr().unwrap().port();
    assert!(tshark(&file, "tcp.flags == 2", "tcp.srcport").unwrap().contains(&port.to_string()));
}

#[tokio::test]
async fn a_proxy_that_ends_tls_captures_masked_plaintext() {
    let directory = tempdir().unwrap();
    let [file, cert, key] = ["capture", "cert", "key"].map(|name| directory.path().join(name));
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(&cert, issued.cert.pem()).unwrap();
    fs::write(&key, issued.signing_key.serialize_pem()).unwrap();
    let server = Server::start();
    let proxy = capturing(&server, &file).flag("--tls-cert", &cert).flag("--tls-key", key).start();

    let options = async_nats::ConnectOptions::with_token("planted-token".into());
    let connecting = options.require_tls(true).add_root_certificates(cert).connect(proxy.url());
    let client = soon("a TLS connection", connecting).await.unwrap();
    client.request("nobody.listens", "in the clear".into()).await.unwrap_err();
    proxy.expect_where("the 503", |it| it.rule() == "no-responders").await;
    let live = proxy.stop();

    assert_eq!(gist(&analyze(&file)), gist(&live));
    assert!(holds(&file, "in the clear") && !holds(&file, "planted-token"));
    assert_wireshark_is_content(&file);
}

#[tokio::test]
async fn a_reader_that_stalls_is_a_slow_consumer_in_the_capture_too() {
    let directory = tempdir().unwrap();
    let file = directory.path().join("stall.pcapng");
    let server = Server::builder().config("write_deadline: \"1s\"").start();
    let proxy = capturing(&server, &file).start();
    let mut sleeper = proxy.raw("sleeper").await;
    sleeper.subscribe("bulk").await;
    sleeper.flush().await;
    send_megabytes(&mut Raw::connect(server.addr(), json!({})).await, 24).await;
    server.expect_log("Slow Consumer").await;
    soon("the close", tokio::io::copy(&mut sleeper.socket, &mut tokio::io::sink())).await.ok();

    let live = proxy.expect_where("a slow consumer", |it| it.rule() == "slow-consumer").await;
    proxy.stop();
    analyze(&file).expect(live.rule(), live.cause());
    assert_wireshark_is_content(&file);
}

#[tokio::test]
async fn no_planted_secret_reaches_any_output() {
    let directory = tempdir().unwrap();
    let mut operator = Operator::generate();
    let user = operator.account("shop", json!({})).user("ann");
    let by_jwt = Server::builder().without_jetstream().config(operator.config()).start();
    let by_token = Server::builder()
        .config("authorization { token: planted-token }")
        .mqtt()
        .websocket()
        .start();
    let upstreams = [(&by_jwt, "jwt"), (&by_token, "token")];
    let [jwt_proxy, proxy] = upstreams.map(|(server, name)| {
        let builder = capturing(server, &directory.path().join(name))
            .flag("--flight-recorder", directory.path());
        builder.mqtt(by_token.mqtt_addr()).websocket(by_token.websocket_addr()).start()
    });

    jwt_proxy.connect_with(user.options()).await.flush().await.unwrap();
    let mut client =
        Raw::connect(proxy.addr(), json!({"auth_token": "planted-token", "name": "shop"})).await;
    client.subscribe("$JS.EVENT.>").await;
    create_orders(&mut client).await;
    client.publish("orders.1", &[("Authorization", "planted-header")], "an order").await;
    client.api("STREAM.CREATE.OTHER", json!({"name": "OTHER", "subjects": ["orders.*"]})).await;

    let mut refused = Raw::open(proxy.addr()).await;
    for part in ["CONNECT {\"user\":\"bob\",\"PASS\":\"plan", "ted-password\"}\r\nPING\r\n"] {
        refused.send(part).await;
        client.flush().await;
    }
    refused.expect_line("-ERR").await;
    let mut sensor = TcpStream::connect(proxy.mqtt_addr()).await.unwrap();
    exchange(&mut sensor, &mqtt_connect(4, "ann", "planted-token"), &[0x20, 2, 0, 0]).await;
    let mut browser = TcpStream::connect(proxy.websocket_addr()).await.unwrap();
    let upgrade = "GET /?key=planted-query HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
        Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\nCookie: a=planted-cookie\r\n\r\n";
    exchange(&mut browser, upgrade.as_bytes(), b"INFO").await;
    let connect = b"CONNECT {\"name\":\"browser\",\"auth_token\":\"planted-token\"}\r\nPING\r\n";
    let frame =
        [vec![0x82, 0x80 | connect.len() as u8, 1, 1, 1, 1], connect.map(|byte| byte ^ 1).into()]
            .concat();
    exchange(&mut browser, &frame, b"PONG").await;

    let outcomes = [jwt_proxy.stop(), proxy.stop()];
    let files = files_in(directory.path());
    assert!(files.len() > 2, "the flight recorder wrote nothing");
    for secret in
        ["planted-", "ted-password", &user.seed].into_iter().chain(user.jwt.split('.').skip(1))
    {
        assert!(
            outcomes.iter().all(|it| !it.stdout.contains(secret) && !it.stderr.contains(secret))
        );
        assert_eq!(files.iter().find(|file| holds(file, secret)), None, "{secret}");
    }
    let (jwt, token) = (directory.path().join("jwt"), directory.path().join("token"));
    assert!(
        holds(&jwt, "\"sig\":\"****")
            && ["an order", "browser", "sensor", "bob"].iter().all(|kept| holds(&token, kept))
    );
    assert_eq!(gist(&analyze(&token)), gist(&outcomes[1]));
}

#[tokio::test]
async fn rotated_files_name_their_clients_alone_and_join_up_without_a_gap() {
    let server = Server::start();
    for kept in [2, 100] {
        let directory = tempdir().unwrap();
        let builder = capturing(&server, &directory.path().join("nats.pcapng"));
        let proxy = builder
            .args(["--capture-file-size", "64KB", "--capture-files", &kept.to_string()])
            .start();
        let mut client = proxy.raw("checkout").await;
        create_orders(&mut client).await;
        for _ in 0..300 {
            client.publish("filler", &[], [b'x'; 1000]).await;
            client.flush().await;
        }
        ask_for_a_rollup(&mut client).await;
        let live = proxy.stop();

        let files = files_in(directory.path());
        assert!(files.iter().all(|file| file.metadata().unwrap().len() <= 66_000));
        let captured = analyze_all(&files);
        assert_same_faults(&captured, &live);
        assert_eq!(captured.diagnoses[0]["client"]["name"], "checkout");
        assert_eq!(files.len() == 2, kept == 2);
        assert_eq!(captured.stderr.contains("gap"), kept == 2, "{}", captured.stderr);
        assert_wireshark_is_content(&files[1]);
    }
}

#[tokio::test]
async fn filters_keep_whole_connections_that_match_any_of_them() {
    let directory = tempdir().unwrap();
    let file = directory.path().join("some.pcapng");
    let server = Server::start();
    let filters = ["--capture-client", "by-name", "--capture-user", "ann", "--capture-address"];
    for (address, bystander_is_kept) in [("192.0.2.1", false), ("127.0.0.1", true)] {
        let proxy = capturing(&server, &file).arg("--overwrite").args(filters).arg(address).start();
        for (name, user) in [("by-name", "bob"), ("by-user", "ann"), ("bystander", "bob")] {
            let mut client = Raw::connect(proxy.addr(), json!({"name": name, "user": user})).await;
            client.request(&format!("from.{name}"), &[], "").await;
        }
        proxy.stop();
        assert!(holds(&file, "PUB from.by-name") && holds(&file, "PUB from.by-user"));
        assert_eq!(holds(&file, "bystander"), bystander_is_kept);
        assert!(!analyze(&file).stderr.contains("gap"));
    }
}

#[test]
fn an_existing_capture_is_not_overwritten() {
    let directory = tempdir().unwrap();
    for (existing, flags) in
        [("a.pcapng", &[][..]), ("a-00042.pcapng", &["--capture-file-size", "1MB"])]
    {
        let existing = directory.path().join(existing);
        fs::write(&existing, "evidence").unwrap();
        let mut command = natsleuth();
        command
            .args(["proxy", "--listen", "127.0.0.1:0", "--capture"])
            .arg(directory.path().join("a.pcapng"));
        let outcome = Outcome::of(command.args(flags));
        assert!(
            outcome.status.code() == Some(2) && outcome.stderr.contains("--overwrite"),
            "{outcome:?}"
        );
        assert_eq!(fs::read_to_string(existing).unwrap(), "evidence");
    }
}

#[tokio::test]
async fn a_rotation_that_fails_is_reported_and_tried_again() {
    let directory = tempdir().unwrap();
    let server = Server::start();
    let builder = capturing(&server, &directory.path().join("nats.pcapng"));
    let proxy = builder.args(["--capture-file-size", "64KB"]).start();
    let obstacle = directory.path().join("nats-00002.pcapng");
    fs::write(&obstacle, "").unwrap();
    let mut client = proxy.raw("checkout").await;
    send_megabytes(&mut client, 1).await;
    proxy.expect_log("capture data is dropped").await;

    fs::remove_file(&obstacle).unwrap();
    eventually(async || obstacle.exists().then_some(())).await.expect("the second file");
    create_orders(&mut client).await;
    ask_for_a_rollup(&mut client).await;
    let live = proxy.stop();
    let captured = analyze_all(&files_in(directory.path()));
    assert!(captured.stderr.contains("gap"), "{captured:?}");
    assert_same_faults(&captured, &live);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_costs_the_capture_and_not_the_traffic() {
    let server = Server::start();
    let proxy = capturing(&server, Path::new("/dev/full")).start();
    let mut client = proxy.raw("checkout").await;
    proxy.expect_log("No space left on device").await;
    send_megabytes(&mut client, 4).await;
    create_orders(&mut client).await;
    let outcome = proxy.stop();
    assert!(outcome.assert_success().stderr.contains("the capture is incomplete"), "{outcome:?}");
}

#[tokio::test]
async fn a_stuck_disk_leaves_a_marked_gap_and_then_the_capture_goes_on() {
    let directory = tempdir().unwrap();
    let (pipe, file) = (directory.path().join("pipe"), directory.path().join("copy.pcapng"));
    Outcome::of(Command::new("mkfifo").arg(&pipe)).assert_success();
    let opening = std::thread::spawn({
        let pipe = pipe.clone();
        || File::open(pipe).unwrap()
    });
    let server = Server::start();
    let proxy = capturing(&server, &pipe).start();
    let mut client = proxy.raw("checkout").await;
    send_megabytes(&mut client, 48).await;

    let copying = std::thread::spawn(move || {
        let mut content = Vec::new();
        opening.join().unwrap().read_to_end(&mut content).map(|_| content)
    });
    proxy.expect_log("the capture cannot keep up").await;
    create_orders(&mut client).await;
    ask_for_a_rollup(&mut client).await;
    let live = proxy.stop();
    fs::write(&file, copying.join().unwrap().unwrap()).unwrap();
    let captured = analyze(&file);
    assert!(
        holds(&file, "natsleuth left bytes out") && captured.stderr.contains("gap"),
        "{captured:?}"
    );
    assert_same_faults(&captured, &live);
}

#[tokio::test]
async fn a_killed_proxy_leaves_a_capture_that_opens() {
    let directory = tempdir().unwrap();
    let file = directory.path().join("killed.pcapng");
    let server = Server::start();
    let proxy = capturing(&server, &file).start();
    let mut client = proxy.raw("checkout").await;
    create_orders(&mut client).await;
    ask_for_a_rollup(&mut client).await;
    let live = proxy.expect_where("the rollup", |it| it.rule() == "rollup-rejected").await;
    eventually(async || holds(&file, "rollup-rejected").then_some(()))
        .await
        .expect("a flush without an exit");
    send_megabytes(&mut client, 4).await;
    proxy.into_process().kill();
    analyze(&file).assert_success().expect(live.rule(), live.cause());
}

#[tokio::test]
async fn a_filter_knows_a_user_by_the_name_in_its_jwt() {
    let directory = tempdir().unwrap();
    let file = directory.path().join("nats.pcapng");
    let mut operator = Operator::generate();
    let account = operator.account("APP", json!({}));
    let server = Server::builder().config(operator.config()).start();
    let proxy = capturing(&server, &file).args(["--capture-user", "ann"]).start();
    for name in ["ann", "bob"] {
        let client = proxy.connect_with(account.user(name).options()).await;
        client.request(format!("from.{name}"), "".into()).await.unwrap_err();
    }
    proxy.stop();
    assert!(holds(&file, "PUB from.ann") && !holds(&file, "from.bob"));
}
