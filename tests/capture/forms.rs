//! Every form of a capture gives the clean file's diagnoses, or says what was lost.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use pcap_file::pcap::PcapTsResolution;
use pcap_file::{DataLink, Endianness};
use tempfile::tempdir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::packets::{Form, Packet, USUAL, load};
use crate::support::{Outcome, analyze, fixture, natsleuth, soon};
use crate::{analyze_all, gist};

/// Between them: two connections, timers, a stalled reader, resets, STAN and MQTT.
const SAMPLES: [&str; 6] = [
    "batch-same-subject-checked-twice",
    "consumer-ack-policy-seen-elsewhere",
    "slow-handler-push",
    "subscriber-stops-reading",
    "stan-ack-before-work",
    "mqtt-duplicate-client-id",
];

/// `files` turns a recording's packets into the contents of the files that are analysed in its place.
#[track_caller]
fn assert_reads_alike(form: &str, files: impl Fn(Vec<Packet>) -> Vec<Vec<u8>>) {
    let operations = |outcome: &Outcome| {
        outcome.stderr.lines().find(|line| line.contains("checked")).map(str::to_owned)
    };
    for name in SAMPLES {
        let directory = tempdir().unwrap();
        let mut paths = Vec::new();
        for content in files(load(&fixture(name))) {
            paths.push(directory.path().join(paths.len().to_string()));
            fs::write(paths.last().unwrap(), content).unwrap();
        }
        let (clean, other) = (analyze(fixture(name)), analyze_all(&paths));
        assert_eq!(gist(&other), gist(&clean), "{name} as {form}");
        assert_eq!(
            operations(&other),
            operations(&clean).or(Some(String::new())),
            "{name} as {form}"
        );
    }
}

#[test]
fn file_formats() {
    let big = Endianness::Big;
    for form in [
        Form { endianness: big, ..USUAL },
        Form { resolution: PcapTsResolution::NanoSecond, ..USUAL },
        Form { pcapng: true, ..USUAL },
        Form { pcapng: true, endianness: big, ..USUAL },
    ] {
        assert_reads_alike(&format!("{form:?}"), |packets| vec![form.encode(&packets)]);
    }
    assert_reads_alike("gzip", |packets| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&USUAL.encode(&packets)).unwrap();
        vec![encoder.finish().unwrap()]
    });
}

#[test]
fn link_types() {
    let links: [(DataLink, &[u8], bool); 7] = [
        (DataLink::ETHERNET, b"DESTINSOURCE\x88\xa8\0\x01\x81\0\0\x02\x08\0", false),
        (DataLink::ETHERNET, b"DESTINSOURCE\x86\xdd", true),
        (DataLink::LINUX_SLL, b"\0\0\x03\x04\0\x06SOURCE\0\0\x08\0", false),
        (DataLink::LINUX_SLL2, b"\x86\xdd\0\0\0\0\0\x01\x03\x04\0\x06SOURCE\0\0", true),
        (DataLink::NULL, b"\x1e\0\0\0", true),
        (DataLink::LOOP, b"\0\0\0\x02", false),
        (DataLink::RAW, b"", false),
    ];
    for (link, link_header, ipv6) in links {
        let form = Form { link, link_header, ipv6, ..USUAL };
        assert_reads_alike(&format!("{form:?}"), |packets| vec![form.encode(&packets)]);
    }
}

#[test]
fn doubled_retransmitted_and_reordered_packets() {
    assert_reads_alike("doubled", |packets| {
        vec![USUAL.encode(
            &packets.into_iter().flat_map(|packet| [packet.clone(), packet]).collect::<Vec<_>>(),
        )]
    });
    assert_reads_alike("retransmitted", |mut packets| {
        for at in (3..packets.len() - 3)
            .rev()
            .step_by(2)
            .filter(|&at| !packets[at].payload.is_empty())
            .collect::<Vec<_>>()
        {
            packets.insert(at + 3, Packet { time: packets[at + 2].time, ..packets[at].clone() });
        }
        vec![USUAL.encode(&packets)]
    });
    assert_reads_alike("second half of each segment first", |packets| {
        let halves = packets.into_iter().flat_map(|mut first| {
            let mut second = first.clone();
            second.payload = first.payload.split_off(first.payload.len() / 2);
            second.tcp.sequence_number =
                second.tcp.sequence_number.wrapping_add(first.payload.len() as u32);
            first.tcp.fin &= first.payload.is_empty();
            [second, first]
        });
        vec![USUAL.encode(&halves.collect::<Vec<_>>())]
    });
}

#[test]
fn sequence_numbers_that_wrap() {
    assert_reads_alike("wrapping", |mut packets| {
        let mut origins = HashMap::new();
        for Packet { tcp, .. } in &mut packets {
            let ports = (tcp.source_port, tcp.destination_port);
            let own = *origins.entry(ports).or_insert(tcp.sequence_number.wrapping_add(20));
            let peer = origins.get(&(ports.1, ports.0)).unwrap_or(&0);
            tcp.sequence_number = tcp.sequence_number.wrapping_sub(own);
            tcp.acknowledgment_number = tcp.acknowledgment_number.wrapping_sub(*peer);
        }
        vec![USUAL.encode(&packets)]
    });
}

#[test]
fn several_files() {
    assert_reads_alike("rotated, named last first", |packets| {
        packets.chunks(7).rev().map(|part| USUAL.encode(part)).collect()
    });
    assert_reads_alike("seen on two hosts", |packets| {
        let later = packets.iter().map(|packet| Packet {
            time: packet.time + Duration::from_millis(3),
            ..packet.clone()
        });
        vec![
            Form { pcapng: true, ..USUAL }.encode(&later.collect::<Vec<_>>()),
            USUAL.encode(&packets),
        ]
    });
}

#[test]
fn time_that_passes_in_another_file_is_not_silence() {
    let directory = tempdir().unwrap();
    let packets = load(&fixture("stream-create-collides"));
    let request = packets.iter().position(|it| it.payload.starts_with(b"PUB $JS.API")).unwrap();
    let (waiting, last) = (&packets[..=request], packets.last().unwrap());
    let a_minute_later =
        |packet: &Packet| Packet { time: packet.time + Duration::from_secs(60), ..packet.clone() };
    let mut elsewhere = packets[0].clone();
    (elsewhere.time, elsewhere.tcp.source_port) = (elsewhere.time - Duration::from_secs(1), 1);
    let another_host = vec![elsewhere.clone(), a_minute_later(&elsewhere)];
    let after_a_missing_file = vec![a_minute_later(last)];
    for other in [another_host, after_a_missing_file] {
        let paths = ["first", "other"].map(|name| directory.path().join(name));
        fs::write(&paths[0], USUAL.encode(waiting)).unwrap();
        fs::write(&paths[1], USUAL.encode(&other)).unwrap();
        let outcome = analyze_all(&paths);
        assert!(gist(&outcome).is_empty() && outcome.stderr.contains("out of view"), "{outcome:?}");
    }
}

#[tokio::test]
async fn standard_input_is_reported_on_before_it_ends() {
    let mut command = tokio::process::Command::from(natsleuth());
    command.args(["analyze", "--format", "json", "-"]).kill_on_drop(true);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let recording = fixture("stream-create-collides");
    child.stdin.as_mut().unwrap().write_all(&fs::read(&recording).unwrap()).await.unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let first = soon("a diagnosis while the pipe is open", lines.next_line()).await.unwrap();
    assert_eq!(first.as_deref(), analyze(recording).stdout.lines().next());
    assert!(soon("the exit", child.wait()).await.unwrap().success());
}

#[test]
fn damage_is_located_and_what_precedes_it_is_reported() {
    let directory = tempdir().unwrap();
    let recording = fixture("stream-create-collides");
    let (packets, path) = (load(&recording), directory.path().join("capture"));
    for form in [USUAL, Form { pcapng: true, ..USUAL }] {
        let (whole, offset) =
            (form.encode(&packets), form.encode(&packets[..packets.len() - 1]).len());
        let cut_off = whole[..offset + 20].to_vec();
        let overwritten = [&whole[..offset], &[0xee; 64]].concat();
        for (content, notice) in [(cut_off, "cut off"), (overwritten, "damaged")] {
            fs::write(&path, content).unwrap();
            let outcome = analyze(&path);
            assert_eq!(gist(&outcome), gist(&analyze(&recording)));
            assert!(
                outcome.stderr.contains(&format!("is {notice} at offset {offset}")),
                "{}",
                outcome.stderr
            );
        }
    }
}

#[test]
fn what_is_no_capture_gets_one_line() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("file");
    let text = "12:00:00.1 IP 127.0.0.1.4222 > 127.0.0.1.5000: Flags [S]\n";
    for (content, cause) in
        [(None, "No such file"), (Some(""), "is empty"), (Some(text), "-w FILE")]
    {
        content.into_iter().for_each(|content| fs::write(&path, content).unwrap());
        let Outcome { status, stderr, .. } = analyze(&path);
        assert!(
            status.code() == Some(2) && stderr.lines().count() == 1 && stderr.contains(cause),
            "{stderr}"
        );
    }
}
