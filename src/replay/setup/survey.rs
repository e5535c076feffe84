//! Reads a script from start to end for evidence of streams, consumers and stored messages.
//!
//! A request is read together with its answers, since the server may act on it, and deliver,
//! before it replies.

use std::time::Duration;

use ahash::AHashMap;
use bytes::Bytes;

use super::asset::End;
use super::assets::{Assets, Mention};
use super::chore::{AccountId, BEFOREHAND};
use super::clients::Role;
use super::subjects::example_of;
use crate::replay::script::{Answer, Message, NO_RESPONDERS, Refusal, Script, Step, StepId};
use crate::time::Time;
use crate::wire::jetstream::ack::{AckBody, AckSubject};
use crate::wire::jetstream::api::{ApiSubject, Operation};
use crate::wire::jetstream::header;
use crate::wire::jetstream::pull::PullRequest;
use crate::wire::jetstream::reply::PubAck;

const WRONG_LAST_SEQUENCE: u32 = 10071;
/// Deliveries may still be under way for this long after a deletion.
const AFTERMATH: Duration = Duration::from_secs(1);

pub struct Survey<'a> {
    script: &'a Script,
    roles: &'a [Role],
    pub assets: Assets,
    /// Publishes that no stream confirmed: by subject, how many there were of each body.
    pub unconfirmed: AHashMap<(AccountId, &'a str), AHashMap<&'a Bytes, usize>>,
    /// Publishes that got a 503, which shows that no stream took their subject then.
    pub unserved: Vec<(AccountId, &'a str, Time)>,
    /// By how much the server's clock is at least ahead of the capture's.
    skew: Duration,
}

impl<'a> Survey<'a> {
    pub fn of(script: &'a Script, roles: &'a [Role]) -> Self {
        let ahead =
            |step: &Step| Some(Time::from_unix_nanos(step.received()?.stored_at()?) - step.time);
        let mut survey = Self {
            script,
            roles,
            assets: Assets::default(),
            unconfirmed: AHashMap::new(),
            unserved: Vec::new(),
            skew: script.steps.iter().filter_map(ahead).max().unwrap_or_default(),
        };
        for (id, step) in script.steps.iter().enumerate() {
            if let Some(message) = step.published() {
                survey.published(id, message);
            } else if let Some(message) = step.received() {
                match message.delivery() {
                    Some(ack) => survey.delivered(step, message, ack),
                    None if message.body.is_empty() => survey.told(step, message),
                    None => {}
                }
            }
        }
        survey
    }

    fn mention<'n>(&self, step: &Step, stream: &'n [u8], consumer: &'n [u8]) -> Mention<'n> {
        let [stream, consumer] =
            [stream, consumer].map(|it| str::from_utf8(it).unwrap_or_default());
        Mention { account: self.roles[step.lane].account, stream, consumer, at: step.time }
    }

    fn published(&mut self, id: StepId, message: &'a Message) {
        let step = &self.script.steps[id];
        if let Some(ack) = message.acked() {
            let it = self.mention(step, ack.route.stream(), ack.route.consumer());
            let is_unheard = self.script.refusal(id).is_some_and(|it| it.code == NO_RESPONDERS);
            if self.assets.has_consumer(it) {
                let consumer = self.assets.consumer(it);
                consumer.acked(ack.numbers.stream_sequence, AckBody::parse(&message.body), it.at);
                if is_unheard {
                    consumer.asset.imply("ack_policy", "none", "nobody took an ack");
                }
            }
        } else if let Some(api) = message.api().filter(|api| is_call(self.script, id, api)) {
            self.called(id, message, api);
        } else {
            self.wrote(id, message);
        }
    }

    fn called(&mut self, id: StepId, request: &Message, api: ApiSubject<'_>) {
        let [stream, consumer] = [api.stream, api.consumer].map(Option::unwrap_or_default);
        let it = self.mention(&self.script.steps[id], stream, consumer);
        if api.operation == Operation::Pull {
            return self.pulled(id, it, &PullRequest::parse(&request.body));
        }
        for (reply, answer) in self.script.answers(id) {
            match (answer, reply.received()) {
                (Answer::Api(info), _) => {
                    self.assets.call_succeeded(
                        it,
                        api.operation,
                        &request.json(),
                        &info,
                        reply.time,
                    );
                }
                (Answer::Refused(refusal), _) if refusal.code != NO_RESPONDERS => {
                    self.assets.call_refused(it, api.operation, &request.json(), &refusal);
                }
                (Answer::Other | Answer::Status, Some(got))
                    if api.operation == Operation::DirectGet =>
                {
                    let stream = self.assets.stream(it);
                    stream.asset.imply("allow_direct", true, "it answered a direct get");
                    let sequence = got.header("Nats-Sequence").and_then(|it| it.parse().ok());
                    if let Some((sequence, subject)) = sequence.zip(got.header("Nats-Subject")) {
                        let message = Message { subject: subject.into(), ..got.clone() };
                        stream.was_read(sequence, &message, BEFOREHAND);
                    }
                }
                _ => {}
            }
        }
    }

    fn pulled(&mut self, id: StepId, it: Mention<'_>, pull: &PullRequest) {
        let refusal = self.script.refusal(id);
        if refusal.as_ref().is_some_and(|refusal| refusal.code == NO_RESPONDERS) {
            return self.assets.end_consumer(it, End::Vanished(it.at));
        }
        // Older servers leave a pull on a missing consumer unanswered.
        if self.script.answers(id).next().is_none() && self.assets.has_ended(it, Duration::MAX) {
            return;
        }
        let consumer = self.assets.consumer(it);
        consumer.pulled(pull, refusal.as_ref());
        if refusal.is_some_and(|refusal| refusal.says("exceeds maxbytes")) {
            consumer.too_large = pull.max_bytes.get();
        }
    }

    /// A waiting pull is told when its consumer goes.
    fn told(&mut self, step: &Step, status: &Message) {
        let pull = step.cause.and_then(|pull| self.script.steps[pull].published());
        let Some((pull, api)) = pull.and_then(|pull| Some((pull, pull.api()?))) else { return };
        if Answer::of(pull, status).refusal().is_some_and(|it| it.says("consumer deleted")) {
            let [stream, consumer] = [api.stream, api.consumer].map(Option::unwrap_or_default);
            let it = self.mention(step, stream, consumer);
            if self.assets.has_consumer(it) {
                self.assets.consumer(it).asset.end = Some(End::Vanished(step.time));
            }
        }
    }

    fn delivered(&mut self, step: &Step, message: &'a Message, ack: AckSubject<'_>) {
        let it = self.mention(step, ack.route.stream(), ack.route.consumer());
        if self.assets.has_ended(it, AFTERMATH) {
            return;
        }
        let stored = Time::from_unix_nanos(message.stored_at().unwrap_or_default()) - self.skew;
        let stored = if stored < self.script.start() { BEFOREHAND } else { stored };
        let consumer = self.assets.consumer(it);
        consumer.readers.insert((step.lane, message.sid.clone()));
        consumer.delivered(message, ack.numbers, step.time, stored);
        let (stream, sequence) = (self.assets.stream(it), ack.numbers.stream_sequence);
        if stream.contents.is_accounted_for(sequence)
            || message.header("Nats-Marker-Reason").is_some()
        {
            return;
        }
        let bodies = self.unconfirmed.get_mut(&(it.account, &*message.subject));
        let unclaimed = bodies.and_then(|bodies| match message.header("Nats-Msg-Size") {
            Some(_) => bodies.values_mut().find(|count| **count > 0),
            None => bodies.get_mut(&message.body).filter(|count| **count > 0),
        });
        match unclaimed.filter(|_| stored != BEFOREHAND) {
            Some(count) => {
                *count -= 1;
                stream.subjects.insert(message.subject.clone());
                stream.contents.was_published(sequence..=sequence, message, stored);
            }
            None => stream.was_read(sequence, message, stored),
        }
    }

    /// A publish that a stream may have taken.
    fn wrote(&mut self, id: StepId, message: &'a Message) {
        let step = &self.script.steps[id];
        let account = self.roles[step.lane].account;
        let mut is_confirmed = false;
        for (_, answer) in self.script.answers(id) {
            match answer {
                Answer::Stored(ack) => self.stored(step, message, &ack),
                Answer::Refused(ref refusal @ Refusal { stream: Some(ref stream), .. }) => {
                    self.refused(self.mention(step, stream.as_bytes(), b""), message, refusal);
                }
                Answer::Refused(Refusal { code: NO_RESPONDERS, .. }) => {
                    self.unserved.push((account, &message.subject, step.time));
                }
                _ => continue,
            }
            is_confirmed = true;
        }
        if !is_confirmed {
            let bodies = self.unconfirmed.entry((account, &message.subject)).or_default();
            *bodies.entry(&message.body).or_default() += 1;
        }
    }

    fn stored(&mut self, step: &Step, message: &Message, ack: &PubAck) {
        let stream = self.assets.stream(self.mention(step, ack.stream.as_bytes(), b""));
        stream.answered(message, None);
        if ack.duplicate {
            let mut original = Message { reply: None, ..message.clone() };
            original
                .edit_headers(|name, id| (name == header::MSG_ID.as_bytes()).then(|| id.into()));
            return stream.contents.held(ack.seq, original, step.time);
        }
        let first = ack.seq.saturating_sub(ack.count.unwrap_or(1).saturating_sub(1));
        stream.contents.was_published(first..=ack.seq, message, step.time);
        if let Some((subject, sequence)) = expectation(message) {
            stream.held(sequence, subject, step.time);
        }
    }

    fn refused(&mut self, it: Mention<'_>, message: &Message, refusal: &Refusal) {
        let stream = self.assets.stream(it);
        stream.answered(message, Some(refusal));
        if let (WRONG_LAST_SEQUENCE, Some(last), Some((subject, _))) =
            (refusal.code, refusal.number(), expectation(message))
        {
            stream.held(last, subject, it.at);
        }
    }
}

/// Whether a request with the shape of the JetStream API is one. Only `$JS` prefixes are certain.
pub fn is_call(script: &Script, request: StepId, api: &ApiSubject<'_>) -> bool {
    api.operation != Operation::Other
        && (api.is_reserved()
            || matches!(api.operation, Operation::Pull | Operation::DirectGet)
            || script.answers(request).any(|(_, answer)| !matches!(answer, Answer::Other)))
}

/// The sequence that a publish expects to be the last, and a subject that such a message may have.
fn expectation(publish: &Message) -> Option<(String, u64)> {
    let expected = [header::EXPECTED_SUBJECT_SEQUENCE, header::EXPECTED_LAST_SEQUENCE];
    let sequence = expected.into_iter().find_map(|name| publish.header(name)?.parse().ok())?;
    let subject = publish.header(header::CHECKED_SUBJECT).map(example_of);
    Some((subject.unwrap_or_else(|| publish.subject.clone()), sequence))
}
