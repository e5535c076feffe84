//! The side connection: what it adds to diagnoses, what it sends, and how it fails.

mod support;

use std::fs;

use serde_json::{Value, json};
use support::{
    Device, Diagnosis, Generation, Outcome, Proxy, ProxyBuilder, Raw, Server, Signal, merged,
    natsleuth,
};

const CONSUMER_RULE: &str = "immutable-consumer-field";
const PUT_CONSUMER: &str = "CONSUMER.DURABLE.CREATE.ORDERS.worker";
const SECRET: &str = "s3cret-of-the-lookup";

/// `sleuth` has the smallest permissions that docs/lookups.md gives.
fn accounts() -> String {
    format!(
        r#"accounts {{
            APP {{ jetstream: {{max_streams: 3}}, users: [
                {{user: app, password: pw}}
                {{user: mute, password: pw, permissions: {{publish: {{deny: ">"}}}}}}
                {{user: sleuth, password: "{SECRET}", permissions: {{
                    publish: ["$JS.API.INFO", "$JS.API.STREAM.LIST", "$JS.API.STREAM.INFO.*", "$JS.API.CONSUMER.INFO.*.*"]
                    subscribe: ["_INBOX.>", "$JS.EVENT.ADVISORY.API"]
                }}}}
            ] }}
            OTHER {{ jetstream: enabled, users: [{{user: other, password: pw}}] }}
        }}"#
    )
}

/// A server with a stream and a consumer, neither of which crossed a proxy.
async fn deployed(generation: Generation) -> Server {
    let server = Server::builder().generation(generation).mqtt().config(accounts()).start();
    deploy(&server, "app", 5).await;
    server
}

async fn deploy(server: &Server, user: &str, start: u64) {
    let mut admin = Raw::connect(server.addr(), json!({"user": user, "pass": "pw"})).await;
    let stream = json!({"name": "ORDERS", "subjects": ["orders.>"], "deny_purge": true});
    admin.api("STREAM.CREATE.ORDERS", stream).await;
    admin.api("CONSUMER.DELETE.ORDERS.worker", Value::Null).await;
    let reply = put_consumer(&mut admin, start).await;
    assert!(reply.get("error").is_none(), "{reply}");
}

fn consumer(start: u64) -> Value {
    let config = json!({
        "durable_name": "worker", "ack_policy": "explicit",
        "deliver_policy": "by_start_sequence", "opt_start_seq": start,
    });
    json!({"stream_name": "ORDERS", "config": config})
}

async fn put_consumer(client: &mut Raw, start: u64) -> Value {
    client.api(PUT_CONSUMER, consumer(start)).await
}

async fn app(proxy: &Proxy) -> Raw {
    Raw::connect(proxy.addr(), json!({"user": "app", "pass": "pw"})).await
}

async fn move_the_start(proxy: &Proxy) {
    assert!(put_consumer(&mut app(proxy).await, 99).await.get("error").is_some());
}

async fn looked_up_start(proxy: &Proxy) -> Diagnosis {
    proxy.provoke_lookup(CONSUMER_RULE, async || move_the_start(proxy).await).await
}

async fn assert_unexplained(proxy: &Proxy, reason: &str) {
    let diagnosis = proxy.provoke(CONSUMER_RULE, async || move_the_start(proxy).await).await;
    diagnosis.assert_facts(json!({"requested": 99, "current": null})).assert_says(reason);
}

fn looking_up_as(server: &Server, login: &str) -> ProxyBuilder {
    Proxy::builder(server.addr()).flag("--lookup", server.url_as(login))
}

fn sleuth(server: &Server) -> ProxyBuilder {
    looking_up_as(server, &format!("sleuth:{SECRET}"))
}

/// Asserts that each warning or error comes again from its flight recording, which holds no secret.
fn assert_recordings_agree(live: &Outcome, rules: &[&str]) {
    let recorded = Vec::from_iter(live.diagnoses.iter().filter(|it| it["recording"].is_string()));
    assert!(rules.iter().all(|rule| recorded.iter().any(|it| it.rule() == *rule)), "{live}");
    let gist = |it: &Diagnosis| {
        ["rule", "cause", "confidence", "summary", "facts"].map(|key| it[key].clone())
    };
    for diagnosis in recorded {
        let file = diagnosis["recording"].as_str().unwrap();
        let again = support::analyze(file);
        assert!(
            again.diagnoses.iter().any(|it| gist(it) == gist(diagnosis)),
            "{diagnosis} is not in {again}"
        );
        assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains(SECRET));
    }
}

#[tokio::test]
async fn a_flight_recording_holds_what_was_known_beforehand() {
    let (server, folder) = (deployed(Generation::Latest).await, tempfile::tempdir().unwrap());
    let mut admin = Raw::connect(server.addr(), json!({"user": "app", "pass": "pw"})).await;
    let mut info = admin.api("CONSUMER.INFO.ORDERS.worker", Value::Null).await;
    info["config"]["metadata"]["password"] = SECRET.into();
    let known = folder.path().join("known.json");
    fs::write(&known, info.to_string()).unwrap();
    let proxy = Proxy::builder(server.addr()).flag("--known", &known);
    let proxy = proxy.flag("--flight-recorder", folder.path()).start();
    looked_up_start(&proxy).await.assert_facts(json!({"current": 5}));
    assert_recordings_agree(&proxy.stop(), &[CONSUMER_RULE]);
}

#[tokio::test]
async fn the_smallest_permissions_serve_every_rule_and_nothing_else_is_asked() {
    let server = deployed(Generation::Latest).await;
    let proxy = sleuth(&server).mqtt(server.mqtt_addr()).env("NATSLEUTH_LOG", "trace");
    let folder = tempfile::tempdir().unwrap();
    let proxy = proxy.flag("--flight-recorder", folder.path()).start_with_lookups(1).await;

    looked_up_start(&proxy)
        .await
        .assert_cause("start-position-changed", "certain")
        .assert_facts(json!({"current": 5, "requested": 99}))
        .assert_says("was looked up");

    let rollup =
        async || drop(app(&proxy).await.request("orders.a", &[("Nats-Rollup", "sub")], "").await);
    proxy.provoke_lookup("rollup-rejected", rollup).await.assert_cause("purge-denied", "certain");

    let overlap = async || {
        drop(
            app(&proxy)
                .await
                .api("STREAM.CREATE.EU", json!({"name": "EU", "subjects": ["orders.eu"]}))
                .await,
        )
    };
    proxy
        .provoke_lookup("immutable-stream-field", overlap)
        .await
        .assert_facts(json!({"conflicting_stream": "ORDERS"}));

    let mut options = Device::options(proxy.mqtt_addr(), "sensor-1");
    options.set_credentials("app", "pw");
    let connect = async || assert!(Device::connect(options.clone()).await.is_none());
    proxy
        .provoke_lookup("mqtt-setup-failed", connect)
        .await
        .assert_cause("max-streams", "likely")
        .assert_says("assuming that the client is in the lookup's account");

    let outcome = proxy.stop();
    assert_recordings_agree(
        &outcome,
        &[CONSUMER_RULE, "rollup-rejected", "immutable-stream-field", "mqtt-setup-failed"],
    );
    let output = outcome.to_string();
    assert!(!output.contains(SECRET) && !output.contains("read operation"), "{output}");
    assert!(!server.log().contains("Violation"), "{}", server.log());
}

#[tokio::test]
async fn a_redelivery_is_judged_by_the_real_ack_wait() {
    let server = deployed(Generation::Latest).await;
    let mut admin = Raw::connect(server.addr(), json!({"user": "app", "pass": "pw"})).await;
    let config = json!({"durable_name": "slow", "ack_policy": "explicit", "ack_wait": 700_000_000});
    admin
        .api("CONSUMER.CREATE.ORDERS.slow", json!({"stream_name": "ORDERS", "config": config}))
        .await;
    let proxy = sleuth(&server).start_with_lookups(1).await;
    admin.request("orders.a", &[], "").await;

    let mut worker = app(&proxy).await;
    let inbox = worker.inbox().await;
    worker.publish(&format!("$JS.API.CONSUMER.MSG.NEXT.ORDERS.slow {inbox}"), &[], "2").await;
    let (first, _copy) = (worker.message().await, worker.message().await);
    worker.publish(&first.reply.unwrap(), &[], "+ACK").await;
    let informed = |it: &Diagnosis| it.rule() == "redelivery" && it.says("was looked up");
    let diagnosis = proxy.expect_where("a redelivery with a lookup", informed).await;
    diagnosis.assert_facts(json!({"ack_wait_ms": 700}));
}

#[tokio::test]
async fn a_change_that_bypassed_the_proxy_is_not_hidden_by_the_cache() {
    let server = deployed(Generation::Latest).await;
    let proxy = sleuth(&server).start_with_lookups(1).await;
    looked_up_start(&proxy).await.assert_facts(json!({"current": 5}));
    deploy(&server, "app", 6).await;
    looked_up_start(&proxy).await.assert_facts(json!({"current": 6}));
}

#[tokio::test]
async fn each_account_is_answered_only_by_its_own_lookup() {
    let server = deployed(Generation::Latest).await;
    deploy(&server, "other", 7).await;
    let stranger = looking_up_as(&server, "other:pw").start_with_lookups(1).await;
    assert_unexplained(&stranger, "no lookup is in the client's account, APP").await;

    let both = looking_up_as(&server, "other:pw")
        .flag("--lookup", server.url_as(&format!("sleuth:{SECRET}")));
    looked_up_start(&both.start_with_lookups(2).await).await.assert_facts(json!({"current": 5}));
}

#[tokio::test]
async fn where_the_server_names_no_account_a_sole_lookup_is_assumed() {
    for generation in Generation::all().filter(|it| *it != Generation::Latest) {
        let server = deployed(generation).await;
        for (proxy, confidence) in
            [(sleuth(&server), "likely"), (looking_up_as(&server, "app:pw"), "certain")]
        {
            let diagnosis = looked_up_start(&proxy.start_with_lookups(1).await).await;
            diagnosis
                .assert_cause("start-position-changed", confidence)
                .assert_facts(json!({"current": 5}));
        }
    }
}

#[tokio::test]
async fn the_domain_that_the_client_addressed_is_the_one_asked() {
    let hub = Server::builder().name("hub").jetstream("domain: hub").leafnodes().start();
    let remote = format!("leafnodes {{ remotes: [{{url: \"nats://{}\"}}] }}", hub.leafnode_addr());
    let leaf = Server::builder().name("edge").jetstream("domain: edge").config(remote).start();
    deploy(&hub, "app", 5).await;
    deploy(&leaf, "app", 6).await;
    let proxy =
        Proxy::builder(leaf.addr()).flag("--lookup", leaf.url()).start_with_lookups(1).await;
    let mut probe = Raw::connect(leaf.addr(), json!({})).await;
    let linked = async || {
        (!probe.request("$JS.hub.API.INFO", &[], "").await.payload.is_empty()).then_some(())
    };
    support::eventually(linked).await.expect("a leaf connection");

    let subject = format!("$JS.hub.API.{PUT_CONSUMER}");
    let mistake =
        async || drop(app(&proxy).await.request(&subject, &[], consumer(99).to_string()).await);
    proxy.provoke_lookup(CONSUMER_RULE, mistake).await.assert_facts(json!({"current": 5}));
    looked_up_start(&proxy).await.assert_facts(json!({"current": 6}));
}

#[tokio::test]
async fn a_denied_lookup_says_what_it_may_not_do() {
    let server = deployed(Generation::Latest).await;
    let proxy = looking_up_as(&server, "mute:pw").start_with_lookups(1).await;
    looked_up_start(&proxy)
        .await
        .assert_says("may not publish to $JS.API.CONSUMER.INFO.ORDERS.worker");

    let proxy = looking_up_as(&server, "sleuth:wr0ng").start();
    proxy.expect_log("authorization violation").await;
    assert_unexplained(&proxy, "authorization violation").await;
    assert!(!proxy.stop().to_string().contains("wr0ng"));
}

#[tokio::test]
async fn a_lookup_that_is_down_or_slow_costs_only_its_answer_and_comes_back() {
    let (server, mut twin) =
        (deployed(Generation::Latest).await, deployed(Generation::Latest).await);
    twin.kill();
    let proxy = Proxy::builder(server.addr()).flag("--lookup", twin.url_as("app:pw")).start();
    proxy.expect_log("it will keep trying").await;
    assert_unexplained(&proxy, "the lookup is not connected").await;

    twin.restart();
    proxy.expect_log("lookup: connected").await;
    twin.signal(Signal::STOP);
    assert_unexplained(&proxy, "answer").await;

    twin.restart();
    let reconnected =
        async || (proxy.stderr().matches("lookup: connected").count() > 1).then_some(());
    support::eventually(reconnected).await.expect("a reconnect");
    looked_up_start(&proxy).await.assert_facts(json!({"current": 5}));
}

#[tokio::test]
async fn a_context_of_the_nats_cli_is_found_by_name() {
    let server = deployed(Generation::Latest).await;
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("nats/context");
    fs::create_dir_all(&folder).unwrap();
    let unused =
        json!({"description": "", "token": "", "creds": "", "nsc": "", "tls_first": false});
    let context =
        json!({"url": server.url(), "user": "sleuth", "password": "env://SLEUTH_PASSWORD"});
    fs::write(folder.join("prod.json"), merged(unused, context).to_string()).unwrap();
    let proxy = Proxy::builder(server.addr()).flag("--lookup-context", "prod");
    let proxy = proxy.env("XDG_CONFIG_HOME", home.path()).env("SLEUTH_PASSWORD", SECRET);
    looked_up_start(&proxy.start_with_lookups(1).await).await.assert_facts(json!({"current": 5}));
}

#[test]
fn neither_help_nor_a_usage_error_shows_a_credential() {
    let run = |url: String, flag| {
        Outcome::of(natsleuth().args(["proxy", flag]).env("NATSLEUTH_LOOKUP", url))
    };
    let help = run(format!("nats://app:{SECRET}@127.0.0.1:1"), "--help");
    let error = run(format!("http://app:{SECRET}@127.0.0.1:1"), "--listen=127.0.0.1:0");
    assert!(help.stdout.contains("NATSLEUTH_LOOKUP"), "{help}");
    assert_eq!(error.status.code(), Some(2), "{error}");
    assert!(!format!("{help}{error}").contains(SECRET));
}

#[tokio::test]
async fn a_command_that_ends_on_its_error_still_gets_the_answer() {
    let server = deployed(Generation::Latest).await;
    let (login, request) = (json!({"user": "app", "pass": "pw"}), consumer(7).to_string());
    let script = format!(
        r#"exec 3<>"/dev/tcp/127.0.0.1/${{NATS_URL##*:}}"
        printf 'CONNECT {login}\r\nSUB in 1\r\nPUB $JS.API.{PUT_CONSUMER} in {}\r\n{request}\r\n' >&3
        grep -q err_code <&3"#,
        request.len()
    );
    let mut run = natsleuth();
    run.args(["run", "--format", "json", "--upstream", &server.url()]);
    run.args(["--lookup", &server.url_as("app:pw"), "--", "bash", "-c", &script]);
    // A busy machine can make a lookup miss its deadline.
    let is_explained = |outcome: Outcome| {
        outcome.expect(CONSUMER_RULE, "start-position-changed").says("looked up")
    };
    assert!((0..3).any(|_| is_explained(Outcome::of(&mut run))));
}
