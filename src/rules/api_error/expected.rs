//! Tells the errors that clients count on from those that are faults.

use crate::catalog::code::{
    CONSUMER_DOES_NOT_EXIST, CONSUMER_NAME_IN_USE, CONSUMER_NOT_FOUND, CONSUMER_STILL_ACTIVE,
    NO_MESSAGE_FOUND, STREAM_NOT_FOUND,
};
use crate::rules::context::Context;
use crate::rules::finding::{Finding, Severity};
use crate::rules::near_miss::{MOST_CANDIDATES, is_slip_for};
use crate::rules::ordered;
use crate::rules::refusal::diagnostic;
use crate::track::account::state::Account;
use crate::track::event::Refusal;
use crate::track::requests::activity::ApiChange;
use crate::track::requests::recovery::Goal;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::kv;

pub enum Expectation {
    /// Part of what a library does when all is well.
    Routine,
    /// A read that found no message, which may be all that the client wanted to know.
    Miss,
    /// Routine if a create follows, and otherwise this severe.
    Probe(Severity),
    /// Routine if the client then reaches this goal another way.
    Fallback(Goal),
    /// A state of the server or the cluster that a retry may outlast.
    Passing,
    None,
}

pub fn expectation(refusal: &Refusal, account: &Account) -> Expectation {
    use Operation::*;
    let is_passing =
        diagnostic(&refusal.error).is_some_and(|it| it.blameless && it.limit.is_none());
    let otherwise = if is_passing { Expectation::Passing } else { Expectation::None };
    let Some(call) = &refusal.request.api else { return otherwise };
    let fallback = || {
        call.consumer_id()
            .map_or(Expectation::None, |id| Expectation::Fallback(Goal::consumer(&id)))
    };
    let is_bucket = call.stream.as_ref().is_some_and(|name| kv::is_bucket(name));
    let has_gone = || call.consumer_id().and_then(|id| account.configs.consumer_deleted(&id));
    match (refusal.error.err_code, call.operation) {
        (NO_MESSAGE_FOUND, _) if is_bucket => Expectation::Routine,
        (NO_MESSAGE_FOUND, _) => Expectation::Miss,
        // Libraries delete their ephemeral consumers, which may have expired first.
        (STREAM_NOT_FOUND | CONSUMER_NOT_FOUND, ConsumerDelete) if has_gone().is_some() => {
            Expectation::Routine
        }
        (
            STREAM_NOT_FOUND | CONSUMER_NOT_FOUND,
            StreamInfo | StreamDelete | ConsumerInfo | ConsumerDelete,
        ) => Expectation::Probe(Severity::Info),
        // "Create or update" tries the update first.
        (STREAM_NOT_FOUND, _) => Expectation::Probe(Severity::Error),
        (CONSUMER_DOES_NOT_EXIST, ConsumerCreate) => fallback(),
        // Members of a queue group race to create its consumer, and the losers look it up instead.
        (CONSUMER_NAME_IN_USE | CONSUMER_STILL_ACTIVE, ConsumerCreate)
            if call.json().is_some_and(|json| json["config"]["deliver_group"].is_string()) =>
        {
            fallback()
        }
        _ => otherwise,
    }
}

/// Whether somebody has since tried to create what was missing. If that failed, it has its own report.
pub fn was_followed_up(refusal: &Refusal, account: &Account) -> bool {
    let (Some(stream), Some(call)) = (&refusal.stream, &refusal.request.api) else { return false };
    let follows = |change| account.activity.asked(stream, change) > Some(refusal.request.sent);
    if refusal.error.err_code == STREAM_NOT_FOUND && follows(ApiChange::StreamCreate) {
        return true;
    }
    let consumer = match call.operation {
        // Another try alone is no excuse, or a loop of them would never be reported.
        Operation::ConsumerCreate => return false,
        // An ordered consumer's replacement has a new name.
        Operation::ConsumerDelete => Some(None),
        _ => call.consumer_id().map(|id| Some(id.name)),
    };
    let successor = call.consumer.as_deref().and_then(ordered::successor);
    consumer.is_some_and(|name| follows(ApiChange::ConsumerCreate(name)))
        || successor.is_some_and(|name| follows(ApiChange::ConsumerCreate(Some(name))))
}

/// Adds what is known of the thing that was not found.
pub fn with_last_known(finding: Finding, refusal: &Refusal, cx: &Context<'_>) -> Finding {
    let Some(id) = &refusal.stream else { return finding };
    let is_check = finding.severity == Severity::Info;
    let finding = finding.when(is_check, |finding| {
        finding.note(
            "no create was seen to follow; this is harmless if the client only wanted to know",
        )
    });
    if refusal.error.err_code != STREAM_NOT_FOUND {
        let consumer = refusal.request.api.as_ref().and_then(|call| call.consumer_id());
        return match consumer.and_then(|id| cx.account.configs.consumer_deleted(&id)) {
            Some(at) if at < refusal.request.sent => {
                finding.seen(at, "the consumer was seen to be gone")
            }
            Some(_) => {
                finding.note("the consumer existed earlier, so it has expired or been deleted")
            }
            None => finding,
        };
    }
    let deleted = cx.account.activity.asked(id, ApiChange::StreamDelete);
    if let Some(at) = deleted.filter(|at| *at < refusal.request.sent) {
        return finding.seen(at, format!("a client asked to delete {}", id.name));
    }
    let mut names = cx
        .account
        .configs
        .streams_in(&id.realm)
        .take(MOST_CANDIDATES)
        .map(|known| &known.info.config.name);
    finding.with(names.find(|name| is_slip_for(name, &id.name)), |finding, name| {
        finding.fact("nearest_stream", name).note(format!("there is a stream named {name}"))
    })
}
