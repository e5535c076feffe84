//! Applies actions: through the JetStream API, and to the capture's own requests, which would
//! otherwise undo them or be refused for differing.

use anyhow::Result;
use serde_json::{Value, json};

use super::admin::Admin;
use super::aliases::Aliases;
use crate::analyzer::SuppliedConfigs;
use crate::replay::setup::{AccountId, api_request};
use crate::rules::action::{Action, ActionKind};

use crate::wire::jetstream::api::Operation;

#[derive(Clone)]
pub struct Fix {
    pub account: AccountId,
    pub action: Action,
    pub state: FixState,
}

#[derive(Clone, PartialEq, Eq)]
pub enum FixState {
    /// Its stream or consumer has not existed yet.
    Waiting,
    Applied,
    Refused(String),
}

impl Fix {
    /// Amends a client's request about this account, stream and consumer, if it is the action's.
    pub fn amend(
        &mut self,
        object: (AccountId, &str, Option<&str>),
        call: Operation,
        config: &mut Value,
    ) {
        if object != (self.account, &*self.action.stream, self.action.consumer.as_deref()) {
            return;
        }
        match (self.action.kind, config.as_object_mut()) {
            (ActionKind::ResumeConsumer, Some(config)) => drop(config.remove("pause_until")),
            _ if call == Operation::ConsumerPause => return,
            _ => self.lay_over(config),
        }
        if self.state == FixState::Waiting {
            self.state = FixState::Applied;
        }
    }

    fn lay_over(&self, config: &mut Value) {
        let Some(config) = config.as_object_mut() else { return };
        for (field, value) in &self.action.set {
            match value {
                Value::Null => config.remove(field),
                value => config.insert(field.clone(), value.clone()),
            };
        }
    }

    /// Does what an operator would. What `known` says of the stream or consumer is kept true.
    pub async fn apply(
        &mut self,
        admin: &mut Admin,
        aliases: &Aliases,
        known: &mut SuppliedConfigs,
    ) -> Result<()> {
        let stream = &*self.action.stream;
        let consumer = self.action.consumer.as_deref();
        let names =
            Vec::from_iter([stream].into_iter().chain(consumer.map(|it| aliases.live_name(it))));
        let read = if consumer.is_some() { Operation::ConsumerInfo } else { Operation::StreamInfo };
        let Ok(info) = admin.call(api_request(read, &names, &Value::Null)).await? else {
            return Ok(());
        };
        let mut config = info["config"].clone();
        self.lay_over(&mut config);
        let (operation, body) = match self.action.kind {
            ActionKind::UpdateStream => (Operation::StreamUpdate, config),
            ActionKind::UpdateConsumer => {
                (Operation::ConsumerCreate, json!({"stream_name": stream, "config": config}))
            }
            ActionKind::ResumeConsumer => (Operation::ConsumerPause, json!({})),
            _ => {
                self.state = FixState::Refused("it is not a safe action".into());
                return Ok(());
            }
        };
        self.state = match admin.call(api_request(operation, &names, &body)).await? {
            Ok(info) => {
                update_known(known, stream, consumer, &info.to_string());
                FixState::Applied
            }
            Err(refusal) => FixState::Refused(format!("the server refused it with {refusal}")),
        };
        Ok(())
    }
}

fn update_known(known: &mut SuppliedConfigs, stream: &str, consumer: Option<&str>, info: &str) {
    match consumer {
        Some(consumer) if known.consumer(stream, consumer).is_some() => {
            serde_json::from_str(info).into_iter().for_each(|info| known.add_consumer(None, info));
        }
        None if known.stream(stream).is_some() => {
            serde_json::from_str(info).into_iter().for_each(|info| known.add_stream(None, info));
        }
        _ => {}
    }
}
