//! What a secret is replaced with.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use ring::rand::SystemRandom;
use serde_json::json;

use crate::wire::handshake::{account_of_jwt, name_in_jwt};
use crate::wire::secret;

pub const BLANK: u8 = b'*';
/// Safe in JSON, headers, subjects and base64 alike.
const ALPHABET: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// 95 bits. A longer value repeats them, and so compresses to little more.
const HASH_LENGTH: usize = 16;

/// What is kept besides the protocol itself. Secrets never are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Privacy {
    pub redact_payloads: bool,
    pub keep_unparsed: bool,
}

pub struct Masker {
    pub privacy: Privacy,
    /// Never stored with the hashes, so that a hash cannot be checked against a guess.
    key: hmac::Key,
}

impl Masker {
    pub fn new(privacy: Privacy) -> io::Result<Self> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new())
            .map_err(|_| io::Error::other("the system gave no random numbers for a masking key"))?;
        Ok(Self { privacy, key })
    }

    pub(super) fn use_key(&mut self, key: &[u8]) {
        self.key = hmac::Key::new(hmac::HMAC_SHA256, key);
    }

    /// Equal values stay equal, and that is all that remains of them.
    pub fn hash(&self, value: &mut [u8]) {
        let tag = hmac::sign(&self.key, value);
        let mut letters = [0; HASH_LENGTH];
        for (letter, byte) in letters.iter_mut().zip(tag.as_ref()) {
            *letter = ALPHABET[usize::from(*byte) % ALPHABET.len()];
        }
        value
            .chunks_mut(HASH_LENGTH)
            .for_each(|chunk| chunk.copy_from_slice(&letters[..chunk.len()]));
    }

    /// A token or a JWT, which must go on telling one account, and one user, from another.
    pub fn credential(&self, value: &mut [u8]) {
        let jwt = str::from_utf8(value).unwrap_or_default();
        let claims = account_of_jwt(jwt).map(|account| match name_in_jwt(jwt) {
            Some(name) if !secret::is_in(name.as_bytes()) => json!({"iss": account, "name": name}),
            _ => json!({"iss": account}),
        });
        match claims.map(|claims| format!(".{}.", URL_SAFE_NO_PAD.encode(claims.to_string()))) {
            Some(kept) if kept.len() <= value.len() => {
                value.fill(BLANK);
                let start = (value.len() - kept.len()) / 2;
                value[start..][..kept.len()].copy_from_slice(kept.as_bytes());
            }
            _ => self.hash(value),
        }
    }

    /// Masks whatever has the shape of a secret. Dots stay, so that a subject keeps its tokens.
    pub fn secrets(&self, bytes: &mut [u8]) {
        for found in secret::find(bytes).collect::<Vec<_>>() {
            bytes[found].split_mut(|byte| *byte == b'.').for_each(|part| self.hash(part));
        }
    }
}
