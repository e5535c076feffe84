//! The reader's place, in a list that is long or that grows.

use std::time::Duration;

use serde_json::json;

use crate::browser::Browser;
use crate::packets::{self, Packet, USUAL};
use crate::support::{Proxy, Server, fixture};
use crate::{publish_out_of_turn, report_url};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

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
    let traceparent = format!("00-{TRACE}-00f067aa0ba902b7-01");
    second
        .request("orders.new", &[("Nats-Rollup", "sub"), ("traceparent", &traceparent)], "")
        .await;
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
    browser.filter(TRACE);
    browser.expect("#detail .circumstances", TRACE);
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

/// A recording played again and again.
fn repeated(recording: &str, times: u16, every: Duration) -> Vec<u8> {
    let once = packets::load(&fixture(recording));
    let server = once[0].tcp.destination_port;
    let rounds = (0..times).flat_map(|round| {
        once.iter().cloned().map(move |Packet { time, mut tcp, payload }| {
            for port in [&mut tcp.source_port, &mut tcp.destination_port] {
                *port = if *port == server { 4222 } else { 5000 + *port % 64 + 64 * round };
            }
            Packet { time: time + every * round.into(), tcp, payload }
        })
    });
    USUAL.encode(&Vec::from_iter(rounds))
}

#[test]
fn a_long_report_lists_what_it_counts_and_a_link_scrolls_to_its_own() {
    let Some(browser) = Browser::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("weeks.pcap");
    // After an hour, a finding is printed in full again.
    let weeks = repeated("rollup-on-default-stream", 510, Duration::from_hours(2));
    std::fs::write(&capture, weeks).unwrap();
    let report = report_url(&[&capture], folder.path());
    browser.open(&report);
    let lines = "JSON.parse(document.getElementById('data').textContent).diagnoses";
    let counted = browser.texts("#diagnoses-count")[0].replace(',', "").parse::<u64>().unwrap();
    assert!(counted >= 510);
    assert_eq!(browser.evaluate(&format!("{lines}.length")), counted);

    let id = browser.evaluate(&format!("{lines}[300].id"));
    browser.open("about:blank");
    browser.open(&format!("{report}#diagnoses/{}", id.as_str().unwrap()));
    let top = browser.top_of(".entry[aria-current]", "");
    assert!((browser.top_of("#view", "")..browser.top_of("footer", "")).contains(&top), "{top}");

    // It takes 20,000 lines to have some forgotten, so the report is only told that they were.
    let file = folder.path().join("report.html");
    let [none, some] = [(0, 0), (2, 70)]
        .map(|(lines, findings)| format!(r#""forgotten":{lines},"forgotten_findings":{findings}"#));
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace(&none, &some)).unwrap();
    browser.open("about:blank");
    browser.open(&report);
    browser.expect("#notices", "Counted, but not listed: 70 findings");

    // Here the later ones of both the `undecided` and their verdicts are folded.
    std::fs::write(&capture, repeated("slow-handler-push", 8, Duration::from_secs(5))).unwrap();
    browser.open("about:blank");
    browser.open(&report_url(&[&capture], folder.path()));
    let is_folded = format!("{lines}.some(it => it.cause === 'undecided' && it.folded)");
    assert_eq!(browser.evaluate(&is_folded), true);
    browser.filter("redelivery/");
    browser.expect_all(".group h2 span", &["handler-slower-than-ack-wait", "8"]);
    assert_eq!(browser.log(), json!([]));
}
