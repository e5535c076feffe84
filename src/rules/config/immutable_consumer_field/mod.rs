mod cause;
mod refused;

use serde_json::json;

use self::cause::Cause;
use self::refused::{RefusedConfig, switches_kind};
use crate::catalog::code::CONSUMER_ALREADY_EXISTS;
use crate::rules::config::comparison::Comparison;
use crate::rules::config::defaults::{self, Fields};
use crate::rules::consumer_editor::ConsumerEditor;
use crate::rules::context::Context;
use crate::rules::refusal::refusal_facts;
use crate::rules::{Claim, Rule};
use crate::track::event::Event;
use crate::track::requests::recovery::Goal;
use crate::wire::handshake::{Info, Release};
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::info::{ConsumerInfo, StreamInfo};

pub static RULE: Rule = Rule {
    id: "immutable-consumer-field",
    about: "A consumer was created or updated with a setting that cannot change (10012, 10148)",
    page: "The server names only the first fixed field that differs, and not its stored value. An update replaces \
the whole configuration, so a field that is left out counts as its default. Fixed are `deliver_policy`, \
`mem_storage` (from 2.14.4), `opt_start_seq`, `opt_start_time`, `ack_policy`, `replay_policy`, `idle_heartbeat`, `flow_control`, \
`max_waiting`, and having a `deliver_subject`. Stored values come from replies that passed the proxy, from `--lookup` \
or from `--known`.",
    causes: Cause::DOCS,
    check,
};

const CREATE_FAILED: u32 = 10012;
const POLICY_INVALID: u32 = 10094;

/// Each fixed field and the server's words for it, in the order in which it tests them.
const FIXED: [(&str, &str); 12] = [
    ("deliver_policy", "deliver policy can not be updated"),
    ("mem_storage", "storage type can not be updated"),
    ("direct", "direct can not be updated"),
    ("sourcing", "sourcing can not be updated"),
    ("opt_start_seq", "start sequence can not be updated"),
    ("opt_start_time", "start time can not be updated"),
    ("ack_policy", "ack policy can not be updated"),
    ("replay_policy", "replay policy can not be updated"),
    ("idle_heartbeat", "heart beats can not be updated"),
    ("flow_control", "flow control can not be updated"),
    ("deliver_subject", "consumer to pu"),
    ("max_waiting", "max waiting can not be updated"),
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Refused(refusal) = event else { return Claim::Pass };
    let Some(call) =
        refusal.request.api.as_ref().filter(|call| call.operation == Operation::ConsumerCreate)
    else {
        return Claim::Pass;
    };
    let request = call.json().and_then(|json| json.get("config")?.as_object().cloned());
    let Some((id, request)) = call.consumer_id().zip(request) else { return Claim::Pass };
    let named = match refusal.error.err_code {
        CONSUMER_ALREADY_EXISTS => None,
        code => {
            let field =
                match code {
                    CREATE_FAILED => FIXED
                        .iter()
                        .find(|(_, words)| refusal.error.description.contains(words))
                        .map(|(field, _)| *field),
                    POLICY_INVALID => cx.account.configs.consumer(&id).and_then(|known| {
                        omitted_start(&request, &known.info, &refusal.client.server)
                    }),
                    _ => None,
                };
            let Some(field) = field else { return Claim::Pass };
            Some(field)
        }
    };
    let refusal = refusal.clone();
    let stream = cx.account.configs.stream(&id.stream).map(|known| known.info.clone());
    cx.with_consumer(&refusal.client.clone(), id.clone(), move |cx, stored| {
        let info = stored.as_ref().ok().map(|known| &*known.info);
        let comparison = compare(request, info, &refusal.client.server)
            .inheriting(limits(stream.as_deref(), info));
        let retention = stream.map(|stream| stream.config.retention);
        let editor = ConsumerEditor::new(&id, cx.account);
        let refused = RefusedConfig {
            refusal: &refusal,
            id: &id,
            stored: &stored,
            comparison,
            retention,
            editor,
        };
        let finding =
            refused.diagnose(named).and(refusal_facts(&refusal)).fact("consumer", &id.name);
        match named {
            Some(_) => cx.report(finding),
            // "Create or update" may try the create first.
            None => cx.report_by_outcome(&refusal.client, Goal::request(&refusal.request), finding),
        }
    });
    Claim::Mine
}

/// An update that keeps the policy but drops its start fails validation before any comparison.
fn omitted_start(request: &Fields, stored: &ConsumerInfo, server: &Info) -> Option<&'static str> {
    let comparison = Comparison::new(request.clone(), Some(stored.config.fields()), |it| {
        defaults::of_consumer(it, server)
    });
    let omitted = ["opt_start_seq", "opt_start_time"]
        .into_iter()
        .find(|field| comparison.omits(field) && comparison.differs(field));
    omitted.filter(|_| !comparison.differs("deliver_policy"))
}

/// The limits of the server, the account and the stream, which a consumer gets unless it names its own.
fn limits(stream: Option<&StreamInfo>, stored: Option<&ConsumerInfo>) -> Fields {
    let imposed = stored.map(|info| info.imposed).unwrap_or_default();
    let imposed =
        json!({"max_batch": imposed.max_batch, "max_ack_pending": imposed.max_ack_pending});
    let of_stream = stream.and_then(|stream| stream.config.fields().remove("consumer_limits"));
    [imposed]
        .iter()
        .chain(&of_stream)
        .filter_map(|it| it.as_object())
        .flat_map(defaults::stated)
        .collect()
}

fn compare(request: Fields, stored: Option<&ConsumerInfo>, server: &Info) -> Comparison {
    Comparison::new(request, stored.map(|info| info.config.fields()), |it| {
        defaults::of_consumer(it, server)
    })
    .fixing(|comparison| {
        let switches = switches_kind(comparison);
        let is_fixed = |field: &&str| match *field {
            "deliver_subject" => switches || !comparison.is_stored_known(),
            // Its default follows from the kind, so it says nothing more.
            "max_waiting" => !switches,
            "mem_storage" => !server.is_older_than_patch(Release(2, 14), 4),
            _ => true,
        };
        FIXED.iter().map(|(field, _)| *field).filter(is_fixed).collect()
    })
}
