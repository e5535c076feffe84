//! Starts a target's corpus from the recordings, just before libFuzzer reads it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use natsleuth::internals::{Input, Record, Step, read_capture};

use crate::script;

pub(crate) fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn plant(target: &str, seeds: impl IntoIterator<Item = Vec<u8>>) {
    let corpus = folder(&format!("corpus/{target}"));
    for (number, seed) in seeds.into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}

fn recordings() -> impl Iterator<Item = PathBuf> {
    script::recordings(&folder("../proto-fixtures")).into_iter()
}

/// The recordings, and the files with tunnels, NAT and odd options.
pub fn files() -> impl Iterator<Item = Vec<u8>> {
    let forms = fs::read_dir(folder("../proto-fixtures/forms")).unwrap();
    recordings().chain(forms.map(|entry| entry.unwrap().path())).map(|file| fs::read(file).unwrap())
}

pub fn scripts() -> impl Iterator<Item = Vec<u8>> {
    recordings().map(|file| script::transcribe(&file))
}

/// Each subject and each payload, once.
pub fn parts() -> impl Iterator<Item = Vec<u8>> {
    let mut parts = std::collections::BTreeSet::new();
    for script in scripts() {
        for data in script::lines(&script).filter_map(|line| line.get(3..)) {
            let mut halves = data.splitn(2, |byte| *byte == b'\n');
            let words = halves.next().unwrap_or_default().split(|byte| *byte == b' ');
            parts.extend(words.chain(halves).map(<[u8]>::to_vec));
        }
    }
    parts.into_iter()
}

/// All that each side of each connection sent.
pub fn streams() -> impl Iterator<Item = Vec<u8>> {
    recordings().flat_map(|file| {
        let mut streams = BTreeMap::<_, Vec<u8>>::new();
        let each = |record: Record<'_>| {
            if let Step::Input(Input::Bytes { from, bytes }) = record.step {
                streams.entry((record.connection, from as u8)).or_default().extend(bytes);
            }
        };
        read_capture(&[file], |_| {}, each).unwrap();
        streams.into_values()
    })
}
