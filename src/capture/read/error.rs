//! Why a file could not be read, at all or to its end.

use std::{fmt, io};

/// Why a file could not be read at all. Damage further in is a [`Flaw`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: String, cause: io::Error },
    #[error("{name} is empty, not a capture")]
    Empty { name: String },
    #[error("{name} is not a pcap or pcapng capture{hint}")]
    NotACapture { name: String, hint: &'static str },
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
    Unreadable(String),
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, offset, kind } = self;
        match kind {
            FlawKind::CutOff => {
                write!(f, "{file} is cut off at offset {offset}, after its last whole packet")
            }
            FlawKind::Damaged => {
                write!(f, "{file} is damaged at offset {offset}; the rest was not read")
            }
            FlawKind::Unreadable(cause) => {
                write!(f, "{file} cannot be read beyond offset {offset}: {cause}")
            }
        }
    }
}
