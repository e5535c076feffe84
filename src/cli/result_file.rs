//! A file that a command writes at its end, such as a summary or a report.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

/// It is opened at the start, so that a wrong path does not cost a whole run, and
/// keeps what it holds until the result is ready.
pub struct ResultFile {
    file: File,
    path: PathBuf,
}

impl ResultFile {
    pub fn open(flag: &str, path: &Path) -> anyhow::Result<Self> {
        // `--html *.pcap` makes the first capture the output.
        ensure!(!is_capture(path), "{flag} would overwrite the capture {}", path.display());
        let file = File::options().create(true).append(true).open(path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { file, path: path.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&mut self, content: &str) -> anyhow::Result<()> {
        // A pipe or a terminal cannot be emptied, and need not be.
        let emptied = if self.path.is_file() { self.file.set_len(0) } else { Ok(()) };
        emptied
            .and_then(|()| self.file.write_all(content.as_bytes()))
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Whether the file starts like pcap in either byte order, pcapng, or gzip.
fn is_capture(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && matches!(
            magic,
            [0xa1, 0xb2, ..] | [.., 0xb2, 0xa1] | [0x0a, 0x0d, 0x0d, 0x0a] | [0x1f, 0x8b, ..]
        )
}
