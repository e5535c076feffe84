//! The subscriptions of one account: those in force, and the latest that have ended.

use std::collections::{BTreeMap, VecDeque};

use super::subscriber::{End, Subscriber};
use crate::memory::{Lease, limits};
use crate::track::base::client::{ConnectionId, Whose};
use crate::track::base::counters::Counters;
use crate::track::base::filters::FilterIndex;
use crate::wire::subject::{Name, matches};

/// Counts an account's subscriptions in the order in which they were made.
pub type SubscriberId = u64;

const MOST_ENDED: usize = 4096;
/// How many of one connection are searched for the one that a sid belongs to.
const MOST_WITHOUT_SID: usize = 1024;

#[derive(Default)]
pub struct Subscribers {
    /// Each with the bytes that were leased for it.
    entries: BTreeMap<SubscriberId, (Box<Subscriber>, usize)>,
    /// The latest subscription with each sid, since messages still come after an UNSUB.
    by_sid: BTreeMap<(ConnectionId, Name), SubscriberId>,
    by_subject: FilterIndex<SubscriberId>,
    /// Those that may be forgotten, oldest first.
    retired: VecDeque<SubscriberId>,
    last_id: SubscriberId,
    is_incomplete: bool,
    lease: Option<Lease>,
}

impl Subscribers {
    /// Whether a subscription that may be in force is missing, for want of room.
    pub fn is_incomplete(&self) -> bool {
        self.is_incomplete
    }

    pub fn get(&self, id: SubscriberId) -> Option<&Subscriber> {
        self.entries.get(&id).map(|(subscriber, _)| &**subscriber)
    }

    /// Latest first.
    pub fn all(&self) -> impl Iterator<Item = &Subscriber> {
        self.entries.values().rev().map(|(subscriber, _)| &**subscriber)
    }

    /// Those whose filter takes the subject, whenever they were in force.
    pub fn matching<'a>(&'a self, subject: &'a str) -> impl Iterator<Item = &'a Subscriber> {
        self.ids_matching(subject).filter_map(|id| self.get(id))
    }

    /// Those with this very filter, whenever they were in force.
    pub fn with_filter<'a>(&'a self, filter: &'a str) -> impl Iterator<Item = &'a Subscriber> {
        self.by_subject
            .owners(filter)
            .filter_map(|id| self.get(*id))
            .filter(move |it| it.subject == filter)
    }

    pub fn of(&self, connection: ConnectionId) -> impl Iterator<Item = &Subscriber> {
        self.ids_of(connection).filter_map(|id| self.get(id))
    }

    pub fn id_of(&self, connection: ConnectionId, sid: &Name) -> Option<SubscriberId> {
        self.by_sid.get(&(connection, sid.clone())).copied()
    }

    pub(super) fn ids_matching<'a>(
        &'a self,
        subject: &'a str,
    ) -> impl Iterator<Item = SubscriberId> {
        let candidates = self.by_subject.candidates(subject.as_bytes()).copied();
        candidates.filter(|id| self.get(*id).is_some_and(|it| it.takes(subject)))
    }

    pub(super) fn ids_of(&self, connection: ConnectionId) -> impl Iterator<Item = SubscriberId> {
        self.sids_of(connection, Name::default()).map(|(_, id)| id)
    }

    /// In order of sid, from `first` on.
    pub(super) fn sids_of(
        &self,
        connection: ConnectionId,
        first: Name,
    ) -> impl Iterator<Item = (&Name, SubscriberId)> {
        let from_first = self.by_sid.range((connection, first)..);
        from_first
            .take_while(move |((of, _), _)| *of == connection)
            .map(|((_, sid), id)| (sid, *id))
    }

    pub(super) fn get_mut(&mut self, id: SubscriberId) -> Option<&mut Subscriber> {
        self.entries.get_mut(&id).map(|(subscriber, _)| &mut **subscriber)
    }

    pub(super) fn add(&mut self, new: Subscriber, counters: &Counters) -> Option<SubscriberId> {
        // A connection's first subscription answers for keeping its client alive.
        let is_first = self.ids_of(new.client.connection).next().is_none();
        let weight = new.weight() + if is_first { new.client.weight() } else { 0 };
        while !self.lease.get_or_insert_with(|| counters.lease(&limits::SUBSCRIBERS)).take(weight) {
            let Some(oldest) = self.retired.pop_front() else {
                counters.evicted(&limits::SUBSCRIBERS);
                self.is_incomplete = true;
                return None;
            };
            self.remove(oldest);
        }
        self.last_id += 1;
        let id = self.last_id;
        self.by_sid.insert((new.client.connection, new.sid.clone()), id);
        filters(&new).for_each(|filter| self.by_subject.insert(filter, id));
        self.entries.insert(id, (Box::new(new), weight));
        Some(id)
    }

    /// False if it had ended before.
    pub(super) fn end(&mut self, id: SubscriberId, end: End) -> bool {
        let Some(open) = self.get_mut(id).filter(|it| it.end.is_none()) else { return false };
        open.end = Some(end);
        self.retire(id);
        true
    }

    /// Lets it be forgotten, in its turn.
    pub(super) fn retire(&mut self, id: SubscriberId) {
        self.retired.push_back(id);
        if self.retired.len() > MOST_ENDED
            && let Some(oldest) = self.retired.pop_front()
        {
            self.remove(oldest);
        }
    }

    /// A subscription whose SUB was not seen has received a subject, which its filter must take.
    pub(super) fn widen(&mut self, id: SubscriberId, subject: &str) {
        if let Some((inferred, _)) = self.entries.get_mut(&id)
            && !matches(inferred.subject.as_bytes(), subject.as_bytes())
        {
            self.by_subject.remove(&inferred.subject, &id);
            inferred.subject = narrowest_filter(&inferred.subject, subject);
            self.by_subject.insert(&inferred.subject, id);
        }
    }

    /// A connection's listed subscriptions whose sids are unknown. Their stand-ins sort first.
    pub(super) fn lacking_sids(
        &self,
        connection: ConnectionId,
    ) -> impl Iterator<Item = (SubscriberId, &Subscriber)> {
        let all = self.ids_of(connection).filter_map(|id| Some((id, self.get(id)?)));
        all.take_while(|(_, it)| it.lacks_sid()).take(MOST_WITHOUT_SID)
    }

    /// Gives a sid that has received a subject to the listed subscription that takes it. If several
    /// do, nothing can tell which got what, and they are dropped.
    pub(super) fn bind(
        &mut self,
        connection: ConnectionId,
        sid: &Name,
        subject: &str,
    ) -> Option<SubscriberId> {
        let taking = self.lacking_sids(connection).filter(|(_, it)| it.takes(subject));
        match Vec::from_iter(taking.map(|(id, _)| id))[..] {
            [id] => {
                let stand_in = std::mem::replace(&mut self.get_mut(id)?.sid, sid.clone());
                self.by_sid.remove(&(connection, stand_in));
                self.by_sid.insert((connection, sid.clone()), id);
                Some(id)
            }
            ref several => {
                several.iter().for_each(|id| drop(self.remove(*id)));
                None
            }
        }
    }

    /// A list that was saved later has subscriptions whose SUB is yet to come. This is one.
    pub(super) fn unlist(&mut self, seen: &Subscriber) {
        let connection = seen.client.connection;
        let is_listed = |id: &SubscriberId| self.get(*id).is_some_and(|it| it.listing.is_some());
        let by_subject =
            || self.lacking_sids(connection).find(|(_, it)| it.subject == seen.subject);
        let listed = self.id_of(connection, &seen.sid).filter(is_listed);
        if let Some(id) = listed.or_else(|| Some(by_subject()?.0)) {
            self.remove(id);
        }
    }

    /// Takes out those of some clients, oldest first.
    pub(super) fn extract(&mut self, whose: Whose<'_>) -> Vec<Subscriber> {
        let chosen = self.entries.iter().filter(|(_, (it, _))| whose.includes(&it.client));
        let ids = Vec::from_iter(chosen.map(|(id, _)| *id));
        ids.into_iter().filter_map(|id| self.remove(id)).collect()
    }

    fn remove(&mut self, id: SubscriberId) -> Option<Subscriber> {
        let (gone, weight) = self.entries.remove(&id)?;
        if self.id_of(gone.client.connection, &gone.sid) == Some(id) {
            self.by_sid.remove(&(gone.client.connection, gone.sid.clone()));
        }
        filters(&gone).for_each(|filter| self.by_subject.remove(filter, &id));
        self.lease.as_mut()?.give_back(weight);
        Some(*gone)
    }
}

fn filters(subscriber: &Subscriber) -> impl Iterator<Item = &str> {
    [subscriber.subject.as_str()].into_iter().chain(subscriber.parent())
}

/// The filter that takes both and as little else as it can.
fn narrowest_filter(one: &str, other: &str) -> Name {
    let (mut one, mut other) = (one.split('.').peekable(), other.split('.').peekable());
    let mut tokens = Vec::new();
    while let (Some(a), Some(b)) = (one.next(), other.next()) {
        if a == ">" || b == ">" || one.peek().is_some() != other.peek().is_some() {
            tokens.push(">");
            break;
        }
        tokens.push(if a == b { a } else { "*" });
    }
    tokens.join(".").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inferred_filter_is_no_wider_than_it_must_be() {
        assert_eq!(narrowest_filter("a.b.c", "a.x.c"), "a.*.c");
        assert_eq!(narrowest_filter("a.b", "a.b.c"), "a.>");
        assert_eq!(narrowest_filter("a.b.>", "a.x.c.d"), "a.*.>");
    }
}
