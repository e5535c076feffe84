//! The framing of TLS records (RFC 8446, section 5).

use tokio_rustls::rustls::AlertDescription;

pub const CHANGE_CIPHER_SPEC: u8 = 20;
pub const ALERT: u8 = 21;
pub const HANDSHAKE: u8 = 22;
pub const APPLICATION_DATA: u8 = 23;

pub const HEADER: usize = 5;
const MAX_FRAGMENT: usize = (1 << 14) + 2048;

#[derive(Clone, Copy)]
pub struct TlsRecord<'a> {
    pub header: &'a [u8; HEADER],
    pub fragment: &'a [u8],
}

pub enum Framed<'a> {
    Whole(TlsRecord<'a>),
    Partial,
    Invalid,
}

impl<'a> TlsRecord<'a> {
    /// The record at the start of `bytes`.
    pub fn first(bytes: &'a [u8]) -> Framed<'a> {
        let Some((header, rest)) = bytes.split_first_chunk() else { return Framed::Partial };
        let [CHANGE_CIPHER_SPEC..=APPLICATION_DATA, 3, 0..=4, high, low] = *header else {
            return Framed::Invalid;
        };
        match usize::from(u16::from_be_bytes([high, low])) {
            length if length > MAX_FRAGMENT => Framed::Invalid,
            length => (rest.get(..length))
                .map_or(Framed::Partial, |fragment| Framed::Whole(Self { header, fragment })),
        }
    }

    /// The whole records that `bytes` begins with.
    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let Framed::Whole(record) = Self::first(bytes) else { return None };
            bytes = &bytes[record.size()..];
            Some(record)
        })
    }

    pub fn content_type(self) -> u8 {
        self.header[0]
    }

    pub fn size(self) -> usize {
        HEADER + self.fragment.len()
    }

    /// Handshake records are not counted: TLS 1.2 encrypts only its Finished, and 1.3 has them as
    /// application data.
    pub fn is_encrypted(self) -> bool {
        match self.content_type() {
            ALERT => self.fragment.len() > 2,
            other => other == APPLICATION_DATA,
        }
    }
}

/// What a record's plaintext says, if it is an alert that ends the session in failure.
pub fn fatal_alert(content_type: u8, content: &[u8]) -> Option<AlertDescription> {
    const FATAL: u8 = 2;
    match (content_type, content) {
        (ALERT, &[FATAL, description]) => Some(description.into()),
        _ => None,
    }
}
