//! A NATS client that sends whatever it is given, for what libraries refuse to send.

use std::net::SocketAddr;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{merged, soon};

#[derive(Debug)]
pub struct Message {
    pub subject: String,
    pub reply: Option<String>,
    /// The whole header block, from `NATS/1.0` on; empty without one.
    pub headers: String,
    pub payload: Vec<u8>,
}

impl Message {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.payload).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

pub struct Raw {
    pub socket: BufReader<TcpStream>,
    /// The server's first INFO.
    pub info: Value,
    subscriptions: u64,
    requests: u64,
    inbox: String,
}

impl Raw {
    /// Reads the server's INFO and sends nothing.
    pub async fn open(addr: SocketAddr) -> Self {
        let socket = TcpStream::connect(addr).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let inbox = format!("_INBOX.{:016x}", fastrand::u64(..));
        let socket = BufReader::new(socket);
        let mut raw = Self { socket, info: Value::Null, subscriptions: 0, requests: 0, inbox };
        let line = raw.line().await.expect("an INFO");
        raw.info = serde_json::from_str(line.strip_prefix("INFO").expect("an INFO")).unwrap();
        raw
    }

    /// Logs in, with `fields` added to a usual CONNECT.
    pub async fn connect(addr: SocketAddr, fields: Value) -> Self {
        let usual =
            json!({"verbose": false, "protocol": 1, "headers": true, "no_responders": true});
        let mut raw = Self::open(addr).await;
        raw.send(format!("CONNECT {}\r\n", merged(usual, fields))).await;
        raw.flush().await;
        raw
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        soon("a write", self.socket.write_all(bytes.as_ref())).await.unwrap();
    }

    /// The next line without its ending; `None` once the connection is closed.
    pub async fn line(&mut self) -> Option<String> {
        let mut line = Vec::new();
        let length = soon("a line", self.socket.read_until(b'\n', &mut line)).await.ok()?;
        (length > 0).then(|| String::from_utf8_lossy(&line).trim_end().to_owned())
    }

    /// Skips to the next line that starts with `prefix`, such as `-ERR`.
    pub async fn expect_line(&mut self, prefix: &str) -> String {
        let mut skipped = Vec::new();
        while let Some(line) = self.line().await {
            if line.starts_with(prefix) {
                return line;
            }
            skipped.push(line);
        }
        panic!("closed before {prefix:?}, after {skipped:?}");
    }

    /// Waits until the server has read everything. Messages that arrive meanwhile are dropped.
    pub async fn flush(&mut self) {
        self.send("PING\r\n").await;
        self.expect_line("PONG").await;
    }

    /// `subject` may be followed by a queue group. Returns the subscription's id.
    pub async fn subscribe(&mut self, subject: &str) -> u64 {
        self.subscriptions += 1;
        self.send(format!("SUB {subject} {}\r\n", self.subscriptions)).await;
        self.subscriptions
    }

    /// `subject` may be followed by a reply subject.
    pub async fn publish(
        &mut self,
        subject: &str,
        headers: &[(&str, &str)],
        payload: impl AsRef<[u8]>,
    ) {
        let payload = payload.as_ref();
        let head = if headers.is_empty() {
            format!("PUB {subject} {}\r\n", payload.len())
        } else {
            let lines: String =
                headers.iter().map(|(key, value)| format!("{key}: {value}\r\n")).collect();
            let block = format!("NATS/1.0\r\n{lines}\r\n");
            format!("HPUB {subject} {} {}\r\n{block}", block.len(), block.len() + payload.len())
        };
        self.send([head.as_bytes(), payload, b"\r\n"].concat()).await;
    }

    /// A new reply subject that this client is subscribed to.
    pub async fn inbox(&mut self) -> String {
        if self.requests == 0 {
            self.subscribe(&format!("{}.*", self.inbox)).await;
        }
        self.requests += 1;
        format!("{}.{}", self.inbox, self.requests)
    }

    /// Publishes and waits for the reply. Other messages that arrive meanwhile are dropped.
    pub async fn request(
        &mut self,
        subject: &str,
        headers: &[(&str, &str)],
        payload: impl AsRef<[u8]>,
    ) -> Message {
        let inbox = self.inbox().await;
        self.publish(&format!("{subject} {inbox}"), headers, payload).await;
        loop {
            let message = self.message().await;
            if message.subject == inbox {
                return message;
            }
        }
    }

    /// Calls `$JS.API.{operation}`, and returns the answer even if it is an error.
    pub async fn api(&mut self, operation: &str, body: Value) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.request(&format!("$JS.API.{operation}"), &[], body).await.json()
    }

    /// Creates a stream, which must succeed.
    pub async fn create_stream(&mut self, name: &str, config: Value) {
        let config = merged(json!({"name": name}), config);
        let reply = self.api(&format!("STREAM.CREATE.{name}"), config).await;
        assert!(reply.get("error").is_none(), "{reply}");
    }

    /// The next message. Answers pings on the way, and fails on `-ERR` or a close.
    pub async fn message(&mut self) -> Message {
        loop {
            let line = self.line().await.expect("closed before a message");
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["MSG", subject, _, ref reply @ .., total] => {
                    return self.body(subject, reply, "0", total).await;
                }
                ["HMSG", subject, _, ref reply @ .., headers, total] => {
                    return self.body(subject, reply, headers, total).await;
                }
                ["PING"] => self.send("PONG\r\n").await,
                ["-ERR", ..] => panic!("{line}"),
                _ => {}
            }
        }
    }

    async fn body(&mut self, subject: &str, reply: &[&str], headers: &str, total: &str) -> Message {
        let (headers, total): (usize, usize) = (headers.parse().unwrap(), total.parse().unwrap());
        let mut bytes = vec![0; total + 2];
        soon("a payload", self.socket.read_exact(&mut bytes)).await.unwrap();
        Message {
            subject: subject.into(),
            reply: reply.first().map(ToString::to_string),
            headers: String::from_utf8_lossy(&bytes[..headers]).into_owned(),
            payload: bytes[headers..total].into(),
        }
    }
}

/// Sends bytes of any protocol, and reads until `answer` has come.
pub async fn exchange(
    socket: &mut (impl AsyncRead + AsyncWrite + Unpin),
    bytes: &[u8],
    answer: &[u8],
) {
    socket.write_all(bytes).await.unwrap();
    let mut received = Vec::new();
    while memchr::memmem::find(&received, answer).is_none() {
        let length = soon("an answer", socket.read_buf(&mut received)).await.unwrap();
        assert!(length > 0, "closed after {}", received.escape_ascii());
    }
}
