//! What the decoder tells its caller.

use std::net::SocketAddr;
use std::ops::Range;

use super::{Side, Unreadable, mqtt, nats, websocket};

/// Receives what a [`Decoder`](super::Decoder) finds.
///
/// Positions count bytes of one direction's *protocol stream*. On a plain connection that is
/// the TCP stream. On a WebSocket it is the HTTP head followed by the messages' content,
/// unmasked and inflated. A gap of known length takes up its positions.
pub trait Visitor {
    /// Whether to keep the whole body of a large message. Asked once, when the control line
    /// is in, and only for payloads above [`nats::SMALL_PAYLOAD`].
    fn wants_body(&mut self, from: Side, head: &nats::Head<'_>) -> bool;

    /// Whether to keep the payloads of MQTT messages, up to [`nats::SMALL_PAYLOAD`] of each.
    fn wants_mqtt_payloads(&self) -> bool {
        false
    }

    /// A frame whose last byte is in, and where it lies in the protocol stream.
    fn frame(&mut self, from: Side, frame: Frame<'_>, span: Range<u64>);

    /// A PUB or HPUB. Most arrive by this method, so that a hot path can take them directly; any
    /// may come as a [`frame`](Self::frame) instead.
    fn published(&mut self, from: Side, message: &nats::Message<'_>, span: Range<u64>) {
        self.frame(from, Frame::Nats(nats::Op::Pub(*message)), span);
    }

    /// The same for a MSG or HMSG.
    fn delivered(&mut self, from: Side, message: &nats::Message<'_>, span: Range<u64>) {
        self.frame(from, Frame::Nats(nats::Op::Msg(*message)), span);
    }

    /// The protocol stream itself, ahead of the frames that end in these bytes.
    /// Bytes that no frame's span comes to cover were not understood.
    fn stream(&mut self, _from: Side, _position: u64, _bytes: &[u8]) {}
}

/// One unit of a protocol. Ranges inside it count from the start of its span.
#[derive(Debug)]
pub enum Frame<'a> {
    Nats(nats::Op<'a>),
    Mqtt(mqtt::Packet<'a>),
    /// The client's HTTP request for a WebSocket.
    UpgradeRequest(websocket::UpgradeRequest<'a>),
    /// The server's answer to it. After status 101 the connection carries WebSocket frames.
    UpgradeReply(websocket::UpgradeReply),
    /// A PROXY protocol header, version 1 or 2, from a load balancer in front of the client.
    ProxyHeader {
        client: Option<SocketAddr>,
    },
    /// The last frame of a connection. Its span is empty, and lies where reading stopped.
    Unreadable(Unreadable),
}
