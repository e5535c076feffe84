//! Runs one connection through the decoder, and masks each frame where the decoder says it lies.

use std::ops::Range;

use super::frame::{identity, mask_control, mask_message};
use super::lane::{Claim, Lane, Out};
use super::mask::Masker;
use super::message::Messages;
use super::payload::masked_aside;
use crate::analyzer::{Ending, Input, Opened, Side};
use crate::capture::aside::{FailedHandshake, HandshakeFailure};
use crate::capture::event::{Omission, Role, What};
use crate::memory::Lease;
use crate::wire::class::Classifier;
use crate::wire::nats::{Head, Op};
use crate::wire::{Decoder, Frame, Unreadable, Visitor, websocket};

/// A TLS record's header and the type of its handshake message: enough to tell that it is TLS.
const TLS_PREFIX: usize = 6;

/// The most that waits for the end of one message: the largest that servers advise, with headers.
pub(super) const MAX_HELD: usize = 9 << 20;
/// What any connection costs, here and in the writer, which keeps its handshake.
const WEIGHT: usize = size_of::<Connection>() + 4096;

pub struct Connection {
    opened: Opened,
    decoder: Decoder,
    lease: Lease,
    state: State,
}

struct State {
    lanes: [Lane; 2],
    classifier: Classifier,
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
    /// `None` if there is no room for it.
    pub fn new(opened: Opened, mut lease: Lease) -> Option<Self> {
        let from_start = opened.from_start;
        let lanes = [Side::Client, Side::Server].map(Lane::new);
        let mut classifier = Classifier::default();
        if !from_start {
            classifier.missed();
        }
        let state = State {
            lanes,
            classifier,
            messages: Messages::default(),
            unreadable: None,
            opening: Some(Vec::new()),
        };
        lease.resize(WEIGHT).then(|| Self {
            opened,
            decoder: Decoder::new(from_start),
            lease,
            state,
        })
    }

    /// Whether there is room for what it holds now.
    pub fn fits(&mut self) -> bool {
        let State { lanes, classifier, messages, opening, .. } = &self.state;
        let held: usize = lanes.iter().map(|lane| lane.held().len()).sum();
        let opening = opening.as_ref().map_or(0, Vec::len);
        self.lease.resize(
            WEIGHT
                + held
                + opening
                + self.decoder.buffered()
                + classifier.weight()
                + messages.weight(),
        )
    }

    /// Lets go of what it holds until it fits, the least harmful first.
    pub fn shed(&mut self, masker: &Masker, out: Out<'_>) {
        for lane in &mut self.state.lanes {
            lane.give_up(masker.privacy.keep_unparsed, out);
            lane.end_read(out);
        }
        if !self.fits() {
            self.state.messages.shed();
        }
        for from in [Side::Client, Side::Server] {
            if !self.fits() {
                self.feed(Input::Gap { from, length: None }, masker, out);
            }
        }
    }

    pub fn feed(&mut self, input: Input<'_>, masker: &Masker, out: Out<'_>) {
        let keep_unparsed = masker.privacy.keep_unparsed;
        match input {
            Input::Bytes { from, bytes } if self.state.unreadable.is_none() => {
                self.decode(from, bytes, masker, out);
            }
            Input::Bytes { from, bytes } if keep_unparsed => {
                out(What::Data { from, bytes: bytes.to_vec().into(), role: Role::Traffic });
            }
            Input::Gap { from, length } if length != Some(0) => {
                let lane = &mut self.state.lanes[from as usize];
                lane.cut(keep_unparsed, out);
                lane.mark(Omission::Unseen, out);
                self.state.classifier.missed();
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
            Input::TlsFailed { .. } | Input::ProxyHeaderRefused { .. } => {
                let Opened { client, server, .. } = self.opened;
                let failed = HandshakeFailure::of(input).map(|handshake| FailedHandshake {
                    client,
                    server,
                    handshake,
                });
                failed.and_then(|it| masked_aside(&it, masker)).into_iter().for_each(out);
            }
            Input::Bytes { .. }
            | Input::Gap { .. }
            | Input::WentDark { .. }
            | Input::CameBack
            | Input::Aside(_)
            | Input::Tick => {}
        }
    }

    pub fn finish(&mut self, masker: &Masker, out: Out<'_>) {
        self.state.lanes.iter_mut().for_each(|lane| lane.cut(masker.privacy.keep_unparsed, out));
    }

    fn decode(&mut self, from: Side, bytes: &[u8], masker: &Masker, out: Out<'_>) {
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
        if lane.held().len() > MAX_HELD || lane.is_blanking() {
            lane.give_up(keep_unparsed, out);
        }
        lane.end_read(out);
        if self.state.messages.weight() > MAX_HELD {
            self.state.messages.shed();
        }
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
    /// The lanes have every byte already, so this is only for the classifier.
    fn wants_body(&mut self, from: Side, head: &Head<'_>) -> bool {
        self.masker.privacy.redact_payloads && self.state.classifier.wants_body(from, head)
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
        let message = match &frame {
            Frame::Nats(Op::Pub(message) | Op::Msg(message)) => {
                Some((state.classifier.classify(from, message), message.head))
            }
            _ => None,
        };
        let lane = &mut state.lanes[from as usize];
        let Claim::Intact(bytes) = lane.claim(&span, masker.privacy.keep_unparsed, out) else {
            return;
        };
        let role = match &message {
            Some((class, head)) => mask_message(class, head, bytes, &mut state.messages, masker),
            None => mask_control(&frame, bytes, masker),
        };
        let length = bytes.len();
        lane.release(length, role, out);
        lane.framed |= matches!(frame, Frame::UpgradeRequest(_) | Frame::UpgradeReply(_));
        if let Some(identified) = identity(&frame) {
            out(identified);
        }
    }
}
