//! Puts a JetStream fault into words, with the setting or the command that removes it.

use std::fmt::Display;

use super::jetstream_fault::{JetStreamFault, StreamFault, Usage};
use crate::catalog;
use crate::prose::{counted, listed};
use crate::rules::RuleCause;
use crate::rules::catalogued::{Particulars, catalogue_advice};
use crate::rules::command::Command;
use crate::rules::finding::{Confidence, Finding, ServerError};
use crate::rules::in_force::lookup_source;
use crate::track::base::client::AccountNames;
use crate::track::base::ids::{Realm, StreamId};
use crate::track::base::lookup::{Overheard, Survey};
use crate::track::mqtt::streams::{MqttStream, RETAINED};
use crate::wire::jetstream::api::Operation;
use crate::wire::subject::Name;

const PUSH: &str = "`nsc push -a NAME`; `nsc list accounts` shows the NAME for a key";

pub struct Remedy<'a, C> {
    /// What the reporting rule calls this fault.
    cause: C,
    survey: &'a Survey,
    account_names: &'a AccountNames,
    found: &'a StreamFault<'a>,
    /// The symptom, with which the summary begins.
    headline: &'a str,
    stream: &'static str,
}

impl<'a, C: RuleCause> Remedy<'a, C> {
    pub fn new(
        cause: C,
        survey: &'a Survey,
        account_names: &'a AccountNames,
        found: &'a StreamFault<'a>,
        headline: &'a str,
    ) -> Self {
        Self { cause, survey, account_names, found, headline, stream: found.stream.name }
    }

    pub fn finding(&self, assumed: bool) -> Finding {
        let StreamFault { fault, overheard, .. } = self.found;
        let finding = match fault {
            JetStreamFault::NotEnabled => self.not_enabled(),
            JetStreamFault::TierMissing => self.tier_missing(),
            JetStreamFault::MaxStreams(streams) => self.max_streams(*streams),
            JetStreamFault::MaxBytesRequired => self.max_bytes_required(),
            JetStreamFault::StorageReserved(storage) => self.storage_reserved(*storage),
            JetStreamFault::StorageFull(storage) => self.storage_full(*storage),
            JetStreamFault::MaxConsumers(consumers) => self.max_consumers(*consumers),
            JetStreamFault::Overlap(other) => self.overlap(other.as_ref()),
            JetStreamFault::Replicas => self.replicas(),
            JetStreamFault::Other => self.other(),
        };
        let is_about_a_stream = !matches!(fault, JetStreamFault::NotEnabled);
        finding
            .fact("stream", is_about_a_stream.then_some(self.stream))
            .fact("tier", self.tier())
            .with(*overheard, overheard_error)
            .when(overheard.is_none() && is_about_a_stream, |it| it.at_most(Confidence::Likely))
            .and(lookup_source("the account's use of JetStream", self.survey.asked, assumed))
    }

    fn error(&self, reason: impl Display) -> Finding {
        Finding::error(self.cause, format!("{}: {reason}", self.headline))
    }

    fn cannot_create(&self, reason: impl Display) -> Finding {
        self.error(format_args!("stream {} cannot be created, {reason}", self.stream))
    }

    fn not_enabled(&self) -> Finding {
        let fix = match self.is_operator_mode() {
            true => format!("give the account storage: {}", self.nsc("--js-disk-storage", "1G")),
            false => {
                "add `jetstream: enabled` to the account in the server's configuration, and reload"
                    .into()
            }
        };
        self.error(format_args!("{} has no JetStream", self.account()))
            .with(
                self.survey.info.as_ref().and_then(|info| info.error.as_ref()),
                |finding, error| {
                    finding.server_error(ServerError {
                        context: Some("to the lookup".into()),
                        ..error.into()
                    })
                },
            )
            .note("the server keeps MQTT sessions in JetStream, even for QoS 0")
            .fix(fix)
    }

    fn tier_missing(&self) -> Finding {
        let tier =
            self.tier().map_or("its number of replicas".into(), |tier| format!("tier {tier}"));
        self.cannot_create(format_args!("as {} has no limits for {tier}", self.account()))
            .fix(format!("give the account that tier: {}", self.nsc("--js-disk-storage", "1G")))
            .fix("or set stream_replicas in the server's mqtt block to a tier that the account has")
    }

    fn max_streams(&self, streams: Option<Usage>) -> Finding {
        let (missing, owner) = (&self.found.missing, self.owner());
        let Some(Usage { used, limit }) = streams else {
            return self
                .cannot_create(format_args!("as {owner} is at its limit on streams"))
                .fix("raise the account's max_streams until all five MQTT streams fit; `nats account info` shows its use");
        };
        let needed = used.saturating_add(missing.len().max(1) as u64);
        let names: Vec<_> = missing.iter().map(|stream| stream.name).collect();
        let reason = format!("as {owner} has {} and a limit of {limit}", counted(used, "stream"));
        self.cannot_create(reason)
            .fact("streams_used", used)
            .fact("max_streams", limit)
            .fact("streams_needed", needed)
            .when(!names.is_empty(), |finding| {
                finding
                    .fact("missing_streams", &names)
                    .note(format!("MQTT still needs {}", listed(&names)))
            })
            .fix(format!(
                "raise the limit to at least {needed}: {}",
                self.setting("max_streams", "--js-streams", needed)
            ))
    }

    fn max_bytes_required(&self) -> Finding {
        let change = match self.is_operator_mode() {
            // nsc reads the old value back over `--js-max-bytes-required=false`.
            true => format!(
                "nsc cannot turn it off, so read the limits with {}, remove them with {}, set the others again, and {PUSH}",
                Command::nsc("describe account").option("--name", "NAME"),
                edit_account().option("--rm-js-tier", self.nsc_tier().unwrap_or("0".into())),
            ),
            false => in_configuration("max_bytes_required", false),
        };
        let reason =
            format!("as {} requires max_bytes, which the server does not set", self.owner());
        self.cannot_create(reason)
            .fix(format!("lift the requirement: {change}"))
            .fix("or create the MQTT streams yourself, each with a max_bytes")
    }

    fn storage_reserved(&self, storage: Option<Usage>) -> Finding {
        let owner = self.owner();
        let Some(Usage { used, limit }) = storage else {
            return self
                .cannot_create("as no file storage is left to reserve")
                .fix("raise max_file_store in the server's jetstream block, or the account's max_file if `nats account info` shows it all reserved")
                .fix("or lower the max_bytes of other streams, which drops their messages beyond it");
        };
        let reason = match limit {
            0 => format!("as {owner} is allowed no file storage"),
            _ => format!(
                "as the max_bytes of other streams reserve {used} of the {limit} bytes that {owner} may store"
            ),
        };
        self.cannot_create(reason)
            .fact("max_storage", limit)
            .fact("storage_reserved", used)
            .fix(self.more_storage(used.max(limit)))
    }

    fn storage_full(&self, Usage { used, limit }: Usage) -> Finding {
        let (stream, owner) = (self.stream, self.owner());
        let reason = format!(
            "its session does not fit in {stream}, as {owner} stores {used} of its {limit} bytes"
        );
        self.error(reason)
            .fact("max_storage", limit)
            .fact("storage_used", used)
            .note("every CONNECT writes a session record, even with a clean session")
            .fix(self.more_storage(used.max(limit)))
            .fix("or purge a stream, which loses its messages; `nats stream report --all` shows the largest")
    }

    fn more_storage(&self, taken: u64) -> String {
        const ROOM: u64 = 64 << 20;
        let change = self.setting("max_file", "--js-disk-storage", taken.saturating_add(ROOM));
        format!("raise the limit, for example by 64 MiB: {change}")
    }

    fn max_consumers(&self, consumers: Option<Usage>) -> Finding {
        let (stream, owner) = (self.stream, self.owner());
        let need = match stream == RETAINED.name {
            true => "each server that takes MQTT clients needs a consumer on it",
            false => {
                "the subscriptions of all sessions count, including those of clients that are away"
            }
        };
        let finding = match consumers {
            Some(Usage { used, limit }) => {
                let reason = format!(
                    "{stream} has {}, and {owner} allows {limit} per stream",
                    counted(used, "consumer")
                );
                let needed = used.saturating_add(1);
                let change = self.setting("max_consumers", "--js-consumer", needed);
                self.error(reason)
                    .fact("consumers_used", used)
                    .fact("max_consumers", limit)
                    .fix(format!("raise the limit to at least {needed}: {change}"))
            }
            None => self
                .error(format_args!("{stream} is at its limit on consumers"))
                .fix("raise max_consumers, which the account and the stream may each have"),
        };
        finding.note(need)
    }

    fn overlap(&self, other: Option<&(Name, Name)>) -> Finding {
        let MqttStream { subjects, .. } = self.found.stream;
        let Some((other, subject)) = other else {
            let find = Command::streams_taking(&Realm::OWN, subjects);
            return self
                .cannot_create(format_args!("as another stream takes {subjects}"))
                .fix(format!("find that stream with {find}, and narrow its subjects"));
        };
        let edit = Command::nats(&Realm::OWN, "stream edit")
            .operand(other)
            .option("--subjects", "SUBJECTS");
        self.cannot_create(format_args!(
            "as its subjects {subjects} overlap {subject} of stream {other}"
        ))
        .fact("overlapping_stream", other)
        .fix(format!("narrow the subjects of {other} so that none matches $MQTT.>: {edit}"))
    }

    fn replicas(&self) -> Finding {
        let finding = match self.found.overheard {
            Some(Overheard { replicas, .. }) => {
                let wanted = replicas.map_or("its replicas".into(), |it| counted(it.into(), "replica"));
                self.cannot_create(format_args!("as there are too few servers for {wanted}"))
                    .fact("replicas", replicas)
            }
            None => self
                .error(format_args!("stream {} is missing, perhaps because it asks for more replicas than there are servers", self.stream))
                .at_most(Confidence::Possible)
                .note("no limit of the account explains it; the server's max_file_store or a connection limit would look the same")
                .note("the server's own error was not overheard, for which the lookup must be allowed to subscribe to $JS.EVENT.ADVISORY.API"),
        };
        finding.fix("lower stream_replicas in the server's mqtt block to the number of JetStream servers, or start those that are down")
    }

    fn other(&self) -> Finding {
        let error = self.found.overheard.map(|overheard| &overheard.error);
        let advice = error.and_then(|error| {
            Some(
                &catalog::jetstream_error(error.err_code)?
                    .described_as(&error.description)
                    .explanation,
            )
        });
        let id = StreamId { realm: Realm::OWN, name: self.stream.into() };
        let particulars = Particulars { stream: Some(&id), ..Default::default() };
        self.error(format_args!("JetStream refused what the server asked for {}", self.stream))
            .with(advice, |finding, advice| finding.note(&advice.meaning).and(catalogue_advice(advice, particulars)))
            .fix("the request was the server's own, so look at its mqtt block, the account's limits and its log")
    }

    fn account(&self) -> String {
        self.survey.account.as_deref().map_or("the account".into(), |account| {
            format!(
                "account {}",
                self.account_names.get(account).map(|name| &**name).unwrap_or(account)
            )
        })
    }

    /// Whose limits apply.
    fn owner(&self) -> String {
        self.tier()
            .map_or_else(|| self.account(), |tier| format!("tier {tier} of {}", self.account()))
    }

    fn tier_replicas(&self) -> Option<u32> {
        self.found.replicas.filter(|_| self.found.is_tiered)
    }

    fn tier(&self) -> Option<String> {
        self.tier_replicas().map(|replicas| format!("R{replicas}"))
    }

    /// An operator's accounts go by their public keys, and only they can have tiers.
    fn is_operator_mode(&self) -> bool {
        let is_key = |name: &Name| name.len() == 56 && name.starts_with('A');
        self.found.is_tiered || self.survey.account.as_ref().is_some_and(is_key)
    }

    fn setting(&self, key: &str, nsc_flag: &'static str, value: u64) -> String {
        match self.is_operator_mode() {
            true => self.nsc(nsc_flag, value),
            false => in_configuration(key, value),
        }
    }

    fn nsc_tier(&self) -> Option<String> {
        let replicas =
            self.found.replicas.map_or("REPLICAS".into(), |replicas| replicas.to_string());
        self.found.is_tiered.then_some(replicas)
    }

    fn nsc(&self, flag: &'static str, value: impl ToString) -> String {
        let edit = self
            .nsc_tier()
            .into_iter()
            .fold(edit_account(), |edit, tier| edit.option("--js-tier", tier));
        format!("{}, then {PUSH}", edit.option(flag, value))
    }
}

fn edit_account() -> Command {
    Command::nsc("edit account").option("--name", "NAME")
}

fn in_configuration(key: &str, value: impl Display) -> String {
    format!("set `{key}: {value}` in the account's jetstream block, and reload the server")
}

fn overheard_error(finding: Finding, overheard: &Overheard) -> Finding {
    let Overheard { at, operation, stream, error, .. } = overheard;
    let what = match operation {
        Operation::StreamCreate => format!("stream {stream}"),
        _ => format!("a consumer on {stream}"),
    };
    let context = Some(format!("to the server's own request for {what}"));
    finding
        .server_error(ServerError { context, ..error.into() })
        .seen(*at, format!("the lookup overheard JetStream refuse {what}"))
}
