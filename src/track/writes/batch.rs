//! One atomic batch, and the clashes among its messages that the server will find at commit.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use ahash::RandomState;

use super::write::{Rollup, Write};
use crate::wire::subject::Name;
use crate::wire::trace_context::TraceId;

#[derive(Clone, Debug)]
pub struct Batch {
    pub id: Name,
    /// As they were sent.
    pub frames: Vec<Write>,
    /// The first of each kind, in the order in which the server meets them.
    pub conflicts: Vec<Conflict>,
    /// False if some of its frames may not have been seen.
    pub is_whole: bool,
    /// Another batch with this id was still open when it began.
    pub reuses_id: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Conflict {
    pub kind: Clash,
    /// Positions in [`Batch::frames`].
    pub frame: usize,
    pub earlier: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clash {
    UnsupportedHeader,
    DuplicateId,
    LastSequenceNotFirst,
    SubjectWrittenEarlier,
    RollupAfterWrite,
    RollupAllNotFirst,
    InvalidRollup,
}

impl Batch {
    /// The number that the client gave a frame.
    pub fn number(&self, frame: usize) -> u64 {
        self.frames.get(frame).and_then(|write| write.batch_sequence).unwrap_or(frame as u64 + 1)
    }

    /// How many messages it holds by its own numbering, which also counts those that were not seen.
    pub fn messages(&self) -> u64 {
        let last = self.frames.iter().rposition(|write| !write.is_end_of_batch());
        last.map_or(0, |last| self.number(last))
    }

    /// Of the first frame that has one.
    pub fn trace_id(&self) -> Option<TraceId> {
        self.frames.iter().find_map(|write| write.trace_id)
    }

    pub fn first_conflict(&self, kinds: &[Clash]) -> Option<Conflict> {
        self.conflicts.iter().find(|conflict| kinds.contains(&conflict.kind)).copied()
    }

    /// The first frame whose number is not the one after its predecessor's, and what that would be.
    pub fn misnumbered(&self) -> Option<(usize, u64)> {
        let numbered = self
            .frames
            .iter()
            .enumerate()
            .filter_map(|(frame, write)| Some((frame, write.batch_sequence?)));
        numbered
            .zip(1..)
            .find(|((_, number), due)| number != due)
            .map(|((frame, _), due)| (frame, due))
    }
}

/// The first frame to use each subject and each message id.
#[derive(Default)]
pub struct FirstUses {
    subjects: HashMap<Name, usize, RandomState>,
    ids: HashMap<Name, usize, RandomState>,
}

impl FirstUses {
    /// Adds a frame to its batch, and returns the first clash that it brings.
    pub fn stage(&mut self, batch: &mut Batch, write: Write) -> Option<Conflict> {
        let frame = batch.frames.len();
        let known = batch.conflicts.len();
        if !write.is_end_of_batch() {
            for (kind, earlier) in self.clashes(&write, frame).into_iter().flatten() {
                if batch.first_conflict(&[kind]).is_none() {
                    batch.conflicts.push(Conflict { kind, frame, earlier });
                }
            }
            self.subjects.entry(write.subject.clone()).or_insert(frame);
        }
        batch.frames.push(write);
        batch.conflicts.get(known).copied()
    }

    /// In the order of the server's own checks.
    fn clashes(&mut self, write: &Write, frame: usize) -> [Option<(Clash, Option<usize>)>; 5] {
        let is_first = write.batch_sequence.is_none_or(|number| number <= 1);
        let same_id = write.msg_id.clone().and_then(|id| match self.ids.entry(id) {
            Entry::Occupied(first) => Some(*first.get()),
            Entry::Vacant(slot) => {
                slot.insert(frame);
                None
            }
        });
        // The server looks the tested subject up as text, so a wildcard never meets the batch's own writes.
        let writer_of = |subject: &Name| self.subjects.get(subject).copied();
        [
            write.checks_last_msg_id.then_some((Clash::UnsupportedHeader, None)),
            same_id.map(|earlier| (Clash::DuplicateId, Some(earlier))),
            (write.last_sequence.is_some() && !is_first)
                .then_some((Clash::LastSequenceNotFirst, None)),
            write
                .tested_subject()
                .and_then(writer_of)
                .map(|earlier| (Clash::SubjectWrittenEarlier, Some(earlier))),
            write.rollup_kind().and_then(|rollup| match rollup {
                Rollup::Subject => writer_of(&write.subject)
                    .map(|earlier| (Clash::RollupAfterWrite, Some(earlier))),
                Rollup::All => (!is_first).then_some((Clash::RollupAllNotFirst, None)),
                Rollup::Invalid => Some((Clash::InvalidRollup, None)),
            }),
        ]
    }
}
