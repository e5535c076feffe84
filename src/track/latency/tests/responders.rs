//! Simulated responders, whose waits and work are known. Times are in milliseconds.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::of_kind;
use crate::analyzer::simulation::Simulation;
use crate::analyzer::{ConnectionId, Kind, Side};
use crate::time::Time;

type Handler = fn(&mut Rng) -> f64;

const UNLIMITED: usize = 1000;
const STEADY: Handler = |rng| 20.0 + rng.f64() * 0.4;
const QUICK: Handler = |rng| 2.0 + rng.f64() * 0.1;
const SCATTERED: Handler = |rng| -20.0 * (1.0 - rng.f64()).ln();
const RARELY_SLOW: Handler = |rng| if rng.u8(..50) == 0 { 400.0 } else { STEADY(rng) };

#[derive(Clone, Copy, Debug)]
enum Load {
    /// Each sends its next request when it has its reply.
    Callers(usize),
    /// The mean time between two requests.
    Random(f64),
    Regular(f64),
    /// So many at once, every second.
    Bursts(usize),
}

#[derive(Clone, Copy)]
struct Request {
    member: usize,
    sid: usize,
    delivered: f64,
    replied: f64,
    wait: f64,
    work: f64,
}

/// Each member has a number of workers and a handler, and gets requests at random.
fn serve(members: &[(usize, Handler)], round_trip: f64, load: Load, count: usize) -> Vec<Request> {
    let mut rng = Rng::with_seed(7);
    let mut free = Vec::from_iter(members.iter().map(|(workers, _)| vec![0.0; *workers]));
    let mut callers = vec![0.0; if let Load::Callers(callers) = load { callers } else { 1 }];
    let soonest = |all: &[f64]| (0..all.len()).min_by(|a, b| all[*a].total_cmp(&all[*b])).unwrap();
    let request = |number| {
        let (caller, member) = (soonest(&callers), rng.usize(..members.len()));
        let (delivered, worker) = (callers[caller], soonest(&free[member]));
        let wait = (free[member][worker] - delivered - round_trip).max(0.0);
        let work = members[member].1(&mut rng);
        let replied = delivered + round_trip + wait + work;
        free[member][worker] = replied;
        callers[caller] = match load {
            Load::Callers(_) => replied + 0.2,
            Load::Random(gap) => delivered - gap * (1.0 - rng.f64()).ln(),
            Load::Regular(gap) => delivered + gap,
            Load::Bursts(size) => ((number + 1) / size * 1000) as f64,
        };
        Request { member, sid: 1, delivered, replied, wait, work }
    };
    (0..count).map(request).collect()
}

fn wait(sim: &mut Simulation, millis: f64) {
    sim.wait(Duration::from_secs_f64(millis / 1e3));
}

fn join(sim: &mut Simulation, name: &str, greeting: f64) -> ConnectionId {
    let id = sim.open(true);
    sim.send(id, Side::Server, "INFO {\"server_id\":\"N\",\"remote_account\":\"$G\"}\r\n");
    wait(sim, greeting);
    let subscriptions = "SUB work.b workers 1\r\nSUB work.c workers 2\r\n";
    sim.send(id, Side::Client, format!("CONNECT {}\r\n{subscriptions}", json!({"name": name})));
    id
}

fn ping(sim: &mut Simulation, id: ConnectionId, round_trip: f64) {
    sim.send(id, Side::Server, "PING\r\n");
    wait(sim, round_trip);
    sim.send(id, Side::Client, "PONG\r\n");
}

/// Replies of one moment are read together.
fn play(sim: &mut Simulation, members: &[ConnectionId], requests: &[Request]) {
    let mut steps = Vec::from_iter(requests.iter().enumerate().flat_map(|(number, it)| {
        let subject = ["", "work.b", "work.c"][it.sid];
        let delivery = format!("MSG {subject} {} _INBOX.{number} 0\r\n\r\n", it.sid);
        let reply = format!("PUB _INBOX.{number} 0\r\n\r\n");
        [
            (it.delivered, it.member, Side::Server, delivery),
            (it.replied, it.member, Side::Client, reply),
        ]
    }));
    steps.sort_by(|one, other| one.0.total_cmp(&other.0));
    let start: Time = sim.now;
    for read in steps.chunk_by(|a, b| (a.0, a.1, a.2) == (b.0, b.1, b.2)) {
        let (at, member, from, _) = read[0];
        sim.wait(start + Duration::from_secs_f64(at / 1e3) - sim.now);
        sim.send(members[member], from, String::from_iter(read.iter().map(|it| &*it.3)));
    }
    sim.wait_ms(40_000);
}

fn alone(round_trip: f64, requests: &[Request]) -> Simulation {
    let mut sim = Simulation::new();
    let member = join(&mut sim, "service", round_trip);
    play(&mut sim, &[member], requests);
    sim
}

fn count(sim: &Simulation, kind: Kind) -> u64 {
    of_kind(sim, kind).iter().map(|series| series.count).sum()
}

/// The mean network, queue and handler.
fn parts(sim: &Simulation) -> [f64; 3] {
    [Kind::ResponderNetwork, Kind::ResponderQueue, Kind::ResponderHandler].map(|kind| {
        let sum: u64 = of_kind(sim, kind).iter().map(|series| series.sum_ns).sum();
        sum as f64 / 1e6 / count(sim, kind) as f64
    })
}

/// How the split is off, if it is: by a tenth of a part and of the work, or for a tenth of the requests.
fn error(sim: &Simulation, round_trip: f64, requests: &[Request]) -> Option<String> {
    let mean =
        |part: fn(&Request) -> f64| requests.iter().map(part).sum::<f64>() / requests.len() as f64;
    let (found, truth) = (parts(sim), [round_trip, mean(|it| it.wait), mean(|it| it.work)]);
    let is_close =
        found.iter().zip(truth).all(|(found, own)| (found - own).abs() <= own.max(truth[2]) / 10.0);
    let split = count(sim, Kind::ResponderHandler) as usize;
    (!is_close || split < requests.len() * 9 / 10)
        .then(|| format!("{found:.1?} of {split} for {truth:.1?}"))
}

#[test]
fn network_queue_and_handler_are_told_apart_for_any_number_of_workers() {
    let mut errors = Vec::new();
    for (name, handler) in
        [("steady", STEADY), ("scattered", SCATTERED), ("rarely slow", RARELY_SLOW)]
    {
        for (workers, round_trip) in [(1, 0.1), (1, 30.0), (4, 5.0), (16, 0.1), (UNLIMITED, 10.0)] {
            let capacity = 20.0 / workers.min(16) as f64;
            let loads = [
                Load::Callers(1),
                Load::Callers(40),
                Load::Random(capacity * 1.6),
                Load::Regular(capacity * 0.7),
                Load::Bursts(30),
            ];
            for load in loads {
                let requests = serve(&[(workers, handler)], round_trip, load, 500);
                let error = error(&alone(round_trip, &requests), round_trip, &requests);
                errors.extend(error.map(|it| format!("{name}, {workers} workers, {load:?}: {it}")));
            }
        }
    }
    assert!(errors.is_empty(), "{errors:#?}");
}

#[test]
fn subscriptions_may_share_one_thread_or_have_one_each() {
    let shared = serve(&[(1, STEADY)], 1.0, Load::Random(25.0), 500);
    let shared = shared.iter().enumerate().map(|(at, it)| Request { sid: 1 + at % 3 / 2, ..*it });
    let apart = serve(&[(1, STEADY), (1, QUICK)], 1.0, Load::Random(13.0), 500);
    let apart = apart.iter().map(|it| Request { member: 0, sid: 1 + it.member, ..*it });
    for requests in [Vec::from_iter(shared), Vec::from_iter(apart)] {
        assert_eq!(error(&alone(1.0, &requests), 1.0, &requests), None);
    }
}

#[test]
fn replies_that_leave_together_are_split_only_if_the_batches_differ() {
    let batches = |sizes: &[usize]| {
        let batch = |(second, size): (usize, &usize)| {
            let (delivered, took) = (second as f64 * 1000.0, *size as f64 * 20.0);
            let replied = delivered + took;
            vec![
                Request { member: 0, sid: 1, delivered, replied, wait: took - 20.0, work: 20.0 };
                *size
            ]
        };
        Vec::from_iter(sizes.iter().enumerate().flat_map(batch))
    };
    let varied = batches(&[1, 8, 3, 5, 9, 2, 6]);
    assert_eq!(error(&alone(0.0, &varied), 0.0, &varied), None);
    let same = alone(0.0, &batches(&[8; 5]));
    assert_eq!(
        [Kind::ResponderHandler, Kind::ResponderUnsplit].map(|it| count(&same, it)),
        [0, 40]
    );
}

#[test]
fn workers_that_finish_together_are_not_taken_for_one_quick_worker() {
    for (workers, callers) in [(4, 16), (16, 48)] {
        let requests = serve(&[(workers, |_| 40.0)], 1.0, Load::Callers(callers), 480);
        assert_eq!(error(&alone(1.0, &requests), 1.0, &requests), None, "{workers} workers");
    }
}

#[test]
fn a_concurrent_handler_whose_time_changes_is_not_taken_for_a_queue() {
    let changes: [fn(f64) -> f64; 2] =
        [|at| 8.0 * (at / 40.0).sin(), |at| if at < 300.0 { 0.0 } else { 60.0 }];
    for change in changes {
        let mut requests = serve(&[(UNLIMITED, STEADY)], 1.0, Load::Random(2.0), 800);
        requests.iter_mut().enumerate().for_each(|(at, it)| it.replied += change(at as f64));
        let sim = alone(1.0, &requests);
        assert!(
            of_kind(&sim, Kind::ResponderQueue).iter().all(|it| it.max_ns == 0),
            "{:?}",
            parts(&sim)
        );
        assert_eq!(count(&sim, Kind::ResponderHandler) + count(&sim, Kind::ResponderUnsplit), 800);
    }
}

#[test]
fn the_least_round_trip_counts() {
    let requests = serve(&[(1, STEADY)], 5.0, Load::Callers(1), 20);
    for (greeting, pong) in [(90.0, 5.0), (5.0, 18.0)] {
        let mut sim = Simulation::new();
        let member = join(&mut sim, "service", greeting);
        ping(&mut sim, member, pong);
        play(&mut sim, &[member], &requests);
        assert_eq!(error(&sim, 5.0, &requests), None);
    }
}

#[test]
fn nothing_is_split_until_an_idle_client_has_answered_a_ping() {
    let requests = serve(&[(1, STEADY)], 5.0, Load::Callers(1), 20);
    let mut sim = Simulation::new();
    let member = sim.open(false);
    sim.deliver(member, "work.b 1 _INBOX.first", &[], "");
    ping(&mut sim, member, 24.0);
    sim.publish(member, "_INBOX.first", "", &[], "");
    play(&mut sim, &[member], &requests);
    assert_eq!(count(&sim, Kind::ResponderHandler), 0);
    assert!(count(&sim, Kind::ResponderUnsplit) >= 20);

    ping(&mut sim, member, 5.0);
    play(&mut sim, &[member], &requests);
    assert_eq!(error(&sim, 5.0, &requests), None);
}

#[test]
fn a_flood_is_split_by_a_sample() {
    let requests = serve(&[(8, |rng| 0.4 + rng.f64() * 0.04)], 0.1, Load::Callers(64), 30_000);
    let sim = alone(0.1, &requests);
    let counts = [Kind::ResponderHandler, Kind::ResponderUnsplit].map(|it| count(&sim, it));
    assert!((1000..8000).contains(&counts[0]), "{counts:?}");
    let [_, queue, handler] = parts(&sim);
    assert!((2.4..2.9).contains(&queue) && (0.38..0.46).contains(&handler), "{queue} {handler}");
}

fn group(members: &[(usize, Handler)], load: Load, count: usize) -> Simulation {
    let mut sim = Simulation::new();
    let ids = Vec::from_iter((0..members.len()).map(|it| join(&mut sim, &format!("w{it}"), 1.0)));
    play(&mut sim, &ids, &serve(members, 1.0, load, count));
    sim
}

#[test]
fn a_line_in_one_member_beside_an_idle_one_is_said_once() {
    let facts =
        json!({"subject": "work.b", "queue": "workers", "idle_client": "w0", "handler_ms": 20});
    for load in [Load::Callers(10), Load::Random(8.0), Load::Bursts(40)] {
        let found = group(&[(1, QUICK), (1, STEADY)], load, 1000).finish();
        let diagnosis = found.assert_only("queue-member-backlog/slower-member", facts.clone());
        assert_eq!(diagnosis.finding.client.as_ref().unwrap().to_string(), "w1");
    }
    let stalling: Handler = |rng| if rng.u8(..100) == 0 { 2000.0 } else { STEADY(rng) };
    let found = group(&[(1, STEADY), (1, stalling)], Load::Random(40.0), 1000).finish();
    found.assert_only("queue-member-backlog/head-of-line", facts);
}

#[test]
fn each_slower_member_is_named() {
    let found = group(&[(1, QUICK), (1, STEADY), (1, STEADY)], Load::Bursts(60), 1500).finish();
    let mut named =
        Vec::from_iter(found.0.iter().flat_map(|it| &it.finding.client).map(|it| it.to_string()));
    named.sort();
    assert_eq!(named, ["w1", "w2"]);
}

#[test]
fn subscriptions_that_come_and_go_keep_their_subject_and_are_no_loss() {
    let mut sim = Simulation::new();
    let id = join(&mut sim, "sessions", 1.0);
    for sid in 10..500 {
        sim.send(id, Side::Client, format!("SUB session.{sid} {sid}\r\n"));
        sim.send(id, Side::Server, format!("MSG session.{sid} {sid} _INBOX.{sid} 0\r\n\r\n"));
        wait(&mut sim, 5.0);
        sim.send(id, Side::Client, format!("PUB _INBOX.{sid} 0\r\n\r\nUNSUB {sid}\r\n"));
        wait(&mut sim, 20.0);
    }
    sim.wait_ms(40_000);
    let series = of_kind(&sim, Kind::ResponderHandler);
    assert_eq!(Vec::from_iter(series.iter().map(|it| (&*it.name, it.count))), [("session.*", 490)]);
    assert!(sim.analyzer.stats().totals.evicted.is_empty());
}

#[test]
fn thousands_of_queue_groups_are_no_loss() {
    let mut sim = Simulation::new();
    for number in 0..2000 {
        let id = join(&mut sim, "service", 1.0);
        sim.send(id, Side::Client, format!("SUB price.{number} pricing 3\r\n"));
        sim.send(id, Side::Server, format!("MSG price.{number} 3 _INBOX.{number} 0\r\n\r\n"));
        wait(&mut sim, 2.0);
        sim.send(id, Side::Client, format!("PUB _INBOX.{number} 0\r\n\r\n"));
    }
    sim.wait_ms(40_000);
    assert_eq!(count(&sim, Kind::ResponderHandler), 2000);
    assert!(sim.analyzer.stats().totals.evicted.is_empty());
}

#[test]
fn even_and_concurrent_groups_are_silent() {
    for load in [Load::Callers(12), Load::Random(14.0), Load::Random(9.0), Load::Bursts(50)] {
        for handler in [STEADY, SCATTERED] {
            group(&[(1, handler), (1, handler)], load, 2000).finish().assert_silent();
        }
        group(&[(UNLIMITED, QUICK), (UNLIMITED, |rng| 300.0 + rng.f64())], load, 500)
            .finish()
            .assert_silent();
    }
}
