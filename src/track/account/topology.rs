//! Which servers are one system. Without evidence that they are, they share nothing.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Weak};

use crate::memory::limits;
use crate::time::Time;
use crate::track::base::aliases::Aliases;
use crate::track::base::client::{Client, SystemId};
use crate::track::base::counters::Counters;
use crate::track::base::table::Table;
use crate::wire::handshake::Info;

/// Of one system.
const MOST_NODES: usize = 64;

pub struct Topology {
    /// Every address is of one proxy's `--upstream` list.
    is_one_list: bool,
    by_clue: Table<Clue, SystemId>,
    /// The servers of each system whose INFO was seen.
    nodes: Table<SystemId, Vec<Node>>,
    aliases: Aliases,
    last_id: SystemId,
}

#[derive(PartialEq, Eq, Hash)]
enum Clue {
    /// As `connect_urls` writes it.
    Address(String),
    Cluster(String),
    /// The host of a NATS port, and of an MQTT port. The latter sends no INFO to say whose it is.
    NatsHost(IpAddr),
    MqttHost(IpAddr),
    UpstreamList,
}

/// One run of a server.
struct Node {
    address: SocketAddr,
    info: Arc<Info>,
    clients: Weak<Connected>,
}

/// Held by each connection to a server, so that it shows whether any is left.
pub struct Connected;

/// What an INFO has shown.
pub struct Introduction {
    pub system: SystemId,
    /// Systems that it has proved to be part of that one.
    pub absorbed: Vec<SystemId>,
    /// Its server has started again, and no other is known to have kept the state meanwhile.
    pub has_restarted: bool,
    pub is_new_server: bool,
    pub connected: Arc<Connected>,
}

impl Topology {
    pub fn new(is_one_list: bool) -> Self {
        Self {
            is_one_list,
            by_clue: Table::new(&limits::SERVERS),
            nodes: Table::new(&limits::SERVERS),
            aliases: Aliases::default(),
            last_id: 0,
        }
    }

    pub fn current(&self, system: SystemId) -> SystemId {
        self.aliases.current(system)
    }

    /// For a connection whose INFO was not seen, or that gets none.
    pub fn system_at(&mut self, now: Time, client: &Client, counters: &Counters) -> SystemId {
        let (address, host) = (client.server_address, client.server_address.ip());
        let clue =
            if self.is_one_list { Clue::UpstreamList } else { Clue::Address(address.to_string()) };
        let beside = || self.find(&Clue::NatsHost(host)).filter(|_| client.speaks_mqtt);
        let system = self.find(&clue).or_else(beside).unwrap_or_else(|| self.new_system());
        if client.speaks_mqtt {
            self.by_clue.insert(now, Clue::MqttHost(host), system, counters);
        }
        self.by_clue.insert(now, clue, system, counters);
        system
    }

    /// What the server at an address last said of itself, less what it said of one client.
    pub fn info_at(&self, system: SystemId, address: SocketAddr) -> Option<Info> {
        let node = self.nodes_of(system).iter().rfind(|node| node.address == address)?;
        let Info { server_id, server_name, version, jetstream, domain, cluster, .. } =
            (*node.info).clone();
        Some(Info {
            server_id,
            server_name,
            version,
            jetstream,
            domain,
            cluster,
            ..Info::default()
        })
    }

    pub fn informed(
        &mut self,
        now: Time,
        address: SocketAddr,
        info: &Arc<Info>,
        counters: &Counters,
    ) -> Introduction {
        let mut systems = self.systems_of(address, info).into_iter();
        let system = systems.next().unwrap_or_else(|| self.new_system());
        let absorbed: Vec<_> = systems.collect();
        absorbed.iter().for_each(|&other| self.unite(now, other, system, counters));
        let mut clues = vec![Clue::Address(address.to_string()), Clue::NatsHost(address.ip())];
        clues.extend(info.connect_urls.iter().take(MOST_NODES).cloned().map(Clue::Address));
        clues.extend(info.cluster.clone().map(Clue::Cluster));
        clues.extend(self.is_one_list.then_some(Clue::UpstreamList));
        clues.into_iter().for_each(|clue| self.by_clue.insert(now, clue, system, counters));

        let mut nodes = self.nodes.remove(&system).unwrap_or_default();
        let same_run = nodes.iter().find(|node| node.info.server_id == info.server_id);
        let is_new_server = same_run.is_none();
        let connected =
            same_run.and_then(|node| node.clients.upgrade()).unwrap_or_else(|| Arc::new(Connected));
        let replaced = nodes
            .extract_if(.., |node| is_new_server && node.is_replaced_by(address, info))
            .count();
        let is_carried_on =
            info.cluster.is_some() && nodes.iter().any(|node| node.clients.strong_count() > 0);
        nodes.retain(|node| (node.address, &node.info.server_id) != (address, &info.server_id));
        nodes.push(Node { address, info: Arc::clone(info), clients: Arc::downgrade(&connected) });
        self.keep_nodes(now, system, nodes, counters);
        Introduction {
            system,
            absorbed,
            has_restarted: replaced > 0 && !is_carried_on,
            is_new_server,
            connected,
        }
    }

    /// The known systems that a server belongs to, by each kind of evidence.
    fn systems_of(&self, address: SocketAddr, info: &Info) -> Vec<SystemId> {
        let is_member = |system: &SystemId| {
            let nodes = self.nodes_of(*system);
            nodes.is_empty() || nodes.iter().any(|node| node.is_peer_of(address, info))
        };
        let urls = info.connect_urls.iter().take(MOST_NODES).cloned();
        let addresses = [address.to_string()].into_iter().chain(urls);
        let mut systems: Vec<_> =
            addresses.filter_map(|it| self.find(&Clue::Address(it))).filter(is_member).collect();
        systems.extend(
            self.find(&Clue::MqttHost(address.ip())).filter(|&it| self.nodes_of(it).is_empty()),
        );
        let namesake = info.cluster.clone().and_then(|name| self.find(&Clue::Cluster(name)));
        systems.extend(
            namesake.filter(|&it| self.nodes_of(it).iter().any(|node| node.may_share_urls(info))),
        );
        // One process listens on a port for each protocol, and a host may have several addresses.
        let is_same_run =
            |node: &Node| info.server_id.is_some() && node.info.server_id == info.server_id;
        let recent = self.nodes.iter().rev().take(MOST_NODES);
        systems
            .extend(recent.filter(|(_, nodes)| nodes.iter().any(is_same_run)).map(|(id, _)| *id));
        let is_displaced = |node: &Node| node.address == address && !node.is_peer_of(address, info);
        systems.extend(
            self.find(&Clue::UpstreamList)
                .filter(|&it| !self.nodes_of(it).iter().any(is_displaced)),
        );
        systems.retain(|&it| self.nodes_of(it).iter().all(|node| node.info.domain == info.domain));
        systems.sort_unstable();
        systems.dedup();
        systems
    }

    /// A message can pass between a leaf node and its hub, whose JetStream domains stay apart.
    pub fn may_unite(&self, one: SystemId, other: SystemId) -> bool {
        let domain = |system| self.nodes_of(system).first().map(|node| &node.info.domain);
        domain(one).zip(domain(other)).is_none_or(|(one, other)| one == other)
    }

    pub fn unite(&mut self, now: Time, part: SystemId, whole: SystemId, counters: &Counters) {
        let nodes =
            [whole, part].into_iter().filter_map(|it| self.nodes.remove(&it)).flatten().collect();
        self.keep_nodes(now, whole, nodes, counters);
        self.aliases.redirect(now, part, whole, counters);
    }

    fn keep_nodes(
        &mut self,
        now: Time,
        system: SystemId,
        mut nodes: Vec<Node>,
        counters: &Counters,
    ) {
        nodes.drain(..nodes.len().saturating_sub(MOST_NODES));
        let bytes = nodes.iter().map(Node::weight).sum();
        self.nodes.insert_holding(now, system, nodes, bytes, counters);
    }

    fn nodes_of(&self, system: SystemId) -> &[Node] {
        self.nodes.get(&system).map_or(&[], Vec::as_slice)
    }

    fn find(&self, clue: &Clue) -> Option<SystemId> {
        self.by_clue.get(clue).map(|&system| self.current(system))
    }

    fn new_system(&mut self) -> SystemId {
        self.last_id += 1;
        self.last_id
    }
}

impl Node {
    /// Whether a server that one of the system's addresses leads to is of the same system.
    fn is_peer_of(&self, address: SocketAddr, info: &Info) -> bool {
        match (&self.info.cluster, &info.cluster) {
            (Some(own), Some(others)) => own == others,
            _ => self.address == address && self.info.configured_name() == info.configured_name(),
        }
    }

    /// Whether a server with another id is this one, started again. Nodes of a cluster can share
    /// the address of a load balancer, so there it takes the name.
    fn is_replaced_by(&self, address: SocketAddr, info: &Info) -> bool {
        self.info.configured_name() == info.configured_name()
            && match info.cluster {
                Some(_) => info.configured_name().is_some(),
                None => self.address == address,
            }
    }

    /// Two clusters of one name give themselves away by listing different nodes. A node that
    /// has yet to meet the others lists only itself.
    fn may_share_urls(&self, info: &Info) -> bool {
        let (own, others) = (&self.info.connect_urls, &info.connect_urls);
        own.len().min(others.len()) < 2
            || own.iter().take(MOST_NODES).any(|url| others.contains(url))
    }

    fn weight(&self) -> usize {
        let urls = self.info.connect_urls.iter().map(|url| size_of_val(url) + url.len());
        size_of::<(Self, Info)>() + urls.sum::<usize>()
    }
}
