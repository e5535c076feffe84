//! Lost bytes and missed starts.

use super::*;

#[test]
fn a_late_start_finds_the_next_operation() {
    let session = Session::midway().read(Client, "end of a payload\r\nPUB a 2\r\nhi\r\nPING\r\n");
    assert_eq!(session.texts(), ["pub a [hi]", "ping"]);
    assert_eq!(session.seen.lines[0].span, 18..31);
}

#[test]
fn the_first_operation_may_be_cut_by_reads() {
    let session = Session::midway()
        .read(Server, "tail\r\nMS")
        .read(Server, "G a 1 2\r\nh")
        .read(Server, "i\r\n");
    assert_eq!(session.texts(), ["msg a sid=1 [hi]"]);
}

#[test]
fn text_in_a_payload_does_not_pass_for_operations() {
    for text in [
        "PUB fake 2\r\nhi\r\nSUB fake 1\r\n",
        "PUB fake 2\r\nhi\r\nmore text",
        "PUB fake 3\r\nhi",
        "pub fake 2\r\nhi",
        "MSG fake 1 2\r\nhi",
        "PUB fake 999999999",
        "SUB is short\nPING me",
        "CONNECT example.org:443 HTTP/1.1",
        "PING",
    ] {
        let session =
            Session::midway().read(Client, format!("...\r\n{text}\r\nPUB real 0\r\n\r\n"));
        assert_eq!(session.texts(), ["pub real []"], "after {text:?}");
    }
}

#[test]
fn a_wrong_guess_goes_back_to_searching() {
    let session = Session::midway()
        .read(Client, "text\r\nPUB fake 4\r\nab")
        .read(Client, "cdefg\r\nPUB real 0\r\n\r\n");
    assert_eq!(session.texts(), ["pub real []"]);
}

#[test]
fn a_guess_that_has_held_for_long_is_trusted() {
    let session =
        Session::midway().read(Client, publish("a", vec![0; 1 << 20])).read(Client, "junk");
    assert!(session.texts()[1].starts_with("Malformed"), "{:?}", session.texts());
}

#[test]
fn a_known_gap_in_a_payload_loses_only_the_rest_of_that_body() {
    for (lost, rest) in [(3, "ghij\r\n"), (8, "\n"), (9, "")] {
        let session = Session::from_start()
            .read(Client, "PUB a 10\r\nabc")
            .lose(Client, Some(lost))
            .read(Client, format!("{rest}pub b 0\r\n\r\n"));
        assert_eq!(session.texts(), ["pub a [3 of 10 bytes]", "pub b []"]);
        assert_eq!(session.seen.lines[1].span.start, 22);
    }
}

#[test]
fn a_gap_past_the_payload_keeps_that_message_and_searches() {
    let session = Session::from_start()
        .read(Client, "PUB a 4\r\nab")
        .lose(Client, Some(10))
        .read(Client, "1\r\nx\r\nPUB c 0\r\n\r\n");
    assert_eq!(session.texts(), ["pub a [2 of 4 bytes]", "pub c []"]);
}

#[test]
fn a_message_that_lost_headers_is_withheld() {
    let session = Session::from_start()
        .read(Client, "HPUB a 18 20\r\nNATS/1.0\r\n")
        .lose(Client, Some(6))
        .read(Client, "\r\nhi\r\nping\r\n");
    assert_eq!(session.texts(), ["ping"]);
}

#[test]
fn a_gap_of_unknown_length_spares_the_other_direction() {
    let session = Session::from_start()
        .read(Client, "PUB a 4\r\nab")
        .read(Server, "MSG s 1 2\r\nh")
        .lose(Client, None)
        .read(Client, "cd\r\nPUB b 0\r\n\r\n")
        .read(Server, "i\r\n");
    assert_eq!(session.texts(), ["pub b []", "msg s sid=1 [hi]"]);
}

#[test]
fn a_lost_opening_leaves_the_protocol_to_be_found() {
    let nats = Session::from_start().lose(Client, Some(80)).read(Client, "SUB a 1\r\n");
    assert_eq!(nats.texts(), ["sub a sid=1"]);
    let mqtt = Session::from_start().lose(Client, Some(14)).read(Server, b"\xd0\0");
    assert_eq!(mqtt.texts(), ["PingResp"]);
}

#[test]
fn a_search_that_finds_nothing_ends() {
    let text = "an endless line of text ".repeat(50_000);
    let session = (0..20).fold(Session::midway(), |session, _| session.read(Server, &text));
    assert_eq!(session.texts(), ["UnknownProtocol"]);
}
