//! One direction of a TCP connection, put back in order.

use std::collections::BTreeMap;

use super::segment::{Segment, distance};

/// What the bookkeeping for one held segment is taken to cost.
const HELD_OVERHEAD: usize = 96;

/// What a stream yields, in order.
pub enum Piece<'a> {
    Bytes(&'a [u8]),
    Lost(u64),
    Fin,
}

struct Held {
    payload: Box<[u8]>,
    cut: u64,
    fin: bool,
}

/// Positions are offsets from where the stream came into view, so they never wrap.
pub struct Stream {
    origin: u32,
    delivered: u64,
    ended: bool,
    /// Segments that arrived ahead of a hole.
    held: BTreeMap<u64, Held>,
    held_bytes: usize,
}

impl Stream {
    pub fn starting_at(origin: u32) -> Self {
        Self { origin, delivered: 0, ended: false, held: BTreeMap::new(), held_bytes: 0 }
    }

    pub fn origin(&self) -> u32 {
        self.origin
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// How far `sequence` lies beyond the next byte that is due.
    pub fn lead(&self, sequence: u32) -> i64 {
        distance(self.origin.wrapping_add(self.delivered as u32), sequence)
    }

    /// Whether `sequence` has gone by, or is at most `slack` bytes away.
    pub fn covers(&self, sequence: u32, slack: i64) -> bool {
        let lead = self.lead(sequence);
        lead <= slack && self.delivered.checked_add_signed(lead + slack).is_some()
    }

    /// Whether something is yet to be delivered below `sequence`.
    pub fn lacks(&self, sequence: u32) -> bool {
        !self.ended && self.lead(sequence) > 0
    }

    pub fn accept(&mut self, segment: &Segment<'_>, out: &mut impl FnMut(Piece<'_>)) {
        if self.ended || (segment.length() == 0 && !segment.fin) {
            return;
        }
        let lead = self.lead(segment.start);
        if lead > 0 {
            return self.hold(self.delivered + lead.unsigned_abs(), segment);
        }
        self.deliver(lead.unsigned_abs(), &segment.payload, segment.cut.into(), segment.fin, out);
        self.release(out);
    }

    /// Gives up on the holes below `sequence`.
    pub fn skip_to(&mut self, sequence: u32, out: &mut impl FnMut(Piece<'_>)) {
        self.skip_to_offset(self.delivered.saturating_add_signed(self.lead(sequence)), out);
    }

    /// Gives up on every hole.
    pub fn flush(&mut self, out: &mut impl FnMut(Piece<'_>)) {
        if let Some((&last, _)) = self.held.last_key_value() {
            self.skip_to_offset(last, out);
        }
    }

    fn skip_to_offset(&mut self, target: u64, out: &mut impl FnMut(Piece<'_>)) {
        while !self.ended && self.delivered < target {
            let resume = self.held.first_key_value().map_or(target, |(&next, _)| next.min(target));
            out(Piece::Lost(resume - self.delivered));
            self.delivered = resume;
            self.release(out);
        }
    }

    fn hold(&mut self, offset: u64, segment: &Segment<'_>) {
        let worth = |payload: &[u8], fin| (payload.len(), fin);
        if let Some(known) = self.held.get(&offset) {
            if worth(&known.payload, known.fin) >= worth(&segment.payload, segment.fin) {
                return;
            }
            self.held_bytes -= known.payload.len() + HELD_OVERHEAD;
        }
        self.held_bytes += segment.payload.len() + HELD_OVERHEAD;
        let payload = segment.payload.as_ref().into();
        self.held.insert(offset, Held { payload, cut: segment.cut.into(), fin: segment.fin });
    }

    fn release(&mut self, out: &mut impl FnMut(Piece<'_>)) {
        while let Some(first) = self.held.first_entry()
            && (self.ended || *first.key() <= self.delivered)
        {
            let (offset, Held { payload, cut, fin }) = first.remove_entry();
            self.held_bytes -= payload.len() + HELD_OVERHEAD;
            if !self.ended {
                self.deliver(self.delivered - offset, &payload, cut, fin, out);
            }
        }
    }

    /// Delivers a segment whose first `old` bytes have been delivered before.
    fn deliver(
        &mut self,
        old: u64,
        payload: &[u8],
        cut: u64,
        fin: bool,
        out: &mut impl FnMut(Piece<'_>),
    ) {
        let Some(new) = (payload.len() as u64 + cut).checked_sub(old) else { return };
        let bytes =
            usize::try_from(old).ok().and_then(|old| payload.get(old..)).unwrap_or_default();
        if !bytes.is_empty() {
            out(Piece::Bytes(bytes));
        }
        if new > bytes.len() as u64 {
            out(Piece::Lost(new - bytes.len() as u64));
        }
        self.delivered += new;
        if fin {
            self.ended = true;
            out(Piece::Fin);
        }
    }
}
