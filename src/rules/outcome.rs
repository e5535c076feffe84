//! Judges an error by its outcome: one that the client gets over by itself, in the time that its
//! library takes for that, harmed nobody and is at most a notice.

use super::context::Context;
use super::finding::{Detail, Finding, Severity};
use crate::time::{Time, millis, spoken};
use crate::track::base::client::{Client, ConnectionId};
use crate::track::requests::recovery::Goal;

/// A client has reached the goal that an error kept it from.
#[derive(Clone, Copy)]
pub struct Recovery {
    failed: Time,
    pub at: Time,
}

impl Context<'_> {
    /// Whether the client has reached the goal since the event.
    pub fn recovery(&self, client: ConnectionId, goal: Goal) -> Option<Recovery> {
        let at = self.account.recoveries.after(self.at, client, goal)?;
        Some(Recovery { failed: self.at, at })
    }

    /// Decides once the client has had its time to reach the goal.
    pub fn await_outcome(
        &mut self,
        client: &Client,
        goal: Goal,
        then: impl FnOnce(&mut Context<'_>, Option<Recovery>) + Send + 'static,
    ) {
        let client = client.connection;
        self.after(self.at + goal.patience - self.now, move |cx| {
            let recovery = cx.recovery(client, goal);
            then(cx, recovery);
        });
    }

    /// Reports the finding as it stands, or as a notice if the client goes on to reach the goal.
    pub fn report_by_outcome(&mut self, client: &Client, goal: Goal, finding: Finding) {
        self.await_outcome(client, goal, |cx, recovery| {
            cx.report(finding.and(excused_by(recovery)))
        });
    }
}

/// Makes a notice of a finding that the client recovered from.
pub fn excused_by(recovery: Option<Recovery>) -> impl Detail {
    move |mut finding| {
        let Some(Recovery { failed, at }) = recovery else { return finding };
        finding.severity = Severity::Info;
        finding.summary += &format!("; the client recovered within {}", spoken(at - failed));
        // They would send the reader to repair what is working.
        finding.fixes.clear();
        finding.actions.clear();
        finding
            .fact("recovered_ms", millis(at - failed))
            .seen(at, "the client tried again or another way, and succeeded")
    }
}
