//! Packet files: reading anyone's, and writing our own without their secrets.
//!
//! ```text
//! files ─ read ─ decrypt ─┐         ┌─ write::CaptureFile ─ pcapng
//!                         ├─ scrub ─┤
//! proxy ─ queue ──────────┘         └─ flight ───────────── a pcapng for each incident
//! ```

mod annotation;
pub mod aside;
mod decrypt;
mod event;
mod flight;
mod preamble;
mod queue;
mod read;
mod recorder;
mod redact;
mod scrub;
mod write;

pub use self::decrypt::{Decryptor, KeyLog};
pub use self::event::{Event, Role, What};
pub use self::flight::FlightOptions;
pub use self::preamble::{Preamble, PreambleBudget};
pub use self::queue::RecordBuffer;
pub use self::read::{Progress, ReadSummary, read, read_within};
pub use self::recorder::Recorder;
pub use self::redact::Redaction;
pub use self::scrub::{Masker, Messages, Privacy, Scrubber};
pub use self::write::{
    CaptureOptions, ClientAddress, EarlierCapture, Filter, Rotation, is_rotated_from,
};
