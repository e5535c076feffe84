//! What the capture's names, sequences and times are on the replay's server.

use std::collections::BTreeMap;

use ahash::AHashMap;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::replay::script::{Message, text};
use crate::replay::setup::AccountId;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::header;
use crate::wire::subject::number;

#[derive(Default)]
pub struct Aliases {
    /// The names that servers made up for consumers: from the recorded one, and back to it.
    live_names: AHashMap<String, String>,
    recorded_names: AHashMap<String, String>,
    /// For each stream, the recorded sequences at which the distance to the live ones changes.
    sequences: AHashMap<(AccountId, String), BTreeMap<u64, u64>>,
    /// How much later the replay is than the capture.
    delay: SignedDuration,
}

impl Aliases {
    pub fn delayed_by(delay: SignedDuration) -> Self {
        Self { delay, ..Self::default() }
    }

    pub fn name_consumer(&mut self, recorded: &str, live: &str) {
        if recorded != live {
            self.live_names.insert(recorded.into(), live.into());
            self.recorded_names.insert(live.into(), recorded.into());
        }
    }

    pub fn recorded_name<'a>(&'a self, live: &'a str) -> &'a str {
        self.recorded_names.get(live).map_or(live, String::as_str)
    }

    pub fn live_name<'a>(&'a self, recorded: &'a str) -> &'a str {
        self.live_names.get(recorded).map_or(recorded, String::as_str)
    }

    pub fn stored(&mut self, account: AccountId, stream: &str, recorded: u64, live: u64) {
        if self.sequence(account, stream, recorded) != live {
            let changes = self.sequences.entry((account, stream.into())).or_default();
            // Any higher ones are those of an earlier stream of this name.
            changes.split_off(&recorded);
            changes.insert(recorded, live);
        }
    }

    fn sequence(&self, account: AccountId, stream: &str, recorded: u64) -> u64 {
        let changes = self.sequences.get(&(account, stream.into()));
        let change = changes.and_then(|changes| changes.range(..=recorded).next_back());
        change.map_or(recorded, |(from, to)| to.saturating_add(recorded - from))
    }

    /// Rewrites the sequences that a publish to `stream` expects.
    pub fn translate_publish(&self, account: AccountId, stream: &str, publish: &mut Message) {
        let checks = [header::EXPECTED_LAST_SEQUENCE, header::EXPECTED_SUBJECT_SEQUENCE];
        let moved = |value: &[u8]| {
            let recorded = number(value)?;
            Some(self.sequence(account, stream, recorded)).filter(|live| *live != recorded)
        };
        if checks
            .iter()
            .any(|name| publish.header(name).and_then(|it| moved(it.as_bytes())).is_some())
        {
            publish.edit_headers(|name, value| {
                let live = moved(value).filter(|_| checks.map(str::as_bytes).contains(&name));
                Some(live.map_or_else(|| value.to_vec(), |live| live.to_string().into_bytes()))
            });
        }
    }

    /// Rewrites the consumer in the subject of an API request or an ack.
    pub fn translate_subject(&self, message: &mut Message) {
        let in_request = || message.api()?.consumer;
        let consumer =
            message.acked().map(|ack| ack.route.consumer()).or_else(in_request).map(text);
        if let Some(recorded) = consumer.filter(|name| self.live_names.contains_key(name)) {
            let token = |token| if token == recorded { self.live_name(token) } else { token };
            message.subject = Vec::from_iter(message.subject.split('.').map(token)).join(".");
        }
    }

    /// Rewrites the sequences and times in the body of an API request.
    pub fn translate_body(
        &self,
        account: AccountId,
        stream: &str,
        call: Operation,
        body: &mut Value,
    ) {
        let (sequences, times): (&[_], &[_]) = match call {
            Operation::ConsumerCreate => {
                (&["/config/opt_start_seq"], &["/config/opt_start_time", "/config/pause_until"])
            }
            Operation::ConsumerPause => (&[], &["/pause_until"]),
            _ => (&["/seq", "/up_to_seq"], &["/start_time", "/up_to_time"]),
        };
        for pointer in sequences {
            if let Some(value) = body.pointer_mut(pointer)
                && let Some(recorded) = value.as_u64()
            {
                *value = self.sequence(account, stream, recorded).into();
            }
        }
        for pointer in times {
            // Go writes an unset time as the year 1.
            if let Some(value) = body.pointer_mut(pointer)
                && let Some(time) = value.as_str().and_then(|it| it.parse::<Timestamp>().ok())
                && let Some(later) =
                    time.checked_add(self.delay).ok().filter(|_| time.as_second() > 0)
            {
                *value = later.to_string().into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_sequence_stays_stale() {
        let mut aliases = Aliases::default();
        aliases.stored(0, "S", 5, 5);
        aliases.stored(0, "S", 900, 6);
        let live = [0, 5, 900, 901].map(|recorded| aliases.sequence(0, "S", recorded));
        assert_eq!(live, [0, 5, 6, 7]);
        assert_eq!(aliases.sequence(1, "S", 900), 900);
    }
}
