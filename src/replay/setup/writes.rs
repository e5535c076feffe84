//! What the answers to publishes give away of streams and their contents.

use ahash::{AHashMap, AHashSet};
use bytes::Bytes;

use super::assets::{Assets, Mention};
use super::stream::Stream;
use super::subjects::{example_of, takes};
use super::task::{AccountId, BEFOREHAND};
use crate::catalog::code::WRONG_LAST_SEQUENCE;
use crate::replay::script::{Answer, Message, NO_RESPONDERS};
use crate::time::Time;
use crate::wire::jetstream::header;
use crate::wire::jetstream::reply::PubAck;

#[derive(Default)]
pub struct Writes<'a> {
    /// Publishes that no stream confirmed: by subject, how many there were of each body.
    unconfirmed: AHashMap<(AccountId, &'a str), AHashMap<&'a Bytes, usize>>,
    /// Publishes that got a 503, which shows that no stream took their subject then.
    pub unserved: Vec<(AccountId, &'a str, Time)>,
    /// The messages of each atomic batch that no stream has answered yet.
    open: AHashMap<(AccountId, &'a str), Vec<(Time, &'a Message)>>,
    /// Messages of batches that got the empty reply, which names no stream.
    staged: Vec<(AccountId, &'a Message)>,
    /// The stream that answered each batch in the end.
    committed: AHashMap<(AccountId, &'a str), usize>,
}

impl<'a> Writes<'a> {
    pub fn add(
        &mut self,
        assets: &mut Assets,
        account: AccountId,
        at: Time,
        message: &'a Message,
        answers: impl Iterator<Item = Answer>,
    ) {
        let batch = message.header(header::BATCH_ID).map(|id| (account, id));
        let mut is_confirmed = false;
        for answer in answers {
            if let Some(stream) = answer.stream() {
                let index = assets.stream_index(Mention { account, stream, consumer: "", at });
                let mut unit = batch.and_then(|batch| self.open.remove(&batch)).unwrap_or_default();
                unit.push((at, message));
                self.committed.extend(batch.map(|batch| (batch, index)));
                answered(&mut assets.streams[index], &unit, &answer);
                is_confirmed = true;
            } else if answer.refusal().is_some_and(|refusal| refusal.code == NO_RESPONDERS) {
                self.unserved.push((account, &message.subject, at));
                is_confirmed = true;
            } else if batch.is_some() {
                self.staged.push((account, message));
            }
        }
        if !is_confirmed {
            let bodies = self.unconfirmed.entry((account, &message.subject)).or_default();
            *bodies.entry(&message.body).or_default() += 1;
            if let Some(batch) = batch {
                self.open.entry(batch).or_default().push((at, message));
            }
        }
    }

    /// Whether a client in sight published a delivered message without getting an ack. Each
    /// publish explains one message.
    pub fn explains(&mut self, account: AccountId, delivery: &'a Message) -> bool {
        let bodies = self.unconfirmed.get_mut(&(account, &*delivery.subject));
        let unclaimed = bodies.and_then(|bodies| match delivery.header(header::MSG_SIZE) {
            // The consumer delivers only headers.
            Some(_) => bodies.values_mut().find(|count| **count > 0),
            None => bodies.get_mut(&delivery.body).filter(|count| **count > 0),
        });
        unclaimed.map(|count| *count -= 1).is_some()
    }

    /// Whether publishes without an ack may account for all that the server counted in a stream.
    pub fn may_have_filled(&self, stream: &Stream) -> bool {
        let (account, filters) = (stream.asset.account, stream.filters());
        let is_open =
            |(own, subject): &(AccountId, &str)| *own == account && takes(&filters, subject);
        self.unconfirmed.keys().any(is_open)
    }

    /// A staged message went to the stream that answered its commit, or else to one with no name.
    pub fn place_staged(&self, assets: &mut Assets) {
        let known =
            Vec::from_iter(assets.streams.iter().map(|it| (it.asset.account, it.filters())));
        for &(account, message) in &self.staged {
            let taker = known
                .iter()
                .position(|(own, filters)| *own == account && takes(filters, &message.subject));
            let committed =
                || self.committed.get(&(account, message.header(header::BATCH_ID)?)).copied();
            let unnamed = Mention { account, stream: "UNSEEN", consumer: "", at: BEFOREHAND };
            let index = taker.or_else(committed).unwrap_or_else(|| assets.stream_index(unnamed));
            assets.streams[index].answered(message, None);
        }
    }
}

/// `unit` is one publish, or a whole batch.
fn answered(stream: &mut Stream, unit: &[(Time, &Message)], answer: &Answer) {
    let Some(&(at, last)) = unit.last() else { return };
    stream.answered(last, answer.refusal());
    match answer {
        Answer::Stored(PubAck { duplicate: true, seq, .. }) => {
            let mut original = Message { reply: None, ..last.clone() };
            original
                .edit_headers(|name, id| (name == header::MSG_ID.as_bytes()).then(|| id.into()));
            stream.contents.held(*seq, original, at);
        }
        Answer::Stored(PubAck { seq, count, .. }) => {
            let first = seq.saturating_sub(count.unwrap_or(1).saturating_sub(1));
            stream.contents.was_published(first..=*seq, last, at);
            checks(unit).for_each(|(at, subject, expected)| stream.held(expected, subject, at));
        }
        Answer::Refused(refusal) if refusal.code == WRONG_LAST_SEQUENCE => {
            let Some(actual) = refusal.number() else { return };
            if let Some((at, subject, _)) = checks(unit).find(|(.., expected)| *expected != actual)
            {
                stream.held(actual, subject, at);
            }
        }
        // The batch got past its checks, or failed before them.
        _ if unit.len() > 1 && stream.asset.is_presupposed() => {
            checks(unit).for_each(|(at, subject, expected)| stream.held(expected, subject, at));
        }
        _ => {}
    }
}

/// What the messages expect to be the last sequence, with a subject that such a message may have.
/// Those that look at what the batch itself has written are left out.
fn checks(unit: &[(Time, &Message)]) -> impl Iterator<Item = (Time, String, u64)> {
    let mut written = AHashSet::new();
    unit.iter().filter_map(move |(at, message)| {
        let subject = message
            .header(header::CHECKED_SUBJECT)
            .map_or_else(|| message.subject.clone(), example_of);
        let whole = message.header(header::EXPECTED_LAST_SEQUENCE).filter(|_| written.is_empty());
        let own = message
            .header(header::EXPECTED_SUBJECT_SEQUENCE)
            .filter(|_| !written.contains(&subject));
        written.insert(&message.subject);
        Some((*at, subject, own.or(whole)?.parse().ok()?))
    })
}
