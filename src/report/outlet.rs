//! Standard output and standard error, written either directly or through a queue that never blocks.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::workflow;

/// How much text may wait for a slow reader.
const MAX_QUEUED_BYTES: usize = 4 << 20;
/// How long an exit waits for a reader to take what is queued.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(5);

/// Somewhere to send whole pieces of styled text. Clones share the destination.
#[derive(Clone)]
pub struct Outlet {
    destination: Arc<Destination>,
    colour: bool,
    /// GitHub Actions would obey some lines.
    is_in_workflow: bool,
}

struct Destination {
    /// Absent when a thread owns the writer.
    writer: Option<Mutex<Box<dyn Write + Send>>>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<String>,
    /// What is queued or being written, in pieces and in bytes.
    unwritten: u64,
    unwritten_bytes: usize,
    dropped: u64,
    failure: Option<io::ErrorKind>,
}

impl Outlet {
    /// Waits for the reader, and so drops nothing.
    pub fn blocking(writer: impl Write + Send + 'static, colour: bool) -> Self {
        Self::new(Some(Mutex::new(Box::new(writer))), colour)
    }

    /// Never waits: a thread writes, and what does not fit its queue is dropped and counted.
    pub fn queued(writer: impl Write + Send + 'static, colour: bool) -> io::Result<Self> {
        let outlet = Self::new(None, colour);
        let destination = Arc::clone(&outlet.destination);
        thread::Builder::new().name("output".into()).spawn(move || destination.pump(writer))?;
        Ok(outlet)
    }

    fn new(writer: Option<Mutex<Box<dyn Write + Send>>>, colour: bool) -> Self {
        let destination = Destination { writer, state: Mutex::default(), changed: Condvar::new() };
        Self { destination: Arc::new(destination), colour, is_in_workflow: workflow::is_running() }
    }

    pub fn send(&self, styled: &str) {
        let text = if self.colour {
            styled.to_owned()
        } else {
            anstream::adapter::strip_str(styled).collect()
        };
        self.send_verbatim(if self.is_in_workflow { workflow::inert(&text).into() } else { text });
    }

    /// For workflow commands, which `send` would make inert.
    pub fn send_verbatim(&self, text: String) {
        if let Some(writer) = &self.destination.writer {
            let written = write(&mut *writer.lock(), &text);
            return self.destination.state.lock().note(written);
        }
        let mut state = self.destination.state.lock();
        if state.unwritten_bytes >= MAX_QUEUED_BYTES {
            state.dropped += 1;
            return;
        }
        state.unwritten += 1;
        state.unwritten_bytes += text.len();
        state.queue.push_back(text);
        self.destination.changed.notify_all();
    }

    /// For bulk text from a thread that may wait: it leaves most of the queue to more urgent pieces.
    pub fn send_when_idle(&self, styled: &str) {
        let is_busy = |state: &mut State| state.unwritten_bytes > MAX_QUEUED_BYTES / 16;
        self.destination.changed.wait_while(&mut self.destination.state.lock(), is_busy);
        self.send(styled);
    }

    /// How many pieces found the queue full or could not be written.
    pub fn dropped(&self) -> u64 {
        self.destination.state.lock().dropped
    }

    /// Why the latest write that failed did.
    pub fn failure(&self) -> Option<io::ErrorKind> {
        self.destination.state.lock().failure
    }

    /// Gives the reader a moment to take what is queued, and returns how many pieces it never got.
    pub fn drain(&self) -> u64 {
        let mut state = self.destination.state.lock();
        self.destination.changed.wait_while_for(
            &mut state,
            |state| state.unwritten > 0,
            DRAIN_TIMEOUT,
        );
        state.dropped + state.unwritten
    }
}

impl Destination {
    fn pump(&self, mut writer: impl Write) {
        let mut state = self.state.lock();
        loop {
            let Some(text) = state.queue.pop_front() else {
                self.changed.wait(&mut state);
                continue;
            };
            let written = MutexGuard::unlocked(&mut state, || write(&mut writer, &text));
            state.note(written);
            state.unwritten -= 1;
            state.unwritten_bytes -= text.len();
            self.changed.notify_all();
        }
    }
}

impl State {
    fn note(&mut self, written: io::Result<()>) {
        if let Err(error) = written {
            self.dropped += 1;
            self.failure = Some(error.kind());
        }
    }
}

fn write(writer: &mut impl Write, text: &str) -> io::Result<()> {
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        match until_ready(|| writer.write(rest))? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => rest = &rest[written..],
        }
    }
    until_ready(|| writer.flush())
}

/// A pipe is shared with other processes, and any of them may make it non-blocking.
fn until_ready<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match attempt() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => thread::sleep(RETRY),
            outcome => return outcome,
        }
    }
}

/// For the log, which writes each of its events whole.
impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(&String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_stalled_reader_costs_lines_and_each_is_counted() {
        let (mut reader, writer) = io::pipe().unwrap();
        let outlet = Outlet::queued(writer, false).unwrap();
        let line = "x".repeat(1024);
        (0..10_000).for_each(|_| outlet.send(&line));
        let dropped = outlet.dropped();
        assert!((5000..=10_000 - 4096).contains(&dropped), "{dropped}");

        reader.read_exact(&mut vec![0; (10_000 - dropped as usize) * 1024]).unwrap();
        assert_eq!(outlet.drain(), dropped);
    }

    #[test]
    fn a_non_blocking_pipe_loses_nothing() {
        let (reader, writer) = io::pipe().unwrap();
        rustix::io::ioctl_fionbio(&writer, true).unwrap();
        let reading = thread::spawn(|| io::read_to_string(reader).unwrap().len());
        Outlet::blocking(writer, false).send(&"x".repeat(1 << 20));
        assert_eq!(reading.join().unwrap(), 1 << 20);
    }

    #[test]
    fn a_closed_reader_is_noticed() {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let outlet = Outlet::blocking(writer, false);
        outlet.send("lost\n");
        assert_eq!((outlet.drain(), outlet.failure()), (1, Some(io::ErrorKind::BrokenPipe)));
    }
}
