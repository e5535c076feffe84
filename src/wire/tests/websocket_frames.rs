use flate2::{Compress, Compression, FlushCompress};

use super::*;

pub const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n";
pub const FIN: u8 = 0x80;
pub const COMPRESSED: u8 = 0x40;
pub const BINARY: u8 = 2;
pub const PING: u8 = 9;
pub const NO_CONTEXT: &str =
    "permessage-deflate; server_no_context_takeover; client_no_context_takeover";

const MASK: Option<[u8; 4]> = Some([0x12, 0x34, 0x56, 0x78]);

pub fn reply(extensions: &str) -> Vec<u8> {
    format!("HTTP/1.1 101 Switching Protocols\r\nSec-WebSocket-Extensions: {extensions}\r\n\r\n")
        .into()
}

pub fn frame(first: u8, mask: Option<[u8; 4]>, payload: &[u8]) -> Vec<u8> {
    let mut bytes = vec![first];
    match payload.len() {
        length @ ..126 => bytes.push(length as u8),
        length @ ..65_536 => bytes.extend([&[126][..], &(length as u16).to_be_bytes()].concat()),
        length => bytes.extend([&[127][..], &(length as u64).to_be_bytes()].concat()),
    }
    if let Some(mask) = mask {
        bytes[1] |= 0x80;
        bytes.extend(mask);
    }
    bytes.extend(
        payload.iter().zip(mask.unwrap_or_default().iter().cycle()).map(|(byte, key)| byte ^ key),
    );
    bytes
}

pub fn deflater() -> Compress {
    Compress::new(Compression::fast(), false)
}

pub fn deflated(deflater: &mut Compress, content: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(content.len() * 2 + 64);
    deflater.compress_vec(content, &mut bytes, FlushCompress::Sync).unwrap();
    bytes.strip_suffix(&[0, 0, 0xff, 0xff]).unwrap().to_vec()
}

/// The frames that follow the upgrade.
fn carried(extensions: &str, from: Side, frames: &[Vec<u8>]) -> Vec<String> {
    let seen = decode(&[(Client, REQUEST), (Server, &reply(extensions)), (from, &frames.concat())]);
    seen.lines.into_iter().skip(2).map(|line| line.text).collect()
}

#[test]
fn the_upgrade_points_at_its_secrets() {
    let seen = decode(&[
        (
            Client,
            b"GET /app?token=t1 HTTP/1.1\r\nHost: h\r\nupgrade: WebSocket\r\nCOOKIE: jwt=t2; a=b\r\n\
              Authorization: Bearer t3\r\nX-Api-Key: t4\r\nX-Forwarded-For: 192.0.2.7, 192.0.2.1\r\n\r\n",
        ),
        (Server, b"HTTP/1.1 101 Switching Protocols\r\nSet-Cookie: s=t5\r\n\r\n\x82\x06PING\r\n"),
    ]);
    let request = r#"get /app Some(192.0.2.7) ["token=t1", "jwt=t2; a=b", "Bearer t3", "t4"]"#;
    assert_eq!(seen.texts(), [request, r#"http 101 ["s=t5"]"#, "ping"]);
}

#[test]
fn a_refused_or_endless_upgrade_ends_the_reading() {
    let refused = decode(&[(Client, REQUEST), (Server, b"HTTP/1.1 403 Forbidden\r\n\r\nno")]);
    assert_eq!(refused.texts()[1..], ["http 403 []", "UpgradeRefused(403)"]);
    let endless = client(format!("GET /{}", "a".repeat(200_000)));
    assert_eq!(endless.texts(), [r#"OverLimit("an HTTP head above 64 KiB")"#]);
}

#[test]
fn a_path_that_ends_in_mqtt_carries_mqtt() {
    let seen = decode(&[
        (Client, b"GET /broker/mqtt?x HTTP/1.1\r\nUpgrade: websocket\r\n\r\n"),
        (Server, &reply("")),
        (Client, &frame(FIN | BINARY, MASK, &[mqtt_packets::CONNECT, b"\xc0\0"].concat())),
    ]);
    assert!(seen.texts()[2].starts_with("Connect("));
    assert_eq!(seen.texts()[3], "PingReq");
}

#[test]
fn frames_need_not_line_up_with_operations() {
    for mask in [MASK, None] {
        let frames = [
            frame(BINARY, mask, b"PING\r\nPU"),
            frame(FIN | PING, mask, b"PONG\r\n"),
            frame(0, mask, b""),
            frame(FIN, mask, b"B a 2\r\nh"),
            frame(FIN | 1, mask, b"i\r\n"),
            frame(FIN | BINARY, mask, &publish("b", [1; 300])),
            frame(FIN | BINARY, mask, &publish("wanted", [2; 70_000])),
        ];
        let expected =
            ["ping", "pub a [hi]", "pub b [300 of 300 bytes]", "pub wanted [70000 of 70000 bytes]"];
        assert_eq!(carried("", Client, &frames), expected);
    }
}

#[test]
fn the_protocol_stream_is_the_http_head_and_the_clear_content() {
    let content = frame(FIN | COMPRESSED | BINARY, MASK, &deflated(&mut deflater(), b"PING\r\n"));
    let seen = decode(&[(Client, REQUEST), (Server, &reply(NO_CONTEXT)), (Client, &content)]);
    assert_eq!(seen.streams[Client as usize], [REQUEST, b"PING\r\n"].concat());
    assert_eq!(seen.bytes(Client, seen.lines[2].span.clone()), b"PING\r\n");
}

#[test]
fn compression_is_marked_on_each_message() {
    let packed = deflated(&mut deflater(), &publish("a", [b'x'; 10_000]));
    let (first, second) = packed.split_at(packed.len() / 2);
    let frames = [
        frame(COMPRESSED | BINARY, MASK, first),
        frame(FIN | PING, MASK, b""),
        frame(FIN, MASK, second),
        frame(FIN | BINARY, MASK, b"PING\r\n"),
        // One stored block that is marked as the last, and its padding.
        frame(FIN | COMPRESSED | BINARY, MASK, b"\x01\x06\0\xf9\xffPONG\r\n\0"),
        frame(FIN | COMPRESSED | BINARY, MASK, &packed),
    ];
    let large = "pub a [10000 of 10000 bytes]";
    assert_eq!(carried(NO_CONTEXT, Client, &frames), [large, "ping", "pong", large]);
}

#[test]
fn context_is_kept_if_the_reply_allows_it() {
    let mut deflater = deflater();
    let content = publish("a.long.subject", "and a long body");
    let frames = [(); 2]
        .map(|()| frame(FIN | COMPRESSED | BINARY, MASK, &deflated(&mut deflater, &content)));
    assert!(frames[1].len() < frames[0].len());
    assert_eq!(
        carried("permessage-deflate", Client, &frames),
        ["pub a.long.subject [and a long body]"; 2]
    );
}

#[test]
fn inflating_is_capped() {
    let mut deflater = deflater();
    let start = deflated(&mut deflater, b"MSG a 1 999999999\r\n");
    let tail = [0, 0, 0xff, 0xff];
    // Once a run of zeros has begun, the same block continues it any number of times.
    let [run, more] =
        [(); 2].map(|()| [&tail[..], &deflated(&mut deflater, &[0; 1 << 16])].concat());
    let bomb = frame(FIN | COMPRESSED | BINARY, None, &[start, run, more.repeat(1024)].concat());
    let session = Session::from_start()
        .read(Client, REQUEST)
        .read(Server, reply(NO_CONTEXT))
        .read(Server, bomb);
    assert_eq!(
        session.texts()[2..],
        [r#"OverLimit("a WebSocket message that inflates above 64 MiB")"#]
    );
}

#[test]
fn broken_frames() {
    for (extensions, frames, about) in [
        ("", vec![frame(FIN | COMPRESSED | BINARY, None, b"\0")], "not agreed"),
        (NO_CONTEXT, vec![frame(FIN | COMPRESSED | BINARY, None, b"\xff\xff")], "does not inflate"),
        ("", vec![frame(FIN, None, b"")], "out of order"),
        ("", vec![frame(BINARY, None, b""), frame(BINARY, None, b"")], "out of order"),
        ("", vec![frame(FIN | 3, None, b"")], "frame header"),
        ("", vec![frame(FIN | PING, None, &[0; 126])], "frame header"),
    ] {
        let texts = carried(extensions, Server, &frames);
        assert!(matches!(&texts[..], [fault] if fault.contains(about)), "{texts:?}");
    }
}

#[test]
fn gaps_within_a_frame_and_across_frames() {
    let message = frame(FIN | BINARY, MASK, b"PUB a 10\r\n0123456789\r\n");
    let session = Session::from_start()
        .read(Client, REQUEST)
        .read(Server, reply(""))
        .read(Client, &message[..18])
        .lose(Client, Some(3))
        .read(Client, &message[21..])
        .lose(Client, Some(9))
        .read(Client, &message[9..])
        .read(Client, &message);
    assert_eq!(session.texts()[2..], ["pub a [2 of 10 bytes]", "pub a [0123456789]"]);
}

#[test]
fn a_websocket_is_found_midway() {
    let session = Session::midway()
        .read(Server, b"tail\r\nMSG a 1 0\r\n\r\n")
        .read(
            Client,
            frame(FIN | COMPRESSED | BINARY, MASK, &deflated(&mut deflater(), b"SUB b 2\r\n")),
        )
        .read(Server, frame(FIN | BINARY, None, b"MSG b 2 0\r\n\r\n"));
    assert_eq!(session.texts(), ["msg a sid=1 []", "sub b sid=2", "msg b sid=2 []"]);
}
