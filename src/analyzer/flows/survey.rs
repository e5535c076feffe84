//! Reads the map off the accounts, and cuts it down to what can be shown.

use std::cmp::Reverse;

use super::map::{AccountFlows, FlowMap, StreamFlow, SubjectFlow};
use super::selection::FlowSelection;
use super::{streams, subjects};
use crate::track::account::lock::AccountRef;

const SCHEMA: u32 = 1;
const MOST_ACCOUNTS: usize = 20;
/// In each account.
const MOST_SUBJECTS: usize = 200;
const MOST_STREAMS: usize = 100;
const MOST_IDLE: usize = 50;

pub fn survey(accounts: &[AccountRef], selection: &FlowSelection) -> FlowMap {
    let mut map = FlowMap { schema: SCHEMA, ..FlowMap::default() };
    for flows in accounts.iter().filter_map(|account| survey_one(account, selection)) {
        map.accounts.push(flows);
        map.accounts.sort_by_cached_key(|it| Reverse(it.messages()));
        map.unlisted_accounts += cut(&mut map.accounts, MOST_ACCOUNTS);
    }
    map.accounts.iter_mut().for_each(AccountFlows::mask);
    map
}

fn survey_one(account: &AccountRef, selection: &FlowSelection) -> Option<AccountFlows> {
    // Traffic waits for the lock, so it is held only for the copies.
    let account = account.lock();
    let flows = account.interest.flows.all().map(|(pattern, flow)| (pattern.clone(), flow.clone()));
    let mut subjects = Vec::from_iter(flows.map(subjects::describe));
    let mut idle = subjects::idle_subscriptions(&account.interest.subscribers);
    let mut streams = streams::describe(&account.streams);
    let reader = || account.streams.iter().flat_map(|it| it.cursors()).find_map(|it| it.client());
    let member = account.interest.member.as_ref().or_else(reader).cloned();
    drop(account);

    connect(&subjects, &mut streams);
    selection.narrow(&mut subjects, &mut streams, &mut idle);
    let mut subjects = subjects::join_siblings(subjects);
    subjects.sort_by_key(|it| Reverse(it.published.max(it.delivered)));
    // Dead ends are what the map is for, so up to half of the room is theirs.
    let mut dead_ends = 0..MOST_SUBJECTS / 2;
    let (mut subjects, rest): (Vec<_>, Vec<_>) =
        subjects.into_iter().partition(|it| it.dead_end && dead_ends.next().is_some());
    subjects.extend(rest);
    streams.sort_by_key(|it| Reverse((it.stored, it.consumers.len())));
    let unlisted = cut(&mut subjects, MOST_SUBJECTS)
        + cut(&mut streams, MOST_STREAMS)
        + cut(&mut idle, MOST_IDLE);
    subjects.sort_by(|a, b| a.pattern.cmp(&b.pattern));
    streams.sort_by(|a, b| a.name.cmp(&b.name));
    (subjects.len() + streams.len() + idle.len() > 0).then(|| AccountFlows {
        account: member.as_ref().and_then(|it| it.account.clone()),
        account_name: member.as_ref().and_then(|it| Some(it.account_name.as_ref()?.to_string())),
        user: member.as_ref().filter(|it| it.account.is_none()).and_then(|it| it.user.clone()),
        server: member.map(|it| it.server_address.to_string()),
        subjects,
        streams,
        idle_subscriptions: idle,
        unlisted,
    })
}

/// Settles what takes both halves to tell.
fn connect(subjects: &[SubjectFlow], streams: &mut Vec<StreamFlow>) {
    let mut fed = Vec::from_iter(subjects.iter().filter_map(|it| it.stream.as_ref()));
    let mut copied = Vec::from_iter(streams.iter().flat_map(|it| it.sources.clone()));
    fed.sort();
    fed.dedup();
    copied.sort();
    for stream in streams.iter_mut() {
        let is_fed = stream.stored > 0 || fed.binary_search(&&stream.name).is_ok();
        stream.dead_end &= is_fed && copied.binary_search(&stream.name).is_err();
    }
    // A supplied configuration can name a stream that no acknowledgement or consumer does.
    fed.retain(|name| streams.binary_search_by_key(name, |it| &it.name).is_err());
    streams.extend(fed.into_iter().map(|name| StreamFlow {
        name: name.clone(),
        subjects: None,
        sources: Vec::new(),
        stored: 0,
        deleted: false,
        consumers: Vec::new(),
        unlisted_consumers: 0,
        dead_end: true,
    }));
}

/// Returns how many did not fit.
fn cut<T>(items: &mut Vec<T>, most: usize) -> usize {
    items.drain(most.min(items.len())..).count()
}
