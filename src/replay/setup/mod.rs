//! Works out what a capture's traffic presupposes: the server's settings, streams, consumers,
//! stored messages, older subscriptions, and clients that were out of sight.

mod asset;
mod assets;
mod calls;
mod chore;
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
mod writes;

use std::collections::BTreeSet;

use self::chore::Agenda;
pub use self::chore::{AccountId, BEFOREHAND, Chore, Task, api_request};
pub use self::clients::Role;
pub use self::server::ServerSettings;
use self::subscriptions::Subscriptions;
use self::survey::Survey;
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
    pub chores: Vec<Chore>,

    pub assumptions: Vec<String>,
}

impl Plan {
    pub fn new(script: Script, known: &SuppliedConfigs, is_one_account: bool) -> Self {
        let mut agenda = Agenda::default();
        let (mut roles, accounts) = clients::cast(&script, is_one_account);
        let server = ServerSettings::of(&script, accounts);
        server.explain(&mut agenda);

        let subscriptions = Subscriptions::of(&script);
        let mut survey = Survey::of(&script, &roles);
        jetstream::rebuild(&mut survey, &script, &subscriptions, known, &mut agenda);
        let assets = survey.assets;
        subscriptions.restore(&assets, script.start(), &mut roles, &mut agenda);
        outsiders::stand_in(&script, &roles, &assets, &mut agenda);

        let Agenda { mut chores, assumptions } = agenda;
        chores.sort_by_key(|chore| chore.at);

        Self { script, server, roles, chores, assumptions }
    }

    /// The names of all streams that playing it may create.
    pub fn streams(&self) -> BTreeSet<String> {
        let calls = self.chores.iter().filter_map(|chore| match &chore.task {
            Task::Call(request) => Some(request),
            _ => None,
        });
        let requests = calls
            .chain(self.script.steps.iter().filter_map(Step::published))
            .filter_map(Message::api);
        let creates = requests.filter(|api| {
            matches!(api.operation, Operation::StreamCreate | Operation::StreamRestore)
        });
        creates.filter_map(|api| api.stream.map(text)).collect()
    }
}
