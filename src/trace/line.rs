//! An operation as one line for people, and a second for its payload.

use serde_json::Value;

use super::operation::{Content, Operation, Payload};
use crate::analyzer::{Severity, Side};
use crate::report::said;
use crate::report::text::{BOLD, DIM, LABEL, escape, paint, safe, style_of};
use crate::time::spoken;

pub fn render(operation: &Operation) -> String {
    let Operation { time, client, from, op, .. } = operation;
    let arrow = if *from == Side::Client { "->" } else { "<-" };
    let mut parts = vec![
        paint(DIM, time.of_day()),
        paint(LABEL, format!("#{} {}", client.connection, safe(&client.to_string()))),
        format!("{arrow} {}", paint(BOLD, op)),
    ];
    parts.extend(operation.subject.as_deref().map(safe));
    parts.extend(operation.details.iter().map(|(key, value)| detail(key, value)));
    parts.extend(operation.stream.iter().map(|name| detail("stream", &name.as_str().into())));
    parts.extend(operation.headers.iter().map(|(name, value)| safe(&format!("[{name}: {value}]"))));
    if let Some(error) = &operation.error {
        parts.push(paint(style_of(Severity::Error), format!("error {}", safe(&said(error)))));
    }
    if let Some(answers) = &operation.answers {
        let request = safe(answers.subject.as_deref().unwrap_or(answers.op));
        parts.push(paint(
            LABEL,
            format!("(answers {request} after {})", spoken(*time - answers.time)),
        ));
    }
    parts.join(" ") + "\n" + &operation.payload.as_ref().map(payload).unwrap_or_default()
}

fn detail(key: &str, value: &Value) -> String {
    let value = match value {
        Value::String(text) if !text.contains(' ') => safe(text),
        value => safe(&value.to_string()),
    };
    format!("{}{value}", paint(DIM, format!("{key}=")))
}

fn payload(Payload { content, cut }: &Payload) -> String {
    let shown = match content {
        Content::Text(text) => escape(text),
        Content::Base64(text) => format!("(base64) {text}"),
    };
    format!("{:>14} {shown}{}\n", "|", if *cut { "…" } else { "" })
}
