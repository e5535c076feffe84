//! The messages that a consumer has delivered and that are not yet settled.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::model::job::Job;
use crate::time::Time;

/// How many messages may be moved to make room for one.
const LONGEST_SHIFT: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct PendingAck {
    pub sequence: u64,
    /// The earliest delivery that is still unanswered, to any holder that has not left.
    pub first: Time,
    /// The earliest delivery to this holder that is still unanswered.
    pub since: Time,
    /// The latest delivery.
    pub delivered: Time,
    /// The latest delivery or `+WPI`, from which the server counts.
    pub timer: Time,
    pub count: u32,
    pub holder: u32,
    /// The latest delivery's place in the holder's line. It wraps.
    pub place: u32,
    /// From `first` to the latest `+WPI`, which a copy makes `timer` forget.
    pub progress_ms: u32,
    /// Deliveries in a row that are known to have drawn no verb.
    pub unanswered: u16,
    /// NAKs without a delay.
    pub naks: u16,
    pub state: AckState,
    pub role: CopyRole,
}

impl PendingAck {
    /// How long it has gone without an ack or a `+WPI`, however many copies came meanwhile.
    #[inline]
    pub fn silence(&self, now: Time) -> Duration {
        match self.timer > self.delivered {
            true => now - self.timer,
            false => now - (self.first + Duration::from_millis(self.progress_ms.into())),
        }
    }

    /// Its latest delivery, as yet unanswered.
    #[inline]
    pub fn job(&self) -> Job {
        Job {
            sequence: self.sequence,
            arrived: self.delivered,
            answered: Time::MAX,
            place: self.place,
            count: Job::count_of(self.count.into()),
            is_extended: self.timer > self.delivered,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckState {
    Waiting,
    Refused,
    /// NAKed with a delay.
    Postponed,
    Settled,
}

/// Whether its copies are accounted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyRole {
    No,
    /// As one of the other messages in an episode.
    Counted,
    /// As the subject of an inquiry, which this holder has or had.
    Followed,
}

/// Sorted by sequence. Messages mostly come and go in order, at the two ends. One that is settled
/// out of turn stays in place until those outnumber the rest, so nothing is shifted per ack.
#[derive(Default)]
pub struct PendingAcks {
    messages: VecDeque<PendingAck>,
    /// Those whose place was far from both ends, such as copies of messages from before the capture.
    stragglers: BTreeMap<u64, PendingAck>,
    /// Among `messages`.
    unsettled: usize,
    /// The first and the last sequence between which a message has left only by being acked.
    tracked: Option<(u64, u64)>,
}

impl PendingAcks {
    pub fn len(&self) -> usize {
        self.unsettled + self.stragglers.len()
    }

    pub fn weight(&self) -> usize {
        (self.messages.capacity() + 2 * self.stragglers.len()) * size_of::<PendingAck>()
    }

    #[inline]
    fn position(&self, sequence: u64) -> Result<usize, usize> {
        match (self.messages.front(), self.messages.back()) {
            (Some(first), _) if first.sequence == sequence => Ok(0),
            (_, Some(last)) if last.sequence >= sequence => {
                self.messages.binary_search_by_key(&sequence, |held| held.sequence)
            }
            _ => Err(self.messages.len()),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, sequence: u64) -> Option<&mut PendingAck> {
        let Ok(at) = self.position(sequence) else { return self.stragglers.get_mut(&sequence) };
        self.messages.get_mut(at).filter(|held| held.state != AckState::Settled)
    }

    /// Returns the unsettled entry that it replaces.
    #[inline]
    pub fn insert(&mut self, held: PendingAck) -> Option<PendingAck> {
        let replaced = match self.position(held.sequence) {
            Ok(at) => self.messages.get_mut(at).map(|old| std::mem::replace(old, held)),
            Err(at)
                if at.min(self.messages.len() - at) > LONGEST_SHIFT
                    || self.stragglers.contains_key(&held.sequence) =>
            {
                return self.stragglers.insert(held.sequence, held);
            }
            Err(at) if at == self.messages.len() => {
                self.messages.push_back(held);
                None
            }
            Err(at) => {
                self.messages.insert(at, held);
                None
            }
        };
        let replaced = replaced.filter(|old| old.state != AckState::Settled);
        self.unsettled += usize::from(replaced.is_none());
        replaced
    }

    #[inline]
    pub fn remove(&mut self, sequence: u64) -> Option<PendingAck> {
        let Ok(at) = self.position(sequence) else { return self.stragglers.remove(&sequence) };
        let entry = self.messages.get_mut(at).filter(|held| held.state != AckState::Settled)?;
        let held = *entry;
        entry.state = AckState::Settled;
        self.unsettled -= 1;
        while self.messages.front().is_some_and(|held| held.state == AckState::Settled) {
            self.messages.pop_front();
        }
        if self.messages.len() > 2 * self.unsettled + 16 {
            self.messages.retain(|held| held.state != AckState::Settled);
        }
        Some(held)
    }

    /// A message was delivered for the first time.
    #[inline]
    pub fn track(&mut self, sequence: u64) {
        let (_, last) = self.tracked.get_or_insert((sequence, sequence));
        *last = sequence.max(*last);
    }

    /// A message has left without an ack, so the absence of those up to it proves nothing.
    pub fn untrack(&mut self, sequence: u64) {
        if let Some((first, _)) = &mut self.tracked {
            *first = sequence.saturating_add(1).max(*first);
        }
    }

    /// For a message that is not pending: whether that is because it was acked.
    pub fn was_acked(&self, sequence: u64) -> bool {
        self.tracked.is_some_and(|(first, last)| (first..=last).contains(&sequence))
    }

    pub fn oldest(&self) -> Option<&PendingAck> {
        self.iter().next()
    }

    /// In order of sequence.
    pub fn iter(&self) -> impl Iterator<Item = &PendingAck> {
        let mut messages =
            self.messages.iter().filter(|held| held.state != AckState::Settled).peekable();
        let mut stragglers = self.stragglers.values().peekable();
        std::iter::from_fn(move || {
            let is_next =
                |it: &&PendingAck| messages.peek().is_none_or(|held| it.sequence < held.sequence);
            stragglers.next_if(is_next).or_else(|| messages.next())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn held(sequence: u64) -> PendingAck {
        let at = Time::default();
        PendingAck {
            sequence,
            first: at,
            since: at,
            delivered: at,
            timer: at,
            count: 1,
            holder: 0,
            place: 0,
            progress_ms: 0,
            unanswered: 1,
            naks: 0,
            state: AckState::Waiting,
            role: CopyRole::No,
        }
    }

    #[test]
    fn messages_that_come_and_go_in_any_order_stay_sorted() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut pending, mut model) = (PendingAcks::default(), BTreeSet::new());
        for _ in 0..5000 {
            let sequence = rng.u64(..1000);
            assert_eq!(pending.get_mut(sequence).is_some(), model.contains(&sequence));
            match rng.u8(..3) {
                0 => assert_eq!(pending.remove(sequence).is_some(), model.remove(&sequence)),
                _ => assert_eq!(pending.insert(held(sequence)).is_none(), model.insert(sequence)),
            }
            assert_eq!(pending.len(), model.len());
            assert_eq!(pending.oldest().map(|held| &held.sequence), model.first());
        }
        assert!(pending.iter().map(|held| held.sequence).eq(model));
        assert!(!pending.stragglers.is_empty());
    }
}
