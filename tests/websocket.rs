//! NATS and MQTT inside WebSockets are diagnosed like the plain protocols.

mod support;

use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use serde_json::json;
use support::{Proxy, Server, soon};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const STREAM_NOT_FOUND: u32 = 10059;
/// The first byte of a whole binary message, and the bit that marks it as compressed.
const BINARY: u8 = 0x82;
const COMPRESSED: u8 = 0x40;

fn proxy(server: &Server) -> Proxy {
    Proxy::builder(server.addr()).websocket(server.websocket_addr()).start()
}

/// Just enough of a client for what the libraries at hand lack: compression, and MQTT.
struct WebSocket(BufReader<TcpStream>);

impl WebSocket {
    async fn open(proxy: &Proxy, path: &str, header: &str) -> Self {
        let mut socket = BufReader::new(TcpStream::connect(proxy.websocket_addr()).await.unwrap());
        let request = format!(
            "GET {path} HTTP/1.1\r\nHost: nats\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n{header}\r\n\r\n"
        );
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut reply = String::new();
        while !reply.ends_with("\r\n\r\n") {
            assert_ne!(soon("the upgrade", socket.read_line(&mut reply)).await.unwrap(), 0);
        }
        assert!(reply.contains(header), "{reply}");
        Self(socket)
    }

    async fn send(&mut self, kind: u8, payload: &[u8]) {
        let mask = [1, 2, 3, 4];
        assert!(payload.len() < 126, "longer frames have another header");
        let mut frame = vec![kind, 0x80 | payload.len() as u8];
        frame.extend(mask);
        frame.extend(payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask));
        self.0.write_all(&frame).await.unwrap();
    }

    async fn send_compressed(&mut self, text: &str) {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(text.as_bytes()).and_then(|()| encoder.flush()).unwrap();
        let deflated = encoder.get_ref().strip_suffix(&[0, 0, 0xff, 0xff]).unwrap();
        self.send(BINARY | COMPRESSED, deflated).await;
    }

    /// Skips a frame, and returns its first byte.
    async fn skip(&mut self) -> u8 {
        let [kind, length] = soon("a frame", self.0.read_u16()).await.unwrap().to_be_bytes();
        let length = if length == 126 { self.0.read_u16().await.unwrap() } else { length.into() };
        self.0.read_exact(&mut vec![0; length.into()]).await.unwrap();
        kind
    }
}

#[tokio::test]
async fn a_nats_client_is_diagnosed() {
    let server = Server::builder().websocket().start();
    let proxy = proxy(&server);
    let options = async_nats::ConnectOptions::new().name("browser");
    let client = options.connect(format!("ws://{}", proxy.websocket_addr())).await.unwrap();
    client.request("$JS.API.STREAM.PURGE.GONE", "".into()).await.unwrap();
    let diagnosis = proxy
        .expect_where("an error", |it| it["server_error"]["err_code"] == STREAM_NOT_FOUND)
        .await;
    assert_eq!(diagnosis["client"]["name"], "browser");
}

#[tokio::test]
async fn compressed_messages_are_read_in_both_directions() {
    let server = Server::builder().websocket_with("no_tls: true, compression: true").start();
    let proxy = proxy(&server);
    let mut socket =
        WebSocket::open(&proxy, "/", "Sec-WebSocket-Extensions: permessage-deflate").await;
    socket.skip().await;
    socket
        .send_compressed("CONNECT {\"name\":\"browser\",\"verbose\":false}\r\nSUB reply 1\r\n")
        .await;
    socket.send_compressed("PUB $JS.API.STREAM.PURGE.GONE reply 0\r\n\r\n").await;
    assert_eq!(socket.skip().await, BINARY | COMPRESSED, "the server compresses its reply");
    let diagnosis = proxy
        .expect_where("an error", |it| it["server_error"]["err_code"] == STREAM_NOT_FOUND)
        .await;
    assert_eq!(diagnosis["client"]["name"], "browser");
}

#[tokio::test]
async fn an_mqtt_client_is_diagnosed() {
    let accounts = "accounts { APP { users: [{user: app, password: pw}] } }, no_auth_user: app";
    let server = Server::builder().websocket().mqtt().config(accounts).start();
    let proxy = proxy(&server);
    let mut socket = WebSocket::open(&proxy, "/mqtt", "Sec-Websocket-Protocol: mqtt").await;
    socket.send(BINARY, b"\x10\x14\0\x04MQTT\x04\x02\0\x3c\0\x08sensor-1").await;
    let diagnosis = proxy.expect("mqtt-setup-failed", "closed-before-connack").await;
    diagnosis.assert_facts(json!({"client_id": "sensor-1"}));
}
