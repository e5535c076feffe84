//! A file that a command writes at its end, such as a summary or a report.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::output_file::{self, Draft};

/// Before the umask.
const MODE: u32 = 0o666;

/// It is tried at the start, so that a wrong path does not cost a whole run, but nothing
/// at that path changes until the result is whole.
pub struct ResultFile {
    /// A pipe, a device or standard output, which is written as it is.
    stream: Option<File>,
    path: PathBuf,
}

impl ResultFile {
    pub fn open(flag: &str, path: &Path) -> anyhow::Result<Self> {
        // `--html *.pcap` makes the first capture the output.
        ensure!(!is_capture(path), "{flag} would overwrite the capture {}", path.display());
        let stream = match output_file::standard_stream(path) {
            Some(stream) => Ok(Some(stream)),
            None if output_file::is_stream(path) => {
                File::options().append(true).open(path).map(Some)
            }
            None => Draft::new(path, MODE).map(|_| None),
        };
        let stream = stream.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { stream, path: path.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&mut self, content: &str) -> anyhow::Result<()> {
        self.write_pieces([content])
    }

    /// For a result that is too large to be held whole.
    pub fn write_pieces(
        &mut self,
        pieces: impl IntoIterator<Item: AsRef<str>>,
    ) -> anyhow::Result<()> {
        let mut pieces = pieces.into_iter();
        let written = match &mut self.stream {
            Some(stream) => pieces.try_for_each(|it| stream.write_all(it.as_ref().as_bytes())),
            None => draft_at(&self.path).and_then(|mut draft| {
                draft.inherit_permissions()?;
                pieces.try_for_each(|it| draft.write_all(it.as_ref().as_bytes()))?;
                draft.commit()
            }),
        };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// The folder was there at the start, but a command such as `mvn clean test` removes it.
fn draft_at(path: &Path) -> std::io::Result<Draft> {
    std::fs::create_dir_all(output_file::directory_of(&output_file::resolved(path)))?;
    Draft::new(path, MODE)
}

/// Whether the file starts like pcap in either byte order, pcapng, or gzip.
pub fn is_capture(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && matches!(
            magic,
            [0xa1, 0xb2, ..] | [.., 0xb2, 0xa1] | [0x0a, 0x0d, 0x0d, 0x0a] | [0x1f, 0x8b, ..]
        )
}
