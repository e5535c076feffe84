use std::sync::Arc;

use parking_lot::Mutex;

use super::*;
use crate::analyzer::{
    Analyzer, Diagnosis, Opened, Record, Replay, Settings, Severity, Side, Sink,
};
use crate::capture::event::{Role, What};
use crate::capture::read;
use crate::capture::scrub::{Privacy, Scrubber};

#[derive(Default)]
struct Found(Mutex<Vec<Diagnosis>>);

impl Sink for Found {
    fn diagnosis(&self, diagnosis: Diagnosis) {
        if diagnosis.finding.severity >= Severity::Warning {
            self.0.lock().push(diagnosis);
        }
    }
}

/// Analyses a capture. `watch` gets each record after the diagnoses that came before it, and `None` at the end.
fn replay(capture: &Path, mut watch: impl FnMut(Time, Vec<Diagnosis>, Option<Record<'_>>)) {
    let found = Arc::new(Found::default());
    let take = || std::mem::take(&mut *found.0.lock());
    let mut replay = Replay::new(Analyzer::new(Settings::default(), found.clone()));
    let coverage = read(&[capture.to_owned()], drop, |record| {
        replay.advance(record.time);
        watch(record.time, take(), Some(record));
        replay.feed(record);
    });
    let end = coverage.unwrap().last_packet.unwrap();
    replay.finish(end);
    watch(end, take(), None);
}

fn options(directory: &Path) -> FlightOptions {
    FlightOptions {
        directory: directory.to_owned(),
        ring_size: 1 << 20,
        file_size: 1 << 20,
        files: 1000,
    }
}

/// What a live run would report on this traffic, with the file that each diagnosis would name.
fn fly(capture: &Path, directory: &Path) -> Vec<(Diagnosis, PathBuf)> {
    let options = FlightOptions { ring_size: 8 << 20, file_size: 8 << 20, ..options(directory) };
    let mut recorder = FlightRecorder::new(options).unwrap();
    let mut schedule = Schedule::new(directory.to_owned());
    let mut scrubber = Scrubber::new(Privacy::default(), &Default::default()).unwrap();
    let mut reported = Vec::new();
    replay(capture, |now, diagnoses, record| {
        for diagnosis in diagnoses {
            let annotation = Annotation::of(&diagnosis);
            let file = schedule.assign(now, annotation.client, diagnosis.rule);
            recorder.annotate(file.clone(), annotation, Vec::new());
            reported.push((diagnosis, file));
        }
        schedule
            .take_due(record.map_or(Time::MAX, |_| now))
            .iter()
            .for_each(|file| recorder.close(file, now));
        record
            .into_iter()
            .for_each(|record| scrubber.feed(record, &mut |event| recorder.add(event)));
    });
    reported
}

/// How many findings a capture has, and those that their files do not give again.
fn unreproduced(capture: &Path) -> (usize, Vec<String>) {
    let (mut checked, mut missing) = (0, Vec::new());
    let directory = tempfile::tempdir().unwrap();
    for (live, file) in fly(capture, directory.path()) {
        // Bytes that cannot be parsed cannot be masked, so the file leaves them out.
        if matches!(live.rule, "traffic-unreadable" | "wrong-port") {
            continue;
        }
        let mut again = Vec::new();
        replay(&file, |_, diagnoses, _| again.extend(diagnoses));
        let gist = |it: &Diagnosis| (it.rule, it.finding.cause.clone());
        if !again.iter().any(|it| gist(it) == gist(&live)) {
            let got: Vec<_> = again.iter().map(gist).collect();
            missing.push(format!("{}: {:?}, but only {got:?}", capture.display(), gist(&live)));
        }
        checked += 1;
    }
    (checked, missing)
}

#[test]
fn each_finding_of_each_recording_is_reproduced_by_its_file_alone() {
    let recordings = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/proto-fixtures")).unwrap();
    let captures = recordings
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.to_string_lossy().trim_end_matches(".gz").ends_with(".pcap"));
    let (checked, missing): (Vec<_>, Vec<_>) = captures.map(|it| unreproduced(&it)).unzip();
    let (checked, missing) = (checked.iter().sum::<usize>(), missing.concat());
    assert!(checked > 0 && missing.is_empty(), "of {checked} findings:\n{}", missing.join("\n"));
}

#[test]
fn an_incident_is_reproduced_by_its_file_alone() {
    for name in [
        "leader-node-killed",
        "leader-node-without-clients-killed",
        "node-frozen",
        "quorum-lost",
        "store-folder-lost",
    ] {
        let capture =
            format!("{}/proto-fixtures/incidents/{name}.pcap.gz", env!("CARGO_MANIFEST_DIR"));
        let (checked, missing) = unreproduced(Path::new(&capture));
        assert!(checked > 0 && missing.is_empty(), "{missing:#?}");
    }
}

fn event(connection: u64, what: What) -> Event {
    Event { time: Time::default(), connection, what }
}

fn open(id: u64) -> Event {
    let address = "127.0.0.1:1".parse().unwrap();
    event(id, What::Open(Opened { id, client: address, server: address, from_start: true }))
}

fn data(connection: u64, role: Role) -> Event {
    event(connection, What::Data { from: Side::Client, bytes: vec![0; 1000].into(), role })
}

#[test]
fn a_firehose_and_churn_leave_a_quiet_connection_its_history() {
    let mut ring = Ring::new(256 << 10);
    [open(1), data(1, Role::Traffic), open(2), data(2, Role::Handshake)]
        .into_iter()
        .for_each(|event| ring.add(event));
    for id in 3..3000 {
        let burst =
            [data(2, Role::Traffic), open(id), data(id, Role::Handshake), event(id, What::Finish)];
        burst.into_iter().for_each(|event| ring.add(event));
    }
    assert_eq!(ring.history(1).unwrap().events.len(), 2);
    assert_eq!(ring.history(2).unwrap().preamble.events(|_| true).len(), 1);
    assert!(
        ring.histories().flat_map(|history| &history.events).map(Event::weight).sum::<usize>()
            <= 256 << 10
    );
    assert_eq!(ring.evicted, 0);
}

#[test]
fn only_its_own_oldest_files_are_deleted() {
    let directory = tempfile::tempdir().unwrap();
    let bystander = directory.path().join("natsleuth-my-notes.pcapng");
    fs::write(&bystander, "").unwrap();
    let mut recorder =
        FlightRecorder::new(FlightOptions { files: 2, ..options(directory.path()) }).unwrap();
    let mut schedule = Schedule::new(directory.path().to_owned());
    let files = [(); 3].map(|()| schedule.name(Time::default(), "dump"));
    files.iter().for_each(|file| recorder.dump(file, Time::default()));
    assert_eq!(files.map(|file| file.exists()), [false, true, true]);
    assert!(bystander.exists());
}
