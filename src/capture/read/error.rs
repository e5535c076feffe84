//! Why a file could not be read, at all or to its end.

use std::{fmt, io};

use indicatif::HumanBytes;

use super::format::MAX_RECORD;

/// Why a file could not be read at all. Damage further in is a [`Flaw`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: String, cause: io::Error },
    #[error("{name} is empty, not a capture")]
    Empty { name: String },
    #[error(
        "{name} is not a pcap or pcapng capture; if Wireshark opens it, convert it with editcap -F pcapng IN OUT"
    )]
    NotACapture { name: String },
    #[error("{name} is not a pcap or pcapng capture: {cause}")]
    Mistaken { name: String, cause: String },
    #[error("no packet could be read: {why}")]
    NoPacket { why: String },
}

/// Where and why reading a file stopped early.
#[derive(Clone, Debug)]
pub struct Flaw {
    pub file: String,
    pub offset: u64,
    pub kind: FlawKind,
}

#[derive(Clone, Debug)]
pub enum FlawKind {
    CutOff,
    Damaged,
    /// The capturing tool's standard error went into the file.
    Chatter,
    OversizedSecrets,
    Unreadable(String),
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, offset, kind } = self;
        match kind {
            FlawKind::CutOff => write!(f, "{file} is cut off at offset {offset}"),
            FlawKind::Damaged => {
                write!(f, "{file} is damaged at offset {offset}; the rest was not read")
            }
            FlawKind::Chatter => write!(
                f,
                "{file} has tcpdump's banner or counts near offset {offset}, and was read up to there; \
                 capture without 2>&1, and without the -t of ssh, docker or kubectl"
            ),
            FlawKind::OversizedSecrets => write!(
                f,
                "{file} has more than {} of secrets in a block at offset {offset}, and was read up \
                 to there; take them out with editcap --discard-all-secrets, and give the key log itself",
                HumanBytes(MAX_RECORD as u64)
            ),
            FlawKind::Unreadable(cause) => {
                write!(f, "{file} cannot be read beyond offset {offset}: {cause}")
            }
        }
    }
}
