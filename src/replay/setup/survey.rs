//! Reads a script from start to end for evidence of streams, consumers and stored messages.
//!
//! A request is read together with its answers, since the server may act on it, and deliver,
//! before it replies.

use std::time::Duration;

use super::asset::End;
use super::assets::{Assets, Mention};
use super::clients::Role;
use super::task::BEFOREHAND;
use super::writes::Writes;
use crate::replay::script::{Answer, Message, NO_RESPONDERS, Script, Step, StepId};
use crate::time::Time;
use crate::wire::jetstream::ack::{AckBody, AckSubject};
use crate::wire::jetstream::api::{ApiSubject, Operation};
use crate::wire::jetstream::header;
use crate::wire::jetstream::pull::PullRequest;

/// Deliveries may still be under way for this long after a deletion.
const AFTERMATH: Duration = Duration::from_secs(1);

pub struct Survey<'a> {
    script: &'a Script,
    roles: &'a [Role],
    pub assets: Assets,
    pub writes: Writes<'a>,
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
            writes: Writes::default(),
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
            let (account, answers) = (self.roles[step.lane].account, self.script.answers(id));
            self.writes.add(
                &mut self.assets,
                account,
                step.time,
                message,
                answers.map(|(_, it)| it),
            );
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
                    let sequence = got.header(header::SEQUENCE).and_then(|it| it.parse().ok());
                    if let Some((sequence, subject)) = sequence.zip(got.header(header::SUBJECT)) {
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
        // Whatever the server's clock says, it was not there when the consumer had nothing left.
        let stored =
            if consumer.was_drained_at().is_some_and(|at| stored < at) && ack.numbers.count == 1 {
                step.time
            } else {
                stored
            };
        consumer.readers.insert((step.lane, message.sid.clone()));
        consumer.delivered(message, ack.numbers, step.time, stored);
        let (stream, sequence) = (self.assets.stream(it), ack.numbers.stream_sequence);
        if stream.contents.is_accounted_for(sequence)
            || message.header(header::MARKER_REASON).is_some()
        {
            return;
        }
        if stored != BEFOREHAND && self.writes.explains(it.account, message) {
            stream.subjects.insert(message.subject.clone());
            stream.contents.was_published(sequence..=sequence, message, stored);
        } else {
            stream.was_read(sequence, message, stored);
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
