//! The hazards of requests and connections, each provoked on a real server through the proxy.

mod support;

use std::time::Duration;

use async_nats::ConnectOptions;
use serde_json::{Value, json};
use support::{Cluster, Operator, Proxy, Raw, Server, Signal, eventually, soon};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

fn proxied(config: &str) -> (Server, Proxy) {
    let server = Server::builder().config(config).start();
    let proxy = Proxy::start(&server);
    (server, proxy)
}

async fn subscriber(proxy: &Proxy, name: &str, subject: &str) -> Raw {
    let mut client = proxy.raw(name).await;
    client.subscribe(subject).await;
    client.flush().await;
    client
}

#[tokio::test]
async fn requests_that_nobody_takes() {
    let server = Server::builder().jetstream("domain: core").start();
    let proxy = Proxy::start(&server);
    let mut app = proxy.raw("app").await;
    app.create_stream("ORDERS", json!({"subjects": ["orders.*"]})).await;
    for subject in ["order.new", "price.quote", "$JS.edge.API.INFO", "$JS.API.DIRECT.GET.ORDERS"] {
        assert!(app.request(subject, &[], "").await.headers.contains("503"), "{subject}");
    }

    let outcome = proxy.stop();
    let missed = outcome.expect("no-responders", "no-stream-for-subject");
    assert_eq!(missed.summary(), "no stream takes order.new; ORDERS takes orders.*");
    outcome.expect("no-responders", "no-service").assert_facts(json!({"subject": "price.quote"}));
    let domains = json!({"domain": "edge", "server_domain": "core"});
    outcome.expect("no-responders", "wrong-domain").assert_facts(domains);
    outcome.expect("no-responders", "direct-get-unavailable").assert_fix("--allow-direct");
    outcome.assert_only(&["no-responders"]);
}

#[tokio::test]
async fn a_server_without_jetstream() {
    for generation in support::Generation::all() {
        let server = Server::builder().generation(generation).without_jetstream().start();
        let proxy = Proxy::start(&server);
        let jetstream = async_nats::jetstream::new(proxy.connect("app").await);
        jetstream.create_stream("AUDIT").await.unwrap_err();
        let outcome = proxy.stop();
        let [diagnosis] = &outcome.diagnoses[..] else { panic!("{outcome}") };
        let is_told = diagnosis.is("api-error", "not-enabled");
        assert!(is_told || diagnosis.is("no-responders", "jetstream-unavailable"), "{outcome}");
    }
}

#[tokio::test]
async fn a_stream_without_a_leader_is_not_the_clients_fault() {
    let mut cluster = Cluster::start();
    let proxy = Proxy::builder(cluster.node("n1").addr()).arg("--hide-cluster-urls").start();
    let mut app = proxy.raw("app").await;
    let config = json!({"name": "ORDERS", "subjects": ["orders.*"], "num_replicas": 3});
    let created = eventually(async || {
        app.api("STREAM.CREATE.ORDERS", config.clone()).await.get("config").map(drop)
    });
    created.await.expect("a stream");
    cluster.node("n2").kill();
    cluster.node("n3").kill();

    // A leader that has lost its followers is silent at first, and a follower has no responders.
    let inbox = app.inbox().await;
    app.publish(&format!("orders.new {inbox}"), &[("Nats-Msg-Id", "1")], "").await;
    let of_publish = |it: &support::Diagnosis| it["facts"]["subject"] == "orders.new";
    let diagnosis = proxy.expect_where("diagnosis of the publish", of_publish).await;
    assert!(["stream-unavailable", "jetstream-silent"].contains(&diagnosis.cause()), "{diagnosis}");
    assert!(diagnosis.to_string().contains("the client did nothing wrong"), "{diagnosis}");
    diagnosis.assert_facts(json!({"stream": "ORDERS"}));
}

#[tokio::test]
async fn requests_that_a_subscriber_gets_and_nobody_answers() {
    let (_server, proxy) = proxied("");
    let _stock = subscriber(&proxy, "stock", "stock.check workers").await;
    let _wiretap = subscriber(&proxy, "wiretap", "orders.>").await;
    let mut app = proxy.raw("app").await;
    let (first, second) = (app.inbox().await, app.inbox().await);
    app.publish(&format!("stock.check {first}"), &[], "").await;
    app.publish(&format!("orders.new {second}"), &[("Nats-Msg-Id", "1")], "").await;

    let silent = proxy.expect("request-unanswered", "responder-silent").await;
    silent.assert_facts(json!({"subject": "stock.check", "responder": "stock"}));
    let hidden = proxy.expect("request-unanswered", "no-stream-only-subscriber").await;
    hidden.assert_facts(json!({"subject": "orders.new", "responder": "wiretap"}));
}

#[tokio::test]
async fn a_stream_that_answers_for_a_service() {
    let (_server, proxy) = proxied("");
    let mut app = proxy.raw("app").await;
    app.create_stream("USERS", json!({"subjects": ["users.>"]})).await;
    let mut service = subscriber(&proxy, "directory", "users.lookup").await;
    app.request("users.lookup", &[], "u-17").await;
    let inbox = service.message().await.reply.unwrap();
    service.publish(&inbox, &[], "basic").await;

    let intercepted = proxy.expect("request-intercepted", "stream-covers-subject").await;
    intercepted.assert_facts(json!({"subject": "users.lookup", "stream": "USERS"}));
}

#[tokio::test]
async fn each_kind_of_denial() {
    let (_server, proxy) = proxied(
        r#"authorization { users = [{user: app, password: pw, permissions: {
            publish: ["jobs.>"], subscribe: ["_INBOX.*"]}}] }"#,
    );
    let mut app = Raw::connect(proxy.addr(), json!({"user": "app", "pass": "pw"})).await;
    app.subscribe("billing.paid").await;
    let inbox = app.inbox().await;
    app.publish(&format!("jobs.new {inbox}"), &[], "").await;
    app.publish("billing.invoice", &[], "").await;
    app.publish("$JS.ACK.JOBS.worker.1.7.1.1798172679032696600.0", &[], "").await;
    app.flush().await;

    let outcome = proxy.stop();
    for (cause, facts) in [
        ("subscribe", json!({"subject": "billing.paid"})),
        ("inbox", json!({"user": "app"})),
        ("publish", json!({"subject": "billing.invoice"})),
        ("ack", json!({"stream": "JOBS", "consumer": "worker", "sequence": 7})),
    ] {
        outcome.expect("permission-denied", cause).assert_facts(facts);
    }
    outcome.assert_only(&["permission-denied"]);
}

#[tokio::test]
async fn a_subscriber_that_stops_reading() {
    let (server, proxy) = proxied("write_deadline: 2s");
    let mut archiver = subscriber(&proxy, "archiver", "frames").await;
    let mut camera = Raw::connect(server.addr(), json!({})).await;
    for _ in 0..48 {
        camera.publish("frames", &[], vec![0; 1 << 20]).await;
    }
    server.expect_log("Slow Consumer Detected").await;
    // The proxy may have been the last to fill up, and it must see a whole second of this.
    tokio::time::sleep(Duration::from_millis(1200)).await;
    let _ = soon("the backlog", archiver.socket.read_to_end(&mut Vec::new())).await;

    let is_cut_off =
        |it: &support::Diagnosis| it.rule() == "slow-consumer" && it.severity() == "error";
    proxy
        .expect_where("slow-consumer", is_cut_off)
        .await
        .assert_facts(json!({"client_name": "archiver"}));
}

#[tokio::test]
async fn a_client_that_answers_no_ping() {
    let (_server, proxy) = proxied("ping_interval: 500ms, ping_max: 2");
    proxy.raw("cruncher").await.expect_line("-ERR").await;
    let stale = proxy.expect("stale-connection", "pings-unanswered").await;
    stale.assert_facts(json!({"client_name": "cruncher"}));
}

#[tokio::test]
async fn messages_over_the_size_limit() {
    let (_server, proxy) = proxied("max_payload: 4096");
    let mut app = proxy.raw("app").await;
    app.publish("blobs.fits", &[], [0; 4096]).await;
    app.publish("blobs.labelled", &[("Content-Type", "image/png")], [0; 4090]).await;
    let over = proxy.expect("max-payload", "headers-push-over").await;
    over.assert_facts(json!({"subject": "blobs.labelled", "max_payload": 4096}));

    let mut app = proxy.raw("app").await;
    app.send("PUB blobs.huge 9000000\r\n").await;
    let over = proxy.expect("max-payload", "body-too-large").await;
    over.assert_facts(json!({"subject": "blobs.huge", "size": 9_000_000}));
}

#[tokio::test]
async fn logins_that_are_missing_or_late() {
    let (_server, proxy) = proxied("authorization { token: right, timeout: 2 }");
    ConnectOptions::new().connect(proxy.url()).await.unwrap_err();
    Raw::open(proxy.addr()).await.expect_line("-ERR").await;
    proxy.expect("auth-failed", "no-credentials").await;
    proxy.expect("auth-failed", "timeout").await;
}

/// Logs in wrongly and then rightly, and makes a mistake. No output may hold any of the secrets.
async fn check_login(config: &str, method: &str, logins: [ConnectOptions; 2], secrets: &[&str]) {
    let server = Server::builder().config(config).start();
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("login.pcapng");
    let proxy =
        Proxy::builder(server.addr()).env("RUST_LOG", "trace").flag("--capture", &capture).start();
    let [wrong, right] = logins;
    wrong.connect(proxy.url()).await.unwrap_err();
    proxy.connect_with(right).await.request("price.quote", "".into()).await.unwrap_err();

    let refused = proxy.expect("auth-failed", "credentials-rejected").await;
    refused.assert_facts(json!({"method": method}));
    proxy.expect("no-responders", "no-service").await;
    let printed = proxy.stop().to_string();
    let captured = String::from_utf8_lossy(&std::fs::read(capture).unwrap()).into_owned();
    assert!(captured.contains("CONNECT"));
    let output = printed + &captured;
    for secret in secrets {
        assert!(!output.contains(secret), "{secret} is in {output}");
    }
}

#[tokio::test]
async fn a_password_login() {
    let secrets = ["wrong-pa55word", "right-pa55word"];
    let logins = secrets.map(|it| ConnectOptions::with_user_and_password("app".into(), it.into()));
    let config = "authorization { user: app, password: right-pa55word, timeout: 30 }";
    check_login(config, "password", logins, &secrets).await;
}

#[tokio::test]
async fn a_token_login() {
    let secrets = ["wrong-t0ken", "right-t0ken"];
    let logins = secrets.map(|token| ConnectOptions::with_token(token.into()));
    check_login("authorization { token: right-t0ken, timeout: 30 }", "token", logins, &secrets)
        .await;
}

#[tokio::test]
async fn an_nkey_login() {
    let keys = [(); 2].map(|()| nkeys::KeyPair::new_user());
    let seeds = keys.each_ref().map(|key| key.seed().unwrap());
    let config =
        format!("authorization {{ users = [{{nkey: {}}}], timeout: 30 }}", keys[1].public_key());
    let logins = seeds.clone().map(ConnectOptions::with_nkey);
    check_login(&config, "nkey", logins, &[&seeds[0], &seeds[1]]).await;
}

#[tokio::test]
async fn a_jwt_login() {
    let mut operator = Operator::generate();
    let stranger = Operator::generate().account("APP", json!({})).user("mallory");
    let users = [stranger, operator.account("APP", json!({})).user("alice")];
    let parts = users.iter().flat_map(|user| user.jwt.split('.').skip(1).chain([&*user.seed]));
    let logins = users.each_ref().map(support::User::options);
    check_login(&operator.config(), "jwt", logins, &Vec::from_iter(parts)).await;
}

#[tokio::test]
async fn too_much_of_a_good_thing() {
    let server = Server::start();
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "[thresholds]\nrate_window = \"10m\"\n").unwrap();
    let proxy = Proxy::builder(server.addr()).flag("--config", config.path()).start();
    let mut app = proxy.raw("app").await;
    app.create_stream("FEED", json!({"subjects": ["feed"]})).await;
    for _ in 0..50 {
        app.api("STREAM.INFO.FEED", Value::Null).await;
        app.api("CONSUMER.CREATE.FEED", json!({"stream_name": "FEED", "config": {}})).await;
        let mut hook = proxy.raw("hook").await;
        hook.socket.shutdown().await.unwrap();
        while hook.line().await.is_some() {}
    }

    let outcome = proxy.stop();
    outcome.expect("api-polling", "stream-info").assert_facts(json!({"stream": "FEED"}));
    outcome
        .expect("consumer-churn", "create-per-operation")
        .assert_facts(json!({"stream": "FEED"}));
    outcome
        .expect("connection-churn", "connect-per-operation")
        .assert_facts(json!({"client_name": "hook"}));
}

#[tokio::test]
async fn other_complaints_of_the_server() {
    let (_server, proxy) = proxied("max_subscriptions: 2, max_connections: 1");
    let mut app = proxy.raw("app").await;
    for subject in ["orders..new", "a", "b", "c"] {
        app.subscribe(subject).await;
    }
    let invalid = proxy.expect("server-error", "invalid-subject").await;
    invalid.assert_facts(json!({"subject": "orders..new"}));
    proxy.expect("server-error", "max-subscriptions").await;
    let _one_too_many = Raw::open(proxy.addr()).await;
    proxy.expect("server-error", "max-connections").await;
}

#[tokio::test]
async fn a_cluster_that_advertises_itself_and_a_node_that_leaves() {
    let mut cluster = Cluster::start();
    let node = cluster.node("n1");
    let proxy = Proxy::start(node);
    let _clients = [proxy.raw("one").await, proxy.raw("two").await];
    node.signal(Signal::USR2);
    let leaving = proxy.expect("lame-duck", "server-shutting-down").await;
    assert_eq!(leaving.assert_facts(json!({"server": "n1"})).severity(), "info");
    assert_eq!(proxy.stop().of_rule("cluster-bypass").len(), 1);
}
