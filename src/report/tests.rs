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
