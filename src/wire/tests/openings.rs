//! Telling what a connection is from how it begins.

use super::*;
use crate::wire::sniff;

const CLIENT_HELLO: &[u8] = b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03";
const INFO: &[u8] = b"INFO {} \r\n";

#[test]
fn tls_at_the_start_or_after_info() {
    assert_eq!(decode(&[(Client, CLIENT_HELLO), (Server, INFO)]).texts(), ["Tls"]);
    assert_eq!(decode(&[(Server, INFO), (Client, CLIENT_HELLO)]).texts(), ["info {}", "Tls"]);
}

#[test]
fn tls_without_its_start() {
    assert_eq!(Session::midway().read(Server, b"\x17\x03\x03\x00\x20abc").texts(), ["Tls"]);
    let after_info = Session::midway().read(Server, INFO).read(Client, CLIENT_HELLO);
    assert_eq!(after_info.texts(), ["info {}", "Tls"]);
}

#[test]
fn other_protocols_are_reported_once() {
    let http = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n";
    for opening in [
        &b"SSH-2.0-x\r\n"[..],
        b"*1\r\n$4\r\nPING\r\n",
        b"\0\0\0\x08",
        b"GO",
        b"\x10\x03\0\x01x",
        http,
    ] {
        let seen = decode(&[(Client, opening), (Server, INFO), (Client, opening)]);
        assert_eq!(seen.texts(), ["UnknownProtocol"], "{}", opening.escape_ascii());
    }
    assert_eq!(server("220 mail ready\r\n").texts(), ["UnknownProtocol"]);
    assert_eq!(decode(&[(Server, INFO), (Client, http)]).texts(), ["info {}", "UnknownProtocol"]);
}

#[test]
fn proxy_headers_name_the_client() {
    let v2 = |rest: &[u8]| [b"\r\n\r\n\0\r\nQUIT\n", rest].concat();
    let v2_ipv6 = [&b"\x21\x21\0\x24"[..], &[0; 15], &[1], &[9; 16], b"\x30\x39\x10\x7e"].concat();
    for (header, expected) in [
        (b"PROXY TCP4 192.0.2.7 192.0.2.1 12345 4222\r\n".to_vec(), "proxy Some(192.0.2.7:12345)"),
        (b"PROXY TCP6 ::1 ::2 12345 4222\r\n".to_vec(), "proxy Some([::1]:12345)"),
        (b"PROXY UNKNOWN\r\n".to_vec(), "proxy None"),
        (
            v2(b"\x21\x11\0\x0f\xc0\0\x02\x07\xc0\0\x02\x01\x30\x39\x10\x7e\x04\0\0"),
            "proxy Some(192.0.2.7:12345)",
        ),
        (v2(&v2_ipv6), "proxy Some([::1]:12345)"),
        (v2(b"\x20\0\0\0"), "proxy None"),
    ] {
        assert_eq!(client([&header, &b"PING\r\n"[..]].concat()).texts(), [expected, "ping"]);
        assert_eq!(client([&header, CLIENT_HELLO].concat()).texts(), [expected, "Tls"]);
    }
    let endless = format!("PROXY {}", "x".repeat(200));
    assert_eq!(client(endless).texts(), [r#"Malformed("an invalid PROXY header")"#]);
}

#[test]
fn links_are_known_by_info_connect_or_verb() {
    for (from, bytes, kind) in [
        (
            Server,
            &br#"INFO {"cluster":"c","info_on_connect":true,"leafnode_urls":["a:1"]}"#[..],
            "Leaf",
        ),
        (
            Server,
            br#"INFO {"cluster":"c","lnoc":true,"leafnode_urls":["a:1"],"gateway_url":"a:2"}"#,
            "Route",
        ),
        (Server, br#"INFO {"gateway":"east","gateway_nrp":true}"#, "Gateway"),
        (Client, br#"CONNECT {"server_id":"N","name":"edge","cluster":"c"}"#, "Leaf"),
        (Client, br#"CONNECT {"echo":true,"name":"N","cluster":"c","lnoc":true}"#, "Route"),
        (Client, br#"CONNECT {"name":"N","cluster":"","gateway":"west"}"#, "Gateway"),
        (Client, b"\xff\x06\0\0S2sTwO", "Leaf"),
        (Client, b"LS+ orders.>", "Leaf"),
        (Server, b"RMSG $G orders.new 0", "Route"),
        (Client, b"GET /edge/leafnode HTTP/1.1\r\nUpgrade: websocket\r\n", "Leaf"),
    ] {
        assert_eq!(
            decode(&[(from, &[bytes, b"\r\n"].concat())]).texts(),
            [format!("Link({kind})")]
        );
    }
}

#[test]
fn a_link_joined_midway_is_known_by_its_verbs() {
    let session = Session::midway().read(Client, "PING\r\n").read(Client, "LMSG a 2\r\nhi\r\n");
    assert_eq!(session.texts(), ["ping", "Link(Leaf)"]);
    assert!(Session::midway().read(Server, "HMSG a _INBOX.r 0 0\r\n\r\n").texts().is_empty());
}

#[test]
fn a_client_of_a_clustered_leaf_server_is_no_link() {
    let info = r#"{"server_id":"N","cluster":"gateway","domain":"lnoc","connect_urls":["a:1"],"connect_info":true,"remote_account":"A"}"#;
    let connect = r#"{"name":"gateway","lang":"go","cluster":"c","server_id":"N"}"#;
    let seen = decode(&[
        (Server, format!("INFO {info} \r\n").as_bytes()),
        (Client, format!("CONNECT {connect}\r\n").as_bytes()),
        (Client, &publish("a", "LMSG a 0")),
    ]);
    assert_eq!(
        seen.texts(),
        [&format!("info {info}"), &format!("connect {connect}"), "pub a [LMSG a 0]"]
    );
}

#[test]
fn the_sender_is_named_only_when_content_settles_it() {
    for (bytes, expected) in [
        (&b"tail\r\nPUB a 2\r\nhi\r\n"[..], Some(Client)),
        (b"PING\r\nSUB a 1\r\n", Some(Client)),
        (b"HMSG a 1 12 500\r\nNATS/1.0", Some(Server)),
        (b"MSG a 1 12\r\nPUB b 1\r\nx\r\n\r\n", Some(Server)),
        (INFO, Some(Server)),
        (CLIENT_HELLO, Some(Client)),
        (b"\x16\x03\x03\x00\x7a\x02\x00", Some(Server)),
        (b"GET /mqtt HTTP/1.1\r\n", Some(Client)),
        (b"HTTP/1.1 101 Switching Protocols\r\n", Some(Server)),
        (b"\x82\x0dMSG a 1 0\r\n\r\n", Some(Server)),
        (b"\x10\x0c\0\x04MQTT\x04\x02\0\x3c\0\0", Some(Client)),
        (b"\x20\x02\0\0", Some(Server)),
        (b"\x40\x02\0\x01", None),
        (b"PING\r\n", None),
        (b"some text\r\n", None),
        (b"", None),
    ] {
        assert_eq!(sniff::sender(bytes), expected, "{}", bytes.escape_ascii());
    }
}
