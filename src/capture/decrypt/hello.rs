//! What decryption needs of the two hellos. It is all in their first 80 bytes, so the rest may be lost.

use super::record::HANDSHAKE;

pub type Random = [u8; 32];

const CLIENT_HELLO: u8 = 1;
const SERVER_HELLO: u8 = 2;

/// A HelloRetryRequest reads as one too, and names the suite that the real one must.
pub struct ServerHello {
    pub random: Random,
    pub suite: u16,
}

/// Key logs name a session by this. It stays the same after a HelloRetryRequest.
pub fn client_random(stream: &[u8]) -> Option<Random> {
    message(stream, CLIENT_HELLO).get(2..)?.first_chunk().copied()
}

impl ServerHello {
    pub fn parse(stream: &[u8]) -> Option<Self> {
        let body = message(stream, SERVER_HELLO);
        let (random, rest) = body.get(2..)?.split_first_chunk()?;
        let (session_id_length, rest) = rest.split_first()?;
        let suite = rest.get(usize::from(*session_id_length)..)?.first_chunk()?;
        Some(Self { random: *random, suite: u16::from_be_bytes(*suite) })
    }
}

/// The start of the body of a side's first handshake message, which may be spread over records.
fn message(mut stream: &[u8], message_type: u8) -> Vec<u8> {
    const ENOUGH: usize = 80;
    let mut bytes = Vec::new();
    while let [HANDSHAKE, 3, _, high, low, rest @ ..] = stream
        && bytes.len() < ENOUGH
    {
        let length = usize::from(u16::from_be_bytes([*high, *low])).min(rest.len());
        bytes.extend(rest[..length].iter().take(ENOUGH));
        stream = &rest[length..];
    }
    match &bytes[..] {
        [found, _, _, _, body @ ..] if *found == message_type => body.to_vec(),
        _ => Vec::new(),
    }
}
