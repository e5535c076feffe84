//! What the answers of the JetStream API prove to exist.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::asset::{End, Origin, Source};
use super::assets::{Assets, Mention};
use super::conflicts;
use super::consumer::Backlog;
use super::contents::MOST_PLACEHOLDERS;
use super::subjects::example_of;
use super::task::BEFOREHAND;
use crate::catalog::code::{CONSUMER_NOT_FOUND, NO_MESSAGE_FOUND, STREAM_NOT_FOUND};
use crate::replay::script::{Message, Refusal};
use crate::time::Time;
use crate::wire::jetstream::api::Operation;

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Assets {
    pub fn call_succeeded(
        &mut self,
        it: Mention<'_>,
        call: Operation,
        asked: &Value,
        reply: &Value,
        answered: Time,
    ) {
        match call {
            Operation::StreamCreate => {
                if !self.has_stream(it) {
                    let index = self.add_stream(it, Origin::Seen(answered));
                    if reply["did_create"] != true && number(&reply["state"]["messages"]) > 0 {
                        self.streams[index].asset.existed_already();
                    }
                }
                self.stream_described(it, reply, Source::Reply);
            }
            Operation::StreamUpdate => self.stream_described(it, reply, Source::Update),
            Operation::StreamInfo => self.stream_described(it, reply, Source::Reply),
            Operation::StreamList => items(&reply["streams"]).for_each(|info| {
                let stream = string(&info["config"]["name"]);
                self.stream_described(Mention { stream, ..it }, info, Source::Reply);
            }),
            Operation::StreamNames => items(&reply["streams"]).for_each(|name| {
                let stream = self.stream(Mention { stream: string(name), ..it });
                if stream.asset.described().is_none() {
                    stream.subjects.extend(asked["subject"].as_str().map(example_of));
                }
            }),
            Operation::StreamDelete => {
                self.stream(it);
                self.end_stream(it, End::Deleted(it.at));
            }
            Operation::MessageGet => self.message_got(it, &reply["message"]),
            Operation::ConsumerCreate => self.consumer_declared(it, asked, reply),
            Operation::ConsumerInfo => self.consumer_described(it, reply, Source::Reply),
            Operation::ConsumerList => items(&reply["consumers"])
                .for_each(|info| self.consumer_described(it, info, Source::Reply)),
            Operation::ConsumerDelete => {
                self.consumer(it);
                self.end_consumer(it, End::Deleted(it.at));
            }
            _ if !it.consumer.is_empty() => drop(self.consumer(it)),
            _ if !it.stream.is_empty() => drop(self.stream(it)),
            _ => {}
        }
    }

    pub fn call_refused(&mut self, it: Mention<'_>, call: Operation, asked: &Value, no: &Refusal) {
        match (call, no.code) {
            _ if it.stream.is_empty() => {}
            (_, STREAM_NOT_FOUND) => self.end_stream(it, End::Vanished(it.at)),
            (_, CONSUMER_NOT_FOUND) => {
                self.stream(it);
                self.end_consumer(it, End::Vanished(it.at));
            }
            (Operation::StreamCreate | Operation::StreamUpdate, _)
                if conflicts::met_existing(no) =>
            {
                conflicts::infer(&mut self.stream(it).asset, asked, no);
            }
            (Operation::StreamPurge, _) if no.says("not permitted") => {
                self.stream(it).asset.imply("deny_purge", true, "it refused a purge");
            }
            (Operation::MessageDelete, _) if no.says("not permitted") => {
                self.stream(it).asset.imply("deny_delete", true, "it refused a delete");
            }
            (Operation::StreamUpdate, _) | (_, NO_MESSAGE_FOUND) => drop(self.stream(it)),
            (Operation::ConsumerCreate, _) => self.consumer_refused(it, &asked["config"], no),
            _ => {}
        }
    }

    fn consumer_refused(&mut self, it: Mention<'_>, config: &Value, refusal: &Refusal) {
        let names = [it.consumer, string(&config["durable_name"]), string(&config["name"])];
        let consumer = names.into_iter().find(|name| !name.is_empty());
        let stream = self.stream(it);
        if refusal.says("workqueue") {
            stream.asset.imply("retention", "workqueue", "it refused a consumer");
        }
        if let Some(consumer) = consumer.filter(|_| conflicts::met_existing(refusal)) {
            let consumer = self.consumer(Mention { consumer, ..it });
            consumer.is_declared = true;
            conflicts::infer(&mut consumer.asset, config, refusal);
        }
    }

    fn stream_described(&mut self, it: Mention<'_>, info: &Value, source: Source) {
        let stream = self.stream(it);
        stream.has_consumers |= number(&info["state"]["consumer_count"]) > 0;
        let is_first = !stream.asset.is_known();
        stream.asset.describe(&info["config"], source);
        let [first, last, count] =
            ["first_seq", "last_seq", "messages"].map(|key| number(&info["state"][key]));
        if !is_first || !stream.asset.is_presupposed() {
            return;
        }
        let next = last.saturating_add(1);
        stream.contents.goes_on_at(next);
        if count > 0 && next.saturating_sub(first) == count {
            stream.extent = Some((first.max(next.saturating_sub(MOST_PLACEHOLDERS))..=last, it.at));
        }
    }

    fn message_got(&mut self, it: Mention<'_>, got: &Value) {
        let decoded = |key: &str| STANDARD.decode(string(&got[key])).unwrap_or_default();
        let message = Message::new(string(&got["subject"]), decoded("data"));
        let message = Message { headers: decoded("hdrs").into(), ..message };
        self.stream(it).was_read(number(&got["seq"]), &message, BEFOREHAND);
    }

    fn consumer_declared(&mut self, it: Mention<'_>, asked: &Value, info: &Value) {
        let it = Mention { consumer: string(&info["name"]), ..it };
        let is_update = asked["action"] == "update";
        // A new push consumer may deliver before its creation is confirmed.
        let is_pull = !info["config"]["deliver_subject"].is_string();
        let is_older = is_update || (is_pull && number(&info["delivered"]["consumer_seq"]) > 0);
        if !self.has_consumer(it) && !is_older {
            self.add_consumer(it, Origin::Seen(it.at));
        }
        let consumer = self.consumer(it);
        consumer.is_declared = true;
        let may_differ = is_update || consumer.asset.first_used < it.at;
        self.consumer_described(it, info, if may_differ { Source::Update } else { Source::Reply });
    }

    fn consumer_described(&mut self, it: Mention<'_>, info: &Value, source: Source) {
        let consumer = self.consumer(Mention { consumer: string(&info["name"]), ..it });
        consumer.asset.describe(&info["config"], source);
        if consumer.position.is_none() && !consumer.has_delivered() {
            let position = *consumer.position.insert(number(&info["delivered"]["stream_seq"]));
            let (first, count) = (position.saturating_add(1), number(&info["num_pending"]));
            let subject = consumer.some_subject();
            consumer.backlog = Some(Backlog { first, count, since: it.at, subject });
        }
    }
}
