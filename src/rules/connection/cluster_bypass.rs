use crate::prose::listed;
use crate::rules::context::Context;
use crate::rules::finding::Confidence::Possible;
use crate::rules::finding::Finding;
use crate::rules::{Claim, Rule, causes};
use crate::track::base::client::Client;
use crate::track::event::Event;

pub static RULE: Rule = Rule {
    id: "cluster-bypass",
    about: "The server advertises addresses by which clients can leave the proxy",
    page: "A cluster lists its nodes in INFO, and libraries add them to the servers that they reconnect to. After the \
next reconnect a client may talk to a node directly, and natsleuth falls silent about it.

It is said once, by a running proxy. It can be ignored if the addresses lead to natsleuth (`client_advertise`). \
When all nodes advertise one address, on another port than the server's, it is only `info`.",
    causes: Cause::DOCS,
    check,
};

causes![AdvertisedUrls {
    id: "advertised-urls",
    means: "INFO has `connect_urls`.",
    fix: "Run the proxy with `--hide-cluster-urls`, or set `no_advertise` on the servers. Only the latter helps WebSocket clients.",
}];

const MOST_SHOWN: usize = 16;

/// It claims nothing, since the same INFO may also announce lame-duck mode.
fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Informed(client) = event else { return Claim::Pass };
    let urls: Vec<_> = client.server.connect_urls.iter().take(MOST_SHOWN).collect();
    // Only a proxy has an upstream list. A packet file has no proxy that a client could leave.
    if urls.is_empty() || !cx.premises.one_upstream_list {
        return Claim::Pass;
    }
    let (key, finding) = match front(client) {
        Some(url) => {
            let summary = format!(
                "the server advertises {url}; unless that leads to natsleuth, a client that reconnects may leave its sight"
            );
            ("front", Finding::info(Cause::AdvertisedUrls, summary).at_most(Possible))
        }
        None => {
            let summary = "the server advertises the cluster's addresses, so a client that reconnects may leave natsleuth's sight";
            ("nodes", Finding::warning(Cause::AdvertisedUrls, summary))
        }
    };
    let finding = finding
        .client(client)
        .fact("cluster", &client.server.cluster)
        .fact("connect_urls", &urls)
        .seen(cx.at, format!("INFO lists {}", listed(&urls)))
        .fix("run the proxy with --hide-cluster-urls, and list every node in --upstream")
        .fix("or set `no_advertise: true` in the servers' `cluster` block, or have the clients ignore discovered servers; for WebSocket clients, only these two work");
    cx.report_once(key, finding);
    Claim::Pass
}

/// The one address that all nodes advertise, if it is not this server's: a proxy or a load balancer.
fn front(client: &Client) -> Option<&str> {
    let (url, others) = client.server.connect_urls.split_first()?;
    let is_own_port = url.ends_with(&format!(":{}", client.server_address.port()));
    // A server in lame-duck mode leaves itself out.
    (others.iter().all(|other| other == url) && !is_own_port && !client.server.ldm).then_some(url)
}
