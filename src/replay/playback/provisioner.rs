//! Does a replay's tasks and applies its fixes, and adapts the clients' requests to both.

use std::collections::btree_map::{BTreeMap, Entry};

use ahash::{AHashMap, AHashSet};
use anyhow::{Result, ensure};
use serde_json::Value;

use super::admin::Admin;
use super::aliases::Aliases;
use super::fixes::{Fix, FixState};
use super::login::Access;
use crate::analyzer::SuppliedConfigs;
use crate::replay::script::{Answer, Message, StepId, text};
use crate::replay::setup::{AccountId, Plan, Task, TimedTask};
use crate::report::text::safe_masked;
use crate::wire::jetstream::api::Operation;
use crate::wire::jetstream::header;

/// Of the tasks that fail, this many are told.
const MOST_FAILURES: usize = 10;

pub struct Provisioner<'a> {
    plan: &'a Plan,
    access: &'a Access,
    admin: BTreeMap<AccountId, Admin>,
    pub aliases: Aliases,
    pub fixes: Vec<Fix>,
    pub known: SuppliedConfigs,
    /// What could not be set up, in sentences.
    pub failures: Vec<String>,
    /// The last messages of batches that their clients gave up on being refused. With a fix the
    /// client would have gone on, so these commit.
    cut_short: AHashSet<StepId>,
    /// A stream or consumer may have been created since the fixes were last tried.
    has_news: bool,
}

async fn admin_in<'b>(
    all: &'b mut BTreeMap<AccountId, Admin>,
    access: &Access,
    account: AccountId,
) -> Result<&'b mut Admin> {
    Ok(match all.entry(account) {
        Entry::Occupied(open) => open.into_mut(),
        Entry::Vacant(place) => place.insert(Admin::open(access, account).await?),
    })
}

impl<'a> Provisioner<'a> {
    pub fn new(
        plan: &'a Plan,
        access: &'a Access,
        aliases: Aliases,
        fixes: Vec<Fix>,
        known: SuppliedConfigs,
    ) -> Self {
        let (admin, failures) = Default::default();
        Self {
            plan,
            access,
            admin,
            aliases,
            fixes,
            known,
            failures,
            cut_short: cut_short(plan),
            has_news: true,
        }
    }

    pub async fn server_version(&mut self) -> Result<Option<String>> {
        Ok(self.admin(0).await?.info.version.clone())
    }

    /// Does one task, or several that store messages in one account.
    pub async fn carry_out(&mut self, tasks: &[&TimedTask]) -> Result<()> {
        let Some(&&TimedTask { account, ref task, .. }) = tasks.first() else { return Ok(()) };
        match task {
            Task::Call(request) => {
                let request = self.adapted(account, request.clone(), None);
                let subject = request.subject.clone();
                let creates_stream =
                    request.api().is_some_and(|api| api.operation == Operation::StreamCreate);
                if let Err(refusal) = self.admin(account).await?.call(request).await? {
                    // What is made up for the stream could land in one of the user's that has its subjects.
                    ensure!(
                        self.access.is_scratch || !creates_stream,
                        "--server refused the set-up: {}",
                        safe_masked(&format!("{subject} got {refusal}"))
                    );
                    self.fail(format!("{subject} got {refusal}"));
                }
                self.has_news = true;
                Ok(())
            }
            Task::Store { .. } => self.store(account, tasks).await,
            Task::Publish(message) => self.admin(account).await?.publish(message.clone()).await,
            Task::Listen(subject) => self.admin(account).await?.listen(subject.clone()).await,
        }
    }

    async fn store(&mut self, account: AccountId, tasks: &[&TimedTask]) -> Result<()> {
        let stores = tasks.iter().filter_map(|task| match &task.task {
            Task::Store { stream, sequence, message } => {
                Some(((stream, *sequence), message.clone()))
            }
            _ => None,
        });
        let (places, messages): (Vec<_>, Vec<_>) = stores.unzip();
        let answers = self.admin(account).await?.request_all(messages).await?;
        for ((stream, sequence), answer) in places.into_iter().zip(answers) {
            match answer {
                Answer::Stored(ack) => self.aliases.stored(account, stream, sequence, ack.seq),
                Answer::Refused(refusal) => {
                    self.fail(format!("a message for {stream} got {refusal}"))
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn fail(&mut self, failure: String) {
        if self.failures.len() < MOST_FAILURES && !self.failures.contains(&failure) {
            self.failures.push(failure);
        }
    }

    async fn admin(&mut self, account: AccountId) -> Result<&mut Admin> {
        admin_in(&mut self.admin, self.access, account).await
    }

    /// Applies the fixes whose stream or consumer has come to exist.
    pub async fn apply_fixes(&mut self) -> Result<()> {
        let has_news = std::mem::take(&mut self.has_news);
        for fix in self.fixes.iter_mut().filter(|it| has_news && it.state == FixState::Waiting) {
            let admin = admin_in(&mut self.admin, self.access, fix.account).await?;
            fix.apply(admin, &self.aliases, &mut self.known).await?;
        }
        Ok(())
    }

    /// A publish of the script as this server needs it. Tasks have no step.
    pub fn adapted(
        &mut self,
        account: AccountId,
        mut message: Message,
        step: Option<StepId>,
    ) -> Message {
        let answer = step.and_then(|step| self.plan.script.answers(step).next()).map(|(_, it)| it);
        let call = message
            .api()
            .and_then(|api| Some((api.operation, text(api.stream?), api.consumer.map(text))));
        match (call, &answer) {
            (Some((Operation::Pull, ..)), _) => {}
            (Some((operation, stream, consumer)), _) => {
                let recorded = message.json();
                let mut body = recorded.clone();
                self.aliases.translate_body(account, &stream, operation, &mut body);
                if let Some(config) = configuration(operation, &mut body) {
                    if self.plan.server.is_clustered()
                        || !matches!(answer, Some(Answer::Refused(_)))
                    {
                        fit_one_server(config);
                    }
                    let consumer =
                        matches!(operation, Operation::ConsumerCreate | Operation::ConsumerPause)
                            .then(|| {
                                consumer
                                    .or_else(|| created_name(answer.as_ref()?))
                                    .unwrap_or_default()
                            });
                    for fix in self.fixes.iter_mut().filter(|_| step.is_some()) {
                        fix.amend((account, &stream, consumer.as_deref()), operation, config);
                    }
                }
                if body != recorded {
                    message.body = body.to_string().into();
                }
            }
            (None, answer) => {
                if let Some(stream) = answer.as_ref().and_then(Answer::stream) {
                    self.aliases.translate_publish(account, stream, &mut message);
                }
            }
        }
        if !self.fixes.is_empty() && step.is_some_and(|step| self.cut_short.contains(&step)) {
            message.add_header(header::BATCH_COMMIT, "1");
        }
        self.aliases.translate_subject(&mut message);
        message
    }

    /// Learns what the server called a consumer, or where it stored a message, this time.
    pub fn compare(
        &mut self,
        account: AccountId,
        request: &Message,
        recorded: &Message,
        live: &Message,
    ) {
        match (Answer::of(request, recorded), Answer::of(request, live)) {
            (Answer::Stored(was), Answer::Stored(is)) if !was.duplicate && !is.duplicate => {
                self.aliases.stored(account, &was.stream, was.seq, is.seq);
            }
            (was, is) => {
                if let Some((was, is)) = created_name(&was).zip(created_name(&is)) {
                    self.aliases.name_consumer(&was, &is);
                }
            }
        }
    }
}

fn cut_short(plan: &Plan) -> AHashSet<StepId> {
    let (mut open, mut ends) = (AHashMap::new(), Vec::new());
    for (id, step) in plan.script.steps.iter().enumerate() {
        let Some(message) = step.published() else { continue };
        let Some(batch) = message.header(header::BATCH_ID) else { continue };
        let mut earlier = open.remove(&(step.lane, batch));
        ends.extend(earlier.take_if(|_| message.header(header::BATCH_SEQUENCE) == Some("1")));
        let is_refused = earlier.is_some_and(|(_, was)| was) || plan.script.refusal(id).is_some();
        if message.header(header::BATCH_COMMIT).is_none() {
            open.insert((step.lane, batch), (id, is_refused));
        }
    }
    let ends = ends.into_iter().chain(open.into_values());
    ends.filter_map(|(last, is_refused)| is_refused.then_some(last)).collect()
}

fn created_name(answer: &Answer) -> Option<String> {
    let Answer::Api(info) = answer else { return None };
    info.get("stream_name").and(info["name"].as_str()).map(String::from)
}

fn configuration(operation: Operation, body: &mut Value) -> Option<&mut Value> {
    match operation {
        Operation::StreamCreate | Operation::StreamUpdate | Operation::ConsumerPause => Some(body),
        Operation::ConsumerCreate => body.get_mut("config"),
        _ => None,
    }
}

fn fit_one_server(config: &mut Value) {
    let Some(config) = config.as_object_mut() else { return };
    if config.get("num_replicas").and_then(Value::as_u64) > Some(1) {
        config.insert("num_replicas".into(), 1.into());
    }
    config.remove("placement");
}
