//! Application code with one mistake each. Every function returns what its library told it.

use std::collections::HashSet;
use std::fmt::Display;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use async_nats::jetstream::consumer::{DeliverPolicy, pull, push};
use async_nats::jetstream::{self, stream};
use async_nats::{Client, HeaderMap};
use futures_util::StreamExt;
use tokio::time::{sleep, timeout};

pub const DEVICE_USER: &str = "sensor";
pub const DEVICE_PASSWORD: &str = "demo-only";

/// The stream keeps three orders, and shipping comes for them only after the fourth.
pub async fn lose_an_order(
    [checkout, billing, shipping, dashboard]: [Client; 4],
) -> Result<String> {
    let js = jetstream::new(checkout);
    let stream =
        js.create_stream(stream::Config { max_messages: 3, ..stream_of("SHOP", "shop.>") }).await?;
    for (name, filter) in [("billing", "shop.>"), ("shipping", "shop.>"), ("us-tax", "shop.us.>")] {
        let (durable_name, filter_subject) = (Some(name.into()), filter.into());
        stream
            .create_consumer(pull::Config { durable_name, filter_subject, ..Default::default() })
            .await?;
    }
    let _sales = dashboard.subscribe("shop.*").await?;
    dashboard.flush().await?;

    for order in 4711..4715 {
        js.publish("shop.eu.paid", format!(r#"{{"order":{order}}}"#).into()).await?.await?;
        work_off(&billing, "billing").await?;
    }
    Ok(format!("nothing, but shipping gets {} orders of 4", work_off(&shipping, "shipping").await?))
}

/// Acks what a consumer of SHOP has ready, and returns how many that were.
async fn work_off(client: &Client, consumer: &str) -> Result<usize> {
    let js = jetstream::new(client.clone());
    let consumer = js.get_consumer_from_stream::<pull::Config, _, _>(consumer, "SHOP").await?;
    let (mut orders, mut count) = (consumer.fetch().messages().await?, 0);
    while let Some(order) = orders.next().await {
        order
            .map_err(|error| anyhow!(error))?
            .double_ack()
            .await
            .map_err(|error| anyhow!(error))?;
        count += 1;
    }
    Ok(count)
}

/// Message 3 expects the sequence that message 1 will get, but a batch is checked before any of it
/// is stored.
pub async fn check_twice_in_batch(client: Client) -> Result<String> {
    let js = jetstream::new(client.clone());
    let config =
        stream::Config { allow_atomic_publish: true, ..stream_of("COUNTERS", "counters.*") };
    js.create_stream(config).await?;

    let in_batch = |position: u64, last_sequence: Option<u64>| {
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Batch-Id", "tx-1");
        headers.insert("Nats-Batch-Sequence", position.to_string());
        if let Some(sequence) = last_sequence {
            headers.insert("Nats-Expected-Last-Subject-Sequence", sequence.to_string());
        }
        headers
    };
    client.request_with_headers("counters.a", in_batch(1, Some(0)), "1".into()).await?;
    client.publish_with_headers("counters.b", in_batch(2, None), "1".into()).await?;
    client.publish_with_headers("counters.a", in_batch(3, Some(1)), "2".into()).await?;
    let mut commit = in_batch(4, None);
    commit.insert("Nats-Batch-Commit", "1");
    refusal(js.publish_with_headers("counters.c", commit, "1".into()).await?.await)
}

/// Streams do not allow rollups unless they are told to.
pub async fn roll_up(client: Client) -> Result<String> {
    let js = jetstream::new(client);
    js.create_stream(stream_of("PRICES", "prices.*")).await?;
    let mut headers = HeaderMap::new();
    headers.insert("Nats-Rollup", "sub");
    refusal(js.publish_with_headers("prices.tea", headers, "snapshot".into()).await?.await)
}

/// A durable consumer's start is fixed when it is created.
pub async fn move_start_sequence(client: Client) -> Result<String> {
    let stream = filled_stream(client, "ORDERS", "orders.new", 5).await?;
    let starting_at = |start_sequence| pull::Config {
        durable_name: Some("replay".into()),
        deliver_policy: DeliverPolicy::ByStartSequence { start_sequence },
        ..Default::default()
    };
    stream.create_consumer(starting_at(4)).await?;
    refusal(stream.create_consumer(starting_at(2)).await)
}

/// The early ack lets the server send the next job, which then waits in the client past AckWait.
pub async fn ack_before_work(client: Client) -> Result<String> {
    const JOBS: usize = 3;
    const ACK_WAIT: Duration = Duration::from_secs(1);
    const WORK: Duration = Duration::from_millis(2400);

    let config = push::Config {
        durable_name: Some("renderer".into()),
        deliver_subject: client.new_inbox(),
        ack_wait: ACK_WAIT,
        max_ack_pending: 1,
        ..Default::default()
    };
    let stream = filled_stream(client, "RENDER", "render.jobs", JOBS).await?;
    let mut deliveries = stream.create_consumer(config).await?.messages().await?;

    let (mut done, mut delivered) = (HashSet::new(), 0);
    while let Ok(Some(job)) = timeout(ACK_WAIT, deliveries.next()).await {
        let job = job?;
        delivered += 1;
        job.ack().await.map_err(|error| anyhow!(error))?;
        if done.insert(job.payload.clone()) {
            sleep(WORK).await;
        }
    }
    Ok(format!("nothing, but {JOBS} jobs arrive {delivered} times"))
}

/// An account's first MQTT client makes the server create five streams.
pub async fn connect_device(broker: SocketAddr) -> Result<String> {
    let mut options =
        rumqttc::MqttOptions::new("thermostat-7", broker.ip().to_string(), broker.port());
    options.set_credentials(DEVICE_USER, DEVICE_PASSWORD);
    let (_client, mut connection) = rumqttc::AsyncClient::new(options, 1);
    refusal(connection.poll().await)
}

fn stream_of(name: &str, subject: &str) -> stream::Config {
    stream::Config { name: name.into(), subjects: vec![subject.into()], ..Default::default() }
}

async fn filled_stream(
    client: Client,
    name: &str,
    subject: &'static str,
    messages: usize,
) -> Result<stream::Stream> {
    let js = jetstream::new(client);
    let stream = js.create_stream(stream_of(name, subject)).await?;
    for number in 1..=messages {
        js.publish(subject, format!("item {number}").into()).await?.await?;
    }
    Ok(stream)
}

fn refusal<T>(result: Result<T, impl Display>) -> Result<String> {
    match result {
        Ok(_) => bail!("the server accepted what it should refuse"),
        Err(error) => Ok(format!("\"{error}\"")),
    }
}
