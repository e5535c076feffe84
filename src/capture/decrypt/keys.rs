//! From logged secrets to the keys that open records. The ciphers are ring's.

use std::ops::Range;

use ring::aead::{
    AES_128_GCM, AES_256_GCM, Aad, Algorithm, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce,
    UnboundKey,
};
use ring::hkdf::{self, HKDF_SHA256, HKDF_SHA384, KeyType, Prk};
use tokio_rustls::rustls::SupportedCipherSuite;
use tokio_rustls::rustls::crypto::ring::cipher_suite;

use super::hello::Random;
use super::key_log::Secrets;
use super::record::TlsRecord;
use crate::analyzer::Side;

/// The part of its nonce that a TLS 1.2 record with AES-GCM carries (RFC 5288).
const EXPLICIT_NONCE: usize = 8;

pub struct Suite {
    ids: &'static [u16],
    aead: &'static Algorithm,
    schedule: Schedule,
}

enum Schedule {
    /// With the PRF of this suite of rustls.
    Tls12(&'static SupportedCipherSuite),
    Tls13(&'static hkdf::Algorithm),
}

const PRF_SHA256: Schedule = Schedule::Tls12(&cipher_suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256);
const PRF_SHA384: Schedule = Schedule::Tls12(&cipher_suite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384);

/// The key exchange makes no difference to a record, so TLS 1.2 has several ids for each: with
/// RSA, DHE and ECDHE.
static SUITES: [Suite; 6] = [
    Suite { ids: &[0x1301], aead: &AES_128_GCM, schedule: Schedule::Tls13(&HKDF_SHA256) },
    Suite { ids: &[0x1302], aead: &AES_256_GCM, schedule: Schedule::Tls13(&HKDF_SHA384) },
    Suite { ids: &[0x1303], aead: &CHACHA20_POLY1305, schedule: Schedule::Tls13(&HKDF_SHA256) },
    Suite { ids: &[0x009c, 0x009e, 0xc02b, 0xc02f], aead: &AES_128_GCM, schedule: PRF_SHA256 },
    Suite { ids: &[0x009d, 0x009f, 0xc02c, 0xc030], aead: &AES_256_GCM, schedule: PRF_SHA384 },
    Suite { ids: &[0xcca8, 0xcca9, 0xccaa], aead: &CHACHA20_POLY1305, schedule: PRF_SHA256 },
];

/// Opens one side's records.
pub struct Key {
    aead: LessSafeKey,
    iv: [u8; NONCE_LEN],
    epoch: Epoch,
    /// The sequence number that is due.
    pub sequence: u64,
}

enum Epoch {
    Tls12,
    Handshake,
    /// With the secret that the next key is derived from.
    Application {
        secret: Vec<u8>,
        hash: hkdf::Algorithm,
        is_update: bool,
    },
}

/// A record that was opened, and where in the scratch buffer its content is.
pub struct Plaintext {
    pub content_type: u8,
    pub content: Range<usize>,
}

impl Suite {
    pub fn with_id(id: u16) -> Option<&'static Self> {
        SUITES.iter().find(|suite| suite.ids.contains(&id))
    }

    pub fn of_tls13() -> impl Iterator<Item = &'static Self> {
        SUITES.iter().filter(|suite| suite.is_tls13())
    }

    pub fn is_tls13(&self) -> bool {
        matches!(self.schedule, Schedule::Tls13(_))
    }

    /// The client's key and the server's (RFC 5246, section 6.3).
    pub fn tls12_keys(&self, master: &[u8], client: &Random, server: &Random) -> Option<[Key; 2]> {
        let Schedule::Tls12(SupportedCipherSuite::Tls12(suite)) = self.schedule else {
            return None;
        };
        let (key_length, iv_length) = (self.aead.key_len(), NONCE_LEN - explicit_nonce(self.aead));
        let mut block = vec![0; 2 * (key_length + iv_length)];
        let seed = [&server[..], client].concat();
        suite.prf_provider.for_secret(&mut block, master, b"key expansion", &seed);
        let (keys, ivs) = block.split_at(2 * key_length);
        let key = |side: Side| {
            let key = keys.chunks(key_length).nth(side as usize)?;
            let iv = ivs.chunks(iv_length).nth(side as usize)?;
            // Number 0 is the Finished.
            Some(Key { sequence: 1, ..Key::new(self.aead, key, iv, Epoch::Tls12)? })
        };
        Some([key(Side::Client)?, key(Side::Server)?])
    }

    /// A side's key for the handshake and its first for the application, as far as they were logged.
    pub fn tls13_keys(&self, secrets: &Secrets, side: Side) -> Vec<Key> {
        let Schedule::Tls13(&hash) = self.schedule else { return Vec::new() };
        let handshake = secrets.handshake[side as usize].as_deref().and_then(|secret| {
            Some(Key { epoch: Epoch::Handshake, ..Key::tls13(self.aead, hash, secret, false)? })
        });
        let application = secrets.traffic[side as usize].as_deref();
        let application = application.and_then(|it| Key::tls13(self.aead, hash, it, false));
        handshake.into_iter().chain(application).collect()
    }
}

impl Key {
    fn new(algorithm: &'static Algorithm, key: &[u8], iv: &[u8], epoch: Epoch) -> Option<Self> {
        let aead = LessSafeKey::new(UnboundKey::new(algorithm, key).ok()?);
        let iv = std::array::from_fn(|index| iv.get(index).copied().unwrap_or(0));
        Some(Self { aead, iv, epoch, sequence: 0 })
    }

    /// RFC 8446, section 7.3.
    fn tls13(
        aead: &'static Algorithm,
        hash: hkdf::Algorithm,
        secret: &[u8],
        is_update: bool,
    ) -> Option<Self> {
        let key = expand_label(hash, secret, b"key", aead.key_len())?;
        let iv = expand_label(hash, secret, b"iv", NONCE_LEN)?;
        Self::new(aead, &key, &iv, Epoch::Application { secret: secret.into(), hash, is_update })
    }

    /// The key that follows a KeyUpdate (RFC 8446, section 7.2).
    pub fn updated(&self) -> Option<Self> {
        let Epoch::Application { ref secret, hash, .. } = self.epoch else { return None };
        let next = expand_label(hash, secret, b"traffic upd", hash.len())?;
        Self::tls13(self.aead.algorithm(), hash, &next, true)
    }

    pub fn is_for_handshake(&self) -> bool {
        matches!(self.epoch, Epoch::Handshake)
    }

    /// Whether no application data can have come between the last record and this key's that is due.
    pub fn continues(&self) -> bool {
        self.sequence > 0 || !matches!(self.epoch, Epoch::Application { is_update: true, .. })
    }

    /// `None` unless the record is authentic under this key and this sequence number.
    pub fn open(
        &self,
        record: TlsRecord<'_>,
        sequence: u64,
        scratch: &mut Vec<u8>,
    ) -> Option<Plaintext> {
        let (algorithm, sequence) = (self.aead.algorithm(), sequence.to_be_bytes());
        let is_tls12 = matches!(self.epoch, Epoch::Tls12);
        let carried = if is_tls12 { explicit_nonce(algorithm) } else { 0 };
        let (explicit, sealed) = record.fragment.split_at_checked(carried)?;
        let mut nonce = self.iv;
        let varying = if explicit.is_empty() { &sequence } else { explicit };
        nonce.iter_mut().rev().zip(varying.iter().rev()).for_each(|(byte, by)| *byte ^= by);
        let nonce = Nonce::assume_unique_for_key(nonce);
        sealed.clone_into(scratch);
        if is_tls12 {
            let length = sealed.len().checked_sub(algorithm.tag_len())?;
            let aad = [&sequence, &record.header[..3], &(length as u16).to_be_bytes()].concat();
            self.aead.open_in_place(nonce, Aad::from(aad), scratch).ok()?;
            return Some(Plaintext { content_type: record.content_type(), content: 0..length });
        }
        let padded = self.aead.open_in_place(nonce, Aad::from(record.header), scratch).ok()?;
        let length = padded.iter().rposition(|byte| *byte != 0)?;
        Some(Plaintext { content_type: padded[length], content: 0..length })
    }
}

fn explicit_nonce(aead: &Algorithm) -> usize {
    if *aead == CHACHA20_POLY1305 { 0 } else { EXPLICIT_NONCE }
}

/// HKDF-Expand-Label with no context (RFC 8446, section 7.1).
fn expand_label(
    hash: hkdf::Algorithm,
    secret: &[u8],
    label: &[u8],
    length: usize,
) -> Option<Vec<u8>> {
    struct Length(usize);
    impl KeyType for Length {
        fn len(&self) -> usize {
            self.0
        }
    }
    const PREFIX: &[u8] = b"tls13 ";
    let lengths = [0, length as u8, (PREFIX.len() + label.len()) as u8];
    let (info, mut output) = ([&lengths[..], PREFIX, label, &[0]], vec![0; length]);
    Prk::new_less_safe(hash, secret).expand(&info, Length(length)).ok()?.fill(&mut output).ok()?;
    Some(output)
}
