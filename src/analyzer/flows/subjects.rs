//! The map's subjects and idle subscriptions, from the model of interest.

use std::collections::BTreeMap;

use super::map::SubjectFlow;
use crate::track::interest::flows::{Flow, Party};
use crate::track::interest::subscribers::Subscribers;
use crate::track::latency::pattern::pattern;
use crate::wire::subject::Name;

/// So many patterns that differ in one word, and go the same ways, are taken to have an id there.
const MANY: usize = 10;
const MOST_TOKENS: usize = 8;
/// The account is locked while they are read.
const MOST_SEARCHED: usize = 20_000;

pub fn describe((pattern, flow): (Name, Flow)) -> SubjectFlow {
    let (published, delivered) = (flow.publishers.messages, flow.receivers.messages);
    SubjectFlow {
        pattern: flow.only_subject.unwrap_or(pattern),
        published,
        delivered,
        stored: flow.stored,
        answered: flow.answered,
        unheard: flow.unheard,
        dead_end: delivered == 0 && flow.stream.is_none() && flow.answered == 0,
        stream: flow.stream,
        publishers: flow.publishers.listed,
        subscribers: flow.receivers.listed,
    }
}

/// Joins patterns whose ids are words, such as `user.ann.seen` and `user.bob.seen`.
pub fn join_siblings(mut flows: Vec<SubjectFlow>) -> Vec<SubjectFlow> {
    for position in 1..MOST_TOKENS {
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for flow in flows {
            let mut tokens = Vec::from_iter(flow.pattern.split('.'));
            if let Some(token) = tokens.get_mut(position).filter(|token| **token != ">") {
                *token = "*";
            }
            families.entry((tokens.join("."), ways(&flow))).or_default().push(flow);
        }
        let joined = families.into_iter().flat_map(|((pattern, _), family)| match family.len() {
            MANY.. => Vec::from_iter(join(pattern.into(), family)),
            _ => family,
        });
        flows = joined.collect();
    }
    flows
}

/// Its stream and its subscriptions.
fn ways(flow: &SubjectFlow) -> impl Ord + use<> {
    let subscriptions =
        flow.subscribers.iter().map(|it| (it.subscription.clone(), it.queue.clone()));
    let mut subscriptions = Vec::from_iter(subscriptions);
    subscriptions.sort();
    subscriptions.dedup();
    (flow.stream.clone(), flow.dead_end, subscriptions)
}

fn join(pattern: Name, family: Vec<SubjectFlow>) -> Option<SubjectFlow> {
    let whole = family.into_iter().reduce(|mut whole, part| {
        whole.published += part.published;
        whole.delivered += part.delivered;
        whole.stored += part.stored;
        whole.answered += part.answered;
        whole.unheard += part.unheard;
        part.publishers.into_iter().for_each(|it| it.add_to(&mut whole.publishers, |_| true));
        part.subscribers.into_iter().for_each(|it| it.add_to(&mut whole.subscribers, |_| true));
        whole
    })?;
    Some(SubjectFlow { pattern, ..whole })
}

/// Those of which no like one in the same application has received anything.
pub fn idle_subscriptions(subscribers: &Subscribers) -> Vec<Party> {
    let mut alike = BTreeMap::<_, (Option<&Name>, Vec<Party>)>::new();
    for it in subscribers.all().take(MOST_SEARCHED).filter(|it| it.is_applications()) {
        let key = (pattern(it.subject.as_bytes()), &it.queue);
        let (only_subject, parties) = alike.entry(key).or_insert((Some(&it.subject), Vec::new()));
        only_subject.take_if(|only| **only != it.subject);
        Party::new(&it.client, it.received).add_to(parties, |_| true);
    }
    let named = alike.into_iter().flat_map(|((pattern, queue), (only_subject, parties))| {
        let subscription = Some(only_subject.cloned().unwrap_or(pattern));
        parties.into_iter().map(move |it| Party {
            subscription: subscription.clone(),
            queue: queue.clone(),
            ..it
        })
    });
    named.filter(|party| party.messages == 0).collect()
}
