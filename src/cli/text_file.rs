//! Reads text files as editors and shells on any system save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};

/// Far more than any settings file; a capture named by mistake is not read whole.
const MAX_BYTES: u64 = 64 << 20;

pub fn read(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
        decode(&bytes).context("it is not text in UTF-8 or UTF-16; save it as UTF-8")
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Windows PowerShell's `>` writes UTF-16. Without a byte-order mark, a zero byte gives that away.
fn decode(bytes: &[u8]) -> Option<String> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => str::from_utf8(bytes).ok()?.to_owned(),
    };
    Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        for saved in ["a = 'é'\r\n", "\u{feff}a = 'é'\r\n"] {
            let little: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<_> = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [saved.as_bytes(), &little, &big] {
                assert_eq!(decode(bytes).as_deref(), Some("a = 'é'\n"));
            }
        }
    }

    #[test]
    fn other_encodings_are_refused_rather_than_guessed() {
        assert_eq!(decode(b"a = '\xe9'"), None);
        assert_eq!(decode(b"\xff\xfea"), None);
    }
}
