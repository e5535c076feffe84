//! A client that writes in bursts, and only counts what comes back.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::thread;

use serde_json::{Value, json};

use crate::support::PATIENCE;

pub const INBOX: &str = "_INBOX.noisy";

pub struct Noisy {
    writer: TcpStream,
    reader: BufReader<TcpStream>,
}

impl Noisy {
    pub fn connect(addr: SocketAddr) -> Self {
        let writer = TcpStream::connect(addr).unwrap();
        writer.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut noisy = Self { reader: BufReader::new(writer.try_clone().unwrap()), writer };
        noisy.reader.read_line(&mut String::new()).unwrap();
        let connect = json!({"verbose": false, "protocol": 1, "headers": true, "no_responders": true, "name": "noisy"});
        noisy.exchange(&format!("CONNECT {connect}\r\nSUB {INBOX}.* inbox\r\n"), 0);
        noisy
    }

    /// Sends the operations, and waits for the server to read them and send that many messages or errors.
    pub fn exchange(&mut self, operations: &str, answers: u64) {
        let (mut writer, reader) = (&self.writer, &mut self.reader);
        thread::scope(|scope| {
            scope.spawn(move || {
                writer.write_all(format!("{operations}PING\r\n").as_bytes()).unwrap()
            });
            let (mut line, mut received, mut is_read) = (Vec::new(), 0, false);
            while !is_read || received < answers {
                line.clear();
                assert!(
                    reader.read_until(b'\n', &mut line).unwrap() > 0,
                    "the connection was closed"
                );
                is_read |= line.starts_with(b"PONG");
                received += u64::from(
                    [b"MSG ", b"HMSG", b"-ERR"].iter().any(|verb| line.starts_with(*verb)),
                );
            }
        });
    }

    pub fn api(&mut self, operation: &str, request: Value) {
        let body = request.to_string();
        self.exchange(
            &format!("PUB $JS.API.{operation} {INBOX}.api {}\r\n{body}\r\n", body.len()),
            1,
        );
    }

    pub fn hang_up(&self) {
        self.writer.shutdown(Shutdown::Both).unwrap();
    }
}
