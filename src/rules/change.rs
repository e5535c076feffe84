//! Changes to streams and consumers. Each is told twice from one source: as words for a fix's
//! sentence, and as the [`Action`] that goes with it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::action::{Action, ActionKind, Safety};
use super::command::Command;
use super::edit_flags;
use crate::prose::listed;
use crate::time::{nanos, spoken};
use crate::track::base::ids::{ConsumerId, Realm, StreamId};
use crate::track::configs::Configs;
use crate::wire::jetstream::info::{ConsumerInfo, StreamInfo, as_duration};

type Fields = Map<String, Value>;

/// It displays as its command, or as what to do where there is none.
/// [`Finding::fix_by`](super::finding::Finding::fix_by) takes it with its sentence.
pub struct Change {
    words: String,
    /// `None` if the server is known to refuse it.
    action: Option<Action>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

impl Change {
    /// `set` is a JSON object of the API's fields.
    pub fn update_stream(id: &StreamId, stored: Option<&StreamInfo>, set: Value) -> Self {
        let set = fields(set);
        let command = edit_flags::for_stream(Command::on_stream("stream edit", id), &set);
        // Unless it is told, `nats stream edit` turns acks back on.
        let keeps_no_ack = stored.is_some_and(|it| it.config.no_ack) && !set.contains_key("no_ack");
        let action = Action { set, ..on_stream(ActionKind::UpdateStream, id) };
        match command {
            Some(command) if keeps_no_ack => Self::by(command.flag("--no-ack"), action),
            Some(command) => Self::by(command, action),
            None => Self::by_hand(Command::on_stream("stream edit", id), action),
        }
    }

    /// Says that it costs more than its kind usually does.
    pub fn costing(mut self, safety: Safety) -> Self {
        self.action.iter_mut().for_each(|action| action.safety = action.safety.max(safety));
        self
    }

    /// Its action, as that of the finding's `fix`th sentence.
    pub fn into_action(self, fix: usize) -> Option<Action> {
        self.action.map(|action| Action { fix, ..action })
    }

    fn by(command: Command, action: Action) -> Self {
        let action = Action { command: command.words(), ..action };
        Self { words: command.to_string(), action: Some(action) }
    }

    /// For fields that natscli has no flag for.
    fn by_hand(edit: Command, action: Action) -> Self {
        let words = format!("set {} in {}", settings(&action.set), edit.flag("--interactive"));
        Self { words, action: Some(action) }
    }
}

/// A consumer, with what decides which updates the server and natscli accept for it.
pub struct ConsumerEditor {
    id: ConsumerId,
    stored: Option<Arc<ConsumerInfo>>,
    stream: Option<Arc<StreamInfo>>,
}

impl ConsumerEditor {
    pub fn new(id: &ConsumerId, configs: &Configs) -> Self {
        Self {
            id: id.clone(),
            stored: configs.consumer(id).map(|known| Arc::clone(&known.info)),
            stream: configs.stream(&id.stream).map(|known| Arc::clone(&known.info)),
        }
    }

    pub fn id(&self) -> &ConsumerId {
        &self.id
    }

    /// The most that the stream's `consumer_limits` allow for a field.
    pub fn ceiling(&self, field: &str) -> Option<u64> {
        let fields = self.stream.as_ref()?.config.fields();
        fields.get("consumer_limits")?.get(field)?.as_u64().filter(|limit| *limit > 0)
    }

    /// `set` is a JSON object of the API's fields.
    pub fn update(&self, set: Value) -> Change {
        let set = fields(set);
        if let Some(obstacle) = set.iter().find_map(|(field, value)| self.obstacle(field, value)) {
            let words = format!("{obstacle}, and then set {}", settings(&set));
            return Change { words, action: None };
        }
        let edit = Command::on_consumer("consumer edit", &self.id);
        let command = edit_flags::for_consumer(edit.clone(), &set);
        let action = Action { set, ..on_consumer(ActionKind::UpdateConsumer, &self.id) };
        // The API updates any consumer, but natscli only a durable one.
        let is_durable = self.stored.as_ref().map(|it| it.config.durable_name.is_some());
        match (is_durable, command) {
            (Some(true), Some(command)) => Change::by(command, action),
            (None, Some(command)) => {
                let mut change = Change::by(command, action);
                change.words += " if it is durable, or else where its client creates it";
                change
            }
            // natscli refuses to change the AckWait of a consumer that has a backoff list.
            (Some(true), None) if !action.set.contains_key("backoff") => {
                Change::by_hand(edit, action)
            }
            _ => {
                let words = format!("set {} where its client creates it", settings(&action.set));
                Change { words, action: Some(action) }
            }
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

    /// What must be done before the server accepts this value.
    fn obstacle(&self, field: &str, value: &Value) -> Option<String> {
        let ceiling = self.ceiling(field).filter(|ceiling| value.as_u64() > Some(*ceiling))?;
        Some(format!(
            "first raise {field} in the consumer_limits of stream {}, where it is {}",
            self.id.stream.name,
            shown(field, &ceiling.into())
        ))
    }
}

fn on_stream(kind: ActionKind, id: &StreamId) -> Action {
    Action {
        fix: 0,
        kind,
        stream: id.name.to_string(),
        consumer: None,
        sequence: None,
        set: Fields::new(),
        api_prefix: (id.realm != Realm::OWN).then(|| id.realm.prefix().into()),
        command: Vec::new(),
        safety: Safety::Safe,
    }
}

fn on_consumer(kind: ActionKind, id: &ConsumerId) -> Action {
    Action { consumer: Some(id.name.to_string()), ..on_stream(kind, &id.stream) }
}

fn fields(object: Value) -> Fields {
    serde_json::from_value(object).unwrap_or_default()
}

/// As in `ack_wait to 5 s and max_deliver to 10`.
fn settings(set: &Fields) -> String {
    listed(set.iter().map(|(field, value)| format!("{field} to {}", shown(field, value))))
}

/// A field's value in a sentence.
pub fn shown(field: &str, value: &Value) -> String {
    match (value, as_duration(field, value)) {
        (Value::Null, _) => "unset".into(),
        (Value::String(text), _) => text.clone(),
        (_, Some(duration)) => spoken(duration),
        (Value::Array(steps), _) if field == "backoff" => {
            format!("[{}]", Vec::from_iter(steps.iter().map(|it| shown("ack_wait", it))).join(", "))
        }
        _ => value.to_string(),
    }
}
