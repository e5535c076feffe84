//! The live page, its API and the report file, through the binary and a real browser.

mod browser;
mod connection;
mod figures;
mod links;
#[allow(dead_code)]
#[path = "../capture/packets.rs"]
mod packets;
mod page;
mod server;
mod steadiness;
#[path = "../support/mod.rs"]
mod support;

use std::path::Path;

use serde_json::json;

use self::support::{Outcome, Raw, natsleuth};

/// Markup that would run, or end the report's data, if it were ever taken for markup.
const MARKUP: &str = "</script><script>alert(1)</script><img/src=x>";
const PAYLOAD: &str = "a-private-payload";

/// Has a publish to `orders.{suffix}` refused for its expected sequence.
async fn publish_out_of_turn(client: &mut Raw, suffix: &str) {
    client.api("STREAM.CREATE.ORDERS", json!({"name": "ORDERS", "subjects": ["orders.>"]})).await;
    let expecting = [("Nats-Expected-Last-Subject-Sequence", "7")];
    let reply = client.request(&format!("orders.{suffix}"), &expecting, PAYLOAD).await;
    assert_eq!(reply.json()["error"]["err_code"], 10071);
}

fn report_url(arguments: &[&Path], folder: &Path) -> String {
    let report = folder.join("report.html");
    Outcome::of(natsleuth().arg("analyze").args(arguments).arg("--html").arg(&report))
        .assert_success();
    assert!(!std::fs::read_to_string(&report).unwrap().contains(PAYLOAD));
    format!("file://{}", report.display())
}
