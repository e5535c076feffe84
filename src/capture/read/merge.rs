//! Several files as one sequence of segments, ordered by time.

use std::cell::Cell;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::task::{Poll, ready};
use std::time::Duration;

use super::boundary::FileBoundary;
use super::clock::JITTER;
use super::error::{Error, Flaw, FlawKind};
use super::file::{File, KeyLog};
use super::segment::Segment;
use super::summary::ReadSummary;
use crate::time::Time;

/// A file that starts this soon after another's end is taken to be the next of its rotated set.
const ROTATION_LULL: Duration = Duration::from_secs(10);
/// So is one that starts this little before it, since packets can be out of order.
const ROTATION_OVERLAP: Duration = Duration::from_millis(10);

/// How far reading has come, in bytes as they are stored.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub read: u64,
    /// Unknown when a source is a pipe.
    pub total: Option<u64>,
}

pub enum Next<'a> {
    Segment(Segment<'a>),
    Other,
    End,
}

pub struct Merge<'a> {
    /// Files whose first packet has been reached, each with the number for its segments' `source`.
    open: Vec<(usize, File)>,
    /// The others by their first stamps, latest first. They stay closed, since a rotated set may have thousands.
    waiting: Vec<(Time, usize, &'a Path)>,
    /// The open file whose packet was handed out last.
    current: Option<usize>,
    /// When the latest file began, and its number.
    newest: (Time, usize),
    boundary: FileBoundary,
    taken: Rc<Cell<u64>>,
    reported: Progress,
    progress: &'a mut dyn FnMut(Progress),
    key_log: KeyLog<'a>,
    summary: ReadSummary,
}

impl<'a> Merge<'a> {
    pub fn open(
        sources: &'a [PathBuf],
        progress: &'a mut dyn FnMut(Progress),
        key_log: KeyLog<'a>,
    ) -> Result<Self, Error> {
        let mut merge = Self {
            open: Vec::new(),
            waiting: Vec::new(),
            current: None,
            newest: Default::default(),
            boundary: FileBoundary::default(),
            taken: Rc::default(),
            reported: Progress { read: 0, total: sources.iter().map(|path| size(path)).sum() },
            progress,
            key_log,
            summary: ReadSummary::default(),
        };
        for (index, path) in sources.iter().enumerate() {
            if size(path).is_none() {
                let file = File::open(path, Duration::ZERO, merge.taken.clone(), merge.key_log)?;
                merge.admit(file);
                continue;
            }
            match File::open(path, Duration::ZERO, Rc::default(), &mut |_| {}) {
                Ok(file) => merge.waiting.push((file.time().unwrap_or_default(), index, path)),
                // The newest of a rotated set is empty until tcpdump first flushes it.
                Err(Error::Empty { name }) if sources.len() > 1 => {
                    merge.summary.flaws.push(Flaw {
                        file: name,
                        offset: 0,
                        kind: FlawKind::CutOff,
                    });
                }
                Err(error) => return Err(error),
            }
        }
        merge.waiting.sort_by_key(|&(time, index, _)| Reverse((time, index)));
        Ok(merge)
    }

    /// Takes the next packet, which gives a segment if it holds one. Times never decrease.
    #[inline]
    pub fn next_packet(&mut self) -> Next<'_> {
        let Some(next) = self.earliest() else { return Next::End };
        let (source, file) = &self.open[next];
        let Some(packet) = file.packet() else { return Next::End };
        let time = self.summary.count_packet(&packet);
        match Segment::decode(&packet, time, *source) {
            Ok(mut segment) => {
                self.summary.packets_cut += u64::from(segment.cut > 0 && !segment.placeholder);
                segment.boundary = std::mem::take(&mut self.boundary);
                Next::Segment(segment)
            }
            Err(why) => {
                self.summary.count_undecoded(why, &packet);
                Next::Other
            }
        }
    }

    /// Moves past the packet that was handed out last. True if a pipe has no next one yet.
    #[inline]
    pub fn pauses(&mut self) -> bool {
        self.current.is_some_and(|current| self.advance(current).is_pending())
    }

    fn advance(&mut self, current: usize) -> Poll<()> {
        let is_alone = self.open.len() == 1;
        let (source, file) = &mut self.open[current];
        ready!(file.advance(self.key_log));
        self.summary.set_back = self.summary.set_back.max(file.clock.shift);
        match file.time() {
            // Captures that were joined follow each other as files do, unless they overlap.
            Some(time) if file.begins_part() && time + JITTER < file.clock.latest() => {
                self.boundary.ended.add(*source)
            }
            Some(_) => self.boundary.is_rotation |= is_alone && file.begins_part(),
            None => {
                let (source, file) = self.open.remove(current);
                self.summary.close(file);
                self.note_end(source);
            }
        }
        self.current = None;
        Poll::Ready(())
    }

    pub fn into_summary(self) -> ReadSummary {
        self.summary
    }

    pub fn take_boundary(&mut self) -> FileBoundary {
        std::mem::take(&mut self.boundary)
    }

    fn note_end(&mut self, source: usize) {
        let now = self.summary.end();
        let (began, newest) = self.newest;
        let is_continued = (newest != source && now - began < ROTATION_OVERLAP)
            || self
                .waiting
                .last()
                .is_some_and(|&(start, ..)| start + self.summary.set_back - now < ROTATION_LULL);
        if self.open.is_empty() {
            self.boundary.is_rotation = true;
        } else if !is_continued {
            self.boundary.ended.add(source);
        }
    }

    /// Finds the file with the earliest packet.
    fn earliest(&mut self) -> Option<usize> {
        while self.pauses() {}
        if self.taken.get() != self.reported.read {
            self.reported.read = self.taken.get();
            (self.progress)(self.reported);
        }
        loop {
            let times = self.open.iter().map(|(_, file)| file.time());
            let earliest = times.zip(0..).min();
            let due = |&mut (start, ..): &mut (Time, usize, &Path)| {
                earliest.is_none_or(|(time, _)| Some(start + self.summary.set_back) < time)
            };
            let Some((.., path)) = self.waiting.pop_if(due) else {
                self.current = earliest.map(|(_, next)| next);
                return self.current;
            };
            match File::open(path, self.summary.set_back, self.taken.clone(), self.key_log) {
                Ok(file) => self.admit(file),
                Err(error) => self.summary.flaws.push(Flaw {
                    file: path.display().to_string(),
                    offset: 0,
                    kind: FlawKind::Unreadable(error.to_string()),
                }),
            }
        }
    }

    fn admit(&mut self, file: File) {
        let free = (0..).find(|number| self.open.iter().all(|(taken, _)| taken != number));
        match file.time() {
            Some(start) => {
                self.newest = (start, free.unwrap_or_default());
                self.open.push((self.newest.1, file));
            }
            None => self.summary.close(file),
        }
    }
}

/// The size of a regular file. Anything else can be read only once.
fn size(path: &Path) -> Option<u64> {
    let metadata = path.metadata().ok().filter(|_| path != Path::new("-"))?;
    metadata.is_file().then_some(metadata.len())
}
