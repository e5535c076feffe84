//! The packets of one pcap or pcapng file.

use std::cell::Cell;
use std::io::{self, Read};
use std::path::Path;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use pcap_parser::Linktype;

use super::clock::Clock;
use super::error::{Error, Flaw, FlawKind};
use super::format::{Format, Frame, Record, Unparsed};
use super::mistaken;
use super::pipe::Pipe;
use super::window::{Window, blocking};
use crate::capture::aside::only_carries_comments;
use crate::time::Time;

/// Takes the text of a TLS key log that a file has embedded.
pub type KeyLog<'a> = &'a mut dyn FnMut(&[u8]);

pub struct File {
    pub name: String,
    window: Window,
    format: Format,
    pub clock: Clock,
    /// The record at the start of the window, once it is known to hold a packet.
    current: Option<Located>,
    /// How many headers have been read. Each further one begins a capture that was joined on.
    pub parts: u64,
    /// A header has come since the previous packet.
    begins_part: bool,
    pub flaw: Option<Flaw>,
}

/// A captured frame.
pub struct Packet<'a> {
    pub time: Time,
    /// Otherwise it has the time of the one before.
    pub is_stamped: bool,
    pub link: Linktype,
    pub bytes: &'a [u8],
    /// How many bytes the snap length removed from its end.
    pub cut: usize,
    /// We wrote it ourselves, to stand for an unknown number of bytes.
    pub placeholder: bool,
}

struct Located {
    time: Time,
    frame: Frame,
    record_length: usize,
}

impl File {
    /// Opens a file and moves to its first packet. Its times are its stamps plus `shift`.
    pub fn open(
        path: &Path,
        shift: Duration,
        taken: Rc<Cell<u64>>,
        key_log: KeyLog<'_>,
    ) -> Result<Self, Error> {
        let piped = path == Path::new("-");
        let name = if piped { "standard input".to_owned() } else { path.display().to_string() };
        let window = source(path).and_then(|source| Window::new(source, taken));
        let mut window = window.map_err(|cause| Error::Unreadable { name: name.clone(), cause })?;
        check_start(&mut window, &name)?;
        let (format, clock) = (Format::default(), Clock::shifted_by(shift));
        let mut file = Self {
            name,
            window,
            format,
            clock,
            current: None,
            parts: 0,
            begins_part: false,
            flaw: None,
        };
        while file.advance(key_log).is_pending() {}
        // The newest of a rotated set may just not have been flushed, so being cut off is no error yet.
        match file.flaw.take_if(|flaw| !matches!(flaw.kind, FlawKind::CutOff)) {
            Some(flaw) => Err(Error::NoPacket { why: flaw.to_string() }),
            None => Ok(file),
        }
    }

    /// The time of the current packet; `None` once the file has ended.
    pub fn time(&self) -> Option<Time> {
        self.current.as_ref().map(|packet| packet.time)
    }

    /// Whether the current packet is the first after a header.
    pub fn begins_part(&self) -> bool {
        self.begins_part
    }

    pub fn packet(&self) -> Option<Packet<'_>> {
        let Located { time, frame, .. } = self.current.as_ref()?;
        let bytes = self.window.bytes().get(frame.bytes.clone())?;
        Some(Packet {
            time: *time,
            is_stamped: frame.stamp.is_some(),
            link: frame.link,
            bytes,
            cut: frame.original_length.saturating_sub(bytes.len()),
            placeholder: frame.placeholder,
        })
    }

    /// Moves to the next packet. While that is pending, it must be called again.
    pub fn advance(&mut self, key_log: KeyLog<'_>) -> Poll<()> {
        if let Some(packet) = self.current.take() {
            self.window.consume(packet.record_length);
            self.begins_part = false;
        }
        let kind = loop {
            match self.format.parse(self.window.bytes()) {
                Ok((Record::Packet(frame), record_length)) => {
                    let time = match frame.stamp {
                        Some(stamp)
                            if stamp + self.clock.shift < self.clock.latest()
                                && self
                                    .window
                                    .bytes()
                                    .get(frame.bytes.clone())
                                    .is_some_and(only_carries_comments) =>
                        {
                            self.clock.latest()
                        }
                        Some(stamp) => self.clock.time(stamp, frame.interface),
                        None => self.clock.latest(),
                    };
                    self.current = Some(Located { time, frame, record_length });
                    return Poll::Ready(());
                }
                Ok((record, length)) => {
                    match record {
                        Record::Header => (self.parts, self.begins_part) = (self.parts + 1, true),
                        Record::KeyLog(text) => key_log(text),
                        _ => {}
                    }
                    self.window.consume(length);
                }
                // Without -U, a message can land within the previous packet.
                Err(Unparsed::Invalid) if mistaken::has_chatter(self.window.around(2048)) => {
                    break FlawKind::Chatter;
                }
                Err(Unparsed::Invalid) => break FlawKind::Damaged,
                Err(Unparsed::OversizedSecrets) => break FlawKind::OversizedSecrets,
                Err(Unparsed::Incomplete) => match self.window.extend() {
                    Ok(true) => {}
                    Ok(false) if self.window.bytes().is_empty() => return Poll::Ready(()),
                    Ok(false) => break FlawKind::CutOff,
                    Err(error) => match error.kind() {
                        io::ErrorKind::WouldBlock => return Poll::Pending,
                        io::ErrorKind::UnexpectedEof => break FlawKind::CutOff,
                        _ => break FlawKind::Unreadable(error.to_string()),
                    },
                },
            }
        };
        self.flaw = Some(Flaw { file: self.name.clone(), offset: self.window.offset(), kind });
        Poll::Ready(())
    }
}

/// Refuses what is no capture, with the cause if that can be told.
fn check_start(window: &mut Window, name: &str) -> Result<(), Error> {
    let name = name.to_owned();
    let header = loop {
        let header = Format::default().parse(window.bytes()).map(drop);
        if header != Err(Unparsed::Incomplete) {
            break header;
        }
        match blocking(|| window.extend()) {
            Ok(true) => {}
            Ok(false) if window.bytes().is_empty() => return Err(Error::Empty { name }),
            Ok(false) => break header,
            Err(cause) => return Err(Error::Unreadable { name, cause }),
        }
    };
    let cause = if header == Err(Unparsed::Invalid) {
        while window.bytes().len() < mistaken::SAMPLE && window.extend().unwrap_or(false) {}
        mistaken::cause(window.bytes())
    } else {
        mistaken::hidden_cause(window.bytes())
    };
    match (cause, header) {
        (Some(cause), _) => Err(Error::Mistaken { name, cause }),
        (None, Err(Unparsed::Invalid)) => Err(Error::NotACapture { name }),
        (None, _) => Ok(()),
    }
}

fn source(path: &Path) -> io::Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(Pipe::new(io::stdin())?));
    }
    let file = std::fs::File::open(path)?;
    Ok(if file.metadata()?.is_file() { Box::new(file) } else { Box::new(Pipe::new(file)?) })
}
