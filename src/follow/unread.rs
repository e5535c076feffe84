//! Why a consumer did not deliver a message, as the model of its stream has it.

use std::fmt::{self, Display};

use super::inquiry::{Inquiry, took};
use super::story::{Outcome, Verdict};
use crate::prose::{counted, listed};
use crate::rules::near_miss::Miss;
use crate::track::routing::cursor::{Cursor, End, any_takes};
use crate::track::routing::fate::Undelivered;
use crate::track::routing::removals::{Removal, RemovalCause};
use crate::track::routing::stream::Stream;
use crate::wire::jetstream::info::{ConsumerSettings, DeliverPolicy};
use crate::wire::subject::Name;

/// `subject` is the one under which it is stored.
pub fn verdict(
    inquiry: &Inquiry<'_>,
    stream: &Stream,
    cursor: &Cursor,
    sequence: Option<u64>,
    subject: Option<&str>,
) -> Verdict {
    let Some(subject) = subject else {
        return inquiry.unseen(format_args!("the stream's transform is not understood"));
    };
    let Some(sequence) = sequence else {
        return match cursor.filters_at(u64::MAX).filter(|_| cursor.former_filters.is_empty()) {
            Some(filters) if !any_takes(filters, subject) => {
                filtered_out(inquiry, filters, subject)
            }
            _ => {
                inquiry.unseen(format_args!("no delivery was seen, and its sequence is not known"))
            }
        };
    };
    let has_gap = inquiry.book.last_gap >= Some(inquiry.record.at);
    match stream.why_not(cursor, sequence, subject, inquiry.now) {
        Undelivered::FilteredOut if cursor.takes(u64::MAX, subject) == Some(true) => {
            let former = listed(cursor.filters_at(sequence).unwrap_or_default());
            inquiry.verdict(
                Outcome::FilteredOut,
                format_args!("it took only {former} when it passed this, and does not go back"),
            )
        }
        Undelivered::FilteredOut => {
            filtered_out(inquiry, cursor.filters_at(sequence).unwrap_or_default(), subject)
        }
        Undelivered::BeforeStart => before_start(inquiry, cursor),
        Undelivered::Removed(removal) if cursor.created > Some(removal.at) => {
            let why = format_args!("{}, before the consumer was made", removed(removal));
            inquiry.verdict(Outcome::Removed, why).at(removal.at).inferred_if(!removal.is_certain)
        }
        // Its numbering shows whether a delivery was lost, but only up to the latest that was seen.
        Undelivered::Removed(_) | Undelivered::Waiting { .. }
            if has_gap && Some(cursor.confirmed) <= inquiry.book.last_gap =>
        {
            inquiry
                .unseen(format_args!("the capture has a gap, in which it may have been delivered"))
        }
        Undelivered::Removed(removal) => {
            let is_sure =
                removal.is_certain && (cursor.position >= sequence || !cursor.readers.is_empty());
            let why = format_args!("{}", removed(removal));
            let at = Some(removal.at).filter(|_| removal.cause != RemovalCause::Unknown);
            inquiry.verdict(Outcome::Removed, why).at(at).inferred_if(!is_sure)
        }
        Undelivered::Waiting { .. } if stream.info.is_none() => inquiry.unseen(format_args!(
            "it has not read so far, and the stream's limits were not seen; see --known"
        )),
        Undelivered::Waiting { is_paused } => waiting(inquiry, cursor, is_paused),
        Undelivered::Passed => inquiry.unseen(format_args!(
            "it is past this message, and may have given it to a client out of view"
        )),
        Undelivered::Unknown if cursor.info.is_none() => {
            inquiry.unseen(format_args!("no delivery was seen, nor its configuration; see --known"))
        }
        Undelivered::Unknown => inquiry.unseen(format_args!(
            "no delivery was seen, but not all of its deliveries are in view"
        )),
    }
}

/// For a consumer of which only the configuration is known.
pub fn out_of_view(
    inquiry: &Inquiry<'_>,
    config: &ConsumerSettings,
    subject: Option<&str>,
) -> Verdict {
    match subject {
        Some(subject) if !any_takes(config.filters(), subject) => {
            filtered_out(inquiry, config.filters(), subject)
        }
        _ => inquiry.unseen(format_args!("none of its deliveries is in view")),
    }
}

fn filtered_out(inquiry: &Inquiry<'_>, filters: &[Name], subject: &str) -> Verdict {
    let why = fmt::from_fn(|f| {
        write!(f, "it takes only {}", listed(filters))?;
        if subject != inquiry.record.content.subject {
            write!(f, ", and this is stored as {subject}")?;
        }
        let miss = filters.iter().filter_map(|filter| Miss::of(filter, subject)).min();
        miss.filter(|miss| *miss < Miss::TooShort)
            .map_or(Ok(()), |miss| write!(f, "; {}", miss.reason()))
    });
    inquiry.verdict(Outcome::FilteredOut, format_args!("{why}"))
}

fn before_start(inquiry: &Inquiry<'_>, cursor: &Cursor) -> Verdict {
    let why = fmt::from_fn(|f| {
        let policy = match cursor.config().map(|config| config.deliver_policy) {
            Some(DeliverPolicy::LastPerSubject) => {
                return f.write_str(
                    "deliver policy last_per_subject, and its subject had a later message",
                );
            }
            Some(DeliverPolicy::New) => "deliver policy new",
            Some(DeliverPolicy::Last) => "deliver policy last",
            Some(DeliverPolicy::ByStartTime) => "its start time",
            Some(DeliverPolicy::ByStartSequence) => "opt_start_seq",
            _ => "a reset",
        };
        write!(f, "{policy} starts it at sequence {}", cursor.start.unwrap_or_default())
    });
    inquiry.verdict(Outcome::BeforeStart, format_args!("{why}")).at(cursor.created)
}

fn waiting(inquiry: &Inquiry<'_>, cursor: &Cursor, is_paused: bool) -> Verdict {
    let latest =
        cursor.readers.iter().filter_map(|it| it.last_pull).chain(cursor.last_delivery).max();
    let window = cursor.config().and_then(|config| config.max_ack_pending.get());
    let is_full = cursor.needs_acks()
        && window.is_some_and(|it| cursor.delivered.saturating_sub(cursor.acked) >= it);
    let why = fmt::from_fn(|f| match (cursor.ended, latest) {
        (Some(at), _) if cursor.end == Some(End::Deleted) => {
            write!(f, "it was deleted at {}, with this unread", at.of_day())
        }
        (Some(at), _) => write!(f, "it was gone by {}, with this unread", at.of_day()),
        _ if is_paused => f.write_str("the consumer is paused"),
        (_, None) => f.write_str("no client in view has read from it"),
        _ if is_full => write!(
            f,
            "it is at max_ack_pending, with {} unacked",
            counted(window.unwrap_or(0), "message")
        ),
        _ if cursor.readers.iter().all(|it| it.left().is_some()) => {
            write!(f, "its readers have gone, and left it at sequence {}", cursor.position)
        }
        (_, Some(at)) => {
            write!(f, "it is at sequence {}, and was last read at {}", cursor.position, at.of_day())
        }
    });
    // Only a pull, a delivery or a description shows that nobody out of view has moved it on.
    let is_inferred = cursor.confirmed < inquiry.record.at && cursor.readers.is_empty();
    let verdict = inquiry.verdict(Outcome::Waiting, format_args!("{why}")).inferred_if(is_inferred);
    if cursor.ended.is_some() { verdict } else { inquiry.so_far(verdict) }
}

pub fn removed(removal: Removal) -> impl Display {
    fmt::from_fn(move |f| {
        match removal.cause {
            RemovalCause::MaxMsgs(limit) => write!(f, "max_msgs of {limit} pushed it out"),
            RemovalCause::MaxBytes(limit) => write!(f, "max_bytes of {limit} pushed it out"),
            RemovalCause::MaxPerSubject(limit) => {
                write!(f, "max_msgs_per_subject of {limit} pushed it out")
            }
            RemovalCause::MaxAge(age) => write!(f, "it expired by max_age of {}", took(age)),
            RemovalCause::Ttl => f.write_str("it expired by its Nats-TTL"),
            RemovalCause::Rollup => f.write_str("a rollup replaced it"),
            RemovalCause::Purge => f.write_str("it was purged"),
            RemovalCause::Delete => f.write_str("a client deleted it"),
            RemovalCause::NoInterest => {
                f.write_str("interest retention dropped it at once, for no consumer wanted it")
            }
            RemovalCause::ConsumerDeleted => {
                f.write_str("interest retention dropped it when its last consumer went")
            }
            RemovalCause::Acked => f.write_str("the stream dropped it once it was acked"),
            RemovalCause::StreamDeleted => f.write_str("the stream was deleted"),
            RemovalCause::Unknown => f.write_str("it left the stream, in a way that was not seen"),
        }?;
        removal.by_sequence.map_or(Ok(()), |sequence| write!(f, " at sequence {sequence}"))
    })
}
