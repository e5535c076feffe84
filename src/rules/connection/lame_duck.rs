use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::symptom::symptom;
use crate::rules::{Claim, Rule, causes};
use crate::track::event::Event;
use crate::track::servers::symptom::Harm;

pub static RULE: Rule = Rule {
    id: "lame-duck",
    about: "A server has announced that it is shutting down",
    page: "In lame-duck mode a server takes no new connections, gives up its JetStream leaderships, and after \
`lame_duck_grace_period` (10 s) closes its clients one by one. Reconnects and brief timeouts follow, and are expected.",
    causes: Cause::DOCS,
    check,
};

causes![ServerShuttingDown {
    id: "server-shutting-down",
    means: "The server was told to shut down gracefully, as in a rolling upgrade.",
    fix: "List every node in `--upstream`, so that clients can reconnect through the proxy.",
}];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Informed(client) = event else { return Claim::Pass };
    if !client.server.ldm {
        return Claim::Pass;
    }
    let name = &client.server.server_name;
    let server = name.clone().unwrap_or_else(|| client.server_address.to_string());
    let summary =
        format!("server {server} is in lame-duck mode, and will soon disconnect its clients");
    let lacks_other_nodes = cx.premises.one_upstream_list
        && client.server.cluster.is_some()
        && !cx.servers.has_other_nodes(client);
    let finding = Finding::info(Cause::ServerShuttingDown, summary)
        .client(client)
        .about(server)
        .fact("server", name)
        .note("the clients did nothing wrong; requests in flight when they are closed may time out")
        .when(lacks_other_nodes, |finding| {
            finding.fix("list every node in --upstream, so that the clients reconnect to another through the proxy")
        });
    cx.report_once(
        format!("{} {:?}", client.server_address, client.server.server_id),
        finding.and(symptom(cx.at, Harm::SideEffect)),
    );
    Claim::Mine
}
