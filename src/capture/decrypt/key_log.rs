//! TLS secrets, in the format of `SSLKEYLOGFILE`: a label, a client's random and a secret on each line.
//!
//! No message quotes a line.

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io, thread};

use ahash::RandomState;
use data_encoding::HEXLOWER_PERMISSIVE;
use hashlink::LinkedHashMap;

use super::hello::Random;
use super::summary::KeyLogAccount;
use crate::analyzer::Side;
use crate::memory::{Lease, Memory, limits};
use crate::text_file;
use crate::time::Time;

/// A session's place in the map, with the four secrets of TLS 1.3.
const WEIGHT: usize = size_of::<(Random, Secrets)>() + 32 + 4 * 64;

/// How long after its handshake a client may log a session. Node does so in the background.
const WRITING: Duration = Duration::from_secs(1);

type Secret = Option<Box<[u8]>>;

/// It has no `Debug`.
#[derive(Default)]
pub struct Secrets {
    /// Of TLS 1.2.
    pub master: Secret,
    /// Of TLS 1.3, for each side.
    pub handshake: [Secret; 2],
    pub traffic: [Secret; 2],
}

impl Secrets {
    pub fn are_complete(&self) -> bool {
        self.master.is_some() || self.traffic.iter().all(Option::is_some)
    }
}

pub struct KeyLog {
    /// The oldest first.
    sessions: LinkedHashMap<Random, Secrets, RandomState>,
    files: Vec<File>,
    account: KeyLogAccount,
    lease: Lease,
}

struct File {
    path: PathBuf,
    max_mebibytes: u64,
    /// When it was last read.
    size: u64,
}

#[derive(Clone, Copy)]
enum Label {
    Master,
    Handshake(Side),
    Traffic(Side),
    /// Of early data, exporters and the like.
    Unused,
}

impl KeyLog {
    pub fn new(memory: &Memory) -> Self {
        let (sessions, files, account) = Default::default();
        Self { sessions, files, account, lease: memory.lease(&limits::TLS_SECRETS) }
    }

    /// A log without any session is accepted, since its client may not have connected yet.
    pub fn add_file(&mut self, path: &Path, max_mebibytes: u64) -> io::Result<()> {
        let size = size_of_file(path);
        let text = text_file::read_lossy_up_to(path, max_mebibytes)?;
        let (secrets, first_fault) = self.add(&text);
        if let Some(line) = first_fault {
            if secrets == 0 {
                return Err(io::Error::other(not_a_key_log(&text, line)));
            }
            let fault = format!("line {line} of {}", path.display());
            self.account.first_fault.get_or_insert(fault);
        }
        self.files.push(File { path: path.to_owned(), max_mebibytes, size });
        Ok(())
    }

    pub fn add_embedded(&mut self, lines: &[u8]) {
        if let (_, Some(line)) = self.add(&String::from_utf8_lossy(lines)) {
            self.account.first_fault.get_or_insert(format!("line {line} of the capture's secrets"));
        }
    }

    /// Looks for a session's missing secrets in what has been added to the files. If it was
    /// `captured` only a moment ago, its client gets the rest of [`WRITING`] to add them.
    pub fn catch_up_on(&mut self, client: &Random, captured: Time) {
        let is_missing = |log: &Self| !log.secrets(client).is_some_and(Secrets::are_complete);
        let is_recent = || {
            let now = Time::MIN + UNIX_EPOCH.elapsed().unwrap_or_default();
            (captured - WRITING..captured + WRITING).contains(&now)
        };
        while is_missing(self) && !self.files.is_empty() {
            self.read_grown_files();
            if !is_missing(self) || !is_recent() {
                break;
            }
            thread::sleep(WRITING / 50);
        }
    }

    fn read_grown_files(&mut self) {
        let mut files = std::mem::take(&mut self.files);
        for File { path, max_mebibytes, size } in &mut files {
            if std::mem::replace(size, size_of_file(path)) == *size {
                continue;
            }
            match text_file::read_lossy_up_to(path, *max_mebibytes) {
                Ok(text) => drop(self.add(&text)),
                Err(error) => {
                    self.account.unreadable = Some(format!("{}: {error}", path.display()));
                }
            }
        }
        self.files = files;
    }

    pub fn secrets(&self, client: &Random) -> Option<&Secrets> {
        self.sessions.get(client)
    }

    /// The latest first.
    pub fn master_secrets(&self) -> impl Iterator<Item = &[u8]> {
        self.sessions.values().rev().filter_map(|secrets| secrets.master.as_deref())
    }

    pub fn account(self) -> KeyLogAccount {
        KeyLogAccount { sessions: self.sessions.len() as u64, ..self.account }
    }

    /// Returns how many secrets the text holds, and the number of its first line that is none.
    fn add(&mut self, text: &str) -> (usize, Option<usize>) {
        self.account.was_given = true;
        let (mut secrets, mut first_fault) = (0, None);
        for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            // Logs that were joined with `cat` keep their byte-order marks.
            let line = line.trim_start_matches('\u{feff}').trim();
            if let Some((label, client, secret)) = parse(line) {
                self.insert(label, client, secret);
                secrets += 1;
            } else if !line.is_empty() && !line.starts_with('#') {
                first_fault.get_or_insert(number);
            }
        }
        (secrets, first_fault)
    }

    fn insert(&mut self, label: Label, client: Random, secret: Vec<u8>) {
        let secrets = self.sessions.entry(client).or_insert_with(Secrets::default);
        match label {
            Label::Master => secrets.master = Some(secret.into()),
            Label::Handshake(side) => secrets.handshake[side as usize] = Some(secret.into()),
            Label::Traffic(side) => secrets.traffic[side as usize] = Some(secret.into()),
            Label::Unused => {}
        }
        while !self.lease.resize(self.sessions.len() * WEIGHT) {
            self.sessions.pop_front();
            self.account.has_forgotten = true;
        }
    }
}

/// Only the last three words count, since a log that went to standard error may have a prefix.
fn parse(line: &str) -> Option<(Label, Random, Vec<u8>)> {
    let mut words = line.split_whitespace().rev();
    let mut hex = || HEXLOWER_PERMISSIVE.decode(words.next()?.as_bytes()).ok();
    let (secret, client) = (hex()?, hex()?.try_into().ok()?);
    let label = match (words.next()?, secret.len()) {
        ("CLIENT_RANDOM", 48) => Label::Master,
        ("CLIENT_HANDSHAKE_TRAFFIC_SECRET", 32 | 48) => Label::Handshake(Side::Client),
        ("SERVER_HANDSHAKE_TRAFFIC_SECRET", 32 | 48) => Label::Handshake(Side::Server),
        ("CLIENT_TRAFFIC_SECRET_0", 32 | 48) => Label::Traffic(Side::Client),
        ("SERVER_TRAFFIC_SECRET_0", 32 | 48) => Label::Traffic(Side::Server),
        (other, 32 | 48) if other.contains("_SECRET") => Label::Unused,
        _ => return None,
    };
    Some((label, client, secret))
}

fn not_a_key_log(text: &str, line: usize) -> String {
    const WANTED: &str = "give the key log that a client writes, as SSLKEYLOGFILE holds it";
    if text.contains("-----BEGIN ") {
        format!("it is PEM, and no certificate or private key decrypts a capture; {WANTED}")
    } else if text.contains('\0') {
        format!("it is not text in UTF-8, or in UTF-16 with a byte-order mark; {WANTED}")
    } else {
        format!("line {line} is not a label, a client random and a secret in hex; {WANTED}")
    }
}

/// A pipe counts as empty, and so is read only once.
fn size_of_file(path: &Path) -> u64 {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map_or(0, |file| file.len())
}
