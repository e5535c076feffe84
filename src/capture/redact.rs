//! Rewrites an existing capture without its secrets.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::event::{Event, Omission, What};
use super::scrub::{Privacy, Scrubber};
use super::write::{CaptureFile, CaptureOptions, CreateError, Filter, OWNER_ONLY};
use crate::analyzer::Record;
use crate::memory::Memory;
use crate::output_file::{self, Draft};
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
    output: PathBuf,
    /// What is written until it is whole, unless the output is a pipe or a device.
    draft: Option<Draft>,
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
            fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|it| output_file::id_of(&it))
        };
        match identity(output) {
            Some(file) if identity(input) == Some(file) => {
                return Err(RedactError::SameFile(output.to_owned()));
            }
            Some(_) if !overwrite => return Err(CreateError::Exists(output.to_owned()).into()),
            _ => {}
        }
        Ok(Self {
            output: output.to_owned(),
            draft: None,
            scrubber: Scrubber::new(privacy, &memory)?,
            memory,
            file: None,
            unparsed: 0,
        })
    }

    pub fn feed(&mut self, record: Record<'_>) {
        if self.file.is_none() {
            self.file = Some(self.create());
        }
        let Some(Ok(file)) = &mut self.file else { return };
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
    pub fn finish(mut self, end: Time) -> Result<u64, RedactError> {
        let mut file = self.file.take().unwrap_or_else(|| self.create())?;
        if file.finish(end) > 0 {
            let cause = match file.failure() {
                Some(CreateError::Unwritable { cause, .. }) => cause.to_string(),
                _ => "a part of it was lost".into(),
            };
            return Err(RedactError::Incomplete(format!(
                "cannot write {}: {cause}",
                self.output.display()
            )));
        }
        drop(file);
        self.draft.map_or(Ok(()), Draft::commit).map_err(CreateError::at(&self.output))?;
        Ok(self.unparsed)
    }

    fn create(&mut self) -> Result<CaptureFile, CreateError> {
        if !output_file::is_stream(&self.output) {
            self.draft =
                Some(Draft::new(&self.output, OWNER_ONLY).map_err(CreateError::at(&self.output))?);
        }
        let path = self.draft.as_ref().map_or(&*self.output, Draft::path).to_owned();
        let options =
            CaptureOptions { path, overwrite: true, rotation: None, filter: Filter::default() };
        CaptureFile::create(options, &self.memory)
    }
}
