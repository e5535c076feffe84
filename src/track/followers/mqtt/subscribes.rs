//! Pairs each SUBACK with the filters that it answers.

use std::sync::Arc;

use crate::memory::{Lease, limits};
use crate::time::Time;
use crate::track::followers::context::Context;
use crate::track::mqtt::event::{MqttEvent, RefusedFilters, TopicFilter, kept};
use crate::wire::mqtt::Filter;

const FAILURE: u8 = 0x80;
/// For each connection.
const CAPACITY: usize = limits::MQTT_SUBSCRIBES.capacity;

struct Pending {
    id: u16,
    sent: Time,
    filters: Vec<TopicFilter>,
}

impl Pending {
    fn cost(&self) -> usize {
        self.filters.iter().map(|wanted| size_of::<TopicFilter>() + wanted.filter.len()).sum()
    }
}

pub struct Subscribes {
    pending: Vec<Pending>,
    lease: Lease,
}

impl Subscribes {
    pub fn new(cx: &Context) -> Self {
        Self { pending: Vec::new(), lease: cx.resources.counters.lease(&limits::MQTT_SUBSCRIBES) }
    }

    pub fn sent(&mut self, cx: &Context, id: u16, filters: &[Filter<'_>]) {
        let wanted =
            |filter: &Filter<'_>| TopicFilter { filter: kept(filter.topic), qos: filter.qos };
        let pending = Pending { id, sent: cx.now, filters: filters.iter().map(wanted).collect() };
        if self.pending.len() < CAPACITY && self.lease.take(pending.cost()) {
            self.pending.push(pending);
        } else {
            cx.resources.counters.evicted(&limits::MQTT_SUBSCRIBES);
        }
    }

    pub fn acked(&mut self, cx: &mut Context, id: u16, return_codes: &[u8]) {
        let position = self.pending.iter().position(|pending| pending.id == id);
        let pending = position.map(|position| self.pending.remove(position));
        self.lease.give_back(pending.as_ref().map_or(0, Pending::cost));
        let Some(first) = return_codes.iter().position(|code| *code == FAILURE) else { return };
        let answered = pending.iter().flat_map(|it| &it.filters).zip(return_codes);
        for (refused, _) in answered.filter(|(_, code)| **code == FAILURE) {
            cx.deny_subscription(&refused.filter);
        }
        cx.raise(MqttEvent::SubscribeRefused(RefusedFilters {
            client: Arc::clone(&cx.client),
            first: pending.and_then(|it| Some((it.sent, it.filters.into_iter().nth(first)?))),
            refused: return_codes.iter().filter(|code| **code == FAILURE).count(),
            asked: return_codes.len(),
        }));
    }
}
