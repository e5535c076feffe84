//! The file of `--baseline`: the findings that are known, one on each line.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use clap::ValueEnum;

use crate::analyzer::Severity;
use crate::report::inventory::{Identity, Inventory, first_word};
use crate::report::text::{safe, shorten};
use crate::text_file;

const FORMAT: &str = "natsleuth-baseline";
const VERSION: u32 = 1;
const EXPLANATION: &str =
    "# Known findings, which do not fail a run. Written by --update-baseline.";
pub const MOST_MEBIBYTES: u64 = 16;
const CONFLICT_MARKS: [&str; 4] = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];

#[derive(Debug, Default)]
pub struct Baseline {
    pub entries: BTreeMap<Identity, Entry>,
    /// The comments before the version, and those after the last entry.
    opening: String,
    closing: String,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub severity: Severity,
    /// The comment lines above it.
    comments: String,
}

impl Baseline {
    /// For an update, a file that is missing or empty has no entries.
    pub fn load(path: &Path, is_for_update: bool) -> anyhow::Result<Self> {
        let text = match text_file::read_up_to(path, MOST_MEBIBYTES) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && is_for_update => String::new(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                bail!("the baseline {} does not exist; --update-baseline writes it", path.display())
            }
            text => text.with_context(|| format!("cannot read the baseline {}", path.display()))?,
        };
        if is_for_update && text.trim().is_empty() {
            return Ok(Self { opening: format!("{EXPLANATION}\n"), ..Self::default() });
        }
        Self::parse(&text).map_err(|why| anyhow!("the baseline {}, {}", path.display(), safe(&why)))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines = || (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
        if let Some((number, _)) =
            lines().find(|(_, line)| CONFLICT_MARKS.iter().any(|it| line.starts_with(it)))
        {
            return Err(format!(
                "line {number}: a merge conflict is unresolved; keep both sides and delete the markers"
            ));
        }
        let (mut baseline, mut comments, mut has_version) = (Self::default(), String::new(), false);
        for (number, line) in lines() {
            let located = |why| format!("line {number}: {why}");
            if line.starts_with('#') {
                comments.extend([line, "\n"]);
            } else if !has_version || first_word(line).0 == FORMAT {
                check_version(line).map_err(located)?;
                baseline.opening += &std::mem::take(&mut comments);
                has_version = true;
            } else {
                let (identity, severity) = parse_entry(line).map_err(located)?;
                baseline
                    .insert(identity, Entry { severity, comments: std::mem::take(&mut comments) });
            }
        }
        if !has_version {
            return Err(format!(
                "line 1: expected `{FORMAT} {VERSION}`, which --update-baseline writes"
            ));
        }
        Ok(Self { closing: comments, ..baseline })
    }

    /// A merge may leave an entry twice.
    fn insert(&mut self, identity: Identity, entry: Entry) {
        let known =
            self.entries.entry(identity).or_insert(Entry { comments: String::new(), ..entry });
        known.severity = known.severity.max(entry.severity);
        known.comments += &entry.comments;
    }

    /// The entries that speak of a finding. Whether a verdict comes before the run ends is a matter
    /// of timing, so any cause and an `undecided` stand for each other.
    pub fn entries_for<'a>(
        &'a self,
        found: &'a Identity,
    ) -> impl Iterator<Item = (&'a Identity, &'a Entry)> {
        let siblings = self
            .entries
            .range(found.with_cause("")..)
            .take_while(|(it, _)| it.is_sibling_of(found));
        siblings.filter(move |(it, _)| found.is_undecided() || it.is_undecided() || *it == found)
    }

    /// This one with all that was found, and without the entries that are `gone`.
    pub fn updated(&self, inventory: &Inventory, gone: &[&Identity]) -> Self {
        let (opening, closing) = (self.opening.clone(), self.closing.clone());
        let mut updated = Self { entries: self.entries.clone(), opening, closing };
        for identity in gone {
            updated.entries.remove(identity);
        }
        let (undecided, decided): (Vec<_>, Vec<_>) =
            inventory.findings.iter().partition(|(it, _)| it.is_undecided());
        for (identity, found) in decided.into_iter().chain(undecided) {
            let severity = found.severity;
            if identity.is_undecided()
                && updated.entries_for(identity).any(|(_, it)| it.severity >= severity)
            {
                continue;
            }
            // An `undecided` accepts every cause, so a verdict takes its place.
            let replaced = updated.entries.remove(&identity.as_undecided());
            let entry = updated.entries.entry(identity.clone());
            let entry = entry.or_insert(Entry { severity, comments: String::new() });
            entry.severity = severity;
            entry.comments.extend(replaced.map(|it| it.comments));
        }
        updated
    }

    pub fn text(&self) -> String {
        let mut lines = Vec::from_iter(
            self.entries.iter().map(|(identity, entry)| (identity.to_string(), entry)),
        );
        lines.sort_by(|a, b| a.0.cmp(&b.0));
        let entries = lines
            .iter()
            .map(|(identity, it)| format!("{}{}\n", it.comments, line(it.severity, identity)));
        format!(
            "{}{FORMAT} {VERSION}\n\n{}{}",
            self.opening,
            String::from_iter(entries),
            self.closing
        )
    }
}

/// A finding as the file has it, so that it can be pasted there.
pub fn line(severity: Severity, identity: impl std::fmt::Display) -> String {
    format!("{:7} {identity}", severity.to_string())
}

fn check_version(line: &str) -> Result<(), String> {
    match first_word(line) {
        (FORMAT, version) if version.parse() == Ok(VERSION) => Ok(()),
        (FORMAT, version) if version.parse::<u32>().is_ok_and(|it| it > VERSION) => Err(format!(
            "it has version {version}, and this natsleuth reads version {VERSION}; use a newer natsleuth"
        )),
        // The line is not quoted, since another file was named, which may hold a secret.
        _ => Err(format!("expected `{FORMAT} {VERSION}`; this is not a baseline")),
    }
}

fn parse_entry(line: &str) -> Result<(Identity, Severity), String> {
    let (word, rest) = first_word(line);
    let severity = Severity::from_str(word, true)
        .map_err(|_| format!("expected error, warning or info, not `{}`", shorten(word, 40)))?;
    Ok((Identity::parse(rest)?, severity))
}
