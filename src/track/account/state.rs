//! What the connections of one account share.

use std::sync::Arc;

use super::positions::Positions;
use crate::time::{Time, earliest};
use crate::track::base::client::Whose;
use crate::track::base::ids::{ConsumerId, Realm, StreamId};
use crate::track::buckets::Buckets;
use crate::track::configs::{Configs, Provenance, SuppliedConfigs};
use crate::track::deliveries::context::ConsumerContext;
use crate::track::deliveries::settings::ConsumerOrigin;
use crate::track::deliveries::store::{ConsumerHandle, ConsumerKey, Deliveries};
use crate::track::event::Event;
use crate::track::health::churn::ShortConnections;
use crate::track::interest::model::Interest;
use crate::track::mqtt::client_ids::ClientIds;
use crate::track::requests::activity::Activity;
use crate::track::requests::recovery::Recoveries;
use crate::track::resources::Resources;
use crate::track::routing::event::RoutingEvent;
use crate::track::routing::router::Router;
use crate::track::routing::store::Streams;
use crate::track::writes::open_batches::OpenBatches;
use crate::wire::jetstream::reply::ApiReply;
use crate::wire::subject::Name;

pub struct Account {
    pub configs: Configs,
    pub deliveries: Deliveries,
    pub activity: Activity,
    pub buckets: Buckets,
    pub recoveries: Recoveries,
    pub interest: Interest,
    pub short_connections: ShortConnections,
    pub mqtt_ids: ClientIds,
    pub batches: OpenBatches,
    pub streams: Streams,
    pub positions: Positions,
    /// It is of one connection that could be in any of several accounts. What did not happen in
    /// it may have happened in another, so findings of absence are withheld.
    pub is_isolated: bool,
    /// When the analyzer will next call [`tick`](Self::tick), and the id of that booking.
    pub next_tick: Option<(Time, u64)>,
}

impl Account {
    pub fn new(supplied: &Arc<SuppliedConfigs>) -> Self {
        Self {
            configs: Configs::new(Arc::clone(supplied)),
            deliveries: Deliveries::default(),
            activity: Activity::default(),
            buckets: Buckets::default(),
            recoveries: Recoveries::default(),
            interest: Interest::default(),
            short_connections: ShortConnections::default(),
            batches: OpenBatches::default(),
            streams: Streams::default(),
            mqtt_ids: ClientIds::default(),
            positions: Positions::default(),
            is_isolated: false,
            next_tick: None,
        }
    }

    pub fn open_consumer(
        &mut self,
        key: &ConsumerKey,
        origin: impl FnOnce() -> ConsumerOrigin,
        now: Time,
    ) -> ConsumerHandle {
        self.deliveries.open(key, origin, now, &mut self.configs)
    }

    /// Moves some clients' part of the state to another account.
    pub fn transfer(&mut self, to: &mut Self, whose: Whose<'_>, resources: &Resources) {
        let counters = &resources.counters;
        self.configs.transfer(&mut to.configs, whose, counters);
        self.deliveries.transfer(&mut to.deliveries, whose, resources);
        self.activity.transfer(&mut to.activity, whose, counters);
        self.buckets.transfer(&mut to.buckets, whose, counters);
        self.interest.transfer(&mut to.interest, whose, counters);
        self.streams.transfer(&mut to.streams, whose, counters);
        self.positions = Positions::default();
        if whose.is_all() {
            self.batches.transfer_all(&mut to.batches, counters);
            self.mqtt_ids.transfer_all(&mut to.mqtt_ids, counters);
            self.recoveries.transfer_all(&mut to.recoveries, counters);
            self.short_connections.transfer_all(&mut to.short_connections, counters);
        }
    }

    /// Passes on what may have outlived a restart of the server. The rest stays, for the verdicts
    /// that still wait, and says nothing of the new server's traffic.
    pub fn carry_over(&mut self, to: &mut Self, resources: &Resources) {
        self.configs.carry_over(&mut to.configs, &resources.counters);
        self.streams.carry_over(&mut to.streams, &resources.counters);
        self.deliveries.transfer(&mut to.deliveries, Whose::All, resources);
        self.interest.transfer(&mut to.interest, Whose::All, &resources.counters);
    }

    /// Whether a stream is known to take a subject, and to answer.
    pub fn acks_publishes_to(&self, subject: &str) -> bool {
        match self.configs.stream_taking(&Realm::OWN, subject.as_bytes()) {
            Some(known) => !known.info.config.no_ack,
            None => self.streams.taking(subject).is_some(),
        }
    }

    /// When a consumer last delivered, or answered a pull.
    pub fn last_served(&self, id: &ConsumerId) -> Option<Time> {
        let consumer = self.deliveries.get(&self.deliveries.key_of(id))?;
        consumer.last_delivery.max(consumer.ledger.last_served)
    }

    #[inline]
    pub fn router<'a>(&'a mut self, now: Time, resources: &'a Resources) -> Router<'a> {
        Router { now, streams: &mut self.streams, configs: &self.configs, resources }
    }

    /// Takes in the descriptions in an API reply, which was requested at `asked`.
    pub fn learn(
        &mut self,
        reply: ApiReply,
        provenance: &Provenance<'_>,
        asked: Time,
        resources: &Resources,
    ) {
        let Provenance { at, realm, is_change, .. } = *provenance;
        let stream = |name: &Name| StreamId { realm: realm.clone(), name: name.clone() };
        let streams: Vec<_> = reply.streams.iter().map(|info| stream(&info.config.name)).collect();
        let consumers: Vec<_> = (reply.consumers.iter())
            .map(|info| ConsumerId { stream: stream(&info.stream_name), name: info.name.clone() })
            .collect();
        self.configs.learn(reply, provenance, &resources.counters);
        let mut router = self.router(at, resources);
        for id in streams {
            if let Some(known) = router.configs.stream(&id).filter(|known| known.seen == at) {
                router.describe_stream(&id, known);
            }
        }
        for id in consumers {
            if let Some(known) = router.configs.consumer(&id).filter(|known| known.seen == at) {
                router.describe_consumer(&id.stream, known, is_change, asked);
            }
        }
    }

    fn raise_routing(&self, found: Vec<RoutingEvent>, events: &mut Vec<Event>) {
        let sound = found.into_iter().filter(|it| !self.is_isolated || !it.rests_on_absence());
        events.extend(sound.map(|event| Event::Routing(Box::new(event))));
    }

    /// When a finding may next fall due with no traffic. Asked after every read that took the lock.
    pub fn deadline(&self) -> Option<Time> {
        earliest([self.deliveries.deadline(), self.interest.deadline(), self.streams.deadline()])
    }

    pub fn tick(&mut self, now: Time, resources: &Resources, events: &mut Vec<Event>) {
        events.extend(
            self.interest.tick(&self.configs, false, resources.for_interest(now)).map(Event::from),
        );

        let found = self.streams.tick(now, &resources.counters);
        self.raise_routing(found, events);
        self.deliveries.tick(
            &self.configs,
            &mut ConsumerContext { now, is_isolated: self.is_isolated, resources, events },
        );
    }

    /// The input has ended: settle what is still open.
    pub fn finish(&mut self, now: Time, resources: &Resources, events: &mut Vec<Event>) {
        events.extend(
            self.interest.tick(&self.configs, true, resources.for_interest(now)).map(Event::from),
        );
        let found = self.streams.finish(now);
        self.raise_routing(found, events);
        self.deliveries.finish(&mut ConsumerContext {
            now,
            is_isolated: self.is_isolated,
            resources,
            events,
        });
    }
}
