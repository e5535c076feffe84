//! One connection's count of messages by subject, since it last told its account.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::time::Duration;

use ahash::AHashMap;

use crate::memory::{Lease, limits};
use crate::time::Time;
use crate::track::base::counters::Counters;
use crate::track::base::inbox::fingerprint;
use crate::track::latency::pattern::pattern_tokens;
use crate::wire::subject::{matches, tokens};

/// The longest that a connection keeps a count to itself.
pub const FLUSH_INTERVAL: Duration = Duration::from_millis(500);

/// Past so many runs, a new subject is counted under its pattern, then under its first token, and
/// then under `>`.
const EXACT: usize = 32;
const BY_PATTERN: usize = 256;
const BY_ROOT: usize = 320;
/// A longer one is always counted under its pattern.
pub const LONGEST_SUBJECT: usize = 256;
/// With more sealed runs than this, the next ones may span a change of subscriptions.
const MOST_SEALED: usize = 64;
/// So many patterns are tried on a subject, which is much cheaper than finding its own.
const MOST_TRIED: usize = 4;
/// An idle connection keeps room for this many.
const KEPT_WHEN_IDLE: usize = 4;

/// Messages with one subject and one owner, which is a sid, a stream, a reply subject or nothing.
pub struct Run<'a> {
    pub owner: &'a [u8],
    pub subject: &'a [u8],
    /// The subject is a pattern that stands for several.
    pub is_folded: bool,
    pub count: u64,
    pub first: Time,
    pub last: Time,
}

#[derive(Default)]
pub struct Tally(Option<Box<Runs>>);

struct Runs {
    entries: Vec<Entry>,
    /// The entry that was counted last, if it is still open.
    latest: usize,
    /// Each entry's owner and subject, end to end.
    text: Vec<u8>,
    /// The entries that are still open, by a hash of owner and subject.
    open: AHashMap<u64, usize>,
    /// The latest of those that are patterns with ids.
    with_ids: [usize; MOST_TRIED],
    lease: Lease,
}

struct Entry {
    owner: Range<usize>,
    owner_tag: u64,
    subject: Range<usize>,
    /// From the first `*` of a pattern to the last.
    ids: Range<usize>,
    is_folded: bool,
    count: u64,
    first: Time,
    last: Time,
}

impl Tally {
    /// Counts a message. False means that it continues a run, so the tally was not empty.
    #[inline(always)]
    pub fn count(&mut self, now: Time, owner: &[u8], subject: &[u8], counters: &Counters) -> bool {
        if let Some(runs) = self.0.as_deref_mut()
            && let Some(latest) = runs.entries.get_mut(runs.latest)
            && latest.owner_tag == tag(owner)
            && runs.text.get(latest.subject.clone()).is_some_and(|it| is_same(it, subject))
        {
            latest.count += 1;
            latest.last = now;
            return false;
        }
        self.count_another(now, owner, subject, counters);
        true
    }

    #[inline(never)]
    fn count_another(&mut self, now: Time, owner: &[u8], subject: &[u8], counters: &Counters) {
        let runs = self.0.get_or_insert_with(|| Box::new(Runs::new(counters)));
        runs.latest = runs.find(now, owner, subject).unwrap_or(usize::MAX);
        match runs.entries.get_mut(runs.latest) {
            Some(entry) => (entry.count, entry.last) = (entry.count + 1, now),
            None => counters.evicted(&limits::SUBJECT_COUNTS),
        }
    }

    /// Later messages begin new runs, so that each run lies on one side of this moment.
    pub fn seal(&mut self) {
        if let Some(runs) = self.0.as_mut().filter(|it| it.entries.len() < MOST_SEALED) {
            runs.close_all();
        }
    }

    /// Hands over the runs, oldest first. True if it keeps room that the next call may free.
    pub fn drain(&mut self, each: impl FnMut(Run<'_>)) -> bool {
        let Some(runs) = &mut self.0 else { return false };
        let is_roomy = runs.entries.capacity() > KEPT_WHEN_IDLE;
        if is_roomy && runs.entries.is_empty() {
            self.0 = None;
            return false;
        }
        runs.entries.iter().map(|entry| runs.read(entry)).for_each(each);
        runs.lease.give_back(runs.entries.len() * Runs::WEIGHT + runs.text.len());
        runs.entries.clear();
        runs.text.clear();
        runs.close_all();
        is_roomy
    }
}

impl Runs {
    const WEIGHT: usize = 2 * size_of::<(Entry, u64, usize)>();

    fn new(counters: &Counters) -> Self {
        Self {
            entries: Vec::new(),
            latest: usize::MAX,
            text: Vec::new(),
            open: AHashMap::new(),
            with_ids: [usize::MAX; MOST_TRIED],
            lease: counters.lease(&limits::SUBJECT_COUNTS),
        }
    }

    fn close_all(&mut self) {
        self.open.clear();
        (self.latest, self.with_ids) = (usize::MAX, [usize::MAX; MOST_TRIED]);
    }

    fn read(&self, entry: &Entry) -> Run<'_> {
        let text = |range: &Range<usize>| self.text.get(range.clone()).unwrap_or_default();
        let Entry { is_folded, count, first, last, .. } = *entry;
        let (owner, subject) = (text(&entry.owner), text(&entry.subject));
        Run { owner, subject, is_folded, count, first, last }
    }

    /// The entry under which a message is counted, which may be new.
    fn find(&mut self, now: Time, owner: &[u8], subject: &[u8]) -> Option<usize> {
        let owner_tag = tag(owner);
        for index in self.with_ids {
            let Some(entry) = self.entries.get(index) else { break };
            if entry.owner_tag == owner_tag
                && has_ids_of(self.text.get(entry.subject.clone())?, &entry.ids, subject)
            {
                return Some(index);
            }
        }
        if let Some(known) = self.open.get(&self.key(owner, subject)) {
            return Some(*known);
        }
        let start = self.text.len();
        if self.open.len() < EXACT && subject.len() <= LONGEST_SUBJECT {
            self.text.extend_from_slice(subject);
            return self.entry_for(now, owner, start, subject, true);
        }
        let root = tokens(subject).take(1).flat_map(pattern_tokens).chain([&b">"[..]]);
        self.entry_of(now, owner, pattern_tokens(subject), subject, BY_PATTERN)
            .or_else(|| self.entry_of(now, owner, root, subject, BY_ROOT))
            .or_else(|| self.entry_of(now, owner, tokens(b">"), subject, usize::MAX))
    }

    /// The entry of a pattern. It is made only while there are fewer than `most`.
    fn entry_of<'a>(
        &mut self,
        now: Time,
        owner: &[u8],
        pattern: impl Iterator<Item = &'a [u8]>,
        subject: &[u8],
        most: usize,
    ) -> Option<usize> {
        let start = self.text.len();
        for token in pattern {
            self.text.extend_from_slice(token);
            self.text.push(b'.');
        }
        self.text.pop();
        self.entry_for(now, owner, start, subject, self.open.len() < most)
    }

    /// The entry of what the text holds from `start`, which stays there only if the entry is new.
    fn entry_for(
        &mut self,
        now: Time,
        owner: &[u8],
        start: usize,
        subject: &[u8],
        may_be_new: bool,
    ) -> Option<usize> {
        let (end, written) = (self.text.len(), self.text.get(start..)?);
        let (key, is_folded) = (self.key(owner, written), written != subject);
        let known = self.open.get(&key).copied();
        let weight = Self::WEIGHT + written.len() + owner.len();
        if known.is_some() || !may_be_new || !self.lease.take(weight) {
            self.text.truncate(start);
            return known;
        }
        let mut stars =
            written.iter().enumerate().filter(|(_, byte)| **byte == b'*').map(|(at, _)| at);
        let ids = stars.next().map_or(0..0, |first| first..stars.next_back().unwrap_or(first) + 1);
        self.text.extend_from_slice(owner);
        let (owner_tag, owner, subject) = (tag(owner), end..self.text.len(), start..end);
        // A pattern that begins with an id would take in too much.
        if is_folded && ids.start > 0 {
            self.with_ids.rotate_right(1);
            self.with_ids[0] = self.entries.len();
        }
        self.open.insert(key, self.entries.len());
        self.entries.push(Entry {
            owner,
            owner_tag,
            subject,
            ids,
            is_folded,
            count: 0,
            first: now,
            last: now,
        });
        Some(self.entries.len() - 1)
    }

    fn key(&self, owner: &[u8], subject: &[u8]) -> u64 {
        let mut hasher = self.open.hasher().build_hasher();
        hasher.write_u64(tag(owner));
        hasher.write(subject);
        hasher.finish()
    }
}

/// Tells owners apart. A sid is a few digits, which are their own tag.
#[inline(always)]
fn tag(owner: &[u8]) -> u64 {
    match *owner {
        [] => 0,
        [only] => 0x100 | u64::from(only),
        _ if owner.len() < 8 => owner.iter().fold(1, |tag, byte| tag << 8 | u64::from(*byte)),
        _ => fingerprint(owner),
    }
}

/// `==`, without a call for subjects of the usual lengths.
#[inline(always)]
fn is_same(one: &[u8], other: &[u8]) -> bool {
    fn have_same_ends<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        one.first_chunk::<N>() == other.first_chunk() && one.last_chunk::<N>() == other.last_chunk()
    }
    match one.len() {
        length if length != other.len() => false,
        16..=32 => have_same_ends::<16>(one, other),
        8..16 => have_same_ends::<8>(one, other),
        4..8 => have_same_ends::<4>(one, other),
        _ => one == other,
    }
}

/// Whether a subject differs from a pattern only where that has `*`.
#[inline]
fn has_ids_of(pattern: &[u8], ids: &Range<usize>, subject: &[u8]) -> bool {
    let fits = || {
        let (start, wild, end) =
            (pattern.get(..ids.start)?, pattern.get(ids.clone())?, pattern.get(ids.end..)?);
        let (given_start, rest) = subject.split_at_checked(start.len())?;
        let (rest, given_end) = rest.split_at_checked(rest.len().checked_sub(end.len())?)?;
        Some(
            is_same(start, given_start)
                && is_same(end, given_end)
                && match wild {
                    b"*" => !rest.contains(&b'.'),
                    _ => matches(wild, rest),
                },
        )
    };
    fits() == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drained(tally: &mut Tally) -> Vec<(String, u64)> {
        let mut runs = Vec::new();
        tally.drain(|run| runs.push((String::from_utf8_lossy(run.subject).into(), run.count)));
        runs
    }

    fn tally_of(subjects: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Tally {
        let (mut tally, counters) = (Tally::default(), Counters::default());
        for subject in subjects {
            tally.count(Time::MIN, b"1", subject.as_ref(), &counters);
        }
        tally
    }

    #[test]
    fn a_run_outlasts_other_subjects_but_not_a_seal() {
        let mut tally = tally_of(["a", "a", "b", "a"]);
        tally.seal();
        tally.count(Time::MIN, b"1", b"a", &Counters::default());
        assert_eq!(drained(&mut tally), [("a".into(), 3), ("b".into(), 1), ("a".into(), 1)]);
    }

    #[test]
    fn ids_are_counted_under_their_pattern() {
        let runs = drained(&mut tally_of((0..1000).map(|n| format!("user.{n}.seen"))));
        assert_eq!(runs[EXACT..], [("user.*.seen".into(), 1000 - EXACT as u64)]);
    }

    #[test]
    fn subjects_that_differ_in_any_one_byte_are_told_apart() {
        for length in 1..40 {
            for position in 0..length {
                let mut other = vec![b'a'; length];
                other[position] = b'b';
                assert!(is_same(&other, &other) && !is_same(&other, &vec![b'a'; length]));
            }
        }
        assert!(has_ids_of(b"a.*.c", &(2..3), b"a.17.c"));
        assert!(
            !has_ids_of(b"a.*.c", &(2..3), b"a.17.cd") && !has_ids_of(b"a.*", &(2..3), b"a.1.c")
        );
    }

    #[test]
    fn no_message_goes_uncounted_and_an_idle_tally_lets_go() {
        let word = |n: u32| n.to_string().bytes().map(|it| char::from(it + 49)).collect::<String>();
        let mut tally = tally_of((0..20_000).map(|n| format!("{}.{}", word(n / 100), word(n))));
        let runs = drained(&mut tally);
        assert_eq!(runs.len(), BY_ROOT + 1);
        assert_eq!(runs.iter().map(|(_, count)| count).sum::<u64>(), 20_000);
        drained(&mut tally);
        assert!(tally.0.is_none());
    }
}
