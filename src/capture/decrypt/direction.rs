//! One side's records: cut, opened, and found again after a gap.
//!
//! No handshake message is read. A record's tag shows which key and sequence number it has, so
//! the end of the handshake, a key update and a loss are all met in one way: by trying.

use memchr::memmem;

use super::keys::{Key, Plaintext};
use super::record::{APPLICATION_DATA, Framed, HEADER, TlsRecord};

/// A header and a tag.
const SMALLEST_RECORD: u64 = HEADER as u64 + 16;
/// How many bytes are decrypted on trial for one record, and in all until one opens.
const EFFORT_PER_RECORD: usize = 32 << 20;
const EFFORT: usize = 4 * EFFORT_PER_RECORD;
/// What a trial costs besides its bytes.
const TRIAL_OVERHEAD: usize = 256;

pub struct Direction {
    /// Those that the next record may have, the likeliest first.
    keys: Vec<Key>,
    /// The start of a record.
    partial: Vec<u8>,
    /// Since a record last opened.
    loss: Loss,
    is_searching: bool,
}

#[derive(Default)]
struct Loss {
    bytes: u64,
    /// Spent on records that did not open.
    effort: usize,
}

pub enum Found<'a> {
    Record {
        content_type: u8,
        content: &'a [u8],
    },
    /// Bytes were passed over that may have held application data.
    Loss,
    /// What was passed over since the last record turns out to have held none.
    Continuity,
}

impl Direction {
    pub fn new(keys: Vec<Key>) -> Self {
        Self { keys, partial: Vec::new(), loss: Loss::default(), is_searching: false }
    }

    pub fn weight(&self) -> usize {
        self.keys.capacity() * size_of::<Key>() + self.partial.capacity()
    }

    /// Whether the latest records that were captured whole did not open.
    pub fn is_stuck(&self) -> bool {
        self.loss.effort > 0
    }

    pub fn lacks_application_key(&self) -> bool {
        self.keys.iter().all(Key::is_for_handshake)
    }

    /// Also lets go of the record that was in progress.
    pub fn gap(&mut self, length: Option<u64>) {
        let partial = std::mem::take(&mut self.partial).len() as u64;
        self.lose(length.unwrap_or(u64::MAX).saturating_add(partial));
    }

    pub fn read(&mut self, bytes: &[u8], scratch: &mut Vec<u8>, out: &mut impl FnMut(Found<'_>)) {
        let mut held = std::mem::take(&mut self.partial);
        if held.is_empty() {
            self.partial = self.cut(bytes, scratch, out).to_vec();
            return;
        }
        held.extend_from_slice(bytes);
        let rest = self.cut(&held, scratch, out);
        self.partial = if rest.len() == held.len() { held } else { rest.to_vec() };
    }

    /// Returns the start of a record that is not whole yet.
    fn cut<'a>(
        &mut self,
        mut bytes: &'a [u8],
        scratch: &mut Vec<u8>,
        out: &mut impl FnMut(Found<'_>),
    ) -> &'a [u8] {
        loop {
            if self.is_searching {
                let start = memmem::find(bytes, &[APPLICATION_DATA, 3, 3]);
                let start = start.unwrap_or(bytes.len().saturating_sub(2));
                self.lose(start as u64);
                bytes = &bytes[start..];
            }
            let taken = match TlsRecord::first(bytes) {
                Framed::Partial => break,
                Framed::Whole(record) if self.take(record, scratch, out) => record.size(),
                // It may have only looked like a record, and hide the start of one.
                _ => {
                    self.lose(1);
                    1
                }
            };
            bytes = &bytes[taken..];
        }
        if self.is_searching {
            out(Found::Loss);
        }
        bytes
    }

    fn lose(&mut self, bytes: u64) {
        self.loss.bytes = self.loss.bytes.saturating_add(bytes);
        self.is_searching = true;
    }

    /// False if it does not open.
    fn take(
        &mut self,
        record: TlsRecord<'_>,
        scratch: &mut Vec<u8>,
        out: &mut impl FnMut(Found<'_>),
    ) -> bool {
        if !record.is_encrypted() {
            out(Found::Record { content_type: record.content_type(), content: record.fragment });
            return true;
        }
        let Some((index, skipped, plaintext)) = self.try_keys(record, scratch) else {
            return false;
        };
        let key = &mut self.keys[index];
        if std::mem::take(&mut self.is_searching) {
            let is_whole = key.is_for_handshake() || (skipped == 0 && key.continues());
            out(if is_whole { Found::Continuity } else { Found::Loss });
        }
        self.loss = Loss::default();
        let is_new = key.sequence == 0 && !key.is_for_handshake();
        key.sequence += skipped + 1;
        if is_new {
            let key = self.keys.swap_remove(index);
            let updated = key.updated();
            self.keys = [key].into_iter().chain(updated).collect();
        }
        let Plaintext { content_type, content } = plaintext;
        out(Found::Record { content_type, content: &scratch[content] });
        true
    }

    /// Which key opens the record, and how many of that key's records were missed before it.
    fn try_keys(
        &mut self,
        record: TlsRecord<'_>,
        scratch: &mut Vec<u8>,
    ) -> Option<(usize, u64, Plaintext)> {
        if self.loss.effort >= EFFORT {
            return None;
        }
        let round = self.keys.len().max(1) * (record.size() + TRIAL_OVERHEAD);
        let most = (self.loss.bytes / SMALLEST_RECORD).min((EFFORT_PER_RECORD / round) as u64);
        self.loss.effort += (most as usize + 1) * round;
        (0..=most).find_map(|skipped| {
            self.keys.iter().enumerate().find_map(|(index, key)| {
                Some((index, skipped, key.open(record, key.sequence + skipped, scratch)?))
            })
        })
    }
}
