//! `--flight-recorder`: recent traffic in memory, and a small file around each finding.

mod incident;
mod ring;
mod schedule;
#[cfg(test)]
mod tests;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use ahash::AHashMap;

use self::incident::Incident;
use self::ring::Ring;
pub use self::schedule::Schedule;
use self::schedule::{MAX_OPEN, is_dump, is_ours};
use super::annotation::Annotation;
use super::event::Event;
use super::write::{CreateError, Disk};
use crate::time::Time;

#[derive(Clone, Debug)]
pub struct FlightOptions {
    pub directory: PathBuf,
    pub ring_size: usize,
    /// For an incident. A dump is as large as the ring.
    pub file_size: usize,
    pub files: usize,
}

impl FlightOptions {
    /// The most that a recorder holds: its ring, and each incident that is open.
    pub fn weight(ring_size: usize, file_size: usize) -> usize {
        ring_size.saturating_add(file_size.saturating_mul(MAX_OPEN))
    }
}

pub struct FlightRecorder {
    options: FlightOptions,
    ring: Ring,
    /// As many as the [`Schedule`] allows.
    incidents: AHashMap<PathBuf, Incident>,
}

impl FlightRecorder {
    pub fn new(options: FlightOptions) -> Result<Self, CreateError> {
        let directory = &options.directory;
        (DirBuilder::new().recursive(true).mode(0o700).create(directory))
            .map_err(CreateError::at(directory))?;
        // Better to learn now than in an incident that the directory takes no files.
        let probe = directory.join(format!("natsleuth-{}.part", std::process::id()));
        Disk::create(&probe, true)?;
        fs::remove_file(probe).map_err(CreateError::at(directory))?;
        Ok(Self { ring: Ring::new(options.ring_size), options, incidents: AHashMap::new() })
    }

    pub fn add(&mut self, event: Event) {
        self.incidents.values_mut().for_each(|incident| incident.follow(&event));
        self.ring.add(event);
    }

    /// `grounds` are the annotation's, masked.
    pub fn annotate(&mut self, file: PathBuf, annotation: Annotation, grounds: Vec<Event>) {
        let incident =
            self.incidents.entry(file).or_insert_with(|| Incident::new(self.options.file_size));
        grounds.into_iter().for_each(|event| incident.rest_on(event));
        incident.annotate(annotation, &self.ring);
    }

    pub fn close(&mut self, file: &Path, now: Time) {
        if let Some(incident) = self.incidents.remove(file) {
            self.write(file, incident, now);
        }
    }

    pub fn dump(&mut self, file: &Path, now: Time) {
        self.write(file, Incident::of_everything(&self.ring), now);
    }

    fn write(&mut self, file: &Path, incident: Incident, now: Time) {
        self.make_room(file);
        // Written under another name first, so that whoever sees the file sees all of it.
        let partial = file.with_added_extension("part");
        let written = Disk::create(&partial, true).and_then(|mut disk| {
            incident
                .write(now, &mut disk)
                .and_then(|()| fs::rename(&partial, file))
                .map_err(CreateError::at(file))
        });
        match written {
            Ok(()) => tracing::info!("the flight recorder wrote {}", file.display()),
            Err(error) => {
                fs::remove_file(partial).ok();
                tracing::warn!("the flight recorder lost a file: {error}");
            }
        }
        if let evicted @ 1.. = std::mem::take(&mut self.ring.evicted) {
            tracing::warn!(
                "the flight recorder had no room for {evicted} connections; raise --flight-ring-size"
            );
        }
    }

    /// Deletes the oldest recordings, also those of earlier runs. Their names sort by time.
    ///
    /// Dumps or incidents go, whichever there are more of, so that neither pushes out all of the other.
    fn make_room(&self, new: &Path) {
        let entries = fs::read_dir(&self.options.directory).into_iter().flatten().flatten();
        let mut ours: Vec<_> =
            entries.map(|entry| entry.path()).filter(|path| is_ours(path)).collect();
        ours.sort_by(|one, other| other.cmp(one));
        let (mut alike, mut others): (Vec<_>, Vec<_>) =
            ours.iter().partition(|old| is_dump(old) == is_dump(new));
        while alike.len() + others.len() >= self.options.files
            && let Some(old) = if alike.len() >= others.len() { alike.pop() } else { others.pop() }
        {
            if let Err(error) = fs::remove_file(old) {
                tracing::warn!("the flight recorder cannot delete {}: {error}", old.display());
            }
        }
    }
}
