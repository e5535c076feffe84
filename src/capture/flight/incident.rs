//! The part of the ring that goes into one file.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use super::ring::{History, Ring, fair_share};
use crate::analyzer::{ConnectionId, NO_CONNECTION, Opened};
use crate::capture::annotation::Annotation;
use crate::capture::event::{Asset, Event, Omission, What};
use crate::capture::preamble::Preamble;
use crate::capture::write::{Disk, PacketBuffer};
use crate::time::Time;

/// How long before its earliest evidence an incident starts.
const LEAD: Duration = Duration::from_secs(10);
/// This much of a connection is kept however old it is, since findings rest on more than they cite.
const ALWAYS_KEPT: usize = 256 << 10;
const MAX_EARLIER: usize = 200;
/// How many uninvolved connections may be included, for the configurations in their API replies.
const MAX_CONFIG_SOURCES: usize = 8;
/// Repeated events further apart than this are not passed off as adjacent.
const ADJACENT: Duration = Duration::from_secs(1);

pub struct Incident {
    excerpts: BTreeMap<ConnectionId, Excerpt>,
    annotations: Vec<Annotation>,
    asides: Vec<Event>,
    /// What the findings rest on besides traffic.
    grounds: Vec<Event>,
    /// What the file may still take.
    room: usize,
    /// Where the file has to end, if it filled up.
    full_at: Option<Time>,
}

struct Excerpt {
    opened: Opened,
    /// What identifies the connection, unless `events` has it from its start.
    repeated: Option<Vec<Event>>,
    /// Empty for a connection that is included only for its configurations.
    events: Vec<Event>,
    followed: bool,
}

impl Incident {
    pub fn new(room: usize) -> Self {
        Self {
            excerpts: BTreeMap::new(),
            annotations: Vec::new(),
            asides: Vec::new(),
            grounds: Vec::new(),
            room,
            full_at: None,
        }
    }

    pub fn of_everything(ring: &Ring) -> Self {
        let mut incident = Self::new(usize::MAX);
        ring.histories().for_each(|history| incident.include(history, Excerpt::of(history, 0)));
        incident.asides.extend(ring.asides.iter().cloned());
        incident
    }

    /// Takes what `annotation` rests on out of the ring now, before later traffic pushes it out.
    pub fn annotate(&mut self, annotation: Annotation, ring: &Ring) {
        if self.annotations.is_empty() {
            let since = annotation.earliest_evidence - LEAD;
            ring.asides.iter().filter(|it| it.time >= since).for_each(|aside| self.follow(aside));
        }
        self.add_involved(&annotation, ring);
        self.add_config_sources(&annotation, ring);
        if let Some(room) = self.room.checked_sub(annotation.text.len() + size_of::<Event>()) {
            self.room = room;
            self.annotations.push(annotation);
        }
    }

    pub fn rest_on(&mut self, event: Event) {
        let is_same = |other: &Event| matches!((&other.what, &event.what), (What::Aside(one), What::Aside(two)) if one == two);
        if !self.grounds.iter().any(is_same)
            && let Some(room) = self.room.checked_sub(event.weight())
        {
            self.room = room;
            self.grounds.push(event);
        }
    }

    pub fn follow(&mut self, event: &Event) {
        let events = match self.excerpts.get_mut(&event.connection) {
            _ if self.full_at.is_some() => return,
            Some(excerpt) if excerpt.followed => &mut excerpt.events,
            None if event.connection == NO_CONNECTION => &mut self.asides,
            _ => return,
        };
        match self.room.checked_sub(event.weight()) {
            Some(room) => {
                self.room = room;
                events.push(event.clone());
            }
            None => self.full_at = Some(event.time),
        }
    }

    pub fn write(mut self, now: Time, disk: &mut Disk) -> io::Result<()> {
        let end = self.full_at.unwrap_or(now);
        let firsts = self.excerpts.values().filter_map(|excerpt| excerpt.events.first());
        let start = firsts
            .chain(self.asides.first())
            .map(|event| event.time)
            .chain(self.annotations.iter().map(|annotation| annotation.time))
            .min()
            .unwrap_or(end);
        let mut events: Vec<_> =
            self.excerpts.into_values().flat_map(|excerpt| excerpt.into_events(start)).collect();
        events.extend(self.asides.into_iter().chain(self.grounds));
        events.sort_by_key(|event| event.time);
        self.annotations.sort_by_key(|annotation| annotation.time);

        let mut packets = PacketBuffer::default();
        let mut annotations =
            self.annotations.into_iter().filter(|annotation| annotation.time <= end).peekable();
        for event in events {
            while let Some(annotation) =
                annotations.next_if(|annotation| annotation.time < event.time)
            {
                packets.comment(annotation.time, annotation.client, annotation.text);
            }
            // What is older than `start` keeps its order, but not hours that would read as silence.
            packets.add(&Event { time: event.time.max(start), ..event });
            if packets.should_be_written() {
                packets.write(Time::MAX, disk)?;
            }
        }
        annotations.for_each(|annotation| {
            packets.comment(annotation.time, annotation.client, annotation.text)
        });
        packets.end(end);
        packets.write(Time::MAX, disk)
    }

    fn add_involved(&mut self, annotation: &Annotation, ring: &Ring) {
        let since = annotation.earliest_evidence - LEAD;
        // Reconnects and churn show only in the connections that the client had before.
        let client = annotation.client.and_then(|id| ring.history(id));
        let earlier = ring.histories().rev().filter(|it| {
            client.is_some_and(|client| it.precedes(client, since))
                || (annotation.is_about_servers && it.was_open_after(since))
        });
        let all = annotation
            .connections()
            .chain(earlier.take(MAX_EARLIER).map(|history| history.opened.id));
        let followed =
            |id: &ConnectionId| self.excerpts.get(id).is_some_and(|excerpt| excerpt.followed);
        let new: BTreeSet<_> = all.filter(|id| !followed(id)).collect();
        let involved: Vec<_> = new.into_iter().filter_map(|id| ring.history(id)).collect();
        // A quarter of the room is left for configurations from other connections and for what happens next.
        let wishes = involved.iter().map(|history| tail(history, since, usize::MAX).1);
        let share = fair_share(wishes, self.room / 4 * 3);
        for history in involved {
            self.include(history, Excerpt::of(history, tail(history, since, share).0));
        }
    }

    fn add_config_sources(&mut self, annotation: &Annotation, ring: &Ring) {
        let wanted =
            |asset: &Asset| annotation.stream.as_ref().is_none_or(|stream| *stream == asset.stream);
        let mut sources: Vec<_> = (ring.histories())
            .filter(|history| !self.excerpts.contains_key(&history.opened.id))
            .filter_map(|history| Some((history.configured(wanted)?, history)))
            .collect();
        // Those who asked about other consumers of the stream must not crowd out what matters.
        let is_about = |asset: &Asset| wanted(asset) && asset.consumer == annotation.consumer;
        let is_its_stream = |asset: &Asset| wanted(asset) && asset.consumer.is_none();
        let latest = |wanted: &dyn Fn(&Asset) -> bool| {
            let asked =
                sources.iter().filter_map(|(_, it)| Some((it.configured(wanted)?, it.opened.id)));
            asked.max().map(|(_, id)| id)
        };
        let needed = [latest(&is_about), latest(&is_its_stream)];
        sources.sort_by_key(|&(time, history)| (needed.contains(&Some(history.opened.id)), time));
        for (_, history) in sources.into_iter().rev().take(MAX_CONFIG_SOURCES) {
            let repeated = Some(preamble(history, history.events.len()).events(wanted));
            self.include(
                history,
                Excerpt { opened: history.opened, repeated, events: Vec::new(), followed: false },
            );
        }
    }

    fn include(&mut self, history: &History, excerpt: Excerpt) {
        let weight =
            excerpt.repeated.iter().flatten().chain(&excerpt.events).map(Event::weight).sum();
        if let Some(room) = self.room.checked_sub(weight) {
            self.room = room;
            self.excerpts.insert(history.opened.id, excerpt);
        }
    }
}

impl Excerpt {
    /// The connection from its event number `first` on.
    fn of(history: &History, first: usize) -> Self {
        let events: Vec<_> = history.events.iter().skip(first).cloned().collect();
        let whole = events.first().is_some_and(|event| matches!(event.what, What::Open(_)));
        let repeated = (!whole).then(|| preamble(history, first).events(|_| true));
        Self { opened: history.opened, repeated, events, followed: true }
    }

    fn into_events(self, start: Time) -> Vec<Event> {
        let Some(repeated) = self.repeated else { return self.events };
        let connection = self.opened.id;
        let mut time = repeated.first().or(self.events.first()).map_or(start, |event| event.time);
        let mut events = vec![Event {
            time,
            connection,
            what: What::Open(Opened { from_start: false, ..self.opened }),
        }];
        let skip = |time| Event::both_left_out(time, connection, Omission::Earlier);
        for event in repeated {
            if event.time - time.max(start) > ADJACENT {
                events.extend(skip(time));
            }
            time = event.time;
            events.push(event);
        }
        events.extend(skip(time));
        events.extend(
            self.events
                .first()
                .filter(|first| first.time - time.max(start) > ADJACENT)
                .into_iter()
                .flat_map(|first| skip(first.time)),
        );
        events.extend(self.events);
        events
    }
}

/// Where the part of `history` that is worth keeping starts, and its weight, which is at most `limit`.
fn tail(history: &History, since: Time, limit: usize) -> (usize, usize) {
    let mut weight = 0;
    for (index, event) in history.events.iter().enumerate().rev() {
        let heavier = weight + event.weight();
        if heavier > limit || (event.time < since && heavier > ALWAYS_KEPT) {
            return (index + 1, weight);
        }
        weight = heavier;
    }
    (0, weight)
}

/// The preamble as it stood before event number `end`.
fn preamble(history: &History, end: usize) -> Preamble {
    let mut preamble = history.preamble.clone();
    history.events.iter().take(end).for_each(|event| preamble.update(event));
    preamble
}
