//! One TCP connection: its two streams, its windows and its end.

use super::boundary::FileSet;
use super::dial::Dial;
use super::endpoint::Endpoint;
use super::lookahead::Missing;
use super::pulse::Pulse;
use super::segment::{Segment, distance};
use super::stream::{Piece, Stream};
use crate::analyzer::{Ending, Input, Opened, Side};
use crate::time::Time;

/// The most that can be in flight, which is also the most that is held behind a hole.
const MAX_IN_FLIGHT: usize = 32 << 20;

pub struct Connection {
    pub opened: Opened,
    pub client_end: Endpoint,
    /// While nothing but the client's SYN has been seen. Until then the analyzer is not told of it.
    pub dial: Option<Dial>,
    /// The files that show it.
    pub sources: FileSet,
    pub pulse: Pulse,
    /// When its pulse is next to be taken.
    pub next_check: Option<Time>,
    client: Half,
    server: Half,
    reset: bool,
}

/// What one side has sent.
#[derive(Default)]
struct Half {
    /// `None` until a packet has shown where its sequence numbers are.
    stream: Option<Stream>,
    /// Whether the capture has any packet of it. Some filters keep only one direction.
    captured: bool,
    /// The lookahead has tried once to find a packet of it.
    searched_for: bool,
    /// Its highest acknowledgement, and the file that showed it first.
    acknowledged: Option<(u32, usize)>,
    blocked: bool,
}

impl Connection {
    pub fn new(opened: Opened, client_end: Endpoint) -> Self {
        let (sources, pulse, client, server) = Default::default();
        Self {
            opened,
            client_end,
            dial: None,
            sources,
            pulse,
            next_check: None,
            client,
            server,
            reset: false,
        }
    }

    pub fn is_over(&self) -> bool {
        let ended = |half: &Half| half.stream.as_ref().is_some_and(Stream::has_ended);
        self.reset || (ended(&self.client) && ended(&self.server))
    }

    pub fn is_one_sided(&self) -> bool {
        self.client.captured != self.server.captured
    }

    pub fn held_bytes(&self) -> usize {
        [&self.client, &self.server]
            .into_iter()
            .flat_map(|half| &half.stream)
            .map(Stream::held_bytes)
            .sum()
    }

    /// Whether `segment` is of this connection, and not of another between the same ports.
    pub fn owns(&self, segment: &Segment<'_>) -> bool {
        let (own, peer) = match self.sender(segment) {
            Side::Client => (&self.client.stream, &self.server.stream),
            Side::Server => (&self.server.stream, &self.client.stream),
        };
        match (own, peer, segment.ack) {
            (Some(own), ..) if segment.syn => own.origin() == segment.start,
            (None, Some(peer), Some(ack)) if segment.syn => peer.covers(ack, 0),
            _ if segment.syn => false,
            (Some(own), ..) => {
                // Any amount may be lost, but nothing is sent from before the start or after the end.
                (!self.is_over() && own.lead(segment.start) > 0)
                    || own.covers(segment.start, MAX_IN_FLIGHT as i64)
            }
            _ => true,
        }
    }

    /// Whether `segment` lies beyond what has been seen, in either direction.
    pub fn is_behind(&mut self, segment: &Segment<'_>) -> bool {
        let (own, peer) = self.halves(self.sender(segment));
        let lacks =
            |half: &Half, sequence| half.stream.as_ref().is_some_and(|it| it.lacks(sequence));
        lacks(own, segment.start) || segment.ack.is_some_and(|ack| lacks(peer, ack))
    }

    /// What `segment` shows to have been sent before it, but has not been seen.
    pub fn missing_before(&mut self, segment: &Segment<'_>) -> Option<Missing> {
        let from_start = self.opened.from_start;
        let (own, peer) = self.halves(self.sender(segment));
        let lacks = |half: &Half, sequence| match &half.stream {
            Some(stream) => stream.lacks(sequence),
            None => from_start && !segment.syn,
        };
        if let Some(ack) = segment.ack
            && lacks(peer, ack)
            && (peer.captured || !std::mem::replace(&mut peer.searched_for, true))
        {
            return Some(Missing { from: segment.to, to: segment.from, before: ack });
        }
        // An ordinary hole waits for its retransmission or for the peer's acknowledgement.
        let cannot_wait = segment.reset || !peer.captured || own.stream.is_none();
        (cannot_wait && lacks(own, segment.start)).then_some(Missing {
            from: segment.from,
            to: segment.to,
            before: segment.start,
        })
    }

    pub fn accept(&mut self, segment: &Segment<'_>, out: &mut impl FnMut(Input<'_>)) {
        let from = self.sender(segment);
        if self.pulse.beat(from, segment) {
            out(Input::CameBack);
        }
        // Without its SYN, nothing says that a stream's first bytes were seen.
        let start_unseen = self.opened.from_start && !segment.syn;
        let (own, peer) = self.halves(from);
        own.captured = true;
        if let Some(ack) = segment.ack {
            let stream = peer.stream_at(ack, start_unseen, from.opposite(), out);
            stream.skip_to(ack, &mut inputs(from.opposite(), out));
            own.note_window(ack, segment, from, out);
        }
        if segment.reset {
            if let Some(stream) = &mut own.stream
                && stream.covers(segment.start, MAX_IN_FLIGHT as i64)
            {
                stream.skip_to(segment.start, &mut inputs(from, out));
            }
            self.flush(out);
            self.reset = true;
            return out(Input::Closed { by: from, how: Ending::Reset });
        }
        let stream = own.stream_at(segment.start, start_unseen, from, out);
        let mut uncounted = |input: Input<'_>| match input {
            Input::Gap { from, .. } if segment.placeholder => {
                out(Input::Gap { from, length: None })
            }
            input => out(input),
        };
        stream.accept(segment, &mut inputs(from, &mut uncounted));
        if !peer.captured || stream.held_bytes() > MAX_IN_FLIGHT {
            stream.flush(&mut inputs(from, out));
        }
    }

    /// Delivers what is held, and gives up on the holes before it.
    pub fn flush(&mut self, out: &mut impl FnMut(Input<'_>)) {
        for (from, half) in [(Side::Client, &mut self.client), (Side::Server, &mut self.server)] {
            if let Some(stream) = &mut half.stream {
                stream.flush(&mut inputs(from, out));
            }
        }
    }

    fn sender(&self, segment: &Segment<'_>) -> Side {
        if segment.from == self.client_end { Side::Client } else { Side::Server }
    }

    fn halves(&mut self, first: Side) -> (&mut Half, &mut Half) {
        match first {
            Side::Client => (&mut self.client, &mut self.server),
            Side::Server => (&mut self.server, &mut self.client),
        }
    }
}

impl Half {
    fn stream_at(
        &mut self,
        sequence: u32,
        start_unseen: bool,
        from: Side,
        out: &mut impl FnMut(Input<'_>),
    ) -> &mut Stream {
        self.stream.get_or_insert_with(|| {
            if start_unseen {
                out(Input::Gap { from, length: None });
            }
            Stream::starting_at(sequence)
        })
    }

    fn note_window(
        &mut self,
        ack: u32,
        segment: &Segment<'_>,
        reader: Side,
        out: &mut impl FnMut(Input<'_>),
    ) {
        // A second host's copy of the same packets comes later, and says nothing new.
        let current = self.acknowledged.is_none_or(|(highest, source)| {
            let lead = distance(highest, ack);
            lead > 0 || (lead == 0 && source == segment.source)
        });
        if !current || segment.reset {
            return;
        }
        self.acknowledged = Some((ack, segment.source));
        if self.blocked != segment.zero_window {
            self.blocked = segment.zero_window;
            out(if self.blocked { Input::Blocked { reader } } else { Input::Unblocked { reader } });
        }
    }
}

fn inputs(from: Side, out: &mut impl FnMut(Input<'_>)) -> impl FnMut(Piece<'_>) {
    move |piece| {
        out(match piece {
            Piece::Bytes(bytes) => Input::Bytes { from, bytes },
            Piece::Lost(length) => Input::Gap { from, length: Some(length) },
            Piece::Fin => Input::Closed { by: from, how: Ending::Fin },
        });
    }
}
