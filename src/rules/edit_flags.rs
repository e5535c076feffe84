//! The flags with which `nats stream edit` and `nats consumer edit` set the API's fields.

use std::time::Duration;

use serde_json::{Map, Value};

use super::command::Command;
use crate::wire::jetstream::info::as_duration;

/// In bytes of JSON. With a longer one, a terminal could show the command with a cut in it.
const LONGEST_LIST: usize = 200;

enum Spelling {
    /// `--flag VALUE`. natscli takes a blank or a zero for a flag that was not given.
    Valued(&'static str),
    /// `--flag VALUE`, once for each item of a list. natscli splits an item at its commas.
    Repeated(&'static str),
    /// The flag for true, and the one for false if there is one.
    Switch(&'static str, Option<&'static str>),
}

use Spelling::{Repeated, Switch, Valued};

const STREAM: &[(&str, Spelling)] = &[
    ("allow_atomic", Switch("--allow-batch", Some("--no-allow-batch"))),
    ("allow_batched", Switch("--allow-fast", None)),
    ("allow_direct", Switch("--allow-direct", Some("--no-allow-direct"))),
    ("allow_msg_schedules", Switch("--allow-schedules", None)),
    ("allow_msg_ttl", Switch("--allow-msg-ttl", None)),
    ("allow_rollup_hdrs", Switch("--allow-rollup", Some("--no-allow-rollup"))),
    ("compression", Valued("--compression")),
    ("description", Valued("--description")),
    ("discard", Valued("--discard")),
    ("discard_new_per_subject", Switch("--discard-per-subject", Some("--no-discard-per-subject"))),
    ("duplicate_window", Valued("--dupe-window")),
    ("max_age", Valued("--max-age")),
    ("max_bytes", Valued("--max-bytes")),
    ("max_msg_size", Valued("--max-msg-size")),
    ("max_msgs", Valued("--max-msgs")),
    ("max_msgs_per_subject", Valued("--max-msgs-per-subject")),
    ("no_ack", Switch("--no-ack", Some("--ack"))),
    ("num_replicas", Valued("--replicas")),
    ("subject_delete_marker_ttl", Valued("--subject-del-markers-ttl")),
    ("subjects", Repeated("--subjects")),
];

const CONSUMER: &[(&str, Spelling)] = &[
    ("ack_wait", Valued("--wait")),
    ("deliver_subject", Valued("--target")),
    ("description", Valued("--description")),
    ("filter_subject", Valued("--filter")),
    ("inactive_threshold", Valued("--inactive-threshold")),
    ("max_ack_pending", Valued("--max-pending")),
    ("max_batch", Valued("--max-pull-batch")),
    ("max_bytes", Valued("--max-pull-bytes")),
    ("max_deliver", Valued("--max-deliver")),
    ("max_expires", Valued("--max-pull-expire")),
];

/// `None` if flags cannot set all of those fields.
pub fn for_stream(edit: Command, set: &Map<String, Value>) -> Option<Command> {
    set.iter().try_fold(edit, |edit, (field, value)| with_field(edit, STREAM, field, value))
}

/// `None` if flags cannot set all of those fields.
pub fn for_consumer(edit: Command, set: &Map<String, Value>) -> Option<Command> {
    set.iter().try_fold(edit, |edit, (field, value)| with_field(edit, CONSUMER, field, value))
}

fn with_field(
    edit: Command,
    flags: &[(&str, Spelling)],
    field: &str,
    value: &Value,
) -> Option<Command> {
    let (_, spelling) = flags.iter().find(|(name, _)| *name == field)?;
    match (spelling, value) {
        (Switch(on, _), Value::Bool(true)) => Some(edit.flag(on)),
        (Switch(_, Some(off)), Value::Bool(false)) => Some(edit.flag(off)),
        (Valued(flag), Value::String(text)) if !text.is_empty() => Some(edit.option(flag, text)),
        (Valued(flag), Value::Number(number)) if number.as_u64() > Some(0) => {
            let duration = as_duration(field, value).map(go_duration);
            Some(edit.option(flag, duration.unwrap_or_else(|| number.to_string())))
        }
        (Repeated(flag), Value::Array(items)) if value.to_string().len() <= LONGEST_LIST => {
            items.iter().try_fold(edit, |edit, item| {
                Some(edit.option(flag, item.as_str().filter(|item| !item.contains(','))?))
            })
        }
        _ => None,
    }
}

/// In the largest unit that is exact, though in seconds up to 120 as people write them.
fn go_duration(duration: Duration) -> String {
    const SECOND: u128 = 1_000_000_000;
    const UNITS: [(u128, &str); 5] = [
        (86_400 * SECOND, "d"),
        (3_600 * SECOND, "h"),
        (60 * SECOND, "m"),
        (SECOND, "s"),
        (SECOND / 1000, "ms"),
    ];
    let nanos = duration.as_nanos();
    let fits = |size: u128| nanos.is_multiple_of(size) && (size <= SECOND || nanos > 120 * SECOND);
    let (size, unit) = UNITS.into_iter().find(|(size, _)| fits(*size)).unwrap_or((1, "ns"));
    format!("{}{unit}", nanos / size)
}
