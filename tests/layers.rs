//! Imports between the top-level modules run one way.

mod support;

use std::fs;
use std::path::{Path, PathBuf};

use support::{files_in, project_file};

/// A module may use those of earlier layers, and no other.
const LAYERS: [&[&str]; 7] = [
    &["catalog", "prose", "text_file", "time", "wire"],
    &["track"],
    &["rules"],
    &["analyzer"],
    &["capture", "lookup", "proxy", "report"],
    &["trace"],
    &["cli"],
];

fn layer_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

/// Unit tests are left out, since they may drive the layers above them.
fn sources(path: PathBuf) -> Vec<PathBuf> {
    match stem(&path) {
        "tests" | "hostile" => Vec::new(),
        _ if path.is_dir() => files_in(&path).into_iter().flat_map(sources).collect(),
        _ => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some(path)),
    }
}

/// The top-level modules that `code`, which is `depth` modules below the root, names against the order.
fn forbidden<'a>(module: &str, depth: usize, code: &'a str) -> Vec<&'a str> {
    let own = layer_of(module).unwrap_or_else(|| panic!("{module} has no place in LAYERS"));
    let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let roots = ["crate::".to_owned(), "super::".repeat(depth)];
    let paths = roots.iter().flat_map(|root| code.split(root.as_str()).skip(1));
    let named = paths.map(|path| path.split([':', ';', ' ', ',']).next().unwrap());
    named.filter(|&used| used != module && layer_of(used).is_none_or(|it| it >= own)).collect()
}

#[test]
fn no_module_uses_a_later_layer_or_a_peer() {
    let src = project_file("src");
    let mut faults = Vec::new();
    for top in files_in(&src).iter().filter(|top| !["lib", "main"].contains(&stem(top))) {
        for file in sources(top.clone()) {
            let name = file.strip_prefix(&src).unwrap();
            let depth = name.iter().count() - usize::from(stem(name) == "mod");
            for used in forbidden(stem(top), depth, &fs::read_to_string(&file).unwrap()) {
                faults.push(format!("{} uses {used}", name.display()));
            }
        }
    }
    assert!(faults.is_empty(), "see docs/architecture.md for the order: {faults:#?}");
}

#[test]
fn each_way_to_name_a_module_is_noticed() {
    let code = "use crate::wire::Side; use crate::report::text; use super::super::cli; \
                use crate::{time}; use super::queue; crate::capture::read()";
    assert_eq!(forbidden("capture", 2, code), ["report", "{time}", "cli"]);
}
