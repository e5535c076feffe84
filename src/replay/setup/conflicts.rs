//! What a refused create or update gives away of the configuration that it met.

use serde_json::{Value, json};

use super::asset::{Asset, Source};
use crate::catalog::code::{
    CONSUMER_ALREADY_EXISTS, CONSUMER_NAME_IN_USE, CONSUMER_STILL_ACTIVE, STREAM_NAME_IN_USE,
};
use crate::replay::script::Refusal;

/// The server's words for a setting that cannot change, the setting, and two values that it can
/// have. The second is for a request that has the first.
fn fixed_settings() -> [(&'static str, &'static str, Value, Value); 17] {
    const SECOND: u64 = 1_000_000_000;
    [
        ("deliver policy", "deliver_policy", json!("new"), json!("all")),
        ("start sequence", "opt_start_seq", json!(1), json!(2)),
        (
            "start time",
            "opt_start_time",
            json!("2000-01-01T00:00:00Z"),
            json!("2001-01-01T00:00:00Z"),
        ),
        ("ack policy", "ack_policy", json!("explicit"), json!("all")),
        ("replay policy", "replay_policy", json!("original"), json!("instant")),
        ("heart beats", "idle_heartbeat", json!(30 * SECOND), json!(60 * SECOND)),
        ("flow control", "flow_control", json!(true), json!(false)),
        ("max waiting", "max_waiting", json!(256), json!(128)),
        ("push consumer to pull", "deliver_subject", json!("unseen.deliver"), Value::Null),
        ("pull consumer to push", "deliver_subject", Value::Null, Value::Null),
        ("storage type can not", "mem_storage", json!(true), json!(false)),
        ("change storage type", "storage", json!("memory"), json!("file")),
        ("retention policy", "retention", json!("workqueue"), json!("limits")),
        ("maxconsumers", "max_consumers", json!(1000), json!(2000)),
        ("deny message deletes", "deny_delete", json!(true), json!(true)),
        ("deny purge", "deny_purge", json!(true), json!(true)),
        ("ttl status", "allow_msg_ttl", json!(true), json!(false)),
    ]
}

/// Whether the refusal proves that something of the requested name exists.
pub fn met_existing(refusal: &Refusal) -> bool {
    const IN_USE: [u32; 4] =
        [CONSUMER_NAME_IN_USE, STREAM_NAME_IN_USE, CONSUMER_STILL_ACTIVE, CONSUMER_ALREADY_EXISTS];
    IN_USE.contains(&refusal.code) || differing(refusal, &Value::Null).is_some()
}

/// Takes the asset to be what was `requested`, but for one setting.
pub fn infer(asset: &mut Asset, requested: &Value, refusal: &Refusal) {
    let mut config = requested.clone();
    let (field, value) = differing(refusal, requested)
        .unwrap_or(("description", json!("differs from the request in some way")));
    if let (Some(config), "deliver_policy") = (config.as_object_mut(), field) {
        config.retain(|key, _| !key.starts_with("opt_start_"));
    }
    asset.describe(&config, Source::Refusal);
    asset.imply(field, value, "the request had to differ");
}

fn differing(refusal: &Refusal, requested: &Value) -> Option<(&'static str, Value)> {
    let is_about_change = refusal.says("can not") || refusal.says("cannot");
    let settings = fixed_settings().into_iter().filter(|_| is_about_change);
    let (_, field, one, other) = { settings }.find(|(words, ..)| refusal.says(words))?;
    Some((field, if requested[field] == one { other } else { one }))
}
