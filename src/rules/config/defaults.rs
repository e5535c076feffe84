//! Configurations as the server holds them: with its defaults filled in, so that they can be compared.

use serde_json::{Map, Value, json};

pub type Fields = Map<String, Value>;

const SECOND: i64 = 1_000_000_000;

pub fn of_consumer(config: &Fields) -> Fields {
    let mut fields = stated(config);
    fill(
        &mut fields,
        json!({"deliver_policy": "all", "ack_policy": "none", "replay_policy": "instant", "max_deliver": -1}),
    );
    if !fields.contains_key("deliver_subject") {
        fill(&mut fields, json!({"max_waiting": 512}));
    }
    if fields.get("ack_policy").is_some_and(|policy| policy != "none") {
        fill(&mut fields, json!({"ack_wait": 30 * SECOND, "max_ack_pending": 1000}));
    }
    if let Some(first) = fields.get("backoff").and_then(|backoff| backoff.get(0)).cloned() {
        fields.insert("ack_wait".into(), first);
    }
    match fields.get("durable_name").cloned() {
        Some(name) => fill(&mut fields, json!({"name": name})),
        None => fill(&mut fields, json!({"inactive_threshold": 5 * SECOND})),
    }
    fields.retain(|key, value| (key.as_str(), value.as_str()) != ("priority_policy", Some("none")));
    fields
}

pub fn of_stream(config: &Fields) -> Fields {
    let mut fields = stated(config);
    for limit in ["max_msgs", "max_bytes", "max_consumers", "max_msgs_per_subject", "max_msg_size"]
    {
        fill(&mut fields, json!({limit: -1}));
    }
    let window =
        fields.get("max_age").and_then(Value::as_i64).unwrap_or(i64::MAX).min(120 * SECOND);
    if !fields.contains_key("mirror") && !fields.contains_key("sources") {
        let subjects = json!([fields.get("name")]);
        fill(&mut fields, json!({"subjects": subjects, "duplicate_window": window}));
    }
    if fields.contains_key("subject_delete_marker_ttl") {
        fill(&mut fields, json!({"allow_rollup_hdrs": true, "allow_msg_ttl": true}));
    }
    fill(
        &mut fields,
        json!({"num_replicas": 1, "retention": "limits", "storage": "file", "discard": "old"}),
    );
    fill(&mut fields, json!({"compression": "none", "persist_mode": "default"}));
    fields
}

/// The fields that say something. To the server, absent, 0, false and "" are the same.
pub fn stated(config: &Fields) -> Fields {
    let kept =
        config.iter().filter(|(key, _)| !key.starts_with("_nats.")).filter_map(|(key, value)| {
            let value = without_blanks(value);
            let is_blank = match &value {
                Value::Null | Value::Bool(false) => true,
                Value::Bool(true) => false,
                Value::Number(number) => number.as_f64() == Some(0.0),
                Value::String(text) => text.is_empty(),
                Value::Array(items) => items.is_empty(),
                Value::Object(fields) => fields.is_empty(),
            };
            (!is_blank).then(|| (key.clone(), value))
        });
    kept.collect()
}

fn without_blanks(value: &Value) -> Value {
    match value {
        Value::Object(fields) => Value::Object(stated(fields)),
        Value::Array(items) => items.iter().map(without_blanks).collect(),
        other => other.clone(),
    }
}

fn fill(fields: &mut Fields, defaults: Value) {
    if let Value::Object(defaults) = defaults {
        for (key, value) in defaults {
            fields.entry(key).or_insert(value);
        }
    }
}
