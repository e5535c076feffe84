//! Which file a finding goes to. It is decided at once, because the diagnosis names the file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::analyzer::ConnectionId;
use crate::time::Time;

/// How long a file stays open after its first finding.
const AFTERMATH: Duration = Duration::from_secs(2);
/// In a storm, further findings share the newest file.
const MAX_OPEN: usize = 4;
const PREFIX: &str = "natsleuth-";
const SUFFIX: &str = ".pcapng";

pub struct Schedule {
    directory: PathBuf,
    open: Vec<Slot>,
    /// The time in the latest name. Each name takes a later one.
    named: Time,
}

struct Slot {
    file: PathBuf,
    client: Option<ConnectionId>,
    due: Time,
}

impl Schedule {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, open: Vec::new(), named: Time::default() }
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
