//! A blocking NATS client that does as little as it can, so that the relay is what is measured.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use memchr::{memchr, memrchr};
use serde_json::{Value, json};
use tokio_rustls::rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::support::PATIENCE;

const READ_BUFFER: usize = 512 * 1024;

pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub enum Security {
    Plain,
    /// The only way through a relay that knows nothing of NATS.
    TlsFirst(Arc<ClientConfig>),
    TlsAfterInfo(Arc<ClientConfig>),
}

pub struct Message<'a> {
    /// Empty if there is none.
    pub reply: &'a [u8],
    pub payload: &'a [u8],
}

pub struct Client {
    stream: Box<dyn Stream>,
    /// What the next [`Self::send`] writes.
    pub outbox: Outbox,
    /// A subject prefix of this client's own.
    pub inbox: String,
    buffer: Vec<u8>,
    filled: usize,
    subscriptions: u32,
    pongs: u64,
}

impl Client {
    pub fn connect(addr: SocketAddr, security: &Security) -> Self {
        let mut client = Self {
            stream: open(addr, security),
            outbox: Outbox::default(),
            inbox: format!("_INBOX.{:022x}", fastrand::u64(..)),
            buffer: vec![0; READ_BUFFER],
            filled: 0,
            subscriptions: 0,
            pongs: 0,
        };
        let connect = json!({
            "verbose": false, "protocol": 1, "headers": true, "no_responders": true,
            "name": "overhead", "lang": "rust", "version": env!("CARGO_PKG_VERSION"),
        });
        write!(client.outbox.0, "CONNECT {connect}\r\n").unwrap();
        client.subscribe(&format!("{}.*", client.inbox));
        client
    }

    pub fn subscribe(&mut self, subject: &str) {
        self.subscriptions += 1;
        write!(self.outbox.0, "SUB {subject} {}\r\n", self.subscriptions).unwrap();
        self.settle();
    }

    /// Waits until the server has read everything, and fails if a message was still to come.
    pub fn settle(&mut self) {
        let pongs = self.pongs;
        self.outbox.0.extend(b"PING\r\n");
        while self.pongs == pongs {
            self.send();
            assert_eq!(self.receive(|_, _| {}), 0, "more messages came than were expected");
        }
    }

    /// Calls `$JS.API.{operation}`, which must succeed.
    pub fn api(&mut self, operation: &str, body: &str) -> Value {
        let reply = format!("{}.api", self.inbox);
        self.outbox.publish(format!("$JS.API.{operation}"), reply, body.as_bytes());
        self.send();
        let mut answer = Value::Null;
        self.receive_some(|message, _| answer = serde_json::from_slice(message.payload).unwrap());
        assert!(answer["error"].is_null(), "{operation}: {answer}");
        answer
    }

    pub fn send(&mut self) {
        if !self.outbox.0.is_empty() {
            self.stream.write_all(&self.outbox.0).and_then(|()| self.stream.flush()).unwrap();
            self.outbox.0.clear();
        }
    }

    /// Hands at least one message to `handle`, and returns how many.
    pub fn receive_some(&mut self, mut handle: impl FnMut(Message, &mut Outbox)) -> u64 {
        loop {
            let count = self.receive(&mut handle);
            if count > 0 {
                return count;
            }
        }
    }

    /// Reads once, and handles every whole operation.
    fn receive(&mut self, mut handle: impl FnMut(Message, &mut Outbox)) -> u64 {
        let read = self.stream.read(&mut self.buffer[self.filled..]).expect("a message was lost");
        assert!(read > 0, "the connection was closed");
        self.filled += read;

        let (mut rest, mut count) = (&self.buffer[..self.filled], 0);
        while let Some(end) = memchr(b'\n', rest) {
            let (line, after) = (&rest[..end - 1], &rest[end + 1..]);
            if let Some(arguments) = line.strip_prefix(b"MSG ") {
                let (reply, size) = reply_and_size(arguments);
                let Some((body, after)) = after.split_at_checked(size + 2) else { break };
                handle(Message { reply, payload: &body[..size] }, &mut self.outbox);
                (rest, count) = (after, count + 1);
                continue;
            }
            match line {
                b"PING" => self.outbox.0.extend(b"PONG\r\n"),
                b"PONG" => self.pongs += 1,
                _ if line.starts_with(b"INFO ") => {}
                // Here only errors and status messages have headers.
                _ => panic!("unexpected: {}", rest[..rest.len().min(200)].escape_ascii()),
            }
            rest = after;
        }
        let consumed = self.filled - rest.len();
        if consumed > 0 {
            self.buffer.copy_within(consumed..self.filled, 0);
            self.filled -= consumed;
        }
        count
    }

    /// Keeps the connection open without its buffers.
    pub fn into_stream(self) -> Box<dyn Stream> {
        self.stream
    }
}

/// Splits `SUBJECT SID [REPLY] SIZE`.
fn reply_and_size(arguments: &[u8]) -> (&[u8], usize) {
    let last = memrchr(b' ', arguments).unwrap();
    let (before, digits) = (&arguments[..last], &arguments[last + 1..]);
    let size = digits.iter().fold(0, |size, digit| size * 10 + usize::from(digit - b'0'));
    (before.splitn(3, |byte| *byte == b' ').nth(2).unwrap_or_default(), size)
}

fn open(addr: SocketAddr, security: &Security) -> Box<dyn Stream> {
    let mut socket = TcpStream::connect(addr).unwrap();
    socket.set_nodelay(true).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    if !matches!(security, Security::TlsFirst(_)) {
        // The server says nothing after INFO until the client speaks.
        let mut info = Vec::new();
        BufReader::new(&mut socket).read_until(b'\n', &mut info).unwrap();
        assert!(info.starts_with(b"INFO "), "no INFO from {addr}");
    }
    match security {
        Security::Plain => Box::new(socket),
        Security::TlsFirst(config) | Security::TlsAfterInfo(config) => {
            let tls = ClientConnection::new(config.clone(), "localhost".try_into().unwrap());
            Box::new(StreamOwned::new(tls.unwrap(), socket))
        }
    }
}

#[derive(Default)]
pub struct Outbox(Vec<u8>);

impl Outbox {
    /// `reply` may be empty.
    pub fn publish(&mut self, subject: impl AsRef<[u8]>, reply: impl AsRef<[u8]>, payload: &[u8]) {
        self.0.extend(b"PUB ");
        for word in [subject.as_ref(), reply.as_ref()].into_iter().filter(|word| !word.is_empty()) {
            self.0.extend(word);
            self.0.push(b' ');
        }
        write!(self.0, "{}\r\n", payload.len()).unwrap();
        self.0.extend(payload);
        self.0.extend(b"\r\n");
    }

    pub fn append(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }
}
