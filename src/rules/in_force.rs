//! Finds the configuration that was in force at an event, and says where it came from.

use std::sync::Arc;

use super::context::Context;
use super::finding::{Confidence, Detail};
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::ids::{ConsumerId, StreamId};
use crate::track::base::lookup::{Lookup, NoAnswer, Question};
use crate::track::configs::{Known, Source};
use crate::wire::jetstream::info::{ConsumerInfo, StreamInfo};

/// The configuration at the time of an event. If it was not seen, why no lookup supplied it.
pub type ConfigInForce<T> = Result<Known<T>, Option<NoAnswer>>;

impl Context<'_> {
    pub fn with_stream(
        &mut self,
        client: &Arc<Client>,
        id: StreamId,
        then: impl FnOnce(&mut Context<'_>, ConfigInForce<StreamInfo>) + Send + 'static,
    ) {
        let before = self.account.configs.stream(&id).cloned();
        let question = Question::StreamInfo { stream: id.name.clone() };
        self.look_up(client, &id.realm.clone(), vec![question], move |cx, lookup| {
            let stored = in_force(cx.at, before, cx.account.configs.stream(&id), lookup);
            then(cx, stored);
        });
    }

    pub fn with_consumer(
        &mut self,
        client: &Arc<Client>,
        id: ConsumerId,
        then: impl FnOnce(&mut Context<'_>, ConfigInForce<ConsumerInfo>) + Send + 'static,
    ) {
        let before = self.account.configs.consumer(&id).cloned();
        let question =
            Question::ConsumerInfo { stream: id.stream.name.clone(), consumer: id.name.clone() };
        self.look_up(client, &id.stream.realm.clone(), vec![question], move |cx, lookup| {
            let stored = in_force(cx.at, before, cx.account.configs.consumer(&id), lookup);
            then(cx, stored);
        });
    }
}

/// What was read after the event is fresher, unless it has been changed since the event.
fn in_force<T>(
    at: Time,
    before: Option<Known<T>>,
    after: Option<&Known<T>>,
    lookup: &Lookup,
) -> ConfigInForce<T> {
    let after = after.filter(|known| known.changed.is_none_or(|changed| changed < at));
    after.cloned().or(before).ok_or_else(|| lookup.missing.clone())
}

/// Says where a configuration came from. `what` is as in `the configuration of stream ORDERS`.
pub fn config_source<T>(what: &str, known: &Known<T>) -> impl Detail {
    move |finding| match &known.source {
        _ if known.is_before_restart => finding.at_most(Confidence::Possible).seen(
            known.seen,
            format!("{what} was last seen before the server restarted, and may be gone or changed"),
        ),
        Source::Reply(client) => finding
            .involving(client)
            .seen(known.seen, format!("{what} was seen in a reply to {client}")),
        Source::Lookup { assumed } => finding.and(lookup_source(what, known.seen, *assumed)),
        Source::File => finding.note(format!("{what} is from a --known file")),
    }
}

/// Says that something was looked up. `assumed`: the client may be in another account than the lookup.
pub fn lookup_source(what: &str, at: Time, assumed: bool) -> impl Detail {
    move |finding| {
        if assumed {
            let text = format!(
                "{what} was looked up, assuming that the client is in the lookup's account"
            );
            finding.at_most(Confidence::Likely).seen(at, text)
        } else {
            finding.seen(at, format!("{what} was looked up"))
        }
    }
}

/// Says that something was not seen, and why no lookup made up for it.
pub fn not_seen(what: &str, why: Option<&NoAnswer>) -> impl Detail {
    move |finding| {
        finding.note(match why {
            Some(NoAnswer::Off) => format!(
                "{what} was not seen; --lookup (live) or --known (for a capture) would supply it"
            ),
            Some(NoAnswer::Failed(reason)) => format!("{what} was not seen, and {reason}"),
            None => format!("{what} was not seen"),
        })
    }
}

/// Says where a configuration came from, or that it was not seen.
pub fn config_source_or_gap<T>(what: &str, stored: &ConfigInForce<T>) -> impl Detail {
    move |finding| match stored {
        Ok(known) => finding.and(config_source(what, known)),
        Err(why) => finding.and(not_seen(what, why.as_ref())),
    }
}
