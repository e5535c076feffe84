//! Changes to streams and consumers. Each is told twice from one source: as words for a fix's
//! sentence, and as the [`Action`] that goes with it.

use std::fmt;

use serde_json::{Map, Value};

use super::action::{Action, ActionKind, Safety};
use super::command::Command;
use super::edit_flags;
use crate::prose::listed;
use crate::time::spoken;
use crate::track::base::ids::{ConsumerId, Realm, StreamId};
use crate::wire::jetstream::info::{Retention, StreamInfo, as_duration};
use crate::wire::secret::mask_value;

/// Settings that no stream can have together.
const EXCLUSIVE: [[&str; 2]; 8] = [
    ["allow_atomic", "persist_mode async"],
    ["allow_msg_counter", "allow_msg_schedules"],
    ["allow_msg_counter", "allow_msg_ttl"],
    ["allow_msg_counter", "discard new"],
    ["allow_msg_schedules", "deny_purge"],
    ["allow_msg_schedules", "discard new"],
    ["allow_msg_schedules", "sources"],
    ["subject_delete_marker_ttl", "deny_purge"],
];

/// It displays as its command, or as what to do where there is none.
/// `Finding::fix_by` takes it with its sentence.
pub struct Change {
    words: String,
    /// `None` if the server is known to refuse it as things stand.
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
        let mut edit = Command::on_stream("stream edit", id);
        // Unless it is told, natscli turns acks back on.
        if stored.is_some_and(|it| it.config.no_ack) && !set.contains_key("no_ack") {
            edit = edit.flag("--no-ack");
        }
        let obstacle = stored.and_then(|stored| excluding(stored.config.fields(), &set));
        let command = edit_flags::for_stream(edit, &set);
        let action = Action { set, ..on_stream(ActionKind::UpdateStream, id) };
        let change = match command {
            Some(command) => Self::by(command, action),
            None => Self::in_editor(Command::on_stream("stream edit", id), action),
        };
        match obstacle {
            Some(setting) => change.refused(format!("while the stream has {setting}")),
            None => change,
        }
    }

    /// `is_durable` is `None` where that was not seen. The API updates any consumer, but natscli
    /// only a durable one.
    pub fn update_consumer(id: &ConsumerId, is_durable: Option<bool>, set: Value) -> Self {
        let (set, edit) = (fields(set), Command::on_consumer("consumer edit", id));
        let command = edit_flags::for_consumer(edit.clone(), &set);
        let action = Action { set, ..on_consumer(ActionKind::UpdateConsumer, id) };
        match (is_durable, command) {
            (Some(true), Some(command)) => Self::by(command, action),
            (None, Some(command)) => {
                let mut change = Self::by(command, action);
                change.words += " if it is durable, or else where its client creates it";
                change
            }
            // Even in an editor, natscli refuses another AckWait beside a backoff list.
            (Some(true), None) if !action.set.contains_key("backoff") => {
                Self::in_editor(edit, action)
            }
            _ => {
                let words = format!("set {} where its client creates it", settings(&action.set));
                Self { words, action: Some(action) }
            }
        }
    }

    pub fn resume_consumer(id: &ConsumerId) -> Self {
        let command = Command::on_consumer("consumer resume", id);
        Self::by(command, on_consumer(ActionKind::ResumeConsumer, id))
    }

    pub fn reset_consumer(id: &ConsumerId, sequence: u64) -> Self {
        let command = Command::on_consumer("consumer reset", id).option("--sequence", sequence);
        let action =
            Action { sequence: Some(sequence), ..on_consumer(ActionKind::ResetConsumer, id) };
        Self::by(command, action).costing(Safety::LosesState)
    }

    /// `retention` is its stream's, if that was seen. An interest stream drops what only this
    /// consumer was waiting for.
    pub fn delete_consumer(id: &ConsumerId, retention: Option<Retention>) -> Self {
        let command = Command::on_consumer("consumer rm", id);
        Self::by(command, on_consumer(ActionKind::DeleteConsumer, id)).costing(match retention {
            Some(Retention::Limits | Retention::WorkQueue) => Safety::LosesState,
            Some(Retention::Interest) | None => Safety::LosesData,
        })
    }

    pub fn delete_stream(id: &StreamId) -> Self {
        let command = Command::on_stream("stream rm", id);
        Self::by(command, on_stream(ActionKind::DeleteStream, id)).costing(Safety::LosesData)
    }

    pub fn delete_message(id: &StreamId, sequence: u64) -> Self {
        let command = Command::on_stream("stream rmm", id).operand(sequence);
        let action =
            Action { sequence: Some(sequence), ..on_stream(ActionKind::DeleteMessage, id) };
        Self::by(command, action).costing(Safety::LosesData)
    }

    /// Makes it less safe; nothing makes it safer again.
    pub fn costing(mut self, safety: Safety) -> Self {
        self.action.iter_mut().for_each(|action| action.safety = action.safety.max(safety));
        self
    }

    /// Withdraws the action, and says when the server refuses it.
    pub fn refused(self, when: String) -> Self {
        Self {
            words: format!("{} (the server will not take that {when})", self.words),
            action: None,
        }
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
    fn in_editor(edit: Command, action: Action) -> Self {
        let words = format!("set {} in {}", settings(&action.set), edit.flag("--interactive"));
        Self { words, action: Some(action) }
    }
}

/// The stored setting that excludes one of those to be set.
fn excluding(mut config: Map<String, Value>, set: &Map<String, Value>) -> Option<&'static str> {
    let has = |config: &Map<String, Value>, setting: &str| match setting.split_once(' ') {
        Some((field, wanted)) => config.get(field).is_some_and(|value| value == wanted),
        None => config.get(setting).is_some_and(|it| !it.is_null() && *it != false && *it != 0),
    };
    config.extend(set.clone());
    let pair = EXCLUSIVE.into_iter().find(|pair| pair.iter().all(|it| has(&config, it)))?;
    pair.into_iter().find(|setting| !has(set, setting))
}

fn on_stream(kind: ActionKind, id: &StreamId) -> Action {
    Action {
        fix: 0,
        kind,
        stream: id.name.to_string(),
        consumer: None,
        sequence: None,
        set: Map::new(),
        api_prefix: (id.realm != Realm::OWN).then(|| id.realm.prefix().into()),
        command: Vec::new(),
        safety: Safety::Safe,
    }
}

fn on_consumer(kind: ActionKind, id: &ConsumerId) -> Action {
    Action { consumer: Some(id.name.to_string()), ..on_stream(kind, &id.stream) }
}

fn fields(object: Value) -> Map<String, Value> {
    serde_json::from_value(object).unwrap_or_default()
}

/// As in `ack_wait to 5 s and max_deliver to 10`.
fn settings(set: &Map<String, Value>) -> String {
    listed(set.iter().map(|(field, value)| match value {
        Value::Null => format!("{field} to its default"),

        _ => format!("{field} to {}", shown(field, value)),
    }))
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
        // A secret is known by its key, which is harder to find once this is text.
        _ => {
            let mut value = value.clone();
            mask_value(&mut value);
            value.to_string()
        }
    }
}
