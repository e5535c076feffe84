//! The TCP of one connection, made up around its bytes.

use std::net::SocketAddr;

use etherparse::{TcpHeader, TcpOptionElement};

use super::packet::{MAX_PAYLOAD, Packet};
use crate::analyzer::{Ending, Opened, Side};
use crate::capture::event::Omission;
use crate::time::Time;

/// A one-way stream is acknowledged this often. Other acknowledgements ride on data.
const ACK_INTERVAL: u32 = 256 << 10;
const WINDOW_SCALE: u8 = 14;

pub struct Conversation {
    client: End,
    server: End,
}

struct End {
    address: SocketAddr,
    next: u32,
    /// The last acknowledgement that it sent.
    acknowledged: u32,
    blocked: bool,
    finished: bool,
}

impl Conversation {
    pub fn new(time: Time, opened: &Opened) -> Self {
        // As in real TCP, a clock keeps apart two connections between the same ports.
        let initial = (time.unix_nanos() / 64) as u32;
        let end = |address| End {
            address,
            next: initial,
            acknowledged: initial,
            blocked: false,
            finished: false,
        };
        Self { client: end(opened.client), server: end(opened.server) }
    }

    pub fn handshake(&mut self, time: Time) -> [Packet; 3] {
        let [first, second] = [Side::Client, Side::Server].map(|from| {
            self.packet(time, from, 1, |tcp| {
                tcp.syn = true;
                if from == Side::Client {
                    (tcp.ack, tcp.acknowledgment_number) = (false, 0);
                }
                let options = [
                    TcpOptionElement::MaximumSegmentSize(MAX_PAYLOAD as u16),
                    TcpOptionElement::WindowScale(WINDOW_SCALE),
                ];
                tcp.options = options.as_slice().try_into().unwrap_or_default();
            })
        });
        [first, second, self.bare(time, Side::Client)]
    }

    /// `bytes` must fit one packet.
    pub fn data(&mut self, time: Time, from: Side, bytes: &[u8]) -> Packet {
        let packet = self.packet(time, from, bytes.len(), |tcp| tcp.psh = true);
        Packet { payload: bytes.to_vec(), ..packet }
    }

    /// One byte that was sent but not captured, which every reader takes for a gap.
    pub fn left_out(&mut self, time: Time, from: Side, why: Omission) -> Packet {
        Packet { placeholder: true, comments: vec![why.comment()], ..self.data(time, from, &[0]) }
    }

    pub fn overdue_ack(&mut self, time: Time, reader: Side) -> Option<Packet> {
        let (own, peer) = self.ends(reader);
        (peer.next.wrapping_sub(own.acknowledged) >= ACK_INTERVAL).then(|| self.bare(time, reader))
    }

    pub fn window(&mut self, time: Time, reader: Side, blocked: bool) -> Option<Packet> {
        let was_blocked = std::mem::replace(&mut self.ends(reader).0.blocked, blocked);
        (was_blocked != blocked).then(|| self.bare(time, reader))
    }

    pub fn close(&mut self, time: Time, by: Side, how: Ending) -> Vec<Packet> {
        if how == Ending::Reset {
            return vec![self.packet(time, by, 0, |tcp| tcp.rst = true)];
        }
        self.ends(by).0.finished = true;
        let mut packets = vec![self.packet(time, by, 1, |tcp| tcp.fin = true)];
        if self.client.finished && self.server.finished {
            packets.push(self.bare(time, by.opposite()));
        }
        packets
    }

    pub fn has_finished(&mut self, side: Side) -> bool {
        self.ends(side).0.finished
    }

    pub fn address(&mut self, side: Side) -> SocketAddr {
        self.ends(side).0.address
    }

    /// Moves a side's sequence number: forward for bytes added to a packet, back to repeat some.
    pub fn shift(&mut self, side: Side, by: isize) {
        let (own, _) = self.ends(side);
        own.next = own.next.wrapping_add(by as u32);
    }

    fn bare(&mut self, time: Time, from: Side) -> Packet {
        self.packet(time, from, 0, |_| {})
    }

    fn packet(
        &mut self,
        time: Time,
        from: Side,
        length: usize,
        adjust: impl FnOnce(&mut TcpHeader),
    ) -> Packet {
        let (own, peer) = self.ends(from);
        let window = if own.blocked { 0 } else { u16::MAX };
        let mut tcp = TcpHeader::new(own.address.port(), peer.address.port(), own.next, window);
        (tcp.ack, tcp.acknowledgment_number) = (true, peer.next);
        adjust(&mut tcp);
        own.acknowledged = peer.next;
        own.next = own.next.wrapping_add(length as u32);
        Packet::new(time, own.address, peer.address, Some(tcp))
    }

    fn ends(&mut self, first: Side) -> (&mut End, &mut End) {
        match first {
            Side::Client => (&mut self.client, &mut self.server),
            Side::Server => (&mut self.server, &mut self.client),
        }
    }
}
