//! Subjects with their ids taken out, so that a million customers make one series.

use smallvec::SmallVec;

use crate::wire::subject::{Name, name, tokens};

const MOST_TOKENS: usize = 8;
const LONGEST_WORD: usize = 40;
/// Subjects that begin so keep this many tokens: the rest are inboxes, keys and sequences.
const ROOTS: [(&[u8], usize); 5] =
    [(b"_INBOX", 1), (b"_R_", 1), (b"$JS", 2), (b"$KV", 2), (b"$O", 2)];

pub fn pattern(subject: &[u8]) -> Name {
    let mut text = SmallVec::<[u8; 128]>::new();
    for token in pattern_tokens(subject) {
        text.extend_from_slice(token);
        text.push(b'.');
    }
    text.pop();
    name(&text)
}

pub fn pattern_tokens(subject: &[u8]) -> impl Iterator<Item = &[u8]> {
    let root = tokens(subject).next();
    let kept =
        ROOTS.iter().find(|(known, _)| Some(*known) == root).map_or(MOST_TOKENS, |(_, kept)| *kept);
    tokens(subject).take(kept + 1).enumerate().map(move |(position, token)| match token {
        _ if position == kept || token == b">" => b">",
        _ if is_word(token) => token,
        _ => b"*",
    })
}

/// Whether a programmer is likely to have typed it. One digit is allowed, for `v1` and `k8s`.
fn is_word(token: &[u8]) -> bool {
    if token.len() > LONGEST_WORD || token.first().is_some_and(u8::is_ascii_digit) {
        return false;
    }
    let (mut digits, mut capitals) = (0, 0);
    for byte in token {
        match byte {
            b'a'..=b'z' | b'_' | b'-' | b'$' | 0x80.. => {}
            b'A'..=b'Z' => capitals += 1,
            b'0'..=b'9' => digits += 1,
            _ => return false,
        }
    }
    // Random letters are half capitals; `GetOrderById` and `ORDER_CREATED` are not like that.
    let looks_random =
        token.len() >= 16 && capitals * 4 > token.len() && token.iter().any(u8::is_ascii_lowercase);
    let is_numbered = matches!(token, [.., b'-' | b'_', b'0'..=b'9']);
    !looks_random && !is_numbered && (digits == 0 || digits == 1 && token.len() < 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_folded() {
        for id in [
            "7",
            "user-7",
            "u42",
            "c0ffee12",
            "f47ac10b-58cc-4372-a567-0e02b2c3d479",
            "GhTxKqLmZpWvRnYbDcFsJa",
            "ann@example",
            "token=abc",
            &"a".repeat(41),
        ] {
            assert_eq!(pattern(format!("users.{id}.get").as_bytes()), "users.*.get", "{id}");
        }
    }

    #[test]
    fn words_are_kept() {
        for subject in
            ["api.v1.k8s.eu-west", "Orders.GetOrderByCustomerId", "ORDER_WAS_CREATED.注文"]
        {
            assert_eq!(pattern(subject.as_bytes()), subject);
        }
    }

    #[test]
    fn inboxes_keys_and_long_tails_are_cut() {
        assert_eq!(pattern(b"_INBOX.abc.def"), "_INBOX.>");
        assert_eq!(pattern(b"$KV.sessions.ann"), "$KV.sessions.>");
        assert_eq!(pattern(b"a.b.c.d.e.f.g.h.i.j"), "a.b.c.d.e.f.g.h.>");
    }
}
