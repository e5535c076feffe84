//! Finding the programs and files that tests use.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs, io};

use super::Outcome;

pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn project_text(path: &str) -> String {
    fs::read_to_string(project_file(path)).unwrap()
}

/// Sorted by name.
pub fn files_in(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

/// The binary under test: `NATSLEUTH_BIN`, else the one that Cargo built.
pub fn binary() -> PathBuf {
    let named =
        env::var_os("NATSLEUTH_BIN").or(option_env!("CARGO_BIN_EXE_natsleuth").map(Into::into));
    // Cargo does not tell an example, which it puts one folder down.
    named.map_or_else(|| env::current_exe().unwrap().with_file_name("../natsleuth"), Into::into)
}

/// A command for the binary that no setting in the caller's environment reaches.
pub fn natsleuth() -> Command {
    isolated(Command::new(binary()))
}

/// The same for a command that starts the binary, such as a shell.
pub fn isolated(mut command: Command) -> Command {
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("NATS")
            || name == "RUST_LOG"
            || name == "GITHUB_ACTIONS"
        {
            command.env_remove(name);
        }
    }
    command
}

/// Runs `natsleuth analyze --format json` on a capture.
pub fn analyze(capture: impl AsRef<Path>) -> Outcome {
    Outcome::of(natsleuth().args(["analyze", "--format", "json"]).arg(capture.as_ref()))
}

/// An HTTP client that ignores the environment's proxy, and for which no status is an error.
pub fn http() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent()
}

/// Finds a program. Without it a test fails in CI, and elsewhere skips and says so:
/// `let Some(tshark) = tool("tshark") else { return };`
pub fn tool(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin".into()]);
    let found = folders.map(|folder| folder.join(name)).find(|file| file.is_file());
    if found.is_none() {
        skip(&format!("{name} is not installed"));
    }
    found
}

/// Finds what `scripts/test` installs into the project, with the same skip or failure as [`tool`].
pub fn installed(path: &str) -> Option<PathBuf> {
    let found = Some(project_file(path)).filter(|found| found.exists());
    if found.is_none() {
        skip(&format!("scripts/test has not installed {path}"));
    }
    found
}

fn skip(reason: &str) {
    let in_ci = env::var_os("CI").is_some_and(|value| !value.is_empty());
    assert!(!in_ci, "CI skips nothing, but {reason}");
    let thread = std::thread::current();
    // The test runner would swallow `eprintln!`.
    let _ = writeln!(io::stderr(), "SKIPPED {}: {reason}", thread.name().unwrap_or("a test"));
}

/// A line of nats-server releases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    V2_9,
    V2_10,
    /// 2.12 or later.
    #[default]
    Latest,
}

impl Generation {
    /// Every generation that can be had here, newest first.
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::Latest, Self::V2_10, Self::V2_9].into_iter().filter(|it| it.available())
    }

    /// Whether it can be had here, with the same skip or failure as [`tool`].
    /// The latest is never skipped.
    pub fn available(self) -> bool {
        match self.fetch() {
            Err(reason) if self != Self::Latest => {
                skip(reason);
                false
            }
            _ => true,
        }
    }

    pub fn binary(self) -> &'static Path {
        self.fetch().as_ref().unwrap_or_else(|reason| panic!("{reason}"))
    }

    fn fetch(self) -> &'static Result<PathBuf, String> {
        static FETCHED: [OnceLock<Result<PathBuf, String>>; 3] = [const { OnceLock::new() }; 3];
        FETCHED[self as usize].get_or_init(|| {
            let name = ["2.9", "2.10", "latest"][self as usize];
            let script = Outcome::of(Command::new(project_file("scripts/nats-server")).arg(name));
            if script.status.success() {
                Ok(script.stdout.trim().into())
            } else {
                Err(script.stderr)
            }
        })
    }
}
