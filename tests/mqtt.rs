//! Real MQTT clients through the proxy, against servers that cannot serve them.

mod support;

use std::time::Duration;

use rumqttc::{LastWill, MqttOptions, Packet, QoS};
use serde_json::{Value, json};
use support::{
    Cluster, Device, Diagnosis, Generation, Operator, Proxy, ProxyBuilder, Raw, Server,
    ServerBuilder, merged,
};

const SETUP: &str = "mqtt-setup-failed";
const STREAMS: [&str; 5] = ["$MQTT_sess", "$MQTT_msgs", "$MQTT_qos2in", "$MQTT_out", "$MQTT_rmsgs"];

/// `jetstream` is the account's setting. The user `deaf` may not hear advisories.
fn accounts(jetstream: &str) -> String {
    format!(
        r#"accounts {{
            APP {{ jetstream: {jetstream}, users: [
                {{user: device, password: pw}}
                {{user: deaf, password: pw, permissions: {{subscribe: "_INBOX.>"}}}}
                {{user: barred, password: pw, permissions: {{subscribe: {{deny: "private.>"}}}}}}
            ] }}
            OTHER {{ jetstream: {{max_streams: 1}}, users: [{{user: other, password: pw}}] }}
        }}"#
    )
}

fn server(jetstream: &str) -> ServerBuilder {
    Server::builder().mqtt().config(accounts(jetstream))
}

fn proxy(server: &Server) -> ProxyBuilder {
    Proxy::builder(server.addr()).mqtt(server.mqtt_addr())
}

async fn proxy_as(server: &Server, user: &str) -> Proxy {
    proxy(server).flag("--lookup", server.url_as(&format!("{user}:pw"))).start_with_lookups(1).await
}

fn device(proxy: &Proxy, user: &str, password: &str) -> MqttOptions {
    let mut options = Device::options(proxy.mqtt_addr(), "sensor-1");
    options.set_credentials(user, password);
    options
}

async fn failure_of(proxy: &Proxy, options: MqttOptions) -> Diagnosis {
    let fail = async || assert!(Device::connect(options.clone()).await.is_none(), "it connected");
    proxy.provoke_lookup(SETUP, fail).await
}

async fn api(server: &Server, operation: &str, body: Value) {
    let mut admin = Raw::connect(server.addr(), json!({"user": "device", "pass": "pw"})).await;
    let reply = admin.api(operation, body).await;
    assert!(reply.get("error").is_none(), "{reply}");
}

async fn create_stream(server: &Server, name: &str, config: Value) {
    api(server, &format!("STREAM.CREATE.{name}"), merged(json!({"name": name}), config)).await;
}

/// The cause must be found both from the server's overheard error and from the limits alone.
async fn pin(server: &Server, cause: &str, facts: Value) -> Diagnosis {
    let deaf = proxy_as(server, "deaf").await;
    let inferred = failure_of(&deaf, device(&deaf, "device", "pw")).await;
    assert_eq!(inferred.cause(), cause, "{inferred}");
    assert_ne!(inferred["confidence"], "certain");
    inferred.assert_facts(facts.clone());

    let proxy = proxy_as(server, "device").await;
    let diagnosis = failure_of(&proxy, device(&proxy, "device", "pw")).await;
    assert_eq!(diagnosis.cause(), cause, "{diagnosis}");
    diagnosis.assert_facts(facts).assert_says("was looked up");
    proxy.stop().assert_only(&[SETUP]);
    diagnosis
}

#[tokio::test]
async fn a_stream_limit_is_pinned_at_each_stream_and_the_advised_limit_works() {
    let limited = |limit| format!("{{max_streams: {limit}}}");
    let mut server = server(&limited(1)).start();
    create_stream(&server, "ORDERS", json!({})).await;
    for (stream, limit) in STREAMS.into_iter().zip(1..) {
        server.reload(accounts(&limited(limit)));
        let facts = json!({"stream": stream, "streams_used": limit, "max_streams": limit});
        let diagnosis = pin(&server, "max-streams", facts).await;
        diagnosis.assert_cause("max-streams", "certain").assert_fix("`max_streams: 6`");
        assert_eq!(diagnosis["server_error"]["err_code"], 10027);
    }
    server.reload(accounts(&limited(6)));
    let proxy = proxy(&server).start();
    assert!(Device::connect(device(&proxy, "device", "pw")).await.is_some());
}

#[tokio::test]
async fn the_streams_that_are_needed_depend_on_the_servers_version() {
    for generation in Generation::all() {
        let server = server("{max_streams: 2}").generation(generation).start();
        let (stream, needed) =
            if generation == Generation::V2_9 { ("$MQTT_rmsgs", 3) } else { ("$MQTT_qos2in", 5) };
        let facts = json!({"stream": stream, "streams_needed": needed});
        pin(&server, "max-streams", facts).await.assert_cause("max-streams", "certain");
    }
}

#[tokio::test]
async fn a_raised_limit_is_not_reported_from_the_cache() {
    let mut server = server("{max_streams: 3}").start();
    let proxy = proxy_as(&server, "device").await;
    let failure = async || failure_of(&proxy, device(&proxy, "device", "pw")).await;
    failure()
        .await
        .assert_facts(json!({"stream": "$MQTT_out", "max_streams": 3}))
        .assert_says("create QoS2 outgoing PUBREL stream");
    server.reload(accounts("{max_streams: 4}"));
    failure().await.assert_facts(json!({"stream": "$MQTT_rmsgs", "max_streams": 4}));
}

#[tokio::test]
async fn max_bytes_required() {
    let server = server("{max_bytes_required: true}").start();
    pin(&server, "max-bytes-required", json!({"stream": "$MQTT_sess"})).await;
}

#[tokio::test]
async fn no_file_storage() {
    let server = server("{max_file: 0, max_mem: 1M}").start();
    pin(&server, "storage-limit", json!({"stream": "$MQTT_sess", "max_storage": 0})).await;
}

#[tokio::test]
async fn storage_that_is_all_reserved() {
    for generation in Generation::all() {
        let server = server("{max_file: 100000}").generation(generation).start();
        create_stream(&server, "BIG", json!({"max_bytes": 100_000})).await;
        pin(&server, "storage-limit", json!({"stream": "$MQTT_sess", "max_storage": 100_000}))
            .await;
    }
}

#[tokio::test]
async fn storage_too_full_for_the_session_record() {
    let server = server("{max_file: 4000}").start();
    create_stream(&server, "FILL", json!({})).await;
    let mut filler = Raw::connect(server.addr(), json!({"user": "device", "pass": "pw"})).await;
    while filler.request("FILL", &[], "x").await.json().get("error").is_none() {}
    pin(&server, "storage-limit", json!({"stream": "$MQTT_sess", "max_storage": 4000}))
        .await
        .assert_says("session record");
}

#[tokio::test]
async fn no_consumer_left_on_the_retained_stream() {
    let server = server("{max_consumers: 1}").start();
    create_stream(
        &server,
        "$MQTT_rmsgs",
        json!({"subjects": ["$MQTT.rmsgs.>"], "max_msgs_per_subject": 1}),
    )
    .await;
    let consumer = json!({"stream_name": "$MQTT_rmsgs", "config": {"durable_name": "audit"}});
    api(&server, "CONSUMER.CREATE.$MQTT_rmsgs.audit", consumer).await;
    let facts = json!({"stream": "$MQTT_rmsgs", "max_consumers": 1});
    pin(&server, "max-consumers", facts).await.assert_fix("`max_consumers: 2`");
}

#[tokio::test]
async fn jetstream_not_enabled() {
    let server = server("disabled").start();
    pin(&server, "jetstream-not-enabled", json!({"stream": null}))
        .await
        .assert_fix("jetstream: enabled");
}

#[tokio::test]
async fn subject_overlap() {
    let server = server("enabled").start();
    create_stream(&server, "AUDIT", json!({"subjects": ["*.out.>"], "no_ack": true})).await;
    pin(&server, "subject-overlap", json!({"stream": "$MQTT_out", "overlapping_stream": "AUDIT"}))
        .await;
}

#[tokio::test]
async fn more_replicas_than_servers() {
    let server = server("enabled").mqtt_with("stream_replicas: 3").start();
    let diagnosis = pin(&server, "replicas-exceed-cluster", json!({"stream": "$MQTT_sess"})).await;
    diagnosis
        .assert_cause("replicas-exceed-cluster", "certain")
        .assert_facts(json!({"replicas": 3}));
}

#[tokio::test]
async fn more_replicas_than_a_cluster_has() {
    let cluster = Cluster::start_from(server("enabled").mqtt_with("stream_replicas: 5"));
    let proxy = proxy_as(&cluster.nodes[0], "device").await;
    let diagnosis = failure_of(&proxy, device(&proxy, "device", "pw")).await;
    diagnosis
        .assert_cause("replicas-exceed-cluster", "certain")
        .assert_facts(json!({"replicas": 5}));
}

#[tokio::test]
async fn the_servers_own_storage_limit_is_overheard() {
    let server = server("enabled").jetstream("max_file_store: 100000").start();
    create_stream(&server, "BIG", json!({"max_bytes": 100_000})).await;
    let proxy = proxy_as(&server, "device").await;
    let diagnosis = failure_of(&proxy, device(&proxy, "device", "pw")).await;
    diagnosis.assert_cause("storage-limit", "certain").assert_fix("max_file_store");
}

async fn failure_with_tiers(tiers: Value) -> Diagnosis {
    let mut operator = Operator::generate();
    let idle = operator.account("IDLE", json!({"disk_storage": -1, "streams": 1})).user("sleuth");
    let account = operator.account("FLEET", json!({"tiered_limits": tiers}));
    let server = Server::builder().mqtt().config(operator.config()).start();
    let (sleuth, sensor) =
        (account.user("sleuth"), account.user_with("sensor", json!({"bearer_token": true})));
    let proxy = proxy(&server).flag("--lookup", server.url());
    let proxy =
        proxy.flag("--lookup-creds", idle.creds_file()).flag("--lookup-creds", sleuth.creds_file());
    let proxy = proxy.start_with_lookups(2).await;

    let diagnosis = failure_of(&proxy, device(&proxy, "any", &sensor.jwt)).await;
    assert_eq!(diagnosis["client"]["account"], account.id());
    let output = proxy.stop().to_string();
    assert!(
        [&sensor.jwt, &sleuth.jwt, &sleuth.seed].iter().all(|secret| !output.contains(*secret))
    );
    diagnosis
}

#[tokio::test]
async fn a_tiered_limit_is_fixed_with_nsc() {
    let tier = |streams| json!({"disk_storage": -1, "streams": streams, "consumer": -1});
    failure_with_tiers(json!({"R1": tier(3), "R3": tier(50)}))
        .await
        .assert_cause("max-streams", "certain")
        .assert_facts(
            json!({"stream": "$MQTT_out", "tier": "R1", "streams_used": 3, "max_streams": 3}),
        )
        .assert_fix("nsc edit account --name NAME --js-tier 1 --js-streams 5");
    failure_with_tiers(json!({"R3": tier(50)})).await.assert_cause("tier-missing", "certain");
}

#[tokio::test]
async fn in_a_cluster_the_tier_is_that_of_the_streams_replicas() {
    let mut operator = Operator::generate();
    let tier = |streams| json!({"disk_storage": -1, "streams": streams, "consumer": -1});
    let account =
        operator.account("FLEET", json!({"tiered_limits": {"R1": tier(50), "R3": tier(3)}}));
    let cluster = Cluster::start_from(Server::builder().mqtt().config(operator.config()));
    let (server, user) =
        (&cluster.nodes[0], account.user_with("sensor", json!({"bearer_token": true})));
    let proxy =
        proxy(server).flag("--lookup", server.url()).flag("--lookup-creds", user.creds_file());
    let proxy = proxy.start_with_lookups(1).await;
    let diagnosis = failure_of(&proxy, device(&proxy, "any", &user.jwt)).await;
    diagnosis.assert_cause("max-streams", "certain").assert_fix("--js-tier 3 --js-streams 5");
}

#[tokio::test]
async fn a_lookup_in_another_account_does_not_blame_its_own_limits() {
    let server = server("{max_streams: 3}").start();
    let proxy = proxy_as(&server, "other").await;
    let diagnosis = failure_of(&proxy, device(&proxy, "device", "pw")).await;
    diagnosis.assert_cause("closed-before-connack", "likely").assert_fix("another account");
}

#[tokio::test]
async fn a_connection_limit_is_not_blamed_on_jetstream() {
    let config = "accounts { APP { jetstream: enabled, limits: {max_connections: 1}, users: [{user: device, password: pw}] } }";
    let server = Server::builder().mqtt().config(config).start();
    let proxy = proxy_as(&server, "device").await;
    let diagnosis = failure_of(&proxy, device(&proxy, "device", "pw")).await;
    diagnosis.assert_cause("closed-before-connack", "certain").assert_fix("max_connections");
}

#[tokio::test]
async fn a_failing_fleet_costs_few_lookups_and_few_lines() {
    const DEVICES: u64 = 300;
    let server = server("{max_streams: 3}").start();
    let mut spy = Raw::connect(server.addr(), json!({"user": "device", "pass": "pw"})).await;
    spy.subscribe("$JS.API.STREAM.LIST").await;
    spy.flush().await;
    let proxy = proxy_as(&server, "device").await;
    let started = std::time::Instant::now();
    for number in 0..DEVICES {
        let mut options = device(&proxy, "device", "pw");
        options.set_client_id(format!("sensor-{number}"));
        assert!(Device::connect(options).await.is_none());
    }
    proxy.expect(SETUP, "max-streams").await;
    let outcome = proxy.stop();
    let lines = outcome.of_rule(SETUP);
    assert_eq!(lines.iter().filter_map(|line| line["count"].as_u64()).sum::<u64>(), DEVICES);
    assert!(lines.len() <= 16, "{outcome}");

    spy.publish("$JS.API.STREAM.LIST", &[], "end").await;
    let mut lists = 0;
    while spy.message().await.payload != b"end" {
        lists += 1;
    }
    assert!((1..=2 + started.elapsed().as_secs() / 10).contains(&lists), "{lists} lookups");
}

#[tokio::test]
async fn round_trips_at_every_qos_are_silent() {
    let server = server("enabled").start();
    let proxy = proxy_as(&server, "device").await;
    drop(tokio::net::TcpStream::connect(proxy.mqtt_addr()).await.unwrap());
    let mut device = Device::connect(device(&proxy, "device", "pw")).await.unwrap();
    for (qos, packets) in [(QoS::AtMostOnce, 1), (QoS::AtLeastOnce, 2), (QoS::ExactlyOnce, 4)] {
        let topic = format!("plant/{qos:?}");
        assert!(device.subscribe(&topic, qos).await);
        device.client.publish(&topic, qos, false, "21.5").await.unwrap();
        for _ in 0..packets {
            device.until(|packet| (packet != Packet::PingResp).then_some(())).await;
        }
    }
    // Past the threshold, so that an exchange wrongly left open would be reported.
    tokio::time::sleep(Duration::from_millis(10_500)).await;
    assert_eq!(proxy.stop().assert_success().stdout, "");
}

#[tokio::test]
async fn refused_logins_are_not_taken_for_failed_setups() {
    let server = server("enabled").mqtt_with("reject_qos2_publish: true").start();
    let proxy = proxy(&server).start();
    let with_will = |topic, qos| {
        let mut options = device(&proxy, "device", "pw");
        options.set_last_will(LastWill::new(topic, "gone", qos, false));
        options
    };
    let mut dotted = device(&proxy, "device", "pw");
    dotted.set_client_id("sensor.1".into());
    for (cause, options) in [
        ("not-authorized", device(&proxy, "device", "wr0ng")),
        ("client-id-rejected", dotted),
        ("malformed-connect", with_will("status/#", QoS::AtMostOnce)),
        ("qos2-will-rejected", with_will("status", QoS::ExactlyOnce)),
    ] {
        assert!(Device::connect(options).await.is_none());
        let diagnosis = proxy.expect("mqtt-connect-refused", cause).await;
        assert_eq!(diagnosis["client"]["library"], "MQTT 3.1.1");
    }
    assert!(!proxy.stop().assert_only(&["mqtt-connect-refused"]).to_string().contains("wr0ng"));
}

#[tokio::test]
async fn refused_subscriptions() {
    const RULE: &str = "mqtt-subscribe-refused";
    let server = server("{max_consumers: 1}").start();
    let proxy = proxy_as(&server, "device").await;
    let refusal = async |user, filter, qos| {
        let subscribe = async || {
            let mut options = device(&proxy, user, "pw");
            options.set_client_id(format!("sensor-{}", fastrand::u32(..)));
            assert!(!Device::connect(options).await.unwrap().subscribe(filter, qos).await);
        };
        proxy.provoke_lookup(RULE, subscribe).await
    };
    let mut first = Device::connect(device(&proxy, "device", "pw")).await.unwrap();
    assert!(first.subscribe("plant/a", QoS::AtLeastOnce).await);

    let facts = json!({"topic_filter": "plant/b", "stream": "$MQTT_msgs", "max_consumers": 1});
    refusal("device", "plant/b", QoS::AtLeastOnce)
        .await
        .assert_cause("max-consumers", "certain")
        .assert_facts(facts);
    refusal("device", "plant b", QoS::AtMostOnce).await.assert_cause("invalid-filter", "certain");
    refusal("device", "$MQTT/msgs/a", QoS::AtMostOnce)
        .await
        .assert_cause("invalid-filter", "certain");
    refusal("barred", "private/a", QoS::AtMostOnce).await.assert_cause("not-permitted", "likely");
}

#[tokio::test]
async fn a_message_that_the_client_never_acks_is_a_stall() {
    let server = server("enabled").start();
    let proxy = proxy(&server).start();
    let mut options = device(&proxy, "device", "pw");
    options.set_manual_acks(true);
    let mut device = Device::connect(options).await.unwrap();
    assert!(device.subscribe("plant/a", QoS::AtLeastOnce).await);
    device.client.publish("plant/a", QoS::AtLeastOnce, false, "21.5").await.unwrap();
    device.until(|packet| matches!(packet, Packet::Publish(_)).then_some(())).await;
    let stall = proxy.expect("mqtt-qos-stalled", "puback-missing").await;
    stall.assert_facts(json!({"owed_by": "client", "topic": "plant/a"}));
}
