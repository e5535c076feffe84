//! A stream with random settings, and what is published to it and removed from it.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::peer::Peer;
use crate::support::{Proxy, Server, merged};
use crate::truth::Message;

pub const ENDINGS: [&str; 4] = ["a", "b", "c", "a.x"];

pub struct Stream {
    pub name: String,
    /// The first token of its subjects, as they are published and as they are stored.
    pub prefix: String,
    pub stored_prefix: String,
    pub config: Value,
    pub has_expiry: bool,
    pub messages: Vec<Message>,
    pub admin: Peer,
    /// Connected past the proxy, so that the capture has none of its questions.
    pub oracle: Peer,
    mute: Peer,
}

impl Stream {
    pub async fn create(seed: u64, random: &mut Rng, server: &Server, proxy: &Proxy) -> Self {
        let (name, prefix) = (format!("SHOP{seed}"), format!("shop{seed}"));
        let retention = ["limits", "limits", "interest", "workqueue"][random.usize(..4)];
        let limits = match random.u8(..8) {
            0 => json!({"max_msgs": random.u8(3..8)}),
            1 => json!({"max_msgs": random.u8(8..16), "discard": "new"}),
            2 => json!({"max_msgs_per_subject": random.u8(1..4)}),
            3 => json!({"max_msgs_per_subject": 2, "max_msgs": 5}),
            4 => json!({"max_bytes": random.u16(200..600)}),
            5 => json!({"max_age": 1_000_000_000}),
            _ => json!({}),
        };
        let mut config = merged(
            limits,
            json!({
                "subjects": [format!("{prefix}.>")],
                "retention": retention,
                "storage": if random.bool() { "file" } else { "memory" },
                "allow_rollup_hdrs": random.bool(),
                "allow_msg_ttl": random.u8(..3) == 0,
            }),
        );
        let stored_prefix =
            if random.u8(..4) == 0 { format!("kept{seed}") } else { prefix.clone() };
        if stored_prefix != prefix {
            config["subject_transform"] =
                json!({"src": format!("{prefix}.>"), "dest": format!("{stored_prefix}.>")});
        }

        let mut admin = Peer::connect(proxy.addr(), "admin", "app", json!({})).await;
        admin.raw.create_stream(&name, config.clone()).await;
        Self {
            has_expiry: config["max_age"].is_number(),
            messages: Vec::new(),
            oracle: Peer::connect(server.addr(), "oracle", "app", json!({})).await,
            mute: Peer::connect(proxy.addr(), "mute", "mute", json!({})).await,
            name,
            prefix,
            stored_prefix,
            config,
            admin,
        }
    }

    pub async fn publish(&mut self, random: &mut Rng, publisher: Option<&mut Peer>) {
        let subject = format!("{}.{}", self.prefix, ENDINGS[random.usize(..ENDINGS.len())]);
        let (body, id) = (format!("<{}>", self.messages.len()), format!("id-{}", random.u8(..4)));
        let headers: &[_] = match random.u8(..20) {
            0..3 => &[("Nats-Msg-Id", &*id)],
            3 => &[("Nats-Rollup", "sub")],
            4 if random.u8(..3) == 0 => &[("Nats-Rollup", "all")],
            5..9 if self.config["allow_msg_ttl"] == true => &[("Nats-TTL", "1s")],
            9 => &[("Nats-Expected-Last-Subject-Sequence", "0")],
            _ => &[],
        };
        self.has_expiry |= headers.iter().any(|(name, _)| *name == "Nats-TTL");
        let own = if random.u8(..6) == 0 { &mut self.mute } else { &mut self.admin };
        let answer = publisher.unwrap_or(own).publish(&subject, headers, &body).await;

        let (stream, sequence) = match &answer {
            Some(ack) if ack["duplicate"] == true => ("duplicate", None),
            Some(ack) if ack["error"].is_null() => ("stored", ack["seq"].as_u64()),
            _ => ("refused", None),
        };
        let mut message =
            Message { body, subject, sequence, stream: stream.into(), ..Message::default() };
        message.is_denied = answer.is_none();
        self.messages.push(message);
    }

    pub async fn remove(&mut self, random: &mut Rng) {
        let sequence = random.u64(1..=self.last_sequence().max(1));
        let filter = self.filter(random);
        let (operation, request) = match random.u8(..8) {
            0 => ("STREAM.PURGE", Value::Null),
            1 => ("STREAM.PURGE", json!({"filter": filter})),
            2 => ("STREAM.PURGE", json!({"seq": sequence})),
            3 => ("STREAM.PURGE", json!({"keep": random.u8(1..4)})),
            4 => ("STREAM.PURGE", json!({"filter": filter, "keep": 1})),
            5 => {
                self.config["max_msgs"] = json!(random.u8(2..10));
                ("STREAM.UPDATE", merged(json!({"name": self.name}), self.config.clone()))
            }
            _ => ("STREAM.MSG.DELETE", json!({"seq": sequence})),
        };
        self.admin.raw.api(&format!("{operation}.{}", self.name), request).await;
    }

    /// One that some stored subjects match.
    pub fn filter(&self, random: &mut Rng) -> String {
        format!("{}.{}", self.stored_prefix, ["a", "b", "c", "*", "a.>"][random.usize(..5)])
    }

    pub fn stored_subject(&self, message: &Message) -> String {
        message.subject.replacen(&self.prefix, &self.stored_prefix, 1)
    }

    pub fn last_sequence(&self) -> u64 {
        self.messages.iter().filter_map(|it| it.sequence).max().unwrap_or(0)
    }

    /// The stored message that the server finds for this request.
    pub async fn get(&mut self, request: Value) -> Option<Value> {
        let operation = format!("STREAM.MSG.GET.{}", self.name);
        self.oracle.raw.api(&operation, request).await.get("message").cloned()
    }
}
