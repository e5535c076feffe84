//! The reader's place, in a list that is long or that grows.

use std::time::Duration;

use serde_json::json;

use crate::browser::Browser;
use crate::packets::{self, Packet, USUAL};
use crate::support::{Proxy, Server, fixture};
use crate::{publish_out_of_turn, report_url};

#[tokio::test]
async fn nothing_moves_under_the_pointer_and_a_verdict_takes_the_place_of_its_undecided() {
    let Some(browser) = Browser::start() else { return };
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).http().start();
    browser.open(&format!("http://{}/", proxy.http_addr()));
    let mut first = proxy.raw("first").await;
    publish_out_of_turn(&mut first, "new").await;
    first.request("orders.new", &[], "").await;

    // The worker holds a message beyond AckWait. Only what it does then shows why.
    let mut worker = proxy.raw("worker").await;
    worker.subscribe("work").await;
    worker.flush().await;
    let config = json!({
        "durable_name": "billing", "deliver_subject": "work",
        "ack_policy": "explicit", "ack_wait": 500_000_000,
    });
    first
        .api("CONSUMER.CREATE.ORDERS.billing", json!({"stream_name": "ORDERS", "config": config}))
        .await;
    let ack = worker.message().await.reply.unwrap();
    browser.click(".group.warning .entry", "billing");
    browser.expect("#detail .kicker", "redelivery/undecided");
    let link = browser.evaluate("location.href");
    let place = browser.top_of(".entry", "billing");

    let mut second = proxy.raw("second").await;
    publish_out_of_turn(&mut second, "other").await;
    second.request("orders.new", &[("Nats-Rollup", "sub")], "").await;
    browser.expect("#waiting", "1 new");
    browser.expect(".group:last-of-type", "rollup-rejected");
    assert_eq!(browser.top_of(".entry", "billing"), place);

    worker.publish(&ack, &[], "+ACK").await;
    worker.flush().await;
    drop(worker);
    browser.expect("#detail .circumstances", "Replaces");
    assert!(!browser.texts("#detail .kicker")[0].contains("undecided"));
    assert_eq!(browser.top_of(".entry[aria-current]", "billing"), place);

    browser.point_at(".brand", "");
    browser.expect(".group:first-child", "rollup-rejected");
    browser.expect(".group:nth-child(2) .entry", "second");
    browser.open("about:blank");
    browser.open(link.as_str().unwrap());
    browser.expect("#detail .circumstances", "Replaces");

    browser.press("2");
    browser.point_at("#view tr", "second");
    let place = browser.top_of("#view tr", "second");
    let _third = proxy.raw("third").await;
    browser.expect("#view tr:last-child", "third");
    assert_eq!(browser.top_of("#view tr", "second"), place);
    browser.point_at(".brand", "");
    browser.expect("#view tbody tr:first-child", "third");
    assert_eq!(browser.log(), json!([]));
}

/// A recording played again every two hours, after which each finding is printed in full.
fn repeated(recording: &str, times: u16) -> Vec<u8> {
    let once = packets::load(&fixture(recording));
    let server = once[0].tcp.destination_port;
    let rounds = (0..times).flat_map(|round| {
        once.iter().cloned().map(move |Packet { time, mut tcp, payload }| {
            for port in [&mut tcp.source_port, &mut tcp.destination_port] {
                *port = if *port == server { 4222 } else { 5000 + *port % 64 + 64 * round };
            }
            Packet { time: time + Duration::from_hours(2 * u64::from(round)), tcp, payload }
        })
    });
    USUAL.encode(&Vec::from_iter(rounds))
}

#[test]
fn a_long_report_holds_every_line_and_a_link_scrolls_to_its_own() {
    let Some(browser) = Browser::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("weeks.pcap");
    std::fs::write(&capture, repeated("rollup-on-default-stream", 600)).unwrap();
    let report = report_url(&[&capture], folder.path());
    browser.open(&report);
    let lines = "JSON.parse(document.getElementById('data').textContent).diagnoses";
    let counted = browser.texts("#diagnoses-count")[0].replace(',', "").parse::<u64>().unwrap();
    assert!(counted >= 600);
    assert_eq!(browser.evaluate(&format!("{lines}.length")), counted);

    let id = browser.evaluate(&format!("{lines}[300].id"));
    browser.open("about:blank");
    browser.open(&format!("{report}#diagnoses/{}", id.as_str().unwrap()));
    let top = browser.top_of(".entry[aria-current]", "");
    assert!((browser.top_of("#view", "")..browser.top_of("footer", "")).contains(&top), "{top}");
    assert_eq!(browser.log(), json!([]));
}
