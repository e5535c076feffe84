//! Updates of a consumer, held against what its server is known to refuse.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::change::{Change, shown};
use crate::time::nanos;
use crate::track::account::state::Account;
use crate::track::base::ids::{ConsumerId, Realm};
use crate::wire::jetstream::info::{ConsumerInfo, StreamInfo};

pub struct ConsumerEditor {
    pub id: ConsumerId,
    stored: Option<Arc<ConsumerInfo>>,
    stream: Option<Arc<StreamInfo>>,
    account_limits: Option<Map<String, Value>>,
}

/// The most that a field may be.
pub struct Ceiling {
    pub value: u64,
    /// Where that is set.
    setting: String,
}

impl ConsumerEditor {
    pub fn new(id: &ConsumerId, account: &Account) -> Self {
        Self {
            id: id.clone(),
            stored: account.configs.consumer(id).map(|known| Arc::clone(&known.info)),
            stream: account.configs.stream(&id.stream).map(|known| Arc::clone(&known.info)),
            account_limits: account
                .activity
                .limits
                .clone()
                .filter(|_| id.stream.realm == Realm::OWN),
        }
    }

    /// `set` is a JSON object of the API's fields.
    pub fn update(&self, set: Value) -> Change {
        let mut fields = set.as_object().into_iter().flatten();
        let obstacle = fields.find_map(|(field, value)| self.obstacle(field, value));
        let is_durable = self.stored.as_ref().map(|it| it.config.durable_name.is_some());
        let change = Change::update_consumer(&self.id, is_durable, set);
        match obstacle {
            Some(when) => change.refused(when),
            None => change,
        }
    }

    /// Raises AckWait, or every shorter step of the backoff list that takes its place.
    pub fn wait_at_least(&self, wait: Duration) -> Change {
        let backoff = self.stored.iter().flat_map(|stored| &stored.config.backoff);
        let steps =
            Vec::from_iter(backoff.map(|step| nanos(wait.max(step.get().unwrap_or_default()))));
        self.update(match steps.first() {
            Some(first) => json!({"backoff": steps, "ack_wait": first}),
            None => json!({"ack_wait": nanos(wait)}),
        })
    }

    /// The lowest of those that were seen.
    pub fn ceiling(&self, field: &str) -> Option<Ceiling> {
        let stream = self.stream.as_ref().map(|stream| stream.config.fields());
        let of_stream =
            stream.and_then(|fields| fields.get("consumer_limits")?.get(field)?.as_u64());
        let imposed = self.stored.as_ref().map(|stored| stored.imposed).unwrap_or_default();
        let (of_account, imposed, where_imposed) = match field {
            "max_batch" => {
                (None, imposed.max_batch, "max_request_batch in the server's jetstream limits")
            }
            "max_ack_pending" => (
                self.account_limits.as_ref().and_then(|limits| limits.get(field)?.as_u64()),
                imposed.max_ack_pending,
                "the limit on it of the stream, the account or the server",
            ),
            _ => (None, None, ""),
        };
        [
            (
                of_stream,
                format!("{field} in the consumer_limits of stream {}", self.id.stream.name),
            ),
            (of_account, format!("{field} in the account's limits")),
            (imposed, where_imposed.into()),
        ]
        .into_iter()
        .filter_map(|(value, setting)| {
            Some(Ceiling { value: value.filter(|it| *it > 0)?, setting })
        })
        .min_by_key(|ceiling| ceiling.value)
    }

    /// When the server refuses this value.
    fn obstacle(&self, field: &str, value: &Value) -> Option<String> {
        if field == "deliver_subject" {
            return Some("while anybody subscribes to the present deliver_subject".into());
        }
        let Ceiling { value, setting } =
            self.ceiling(field).filter(|it| value.as_u64() > Some(it.value))?;
        Some(format!("until you raise {setting}, which is {}", shown(field, &value.into())))
    }
}
