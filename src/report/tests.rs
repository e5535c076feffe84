use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::analyzer::{Client, Confidence, Figure, Finding, Severity};
use crate::rules::finding::{BatchRow, FieldRow, Mark, MarkKind, ServerError};

#[derive(Clone, Default)]
struct Screen(Arc<Mutex<Vec<u8>>>);

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Screen {
    fn take(&self) -> String {
        String::from_utf8(std::mem::take(&mut self.0.lock())).unwrap()
    }

    fn take_counts(&self) -> Vec<u64> {
        let count = |line| serde_json::from_str::<Value>(line).unwrap()["count"].as_u64().unwrap();
        self.take().lines().map(count).collect()
    }
}

fn filtered(format: Format, min_severity: Severity, ignores: Vec<Ignore>) -> (Reporter, Screen) {
    let screen = Screen::default();
    let outlet = Outlet::blocking(screen.clone(), false);
    (Reporter::new(Filter { min_severity, ignores }, format, None, outlet), screen)
}

fn reporter(format: Format) -> (Reporter, Screen) {
    filtered(format, Severity::Info, Vec::new())
}

fn at(millis: u64) -> Time {
    Time::from_unix_nanos(1_767_607_200_000_000_000) + Duration::from_millis(millis)
}

fn client(name: &str, port: u16) -> Arc<Client> {
    Arc::new(Client {
        name: Some(name.into()),
        library: Some("python3 2.17.0".into()),
        account: Some("$G".into()),
        ..Client::new(port.into(), ([127, 0, 0, 1], port).into(), ([127, 0, 0, 1], 4222).into())
    })
}

fn refusal(millis: u64, stream: &str) -> Diagnosis {
    Diagnosis::new(
        at(millis),
        "a-rule",
        Finding::error("a-cause", "refused").fact("stream", stream),
    )
}

fn printed(finding: Finding) -> String {
    let (reporter, screen) = reporter(Format::Human);
    reporter.diagnosis(Diagnosis::new(at(123), "a-rule", finding));
    screen.take()
}

#[test]
fn a_batch_reads_like_a_compiler_error() {
    let row = |batch_sequence, asks: &str, note: &str| BatchRow {
        batch_sequence,
        subject: "counters.a".into(),
        asks: asks.into(),
        note: Some(note.into()),
    };
    let messages = vec![row(1, "expects 1", "writes it"), row(3, "expects 20", "checks it")];
    let finding = Finding::error("a-cause", "message 3 checks counters.a")
        .client(&client("check\x1b[2Jout", 53412))
        .fact("stream", "COUNTERS")
        .server_error(ServerError {
            code: Some(400),
            err_code: Some(10164),
            description: "wrong last sequence".into(),
            context: Some("in reply to the commit".into()),
        })
        .drawn(at(1), "message 1 wrote counters.a")
        .seen(at(2), "the commit was sent")
        .note("message 2 was not seen")
        .figure(Figure::Batch { messages })
        .at_most(Confidence::Likely)
        .fix("check once");
    insta::assert_snapshot!(printed(finding), @r#"
    10:00:00.123 error[a-rule] (likely): message 3 checks counters.a
      client: check\u{1b}[2Jout (python3 2.17.0) at 127.0.0.1:53412, stream COUNTERS
      server: 10164 "wrong last sequence", in reply to the commit
          1 | counters.a  expects 1   <- writes it
          … |
          3 | counters.a  expects 20  <- checks it
        seen: 10:00:00.002 the commit was sent
        note: message 2 was not seen
         fix: check once
        more: natsleuth explain a-rule/a-cause
    "#);
}

#[test]
fn a_comparison_tells_unset_from_unseen() {
    let row = |field: &str, stored, fixed| FieldRow {
        field: field.into(),
        stored,
        requested: json!(5),
        fixed,
    };
    let fields =
        vec![row("opt_start_seq", Some(Value::Null), true), row("max_deliver", None, false)];
    let finding = Finding::error("a-cause", "refused").figure(Figure::Comparison { fields });
    insta::assert_snapshot!(printed(finding), @r"
    10:00:00.123 error[a-rule]: refused
            | field          stored      requested
            | opt_start_seq  (unset)     5          <- cannot change
            | max_deliver    (not seen)  5
        more: natsleuth explain a-rule/a-cause
    ");
}

#[test]
fn a_timeline_counts_from_its_first_mark() {
    let mark = |millis, what, label: &str| Mark {
        time: at(millis),
        sequence: 7,
        what,
        label: label.into(),
        copies: None,
    };
    let marks =
        vec![mark(0, MarkKind::Delivered, "delivered"), mark(1500, MarkKind::Copy, "no. 2")];
    let figure = Figure::Timeline { ack_wait_ms: Some(1500), marks };
    insta::assert_snapshot!(printed(Finding::warning("a-cause", "late").figure(figure)), @r"
    10:00:00.123 warning[a-rule]: late
         #7 | 10:00:00.000  delivered
         #7 | +1.5 s        copy       no. 2
        more: natsleuth explain a-rule/a-cause
    ");
}

#[test]
fn five_print_in_full_and_the_rest_are_counted_at_tenfold_intervals() {
    let (reporter, screen) = reporter(Format::Json);
    (0..1200).for_each(|second| reporter.diagnosis(refusal(second * 1000, "ORDERS")));
    reporter.finish();
    assert_eq!(screen.take_counts(), [1, 1, 1, 1, 1, 10, 100, 1000, 85]);
}

#[test]
fn a_count_is_printed_when_due_even_if_the_repeats_have_stopped() {
    let (reporter, screen) = reporter(Format::Json);
    (0..8).for_each(|_| reporter.diagnosis(refusal(0, "ORDERS")));
    reporter.tick(at(9_999));
    assert_eq!(screen.take_counts(), [1; 5]);
    reporter.tick(at(10_000));
    assert_eq!(screen.take_counts(), [3]);
}

#[test]
fn a_diagnosis_that_stands_for_many_prints_one_in_full_and_counts_all() {
    let (reporter, screen) = reporter(Format::Json);
    let mut many = refusal(0, "A");
    many.count = 100;
    reporter.diagnosis(many.clone());
    reporter.diagnosis(many);
    assert_eq!(reporter.finish().causes()[0].count, 200);
    assert_eq!(screen.take_counts(), [1, 199]);
}

#[test]
fn a_noisy_object_hides_neither_another_nor_its_own_return() {
    let (reporter, screen) = reporter(Format::Json);
    (0..100).for_each(|_| reporter.diagnosis(refusal(0, "ORDERS")));
    reporter.diagnosis(refusal(1, "AUDIT"));
    assert_eq!(screen.take_counts(), [1; 6]);
    reporter.diagnosis(refusal(2 * 3_600_000, "ORDERS"));
    assert_eq!(screen.take_counts(), [95, 1]);
}

#[test]
fn a_crowd_of_objects_is_a_few_lines_that_add_up() {
    for objects in [10_000, 100_000] {
        let (reporter, screen) = reporter(Format::Json);
        (0..100_000).for_each(|n| reporter.diagnosis(refusal(n * 3, &(n % objects).to_string())));
        reporter.finish();
        let counts = screen.take_counts();
        assert_eq!(counts.iter().sum::<u64>(), 100_000);
        assert!(counts.len() < 100, "{} lines", counts.len());
    }
}

#[test]
fn a_client_that_reconnects_is_one_object() {
    let (reporter, screen) = reporter(Format::Json);
    for port in 1..=9 {
        let finding = Finding::error("a-cause", "refused").client(&client("meter", port));
        reporter.diagnosis(Diagnosis::new(at(0), "a-rule", finding));
    }
    reporter.finish();
    assert_eq!(screen.take_counts(), [1, 1, 1, 1, 1, 4]);
}

#[test]
fn evicting_a_cause_prints_what_it_held() {
    let (reporter, screen) = reporter(Format::Json);
    for n in 0..2000 * 7 {
        let finding = Finding::error(&*format!("code-{}", n / 7).leak(), "refused");
        reporter.diagnosis(Diagnosis::new(at(0), "a-rule", finding));
    }
    assert!(reporter.finish().summary().unwrap().contains("14,000 errors"));
    assert_eq!(screen.take_counts().iter().sum::<u64>(), 14_000);
}

#[test]
fn an_ignore_needs_all_of_its_conditions() {
    let ignore = Ignore {
        subject: Some("orders.*".into()),
        client: Some("probe".into()),
        ..Ignore::default()
    };
    let (reporter, screen) = filtered(Format::Human, Severity::Info, vec![ignore]);
    for (name, subject) in [("probe", "orders.new"), ("probe", "audit"), ("shop", "orders.new")] {
        let finding = Finding::error("a-cause", format!("{name} on {subject}"));
        let finding = finding.client(&client(name, 1)).fact("subject", subject);
        reporter.diagnosis(Diagnosis::new(at(0), "a-rule", finding));
    }
    let text = screen.take();
    assert!(text.contains("probe on audit") && text.contains("shop on orders.new"));
    assert!(!text.contains("probe on orders.new"));
}

#[test]
fn hidden_findings_count_towards_the_worst_and_ignored_ones_do_not() {
    let ignore = Ignore { stream: Some("ORDERS".into()), ..Ignore::default() };
    let (reporter, screen) = filtered(Format::Json, Severity::Error, vec![ignore]);
    reporter.diagnosis(refusal(0, "ORDERS"));
    reporter.diagnosis(Diagnosis::new(at(0), "a-rule", Finding::warning("a-cause", "risky")));
    let tally = reporter.finish();
    assert_eq!((screen.take().as_str(), tally.worst()), ("", Some(Severity::Warning)));
    assert_eq!(
        tally.summary().unwrap(),
        "not shown: 1 finding below --min-severity, 1 finding ignored\n"
    );
}

impl Screen {
    fn take_json(&self) -> Vec<Value> {
        self.take().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn refused_to(client: &Arc<Client>, millis: u64, stream: &str) -> Diagnosis {
    let mut diagnosis = refusal(millis, stream);
    diagnosis.finding = diagnosis.finding.client(client);
    diagnosis
}

fn unnamed(port: u16) -> Arc<Client> {
    Arc::new(Client { name: None, ..Client::clone(&client("", port)) })
}

/// The findings for each value at `pointer`, over lines in full and the members of the others.
fn findings_by(lines: &[Value], pointer: &str) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for line in lines {
        let in_full = vec![json!({
            "stream": line["facts"]["stream"], "client": line["client"], "count": line["count"],
            "responder": line["facts"]["responder"],
        })];
        let members = line["folded"]["members"].as_array().unwrap_or(&in_full);
        let count = |it: &Value| it["count"].as_u64().unwrap();
        let unlisted = line["folded"]["unlisted"].as_u64().unwrap_or(0);
        assert_eq!(members.iter().map(count).sum::<u64>() + unlisted, count(line));
        for member in members {
            let name = member.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            *counts.entry(name.to_owned()).or_default() += count(member);
        }
    }
    counts
}

#[test]
fn one_refusal_on_each_of_thirty_streams_names_them_all() {
    let run = |format| {
        let (reporter, screen) = reporter(format);
        let shop = client("shop", 1);
        (1..=30).for_each(|n| reporter.diagnosis(refused_to(&shop, n, &format!("S{n}"))));
        reporter.finish();
        screen
    };
    let streams = findings_by(&run(Format::Json).take_json(), "/stream");
    assert_eq!(streams, (1..=30).map(|n| (format!("S{n}"), 1)).collect());
    let text = run(Format::Human).take();
    insta::assert_snapshot!(text.trim_end().rsplit("\n\n").next().unwrap(), @r"
    10:00:00.030 error[a-rule]: refused
       again: 10 more since 10:00:00.021, here and elsewhere; this is the latest
        from: shop at 127.0.0.1: stream S21 (1), S22 (1), S23 (1), S24 (1), S25 (1), S26 (1), S27 (1), S28 (1),
                S29 (1), S30 (1)
    ");
}

#[test]
fn three_clients_on_one_stream_each_get_their_own_findings() {
    let named = [client("a", 1), client("b", 2), client("c", 3)];
    for clients in [named, [1, 2, 3].map(unnamed)] {
        let (reporter, screen) = reporter(Format::Json);
        for (client, times) in clients.iter().zip([7, 1, 9]) {
            (0..times).for_each(|_| reporter.diagnosis(refused_to(client, 0, "ORDERS")));
        }
        reporter.finish();
        let lines = screen.take_json();
        let counts = findings_by(&lines, "/client/address");
        assert_eq!(Vec::from_iter(counts.into_values()), [7, 1, 9]);
        for client in &clients {
            let is_its = |it: &Value| it["client"]["connection"] == client.connection;
            assert!(lines.iter().any(|line| is_its(line) && line["folded"].is_null()));
        }
        for line in lines.iter().filter(|line| !line["client"].is_null()) {
            let members = line["folded"]["members"].as_array().into_iter().flatten();
            members.for_each(|member| assert_eq!(member["client"], line["client"]));
        }
    }
}

#[test]
fn each_responder_of_one_caller_is_named_with_its_own_findings() {
    let (reporter, screen) = reporter(Format::Json);
    for responder in ["pod-a"; 10].into_iter().chain(["pod-b"; 10]).chain(["pod-c"; 10]) {
        let finding = Finding::warning("silent", "no reply").fact("subject", "i.get");
        let finding = finding.fact("responder", responder).client(&client("caller", 1));
        reporter.diagnosis(Diagnosis::new(at(0), "a-rule", finding));
    }
    reporter.finish();
    let counts = findings_by(&screen.take_json(), "/responder");
    assert_eq!(counts, ["pod-a", "pod-b", "pod-c"].map(|it| (it.to_owned(), 10)).into());
}

#[test]
fn repeats_leave_first_findings_their_allowance() {
    let (reporter, screen) = reporter(Format::Json);
    for stream in 0..20 {
        (0..50).for_each(|_| reporter.diagnosis(refusal(0, &stream.to_string())));
    }
    assert_eq!(findings_by(&screen.take_json(), "/stream").len(), 20);
}

#[test]
fn a_fleet_on_one_stream_leaves_other_streams_their_first_findings() {
    let (reporter, screen) = reporter(Format::Json);
    (0..300).for_each(|n| reporter.diagnosis(refused_to(&client(&format!("pod-{n}"), n), 0, "A")));
    reporter.diagnosis(refused_to(&client("pod-200", 200), 0, "A"));
    reporter.diagnosis(refusal(0, "B"));
    assert_eq!(Vec::from_iter(findings_by(&screen.take_json(), "/stream").into_values()), [10, 1]);
    reporter.finish();
    assert_eq!(findings_by(&screen.take_json(), "/client/name").len(), 290);
}

#[test]
fn a_newcomer_is_named_within_a_minute_however_long_the_fault_has_lasted() {
    let (reporter, screen) = reporter(Format::Json);
    for second in 0..200 {
        (0..40).for_each(|stream| reporter.diagnosis(refusal(second * 1000, &stream.to_string())));
    }
    (0..10).for_each(|n| reporter.diagnosis(refusal(200_000, &format!("NEW{n}"))));
    reporter.tick(at(260_000));
    let named = findings_by(&screen.take_json(), "/stream");
    assert_eq!(named.keys().filter(|name| name.starts_with("NEW")).count(), 10);
}

#[test]
fn a_thousand_reconnects_without_a_name_are_a_few_lines_and_hide_nobody() {
    let (reporter, screen) = reporter(Format::Json);
    (1..=1000).for_each(|port| reporter.diagnosis(refused_to(&unnamed(port), 0, "ORDERS")));
    reporter.diagnosis(refused_to(&client("shop", 2000), 0, "ORDERS"));
    assert_eq!(screen.take_json()[8]["client"]["name"], "shop");
    reporter.finish();
    let [line] = &screen.take_json()[..] else { panic!("not one line") };
    let members = line["folded"]["members"].as_array().unwrap();
    assert_eq!((members.len(), &line["count"], &line["client"]), (32, &json!(992), &Value::Null));
    assert_eq!(members[31]["several_connections"], true);
}

#[test]
fn one_clients_subjects_keep_no_other_client_off_the_list() {
    let (reporter, screen) = reporter(Format::Json);
    let ask = |client: &Arc<Client>, subject: String| {
        let finding = Finding::error("a-cause", "nobody").client(client).fact("subject", subject);
        reporter.diagnosis(Diagnosis::new(at(0), "a-rule", finding));
    };
    (0..25).for_each(|n| ask(&client(&format!("early-{n}"), n), "a".into()));
    let noisy = client("noisy", 100);
    (0..5000).for_each(|n| ask(&noisy, format!("orders.{n}")));
    ask(&client("late", 101), "a".into());
    reporter.finish();
    let clients = findings_by(&screen.take_json(), "/client/name");
    assert_eq!((clients["noisy"], clients["late"]), (5000, 1));
}

#[test]
fn a_terminal_names_hundreds_and_sums_up_thousands() {
    let printed = |streams: u64| {
        let (reporter, screen) = reporter(Format::Human);
        let shop = client("shop", 1);
        (0..streams).for_each(|n| reporter.diagnosis(refused_to(&shop, 0, &format!("S{n}"))));
        reporter.finish();
        let text = screen.take();
        assert!(text.lines().count() < 120, "{text}");
        text
    };
    let text = printed(300);
    assert!((20..300).all(|n| text.contains(&format!(" S{n} (1)"))), "{text}");
    let text = printed(30_000);
    assert!(text.contains("and 970 others with 970 findings, which --format json"), "{text}");
    assert!(text.contains("and 28,980 findings of others"), "{text}");
}

#[test]
fn members_stay_within_the_memory_and_keep_no_secret_or_control() {
    const SEED: &str = "SUAIBDPBAUTWCWBKIO6XHQNINK5FWJW4OHLXC3HQ2KFE4PEJUA44CNHTC4";
    for format in [Format::Json, Format::Human] {
        let (reporter, screen) = reporter(format);
        let reporter = reporter.within(&Memory::new(200_000));
        (0..900).for_each(|n| reporter.diagnosis(refusal(0, &format!("{n}.\x1b[2J.{SEED}"))));
        reporter.finish();
        let text = screen.take();
        assert!(text.contains("21.") && !text.contains(SEED) && !text.contains("\x1b[2J"));
        assert!(text.contains("unlisted\":") != text.contains("the list had no room"), "{text}");
        assert!(!text.contains("unlisted\":0"));
    }
}

#[test]
fn an_incidents_symptoms_list_their_clients() {
    let (reporter, screen) = reporter(Format::Human);
    for (name, port) in [("a", 1), ("b", 2), ("c", 3), ("c", 4)] {
        let finding = Finding::info("a-cause", "no answer").client(&client(name, port));
        let finding = Finding { incident: Some(1), ..finding };
        reporter.diagnosis(Diagnosis::new(at(0), "a-rule", finding));
    }
    reporter.finish();
    assert!(screen.take().ends_with("from: c at 127.0.0.1 (2), b at 127.0.0.1 (1)\n"));
}

#[test]
fn a_verdict_is_printed_in_full_if_its_undecided_was() {
    let (reporter, screen) = reporter(Format::Json);
    let tell = |cause: &'static str, key: u64, told: Option<&'static str>| {
        let finding = Finding::warning(cause, "came back").revisable(key, told);
        reporter.diagnosis(Diagnosis::new(at(key), "a-rule", finding));
    };
    (0..10).for_each(|key| tell("verdict", key, None));
    (10..20).for_each(|key| tell("undecided", key, None));
    assert_eq!(screen.take_counts(), [1; 10]);
    (10..20).for_each(|key| tell("verdict", key, Some("undecided")));
    assert_eq!(screen.take_counts(), [1; 5]);
}
