//! From events to pcapng files, by way of made-up but well-formed TCP.

mod capture_file;
mod disk;
mod filter;
mod packet;
mod packet_buffer;
mod tcp;

pub use self::capture_file::{CaptureFile, CaptureOptions, Rotation};
pub use self::disk::{CreateError, Disk, OWNER_ONLY};
pub use self::filter::{ClientAddress, Filter};
pub use self::packet_buffer::PacketBuffer;
