//! What a single read gives away, when nothing is known of what came before it.

use super::nats::resync::{self, Search};
use super::{Side, mqtt, proxy_header, websocket};

/// Which side sent these bytes, if their content settles it.
pub fn sender(bytes: &[u8]) -> Option<Side> {
    match bytes {
        _ if is_client_opening(bytes) => Some(Side::Client),
        [0x16, 3, _, _, _, 1, ..] => Some(Side::Client),
        [0x16, 3, _, _, _, 2, ..] => Some(Side::Server),
        _ if bytes.starts_with(b"HTTP/1.1 101") => Some(Side::Server),
        _ => {
            let content = websocket::peek(bytes);
            let content = content.as_deref().unwrap_or(bytes);
            match (could_send(Side::Client, content), could_send(Side::Server, content)) {
                (true, false) => Some(Side::Client),
                (false, true) => Some(Side::Server),
                _ => None,
            }
        }
    }
}

/// Whether a read is WebSocket frames with NATS or MQTT inside.
pub(super) fn is_websocket(from: Side, read: &[u8]) -> bool {
    websocket::peek(read).is_some_and(|content| could_send(from, &content))
}

/// Whether a read begins with what only a client's first bytes hold.
pub(super) fn is_client_opening(read: &[u8]) -> bool {
    proxy_header::parse(read).is_ok()
        || mqtt::starts_with_connect(read) == Some(true)
        || read.starts_with(b"GET /")
}

fn could_send(from: Side, bytes: &[u8]) -> bool {
    mqtt::is_whole_packets(from, bytes) || matches!(resync::search(from, bytes), Search::Found(_))
}
