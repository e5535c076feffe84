//! The subscriptions that messages arrived on, also those that are older than the capture.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;

use super::asset::{End, just_after};
use super::assets::Assets;
use super::clients::Role;
use super::consumer::Consumer;
use super::subjects::{covering, example_of};
use super::task::{SetUp, Task, api_request};
use crate::prose::counted;
use crate::replay::script::{Event, Lane, Message, Op, Script, text};
use crate::time::Time;
use crate::wire::jetstream::api::Operation;

#[derive(Default)]
pub struct Subscriptions {
    /// By connection and sid.
    all: BTreeMap<(Lane, String), Subscription>,
    /// The reply subjects of each connection's pulls, by stream and consumer.
    inboxes: BTreeMap<(Lane, String, String), BTreeSet<String>>,
}

#[derive(Default)]
struct Subscription {
    /// Its subject and queue group, if its SUB was seen.
    declared: Option<(String, Option<String>)>,
    /// Those of the messages on it, but for a consumer's, which keep the subject they were stored with.
    subjects: BTreeSet<String>,
    last_message: Option<Time>,
    /// The longest that it had been idle when a heartbeat came.
    heartbeat: Option<Duration>,
    has_flow_control: bool,
    ended: Option<Time>,
}

impl Subscriptions {
    pub fn of(script: &Script) -> Self {
        let mut this = Self::default();
        for step in &script.steps {
            let key = |sid: &String| (step.lane, sid.clone());
            match &step.event {
                Event::Sent(Op::Sub { subject, queue, sid }) => {
                    let declared = Some((subject.clone(), queue.clone()));
                    this.all
                        .entry(key(sid))
                        .or_insert(Subscription { declared, ..Subscription::default() });
                }
                Event::Sent(Op::Unsub { sid, .. }) => {
                    this.all.entry(key(sid)).and_modify(|it| it.ended = Some(step.time));
                }
                Event::Sent(Op::Pub(message)) => this.note_pull(step.lane, message),
                Event::Received(Op::Msg(message)) => {
                    this.all.entry(key(&message.sid)).or_default().got(message, step.time);
                }
                Event::Closed { .. } => {
                    let own = this
                        .all
                        .range_mut((step.lane, String::new())..(step.lane + 1, String::new()));
                    own.for_each(|(_, it)| it.ended = it.ended.or(Some(step.time)));
                }
                _ => {}
            }
        }
        this.all.values_mut().for_each(|it| it.ended = it.ended.or(Some(script.end)));
        this
    }

    fn note_pull(&mut self, lane: Lane, message: &Message) {
        if let Some(api) = message.api().filter(|api| api.operation == Operation::Pull) {
            let [stream, consumer] =
                [api.stream, api.consumer].map(|it| text(it.unwrap_or_default()));
            self.inboxes.entry((lane, stream, consumer)).or_default().extend(message.reply.clone());
        }
    }

    /// What a push consumer's subscriptions show of it.
    pub fn explain(&self, consumer: &mut Consumer) {
        const BECAUSE: &str = "its reader's subscription shows it";
        let readers = Vec::from_iter(consumer.readers.iter().filter_map(|it| self.all.get(it)));
        let Some(reader) = readers.last().filter(|_| !consumer.is_pulled) else { return };
        let asset = &mut consumer.asset;
        let (subject, queue) = reader.declared.clone().unwrap_or_else(|| {
            let subject = reader.subjects.first().cloned();
            let queue = (readers.len() > 1).then(|| "unseen".into());
            (subject.unwrap_or_else(|| format!("_INBOX.unseen.{}", asset.name)), queue)
        });
        asset.imply("deliver_subject", example_of(&subject), "it delivered without a pull");
        if let Some(queue) = queue {
            asset.imply("deliver_group", queue, BECAUSE);
        }
        if let Some(idle) =
            reader.heartbeat.or(reader.has_flow_control.then_some(Duration::from_secs(5)))
        {
            let tenths = (idle.as_secs_f64() * 10.0).round().max(1.0) as u64;
            asset.imply("idle_heartbeat", tenths * 100_000_000, BECAUSE);
        }
        if reader.has_flow_control {
            asset.imply("flow_control", true, BECAUSE);
        }
        let every = asset.config(json!({})).get("idle_heartbeat").and_then(|it| it.as_u64());
        if let (Some(every @ 1..), Some(last), Some(ended)) =
            (every, reader.last_message, reader.ended)
            && let every = Duration::from_nanos(every)
            && ended - last > every.saturating_mul(2)
        {
            asset.end.get_or_insert(End::Vanished(last + every / 2));
        }
    }

    /// Gives the connections that are older than the capture the subscriptions that they must
    /// have had, and the pulls that they had under way.
    pub fn restore(&self, assets: &Assets, start: Time, roles: &mut [Role], set_up: &mut SetUp) {
        let mut restored = BTreeMap::new();
        for consumer in &assets.consumers {
            let stream = &assets.streams[consumer.stream].asset.name;
            let config = consumer.asset.config(json!({}));
            let setting = |field| config.get(field).and_then(|it| it.as_str()).map(String::from);
            for reader in &consumer.readers {
                let inboxes =
                    self.inboxes.get(&(reader.0, stream.clone(), consumer.asset.name.clone()));
                let (subjects, queue): &mut (BTreeSet<_>, _) = restored.entry(reader).or_default();
                subjects.extend(inboxes.into_iter().flatten().cloned());
                subjects.extend(setting("deliver_subject"));
                *queue = setting("deliver_group");
                if subjects.is_empty() {
                    subjects.insert(format!("_INBOX.unseen.{}.{}", reader.0, reader.1));
                }
                let is_old = self.all.get(reader).is_some_and(|it| it.declared.is_none());
                if is_old && setting("deliver_subject").is_none() && consumer.deficit > 0 {
                    let batch = consumer.deficit.div_ceil(consumer.readers.len() as u64);
                    let pull = api_request(
                        Operation::Pull,
                        &[stream, &consumer.asset.name],
                        &json!({"batch": batch}),
                    );
                    let pull = Message { reply: subjects.first().cloned(), ..pull };
                    set_up.add(just_after(start), consumer.asset.account, Task::Publish(pull));
                }
            }
        }
        let mut count = 0;
        for (key @ (lane, sid), it) in self.all.iter().filter(|(_, it)| it.declared.is_none()) {
            let (more, queue) = restored.remove(key).unwrap_or_default();
            if let Some(subject) = covering(it.subjects.iter().chain(&more).map(String::as_str)) {
                roles[*lane].subscriptions.push(Op::Sub { subject, queue, sid: sid.clone() });
                count += 1;
            }
        }
        if count > 0 {
            let count = counted(count, "subscription");
            set_up.assume(format!(
                "{count} whose SUB was not seen took just the subjects that arrived"
            ));
        }
    }
}

impl Subscription {
    fn got(&mut self, message: &Message, at: Time) {
        if message.delivery().is_none() {
            self.subjects.insert(message.subject.clone());
        }
        if message.is_control() {
            self.has_flow_control |= message.reply.is_some();
            let idle = self.last_message.filter(|_| message.reply.is_none()).map(|last| at - last);
            self.heartbeat = self.heartbeat.max(idle);
        }
        self.last_message = Some(at);
    }
}
