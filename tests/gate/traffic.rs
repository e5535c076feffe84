//! `--require-traffic`.

use super::*;

const DIAL: &str = r#"exec 3<>"/dev/tcp/127.0.0.1/${NATS_URL##*:}"; read -r _ <&3"#;

#[test]
fn only_messages_are_traffic() {
    let (server, project) = (Server::start(), Project::new());
    let session = |operations: &str| {
        format!(r#"{DIAL}; printf 'CONNECT {{}}\r\n{operations}PING\r\n' >&3; grep -q PONG <&3"#)
    };
    let publishing = session(r"PUB a 0\r\n\r\n");
    let encrypted =
        format!(r"{DIAL}; printf '\x16\x03\x01\x00\x05\x01\x00\x00\x01\x00' >&3; sleep 0.1");
    for (script, code, why) in [
        ("true".into(), 1, "--require-traffic: no connection went through the proxy"),
        (DIAL.into(), 1, "as with a port check"),
        (session(r"SUB a 1\r\n"), 1, "no message was published or delivered on 1 connection"),
        (format!("{publishing}; {encrypted}"), 1, "1 connection used TLS that could not be read"),
        (format!("{DIAL}; {publishing}"), 0, "checked"),
        (
            format!(r"{DIAL}; printf 'GET / HTTP/1.0\r\n\r\n' >&3; cat <&3; {publishing}"),
            0,
            "checked",
        ),
        ("exit 7".into(), 7, "no connection went through"),
    ] {
        assert_ends(
            &Outcome::of(&mut project.run(&server, "--require-traffic", &script)),
            code,
            why,
        );
    }
}

#[test]
fn a_capture_needs_messages_too() {
    let project = Project::new();
    assert_ends(&project.analyze(HEALTHY, "--require-traffic"), 0, "found no problems");
    assert_ends(&project.analyze("login-wrong-then-missing", "--require-traffic"), 1, "no message");
    project.write("empty.pcap", &fs::read(fixture(HEALTHY)).unwrap()[..24]);
    let outcome = Outcome::of(&mut project.command("analyze empty.pcap --require-traffic"));
    assert_ends(&outcome, 1, "the capture holds no NATS connection");
}

#[test]
fn tls_in_a_capture_passes_only_once_it_is_decrypted() {
    let project = Project::new();
    project.write("keys", support::project_text("proto-fixtures/tls/tls13-python.keylog"));
    let outcome = project.analyze("tls/tls13-python", "--require-traffic");
    assert_ends(
        &outcome,
        1,
        "used TLS that could not be read; that takes --keylog with the secrets, and the handshakes",
    );
    project.analyze("tls/tls13-python", "--require-traffic --keylog keys").assert_success();
}

#[test]
fn a_capture_with_bytes_missing_fails() {
    let (project, whole) =
        (Project::new(), fs::read(fixture("msg-id-reused-for-other-event")).unwrap());
    let (mut snapped, mut rest) = (whole[..24].to_vec(), &whole[24..]);
    while !rest.is_empty() {
        let length = u32::from_le_bytes(rest[8..12].try_into().unwrap());
        let kept = length.min(200);
        snapped.extend([&rest[..8], &kept.to_le_bytes(), &rest[12..16 + kept as usize]].concat());
        rest = &rest[16 + length as usize..];
    }
    for (bytes, why) in [
        (&snapped[..], "the traffic has "),
        (&whole[..whole.len() - 10], "the capture is cut short"),
    ] {
        project.write("in.pcap", bytes);
        let outcome = Outcome::of(&mut project.command("analyze in.pcap --require-traffic"));
        assert_ends(&outcome, 1, &format!("--require-traffic: {why}"));
    }
}

#[test]
fn a_connection_that_becomes_unreadable_fails_whatever_is_ignored() {
    let (server, project) = (Server::start(), Project::new());
    let oversized = format!(
        r"{DIAL}; printf 'CONNECT {{}}\r\nPUB a 0\r\n\r\nHPUB a 2000000 2000000\r\n' >&3; cat <&3; true"
    );
    for flags in ["--fail-on error", "--ignore traffic-unreadable"] {
        let flags = format!("--require-traffic {flags}");
        let captured = project.analyze(UNREADABLE, &flags);
        for outcome in [captured, Outcome::of(&mut project.run(&server, &flags, &oversized))] {
            assert_ends(&outcome, 1, "1 connection became unreadable midway");
        }
    }
}
