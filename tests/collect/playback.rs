//! Recordings of faults between clients, played over real sockets.
//!
//! Each connection passes one of three reporting proxies, and then a proxy that all share. So the
//! collector and the shared proxy judge the very same run.

use std::collections::{BTreeSet, HashMap};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::thread;

use natsleuth::internals::{Input, Step, read_capture};

use crate::PATIENT;
use crate::support::{
    Collector, Expectation, Outcome, PATIENCE, Proxy, Server, fixture, wait_until,
};

const RECORDINGS: [&str; 6] = [
    "core-subscriber-answers-stream-publishes",
    "every-replica-handles-every-message",
    "observer-answers-before-service",
    "request-after-service-left",
    "two-consumers-one-deliver-subject",
    "worker-dies-holding-message",
];

/// Plays both sides. Each step is through before the next begins, which keeps causes before effects.
fn play(recording: PathBuf, proxies: &[Proxy], server: &TcpListener) {
    let (mut sockets, mut turns, mut before) = (HashMap::new(), proxies.iter().cycle(), None);
    let played = read_capture(&[recording], drop, |record| {
        thread::sleep(record.time - before.replace(record.time).unwrap_or(record.time));
        match (record.step, sockets.get_mut(&record.connection)) {
            (Step::Open(_), _) => {
                let client = TcpStream::connect(turns.next().unwrap().addr()).unwrap();
                let ends = [client, server.accept().unwrap().0];
                for end in &ends {
                    end.set_nodelay(true).and(end.set_read_timeout(Some(PATIENCE))).unwrap();
                }
                sockets.insert(record.connection, ends);
            }
            (Step::Input(Input::Bytes { from, bytes }), Some(ends)) => {
                ends[from as usize].write_all(bytes).unwrap();
                ends[from.opposite() as usize].read_exact(&mut vec![0; bytes.len()]).unwrap();
            }
            (Step::Input(Input::Closed { by, .. }), Some(ends)) => {
                // A side may be recorded as closing twice, with a FIN and then a reset.
                let _ = ends[by as usize].shutdown(Shutdown::Write);
                assert_eq!(ends[by.opposite() as usize].read(&mut [0]).unwrap(), 0);
            }
            _ => {}
        }
    });
    played.unwrap();
}

/// Confidence, and whether there is a notice at all, can turn on the time between two proxies.
fn gist(outcome: &Outcome, expectation: &Expectation) -> BTreeSet<String> {
    let telling = outcome.assert_success().diagnoses.iter().filter(|it| {
        it.severity() != "info"
            || expectation.expect.iter().any(|expected| expected.has_the_cause_of(it))
    });
    telling.map(|it| format!("{}/{} {}", it.rule(), it.cause(), it["client"]["name"])).collect()
}

/// Returns whether the three proxies, each by itself, missed any of it.
fn compare(name: &str) -> bool {
    let (bus, server) = (Server::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let shared = Proxy::builder(server.local_addr().unwrap()).start();
    let sidecars = ["a", "b", "c"].map(|it| Proxy::builder(shared.addr()).reporting(&bus, it));
    let collector = Collector::start(&bus.url(), &PATIENT);
    play(fixture(name), &sidecars, &server);
    // A process that is stopped waits only so long for the bus, which a busy machine can outlast.
    let played = jiff::Timestamp::now().as_second().unsigned_abs();
    let has_caught_up =
        || (collector.metric("collect_position_timestamp_seconds") > played).then_some(());
    assert!(wait_until(has_caught_up).is_some(), "{name}: the collector is behind");

    let expectation = Expectation::of(&fixture(name));
    let apart =
        BTreeSet::from_iter(sidecars.into_iter().flat_map(|it| gist(&it.stop(), &expectation)));
    let (shared, collected) = (shared.stop(), collector.stop());
    let whole = gist(&shared, &expectation);
    assert!(!whole.is_empty(), "{name}: {shared}");
    assert_eq!(gist(&collected, &expectation), whole, "{name}: {collected}");
    !whole.is_subset(&apart)
}

#[test]
fn the_collector_of_three_proxies_finds_what_a_shared_proxy_finds() {
    let runs = RECORDINGS.map(|name| thread::spawn(move || compare(name)));
    let missed = runs.map(|run| run.join().unwrap());
    assert!(
        missed.iter().filter(|it| **it).count() >= 3,
        "the sidecars needed no help: {missed:?}"
    );
}
