use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::analyzer::{Input, Opened};

/// 2026-01-05T10:00:00Z.
const START: Time = Time::from_unix_nanos(1_767_607_200_000_000_000);

/// Traces a conversation whose steps are a millisecond apart.
fn traced(options: Options, steps: &[(Side, String)]) -> String {
    let (sender, lines) = mpsc::channel();
    let print = move |line: &str| sender.send(line.to_owned()).unwrap();
    let mut tracer = Tracer::new(options, print).unwrap();
    let (client, server) = ("10.0.0.1:5000".parse().unwrap(), "10.0.0.2:4222".parse().unwrap());
    let opened = Opened { id: 7, client, server, from_start: true };
    tracer.feed(Record { time: START, connection: 7, step: Step::Open(opened) });
    for (millis, (from, text)) in (0..).zip(steps) {
        let step = Step::Input(Input::Bytes { from: *from, bytes: text.as_bytes() });
        tracer.feed(Record { time: START + Duration::from_millis(millis), connection: 7, step });
    }
    anstream::adapter::strip_str(&lines.try_iter().collect::<String>()).to_string()
}

fn message(from: Side, address: &str, headers: &str, body: &str) -> (Side, String) {
    let verb = if from == Side::Client { "HPUB" } else { "HMSG" };
    let block = format!("NATS/1.0{headers}\r\n\r\n");
    (
        from,
        format!(
            "{verb} {address} {} {}\r\n{block}{body}\r\n",
            block.len(),
            block.len() + body.len()
        ),
    )
}

fn orders() -> Vec<(Side, String)> {
    let refusal = r#"{"error":{"code":400,"err_code":10071,"description":"wrong last sequence: 1"},"stream":"ORDERS","seq":0}"#;
    vec![
        (
            Side::Client,
            "CONNECT {\"name\":\"shop\",\"user\":\"u\",\"pass\":\"hunter2\"}\r\n".into(),
        ),
        message(Side::Client, "orders.new in.1", "\r\nNats-Msg-Id: a\r\nX-Own: private", "first"),
        message(Side::Client, "orders.old in.2", "", "second"),
        message(Side::Server, "in.1 1", "", r#"{"stream":"ORDERS","seq":1}"#),
        message(Side::Server, "in.2 1", "", refusal),
        message(Side::Server, "orders.new 2 $JS.ACK.ORDERS.c.2.1.5.0.0", "", "first"),
        message(Side::Client, "$JS.ACK.ORDERS.c.2.1.5.0.0", "", "-NAK"),
        message(Side::Server, "in.3 1", " 408 Request Timeout", ""),
    ]
}

/// The times, in milliseconds, of the operations that a selection shows.
fn selected(selection: Selection) -> Vec<u64> {
    selection.start.set(START).unwrap();
    let trace = traced(Options { selection, ..Options::default() }, &orders());
    trace.lines().map(|line| line["10:00:00.".len()..][..3].parse().unwrap()).collect()
}

#[test]
fn replies_and_acks_are_tied_to_what_they_answer() {
    insta::assert_snapshot!(traced(Options::default(), &orders()), @r#"
    10:00:00.000 #7 shop -> CONNECT
    10:00:00.001 #7 shop -> PUB orders.new reply=in.1 size=5 [Nats-Msg-Id: a]
    10:00:00.002 #7 shop -> PUB orders.old reply=in.2 size=6
    10:00:00.003 #7 shop <- MSG in.1 size=27 sequence=1 stream=ORDERS (answers orders.new after 2 ms)
    10:00:00.004 #7 shop <- MSG in.2 size=104 stream=ORDERS error 10071 "wrong last sequence: 1" (answers orders.old after 2 ms)
    10:00:00.005 #7 shop <- MSG orders.new reply=$JS.ACK.ORDERS.c.2.1.5.0.0 size=5 sequence=1 delivery=2 stream=ORDERS
    10:00:00.006 #7 shop -> PUB $JS.ACK.ORDERS.c.2.1.5.0.0 size=4 ack=nak stream=ORDERS (answers orders.new after 1 ms)
    10:00:00.007 #7 shop <- MSG in.3 size=0 status="408 Request Timeout"
    "#);
}

#[test]
fn a_selection_keeps_requests_and_replies_together() {
    let all = Selection::default;
    assert_eq!(selected(Selection { errors_only: true, ..all() }), [2, 4]);
    assert_eq!(selected(Selection { subject: Some("*.new".into()), ..all() }), [1, 3, 5, 6]);
    assert_eq!(selected(Selection { stream: Some("ORDERS".into()), ..all() }), [1, 3, 2, 4, 5, 6]);
    let (since, until) = ("+5ms".parse().ok(), "10:00:00.006".parse().ok());
    assert_eq!(selected(Selection { since, until, ..all() }), [5, 6]);
    for (client, count) in [("shop", 8), ("#7", 8), ("10.0.0.1", 8), ("10.0.0.1:5001", 0)] {
        assert_eq!(selected(Selection { client: Some(client.into()), ..all() }).len(), count);
    }
}

#[test]
fn moments_are_in_utc_and_may_pass_midnight() {
    let at = |text: &str, start| text.parse::<Moment>().unwrap().given(start).to_string();
    for text in ["+90s", "10:01:30", "2026-01-05 10:01:30", "2026-01-05T11:01:30+01:00"] {
        assert_eq!(at(text, START), "2026-01-05T10:01:30.000000Z");
    }
    assert_eq!(at("00:05", START + Duration::from_secs(13 * 3600)), "2026-01-06T00:05:00.000000Z");
    assert!(["10", "soon", "+-1s"].iter().all(|text| text.parse::<Moment>().is_err()));
}

#[test]
fn json_has_the_latency_and_a_payload_when_asked() {
    let options = Options { payloads: true, format: Format::Json, ..Options::default() };
    let trace = traced(options, &orders());
    let lines: Vec<Value> = trace.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines[1]["headers"], json!([["Nats-Msg-Id", "a"]]));
    assert_eq!(lines[1]["payload"], json!({"text": "first", "cut": false}));
    assert_eq!(lines[4]["answers"]["latency_us"], 2000);
    assert_eq!(lines[4]["error"]["err_code"], 10071);
}

#[test]
fn no_secret_is_shown_even_with_payloads() {
    let advisory =
        r#"{"type":"io.nats.jetstream.advisory.v1.api_audit","client":{"user":"hunter2"}}"#;
    let padding = " ".repeat(40_000);
    let connections = format!(r#"{{"data":{{"authorized_user":"hunter2"}}{padding}}}"#);
    let steps = [
        (Side::Client, "CONNECT {\"user\":\"hunter2\",\"auth_token\":\"hunter2\"}\r\n".into()),
        message(Side::Server, "$SYS.REQ.USER.AUTH 1 callout.1", "", "hunter2"),
        message(Side::Client, "callout.1", "", "hunter2"),
        message(Side::Server, "$JS.EVENT.ADVISORY.API 1", "", advisory),
        message(Side::Server, "copied.elsewhere 1", "", advisory),
        message(Side::Client, "$SYS.REQ.SERVER.PING.CONNZ in.1", "", ""),
        message(Side::Server, "in.1 1", "", &connections),
        message(Side::Server, "svc 1", "\r\nNats-Request-Info: {\"user\":\"hunter2\"}", "visible"),
        message(Side::Client, "svc", "\r\nAuthorization: hunter2", "eyJ0eXAi.eyJqdGki.hunter2"),
    ];
    for format in [Format::Human, Format::Json] {
        let trace = traced(Options { payloads: true, format, ..Options::default() }, &steps);
        assert!(trace.contains("visible") && trace.contains("authorized_user"), "{trace}");
        assert!(!trace.contains("hunter2"), "{trace}");
    }
}
