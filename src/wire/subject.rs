//! Subjects and their wildcards.

use compact_str::CompactString;

/// A name copied from the wire: a stream, a consumer, a batch id. Short ones take no allocation.
pub type Name = CompactString;

/// Subjects are bytes. Those that are not UTF-8 are shown with replacement characters.
pub fn name(bytes: &[u8]) -> Name {
    std::str::from_utf8(bytes).map_or_else(|_| Name::from_utf8_lossy(bytes), Name::new)
}

/// Digits only, as in sequence numbers.
pub fn number(digits: &[u8]) -> Option<u64> {
    /// So many digits cannot overflow.
    const SAFE: usize = u64::MAX.ilog10() as usize;
    let digit = |byte: &u8| byte.checked_sub(b'0').filter(|digit| *digit < 10).map(u64::from);
    match digits.len() {
        0 => None,
        1..=SAFE => digits.iter().try_fold(0, |sum, byte| Some(sum * 10 + digit(byte)?)),
        _ => {
            digits.iter().try_fold(0u64, |sum, byte| sum.checked_mul(10)?.checked_add(digit(byte)?))
        }
    }
}

pub fn tokens(subject: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
    subject.split(|byte| *byte == b'.')
}

pub fn has_wildcard(subject: &[u8]) -> bool {
    tokens(subject).any(|token| matches!(token, b"*" | b">"))
}

/// Whether a subscription to `filter` receives what is published to `subject`.
pub fn matches(filter: &[u8], subject: &[u8]) -> bool {
    let mut subject = tokens(subject);
    for wanted in tokens(filter) {
        match subject.next() {
            Some(_) if wanted == b">" => return true,
            Some(token) if wanted == b"*" || wanted == token => {}
            _ => return false,
        }
    }
    subject.next().is_none()
}

/// Whether every subject that matches `narrow` also matches `wide`.
pub fn includes(wide: &[u8], narrow: &[u8]) -> bool {
    let (mut wide, mut narrow) = (tokens(wide), tokens(narrow));
    loop {
        match (wide.next(), narrow.next()) {
            (None, None) | (Some(b">"), Some(_)) => return true,
            (Some(a), Some(b)) if a == b || (a == b"*" && b != b">") => {}
            _ => return false,
        }
    }
}

/// Whether some subject matches both filters.
pub fn overlap(one: &[u8], other: &[u8]) -> bool {
    let (mut one, mut other) = (tokens(one), tokens(other));
    loop {
        match (one.next(), other.next()) {
            (None, None) | (Some(b">"), Some(_)) | (Some(_), Some(b">")) => return true,
            (Some(a), Some(b)) if a == b || a == b"*" || b == b"*" => {}
            _ => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_stand_for_whole_tokens() {
        assert!(matches(b"orders.*", b"orders.new"));
        assert!(matches(b"orders.>", b"orders.eu.new"));
        assert!(!matches(b"orders.*", b"orders.eu.new"));
        assert!(!matches(b"orders.>", b"orders"));
        assert!(!matches(b"orders.n*", b"orders.new"));
    }

    #[test]
    fn filters_overlap_when_a_subject_fits_both() {
        assert!(overlap(b"a.*.c", b"a.b.*"));
        assert!(overlap(b"a.b.c", b">"));
        assert!(!overlap(b"a.>", b"a"));
        assert!(!overlap(b"a.*", b"a.b.c"));
    }

    #[test]
    fn numbers_are_unsigned_digits_that_fit() {
        assert_eq!(number(b"007"), Some(7));
        for bad in ["", "-1", "+1", "1 ", "18446744073709551616"] {
            assert_eq!(number(bad.as_bytes()), None, "{bad}");
        }
    }
}
