//! Bytes from the wire as a trace shows them.

use crate::report::text::shorten;
use crate::wire::secret;

/// Requests are kept until their replies come, so the length of their names bounds memory.
const LONGEST_NAME: usize = 512;

/// Secrets go first, for one that was shortened would no longer be known.
pub fn text(bytes: &[u8]) -> String {
    shorten(&secret::masked(&String::from_utf8_lossy(bytes)), LONGEST_NAME)
}
