//! Links, the filter and long names, among clients and streams that are easily mistaken for each other.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::report_url;
use crate::support::{Generation, Proxy, Raw, Server};

/// `A1` is shown as EAST.
const ACCOUNTS: &str = "accounts {
    A1 { jetstream: enabled, users: [{user: east, password: pw}] }
    WEST { jetstream: enabled, users: [{user: west, password: pw}] }
}";
const POD: &str =
    "checkout-reconciliation-worker-europe-west4-production-canary-7d9f8c6b5d-x2k9p-0";
const LONG: &str =
    "europe_west_production_checkout_reconciliation_settlements_awaiting_manual_review";

async fn join(proxy: &Proxy, user: &str, name: &str) -> Raw {
    Raw::connect(proxy.addr(), json!({"name": name, "user": user, "pass": "pw"})).await
}

async fn be_refused(client: &mut Raw, subject: &str, times: usize) {
    for _ in 0..times {
        let reply = client.request(subject, &[("Nats-Expected-Last-Sequence", "77")], "").await;
        assert_eq!(reply.json()["error"]["err_code"], 10071);
    }
}

/// Has a consumer deliver a message, and then tries to change what cannot be changed.
async fn misconfigure(client: &mut Raw, stream: &str, consumer: &str) {
    let request = |policy| {
        let config = json!({"durable_name": consumer, "ack_policy": policy, "description": format!("{LONG}{policy}")});
        json!({"stream_name": stream, "config": config})
    };
    let create = format!("CONSUMER.CREATE.{stream}.{consumer}");
    client.api(&create, request("explicit")).await;
    let inbox = client.inbox().await;
    client
        .publish(&format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer} {inbox}"), &[], "1")
        .await;
    let ack = client.message().await.reply.unwrap();
    client.publish(&ack, &[], "+ACK").await;
    assert!(client.api(&create, request("all")).await.get("error").is_some());
}

/// In EAST, `worker-1` has 3 errors and `worker-10` has 9. In WEST, `worker-1` has 5.
async fn namesakes(proxy: &Proxy) {
    for (user, name, consumer, refusals) in [
        ("east", "worker-1", "billing", 2),
        ("east", "worker-10", "billing-2", 8),
        ("west", "worker-1", "billing", 4),
    ] {
        let mut client = join(proxy, user, name).await;
        client.create_stream("ORDERS", json!({"subjects": ["orders.>"]})).await;
        client.request("orders.new", &[], "").await;
        be_refused(&mut client, &format!("orders.{}", consumer.replace("-2", "_too")), refusals)
            .await;
        misconfigure(&mut client, "ORDERS", consumer).await;
    }
}

/// More clients than are printed in full, so that the last ones are only in a folded line.
async fn pods(proxy: &Proxy) {
    for number in 1..=24 {
        let mut client = join(proxy, "west", &format!("{POD}{number}")).await;
        let subject = format!("long.{}", LONG.replace('_', "."));
        if number == 1 {
            client.create_stream(LONG, json!({"subjects": ["long.>"]})).await;
            client.request(&subject, &[], "").await;
            misconfigure(&mut client, LONG, POD).await;
        }
        be_refused(&mut client, &subject, if number == 23 { 3 } else { 1 }).await;
    }
}

fn show(browser: &Browser, view: &str) {
    browser.evaluate(&format!("location.hash = '{view}'"));
    browser.expect(&format!("[data-view={view}] #view"), "");
}

/// Follows a link in a view, past a filter that must not outlive it.
fn open_diagnoses(browser: &Browser, view: &str, filter: &str, link: (&str, &str), errors: &str) {
    show(browser, view);
    browser.filter(filter);
    browser.click(link.0, link.1);
    browser.expect("#scope", "Only");
    browser.expect_all("#severities .error", &[errors]);
    let counts = browser.texts(".group.error .count");
    let listed: u64 = counts.iter().map(|count| count.parse::<u64>().unwrap()).sum();
    assert!(errors.starts_with(&format!("{listed} ")), "{filter}: {counts:?}");
}

fn assert_links(browser: &Browser) {
    open_diagnoses(browser, "clients", r#"EAST "worker-1""#, ("#view a", "worker-1"), "3 errors");
    browser.expect("#scope", "account EAST");
    assert!(browser.texts(".entry small").iter().all(|it| it.ends_with("worker-1")));
    open_diagnoses(browser, "clients", "worker-10", ("#view .badge", "9 errors"), "9 errors");
    open_diagnoses(browser, "consumers", r#"EAST "billing""#, ("#view a", "billing"), "1 error");
    browser.expect("#detail .circumstances", "account EAST");
    browser.click("#detail .circumstances a", "ORDERS");
    browser.expect_all("#severities .error", &["12 errors"]);
    open_diagnoses(browser, "consumers", "WEST billing", ("#view a", "ORDERS"), "5 errors");
    open_diagnoses(browser, "latency", "ORDERS billing-2", ("#view a", "billing-2"), "1 error");
    open_diagnoses(browser, "flows", "WEST ORDERS", (".box.stream", "ORDERS"), "5 errors");
    open_diagnoses(browser, "flows", "EAST", (".box.subject", "orders.billing_too"), "8 errors");
    open_diagnoses(browser, "flows", "EAST", (".box.consumer", "billing-2"), "1 error");
    open_diagnoses(browser, "flows", "EAST", (".box:not(.consumer)", "worker-10"), "9 errors");

    // This one is among the members of a folded line, and is not its latest.
    open_diagnoses(browser, "clients", "x2k9p-023", ("#view .badge", "3 errors"), "3 errors");
    browser.expect(".entry small", " of ");
    browser.expect(".members .chosen", &format!("{POD}23"));
    let link = browser.evaluate("location.href");
    browser.open("about:blank");
    browser.open(link.as_str().unwrap());
    browser.expect_all("#severities .error", &["3 errors"]);
    browser.click("#scope a", "Show all");
    browser.expect_all("#scope p", &[]);
}

fn assert_filter(browser: &Browser) {
    for (view, shown, rows, count) in [
        ("diagnoses", "cannot change billing-2", ".entry", 1),
        ("clients", "closed by the client 9 errors user east worker-10", "#view tbody tr", 1),
        ("consumers", "of AckWait 30 s account WEST", "#view tbody tr", 2),
        ("latency", "Publish to ack ORDERS", "#view tbody tr", 1),
        ("flows", "consumer billing-2", ".drawing", 1),
    ] {
        show(browser, view);
        browser.filter(shown);
        assert_eq!(browser.texts(rows).len(), count, "{shown}");
        // These are in the data of every view, and on the screen of none.
        for unseen in ["false", "30000000000"] {
            browser.filter(unseen);
            browser.expect("#view", "Nothing matches");
        }
    }
    browser.filter("");
}

/// What scrolls sideways, and the cells in which a short word is broken or anything sticks out.
fn crushed(browser: &Browser) -> Value {
    browser.evaluate(
        r"[...document.querySelectorAll('html, header, #view, #detail, .sheet, .timeline, td, th')]
            .filter(it => it.checkVisibility())
            .filter(it => it.scrollWidth > it.clientWidth + 1 || (it.matches('td') && (() => {
                const texts = document.createTreeWalker(it, NodeFilter.SHOW_TEXT), range = new Range();
                while (texts.nextNode()) {
                    for (const word of texts.currentNode.data.matchAll(/(?<!\S)\w{2,10}(?!\S)/g)) {
                        range.setStart(texts.currentNode, word.index);
                        range.setEnd(texts.currentNode, word.index + word[0].length);
                        if (range.getClientRects().length > 1) return true;
                    }
                }
            })()))
            .map(it => `${it.tagName} ${it.className}: ${it.textContent.slice(0, 80)}`)",
    )
}

fn assert_long_names_hold(browser: &Browser) {
    assert_eq!(browser.evaluate("innerWidth"), 1024);
    for view in ["flows", "latency", "consumers", "clients", "diagnoses"] {
        show(browser, view);
        assert_eq!(crushed(browser), json!([]), "in {view}");
    }
    for (words, figure) in
        [("cannot change x2k9p", ".comparison"), (&format!("{POD}23"), ".members")]
    {
        browser.filter(words);
        browser.expect(figure, "europe_west");
        assert_eq!(crushed(browser), json!([]), "in {figure}");
    }
}

#[tokio::test]
async fn names_lead_to_exactly_their_diagnoses_and_hold_however_long_they_are() {
    let Some(browser) = Browser::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("run.pcapng");
    let server = Server::builder().config(ACCOUNTS).start();
    let proxy = Proxy::builder(server.addr()).flag("--capture", &capture).start();
    namesakes(&proxy).await;
    pods(&proxy).await;
    proxy.stop().assert_success();

    let config = folder.path().join("names.toml");
    std::fs::write(&config, "[accounts]\nA1 = 'EAST'").unwrap();
    browser.open(&report_url(&[&capture, "--config".as_ref(), &config], folder.path()));
    assert_links(&browser);
    assert_filter(&browser);
    assert_long_names_hold(&browser);
    assert_eq!(browser.log(), json!([]));

    // An older server does not say which account a client is in.
    let Some(older) = Generation::all().nth(1) else { return };
    let capture = folder.path().join("older.pcapng");
    let server = Server::builder().generation(older).config(ACCOUNTS).start();
    let proxy = Proxy::builder(server.addr()).flag("--capture", &capture).start();
    namesakes(&proxy).await;
    proxy.stop().assert_success();
    browser.open("about:blank");
    browser.open(&report_url(&[&capture], folder.path()));
    open_diagnoses(&browser, "clients", r#"east "worker-1""#, ("#view a", "worker-1"), "3 errors");
    open_diagnoses(&browser, "consumers", "west", ("#view a", "billing"), "1 error");
    open_diagnoses(&browser, "flows", "west", (".box.stream", "ORDERS"), "5 errors");
}
