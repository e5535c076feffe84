//! The subjects of JetStream API requests, under any prefix.

use serde::{Deserialize, Serialize};

use crate::wire::subject::tokens;

pub const DEFAULT_PREFIX: &str = "$JS.API";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operation {
    AccountInfo,
    StreamCreate,
    StreamUpdate,
    StreamInfo,
    StreamDelete,
    StreamPurge,
    StreamNames,
    StreamList,
    StreamSnapshot,
    StreamRestore,
    StreamStepDown,
    StreamPeerRemove,
    MessageGet,
    MessageDelete,
    DirectGet,
    /// Also an update: the body's `action` says which is meant.
    ConsumerCreate,
    ConsumerInfo,
    ConsumerDelete,
    ConsumerNames,
    ConsumerList,
    ConsumerPause,
    ConsumerReset,
    ConsumerUnpin,
    ConsumerStepDown,
    Pull,
    /// Under a `$JS` prefix, but none of the above.
    Other,
}

/// Each operation's tokens, and how many names follow: the stream, then the consumer.
const OPERATIONS: [(&str, Operation, u8); 26] = [
    ("CONSUMER.MSG.NEXT", Operation::Pull, 2),
    ("DIRECT.GET", Operation::DirectGet, 1),
    ("INFO", Operation::AccountInfo, 0),
    ("STREAM.CREATE", Operation::StreamCreate, 1),
    ("STREAM.UPDATE", Operation::StreamUpdate, 1),
    ("STREAM.INFO", Operation::StreamInfo, 1),
    ("STREAM.DELETE", Operation::StreamDelete, 1),
    ("STREAM.PURGE", Operation::StreamPurge, 1),
    ("STREAM.NAMES", Operation::StreamNames, 0),
    ("STREAM.LIST", Operation::StreamList, 0),
    ("STREAM.SNAPSHOT", Operation::StreamSnapshot, 1),
    ("STREAM.RESTORE", Operation::StreamRestore, 1),
    ("STREAM.LEADER.STEPDOWN", Operation::StreamStepDown, 1),
    ("STREAM.PEER.REMOVE", Operation::StreamPeerRemove, 1),
    ("STREAM.MSG.GET", Operation::MessageGet, 1),
    ("STREAM.MSG.DELETE", Operation::MessageDelete, 1),
    ("CONSUMER.CREATE", Operation::ConsumerCreate, 2),
    ("CONSUMER.DURABLE.CREATE", Operation::ConsumerCreate, 2),
    ("CONSUMER.INFO", Operation::ConsumerInfo, 2),
    ("CONSUMER.DELETE", Operation::ConsumerDelete, 2),
    ("CONSUMER.NAMES", Operation::ConsumerNames, 1),
    ("CONSUMER.LIST", Operation::ConsumerList, 1),
    ("CONSUMER.PAUSE", Operation::ConsumerPause, 2),
    ("CONSUMER.RESET", Operation::ConsumerReset, 2),
    ("CONSUMER.UNPIN", Operation::ConsumerUnpin, 2),
    ("CONSUMER.LEADER.STEPDOWN", Operation::ConsumerStepDown, 2),
];

impl Operation {
    /// Its tokens in the subject, as in `STREAM.CREATE`.
    pub fn tokens(self) -> &'static str {
        OPERATIONS
            .iter()
            .find(|(_, operation, _)| *operation == self)
            .map_or("OTHER", |(tokens, ..)| tokens)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ApiSubject<'a> {
    /// Without the dot that follows it.
    pub prefix: &'a [u8],
    pub operation: Operation,
    pub stream: Option<&'a [u8]>,
    pub consumer: Option<&'a [u8]>,
}

impl<'a> ApiSubject<'a> {
    /// Under a prefix that an account import chose, the shape is all there is to go by:
    /// only the reply's `type` confirms that it was an API request.
    #[inline]
    pub fn parse(subject: &'a [u8]) -> Option<Self> {
        may_have_a_capital(subject).then(|| Self::search(subject))?
    }

    fn search(subject: &'a [u8]) -> Option<Self> {
        if let Some(length) = reserved_prefix(subject) {
            let prefix = subject.get(..length)?;
            let other = Self { prefix, operation: Operation::Other, stream: None, consumer: None };
            return Some(Self::after(subject, length).unwrap_or(other));
        }
        subject
            .windows(2)
            .enumerate()
            .filter(|(_, pair)| matches!(pair, [b'.', b'S' | b'C' | b'D']))
            .find_map(|(dot, _)| Self::after(subject, dot))
    }

    fn after(subject: &'a [u8], prefix_length: usize) -> Option<Self> {
        let (prefix, rest) = subject.split_at_checked(prefix_length)?;
        let rest = rest.strip_prefix(b".")?;
        OPERATIONS.iter().find_map(|&(words, operation, count)| {
            let names = match rest.strip_prefix(words.as_bytes())? {
                [] if count == 0 => &[],
                [b'.', names @ ..] if count > 0 => names,
                _ => return None,
            };
            let mut names = tokens(names).take(count.into());
            Some(Self { prefix, operation, stream: names.next(), consumer: names.next() })
        })
    }

    /// Whether the prefix alone proves that this is JetStream's API.
    pub fn is_reserved(&self) -> bool {
        self.prefix == DEFAULT_PREFIX.as_bytes() || domain_of(self.prefix).is_some()
    }
}

/// Rules out most of an application's subjects a word at a time. Small letters, digits and dots
/// have a bit that capitals lack, and no API subject is shorter than a word.
#[inline]
fn may_have_a_capital(subject: &[u8]) -> bool {
    const CASE_BITS: u64 = u64::from_le_bytes([0x20; 8]);
    let words = subject.as_chunks().0.iter().chain(subject.last_chunk());
    words.fold(CASE_BITS, |bits, word| bits & u64::from_le_bytes(*word)) != CASE_BITS
}

/// The domain in a prefix of the form `$JS.<domain>.API`.
pub fn domain_of(prefix: &[u8]) -> Option<&[u8]> {
    prefix.strip_prefix(b"$JS.")?.strip_suffix(b".API").filter(|domain| !domain.contains(&b'.'))
}

fn reserved_prefix(subject: &[u8]) -> Option<usize> {
    let rest = subject.strip_prefix(b"$JS.")?;
    if rest.starts_with(b"API.") {
        return Some(DEFAULT_PREFIX.len());
    }
    let domain = tokens(rest).next().filter(|token| !matches!(*token, b"ACK" | b"FC"))?;
    rest.get(domain.len()..)?
        .starts_with(b".API.")
        .then_some(DEFAULT_PREFIX.len() + 1 + domain.len())
}

/// The API prefix that reaches a domain.
pub fn prefix_of(domain: &str) -> String {
    format!("$JS.{domain}.API")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(subject: &str) -> Option<String> {
        let api = ApiSubject::parse(subject.as_bytes())?;
        let text =
            |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or(b"-")).into_owned();
        Some(format!(
            "{} {:?} {} {}",
            text(Some(api.prefix)),
            api.operation,
            text(api.stream),
            text(api.consumer)
        ))
    }

    #[test]
    fn finds_the_operation_under_any_prefix() {
        for (subject, expected) in [
            ("$JS.API.INFO", "$JS.API AccountInfo - -"),
            ("$JS.API.CONSUMER.CREATE.S.c.orders.>", "$JS.API ConsumerCreate S c"),
            ("$JS.API.CONSUMER.CREATE.S", "$JS.API ConsumerCreate S -"),
            ("$JS.hub.API.DIRECT.GET.KV_a.$KV.a.b", "$JS.hub.API DirectGet KV_a -"),
            ("JS.Central.API.STREAM.INFO.STREAM", "JS.Central.API StreamInfo STREAM -"),
            ("$JS.API.META.LEADER.STEPDOWN", "$JS.API Other - -"),
        ] {
            assert_eq!(parsed(subject).as_deref(), Some(expected));
        }
    }

    #[test]
    fn leaves_other_subjects_alone() {
        for subject in ["orders.new", "$SRV.INFO", "a.STREAM.INFOS.b", "$JS.ACK.API.c.1.1.1.1.0"] {
            assert_eq!(parsed(subject), None, "{subject}");
        }
    }
}
