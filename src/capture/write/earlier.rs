//! Puts back what was at a capture's path, if the run that was to replace it never starts.

use std::fs;
use std::path::PathBuf;

use tempfile::TempPath;

use super::capture_file::CaptureOptions;
use crate::output_file::{directory_of, is_stream, resolved};

/// Make it before the capture. Unless it is discarded, dropping it undoes the capture's creation.
#[derive(Default)]
pub struct EarlierCapture {
    created: Option<PathBuf>,
    /// Where each file is, and where it was.
    set_aside: Vec<(TempPath, PathBuf)>,
}

impl EarlierCapture {
    pub fn set_aside(options: &CaptureOptions) -> Self {
        let mut earlier = Self::default();
        let first = options.path_of(1);
        if is_stream(&first) {
            return earlier;
        }
        let paths = match options.rotation {
            Some(_) => options.earlier_set().unwrap_or_default(),
            None => vec![resolved(&first)],
        };
        let is_writable =
            |path: &PathBuf| path.is_file() && fs::File::options().append(true).open(path).is_ok();
        // One that cannot be moved is replaced where it is.
        for path in paths.into_iter().filter(|path| options.overwrite && is_writable(path)) {
            let place = tempfile::Builder::new()
                .prefix("natsleuth-")
                .suffix(".earlier")
                .tempfile_in(directory_of(&path));
            if let Ok(place) = place.map(|file| file.into_temp_path())
                && fs::rename(&path, &place).is_ok()
            {
                earlier.set_aside.push((place, path));
            }
        }
        earlier.created = Some(resolved(&first)).filter(|path| !path.exists());
        earlier
    }

    /// The run has started, so its capture stays.
    pub fn discard(mut self) {
        self.created = None;
        self.set_aside.clear();
    }
}

impl Drop for EarlierCapture {
    fn drop(&mut self) {
        if let Some(created) = &self.created {
            fs::remove_file(created).ok();
        }
        for (place, path) in self.set_aside.drain(..) {
            if let Err(failed) = place.persist(&path) {
                let place = failed.path.keep().unwrap_or_default();
                tracing::warn!(
                    "cannot move {} back to {}: {}",
                    place.display(),
                    path.display(),
                    failed.error
                );
            }
        }
    }
}
