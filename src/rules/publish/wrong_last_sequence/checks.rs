//! Works out which of the checks in a publish or a batch is the one that failed.

use std::collections::HashSet;

use crate::rules::finding::Finding;
use crate::rules::publish::batch_findings;
use crate::rules::publish::batch_findings::{batch_figure, frame_facts};
use crate::rules::publish::refused::Refused;
use crate::track::account::state::Account;
use crate::track::base::ids::{Realm, StreamId};
use crate::track::writes::batch::Clash;
use crate::track::writes::history::{StoredMessage, StreamHistory};
use crate::track::writes::write::{Expected, Write};
use crate::wire::jetstream::info::StreamSettings;
use crate::wire::subject::matches;

/// The checks of a batch share this many looks at the stream's latest writes.
const MOST_COMPARED: usize = 32 * 1024;

/// One `Nats-Expected-*` sequence header.
#[derive(Clone, Copy)]
pub struct Check<'a> {
    pub frame: usize,
    pub write: &'a Write,
    /// The subject or wildcard that it tests; `None` for the whole stream.
    pub subject: Option<&'a str>,
    pub expected: Expected,
}

/// A refused publish, beside what is known of its stream.
pub struct Checks<'a> {
    pub refused: &'a Refused,
    pub history: Option<&'a StreamHistory>,
    pub config: Option<&'a StreamSettings>,
    account: &'a Account,
}

/// The messages that were refused together.
pub fn writes(refused: &Refused) -> &[Write] {
    refused
        .publish
        .batch
        .as_ref()
        .map_or(std::slice::from_ref(&refused.publish.write), |batch| &batch.frames)
}

/// `message 2 of batch tx-1`, or `a publish to orders.1`.
pub fn which(refused: &Refused, frame: usize, write: &Write) -> String {
    match (&refused.publish.batch, &refused.publish.fast) {
        (Some(batch), _) => batch_findings::message(batch, frame),
        (None, Some(fast)) => format!("message {} of fast-ingest batch {}", fast.sequence, fast.id),
        (None, None) => format!("a publish to {}", write.subject),
    }
}

impl<'a> Checks<'a> {
    pub fn new(refused: &'a Refused, account: &'a Account) -> Self {
        let stream = refused.refusal.stream.as_ref();
        Self {
            refused,
            history: stream.and_then(|stream| account.streams.history(stream)),
            config: stream
                .and_then(|stream| account.configs.stream(stream))
                .map(|known| &*known.info.config),
            account,
        }
    }

    /// In the server's order, up to the first that no number could pass: it would have gone no further.
    pub fn reached(&self) -> impl Iterator<Item = Check<'a>> + use<'a> {
        let batch = self.refused.publish.batch.as_ref();
        let stop = batch.and_then(|batch| {
            batch.first_conflict(&[Clash::LastSequenceNotFirst, Clash::SubjectWrittenEarlier])
        });
        (writes(self.refused).iter().enumerate())
            .filter(|(_, write)| !write.is_end_of_batch())
            .flat_map(|(frame, write)| {
                let of_stream = write.last_sequence.map(|expected| Check {
                    frame,
                    write,
                    subject: None,
                    expected,
                });
                let subject = write.tested_subject().map(|subject| subject.as_str());
                [
                    of_stream,
                    write.subject_sequence.map(|expected| Check {
                        frame,
                        write,
                        subject,
                        expected,
                    }),
                ]
            })
            .flatten()
            .take_while(move |check| {
                stop.is_none_or(|stop| {
                    check.frame < stop.frame || check.frame == stop.frame && check.subject.is_none()
                })
            })
    }

    /// The checks that could have drawn "wrong last sequence: `actual`". Of those that test
    /// the same subject only the first could, since the server would have stopped there.
    pub fn fitting(&self, actual: u64) -> impl Iterator<Item = Check<'a>> + use<'a> {
        let mut tested = HashSet::new();
        self.reached()
            .filter(move |check| check.expected != Some(actual))
            .filter(move |check| check.subject.is_none_or(|subject| tested.insert(subject)))
    }

    /// The fitting checks, narrowed down by the acks that were seen.
    pub fn suspects(&self, actual: u64) -> Vec<Check<'a>> {
        let mut suspects: Vec<_> = self.fitting(actual).collect();
        let signs: [&dyn Fn(&Check<'_>) -> bool; 2] =
            [&|check| self.could_be_at(check, actual), &|check| !self.looks_right(check)];
        for fits in signs {
            if suspects.len() > 1 && suspects.iter().any(fits) {
                suspects.retain(fits);
            }
        }
        let is_stale = |check: &Check<'a>| {
            self.newest_before(check) == Some(actual)
                && check.expected.is_some_and(|expected| expected < actual)
        };
        if suspects.len() > 1
            && suspects.first().is_some_and(is_stale)
            && !self.has_misplaced_check()
        {
            suspects.truncate(1);
        }
        suspects
    }

    /// The acknowledged writes that a check would have met, newest first.
    pub fn met_by(&self, check: &Check<'a>) -> impl Iterator<Item = &'a StoredMessage> + use<'a> {
        let filter = check.subject.unwrap_or(">");
        let depth = MOST_COMPARED / writes(self.refused).len().max(1);
        self.history.into_iter().flat_map(move |history| history.matching(filter, depth))
    }

    fn has_misplaced_check(&self) -> bool {
        let batch = self.refused.publish.batch.as_ref();
        batch.is_some_and(|batch| batch.first_conflict(&[Clash::LastSequenceNotFirst]).is_some())
    }

    /// The write at a sequence, if it was seen.
    pub fn stored_at(&self, sequence: u64) -> Option<&'a StoredMessage> {
        self.history?.at(sequence)
    }

    fn newest_before(&self, check: &Check<'a>) -> Option<u64> {
        self.met_by(check).find(|write| write.acked <= check.write.sent).map(|write| write.sequence)
    }

    fn could_be_at(&self, check: &Check<'_>, actual: u64) -> bool {
        let stored = self.stored_at(actual);
        let is_its_subject = check
            .subject
            .zip(stored)
            .is_none_or(|(filter, stored)| matches(filter.as_bytes(), stored.subject.as_bytes()));
        is_its_subject && self.newest_before(check).is_none_or(|newest| newest <= actual)
    }

    fn looks_right(&self, check: &Check<'_>) -> bool {
        let is_misplaced =
            check.subject.is_none() && check.write.batch_sequence.is_some_and(|number| number > 1);
        let newest = self.met_by(check).find(|write| write.sent <= self.refused.publish.write.sent);
        !is_misplaced && newest.is_some_and(|newest| Some(newest.sequence) == check.expected)
    }

    /// The bucket and key, if the check is a KV library's.
    pub fn kv_key(&self, check: &Check<'a>) -> Option<(&'a str, &'a str)> {
        check.subject.filter(|_| check.write.checked_subject.is_none())?;
        // Through a domain or an import, the subject follows an API prefix.
        let (prefix, bucket_and_key) = check.write.subject.split_once("$KV.")?;
        bucket_and_key.split_once('.').filter(|_| prefix.is_empty() || prefix.ends_with('.'))
    }

    /// Whether the entry that refused a KV create was a delete or purge marker.
    /// `None` if the publish is no KV create, and `Some(None)` if that entry was not seen.
    pub fn kv_create_met_a_marker(&self, actual: u64) -> Option<Option<bool>> {
        let create =
            self.reached().find(|check| check.expected == Some(0) && self.kv_key(check).is_some());
        let create = create.filter(|_| self.refused.publish.batch.is_none())?;
        let subject = &create.write.subject;
        let mut histories = self.history.into_iter().chain(self.imported_history(subject));
        Some(histories.find_map(|history| history.was_marker(subject, actual)))
    }

    /// An imported bucket is read under the API prefix that its writes begin with.
    fn imported_history(&self, subject: &str) -> Option<&'a StreamHistory> {
        let (prefix, _) = subject.split_once(".$KV.")?;
        let refusal = &self.refused.refusal;
        let realm = Realm::behind_prefix(&refusal.client, prefix.as_bytes());
        self.account
            .streams
            .history(&StreamId { realm, name: refusal.stream.as_ref()?.name.clone() })
    }

    /// Names the check at fault.
    pub fn with_failed_check(&self, finding: Finding, check: &Check<'a>, part: &str) -> Finding {
        finding
            .fact("subject", &check.write.subject)
            .fact("checked_subject", check.subject.and(check.write.checked_subject.as_ref()))
            .with(self.kv_key(check), |finding, (bucket, key)| {
                finding.fact("bucket", bucket).fact("key", key)
            })
            .fact("expected", check.expected)
            .with(self.refused.publish.batch.as_ref(), |finding, batch| {
                finding
                    .and(frame_facts(batch, check.frame))
                    .and(batch_figure(batch, &[(check.frame, part)]))
            })
    }

    pub fn which(&self, check: &Check<'_>) -> String {
        which(self.refused, check.frame, check.write)
    }

    /// What has to be sent again.
    pub fn resend(&self) -> &'static str {
        if self.refused.publish.batch.is_some() {
            "send the whole batch again"
        } else {
            "publish again"
        }
    }

    pub fn is_whole(&self) -> bool {
        self.refused.publish.batch.as_ref().is_none_or(|batch| batch.is_whole)
    }

    /// Says who made a write, and names them if it was another connection.
    pub fn with_writer(&self, finding: Finding, write: &StoredMessage) -> Finding {
        let is_other = write.writer.connection != self.refused.refusal.client.connection;
        let writer = if is_other { write.writer.to_string() } else { "this client".into() };
        finding
            .involving(&write.writer)
            .fact("other_client", write.writer.name.as_ref().filter(|_| is_other))
            .seen(
                write.acked,
                format!("{writer} wrote {} as sequence {}", write.subject, write.sequence),
            )
    }
}
