//! Who is in a folded line.

use ahash::AHashMap;

use super::scope::{Keys, Scope};
use crate::analyzer::{Diagnosis, Finding};
use crate::memory::{Lease, Memory, limits};
use crate::report::line::Member;
use crate::track::base::login::shortened;
use crate::wire::secret::masked;

/// So many connections without a name, from one host and on one object, are listed one by one.
const CONNECTIONS_PER_PAIR: usize = 32;
const OVERHEAD: usize = 2 * (size_of::<Member>() + size_of::<(u64, usize, u64, Pair)>());

/// A pair's first member counts against one cap, and its further ones against another of the same
/// size, so that one client with thousands of subjects cannot keep the next one out.
pub struct Members {
    list: Vec<Member>,
    /// Places in the list, by [`Keys::member`].
    places: AHashMap<u64, usize>,
    pairs: AHashMap<u64, Pair>,
    unlisted: u64,
    lease: Lease,
}

#[derive(Clone, Copy, Default)]
struct Pair {
    /// The place of its latest member, which takes in those that find no room.
    last: usize,
    connections: usize,
}

impl Members {
    pub fn new(memory: &Memory) -> Self {
        Self {
            list: Vec::new(),
            places: AHashMap::new(),
            pairs: AHashMap::new(),
            unlisted: 0,
            lease: memory.lease(&limits::FOLDED_MEMBERS),
        }
    }

    pub fn add(&mut self, Diagnosis { finding, count, .. }: &Diagnosis, keys: Keys) {
        let place = self.places.get(&keys.member).copied();
        let place = place.or_else(|| self.insert(finding, keys));
        match place.or_else(|| Some(self.pairs.get(&keys.pair)?.last)) {
            Some(place) => take_in(&mut self.list[place], finding, *count),
            None => self.unlisted += count,
        }
    }

    /// The members, and the number of findings that are in none.
    pub fn list(&self) -> (Vec<Member>, u64) {
        (self.list.clone(), self.unlisted)
    }

    fn insert(&mut self, finding: &Finding, keys: Keys) -> Option<usize> {
        let known = self.pairs.get(&keys.pair).copied();
        let taken = known.map_or(self.pairs.len(), |_| self.list.len() - self.pairs.len());
        let last = known.and_then(|pair| self.list[pair.last].client.as_ref());
        let is_other_connection = keys.connection.is_some()
            && last.map(|it| it.connection) != finding.client.as_ref().map(|it| it.connection);
        let connections = known.unwrap_or_default().connections + usize::from(is_other_connection);
        if taken >= limits::FOLDED_MEMBERS.capacity || connections > CONNECTIONS_PER_PAIR {
            return None;
        }
        let member = member_of(finding);
        if !self.lease.take(weight(&member)) {
            return None;
        }
        let last = self.list.len();
        self.list.push(member);
        self.places.insert(keys.member, last);
        self.pairs.insert(keys.pair, Pair { last, connections });
        Some(last)
    }
}

/// A name loses its secrets before it is cut, since half a secret is not recognised.
fn shown(name: &str) -> String {
    shortened(&masked(name))
}

fn member_of(finding: &Finding) -> Member {
    let Scope { stream, consumer, subject, client, responder } = Scope::of(finding);
    let has_no_name = client.is_none() && stream.or(consumer).or(subject).is_none();
    Member {
        account: client.and_then(|client| client.account.clone()),
        account_name: client.and_then(|client| client.account_name.clone()),
        stream: stream.map(shown),
        consumer: consumer.map(shown),
        subject: subject.map(shown),
        object: finding.object.as_deref().filter(|_| has_no_name).map(shown),
        client: finding.client.clone(),
        responder: responder.map(shown),
        several_connections: false,
        count: 0,
    }
}

/// A member keeps only the names that all of its findings have.
fn take_in(member: &mut Member, finding: &Finding, count: u64) {
    let Scope { stream, consumer, subject, client, .. } = Scope::of(finding);
    for (kept, name) in [
        (&mut member.stream, stream),
        (&mut member.consumer, consumer),
        (&mut member.subject, subject),
    ] {
        kept.take_if(|kept| name.is_none_or(|name| name != kept && shown(name) != *kept));
    }
    member.several_connections |=
        member.client.as_ref().map(|it| it.connection) != client.map(|it| it.connection);
    member.count += count;
}

fn weight(member: &Member) -> usize {
    let Member { account, stream, consumer, subject, object, client, responder, .. } = member;
    let names = [account, stream, consumer, subject, object, responder].into_iter().flatten();
    OVERHEAD + names.map(String::len).sum::<usize>() + client.as_ref().map_or(0, |it| it.weight())
}
