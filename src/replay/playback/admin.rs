//! A connection of the replay's own, which the analyzer is not shown.

use std::time::Duration;

use ahash::AHashMap;
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::timeout;

use super::clock::wall_clock;
use super::link::{Arrival, Link, Pongs};
use super::login::Access;
use crate::replay::script::{Answer, Message, Op, Refusal};
use crate::replay::setup::AccountId;
use crate::wire::handshake::Info;

const PATIENCE: Duration = Duration::from_secs(20);

pub struct Admin {
    link: Link,
    arrivals: UnboundedReceiver<Arrival>,
    pub info: Info,
    /// No other connection has it.
    inbox: String,
    /// Numbers its requests and subscriptions.
    serial: u64,
}

impl Admin {
    pub async fn open(access: &Access, account: AccountId) -> Result<Self> {
        let (sender, arrivals) = mpsc::unbounded_channel();
        let link = Link::open(access.nats, 0, Pongs::ByLink, sender).await;
        let link = link.with_context(|| format!("cannot connect to {}", access.nats))?;
        let inbox = format!("_INBOX.natsleuth-{}", wall_clock().unix_nanos());
        let mut this = Self { link, arrivals, inbox, info: Info::default(), serial: 0 };
        let greeting = |op| if let Op::Info(json) = op { Some(json) } else { None };
        let greeting = this.wait_for(greeting).await.context("the server sent no INFO")?;
        if serde_json::from_slice::<Value>(&greeting).is_ok_and(|it| it["tls_required"] == true) {
            bail!("the server requires TLS, which a replay does not speak");
        }
        this.info = Info::parse(&greeting).unwrap_or_default();
        this.link.send(access.connect(account, &json!({"name": "natsleuth", "echo": false})));
        this.link.send(Op::Sub {
            subject: format!("{}.*", this.inbox),
            queue: None,
            sid: "0".into(),
        });
        this.flush().await?;
        Ok(this)
    }

    /// Sends them all at once, and returns their answers in the same order.
    pub async fn request_all(&mut self, mut requests: Vec<Message>) -> Result<Vec<Answer>> {
        for request in &mut requests {
            self.serial += 1;
            request.reply = Some(format!("{}.{}", self.inbox, self.serial));
            self.link.send(Op::Pub(request.clone()));
        }
        let (mut replies, mut answers) = (AHashMap::new(), Vec::new());
        for request in &requests {
            while !replies.contains_key(&request.reply) {
                let reply =
                    self.wait_for(|op| if let Op::Msg(reply) = op { Some(reply) } else { None });
                let reply =
                    reply.await.with_context(|| format!("no reply to {:?}", request.subject))?;
                replies.entry(Some(reply.subject.clone())).or_insert(reply);
            }
            answers.push(Answer::of(request, &replies[&request.reply]));
        }
        Ok(answers)
    }

    /// The outer error is a broken connection.
    pub async fn call(&mut self, request: Message) -> Result<Result<Value, Refusal>> {
        Ok(match self.request_all(vec![request]).await?.pop() {
            Some(Answer::Refused(refusal)) => Err(refusal),
            Some(Answer::Api(reply)) => Ok(reply),
            _ => Ok(Value::Null),
        })
    }

    pub async fn publish(&mut self, message: Message) -> Result<()> {
        self.link.send(Op::Pub(message));
        self.flush().await
    }

    /// Takes the next message on `subject`, and does nothing with it.
    pub async fn listen(&mut self, subject: String) -> Result<()> {
        self.serial += 1;
        let sid = self.serial.to_string();
        self.link.send(Op::Sub { subject, queue: None, sid: sid.clone() });
        self.link.send(Op::Unsub { sid, max: Some(1) });
        self.flush().await
    }

    async fn flush(&mut self) -> Result<()> {
        self.link.send(Op::Ping);
        self.wait_for(|op| (op == Op::Pong).then_some(())).await
    }

    async fn wait_for<T>(&mut self, wanted: impl Fn(Op) -> Option<T>) -> Result<T> {
        let mut last_error = None;
        let search = async {
            while let Some(Arrival { what: Ok(op), .. }) = self.arrivals.recv().await {
                if let Op::Err(error) = op {
                    last_error = Some(error);
                } else if let Some(found) = wanted(op) {
                    return Some(found);
                }
            }
            None
        };
        match (timeout(PATIENCE, search).await, last_error) {
            (Ok(Some(found)), _) => Ok(found),
            (_, Some(error)) => bail!("the server said {error:?}"),
            (Ok(None), None) => bail!("the server closed the connection"),
            (Err(_), None) => bail!("the server did not answer within {} s", PATIENCE.as_secs()),
        }
    }
}
