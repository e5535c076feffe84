//! One server or one cluster: takes the signs that its connections report.

use std::sync::Arc;
use std::time::Duration;

use super::advertised::Advertised;
use super::event::{Report, Server};
use super::hangup::Dismissed;
use super::incident::{AFTERSHOCK, Incident, LEAD, Situation};
use super::link::{Pulse, Run};
use super::node::{AT_ONCE, Absence, Node};
use super::symptom::{Blame, Harm, Symptom};
use crate::memory::Lease;
use crate::time::Time;
use crate::track::base::client::{Client, SystemId};
use crate::wire::handshake::Info;
use crate::wire::subject::Name;

const MOST_NODES: usize = 64;
const MOST_LOSSES: usize = 64;
/// A suspicion that is still open after this long no longer holds a finding up.
const LONGEST_DOUBT: Duration = Duration::from_secs(6);

pub struct System {
    pub nodes: Vec<Node>,
    pub advertised: Advertised,
    pub incident: Option<Incident>,
    /// The number of the incident before, and from when to when it was open.
    pub previous: Option<(u64, Time, Time)>,
    /// The open incidents of systems that have proved to be this one. They end when its own does.
    pub absorbed: Vec<Report>,
    /// When the cluster last announced a change that its list of nodes did not show, for it has
    /// none or the one before was not seen; and the last change that may have been a node's return.
    pub reshaped: Time,
    pub regrown: Time,
    /// The server that has restarted under its clients, and when it was back.
    pub restarted: Option<(Server, Time)>,
    /// They count only if the restart proves to be an incident.
    pub losses: Vec<StreamLoss>,
    pub last_sign: Time,
    pub lease: Lease,
}

pub struct StreamLoss {
    pub at: Time,
    pub stream: Name,
    pub sequences: Option<(u64, u64)>,
}

impl System {
    pub fn new(lease: Lease) -> Self {
        Self {
            nodes: Vec::new(),
            advertised: Advertised::default(),
            incident: None,
            previous: None,
            absorbed: Vec::new(),
            reshaped: Time::MIN,
            regrown: Time::MIN,
            restarted: None,
            losses: Vec::new(),
            last_sign: Time::MIN,
            lease,
        }
    }

    pub fn absorb(mut self, other: Self) -> Self {
        match self.incident.as_ref().is_some_and(Incident::is_announced) {
            true => self.absorbed.extend(other.report()),
            false => self.incident = other.incident.or(self.incident.take()),
        }
        self.absorbed.extend(other.absorbed);
        self.absorbed.truncate(MOST_NODES);
        self.nodes.extend(other.nodes);
        self.nodes.truncate(MOST_NODES);
        if self.advertised.census() == (0, 0) {
            self.advertised = other.advertised;
        }
        (self.reshaped, self.regrown) =
            (self.reshaped.max(other.reshaped), self.regrown.max(other.regrown));
        self.last_sign = self.last_sign.max(other.last_sign);
        self
    }

    pub fn node(&mut self, pulse: &Arc<Pulse>) -> Option<&mut Node> {
        self.nodes.iter_mut().find(|node| Arc::ptr_eq(&node.pulse, pulse))
    }

    pub fn add_node(&mut self, node: Node) -> Option<&mut Node> {
        if self.nodes.len() >= MOST_NODES {
            self.nodes.remove(self.nodes.iter().position(|node| node.connected == 0)?);
        }
        self.nodes.push(node);
        self.nodes.last_mut()
    }

    /// The node of a connection that was just greeted or, if it is older than the input, just placed.
    pub fn attach(&mut self, now: Time, id: SystemId, client: &Client) -> Option<&mut Node> {
        let (address, info) = (client.server_address.to_string(), &client.server);
        let server = Server { address: address.clone(), info: Arc::clone(info) };
        let is_known = |node: &Node| match (&node.server.info.server_id, &info.server_id) {
            (Some(own), Some(others)) => own == others,
            _ => node.server.address == address && node.away.is_none() && node.hangup.is_none(),
        };
        let node = if let Some(index) = self.nodes.iter().rposition(is_known) {
            self.stayed_up(index);
            let node = self.nodes.get_mut(index)?;
            if node.server.info.server_id.is_none() {
                node.server = server;
            }
            node
        } else if let Some(index) =
            self.nodes.iter().position(|it| it.is_succeeded_by(&address, info))
        {
            self.restarted = None;
            let node = self.nodes.get_mut(index)?;
            // With no id from before, only a refused dial tells a new process from a cut connection.
            if node.server.info.server_id.is_none()
                && node.hangup.as_ref().is_some_and(|it| it.refused.is_none())
                && node.away.is_none()
            {
                (node.server, node.hangup) = (server, None);
            } else {
                node.start_again(now, server);
            }
            node
        } else {
            self.add_node(Node::new(server, Pulse::new(id, Run::First)))?
        };

        node.pulse.beat(now);
        Some(node)
    }

    /// The process that closed connections has taken a new one. So something in between closed
    /// them, and most likely those of the other nodes as well.
    fn stayed_up(&mut self, index: usize) {
        let is_suspected = |node: &Node| node.away.is_none() && node.new_run.is_none();
        let node = self.nodes.get_mut(index).filter(|node| is_suspected(node));
        let Some(cut) = node.and_then(|node| node.hangup.take()) else { return };
        for node in self.nodes.iter_mut().filter(|node| is_suspected(node) && node.url.is_none()) {
            node.hangup.take_if(|it| it.first.abs_diff(cut.first) <= AT_ONCE);
        }
    }

    /// A connection that had been told `before` was sent another INFO. Says whether that is news.
    pub fn informed(
        &mut self,
        now: Time,
        pulse: &Arc<Pulse>,
        before: Option<&Info>,
        info: &Arc<Info>,
    ) -> bool {
        let urls = before.map(|before| before.connect_urls.as_slice());
        let mut is_news =
            self.advertised.update(now, urls.filter(|it| !it.is_empty()), &info.connect_urls);
        // The second INFO of a handshake names the account. A later one is about the cluster.
        if let Some(urls) =
            urls.filter(|_| info.remote_account.is_none() && info.cluster.is_some() && !info.ldm)
        {
            if urls.is_empty() {
                (self.reshaped, is_news) = (now, true);
            }
            if urls.len() < info.connect_urls.len() || info.connect_urls.is_empty() {
                (self.regrown, is_news) = (now, true);
            }
        }
        let Some(node) = self.node(pulse) else { return is_news };
        if node.server.info.server_id.is_none() {
            node.server.info = Arc::clone(info);
        }
        if info.ldm && !node.is_leaving() {
            (node.lame_duck, is_news) = (Some(now), true);
        }
        is_news
    }

    /// The server closed a connection, and gave no reason.
    pub fn dismissed(&mut self, now: Time, pulse: &Arc<Pulse>, dismissed: Dismissed) {
        let Some(node) = self.node(pulse) else { return };
        if !node.is_leaving() {
            node.dismiss(now, dismissed);
        } else if let Some(incident) = &mut self.incident {
            incident.affects(&dismissed.client);
            incident.report.effects.disconnected += 1;
            incident.changed = now;
        }
    }

    pub fn lose_stream(&mut self, loss: StreamLoss) {
        if self.losses.len() < MOST_LOSSES && self.losses.iter().all(|it| it.stream != loss.stream)
        {
            self.losses.push(loss);
        }
    }

    /// Drops the signs that have come to nothing.
    pub fn dispel(&mut self, now: Time) {
        let is_clustered = self.is_clustered();
        for node in &mut self.nodes {
            node.dispel();
            // Had it died, its cluster would have shown that by now.
            if is_clustered && node.away.is_none() && node.new_run.is_none() {
                node.hangup.take_if(|it| now - it.last > AFTERSHOCK && it.refused.is_none());
            }
        }
        if self.incident.is_none() {
            self.advertised.retire(now);
        }
    }

    pub fn is_clustered(&self) -> bool {
        self.nodes.len() > 1 || self.nodes.iter().any(|node| node.server.info.cluster.is_some())
    }

    /// Since when something has looked wrong that may yet be announced.
    pub fn suspicion(&self, now: Time) -> Option<Time> {
        let is_fresh = |at: &Time| now - *at < LONGEST_DOUBT;
        let unannounced = self.nodes.iter().filter(|node| node.away.is_none());
        let of_nodes = unannounced.flat_map(|node| {
            let silence =
                node.silence.as_ref().filter(|it| it.is_suspicious() && is_fresh(&it.until));
            let hangup =
                node.hangup.as_ref().filter(|it| is_fresh(&node.new_run.unwrap_or(it.last)));
            [silence.map(|it| it.since()), hangup.map(|it| it.first), node.lame_duck]
        });
        let is_whole = self.nodes.iter().all(|node| node.away.is_none());
        let is_calm = is_whole && !self.incident.as_ref().is_some_and(Incident::is_announced);
        let dropped = self
            .advertised
            .missing()
            .map(|url| url.changed)
            .chain(is_calm.then_some(self.reshaped))
            .filter(is_fresh);
        of_nodes.flatten().chain(dropped).min()
    }

    fn situation(&self, now: Time) -> Situation {
        let any = |is_so: fn(&Node) -> bool| self.nodes.iter().any(is_so);
        Situation {
            is_clustered: self.is_clustered(),
            is_a_node_away: any(|node| node.away.is_some())
                || self.advertised.missing().next().is_some()
                || self.suspicion(now).is_some(),
            is_a_node_frozen: any(|node| node.is_away(Absence::Frozen)),
        }
    }

    /// `at` is when the symptom was found, and `times` how many it stands for.
    pub fn blame(
        &mut self,
        (now, at): (Time, Time),
        client: Option<&Client>,
        symptom: &mut Symptom,
        times: u64,
    ) -> Blame {
        self.dispel(now);
        let (suspicion, situation) = (self.suspicion(now), self.situation(now));
        if let Some((number, began, ended)) = self.previous
            && at + LEAD >= began
            && symptom.since <= ended
            && self.incident.as_ref().is_none_or(|it| at + LEAD < it.report.began)
        {
            return Blame::Incident(number);
        }
        let began = match &symptom.harm {
            Harm::NoLeader(_) => Some(symptom.since),
            Harm::StreamGone(_) if self.restarted.is_none() && suspicion.is_none() => {
                return Blame::Unrelated;
            }
            Harm::StreamGone(stream) => {
                self.lose_stream(StreamLoss { at, stream: stream.clone(), sequences: None });
                Some(symptom.since)
            }
            // What needs a missing node may not be asked for until a while after it went.
            Harm::Failed(_) | Harm::InDoubt(..) if self.advertised.missing().next().is_some() => {
                Some(suspicion.unwrap_or(symptom.since))
            }
            _ => suspicion,
        };
        self.incident = self.incident.take().or(began.map(Incident::new));
        let Some(incident) = &mut self.incident else { return Blame::Unrelated };
        if !incident.explains(at, symptom, situation) {
            incident.goes_on_failing(symptom);
            // A consumer may be missed before its stream is.
            let may_be_lost =
                self.restarted.as_ref().is_some_and(|(_, back)| now - *back < LONGEST_DOUBT);
            return if may_be_lost { Blame::Undecided } else { Blame::Unrelated };
        }
        if !std::mem::replace(&mut symptom.is_counted, true) {
            incident.count(at, client, symptom, times);
        }
        let is_loss_pending =
            matches!(&symptom.harm, Harm::StreamGone(it) if !incident.lost_streams.contains(it));
        match (incident.is_announced() && !is_loss_pending, suspicion.is_some() || is_loss_pending)
        {
            (true, _) => Blame::Incident(incident.report.incident),
            (false, true) => Blame::Undecided,
            (false, false) => Blame::Unrelated,
        }
    }

    pub fn weight(&self) -> usize {
        self.nodes.iter().map(Node::weight).sum::<usize>()
            + self.advertised.weight()
            + self.incident.as_ref().map_or(0, Incident::weight)
            + self.losses.iter().map(|it| size_of_val(it) + it.stream.len()).sum::<usize>()
    }
}
