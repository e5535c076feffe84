//! Where one file ends and others go on.
//!
//! Time then passes for connections that are no longer in view, and must not read as their silence.

/// Some of the files that overlap in time, by their segments' `source`.
#[derive(Clone, Copy, Debug, Default)]
pub struct FileSet(u64);

impl FileSet {
    pub fn add(&mut self, source: usize) {
        self.0 |= 1 << source.min(63);
    }

    pub fn remove(&mut self, others: Self) {
        self.0 &= !others.0;
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// What became of the files since the previous segment.
#[derive(Clone, Copy, Debug, Default)]
pub struct FileBoundary {
    /// Those that ended with no file to take over.
    pub ended: FileSet,
    /// The only open file ended. Whether the next one continues it shows in the traffic.
    pub is_rotation: bool,
}
