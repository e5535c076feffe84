mod cause;
mod overlap;

use serde_json::Value;

use self::cause::Cause;
use self::overlap::{Overlap, subject_overlap, wanted_subjects};
use crate::catalog::code::STREAM_NAME_IN_USE;
use crate::prose::counted;
use crate::rules::action::Safety;
use crate::rules::change::Change;
use crate::rules::command::Command;
use crate::rules::config::comparison::Comparison;
use crate::rules::config::defaults::{self, Fields};
use crate::rules::context::Context;
use crate::rules::finding::{Detail, Finding};
use crate::rules::in_force::{ConfigInForce, config_source_or_gap};
use crate::rules::refusal::refusal_facts;
use crate::rules::{Claim, Rule};
use crate::track::base::ids::StreamId;
use crate::track::base::lookup::Question;
use crate::track::event::{Event, Refusal};
use crate::track::requests::recovery::Goal;
use crate::wire::handshake::{Info, Release};
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::info::StreamInfo;

pub static RULE: Rule = Rule {
    id: "immutable-stream-field",
    about: "A stream was created or updated with a setting that cannot change, or that clashes (10052, 10055, 10058, 10065)",
    page: "An update replaces the whole configuration, so a field that is left out counts as its default. `storage`, \
`persist_mode` and `allow_msg_counter` are fixed, and so is `retention` to or from `workqueue`. A `mirror` can only be \
removed, from 2.12 on. Servers before 2.12.5 also fix `max_consumers`, and 2.9 `republish` and any `retention`. `sealed`, \
`deny_delete`, `deny_purge`, `allow_msg_ttl` and `allow_msg_schedules` stay on once they are set.",
    causes: Cause::DOCS,
    check,
};

const INVALID_CONFIG: u32 = 10052;
const MIRROR_NOT_UPDATABLE: u32 = 10055;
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

const UPDATE: &str = "update the stream instead of creating it, or use create-or-update";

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
            let wanted = wanted_subjects(&request, &client.server);
            let before = Overlap::find(&id, &wanted, cx);
            cx.look_up(&client, &id.realm.clone(), vec![Question::StreamList], move |cx, lookup| {
                let found = Overlap::find(&id, &wanted, cx).or(before);
                cx.report(
                    subject_overlap(&id, &wanted, found, lookup).and(refusal_facts(&refusal)),
                );
            })
        }
        (STREAM_NAME_IN_USE, None) | (INVALID_CONFIG | MIRROR_NOT_UPDATABLE, Some(_)) => {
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
    let mut comparison =
        Comparison::new(request, stored_fields, |it| defaults::of_stream(it, server)).fixing(
            |comparison| {
                FIXED
                    .iter()
                    .map(|(field, _)| *field)
                    .filter(|field| named == Some(field) || is_fixed(field, comparison, server))
                    .collect()
            },
        );
    let is_contradicted = comparison.is_contradicted_by(named);
    let is_never_equal = named.is_none()
        && server.is_older_than(Release(2, 10))
        && !comparison.requested("sources").is_null();
    if is_never_equal && comparison.fixed_differences().next().is_none() {
        return has_sources_on_2_9(id);
    }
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
        "max_consumers" => server.is_older_than_patch(Release(2, 12), 5),
        "allow_msg_ttl" if server.is_older_than_patch(Release(2, 11), 2) => true,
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
    let read = Command::on_stream("stream info", id).flag("--json");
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
            .and(recreate(id, stored))
    }
}

fn exists(id: &StreamId, comparison: &Comparison, stored: &ConfigInForce<StreamInfo>) -> Finding {
    let Some(&field) = comparison.differences().first() else {
        return Finding::error(
            Cause::CreateOnExisting,
            format!("stream {} already exists, with another configuration", id.name),
        )
        .fix(format!(
            "compare the request with {}; even the order of subjects counts",
            Command::on_stream("stream info", id).flag("--json")
        ))
        .fix(format!("if only fields that may change differ, {UPDATE}"));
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
            .and(recreate(id, stored))
    } else {
        let info = stored.as_ref().ok().map(|known| &*known.info);
        let edit = Change::update_stream(id, info, comparison.update())
            .costing(cost_of_update(comparison));
        finding
            .fix(format!("{UPDATE}; lower limits then remove the messages above them"))
            .fix_by(format!("or update it once: {edit}"), edit)
    };
    comparison.describe(finding, field)
}

fn has_sources_on_2_9(id: &StreamId) -> Finding {
    Finding::error(Cause::CreateOnExisting, format!("stream {} already exists", id.name))
.note("nats-server 2.9 has a bug: it refuses a second create of a stream with sources, even if nothing differs")
.fix(UPDATE)
}

fn recreate(id: &StreamId, stored: &ConfigInForce<StreamInfo>) -> impl Detail {
    let held = stored
        .as_ref()
        .ok()
        .map(|known| known.info.state.messages)
        .filter(|messages| *messages > 0);
    let held = held
        .map(|messages| format!(" ({} when last seen)", counted(messages, "message")))
        .unwrap_or_default();
    let remove = Change::delete_stream(id);
    let fix = format!(
        "to make the change, {remove} and create it again, which loses its consumers and all its messages{held}"
    );
    move |finding: Finding| finding.fix_by(fix, remove)
}

/// A lower limit removes messages at once. The others decide what is stored and kept from then on.
fn cost_of_update(comparison: &Comparison) -> Safety {
    let lowers = ["max_age", "max_bytes", "max_msgs", "max_msgs_per_subject"]
        .into_iter()
        .any(|limit| comparison.lowers(limit));
    let keeps_otherwise =
        ["discard", "mirror", "retention", "sealed", "sources", "subject_transform"]
            .into_iter()
            .any(|field| comparison.differs(field));
    let (stored, requested) =
        (comparison.stored("subjects").unwrap_or_default(), comparison.requested("subjects"));
    let is_kept = |subject| requested.as_array().is_some_and(|all| all.contains(subject));
    let drops_a_subject = !stored.as_array().into_iter().flatten().all(is_kept);
    if lowers || keeps_otherwise || drops_a_subject { Safety::LosesData } else { Safety::Safe }
}
