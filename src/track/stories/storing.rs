//! Ties a stream's answer, consumers' deliveries and their acks to the publish that they come from.

use std::sync::Arc;
use std::time::Duration;

use super::book::{Book, consumer_key, stream_key};
use super::passing::Addressee;
use super::record::{Action, Reading, Record, Step, StoryId, Write, WriteResult};
use super::sighting::{Sighting, Vantage};
use super::twins::Reader;
use crate::time::Time;
use crate::track::base::ids::{Realm, StreamId};
use crate::track::deliveries::settings::AckSettings;
use crate::wire::jetstream::header;
use crate::wire::jetstream::info::AckPolicy;
use crate::wire::subject::name;

/// How far the server's clock may be from the capture's.
const SKEW: Duration = Duration::from_secs(5);
/// A stream stores a publish within this time, unless it is behind.
const STORING: Duration = Duration::from_millis(100);
const MOST_ACKING: usize = 65_536;

/// A stored message as a consumer delivers it, or as a client acks it.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub stream: &'a [u8],
    pub consumer: &'a [u8],
    pub sequence: u64,
}

pub struct Delivery<'a> {
    pub of: Stored<'a>,
    pub realm: Realm,
    pub count: u64,
    /// By the server's clock.
    pub stored_at: Option<Time>,
}

impl Book {
    /// A stream answered a publish.
    pub fn written(&mut self, id: StoryId, write: Write) {
        let Some(account) = self.get(id).map(|record| record.account.clone()) else { return };
        let stream = write.stream.name.clone();
        // A delivery that came before this answer was paired by likeness, and perhaps wrongly.
        if let Some(guess) = self.get(id).and_then(|it| it.write_in(stream.as_bytes())?.sequence())
            && write.sequence().is_some_and(|sequence| sequence != guess)
        {
            self.unindex(id, stream.as_bytes(), guess);
            self.update(id, |record| {
                record.readings.retain(|reading| reading.stream.name != stream);
                0
            });
        }
        if let Some(sequence) = write.sequence() {
            let is_unclaimed =
                |it: &StoryId| self.get(*it).is_some_and(|it| it.publisher.is_none());
            let mut others = self.at(stream.as_bytes(), sequence).filter(is_unclaimed);
            let early = others.find(|other| *other > id && self.is_in(*other, &account));
            drop(others);
            early.into_iter().for_each(|early| self.absorb(id, early, sequence));
        }

        let place = match write.result {
            WriteResult::Duplicate(sequence) => Some(sequence),
            _ => write.sequence(),
        };
        let is_refused = matches!(write.result, WriteResult::Refused(_));
        self.add_write(id, write);
        match place {
            Some(sequence) if self.following.selector.fits_place(stream.as_bytes(), sequence) => {
                self.choose(id)
            }
            None if !is_refused => {}
            _ => self.dismiss(id),
        }
    }

    /// Takes over the story that a delivery began before the publish's answer was seen.
    fn absorb(&mut self, id: StoryId, early: StoryId, sequence: u64) {
        let Some(early) = self.remove(early) else { return };
        for reading in &early.readings {
            self.await_later_ack(id, reading_key(reading), sequence, reading.settings.as_deref());
        }
        self.update(id, |record| {
            record.readings.extend(early.readings);
            record.receipts.extend(early.receipts);
            early.weight
        });
    }

    fn add_write(&mut self, id: StoryId, mut write: Write) {
        let stream = stream_key(write.stream.name.as_bytes());
        if let Some(sequence) = write.sequence() {
            let ids = self.by_sequence.entry((stream, sequence)).or_default();
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        self.update(id, |record| {
            let Some(earlier) =
                record.writes.iter_mut().find(|it| it.stream.name == write.stream.name)
            else {
                record.writes.reserve_exact(1);
                record.writes.push(write);
                return 2 * size_of::<Write>();
            };
            match (&earlier.result, &write.result) {
                (WriteResult::Acked(None), &WriteResult::Read(sequence)) => {
                    earlier.result = WriteResult::Acked(Some(sequence))
                }
                (&WriteResult::Read(sequence), WriteResult::Acked(None)) => {
                    write.result = WriteResult::Acked(Some(sequence));
                    *earlier = write;
                }
                (WriteResult::Read(_), WriteResult::Duplicate(_) | WriteResult::Refused(_)) => {
                    record.readings.clear();
                    *earlier = write;
                }
                _ => *earlier = write,
            }
            0
        });
    }

    /// The stories of this place in any stream of that name, newest first.
    fn at(&self, stream: &[u8], sequence: u64) -> impl Iterator<Item = StoryId> + use<'_> {
        let ids = (!self.by_sequence.is_empty())
            .then(|| self.by_sequence.get(&(stream_key(stream), sequence)));
        ids.flatten().into_iter().flatten().rev().copied()
    }

    /// A stream or a consumer named this sequence.
    pub fn note_sequence(&mut self, stream: &[u8], sequence: u64) {
        if let Some(closest) = &mut self.closest
            && self.following.selector.stored_as.is_some()
        {
            closest.stored(stream, sequence);
        }
    }

    /// The story of a message that a consumer delivers. One whose publish was not seen may begin one.
    pub fn story_of(
        &mut self,
        seen: Vantage<'_>,
        message: &Sighting<'_>,
        delivery: &Delivery<'_>,
    ) -> Option<StoryId> {
        self.note_sequence(delivery.of.stream, delivery.of.sequence);
        self.numbered(seen, message, delivery).or_else(|| self.number(seen, message, delivery))
    }

    /// `settings` are the consumer's.
    pub fn consumed(
        &mut self,
        id: StoryId,
        seen: Vantage<'_>,
        message: &Sighting<'_>,
        delivery: &Delivery<'_>,
        settings: Option<Arc<AckSettings>>,
    ) {
        let Stored { stream, consumer, sequence } = delivery.of;

        self.await_later_ack(id, consumer_key(&stream, &consumer), sequence, settings.as_deref());
        let step = step(seen, Action::Delivered(delivery.count));
        self.update(id, |record| {
            if let Some(reading) = reading_by(record, delivery.of) {
                (reading.settings, reading.later_ack) = (settings, None);
                return reading.add(step);
            }
            let mut reading = Reading {
                stream: StreamId { realm: delivery.realm.clone(), name: name(stream) },
                consumer: name(consumer),
                settings,
                subject: name(message.subject),
                deliveries: 0,
                steps: Vec::with_capacity(2),
                later_ack: None,
            };
            let grown = reading.add(step) + stream.len() + consumer.len() + message.subject.len();
            record.readings.reserve_exact(1);
            record.readings.push(reading);
            grown + size_of::<(Reading, AckSettings)>()
        });
    }

    /// The story that is known to have this sequence.
    fn numbered(
        &self,
        seen: Vantage<'_>,
        message: &Sighting<'_>,
        delivery: &Delivery<'_>,
    ) -> Option<StoryId> {
        let candidates = || self.at(delivery.of.stream, delivery.of.sequence);
        candidates().next()?;
        let body = message.body_hash();
        let with = |fits: &dyn Fn(&Record) -> bool| {
            candidates().find(|id| self.get(*id).is_some_and(fits))
        };
        let is_own = |record: &Record| self.are_one(&record.account, seen.account);
        let is_alike = |record: &Record| record.likeness.body == body;
        // A stream that was made anew has another message at this sequence, stored later. Short of
        // that, the body may differ: a counter rewrites it, and a consumer may leave it out.
        let is_as_old =
            |record: &Record| delivery.stored_at.is_some_and(|at| is_near(at, record.at));
        let is_rewritten = |record: &Record| {
            let marks = [header::MSG_SIZE, header::INCR];
            message.headers.get_each(marks).iter().any(Option::is_some)
                || (record.content.size == message.size
                    && record.content.subject.as_bytes() != message.subject)
        };
        with(&|record| is_own(record) && is_alike(record))
            .or_else(|| with(&|record| is_own(record) && is_rewritten(record)))
            .or_else(|| with(&|record| is_alike(record) && is_as_old(record)))
    }

    /// Finds by likeness the story of a sequence that has none, or begins one.
    fn number(
        &mut self,
        seen: Vantage<'_>,
        message: &Sighting<'_>,
        delivery: &Delivery<'_>,
    ) -> Option<StoryId> {
        let Stored { stream, sequence, .. } = delivery.of;
        let fits_place = self.following.selector.fits_place(stream, sequence);
        let (id, is_inferred) = match self.alike(seen, message, delivery) {
            Some(id) => (id, true),
            None if self.told.get(&stream_key(stream)).is_some_and(|it| it.contains(&sequence)) => {
                return None;
            }
            None if self.fits(message) && fits_place => (self.begin(seen, message, true), false),
            // The answer to a publish like it is still to come, and may claim it.
            None if self.is_like_an_unanswered(message) => {
                (self.begin(seen, message, false), false)
            }
            None => return None,
        };
        let stream = StreamId { realm: delivery.realm.clone(), name: name(stream) };
        let result = WriteResult::Read(sequence);
        let at = delivery.stored_at.filter(|at| *at < seen.now).unwrap_or(seen.now);
        self.add_write(id, Write { stream, at, result, is_inferred });
        match (is_inferred, fits_place) {
            (true, true) => self.choose(id),
            (true, false) => self.dismiss(id),
            (false, _) => {}
        }
        self.get(id).map(|_| id)
    }

    fn is_like_an_unanswered(&self, message: &Sighting<'_>) -> bool {
        let latest = (!self.by_body.is_empty()).then(|| self.by_body.get(&message.body_hash()));
        let record = latest.flatten().and_then(|latest| self.get(latest.id));
        record.is_some_and(|it| !it.is_chosen || (it.writes.is_empty() && it.reply.is_some()))
    }

    /// For a publish that asked for no answer or has had none, and for a mirror's or source's copy.
    fn alike(
        &mut self,
        seen: Vantage<'_>,
        message: &Sighting<'_>,
        delivery: &Delivery<'_>,
    ) -> Option<StoryId> {
        let (stream, stored_at) = (delivery.of.stream, delivery.stored_at?);
        if self.is_empty() {
            return None;
        }
        let likeness = message.likeness();
        let is_unnumbered = |record: &Record| {
            let write = record.write_in(stream);
            record.denied.is_none()
                && write.is_none_or(|it| matches!(it.result, WriteResult::Acked(None)))
        };
        let could_be = |record: &Record| is_unnumbered(record) && is_near(record.at, stored_at);

        if let Some(slot) = self.twins.get_mut(&likeness.whole) {
            let mut twins = std::mem::take(slot);
            let fits = |id| self.get(id).is_some_and(could_be) && self.is_in(id, seen.account);
            // Each consumer goes through the stream at its own pace.
            let id = consumer_key(&stream, &delivery.of.consumer);
            let found = twins.take(Reader::new(id, stored_at - STORING, SKEW), fits);
            self.twins.insert(likeness.whole, twins);
            if let Some((id, _)) = found {
                return Some(id);
            }
        }
        let id = self.by_body.get(&likeness.body).filter(|latest| !latest.is_shared)?.id;
        let record = self.get(id)?;
        let is_sourced = message.headers.get("Nats-Stream-Source").is_some();
        let is_at_home = self.is_in(id, seen.account);
        ((is_sourced && is_unnumbered(record)) || (could_be(record) && is_at_home)).then_some(id)
    }

    /// A subscription got a stored message, by a direct get or because the stream republishes.
    pub fn copied(
        &mut self,
        seen: Vantage<'_>,
        message: &Sighting<'_>,
        to: Addressee<'_>,
        stream: &[u8],
        sequence: u64,
    ) {
        let own = self.at(stream, sequence).find(|id| self.is_in(*id, seen.account));
        match own {
            Some(id) => self.add_receipt(id, seen, message, to, false),
            // A republished message can overtake the answer to its publish.
            None => drop(self.received(seen, message, to, false)),
        }
    }

    /// A client answered a delivery, or was denied that.
    pub fn answered(&mut self, seen: Vantage<'_>, of: Stored<'_>, action: Action) {
        let consumer = consumer_key(&of.stream, &of.consumer);
        if self.acking.len() < MOST_ACKING {
            self.acking.insert(consumer);
        }
        let is_holder = |id: &StoryId| {
            let readings = self.get(*id).into_iter().flat_map(|record| &record.readings);
            let mut steps = readings.filter(|it| is_by(it, of)).flat_map(|it| &it.steps);
            steps.any(|step| step.client.connection == seen.client.connection)
        };
        let candidates = || self.at(of.stream, of.sequence);
        let id = candidates()
            .find(is_holder)
            .or_else(|| candidates().find(|id| self.is_in(*id, seen.account)));
        if let Some(id) = id {
            if matches!(action, Action::Ack | Action::Terminate) {
                self.ack_all.remove(&(consumer, of.sequence, id));
            }
            self.update(id, |record| {
                let Some(reading) = reading_by(record, of) else { return 0 };
                if action == Action::Denied {
                    reading.steps.pop_if(|last| !matches!(last.action, Action::Delivered(_)));
                }
                reading.add(step(seen, action))
            });
        }
        if matches!(action, Action::Ack | Action::Terminate) && !self.ack_all.is_empty() {
            self.ack_earlier(seen, of, consumer);
        }
    }

    fn ack_earlier(&mut self, seen: Vantage<'_>, of: Stored<'_>, consumer: u64) {
        let earlier = self.ack_all.range((consumer, 0, 0)..(consumer, of.sequence, 0));
        let own: Vec<_> =
            earlier.filter(|(.., id)| self.is_in(*id, seen.account)).copied().collect();
        for entry @ (.., id) in own {
            self.ack_all.remove(&entry);
            self.update(id, |record| {
                if let Some(reading) = reading_by(record, of) {
                    reading.later_ack = Some((seen.now, of.sequence));
                }
                0
            });
        }
    }

    fn await_later_ack(
        &mut self,
        id: StoryId,
        consumer: u64,
        sequence: u64,
        settings: Option<&AckSettings>,
    ) {
        if settings.is_none_or(|settings| settings.policy == AckPolicy::All) {
            self.ack_all.insert((consumer, sequence, id));
        }
    }

    /// Whether any client of this consumer has been seen to answer a delivery.
    pub fn is_acking(&self, reading: &Reading) -> bool {
        self.acking.contains(&reading_key(reading))
    }
}

fn step(seen: Vantage<'_>, action: Action) -> Step {
    Step { at: seen.now, client: Arc::clone(seen.client), action }
}

fn reading_key(reading: &Reading) -> u64 {
    consumer_key(&reading.stream.name, &reading.consumer)
}

fn is_by(reading: &Reading, of: Stored<'_>) -> bool {
    reading.consumer.as_bytes() == of.consumer && reading.stream.name.as_bytes() == of.stream
}

fn reading_by<'a>(record: &'a mut Record, of: Stored<'_>) -> Option<&'a mut Reading> {
    record.readings.iter_mut().rev().find(|reading| is_by(reading, of))
}

fn is_near(one: Time, other: Time) -> bool {
    one.abs_diff(other) <= SKEW
}
