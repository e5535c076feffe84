//! From packet files to the records that the analyzer takes.
//!
//! Files are merged by time, their packets are decoded to TCP segments, and the
//! segments are put back in order. Bytes that arrive in order are never copied.

mod boundary;
mod clock;
mod connection;
mod dial;
mod endpoint;
mod error;
mod file;
mod format;
mod layers;
mod lookahead;
mod merge;
mod mistaken;
mod nat;
mod pipe;
mod pulse;
mod segment;
mod stream;
mod summary;
mod table;
#[cfg(test)]
mod tests;
mod tunnel;
mod undecoded;
mod window;

use std::path::PathBuf;

use self::error::Error;
use self::lookahead::{Lookahead, Search, Searched};
pub use self::merge::Progress;
use self::merge::{Merge, Next};
use self::nat::Nat;
use self::segment::Segment;
pub use self::summary::ReadSummary;
use self::table::Table;
use crate::analyzer::{Input, Record, Step};
use crate::memory::Memory;

/// [`read_within`] the default limit, for callers that expect each record to be of an open connection.
pub fn read(
    sources: &[PathBuf],
    progress: impl FnMut(Progress),
    mut each: impl FnMut(Record<'_>),
) -> Result<ReadSummary, Error> {
    read_within(
        &Memory::default(),
        sources,
        progress,
        |_| {},
        |record| {
            if !matches!(record.step, Step::Input(Input::Aside(_))) {
                each(record);
            }
        },
    )
}

/// Reads `sources`, where `-` is standard input, and hands `each` their records in time order.
///
/// Every connection that is opened is also finished. When a pipe goes quiet,
/// a tick that belongs to no connection lets a moment pass.
///
/// `key_log` gets each TLS key log that a file embeds, before the records of the packets behind it.
pub fn read_within(
    memory: &Memory,
    sources: &[PathBuf],
    mut progress: impl FnMut(Progress),
    mut key_log: impl FnMut(&[u8]),
    mut each: impl FnMut(Record<'_>),
) -> Result<ReadSummary, Error> {
    let mut files = Merge::open(sources, &mut progress, &mut key_log)?;
    let mut table = Table::new(&mut each, memory);
    let mut ahead = Lookahead::new(memory);
    let mut nat = Nat::new(memory);
    loop {
        let (mut segment, searched) = match ahead.pop() {
            Some(queued) => queued,
            None if files.pauses() => {
                table.pause();
                continue;
            }
            None => match files.next_packet() {
                Next::Segment(segment) => (segment, Searched::Nothing),
                Next::Other => continue,
                Next::End => break,
            },
        };
        let (from, to) = segment.route();
        if let Some(real) = nat.translation((from, to)) {
            (segment.from, segment.to) = real;
        }
        let Some(search) = table.offer(&segment, searched) else {
            nat.pass(&segment, (from, to));
            continue;
        };
        let segment = Segment { from, to, ..segment.into_owned() };
        match search {
            Search::Missing(missing) => ahead.find_missing(segment, missing, &mut files, &mut nat),
            Search::Copies { sender } => {
                let nearby = ahead.nearby(&segment, &mut files);
                nat.learn(&segment, sender, &nearby, |route| table.is_open(route));
                ahead.put_back(segment, Searched::Copies { sender });
            }
        }
    }
    table.end_files(files.take_boundary().ended);
    let mut summary = files.into_summary();
    table.finish(&mut summary);
    summary.translated = nat.connections;
    summary.unless_fruitless()
}
