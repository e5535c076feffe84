//! From packet files to the records that the analyzer takes.
//!
//! Files are merged by time, their packets are decoded to TCP segments, and the
//! segments are put back in order. Bytes that arrive in order are never copied.

mod boundary;
mod connection;
mod dial;
mod error;
mod file;
mod lookahead;
mod merge;
mod pipe;
mod pulse;
mod segment;
mod stream;
mod summary;
mod table;
#[cfg(test)]
mod tests;
mod window;

use std::path::PathBuf;

use self::error::Error;
use self::lookahead::Lookahead;
use self::merge::Merge;
pub use self::merge::Progress;
pub use self::summary::ReadSummary;
use self::table::Table;
use crate::analyzer::Record;
use crate::memory::Memory;

/// [`read_within`] the default limit.
pub fn read(
    sources: &[PathBuf],
    progress: impl FnMut(Progress),
    each: impl FnMut(Record<'_>),
) -> Result<ReadSummary, Error> {
    read_within(&Memory::default(), sources, progress, each)
}

/// Reads `sources`, where `-` is standard input, and hands `each` their records in time order.
///
/// Every connection that is opened is also finished. When a pipe goes quiet,
/// a tick that belongs to no connection lets a moment pass.
pub fn read_within(
    memory: &Memory,
    sources: &[PathBuf],
    mut progress: impl FnMut(Progress),
    mut each: impl FnMut(Record<'_>),
) -> Result<ReadSummary, Error> {
    let mut files = Merge::open(sources, &mut progress)?;
    let mut table = Table::new(&mut each, memory);
    let mut ahead = Lookahead::new(memory);
    loop {
        let (segment, searched) = match ahead.pop() {
            Some(queued) => queued,
            None if files.pauses() => {
                table.pause();
                continue;
            }
            None => match files.next_segment() {
                Some(segment) => (segment, false),
                None => break,
            },
        };
        if let Some(missing) = table.offer(&segment, searched) {
            let segment = segment.into_owned();
            ahead.search(segment, missing, &mut files);
        }
    }
    table.end_files(files.take_boundary().ended);
    let mut summary = files.into_summary();
    table.finish(&mut summary);
    Ok(summary)
}
