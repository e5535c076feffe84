//! Refuses a command line on which an output would replace an input, or another output.
//!
//! Every argument that is a path is an input unless it is listed here, so a new flag is protected.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::bail;
use clap::{Arg, ArgMatches, Command};

use crate::capture::is_rotated_from;
use crate::lookup::Target;
use crate::output_file::{FileId, directory_of, id_of, resolved, standard_stream};

/// These are appended to standard output or standard error, if that is what they name.
const REPORTS: [&str; 3] = ["html", "summary_json", "junit"];
const CAPTURES: [&str; 3] = ["capture", "output", "minimize"];

struct NamedFile {
    id: String,
    /// As the user knows the argument.
    argument: String,
    path: PathBuf,
}

#[derive(PartialEq)]
enum Place {
    File(FileId),
    /// A name in a directory, with no file yet.
    Free(FileId, OsString),
}

pub fn check(cli: &Command, matches: &ArgMatches) -> anyhow::Result<()> {
    let Some((name, matches)) = matches.subcommand() else { return Ok(()) };
    let arguments = cli.find_subcommand(name).into_iter().flat_map(Command::get_arguments);
    let files = Vec::from_iter(arguments.flat_map(|argument| files_of(argument, matches)));
    let updates_baseline = matches!(matches.try_get_one("update_baseline"), Ok(Some(true)));
    let rotates = matches!(matches.try_get_one::<usize>("capture_file_size"), Ok(Some(_)));
    let is_output = |file: &NamedFile| {
        file.is_report()
            || CAPTURES.contains(&&*file.id)
            || updates_baseline && file.id == "baseline"
    };
    for output in files.iter().filter(|file| is_output(file)) {
        let Some(place) = place_of(&output.path) else { continue };
        for other in files.iter().filter(|other| other.id != output.id) {
            let are_appended =
                output.is_report() && other.is_report() && standard_stream(&output.path).is_some();
            let role = if is_output(other) { "output" } else { "input" };
            let (argument, path) = (&output.argument, output.path.display());
            // An input's path is not quoted, since a secret may have been given in its place.
            if rotates && output.id == "capture" && is_in_rotation(&other.path, &output.path) {
                bail!(
                    "{argument} would overwrite the {role} {}, which is named like a numbered file of {path}",
                    other.argument
                );
            }
            if !are_appended && place_of(&other.path).as_ref() == Some(&place) {
                bail!(
                    "{argument} would overwrite {path}, which is also the {role} {}; write to another file",
                    other.argument
                );
            }
        }
    }
    Ok(())
}

impl NamedFile {
    fn is_report(&self) -> bool {
        REPORTS.contains(&&*self.id)
    }
}

fn files_of(argument: &Arg, matches: &ArgMatches) -> Vec<NamedFile> {
    let id = argument.get_id().as_str();
    let values = matches.get_raw(id).into_iter().flatten();
    let paths: Vec<PathBuf> = match id {
        "command" => {
            values.take(1).map(PathBuf::from).filter(|it| it.components().count() > 1).collect()
        }
        _ if id.ends_with("_context") => {
            values.filter_map(|it| it.to_str()).flat_map(Target::files_of_context).collect()
        }
        _ if matches.try_get_many::<PathBuf>(id).is_err() => Vec::new(),
        "files" | "input" => {
            values.map(|it| if it == "-" { "/dev/stdin".into() } else { it.into() }).collect()
        }
        _ => values.map(PathBuf::from).collect(),
    };
    let name = match (argument.get_long(), argument.get_value_names()) {
        (Some(long), _) => format!("--{long}"),
        (None, Some([name, ..])) => name.to_string(),
        _ => id.to_uppercase(),
    };
    paths
        .into_iter()
        .map(|path| NamedFile { id: id.into(), argument: name.clone(), path })
        .collect()
}

/// `None` for a pipe or a device, which has no content to lose.
fn place_of(path: &Path) -> Option<Place> {
    if let Ok(found) = fs::metadata(path) {
        return found.is_file().then(|| Place::File(id_of(&found)));
    }
    let path = resolved(path);
    Some(Place::Free(id_of(&fs::metadata(directory_of(&path)).ok()?), path.file_name()?.into()))
}

fn is_in_rotation(path: &Path, capture: &Path) -> bool {
    let directory = |path| fs::metadata(directory_of(path)).ok().map(|found| id_of(&found));
    let target = resolved(path);
    [path, &target].into_iter().any(|path| {
        directory(path) == directory(capture)
            && path.file_name().is_some_and(|name| is_rotated_from(capture, name))
    })
}
