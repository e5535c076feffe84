//! What a stream did with a message, and what each of its consumers did.

use super::inquiry::{Inquiry, RACE};
use super::story::{Fate, Outcome, Recipient, Verdict};
use super::{readings, unread};
use crate::time::Time;
use crate::track::account::state::Account;
use crate::track::base::coverage::Direction;
use crate::track::base::ids::{ConsumerId, Realm, StreamId};
use crate::track::configs::Known;
use crate::track::deliveries::settings::AckSettings;
use crate::track::routing::cursor::Cursor;
use crate::track::routing::stream::Stream;
use crate::track::stories::record::{Batched, Write, WriteResult};
use crate::track::stories::sighting::Protocol;
use crate::wire::jetstream::info::StreamInfo;
use crate::wire::nats::Status;
use crate::wire::subject::Name;

/// Each stream, followed by its consumers.
pub fn fates(inquiry: &Inquiry<'_>) -> Vec<Fate> {
    let record = inquiry.record;
    let Some(account) = inquiry.account() else { return Vec::new() };
    let mut fates = Vec::new();
    for write in &record.writes {
        fates.push(
            answered(inquiry, write).of(Recipient::Stream { stream: write.stream.name.clone() }),
        );
        if matches!(write.result, WriteResult::Acked(_) | WriteResult::Read(_)) {
            let place = fates.len() - 1;
            consumers(inquiry, account, &write.stream, write.sequence(), &mut fates);
            if let [stream] = &mut fates[place..]
                && stream.verdict.why.is_empty()
            {
                stream.verdict.why = without_consumers(inquiry, account, write);
            }
        }
    }
    if record.writes.is_empty()
        && let Some(known) = taker(inquiry, account)
        && !is_made_after(known, record.at)
    {
        let id = StreamId { realm: Realm::OWN, name: known.info.config.name.clone() };
        fates.push(unanswered(inquiry, known).of(Recipient::Stream { stream: id.name.clone() }));
        if record.denied.is_none() {
            consumers(inquiry, account, &id, None, &mut fates);
        }
    }
    fates
}

/// The stream whose subjects take the message, unless the server said that none did.
fn taker<'a>(inquiry: &Inquiry<'_>, account: &'a Account) -> Option<&'a Known<StreamInfo>> {
    let record = inquiry.record;
    let subject = record.content.subject.as_bytes();
    let has_bounced = record
        .replies
        .iter()
        .any(|it| it.status == Some(Status::NO_RESPONDERS) && it.sent.is_none());
    let deleted = account.streams.iter().take_while(|it| it.deleted.is_some());
    let mut deleted =
        deleted.filter(|it| it.deleted > Some(record.at)).filter_map(|it| it.info.as_ref());
    (deleted.find(|known| known.info.config.takes(subject)))
        .or_else(|| account.configs.stream_taking(&Realm::OWN, subject))
        .filter(|_| !has_bounced && record.content.protocol != Protocol::Stan)
}

/// Both clocks must agree, since the server's may differ from the capture's.
pub fn is_made_after(known: &Known<StreamInfo>, time: Time) -> bool {
    let created = || known.info.created.as_ref()?.parse::<jiff::Timestamp>().ok();
    known.seen > time && created().is_some_and(|it| it.as_nanosecond() > time.unix_nanos().into())
}

fn answered(inquiry: &Inquiry<'_>, write: &Write) -> Verdict {
    let (verdict, sequence) = match &write.result {
        WriteResult::Acked(sequence) => (Outcome::Stored.into(), *sequence),
        WriteResult::Read(sequence) => {
            let why = match inquiry.record.publisher.is_some() {
                true => "no ack shows it, but a consumer delivered it",
                false => "",
            };
            (inquiry.verdict(Outcome::Stored, format_args!("{why}")), Some(*sequence))
        }
        WriteResult::Duplicate(sequence) => {
            let why = format_args!("its Nats-Msg-Id was already used, so it was dropped");
            (inquiry.verdict(Outcome::Duplicate, why), Some(*sequence))
        }
        WriteResult::Refused(error) => {
            let code = Some(error.err_code).filter(|code| *code > 0).map(|code| format!("{code} "));
            let (code, words) = (code.unwrap_or_default(), &error.description);
            (inquiry.verdict(Outcome::Refused, format_args!("{code}\"{words}\"")), None)
        }
    };
    Verdict { sequence, ..verdict }.at(write.at).inferred_if(write.is_inferred)
}

/// With no consumer to tell of it, the stream's own line says whether it is still there.
fn without_consumers(inquiry: &Inquiry<'_>, account: &Account, write: &Write) -> String {
    let stream = account.streams.at(&write.stream, inquiry.record.at);
    match stream.zip(write.sequence()).and_then(|(it, sequence)| it.removal(sequence, inquiry.now))
    {
        Some(removal) => inquiry.words(format_args!("{}", unread::removed(removal))),
        None if stream.is_some_and(Stream::is_bucket) => String::new(),
        None => inquiry.words(format_args!("no consumer is in view")),
    }
}

fn unanswered(inquiry: &Inquiry<'_>, known: &Known<StreamInfo>) -> Verdict {
    let record = inquiry.record;
    let unconfirmed = |why: &str| inquiry.verdict(Outcome::Unconfirmed, format_args!("{why}"));
    let Some(publisher) = &record.publisher else {
        return inquiry.unseen(format_args!("its answer goes to the publisher"));
    };
    if let Some(at) = record.denied {
        return inquiry.verdict(Outcome::Refused, format_args!("the publish was denied")).at(at);
    }
    let verdict = match record.batch {
        None if record.content.protocol == Protocol::Mqtt => {
            unconfirmed("a stream does not answer an MQTT publish")
        }
        None if record.reply.is_none() => {
            unconfirmed("it has no reply subject, so the stream said nothing")
        }
        None if record.is_inbox_denied => {
            unconfirmed("the publisher may not subscribe to its inbox, so no ack can reach it")
        }
        None if known.info.config.no_ack => unconfirmed("the stream has no_ack, and says nothing"),
        _ if !inquiry.covers(publisher, Direction::Both, record.at) => {
            inquiry.unseen(format_args!("the capture lacks some of what followed"))
        }
        _ if publisher.coverage.close().is_none() && inquiry.now - record.at < RACE => {
            inquiry.unseen(format_args!("the capture ends right after the publish"))
        }
        Some(Batched::Atomic) => {
            unconfirmed("no commit of its batch was acked; without one, none of it is stored")
        }
        Some(Batched::FastIngest) => unconfirmed("its batch had no final ack"),
        None => unconfirmed("no ack came; it may have been stored all the same"),
    };
    // The stream may not have had this subject yet.
    verdict.inferred_if(known.changed > Some(record.at))
}

/// One fate for each name, however often it was given to a new consumer.
fn consumers(
    inquiry: &Inquiry<'_>,
    account: &Account,
    id: &StreamId,
    sequence: Option<u64>,
    fates: &mut Vec<Fate>,
) {
    let record = inquiry.record;
    let recipient =
        |name: &Name| Recipient::Consumer { stream: id.name.clone(), consumer: name.clone() };
    let stream =
        account.streams.at(id, record.at).filter(|_| record.content.protocol != Protocol::Stan);
    let read = || record.readings.iter().filter(|reading| reading.stream.name == id.name);

    for reading in read() {
        let described_later = || {
            let known = account
                .configs
                .consumer(&ConsumerId { stream: id.clone(), name: reading.consumer.clone() });
            Some(AckSettings::of_consumer(&known?.info.config))
        };
        let fallback = reading.settings.is_none().then(described_later).flatten();
        let settings = reading.settings.as_deref().or(fallback.as_ref());
        let cursor = stream
            .zip(reading.steps.last())
            .and_then(|(it, last)| it.cursor_at(&reading.consumer, last.at));
        let is_shared = cursor.is_some_and(|it| it.unseen > 0);
        fates.push(
            readings::verdict(inquiry, reading, settings, is_shared)
                .of(recipient(&reading.consumer)),
        );
    }

    let subject = match (read().next(), stream) {
        (Some(reading), _) => Some(reading.subject.clone()),
        (None, Some(stream)) => stream.stored_subject(&record.content.subject),
        (None, None) => Some(record.content.subject.clone()),
    };
    let mut cursors: Vec<&Cursor> = stream.into_iter().flat_map(Stream::cursors).collect();
    cursors.retain(|it| it.ended.is_none_or(|ended| ended > record.at));
    cursors.sort_by_key(|it| (&it.name, std::cmp::Reverse(it.first_seen)));
    cursors.dedup_by_key(|it| &it.name);
    let is_unread = |name: &Name| read().all(|reading| reading.consumer != name);
    for (stream, cursor) in
        stream.into_iter().cycle().zip(&cursors).filter(|(_, it)| is_unread(&it.name))
    {
        let verdict = unread::verdict(inquiry, stream, cursor, sequence, subject.as_deref());
        fates.push(verdict.of(recipient(&cursor.name)));
    }

    // Those that only a `--known` file shows.
    for known in account.configs.supplied_consumers(id) {
        let name = &known.info.name;
        if is_unread(name) && stream.is_none_or(|it| it.cursors().all(|it| it.name != name)) {
            fates.push(
                unread::out_of_view(inquiry, &known.info.config, subject.as_deref())
                    .of(recipient(name)),
            );
        }
    }
}
