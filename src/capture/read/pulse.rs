//! Notices a connection that goes dark: bytes were sent, and not even a TCP ack came back.

use std::time::Duration;

use super::segment::{Segment, distance};
use crate::analyzer::Side;
use crate::time::Time;

/// Twice the longest that TCP may delay an ack.
const PATIENCE: Duration = Duration::from_secs(1);
/// Real TCP acks at least this often. natsleuth's own files have a bare ack only after more.
const LARGEST_STEP: i64 = 128 << 10;

#[derive(Default)]
pub struct Pulse {
    sides: [Receiver; 2],
    /// The side that has fallen silent.
    dark: Option<Side>,
}

#[derive(Default)]
struct Receiver {
    /// When it was first sent bytes since its last packet.
    owes_since: Option<Time>,
    last_ack: Option<u32>,
    /// Whether the capture shows its bare acks. Some filters keep only packets with data.
    shows_acks: bool,
    was_blocked: bool,
}

impl Pulse {
    /// Returns whether the segment ends a darkness.
    pub fn beat(&mut self, from: Side, segment: &Segment<'_>) -> bool {
        let own = &mut self.sides[from as usize];
        let step = own.last_ack.zip(segment.ack).map_or(0, |(last, ack)| distance(last, ack));
        own.shows_acks |= own.owes_since.take().is_some()
            && segment.length() == 0
            && !(segment.fin || segment.zero_window || own.was_blocked)
            && (1..=LARGEST_STEP).contains(&step);
        (own.last_ack, own.was_blocked) = (segment.ack, segment.zero_window);
        if segment.length() > 0 {
            self.sides[from.opposite() as usize].owes_since.get_or_insert(segment.time);
        }
        self.dark.take_if(|side| *side == from).is_some()
    }

    /// The side that has owed an ack for longest, and since when.
    fn debtor(&self) -> Option<(Side, Time)> {
        let owing = [Side::Client, Side::Server].into_iter().filter_map(|side| {
            let receiver = &self.sides[side as usize];
            Some((side, receiver.owes_since.filter(|_| receiver.shows_acks)?))
        });
        owing.min_by_key(|(_, since)| *since).filter(|_| self.dark.is_none())
    }

    /// When it will count as dark, unless a packet comes first.
    pub fn deadline(&self) -> Option<Time> {
        self.debtor().map(|(_, since)| since + PATIENCE)
    }

    /// Since when it has been dark, if that has just become clear.
    pub fn fade(&mut self, now: Time) -> Option<Time> {
        let (side, since) = self.debtor().filter(|(_, since)| *since + PATIENCE <= now)?;
        self.dark = Some(side);
        Some(since)
    }
}
