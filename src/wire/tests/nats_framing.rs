use std::ops::Range;

use super::nats::{Head, Headers, MAX_BODY, SMALL_PAYLOAD, Status};
use super::transcript::WANTED;
use super::*;
use crate::wire::framer::MAX_LINE;

#[track_caller]
fn assert_fault(bytes: impl AsRef<[u8]>, kind: &str, about: &str) {
    let seen = client([b"PING\r\n", bytes.as_ref(), b"PING\r\n"].concat());
    let ["ping", fault] = seen.texts()[..] else { panic!("{:?}", seen.texts()) };
    assert!(fault.starts_with(kind) && fault.contains(about), "{fault}");
    assert_eq!(seen.lines[1].span, 6..6);
}

#[test]
fn every_client_operation() {
    let seen = client(
        "CONNECT {\"lang\":\"go\"}\r\nPING\r\nPONG\r\nSUB a.* 1\r\nSUB a.> workers 2\r\nUNSUB 1\r\n\
         UNSUB 2 5\r\nPUB a 2\r\nhi\r\nPUB a _INBOX.1 0\r\n\r\n\
         HPUB a 18 20\r\nNATS/1.0\r\nK: v\r\n\r\nhi\r\nHPUB a 7 18 18\r\nNATS/1.0\r\nK: v\r\n\r\n\r\n",
    );
    let expected = [
        r#"connect {"lang":"go"}"#,
        "ping",
        "pong",
        "sub a.* sid=1",
        "sub a.> queue=workers sid=2",
        "unsub 1 None",
        "unsub 2 Some(5)",
        "pub a [hi]",
        "pub a reply=_INBOX.1 []",
        "pub a K=v [hi]",
        "pub a reply=7 K=v []",
    ];
    assert_eq!(seen.texts(), expected);
}

#[test]
fn every_server_operation() {
    let seen = server(
        "INFO {\"port\":1} \r\n+OK\r\nMSG a 1 2\r\nhi\r\nINFO {\"ldm\":true} \r\nMSG a 1 r 0\r\n\r\n\
         HMSG a 1 16 16\r\nNATS/1.0 503\r\n\r\n\r\n-ERR 'Invalid Subject'\r\n-ERR bare\r\n\
         HMSG a 1 r 18 19\r\nNATS/1.0\r\nK: v\r\n\r\n!\r\n",
    );
    let expected = [
        r#"info {"port":1}"#,
        "ok",
        "msg a sid=1 [hi]",
        r#"info {"ldm":true}"#,
        "msg a sid=1 reply=r []",
        "msg a sid=1 status=503 []",
        "err Invalid Subject",
        "err bare",
        "msg a sid=1 reply=r K=v [!]",
    ];
    assert_eq!(seen.texts(), expected);
}

#[test]
fn case_blanks_and_bare_line_feeds_do_not_matter() {
    let seen = client("pUb\t a \t b  2 \t\r\nhi\r\nsub\ta  q\t1 \nhpub a 0 0\n\r\nping\n");
    assert_eq!(seen.texts(), ["pub a reply=b [hi]", "sub a queue=q sid=1", "pub a []", "ping"]);
}

#[test]
fn what_else_the_server_lets_a_client_send() {
    let seen =
        client("PINGS and more\r\nCONNECT{}\r\nconnect  {}\r\n+OK\r\nINFO {}\r\nUNSUB 1 x\r\n");
    assert_eq!(seen.texts(), ["ping", "connect {}", "connect {}", "ok", "info {}", "unsub 1 None"]);
}

#[test]
fn subjects_are_bytes_and_a_sid_is_any_token() {
    let seen = client(
        b"SUB long.\xff\x01\x80.subject.name my-sid\r\nPUB caf\xe9\xa0.orders.new 0\r\n\r\n",
    );
    let expected =
        [r"sub long.\xff\x01\x80.subject.name sid=my-sid", r"pub caf\xe9\xa0.orders.new []"];
    assert_eq!(seen.texts(), expected);
}

#[test]
fn a_payload_may_hold_operations() {
    let seen = client(publish("a", "\r\nPING\r\nPUB b 0\r\n\r\n"));
    assert_eq!(seen.texts(), [r"pub a [\r\nPING\r\nPUB b 0\r\n\r\n]"]);
}

#[test]
fn a_payload_ends_in_exactly_crlf() {
    for bytes in ["PUB a 2\r\nhi\n", "PUB a 0\r\n", "PUB a 1\r\nhi\r\n", "PUB a 2\r\nhi\r\r"] {
        assert_fault(bytes, "Malformed", "CRLF");
    }
}

#[test]
fn a_blank_line_or_an_unknown_verb_is_fatal() {
    for bytes in ["\r\n", " PING\r\n", "PUBLISH a 0\r\n\r\n", "SUB\r\n"] {
        assert_fault(bytes, "Malformed", "operation that the protocol does not have");
    }
}

#[test]
fn sizes_are_one_to_nine_digits() {
    assert_eq!(client("PUB a 000000002\r\nhi\r\n").texts(), ["pub a [hi]"]);
    for size in ["0000000002", "+2", "-2", "2x", "", "99999999999999999999999"] {
        assert_fault(format!("PUB a {size}\r\nhi\r\n"), "Malformed", "1 to 9 digits");
    }
    assert_fault("HPUB a 3 2\r\nhi\r\n", "Malformed", "header size");
    assert_fault("HPUB a 2000000 2000000\r\n", "OverLimit", "header block");
}

#[test]
fn the_number_of_arguments_is_checked() {
    for line in
        ["PUB 0", "PUB a b c 0", "HPUB 0 0", "MSG a 0", "SUB a", "SUB a b c d", "UNSUB 1 2 3"]
    {
        let operation = line.trim_start_matches('H').split(' ').next().unwrap();
        assert_fault(format!("{line}\r\n"), "Arguments", &format!("({operation:?})"));
    }
}

#[test]
fn lines_may_far_exceed_max_control_line() {
    let line = |length: usize| format!("SUB {} 1\r\n", "s".repeat(length - "SUB  1\r\n".len()));
    let seen = client(line(MAX_LINE));
    assert!(seen.lines[0].text.starts_with("sub sss"));
    assert_fault(line(MAX_LINE + 1), "OverLimit", "control line");
}

#[test]
fn only_large_payloads_are_asked_about_and_skipped() {
    let seen = client(
        [
            publish("a", vec![1; SMALL_PAYLOAD]),
            publish("a", vec![2; SMALL_PAYLOAD + 1]),
            publish(WANTED, vec![3; 70_000]),
            publish(WANTED, vec![4; MAX_BODY + 1]),
        ]
        .concat(),
    );
    let expected = [
        "pub a [16384 of 16384 bytes]",
        "pub a [1024 of 16385 bytes]",
        "pub wanted [70000 of 70000 bytes]",
        "pub wanted [1024 of 8388609 bytes]",
    ];
    assert_eq!(seen.texts(), expected);
    assert_eq!(seen.asked, [16_385, 70_000]);
}

#[test]
fn headers_stay_whole_when_the_body_is_skipped() {
    let block = format!("NATS/1.0\r\n{}\r\nLast: 1\r\n\r\n", "x".repeat(20_000));
    let (headers, body) = (block.len(), "b".repeat(5000));
    let seen = client(format!("HPUB a {headers} {}\r\n{block}{body}\r\n", headers + body.len()));
    assert_eq!(seen.texts(), ["pub a Last=1 [1024 of 5000 bytes]"]);
}

#[test]
fn spans_tile_the_stream() {
    let seen = client("PING\r\nPUB a 2\r\nhi\r\nSUB a 1\n");
    let spans: Vec<_> = seen.lines.iter().map(|line| line.span.clone()).collect();
    assert_eq!(spans, [0..6, 6..19, 19..27]);
}

#[test]
fn a_message_is_unfinished_from_its_control_line_to_its_last_byte() {
    let size = |it: &Session| it.decoder.unfinished(Client).map(|head| head.total_size);
    let mut session = Session::from_start();
    for (bytes, expected) in
        [("PUB a 3", None), ("\r\n", Some(3)), ("abc\r", Some(3)), ("\n", None)]
    {
        session = session.read(Client, bytes);
        assert_eq!(size(&session), expected, "after {bytes:?}");
    }
}

#[derive(Default)]
struct Counter(usize);

impl Visitor for Counter {
    fn wants_body(&mut self, _: Side, _: &Head<'_>) -> bool {
        true
    }

    fn frame(&mut self, _: Side, _: Frame<'_>, _: Range<u64>) {
        self.0 += 1;
    }
}

#[test]
fn core_messages_allocate_nothing_even_when_reads_cut_them() {
    let stream = publish("orders.new", [7; 128]).repeat(1000);
    let (mut decoder, mut counter) = (Decoder::new(true), Counter::default());
    let mut feed = || stream.chunks(1000).for_each(|read| decoder.feed(Client, read, &mut counter));
    feed();
    assert_eq!(allocation_counter::measure(&mut feed).count_total, 0);
    assert_eq!(counter.0, 2000);
}

#[test]
fn an_absurd_size_takes_no_memory_and_a_large_body_none_afterwards() {
    let (mut decoder, mut counter) = (Decoder::new(true), Counter::default());
    let (large, filler) = (publish("a", vec![0; 1 << 20]), [0; 1 << 16]);
    let after_large = allocation_counter::measure(|| {
        large.chunks(1 << 16).for_each(|read| decoder.feed(Client, read, &mut counter));
    });
    let during_absurd = allocation_counter::measure(|| {
        decoder.feed(Client, b"PUB a 999999999\r\n", &mut counter);
        (0..1000).for_each(|_| decoder.feed(Client, &filler, &mut counter));
    });
    assert_eq!((counter.0, after_large.bytes_current), (1, 0));
    assert!(during_absurd.bytes_max < 4096, "{during_absurd:?}");
}

#[test]
fn headers_are_looked_up_as_the_server_does() {
    let headers = Headers::new(
        b"NATS/1.0\r\nX-Nats-Msg-Id: x\r\nnats-msg-id: y\r\nNats-Msg-Id:   first \r\n\
          Nats-Msg-Id: second\r\nSpaced : z\r\nEmpty:\r\nBare: a\nHidden: b\r\n\r\n",
    );
    assert_eq!(headers.get("Nats-Msg-Id"), Some(&b"first "[..]));
    assert_eq!(headers.get("Empty"), Some(&b""[..]));
    assert_eq!(headers.get("Bare"), Some(&b"a\nHidden: b"[..]));
    assert_eq!(["Spaced", "Hidden", "Nats-Msg"].map(|name| headers.get(name)), [None; 3]);
    assert_eq!(headers.iter().count(), 7);
}

#[test]
fn a_header_block_may_be_garbage() {
    let headers = Headers::new(b"Key: on the first line\r\n\n\r\xff\r\nCut: off");
    assert_eq!((headers.get("Key"), headers.status()), (None, None));
    assert_eq!(headers.get("Cut"), Some(&b"off"[..]));
}

#[test]
fn status_lines() {
    let status = |block: &'static str| Headers::new(block.as_bytes()).status();
    assert_eq!(status("NATS/1.0 503\r\n\r\n"), Some(Status { code: 503, text: b"" }));
    assert_eq!(
        status("NATS/1.0 409 Consumer Deleted\r\nK: v\r\n\r\n"),
        Some(Status { code: 409, text: b"Consumer Deleted" })
    );
    assert_eq!(
        ["", "NATS/1.0\r\n404: x\r\n", "NATS/1.0 40\r\n", "NATS/1.0 4040\r\n"].map(status),
        [None; 4]
    );
}
