//! Rewrites an existing capture without its secrets.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::event::{Event, Omission, What};
use super::scrub::{Privacy, Scrubber};
use super::write::{CaptureFile, CaptureOptions, CreateError, Filter};
use crate::analyzer::Record;
use crate::memory::Memory;
use crate::time::Time;

#[derive(Debug, thiserror::Error)]
pub enum RedactError {
    #[error(transparent)]
    Create(#[from] CreateError),
    #[error("{} is also the input; write to another file", .0.display())]
    SameFile(PathBuf),
    #[error("{0}")]
    Incomplete(String),
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Only TCP streams are carried over, in new packets, so nothing else in the input can leak.
pub struct Redaction {
    options: CaptureOptions,
    scrubber: Scrubber,
    memory: Memory,
    /// Created with the first record, so that an input that is no capture costs nobody a file.
    file: Option<Result<CaptureFile, CreateError>>,
    unparsed: u64,
}

impl Redaction {
    pub fn new(
        input: &Path,
        output: &Path,
        overwrite: bool,
        privacy: Privacy,
    ) -> Result<Self, RedactError> {
        Self::within(Memory::default(), input, output, overwrite, privacy)
    }

    pub fn within(
        memory: Memory,
        input: &Path,
        output: &Path,
        overwrite: bool,
        privacy: Privacy,
    ) -> Result<Self, RedactError> {
        let identity = |path| {
            fs::metadata(path)
                .ok()
                .filter(fs::Metadata::is_file)
                .map(|file| (file.dev(), file.ino()))
        };
        match identity(output) {
            Some(file) if identity(input) == Some(file) => {
                return Err(RedactError::SameFile(output.to_owned()));
            }
            Some(_) if !overwrite => return Err(CreateError::Exists(output.to_owned()).into()),
            _ => {}
        }
        let options = CaptureOptions {
            path: output.to_owned(),
            overwrite,
            rotation: None,
            filter: Filter::default(),
        };
        Ok(Self {
            options,
            scrubber: Scrubber::new(privacy, &memory)?,
            memory,
            file: None,
            unparsed: 0,
        })
    }

    pub fn feed(&mut self, record: Record<'_>) {
        let Ok(file) = self
            .file
            .get_or_insert_with(|| CaptureFile::create(self.options.clone(), &self.memory))
        else {
            return;
        };
        self.scrubber.feed(record, &mut |event: Event| {
            self.unparsed +=
                u64::from(matches!(event.what, What::LeftOut { why: Omission::Unparsed, .. }));
            file.add(event);
        });
    }

    /// What the copy lacks for want of memory, in sentences.
    pub fn losses(&self) -> impl Iterator<Item = String> {
        self.scrubber.losses()
    }

    /// Returns in how many places bytes were left out because they could not be parsed.
    pub fn finish(self, end: Time) -> Result<u64, RedactError> {
        let mut file =
            self.file.unwrap_or_else(|| CaptureFile::create(self.options.clone(), &self.memory))?;
        if file.finish(end) == 0 {
            return Ok(self.unparsed);
        }
        let cause = file.failure().map(CreateError::to_string);
        Err(RedactError::Incomplete(
            cause.unwrap_or_else(|| format!("{} is incomplete", self.options.path.display())),
        ))
    }
}
