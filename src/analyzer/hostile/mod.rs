//! Traffic that no server or client would send. The fuzz targets share `check`, `mutate` and `script`.

mod check;
mod loads;
mod memory;
mod mutate;
mod script;
mod storms;

use std::collections::BTreeSet;
use std::path::Path;

use self::check::check;
use crate::internals::*;

fn recorded_scripts() -> impl Iterator<Item = (String, Vec<u8>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("proto-fixtures");
    let recordings = script::recordings(&folder).into_iter();
    recordings.map(|file| (file.display().to_string(), script::transcribe(&file)))
}

#[test]
fn mutated_recordings_reach_most_rules_and_break_none() {
    const MUTANTS: u64 = 24;
    let mut reached = BTreeSet::new();
    for (name, script) in recorded_scripts() {
        for seed in 0..MUTANTS {
            let mut rng = fastrand::Rng::with_seed(seed + MUTANTS * script.len() as u64);
            let mutant = mutate::mutate(&script, &mut rng);
            let found = std::panic::catch_unwind(|| check(&mutant));
            let found = found.unwrap_or_else(|_| panic!("mutant {seed} of {name}"));
            reached.extend(found.iter().filter_map(|id| Some(id.split_once('/')?.0.to_owned())));
        }
    }
    assert!(reached.len() > crate::rules::all().count() * 3 / 4, "only {reached:?}");
}
