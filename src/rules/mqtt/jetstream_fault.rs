//! Works out from a survey of an account what keeps the server from serving MQTT in it.

use std::time::Duration;

use crate::time::Time;
use crate::track::base::lookup::{Overheard, Survey};
use crate::track::mqtt::streams;
use crate::track::mqtt::streams::{MESSAGES, MqttStream, OUTGOING, RETAINED, SESSIONS};
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::usage::{StreamUse, Tier};
use crate::wire::subject::{Name, overlap};

/// How long before a failure an error in an API advisory may still be its cause.
const RECENT: Duration = Duration::from_secs(2);
/// A session record takes about 110 bytes, and more with a long client id or subscriptions.
const SESSION_RECORD: u64 = 256;
const NOT_ENABLED: u32 = 10039;

/// A limit and its use.
#[derive(Clone, Copy)]
pub struct Usage {
    pub used: u64,
    pub limit: u64,
}

/// What keeps JetStream from serving MQTT. The numbers are absent when only the server's error shows the cause.
pub enum JetStreamFault {
    NotEnabled,
    TierMissing,
    MaxStreams(Option<Usage>),
    MaxBytesRequired,
    /// The streams' `max_bytes` leave nothing for another stream.
    StorageReserved(Option<Usage>),
    /// What is stored leaves no room for a session record.
    StorageFull(Usage),
    MaxConsumers(Option<Usage>),
    /// With the other stream, and its subject.
    Overlap(Option<(Name, Name)>),
    Replicas,
    Other,
}

/// A fault, and the MQTT stream that it affects.
pub struct StreamFault<'a> {
    pub fault: JetStreamFault,
    pub stream: MqttStream,
    /// The server's own error.
    pub overheard: Option<&'a Overheard>,
    /// The MQTT streams that do not exist.
    pub missing: Vec<MqttStream>,
    pub replicas: Option<u32>,
    /// Whether the limits are those of the tier for `replicas`.
    pub is_tiered: bool,
}

/// Why a CONNECT failed, by the server's own error or else by the account's limits.
pub fn to_setup(survey: &Survey, sent: Time) -> Option<StreamFault<'_>> {
    let is_setup =
        |it: &Overheard| it.operation == Operation::StreamCreate || it.stream == RETAINED.name;
    let account = AccountUsage::new(survey, recent(survey, sent, is_setup));
    if let Some(found) = account.as_overheard() {
        return Some(found);
    }
    if survey.info.as_ref()?.error.as_ref().is_some_and(|error| error.err_code == NOT_ENABLED) {
        return Some(account.fault_on(JetStreamFault::NotEnabled, SESSIONS));
    }
    match account.missing()?.first() {
        Some(&stream) => Some(account.fault_on(account.against_creating(stream, sent)?, stream)),
        None => account
            .full_storage()
            .map(|storage| account.fault_on(JetStreamFault::StorageFull(storage), SESSIONS))
            // A server that has its consumer already does not need another.
            .or_else(|| account.out_of_consumers(RETAINED).filter(|_| !listened(survey, sent))),
    }
}

/// Why the consumer for a subscription with QoS 1 or 2 could not be created.
pub fn to_subscription(survey: &Survey, sent: Time, qos: u8) -> Option<StreamFault<'_>> {
    let streams = if qos == 2 { &[OUTGOING, MESSAGES][..] } else { &[MESSAGES] };
    let is_its_consumer = |it: &Overheard| {
        it.operation == Operation::ConsumerCreate && streams.iter().any(|own| own.name == it.stream)
    };
    let account = AccountUsage::new(survey, recent(survey, sent, is_its_consumer));
    let overheard = account.as_overheard().map(|found| match found.fault {
        JetStreamFault::MaxConsumers(_) => found,
        // The other kinds say why a stream cannot be created, and here the stream exists.
        _ => StreamFault { fault: JetStreamFault::Other, ..found },
    });
    overheard.or_else(|| {
        let full = streams.iter().find_map(|stream| account.out_of_consumers(*stream));
        full.filter(|_| !listened(survey, sent))
    })
}

/// Whether an API error after this time would have been overheard.
pub fn listened(survey: &Survey, sent: Time) -> bool {
    survey.listening_since.is_some_and(|since| since <= sent)
}

fn recent(survey: &Survey, sent: Time, fits: impl Fn(&Overheard) -> bool) -> Option<&Overheard> {
    survey.overheard.iter().filter(|it| it.at >= sent - RECENT && fits(it)).max_by_key(|it| it.at)
}

/// The account's JetStream limits and usage, in the tier that the MQTT streams fall under.
struct AccountUsage<'a> {
    survey: &'a Survey,
    overheard: Option<&'a Overheard>,
    replicas: Option<u32>,
    is_tiered: bool,
}

impl<'a> AccountUsage<'a> {
    fn new(survey: &'a Survey, overheard: Option<&'a Overheard>) -> Self {
        let is_tiered = survey.info.as_ref().is_some_and(|info| !info.tiers.is_empty());
        let mut account = Self { survey, overheard, replicas: None, is_tiered };
        account.replicas = overheard
            .and_then(|it| it.replicas)
            .or_else(|| Some(account.stream(SESSIONS)?.config.num_replicas))
            .or(survey.server.cluster.is_none().then_some(1));
        account
    }

    fn fault_on(&self, fault: JetStreamFault, stream: MqttStream) -> StreamFault<'a> {
        let Self { overheard, replicas, is_tiered, .. } = *self;
        let missing = self.missing().unwrap_or_default();
        StreamFault { fault, stream, overheard, missing, replicas, is_tiered }
    }

    fn as_overheard(&self) -> Option<StreamFault<'a>> {
        let Overheard { stream, error, .. } = self.overheard?;
        let stream =
            *streams::needed_by(&self.survey.server).iter().find(|it| it.name == *stream)?;
        let fault = match error.err_code {
            10027 => JetStreamFault::MaxStreams(self.full_streams()),
            10113 => JetStreamFault::MaxBytesRequired,
            10047 => JetStreamFault::StorageReserved(self.reserved_storage()),
            10026 => JetStreamFault::MaxConsumers(self.full_consumers(stream)),
            10065 => JetStreamFault::Overlap(self.overlap(stream)),
            10120 => JetStreamFault::TierMissing,
            10074 => JetStreamFault::Replicas,
            // "No suitable peers" also comes for storage and tags, and then says so.
            10005 if !["storage", "tag"].iter().any(|it| error.description.contains(it)) => {
                JetStreamFault::Replicas
            }
            NOT_ENABLED => JetStreamFault::NotEnabled,
            _ => JetStreamFault::Other,
        };
        Some(self.fault_on(fault, stream))
    }

    fn against_creating(&self, stream: MqttStream, sent: Time) -> Option<JetStreamFault> {
        let Some(tier) = self.tier() else {
            return (self.is_tiered && self.replicas.is_some())
                .then_some(JetStreamFault::TierMissing);
        };
        let full = |limit: Option<Usage>, kind: fn(Option<Usage>) -> JetStreamFault| {
            limit.map(Some).map(kind)
        };
        full(self.full_streams(), JetStreamFault::MaxStreams)
            .or(tier.limits.max_bytes_required.then_some(JetStreamFault::MaxBytesRequired))
            .or_else(|| full(self.reserved_storage(), JetStreamFault::StorageReserved))
            .or_else(|| self.overlap(stream).map(Some).map(JetStreamFault::Overlap))
            .or((!listened(self.survey, sent)).then_some(JetStreamFault::Replicas))
    }

    fn tier(&self) -> Option<&'a Tier> {
        let info = self.survey.info.as_deref().filter(|info| info.error.is_none())?;
        if self.is_tiered {
            info.tiers.get(format!("R{}", self.replicas?).as_str())
        } else {
            Some(&info.whole)
        }
    }

    fn streams(&self) -> Option<&'a [StreamUse]> {
        self.survey.streams.as_deref()
    }

    fn stream(&self, wanted: MqttStream) -> Option<&'a StreamUse> {
        self.streams()?.iter().find(|stream| stream.config.name == wanted.name)
    }

    fn missing(&self) -> Option<Vec<MqttStream>> {
        self.streams()?;
        let needed = streams::needed_by(&self.survey.server).iter().copied();
        Some(needed.filter(|stream| self.stream(*stream).is_none()).collect())
    }

    fn full_streams(&self) -> Option<Usage> {
        let tier = self.tier()?;
        reached(tier.streams, tier.limits.max_streams.get()?)
    }

    fn full_consumers(&self, stream: MqttStream) -> Option<Usage> {
        reached(self.stream(stream)?.state.consumer_count, self.tier()?.limits.max_consumers.get()?)
    }

    fn out_of_consumers(&self, stream: MqttStream) -> Option<StreamFault<'a>> {
        Some(
            self.fault_on(JetStreamFault::MaxConsumers(Some(self.full_consumers(stream)?)), stream),
        )
    }

    fn full_storage(&self) -> Option<Usage> {
        let tier = self.tier()?;
        let (used, limit) = (tier.storage, tier.limits.max_storage()?);
        (limit.saturating_sub(used) < SESSION_RECORD).then_some(Usage { used, limit })
    }

    /// Added up here, since the server's own sum wraps round on 2.10 and is absent on 2.9.
    fn reserved_storage(&self) -> Option<Usage> {
        let claims = self.streams()?.iter().map(|stream| &stream.config);
        let reserved = claims.filter(|it| it.storage == "file").filter_map(|it| {
            let copies = match self.is_tiered {
                true => u32::from(Some(it.num_replicas) == self.replicas),
                false => it.num_replicas.max(1),
            };
            Some(it.max_bytes.get()?.saturating_mul(copies.into()))
        });
        reached(reserved.fold(0, u64::saturating_add), self.tier()?.limits.max_storage()?)
    }

    fn overlap(&self, with: MqttStream) -> Option<(Name, Name)> {
        let mut others = self.streams()?.iter().filter(|it| it.config.name != with.name);
        others.find_map(|StreamUse { config, .. }| {
            let overlaps = |subject: &&Name| overlap(subject.as_bytes(), with.subjects.as_bytes());
            Some((config.name.clone(), config.subjects.iter().find(overlaps)?.clone()))
        })
    }
}

fn reached(used: u64, limit: u64) -> Option<Usage> {
    (used >= limit).then_some(Usage { used, limit })
}
