//! Removes the cluster's addresses from every INFO that a server sends.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use super::info::Info;
use crate::wire::nats::{Head, Op};
use crate::wire::{Decoder, Frame, Side, Visitor};

/// Follows the server's frames, so that a payload that looks like INFO is never touched.
/// Once the stream cannot be read, as when TLS passes through, it changes nothing more.
pub struct UrlHider {
    decoder: Decoder,
    frames: Frames,
    /// The start of an INFO whose end is still to come.
    held: Vec<u8>,
    /// The position in the server's stream of the first byte that has not been let through.
    position: u64,
}

#[derive(Default)]
struct Frames {
    infos: Vec<Range<u64>>,
    /// Where the frame in progress starts.
    next: u64,
    unreadable: bool,
}

impl Visitor for Frames {
    fn wants_body(&mut self, _: Side, _: &Head<'_>) -> bool {
        false
    }

    fn frame(&mut self, _: Side, frame: Frame<'_>, span: Range<u64>) {
        self.next = span.end;
        match frame {
            Frame::Nats(Op::Info(_)) => self.infos.push(span),
            Frame::Unreadable(_) => self.unreadable = true,
            _ => {}
        }
    }
}

impl Default for UrlHider {
    fn default() -> Self {
        Self {
            decoder: Decoder::new(true),
            frames: Frames::default(),
            held: Vec::new(),
            position: 0,
        }
    }
}

impl UrlHider {
    /// What to forward in place of the server's next bytes.
    pub fn pass<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.decoder.feed(Side::Server, bytes, &mut self.frames);
        if self.held.is_empty()
            && self.frames.infos.is_empty()
            && self.unfinished_info(bytes).is_none()
        {
            self.position += bytes.len() as u64;
            return bytes.into();
        }
        let mut ready = mem::take(&mut self.held);
        ready.extend_from_slice(bytes);
        if let Some(start) = self.unfinished_info(&ready) {
            self.held = if start == 0 { mem::take(&mut ready) } else { ready.split_off(start) };
        }
        let edited = self.edit(&ready);
        self.position += ready.len() as u64;
        edited.into()
    }

    /// What was being held back when the server's stream ended.
    pub fn into_held(self) -> Option<Vec<u8>> {
        Some(self.held).filter(|held| !held.is_empty())
    }

    fn edit(&mut self, ready: &[u8]) -> Vec<u8> {
        let (mut edited, mut copied) = (Vec::with_capacity(ready.len()), 0);
        for span in mem::take(&mut self.frames.infos) {
            if let Some((start, end)) = self.offset(span.start).zip(self.offset(span.end))
                && let Some(mut info) = ready.get(start..end).and_then(Info::parse)
            {
                info.hide_cluster_urls();
                edited.extend_from_slice(&ready[copied..start]);
                edited.extend_from_slice(&info.into_line());
                copied = end;
            }
        }
        edited.extend_from_slice(&ready[copied..]);
        edited
    }

    /// Where in `unsent` an INFO begins that has not ended. No other operation starts with its letter.
    fn unfinished_info(&self, unsent: &[u8]) -> Option<usize> {
        let start = self.offset(self.frames.next).filter(|_| !self.frames.unreadable)?;
        unsent.get(start)?.eq_ignore_ascii_case(&b'I').then_some(start)
    }

    fn offset(&self, position: u64) -> Option<usize> {
        position.checked_sub(self.position)?.try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTED: &str = "INFO {\"port\":1,\"connect_urls\":[\"a:1\"],\"ldm\":true} \r\n";
    const HIDDEN: &str = "INFO {\"port\":1,\"ldm\":true} \r\n";

    fn assert_passes_as(stream: &str, expected: &str) {
        for size in 1..=stream.len() {
            let mut hider = UrlHider::default();
            let reads = stream.as_bytes().chunks(size);
            let mut passed: Vec<u8> =
                reads.flat_map(|read| hider.pass(read).into_owned()).collect();
            passed.extend(hider.into_held().unwrap_or_default());
            assert_eq!(String::from_utf8(passed).unwrap(), expected, "in reads of {size}");
        }
    }

    #[test]
    fn edits_every_info_and_no_payload() {
        let message = format!("MSG a 1 {}\r\n{LISTED}\r\n", LISTED.len());
        let stream = |info| format!("{info}PING\r\n{message}{info}{info}{message}");
        assert_passes_as(&stream(LISTED), &stream(HIDDEN));
    }

    #[test]
    fn loses_nothing_of_a_stream_that_is_cut_or_unreadable() {
        for rest in ["INFO {\"connect_u", "INFO not json\r\n", &format!("INTO {LISTED}{LISTED}")] {
            assert_passes_as(&format!("{LISTED}{rest}"), &format!("{HIDDEN}{rest}"));
        }
    }

    #[test]
    fn holds_back_nothing_but_an_info() {
        let mut hider = UrlHider::default();
        assert_eq!(*hider.pass(b"PING\r\nMSG a 1 5\r\n"), *b"PING\r\nMSG a 1 5\r\n");
        assert_eq!(*hider.pass(b"INFO"), *b"INFO");
        assert_eq!(*hider.pass(b" \r\nINFO"), *b" \r\n");
    }
}
