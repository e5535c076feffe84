//! Follows one connection's part in atomic batches.

use std::sync::Arc;

use super::outcome::{record, refused};
use crate::time::Time;
use crate::track::account::state::Account;
use crate::track::base::coverage::Direction;
use crate::track::base::ids::Realm;
use crate::track::configs::Configs;
use crate::track::followers::context::Context;
use crate::track::latency::figures::Kind;
use crate::track::requests::request::{Reply, ReplyKind, Request};
use crate::track::writes::batch::Batch;
use crate::track::writes::event::WriteEvent;
use crate::track::writes::open_batches::{BatchSerial, IncomingFrame, OpenBatch, Stage};
use crate::track::writes::write::{Write, WriteHashes};
use crate::wire::nats::Message;
use crate::wire::subject::name;

/// Where a request stands in its batch.
#[derive(Clone, Copy, Debug)]
pub struct BatchPosition {
    serial: BatchSerial,
    frame: usize,
}

/// Stages a frame, and warns of a clash while there is still time to stop.
pub fn published(
    cx: &mut Context,
    id: &[u8],
    message: &Message<'_>,
    digest: Option<u64>,
) -> Option<BatchPosition> {
    let write =
        Write::new(cx.now, message.head.subject, message.headers, digest, &cx.client.server);
    let (is_commit, has_reply) = (write.commit.is_some(), message.head.reply.is_some());
    let arrival = IncomingFrame {
        now: cx.now,

        id: &name(id),
        write: &write,
        connection: cx.client.connection,
    };
    let account = cx.account.lock();
    let serial = account.batches.admit(&arrival, &account.configs, &cx.resources);
    let open = account.batches.get_mut(cx.now, serial)?;

    let frame = open.batch.frames.len();
    let previous = open.batch.frames.last().map(|previous| previous.sent);

    let follows_on = write.batch_sequence == open.batch.messages().checked_add(1);
    open.batch.is_whole &=
        follows_on || cx.client.coverage.covers(Direction::Both, previous.unwrap_or(Time::MIN)..);
    open.last_writer = cx.client.connection;
    open.asked_for_reply |= has_reply;
    let conflict = open.add(write, &cx.resources);

    // The reply to a commit is about to say the same, but a commit without a reply subject fails silently.
    let is_worth_a_warning =
        open.stage != Stage::Failed && !(is_commit && has_reply) && open.batch.is_whole;
    let is_new_enough = open.is_staged || cx.client.server.release().is_some();
    if let Some(conflict) = conflict.filter(|_| is_worth_a_warning && is_new_enough)
        && open.batch.misnumbered().is_none()
        && reaches_a_stream(open, &account.configs)
    {
        let event = WriteEvent::Conflict {
            client: Arc::clone(&cx.client),
            batch: open.batch.clone(),
            conflict,
        };
        cx.events.push(event.into());
    }
    if is_commit && !has_reply {
        account.batches.remove(serial);
    } else if is_commit && open.stage != Stage::Failed {
        open.stage = Stage::Committing;
    }
    Some(BatchPosition { serial, frame })
}

/// Stored messages keep their batch headers, so a client that forwards one with its headers looks like a batch.
fn reaches_a_stream(open: &OpenBatch, configs: &Configs) -> bool {
    let is_taken =
        |write: &Write| configs.stream_taking(&Realm::OWN, write.subject.as_bytes()).is_some();
    open.is_staged || open.asked_for_reply || open.batch.frames.first().is_some_and(is_taken)
}

pub fn answered(
    cx: &mut Context,
    id: &[u8],
    request: &Request,
    position: BatchPosition,
    hashes: WriteHashes,
    reply: &Reply<'_>,
) {
    let write = Write { digest: hashes.digest, ..Write::of(request, &cx.client.server) };
    let is_commit = write.commit.is_some();
    let ack = match &reply.kind {
        ReplyKind::PubAck(ack) => Some(ack),
        _ => None,
    };
    let is_staged = matches!(reply.kind, ReplyKind::Other) && reply.message.body_size() == 0;
    let (had_failed, batch) = match cx.account.lock().batches.get_mut(cx.now, position.serial) {
        Some(open) if is_staged => {
            open.is_staged = true;
            return;
        }
        Some(open) => {
            let had_failed = std::mem::replace(&mut open.stage, Stage::Failed) == Stage::Failed;
            let batch = if is_commit {
                cx.account.lock().batches.remove(position.serial).map(|open| open.batch)
            } else {
                (!had_failed).then(|| open.batch.clone())
            };
            (had_failed, batch)
        }
        None => (false, None),
    };
    let Some(ack) = ack else { return };
    let batch = up_to(batch, position.frame, id, &write);
    match (&ack.error, ack.count) {
        (Some(_), _) if had_failed => {}
        (Some(error), _) => refused(cx, request, ack, error, Some(batch)),
        (None, Some(count)) => {
            if let Some(first) = batch.frames.first().filter(|it| it.batch_sequence == Some(1)) {
                let took = cx.now - first.sent;
                cx.resources.latencies.record(Kind::BatchToCommit, &ack.stream, first.sent, took);
            }
            for write in batch.frames.iter().filter(|write| !write.is_end_of_batch()) {
                let later = write.batch_sequence.and_then(|number| count.checked_sub(number));
                if let Some(sequence) = later.and_then(|later| ack.seq.checked_sub(later)) {
                    record(cx, ack, sequence, write);
                }
            }
        }
        // A server that knows nothing of batches has stored the frame on its own.
        (None, None) => record(cx, ack, ack.seq, &write),
    }
}

/// The batch as it stood at a frame, which is then its last; or that frame alone if the rest is lost.
fn up_to(batch: Option<Batch>, frame: usize, id: &[u8], write: &Write) -> Batch {
    let lone = || Batch {
        id: name(id),
        frames: Vec::new(),
        conflicts: Vec::new(),
        is_whole: false,
        reuses_id: false,
    };
    let mut batch = batch.unwrap_or_else(lone);
    batch.frames.truncate(frame);
    batch.frames.push(write.clone());
    batch.conflicts.retain(|conflict| conflict.frame <= frame);
    batch
}

/// Reports the batches that a closed connection leaves open.
pub fn finished(cx: &mut Context) {
    let Some(close) = cx.close else { return };

    let Account { batches, configs, .. } = &*cx.account.lock();
    let is_covered = |since| cx.client.coverage.covers(Direction::Both, since..);
    for (serial, open) in batches.last_written_by(cx.client.connection) {
        let could_hide_a_commit =
            open.batch.frames.last().is_none_or(|last| !is_covered(last.sent));
        if open.stage == Stage::Open && !could_hide_a_commit && reaches_a_stream(open, configs) {
            cx.events.push(
                WriteEvent::LeftOpen { client: Arc::clone(&cx.client), serial, close }.into(),
            );
        }
    }
}
