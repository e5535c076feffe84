//! The values behind an error: what the request asked for, and the limit that it met.

use serde_json::{Map, Value};

use crate::catalog::Limit;
use crate::catalog::code::INVALID_JSON;
use crate::prose::{counted, listed};
use crate::rules::context::Context;
use crate::rules::finding::{Detail, Evidence, Finding};
use crate::rules::in_force::config_source_or_gap;
use crate::rules::refusal::{diagnostic, failed_commit};
use crate::time::spoken;
use crate::track::base::ids::Realm;
use crate::track::event::Refusal;
use crate::wire::jetstream::info::as_duration;
use crate::wire::subject::name;

const LONGEST_VALUE: usize = 200;

/// Adds the fields that the catalogue ties to the error, as far as the request has them.
pub fn with_fields(mut finding: Finding, refusal: &Refusal) -> Finding {
    let Refusal { request, error, .. } = refusal;
    let json = request.api.as_ref().and_then(|call| call.json()).unwrap_or_default();
    let named = (error.err_code == INVALID_JSON).then(|| field_named_in(&error.description));
    let catalogued = diagnostic(error).into_iter().flat_map(|entry| &entry.fields);
    let value_of = |field: &str| match field.strip_prefix("header:") {
        Some(header) => request.headers().get(header).map(|value| name(value).as_str().into()),
        None => at_path(&json, field).cloned(),
    };
    // A field that the server does not know, or a map of the application's, may hold a secret.
    let is_setting =
        |field: &&str| !error.description.contains("unknown field") && !field.contains("metadata");
    let found: Vec<(&str, Value)> = (named.flatten().filter(is_setting).into_iter())
        .chain(catalogued.map(String::as_str))
        .filter_map(|field| Some((field.trim_start_matches("header:"), value_of(field)?)))
        .collect();
    let Some((field, value)) = found.first() else {
        return finding.fact("field", named.flatten());
    };
    let shown = found.iter().map(|(field, value)| format!("{field} = {}", shown(field, value)));
    let text = format!("the request has {}", listed(shown));
    // What was seen goes ahead of what is usual.
    finding.evidence.insert(0, Evidence { time: Some(request.sent), text, drawn: false });
    let is_short = value.to_string().len() <= LONGEST_VALUE;
    finding.fact("field", field).fact("value", is_short.then_some(value))
}

/// The field in one of Go's complaints about JSON.
fn field_named_in(description: &str) -> Option<&str> {
    if let Some((_, rest)) = description.split_once("unknown field \"") {
        return rest.split('"').next();
    }
    let (_, rest) = description.split_once("struct field ")?;
    // Go's own type names, which are capitalised, come before the JSON's keys.
    let mut path = rest.split(' ').next()?;
    while path.starts_with(|c: char| c.is_ascii_uppercase() || c == '.') {
        path = path.split_once('.')?.1;
    }
    Some(path)
}

fn at_path<'a>(json: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(json, |value, key| value.get(key)).filter(|value| !value.is_null())
}

fn shown(field: &str, value: &Value) -> String {
    let text = value.to_string();
    match field.rsplit('.').next().and_then(|key| as_duration(key, value)) {
        Some(duration) if !duration.is_zero() => format!("{text} ({})", spoken(duration)),
        _ if text.len() > LONGEST_VALUE => text.chars().take(LONGEST_VALUE).chain(['…']).collect(),
        _ => text,
    }
}

/// Reports a finding with the value of the limit, once that has been read where `limit` says.
/// Only then is it made, so that its fix can use that value too.
pub fn report_with_limit(
    explain: fn(&Refusal, &Context<'_>) -> Finding,
    refusal: &Refusal,
    limit: &'static Limit,
    cx: &mut Context<'_>,
) {
    let finding = {
        let refusal = refusal.clone();
        move |cx: &Context<'_>| explain(&refusal, cx).and(message_size(&refusal))
    };
    let consumer = refusal.request.api.as_ref().and_then(|call| call.consumer_id());
    let is_own = refusal.stream.as_ref().is_some_and(|id| id.realm == Realm::OWN);
    match (limit, refusal.stream.clone(), consumer) {
        (Limit::Stream(key), Some(id), _) => {
            let owner = format!("stream {}", id.name);
            cx.with_stream(&refusal.client, id, move |cx, stored| {
                let fields = stored.as_ref().map(|known| known.info.config.fields());
                let finding = with_setting(finding(cx), &owner, key, fields.unwrap_or_default());
                let finding = finding
                    .and(config_source_or_gap(&format!("the configuration of {owner}"), &stored));
                // The account can limit a stream's consumers too.
                let limits = cx
                    .account
                    .activity
                    .limits
                    .clone()
                    .filter(|_| is_own && !finding.facts.contains_key("limit"));
                cx.report(with_setting(finding, "the account", key, limits.unwrap_or_default()));
            });
        }
        (Limit::Consumer(key), _, Some(id)) => {
            let owner = format!("consumer {}", id.name);
            cx.with_consumer(&refusal.client, id, move |cx, stored| {
                let fields = stored.as_ref().map(|known| known.info.config.fields());
                let finding = with_setting(finding(cx), &owner, key, fields.unwrap_or_default());
                cx.report(
                    finding.and(config_source_or_gap(
                        &format!("the configuration of {owner}"),
                        &stored,
                    )),
                );
            });
        }
        (Limit::Account(key), ..) if is_own => {
            cx.report(match &cx.account.activity.limits {
                Some(limits) => with_setting(finding(cx), "the account", key, limits.clone()),
                None => finding(cx).note("the account's limits were not seen"),
            });
        }
        (Limit::Text, ..) => {
            cx.report(finding(cx).fact("limit", stated_limit(&refusal.error.description)))
        }
        _ => cx.report(finding(cx)),
    }
}

fn message_size(refusal: &Refusal) -> impl Detail {
    let is_one_message = refusal.publish.is_some() && failed_commit(refusal).is_none();
    let (size, sent) = (refusal.request.size, refusal.request.sent);
    move |finding: Finding| {
        finding.when(is_one_message, |finding| {
            finding
                .fact("size", size)
                .seen(sent, format!("the message has {}", counted(size as u64, "byte")))
        })
    }
}

fn with_setting(finding: Finding, owner: &str, key: &str, fields: Map<String, Value>) -> Finding {
    match at_path(&Value::Object(fields), key) {
        // Zero and -1 mean that there is none here, so another limit was met.
        Some(limit) if limit.as_i64().is_none_or(|number| number > 0) => {
            finding.fact("limit", limit).note(format!("{owner} has {key} = {}", shown(key, limit)))
        }
        _ => finding,
    }
}

/// The last quantity in a description. One with a unit, such as `100ms`, stays text.
fn stated_limit(description: &str) -> Option<Value> {
    let mut words = description.rsplit(|c: char| !c.is_alphanumeric() && c != '.');
    let word = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()))?;
    let word = word.trim_end_matches('.');
    Some(word.parse::<u64>().map_or_else(|_| word.into(), Value::from))
}
