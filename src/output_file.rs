//! Replaces a file that a user names only once its successor is whole.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// As many symbolic links as Linux follows.
const MOST_LINKS: usize = 40;

/// A device and an inode, which all names of a file share.
pub type FileId = (u64, u64);

pub fn id_of(file: &Metadata) -> FileId {
    (file.dev(), file.ino())
}

/// Where the symbolic links of its last part lead, even if nothing is there yet.
pub fn resolved(path: &Path) -> PathBuf {
    links(path).last().unwrap_or_else(|| path.into())
}

fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let next = |path: &PathBuf| Some(directory_of(path).join(fs::read_link(path).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MOST_LINKS)
}

pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Standard output or standard error, if that is what `path` names, by whatever name.
pub fn standard_stream(path: &Path) -> Option<File> {
    let id = id_of(&fs::metadata(path).ok()?);
    let streams =
        [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    streams
        .into_iter()
        .flatten()
        .map(File::from)
        .find(|it| it.metadata().is_ok_and(|it| id_of(&it) == id))
}

/// A pipe, a device or a file that is open already can be written to, but not replaced.
pub fn is_stream(path: &Path) -> bool {
    let is_descriptor = |link: PathBuf| link.starts_with("/dev/fd") || link.starts_with("/proc");
    fs::metadata(path).is_ok_and(|found| !found.is_file())
        || links(path).any(is_descriptor)
        || standard_stream(path).is_some()
}

/// The successor of a file, beside it. Unless it is committed, it is deleted.
pub struct Draft {
    file: NamedTempFile,
    target: PathBuf,
}

impl Draft {
    /// `mode` is as for `open`, so the umask applies.
    pub fn new(path: &Path, mode: u32) -> io::Result<Self> {
        let target = resolved(path);
        if target.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        // A rename would pass over a file's being read-only.
        let older = match File::options().append(true).open(&target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            older => Some(older?),
        };
        let create =
            |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
        let mut builder = tempfile::Builder::new();
        builder.prefix("natsleuth-").suffix(".partial");
        let file = match builder.make_in(directory_of(&target), create) {
            // The file may be writable though its directory is not. Then it is copied over.
            Err(error) if older.is_some() && is_forbidden(&error) => builder.tempfile()?,
            file => file?,
        };
        Ok(Self { file, target })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.as_file_mut().write_all(bytes)
    }

    /// Gives it the mode of the file that it replaces and, where that is allowed, the owner.
    pub fn inherit_permissions(&self) -> io::Result<()> {
        let Ok(older) = fs::metadata(&self.target) else { return Ok(()) };
        fchown(self.file.as_file(), Some(older.uid()), Some(older.gid())).ok();
        self.file.as_file().set_permissions(Permissions::from_mode(older.mode() & 0o777))
    }

    pub fn commit(self) -> io::Result<()> {
        let Err(failed) = self.file.persist(&self.target) else { return Ok(()) };
        // A file that is mounted into a container by itself cannot be renamed over.
        let is_fixed = matches!(
            failed.error.kind(),
            io::ErrorKind::ResourceBusy | io::ErrorKind::CrossesDevices
        );
        if !is_fixed && !is_forbidden(&failed.error) {
            return Err(failed.error);
        }
        let (mut draft, mut target) = (failed.file.reopen()?, File::create(&self.target)?);
        // Only its owner may, and it is written all the same.
        target.set_permissions(draft.metadata()?.permissions()).ok();
        io::copy(&mut draft, &mut target).map(drop)
    }
}

fn is_forbidden(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem)
}
