//! How much of a capture could be read.

use std::fmt;
use std::time::Duration;

use indicatif::HumanBytes;

use super::error::Flaw;
use super::segment::Segment;
use crate::analyzer::Input;
use crate::prose::counted;
use crate::time::{Time, spoken};

/// Displays as one line; [`ReadSummary::notices`] has a line for each thing that was lost.
#[derive(Clone, Debug, Default)]
pub struct ReadSummary {
    pub packets: u64,
    pub first_packet: Option<Time>,
    /// The end of input, for the analyzer.
    pub last_packet: Option<Time>,
    pub traffic: Traffic,
    pub(super) packets_cut: u64,
    pub(super) flaws: Vec<Flaw>,
    /// Packets stamped well before their predecessor.
    backdated: u64,
    /// The number of a link type that cannot be decoded, and how many packets had such a type.
    unknown_link: Option<(u32, u64)>,
}

/// What TCP reassembly came to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub connections: u64,
    pub joined_midway: u64,
    pub bytes: u64,
    pub lost_bytes: u64,
    pub gaps: u64,
    /// Sent on connections whose start is missing, before anything showed them to be NATS.
    pub unattributed_bytes: u64,
    /// How many such segments began with a TLS record.
    pub unattributed_tls: u64,
    pub(super) one_sided: u64,
    pub(super) evicted: u64,
    pub(super) out_of_view: u64,
    dark_spells: u64,
}

impl ReadSummary {
    /// What could not be read, and what to do about it. Empty for a whole capture.
    pub fn notices(&self) -> Vec<String> {
        let Traffic { joined_midway, lost_bytes, gaps, one_sided, evicted, .. } = self.traffic;
        let mut notices: Vec<_> = self.flaws.iter().map(Flaw::to_string).collect();
        let mut note = |amount: u64, noun: &str, text: &str| {
            if amount > 0 {
                notices.push(format!("{} {text}", counted(amount, noun)));
            }
        };
        if let Some((link, packets)) = self.unknown_link {
            note(packets, "packet", &format!("skipped: link type {link} is not supported"));
        }
        note(self.packets_cut, "packet", "cut short by the snap length; capture with tcpdump -s 0");
        let amount = if lost_bytes > 0 {
            format!("at least {}", HumanBytes(lost_bytes))
        } else {
            "bytes".to_owned()
        };
        note(gaps, "gap", &format!("in the traffic: {amount} sent but not captured"));
        note(one_sided, "connection", "captured in one direction only");
        note(joined_midway, "connection", "began before the capture, which lacks the handshake");
        note(
            self.traffic.out_of_view,
            "connection",
            "went out of view where one file ends and no other goes on with it",
        );
        note(
            self.traffic.dark_spells,
            "time",
            "a connection went dark, without even a TCP ack; its silence then was not judged",
        );
        note(evicted, "idle connection", "dropped to bound memory");
        note(
            self.backdated,
            "packet",
            "stamped earlier than the one before, so timings may be off",
        );
        if self.traffic.unattributed_bytes > 0 {
            let kind =
                if self.traffic.unattributed_tls > 0 { "TLS or other" } else { "unrecognised" };
            let amount = HumanBytes(self.traffic.unattributed_bytes);
            notices.push(format!(
                "{amount} of {kind} traffic skipped, on connections older than the capture"
            ));
        }
        notices
    }

    /// Returns the time to give the packet, which is never before the previous one.
    pub(super) fn count_packet(&mut self, stamped: Time, jitter: Duration) -> Time {
        let time = self.last_packet.map_or(stamped, |last| last.max(stamped));
        self.packets += 1;
        self.backdated += u64::from(time - stamped > jitter);
        self.first_packet.get_or_insert(time);
        *self.last_packet.insert(time)
    }

    pub(super) fn count_unknown_link(&mut self, link: u32) {
        self.unknown_link.get_or_insert((link, 0)).1 += 1;
    }
}

impl Traffic {
    pub(super) fn count(&mut self, input: &Input<'_>) {
        match *input {
            Input::Bytes { bytes, .. } => self.bytes += bytes.len() as u64,
            Input::WentDark { .. } => self.dark_spells += 1,
            Input::Gap { length, .. } => {
                self.gaps += 1;
                self.lost_bytes = self.lost_bytes.saturating_add(length.unwrap_or(0));
            }
            _ => {}
        }
    }

    pub(super) fn count_unattributed(&mut self, segment: &Segment<'_>) {
        const TLS_APPLICATION_DATA: &[u8] = &[0x17, 0x03, 0x03];
        self.unattributed_bytes += segment.length();
        self.unattributed_tls += u64::from(segment.payload.starts_with(TLS_APPLICATION_DATA));
    }
}

impl fmt::Display for ReadSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "read {}", counted(self.packets, "packet"))?;
        if let (Some(first), Some(last)) = (self.first_packet, self.last_packet) {
            write!(f, " spanning {}", spoken(last - first))?;
        }
        let Traffic { connections, bytes, lost_bytes, .. } = self.traffic;
        write!(f, ": {} on {}", HumanBytes(bytes), counted(connections, "TCP connection"))?;
        if lost_bytes > 0 {
            // Rounded down, so that a loss never reads as 100%.
            let share = u128::from(bytes) * 100 / (u128::from(bytes) + u128::from(lost_bytes));
            write!(f, ", {share}% of what was sent")?;
        }
        Ok(())
    }
}
