//! The page over plain HTTP among many tabs, and when the proxy freezes, restarts or changes its token.

use serde_json::json;

use crate::browser::{Browser, PLAIN_HOST};
use crate::publish_out_of_turn;
use crate::support::{Proxy, Server, Signal};

#[tokio::test]
async fn a_seventh_tab_is_live_copies_a_command_and_saves_all_that_is_counted() {
    let Some(browser) = Browser::start() else { return };
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).http().flag("--http-allow-host", PLAIN_HOST).start();
    for _ in 0..7 {
        browser.open_tab(&format!("http://{}/", proxy.http_addr()));
        browser.expect("#link", "Live");
    }
    // Most of these are held back, for a count that is not due yet.
    let mut client = proxy.raw("checkout").await;
    for _ in 0..40 {
        publish_out_of_turn(&mut client, "new").await;
    }
    browser.expect("#severities", "40 errors");
    browser.click("#save", "");
    let report = browser.downloaded("natsleuth-report.html");
    browser.open(&format!("file://{}#clients", report.display()));
    browser.expect("#link", "Report");
    browser.expect_all("#view .badge", &["40 errors"]);

    // The page shows a zero-width space as an escape.
    client.create_stream("it's\u{200b}", json!({"subjects": ["audit"]})).await;
    client.request("audit", &[("Nats-Rollup", "sub")], "").await;
    let printed = proxy.expect_where("a refusal", |it| it.rule() == "rollup-rejected").await;
    let mut parts = printed["fixes"][0].as_str().unwrap().split('`');
    let command = parts.find(|it| it.starts_with("nats ") && it.contains('\u{200b}')).unwrap();
    browser.open(&format!("http://{PLAIN_HOST}:{}/", proxy.http_addr().port()));
    assert_eq!(browser.evaluate("isSecureContext"), false);
    browser.expect("#detail", "rollup-rejected");
    browser.click(".fix .command button", "Copy");
    browser.expect_clipboard(command);
}

#[tokio::test]
async fn a_freeze_a_restart_and_a_changed_token_are_each_said() {
    let Some(browser) = Browser::start() else { return };
    let server = Server::start();
    let start = |address: &str, token: &str| {
        Proxy::builder(server.addr()).flag("--http", address).flag("--http-token", token).start()
    };
    let proxy = start("127.0.0.1:0", "sesame");
    let address = proxy.http_addr().to_string();
    browser.open(&format!("http://anyone:sesame@{address}/"));
    publish_out_of_turn(&mut proxy.raw("checkout").await, "new").await;
    browser.expect(".entry", "checkout");

    proxy.signal(Signal::STOP);
    browser.expect("#link", "Not responding");
    browser.expect("#notices", "may be frozen. What is shown is from");
    proxy.signal(Signal::CONT);
    browser.expect("#link", "Live");
    assert!(browser.texts("#notices p").is_empty());

    proxy.stop().assert_success();
    let proxy = start(&address, "sesame");
    // Its first line has the number of the one that the page holds.
    publish_out_of_turn(&mut proxy.raw("billing").await, "new").await;
    browser.expect("#notices", "natsleuth restarted at");
    browser.expect(".entry", "billing");
    assert_eq!(browser.texts(".entry").len(), 1);
    browser.click("#notices button", "Dismiss");
    browser.expect_all("#notices p", &[]);

    proxy.stop().assert_success();
    let _proxy = start(&address, "barley");
    browser.expect("#link", "Token changed");
    browser.expect("#notices", "Reload the page");
}
