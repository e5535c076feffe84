//! A stream: what its answers give away, and how to rebuild it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::asset::{Asset, Config, End, Origin};
use super::contents::Contents;
use super::subjects::{example_of, filters_for, takes};
use super::task::{SetUp, Task, api_request, when};
use crate::catalog::code::MESSAGE_TOO_LARGE;
use crate::prose::listed;
use crate::replay::script::{Message, Refusal};
use crate::time::Time;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::fast::FastReply;
use crate::wire::jetstream::{header, kv};

/// Settings that would keep the replay from filling a stream. An update may turn each of them on.
const TURNED_ON_LAST: [&str; 3] = ["deny_purge", "no_ack", "sealed"];

pub struct Stream {
    pub asset: Asset,
    /// Those that it was seen to take.
    pub subjects: BTreeSet<String>,
    pub contents: Contents,
    /// The server counted some.
    pub has_consumers: bool,
    /// Its first and last sequence when it was first described, if none between was deleted.
    pub extent: Option<(RangeInclusive<u64>, Time)>,
}

impl Stream {
    pub fn new(asset: Asset) -> Self {
        let contents = Contents::default();
        Self { asset, subjects: BTreeSet::new(), contents, extent: None, has_consumers: false }
    }

    pub fn was_read(&mut self, sequence: u64, message: &Message, stored: Time) {
        self.subjects.insert(message.subject.clone());
        if !self.contents.is_accounted_for(sequence) {
            self.contents.was_read(sequence, message, stored);
        }
    }

    /// There was a message at this sequence by the time `at`.
    pub fn held(&mut self, sequence: u64, subject: String, at: Time) {
        if sequence > 0 && !self.contents.is_accounted_for(sequence) {
            self.subjects.insert(subject.clone());
            self.contents.held(sequence, Message::new(subject, "?"), at);
        }
    }

    /// A feature is allowed if a publish used it and was not refused for that.
    pub fn answered(&mut self, publish: &Message, refusal: Option<&Refusal>) {
        self.subjects.insert(publish.subject.clone());
        let has = |name| publish.header(name).is_some();
        let is_fast =
            publish.reply.as_ref().and_then(|it| FastReply::parse(it.as_bytes())).is_some();
        for (is_used, field, refused_with, because) in [
            (has(header::BATCH_ID), "allow_atomic", "disabled", "it took a batch"),
            (is_fast, "allow_batched", "disabled", "it took a fast batch"),
            (has(header::ROLLUP), "allow_rollup_hdrs", "not permitted", "it took a rollup"),
            (has(header::TTL), "allow_msg_ttl", "disabled", "it took a TTL"),
            (has(header::INCR), "allow_msg_counter", "disabled", "it took an increment"),
            (has(header::SCHEDULE), "allow_msg_schedules", "disabled", "it took a schedule"),
        ] {
            if is_used {
                let is_allowed = !refusal.is_some_and(|refusal| refusal.says(refused_with));
                self.asset.imply(field, is_allowed, because);
            }
        }
        if let Some(refusal) = refusal {
            self.met_limit(publish, refusal);
        }
    }

    fn met_limit(&mut self, publish: &Message, refusal: &Refusal) {
        const BECAUSE: &str = "it refused a publish";
        let (count, bytes) = self.contents.published();
        let limit = match refusal.code {
            MESSAGE_TOO_LARGE => {
                return self.asset.imply("max_msg_size", publish.size().max(2) - 1, BECAUSE);
            }
            10109 => return self.asset.imply("sealed", true, BECAUSE),
            10077 if refusal.says("per subject") => {
                self.asset.imply("discard_new_per_subject", true, BECAUSE);
                ("max_msgs_per_subject", self.contents.published_on(&publish.subject))
            }
            10077 if refusal.says("maximum messages") => ("max_msgs", count),
            10077 if refusal.says("maximum bytes") => ("max_bytes", bytes),
            _ => return,
        };
        self.asset.imply("discard", "new", BECAUSE);
        self.asset.imply(limit.0, limit.1.max(1), BECAUSE);
        if limit.1 == 0 && limit.0 != "max_bytes" {
            self.contents.held_something(Message::new(&publish.subject, ""));
        }
    }

    /// The filters that it is created with.
    pub fn filters(&self) -> Vec<String> {
        let name = &self.asset.name;
        let described = self.asset.described().and_then(|config| config.get("subjects"));
        let mut filters = match (described, name.split_once('_')) {
            (Some(subjects), _) => serde_json::from_value(subjects.clone()).unwrap_or_default(),
            (None, Some(("KV", bucket))) => vec![format!("$KV.{bucket}.>")],
            (None, Some(("OBJ", bucket))) => vec![format!("$O.{bucket}.>")],
            (None, _) => Vec::new(),
        };
        let others = Vec::from_iter(self.subjects.iter().filter(|it| !takes(&filters, it)));
        if self.asset.is_presupposed() {
            filters.extend(filters_for(others.into_iter()));
        }
        if filters.is_empty() && !self.is_fed_by_streams() {
            filters.push(name.clone());
        }
        filters
    }

    /// A subject for a message of which nothing is known.
    pub fn some_subject(&self) -> String {
        self.filters().first().map_or_else(|| self.asset.name.clone(), |filter| example_of(filter))
    }

    fn is_fed_by_streams(&self) -> bool {
        let value = |field| self.asset.described()?.get(field);
        let has = |field| value(field).is_some_and(|it| !it.is_null() && *it != json!([]));
        has("mirror") || has("sources")
    }

    fn config(&self) -> Config {
        let mut config = self.asset.config(match kv::is_bucket(&self.asset.name) {
            true => {
                json!({"allow_rollup_hdrs": true, "allow_direct": true, "max_msgs_per_subject": 64})
            }
            false => json!({}),
        });
        config.insert("name".into(), self.asset.name.clone().into());
        if self.is_fed_by_streams() && self.contents.has_unpublished() {
            // Its origins may be out of sight, so it is given their messages directly.
            config.retain(|field, _| !["mirror", "mirror_direct", "sources"].contains(&&**field));
        }
        if !config.contains_key("mirror") {
            config.insert("subjects".into(), self.filters().into());
        }
        config
    }

    fn call(&self, at: Time, operation: Operation, body: Value, set_up: &mut SetUp) {
        let request = api_request(operation, &[&self.asset.name], &body);
        set_up.add(at, self.asset.account, Task::Call(request));
    }

    /// Creates it empty, with the sequence that its first message needs.
    pub fn create(&self, set_up: &mut SetUp) {
        let Origin::Presupposed(at) = self.asset.origin else { return };
        let mut config = self.config();
        config.retain(|field, _| !TURNED_ON_LAST.contains(&&**field));
        let is_mirror = config.contains_key("mirror");
        self.call(at, Operation::StreamCreate, config.into(), set_up);
        if let Some(first @ 2..) = self.contents.first_sequence().filter(|_| !is_mirror) {
            self.call(at, Operation::StreamPurge, json!({"seq": first}), set_up);
        }
        let subjects = match self.filters() {
            _ if self.asset.is_known() => String::new(),
            many if many.len() > 3 => format!(" on {} and {} more", many[0], many.len() - 1),
            few => format!(" on {}", listed(few)),
        };
        let Asset { name, .. } = &self.asset;
        let (when, provenance) = (when(at), self.asset.provenance());
        set_up.assume(format!("stream {name} was created {when}{subjects}, {provenance}"));
    }

    pub fn fill(&self, set_up: &mut SetUp) {
        let is_filled_by_server = self.is_fed_by_streams()
            || self.asset.described().is_some_and(|it| it.contains_key("subject_transform"));
        if self.asset.is_presupposed() || !is_filled_by_server {
            self.contents.store(&self.asset, set_up);
        }
        let config = self.config();
        if let Origin::Presupposed(at) = self.asset.origin
            && TURNED_ON_LAST.iter().any(|field| config.get(*field) == Some(&Value::Bool(true)))
        {
            self.call(at, Operation::StreamUpdate, config.into(), set_up);
        }
        if let Some(End::Vanished(at)) = self.asset.end {
            self.call(at, Operation::StreamDelete, Value::Null, set_up);
            set_up.assume(format!("stream {} was deleted {}", self.asset.name, when(at)));
        }
    }
}
