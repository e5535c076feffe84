//! The connection to the JetStream that carries the records, and its two streams.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use async_nats::connection::State;
use async_nats::jetstream::stream::{Config, LastRawMessageErrorKind};
use async_nats::jetstream::{self, Context};
use async_nats::{Client, ClientError, Event, ServerError};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::lookup::Target;
use crate::report::text::safe_masked;
use crate::wire::greeting::{OWN_NAME, STATE_STREAM};

pub const RECORDS_STREAM: &str = "NATSLEUTH_RECORDS";
pub const RECORDS_SUBJECT: &str = "natsleuth.records";
/// Its stream keeps the latest message of each subject: the key, and each collector's position.
pub const STATE_PREFIX: &str = "natsleuth.state";
const RECORDS_AGE: Duration = Duration::from_mins(15);
const RECORDS_SIZE: i64 = 512 << 20;
const STATE_SIZE: i64 = 1 << 20;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// Short, so that after an outage all proxies are back before a collector gives one up.
pub const RETRY: Duration = Duration::from_millis(250);

pub struct Bus {
    pub client: Client,
    pub jetstream: Context,
    /// The servers' addresses, without credentials.
    pub label: String,
    /// What the connection last had to say, which tells more than a request that timed out.
    complaint: Arc<Mutex<Option<String>>>,
}

impl Bus {
    /// Returns at once, and connects and reconnects in the background.
    pub async fn open(target: Target) -> Result<Self> {
        let target = target.reconnecting_every(RETRY);
        let (sender, mut events) = mpsc::channel(64);
        let client = target.connect(OWN_NAME, sender).await?;
        let mut jetstream = match target.api_prefix() {
            Some(prefix) => jetstream::with_prefix(client.clone(), &prefix),
            None => jetstream::new(client.clone()),
        };
        jetstream.set_timeout(REQUEST_TIMEOUT);

        let complaint = Arc::<Mutex<Option<String>>>::default();
        let latest = Arc::clone(&complaint);
        tokio::spawn(async move {
            while let Some(event) = events.recv().await {
                match event {
                    Event::Connected => *latest.lock() = None,
                    Event::ClientError(ClientError::Other(text))
                    | Event::ServerError(ServerError::Other(text)) => *latest.lock() = Some(text),
                    _ => {}
                }
            }
        });
        Ok(Self { client, jetstream, label: target.to_string(), complaint })
    }

    /// Requests made without a connection would pile up in the client, and go out much later.
    pub fn check_connection(&self) -> Result<()> {
        if self.client.connection_state() != State::Connected {
            bail!("not connected");
        }
        Ok(())
    }

    /// Waits a moment for a connection, and creates the streams that are absent. One that exists is
    /// left as it is, so its limits can be edited.
    pub async fn prepare(&self) -> Result<()> {
        let connected = async {
            while self.check_connection().is_err() {
                sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(REQUEST_TIMEOUT, connected).await.ok().context("not connected")?;

        let records = Config {
            name: RECORDS_STREAM.into(),
            subjects: vec![RECORDS_SUBJECT.into()],
            max_age: RECORDS_AGE,
            max_bytes: RECORDS_SIZE,
            ..Config::default()
        };
        let state = Config {
            name: STATE_STREAM.into(),
            subjects: vec![format!("{STATE_PREFIX}.>")],
            max_messages_per_subject: 1,
            max_bytes: STATE_SIZE,
            ..Config::default()
        };
        for config in [records, state] {
            let stream = self.jetstream.get_or_create_stream(config.clone()).await;
            stream.with_context(|| format!("cannot find or create the stream {}", config.name))?;
        }
        Ok(())
    }

    /// Returns once the stream has stored it.
    pub async fn store(&self, subject: impl Into<String>, message: Bytes) -> Result<()> {
        self.check_connection()?;
        self.jetstream.publish(subject.into(), message).await?.await?;
        *self.complaint.lock() = None;
        Ok(())
    }

    pub async fn state(&self, subject: &str) -> Result<Option<Bytes>> {
        let stream = self.jetstream.get_stream_no_info(STATE_STREAM).await?;
        match stream.get_last_raw_message_by_subject(subject).await {
            Ok(message) => Ok(Some(message.payload)),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {subject}")),
        }
    }

    /// Why something failed, in words that are safe to show.
    pub fn explain(&self, error: &anyhow::Error) -> String {
        // The library's errors repeat their sources, so the chain is not followed further.
        let causes = Vec::from_iter(error.chain().take(2).map(ToString::to_string));
        let text = self.complaint.lock().clone().unwrap_or_else(|| causes.join(": "));
        safe_masked(&text)
    }
}

/// Tells when the bus starts and stops working, and not each failed attempt between.
#[derive(Default)]
pub enum Availability {
    #[default]
    Untried,
    Up,
    Down(String),
}

impl Availability {
    /// Whether that is news.
    pub fn works(&mut self) -> bool {
        !matches!(std::mem::replace(self, Self::Up), Self::Up)
    }

    /// Whether that is news.
    pub fn fails(&mut self, reason: &str) -> bool {
        !matches!(std::mem::replace(self, Self::Down(reason.into())), Self::Down(old) if old == reason)
    }
}
