//! A small file can unpack to far more unfinished frames than there is memory for.

use std::fs;
use std::process::Command;
use std::time::Duration;

use etherparse::TcpHeader;

use super::packets::{Packet, USUAL};
use super::support::{Outcome, binary};

/// Clients that each send most of a 1 MB header block, and no more.
fn unfinished_headers(clients: u16) -> Vec<Packet> {
    let text = format!("HPUB a 1000000 1000000\r\nNATS/1.0\r\nA: {}", "x".repeat(990_000));
    let mut packets = Vec::new();
    for port in 20_000..20_000 + clients {
        let mut add = |sequence, payload: &[u8]| {
            let mut tcp = TcpHeader::new(port, 4222, sequence, u16::MAX);
            tcp.syn = payload.is_empty();
            packets.push(Packet { time: Duration::from_secs(1), tcp, payload: payload.to_vec() });
        };
        add(0, b"");
        (1..).step_by(60_000).zip(text.as_bytes().chunks(60_000)).for_each(|(at, it)| add(at, it));
    }
    packets
}

#[test]
fn every_reader_sheds_unfinished_frames_and_says_so() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("in.pcap"), USUAL.encode(&unfinished_headers(80))).unwrap();
    for (arguments, admission) in [
        ("analyze in.pcap", " unfinished_frames "),
        ("trace in.pcap", " unfinished_frames "),
        ("redact in.pcap out.pcapng", "had no room"),
    ] {
        // Past this cap on its data, an allocation fails and the process aborts.
        let script = format!("ulimit -d 65536 && exec \"$0\" {arguments} --memory-limit 64MiB");
        let mut command = crate::support::isolated(Command::new("sh"));
        let outcome =
            Outcome::of(command.args(["-c", &script]).arg(binary()).current_dir(&directory));
        outcome.assert_success();
        assert!(outcome.stderr.contains(admission), "{outcome}");
    }
}
