//! A child process whose output can be read while it runs, and that ends with its handle.

use std::fmt;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Outcome, eventually, wait_until};

pub struct Process {
    child: Child,
    command: String,
    // Files, unlike pipes, never fill up and need no thread to drain them.
    output: TempDir,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with_stdout(command, None)
    }

    /// With `Some`, standard output goes there and is not kept.
    pub fn spawn_with_stdout(command: &mut Command, stdout: Option<Stdio>) -> Self {
        let output = TempDir::new().unwrap();
        let file = |name| Stdio::from(File::create(output.path().join(name)).unwrap());
        command
            .stdin(Stdio::null())
            .stdout(stdout.unwrap_or(file("stdout")))
            .stderr(file("stderr"));
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, command: format!("{command:?}"), output }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The whole lines written to standard output so far.
    pub fn stdout(&self) -> String {
        whole_lines(self.read("stdout"))
    }

    /// The whole lines written to standard error so far.
    pub fn stderr(&self) -> String {
        whole_lines(self.read("stderr"))
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(name)).unwrap()).into_owned()
    }

    /// Waits for `text` on standard error; `false` if the process ends or patience runs out first.
    pub fn logs(&mut self, text: &str) -> bool {
        wait_until(|| (!self.is_running() || self.stderr().contains(text)).then_some(()));
        self.stderr().contains(text)
    }

    pub async fn expect_log(&self, text: &str) {
        let logged = eventually(async || self.stderr().contains(text).then_some(())).await;
        assert!(logged.is_some(), "no {text:?} from {self}");
    }

    /// Waits for `text` on standard error, and returns the address that follows it.
    pub fn address_after(&self, text: &str) -> SocketAddr {
        let rest = wait_until(|| Some(self.stderr().split_once(text)?.1.to_owned()));
        let address = rest.and_then(|rest| {
            let word = rest.split([' ', ',', ';', '\n']).next()?;
            word.rsplit("://").next()?.split('/').next()?.parse().ok()
        });
        address.unwrap_or_else(|| panic!("no address after {text:?} from {self}"))
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn kill(&mut self) -> ExitStatus {
        let _ = self.child.kill();
        self.child.wait().unwrap()
    }

    /// Waits for the process to end by itself.
    pub fn wait(&mut self) -> Outcome {
        let status = wait_until(|| self.child.try_wait().unwrap());
        let status = status.unwrap_or_else(|| panic!("still running: {self}"));
        Outcome::new(status, self.read("stdout"), self.read("stderr"))
    }

    /// Resident memory in bytes.
    pub fn resident_memory(&self) -> u64 {
        self.memory("VmRSS:")
    }

    /// The most that it has been. Only Linux remembers; elsewhere this is what it is now.
    pub fn peak_memory(&self) -> u64 {
        self.memory("VmHWM:")
    }

    fn memory(&self, field: &str) -> u64 {
        let kibibytes = match fs::read_to_string(format!("/proc/{}/status", self.pid())) {
            Ok(status) => status.split_once(field).expect("a live process").1.to_owned(),
            Err(_) => {
                let pid = self.pid().to_string();
                Outcome::of(Command::new("ps").args(["-o", "rss=", "-p", &pid])).stdout
            }
        };
        kibibytes.split_whitespace().next().unwrap().parse::<u64>().unwrap() * 1024
    }
}

fn whole_lines(mut text: String) -> String {
    text.truncate(text.rfind('\n').map_or(0, |last| last + 1));
    text
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (stdout, stderr) = (self.read("stdout"), self.read("stderr"));
        write!(f, "{}\n--- stdout\n{stdout}--- stderr\n{stderr}", self.command)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
