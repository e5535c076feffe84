//! What a person sees.

use serde_json::json;

use crate::browser::Browser;
use crate::support::{Proxy, Raw, Server, fixture, project_file};
use crate::{MARKUP, PAYLOAD, publish_out_of_turn, report_url};

const ENTER: &str = "\u{e007}";

/// Holds a message until two copies have come, and acks it then.
async fn ack_too_late(client: &mut Raw) {
    client.request("orders.new", &[], PAYLOAD).await;
    client.subscribe("work").await;
    let config = json!({
        "durable_name": "billing", "deliver_subject": "work",
        "ack_policy": "explicit", "ack_wait": 500_000_000,
    });
    let request = json!({"stream_name": "ORDERS", "config": config}).to_string();
    let inbox = client.inbox().await;
    client.publish(&format!("$JS.API.CONSUMER.CREATE.ORDERS.billing {inbox}"), &[], request).await;
    let mut ack_subjects = Vec::new();
    while ack_subjects.len() < 3 {
        ack_subjects.extend(client.message().await.reply);
    }
    for subject in ack_subjects {
        client.publish(&subject, &[], "+ACK").await;
    }
    client.flush().await;
}

/// Goes through every view of what the client called `MARKUP` did.
fn assert_views(browser: &Browser) {
    browser.click(".entry", &format!("orders.{MARKUP}"));
    browser.expect("#detail .facts", &format!("orders.{MARKUP}"));
    assert!(browser.texts(".timeline").is_empty());

    browser.click(".group.warning .entry", "billing");
    browser.expect(".timeline .key", "AckWait of 500 ms");
    browser.expect(".lane .mark.delivered", "delivered");
    browser.expect(".lane .mark.copy", "copy");

    browser.press("2");
    browser.expect("#view td", MARKUP);
    browser.press("3");
    browser.expect("#view tr:has(.gauge.error)", "billing");
    browser.press("4");
    browser.expect("#view table:has(.bucket)", "Publish to ack");

    browser.press("5");
    browser.expect(".drawing:has(.stream) .consumer", "billing");
    browser.expect(".drawing .box:not(.subject, .stream, .consumer)", MARKUP);
    browser.expect(".head + .drawing .dead-end", "nobody.listens");
    assert_eq!(browser.evaluate("document.querySelectorAll('script, img').length"), 2);
    assert_eq!(browser.log(), json!([]));
}

#[tokio::test]
async fn diagnoses_appear_live_and_the_report_of_a_capture_shows_the_same() {
    let Some(browser) = Browser::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("run.pcapng");
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).http().flag("--capture", &capture).start();
    browser.open(&format!("http://{}/", proxy.http_addr()));
    browser.expect(".empty", &proxy.url());
    browser.evaluate("window.loadedOnce = true");

    let mut client = proxy.raw(MARKUP).await;
    browser.expect(".empty", "No diagnoses");
    publish_out_of_turn(&mut client, MARKUP).await;
    browser.expect("#detail", "wrong-last-sequence");
    client.publish("nobody.listens", &[], PAYLOAD).await;
    ack_too_late(&mut client).await;
    assert_views(&browser);
    assert_eq!(browser.evaluate("window.loadedOnce"), true);

    drop(client);
    proxy.stop().assert_success();
    browser.expect("#link", "Disconnected");
    browser.open("about:blank");
    browser.log();
    browser.open(&report_url(&[&capture], folder.path()));
    assert_views(&browser);
}

#[test]
fn a_report_draws_its_figures_and_can_be_read_from_the_keyboard() {
    let Some(browser) = Browser::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let captures =
        ["batch-same-subject-checked-twice", "consumer-start-sequence-changed"].map(fixture);
    browser.open(&report_url(&[&captures[0], &captures[1]], folder.path()));

    browser.expect(".entry[aria-current]", "");
    let first = browser.texts("#detail h1");
    browser.press("j");
    browser.expect(".entry[aria-current]:not(.group:first-child > h2 + *)", "");
    assert_ne!(browser.texts("#detail h1"), first);

    browser.press(&format!("/opt_start_seq{ENTER}"));
    browser.click(".entry", "");
    browser.expect(".comparison .fault", "opt_start_seq");
    assert_eq!(browser.texts(".group").len(), 1);

    browser.open("about:blank");
    browser.open(&report_url(&[&captures[0], &captures[1]], folder.path()));
    browser.click(".entry", "batch");
    browser.expect(".batch .fault", "←");
    let (link, summary) = (browser.evaluate("location.href"), browser.texts("#detail h1"));
    browser.open("about:blank");
    browser.open(link.as_str().unwrap());
    browser.expect("#detail h1", &summary[0]);

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let before = background();
    browser.press("t");
    assert_ne!(background(), before);
    browser.click("#severities button", "error");
    browser.click("#severities button", "warning");
    browser.click("#severities button", "notice");
    browser.expect("#view", "Nothing matches");
    assert_eq!(browser.log(), json!([]));

    // The policy holds in a file too.
    let markup = "(() => { try { document.body.innerHTML = 'x' } catch (e) { return e.name } })()";
    assert_eq!(browser.evaluate(markup), "TypeError");
}

#[test]
fn incidents_are_spans_on_the_time_axis_with_their_symptoms_folded() {
    let Some(browser) = Browser::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let capture = project_file("proto-fixtures/incidents/leader-node-killed.pcap.gz");
    browser.open(&report_url(&[&capture], folder.path()));
    browser.expect(".axis .span.error", "Incident 1 · over after");
    browser.expect(".incident .badge", "over after");
    browser.expect("#detail", "node-lost");
    assert!(browser.texts(".symptoms").is_empty());

    browser.click(".incident .rest", "symptoms");
    browser.expect(".symptoms .entry[aria-current]", "");
    browser.expect("#detail .circumstances", "version 2.");
    browser.click("#detail .circumstances a", "incident 1");
    browser.expect("#detail", "node-lost");
    browser.click(".incident .entry", "recovered after");
    browser.expect(".axis .dot[aria-current]", "recovered after");
    browser.click(".axis .dot.error", "");
    browser.expect(".axis .dot.error[aria-current]", "");

    browser.press("2");
    browser.expect("#view td:nth-child(4) small", "2.");
    assert!(browser.texts(".axis").is_empty());
    assert_eq!(browser.log(), json!([]));
}
