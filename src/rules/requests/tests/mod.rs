mod no_responders;
mod outcomes;
mod rates;
mod unanswered;

use serde_json::json;

use crate::analyzer::ConnectionId;
use crate::analyzer::simulation::Simulation;

const PUB_ACK: &str = r#"{"stream":"ORDERS","seq":1}"#;

fn clustered(sim: &mut Simulation, name: &str) -> ConnectionId {
    let info = json!({"version": "2.15.1", "remote_account": "$G", "cluster": "east"});
    sim.connect_with(json!({"name": name}), info)
}

fn exchange(sim: &mut Simulation, id: ConnectionId, subject: &str, replies: &[&str]) {
    let inbox = sim.request(id, subject, &[], "?");
    replies.iter().for_each(|reply| sim.reply(id, &inbox, reply));
}

#[test]
fn an_ack_and_an_answer_to_one_request_are_an_interception() {
    use crate::rules::finding::Severity::{Error, Warning};
    for (replies, severity) in [([PUB_ACK, "42"], Error), (["42", PUB_ACK], Warning)] {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        exchange(&mut sim, app, "orders.total", &replies);
        let (found, facts) = (sim.finish(), json!({"stream": "ORDERS", "subject": "orders.total"}));
        let diagnosis = found.assert_only("request-intercepted/stream-covers-subject", facts);
        assert_eq!(diagnosis.finding.severity, severity);
    }
}

#[test]
fn several_replies_of_one_kind_are_not_an_interception() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    exchange(&mut sim, app, "who.is.there", &["a", "b", "c"]);
    exchange(&mut sim, app, "orders.new", &[PUB_ACK, PUB_ACK]);
    sim.finish().assert_silent();
}
