//! Listens for the heartbeats of the push consumers that a client is subscribed to.

use std::time::Duration;

use super::descriptions::Deletions;
use super::known::{last_delivery, raise};
use crate::memory::limits;
use crate::time::{Time, earliest};
use crate::track::base::coverage::Direction;
use crate::track::base::ids::ConsumerId;
use crate::track::base::table::{Table, bytes_in};
use crate::track::base::thresholds::SETTLING;
use crate::track::deliveries::fault::ConsumerFault;
use crate::track::followers::context::Context;
use crate::wire::subject::{Name, name};

pub struct Heartbeats {
    /// By deliver subject.
    watches: Table<Name, Watch>,
    due: Option<Time>,
    /// Until then the connection was blocked, so that nothing could arrive.
    excused: Time,
}

struct Watch {
    id: ConsumerId,
    interval: Duration,
    /// When the watch began or a heartbeat last came. Deliveries are the consumer's to record.
    heard: Time,
    due: Time,
}

impl Default for Heartbeats {
    fn default() -> Self {
        Self {
            watches: Table::new(&limits::HEARTBEAT_WATCHES),
            due: None,
            excused: Time::default(),
        }
    }
}

impl Heartbeats {
    /// Starts listening, if the consumer is known to send heartbeats.
    pub fn watch(&mut self, cx: &mut Context, id: &ConsumerId) {
        let Some((subject, interval)) = pulse_of(cx, id) else { return };
        let watch = Watch { id: id.clone(), interval, heard: cx.now, due: cx.now + interval };
        self.due = earliest([self.due, Some(watch.due)]);
        self.watches.insert_holding(cx.now, subject, watch, bytes_in(id), &cx.resources.counters);
    }

    /// Returns whether the subject is a known consumer's.
    pub fn beat(&mut self, cx: &mut Context, subject: &[u8]) -> bool {
        let subject = name(subject);
        if let Some(watch) = self.watches.touch(cx.now, &subject) {
            watch.heard = cx.now;
            return true;
        }
        let id = cx.account.lock().deliveries.by_deliver_subject.get(&subject).cloned();
        id.inspect(|id| self.watch(cx, id)).is_some()
    }

    pub fn excuse_until(&mut self, time: Time) {
        self.excused = time;
    }

    pub fn deadline(&self) -> Option<Time> {
        self.due
    }

    pub fn tick(&mut self, cx: &mut Context, deletions: &Deletions) {
        if self.due.is_none_or(|due| due > cx.now) {
            return;
        }
        let mut over = Vec::new();
        for (subject, watch) in self.watches.iter_mut() {
            if watch.due <= cx.now && !watch.goes_on(cx, subject, self.excused, deletions) {
                over.push(subject.clone());
            }
        }
        for subject in over {
            self.watches.remove(&subject);
        }
        let next = self.watches.iter().map(|(_, watch)| watch.due).min();
        self.due = next.map(|due| due.max(cx.now + SETTLING));
    }
}

impl Watch {
    fn goes_on(
        &mut self,
        cx: &mut Context,
        subject: &Name,
        excused: Time,
        deletions: &Deletions,
    ) -> bool {
        let deleted = cx.account.lock().configs.consumer_deleted(&self.id);
        let is_changed = pulse_of(cx, &self.id) != Some((subject.clone(), self.interval));
        // A wildcard does not wake a consumer, and a heartbeat goes to just one member of a group.
        let subscribed = (cx.subscriptions.to(subject))
            .find(|(_, it)| it.queue.is_none() && !it.is_limited)
            .map(|(_, it)| it.since);
        let Some(subscribed) = subscribed.filter(|_| deleted.is_some() || !is_changed) else {
            return false;
        };
        let last_heard = self.heard.max(last_delivery(cx, &self.id).unwrap_or_default());
        if cx.close.is_some() || deletions.includes(&self.id, last_heard - self.interval) {
            return false;
        }
        let audible_since =
            excused.max(cx.client.coverage.unbroken_since(Direction::Both)).min(cx.now);
        let patience =
            self.interval.saturating_mul(cx.resources.thresholds.load().missed_heartbeats);
        self.due = last_heard.max(subscribed).max(audible_since) + patience + SETTLING;
        if self.due <= cx.now {
            let interval = self.interval;
            raise(cx, &self.id, ConsumerFault::HeartbeatsStopped { last_heard, interval, deleted });
        }
        self.due > cx.now
    }
}

/// Where a consumer's heartbeats go, and how often.
fn pulse_of(cx: &mut Context, id: &ConsumerId) -> Option<(Name, Duration)> {
    let config = &cx.account.lock().configs.consumer(id)?.info.config;
    Some((config.deliver_subject.clone()?, config.idle_heartbeat.get()?))
}
