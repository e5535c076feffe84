//! From events to pcapng files, by way of made-up but well-formed TCP.

mod capture_file;
mod disk;
mod earlier;
mod filter;
mod packet;
mod packet_buffer;
mod tcp;

pub use self::capture_file::{CaptureFile, CaptureOptions, Rotation, is_rotated_from};
pub use self::disk::{CreateError, Disk, OWNER_ONLY};
pub use self::earlier::EarlierCapture;
pub use self::filter::{ClientAddress, Filter};
pub use self::packet_buffer::PacketBuffer;
