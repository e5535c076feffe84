//! Reads the stream of records in order, through a consumer that is made anew after any failure.

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::datetime;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::time::timeout;

use super::bus::{Bus, RECORDS_STREAM, REQUEST_TIMEOUT};
use crate::time::Time;

/// Within what the client library holds for a subscription.
const MOST_MESSAGES: usize = 512;
const MOST_BYTES: usize = 2 << 20;

pub struct Reader {
    /// The stamp and the sequence of the latest message. A stream that is made anew starts its
    /// sequences again, so reading goes on by time.
    latest: (Time, u64),
    /// With the number of its latest delivery.
    consumer: Option<(PullConsumer, u64)>,
}

#[derive(Default)]
pub struct Fetched {
    /// Each with the time at which it was stored.
    pub messages: Vec<(Time, Bytes)>,
    pub has_more: bool,
}

impl Reader {
    pub fn starting_at(time: Time) -> Self {
        Self { latest: (time, 0), consumer: None }
    }

    /// Returns what is there now, without waiting for more.
    pub async fn fetch(&mut self, bus: &Bus) -> Result<Fetched> {
        let (consumer, mut delivered) = match self.consumer.take() {
            Some(consumer) => consumer,
            None => (self.subscribe(bus).await?, 0),
        };
        bus.check_connection()?;
        let request = consumer.fetch().max_messages(MOST_MESSAGES).max_bytes(MOST_BYTES);
        let mut deliveries = request.messages().await?;
        let (mut fetched, mut latest) = (Fetched::default(), self.latest);
        while let Some(delivery) = timeout(REQUEST_TIMEOUT, deliveries.next()).await? {
            let message = match delivery {
                Ok(message) => message,
                // The server ends a pull that has reached its bytes with an error.
                Err(_) if fetched.has_more => break,
                Err(error) => return Err(anyhow!(error)),
            };
            let info = message.info().map_err(|error| anyhow!(error))?;
            delivered += 1;
            ensure!(info.consumer_sequence == delivered, "a delivery was lost on the way");
            fetched.has_more = info.pending > 0;
            let stored =
                info.published.unix_timestamp_nanos().try_into().map(Time::from_unix_nanos)?;
            if std::mem::replace(&mut latest, (stored, info.stream_sequence)) != latest {
                fetched.messages.push((stored, message.payload.clone()));
            }
        }
        (self.latest, self.consumer) = (latest, Some((consumer, delivered)));
        Ok(fetched)
    }

    async fn subscribe(&self, bus: &Bus) -> Result<PullConsumer> {
        bus.prepare().await?;
        let start_time = datetime::from_nanos(self.latest.0.unix_nanos().into());
        let start_time = start_time.map_err(|error| anyhow!(error))?;
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartTime { start_time },
            ack_policy: AckPolicy::None,
            inactive_threshold: 15 * REQUEST_TIMEOUT,
            memory_storage: true,
            num_replicas: 1,
            ..pull::Config::default()
        };
        let consumer = bus.jetstream.create_consumer_on_stream(config, RECORDS_STREAM).await;
        consumer.context("cannot create a consumer")
    }
}
