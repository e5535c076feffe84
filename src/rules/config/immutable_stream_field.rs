use serde_json::Value;

use super::comparison::Comparison;
use super::defaults::{self, Fields};
use crate::prose::counted;
use crate::rules::command::nats_command;
use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::in_force::{ConfigInForce, config_source, config_source_or_gap, not_seen};
use crate::rules::refusal::refusal_facts;
use crate::rules::{Claim, Rule, causes};
use crate::track::base::ids::StreamId;
use crate::track::base::lookup::{Lookup, Question};
use crate::track::configs::Known;
use crate::track::event::{Event, Refusal};
use crate::track::requests::recovery::Goal;
use crate::wire::handshake::{Info, Release};
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::info::StreamInfo;
use crate::wire::subject::{Name, overlap};

pub static RULE: Rule = Rule {
    id: "immutable-stream-field",
    about: "A stream was created or updated with a setting that cannot change, or that clashes (10052, 10055, 10058, 10065)",
    page: "An update replaces the whole configuration, so a field that is left out counts as its default. `storage`, \
`persist_mode` and `allow_msg_counter` are fixed, and so is `retention` to or from `workqueue`. A `mirror` can only be \
removed, from 2.12 on. Older servers also fix `max_consumers`, and 2.9 `republish` and any `retention`. `sealed`, \
`deny_delete`, `deny_purge`, `allow_msg_ttl` and `allow_msg_schedules` stay on once they are set.",
    causes: Cause::DOCS,
    check,
};

causes![
    FixedSettingChanged {
        id: "fixed-setting-changed",
        means: "The request states another value of a fixed field.",
        fix: "Keep the value, or delete and create the stream, which loses its messages.",
    },
    OneWaySettingTurnedOff {
        id: "one-way-setting-turned-off",
        means: "A setting that stays on for good is false in the request.",
        fix: "Start from the stored configuration.",
    },
    FieldOmitted {
        id: "field-omitted",
        means: "The request leaves out a fixed field that is stored with another value than its default.",
        fix: "Start from the stored configuration.",
    },
    CreateOnExisting {
        id: "create-on-existing",
        means: "The stream exists with any difference, even in the order of its subjects.",
        fix: "Update it instead, if only free fields differ.",
    },
    SubjectOverlap {
        id: "subject-overlap",
        means: "Another stream already takes one of the subjects.",
        fix: "Use other subjects, or source from that stream with a filter.",
    },
];

const INVALID_CONFIG: u32 = 10052;
const MIRROR_NOT_UPDATABLE: u32 = 10055;
const NAME_IN_USE: u32 = 10058;
const SUBJECTS_OVERLAP: u32 = 10065;

/// Each fixed field and the server's words for it, in lower case.
const FIXED: [(&str, &str); 12] = [
    ("max_consumers", "can not change maxconsumers"),
    ("storage", "can not change storage type"),
    ("retention", "can not change retention"),
    ("sealed", "can not unseal"),
    ("deny_delete", "can not cancel deny message deletes"),
    ("deny_purge", "can not cancel deny purge"),
    ("mirror", "mirror configuration can not be updated"),
    ("republish", "can not change republish"),
    ("allow_msg_ttl", "message ttl status can not be"),
    ("allow_msg_counter", "can not change message counter"),
    ("allow_msg_schedules", "message schedules can not be disabled"),
    ("persist_mode", "can not change persist mode"),
];
const ONE_WAY: [&str; 5] =
    ["sealed", "deny_delete", "deny_purge", "allow_msg_ttl", "allow_msg_schedules"];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Refused(refusal) = event else { return Claim::Pass };
    let call =
        refusal.request.api.as_ref().filter(|call| {
            matches!(call.operation, Operation::StreamCreate | Operation::StreamUpdate)
        });
    let Some((id, Value::Object(request))) =
        call.and_then(|call| call.stream_id().zip(call.json()))
    else {
        return Claim::Pass;
    };
    let (refusal, client) = (refusal.clone(), refusal.client.clone());
    let description = refusal.error.description.to_lowercase();
    let named =
        FIXED.iter().find(|(_, words)| description.contains(words)).map(|(field, _)| *field);
    match (refusal.error.err_code, named) {
        (SUBJECTS_OVERLAP, _) => {
            let wanted = wanted_subjects(&request);
            let before = Overlap::find(&id, &wanted, cx);
            cx.look_up(&client, &id.realm.clone(), vec![Question::StreamList], move |cx, lookup| {
                let found = Overlap::find(&id, &wanted, cx).or(before);
                cx.report(
                    subject_overlap(&id, &wanted, found, lookup).and(refusal_facts(&refusal)),
                );
            })
        }
        (NAME_IN_USE, None) | (INVALID_CONFIG | MIRROR_NOT_UPDATABLE, Some(_)) => {
            cx.with_stream(&client, id.clone(), move |cx, stored| {
                let finding =
                    diagnose(&refusal, &id, request, &stored, named).and(refusal_facts(&refusal));
                match named {
                    Some(_) => cx.report(finding),
                    // "Create or update" may try the create first.
                    None => cx.report_by_outcome(
                        &refusal.client,
                        Goal::request(&refusal.request),
                        finding,
                    ),
                }
            })
        }
        _ => return Claim::Pass,
    }
    Claim::Mine
}

fn diagnose(
    refusal: &Refusal,
    id: &StreamId,
    mut request: Fields,
    stored: &ConfigInForce<StreamInfo>,
    named: Option<&'static str>,
) -> Finding {
    // An option of the request, not a setting of the stream.
    request.remove("pedantic");
    let stored_fields = stored.as_ref().ok().map(|known| known.info.config.fields());
    let server = &refusal.client.server;
    if server.is_older_than(Release(2, 11))
        && let Some(stored) = &stored_fields
    {
        // Those servers drop the fields that they do not know.
        request.retain(|field, _| {
            stored.contains_key(field) || !field.starts_with("allow_") && field != "persist_mode"
        });
    }
    let mut comparison =
        Comparison::new(request, stored_fields, defaults::of_stream).fixing(|comparison| {
            FIXED
                .iter()
                .map(|(field, _)| *field)
                .filter(|field| named == Some(field) || is_fixed(field, comparison, server))
                .collect()
        });
    let is_contradicted = comparison.is_stored_known()
        && named.map_or_else(
            || comparison.differences().is_empty(),
            |field| !comparison.differs(field),
        );
    if is_contradicted {
        comparison.forget_stored();
    }
    let finding = match named {
        Some(field) => comparison.describe(changed(id, field, &comparison, stored), field),
        None => exists(id, &comparison, stored),
    };
    let what = format!("the configuration of {}", id.name);
    if is_contradicted {
        finding.note(format!(
            "{what} as last seen shows no such difference, so it has been changed out of sight"
        ))
    } else {
        finding.and(config_source_or_gap(&what, stored))
    }
}

/// Whether this server refuses this particular change of the field.
fn is_fixed(field: &str, comparison: &Comparison, server: &Info) -> bool {
    let (stored, requested) =
        (comparison.stored(field).unwrap_or_default(), comparison.requested(field));
    match field {
        "max_consumers" => server.is_older_than(Release(2, 12)),
        "republish" => server.is_older_than(Release(2, 10)),
        "retention" => {
            server.is_older_than(Release(2, 10))
                || stored == "workqueue"
                || requested == "workqueue"
        }
        "mirror" => server.is_older_than(Release(2, 12)) || !requested.is_null(),
        _ if ONE_WAY.contains(&field) => stored == true,
        _ => true,
    }
}

fn changed(
    id: &StreamId,
    field: &str,
    comparison: &Comparison,
    stored: &ConfigInForce<StreamInfo>,
) -> Finding {
    let name = &id.name;
    let is_one_way = ONE_WAY.contains(&field);
    let values = if is_one_way && !comparison.is_stored_known() {
        format!("{field}: true")
    } else {
        comparison.stored_values(field)
    };
    let read = nats_command(&id.realm, ["stream", "info", name, "--json"]);
    let start_from_stored = format!(
        "send {values}; an update replaces the whole configuration, so start from the stored one ({read})"
    );
    let summary =
        format!("{field} of stream {name} cannot be changed: {}", comparison.contrast(field));
    if is_one_way && comparison.turns_off(field) {
        Finding::error(
            Cause::OneWaySettingTurnedOff,
            format!("{field} of stream {name} stays on for good, and the request has it false"),
        )
        .fact("current", true)
        .note("some client libraries send false for a setting that the application never named")
        .fix(start_from_stored)
    } else if comparison.omits(field) && !comparison.turns_off(field) {
        Finding::error(Cause::FieldOmitted, summary).fix(start_from_stored)
    } else {
        Finding::error(Cause::FixedSettingChanged, summary)
            .fix(format!("to keep the stream, send {values}"))
            .fix(recreate(id, stored))
    }
}

fn exists(id: &StreamId, comparison: &Comparison, stored: &ConfigInForce<StreamInfo>) -> Finding {
    let update = "update the stream instead of creating it, or use create-or-update";
    let Some(&field) = comparison.differences().first() else {
        return Finding::error(
            Cause::CreateOnExisting,
            format!("stream {} already exists, with another configuration", id.name),
        )
        .fix(format!(
            "compare the request with {}; even the order of subjects counts",
            nats_command(&id.realm, ["stream", "info", &id.name, "--json"])
        ))
        .fix(format!("if only fields that may change differ, {update}"));
    };
    let summary = format!(
        "stream {} already exists, and differs in {field}: {}",
        id.name,
        comparison.contrast(field)
    );
    let finding = Finding::error(Cause::CreateOnExisting, summary);
    let finding = if comparison.fixed_differences().next().is_some() {
        finding
            .fix(format!(
                "an update would be refused too; to keep the stream, send {}",
                comparison.stored_values(field)
            ))
            .fix(recreate(id, stored))
    } else {
        finding.fix(format!("{update}; lower limits then remove the messages above them"))
    };
    comparison.describe(finding, field)
}

fn recreate(id: &StreamId, stored: &ConfigInForce<StreamInfo>) -> String {
    let held = stored
        .as_ref()
        .ok()
        .map(|known| known.info.state.messages)
        .filter(|messages| *messages > 0);
    let held = held
        .map(|messages| format!(" ({} when last seen)", counted(messages, "message")))
        .unwrap_or_default();
    let remove = nats_command(&id.realm, ["stream", "rm", &id.name]);
    format!(
        "to make the change, {remove} and create it again, which loses its consumers and all its messages{held}"
    )
}

fn wanted_subjects(request: &Fields) -> Vec<Name> {
    let requested = defaults::of_stream(request);
    let subjects = requested.get("subjects").and_then(Value::as_array);
    subjects.into_iter().flatten().filter_map(Value::as_str).map(Name::from).collect()
}

struct Overlap {
    other: Known<StreamInfo>,
    subject: Name,
    taken: Name,
}

impl Overlap {
    /// A stream that has been created or changed since the error cannot be blamed for it.
    fn find(id: &StreamId, wanted: &[Name], cx: &Context<'_>) -> Option<Self> {
        (cx.account.configs.streams_in(&id.realm))
            .filter(|other| other.info.config.name != id.name && other.changed <= Some(cx.at))
            .find_map(|other| {
                let (subject, taken) = (other.info.config.subjects.iter())
                    .flat_map(|taken| wanted.iter().map(move |subject| (subject, taken)))
                    .find(|(subject, taken)| overlap(subject.as_bytes(), taken.as_bytes()))?;
                Some(Self { other: other.clone(), subject: subject.clone(), taken: taken.clone() })
            })
    }
}

fn subject_overlap(
    id: &StreamId,
    wanted: &[Name],
    found: Option<Overlap>,
    lookup: &Lookup,
) -> Finding {
    let name = &id.name;
    let Some(Overlap { other, subject, taken }) = found else {
        let list = nats_command(
            &id.realm,
            ["stream", "ls", "--subject", wanted.first().map_or(">", Name::as_str)],
        );
        return Finding::error(Cause::SubjectOverlap, format!("the subjects of stream {name} overlap those of another stream"))
            .fact("field", "subjects")
            .fact("requested", wanted)
            .and(not_seen("the other stream", lookup.missing.as_ref()))
            .fix(format!("find it with {list}, for each subject in turn; then use other subjects, or source from that stream with a filter"));
    };
    let other_name = &other.info.config.name;
    Finding::error(Cause::SubjectOverlap, format!("stream {name} cannot take {subject}, because stream {other_name} takes {taken}"))
        .fact("subject", &subject)
        .fact("conflicting_stream", other_name)
        .fact("conflicting_subject", &taken)
        .and(config_source(&format!("the configuration of {other_name}"), &other))
        .fix(format!("give {name} subjects outside {taken}, or narrow those of {other_name}"))
        .fix(format!(r#"to have the messages in both, leave {subject} out and give {name} "sources": [{{"name": "{other_name}", "filter_subject": "{subject}"}}]"#))
}
