//! A visitor that writes frames down, and checks each against the stream that it came from.
//! The fuzz targets use this file too.

use std::ops::Range;

use super::nats::{Head, Message, Op};
use super::{Decoder, Frame, Side, Visitor};

/// Large bodies are wanted on this subject only.
pub const WANTED: &str = "wanted";

#[derive(Debug, Default)]
pub struct Transcript {
    pub lines: Vec<Line>,
    /// The size of each message that `wants_body` was asked about.
    pub asked: Vec<usize>,
    /// Each direction's protocol stream, with zeros for what was lost.
    pub streams: [Vec<u8>; 2],
    /// Where each direction's last frame ended.
    ends: [u64; 2],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub from: Side,
    pub span: Range<u64>,
    pub text: String,
}

impl Transcript {
    /// Decodes a connection from its start, cutting each turn into reads of these sizes in rotation.
    pub fn of(turns: &[(Side, impl AsRef<[u8]>)], read_sizes: &[usize]) -> Self {
        let (mut decoder, mut transcript) = (Decoder::new(true), Self::default());
        let mut sizes = read_sizes.iter().cycle();
        for (from, bytes) in turns {
            let mut bytes = bytes.as_ref();
            while !bytes.is_empty() {
                let size = sizes.next().map_or(bytes.len(), |&size| size.clamp(1, bytes.len()));
                decoder.feed(*from, &bytes[..size], &mut transcript);
                bytes = &bytes[size..];
            }
        }
        transcript
    }

    /// Decodes the turns whole and in pieces, and panics if that makes a difference.
    pub fn however_split(turns: &[(Side, impl AsRef<[u8]>)], read_sizes: &[usize]) -> Self {
        let (whole, pieces) = (Self::of(turns, &[]), Self::of(turns, read_sizes));
        // An inflater that meets damage drops the output it has not handed over yet.
        let damaged =
            |it: &Self| it.lines.last().is_some_and(|line| line.text.contains("does not inflate"));
        if !damaged(&whole) && !damaged(&pieces) {
            assert_eq!(whole.lines, pieces.lines, "with reads of {read_sizes:?}");
            assert_eq!(whole.asked, pieces.asked, "with reads of {read_sizes:?}");
        }
        whole
    }

    pub fn bytes(&self, from: Side, span: Range<u64>) -> &[u8] {
        &self.streams[from as usize][span.start as usize..span.end as usize]
    }

    fn message(&self, verb: &str, from: Side, message: &Message<'_>, span: &Range<u64>) -> String {
        let Message { head, headers, body } = message;
        if !body.is_empty() {
            let start = head.body_span(span).start;
            assert!(
                self.bytes(from, start..start + body.len() as u64) == *body,
                "body out of place"
            );
        }
        let mut words = vec![verb.to_owned(), show(head.subject)];
        words.extend((!head.sid.is_empty()).then(|| format!("sid={}", show(head.sid))));
        words.extend(head.reply.map(|reply| format!("reply={}", show(reply))));
        if !headers.is_empty() {
            let block = self.bytes(from, head.header_span(span));
            assert!(*headers == super::nats::Headers::new(block), "headers out of place");
            words.extend(headers.status().map(|status| format!("status={}", status.code)));
            words.extend(
                headers.iter().map(|(name, value)| format!("{}={}", show(name), show(value))),
            );
        }
        words.push(match message.whole_body() {
            Some(body) if body.len() <= 64 => format!("[{}]", show(body)),
            _ => format!("[{} of {} bytes]", body.len(), message.body_size()),
        });
        words.join(" ")
    }

    fn describe(&self, from: Side, frame: &Frame<'_>, span: &Range<u64>) -> String {
        let secrets = |ranges: &[Range<usize>]| -> Vec<String> {
            let head = self.bytes(from, span.clone());
            ranges.iter().map(|range| show(&head[range.clone()])).collect()
        };
        match frame {
            Frame::Nats(Op::Pub(message)) => self.message("pub", from, message, span),
            Frame::Nats(Op::Msg(message)) => self.message("msg", from, message, span),
            Frame::Nats(Op::Info(json)) => format!("info {}", String::from_utf8_lossy(json)),
            Frame::Nats(Op::Connect(json)) => format!("connect {}", String::from_utf8_lossy(json)),
            Frame::Nats(Op::Err(text)) => format!("err {}", show(text)),
            Frame::Nats(Op::Sub { subject, queue, sid }) => {
                let queue =
                    queue.map(|queue| format!(" queue={}", show(queue))).unwrap_or_default();
                format!("sub {}{queue} sid={}", show(subject), show(sid))
            }
            Frame::Nats(Op::Unsub { sid, max }) => format!("unsub {} {max:?}", show(sid)),
            Frame::Nats(op) => format!("{op:?}").to_lowercase(),
            Frame::Mqtt(packet) => format!("{packet:?}"),
            Frame::UpgradeRequest(it) => {
                format!("get {} {:?} {:?}", it.path, it.forwarded_for, secrets(&it.secrets))
            }
            Frame::UpgradeReply(it) => format!("http {} {:?}", it.status, secrets(&it.secrets)),
            Frame::ProxyHeader { client } => format!("proxy {client:?}"),
            Frame::Unreadable(why) => format!("{why:?}"),
        }
    }
}

impl Visitor for Transcript {
    fn wants_body(&mut self, _: Side, head: &Head<'_>) -> bool {
        self.asked.push(head.total_size);
        head.subject == WANTED.as_bytes()
    }

    fn frame(&mut self, from: Side, frame: Frame<'_>, span: Range<u64>) {
        assert!(self.ends[from as usize] <= span.start, "frames overlap");
        self.ends[from as usize] = span.end;
        let text = self.describe(from, &frame, &span);
        self.lines.push(Line { from, span, text });
    }

    fn stream(&mut self, from: Side, position: u64, bytes: &[u8]) {
        let stream = &mut self.streams[from as usize];
        assert!(stream.len() as u64 <= position, "the stream went backwards");
        stream.resize(position as usize, 0);
        stream.extend_from_slice(bytes);
    }
}

fn show(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}
