//! Pull consumers with random settings, and a worker that answers their messages at random.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::stream::{ENDINGS, Stream};
use crate::peer::{Peer, matches};
use crate::support::{Proxy, merged};

pub struct Consumers {
    all: Vec<Consumer>,
    worker: Peer,
}

struct Consumer {
    name: String,
    config: Value,
    /// All that it has had.
    filters: Vec<String>,
    /// The sequences that its deliver policy leaves out.
    before_start: BTreeSet<u64>,
    /// By sequence.
    got: BTreeMap<u64, &'static str>,
    is_paused: bool,
    is_deleted: bool,
}

impl Consumers {
    pub async fn new(proxy: &Proxy) -> Self {
        Self {
            all: Vec::new(),
            worker: Peer::connect(proxy.addr(), "worker", "app", json!({})).await,
        }
    }

    pub async fn create(&mut self, random: &mut Rng, stream: &mut Stream) {
        let name = format!("c{}", self.all.len());
        let is_queue = stream.config["retention"] == "workqueue";
        let filter = if is_queue || random.bool() { stream.filter(random) } else { String::new() };
        let (start, before_start) =
            start(if is_queue { 0 } else { random.u8(..8) }, random, stream, &filter).await;
        let ack_policy = if is_queue {
            "explicit"
        } else {
            ["explicit", "explicit", "all", "none"][random.usize(..4)]
        };
        let max_deliver = if ack_policy == "none" { -1 } else { [-1, 1, 2][random.usize(..3)] };
        let config = merged(
            start,
            json!({
                "durable_name": name, "filter_subject": filter, "ack_policy": ack_policy,
                "max_deliver": max_deliver, "ack_wait": 600_000_000_000_u64,
            }),
        );
        let (filters, got) = (vec![filter], BTreeMap::new());
        let consumer = Consumer {
            name,
            config,
            filters,
            before_start,
            got,
            is_paused: false,
            is_deleted: false,
        };
        // A work queue refuses filters that overlap.
        if consumer.apply(stream).await {
            self.all.push(consumer);
        }
    }

    pub async fn change(&mut self, random: &mut Rng, stream: &mut Stream) {
        let Some(consumer) = random.choice(&mut self.all).filter(|it| !it.is_deleted) else {
            return;
        };
        let path = format!("{}.{}", stream.name, consumer.name);
        match random.u8(..6) {
            0 => {
                stream.admin.raw.api(&format!("CONSUMER.DELETE.{path}"), Value::Null).await;
                consumer.is_deleted = true;
            }
            1..3 => {
                let request = if consumer.is_paused {
                    Value::Null
                } else {
                    json!({"pause_until": "2100-01-01T00:00:00Z"})
                };
                consumer.is_paused = stream
                    .admin
                    .raw
                    .api(&format!("CONSUMER.PAUSE.{path}"), request)
                    .await["paused"]
                    == true;
            }
            _ => {
                let filter = stream.filter(random);
                consumer.config["filter_subject"] = json!(filter);
                if consumer.apply(stream).await {
                    consumer.filters.push(filter);
                }
            }
        }
    }

    pub async fn work(&mut self, random: &mut Rng, stream: &Stream) {
        let Some(consumer) =
            random.choice(&mut self.all).filter(|it| !it.is_deleted && !it.is_paused)
        else {
            return;
        };
        for message in self.worker.pull(&stream.name, &consumer.name, random.usize(1..4), 40).await
        {
            let ack_subject = message.reply.unwrap();
            let (count, sequence) = numbers(&ack_subject);
            let acks_all = consumer.config["ack_policy"] == "all";
            let (answer, outcome) = match random.u8(..10) {
                _ if consumer.config["ack_policy"] == "none" => (None, "delivered"),
                0 => (None, "unacked"),
                1 => (Some("+WPI"), "unacked"),
                2 | 3 if consumer.config["max_deliver"] == count => (Some("-NAK"), "given-up"),
                2 | 3 => (Some("-NAK"), "unacked"),
                4 if !acks_all => (Some("+TERM"), "terminated"),
                _ => (Some("+ACK"), "acked"),
            };
            if let Some(answer) = answer {
                self.worker.raw.request(&ack_subject, &[], answer).await;
            }
            consumer.got.insert(sequence, outcome);
            if acks_all && outcome == "acked" {
                let earlier =
                    consumer.got.range_mut(..sequence).filter(|(_, it)| **it == "unacked");
                earlier.for_each(|(_, outcome)| *outcome = "acked");
            }
        }
    }

    pub async fn add_truth(self, stream: &mut Stream) {
        let mut kept = BTreeSet::new();
        for sequence in 1..=stream.last_sequence() {
            kept.extend(stream.get(json!({"seq": sequence})).await.map(|_| sequence));
        }
        for consumer in self.all {
            let waiting = consumer.read_the_rest(stream).await;
            for place in 0..stream.messages.len() {
                let Some(sequence) = stream.messages[place].sequence else { continue };
                let subject = stream.stored_subject(&stream.messages[place]);
                let outcomes = match consumer.got.get(&sequence) {
                    Some(outcome) => vec![*outcome],
                    None if consumer.is_deleted => Vec::new(),
                    None if waiting.contains(&sequence) => vec!["waiting"],
                    None => consumer.reasons(&subject, sequence, kept.contains(&sequence)),
                };
                let outcomes = outcomes.into_iter().map(Into::into).collect();
                stream.messages[place].consumers.insert(consumer.name.clone(), outcomes);
            }
        }
    }
}

impl Consumer {
    async fn apply(&self, stream: &mut Stream) -> bool {
        let request = json!({"stream_name": stream.name, "config": self.config});
        let operation = format!("CONSUMER.CREATE.{}.{}", stream.name, self.name);
        stream.admin.raw.api(&operation, request).await["error"].is_null()
    }

    /// The sequences that the server still has for it.
    async fn read_the_rest(&self, stream: &mut Stream) -> BTreeSet<u64> {
        if self.is_deleted {
            return BTreeSet::new();
        }
        stream
            .oracle
            .raw
            .api(&format!("CONSUMER.PAUSE.{}.{}", stream.name, self.name), Value::Null)
            .await;
        let rest = stream.oracle.pull(&stream.name, &self.name, 100, 250).await;
        rest.iter().map(|message| numbers(message.reply.as_ref().unwrap()).1).collect()
    }

    /// Why it will never get a message. The server does not say which filter was in force for it.
    fn reasons(&self, subject: &str, sequence: u64, is_kept: bool) -> Vec<&'static str> {
        let excluding =
            self.filters.iter().filter(|it| !it.is_empty() && !matches(it, subject)).count();
        let (is_early, may_take) =
            (self.before_start.contains(&sequence), excluding < self.filters.len());
        // This policy picks among the messages that are there, so one that has gone is both.
        let picks = self.config["deliver_policy"] == "last_per_subject";
        let reasons = [
            ("filtered-out", excluding > 0),
            ("before-start", may_take && is_early),
            ("removed", may_take && !is_kept && (picks || !is_early)),
        ];
        reasons.into_iter().filter(|(_, holds)| *holds).map(|(reason, _)| reason).collect()
    }
}

/// A deliver policy, and the sequences that it leaves out.
async fn start(
    kind: u8,
    random: &mut Rng,
    stream: &mut Stream,
    filter: &str,
) -> (Value, BTreeSet<u64>) {
    let (last, some) = (stream.last_sequence(), random.u64(1..=stream.last_sequence() + 1));
    let everything = format!("{}.>", stream.stored_prefix);
    let sequence_of = |message: Value| message["seq"].as_u64().unwrap();
    let (policy, first) = match kind {
        1 => (json!({"deliver_policy": "new"}), last + 1),
        2 => (json!({"deliver_policy": "by_start_sequence", "opt_start_seq": some}), some),
        3 if let Some(message) = stream.get(json!({"seq": some})).await => {
            (json!({"deliver_policy": "by_start_time", "opt_start_time": message["time"]}), some)
        }
        4 => {
            let newest = stream
                .get(json!({"last_by_subj": if filter.is_empty() { &everything } else { filter }}))
                .await;
            (json!({"deliver_policy": "last"}), newest.map_or(last + 1, sequence_of))
        }
        5 if !filter.is_empty() => {
            let mut left_out = BTreeSet::from_iter(1..=last);
            for ending in ENDINGS {
                let subject = format!("{}.{ending}", stream.stored_prefix);
                let newest = stream.get(json!({"last_by_subj": subject})).await.map(sequence_of);
                left_out.retain(|it| Some(*it) != newest);
            }
            return (json!({"deliver_policy": "last_per_subject"}), left_out);
        }
        _ => (json!({"deliver_policy": "all"}), 1),
    };
    (policy, (1..first).collect())
}

/// The delivery count and the stream sequence in an ack subject.
fn numbers(ack_subject: &str) -> (u64, u64) {
    let tokens: Vec<_> = ack_subject.split('.').collect();
    let first = if tokens.len() == 9 { 4 } else { 6 };
    (tokens[first].parse().unwrap(), tokens[first + 1].parse().unwrap())
}
