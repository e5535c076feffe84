//! Why a file that was meant to be a capture is none, and what to do about it.

use memchr::{memchr_iter, memmem};

use super::format::count_records;

/// How much of a file's start tells what it is.
pub const SAMPLE: usize = 4096;

const TERMINAL: &str = "it passed through a terminal, which put a CR before each LF; capture \
    again without the -t of ssh, docker or kubectl, or with -w FILE, and copy that file";

/// Bytes at an offset.
type Magic = (usize, &'static [u8]);

const SIGNATURES: [(&[Magic], &str); 4] = [
    (&[(257, b"ustar")], "it is a tar archive; unpack it with tar -xf, and give the files in it"),
    (
        &[
            (0, b"\x28\xb5\x2f\xfd"),
            (0, b"\xfd7zXZ"),
            (0, b"BZh"),
            (0, b"PK\x03\x04"),
            (0, b"\x04\x22\x4d\x18"),
            (0, b"7z\xbc\xaf"),
        ],
        "it is compressed with something other than gzip, so unpack it first",
    ),
    (
        &[(0, b"GMBU"), (0, b"RTSS")],
        "it is a Microsoft Network Monitor (NetMon) file; convert it with editcap -F pcapng IN OUT",
    ),
    (
        &[(0, b"\xff\xfe"), (0, b"\xfe\xff")],
        "it is UTF-16 text, which PowerShell's > makes of any output, beyond repair; capture \
         again with -w FILE and copy that file, or redirect in cmd.exe",
    ),
];

/// For a file that does not start as a capture does.
pub fn cause(start: &[u8]) -> Option<String> {
    let start = &start[..start.len().min(SAMPLE)];
    let has = |&(at, magic): &Magic| start.get(at..).is_some_and(|it| it.starts_with(magic));
    if let Some((_, cause)) = SIGNATURES.iter().find(|(magics, _)| magics.iter().any(has)) {
        return Some((*cause).into());
    }
    let is_text = |byte: &&u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let text = start.iter().take_while(is_text).count();
    let banner =
        |bytes: &[u8]| (0..=text.min(bytes.len())).find(|&at| count_records(&bytes[at..]) > 0);
    if without_carriage_returns(start).is_some_and(|undone| banner(&undone).is_some()) {
        Some(TERMINAL.into())
    } else if let Some(length) = banner(start) {
        // With -U, tcpdump says more after the file's header.
        let remedy = match has_chatter(&start[length..start.len().min(length + 128)]) {
            true => "more follows the header, so capture again".into(),
            false => format!("cut it off with tail -c +{}, or capture again", length + 1),
        };
        Some(format!("it starts with text, such as tcpdump's banner; {remedy} without 2>&1"))
    } else if has_displaced_header(start) {
        let cause = "it was re-encoded as text, as by PowerShell's >, beyond repair; capture \
            again with -w FILE, and copy that file in binary";
        Some(cause.into())
    } else {
        (text >= start.len().min(256))
            .then(|| "it is text, and tcpdump writes a capture only with -w FILE".into())
    }
}

/// For a file that does. A pcap header has no LF, and so comes through a terminal unharmed.
pub fn hidden_cause(start: &[u8]) -> Option<String> {
    let undone = without_carriage_returns(start)?;
    (count_records(&undone) > count_records(start)).then(|| TERMINAL.into())
}

/// Whether `bytes` hold what a capturing tool says on standard error.
pub fn has_chatter(bytes: &[u8]) -> bool {
    ["tcpdump: ", ", link-type ", "Capturing on '", " packet captured", " packets captured"]
        .iter()
        .any(|phrase| memmem::find(bytes, phrase.as_bytes()).is_some())
}

/// What a terminal was given, if `bytes` can be its output.
fn without_carriage_returns(bytes: &[u8]) -> Option<Vec<u8>> {
    let (mut undone, mut from) = (Vec::new(), 0);
    for line_feed in memchr_iter(b'\n', bytes) {
        undone.extend(bytes[from..line_feed].strip_suffix(b"\r")?);
        from = line_feed;
    }
    undone.extend(&bytes[from..]);
    (from > 0).then_some(undone)
}

/// Re-encoding spoils a magic number, and spares the ASCII behind it: pcap's version, or pcapng's
/// byte-order mark.
fn has_displaced_header(start: &[u8]) -> bool {
    let start = &start[..start.len().min(32)];
    [b"\x02\0\x04\0", b"\x4d\x3c\x2b\x1a"].iter().any(|it| memmem::find(start, *it).is_some())
}
