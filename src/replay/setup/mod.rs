//! Works out what a capture's traffic presupposes: the server's settings, streams, consumers,
//! stored messages, older subscriptions, and clients that were out of sight.

mod asset;
mod assets;
mod calls;
mod clients;
mod conflicts;
mod consumer;
mod contents;
mod jetstream;
mod outsiders;
mod server;
mod stream;
mod subjects;
mod subscriptions;
mod survey;
mod task;
mod writes;

use std::collections::BTreeSet;

pub use self::clients::Role;
pub use self::server::ServerSettings;
use self::subscriptions::Subscriptions;
use self::survey::Survey;
use self::task::SetUp;
pub use self::task::{AccountId, BEFOREHAND, Task, TimedTask, api_request};
use super::script::{Message, Script, Step, text};
use crate::analyzer::SuppliedConfigs;
use crate::wire::jetstream::api::Operation;

/// A script, and all that it takes to play it.
pub struct Plan {
    pub script: Script,
    pub server: ServerSettings,
    /// One for each of the script's connections.
    pub roles: Vec<Role>,
    /// In order of time.
    pub tasks: Vec<TimedTask>,
    pub assumptions: Vec<String>,
}

impl Plan {
    pub fn new(script: Script, known: &SuppliedConfigs, is_one_account: bool) -> Self {
        let mut set_up = SetUp::default();
        let (mut roles, accounts) = clients::roles(&script, is_one_account);
        let server = ServerSettings::of(&script, accounts);
        server.explain(&mut set_up);

        let subscriptions = Subscriptions::of(&script);
        let mut survey = Survey::of(&script, &roles);
        jetstream::rebuild(&mut survey, &script, &subscriptions, known, &mut set_up);
        let assets = survey.assets;
        subscriptions.restore(&assets, script.start(), &mut roles, &mut set_up);
        outsiders::stand_in(&script, &roles, &assets, &mut set_up);

        let SetUp { mut tasks, assumptions } = set_up;
        tasks.sort_by_key(|task| task.at);

        Self { script, server, roles, tasks, assumptions }
    }

    /// All that the set-up and the clients publish.
    pub fn requests(&self) -> impl Iterator<Item = &Message> {
        let calls = self.tasks.iter().filter_map(|task| match &task.task {
            Task::Call(message) | Task::Publish(message) | Task::Store { message, .. } => {
                Some(message)
            }
            Task::Listen(_) => None,
        });
        calls.chain(self.script.steps.iter().filter_map(Step::published))
    }

    /// The names of all streams that playing it may create.
    pub fn streams(&self) -> BTreeSet<String> {
        let creates = self.requests().filter_map(Message::api).filter(|api| {
            matches!(api.operation, Operation::StreamCreate | Operation::StreamRestore)
        });
        creates.filter_map(|api| api.stream.map(text)).collect()
    }
}
