//! What each server error means, as data compiled into the binary.
//!
//! In every list the first match wins, so specific entries come before general ones.

mod entry;
mod kind;

use std::sync::LazyLock;

use serde::Deserialize;

pub use self::entry::Entry;
pub use self::kind::{AuthError, ErrKind, PermissionError, PullRefusal, StatusKind};

/// The JetStream errors that mean more to natsleuth than their entry.
pub mod code {
    pub const CLUSTER_NOT_AVAILABLE: u32 = 10008;
    pub const CONSUMER_NAME_IN_USE: u32 = 10013;
    pub const CONSUMER_NOT_FOUND: u32 = 10014;
    pub const INSUFFICIENT_RESOURCES: u32 = 10023;
    pub const INVALID_JSON: u32 = 10025;
    pub const NO_MESSAGE_FOUND: u32 = 10037;
    pub const MESSAGE_TOO_LARGE: u32 = 10054;
    pub const STREAM_NAME_IN_USE: u32 = 10058;
    pub const STREAM_NOT_FOUND: u32 = 10059;
    pub const WRONG_LAST_SEQUENCE: u32 = 10071;
    pub const CONSUMER_STILL_ACTIVE: u32 = 10105;
    pub const STREAM_OFFLINE: u32 = 10118;
    pub const CONSUMER_OFFLINE: u32 = 10119;
    pub const CONSUMER_ALREADY_EXISTS: u32 = 10148;
    pub const CONSUMER_DOES_NOT_EXIST: u32 = 10149;
    pub const BATCH_INCOMPLETE: u32 = 10176;
}

/// What every entry says.
#[derive(Debug, Deserialize)]
pub struct Explanation {
    /// In kebab-case. It is a cause id in diagnoses, so it never changes.
    pub name: String,
    pub meaning: String,
    pub usually: String,
    /// A word of a command, or a token of a subject, may be `<stream>` or `<consumer>`.
    pub fix: String,
    /// The rule that `explain` points to, where that is not the general one. Code goes by `kind`.
    pub rule: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct JetStreamError {
    pub code: u32,
    pub status: u16,
    /// The server's description, with placeholders such as `{err}`.
    pub text: String,
    #[serde(flatten)]
    pub general: Diagnostic,
    /// The different faults that share a catch-all code.
    #[serde(default, rename = "variant")]
    pub variants: Vec<Variant>,
}

#[derive(Debug, Deserialize)]
pub struct Variant {
    pub contains: String,
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
}

/// An explanation, and where to find the values behind it.
#[derive(Debug, Deserialize)]
pub struct Diagnostic {
    #[serde(flatten)]
    pub explanation: Explanation,
    /// Dotted paths in the request's JSON, or `header:Name`; most likely first.
    #[serde(default)]
    pub fields: Vec<String>,
    pub limit: Option<Limit>,
    /// The setting of the stream that its fix turns on.
    pub turns_on: Option<String>,
    /// A passing state of the server or the cluster, which is no fault of the client.
    #[serde(default)]
    pub blameless: bool,
}

/// Where to read the limit that a request met: under a key of a configuration, or in the error.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Stream(String),
    Consumer(String),
    Account(String),
    /// The number in the server's description.
    Text,
}

/// An `-ERR`.
#[derive(Debug, Deserialize)]
pub struct ProtocolError {
    pub text: String,
    pub contains: String,
    pub closes: bool,
    #[serde(default)]
    pub kind: ErrKind,
    #[serde(flatten)]
    pub explanation: Explanation,
}

/// A status line.
#[derive(Debug, Deserialize)]
pub struct Status {
    pub code: u16,
    pub text: String,
    pub contains: String,
    /// Routine, rather than a finding.
    pub normal: bool,
    #[serde(default)]
    pub kind: StatusKind,
    #[serde(flatten)]
    pub explanation: Explanation,
}

/// An error as a client library or the server's log words it.
#[derive(Debug, Deserialize)]
pub struct Text {
    pub contains: Vec<String>,
    /// Who prints it.
    pub origin: String,
    pub rules: Vec<String>,
    pub code: Option<u32>,
    #[serde(flatten)]
    pub explanation: Explanation,
}

pub static JETSTREAM_ERRORS: LazyLock<Vec<JetStreamError>> = LazyLock::new(|| {
    [
        include_str!("data/jetstream-10002.toml"),
        include_str!("data/jetstream-10060.toml"),
        include_str!("data/jetstream-10120.toml"),
        include_str!("data/jetstream-10180.toml"),
    ]
    .into_iter()
    .flat_map(entries)
    .collect()
});
pub static PROTOCOL_ERRORS: LazyLock<Vec<ProtocolError>> =
    LazyLock::new(|| entries(include_str!("data/protocol.toml")));
pub static STATUSES: LazyLock<Vec<Status>> =
    LazyLock::new(|| entries(include_str!("data/status.toml")));
pub static TEXTS: LazyLock<Vec<Text>> = LazyLock::new(|| entries(include_str!("data/texts.toml")));

fn entries<T: for<'de> Deserialize<'de>>(file: &str) -> Vec<T> {
    #[derive(Deserialize)]
    struct File<T> {
        #[serde(alias = "error", alias = "status", alias = "text")]
        entries: Vec<T>,
    }
    toml::from_str::<File<T>>(file).expect("the tests parse every catalogue file").entries
}

/// Parses what the rules use, so that the first error on the wire does not pay for it.
pub fn load() {
    LazyLock::force(&JETSTREAM_ERRORS);
    LazyLock::force(&PROTOCOL_ERRORS);
    LazyLock::force(&STATUSES);
}

pub fn jetstream_error(code: u32) -> Option<&'static JetStreamError> {
    JETSTREAM_ERRORS.iter().find(|error| error.code == code)
}

impl JetStreamError {
    /// The variant that the server's description selects, or else the general entry.
    pub fn described_as(&self, description: &str) -> &Diagnostic {
        let description = description.to_lowercase();
        let variant = self.variants.iter().find(|variant| description.contains(&variant.contains));
        variant.map_or(&self.general, |variant| &variant.diagnostic)
    }
}

pub fn protocol_error(text: &str) -> Option<&'static ProtocolError> {
    let text = text.to_lowercase();
    PROTOCOL_ERRORS.iter().find(|error| text.contains(&error.contains))
}

pub fn status(code: u16, text: &str) -> Option<&'static Status> {
    let text = text.to_lowercase();
    STATUSES.iter().find(|status| status.code == code && text.contains(&status.contains))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_every_jetstream_code_once() {
        let codes: Vec<u32> = JETSTREAM_ERRORS.iter().map(|error| error.code).collect();
        assert_eq!(codes, Vec::from_iter(10002..=10228));
    }

    #[test]
    fn no_entry_is_shadowed_by_an_earlier_one() {
        for error in JETSTREAM_ERRORS.iter() {
            for variant in &error.variants {
                assert_eq!(
                    error.described_as(&variant.contains).explanation.name,
                    variant.diagnostic.explanation.name
                );
            }
        }
        for error in PROTOCOL_ERRORS.iter() {
            assert_eq!(
                protocol_error(&error.text).unwrap().explanation.name,
                error.explanation.name
            );
        }
        for entry in STATUSES.iter() {
            assert_eq!(
                status(entry.code, &entry.contains).unwrap().explanation.name,
                entry.explanation.name
            );
        }
    }

    #[test]
    fn an_err_that_has_a_rule_of_its_own_has_a_kind() {
        for error in PROTOCOL_ERRORS.iter().filter(|error| error.explanation.rule.is_some()) {
            assert_ne!(error.kind, ErrKind::Other, "{}", error.explanation.name);
        }
    }

    #[test]
    fn texts_point_at_codes_that_exist() {
        let codes: Vec<u32> = TEXTS.iter().filter_map(|text| text.code).collect();
        assert!(codes.contains(&10164));
        assert!(codes.into_iter().all(|code| jetstream_error(code).is_some()));
    }
}
