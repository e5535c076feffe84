//! Secrets that are known by what they are called.

use std::ops::Range;

use memchr::memchr2_iter;

/// Whether a header, a JSON key or a setting with this name is taken to hold a secret, in any
/// case and with any punctuation.
pub fn is_secret_name(name: &[u8]) -> bool {
    const WORDS: [&str; 15] = [
        "auth",
        "bearer",
        "cookie",
        "cred",
        "csrf",
        "hmac",
        "jwt",
        "pass",
        "pwd",
        "secret",
        "seed",
        "session",
        "signature",
        "token",
        "apikey",
    ];
    /// These identify a message or an account, and open nothing.
    const PUBLIC_KEYS: [&str; 7] = [
        "idempotencykey",
        "issuerkey",
        "messagekey",
        "partitionkey",
        "publickey",
        "routingkey",
        "shardkey",
    ];
    let letters = name.iter().filter(|byte| byte.is_ascii_alphabetic());
    let name: String = letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
    let is_public = name == "nkey" || PUBLIC_KEYS.iter().any(|key| name.ends_with(key));
    WORDS.iter().any(|word| name.contains(word)) || (name.contains("key") && !is_public)
}

/// Where `text` gives a secret name a value, as in `password=x` or `"api_key": "x"`, in order.
pub fn find_named(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    memchr2_iter(b'=', b':', text).filter_map(move |sign| {
        let name = name_before(text.get(done..sign)?, text[sign])?;
        // A key without a word before it is a bucket's.
        (is_secret_name(name) && name != b"key").then_some(())?;
        let value = value_at(text, sign + 1);
        done = value.end;
        (!value.is_empty()).then_some(value)
    })
}

/// Before a colon only a quoted name counts, for prose is full of the others.
fn name_before(text: &[u8], sign: u8) -> Option<&[u8]> {
    const LONGEST: usize = 128;
    let text = if sign == b':' { text.strip_suffix(b"\"")? } else { text };
    let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    Some(&text[text.len() - text.iter().rev().take(LONGEST).take_while(is_name).count()..])
}

/// A quoted value without its quotes, or a bare one. What was cut off runs to the end.
fn value_at(text: &[u8], start: usize) -> Range<usize> {
    let is_json = text[start - 1] == b':';
    let start = if is_json { text.len() - text[start..].trim_ascii_start().len() } else { start };
    let (start, length) = match &text[start..] {
        [quote @ (b'"' | b'\''), rest @ ..] => {
            let mut is_escaped = false;
            let is_inside = |byte: &&u8| {
                let is_inside = is_escaped || *byte != quote;
                is_escaped = !is_escaped && **byte == b'\\';
                is_inside
            };
            (start + 1, rest.iter().take_while(is_inside).count())
        }
        rest if is_json => (start, rest.iter().take_while(|byte| byte.is_ascii_digit()).count()),
        rest => {
            let is_inside = |byte: &&u8| !byte.is_ascii_whitespace() && !b"\"'`&;".contains(byte);
            (start, rest.iter().take_while(is_inside).count())
        }
    };
    start..start + length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_sound_secret_in_any_spelling() {
        let secret = "api_key X_API_KEY X-Access-Key Private-Key Ocp-Apim-Subscription-Key \
                      db_password Authorization Set-Cookie X-Session-Id signingKeyBase64 DB.PWD";
        assert!(secret.split_whitespace().all(|name| is_secret_name(name.as_bytes())));
        let plain = "Content-Type Idempotency-Key X-Partition-Key nkey traceparent Nats-Msg-Id";
        assert!(!plain.split_whitespace().any(|name| is_secret_name(name.as_bytes())));
    }
}
