//! What the pictures and the tables of a report say.

use serde_json::json;

use crate::browser::Browser;
use crate::report_url;
use crate::support::{Outcome, fixture, natsleuth};

#[test]
fn healthy_consumers_look_healthy_and_figures_are_whole() {
    let Some(browser) = Browser::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let open = |recording, view: &str| {
        browser.open("about:blank");
        browser.open(&(report_url(&[&fixture(recording)], folder.path()) + view));
    };

    open("healthy-slow-handler-in-progress", "#consumers");
    browser.expect("#view tr:has(.gauge.info)", "+WPI, silent up to 25");
    assert!(browser.texts("#view .error, #view .warning").is_empty());

    open("healthy-consumers-without-acks", "#consumers");
    browser.expect_all(
        "#view td.against",
        &[
            "needs no acksby its ack policy",
            "needs no acksby its ack policy",
            "may need no acksits ack policy was not seen",
        ],
    );

    open("stan-never-acked", "");
    browser.expect_all(".lane .mark.copy text", &["copy 1", "copy 2", "copy 3", "copy 4"]);
    browser.press("3");
    browser.click("#view .found a", "warning");
    browser.expect("#scope", "channel");
    browser.expect("#detail", "never-acked");

    open("consumer-update-omits-fields", "");
    browser.expect(".comparison tr", "ack_wait30 s60 s");

    open("slow-handler-push", "");
    browser.click(".fix .command button", "Copy");
    browser.expect_clipboard("nats consumer edit REPORTS builder --wait 3s");
    browser.press("3");
    browser.expect("#view tr:has(.gauge.error)", "builder");
    assert_eq!(browser.log(), json!([]));
}

#[test]
fn the_terminal_table_says_the_same_of_healthy_consumers() {
    let captures = ["healthy-slow-handler-in-progress", "healthy-consumers-without-acks"];
    let table = Outcome::of(natsleuth().arg("analyze").args(captures.map(fixture))).stderr;
    for remark in
        ["(sends +WPI; silent for at most 251 ms)", "(needs no acks)", "(may need no acks)"]
    {
        assert!(table.contains(remark), "{table}");
    }
}
