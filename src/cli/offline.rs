//! Reading captures as a command does: with progress, and ready for a pipeline's Ctrl-C.

use std::cell::RefCell;
use std::io;
use std::path::PathBuf;
use std::process;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::console::Console;
use super::signals::ignore_first_interrupt;
use crate::analyzer::{Diagnosis, Record, Sink};
use crate::capture::{self, Decryptor, KeyLog, Progress, ReadSummary};
use crate::memory::Memory;

/// A file that is read in less time than this shows no bar.
const BAR_AFTER_MILLIS: u128 = 300;

/// Hands `each` the records of `files`, decrypted as far as `key_log` and their own secrets allow.
///
/// With `only_for_output`, the process ends once nobody reads standard output.
pub fn read(
    files: &[PathBuf],
    key_log: KeyLog,
    memory: &Memory,
    only_for_output: bool,
    console: &Console,
    mut each: impl FnMut(Record<'_>),
) -> anyhow::Result<ReadSummary> {
    if files.iter().any(|file| file.as_os_str() == "-") {
        ignore_first_interrupt(console.clone())?;
    }
    let mut shown = false;
    let progress = |progress: Progress| {
        if only_for_output && console.out.failure() == Some(io::ErrorKind::BrokenPipe) {
            console.progress.finish_and_clear();
            process::exit(0);
        }
        if !shown && console.progress.elapsed().as_millis() > BAR_AFTER_MILLIS {
            shown = true;
            show(&console.progress, progress.total);
        }
        console.progress.set_position(progress.read);
    };
    let decryptor = RefCell::new(Decryptor::new(key_log, memory));
    let embedded = |lines: &[u8]| decryptor.borrow_mut().add_secrets(lines);
    let captured = capture::read_within(memory, files, progress, embedded, |record| {
        decryptor.borrow_mut().feed(record, &mut each)
    });
    console.progress.finish_and_clear();
    let mut captured = captured?;
    captured.tls = decryptor.into_inner().into_summary();
    Ok(captured)
}

/// indicatif draws only on a terminal.
fn show(bar: &ProgressBar, total: Option<u64>) {
    let template = match total {
        Some(total) => {
            bar.set_length(total);
            "{bar:30} {bytes} of {total_bytes}, {eta} left"
        }
        None => "{spinner} {bytes} read",
    };
    bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style()));
    bar.set_draw_target(ProgressDrawTarget::stderr());
}

/// For a command that shows something other than diagnoses.
pub struct Undiagnosed;

impl Sink for Undiagnosed {
    fn diagnosis(&self, _: Diagnosis) {}
}
