//! The proxy in front of three nodes.

mod support;

use std::collections::BTreeSet;
use std::time::Duration;

use async_nats::jetstream::context::ContextBuilder;
use async_nats::jetstream::stream::Config;
use serde_json::{Value, json};
use support::{Cluster, Proxy, Raw, Signal, eventually};

async fn nodes_reached(proxy: &Proxy) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for _ in 0..3 {
        names.insert(Raw::open(proxy.addr()).await.info["server_name"].as_str().unwrap().into());
    }
    names
}

#[tokio::test]
async fn connections_spread_over_the_nodes_that_answer() {
    let mut cluster = Cluster::start();
    let proxy = Proxy::builder(cluster.upstream()).start();
    assert_eq!(nodes_reached(&proxy).await, ["n1", "n2", "n3"].map(String::from).into());

    cluster.node("n2").kill();
    assert_eq!(nodes_reached(&proxy).await, ["n1", "n3"].map(String::from).into());
    proxy.expect_log(&format!("cannot reach upstream {}", cluster.node("n2").addr())).await;
}

#[tokio::test]
async fn a_client_keeps_publishing_while_its_node_is_killed() {
    let mut cluster = Cluster::start();
    let proxy = Proxy::builder(cluster.upstream()).arg("--hide-cluster-urls").start();
    let client = proxy.connect("publisher").await;
    let jetstream = ContextBuilder::new().timeout(Duration::from_secs(2)).build(client.clone());
    let config = Config { name: "ORDERS".into(), num_replicas: 3, ..Config::default() };
    let stream =
        eventually(async || jetstream.create_stream(config.clone()).await.ok()).await.unwrap();

    let doomed = client.server_info().server_name;
    let mut acknowledged = Vec::new();
    for number in 0..60 {
        let payload = format!("order {number}");
        let publish = async || jetstream.publish("ORDERS", payload.clone().into()).await.ok();
        if number == 30 {
            let _in_flight = publish().await;
            cluster.node(&doomed).kill();
        }
        let ack = eventually(async || publish().await?.await.ok()).await.expect("an ack");
        acknowledged.push((ack.sequence, payload));
    }

    for (sequence, payload) in acknowledged {
        let stored = eventually(async || stream.get_raw_message(sequence).await.ok()).await;
        assert_eq!(stored.expect("the acknowledged message").payload, payload);
    }
    assert_ne!(client.server_info().server_name, doomed);
    // Had the client reconnected to a node of its own accord, it would outlive the proxy.
    proxy.stop().assert_success();
    let connected = async_nats::connection::State::Connected;
    assert!(
        eventually(async || (client.connection_state() != connected).then_some(())).await.is_some()
    );
}

async fn lame_duck_info(client: &mut Raw) -> Value {
    loop {
        let info: Value = serde_json::from_str(&client.expect_line("INFO").await[4..]).unwrap();
        if info["ldm"] == true {
            return info;
        }
    }
}

#[tokio::test]
async fn cluster_urls_are_hidden_in_every_info_but_not_in_payloads() {
    let mut cluster = Cluster::start();
    let node = cluster.node("n1");
    let plain = Proxy::start(node);
    let hiding = Proxy::builder(node.addr()).env("NATSLEUTH_HIDE_CLUSTER_URLS", "1").start();
    let (mut told, mut untold) = (plain.raw("told").await, hiding.raw("untold").await);
    assert_eq!(told.info["connect_urls"].as_array().map(Vec::len), Some(3));
    assert_eq!(untold.info.get("connect_urls"), None);
    assert_eq!(untold.info["server_id"], told.info["server_id"]);

    let lookalike = format!("\r\nINFO {}\r\n", json!({"connect_urls": ["a:1"]}));
    untold.subscribe("echo").await;
    untold.publish("echo", &[], &lookalike).await;
    assert_eq!(untold.message().await.payload, lookalike.as_bytes());

    node.signal(Signal::USR2);
    assert_eq!(lame_duck_info(&mut told).await["connect_urls"].as_array().map(Vec::len), Some(2));
    assert_eq!(lame_duck_info(&mut untold).await.get("connect_urls"), None);
}
