//! Three servers that form one JetStream cluster.

use super::{Server, ServerBuilder, wait_until};

pub struct Cluster {
    /// Named `n1` to `n3`.
    pub nodes: [Server; 3],
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_from(Server::builder())
    }

    /// Starts three servers like `template`, and waits until JetStream can place replicas on all.
    pub fn start_from(template: ServerBuilder) -> Self {
        // JetStream refuses to start without routes, so plain servers pick the ports first.
        let mut nodes = ["n1", "n2", "n3"].map(|name| {
            Server::builder().name(name).without_jetstream().cluster_with("name: test").start()
        });
        let routes = nodes.each_ref().map(|node| format!("nats://{}", node.cluster_addr()));
        let cluster = format!("name: test, routes: {routes:?}");
        for node in &mut nodes {
            node.restart_as(template.clone().name(node.name()).cluster_with(&cluster));
        }
        let cluster = Self { nodes };
        cluster.wait_for_leader(2);
        cluster
    }

    /// Every node's client address, as `--upstream` takes them.
    pub fn upstream(&self) -> String {
        self.nodes.each_ref().map(|node| node.addr().to_string()).join(",")
    }

    /// The node with this name, such as a client's `server_info().server_name`.
    pub fn node(&mut self, name: &str) -> &mut Server {
        self.nodes.iter_mut().find(|node| node.name() == name).expect("a node of that name")
    }

    /// Waits for a metadata leader with at least this many followers that are up to date.
    pub fn wait_for_leader(&self, followers: usize) -> &Server {
        let leads = |node: &&Server| {
            let meta = &node.monitor("jsz").unwrap_or_default()["meta_cluster"];
            let replicas = meta["replicas"].as_array().into_iter().flatten();
            let current = replicas.filter(|it| it["current"] == true && it["offline"] != true);
            meta["leader"] == node.name() && current.count() >= followers
        };
        wait_until(|| self.nodes.iter().find(leads)).unwrap_or_else(|| {
            panic!("no leader:\n{}", self.nodes.each_ref().map(Server::log).join("\n"))
        })
    }
}
