use serde_json::Value;

use super::comparison::Comparison;
use super::defaults::{self, Fields};
use crate::rules::command::nats_command;
use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::in_force::{ConfigInForce, config_source_or_gap};
use crate::rules::refusal::refusal_facts;
use crate::rules::{Claim, Rule, causes};
use crate::track::base::ids::ConsumerId;
use crate::track::event::{Event, Refusal};
use crate::track::requests::recovery::Goal;
use crate::wire::handshake::Release;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::info::ConsumerInfo;

pub static RULE: Rule = Rule {
    id: "immutable-consumer-field",
    about: "A consumer was created or updated with a setting that cannot change (10012, 10148)",
    page: "The server names only the first fixed field that differs, and not its stored value. An update replaces \
the whole configuration, so a field that is left out counts as its default. Fixed are `deliver_policy`, \
`mem_storage`, `opt_start_seq`, `opt_start_time`, `ack_policy`, `replay_policy`, `idle_heartbeat`, `flow_control`, \
`max_waiting`, and having a `deliver_subject`. Stored values come from replies that passed the proxy, from `--lookup` \
or from `--known`.",
    causes: Cause::DOCS,
    check,
};

causes![
    StartPositionChanged {
        id: "start-position-changed",
        means: "`deliver_policy`, `opt_start_seq` or `opt_start_time` differs.",
        fix: "Send the stored value. To move the consumer, reset it (2.14 and later), or delete and create it, which loses its ack state.",
    },
    FixedSettingChanged {
        id: "fixed-setting-changed",
        means: "Another fixed field differs.",
        fix: "Send the stored value, or create a consumer under a new name.",
    },
    FieldOmitted {
        id: "field-omitted",
        means: "The request leaves out a fixed field that is stored with another value than its default.",
        fix: "Start from the stored configuration.",
    },
    PushPullSwitch {
        id: "push-pull-switch",
        means: "`deliver_subject` appears or disappears.",
        fix: "Create a consumer under a new name.",
    },
    CreateOnExisting {
        id: "create-on-existing",
        means: "The action is `create`, and the consumer exists with any difference.",
        fix: "Use the action `update`, if only free fields differ.",
    },
    ConfigUnseen {
        id: "config-unseen",
        means: "A 2.9 server blames `max_waiting`, which it also does for a push consumer, and the stored configuration was not seen.",
        fix: "Read the consumer's info, or use `--lookup`.",
    },
];

const CREATE_FAILED: u32 = 10012;
const POLICY_INVALID: u32 = 10094;
const ALREADY_EXISTS: u32 = 10148;
const RESET_SINCE: Release = Release(2, 14);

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
const START_POSITION: [&str; 3] = ["deliver_policy", "opt_start_seq", "opt_start_time"];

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
        ALREADY_EXISTS => None,
        code => {
            let field = match code {
                CREATE_FAILED => FIXED
                    .iter()
                    .find(|(_, words)| refusal.error.description.contains(words))
                    .map(|(field, _)| *field),
                POLICY_INVALID => cx
                    .account
                    .configs
                    .consumer(&id)
                    .and_then(|known| omitted_start(&request, &known.info)),
                _ => None,
            };
            let Some(field) = field else { return Claim::Pass };
            Some(field)
        }
    };
    let refusal = refusal.clone();
    let stream = cx.account.configs.stream(&id.stream).map(|known| known.info.config.fields());
    let stream = defaults::stated(&stream.unwrap_or_default());
    cx.with_consumer(&refusal.client.clone(), id.clone(), move |cx, stored| {
        let limits = stream.get("consumer_limits").and_then(Value::as_object).cloned();
        let comparison = compare(request, stored.as_ref().ok().map(|known| &*known.info), &refusal)
            .inheriting(limits.unwrap_or_default());
        let retention = stream.get("retention").and_then(Value::as_str);
        let change = Change { refusal: &refusal, id: &id, stored: &stored, comparison, retention };
        let finding =
            change.diagnose(named).and(refusal_facts(&refusal)).fact("consumer", &id.name);
        match named {
            Some(_) => cx.report(finding),
            // "Create or update" may try the create first.
            None => cx.report_by_outcome(&refusal.client, Goal::request(&refusal.request), finding),
        }
    });
    Claim::Mine
}

/// An update that keeps the policy but drops its start fails validation before any comparison.
fn omitted_start(request: &Fields, stored: &ConsumerInfo) -> Option<&'static str> {
    let comparison =
        Comparison::new(request.clone(), Some(stored.config.fields()), defaults::of_consumer);
    let omitted = ["opt_start_seq", "opt_start_time"]
        .into_iter()
        .find(|field| comparison.omits(field) && comparison.differs(field));
    omitted.filter(|_| !comparison.differs("deliver_policy"))
}

fn compare(request: Fields, stored: Option<&ConsumerInfo>, refusal: &Refusal) -> Comparison {
    Comparison::new(request, stored.map(|info| info.config.fields()), defaults::of_consumer).fixing(
        |comparison| {
            let switches = switches_kind(comparison);
            let is_fixed = |field: &&str| match *field {
                "deliver_subject" => switches || !comparison.is_stored_known(),
                // Its default follows from the kind, so it says nothing more.
                "max_waiting" => !switches,
                "mem_storage" => !refusal.client.server.is_older_than(Release(2, 11)),
                _ => true,
            };
            FIXED.iter().map(|(field, _)| *field).filter(is_fixed).collect()
        },
    )
}

fn switches_kind(comparison: &Comparison) -> bool {
    comparison
        .stored("deliver_subject")
        .is_some_and(|stored| stored.is_null() != comparison.omits("deliver_subject"))
}

struct Change<'a> {
    refusal: &'a Refusal,
    id: &'a ConsumerId,
    stored: &'a ConfigInForce<ConsumerInfo>,
    comparison: Comparison,
    /// The stream's, if it was seen.
    retention: Option<&'a str>,
}

impl Change<'_> {
    fn diagnose(mut self, named: Option<&'static str>) -> Finding {
        let is_2_9 = self.refusal.client.server.is_older_than(Release(2, 10));
        // 2.9 tests max_waiting first, so it blames that for a switch between push and pull.
        let is_switch =
            switches_kind(&self.comparison) || is_2_9 && !self.comparison.omits("deliver_subject");
        let named =
            named.map(
                |field| if field == "max_waiting" && is_switch { "deliver_subject" } else { field },
            );
        let is_contradicted = self.comparison.is_stored_known()
            && named.map_or_else(
                || self.comparison.differences().is_empty(),
                |field| !self.comparison.differs(field),
            );
        let what = format!("the configuration of {}", self.id.name);
        if is_contradicted && is_2_9 && named == Some("opt_start_time") {
            return self.unchanged_start_time().and(config_source_or_gap(&what, self.stored));
        }
        if is_contradicted {
            self.comparison.forget_stored();
        }
        let finding = match named {
            Some("max_waiting") if is_2_9 && !self.comparison.is_stored_known() => {
                self.unseen_on_2_9()
            }
            Some(field) => self.comparison.describe(self.changed(field), field),
            None => self.exists(),
        };
        if is_contradicted {
            finding.note(format!(
                "{what} as last seen shows no such difference, so it has been changed out of sight"
            ))
        } else {
            finding.and(config_source_or_gap(&what, self.stored))
        }
    }

    fn changed(&self, field: &str) -> Finding {
        let (name, stream, comparison) = (&self.id.name, &self.id.stream.name, &self.comparison);
        let summary = format!(
            "{field} of consumer {name} on {stream} cannot be changed: {}",
            comparison.contrast(field)
        );
        let keep = format!(
            "to keep the consumer, send {}{}",
            comparison.stored_values(field),
            self.where_to_read()
        );
        // Only a push consumer can have these two, and the server tests them before the kind.
        let is_of_push = matches!(field, "idle_heartbeat" | "flow_control");
        if field == "deliver_subject" || is_of_push && switches_kind(comparison) {
            let (from, to) = if comparison.omits("deliver_subject") {
                ("push", "pull")
            } else {
                ("pull", "push")
            };
            let finding = Finding::error(
                Cause::PushPullSwitch,
                format!(
                    "consumer {name} on {stream} is a {from} consumer, and cannot become a {to} consumer"
                ),
            );
            self.recreating(finding.fix(format!("use it as a {from} consumer")))
        } else if comparison.omits(field) && !comparison.turns_off(field) {
            Finding::error(Cause::FieldOmitted, summary).fix(format!(
                "{keep}: an update replaces the whole configuration, so start from the stored one"
            ))
        } else if START_POSITION.contains(&field) {
            self.moving(
                Finding::error(Cause::StartPositionChanged, summary)
                    .fix(format!("{keep}; it resumes after its last ack wherever it started")),
            )
        } else {
            self.recreating(Finding::error(Cause::FixedSettingChanged, summary).fix(keep))
        }
    }

    fn exists(&self) -> Finding {
        let (name, stream, comparison) = (&self.id.name, &self.id.stream.name, &self.comparison);
        let exists = format!("consumer {name} already exists on {stream}");
        let update = "use create-or-update, or the action `update`, instead of `create`";
        let Some(&field) = comparison.differences().first() else {
            return Finding::error(
                Cause::CreateOnExisting,
                format!("{exists}, with another configuration"),
            )
            .fix(format!(
                "compare the request with the stored configuration{}",
                self.where_to_read()
            ))
            .fix(format!("if only fields that may change differ, {update}"));
        };
        let finding = Finding::error(
            Cause::CreateOnExisting,
            format!("{exists}, and differs in {field}: {}", comparison.contrast(field)),
        );
        let finding = if comparison.fixed_differences().next().is_some() {
            self.recreating(finding.fix(format!(
                "an update would be refused too; to keep the consumer, send {}",
                comparison.stored_values(field)
            )))
        } else {
            finding.fix(format!("{update}: every field that differs may be changed"))
        };
        comparison.describe(finding, field)
    }

    fn unseen_on_2_9(&self) -> Finding {
        let summary = format!(
            "consumer {} on {} is a push consumer, or has another max_waiting; neither can be changed",
            self.id.name, self.id.stream.name
        );
        Finding::error(Cause::ConfigUnseen, summary)
            .fix(format!("send its stored deliver_subject and max_waiting{}", self.where_to_read()))
    }

    fn unchanged_start_time(&self) -> Finding {
        let summary = format!(
            "consumer {} on {} cannot be updated, although its opt_start_time is unchanged",
            self.id.name, self.id.stream.name
        );
        let finding = Finding::error(Cause::StartPositionChanged, summary)
            .note("nats-server 2.9 has a bug: it refuses any update of a consumer that has a start time")
            .fix("upgrade the server to 2.10 or later");
        self.comparison.describe(self.recreating(finding), "opt_start_time")
    }

    fn moving(&self, finding: Finding) -> Finding {
        let can_reset =
            self.refusal.client.server.release().is_some_and(|release| release >= RESET_SINCE);
        let policy = self.comparison.stored("deliver_policy").unwrap_or_default();
        let has_floor = self.comparison.stored("opt_start_seq").and_then(|start| start.as_u64());
        let wanted = self.comparison.requested("opt_start_seq").as_u64();
        let resettable = wanted.filter(|wanted| {
            can_reset && (policy == "all" || has_floor.is_some_and(|floor| *wanted >= floor))
        });
        let finding = finding.with(resettable, |finding, sequence| {
            let (stream, start) = (&self.id.stream, sequence.to_string());
            let reset = nats_command(
                &stream.realm,
                ["consumer", "reset", &stream.name, &self.id.name, "--sequence", &start],
            );
            finding.fix(format!(
                "to move it to sequence {sequence}, run {reset}, which forgets what is pending"
            ))
        });
        self.recreating(finding)
    }

    /// How to get the change after all, and where the new consumer should start.
    fn recreating(&self, finding: Finding) -> Finding {
        let remove = self.command("rm");
        let recreate = match self.retention {
            Some("workqueue") => {
                return finding.fix(format!(
                    "to make the change, {remove} and create it again with deliver_policy all: a work queue keeps \
                     what is not yet acked, and allows neither another start nor a second consumer of the same subjects"
                ));
            }
            Some("interest") => format!(
                "to make the change, create a consumer under a new name, and {remove} only once that has caught up: \
                 with interest retention, removing it deletes the messages that no other consumer is waiting for. \
                 Its ack state is not carried over"
            ),
            _ => format!(
                "to make the change, use a new name, or {remove} and create it again; its ack state is lost either way"
            ),
        };
        let known = self.stored.as_ref().ok().filter(|known| {
            self.comparison.is_stored_known() && known.info.ack_floor.consumer_seq > 0
        });
        let Some(known) = known else {
            return finding.fix(format!(
                "{recreate}, so first read the ack floor with {} and start one above it",
                self.command("info")
            ));
        };
        let floor = known.info.ack_floor.stream_seq;
        let resume = floor.saturating_add(1);
        finding.fact("ack_floor", floor).fact("resume_sequence", resume).fix(format!(
            "{recreate}. Its ack floor was {floor} when last seen, so deliver_policy by_start_sequence with opt_start_seq {resume} \
             skips nothing, and repeats what was acked above that"
        ))
    }

    fn where_to_read(&self) -> String {
        if self.comparison.is_stored_known() {
            String::new()
        } else {
            format!(" (see {})", self.command("info"))
        }
    }

    fn command(&self, verb: &str) -> String {
        nats_command(&self.id.stream.realm, ["consumer", verb, &self.id.stream.name, &self.id.name])
    }
}
