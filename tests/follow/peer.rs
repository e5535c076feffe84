//! A client that waits for the server after each step, and keeps all that it is sent.

use std::net::SocketAddr;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{Message, Raw, merged};

pub struct Peer {
    pub raw: Raw,
    /// The bodies of the messages on its subscription.
    pub received: Vec<String>,
    pub was_denied: bool,
}

impl Peer {
    pub async fn connect(address: SocketAddr, name: &str, user: &str, fields: Value) -> Self {
        let login = json!({"name": name, "user": user, "pass": "test-only"});
        let raw = Raw::connect(address, merged(login, fields)).await;
        Self { raw, received: Vec::new(), was_denied: false }
    }

    /// Reads all that the server has for it, and returns the replies.
    pub async fn flush(&mut self) -> Vec<Message> {
        self.raw.send("PING\r\n").await;
        let mut replies = Vec::new();
        loop {
            let line = self.raw.line().await.unwrap();
            let size = |text: &str| text.parse::<usize>().unwrap();
            let (subject, headers, total) = match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["PONG"] => return replies,
                ["MSG", subject, .., total] => (subject, 0, size(total)),
                ["HMSG", subject, .., headers, total] => (subject, size(headers), size(total)),
                _ => {
                    self.was_denied |= line.starts_with("-ERR 'Permissions Violation");
                    continue;
                }
            };
            let mut bytes = vec![0; total + 2];
            self.raw.socket.read_exact(&mut bytes).await.unwrap();
            let payload = bytes[headers..total].to_vec();
            match subject.starts_with("_INBOX") {
                true => replies.push(Message {
                    subject: subject.into(),
                    reply: None,
                    headers: String::new(),
                    payload,
                }),
                false => self.received.push(String::from_utf8(payload).unwrap()),
            }
        }
    }

    /// The stream's answer, or `None` if the publish was denied.
    pub async fn publish(
        &mut self,
        subject: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Option<Value> {
        let inbox = self.raw.inbox().await;
        self.raw.publish(&format!("{subject} {inbox}"), headers, body).await;
        loop {
            if let Some(reply) = self.flush().await.pop() {
                return Some(reply.json());
            }
            if std::mem::take(&mut self.was_denied) {
                return None;
            }
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
    }

    /// What a consumer has within `millis`, up to `batch` messages.
    pub async fn pull(
        &mut self,
        stream: &str,
        consumer: &str,
        batch: usize,
        millis: u64,
    ) -> Vec<Message> {
        let inbox = self.raw.inbox().await;
        let request = json!({"batch": batch, "expires": millis * 1_000_000}).to_string();
        self.raw
            .publish(
                &format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer} {inbox}"),
                &[],
                request,
            )
            .await;
        let mut messages = Vec::new();
        while messages.len() < batch {
            match self.raw.message().await {
                message if message.reply.is_some() => messages.push(message),
                _ => break,
            }
        }
        messages
    }

    /// Returns once the server has closed its side too.
    pub async fn close(&mut self) {
        self.flush().await;
        self.raw.socket.shutdown().await.unwrap();
        while self.raw.line().await.is_some() {}
    }
}

pub fn matches(filter: &str, subject: &str) -> bool {
    let (mut filter, mut subject) = (filter.split('.'), subject.split('.'));
    loop {
        match (filter.next(), subject.next()) {
            (None, None) | (Some(">"), Some(_)) => return true,
            (Some(wanted), Some(token)) if wanted == "*" || wanted == token => {}
            _ => return false,
        }
    }
}
