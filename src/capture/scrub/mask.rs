//! What a secret is replaced with.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use memchr::memmem;
use ring::hmac;
use ring::rand::SystemRandom;

use super::Privacy;
use crate::wire::handshake::account_of_jwt;

pub const BLANK: u8 = b'*';
/// Safe in JSON, headers and base64 alike.
const ALPHABET: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// `{"` in base64, with which a JWT's header and its claims both start.
const JWT_START: &[u8] = b"eyJ";

pub struct Masker {
    pub privacy: Privacy,
    /// Never stored, so a hash cannot be checked against a guess.
    key: hmac::Key,
    jwt_claims: memmem::Finder<'static>,
}

impl Masker {
    pub fn new(privacy: Privacy) -> io::Result<Self> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new())
            .map_err(|_| io::Error::other("the system gave no random numbers for a masking key"))?;
        Ok(Self { privacy, key, jwt_claims: memmem::Finder::new(b".eyJ") })
    }

    /// Equal values stay equal, and that is all that remains of them.
    pub fn hash(&self, value: &mut [u8]) {
        let tag = hmac::sign(&self.key, value);
        let letters: Vec<_> =
            tag.as_ref().iter().map(|&byte| ALPHABET[usize::from(byte) % ALPHABET.len()]).collect();
        value
            .chunks_mut(letters.len())
            .for_each(|chunk| chunk.copy_from_slice(&letters[..chunk.len()]));
    }

    /// A token or a JWT, which must go on telling one account from another.
    pub fn credential(&self, value: &mut [u8]) {
        let account = str::from_utf8(value).ok().and_then(account_of_jwt);
        let claims = account.map(|account| {
            URL_SAFE_NO_PAD.encode(serde_json::json!({ "iss": account }).to_string())
        });
        match claims.map(|claims| format!(".{claims}.")) {
            Some(kept) if kept.len() <= value.len() => {
                value.fill(BLANK);
                let start = (value.len() - kept.len()) / 2;
                value[start..][..kept.len()].copy_from_slice(kept.as_bytes());
            }
            _ => self.hash(value),
        }
    }

    /// Masks every JWT in `bytes`. That of an auth callout holds another client's password.
    pub fn jwts(&self, mut bytes: &mut [u8]) {
        let is_base64 = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        while let Some(dot) = self.jwt_claims.find(bytes) {
            let run = dot - bytes[..dot].iter().rev().take_while(is_base64).count();
            if let Some(header) = memmem::find(&bytes[run..dot], JWT_START) {
                let end = dot
                    + bytes[dot..]
                        .iter()
                        .take_while(|byte| is_base64(byte) || **byte == b'.')
                        .count();
                self.hash(&mut bytes[run + header..end]);
                bytes = &mut bytes[end..];
            } else {
                bytes = &mut bytes[dot + 1..];
            }
        }
    }
}
