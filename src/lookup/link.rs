//! One side connection: its state, what it overhears, and the calls made on it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_nats::{ClientError, Event, RequestErrorKind, ServerError};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc, watch};
use tokio::time::timeout;
use tracing::{info, warn};

use super::advisory::Advisory;
use super::cache::Cache;
use super::call::{ADVISORIES, Allowed, Api, Call, ReadOnly};
use super::choice::Candidate;
use super::reply::Reply;
use super::target::Target;
use crate::analyzer::Client;
use crate::time::Time;
use crate::track::base::lookup::{Overheard, Survey};
use crate::wire::handshake::Info;

/// For a call and all its pages. The analyzer waits a little longer.
const PATIENCE: Duration = Duration::from_secs(1);

type Clock<'a> = &'a (dyn Fn() -> Time + Sync);

pub struct Link<'a> {
    /// The server's address, without credentials.
    label: String,
    /// Unique, so that it can tell its own advisories from those of other proxies.
    name: String,
    now: Clock<'a>,
    connection: OnceLock<ReadOnly>,
    state: Mutex<State>,
    /// Whether the first attempt to connect is over.
    has_started: watch::Sender<bool>,
    /// The text of each permissions violation.
    denials: broadcast::Sender<String>,
}

#[derive(Default)]
struct State {
    candidate: Candidate,
    server: Info,
    connected: Time,
    listening_since: Option<Time>,
    overheard: Vec<Overheard>,
    cache: Cache,
}

impl<'a> Link<'a> {
    pub fn new(target: &Target, now: Clock<'a>) -> Self {
        let label = target.to_string();
        let outage = Some(format!("the lookup is still connecting to {label}"));
        let unique = ahash::RandomState::new().hash_one(now()) as u32;
        Self {
            state: Mutex::new(State {
                candidate: Candidate { outage, ..target.candidate() },
                ..State::default()
            }),
            name: format!("natsleuth-lookup-{unique:08x}"),
            label,
            now,
            connection: OnceLock::new(),
            has_started: watch::Sender::new(false),
            denials: broadcast::Sender::new(64),
        }
    }

    /// Keeps the connection up, and listens to it.
    pub async fn run(&self, target: &Target) {
        let (sender, mut events) = mpsc::channel(64);
        let connection = match target.connect(&self.name, sender).await {
            Ok(client) => self.connection.get_or_init(|| ReadOnly::new(client)),
            Err(error) => return self.went_down(&error.to_string()),
        };
        let Some(mut advisories) = connection.advisories().await else { return };
        let (greet, mut greetings) = mpsc::channel(1);
        let listening = async {
            loop {
                tokio::select! {
                    biased;
                    Some(event) = events.recv() => if self.handle(event) {
                        let _ = greet.try_send(());
                    },
                    Some(message) = advisories.next() => self.overhear(&message.payload),
                    else => break,
                }
            }
        };
        let greeting = async {
            while greetings.recv().await.is_some() {
                self.greet(connection).await;
            }
        };
        tokio::join!(listening, greeting);
    }

    pub async fn started(&self) {
        let _ = self.has_started.subscribe().wait_for(|has_started| *has_started).await;
    }

    /// A client that logged in as the lookup did, and was told its account, tells the lookup's.
    pub fn candidate_for(&self, client: &Client) -> Candidate {
        let candidate = &mut self.state.lock().candidate;
        if candidate.account.is_none() && candidate.logs_in_like(client) {
            candidate.account = client.account.as_ref().map(Into::into);
        }
        candidate.clone()
    }

    /// What is known without asking. Advisories stay within their domain.
    pub fn overview(&self, api: &Api) -> Survey {
        let state = self.state.lock();
        let (server, account) = (state.server.clone(), state.candidate.account.clone());
        let mut survey = Survey { asked: (self.now)(), server, account, ..Survey::default() };
        if *api == Api::Own {
            survey.listening_since = state.listening_since;
            survey.overheard.clone_from(&state.overheard);
        }
        survey
    }

    /// An error is a clause for the diagnosis.
    pub async fn ask(&self, api: &Api, call: Call) -> Result<Arc<Reply>, String> {
        let subject = call.subject(api).ok_or("its name is not one that can be looked up")?;
        let connection = self.connection.get().ok_or("the lookup is not connected")?;
        let slot = {
            let mut state = self.state.lock();
            let is_watched = *api == Api::Own && state.listening_since.is_some();
            state.cache.slot((self.now)(), (api.clone(), call), is_watched)
        };
        let slot = slot.ok_or("the lookup is at its rate limit")?;
        slot.get_or_init(|| self.fetch(connection, &subject)).await.clone()
    }

    async fn fetch(&self, connection: &ReadOnly, subject: &Allowed) -> Result<Arc<Reply>, String> {
        let mut reply = Reply::new((self.now)());
        let pages = async {
            let mut next = Some(0);
            while let Some(offset) = next {
                next = reply.add_page(&self.page(connection, subject, offset).await?);
            }
            Ok::<_, String>(())
        };
        let late = |_| format!("the lookup got no answer to {} within 1 s", subject.as_str());
        timeout(PATIENCE, pages).await.map_err(late)??;
        Ok(Arc::new(reply))
    }

    /// The server denies with an `-ERR` and no reply, so that is watched for too.
    async fn page(
        &self,
        connection: &ReadOnly,
        subject: &Allowed,
        offset: usize,
    ) -> Result<bytes::Bytes, String> {
        let (inbox, mut denials) = (connection.new_inbox(), self.denials.subscribe());
        let name = subject.as_str();
        let denied = async {
            loop {
                let text = denials.recv().await.unwrap_or_default();
                if text.contains(&format!("\"{name}\"")) {
                    return format!("the lookup may not publish to {name}");
                } else if text.contains(&inbox) {
                    return "the lookup may not subscribe to its inbox".to_owned();
                }
            }
        };
        tokio::select! {
            reason = denied => Err(reason),
            reply = connection.request(subject, &inbox, offset) => reply.map_err(|error| match error.kind() {
                RequestErrorKind::NoResponders => format!("no JetStream answers the lookup at {name}"),
                _ => format!("the lookup's request to {name} failed"),
            }),
        }
    }

    /// Returns whether the connection has just come up.
    fn handle(&self, event: Event) -> bool {
        match event {
            Event::Connected => {
                self.came_up();
                return true;
            }
            Event::Disconnected | Event::Closed => self.went_down("the connection was lost"),
            Event::ClientError(ClientError::Other(reason)) => self.went_down(&reason),
            Event::ServerError(ServerError::Other(text)) if text.contains(ADVISORIES) => {
                self.state.lock().listening_since = None;
                warn!(
                    "lookup: may not subscribe to {ADVISORIES}, so MQTT causes will be less certain"
                );
            }
            Event::ServerError(ServerError::Other(text)) => drop(self.denials.send(text)),
            Event::SlowConsumer(_) => {
                let mut state = self.state.lock();
                state.cache.forget(|_| true);
                state.listening_since = state.listening_since.map(|_| (self.now)());
            }
            _ => {}
        }
        false
    }

    fn came_up(&self) {
        let mut state = self.state.lock();
        state.candidate.outage = None;
        // A reload that moves a user to another account ends its connection.
        state.candidate.account = Candidate::account_in(&state.candidate.login);
        state.cache.forget(|_| true);
        (state.connected, state.listening_since) = ((self.now)(), None);
    }

    /// The client library announces a connection before it publishes the server's INFO.
    fn read_server_info(&self, connection: &ReadOnly) {
        if let Some(server) = connection.server() {
            let mut state = self.state.lock();
            state.candidate.domain = server.domain.map(Into::into);
            (state.server.version, state.server.cluster) = (Some(server.version), server.cluster);
        }
    }

    fn went_down(&self, reason: &str) {
        let outage = Some(format!("the lookup is not connected to {} ({reason})", self.label));
        if std::mem::replace(&mut self.state.lock().candidate.outage, outage.clone()) != outage {
            warn!("lookup: not connected to {} ({reason}); it will keep trying", self.label);
        }
        self.has_started.send_replace(true);
    }

    /// Makes one call for the sake of its advisory, which names the account and shows that
    /// advisories arrive. The answer is not kept: it predates whatever will be asked about.
    async fn greet(&self, connection: &ReadOnly) {
        if let Some(subject) = Call::AccountInfo.subject(&Api::Own)
            && let Err(reason) = self.fetch(connection, &subject).await
        {
            warn!("lookup: {reason}");
        }
        self.read_server_info(connection);
        info!("lookup: connected to {}", self.label);
        self.has_started.send_replace(true);
    }

    fn overhear(&self, json: &[u8]) {
        let Ok(advisory) = serde_json::from_slice::<Advisory>(json) else { return };
        let state = &mut *self.state.lock();
        if advisory.client.name.as_deref() == Some(&self.name) {
            state.listening_since.get_or_insert(state.connected);
            // A JetStream beyond a leaf node knows the account by another name.
            let server = self.connection.get().and_then(ReadOnly::server);
            if state.candidate.account.is_none() && server.is_some_and(|server| server.jetstream) {
                state.candidate.account.clone_from(&advisory.client.account);
            }
        }
        if let Some(change) = advisory.change() {
            if change.error.is_none() {
                state.cache.forget(|call| change.outdates(call));
            }
            state.overheard.retain(|earlier| !change.supersedes(earlier));
            state.overheard.extend(change.mqtt_failure((self.now)()));
        }
    }
}
