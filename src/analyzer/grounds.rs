//! What a finding rests on that no connection showed: a lookup's answer, or a configuration that
//! was looked up earlier or given with `--known`. A flight recording holds these, and replays them.

use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::memory::{Lease, limits};
use crate::rules::context::Decision;
use crate::rules::finding::Finding;
use crate::time::Time;
use crate::track::base::counters::Counters;
use crate::track::base::ids::{ConsumerId, Realm, StreamId};
use crate::track::base::lookup::{LookedUp, Question, raw_json};
use crate::track::base::table::Table;
use crate::track::configs::{Configs, Known, Source, SuppliedConfigs};
use crate::wire::jetstream::info::{ConsumerInfo, StreamInfo};

/// The configurations of a finding's stream and consumer, where they did not come from the traffic.
#[derive(Clone, Debug, Default)]
pub struct OutsideConfigs {
    stream: Option<Known<StreamInfo>>,
    consumer: Option<Known<ConsumerInfo>>,
    /// Whether the consumer is known to be durable, from any source.
    pub is_durable: bool,
}

/// One of those, as it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    is_consumer: bool,
    /// When, and whether the lookup's account was only assumed. `None` for `--known`.
    looked_up: Option<(Time, bool)>,
    #[serde(with = "raw_json")]
    pub(super) info: Arc<[u8]>,
}

impl OutsideConfigs {
    pub fn of(finding: &Finding, configs: &Configs) -> Self {
        let fact = |key| Some(finding.facts.get(key)?.as_str()?.into());
        let Some(name) = fact("stream") else { return Self::default() };
        let stream = StreamId { realm: Realm::OWN, name };
        let consumer = fact("consumer").map(|name| ConsumerId { stream: stream.clone(), name });
        let consumer = consumer.and_then(|id| configs.consumer(&id));
        Self {
            is_durable: consumer.is_some_and(|it| it.info.config.durable_name.is_some()),
            stream: outside(configs.stream(&stream), finding),
            consumer: outside(consumer, finding),
        }
    }

    pub fn descriptions(&self) -> impl Iterator<Item = Description> {
        let stream = self.stream.as_ref().and_then(|known| Description::of(known, false));
        stream.into_iter().chain(self.consumer.as_ref().and_then(|it| Description::of(it, true)))
    }
}

/// What the finding's own lookups said is left out, since they are recorded whole.
fn outside<T>(known: Option<&Known<T>>, finding: &Finding) -> Option<Known<T>> {
    let mut answers = finding.lookups.iter().flat_map(|it| &it.lookup.answers);
    known
        .filter(|known| !matches!(known.source, Source::Reply(_)))
        .filter(|known| answers.all(|answer| answer.asked != known.seen))
        .cloned()
}

impl Description {
    fn of<T: Serialize>(known: &Known<T>, is_consumer: bool) -> Option<Self> {
        let looked_up = match known.source {
            Source::Lookup { assumed } => Some((known.seen, assumed)),
            _ => None,
        };
        Some(Self { is_consumer, looked_up, info: serde_json::to_vec(&known.info).ok()?.into() })
    }

    pub fn add_to(&self, supplied: &mut SuppliedConfigs) -> serde_json::Result<()> {
        let origin = match self.looked_up {
            Some((seen, assumed)) => (Source::Lookup { assumed }, seen),
            None => (Source::File, Time::default()),
        };
        match self.is_consumer {
            true => supplied.recall_consumer(serde_json::from_slice(&self.info)?, origin),
            false => supplied.recall_stream(serde_json::from_slice(&self.info)?, origin),
        }
        Ok(())
    }
}

/// Notes the lookup in what a rule made of it, also where the rule waits once more.
pub fn resting_on(decision: Decision, looked_up: &Arc<LookedUp>) -> Decision {
    let looked_up = Arc::clone(looked_up);
    match decision {
        Decision::Report(mut finding) => {
            finding.lookups.push(looked_up);
            Decision::Report(finding)
        }
        Decision::ReportOnce { key, mut finding } => {
            finding.lookups.push(looked_up);
            Decision::ReportOnce { key, finding }
        }
        Decision::Wait { at_least, pending_lookup, then } => Decision::Wait {
            at_least,
            pending_lookup,
            then: Box::new(move |cx, lookup| {
                then(cx, lookup);
                cx.map_decisions(|decision| resting_on(decision, &looked_up));
            }),
        },
    }
}

/// What a recording that is being read has brought along. A lookup comes just before its question.
pub struct Recalled {
    lookups: Table<(SocketAddr, Vec<Question>), Arc<LookedUp>>,
    descriptions: Lease,
}

impl Recalled {
    pub fn new(counters: &Counters) -> Self {
        let descriptions = counters.lease(&limits::RECORDED_LOOKUPS);
        Self { lookups: Table::new(&limits::RECORDED_LOOKUPS), descriptions }
    }

    pub fn add(&mut self, now: Time, looked_up: &Arc<LookedUp>, counters: &Counters) {
        let key = (looked_up.client, looked_up.questions.clone());
        self.lookups.insert_holding(now, key, Arc::clone(looked_up), looked_up.weight(), counters);
    }

    pub fn answer(
        &mut self,
        now: Time,
        client: SocketAddr,
        questions: &[Question],
    ) -> Option<Arc<LookedUp>> {
        self.lookups.expire(now);
        self.lookups.get(&(client, questions.to_vec())).cloned()
    }

    pub fn has_room_for(&mut self, description: &Description) -> bool {
        self.descriptions.take(size_of::<Known<StreamInfo>>() + 2 * description.info.len())
    }
}
