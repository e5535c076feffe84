//! Figures, drawn as rows beside a margin, the way a compiler quotes source lines.

use std::time::Duration;

use anstyle::Style;
use serde_json::Value;

use super::text::{DIM, LABEL, aligned, paint, safe, shorten, style_of};
use crate::analyzer::{Figure, Severity};
use crate::rules::finding::{BatchRow, FieldRow, Mark, MarkKind};
use crate::time::spoken;
use crate::wire::jetstream::info::as_duration;

/// One long name should not push a whole table off the screen.
const WIDEST_CELL: usize = 72;

pub fn draw(figure: &Figure, severity: Severity) -> Vec<String> {
    let fault = style_of(severity);
    match figure {
        Figure::Batch { messages } => batch(messages, fault),
        Figure::Comparison { fields } => comparison(fields, fault),
        Figure::Timeline { marks, .. } => timeline(marks, fault),
    }
}

fn batch(messages: &[BatchRow], fault: Style) -> Vec<String> {
    let cells = |row: &BatchRow| {
        let note = row.note.as_deref().map(|note| pointer(fault, note));
        [cell(&row.subject), cell(&row.asks), note.unwrap_or_default()]
    };
    let rows: Vec<_> = messages.iter().map(cells).collect();
    let mut lines = Vec::new();
    let mut previous = None;
    for (message, row) in messages.iter().zip(aligned(&rows)) {
        let sequence = message.batch_sequence;
        if previous.replace(sequence).is_some_and(|before| sequence.saturating_sub(before) > 1) {
            lines.push(beside("…", ""));
        }
        lines.push(beside(&sequence.to_string(), &row));
    }
    lines
}

fn comparison(fields: &[FieldRow], fault: Style) -> Vec<String> {
    let shown = |field: &str, value: &Value| match value {
        Value::Null => "(unset)".to_owned(),
        _ if as_duration(field, value).is_some() => format!("{value} ({})", setting(field, value)),
        _ => cell(&setting(field, value)),
    };
    let [field, stored, requested] = ["field", "stored", "requested"].map(|it| paint(DIM, it));
    let mut rows = vec![[field, stored, requested, String::new()]];
    rows.extend(fields.iter().map(|row| {
        let shown = |value| shown(&row.field, value);
        let stored = row.stored.as_ref().map_or_else(|| "(not seen)".to_owned(), shown);
        let note = if row.fixed { pointer(fault, "cannot change") } else { String::new() };
        [cell(&row.field), stored, shown(&row.requested), note]
    }));
    aligned(&rows).iter().map(|row| beside("", row)).collect()
}

/// A setting's value as JSON, but with its durations in words.
pub(super) fn setting(field: &str, value: &Value) -> String {
    match (value, as_duration(field, value)) {
        (_, Some(duration)) => exactly(duration),
        (Value::Array(items), _) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|it| setting(field, it))).join(", "))
        }
        (Value::Object(members), _) => {
            let member = |(key, it): (&String, _)| format!("{key:?}: {}", setting(key, it));
            format!("{{{}}}", Vec::from_iter(members.iter().map(member)).join(", "))
        }
        _ => value.to_string(),
    }
}

/// Never rounded, since two settings that differ must not look the same.
fn exactly(duration: Duration) -> String {
    const WHOLE: [(&str, u64); 3] = [("days", 86_400), ("h", 3600), ("min", 60)];
    let seconds = duration.as_secs();
    let fits =
        |size| duration.subsec_nanos() == 0 && seconds > size && seconds.is_multiple_of(size);
    match WHOLE.into_iter().find(|(_, size)| fits(*size)) {
        Some((unit, size)) => format!("{} {unit}", seconds / size),
        None if duration.is_zero() => "0".into(),
        None => {
            let mut text = format!("{duration:?}");
            text.insert(text.trim_end_matches(char::is_alphabetic).len(), ' ');
            text
        }
    }
}

fn timeline(marks: &[Mark], fault: Style) -> Vec<String> {
    let Some(first) = marks.first() else { return Vec::new() };
    let cells = |mark: &Mark| {
        let when = match mark.time - first.time {
            after if after.is_zero() => mark.time.of_day().to_string(),
            after => format!("+{}", spoken(after)),
        };
        let (what, style) = match mark.what {
            MarkKind::Delivered => ("delivered", Style::new()),
            MarkKind::Copy => ("copy", fault),
            MarkKind::Ack => ("ack", Style::new()),
            MarkKind::Nak => ("nak", fault),
            MarkKind::InProgress => ("in progress", Style::new()),
            MarkKind::Disconnected => ("disconnected", fault),
        };
        let label = if mark.label == what { String::new() } else { safe(&mark.label) };
        [paint(DIM, when), paint(style, what), label]
    };
    let rows: Vec<_> = marks.iter().map(cells).collect();
    let numbers = marks.iter().map(|mark| format!("#{}", mark.sequence));
    numbers.zip(aligned(&rows)).map(|(number, row)| beside(&number, &row)).collect()
}

fn beside(margin: &str, row: &str) -> String {
    format!("{} {row}", paint(LABEL, format!("{margin:>7} |"))).trim_end().to_owned()
}

fn pointer(style: Style, note: &str) -> String {
    paint(style, format!("<- {}", safe(note)))
}

fn cell(text: &str) -> String {
    safe(&shorten(text, WIDEST_CELL))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn durations_are_in_words_and_exact() {
        for (field, value, shown) in [
            ("ack_wait", json!(30_000_000_000u64), "30 s"),
            ("ack_wait", json!(30_000_000_001u64), "30.000000001 s"),
            ("ack_wait", json!(30_000), "30 µs"),
            ("max_age", json!(604_800_000_000_000u64), "7 days"),
            ("max_age", json!(86_400_000_000_000u64), "24 h"),
            ("max_age", json!(0), "0"),
            ("max_bytes", json!(30_000_000_000u64), "30000000000"),
            ("backoff", json!([500_000_000, 300_000_000_000u64]), "[500 ms, 5 min]"),
            (
                "consumer_limits",
                json!({"inactive_threshold": 5}),
                r#"{"inactive_threshold": 5 ns}"#,
            ),
        ] {
            assert_eq!(setting(field, &value), shown);
        }
    }
}
