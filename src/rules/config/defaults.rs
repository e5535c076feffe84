//! Configurations as the server holds them: with its defaults filled in, so that they can be compared.

use serde_json::{Map, Value, json};

use crate::wire::handshake::{Info, Release};
use crate::wire::jetstream::info::DEFAULT_MAX_ACK_PENDING;

pub type Fields = Map<String, Value>;

const SECOND: i64 = 1_000_000_000;

/// The server may give these another value than their usual default: one of its limits, or for a
/// mirror a setting of its origin.
pub const UNCERTAIN: [&str; 5] =
    ["duplicate_window", "inactive_threshold", "max_ack_pending", "max_batch", "mirror_direct"];

/// Each field, and one from which the server or a library derives it.
pub const IMPLIED: [(&str, &str); 8] = [
    ("ack_wait", "backoff"),
    ("allow_msg_ttl", "subject_delete_marker_ttl"),
    ("allow_rollup_hdrs", "allow_msg_schedules"),
    ("allow_rollup_hdrs", "subject_delete_marker_ttl"),
    ("duplicate_window", "max_age"),
    ("duplicate_window", "sources"),
    ("priority_timeout", "priority_policy"),
    ("subjects", "sources"),
];

/// The fields that each release added, the first row standing for all up to it.
type FieldHistory = [(Release, &'static str)];

const CONSUMER_FIELDS: &FieldHistory = &[
    (
        Release(2, 9),
        "ack_policy ack_wait backoff deliver_group deliver_policy deliver_subject description direct \
         durable_name filter_subject flow_control headers_only idle_heartbeat inactive_threshold \
         max_ack_pending max_batch max_bytes max_deliver max_expires max_waiting mem_storage name \
         num_replicas opt_start_seq opt_start_time rate_limit_bps replay_policy sample_freq",
    ),
    (Release(2, 10), "filter_subjects metadata"),
    (Release(2, 11), "pause_until priority_groups priority_policy priority_timeout"),
    (Release(2, 14), "sourcing"),
];

const STREAM_FIELDS: &FieldHistory = &[
    (
        Release(2, 9),
        "allow_direct allow_rollup_hdrs deny_delete deny_purge description discard \
         discard_new_per_subject duplicate_window max_age max_bytes max_consumers max_msg_size \
         max_msgs max_msgs_per_subject mirror mirror_direct name no_ack num_replicas placement \
         republish retention sealed sources storage subjects template_owner",
    ),
    (Release(2, 10), "compression consumer_limits first_seq metadata subject_transform"),
    (Release(2, 11), "allow_msg_ttl subject_delete_marker_ttl"),
    (Release(2, 12), "allow_atomic allow_msg_counter allow_msg_schedules persist_mode"),
    (Release(2, 14), "allow_batched"),
];

pub fn of_consumer(config: &Fields, server: &Info) -> Fields {
    let mut fields = as_read_by(server, config, CONSUMER_FIELDS);
    fields.retain(|key, value| (key.as_str(), value.as_str()) != ("priority_policy", Some("none")));
    fill(
        &mut fields,
        json!({"deliver_policy": "all", "ack_policy": "none", "replay_policy": "instant"}),
    );
    unlimited(&mut fields, "max_deliver");
    if !fields.contains_key("deliver_subject") {
        fill(&mut fields, json!({"max_waiting": 512}));
    }
    if fields["ack_policy"] != "none" {
        fill(&mut fields, json!({"max_ack_pending": DEFAULT_MAX_ACK_PENDING}));
    }
    match fields["ack_policy"].as_str() {
        Some("none") => {}
        Some("flow_control") => {
            fill(&mut fields, json!({"flow_control": true, "idle_heartbeat": SECOND}))
        }
        _ => fill(&mut fields, json!({"ack_wait": 30 * SECOND})),
    }
    if let Some(first) = fields.get("backoff").and_then(|backoff| backoff.get(0)).cloned() {
        fields.insert("ack_wait".into(), first);
    }
    if fields.get("priority_policy").is_some_and(|policy| policy == "pinned_client") {
        fill(&mut fields, json!({"priority_timeout": 120 * SECOND}));
    }
    if let Some(name) = fields.get("durable_name").cloned() {
        fill(&mut fields, json!({"name": name}));
    }
    fields
}

pub fn of_stream(config: &Fields, server: &Info) -> Fields {
    let mut fields = as_read_by(server, config, STREAM_FIELDS);
    for limit in ["max_msgs", "max_bytes", "max_consumers", "max_msgs_per_subject", "max_msg_size"]
    {
        unlimited(&mut fields, limit);
    }
    let (is_mirror, has_sources) = (fields.contains_key("mirror"), fields.contains_key("sources"));
    if !is_mirror && !has_sources {
        let subjects = json!([fields.get("name")]);
        fill(&mut fields, json!({"subjects": subjects}));
    }
    if !is_mirror && (!has_sources || server.is_older_than(Release(2, 14))) {
        let age = fields.get("max_age").and_then(Value::as_i64).unwrap_or(i64::MAX);
        fill(&mut fields, json!({"duplicate_window": age.min(120 * SECOND)}));
    }
    let has_markers = fields.contains_key("subject_delete_marker_ttl");
    if has_markers {
        fill(&mut fields, json!({"allow_msg_ttl": true}));
    }
    if has_markers || fields.contains_key("allow_msg_schedules") {
        fill(&mut fields, json!({"allow_rollup_hdrs": true}));
        fields.shift_remove("deny_purge");
    }
    if let Some(Value::Object(republish)) = fields.get_mut("republish") {
        fill(republish, json!({"src": ">"}));
    }
    fill(
        &mut fields,
        json!({"num_replicas": 1, "retention": "limits", "storage": "file", "discard": "old"}),
    );
    fill(&mut fields, json!({"compression": "none", "persist_mode": "default"}));
    fields
}

/// Without the fields that this server does not know. Before 2.12 it drops those without a word.
fn as_read_by(server: &Info, config: &Fields, history: &FieldHistory) -> Fields {
    let mut fields = stated(config);
    fields.retain(|field, _| {
        match history.iter().position(|(_, names)| names.split(' ').any(|name| name == field)) {
            Some(0) => true,
            Some(row) => !server.is_older_than(history[row].0),
            None => !server.is_older_than(Release(2, 12)),
        }
    });
    fields
}

/// To the server, a limit that is left out or negative is -1.
fn unlimited(fields: &mut Fields, limit: &str) {
    if fields.get(limit).is_none_or(|value| value.as_u64().is_none()) {
        fields.insert(limit.into(), json!(-1));
    }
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
