//! The packets of many connections, kept open to comments until they are written.

use std::collections::VecDeque;
use std::io;

use ahash::AHashMap;

use super::disk::Disk;
use super::packet::{MAX_PAYLOAD, Packet};
use super::tcp::Conversation;
use crate::analyzer::{ConnectionId, Opened, Side};
use crate::capture::aside;
use crate::capture::event::{Event, Omission, What};
use crate::time::Time;

/// A pcapng option holds less than 64 KiB.
const MAX_COMMENT: usize = 16 << 10;
const MAX_COMMENTS_PER_PACKET: usize = 16;
const MAX_BUFFERED: usize = 1 << 20;

/// Its caller bounds it, by finishing connections and writing packets.
#[derive(Default)]
pub struct PacketBuffer {
    conversations: AHashMap<ConnectionId, Conversation>,
    packets: VecDeque<(Option<ConnectionId>, Packet)>,
    size: usize,
}

impl PacketBuffer {
    /// About what the packets that have not been written will come to in a file.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn add(&mut self, event: &Event) {
        let Event { time, connection: id, ref what } = *event;
        match what {
            What::Open(opened) => {
                self.conversations.insert(id, Conversation::new(time, opened));
            }
            What::Aside(bytes) => aside::parts(bytes).for_each(|part| {
                self.push(None, Packet { payload: part.to_vec(), ..Packet::aside(time) })
            }),
            _ => {}
        }
        let Some(conversation) = self.conversations.get_mut(&id) else { return };
        let packets = match *what {
            What::Open(Opened { from_start: true, .. }) => conversation.handshake(time).into(),
            What::Data { from, .. } | What::LeftOut { from, .. }
                if conversation.has_finished(from) =>
            {
                return;
            }
            What::Data { from, ref bytes, .. } => return self.add_data(time, id, from, bytes),
            What::LeftOut { from, why } => vec![conversation.left_out(time, from, why)],
            What::Window { reader, blocked } => {
                Vec::from_iter(conversation.window(time, reader, blocked))
            }
            What::Closed { by, how } => conversation.close(time, by, how),
            What::Finish => {
                self.conversations.remove(&id);
                return;
            }
            What::Open(_) | What::Identified { .. } | What::Aside(_) => return,
        };
        packets.into_iter().for_each(|packet| self.push(Some(id), packet));
    }

    /// Introduces a connection to a new file by repeating its `preamble`.
    ///
    /// Those events are numbered as the bytes just before its next ones, so a reader
    /// that also has the previous file discards them as a retransmission.
    pub fn repeat(&mut self, time: Time, opened: &Opened, preamble: Vec<Event>) {
        let conversation =
            self.conversations.entry(opened.id).or_insert_with(|| Conversation::new(time, opened));
        let repeated: Vec<_> = preamble
            .into_iter()
            .chain(Event::both_left_out(time, opened.id, Omission::Earlier))
            .collect();
        for event in &repeated {
            let (from, length) = match &event.what {
                What::Data { from, bytes, .. } => (*from, bytes.len()),
                What::LeftOut { from, .. } => (*from, 1),
                _ => continue,
            };
            if !conversation.has_finished(from) {
                conversation.shift(from, -length.cast_signed());
            }
        }
        repeated.into_iter().for_each(|event| self.add(&Event { time, ..event }));
    }

    /// Puts `text` on the latest packet of `connection`, or on a packet of its own.
    pub fn comment(&mut self, time: Time, connection: Option<ConnectionId>, mut text: String) {
        text.truncate(text.floor_char_boundary(MAX_COMMENT));
        let latest =
            self.packets.iter_mut().rfind(|(id, packet)| *id == connection && packet.time <= time);
        match latest {
            Some((Some(_), packet)) if packet.comments.len() < MAX_COMMENTS_PER_PACKET => {
                self.size += text.len();
                packet.comments.push(text);
            }
            _ => {
                let carrier = match connection.and_then(|id| self.conversations.get_mut(&id)) {
                    Some(tcp) => Packet::new(
                        time,
                        tcp.address(Side::Server),
                        tcp.address(Side::Client),
                        None,
                    ),
                    None => Packet::aside(time),
                };
                self.push(connection, Packet { comments: vec![text], ..carrier });
            }
        }
    }

    /// Adds a last packet that says when the capture ended, since silence until then is evidence too.
    pub fn end(&mut self, time: Time) {
        self.comment(time, None, "natsleuth: end of capture".to_owned());
    }

    /// Moves the packets up to `until` to the disk.
    pub fn write(&mut self, until: Time, disk: &mut Disk) -> io::Result<()> {
        while let Some((_, packet)) = self.packets.pop_front_if(|(_, packet)| packet.time <= until)
        {
            self.size -= packet.size();
            disk.append(packet)?;
        }
        disk.flush()
    }

    pub fn should_be_written(&self) -> bool {
        self.size > MAX_BUFFERED
    }

    fn add_data(&mut self, time: Time, id: ConnectionId, from: Side, bytes: &[u8]) {
        for chunk in bytes.chunks(MAX_PAYLOAD) {
            let Some(conversation) = self.conversations.get_mut(&id) else { return };
            // Masking takes a read apart; this puts it together again.
            if let Some((owner, last)) = self.packets.back_mut()
                && (*owner, last.time, last.from) == (Some(id), time, conversation.address(from))
                && !last.placeholder
                && (1..=MAX_PAYLOAD - chunk.len()).contains(&last.payload.len())
            {
                last.payload.extend_from_slice(chunk);
                self.size += chunk.len();
                conversation.shift(from, chunk.len().cast_signed());
                continue;
            }
            let packets = [
                conversation.overdue_ack(time, from.opposite()),
                Some(conversation.data(time, from, chunk)),
            ];
            packets.into_iter().flatten().for_each(|packet| self.push(Some(id), packet));
        }
    }

    fn push(&mut self, connection: Option<ConnectionId>, packet: Packet) {
        self.size += packet.size();
        self.packets.push_back((connection, packet));
    }
}
