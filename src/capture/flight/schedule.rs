//! Which file a finding goes to. It is decided at once, because the diagnosis names the file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::analyzer::ConnectionId;
use crate::time::Time;

/// How long a file stays open after its first finding.
const AFTERMATH: Duration = Duration::from_secs(2);
/// In a storm, further findings share the newest file.
pub const MAX_OPEN: usize = 4;
/// How long the disk is left to incidents after a dump. Requests in that time share the next dump.
const DUMP_PAUSE: Duration = Duration::from_secs(5);
const DUMP: &str = "dump";
const PREFIX: &str = "natsleuth-";
const SUFFIX: &str = ".pcapng";

pub struct Schedule {
    directory: PathBuf,
    open: Vec<Slot>,
    /// The time in the latest name. Each name takes a later one.
    named: Time,
    is_dump_requested: bool,
    next_dump: Time,
}

struct Slot {
    file: PathBuf,
    client: Option<ConnectionId>,
    due: Time,
}

impl Schedule {
    pub fn new(directory: PathBuf) -> Self {
        Self {
            directory,
            open: Vec::new(),
            named: Time::default(),
            is_dump_requested: false,
            next_dump: Time::default(),
        }
    }

    pub fn assign(&mut self, now: Time, client: Option<ConnectionId>, rule: &str) -> PathBuf {
        let shared =
            self.open.iter().find(|slot| slot.client == client).or(self.open.get(MAX_OPEN - 1));
        if let Some(slot) = shared {
            return slot.file.clone();
        }
        let file = self.name(now, rule);
        self.open.push(Slot { file: file.clone(), client, due: now + AFTERMATH });
        file
    }

    pub fn take_due(&mut self, now: Time) -> Vec<PathBuf> {
        self.open.extract_if(.., |slot| slot.due <= now).map(|slot| slot.file).collect()
    }

    pub fn request_dump(&mut self) {
        self.is_dump_requested = true;
    }

    /// The file for the dump that was requested, if one may be written by `until`.
    pub fn take_dump(&mut self, now: Time, until: Time) -> Option<PathBuf> {
        let is_due = self.next_dump <= until && std::mem::take(&mut self.is_dump_requested);
        is_due.then(|| self.name(now, DUMP))
    }

    pub fn dump_written(&mut self, now: Time) {
        self.next_dump = now + DUMP_PAUSE;
    }

    /// As in `natsleuth-20260105T100000.123456Z-wrong-last-sequence.pcapng`.
    pub fn name(&mut self, now: Time, label: &str) -> PathBuf {
        self.named = now.max(self.named + Duration::from_micros(1));
        let stamp = self.named.to_string().replace(['-', ':'], "");
        self.directory.join(format!("{PREFIX}{stamp}-{label}{SUFFIX}"))
    }
}

/// Whether a [`Schedule`] made up this name. No other file is ever deleted.
pub fn is_ours(path: &Path) -> bool {
    let middle =
        path.file_name().and_then(|name| name.to_str()?.strip_prefix(PREFIX)?.strip_suffix(SUFFIX));
    middle
        .and_then(|middle| middle.split_once('-'))
        .is_some_and(|(stamp, _)| stamp.parse::<jiff::Timestamp>().is_ok())
}

pub fn is_dump(path: &Path) -> bool {
    path.to_string_lossy().ends_with(&format!("-{DUMP}{SUFFIX}"))
}
