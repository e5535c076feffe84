//! The recordings, spread over three simulated proxies, against what one analyzer makes of them.

mod fleet;
mod format;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use self::fleet::{Collection, MAX_DELAY, Proxy, Stream, Traffic};
use super::format::Batch;
use super::share::Share;
use crate::analyzer::simulation::Diagnoses;
use crate::analyzer::{Confidence, Diagnosis, Severity};
use crate::memory::Memory;
use crate::time::Time;

/// They rest on bytes that cannot be masked, and so stay with the proxy.
const NEED_RAW_BYTES: [&str; 2] = ["traffic-unreadable", "wrong-port"];
/// Causes that admit to a partial view, or that stay true without the traffic that shows why.
const LESSER: [&str; 6] = [
    "config-unseen",
    "undecided",
    "no-service",
    "no-consumer",
    "origin-missing",
    "unacked-fill-window",
];
const SECOND: Duration = Duration::from_secs(1);

fn fixtures() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("proto-fixtures")
}

static RECORDINGS: LazyLock<Vec<(Traffic, Diagnoses)>> = LazyLock::new(|| {
    let folders = [fixtures(), fixtures().join("incidents")].map(|it| fs::read_dir(it).unwrap());
    let files = BTreeSet::from_iter(folders.into_iter().flatten().map(|it| it.unwrap().path()));
    let all = files.into_iter().filter_map(Traffic::recorded).map(|it| (it.analysed(), it));
    let is_maskable = |said: &Diagnoses| said.0.iter().all(|it| !NEED_RAW_BYTES.contains(&it.rule));
    let all = Vec::from_iter(all.filter(|it| is_maskable(&it.0)).map(|(said, it)| (it, said)));
    assert!(all.len() > 150, "{}", all.len());
    all
});

fn recording(name: &str) -> &'static (Traffic, Diagnoses) {
    RECORDINGS.iter().find(|(traffic, _)| traffic.name == name).unwrap()
}

fn collect(stream: &[(Time, bytes::Bytes)]) -> Collection {
    fleet::collect(stream, Share::WHOLE, Memory::default())
}

fn gist(said: &Diagnoses) -> Vec<String> {
    let line = |Diagnosis { rule, finding, .. }: &Diagnosis| {
        let client = finding.client.as_ref().and_then(|it| it.name.as_deref());
        format!("{rule}/{} {:?} {client:?}", finding.cause, finding.confidence)
    };
    let mut lines = Vec::from_iter(said.0.iter().map(line));
    lines.sort();
    lines
}

/// What is said above `info` that the whole view does not bear out.
fn falsehoods(said: &Diagnoses, whole: &Diagnoses) -> Vec<String> {
    let bears_out = |full: &Diagnosis, it: &Diagnosis| {
        let is_guess = it.finding.confidence == Confidence::Possible;
        let code = |of: &Diagnosis| of.finding.server_error.as_ref().map(|error| error.err_code);
        (full.rule == it.rule && (full.finding.cause == it.finding.cause || is_guess))
            || (is_guess && full.time == it.time)
            || (it.rule == "api-error" && code(full) == code(it))
            || LESSER.contains(&&*it.finding.cause)
    };
    let untrue = said.0.iter().filter(|it| {
        it.finding.severity > Severity::Info && !whole.0.iter().any(|full| bears_out(full, it))
    });
    untrue.map(|it| format!("{}/{}: {}", it.rule, it.finding.cause, it.finding.summary)).collect()
}

/// `stream` is given a moment in the recording and the proxy that is to have trouble then.
fn assert_nothing_false(stream: impl Fn(&Traffic, Time, usize) -> Stream) -> u64 {
    let (mut failures, mut gaps) = (Vec::new(), 0);
    for (traffic, whole) in RECORDINGS.iter() {
        for (share, proxy) in [(0.3, 1), (0.6, 0)] {
            let Collection { said, counts, .. } =
                collect(&stream(traffic, traffic.moment(share), proxy));
            gaps += counts.gaps;
            let untrue = falsehoods(&said, whole).into_iter();
            failures.extend(untrue.map(|it| format!("{} at {share}: {it}", traffic.name)));
        }
    }
    failures.dedup();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    gaps
}

fn two_with(index: usize, troubled: Proxy) -> [Proxy; 2] {
    let mut proxies = <[Proxy; 2]>::default();
    proxies[index] = troubled;
    proxies
}

#[test]
fn three_proxies_say_what_one_says_whatever_their_clocks_and_delays() {
    let mut failures = Vec::new();
    for (traffic, whole) in RECORDINGS.iter() {
        let cut_off =
            traffic.moment(0.2)..traffic.span.end.min(traffic.moment(0.2) + (MAX_DELAY - SECOND));
        let proxies = [
            Proxy { skew: 3600, ..Proxy::default() },
            Proxy { skew: -7, cut_off, ..Proxy::default() },
            Proxy::default(),
        ];
        let Collection { said, counts, .. } = collect(&traffic.reported(&proxies));
        if gist(&said) != gist(whole) || counts.gaps + counts.late_records > 0 {
            failures.push(format!(
                "{} {counts:?}\n{:#?}\n{:#?}",
                traffic.name,
                gist(&said),
                gist(whole)
            ));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn a_killed_proxy_leads_to_nothing_false() {
    let gaps = assert_nothing_false(|traffic, time, proxy| {
        traffic.reported(&two_with(proxy, Proxy { killed: Some(time), ..Proxy::default() }))
    });
    assert!(gaps > 0);
}

#[test]
fn dropped_records_lead_to_nothing_false() {
    let gaps = assert_nothing_false(|traffic, time, proxy| {
        let dropping = time..time + SECOND / 2;
        traffic.reported(&two_with(proxy, Proxy { dropping, ..Proxy::default() }))
    });
    assert!(gaps > 0);
}

#[test]
fn records_that_come_too_late_lead_to_nothing_false() {
    let gaps = assert_nothing_false(|traffic, time, proxy| {
        let cut_off = time..time + (MAX_DELAY + 2 * SECOND);
        traffic.reported(&two_with(proxy, Proxy { cut_off, ..Proxy::default() }))
    });
    assert!(gaps > 0);
}

#[test]
fn a_stream_that_has_lost_its_beginning_leads_to_nothing_false() {
    assert_nothing_false(|traffic, time, _| {
        let mut stream = traffic.reported(&<[Proxy; 2]>::default());
        stream.retain(|(stored, _)| *stored > time);
        stream
    });
}

#[test]
fn a_proxy_that_sends_batches_without_blocks_is_not_waited_for() {
    let (traffic, _) = recording("healthy-idle-pulls");
    let mut stream = traffic.reported(&<[Proxy; 2]>::default());
    let empty = Batch { run: 99, ..Batch::default() }.write();
    stream.extend((1..20).map(|halves| (traffic.span.end + halves * SECOND / 2, empty.clone())));
    assert_eq!(collect(&stream).counts.gaps, 1);
}

#[test]
fn a_batch_that_is_stored_twice_counts_once() {
    let (traffic, whole) = recording("worker-dies-holding-message");
    let once = traffic.reported(&<[Proxy; 3]>::default());
    let twice = Vec::from_iter(once.iter().flat_map(|it| [it.clone(), it.clone()]));
    let [once, twice] = [once, twice].map(|stream| collect(&stream));
    assert_eq!(gist(&twice.said), gist(whole));
    let operations = |it: &Collection| it.analyzer.stats().totals.from_clients.operations;
    assert_eq!(operations(&twice), operations(&once));
}

#[test]
fn a_step_of_the_buss_clock_neither_stops_time_nor_looks_like_a_stall() {
    for name in ["healthy-idle-pulls", "healthy-slow-handler-in-progress", "slow-handler-push"] {
        let (traffic, whole) = recording(name);
        let straight = traffic.reported(&<[Proxy; 2]>::default());
        for step in [-600_000_000_000, 600_000_000_000] {
            let mut stream = straight.clone();
            let half = stream.len() / 2;
            stream[half..].iter_mut().for_each(|(stored, _)| *stored = stored.shifted(step));
            let Collection { said, analyzer, .. } = collect(&stream);
            assert_eq!(falsehoods(&said, whole), [""; 0], "{name} {step}");
            assert_eq!(analyzer.stats().totals.open_connections, 0);
            if step < 0 {
                assert_eq!(gist(&said), gist(whole), "{name}");
            }
        }
    }
}

#[test]
fn shares_divide_the_accounts_and_together_say_everything() {
    let (traffic, whole) = recording("rollup-in-two-accounts");
    let stream = traffic.reported(&<[Proxy; 3]>::default());
    let (mut said, mut takers) = (Diagnoses(Vec::new()), Vec::new());
    for share in 1..=3 {
        let share = format!("{share}/3").parse().unwrap();
        let part = fleet::collect(&stream, share, Memory::default());
        said.0.extend(part.said.0);
        let clients = part.analyzer.stats().clients.listed;
        takers.extend(BTreeSet::from_iter(
            clients.iter().map(|it| (it.client.account.clone(), share.to_string())),
        ));
    }
    assert_eq!(gist(&said), gist(whole));
    assert!(
        matches!(&takers[..], [one, other] if one.0 != other.0 && one.1 != other.1),
        "{takers:?}"
    );
}

#[test]
fn without_room_to_wait_it_goes_on_and_says_so() {
    let (traffic, whole) = recording("healthy-slow-handler-in-progress");
    let cut_off = traffic.span.start..traffic.span.start + (MAX_DELAY - SECOND);
    let stream = traffic.reported(&two_with(0, Proxy { cut_off, ..Proxy::default() }));
    let Collection { said, analyzer, .. } =
        fleet::collect(&stream, Share::WHOLE, Memory::new(4096));
    assert!(analyzer.stats().totals.evicted.contains_key("collected_records"));
    assert_eq!(falsehoods(&said, whole), [""; 0]);
}
