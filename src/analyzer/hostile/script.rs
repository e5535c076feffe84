//! Several connections' traffic as one string of bytes, which stays meaningful when it is mutated.
//!
//! Any bytes are a script. Lines are set apart by a mark rather than by their length, and messages
//! carry no sizes, so a change inside one reaches the trackers instead of breaking the framing.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::nats::{Head, Op};
use super::{
    Decoder, Ending, Frame, Input, Opened, Record, Side, Step, Time, Visitor, read_capture,
};

const MARK: u8 = 0xfe;
const CONNECTIONS: u8 = 16;
const START: Time = Time::from_unix_nanos(1_767_607_200_000_000_000);

#[derive(Clone, Copy)]
enum Act {
    Bytes,
    /// A control line without its verb and sizes, a line feed, and the payload.
    Message,
    Open,
    Join,
    Gap,
    Block,
    Unblock,
    Close,
    Reset,
    Finish,
}

/// In the order of their declaration.
const ACTS: [Act; 10] = {
    use Act::*;
    [Bytes, Message, Open, Join, Gap, Block, Unblock, Close, Reset, Finish]
};

/// Each line is an act, a connection and side, a pause, and then its data.
pub fn lines(script: &[u8]) -> impl Iterator<Item = &[u8]> {
    script.split(|byte| *byte == MARK)
}

pub fn join(lines: &[Vec<u8>]) -> Vec<u8> {
    lines.join(&MARK)
}

/// Hands `each` the script's records, and returns the time of the last.
pub fn play(script: &[u8], mut each: impl FnMut(Record<'_>)) -> Time {
    let mut time = START;
    for line in lines(script) {
        let [act, who, pause, data @ ..] = line else { continue };
        time = time + length_of(*pause);
        let connection = u64::from(who / 2 % CONNECTIONS);
        let side = if who % 2 == 0 { Side::Client } else { Side::Server };
        let open = |from_start| {
            let address = |port| SocketAddr::from(([127, 0, 0, 1], port));
            let (client, server) = (address(50_000 + connection as u16), address(4222));
            Step::Open(Opened { id: connection, client, server, from_start })
        };
        let framed;
        let step = match ACTS[usize::from(*act) % ACTS.len()] {
            Act::Bytes => Step::Input(Input::Bytes { from: side, bytes: data }),
            Act::Message => {
                framed = with_sizes(side, data);
                Step::Input(Input::Bytes { from: side, bytes: &framed })
            }
            Act::Open => open(true),
            Act::Join => open(false),
            Act::Gap => {
                let length = data.first().map(|length| u64::from(*length));
                Step::Input(Input::Gap { from: side, length })
            }
            Act::Block => Step::Input(Input::Blocked { reader: side }),
            Act::Unblock => Step::Input(Input::Unblocked { reader: side }),
            Act::Close => Step::Input(Input::Closed { by: side, how: Ending::Fin }),
            Act::Reset => Step::Input(Input::Closed { by: side, how: Ending::Reset }),
            Act::Finish => Step::Finish,
        };
        if matches!(step, Step::Open(_)) {
            each(Record { time, connection, step: Step::Finish });
        }
        each(Record { time, connection, step });
    }
    time
}

/// From nothing to an hour, each a tenth longer than the one before.
fn length_of(pause: u8) -> Duration {
    Duration::from_micros(1.091_f64.powi(pause.into()) as u64 - 1)
}

fn with_sizes(from: Side, message: &[u8]) -> Vec<u8> {
    let mut parts = message.splitn(2, |byte| *byte == b'\n');
    let (route, payload) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let verb = if from == Side::Client { "PUB " } else { "MSG " };
    let blank_line = payload.windows(4).position(|bytes| bytes == b"\r\n\r\n");
    let (verb, sizes) = match blank_line.filter(|_| payload.starts_with(b"NATS/1.0")) {
        Some(at) => (format!("H{verb}"), format!(" {} {}\r\n", at + 4, payload.len())),
        None => (verb.to_owned(), format!(" {}\r\n", payload.len())),
    };
    [verb.as_bytes(), route, sizes.as_bytes(), payload, b"\r\n"].concat()
}

/// The capture files in a folder, by name.
pub fn recordings(folder: &Path) -> Vec<PathBuf> {
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = files
        .filter(|file| file.to_string_lossy().trim_end_matches(".gz").ends_with(".pcap"))
        .collect();
    files.sort();
    files
}

/// The script that comes closest to a recording.
pub fn transcribe(recording: &Path) -> Vec<u8> {
    let (mut scribe, mut decoders) = (Scribe::default(), HashMap::new());
    let mut clock = None;
    let each = |Record { time, connection, step }: Record<'_>| {
        let clock = clock.get_or_insert(time);
        scribe.pause = (0..MARK).rfind(|pause| length_of(*pause) <= time - *clock).unwrap_or(0);
        *clock = *clock + length_of(scribe.pause);
        scribe.connection = connection;
        let Step::Input(Input::Bytes { from, bytes }) = step else { return scribe.step(step) };
        // Only plain NATS is taken apart. MQTT and WebSocket stay as they are.
        let new = || bytes.starts_with(b"INFO").then(|| Decoder::new(true));
        match decoders.entry(connection).or_insert_with(new) {
            Some(decoder) => {
                scribe.streams.entry((connection, from)).or_default().extend(bytes);
                decoder.feed(from, bytes, &mut scribe);
            }
            None => scribe.step(step),
        }
    };
    read_capture(&[recording.to_owned()], |_| {}, each).unwrap();
    join(&scribe.lines)
}

#[derive(Default)]
struct Scribe {
    lines: Vec<Vec<u8>>,
    streams: HashMap<(u64, Side), Vec<u8>>,
    connection: u64,
    pause: u8,
}

impl Scribe {
    fn step(&mut self, step: Step<'_>) {
        let (act, side) = match step {
            Step::Open(Opened { from_start: true, .. }) => (Act::Open, Side::Client),
            Step::Open(_) => (Act::Join, Side::Client),
            Step::Finish => (Act::Finish, Side::Client),
            Step::Input(input) => match input {
                Input::Bytes { from, bytes } => return self.write(Act::Bytes, from, bytes),
                Input::Gap { from, .. } => (Act::Gap, from),
                Input::Blocked { reader } => (Act::Block, reader),
                Input::Unblocked { reader } => (Act::Unblock, reader),
                Input::Closed { by, how: Ending::Fin } => (Act::Close, by),
                Input::Closed { by, .. } => (Act::Reset, by),
                Input::TlsFailed { .. }
                | Input::ProxyHeaderRefused { .. }
                | Input::WentDark { .. }
                | Input::CameBack
                | Input::Aside(_)
                | Input::Tick => return,
            },
        };
        self.write(act, side, &[]);
    }

    fn write(&mut self, act: Act, side: Side, data: &[u8]) {
        let who = (self.connection % u64::from(CONNECTIONS)) as u8 * 2 + side as u8;
        let head = [act as u8, who, std::mem::take(&mut self.pause)];
        let data = data.iter().map(|&byte| if byte == MARK { !0 } else { byte });
        self.lines.push(head.into_iter().chain(data).collect());
    }
}

impl Visitor for Scribe {
    fn wants_body(&mut self, _from: Side, _head: &Head<'_>) -> bool {
        true
    }

    fn frame(&mut self, from: Side, frame: Frame<'_>, span: Range<u64>) {
        let stream = &self.streams[&(self.connection, from)];
        let slice = |span: Range<u64>| &stream[span.start as usize..span.end as usize];
        let (act, data) = match frame {
            Frame::Nats(Op::Pub(message) | Op::Msg(message)) => {
                let head = message.head;
                let route = [head.subject, head.sid, head.reply.unwrap_or_default()].join(&b' ');
                let headers = slice(head.header_span(&span));
                (Act::Message, [&route[..], b"\n", headers, message.body].concat())
            }
            _ => (Act::Bytes, slice(span).to_vec()),
        };
        self.write(act, from, &data);
    }
}
