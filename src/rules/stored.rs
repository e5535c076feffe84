//! Finds the configuration that was in force at an event, and says where it came from.

use std::sync::Arc;

use super::context::Context;
use super::finding::{Confidence, Finding};
use crate::time::Time;
use crate::track::client::Client;
use crate::track::configs::{Known, Source};
use crate::track::ids::{ConsumerId, StreamId};
use crate::track::lookup::{Lookup, NoAnswer, Question};
use crate::wire::jetstream::info::{ConsumerInfo, StreamInfo};

/// A configuration, or why a lookup did not supply the one that the wire did not show.
pub type Stored<T> = Result<Known<T>, Option<NoAnswer>>;

impl Context<'_> {
    pub fn with_stream(
        &mut self,
        client: &Arc<Client>,
        id: StreamId,
        then: impl FnOnce(&mut Context<'_>, Stored<StreamInfo>) + Send + 'static,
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
        then: impl FnOnce(&mut Context<'_>, Stored<ConsumerInfo>) + Send + 'static,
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
) -> Stored<T> {
    let after = after.filter(|known| known.changed.is_none_or(|changed| changed < at));
    after.cloned().or(before).ok_or_else(|| lookup.missing.clone())
}

impl Finding {
    /// Says where a configuration came from. `what` is as in `the configuration of stream ORDERS`.
    pub fn relying_on<T>(self, what: &str, known: &Known<T>) -> Self {
        match &known.source {
            Source::Reply(client) => self
                .involving(client)
                .seen(known.seen, format!("{what} was seen in a reply to {client}")),
            Source::Lookup { assumed } => self.looked_up(what, known.seen, *assumed),
            Source::File => self.note(format!("{what} is from a --known file")),
        }
    }

    pub fn looked_up(self, what: &str, at: Time, assumed: bool) -> Self {
        if assumed {
            let text = format!(
                "{what} was looked up, assuming that the client is in the lookup's account"
            );
            self.at_most(Confidence::Likely).seen(at, text)
        } else {
            self.seen(at, format!("{what} was looked up"))
        }
    }

    /// Says that something was not seen, and why no lookup made up for it.
    pub fn lacking(self, what: &str, why: Option<&NoAnswer>) -> Self {
        self.note(match why {
            Some(NoAnswer::Off) => format!(
                "{what} was not seen; --lookup (live) or --known (for a capture) would supply it"
            ),
            Some(NoAnswer::Failed(reason)) => format!("{what} was not seen, and {reason}"),
            None => format!("{what} was not seen"),
        })
    }

    pub fn citing<T>(self, what: &str, stored: &Stored<T>) -> Self {
        match stored {
            Ok(known) => self.relying_on(what, known),
            Err(why) => self.lacking(what, why.as_ref()),
        }
    }
}
