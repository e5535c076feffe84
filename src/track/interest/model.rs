//! One account's subscriptions and counts, as its connections report them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::agenda::{Agenda, Sent};
use super::event::InterestEvent;
use super::flows::{Flows, Party};
use super::routing::route;
use super::subscriber::{End, Ended, Receipts, Subscriber};
use super::subscribers::{SubscriberId, Subscribers};
use super::tally::Run;
use super::unheard::{Publishes, Unheard};
use super::waiting::{AllSubscriptions, Waiting};
use crate::time::Time;
use crate::track::base::client::{Client, ConnectionId, Whose};
use crate::track::base::counters::Counters;
use crate::track::base::coverage::Direction;
use crate::track::base::ids::Realm;
use crate::track::base::inbox::is_plumbing;
use crate::track::base::thresholds::SETTLING;
use crate::track::configs::Configs;
use crate::track::latency::pattern::pattern;
use crate::wire::Side;
use crate::wire::subject::{Name, name, overlap};

/// How often the rules are told that one flow is unheard.
const REMINDER: Duration = Duration::from_secs(10);
const MOST_DENIALS: usize = 64;
/// Of an MQTT client, which does not say which of them a message is for.
const MOST_FILTERS: usize = 256;

#[derive(Default)]
pub struct Interest {
    pub subscribers: Subscribers,
    pub flows: Flows,
    pub unheard: Unheard,
    /// One of the account's clients, by which the map names it.
    pub member: Option<Arc<Client>>,
    agenda: Agenda,
    /// The latest subjects that clients were refused to publish to.
    denials: VecDeque<(ConnectionId, Name)>,
}

/// What the model draws on outside its account.
#[derive(Clone, Copy)]
pub struct InterestContext<'a> {
    pub now: Time,
    pub all: &'a AllSubscriptions,
    pub counters: &'a Counters,
}

/// What connections do.
impl Interest {
    pub fn subscribe(&mut self, mut new: Subscriber, cx: InterestContext<'_>) {
        if new.listing.is_none() {
            self.subscribers.unlist(&new);
        }
        let earlier = self.subscribers.id_of(new.client.connection, &new.sid);
        // The server ignores a SUB that reuses a live sid.
        if earlier.and_then(|id| self.subscribers.get(id)).is_some_and(|it| it.end.is_none()) {
            return;
        }
        self.note_member(&new.client);
        if new.is_applications() {
            cx.all.changed();
            let (client, subject) = (Arc::clone(&new.client), new.subject.clone());
            // A subscriber to everything waits for nothing in particular.
            new.waiting =
                (subject != ">").then(|| cx.all.wait(Waiting { client, subject, since: cx.now }));
        }
        let is_reviewed = new.is_applications() || new.queue.is_some();
        if let Some(id) = self.subscribers.add(new, cx.counters).filter(|_| is_reviewed) {
            self.agenda.review_soon(id, cx.now);
        }
    }

    /// An UNSUB, which with a `max` takes effect once so many messages have come in all.
    pub fn unsubscribe(
        &mut self,
        client: &Client,
        sid: &[u8],
        max: Option<u64>,
        cx: InterestContext<'_>,
    ) {
        let Some(id) = self.subscribers.id_of(client.connection, &name(sid)) else { return };
        match self.subscribers.get_mut(id) {
            Some(it) if max.is_some_and(|max| max > it.received) => it.max = max,
            _ => self.end(id, End { at: cx.now, why: Ended::Unsubscribed }, cx),
        }
    }

    pub fn deny_subscription(&mut self, client: &Client, sid: &Name, cx: InterestContext<'_>) {
        if let Some(id) = self.subscribers.id_of(client.connection, sid) {
            self.end(id, End { at: cx.now, why: Ended::Denied }, cx);
        }
    }

    pub fn deny_publish(&mut self, client: &Client, subject: &Name) {
        let denial = (client.connection, subject.clone());
        if !self.denials.contains(&denial) {
            self.denials.truncate(MOST_DENIALS - 1);
            self.denials.push_front(denial);
        }
    }

    /// Ends some of a client's subscriptions, from the sid `first` on. Returns where to go on.
    pub fn disconnect(
        &mut self,
        client: &Client,
        first: Name,
        cx: InterestContext<'_>,
    ) -> Option<Name> {
        const AT_ONCE: usize = 256;
        let (ids, next) = {
            let mut sids = self.subscribers.sids_of(client.connection, first);
            let ids = Vec::from_iter(sids.by_ref().take(AT_ONCE).map(|(_, id)| id));
            (ids, sids.next().map(|(sid, _)| sid.clone()))
        };
        for id in ids {
            self.end(id, End { at: cx.now, why: Ended::Disconnected }, cx);
        }
        next
    }

    /// The connection goes on unseen, and so may its subscriptions.
    pub fn lose_sight_of(&mut self, client: &Client) {
        for id in Vec::from_iter(self.subscribers.ids_of(client.connection)) {
            self.subscribers.retire(id);
        }
    }

    fn note_member(&mut self, client: &Arc<Client>) {
        if self.member.as_ref().is_none_or(|it| it.account.is_none() && client.account.is_some()) {
            self.member = Some(Arc::clone(client));
        }
    }

    fn end(&mut self, id: SubscriberId, end: End, cx: InterestContext<'_>) {
        if self.subscribers.end(id, end)
            && self.subscribers.get(id).is_some_and(Subscriber::is_applications)
        {
            cx.all.changed();
            self.agenda.review_soon(id, cx.now);
        }
    }

    pub fn published(
        &mut self,
        client: &Arc<Client>,
        run: &Run<'_>,
        sent: Sent,
        cx: InterestContext<'_>,
    ) {
        self.note_member(client);
        if !matches!(sent, Sent::WithReplySubject(_)) {
            let (flow, lease) = self.flows.entry(run.subject, cx.counters);
            flow.publishers.add(Party::new(client, run.count), |weight| lease.take(weight));
            if !run.is_folded {
                flow.latest = Some((name(run.subject), run.last));
            }
        }
        if !run.is_folded {
            let Run { count, first, last, .. } = *run;
            let (client, subject) = (Arc::clone(client), name(run.subject));
            self.agenda.route_soon(
                Publishes { client, subject, count, first, last },
                sent,
                cx.now,
                cx.counters,
            );
        }
    }

    /// The run's owner is the stream that stored it, or nothing for any other reply.
    pub fn answered(&mut self, run: &Run<'_>, cx: InterestContext<'_>) {
        let (flow, _) = self.flows.entry(run.subject, cx.counters);
        match run.owner {
            [] => flow.answered += run.count,
            stream => (flow.stream, flow.stored) = (Some(name(stream)), flow.stored + run.count),
        }
    }

    /// The run's owner is the stream of a consumer, which may be a mirror of the one that took it.
    pub fn consumed(&mut self, run: &Run<'_>, cx: InterestContext<'_>) {
        let (flow, _) = self.flows.entry(run.subject, cx.counters);
        flow.stream.get_or_insert_with(|| name(run.owner));
    }

    /// The run's owner is a sid. A run without a subject is of a consumer's messages.
    pub fn delivered(&mut self, client: &Arc<Client>, run: &Run<'_>, cx: InterestContext<'_>) {
        let (ids, subject) = (self.receivers_of(client, run, cx), name(run.subject));
        ids.iter().for_each(|id| self.receive(*id, run, &subject, cx));
        if subject.is_empty() {
            return;
        }
        let subscriber = ids.first().and_then(|id| self.subscribers.get(*id));
        let known = subscriber.filter(|it| !it.is_inferred);
        let party = Party {
            subscription: known.map(|it| pattern(it.subject.as_bytes())),
            queue: known.and_then(|it| it.queue.clone()),
            ..Party::new(client, run.count)
        };
        // Of a run that was folded all the way, the subscription says more.
        let counted_as = known.filter(|_| subject == ">").map_or(&subject, |it| &it.subject);
        let (flow, lease) = self.flows.entry(counted_as.as_bytes(), cx.counters);
        flow.receivers.add(party, |weight| lease.take(weight));
        flow.has_unknown_receiver |= subscriber.is_none();
        if !run.is_folded && flow.publishers.messages == 0 {
            flow.latest = Some((subject, run.last));
        }
    }

    fn receivers_of(
        &mut self,
        client: &Arc<Client>,
        run: &Run<'_>,
        cx: InterestContext<'_>,
    ) -> Vec<SubscriberId> {
        let (sid, subject) = (name(run.owner), name(run.subject));
        if client.speaks_mqtt {
            let takes = |it: &Subscriber| {
                it.was_open(run.first, run.last) && overlap_or_parent(it, &subject, run.is_folded)
            };
            let own = self.subscribers.ids_of(client.connection).take(MOST_FILTERS);
            return own.filter(|id| self.subscribers.get(*id).is_some_and(takes)).collect();
        }
        let known = self.subscribers.id_of(client.connection, &sid);
        let known = known.or_else(|| self.listed_receiver(client, &sid, &subject));
        let inferred = || {
            let may_be_unseen = !client.coverage.covers(Direction::FromClient, ..=run.last);
            (may_be_unseen && !run.is_folded && !subject.is_empty()).then_some(())?;
            let new = Subscriber::new(Time::MIN, client, sid, subject, None);
            self.subscribers.add(Subscriber { is_inferred: true, ..new }, cx.counters)
        };
        known.or_else(inferred).into_iter().collect()
    }

    /// Among the subscriptions that are listed without their sids.
    fn listed_receiver(
        &mut self,
        client: &Client,
        sid: &Name,
        subject: &str,
    ) -> Option<SubscriberId> {
        if !subject.is_empty() {
            return self.subscribers.bind(client.connection, sid, subject);
        }
        // A consumer's message does not show the subject that it came by, which may be any of them.
        for id in Vec::from_iter(self.subscribers.lacking_sids(client.connection).map(|(id, _)| id))
        {
            let it = self.subscribers.get_mut(id)?;
            (it.is_deliver_subject, it.waiting) = (true, None);
        }
        None
    }

    fn receive(
        &mut self,
        id: SubscriberId,
        run: &Run<'_>,
        subject: &Name,
        cx: InterestContext<'_>,
    ) {
        let Some(it) = self.subscribers.get_mut(id) else { return };
        it.waiting = None;
        if subject.is_empty() {
            return it.is_deliver_subject = true;
        }
        if it.received == 0 && it.is_applications() {
            self.agenda.review_soon(id, run.first);
        }
        it.received += run.count;
        let Run { first, last, .. } = *run;
        let receipts =
            it.receipts.get_or_insert_with(|| Receipts { first, last, subject: subject.clone() });
        receipts.last = receipts.last.max(last);
        if !run.is_folded {
            receipts.subject.clone_from(subject);
        }
        if it.max.is_some_and(|max| it.received >= max) {
            let at = receipts.last;
            self.end(id, End { at, why: Ended::AutoUnsubscribed }, cx);
        } else if it.is_inferred && !run.is_folded {
            self.subscribers.widen(id, subject);
        }
    }
}

fn overlap_or_parent(subscriber: &Subscriber, subject: &str, is_pattern: bool) -> bool {
    subscriber.takes(subject)
        || (is_pattern && overlap(subscriber.subject.as_bytes(), subject.as_bytes()))
}

/// What follows from it, once every connection has had time to report.
impl Interest {
    pub fn deadline(&self) -> Option<Time> {
        self.agenda.deadline()
    }

    /// With `is_last`, the input has ended, and all that waits is settled.
    pub fn tick(
        &mut self,
        configs: &Configs,
        is_last: bool,
        cx: InterestContext<'_>,
    ) -> std::vec::IntoIter<InterestEvent> {
        let due = if is_last { Time::MAX } else { cx.now };
        let mut events = Vec::new();
        while let Some((publishes, sent)) = self.agenda.next_run(due) {
            events.extend(self.settle(publishes, sent, configs, cx));
        }
        while let Some(id) = self.agenda.next_review(due) {
            let Some(it) = self.subscribers.get_mut(id) else { continue };
            let is_last = is_last
                || it.end.is_some()
                || it.client.coverage.unbroken_since(Direction::Both) == Time::MAX;
            if is_last {
                it.waiting = None;
            } else if it.received == 0 && it.is_applications() {
                self.agenda.review_again(id, it.since, cx.now);
            }
            if self.agenda.may_raise(cx.now) {
                events.push(InterestEvent::Review { subscriber: id, is_last });
            }
        }
        events.into_iter()
    }

    fn settle(
        &mut self,
        publishes: Publishes,
        sent: Sent,
        configs: &Configs,
        cx: InterestContext<'_>,
    ) -> Option<InterestEvent> {
        let Publishes { client, subject, .. } = &publishes;
        let is_denied =
            self.denials.iter().any(|(of, denied)| *of == client.connection && denied == subject);
        // The server may have closed the connection over this very message.
        let was_cut_off = client
            .coverage
            .close()
            .is_some_and(|close| close.by == Side::Server && close.at - publishes.first < SETTLING);
        if is_denied || was_cut_off {
            return None;
        }
        if let Sent::WithReplySubject(reply) = sent {
            let is_used = self.subscribers.matching(&reply).next().is_some()
                || self.flows.of(&reply).is_some();
            return (!is_used && self.agenda.may_raise(cx.now))
                .then_some(InterestEvent::StrayReplySubject { publishes, reply });
        }
        let is_heard = route(&publishes, &sent, &mut self.subscribers);
        let (flow, _) = self.flows.entry(subject.as_bytes(), cx.counters);
        let stream = configs.stream_taking(&Realm::OWN, subject.as_bytes());
        if let Some(stream) = stream {
            flow.stream = Some(stream.info.config.name.clone());
        }

        if is_heard
            || sent == Sent::Acknowledged
            || flow.stream.is_some()
            || flow.has_unknown_receiver
            || is_plumbing(subject)
        {
            return None;
        }
        flow.unheard += publishes.count;
        self.unheard.add(&publishes, cx.counters);
        if flow.raised.is_some_and(|at| cx.now - at < REMINDER) || !self.agenda.may_raise(cx.now) {
            return None;
        }
        flow.raised = Some(cx.now);
        let elsewhere = cx.all.waiting_for(subject, |it| {
            let is_here = self.subscribers.of(it.client.connection).next().is_some();
            let has_left =
                it.client.coverage.close().is_some_and(|close| close.at < publishes.first);
            !is_here
                && !has_left
                && it.since <= publishes.last
                && it.client.coverage.covers(Direction::Both, it.since..=publishes.last)
        });
        Some(InterestEvent::Unheard { publishes, elsewhere })
    }

    /// Counts are not kept by connection, so they move only with a whole account.
    pub fn transfer(&mut self, to: &mut Self, whose: Whose<'_>, counters: &Counters) {
        for subscriber in self.subscribers.extract(whose) {
            let latest = subscriber.end.map_or(subscriber.since, |end| end.at);
            let (has_ended, is_reviewed) = (subscriber.end.is_some(), !subscriber.is_inferred);
            let Some(id) = to.subscribers.add(subscriber, counters) else { continue };
            if has_ended {
                to.subscribers.retire(id);
            }
            if is_reviewed {
                to.agenda.review_soon(id, latest);
            }
        }
        self.unheard.transfer(&mut to.unheard, whose, counters);
        self.agenda.transfer_runs(&mut to.agenda, whose, counters);
        to.denials.extend(self.denials.iter().cloned());
        to.denials.truncate(MOST_DENIALS);
        if whose.is_all() {
            self.member.iter().for_each(|member| to.note_member(member));
            self.flows.transfer_all(&mut to.flows, counters);
        }
    }
}
