//! Runs one connection through the decoder, and masks each frame where the decoder says it lies.

use std::ops::Range;

use super::json;
use super::lane::{Claim, Lane, Out};
use super::mask::{BLANK, Masker};
use super::message::Messages;
use crate::analyzer::{Ending, Input, Side};
use crate::capture::event::{Omission, Role, What};
use crate::wire::handshake::Connect;
use crate::wire::nats::{Head, Op};
use crate::wire::{Decoder, Frame, Unreadable, Visitor, mqtt, websocket};

/// A TLS record's header and the type of its handshake message: enough to tell that it is TLS.
const TLS_PREFIX: usize = 6;

pub struct Connection {
    decoder: Decoder,
    state: State,
}

struct State {
    lanes: [Lane; 2],
    messages: Messages,
    unreadable: Option<Unreadable>,
    /// For `keep_unparsed`: the client's opening bytes, while the decoder holds them back.
    opening: Option<Vec<u8>>,
}

struct Masking<'a> {
    state: &'a mut State,
    masker: &'a Masker,
    out: Out<'a>,
}

impl Connection {
    pub fn new(from_start: bool) -> Self {
        let lanes = [Side::Client, Side::Server].map(Lane::new);
        let state = State {
            lanes,
            messages: Messages::default(),
            unreadable: None,
            opening: Some(Vec::new()),
        };
        Self { decoder: Decoder::new(from_start), state }
    }

    pub fn held(&self) -> usize {
        self.state.lanes.iter().map(|lane| lane.held().len()).sum()
    }

    pub fn feed(&mut self, input: Input<'_>, may_hold: usize, masker: &Masker, out: Out<'_>) {
        let keep_unparsed = masker.privacy.keep_unparsed;
        match input {
            Input::Bytes { from, bytes } if self.state.unreadable.is_none() => {
                self.decode(from, bytes, may_hold, masker, out);
            }
            Input::Bytes { from, bytes } if keep_unparsed => {
                out(What::Data { from, bytes: bytes.to_vec().into(), role: Role::Traffic });
            }
            Input::Gap { from, length } if length != Some(0) => {
                let lane = &mut self.state.lanes[from as usize];
                lane.cut(keep_unparsed, out);
                lane.mark(Omission::Unseen, out);
                self.decoder.gap(
                    from,
                    length,
                    &mut Masking { state: &mut self.state, masker, out },
                );
            }
            Input::Blocked { reader } => out(What::Window { reader, blocked: true }),
            Input::Unblocked { reader } => out(What::Window { reader, blocked: false }),
            Input::Closed { by, how } => {
                match how {
                    Ending::Fin => self.state.lanes[by as usize].cut(keep_unparsed, out),
                    Ending::Reset => self.finish(masker, out),
                }
                out(What::Closed { by, how });
            }
            Input::Bytes { .. } | Input::Gap { .. } | Input::TlsFailed { .. } | Input::Tick => {}
        }
    }

    pub fn finish(&mut self, masker: &Masker, out: Out<'_>) {
        self.state.lanes.iter_mut().for_each(|lane| lane.cut(masker.privacy.keep_unparsed, out));
    }

    fn decode(&mut self, from: Side, bytes: &[u8], may_hold: usize, masker: &Masker, out: Out<'_>) {
        let keep_unparsed = masker.privacy.keep_unparsed;
        if let Some(opening) = &mut self.state.opening
            && keep_unparsed
            && from == Side::Client
            && opening.len() <= websocket::MAX_HTTP_HEAD
        {
            opening.extend_from_slice(bytes);
        }
        self.decoder.feed(from, bytes, &mut Masking { state: &mut self.state, masker, out });
        if let Some(why) = self.state.unreadable {
            return self.abandon(why, masker, out);
        }
        let lane = &mut self.state.lanes[from as usize];
        if let Some(head) = self.decoder.unfinished(from)
            && !self.state.messages.is_needed_whole(from, &head)
        {
            lane.announce(&head, out);
        }
        if lane.held().len() > may_hold {
            lane.give_up(keep_unparsed, out);
        }
        lane.end_read(out);
    }

    /// The decoder has given up, so from here on nothing can be masked.
    fn abandon(&mut self, why: Unreadable, masker: &Masker, out: Out<'_>) {
        if let Some(opening) = self.state.opening.take() {
            self.state.lanes[Side::Client as usize].extend(0, &opening);
        }
        for lane in &mut self.state.lanes {
            if why == Unreadable::Tls && matches!(lane.held(), [0x16 | 0x17, 3, ..]) {
                lane.release(lane.held().len().min(TLS_PREFIX), Role::Traffic, out);
            }
            lane.cut(masker.privacy.keep_unparsed, out);
            if !masker.privacy.keep_unparsed {
                lane.mark(Omission::Unparsed, out);
            }
        }
    }
}

impl Visitor for Masking<'_> {
    /// The lanes have every byte already.
    fn wants_body(&mut self, _: Side, _: &Head<'_>) -> bool {
        false
    }

    fn stream(&mut self, from: Side, position: u64, bytes: &[u8]) {
        if from == Side::Client {
            self.state.opening = None;
        }
        self.state.lanes[from as usize].extend(position, bytes);
    }

    fn frame(&mut self, from: Side, frame: Frame<'_>, span: Range<u64>) {
        let Self { state, masker, out } = self;
        if let Frame::Unreadable(why) = frame {
            state.unreadable = Some(why);
            return;
        }
        let lane = &mut state.lanes[from as usize];
        let Claim::Intact(bytes) = lane.claim(&span, masker.privacy.keep_unparsed, out) else {
            return;
        };
        let role = match &frame {
            Frame::Nats(op) => mask_operation(from, op, bytes, &mut state.messages, masker),
            Frame::Mqtt(packet) => mask_packet(packet, bytes, masker),
            Frame::UpgradeRequest(websocket::UpgradeRequest { secrets, .. })
            | Frame::UpgradeReply(websocket::UpgradeReply { secrets, .. }) => {
                secrets.iter().for_each(|range| part(bytes, range).fill(BLANK));
                Role::Handshake
            }
            Frame::ProxyHeader { .. } | Frame::Unreadable(_) => Role::Handshake,
        };
        let length = bytes.len();
        lane.release(length, role, out);
        lane.framed |= matches!(frame, Frame::UpgradeRequest(_) | Frame::UpgradeReply(_));
        if let Some(identified) = identity(&frame) {
            out(identified);
        }
    }
}

fn mask_operation(
    from: Side,
    op: &Op<'_>,
    bytes: &mut [u8],
    messages: &mut Messages,
    masker: &Masker,
) -> Role {
    match *op {
        Op::Connect(object) => {
            let end = bytes.trim_ascii_end().len();
            json::mask_connect(part(bytes, &(end.saturating_sub(object.len())..end)), masker);
            Role::Handshake
        }
        Op::Info(_) => Role::Handshake,
        Op::Pub(message) | Op::Msg(message) => {
            let whole = 0..bytes.len() as u64;
            let (headers, body) =
                (message.head.header_span(&whole), message.head.body_span(&whole));
            let payload = part(bytes, &(headers.start as usize..body.end as usize));
            messages.mask(from, &message.head, payload, masker)
        }
        Op::Sub { sid, .. } => Role::Subscribe { id: sid.into() },
        Op::Unsub { sid, .. } => Role::Unsubscribe { id: sid.into() },
        Op::Ping | Op::Pong | Op::Ok | Op::Err(_) => Role::Traffic,
    }
}

fn mask_packet(packet: &mqtt::Packet<'_>, bytes: &mut [u8], masker: &Masker) -> Role {
    match packet {
        mqtt::Packet::Connect(connect) => {
            if let Some(password) = &connect.password {
                masker.credential(part(bytes, &password.range));
            }
            if let Some(properties) = &connect.properties {
                part(bytes, &properties.range).fill(BLANK);
            }
            if let Some(will) = &connect.will {
                Messages::mask_opaque(part(bytes, &will.message.range), masker);
            }
            Role::Handshake
        }
        mqtt::Packet::ConnAck { .. } => Role::Handshake,
        mqtt::Packet::Publish(publish) => {
            let payload = bytes.len().saturating_sub(publish.payload_size)..bytes.len();
            Messages::mask_opaque(part(bytes, &payload), masker);
            Role::Traffic
        }
        mqtt::Packet::Subscribe { filters, .. } => filters
            .first()
            .map_or(Role::Traffic, |filter| Role::Subscribe { id: filter.topic.into() }),
        mqtt::Packet::Unsubscribe { topics, .. } => {
            topics.first().map_or(Role::Traffic, |&topic| Role::Unsubscribe { id: topic.into() })
        }
        _ => Role::Traffic,
    }
}

fn identity(frame: &Frame<'_>) -> Option<What> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    match frame {
        Frame::Nats(Op::Connect(json)) => {
            let Connect { name, user, nkey, .. } = Connect::parse(json)?;
            Some(What::Identified { name, user: user.or(nkey) })
        }
        Frame::Mqtt(mqtt::Packet::Connect(connect)) => Some(What::Identified {
            name: Some(text(connect.client_id)),
            user: connect.user.as_ref().map(|user| text(user.value)),
        }),
        _ => None,
    }
}

/// A range that does not fit gives all of `bytes`, so that a mistake masks too much and not too little.
fn part<'a>(bytes: &'a mut [u8], range: &Range<usize>) -> &'a mut [u8] {
    if bytes.get(range.clone()).is_some() { &mut bytes[range.clone()] } else { bytes }
}
