use super::*;

#[test]
fn redaction_takes_the_application_s_bytes_and_leaves_the_protocol_s() {
    assert_masked(REDACT, &[publish("a", SECRET), deliver("a", &SECRET.repeat(2000))], "PUB a 14");
    assert_masked(
        REDACT,
        &[with_header(&format!("Customer: {SECRET}\r\n{SECRET}"))],
        "Nats-Msg-Id: m1\r\nCustomer: ",
    );
    assert_masked(
        REDACT,
        &[publish("$JS.ACK.S.c.1.1.1.1.0", &format!("+TERM {SECRET}"))],
        "+TERM ",
    );
    assert_masked(
        REDACT,
        &[
            publish("a box", ""),
            deliver("box", &format!(r#"{{"stream":"S","seq":1,"val":"{SECRET}"}}"#)),
        ],
        r#""seq":1"#,
    );
    // An application's protobuf that has the shape of a STAN ack.
    assert_masked(REDACT, &[publish("a", &format!("\x0a\x0e{SECRET}\x10\x01"))], "PUB a");
    for kept in [
        publish("$JS.API.STREAM.CREATE.S box", r#"{"name":"S"}"#),
        publish("$JS.ACK.S.c.1.1.1.1.0", "-NAK 2s"),
    ] {
        assert_eq!(scrub(REDACT, std::slice::from_ref(&kept)), kept.1);
    }
    let written =
        scrub(REDACT, &["same body", "same body", "some body"].map(|body| publish("a", body)));
    let bodies: Vec<_> = written.lines().skip(1).step_by(2).collect();
    assert!(bodies[0] == bodies[1] && bodies[1] != bodies[2], "{written}");
}

const API_REPLY: &str = r#"{"type":"io.nats.jetstream.api.v1.stream_info_response","x":"VALUE"}"#;

#[test]
fn what_only_looks_like_the_protocol_is_redacted() {
    let private = |json: &str| json.replace("VALUE", SECRET);
    let asked = |subject: &str, reply| {
        vec![publish(&format!("{subject} box"), ""), deliver("box", &private(reply))]
    };
    let sent = |address, body| vec![publish(address, &private(body))];
    for reads in [
        sent("app.video.STREAM.CREATE.cam1 box", r#"{"name":"VALUE"}"#),
        sent("app.CONSUMER.INFO.eu.42 box", r#"{"a":"VALUE"}"#),
        sent("app.CONSUMER.MSG.NEXT.a.b box", "VALUE"),
        sent("$JS.hub.API.$KV.users.ann box", r#"{"a":"VALUE"}"#),
        sent("$KV.users.STREAM.INFO.ann box", r#"{"a":"VALUE"}"#),
        sent("chat", "-NAK VALUE"),
        sent("$JS.ACK.S.c.1.1.1.1.0", "-NAK VALUE"),
        sent("$JS.ACK.S.c.1.1.1.1.0", r#"-NAK {"delay":5,"reason":"VALUE"}"#),
        sent("events", r#"{"type":"io.nats.app","a":"VALUE"}"#),
        asked("svc", r#"{"type":"err","description":"VALUE"}"#),
        asked("svc", r#"{"error":{"code":400,"description":"VALUE"},"stream":"S","seq":0}"#),
        asked("svc", API_REPLY),
        asked("$SRV.STATS", r#"{"type":"io.nats.micro.v1.stats_response","data":{"a":"VALUE"}}"#),
        asked("$JS.API.DIRECT.GET.S", API_REPLY),
        asked("$JS.API.DIRECT.GET.S", r#"{"stream":"VALUE","seq":1}"#),
        vec![deliver("videos", &private(r#"{"stream":"VALUE","seq":1}"#))],
        vec![deliver("box", &private(API_REPLY))],
        vec![deliver("a.id.10.ok.1.0.$FI", &private(r#"{"type":"err","description":"VALUE"}"#))],
        vec![with_header(&private("X-Nats-Customer: VALUE"))],
        vec![with_header(&private("Nats-Customer: VALUE"))],
        vec![with_header(&private("Nats-Service-Error: VALUE"))],
    ] {
        assert_masked(REDACT, &reads, "");
        assert!(scrub(Privacy::default(), &reads).contains(SECRET), "{reads:?}");
    }
}

#[test]
fn an_imported_prefix_counts_once_jetstream_has_answered_under_it() {
    let create = |prefix| publish(&format!("{prefix}.STREAM.CREATE.S box"), r#"{"name":"kept"}"#);
    let delivery = (Server, "MSG a 1 $JS.ACK.S.c.1.1.1.1.0 0\r\n\r\n".to_owned());
    for [request, answer] in [
        [publish("hub.STREAM.INFO.S box", ""), deliver("box", API_REPLY)],
        [publish("hub.CONSUMER.MSG.NEXT.S.c box", ""), delivery],
    ] {
        let kept = |reads: &[_]| scrub(REDACT, reads).contains("kept");
        assert!(kept(&[request.clone(), answer.clone(), create("hub")]));
        assert!(!kept(&[request.clone(), answer, create("app")]));
        assert!(!kept(&[request, create("hub")]));
    }
}

#[test]
fn a_publish_ack_is_kept_however_many_publishes_are_in_flight() {
    let mut reads = Vec::from_iter((0..1000).map(|n| publish(&format!("a box.{n}"), "")));
    let ack = r#"{"stream":"S","seq":1}"#;
    reads.extend([deliver("box.0", "from a service"), deliver("box.0", ack)]);
    assert!(scrub(REDACT, &reads).contains(ack));
}
