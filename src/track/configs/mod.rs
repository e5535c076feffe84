//! The stream and consumer configurations that are known in one account.

mod known;
mod supplied;

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

pub use self::known::{Known, Source};
use self::supplied::Descriptions;
pub use self::supplied::SuppliedConfigs;
use super::base::client::Whose;
use super::base::counters::Counters;
use super::base::filters::FilterIndex;
use super::base::ids::{ConsumerId, Realm, StreamId};
use super::base::table::{Table, bytes_in};
use crate::memory::limits;
use crate::time::Time;
use crate::wire::jetstream::info::{ConsumerInfo, ConsumerSettings, StreamInfo};
use crate::wire::jetstream::reply::ApiReply;
use crate::wire::subject::Name;

const LARGEST_CONFIG: usize = 64 * 1024;
const MOST_DOMAINS: usize = 16;

enum Entry<T> {
    Known(Known<T>),
    Deleted(Time),
}

/// How a description came to be seen.
pub struct Provenance<'a> {
    pub at: Time,
    pub realm: &'a Realm,
    pub source: Source,
    /// It answers a create or an update, rather than a read.
    pub is_change: bool,
}

pub struct Configs {
    streams: Table<StreamId, Entry<StreamInfo>>,
    consumers: Table<ConsumerId, Entry<ConsumerInfo>>,
    /// It may still name a stream that has changed or gone.
    by_subject: FilterIndex<StreamId>,
    /// How many more subjects it takes before it is built afresh, without those.
    index_room: usize,
    /// The latest other JetStream domains in which a stream was seen, oldest first.
    domains: Vec<Name>,
    supplied: Arc<SuppliedConfigs>,
    /// What was supplied for this account alone.
    own: Option<Arc<Descriptions>>,
    revision: u64,
}

impl Configs {
    pub fn new(supplied: Arc<SuppliedConfigs>) -> Self {
        Self {
            streams: Table::new(&limits::STREAM_CONFIGS),
            consumers: Table::new(&limits::CONSUMER_CONFIGS),
            by_subject: FilterIndex::default(),
            index_room: 0,
            domains: Vec::new(),
            own: supplied.for_account(None),
            supplied,
            revision: 0,
        }
    }

    /// The account's name chooses among what was supplied.
    pub fn belong_to(&mut self, account: &str) {
        let own = self.supplied.for_account(Some(account));
        self.revision +=
            u64::from(own.as_ref().map(Arc::as_ptr) != self.own.as_ref().map(Arc::as_ptr));
        self.own = own;
    }

    /// The account's own come first, and say nothing of other domains' and accounts' names.
    fn supplied(&self, realm: &Realm) -> impl Iterator<Item = &Descriptions> + use<'_> {
        let own = self.own.as_deref().filter(|_| *realm == Realm::OWN);
        own.into_iter().chain([&*self.supplied.anywhere])
    }

    fn supplied_streams<'a>(
        &'a self,
        realm: &'a Realm,
    ) -> impl Iterator<Item = &'a Known<StreamInfo>> {
        self.supplied(realm).flat_map(|it| it.streams.values())
    }

    /// Grows whenever anything is learned, so that a hot path can keep a copy until then.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn stream(&self, id: &StreamId) -> Option<&Known<StreamInfo>> {
        match self.streams.get(id) {
            Some(entry) => entry.known(),
            None => self.supplied(&id.realm).find_map(|it| it.streams.get(&id.name)),
        }
    }

    pub fn consumer(&self, id: &ConsumerId) -> Option<&Known<ConsumerInfo>> {
        match self.consumers.get(id) {
            Some(entry) => entry.known(),
            None => self
                .supplied(&id.stream.realm)
                .find_map(|it| it.consumers.get(&(id.stream.name.clone(), id.name.clone()))),
        }
    }

    /// When the consumer, or its stream, was seen being deleted, unless it has come back since.
    pub fn consumer_deleted(&self, id: &ConsumerId) -> Option<Time> {
        match self.consumers.get(id)? {
            Entry::Deleted(at) => Some(*at),
            Entry::Known(_) => None,
        }
    }

    pub fn supplied_consumers<'a>(
        &'a self,
        stream: &'a StreamId,
    ) -> impl Iterator<Item = &'a Known<ConsumerInfo>> {
        self.supplied(&stream.realm).flat_map(|supplied| {
            let from_first = supplied.consumers.range((stream.name.clone(), Name::default())..);
            from_first.take_while(|((of, _), _)| *of == stream.name).map(|(_, known)| known)
        })
    }

    pub fn streams_in<'a>(
        &'a self,
        realm: &'a Realm,
    ) -> impl Iterator<Item = &'a Known<StreamInfo>> {
        let seen = self.streams.iter().rev().filter(move |(id, _)| id.realm == *realm);
        let supplied = self.supplied_streams(realm).filter(|known| self.is_unseen(realm, known));
        seen.filter_map(|(_, entry)| entry.known()).chain(supplied)
    }

    fn is_unseen(&self, realm: &Realm, supplied: &Known<StreamInfo>) -> bool {
        let name = supplied.info.config.name.clone();
        self.streams.get(&StreamId { realm: realm.clone(), name }).is_none()
    }

    /// The known stream that stores what is published to a subject.
    pub fn stream_taking<'a>(
        &'a self,
        realm: &'a Realm,
        subject: &[u8],
    ) -> Option<&'a Known<StreamInfo>> {
        let takes = |stream: &&Known<StreamInfo>| stream.info.config.takes(subject);
        let candidates = self.by_subject.candidates(subject).filter(|id| id.realm == *realm);
        let seen = candidates.filter_map(|id| self.streams.get(id)?.known()).filter(takes);
        let mut supplied = self.supplied_streams(realm).filter(takes);
        seen.max_by_key(|known| known.seen)
            .or_else(|| supplied.find(|it| self.is_unseen(realm, it)))
    }

    /// Moves what some clients were told. Of two descriptions, the later is kept.
    pub fn transfer(&mut self, to: &mut Self, whose: Whose<'_>, counters: &Counters) {
        self.streams.transfer(&mut to.streams, counters, |it| it.is_of(whose), Entry::keep_later);
        self.consumers.transfer(
            &mut to.consumers,
            counters,
            |it| it.is_of(whose),
            Entry::keep_later,
        );
        self.domains.iter().for_each(|domain| to.learn_domain(domain));
        to.rebuild_index(0);
        (self.revision, to.revision) = (self.revision + 1, to.revision + 1);
    }

    /// Copies what the server said since its last start, for the one that has taken its place.
    pub fn carry_over(&self, to: &mut Self, counters: &Counters) {
        carry_over(&self.streams, &mut to.streams, |it| it.config.json_size(), counters);
        carry_over(&self.consumers, &mut to.consumers, |it| it.config.json_size(), counters);
        to.rebuild_index(0);
    }

    pub fn other_domains(&self) -> &[Name] {
        &self.domains
    }

    pub fn learn_domain(&mut self, domain: &Name) {
        if !self.domains.contains(domain) {
            if self.domains.len() == MOST_DOMAINS {
                self.domains.remove(0);
            }
            self.domains.push(domain.clone());
        }
    }

    pub fn learn(&mut self, reply: ApiReply, provenance: &Provenance<'_>, counters: &Counters) {
        let stream_id =
            |name: &Name| StreamId { realm: provenance.realm.clone(), name: name.clone() };
        if let Some(domain) = provenance.realm.domain().filter(|_| !reply.streams.is_empty()) {
            self.learn_domain(&domain);
        }
        for info in reply.streams {
            let (id, size) = (stream_id(&info.config.name), info.config.json_size());
            let subjects = &info.config.subjects;
            let indexed = FilterIndex::<StreamId>::WEIGHT + bytes_in(&id);
            let parsed = bytes_in(subjects) + subjects.len() * (size_of::<Name>() + indexed);
            let known = self.streams.get(&id).and_then(Entry::known);
            if size <= LARGEST_CONFIG && known.is_none_or(|it| it.info.config.subjects != *subjects)
            {
                self.index(&id, subjects);
            }
            store(&mut self.streams, id, info, (size, parsed), provenance, counters);
            self.revision += 1;
        }
        for mut info in reply.consumers {
            let id = ConsumerId { stream: stream_id(&info.stream_name), name: info.name.clone() };
            // Only the reply to a create shows them.
            if let Some(known) = self
                .consumer(&id)
                .filter(|it| !provenance.is_change && it.info.created == info.created)
            {
                info.imposed = known.info.imposed;
            }
            let sizes = (info.config.json_size(), size_of_val(&*info.config.backoff));
            store(&mut self.consumers, id, info, sizes, provenance, counters);
            self.revision += 1;
        }
    }

    fn index(&mut self, id: &StreamId, subjects: &[Name]) {
        if self.index_room < subjects.len() {
            self.rebuild_index(subjects.len());
        }
        self.index_room -= subjects.len();
        subjects.iter().for_each(|filter| self.by_subject.insert(filter, id.clone()));
    }

    fn rebuild_index(&mut self, room: usize) {
        (self.by_subject, self.index_room) = (FilterIndex::default(), room);
        for (id, known) in self.streams.iter().filter_map(|(id, it)| Some((id, it.known()?))) {
            for filter in &known.info.config.subjects {
                self.by_subject.insert(filter, id.clone());
                self.index_room += 1;
            }
        }
    }

    pub fn delete_stream(&mut self, now: Time, id: StreamId, counters: &Counters) {
        for (_, entry) in self.consumers.iter_mut().filter(|(consumer, _)| consumer.stream == id) {
            *entry = Entry::Deleted(now);
        }
        self.streams.insert(now, id, Entry::Deleted(now), counters);
        self.revision += 1;
    }

    /// Forgets a consumer that has been idle this long, unless the server may be keeping it for good.
    pub fn forget_if_gone(&mut self, id: &ConsumerId, idle: Duration) {
        let is_kept = |config: &ConsumerSettings| {
            config.durable_name.is_some()
                && config.inactive_threshold.get().is_none_or(|threshold| threshold > idle)
        };
        if !self.consumers.get(id).and_then(Entry::known).is_some_and(|it| is_kept(&it.info.config))
        {
            self.consumers.remove(id);
        }
    }

    pub fn delete_consumer(&mut self, now: Time, id: ConsumerId, counters: &Counters) {
        self.consumers.insert(now, id, Entry::Deleted(now), counters);
        self.revision += 1;
    }
}

impl<T> Entry<T> {
    fn known(&self) -> Option<&Known<T>> {
        match self {
            Self::Known(known) => Some(known),
            Self::Deleted(_) => None,
        }
    }

    fn is_of(&self, whose: Whose<'_>) -> bool {
        match self.known().map(|known| &known.source) {
            Some(Source::Reply(client)) => whose.includes(client),
            _ => whose.is_all(),
        }
    }

    fn keep_later(&mut self, other: Self) {
        let seen = |entry: &Self| match entry {
            Self::Known(known) => known.seen,
            Self::Deleted(at) => *at,
        };
        if seen(&other) > seen(self) {
            *self = other;
        }
    }
}

fn carry_over<K: Hash + Eq + Clone, T>(
    from: &Table<K, Entry<T>>,
    to: &mut Table<K, Entry<T>>,
    json_size: impl Fn(&T) -> usize,
    counters: &Counters,
) {
    let known = from.iter().filter_map(|(id, entry)| Some((id, entry.known()?)));
    for (id, known) in known.filter(|(_, known)| !known.is_before_restart) {
        let entry = Entry::Known(Known { is_before_restart: true, ..known.clone() });
        to.insert_holding(
            known.seen,
            id.clone(),
            entry,
            size_of::<T>() + json_size(&known.info),
            counters,
        );
    }
}

/// The sizes are those of its JSON and of the lists that were parsed from that.
fn store<K: Hash + Eq, T>(
    table: &mut Table<K, Entry<T>>,
    id: K,
    info: T,
    (size, parsed): (usize, usize),
    provenance: &Provenance<'_>,
    counters: &Counters,
) {
    let (last_seen, last_changed) = match table.get(&id) {
        Some(Entry::Known(known)) => (known.seen, known.changed),
        Some(Entry::Deleted(at)) => (*at, Some(*at)),
        None => (Time::default(), None),
    };
    // A cached lookup, or a reply analysed late, must not undo what was learned since.
    if provenance.at < last_seen {
        return;
    }
    if size > LARGEST_CONFIG {
        table.remove(&id);
        return counters.skipped("oversized_config");
    }
    let changed = if provenance.is_change { Some(provenance.at) } else { last_changed };
    let known = Known {
        info: Arc::new(info),
        source: provenance.source.clone(),
        seen: provenance.at,
        changed,
        is_before_restart: false,
    };
    let source = if let Source::Reply(client) = &known.source { client.weight() } else { 0 };
    let bytes = size_of::<T>() + size + parsed + source;
    table.insert_holding(provenance.at, id, Entry::Known(known), bytes, counters);
}
