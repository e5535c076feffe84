//! A SYN that has not been answered yet.

use std::ops::Range;
use std::time::Duration;

use super::endpoint::Endpoint;
use super::segment::Segment;
use crate::time::Time;

/// When TCP first sends a SYN again: after 1 s, or 3 s. A sooner one is a second capture of the first.
const RETRANSMISSION: Range<Duration> = Duration::from_millis(900)..Duration::from_secs(4);

pub struct Dial {
    /// `None` once it has been repeated.
    sent: Option<Time>,
}

pub enum Progress {
    Waiting,
    /// That shows that the client got no answer, also in a capture of one direction.
    Repeated,
    Refused,
    /// The client reset it.
    Abandoned,
    Connected,
}

impl Dial {
    pub fn new(sent: Time) -> Self {
        Self { sent: Some(sent) }
    }

    pub fn follow(&mut self, segment: &Segment<'_>, client: Endpoint) -> Progress {
        match segment {
            Segment { reset: true, from, .. } if *from != client => Progress::Refused,
            Segment { reset: true, .. } => Progress::Abandoned,
            _ if !segment.is_dial() => Progress::Connected,
            _ => match self.sent.take_if(|sent| RETRANSMISSION.contains(&(segment.time - *sent))) {
                Some(_) => Progress::Repeated,
                None => Progress::Waiting,
            },
        }
    }
}
