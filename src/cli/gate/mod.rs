//! Turns a run into an exit code: `--fail-on`, `--require-traffic` and `--baseline`, with their reports.

mod annotations;
mod baseline;
mod junit;
mod traffic;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::ensure;
use clap::builder::BoolishValueParser;
use parking_lot::Mutex;

use self::baseline::Baseline;
pub use self::traffic::Traffic;
use self::verdict::{Judged, Standing, Verdict};
use super::console::Console;
use super::result_file::ResultFile;
use crate::analyzer::Severity;
use crate::memory::{Memory, limits};
use crate::prose::counted;
use crate::report::inventory::Inventory;
use crate::report::text::safe;
use crate::report::{Reporter, workflow};

/// The most lines of one list in the summary.
const MOST_LISTED: usize = 100;

#[derive(clap::Args)]
#[command(next_help_heading = "Gate")]
pub struct GateFlags {
    /// Exit with 1 if a diagnosis is at least this severe [default: warning, with --baseline]
    #[arg(long, env = "NATSLEUTH_FAIL_ON", value_name = "SEVERITY")]
    fail_on: Option<Severity>,

    /// Exit with 1 if no message was seen, or if some traffic could not be read
    #[arg(long, env = "NATSLEUTH_REQUIRE_TRAFFIC", value_parser = BoolishValueParser::new())]
    require_traffic: bool,

    /// Fail only on findings that this file does not list
    #[arg(long, env = "NATSLEUTH_BASELINE", value_name = "FILE")]
    baseline: Option<PathBuf>,

    /// Write this run's findings to --baseline, instead of failing on them
    // A variable could be left set in CI, where nothing would fail again.
    #[arg(long, requires = "baseline")]
    update_baseline: bool,

    /// Also write the verdict to this file, as a JUnit report
    #[arg(long, env = "NATSLEUTH_JUNIT", value_name = "FILE")]
    junit: Option<PathBuf>,
}

/// The flags, with their files read or opened, so that a wrong one does not cost a whole run.
pub struct Gate {
    fail_on: Option<Severity>,
    requires_traffic: bool,
    baseline: Option<Baseline>,
    update: Option<ResultFile>,
    junit: Option<ResultFile>,
    inventory: Option<Arc<Mutex<Inventory>>>,
}

/// How the command of `run` ended.
pub struct CommandEnd {
    pub code: u8,
    /// Set unless the code is 0.
    pub failure: Option<String>,
}

impl GateFlags {
    pub fn open(&self) -> anyhow::Result<Gate> {
        let path = self.baseline.as_deref();
        let updated = path.filter(|_| self.update_baseline);
        Ok(Gate {
            // A baseline that nothing could fail would be no gate.
            fail_on: self.fail_on.or(path.map(|_| Severity::Warning)),
            requires_traffic: self.require_traffic,
            baseline: path.map(|path| Baseline::load(path, self.update_baseline)).transpose()?,
            update: updated.map(|path| ResultFile::open("--baseline", path)).transpose()?,
            junit: self.junit.as_ref().map(|path| ResultFile::open("--junit", path)).transpose()?,
            inventory: None,
        })
    }
}

impl Gate {
    pub fn is_set(&self) -> bool {
        self.fail_on.is_some() || self.requires_traffic || self.junit.is_some()
    }

    /// Whether it fails a run without any, and says why.
    pub fn needs_messages(&self) -> bool {
        self.requires_traffic || self.update.is_some()
    }

    /// Call it before the reporter takes its first diagnosis.
    pub fn watch(&mut self, reporter: &Reporter, memory: &Memory) {
        if self.is_set() || workflow::is_running() {
            let floor = self.fail_on.unwrap_or(Severity::Warning).min(Severity::Warning);
            self.inventory = Some(reporter.keep_inventory(Inventory::new(floor, memory)));
        }
    }

    /// `traffic` is `None` if the command could not be started.
    pub fn close(
        mut self,
        traffic: Option<&Traffic>,
        command: Option<CommandEnd>,
        console: &Console,
    ) -> anyhow::Result<ExitCode> {
        let own_code = command.as_ref().map(|it| it.code).filter(|code| *code != 0);
        let Some(inventory) = self.inventory.take() else {
            return Ok(own_code.unwrap_or(0).into());
        };
        let (inventory, update, junit) = (inventory.lock(), self.update.take(), self.junit.take());
        let fail_on = self.fail_on.filter(|_| update.is_none());
        let mut verdict = Verdict::of(&inventory, self.baseline.as_ref(), fail_on);

        if let Some(command) = command {
            verdict.check("the command succeeds", command.failure);
        }
        let has_messages = traffic.is_some_and(|it| it.has_messages);
        if let Some(traffic) = traffic
            && (self.requires_traffic || update.is_some() && !has_messages)
        {
            let failure = Some(traffic.shortfalls.join("; ")).filter(|it| !it.is_empty());
            let flag =
                if self.requires_traffic { "--require-traffic" } else { "--update-baseline" };
            failure
                .iter()
                .for_each(|why| console.say(format_args!("failing because of {flag}: {why}")));
            verdict.check("traffic is seen and read", failure);
        }
        let overflow = self.overflow(&inventory, update.is_some());
        overflow.iter().for_each(|why| console.say(format_args!("failing because {why}")));
        verdict.check("all findings are judged", overflow);

        // What a run did not reach or could not read may still be wrong.
        let is_whole = own_code.is_none()
            && traffic.is_some_and(Traffic::is_whole)
            && inventory.overflow.is_none();
        let unconfirmed = if is_whole { 0 } else { std::mem::take(&mut verdict.gone).len() };
        match (update, &self.baseline) {
            (Some(file), Some(old)) => {
                update_baseline(file, old, &inventory, &mut verdict, console)?
            }
            (_, Some(_)) => compare(&verdict, console),
            _ => {}
        }
        if unconfirmed > 0 {
            let known = counted(unconfirmed as u64, "known finding");
            console.say(format_args!("{known} did not occur, which proves nothing, since the run failed or was not read whole"));
        }
        if let (Some(severity), count @ 1.., None) =
            (fail_on, verdict.standing(Standing::Fails).count(), own_code)
        {
            console.say(match self.baseline {
                Some(_) => format!("failing because of {} at --fail-on {severity}; if that is intended, run with --update-baseline", counted(count as u64, "new finding")),
                None => format!("failing because of --fail-on {severity}"),
            });
        }
        if let Some(mut file) = junit {
            file.write(&junit::report(&verdict)?)?;
        }
        if workflow::is_running() {
            console.err.send_verbatim(annotations::of(&verdict));
        }
        Ok(own_code.unwrap_or(u8::from(verdict.failures() > 0)).into())
    }

    /// A finding that found no room may be a new one.
    fn overflow(&self, inventory: &Inventory, is_update: bool) -> Option<String> {
        let least = if is_update { inventory.floor } else { self.fail_on? };
        (inventory.overflow >= Some(least)).then(|| {
            let kept = inventory.findings.len();
            let remedy = if kept < limits::GATE_FINDINGS.capacity { "raise --memory-limit" } else { "ignore the commonest with a glob" };
            format!("there is no room for more than {}, and the rest may fail --fail-on {least}; {remedy}", counted(kept as u64, "distinct finding"))
        })
    }
}

fn compare(verdict: &Verdict, console: &Console) {
    let known = verdict.standing(Standing::Known).count();
    let (new, gone) = (verdict.findings.len() - known, verdict.gone.len());
    console.say(format_args!("baseline: {known} known, {new} new, {gone} gone"));
    list("new, and not in the baseline", verdict.standing(Standing::Fails).map(described), console);
    list("new, but below --fail-on", verdict.standing(Standing::Passes).map(described), console);
    let gone = verdict.gone.iter().map(|it| match it.mistake() {
        Some(why) => safe(&format!("{it} ({why})")),
        None => safe(&it.to_string()),
    });
    list(
        "in the baseline, but no longer occurring; --update-baseline removes these",
        gone,
        console,
    );
}

fn update_baseline(
    mut file: ResultFile,
    old: &Baseline,
    inventory: &Inventory,
    verdict: &mut Verdict,
    console: &Console,
) -> anyhow::Result<()> {
    let path = file.path().display().to_string();
    if let Some(why) = verdict.checks.iter().find_map(|check| check.failure.as_ref()) {
        console.say(format_args!("did not update the baseline {path}: {why}"));
        return Ok(());
    }
    let updated = old.updated(inventory, &verdict.gone);
    let text = updated.text();
    let most = baseline::MOST_MEBIBYTES;
    ensure!(text.len() as u64 <= most << 20, "the baseline {path} would be larger than {most} MiB");
    file.write(&text)?;
    let accepted = verdict.findings.iter().filter(|it| {
        let [before, after] =
            [old, &updated].map(|file| file.entries.get(it.identity).map(|entry| entry.severity));
        after > before
    });
    list("accepted", accepted.map(described), console);
    list(
        "removed, since they no longer occur",
        verdict.gone.iter().map(|it| safe(&it.to_string())),
        console,
    );
    console.say(format_args!(
        "wrote {} to the baseline {path}",
        counted(updated.entries.len() as u64, "finding")
    ));
    verdict.findings.iter_mut().for_each(|it| it.standing = Standing::Known);
    Ok(())
}

/// As the baseline would have it, and then in words.
fn described(Judged { identity, found, rose_from, .. }: &Judged) -> String {
    let rise = rose_from.map(|before| format!(" (known only as {before})")).unwrap_or_default();
    format!("{}\n{:10}{}{rise}", baseline::line(found.severity, identity), "", found.summary)
}

fn list(heading: &str, mut items: impl Iterator<Item = String>, console: &Console) {
    let mut lines = Vec::from_iter(items.by_ref().take(MOST_LISTED));
    if let more @ 1.. = items.count() {
        lines.push(format!("and {more} more"));
    }
    if !lines.is_empty() {
        console.say(format_args!("{heading}:\n  {}", lines.join("\n  ")));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analyzer::{Diagnosis, Finding, Sink};
    use crate::report::{Filter, Format, Outlet};
    use crate::time::Time;

    /// The exit code when the baseline lists every one of so many distinct findings.
    fn with_all_known(count: usize) -> ExitCode {
        let letters =
            |number: usize| number.to_string().bytes().map(|it| char::from(it + 27)).collect();
        let streams: Vec<String> = (0..count).map(letters).collect();
        let entries = streams.iter().map(|name| format!("error a/b stream={name}\n"));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("natsleuth-baseline 1\n{}", String::from_iter(entries)))
            .unwrap();
        let baseline = Some(file.path().into());
        let flags = GateFlags {
            fail_on: None,
            require_traffic: false,
            baseline,
            update_baseline: false,
            junit: None,
        };

        let nowhere = Outlet::blocking(std::io::sink(), false);
        let filter = Filter { min_severity: Severity::Info, ignores: Vec::new() };
        let reporter = Reporter::new(filter, Format::Human, None, nowhere.clone());
        let mut gate = flags.open().unwrap();
        gate.watch(&reporter, &Memory::default());
        for stream in streams {
            let finding = Finding::error("b", "refused").fact("stream", stream);
            reporter.diagnosis(Diagnosis::new(Time::default(), "a", finding));
        }
        gate.close(None, None, &Console { err: nowhere, ..Console::blocking() }).unwrap()
    }

    #[test]
    fn a_finding_that_has_no_room_may_be_new_and_so_fails() {
        assert_eq!(with_all_known(limits::GATE_FINDINGS.capacity), ExitCode::SUCCESS);
        assert_eq!(with_all_known(limits::GATE_FINDINGS.capacity + 1), ExitCode::FAILURE);
    }
}
