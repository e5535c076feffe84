//! Reads the text files that a user names: UTF-8, or UTF-16 with a byte-order mark.
//!
//! No error quotes the path, since a secret may have been given in its place.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;

/// Far more than any settings file, so that a capture named by mistake is not read whole.
const MAX_MEBIBYTES: u64 = 2;

pub fn read(path: &Path) -> io::Result<String> {
    read_up_to(path, MAX_MEBIBYTES)
}

pub fn read_up_to(path: &Path, mebibytes: u64) -> io::Result<String> {
    match decode(path, mebibytes)? {
        (text, false) => Ok(text),
        (_, true) => Err(io::Error::other("it is not text in UTF-8 or UTF-16; save it as UTF-8")),
    }
}

/// For PEM and key logs, whose content is ASCII and whose comments may be in any encoding.
pub fn read_lossy(path: &Path) -> io::Result<String> {
    read_lossy_up_to(path, MAX_MEBIBYTES)
}

pub fn read_lossy_up_to(path: &Path, mebibytes: u64) -> io::Result<String> {
    Ok(decode(path, mebibytes)?.0)
}

/// The text, and whether malformed bytes were replaced in it.
fn decode(path: &Path, mebibytes: u64) -> io::Result<(String, bool)> {
    let mut bytes = Vec::new();
    File::open(path)?.take((mebibytes << 20) + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > mebibytes << 20 {
        return Err(io::Error::other(format!("it is larger than {mebibytes} MiB")));
    }
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    Ok((text.into_owned(), is_malformed))
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;

    use super::*;

    fn saved(bytes: &[u8]) -> NamedTempFile {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        file
    }

    #[test]
    fn a_byte_order_mark_chooses_the_encoding_and_is_dropped() {
        let (text, marked) = ("a = 'é'\n", "\u{feff}a = 'é'\n");
        let little: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<_> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes(), marked.as_bytes(), &little, &big] {
            assert_eq!(read(saved(bytes).path()).unwrap(), text);
        }
    }

    #[test]
    fn other_encodings_are_refused_rather_than_guessed() {
        for bytes in [&b"a = '\xe9'"[..], b"\xff\xfea"] {
            let error = read(saved(bytes).path()).unwrap_err();
            assert!(error.to_string().ends_with("save it as UTF-8"), "{error}");
        }
        assert_eq!(read_lossy(saved(b"\xe9\nPEM").path()).unwrap(), "\u{fffd}\nPEM");
    }
}
