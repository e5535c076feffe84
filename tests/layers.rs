//! Imports run one way: down the layers of a folder, and never in a circle.

#[path = "layers/imports.rs"]
mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use imports::Import;

/// The modules of one folder, lowest first. Each may use those of earlier layers, and no other.
type Layers<'a> = &'a [&'a [&'a str]];

/// By their folder in `src/`.
const LAYERS: &[(&str, Layers)] = &[
    (
        "",
        &[
            &["catalog", "memory", "output_file", "prose", "text_file", "time", "wire"],
            &["track"],
            &["rules"],
            &["analyzer"],
            &["capture", "lookup", "proxy", "report"],
            &["collect", "follow", "replay", "trace"],
            &["cli"],
        ],
    ),
    (
        "replay",
        &[
            &["script"],
            &["setup"],
            &["playback"],
            &["findings"],
            &["report", "trial"],
            &["minimize", "proof", "reproduction", "terminal"],
            &["inquiry"],
        ],
    ),
    (
        "track",
        &[
            &["base"],
            &["configs", "latency"],
            &["interest", "requests"],
            &["servers"],
            &["resources"],
            &["buckets", "sources", "deliveries", "health", "mqtt", "stan", "writes"],
            &["routing"],
            &["event"],
            &["account"],
            &["stories"],
            &["followers"],
            &["session"],
        ],
    ),
];

/// Folders that still have a circle.
const TANGLED: &[&str] = &[];

fn imports_of_src() -> Vec<Import> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    imports::of_crate(|file| fs::read_to_string(src.join(file)).ok())
}

/// The module directly under `folder` that holds `file`. `None` for the folder's own root file.
fn module_in<'a>(folder: &str, file: &'a Path) -> Option<&'a str> {
    let first = Path::new(file.strip_prefix(folder).ok()?.iter().next()?);
    first.file_stem()?.to_str().filter(|name| !["lib", "mod"].contains(name))
}

/// The imports that go up the `layers` of `folder`, or sideways.
fn against_the_order(imports: &[Import], folder: &str, layers: Layers) -> BTreeSet<String> {
    let layer_of = |module| {
        let layer = layers.iter().position(|layer| layer.contains(&module));
        layer.unwrap_or_else(|| panic!("{module} has no place in the layers of src/{folder}"))
    };
    let mut faults = BTreeSet::new();
    for Import { from, to, through, .. } in imports {
        let Some(user) = module_in(folder, from) else { continue };
        for used in [to, through].into_iter().filter_map(|file| module_in(folder, file)) {
            if used != user && layer_of(used) >= layer_of(user) {
                faults.insert(format!("{} uses {used}", from.display()));
            }
        }
    }
    faults
}

/// The imports that lie on a circle.
fn circular(imports: &[Import]) -> BTreeSet<String> {
    let mut uses = BTreeMap::<&Path, BTreeSet<&Path>>::new();
    for import in imports.iter().filter(|it| !it.is_reexport && it.from != it.to) {
        uses.entry(&import.from).or_default().insert(&import.to);
    }
    let leads_to = |start, goal| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(file) = next.pop() {
            next.extend(
                uses.get(file).into_iter().flatten().copied().filter(|it| seen.insert(*it)),
            );
        }
        seen.contains(goal)
    };
    let all = uses.iter().flat_map(|(from, used)| used.iter().map(move |to| (*from, *to)));
    all.filter(|&(from, to)| leads_to(to, from))
        .map(|(from, to)| format!("{} -> {}", from.display(), to.display()))
        .collect()
}

#[test]
fn no_module_uses_a_later_layer_or_a_peer() {
    let imports = imports_of_src();
    for (folder, layers) in LAYERS {
        let faults = against_the_order(&imports, folder, layers);
        assert!(faults.is_empty(), "see docs/architecture.md for the order: {faults:#?}");
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut faults = circular(&imports_of_src());
    faults.retain(|fault| !TANGLED.iter().any(|folder| fault.starts_with(folder)));
    assert!(faults.is_empty(), "move what both need to a file of its own: {faults:#?}");
}

/// A crate in which `low/inner.rs` holds `code`, `low/outer.rs` uses it, and `high.rs` uses that.
fn crate_with(code: &str) -> Vec<Import> {
    let files = [
        ("lib.rs", "mod high; mod low; mod peer;"),
        ("high.rs", "pub use crate::low::outer; pub fn run() { outer() }"),
        ("peer.rs", "pub struct Peer;"),
        ("low/mod.rs", "mod inner; mod outer; pub use self::{inner::Inner, outer::outer};"),
        ("low/outer.rs", "use super::Inner; pub fn outer(_: Inner) {}"),
        ("low/inner.rs", code),
    ];
    let read = |path: &Path| files.iter().find(|(name, _)| path == Path::new(name));
    imports::of_crate(|path| read(path).map(|(_, text)| (*text).into()))
}

#[test]
fn a_circle_is_noticed_however_it_is_written() {
    for code in [
        "use super::outer::outer;",
        "use crate::low::{outer as renamed};",
        "use super::outer::*;",
        "use crate::low::{self}; fn f() { low::outer() }",
        "fn f() { assert!(super::super::low::outer()) }",
    ] {
        let expected = ["low/inner.rs -> low/outer.rs", "low/outer.rs -> low/inner.rs"];
        assert_eq!(Vec::from_iter(circular(&crate_with(code))), expected, "{code}");
    }
    for code in ["use anyhow::{anyhow, bail};", "#[cfg(test)] mod tests { use crate::low::outer; }"]
    {
        assert!(circular(&crate_with(code)).is_empty(), "{code}");
    }
}

#[test]
fn a_later_layer_or_a_peer_is_noticed_in_any_folder() {
    let faults =
        |code, folder, layers| Vec::from_iter(against_the_order(&crate_with(code), folder, layers));
    let top: Layers = &[&["low", "peer"], &["high"]];
    assert_eq!(faults("", "", top), [""; 0]);
    assert_eq!(faults("use crate::high::run;", "", top), ["low/inner.rs uses high"]);
    assert_eq!(faults("use crate::high::outer;", "", top), ["low/inner.rs uses high"]);
    assert_eq!(faults("pub use crate::peer::Peer;", "", top), ["low/inner.rs uses peer"]);
    assert_eq!(faults("", "low", &[&["inner"], &["outer"]]), [""; 0]);
    assert_eq!(faults("", "low", &[&["outer"], &["inner"]]), ["low/outer.rs uses inner"]);
}
