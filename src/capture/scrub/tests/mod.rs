mod logins;
mod redaction;
mod shapes;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use flate2::{Compress, Compression, FlushCompress};
use memchr::memmem;

use super::*;
use crate::analyzer::Side::{Client, Server};
use crate::analyzer::{Ending, Opened};
use crate::track::base::login::Identity;
use crate::wire::handshake::Connect;

const SECRET: &str = "hunter2hunter2";
const REDACT: Privacy = Privacy { redact_payloads: true, keep_unparsed: false };
/// Stands in the output for bytes that were left out.
const OMITTED: &str = "<omitted>";

fn scrub_inputs<'a>(
    scrubber: &mut Scrubber,
    inputs: impl IntoIterator<Item = Input<'a>>,
) -> Vec<u8> {
    let address = "127.0.0.1:1".parse().unwrap();
    let open = Step::Open(Opened { id: 1, client: address, server: address, from_start: true });
    let mut written = [Vec::new(), Vec::new()];
    for step in [open].into_iter().chain(inputs.into_iter().map(Step::Input)).chain([Step::Finish])
    {
        scrubber.feed(Record { time: Time::default(), connection: 1, step }, &mut |event| {
            match event.what {
                What::Data { from, bytes, .. } => written[from as usize].extend(bytes),
                What::LeftOut { from, .. } => written[from as usize].extend(OMITTED.bytes()),
                _ => {}
            }
        });
    }
    assert!(scrubber.connections.is_empty());
    written.concat()
}

/// The client's bytes and then the server's, having checked that the size of reads changes nothing.
fn scrub(privacy: Privacy, reads: &[(Side, impl AsRef<[u8]>)]) -> String {
    let mut scrubber = Scrubber::new(privacy, &Default::default()).unwrap();
    let [whole, split @ ..] = [usize::MAX, 1, 7].map(|size| {
        let inputs = reads.iter().flat_map(|(from, read)| {
            read.as_ref().chunks(size).map(|bytes| Input::Bytes { from: *from, bytes })
        });
        String::from_utf8_lossy(&scrub_inputs(&mut scrubber, inputs)).into_owned()
    });
    assert_eq!(split, [whole.clone(), whole.clone()]);
    whole
}

/// `SECRET` is gone, and nothing else is: the length is the same and `kept` is still there.
#[track_caller]
fn assert_masked(privacy: Privacy, reads: &[(Side, String)], kept: &str) {
    let written = scrub(privacy, reads);
    assert!(!written.contains("hunter2") && written.contains(kept), "{written}");
    assert_eq!(written.len(), reads.iter().map(|(_, read)| read.len()).sum::<usize>(), "{written}");
}

fn publish(subject: &str, body: &str) -> (Side, String) {
    (Client, format!("PUB {subject} {}\r\n{body}\r\n", body.len()))
}

fn deliver(subject: &str, body: &str) -> (Side, String) {
    (Server, format!("MSG {subject} 1 {}\r\n{body}\r\n", body.len()))
}

fn with_header(line: &str) -> (Side, String) {
    let block = format!("NATS/1.0\r\nNats-Msg-Id: m1\r\n{line}\r\n\r\n");
    (Client, format!("HPUB a {0} {0}\r\n{block}\r\n", block.len()))
}

fn jwt(claims: &str) -> String {
    format!("eyJ0eXAiOiJKV1QifQ.{}.{SECRET}", URL_SAFE_NO_PAD.encode(claims))
}

#[test]
fn masked_clients_share_a_scope_exactly_when_the_real_ones_do() {
    let mut scrubber = Scrubber::new(Privacy::default(), &Default::default()).unwrap();
    let logins = [
        ("auth_token", "one<token".to_owned()),
        ("auth_token", r"one\u003ctoken".to_owned()),
        ("auth_token", "two<token".to_owned()),
        ("jwt", jwt(r#"{"iss":"SIGNER","name":"ann","nats":{"issuer_account":"ACME"}}"#)),
        ("auth_token", jwt(r#"{"iss":"ACME","name":"bob"}"#)),
        ("jwt", jwt(r#"{"iss":"OTHER"}"#)),
    ];
    let identity = |line: &[u8]| Identity::of(&Connect::parse(&line["CONNECT".len()..]).unwrap());
    let identities = logins.map(|(key, value)| {
        let line = format!("CONNECT {{\"{key}\":\"{value}\"}}\r\n");
        let masked =
            scrub_inputs(&mut scrubber, [Input::Bytes { from: Client, bytes: line.as_bytes() }]);
        assert!(memmem::find(&masked, value.as_bytes()).is_none());
        (identity(line.as_bytes()), identity(&masked))
    });
    for (real, masked) in &identities {
        assert!(
            identities
                .iter()
                .all(|(other, other_masked)| (real == other) == (masked == other_masked))
        );
    }
    assert_eq!(identities[3].1, Identity::Account("ACME".into()));
}

#[test]
fn what_the_server_says_of_other_clients_is_masked() {
    let advisory = format!(
        r#"{{"type":"io.nats.jetstream.advisory.v1.api_audit","client":{{"acc":"A","user":"{SECRET}"}}}}"#
    );
    let connz =
        format!(r#"{{"data":{{"acc":"A","connections":[{{"authorized_user":"{SECRET}"}}]}}}}"#);
    let acc = r#""acc":"A""#;
    for privacy in [Privacy::default(), REDACT] {
        let check = |reads: &[_], kept| assert_masked(privacy, reads, kept);
        check(&[deliver("$JS.EVENT.ADVISORY.API", &advisory)], acc);
        check(&[deliver("imported.events", &advisory)], "imported");
        check(
            &[
                publish("$SYS.REQ.SERVER.PING.CONNZ box", ""),
                deliver("box", &connz),
                deliver("box", &connz),
            ],
            acc,
        );
        check(&[publish("$SYS.REQ.SERVER.PING.CONNZ box", ""), deliver("box", SECRET)], "MSG box");
        check(
            &[with_header(&format!(r#"Nats-Request-Info: {{"acc":"A","user":"{SECRET}"}}"#))],
            acc,
        );
        check(&[with_header(&format!("Authorization: Bearer {SECRET}"))], "Nats-Msg-Id: m1");
        check(&[publish("$SYS.REQ.CLAIMS.UPDATE", SECRET)], "CLAIMS");
        check(
            &[publish("$SYS.REQ.ACCOUNT.A.CLAIMS.LOOKUP box", ""), deliver("box", SECRET)],
            "CLAIMS",
        );
        let callout =
            (Server, format!("MSG $SYS.REQ.USER.AUTH 1 box {}\r\n{SECRET}\r\n", SECRET.len()));
        check(&[callout, publish("box", SECRET)], "PUB box");
        check(&[publish("app", &format!("session={};", jwt("{\"a\":1}")))], "PUB app");
    }
}

#[test]
fn the_key_of_reporting_proxies_is_masked_on_its_way_to_and_from_the_bus() {
    let ask = "PUB $JS.API.STREAM.MSG.GET.NATSLEUTH_STATE in.1 2\r\n{}\r\n";
    let reads = [
        publish("natsleuth.state.key", "theKey"),
        (Side::Client, ask.to_owned()),
        deliver("in.1", r#"{"message":{"seq":1,"data":"theKey"}}"#),
        publish("natsleuth.state.position.1-of-1", "kept"),
    ];
    let scrubbed = scrub(Privacy::default(), &reads);
    assert!(!scrubbed.contains("theKey") && scrubbed.contains("kept"), "{scrubbed}");
}

#[test]
fn a_stored_message_is_masked_inside_its_api_reply() {
    let data = STANDARD.encode(SECRET);
    let reply = |subject| {
        let kind = "io.nats.jetstream.api.v1.stream_msg_get_response";
        [
            publish("$JS.API.STREAM.MSG.GET.S box", ""),
            deliver(
                "box",
                &format!(
                    r#"{{"type":"{kind}","message":{{"subject":"{subject}","seq":4,"data":"{data}"}}}}"#
                ),
            ),
        ]
    };
    assert!(scrub(Privacy::default(), &reply("orders")).contains(&data));
    for written in [
        scrub(REDACT, &reply("orders")),
        scrub(Privacy::default(), &reply("$JS.EVENT.ADVISORY.API")),
    ] {
        assert!(!written.contains(&data) && written.contains(r#""seq":4"#), "{written}");
    }
}

#[test]
fn a_stored_message_loses_the_same_secrets_as_a_delivered_one() {
    let headers = format!("NATS/1.0\r\nKV-Operation: DEL\r\nAuthorization: {SECRET}\r\n\r\n");
    let reply = format!(
        r#"{{"type":"io.nats.jetstream.api.v1.stream_msg_get_response","message":{{"hdrs":"{}","data":"{}"}}}}"#,
        STANDARD.encode(headers),
        STANDARD.encode(jwt("{\"iss\":\"ACME\"}")),
    );
    for privacy in [Privacy::default(), REDACT] {
        let written =
            scrub(privacy, &[publish("$JS.API.STREAM.MSG.GET.S box", ""), deliver("box", &reply)]);
        let body: serde_json::Value =
            serde_json::from_str(written.lines().last().unwrap()).unwrap();
        let [headers, data] = ["hdrs", "data"].map(|key| {
            let plain = STANDARD.decode(body["message"][key].as_str().unwrap());
            String::from_utf8_lossy(&plain.unwrap_or_default()).into_owned()
        });
        assert!(headers.contains("KV-Operation: DEL"), "{headers}");
        assert!(!headers.contains(SECRET) && !data.contains(SECRET), "{headers} {data}");
    }
}

#[test]
fn websocket_secrets_are_masked_and_frames_come_out_plain() {
    let request =
        format!("GET /?t={SECRET} HTTP/1.1\r\nUpgrade: websocket\r\nCookie: jwt={SECRET}\r\n\r\n");
    let reply = "HTTP/1.1 101 OK\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n";
    let connect = format!("CONNECT {{\"name\":\"browser\",\"pass\":\"{SECRET}\"}}\r\n");
    let mut packed = Vec::with_capacity(125);
    Compress::new(Compression::best(), false)
        .compress_vec(connect.as_bytes(), &mut packed, FlushCompress::Sync)
        .unwrap();
    packed.truncate(packed.len() - 4);
    let mut frame = vec![0xc2, 0x80 | packed.len() as u8, 9, 9, 9, 9];
    frame.extend(packed.iter().map(|byte| byte ^ 9));

    let written = scrub(
        Privacy::default(),
        &[(Client, request.as_bytes()), (Server, reply.as_bytes()), (Client, &frame)],
    );
    assert!(!written.contains("hunter2"), "{written}");
    assert!(
        written.contains(&format!("\0\0\0\0{}", connect.replace(SECRET, "**************"))),
        "{written}"
    );
}

#[test]
fn what_cannot_be_parsed_is_left_out_unless_asked_for() {
    for read in [
        format!("PING\r\nHELLO {SECRET}\r\n"),
        format!("GET /{SECRET} HTTP/1.1\r\n\r\n"),
        format!("CONNECT {{\"pass\":\"{SECRET}"),
    ] {
        let written = scrub(Privacy::default(), &[(Client, &read)]);
        assert!(!written.contains("hunter2") && written.contains(OMITTED), "{written}");
        assert_eq!(
            scrub(Privacy { keep_unparsed: true, ..Privacy::default() }, &[(Client, &read)]),
            read
        );
    }
}

#[test]
fn nothing_unexamined_escapes_around_a_gap_or_a_close() {
    let text = format!(
        "CONNECT {{\"pass\":\"{SECRET}\"}}\r\n{}PING\r\n",
        publish("$SYS.REQ.CLAIMS.UPDATE", SECRET).1
    );
    let mut scrubber = Scrubber::new(Privacy::default(), &Default::default()).unwrap();
    for cut in 0..text.len() - 3 {
        let (before, after) = text.as_bytes().split_at(cut);
        let bytes = |bytes| Input::Bytes { from: Client, bytes };
        let gaps = [Some(3), None].map(|length| Input::Gap { from: Client, length });
        for event in gaps.into_iter().chain([Input::Closed { by: Client, how: Ending::Fin }]) {
            let written = scrub_inputs(&mut scrubber, [bytes(before), event, bytes(&after[3..])]);
            let written = String::from_utf8_lossy(&written);
            assert!(
                !written.contains("hun") && !written.contains("er2"),
                "{event:?} at {cut}: {written}"
            );
        }
    }
}

#[test]
fn a_message_too_large_to_hold_comes_out_blank_and_whole() {
    let (_, message) = publish("big", &"x".repeat(super::connection::MAX_HELD + 200_000));
    let text = message + "PING\r\n";
    let inputs = text.as_bytes().chunks(65_536).map(|bytes| Input::Bytes { from: Client, bytes });
    let written =
        scrub_inputs(&mut Scrubber::new(Privacy::default(), &Default::default()).unwrap(), inputs);
    assert!(written == text.replace('x', "*").as_bytes());
}
