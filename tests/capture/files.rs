//! Files as people really come by them give the clean file's result, or a message with the cause.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use pcap_file::DataLink;
use tempfile::tempdir;

use crate::packets::{Form, Packet, USUAL, load};
use crate::support::{Outcome, analyze, files_in, fixture, project_file};
use crate::{analyze_all, gist};

const PCAPNG: Form = Form { pcapng: true, ..USUAL };
const BANNER: &[u8] = b"tcpdump: listening on any, link-type LINUX_SLL2 (Linux cooked v2)\n";
/// Its one diagnosis needs five seconds to pass.
const TIMEOUT: &str = "responder-crashes-in-handler";

fn form(name: &str) -> PathBuf {
    project_file("proto-fixtures/forms").join(name)
}

fn analyze_contents(contents: &[&[u8]]) -> Outcome {
    let directory = tempdir().unwrap();
    let paths = contents.iter().enumerate().map(|(number, content)| {
        let path = directory.path().join(number.to_string());
        fs::write(&path, content).unwrap();
        path
    });
    analyze_all(&paths.collect::<Vec<_>>())
}

#[track_caller]
fn assert_alike(outcome: &Outcome, recording: &str, said: &str) {
    assert_eq!(gist(outcome), gist(&analyze(fixture(recording))));
    assert!(outcome.stderr.contains(said), "{}", outcome.stderr);
}

#[track_caller]
fn assert_refused(content: &[u8], cause: &str) {
    let Outcome { status, stderr, .. } = analyze_contents(&[content]);
    let is_refused = status.code() == Some(2) && stderr.lines().count() == 1;
    assert!(is_refused && stderr.contains(cause), "{cause}: {stderr}");
}

#[test]
fn what_the_formats_allow_changes_nothing() {
    let clean = analyze(fixture("rollup-in-two-accounts"));
    let mut files = files_in(&form(""));
    files.retain(|path| {
        let name = path.file_name().unwrap().to_str().unwrap();
        name.starts_with("ng-") || name.starts_with("pcap-")
    });
    assert_eq!(files.len(), 5);
    for path in files {
        let outcome = analyze(&path);
        assert_eq!((gist(&outcome), &outcome.stderr), (gist(&clean), &clean.stderr), "{path:?}");
    }
}

#[test]
fn both_sides_of_a_nat_count_once() {
    let outcome = analyze(form("nat-ack-before-work-push.pcap"));
    assert_alike(&outcome, "ack-before-work-push", "before and after NAT, and counted once");
}

#[test]
fn an_error_is_found_inside_a_tunnel() {
    let outcome = analyze(form("vxlan-beside-plain.pcap"));
    assert_alike(&outcome, "batch-same-subject-checked-twice", "on 2 TCP connections");
}

/// Linux's own doing, from `tcpdump -i any` on a node that applies DNAT and masquerades into VXLAN.
/// One client is older than the capture, and two of its packets outgrow the tunnel. ARP, ICMP and
/// DNS pass too.
#[test]
fn a_node_shows_each_operation_once() {
    let outcome = analyze(form("node-with-nat-and-vxlan.pcap"));
    let [diagnosis] = &outcome.diagnoses[..] else { panic!("{outcome:?}") };
    assert_eq!(diagnosis.rule(), "wrong-last-sequence");
    let said = |text| outcome.stderr.contains(text);
    assert!(
        said("2 connections captured both before") && said("on 2 TCP connections"),
        "{outcome:?}"
    );
    assert!(said("2 packets skipped: IP fragments") && !said("gap"), "{outcome:?}");
}

#[test]
fn only_what_could_hide_tcp_qualifies_the_verdict() {
    let packets = load(&fixture("healthy-batch-checks-first-writes"));
    for (link_header, verdict) in [
        (b"DESTINSOURCE\x08\x06", "found no problems\n"),
        (b"DESTINSOURCE\x88\xe5", "found no problems in what it could read\n"),
    ] {
        let beside = Form { link_header, ..USUAL }.encode(&packets);
        let outcome = analyze_contents(&[&USUAL.encode(&packets), &beside]);
        assert!(outcome.stderr.contains(verdict), "{outcome:?}");
    }
}

#[test]
fn time_goes_on_when_the_clock_steps_back() {
    assert_alike(&analyze(form("clock-back-60s.pcap")), TIMEOUT, "stepped back by 60 s");

    let mut packets = load(&fixture(TIMEOUT));
    packets[15..].iter_mut().for_each(|packet| packet.time -= Duration::from_millis(2500));
    let (first, second) = packets.split_at(packets.len() - 4);
    let rotated = analyze_contents(&[&USUAL.encode(first), &USUAL.encode(second)]);
    assert_alike(&rotated, TIMEOUT, "spanning 6.51 s");
}

#[test]
fn files_that_were_joined_are_read_on() {
    let packets = load(&fixture(TIMEOUT));
    for forms in [[USUAL; 3], [PCAPNG; 3], [USUAL, PCAPNG, USUAL]] {
        let parts = packets.chunks(20).zip(forms).flat_map(|(part, form)| form.encode(part));
        let outcome = analyze_contents(&[&parts.collect::<Vec<_>>()]);
        assert_alike(&outcome, TIMEOUT, "is 3 captures joined, as by cat");
    }
}

#[test]
fn an_earlier_capture_that_was_joined_on_times_nothing_out() {
    let packets = load(&fixture("stream-create-collides"));
    let request = packets.iter().position(|it| it.payload.starts_with(b"PUB $JS.API")).unwrap();
    let earlier = [90, 85, 30].map(|seconds| {
        let mut packet =
            Packet { time: packets[0].time - Duration::from_secs(seconds), ..packets[0].clone() };
        packet.tcp.source_port = 1;
        packet
    });
    let joined = [USUAL.encode(&packets[..=request]), USUAL.encode(&earlier)].concat();
    let outcome = analyze_contents(&[&joined]);
    assert!(gist(&outcome).is_empty() && outcome.stderr.contains("out of view"), "{outcome:?}");
}

#[test]
fn a_file_of_which_nothing_can_be_read_is_refused() {
    let packets = load(&fixture(TIMEOUT));
    for form in [USUAL, PCAPNG] {
        let (whole, header) = (form.encode(&packets), form.encode(&[]));
        assert_refused(&whole[..10], "cut off at offset 0");
        assert_refused(&whole[..header.len() + 20], "cut off");
        assert_refused(&[&header[..], &[0xee; 64]].concat(), "damaged");
        let wireless = Form { link: DataLink::IEEE802_11, ..form };
        assert_refused(&wireless.encode(&packets), "link type 105");
        analyze_contents(&[&header]).assert_success();
    }
}

#[test]
fn a_capture_that_was_spoilt_on_its_way_gets_the_cause() {
    let replaced = |bytes: &[u8], old: u8, new: &[u8]| {
        bytes.split(|it| *it == old).collect::<Vec<_>>().join(new)
    };
    for form in [USUAL, PCAPNG] {
        let capture = form.encode(&load(&fixture(TIMEOUT)));
        let with_banner = [BANNER, &capture].concat();
        assert_refused(&with_banner, &format!("tail -c +{}", BANNER.len() + 1));
        let after_header = [&form.encode(&[]), BANNER, &capture].concat();
        assert_refused(&after_header, "tcpdump's banner");
        assert_refused(&[BANNER, &after_header].concat(), "so capture again");
        assert_refused(&replaced(&capture, b'\n', b"\r\n"), "terminal");
        assert_refused(&replaced(&with_banner, b'\n', b"\r\n"), "terminal");

        let text = String::from_utf8_lossy(&capture).replace(['\r', '\n'], "\n\r");
        let wide = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
        assert_refused(&wide.collect::<Vec<_>>(), "PowerShell");
        assert_refused(text.as_bytes(), "PowerShell");

        let mut tar = [&b"nats.pcap"[..], &[0; 503], &capture].concat();
        tar[257..262].copy_from_slice(b"ustar");
        assert_refused(&tar, "tar -xf");

        for at in [capture.len(), capture.len() - 200] {
            let with_counts = [&capture[..at], b"52 packets captured\n", &capture[at..]].concat();
            assert_alike(&analyze_contents(&[&with_counts]), TIMEOUT, "without 2>&1");
        }
    }
    assert_refused(&[&b"GMBU\0\x02\x01\0"[..], &[0; 120]].concat(), "NetMon");
}
