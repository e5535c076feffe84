//! Weighs a system's signs: announces the faults that they prove.

use std::time::Duration;

use super::event::{Change, Comeback, Fault, LossSign, QuorumSign, Server, ServerEvent};
use super::hangup::Hangup;
use super::incident::{AFTERSHOCK, Incident};
use super::link::{Pulse, Run};
use super::node::{AT_ONCE, Absence, Away, Node};
use super::system::{StreamLoss, System};
use crate::time::Time;
use crate::track::base::client::SystemId;

/// Time for the rest of the closes, and for the other nodes to react.
const LAST_CLOSE: Duration = Duration::from_millis(500);
/// A node that leaves in lame-duck mode hands over its streams in less than this.
const HANDOVER: Duration = Duration::from_secs(2);
/// A change of leader gives "no leader" for up to this long.
const LEADERLESS: Duration = Duration::from_secs(5);

pub struct Review<'a> {
    pub now: Time,
    pub id: SystemId,
    pub system: &'a mut System,
    pub last_incident: &'a mut u64,
    pub events: &'a mut Vec<ServerEvent>,
}

impl Review<'_> {
    pub fn faults(&mut self) {
        self.system.dispel(self.now);
        if let Some(since) = self.system.suspicion(self.now) {
            self.system.incident.get_or_insert_with(|| Incident::new(since));
        }
        for index in 0..self.system.nodes.len() {
            self.lame_duck(index);
            self.find_url(index);
            self.comeback(index);
            self.hangup(index);
            self.freeze(index);
        }
        self.unlisted_node();
        self.unnamed_node();
        self.quorum();
        self.lost_state();
    }

    fn announce(&mut self, at: Time, fault: Fault) {
        let incident = self.system.incident.get_or_insert_with(|| Incident::new(at));
        if !incident.is_announced() {
            *self.last_incident += 1;
            incident.report.incident = *self.last_incident;
        }
        incident.record(at, fault.clone());
        let (incident, change) = (incident.report.incident, Change::Fault(fault));
        self.events.push(ServerEvent { incident, at, change });
    }

    fn count_closes(&mut self, hangup: &Hangup) {
        if let Some(incident) = &mut self.system.incident {
            incident.report.effects.disconnected += hangup.count;
            hangup.clients.iter().for_each(|it| incident.affects(&it.client));
        }
    }

    fn lame_duck(&mut self, index: usize) -> Option<()> {
        let node = self.system.nodes.get_mut(index)?;
        let since = node.lame_duck.take()?;
        node.away = Some(Away { how: Absence::Planned, since });
        let fault = Fault::LameDuck(node.server.clone());
        self.announce(since, fault);
        Some(())
    }

    fn find_url(&mut self, index: usize) -> Option<()> {
        let System { nodes, advertised, reshaped, .. } = &mut *self.system;
        let node = nodes.get_mut(index)?;
        if node.away.is_none() && node.hangup.is_none() {
            (node.url, node.was_announced) = (None, false);
        } else if node.url.is_none() {
            node.was_announced |= node.went_at(*reshaped);
            let missing = advertised.missing().find(|url| node.answers_for(url, advertised))?;
            node.url = Some(missing.url.clone());
        }
        Some(())
    }

    fn comeback(&mut self, index: usize) -> Option<()> {
        let is_clustered = self.system.is_clustered();
        let System { nodes, advertised, regrown, .. } = &mut *self.system;
        let is_only_one =
            nodes.iter().filter(|it| it.away.is_some() || it.hangup.is_some()).count() == 1;
        let may_be_return =
            self.now - *regrown >= LAST_CLOSE && !nodes.iter().any(|it| it.went_at(*regrown));
        let node = nodes.get_mut(index)?;
        let since = node.away?.since;
        let is_announced =
            may_be_return && node.was_announced && node.connected == 0 && *regrown > since;
        // With two away, an announcement without a list does not say which is back, and no other need follow.
        node.was_announced &= is_only_one || !is_announced;
        let announced = (is_announced && is_only_one).then_some((Comeback::Announced, *regrown));
        let (how, at) = node.comeback(self.now, advertised).or(announced)?;
        let (away, server) = (node.away.take()?, node.server.clone());
        (node.url, node.new_run) = (None, None);
        // Those of a frozen server that was then killed have yet to be counted.
        let hangup = node.hangup.take();
        if let Some(hangup) = hangup.as_ref().filter(|_| away.how != Absence::Lost) {
            self.count_closes(hangup);
        }
        if let Some(hangup) = hangup.filter(|_| how == Comeback::NewRun && !is_clustered) {
            self.announce(at, Fault::Restarted { server: server.clone(), hangup, back: at });
        }
        self.came_back(at, server, how)
    }

    fn came_back(&mut self, at: Time, server: Server, how: Comeback) -> Option<()> {
        self.system.incident.as_mut()?.came_back(at, &server, how);
        if how == Comeback::NewRun {
            self.system.restarted = Some((server, at));
        }
        Some(())
    }

    fn hangup(&mut self, index: usize) -> Option<()> {
        let has_peers =
            self.system.nodes.iter().enumerate().any(|(i, it)| i != index && it.connected > 0);
        let node = self.system.nodes.get(index).filter(|node| !node.is_away(Absence::Lost))?;
        let is_underway = self.system.incident.as_ref().is_some_and(Incident::is_announced)
            && (self.system.is_clustered() || node.away.is_some());
        let Some(hangup) = node.hangup.clone() else {
            self.system.nodes.get_mut(index)?.new_run = None;
            return None;
        };
        let (server, since) = (node.server.clone(), hangup.first);
        let sign = self.loss_sign(node, &hangup, has_peers);
        let is_cluster_affected = has_peers && sign.is_some_and(|it| it != LossSign::Deserted);
        // What fails on the next run may be the next test's doing.
        let effects = self.system.incident.as_ref().map(|it| &it.report.effects);
        let failures = effects.filter(|it| it.in_doubt > 0).and_then(|it| it.period);
        let was_cut_short =
            failures.is_some_and(|(first, last)| first <= hangup.last && last + AT_ONCE >= since);
        if !(hangup.has_affected_a_client() || was_cut_short || is_cluster_affected || is_underway)
        {
            return None;
        }
        if let Some(back) = node.new_run {
            let node = self.system.nodes.get_mut(index)?;
            (node.hangup, node.new_run, node.away) = (None, None, None);
            self.announce(
                since,
                Fault::Restarted { server: server.clone(), hangup: hangup.clone(), back },
            );
            self.came_back(back, server, Comeback::NewRun);
        } else {
            let sign = sign.filter(|_| self.now - hangup.last >= LAST_CLOSE)?;
            self.system.nodes.get_mut(index)?.away = Some(Away { how: Absence::Lost, since });
            self.announce(
                since,
                Fault::Lost { server, hangup: Some(hangup.clone()), sign, has_peers },
            );
        }
        self.count_closes(&hangup);
        Some(())
    }

    /// Closes alone can be the work of a load balancer, or of a server that drops a few clients.
    fn loss_sign(&self, node: &Node, hangup: &Hangup, has_peers: bool) -> Option<LossSign> {
        let System { advertised, incident, .. } = &*self.system;
        if let Some(url) = node.url.as_ref().and_then(|url| advertised.get(url)) {
            return Some(LossSign::Unlisted(url.changed));
        }
        if hangup.refused.is_some() {
            return Some(LossSign::Refuses);
        }
        // The others would have dropped it by now.
        let is_still_listed = has_peers && advertised.get(&node.server.address).is_some();
        if node.connected > 0 || is_still_listed || !self.system.is_clustered() {
            return None;
        }
        let has_reacted = node.was_announced
            || incident
                .as_ref()
                .is_some_and(|it| it.is_announced() || it.has_failed_for(AT_ONCE, hangup.first));
        let is_deserted = has_peers && hangup.count > 1 && self.now - hangup.last >= HANDOVER;
        has_reacted
            .then_some(LossSign::ClusterReacted)
            .or(is_deserted.then_some(LossSign::Deserted))
    }

    fn freeze(&mut self, index: usize) -> Option<()> {
        let System { nodes, incident, .. } = &mut *self.system;
        if let Some(silence) = nodes
            .get(index)
            .filter(|it| it.is_away(Absence::Frozen))
            .and_then(|it| it.silence.as_ref())
        {
            let incident = incident.as_mut()?;
            incident.changed = incident.changed.max(silence.until);
        }
        let System { nodes, advertised, .. } = &*self.system;
        let is_gone = |node: &Node| node.away.is_some() || node.hangup.is_some();
        let may_lack_quorum = advertised.missing().next().is_some() || nodes.iter().any(is_gone);
        let node = nodes.get(index).filter(|node| !is_gone(node))?;
        let silence = node.silence.clone()?;
        if silence.shows_freeze(self.system.is_clustered(), may_lack_quorum) {
            let (server, since) = (node.server.clone(), silence.since());
            self.system.nodes.get_mut(index)?.away = Some(Away { how: Absence::Frozen, since });
            self.announce(since, Fault::Frozen { server, silence });
        }
        Some(())
    }

    /// A node without clients shows only by leaving `connect_urls`, as it also does when it is retired.
    fn unlisted_node(&mut self) -> Option<()> {
        let System { nodes, advertised, incident, .. } = &*self.system;
        let has_no_clients =
            |node: &Node| node.connected == 0 && node.away.is_none() && node.hangup.is_none();
        let missing = advertised.missing().find(|url| {
            let is_its = |node: &&Node| {
                node.url.as_ref() == Some(&url.url) || node.answers_for(url, advertised)
            };
            nodes.iter().filter(is_its).all(has_no_clients)
                && incident.as_ref().is_some_and(|it| it.has_failed_for(HANDOVER, url.changed))
        })?;
        let (address, since) = (missing.url.clone(), missing.changed);
        let node = match self.system.nodes.iter().position(|node| node.server.address == address) {
            Some(index) => self.system.nodes.get_mut(index)?,
            None => {
                let server = Server { address: address.clone(), info: Default::default() };
                self.system.add_node(Node::new(server, Pulse::new(self.id, Run::First)))?
            }
        };
        (node.away, node.url) = (Some(Away { how: Absence::Lost, since }), Some(address));
        let (server, sign) = (node.server.clone(), LossSign::Unlisted(since));
        self.announce(since, Fault::Lost { server, hangup: None, sign, has_peers: true });
        Some(())
    }

    /// With no list to compare, the cluster's announcement and the failures right after it are all there is.
    fn unnamed_node(&mut self) -> Option<()> {
        let System { nodes, incident, reshaped: since, .. } = &*self.system;
        let (incident, since) = (incident.as_ref().filter(|it| !it.is_announced())?, *since);
        let (first, _) = incident.report.effects.period?;
        if nodes.iter().any(|node| node.hangup.is_some())
            || !(since..since + LEADERLESS).contains(&(first + LAST_CLOSE))
            || !incident.has_failed_for(HANDOVER, since)
        {
            return None;
        }
        let server = Server::default();
        let node =
            self.system.add_node(Node::new(server.clone(), Pulse::new(self.id, Run::First)))?;
        (node.away, node.was_announced) = (Some(Away { how: Absence::Lost, since }), true);
        self.announce(
            since,
            Fault::Lost { server, hangup: None, sign: LossSign::ClusterReacted, has_peers: true },
        );
        Some(())
    }

    fn quorum(&mut self) -> Option<()> {
        let System { nodes, advertised, incident, .. } = &*self.system;
        let incident = incident.as_ref().filter(|it| !it.has_lost_quorum)?;
        let (away, all) = match advertised.census() {
            (_, 0) => (nodes.iter().filter(|node| node.away.is_some()).count(), nodes.len().max(3)),
            census => census,
        };
        let has_minority = 2 * away >= all
            && incident.last_stored - incident.changed < AT_ONCE
            && incident
                .failing()
                .any(|(it, at)| it.stream().is_some() && at - incident.changed >= LEADERLESS);
        let (at, sign) =
            match incident.no_leader.filter(|(first, last)| *last - *first > LEADERLESS) {
                _ if has_minority && incident.is_announced() => {
                    (incident.changed, QuorumSign::Minority(away, all))
                }
                Some((first, last)) => (first, QuorumSign::NoLeader(first, last)),
                None => return None,
            };
        self.announce(at, Fault::NoQuorum(sign));
        Some(())
    }

    fn lost_state(&mut self) -> Option<()> {
        let now = self.now;
        self.system.losses.retain(|loss| now - loss.at < AFTERSHOCK);
        let (server, _) = self.system.restarted.clone()?;
        for StreamLoss { at, stream, sequences } in std::mem::take(&mut self.system.losses) {
            if self.system.incident.get_or_insert_with(|| Incident::new(at)).lose_stream(&stream) {
                self.announce(at, Fault::StateLost { server: server.clone(), stream, sequences });
            }
        }
        Some(())
    }
}
