//! Configurations from outside the traffic: from `--known`, or from a recording of lookups.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::known::{Known, Source};
use crate::time::Time;
use crate::track::base::listed::ListedConnections;
use crate::wire::jetstream::info::{ConsumerInfo, StreamInfo};
use crate::wire::subject::Name;

#[derive(Clone, Debug, Default)]
pub struct SuppliedConfigs {
    /// Those of no stated account hold for every one, by name.
    pub(super) anywhere: Arc<Descriptions>,
    by_account: BTreeMap<Name, Arc<Descriptions>>,
    pub connections: ListedConnections,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Descriptions {
    pub(super) streams: BTreeMap<Name, Known<StreamInfo>>,
    pub(super) consumers: BTreeMap<(Name, Name), Known<ConsumerInfo>>,
}

impl SuppliedConfigs {
    /// For other servers than those described, where accounts and addresses differ: what would
    /// hold for an account of unknown name, as holding for every one.
    pub fn without_accounts(&self) -> Self {
        let mut all = Descriptions::clone(&self.anywhere);
        if let Some(only) = self.for_account(None) {
            all.streams.extend(only.streams.clone());
            all.consumers.extend(only.consumers.clone());
        }
        Self { anywhere: Arc::new(all), ..Self::default() }
    }

    /// This and the next two give only what holds for every account.
    pub fn streams(&self) -> impl Iterator<Item = &StreamInfo> {
        self.anywhere.streams.values().map(|known| &*known.info)
    }

    pub fn stream(&self, name: &str) -> Option<&StreamInfo> {
        self.anywhere.streams.get(name).map(|known| &*known.info)
    }

    pub fn consumer(&self, stream: &str, name: &str) -> Option<&ConsumerInfo> {
        self.anywhere.consumers.get(&(stream.into(), name.into())).map(|known| &*known.info)
    }

    /// It may have no stream, and still shows that other accounts' are not everybody's.
    pub fn add_account(&mut self, account: &Name) {
        self.of(Some(account));
    }

    pub fn add_stream(&mut self, account: Option<&Name>, info: StreamInfo) {
        self.of(account).streams.insert(info.config.name.clone(), from_file(info));
    }

    pub fn add_consumer(&mut self, account: Option<&Name>, info: ConsumerInfo) {
        let key = (info.stream_name.clone(), info.name.clone());
        self.of(account).consumers.insert(key, from_file(info));
    }

    pub fn names_accounts(&self) -> bool {
        !self.by_account.is_empty()
    }

    fn of(&mut self, account: Option<&Name>) -> &mut Descriptions {
        Arc::make_mut(match account {
            Some(account) => self.by_account.entry(account.clone()).or_default(),
            None => &mut self.anywhere,
        })
    }

    /// An account whose name is unknown is taken to be the only one that was supplied.
    pub(super) fn for_account(&self, name: Option<&str>) -> Option<Arc<Descriptions>> {
        let only = || self.by_account.values().next().filter(|_| self.by_account.len() == 1);
        name.map_or_else(only, |name| self.by_account.get(name)).cloned()
    }

    /// From a recording, with its source and its time. What the user gave goes first.
    pub fn recall_stream(&mut self, info: StreamInfo, (source, seen): (Source, Time)) {
        self.of(None).streams.entry(info.config.name.clone()).or_insert(Known {
            source,
            seen,
            ..from_file(info)
        });
    }

    pub fn recall_consumer(&mut self, info: ConsumerInfo, (source, seen): (Source, Time)) {
        let key = (info.stream_name.clone(), info.name.clone());
        self.of(None).consumers.entry(key).or_insert(Known { source, seen, ..from_file(info) });
    }
}

fn from_file<T>(info: T) -> Known<T> {
    Known {
        info: Arc::new(info),
        source: Source::File,
        seen: Time::default(),
        changed: None,
        is_before_restart: false,
    }
}
