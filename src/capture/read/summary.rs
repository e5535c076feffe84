//! How much of a capture could be read.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};

use super::clock::JITTER;
use super::error::{Error, Flaw};
use super::file::{File, Packet};
use super::segment::Segment;
use super::undecoded::{Opaque, Undecoded};
use crate::analyzer::Input;
use crate::capture::decrypt::TlsSummary;
use crate::prose::counted;
use crate::time::{Time, spoken};

/// How many kinds of undecoded packets are named.
const MAX_OPAQUE_KINDS: usize = 6;

/// Displays as one line; [`ReadSummary::notices`] has a line for each thing that was lost.
#[derive(Clone, Debug, Default)]
pub struct ReadSummary {
    pub packets: u64,
    pub first_packet: Option<Time>,
    /// The end of input, for the analyzer.
    pub last_packet: Option<Time>,
    pub traffic: Traffic,
    /// Filled in by whoever decrypts the records.
    pub tls: TlsSummary,
    pub(super) packets_cut: u64,
    pub(super) flaws: Vec<Flaw>,
    /// Packets stamped well before their predecessor.
    backdated: u64,
    /// By how much a clock stepped back, in all.
    pub(super) set_back: Duration,
    unstamped: u64,
    /// How many packets of each kind were skipped, though they could hide TCP.
    opaque: BTreeMap<Opaque, u64>,
    /// Connections that were seen on both sides of a NAT.
    pub(super) translated: u64,
    /// The first file that holds several captures, and how many.
    joined: Option<(String, u64)>,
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
    /// How many such connections were then taken up at a TLS record.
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
        for (opaque, packets) in &self.opaque {
            note(*packets, "packet", &format!("skipped: {opaque}"));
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
        note(self.unstamped, "packet", "without a time, so timeouts may be missed");
        if self.set_back.is_zero() {
            note(
                self.backdated,
                "packet",
                "stamped earlier than the one before, so timings may be off",
            );
        } else {
            notices.push(format!("the clock stepped back by {}; times after that are given as if it had not, and a wait across the step may be too short", spoken(self.set_back)));
        }
        if self.traffic.unattributed_bytes > 0 {
            let kind =
                if self.traffic.unattributed_tls > 0 { "TLS or other" } else { "unrecognised" };
            let amount = HumanBytes(self.traffic.unattributed_bytes);
            notices.push(format!(
                "{amount} of {kind} traffic skipped, on connections older than the capture"
            ));
        }
        notices.extend(self.tls.notices());
        notices
    }

    /// Whether a file ends early or is damaged, or the snap length has cut packets.
    pub fn is_cut(&self) -> bool {
        !self.flaws.is_empty() || self.packets_cut > 0
    }

    /// What was put right on the way, at no loss.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let translated = (self.translated > 0).then(|| {
            format!(
                "{} captured both before and after NAT, and counted once",
                counted(self.translated, "connection")
            )
        });
        let joined = self.joined.as_ref().map(|(file, parts)| format!("{file} is {parts} captures joined, as by cat, and was read in that order; give the files separately to have them merged by time"));
        translated.into_iter().chain(joined)
    }

    /// Fails if there was something to read, and none of it could be.
    pub(super) fn unless_fruitless(self) -> Result<Self, Error> {
        let on_unknown_links =
            self.opaque.iter().filter(|(kind, _)| matches!(kind, Opaque::Link(_)));
        let is_fruitless =
            on_unknown_links.map(|(_, packets)| packets).sum::<u64>() == self.packets;
        match self.notices().into_iter().next() {
            Some(why) if is_fruitless => Err(Error::NoPacket { why }),
            _ => Ok(self),
        }
    }

    /// Returns the time to give the packet, which is never before the previous one.
    pub(super) fn count_packet(&mut self, packet: &Packet<'_>) -> Time {
        let time = self.last_packet.map_or(packet.time, |last| last.max(packet.time));
        self.packets += 1;
        self.backdated += u64::from(packet.time + JITTER < time);
        self.unstamped += u64::from(!packet.is_stamped);
        self.first_packet.get_or_insert(time);
        *self.last_packet.insert(time)
    }

    pub(super) fn count_undecoded(&mut self, why: Undecoded, packet: &Packet<'_>) {
        let kind = match why {
            Undecoded::NotTcp => return,
            Undecoded::Short if packet.cut > 0 => return self.packets_cut += 1,
            Undecoded::Short => Opaque::Malformed,
            Undecoded::Opaque(kind) => kind,
        };
        let is_named = self.opaque.len() < MAX_OPAQUE_KINDS || self.opaque.contains_key(&kind);
        *self.opaque.entry(if is_named { kind } else { Opaque::Other }).or_default() += 1;
    }

    pub(super) fn close(&mut self, file: File) {
        self.flaws.extend(file.flaw);
        if file.parts > 1 {
            self.joined.get_or_insert((file.name, file.parts));
        }
    }

    /// The time of the last packet.
    pub fn end(&self) -> Time {
        self.last_packet.unwrap_or_default()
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
        self.unattributed_bytes += segment.length();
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
        if self.tls.decrypted > 0 {
            write!(f, ", {} decrypted", HumanCount(self.tls.decrypted))?;
        }
        if lost_bytes > 0 {
            // Rounded down, so that a loss never reads as 100%.
            let share = u128::from(bytes) * 100 / (u128::from(bytes) + u128::from(lost_bytes));
            write!(f, ", {share}% of what was sent")?;
        }
        Ok(())
    }
}
