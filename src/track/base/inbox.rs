//! Recognises reply subjects, and the random tokens that libraries put in them.

use std::hash::{Hash, Hasher};

use ahash::RandomState;
use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;

/// A keyed hash that is the same on every connection. It is quick rather than strong: a table
/// hashes it again, and whoever forged a clash would only confuse two requests.
#[inline]
pub fn fingerprint(bytes: &[u8]) -> u64 {
    let mut hasher = FoldHasher::with_seed(0, SharedSeed::global_random());
    hasher.write(bytes);
    hasher.finish()
}

/// A hash that is the same in every run, for tables in which a clash loses a hint. With a keyed
/// one, the same capture could give different diagnoses.
pub fn stable_hash(value: impl Hash) -> u64 {
    const FIXED: RandomState = RandomState::with_seeds(1, 2, 3, 4);
    FIXED.hash_one(value)
}

/// Whether a subject has the prefix that libraries give their reply subjects by default.
pub fn is_inbox(subject: &[u8]) -> bool {
    subject.starts_with(b"_INBOX")
}

/// What comes before the first random token, with its dot, as `_INBOX.` does in an inbox.
pub fn before_generated(subject: &str) -> Option<&str> {
    let mut start = 0;
    for token in subject.split('.') {
        if is_generated(token) {
            return subject.get(..start);
        }
        start += token.len() + 1;
    }
    None
}

/// Whether it has a token of the kind that libraries make for inboxes and deliver subjects.
pub fn has_nuid(subject: &str) -> bool {
    subject.split('.').any(|token| token.len() == 22 && is_generated(token))
}

/// A NUID or a UUID, and not a long word.
fn is_generated(token: &str) -> bool {
    let count = |is_it: fn(&u8) -> bool| token.bytes().filter(is_it).count();
    let rarer_case = count(u8::is_ascii_uppercase).min(count(u8::is_ascii_lowercase));
    let is_nuid = count(u8::is_ascii_alphanumeric) == token.len()
        && (count(u8::is_ascii_digit) > 0 || rarer_case >= 5);
    let is_uuid = token.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    token.len() >= 16 && (is_nuid || is_uuid)
}

/// An inbox with the usual prefix, or the reply subject of a request through a service import.
#[inline(always)]
pub fn is_default_reply(subject: &[u8]) -> bool {
    subject.starts_with(b"_") && (is_inbox(subject) || subject.starts_with(b"_R_."))
}

/// The usual prefix, or any other before a generated token.
pub fn may_be_inbox(subject: &str) -> bool {
    is_inbox(subject.as_bytes()) || before_generated(subject).is_some()
}

/// A subject of the server or of a library, which no application chose.
pub fn is_plumbing(subject: &str) -> bool {
    subject.starts_with(['$', '_']) || has_nuid(subject)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_words_are_not_generated() {
        for (subject, before) in [
            ("acme.inbox.5Wc5sAVGMdUT03t042vIok.*", Some("acme.inbox.")),
            ("r.xWgcfJaMLJbtlvLcAYdTeE", Some("r.")),
            ("r.0f8fad5b-d9cb-469f-a165-70867728950e", Some("r.")),
            ("billing.delivery_failure_reports_v2", None),
            ("billing.DeliveryFailureReports", None),
        ] {
            assert_eq!(before_generated(subject), before, "{subject}");
        }
    }
}
