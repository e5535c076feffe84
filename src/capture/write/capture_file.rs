//! `--capture`: everything that passes a filter, in one file or a rotating set.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use ahash::AHashMap;
use hashlink::LruCache;

use super::disk::{CreateError, Disk};
use super::filter::{Filter, Gate};
use super::packet_buffer::PacketBuffer;
use crate::analyzer::{ConnectionId, Opened};
use crate::capture::event::{Event, Omission, What};
use crate::capture::preamble::{Preamble, PreambleBudget};
use crate::memory::{Memory, limits};
use crate::output_file::directory_of;
use crate::time::Time;

/// How long packets wait for a diagnosis to be attached. Most come within the analyzer's 100 ms.
const COMMENT_WINDOW: Duration = Duration::from_millis(150);

const MAX_RECENTLY_FINISHED: usize = 4096;

#[derive(Clone, Debug)]
pub struct CaptureOptions {
    pub path: PathBuf,
    pub overwrite: bool,
    pub rotation: Option<Rotation>,
    pub filter: Filter,
}

#[derive(Clone, Copy, Debug)]
pub struct Rotation {
    pub size: u64,
    pub files: usize,
}

pub struct CaptureFile {
    gate: Gate,
    files: FileSeries,
}

/// The file or files behind the filter.
struct FileSeries {
    options: CaptureOptions,
    disk: Disk,
    /// The files that exist, the current one last.
    paths: VecDeque<PathBuf>,
    number: u64,
    has_traffic: bool,
    /// The next file could not be started.
    rotation_is_due: bool,
    packets: PacketBuffer,
    connections: AHashMap<ConnectionId, Connection>,
    preambles: PreambleBudget,
    /// A diagnosis can follow the end of its connection.
    finished: LruCache<ConnectionId, ()>,
    /// Why events are being dropped.
    failure: Option<CreateError>,
    dropped: u64,
}

struct Connection {
    opened: Opened,
    preamble: Preamble,
    /// The number of the last file that it was introduced to.
    introduced: Option<u64>,
    /// Some of its events were dropped since the last that was written.
    interrupted: bool,
}

impl CaptureFile {
    pub fn create(options: CaptureOptions, memory: &Memory) -> Result<Self, CreateError> {
        if options.rotation.is_some() {
            clear_earlier_set(&options)?;
        }
        let path = options.path_of(1);
        let files = FileSeries {
            disk: Disk::create(&path, options.overwrite)?,
            options,
            paths: [path].into(),
            number: 1,
            has_traffic: false,
            rotation_is_due: false,
            packets: PacketBuffer::default(),
            connections: AHashMap::new(),
            preambles: PreambleBudget::new(memory.lease(&limits::CAPTURE_PREAMBLES)),
            finished: LruCache::new(MAX_RECENTLY_FINISHED),
            failure: None,
            dropped: 0,
        };
        Ok(Self { gate: Gate::new(files.options.filter.clone()), files })
    }

    pub fn add(&mut self, event: Event) {
        self.gate.pass(event, &mut |event| self.files.add(&event));
    }

    pub fn comment(&mut self, time: Time, connection: Option<ConnectionId>, text: String) {
        let files = &mut self.files;
        let kept = |id| files.connections.contains_key(&id) || files.finished.contains_key(&id);
        if files.failure.is_none() && (self.gate.keeps_all() || connection.is_none_or(kept)) {
            files.packets.comment(time, connection, text);
        }
    }

    /// Writes what has waited long enough, and tries a failed disk again.
    pub fn flush(&mut self, now: Time) {
        self.files.flush(now - COMMENT_WINDOW);
    }

    /// Why events are being dropped, while they are.
    pub fn failure(&self) -> Option<&CreateError> {
        self.files.failure.as_ref()
    }

    /// About how many bytes were dropped while the disk was failing.
    pub fn dropped(&self) -> u64 {
        self.files.dropped
    }

    /// Writes the rest, and returns about how many bytes the disk never took.
    pub fn finish(&mut self, now: Time) -> u64 {
        let files = &mut self.files;
        files.packets.end(now);
        files.flush(Time::MAX);
        files.dropped + files.disk.unwritten() as u64
    }
}

impl FileSeries {
    fn add(&mut self, event: &Event) {
        let id = event.connection;
        if self.failure.is_none() && self.is_full(event) {
            self.failure = self.rotate().err();
        }
        if let What::Open(opened) = event.what {
            let introduced = self.failure.is_none().then_some(self.number);
            let preamble = Preamble::default();
            self.connections
                .insert(id, Connection { opened, preamble, introduced, interrupted: false });
        }
        if matches!(event.what, What::Aside(_)) && self.failure.is_none() {
            return self.append(event);
        }
        let Some(connection) = self.connections.get_mut(&id) else { return };
        if matches!(event.what, What::Finish) {
            self.preambles.release(&connection.preamble);
            self.connections.remove(&id);
            self.finished.insert(id, ());
            return self.packets.add(event);
        }
        let dropping = self.failure.is_some();
        if !dropping && connection.introduced.replace(self.number) != Some(self.number) {
            self.packets.repeat(
                event.time,
                &connection.opened,
                connection.preamble.events(|_| true),
            );
        }
        // Marked at both ends, so that a reader takes none of the time between for silence.
        if std::mem::replace(&mut connection.interrupted, dropping) != dropping {
            Event::both_left_out(event.time, id, Omission::DiskFailed)
                .iter()
                .for_each(|mark| self.packets.add(mark));
        }
        self.preambles.update(&mut connection.preamble, event);
        // A connection must not be left looking stalled or open, and these come to a few packets each.
        let settles =
            matches!(event.what, What::Closed { .. } | What::Window { blocked: false, .. });
        if dropping && !settles {
            self.dropped += event.weight() as u64;
            return;
        }
        self.append(event);
    }

    fn append(&mut self, event: &Event) {
        self.has_traffic = true;
        self.packets.add(event);
        if self.packets.should_be_written() {
            self.flush(Time::MAX);
        }
    }

    fn is_full(&self, next: &Event) -> bool {
        let size = self.disk.size() + (self.packets.size() + next.weight()) as u64;
        let writes = !matches!(next.what, What::Finish | What::Identified { .. });
        writes
            && self.has_traffic
            && self.options.rotation.is_some_and(|rotation| size > rotation.size)
    }

    fn flush(&mut self, until: Time) {
        self.failure = if self.rotation_is_due { self.rotate() } else { self.write(until) }.err();
    }

    fn write(&mut self, until: Time) -> Result<(), CreateError> {
        let failed = CreateError::at(self.paths.back().unwrap_or(&self.options.path));
        self.packets.write(until, &mut self.disk).map_err(failed)
    }

    fn rotate(&mut self) -> Result<(), CreateError> {
        self.rotation_is_due = true;
        self.write(Time::MAX)?;
        let keep = self.options.rotation.map_or(usize::MAX, |rotation| rotation.files);
        while self.paths.len() >= keep
            && let Some(oldest) = self.paths.pop_front()
        {
            // Someone may have moved it away, which is as good.
            fs::remove_file(oldest).ok();
        }
        let path = self.options.path_of(self.number + 1);
        self.disk = Disk::create(&path, self.options.overwrite)?;
        self.paths.push_back(path);
        self.number += 1;
        (self.has_traffic, self.rotation_is_due) = (false, false);
        Ok(())
    }
}

impl CaptureOptions {
    pub(super) fn path_of(&self, number: u64) -> PathBuf {
        if self.rotation.is_some() { numbered(&self.path, number) } else { self.path.clone() }
    }

    /// The files that an earlier run's rotating set has left.
    pub(super) fn earlier_set(&self) -> io::Result<Vec<PathBuf>> {
        let names =
            fs::read_dir(directory_of(&self.path))?.flatten().map(|entry| entry.file_name());
        let names = names.filter(|name| is_rotated_from(&self.path, name));
        Ok(names.map(|name| self.path.with_file_name(name)).collect())
    }
}

/// In a rotating set, `nats.pcapng` becomes `nats-00001.pcapng` and so on.
fn numbered(path: &Path, number: u64) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{number:05}"));
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}

/// Whether a rotating set at `path` has a file of this name.
pub fn is_rotated_from(path: &Path, name: &OsStr) -> bool {
    let text = name.to_string_lossy();
    let number = text.rsplit('-').next().and_then(|rest| rest.split('.').next()?.parse().ok());
    number.is_some_and(|number| numbered(path, number).file_name() == Some(name))
}

/// Files of an earlier run would be taken for part of this one.
fn clear_earlier_set(options: &CaptureOptions) -> Result<(), CreateError> {
    for path in options.earlier_set().map_err(CreateError::at(&options.path))? {
        if !options.overwrite {
            return Err(CreateError::Exists(path));
        }
        fs::remove_file(&path).map_err(CreateError::at(&path))?;
    }
    Ok(())
}
