//! When an incident is over.

use std::time::Duration;

use super::event::Report;
use super::incident::AFTERSHOCK;
use super::node::{Absence, Node};
use super::system::System;
use crate::time::Time;

/// A node's return moves leaders about, and the last failures are reported late.
const CALM: Duration = Duration::from_secs(6);
/// Where a lost node's return cannot be seen, this long without a failure ends the incident.
const CALM_UNSEEN: Duration = Duration::from_secs(10);
/// By now nobody wants a lost stream any more, and a node that left as planned was meant to stay away.
pub(super) const GIVEN_UP: Duration = Duration::from_mins(10);

impl System {
    /// The incident that is open, as it stands.
    pub fn report(&self) -> Option<Report> {
        let incident = self.incident.as_ref().filter(|it| it.is_announced())?;
        let away = self.nodes.iter().filter(|node| node.away.is_some());
        Some(Report {
            away: away.map(|node| node.server.clone()).collect(),
            failing: incident.failing().map(|(target, _)| target.clone()).collect(),
            ..incident.report.clone()
        })
    }

    /// Ends the incident if it is over. At the end of the input there is no waiting for calm.
    pub fn recovery(&mut self, now: Time, is_last: bool) -> Option<Report> {
        let incident = self.incident.as_ref()?;
        let ended = incident.changed.max(incident.last_failure());
        let calm = now - ended.max(incident.last_found);
        if self.suspicion(now).is_some() && !is_last {
            return None;
        }
        if !incident.is_announced() {
            self.incident.take_if(|_| now - ended > AFTERSHOCK);
            return None;
        }
        // What nobody tries again cannot be seen to work.
        let is_abandoned =
            |(target, at)| now - at > if incident.has_lost(target) { GIVEN_UP } else { AFTERSHOCK };
        let is_out_of_sight = |node: &Node| {
            let patience = match node.away.map(|away| away.how) {
                Some(Absence::Planned) if node.url.is_some() || node.was_announced => GIVEN_UP,
                _ if node.url.is_some() || node.was_announced => Duration::MAX,
                Some(Absence::Frozen) => CALM,
                _ => CALM_UNSEEN,
            };
            calm >= patience
                && node.connected == 0
                && self.nodes.iter().any(|it| it.away.is_none() && it.connected > 0)
        };
        let is_over = (is_last || calm >= CALM)
            && incident.failing().all(is_abandoned)
            && self.nodes.iter().all(|node| node.away.is_none() || is_out_of_sight(node));
        let report = Report { ended: Some(ended), ..self.report().filter(|_| is_over)? };
        // Whichever of them come back are new nodes.
        self.nodes.retain(|node| node.away.is_none() && !node.server.address.is_empty());
        self.reshaped = Time::MIN;
        (self.incident, self.previous) = (None, Some((report.incident, report.began, ended)));
        Some(report)
    }
}
