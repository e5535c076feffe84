//! Which part of the map is wanted.

use serde::Deserialize;

use super::map::{StreamFlow, SubjectFlow};
use crate::track::interest::flows::Party;
use crate::wire::subject::{Name, overlap};

/// What is set must all hold.
#[derive(Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlowSelection {
    pub subject: Option<String>,
    /// A client's name, or the host of one that has none.
    pub client: Option<String>,
    pub stream: Option<String>,
}

impl FlowSelection {
    pub(super) fn narrow(
        &self,
        subjects: &mut Vec<SubjectFlow>,
        streams: &mut Vec<StreamFlow>,
        idle: &mut Vec<Party>,
    ) {
        streams.retain(|it| self.stream.as_ref().is_none_or(|wanted| it.name == wanted));
        let is_read = |stream: &StreamFlow| {
            self.takes_any_of(stream.consumers.iter().flat_map(|it| &it.readers))
        };
        subjects.retain(|it| {
            let stream = streams.iter().find(|stream| it.stream.as_ref() == Some(&stream.name));
            self.takes_subject(&it.pattern)
                && (self.stream.is_none() || stream.is_some())
                && (self.takes_any_of(it.publishers.iter().chain(&it.subscribers))
                    || stream.is_some_and(is_read))
        });
        streams.retain(|stream| {
            let fits = self.subject.is_none()
                || stream.subjects.iter().flatten().any(|it| self.takes_subject(it));
            (fits && is_read(stream))
                || subjects.iter().any(|it| it.stream.as_ref() == Some(&stream.name))
        });
        idle.retain(|it| {
            self.stream.is_none()
                && self.takes_any_of([it].into_iter())
                && it.subscription.iter().all(|filter| self.takes_subject(filter))
        });
    }

    fn takes_subject(&self, pattern: &Name) -> bool {
        self.subject.as_ref().is_none_or(|wanted| overlap(wanted.as_bytes(), pattern.as_bytes()))
    }

    fn takes_any_of<'a>(&self, mut parties: impl Iterator<Item = &'a Party>) -> bool {
        let Some(wanted) = &self.client else { return true };
        // A client without a name goes by its host, and then its library in brackets.
        let is_wanted = |rest: &str| rest.is_empty() || rest.starts_with(" (");
        parties.any(|it| it.client.strip_prefix(wanted.as_str()).is_some_and(is_wanted))
    }
}
