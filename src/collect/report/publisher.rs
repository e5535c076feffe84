//! Publishes the backlog, one batch at a time, and keeps trying for as long as the bus is away.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;
use anyhow::{Context, Result};
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::PublishMessage;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{info, warn};

use super::backlog::Backlog;
use crate::collect::bus::{Availability, Bus, RECORDS_SUBJECT, RETRY};
use crate::collect::format::{Batch, Block, RoundTrip};
use crate::collect::key::Key;
use crate::lookup::Target;
use crate::proxy::Clock;
use crate::time::Time;
use crate::wire::greeting::KEY_SUBJECT;

const LARGEST_BATCH: usize = 512 << 10;
/// After a pause this long, a collector may have stopped waiting.
const LONG_PAUSE: Duration = Duration::from_secs(1);

pub struct Publisher {
    /// Its own proposal, until the bus has said which key is in use.
    pub key: Key,
    is_key_given: bool,
    agreed: watch::Sender<Option<Key>>,
    /// All that batches have in common.
    heading: Batch,
    backlog: Arc<Backlog>,
    clock: Clock,
    availability: Availability,
}

impl Publisher {
    pub fn new(
        instance: String,
        given: Option<Key>,
        backlog: Arc<Backlog>,
        clock: Clock,
    ) -> io::Result<Self> {
        let run = RandomState::new().hash_one((clock.now(), &instance));
        Ok(Self {
            key: given.clone().map_or_else(Key::random, Ok)?,
            is_key_given: given.is_some(),
            agreed: watch::Sender::new(given),
            heading: Batch { run, instance, ..Batch::default() },
            backlog,
            clock,
            availability: Availability::default(),
        })
    }

    pub fn agreed_key(&self) -> watch::Receiver<Option<Key>> {
        self.agreed.subscribe()
    }

    /// Returns once the last block is stored.
    pub async fn run(mut self, target: Target) {
        let bus = match Bus::open(target).await {
            Ok(bus) => bus,
            Err(error) => return warn!("report: nothing will be reported: {error}"),
        };
        while let Err(error) = self.publish_backlog(&bus).await {
            let reason = bus.explain(&error);
            if self.availability.fails(&reason) {
                let bus = &bus.label;
                warn!(
                    "report: cannot report to {bus} ({reason}); it will keep trying, and traffic is unaffected"
                );
            }
            sleep(RETRY).await;
        }
    }

    async fn publish_backlog(&mut self, bus: &Bus) -> Result<()> {
        bus.prepare().await?;
        if !self.is_key_given {
            self.key = self.agree_on_key(bus).await?;
            self.agreed.send_replace(Some(self.key.clone()));
        }
        self.heading.key_id = self.key.id();
        self.heading.host = bus.client.server_info().client_ip;

        // A collector places blocks in time by the round trip before them, so one goes ahead.
        self.publish(bus, Vec::new()).await?;
        loop {
            let blocks = self.backlog.oldest(LARGEST_BATCH.min(bus.client.max_payload() / 2)).await;
            let Some(&Block { number, is_last, .. }) = blocks.last() else { continue };
            self.publish(bus, blocks).await?;
            self.backlog.release(number);
            if self.availability.works() {
                info!("report: reporting to {} as {}", bus.label, self.heading.instance);
            }
            if is_last {
                return Ok(());
            }
        }
    }

    async fn publish(&mut self, bus: &Bus, blocks: Vec<Block>) -> Result<()> {
        let sent = self.clock.now().unix_nanos();
        let mut batch = Batch { sent, blocks, ..self.heading.clone() };
        let mut message = batch.write();
        if message.len() > bus.client.max_payload() {
            // No retry could help, and the blocks behind these may be smaller.
            self.backlog.count_dropped(batch.blocks.drain(..).map(|it| it.size() as u64).sum());
            self.backlog.note_interruption();
            message = batch.write();
        }
        bus.store(RECORDS_SUBJECT, message).await?;

        let now = self.clock.now();
        let trip = RoundTrip { sent, acknowledged: now.unix_nanos() };
        let before = self.heading.previous.replace(trip);
        if before.is_some_and(|it| now - Time::from_unix_nanos(it.acknowledged) > LONG_PAUSE) {
            self.backlog.note_interruption();
        }
        Ok(())
    }

    /// The first proxy to ask stores its own key, and all others take that.
    async fn agree_on_key(&self, bus: &Bus) -> Result<Key> {
        let subject = KEY_SUBJECT.to_owned();
        loop {
            if let Some(stored) = bus.state(&subject).await? {
                return Key::new(&stored).context(subject);
            }
            let proposal = PublishMessage::build()
                .payload(self.key.bytes().to_vec().into())
                .expected_last_subject_sequence(0);
            match bus.jetstream.send_publish(subject.clone(), proposal).await?.await {
                Ok(_) => return Ok(self.key.clone()),
                Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => {}
                Err(error) => return Err(error).context("cannot store the shared key"),
            }
        }
    }
}
