//! Which names have a series of their own.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{MS, call, of_kind, pair};
use crate::analyzer::simulation::Simulation;
use crate::analyzer::{Kind, OVERFLOW, Series, Totals};
use crate::memory::Memory;
use crate::time::Time;
use crate::track::latency::pool::Part;
use crate::track::latency::rows::{IDLE, MOST_SERIES};
use crate::track::latency::series::Latencies;

/// A subject with no token that looks like an id.
fn word(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect()
}

fn requests(sim: &Simulation) -> Vec<Series> {
    of_kind(sim, Kind::RequestToReply)
}

fn named<'a>(all: &'a [Series], name: &str) -> Option<&'a Series> {
    all.iter().find(|series| series.name == name)
}

fn exported(all: &[Series]) -> usize {
    all.iter().filter_map(Series::as_metric).filter(|it| it.name != OVERFLOW).count()
}

#[test]
fn a_slow_subject_takes_the_place_of_a_quick_one() {
    let (mut sim, client, _) = pair("x");
    (0..100).for_each(|number| call(&mut sim, client, &word(number), 1, ""));
    (0..3).for_each(|_| call(&mut sim, client, "slow", 200, ""));
    // It was quick at first, and the client's meter for it led to the overflow series.
    [1, 300].into_iter().for_each(|millis| call(&mut sim, client, "slowing", millis, ""));

    let all = requests(&sim);
    let figures = |name| named(&all, name).map(|it| (it.count, it.min_ns, it.partial));
    assert_eq!(figures("slow"), Some((3, 200 * MS, false)));
    assert_eq!(figures("slowing"), Some((1, 300 * MS, true)));
    assert_eq!(figures(OVERFLOW), Some((37, MS, false)));
    assert_eq!((all.len(), exported(&all)), (MOST_SERIES + 3, MOST_SERIES));
    assert_eq!(all.iter().map(|it| it.sum_ns).sum::<u64>(), 1001 * MS);
}

#[test]
fn idle_series_give_up_their_places_and_no_time_is_lost_or_counted_late() {
    let (mut sim, client, _) = pair("x");
    call(&mut sim, client, "early", 900, "");
    for phase in 0..3 {
        (0..MOST_SERIES - 1).for_each(|it| call(&mut sim, client, &word(phase * 100 + it), 1, ""));
        sim.wait(IDLE * 70);
    }
    let all = requests(&sim);
    assert!((200..263).all(|it| named(&all, &word(it)).and_then(Series::as_metric).is_some()));
    assert_eq!((all.len(), exported(&all)), (2 * MOST_SERIES + 1, MOST_SERIES));
    assert_eq!(all.iter().map(|it| it.count).sum::<u64>(), 190);
    assert_eq!(all.iter().map(|it| it.sum_ns).sum::<u64>(), 1089 * MS);
    let [early, other] = ["early", OVERFLOW].map(|name| named(&all, name).unwrap());
    assert!(early.as_metric().is_none() && other.as_metric().is_none() && other.count > 0);

    call(&mut sim, client, "early", 1, "");
    let resumed = named(&requests(&sim), "early").and_then(Series::as_metric).map(|it| it.count);
    assert_eq!(resumed, Some(2));
}

#[test]
fn names_that_never_repeat_make_few_label_values() {
    let (mut sim, client, _) = pair("x");
    let mut labels = BTreeSet::new();
    for number in 0..1800 {
        call(&mut sim, client, &word(number), if number % 10 == 0 { 30 } else { 1 }, "");
        sim.wait_ms(1000);
        if number % 60 == 59 {
            labels
                .extend(requests(&sim).iter().filter_map(|it| Some(it.as_metric()?.name.clone())));
        }
    }
    assert!(labels.len() < 250, "{}", labels.len());
    assert_eq!(requests(&sim).iter().map(|it| it.count).sum::<u64>(), 1800);
}

#[test]
fn a_consumer_that_gets_a_series_keeps_its_own_times() {
    let (latencies, now) = (Latencies::new(Duration::ZERO, &Memory::default()), Time::default());
    let (kind, quick) = (Kind::DeliveryToAck, Duration::from_millis(1));
    latencies.connected(now);
    (0..MOST_SERIES).for_each(|number| latencies.record(kind, &word(number), now, quick));
    let mut part = Part::of(latencies.meter(kind, "billing", now, quick));
    for took in [quick, quick * 500] {
        part.record(now, took, || latencies.meter(kind, "billing", now, took));
    }
    let all = latencies.figures(&Totals::default()).series;
    let sums = ["billing", OVERFLOW].map(|name| named(&all, name).unwrap().sum_ns);
    assert_eq!((sums, part.times().count_and_sum()), ([500 * MS, MS], (2, 501 * MS)));
}
