//! As much of TLS as it takes to know it.

/// Whether a read begins with the header of a TLS record.
pub fn starts_record(read: &[u8]) -> bool {
    // A record holds at most 18 KiB, so the high byte of its length is at most 0x48.
    matches!(read, [0x16, 3, 0..=4, 0..=0x48, _, 1 | 2, ..] | [0x17, 3, 3, 0..=0x48, ..])
}
