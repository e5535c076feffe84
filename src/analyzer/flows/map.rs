//! The map as it is shown, with its names masked. docs/flows.md describes the JSON.

use serde::Serialize;

use crate::track::interest::flows::Party;
use crate::wire::secret::masked;
use crate::wire::subject::Name;

#[derive(Debug, Default, Serialize)]
pub struct FlowMap {
    pub schema: u32,
    /// The busiest first.
    pub accounts: Vec<AccountFlows>,
    pub unlisted_accounts: usize,
}

#[derive(Debug, Serialize)]
pub struct AccountFlows {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account_name: Option<String>,
    /// One of its users, if the server did not name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Where one of its clients is connected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    pub subjects: Vec<SubjectFlow>,
    pub streams: Vec<StreamFlow>,
    /// Those that have received nothing.
    pub idle_subscriptions: Vec<Party>,
    /// How many more of those three there are.
    pub unlisted: usize,
}

#[derive(Debug, Serialize)]
pub struct SubjectFlow {
    pub pattern: Name,
    pub published: u64,
    pub delivered: u64,
    pub stored: u64,
    pub answered: u64,
    pub unheard: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<Name>,
    pub publishers: Vec<Party>,
    pub subscribers: Vec<Party>,
    /// Nothing that was published to it was seen to arrive anywhere.
    pub dead_end: bool,
}

#[derive(Debug, Serialize)]
pub struct StreamFlow {
    pub name: Name,
    /// `None` if its configuration was not seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subjects: Option<Vec<Name>>,
    /// The streams that it mirrors or sources.
    pub sources: Vec<Name>,
    pub stored: u64,
    pub deleted: bool,
    pub consumers: Vec<ConsumerFlow>,
    pub unlisted_consumers: usize,
    /// Messages went in, and nothing was seen to read any.
    pub dead_end: bool,
}

#[derive(Debug, Serialize)]
pub struct ConsumerFlow {
    pub name: Name,
    /// How many it stands for: like consumers that are not durable are counted as one.
    pub instances: usize,
    /// `None` if its configuration was not seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filters: Option<Vec<Name>>,
    pub delivered: u64,
    pub acked: u64,
    pub readers: Vec<Party>,
    /// It was not seen to deliver anything.
    pub dead_end: bool,
}

impl AccountFlows {
    pub fn messages(&self) -> u64 {
        self.subjects.iter().map(|it| it.published + it.delivered).sum()
    }

    pub fn dead_ends(&self) -> usize {
        let subjects = self.subjects.iter().map(|it| it.dead_end);
        let consumers = self.streams.iter().flat_map(|it| &it.consumers).map(|it| it.dead_end);
        let all = subjects.chain(self.streams.iter().map(|it| it.dead_end)).chain(consumers);
        all.filter(|is_dead_end| *is_dead_end).count() + self.idle_subscriptions.len()
    }

    pub(super) fn mask(&mut self) {
        self.idle_subscriptions.iter_mut().for_each(mask_party);
        for SubjectFlow { pattern, stream, publishers, subscribers, .. } in &mut self.subjects {
            stream.iter_mut().chain([pattern]).for_each(mask);
            publishers.iter_mut().chain(subscribers).for_each(mask_party);
        }
        for StreamFlow { name, subjects, sources, consumers, .. } in &mut self.streams {
            subjects.iter_mut().flatten().chain(sources).chain([name]).for_each(mask);
            for ConsumerFlow { name, filters, .. } in consumers {
                filters.iter_mut().flatten().chain([name]).for_each(mask);
            }
        }
    }
}

/// A client's name never held a secret.
fn mask_party(party: &mut Party) {
    party.subscription.iter_mut().chain(&mut party.queue).for_each(mask);
}

fn mask(name: &mut Name) {
    *name = masked(name).into();
}
