//! How our own files hold what no TCP stream shows: as JSON, in IP packets of their own.

use etherparse::IpNumber;

use crate::analyzer::Aside;

/// Set aside for experiments, so that other tools show the packet as data and pass over it.
pub const PROTOCOL: IpNumber = IpNumber(253);
/// With the format's version. A reader skips any version or kind that it does not know.
const MARK: &[u8] = b"natsleuth 1 ";

pub fn encode(aside: &Aside) -> Option<Vec<u8>> {
    let mut payload = MARK.to_vec();
    serde_json::to_writer(&mut payload, aside).ok()?;
    Some(payload)
}

pub fn decode(payload: &[u8]) -> Option<Aside> {
    serde_json::from_slice(payload.strip_prefix(MARK)?).ok()
}
