//! What a rule may look at, and the three things it may do: report, wait, or ask.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};

use super::finding::Finding;
use crate::time::Time;
use crate::track::account::placement::Premises;
use crate::track::account::state::Account;
use crate::track::base::client::AccountNames;
use crate::track::base::client::Client;
use crate::track::base::ids::Realm;
use crate::track::base::lookup::{Lookup, Question};
pub use crate::track::base::thresholds::SETTLING;
use crate::track::base::thresholds::Thresholds;
use crate::track::requests::imports::Imports;
use crate::track::resources::Resources;
use crate::track::servers::store::Servers;

/// How long a client is given to create what it did not find. Libraries take one round trip.
pub const FOLLOW_UP: Duration = Duration::from_millis(1500);

pub struct Context<'a> {
    /// When the event happened. Findings carry this time, however long the rule waited.
    pub at: Time,
    pub now: Time,
    pub premises: Premises,
    /// The account as it is now, which after a wait is later than `at`.
    pub account: &'a Account,
    pub thresholds: Guard<Arc<Thresholds>>,
    pub account_names: &'a ArcSwap<AccountNames>,
    pub imports: &'a Imports,
    pub servers: &'a Servers,
    decisions: Vec<Decision>,
}

pub type Continuation = Box<dyn FnOnce(&mut Context<'_>, &Lookup) + Send>;

pub enum Decision {
    Report(Finding),
    /// Unless the rule has reported the same key before.
    ReportOnce {
        key: String,
        finding: Finding,
    },
    Wait {
        at_least: Duration,
        pending_lookup: Option<PendingLookup>,
        then: Continuation,
    },
}

/// What a waiting rule wants looked up, and for which client and JetStream.
pub struct PendingLookup {
    pub client: Arc<Client>,
    pub realm: Realm,
    pub questions: Vec<Question>,
}

impl<'a> Context<'a> {
    pub fn new(
        at: Time,
        now: Time,
        account: &'a Account,
        resources: &'a Resources,
        premises: Premises,
    ) -> Self {
        Self {
            at,
            now,
            premises,
            account,
            thresholds: resources.thresholds.load(),
            account_names: &resources.account_names,
            imports: &resources.imports,
            servers: &resources.servers,
            decisions: Vec::new(),
        }
    }

    pub fn into_decisions(self) -> Vec<Decision> {
        self.decisions
    }

    pub fn map_decisions(&mut self, change: impl FnMut(Decision) -> Decision) {
        self.decisions = self.decisions.drain(..).map(change).collect();
    }

    pub fn report(&mut self, finding: Finding) {
        self.decisions.push(Decision::Report(finding));
    }

    /// Reports a standing condition, which is said once however often it is seen.
    pub fn report_once(&mut self, key: impl Into<String>, finding: Finding) {
        self.decisions.push(Decision::ReportOnce { key: key.into(), finding });
    }

    /// Decides later, or at the end of the input if that comes first.
    pub fn after(&mut self, delay: Duration, then: impl FnOnce(&mut Context<'_>) + Send + 'static) {
        self.decisions.push(Decision::Wait {
            at_least: delay,
            pending_lookup: None,
            then: Box::new(|cx, _| then(cx)),
        });
    }

    /// Decides once the lookup has answered or failed, and no sooner than [`SETTLING`].
    /// By then the configurations in its answers are in the account.
    pub fn look_up(
        &mut self,
        client: &Arc<Client>,
        realm: &Realm,
        questions: Vec<Question>,
        then: impl FnOnce(&mut Context<'_>, &Lookup) + Send + 'static,
    ) {
        let pending_lookup =
            PendingLookup { client: Arc::clone(client), realm: realm.clone(), questions };
        self.decisions.push(Decision::Wait {
            at_least: SETTLING,
            pending_lookup: Some(pending_lookup),
            then: Box::new(then),
        });
    }
}
