//! `natsleuth compare`, on summaries of known samples.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Outcome, fixture, natsleuth};

/// Spread evenly from `low` to `high` milliseconds.
fn series(kind: &str, name: &str, count: u64, (low, high): (f64, f64)) -> Value {
    let at = |rank: u64| ((low + (high - low) * rank as f64 / count as f64) * 1e6) as u64;
    let percentile = |per_mille: u64| at((count * per_mille).div_ceil(1000));
    let bounds = Vec::from_iter((40..110).map(|step| 10f64.powf(f64::from(step) / 10.0) as u64));
    let buckets = bounds.windows(2).map(|pair| {
        let within = (1..=count).filter(|rank| (pair[0] + 1..=pair[1]).contains(&at(*rank)));
        json!({"up_to_ns": pair[1], "count": within.count()})
    });
    json!({
        "kind": kind, "name": name, "sampled": false, "count": count,
        "sum_ns": (1..=count).map(at).sum::<u64>(), "min_ns": at(1), "max_ns": at(count),
        "p50_ns": percentile(500), "p99_ns": percentile(990), "p999_ns": percentile(999),
        "buckets": Vec::from_iter(buckets),
    })
}

fn requests(name: &str, count: u64, range: (f64, f64)) -> Value {
    series("request_to_reply", name, count, range)
}

fn summary(series: &[Value]) -> Value {
    let latency = json!({"warm_up_ms": 0, "partial": false, "series": series});
    json!({"schema": 1, "diagnoses": [], "latency": latency})
}

fn compare_files(before: &Path, after: &Path, args: &[&str]) -> Outcome {
    Outcome::of(natsleuth().arg("compare").args([before, after]).args(args))
}

fn compare(before: &impl ToString, after: &impl ToString, args: &[&str]) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let [one, other] = ["before.json", "after.json"].map(|name| directory.path().join(name));
    std::fs::write(&one, before.to_string()).unwrap();
    std::fs::write(&other, after.to_string()).unwrap();
    compare_files(&one, &other, args)
}

#[track_caller]
fn assert_says(outcome: &Outcome, code: i32, texts: &[&str]) {
    assert_eq!(outcome.status.code(), Some(code), "{outcome}");
    for text in texts {
        assert!(
            outcome.stdout.contains(text) || outcome.stderr.contains(text),
            "no {text:?}: {outcome}"
        );
    }
}

#[test]
fn a_condition_fails_only_for_what_it_selects_and_what_exceeds_it() {
    let run = |scale: f64| {
        summary(&[
            requests("orders.get", 4000, (5.0 * scale, 10.0 * scale)),
            requests("users.*.get", 4000, (1.0, 2.0)),
            series("delivery_to_ack", "ORDERS > a:b", 4000, (1.0 / scale, 2.0 / scale)),
            series("proxy_delay", "", 4000, (0.02 * scale * scale, 0.03 * scale * scale)),
        ])
    };
    let (before, after) = (run(1.0), run(1.3));
    assert_says(&compare(&before, &after, &[]), 0, &["orders.get", "9.95 ms", "12.9 ms", "+30.0%"]);
    for (condition, code) in [
        ("p99>+20%", 1),
        ("p99>+31%", 0),
        ("P99.9 > 20 %", 1),
        ("p999>+2ms", 1),
        ("p50>+2.5ms", 0),
        ("mean>+500us", 1),
        ("max>+25%", 1),
        ("delivery_to_ack:p99>+0%", 0),
        ("delivery_to_ack:ORDERS > a:b:p99>+0%", 0),
        ("request_to_reply:users.*.get:p99>+1%", 0),
        ("*:orders.>:p99>+20%", 1),
        ("proxy_delay:p99>+31%", 1),
    ] {
        let outcome = compare(&before, &after, &["--fail-if", "p50>+90%", "--fail-if", condition]);
        assert_says(
            &outcome,
            code,
            &[&format!("{condition} {}", ["passed", "failed"][code as usize])],
        );
    }
    for condition in ["p99", "p95>+5%", "p99>5ms", "p99>+5", "p99>-5%", "p99>+NaN%", "p99<+5%"] {
        assert_says(&compare(&before, &after, &["--fail-if", condition]), 2, &["invalid value"]);
    }
}

#[test]
fn what_cannot_be_judged_is_said_and_is_no_pass() {
    let gate = |count, before, after, condition| {
        let [before, after] = [before, after].map(|range| summary(&[requests("a", count, range)]));
        compare(&before, &after, &["--fail-if", condition])
    };
    let (usual, wide) = ((1.0, 2.0), (1.0, 100.0));
    assert_says(
        &gate(298, usual, usual, "p99>+20%"),
        2,
        &["too few samples (298, and p99 needs 299)"],
    );
    assert_says(&gate(299, usual, usual, "p99>+20%"), 0, &["passed for 1 of 1"]);
    assert_says(&gate(4, usual, (9.0, 10.0), "p99>+20%"), 2, &["could not be judged"]);
    assert_says(&gate(20, usual, (1.5, 2.3), "p99>+5%"), 2, &["could not be judged"]);
    assert_says(&gate(20, usual, (9.0, 10.0), "p50>+20%"), 1, &["failed"]);
    assert_says(&gate(150, usual, (9.0, 10.0), "p99>+20%"), 1, &["failed"]);
    for condition in ["p50>+20%", "mean>+20%"] {
        assert_says(&gate(12, wide, (1.0, 130.0), condition), 2, &["from chance", "~+29"]);
        assert_says(&gate(1200, wide, (1.0, 130.0), condition), 1, &["failed"]);
    }
    assert_says(&gate(999, usual, usual, "reqest:p99>+20%"), 2, &["selects no series"]);

    let [one, other] = ["a", "b"].map(|name| summary(&[requests(name, 999, usual)]));
    let texts = ["only before", "only after", "no latency could be compared"];
    assert_says(&compare(&one, &other, &[]), 0, &texts);
    assert_says(&compare(&one, &other, &["--fail-if", "p99>+20%"]), 2, &texts);
}

#[test]
fn a_series_that_passes_covers_for_none_that_slowed_or_stopped() {
    let usual = (1.0, 2.0);
    let run = |count, range| summary(&[requests("a", 3000, usual), requests("b", count, range)]);
    for (before, after, range, condition, code, text) in [
        (60, 60, (10.0, 20.0), "p99>+20%", 1, "the median exceeds the earlier maximum"),
        (5, 5, (10.0, 20.0), "p99.9>+20%", 1, "failed for 1 of 2"),
        (60, 50, usual, "p99>+20%", 0, "passed for 1 of 2"),
        (400, 0, usual, "p99>+20%", 2, "b: not judged: 400 samples before, and 0 after"),
        (400, 3, usual, "p50>+20%", 2, "1 of 2 series lost all or most samples"),
        (60, 0, usual, "p99>+20%", 2, "lost all or most samples"),
        (4, 0, usual, "p99>+20%", 0, "only the run before has it"),
        (400, 0, usual, "*:a:p99>+20%", 0, "passed for 1 of 1"),
        (400, 400, usual, "a:p99>+20%", 2, "*:NAME:FIGURE, with a name from the table"),
    ] {
        let outcome = compare(&run(before, usual), &run(after, range), &["--fail-if", condition]);
        assert_says(&outcome, code, &[text]);
    }
}

#[test]
fn json_and_the_table_tell_of_diagnoses_and_caveats_and_keep_names_as_text() {
    let name = "a\u{1b}[2J\u{202e}";
    let mut before = summary(&[requests(name, 999, (1.0, 2.0)), requests("gone", 9, (1.0, 2.0))]);
    let mut after = summary(&[requests(name, 999, (2.0, 4.0))]);
    let found = |rule| json!([{"rule": rule, "cause": "x", "severity": "error", "count": 3}]);
    (before["diagnoses"], after["diagnoses"]) = (found("old"), found("new"));
    (after["latency"]["partial"], after["latency"]["warm_up_ms"]) = (true.into(), 5000.into());

    let table = compare(&before, &after, &["--fail-if", "p99>+20%"]);
    let caveats = ["the run after is partial", "none before, and 5 s after"];
    assert_says(&table, 1, &caveats);
    assert_says(&table, 1, &["appeared  error  new/x  0 → 3", "went      error  old/x  3 → 0"]);
    let json = compare(&before, &after, &["--fail-if", "p99>+20%", "--format", "json"]);
    for output in [&table.stdout, &table.stderr, &json.stdout] {
        assert!(!output.contains(['\u{1b}', '\u{202e}']), "{output}");
    }
    let line: Value = serde_json::from_str(&json.stdout).unwrap();
    assert_eq!([&line["schema"], &line["verdict"]], [&json!(1), &json!("failed")]);
    let judged =
        |name, outcome| json!({"kind": "request_to_reply", "name": name, "outcome": outcome});
    assert_eq!(
        line["conditions"][0]["series"],
        json!([judged(name, "failed"), judged("gone", "only-before")])
    );
    let figures = &line["series"][0]["figures"];
    assert_eq!(figures["p99"]["percent"], 100.0);
    assert_eq!(
        [&figures["p99"]["enough_samples"], &figures["p999"]["enough_samples"]],
        [true, false]
    );
    assert_eq!(
        [&line["diagnoses"][0]["after_count"], &line["diagnoses"][1]["after_count"]],
        [3, 0]
    );
    assert_eq!(line["notes"].as_array().unwrap().len(), caveats.len());
}

#[test]
fn a_written_summary_is_read_and_any_other_file_is_refused_with_its_cause() {
    let directory = tempfile::tempdir().unwrap();
    let (file, capture) =
        (directory.path().join("run.json"), fixture("batch-same-subject-checked-twice"));
    let mut analyze = natsleuth();
    analyze.args(["analyze", "--format", "json", "--summary-json"]).args([&file, &capture]);
    let (lines, text) = (Outcome::of(&mut analyze).stdout, std::fs::read_to_string(&file).unwrap());
    assert_says(
        &compare(&text, &format!("\u{feff}{text}\r\n"), &[]),
        0,
        &["api_call STREAM.CREATE", "too few"],
    );

    assert_says(&compare_files(&file, &capture, &[]), 2, &["it is a capture"]);
    assert_says(&compare_files(&file, &file.with_extension("none"), &[]), 2, &["run.none"]);
    for (wrong, cause) in [
        (lines, "it holds diagnoses"),
        (String::new(), "it is empty"),
        (text[..text.len() / 2].to_owned(), "it is cut short"),
        (text.repeat(2), "a file holds one run"),
        (text.replace("\"schema\":1", "\"schema\":2"), "it has schema 2"),
        (text.replace("p99_ns", "p98_ns"), "missing field `p99_ns`"),
        ("[]".to_owned(), "not what --summary-json writes"),
        ("p50 p99".to_owned(), "it is not JSON"),
    ] {
        assert_says(&compare(&text, &wrong, &[]), 2, &["cannot compare", "after.json", cause]);
    }
}
