//! What the server answered to one call, parsed at most once however many ask.

use std::sync::{Arc, OnceLock};

use serde::de::IgnoredAny;

use crate::time::Time;
use crate::track::base::lookup::{Answer, NoAnswer};
use crate::wire::jetstream::reply::ApiError;
use crate::wire::jetstream::usage::{AccountInfo, StreamPage, StreamUse};

/// The server puts up to 256 streams on a page.
const MOST_PAGES: usize = 8;

#[derive(Default)]
pub struct Reply {
    pub asked: Time,
    pages: Vec<Arc<[u8]>>,
    error: Option<ApiError>,
    /// Of a list: the streams that were described, those only named, and how many there are.
    described: usize,
    undescribed: usize,
    total: usize,
    account_info: OnceLock<Option<Arc<AccountInfo>>>,
    streams: OnceLock<Option<Arc<[StreamUse]>>>,
}

impl Reply {
    pub fn new(asked: Time) -> Self {
        Self { asked, ..Self::default() }
    }

    /// Returns the offset of the next page, if one should be asked for.
    pub fn add_page(&mut self, json: &[u8]) -> Option<usize> {
        self.pages.push(json.into());
        // Account info has a `streams` that is a number, and stream info a `total` of subjects.
        let page: StreamPage<IgnoredAny> = serde_json::from_slice(json).ok()?;
        self.error = page.error;
        let (described, undescribed) = (page.streams?.len(), page.missing.map_or(0, |it| it.len()));
        self.described += described;
        self.undescribed += undescribed;
        self.total = page.total;
        let offset = self.described + self.undescribed;
        (described > 0 && offset < self.total && self.pages.len() < MOST_PAGES).then_some(offset)
    }

    /// Why it tells less than was asked.
    pub fn gap(&self) -> Option<NoAnswer> {
        let Self { described, total, .. } = self;
        let reason = match &self.error {
            Some(error) => format!("the lookup was told \"{}\"", error.description),
            None if described < total || self.undescribed > 0 => {
                format!("the lookup could list only {described} of the account's streams")
            }
            None => return None,
        };
        Some(NoAnswer::Failed(reason))
    }

    pub fn answers(&self) -> Vec<Answer> {
        let answer = |json| Answer { json, asked: self.asked };
        self.pages.iter().cloned().map(answer).collect()
    }

    pub fn account_info(&self) -> Option<Arc<AccountInfo>> {
        self.account_info.get_or_init(|| serde_json::from_slice(self.pages.first()?).ok()).clone()
    }

    /// All of the account's streams, or none.
    pub fn streams(&self) -> Option<Arc<[StreamUse]>> {
        let parse = || {
            let mut streams = Vec::new();
            for json in &self.pages {
                let page: StreamPage<StreamUse> = serde_json::from_slice(json).ok()?;
                streams.extend(page.streams.unwrap_or_default());
            }
            self.gap().is_none().then(|| streams.into())
        };
        self.streams.get_or_init(parse).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_counts_only_once_it_is_whole() {
        let mut reply = Reply::default();
        assert_eq!(reply.add_page(br#"{"total":2,"streams":[{"config":{"name":"A"}}]}"#), Some(1));
        assert!(reply.gap().is_some());
        assert_eq!(reply.add_page(br#"{"total":2,"streams":[{"config":{"name":"B"}}]}"#), None);
        assert_eq!(reply.streams().unwrap().len(), 2);
    }

    #[test]
    fn a_stream_whose_server_is_down_is_not_taken_for_absent() {
        let mut reply = Reply::default();
        reply.add_page(br#"{"total":0,"streams":[],"missing":["$MQTT_sess"]}"#);
        assert!(reply.streams().is_none());
    }
}
