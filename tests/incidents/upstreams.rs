//! Upstreams that refuse the proxy, or never answer it.

use std::time::Duration;

use serde_json::json;
use tempfile::tempdir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::support::{Proxy, Raw, Server, Signal, analyze, eventually, exchange, soon};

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

/// The name of the server that a new connection leads to, if that answers in time.
async fn greeted_by(proxy: &Proxy) -> Option<String> {
    let raw = timeout(Duration::from_secs(2), Raw::open(proxy.addr())).await.ok()?;
    raw.info["server_name"].as_str().map(Into::into)
}

#[tokio::test]
async fn new_connections_avoid_a_frozen_upstream_until_it_speaks_again() {
    let [frozen, other] = ["frozen", "other"].map(|name| Server::builder().name(name).start());
    frozen.signal(Signal::STOP);
    let proxy = Proxy::builder(format!("{},{}", frozen.addr(), other.addr())).start();
    let waiting = TcpStream::connect(proxy.addr()).await.unwrap();
    let silent = proxy.expect(UNREACHABLE, "silent").await;
    silent.assert_facts(json!({"upstream": frozen.addr()})).assert_says("it is frozen, or");
    // With a reset, so that only the proxy's own probe can hear the server.
    waiting.set_zero_linger().unwrap();
    drop(waiting);
    for _ in 0..4 {
        assert_eq!(Raw::open(proxy.addr()).await.info["server_name"], "other");
    }
    frozen.signal(Signal::CONT);
    let is_back = async || greeted_by(&proxy).await.filter(|name| name == "frozen");
    assert!(eventually(is_back).await.is_some());
    proxy.expect(UNREACHABLE, "reached-again").await;
}

#[tokio::test]
async fn a_port_where_the_client_speaks_first_is_avoided_and_found_again_too() {
    const UPGRADE: &[u8] =
        b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
        Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n";
    let [frozen, other] =
        ["frozen", "other"].map(|name| Server::builder().name(name).websocket().start());
    frozen.signal(Signal::STOP);
    let upstreams = format!("{},{}", frozen.websocket_addr(), other.websocket_addr());
    let proxy = Proxy::builder(other.addr()).websocket(upstreams).start();
    let dial = async || TcpStream::connect(proxy.websocket_addr()).await.unwrap();
    let mut waiting = dial().await;
    waiting.write_all(UPGRADE).await.unwrap();
    proxy
        .expect(UNREACHABLE, "silent")
        .await
        .assert_facts(json!({"upstream": frozen.websocket_addr()}));
    for _ in 0..4 {
        exchange(&mut dial().await, UPGRADE, br#""server_name":"other""#).await;
    }
    frozen.signal(Signal::CONT);
    let is_back = async || {
        let (mut socket, mut answer) = (dial().await, Vec::new());
        socket.write_all(UPGRADE).await.unwrap();
        while !answer.ends_with(b"} \r\n") && socket.read_buf(&mut answer).await.ok()? > 0 {}
        String::from_utf8_lossy(&answer).contains(r#""server_name":"frozen""#).then_some(())
    };
    assert!(eventually(is_back).await.is_some());
}
