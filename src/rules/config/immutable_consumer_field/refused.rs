//! The finding for a configuration that the server refused, and the ways around it.

use crate::rules::action::Safety;
use crate::rules::change::Change;
use crate::rules::command::Command;
use crate::rules::config::comparison::Comparison;
use crate::rules::consumer_editor::ConsumerEditor;
use crate::rules::finding::Finding;
use crate::rules::in_force::{ConfigInForce, config_source_or_gap};
use crate::track::base::ids::ConsumerId;
use crate::track::event::Refusal;
use crate::wire::handshake::Release;
use crate::wire::jetstream::info::{ConsumerInfo, Retention};

use super::cause::Cause;

const RESET_SINCE: Release = Release(2, 14);
const START_POSITION: [&str; 3] = ["deliver_policy", "opt_start_seq", "opt_start_time"];
/// Another filter or fewer attempts leave messages unread, and a threshold lets the consumer expire.
fn cost_of_update(comparison: &Comparison) -> Safety {
    let is_refiltered =
        comparison.differs("filter_subject") || comparison.differs("filter_subjects");
    if is_refiltered || comparison.lowers("max_deliver") {
        Safety::LosesData
    } else if comparison.lowers("inactive_threshold") {
        Safety::LosesState
    } else {
        Safety::Safe
    }
}

pub fn switches_kind(comparison: &Comparison) -> bool {
    comparison
        .stored("deliver_subject")
        .is_some_and(|stored| stored.is_null() != comparison.omits("deliver_subject"))
}

pub struct RefusedConfig<'a> {
    pub refusal: &'a Refusal,
    pub id: &'a ConsumerId,
    pub stored: &'a ConfigInForce<ConsumerInfo>,
    pub comparison: Comparison,
    /// The stream's, if it was seen.
    pub retention: Option<Retention>,
    pub editor: ConsumerEditor,
}

impl RefusedConfig<'_> {
    pub fn diagnose(mut self, named: Option<&'static str>) -> Finding {
        let is_2_9 = self.refusal.client.server.is_older_than(Release(2, 10));
        // 2.9 tests max_waiting first, so it blames that for a switch between push and pull.
        let is_switch =
            switches_kind(&self.comparison) || is_2_9 && !self.comparison.omits("deliver_subject");
        let named =
            named.map(
                |field| if field == "max_waiting" && is_switch { "deliver_subject" } else { field },
            );
        let is_contradicted = self.comparison.is_contradicted_by(named);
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
        } else if comparison.omits("durable_name")
            && comparison.differs("inactive_threshold")
            && comparison.omits("inactive_threshold")
        {
            finding.note("the server compares before it gives a consumer that is not durable its default inactive_threshold, so even the same create is refused")
.fix(format!("{update}; or state inactive_threshold in every create"))
        } else {
            let edit = self.editor.update(comparison.update()).costing(cost_of_update(comparison));
            finding
                .fix(format!("{update}: every field that differs may be changed"))
                .fix_by(format!("or update it once: {edit}"), edit)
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
            let reset = Change::reset_consumer(self.id, sequence);
            finding.fix_by(
                format!(
                    "to move it to sequence {sequence}, run {reset}, which forgets what is pending"
                ),
                reset,
            )
        });
        self.recreating(finding)
    }

    /// How to get the change after all, and where the new consumer should start.
    fn recreating(&self, finding: Finding) -> Finding {
        let remove = Change::delete_consumer(self.id, self.retention);
        let recreate = match self.retention {
            Some(Retention::WorkQueue) => {
                return finding.fix_by(format!(
                    "to make the change, {remove} and create it again with deliver_policy all: a work queue keeps \
                     what is not yet acked, and allows neither another start nor a second consumer of the same subjects"), remove);
            }
            Some(Retention::Interest) => format!(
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
        let floor = known.map(|known| known.info.ack_floor.stream_seq);
        let resume = floor.map(|floor| floor.saturating_add(1));
        let fix = match floor.zip(resume) {
            Some((floor, resume)) => format!(
                "{recreate}. Its ack floor was {floor} when last seen, so deliver_policy by_start_sequence with opt_start_seq {resume} \
                 skips nothing, and repeats what was acked above that"
            ),
            None => format!(
                "{recreate}, so first read the ack floor with {} and start one above it",
                self.info()
            ),
        };
        let finding = finding.fact("ack_floor", floor).fact("resume_sequence", resume);
        match self.retention {
            // There the deletion comes last, at a time that only its owner knows.
            Some(Retention::Interest) => finding.fix(fix),
            _ => finding.fix_by(fix, remove),
        }
    }

    fn where_to_read(&self) -> String {
        if self.comparison.is_stored_known() {
            String::new()
        } else {
            format!(" (see {})", self.info())
        }
    }

    fn info(&self) -> Command {
        Command::on_consumer("consumer info", self.id)
    }
}
