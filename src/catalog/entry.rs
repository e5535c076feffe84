//! The catalogue's four kinds of entry, seen as one.

use super::{
    Explanation, JETSTREAM_ERRORS, JetStreamError, PROTOCOL_ERRORS, ProtocolError, STATUSES,
    Status, TEXTS, Text, Variant,
};

#[derive(Clone, Copy)]
pub enum Entry {
    /// An error code, or one of the faults that share it.
    JetStream(&'static JetStreamError, Option<&'static Variant>),
    Protocol(&'static ProtocolError),
    Status(&'static Status),
    Text(&'static Text),
}

impl Entry {
    pub fn all() -> impl Iterator<Item = Self> {
        let jetstream = JETSTREAM_ERRORS.iter().flat_map(|error| {
            let variants = [None].into_iter().chain(error.variants.iter().map(Some));
            variants.map(move |variant| Self::JetStream(error, variant))
        });
        jetstream
            .chain(PROTOCOL_ERRORS.iter().map(Self::Protocol))
            .chain(STATUSES.iter().map(Self::Status))
            .chain(TEXTS.iter().map(Self::Text))
    }

    pub fn explanation(self) -> &'static Explanation {
        match self {
            Self::JetStream(_, Some(variant)) => &variant.diagnostic.explanation,
            Self::JetStream(error, None) => &error.general.explanation,
            Self::Protocol(error) => &error.explanation,
            Self::Status(status) => &status.explanation,
            Self::Text(text) => &text.explanation,
        }
    }

    pub fn name(self) -> &'static str {
        &self.explanation().name
    }

    /// The rules that report it, or what lies behind it.
    pub fn rules(self) -> Vec<&'static str> {
        let general = match self {
            Self::Text(text) => return text.rules.iter().map(String::as_str).collect(),
            Self::JetStream(error, _) => {
                error.general.explanation.rule.as_deref().or(Some("api-error"))
            }
            Self::Protocol(_) => Some("server-error"),
            Self::Status(_) => None,
        };
        self.explanation().rule.as_deref().or(general).into_iter().collect()
    }
}
