//! Real servers that are absent, killed, frozen or rolled, behind the proxy.

mod support;

use serde_json::json;
use support::{Proxy, Server, analyze, soon};
use tempfile::tempdir;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

const UNREACHABLE: &str = "upstream-unreachable";

async fn be_turned_away(proxy: &Proxy) {
    let mut socket = TcpStream::connect(proxy.addr()).await.unwrap();
    assert_eq!(soon("the close", socket.read(&mut [0])).await.unwrap_or(0), 0);
}

#[tokio::test]
async fn an_absent_upstream_is_an_error_live_and_in_both_kinds_of_capture() {
    let (mut server, folder) = (Server::start(), tempdir().unwrap());
    server.kill();
    let capture = folder.path().join("all.pcapng");
    let proxy = Proxy::builder(server.addr())
        .flag("--capture", &capture)
        .flag("--flight-recorder", folder.path())
        .start();
    be_turned_away(&proxy).await;
    let live = proxy.expect(UNREACHABLE, "refused").await;
    live.assert_facts(json!({"upstream": server.addr(), "failed_dials": 1}));
    assert_eq!(live.severity(), "error");

    server.restart();
    proxy.raw("back").await;
    proxy.expect(UNREACHABLE, "reached-again").await;
    proxy.stop().assert_only(&[UNREACHABLE]);
    for file in [capture.to_str(), live["recording"].as_str()] {
        let outcome = analyze(file.unwrap());
        let again = outcome.expect(UNREACHABLE, "refused");
        assert_eq!((again.summary(), again.severity()), (live.summary(), "error"));
    }
}

#[tokio::test]
async fn an_upstream_that_another_makes_up_for_is_a_notice() {
    let (mut dead, alive) = (Server::start(), Server::start());
    dead.kill();
    let proxy = Proxy::builder(format!("{},{}", dead.addr(), alive.addr())).start();
    proxy.raw("served").await;
    proxy.expect(UNREACHABLE, "refused").await.assert_facts(json!({"upstream": dead.addr()}));
    proxy.stop().assert_quiet();
}
