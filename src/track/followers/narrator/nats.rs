//! Core and JetStream messages, for their stories.

use std::collections::VecDeque;
use std::sync::Arc;

use super::awaiting::Awaiting;
use crate::catalog::{ErrKind, PermissionError};
use crate::time::Time;
use crate::track::base::ids::{ConsumerId, Realm, StreamId};
use crate::track::base::inbox::stable_hash;
use crate::track::deliveries::settings::AckSettings;
use crate::track::followers::context::Context;
use crate::track::health::event::ErrReply;
use crate::track::requests::request::Request;
use crate::track::stories::book::Book;
use crate::track::stories::passing::{Addressee, TRANSIT, is_reply_subject};
use crate::track::stories::record::{Action, Batched, StoryId, Write, WriteResult};
use crate::track::stories::sighting::Sighting;
use crate::track::stories::storing::{Delivery, Stored};
use crate::wire::class::{Delivered, Published, Reply, System};
use crate::wire::jetstream::ack::{AckBody, AckSubject};
use crate::wire::jetstream::fast::{FastFault, FastReply};
use crate::wire::jetstream::header;
use crate::wire::jetstream::reply::PubAck;
use crate::wire::nats::Message;
use crate::wire::subject::{Name, matches, name, number};

#[derive(Default)]
pub struct NatsMessages {
    /// The latest stories that this connection began, oldest first, each with the number of its
    /// request or of the next one.
    published: VecDeque<(u64, StoryId)>,
    /// By the hash of the batch's id, and the place in the batch.
    batched: Awaiting<(u64, u64)>,
    /// The latest subscription that was refused.
    denied: Option<Name>,
}

impl NatsMessages {
    pub fn published(
        &mut self,
        book: &mut Book,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Published<'_>,
    ) {
        let mut sighting = Sighting::of(message);
        let mut batch = None;
        match class {
            Published::Ack => {
                return answer(book, cx, message.head.subject, action_of(message.body));
            }
            Published::Core | Published::Discovery | Published::Bucket { via: None } => {}
            // The stream has it without the API prefix by which it reached another domain.
            Published::Bucket { via: Some(api) } => {
                sighting.subject = sighting.subject.get(api.prefix.len() + 1..).unwrap_or_default()
            }
            Published::FastIngest(frame) if !frame.is_ping => {
                // Its reply subject steers the batch, and is not stored with it.
                sighting.reply = None;
                batch = Some((Batched::FastIngest, frame.id, frame.sequence));
            }
            _ => return,
        }
        if let [Some(id), Some(sequence), commit] = message.headers.get_each([
            header::BATCH_ID,
            header::BATCH_SEQUENCE,
            header::BATCH_COMMIT,
        ]) {
            // That one only ends the batch, and is not stored.
            if commit == Some(b"eob") {
                return;
            }
            batch = number(sequence).map(|sequence| (Batched::Atomic, id, sequence));
        }

        let may_be_stored = book.following.selector.stored_as.as_ref().is_none_or(|wanted| {
            let id = StreamId { realm: Realm::OWN, name: wanted.stream.clone() };
            let known = cx.account.lock().configs.stream(&id);
            let subjects = known.map(|it| &it.info.config).filter(|it| !it.subjects.is_empty());
            subjects.is_none_or(|config| config.takes(sighting.subject))
        });
        let Some(id) = book.published(cx.vantage(), &sighting, may_be_stored) else { return };

        while self.published.pop_front_if(|(_, oldest)| book.get(*oldest).is_none()).is_some() {}
        self.published.push_back((cx.requests.next_number(), id));
        if let Some((kind, batch, sequence)) = batch {
            self.batched.push((stable_hash(batch), sequence), id);
            book.update(id, |record| {
                record.batch = Some(kind);
                0
            });
        }
    }

    pub fn delivered(
        &mut self,
        book: &mut Book,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Delivered<'_>,
    ) {
        let subject = message.head.subject;
        match class {
            Delivered::Consumer { ack_subject } => return consumed(book, cx, message, ack_subject),
            Delivered::FastIngest(frame) => return self.fast_answer(book, cx, frame, message.body),
            Delivered::Core | Delivered::Status(_) => {}
            _ => return,
        }

        if let Some(id) = book.request_answered_on(subject) {
            let Some(record) = book.get(id) else { return };
            let is_caller =
                record.publisher.as_ref().is_some_and(|it| it.connection == cx.client.connection);
            let is_private = is_reply_subject(subject);
            // A further reply, or the first on a subject that another client reads. The caller's first is
            // paired by its open requests.
            let is_due = if is_private {
                is_caller
            } else {
                record.replies.iter().any(|it| it.received.is_none())
            };
            if is_due && !cx.requests.awaits(subject) {
                read_reply(book, cx, id, message, false);
            }
            if is_private {
                return;
            }
        }
        let is_protocol = subject.starts_with(b"$JS.") || System::of(subject).is_some();
        if is_protocol || Reply::of(message, None) != Reply::Other {
            return;
        }

        let (sighting, sid) = (Sighting::of(message), message.head.sid);
        let subscription = cx.subscriptions.get(sid);
        let to =
            Addressee { sid, subscription, since: subscription.map_or(cx.opened, |it| it.since) };
        match message.headers.get_each([header::STREAM, header::SEQUENCE]) {
            [Some(stream), Some(sequence)] => book.copied(
                cx.vantage(),
                &sighting,
                to,
                stream,
                number(sequence).unwrap_or_default(),
            ),
            _ => {
                // That is how the server confirms an ack.
                let is_confirmation = message.head.total_size == 0 && is_reply_subject(subject);
                book.received(cx.vantage(), &sighting, to, !is_confirmation);
            }
        }
    }

    pub fn answered(
        &mut self,
        book: &mut Book,
        cx: &Context,
        request: &Request,
        message: &Message<'_>,
    ) {
        let ack = match Reply::of(message, None) {
            Reply::PubAck(ack) => Some(ack),
            _ => None,
        };
        if let Some(ack) = ack.as_ref().filter(|ack| ack.seq > 0) {
            book.note_sequence(ack.stream.as_bytes(), ack.seq);
        }
        if let Some(batch) = request.headers().get(header::BATCH_ID) {
            match ack {
                Some(ack) if ack.count.is_some() || ack.error.is_some() => {
                    return self.end_batch(book, cx, stable_hash(batch), &ack, true);
                }
                // The stream has staged it.
                None if message.head.total_size == 0 => return,
                _ => {}
            }
        }
        if let Some(id) = self.story_of(book, request) {
            read_reply(book, cx, id, message, request.shares_inbox);
        }
    }

    pub fn unanswered(&self, book: &mut Book, request: &Request) {
        if self.denied.as_ref().is_some_and(|filter| matches(filter.as_bytes(), &request.reply))
            && let Some(id) = self.story_of(book, request)
        {
            book.update(id, |record| {
                record.is_inbox_denied = true;
                0
            });
        }
    }

    fn story_of(&self, book: &Book, request: &Request) -> Option<StoryId> {
        // Publishes without a reply subject have the number of the request that follows them.
        let after = self.published.partition_point(|(number, _)| *number <= request.number);
        let (number, id) = *self.published.get(after.checked_sub(1)?)?;
        (number == request.number && book.get(id)?.reply == Some(stable_hash(&request.reply[..])))
            .then_some(id)
    }

    /// The messages of an atomic batch get consecutive sequences. Others may come between those
    /// of a fast one.
    fn end_batch(
        &mut self,
        book: &mut Book,
        cx: &Context,
        batch: u64,
        ack: &PubAck,
        is_atomic: bool,
    ) {
        for ((_, position), id) in self.batched.take_all(|(id, _)| *id == batch) {
            let later = ack.count.and_then(|count| count.checked_sub(position));
            let result = match (&ack.error, later) {
                (Some(error), _) if is_atomic => WriteResult::Refused(error.clone()),
                (None, Some(later)) if is_atomic || later == 0 => {
                    WriteResult::Acked(ack.seq.checked_sub(later))
                }
                (None, Some(_)) => WriteResult::Acked(None),
                _ => continue,
            };
            book.written(
                id,
                Write {
                    stream: StreamId::of_ack(&cx.client, ack),
                    at: cx.now,
                    result,
                    is_inferred: false,
                },
            );
        }
    }

    fn fast_answer(
        &mut self,
        book: &mut Book,
        cx: &mut Context,
        frame: &FastReply<'_>,
        body: &[u8],
    ) {
        let batch = stable_hash(frame.id);
        let (sequence, error, stream) = match (PubAck::parse(body), serde_json::from_slice(body)) {
            (Some(PubAck { error: Some(error), stream, .. }), _) => {
                (frame.sequence, error, Some(stream))
            }
            (Some(ack), _) => return self.end_batch(book, cx, batch, &ack, false),
            (None, Ok(FastFault::Err { seq, error })) => (seq, Box::new(error), None),
            _ => return,
        };
        let Some(id) = self.batched.take(&(batch, sequence)) else { return };
        let taking = || {
            let subject = book.get(id)?.content.subject.as_bytes();
            let known = cx.account.lock().configs.stream_taking(&Realm::OWN, subject);
            known.map(|it| it.info.config.name.clone())
        };
        let stream =
            StreamId { realm: Realm::OWN, name: stream.or_else(taking).unwrap_or_default() };
        book.written(
            id,
            Write { stream, at: cx.now, result: WriteResult::Refused(error), is_inferred: false },
        );
    }

    /// The server sends an `-ERR` for each publish that it denies, in order.
    pub fn read_err(&mut self, book: &mut Book, cx: &Context, text: &[u8]) {
        let subject = text.split(|byte| *byte == b'"').nth(1).unwrap_or_default();
        match ErrReply::new(text).kind() {
            ErrKind::Permission(PermissionError::Publish) => {}
            ErrKind::Permission(PermissionError::Subscription) => {
                return self.denied = Some(name(subject));
            }
            _ => return,
        }
        answer(book, cx, subject, Some(Action::Denied));

        let records = self.published.iter().rev().filter_map(|(_, id)| Some((*id, book.get(*id)?)));
        let recent = records.take_while(|(_, record)| cx.now - record.at <= 2 * TRANSIT);
        let undecided =
            recent.filter(|(_, record)| record.content.subject.as_bytes() == subject).take_while(
                |(_, it)| it.denied.is_none() && it.receipts.is_empty() && it.writes.is_empty(),
            );
        if let Some((id, _)) = undecided.take(1024).last() {
            book.update(id, |record| {
                record.denied = Some(cx.now);
                0
            });
        }
    }
}

fn read_reply(
    book: &mut Book,
    cx: &Context,
    id: StoryId,
    message: &Message<'_>,
    is_inferred: bool,
) {
    let Reply::PubAck(ack) = Reply::of(message, None) else {
        return book.replied(id, cx.now, &Sighting::of(message));
    };
    let stream = StreamId::of_ack(&cx.client, &ack);
    let result = match ack.error {
        Some(error) => WriteResult::Refused(error),
        None if ack.duplicate => WriteResult::Duplicate(ack.seq),
        None => WriteResult::Acked(Some(ack.seq)),
    };
    book.written(id, Write { stream, at: cx.now, result, is_inferred });
}

fn consumed(book: &mut Book, cx: &mut Context, message: &Message<'_>, ack_subject: &[u8]) {
    let Some(ack) = AckSubject::parse(ack_subject) else { return };
    let (of, realm) = (stored(&ack), Realm::in_domain(&cx.client, ack.route.domain()));
    let stored_at = ack.stored_at(ack_subject).map(Time::from_unix_nanos);
    let delivery = Delivery { of, realm, count: ack.numbers.count, stored_at };
    let sighting = Sighting { reply: None, ..Sighting::of(message) };
    let Some(id) = book.story_of(cx.vantage(), &sighting, &delivery) else { return };

    let stream = StreamId { realm: delivery.realm.clone(), name: name(of.stream) };
    let known = cx.account.lock().configs.consumer(&ConsumerId { stream, name: name(of.consumer) });
    let settings = known.map(|it| Arc::new(AckSettings::of_consumer(&it.info.config)));
    book.consumed(id, cx.vantage(), &sighting, &delivery, settings);
}

fn answer(book: &mut Book, cx: &Context, ack_subject: &[u8], action: Option<Action>) {
    if let Some((ack, action)) = AckSubject::parse(ack_subject).zip(action) {
        book.answered(cx.vantage(), stored(&ack), action);
    }
}

fn action_of(body: &[u8]) -> Option<Action> {
    match AckBody::parse(body) {
        AckBody::Ack | AckBody::AckAndPull(_) => Some(Action::Ack),
        AckBody::Nak { .. } => Some(Action::Nak),
        AckBody::InProgress => Some(Action::InProgress),
        AckBody::Terminate => Some(Action::Terminate),
        AckBody::Ignored => None,
    }
}

fn stored<'a>(ack: &AckSubject<'a>) -> Stored<'a> {
    let (stream, consumer) = (ack.route.stream(), ack.route.consumer());
    Stored { stream, consumer, sequence: ack.numbers.stream_sequence }
}
