//! The settings of the recorded server, as far as its answers show them.

use std::collections::BTreeSet;
use std::time::Duration;

use ahash::AHashMap;
use indicatif::HumanBytes;
use serde_json::json;

use super::survey::is_call;
use super::task::{BEFOREHAND, SetUp, Task, api_request};
use crate::catalog::ErrKind;
use crate::catalog::code::{BATCH_INCOMPLETE, INSUFFICIENT_RESOURCES};
use crate::replay::script::{
    Answer, Event, Message, NO_RESPONDERS, Op, Protocol, Script, StepId, is_error, text,
};
use crate::time::{Time, spoken};
use crate::wire::handshake::Info;
use crate::wire::jetstream::api::{DEFAULT_PREFIX, Operation, domain_of};
use crate::wire::jetstream::header;

#[derive(Default)]
pub struct ServerSettings {
    /// The first INFO, if any was seen.
    pub info: Option<Info>,
    /// Their names, where those were seen.
    pub accounts: Vec<Option<String>>,
    pub has_mqtt: bool,
    /// Prefixes of other domains and of imports under which JetStream answered.
    pub api_prefixes: BTreeSet<String>,
    pub ping_interval: Option<Duration>,
    pub max_store: Option<u64>,
    pub max_batch_size: Option<u64>,
    pub max_open_batches: Option<usize>,
    pub batch_timeout: Option<Duration>,
}

/// What has been written so far, to tell which limit a refusal stands for.
#[derive(Default)]
struct Writes<'a> {
    stored_bytes: u64,
    /// When each open batch last got a message.
    open_batches: AHashMap<&'a str, Time>,
}

impl ServerSettings {
    pub fn of(script: &Script, accounts: Vec<Option<String>>) -> Self {
        let has_mqtt = script.connections.iter().any(|it| it.protocol == Protocol::Mqtt);
        let mut settings = Self { accounts, has_mqtt, ..Self::default() };
        let (mut writes, mut pings) = (Writes::default(), AHashMap::new());
        let mut gaps = AHashMap::new();
        for (id, step) in script.steps.iter().enumerate() {
            match &step.event {
                Event::Received(Op::Info(json)) if settings.info.is_none() => {
                    settings.info = Info::parse(json);
                }
                Event::Received(Op::Ping) => {
                    let last = pings.insert(step.lane, step.time);
                    gaps.extend(last.map(|last| (step.lane, step.time - last)));
                }
                Event::Received(Op::Err(error)) if is_error(error, ErrKind::StaleConnection) => {
                    let since_last = pings.get(&step.lane).map(|last| step.time - *last);
                    settings.ping_interval = gaps.get(&step.lane).copied().or(since_last);
                }
                Event::Sent(Op::Pub(message)) => {
                    settings.note_prefix(script, id, message);
                    settings.note_limits(script, id, message, &mut writes);
                }
                _ => {}
            }
        }
        settings
    }

    pub fn is_clustered(&self) -> bool {
        self.info.as_ref().is_some_and(|info| info.cluster.is_some())
    }

    pub fn domain(&self) -> Option<&str> {
        self.info.as_ref()?.domain.as_deref()
    }

    /// A server without JetStream of its own may reach another's.
    pub fn has_jetstream(&self) -> bool {
        self.info.as_ref().is_none_or(|info| info.jetstream) || !self.api_prefixes.is_empty()
    }

    fn note_prefix(&mut self, script: &Script, id: StepId, request: &Message) {
        let Some(api) = request.api() else { return };
        let is_own = api.prefix == DEFAULT_PREFIX.as_bytes()
            || domain_of(api.prefix).is_some_and(|it| Some(it) == self.domain().map(str::as_bytes));
        let is_served = match script.answers(id).next() {
            Some((_, answer)) => answer.refusal().is_none_or(|it| it.code != NO_RESPONDERS),
            None => api.operation == Operation::Pull,
        };
        if !is_own && is_served && is_call(script, id, &api) {
            self.api_prefixes.insert(text(api.prefix));
        }
    }

    fn note_limits<'a>(
        &mut self,
        script: &Script,
        id: StepId,
        publish: &'a Message,
        writes: &mut Writes<'a>,
    ) {
        let (now, batch) = (script.steps[id].time, publish.header(header::BATCH_ID));
        let idle = batch.and_then(|batch| writes.open_batches.remove(batch)).map(|last| now - last);
        match script.answers(id).next().map(|(_, answer)| answer) {
            Some(Answer::Stored(_)) => writes.stored_bytes += publish.size() as u64,
            Some(Answer::Refused(refusal)) => match refusal.code {
                INSUFFICIENT_RESOURCES => {
                    self.max_store.get_or_insert(writes.stored_bytes.max(1));
                }
                10199 => self.max_batch_size = refusal.number(),
                10210 => self.max_open_batches = Some(writes.open_batches.len().max(1)),
                // The commit of a batch that was idle for long: the server had given it up.
                BATCH_INCOMPLETE if idle > Some(Duration::from_secs(1)) => {
                    self.batch_timeout = idle.map(|idle| idle.mul_f64(0.75));
                }
                _ => {}
            },
            _ => writes.open_batches.extend(batch.map(|batch| (batch, now))),
        }
    }

    /// Says what was inferred, as opposed to read from INFO, and fills a server that was full.
    pub fn explain(&self, set_up: &mut SetUp) {
        let limits = [
            self.ping_interval.map(|it| format!("sent a PING every {}", spoken(it))),
            self.max_store.map(|it| format!("was full after {}", HumanBytes(it))),
            self.max_batch_size.map(|it| format!("allowed batches of {it} messages")),
            self.max_open_batches.map(|it| format!("allowed {it} open batches on a stream")),
            self.batch_timeout.map(|it| format!("gave up a batch after {}", spoken(it))),
        ];
        limits.iter().flatten().for_each(|limit| set_up.assume(format!("the server {limit}")));
        if self.max_store == Some(1) {
            // A limit of 0 would be none, and older servers refuse nothing until they are over theirs.
            let name = "UNSEEN_BALLAST";
            let config = json!({"name": name});
            set_up.add(
                BEFOREHAND,
                0,
                Task::Call(api_request(Operation::StreamCreate, &[name], &config)),
            );
            set_up.add(BEFOREHAND, 0, Task::Publish(Message::new(name, "?")));
        }
        for prefix in &self.api_prefixes {
            set_up.assume(format!("the JetStream behind {prefix} is the account's own"));
        }
        if self.is_clustered() {
            set_up.assume("one server stands for the cluster, with one replica of everything");
        }
    }
}
