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
        // What is lost does not come back by being left alone.
        let is_abandoned = |at| now - at > AFTERSHOCK && incident.lost_streams.is_empty();
        let is_out_of_sight = |node: &Node| {
            self.is_clustered()
                && node.url.is_none()
                && !node.was_announced
                && node.connected == 0
                && calm >= if node.is_away(Absence::Frozen) { CALM } else { CALM_UNSEEN }
                && self.nodes.iter().any(|it| it.away.is_none() && it.connected > 0)
        };
        let is_over = (is_last || calm >= CALM)
            && incident.failing().all(|(_, at)| is_abandoned(at))
            && self.nodes.iter().all(|node| node.away.is_none() || is_out_of_sight(node));
        let report = Report { ended: Some(ended), ..self.report().filter(|_| is_over)? };
        // Whichever of them come back are new nodes.
        self.nodes.retain(|node| node.away.is_none() && !node.server.address.is_empty());
        self.reshaped = Time::MIN;
        (self.incident, self.previous) = (None, Some((report.incident, report.began, ended)));
        Some(report)
    }
}
