//! Packet files: reading anyone's, and writing our own without their secrets.

mod read;

pub use self::read::{Coverage, Error, Progress, read};
