//! Secrets that can be known wherever they stand: JWTs, nkey seeds and the logins of URLs.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use memchr::memchr3;

/// Where `text` has a JWT, an nkey seed or the login of a URL, in order.
pub fn find(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let (mut done, mut next) = (0, 0);
    std::iter::from_fn(move || {
        loop {
            let at = next + memchr3(b'.', b'S', b'@', &text[next..])?;
            let (rest, anchor) = (&text[done..], at - done);
            let found = match text[at] {
                b'.' => jwt(rest, anchor),
                b'S' => seed(rest, anchor),
                _ => url_login(rest, anchor),
            };
            next = at + 1;
            if let Some(found) = found {
                let found = done + found.start..done + found.end;
                (done, next) = (found.end, found.end.max(next));
                return Some(found);
            }
        }
    })
}

pub fn is_in(text: &[u8]) -> bool {
    find(text).next().is_some()
}

/// A JWT whose first dot is at `dot`. Only its header is examined, for the rest may be cut off.
fn jwt(text: &[u8], dot: usize) -> Option<Range<usize>> {
    /// A signed one has three parts, and an encrypted one five.
    const PARTS: [usize; 2] = [3, 5];
    let is_base64 = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_+/=".contains(byte);
    // The header may be glued to what precedes it, as in `Bearer%20eyJ`.
    let word = dot - text[..dot].iter().rev().take_while(is_base64).count();
    let start = (word..dot).find(|&start| opens_json_object(&text[start..dot]))?;
    let (mut ends, mut end) = (Vec::new(), dot);
    while ends.len() < PARTS[1] - 1 && text.get(end) == Some(&b'.') {
        end += 1 + text[end + 1..].iter().take_while(is_base64).count();
        ends.push(end);
    }
    // Further tokens of a subject are not part of it.
    let end = if ends.len() == PARTS[1] - 1 {
        end
    } else {
        ends.get(PARTS[0] - 2).map_or(end, |end| *end)
    };
    (end > dot + 1).then_some(start..end)
}

/// Whether base64 decodes to the beginning of an object, as far as the end of its first key.
fn opens_json_object(encoded: &[u8]) -> bool {
    const LONGEST: usize = 96;
    // How a brace, a space, a tab or line feed, and a carriage return begin.
    if !matches!(encoded, [b'e', b'y' | b'w', ..] | [b'I' | b'C' | b'D', ..]) {
        return false;
    }
    let is_url_safe = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    let length = encoded.iter().take(LONGEST).take_while(is_url_safe).count() / 4 * 4;
    let mut decoded = [0; LONGEST];
    let Ok(length) = URL_SAFE_NO_PAD.decode_slice(&encoded[..length], &mut decoded) else {
        return false;
    };
    let object = decoded[..length].trim_ascii_start().strip_prefix(b"{");
    object.and_then(|object| object.trim_ascii_start().strip_prefix(b"\"")).is_some_and(|key| {
        let length =
            key.iter().take_while(|byte| byte.is_ascii_graphic() && **byte != b'"').count();
        length > 0 && key.get(length) == Some(&b'"')
    })
}

/// A seed that begins at `start`. One that was cut or mistyped still gives away most of the key.
fn seed(text: &[u8], start: usize) -> Option<Range<usize>> {
    const LENGTH: usize = 58;
    const TELLING: usize = 40;
    let is_base32 = |byte: &u8| matches!(byte, b'A'..=b'Z' | b'2'..=b'7');
    // An operator's, account's, user's, server's, cluster's or curve key's.
    let [b'S', b'O' | b'A' | b'U' | b'N' | b'C' | b'X', b'A', ..] = text[start..] else {
        return None;
    };
    let length = text[start..].iter().take(2 * LENGTH).take_while(|byte| is_base32(byte)).count();
    // The same letters turn up by chance inside public keys, which are shorter.
    let is_own_word = !text[..start].last().is_some_and(is_base32);
    (length == LENGTH || (is_own_word && length >= TELLING)).then_some(start..start + length)
}

/// What stands between a URL's scheme and the `@` at `at`.
fn url_login(text: &[u8], at: usize) -> Option<Range<usize>> {
    const LONGEST: usize = 512;
    let fits = |byte: &&u8| byte.is_ascii_graphic() && !br#"/"\<>"#.contains(byte);
    let start = at - text[..at].iter().rev().take(LONGEST).take_while(fits).count();
    if start == at || !text[..start].ends_with(b"://") {
        return None;
    }
    // A password may itself have an `@`.
    let authority = text[at..].iter().take(LONGEST).take_while(|byte| fits(byte) && **byte != b',');
    let last = authority.enumerate().filter(|(_, byte)| **byte == b'@').last()?.0;
    Some(start..at + last)
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::URL_SAFE;
    use nkeys::KeyPair;

    use super::*;

    fn found(text: &str) -> Vec<&str> {
        find(text.as_bytes()).map(|range| &text[range]).collect()
    }

    #[track_caller]
    fn assert_found_anywhere(secret: &str) {
        for (before, after) in [("", ""), ("Bearer%20", " x"), (r#"{"a":"x\n"#, "\"}"), ("t=", "&")]
        {
            assert_eq!(found(&format!("{before}{secret}{after}")), [secret]);
        }
    }

    #[test]
    fn a_jwt_is_found_however_its_json_is_laid_out() {
        for layout in ["{\"K\":1}", "{ \"K\": 1 }", "{\n  \"K\": 1\n}", "\r\n {\r\n\t\"K\":1}"] {
            let [header, claims] = ["alg", "iss"].map(|key| layout.replace('K', key));
            for engine in [URL_SAFE, URL_SAFE_NO_PAD] {
                let (header, claims) = (engine.encode(&header), engine.encode(&claims));
                for rest in [".c2ln", ".", ""] {
                    assert_found_anywhere(&format!("{header}.{claims}{rest}"));
                }
                assert_found_anywhere(&format!("{header}..aXY.c2VhbGVk.dGFn"));
            }
        }
        assert_eq!(found("auth.eyJ0eXAi.eyJqdGki.c2ln.done"), ["eyJ0eXAi.eyJqdGki.c2ln"]);
    }

    #[test]
    fn seeds_are_found_and_public_keys_are_not() {
        for pair in [KeyPair::new_user(), KeyPair::new_account(), KeyPair::new_operator()] {
            let seed = pair.seed().unwrap();
            assert_found_anywhere(&seed);
            assert_found_anywhere(&seed[..50]);
            assert_eq!(found(&format!("%22{seed}%22")), [&seed]);
            assert!(!is_in(pair.public_key().as_bytes()));
        }
        assert!(!is_in(format!("ABSUA{}", "B".repeat(51)).as_bytes()));
    }

    #[test]
    fn the_login_of_a_url_is_found() {
        let text = "postgres://app:p@ss@db/x, nats://t0ken@a:4222,nats://u:p@b";
        assert_eq!(found(text), ["app:p@ss", "t0ken", "u:p"]);
    }

    #[test]
    fn ordinary_text_has_no_secret() {
        let text = "ann@example.com https://example.com/@ann 1.5 $JS.API.CONSUMER.INFO.SUA.c \
                    eyewear.sale Inventory.Count _INBOX.Cw3IhDq9eyJkLmNoPqRsTu.1 eyJwYWdlIjoyfQ.";
        assert_eq!(found(text), [""; 0]);
    }
}
