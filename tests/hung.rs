//! A connection that one side has left gives up its place under `--max-connections`.

mod support;

use std::io::ErrorKind;
use std::time::Duration;

use support::{Proxy, Raw, Server, Signal, eventually, soon};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

const TIMEOUT: Duration = Duration::from_millis(100);

fn with_one_place(upstream: std::net::SocketAddr, timeout: Duration) -> Proxy {
    let builder = Proxy::builder(upstream).flag("--max-connections", "1");
    builder.flag("--half-close-timeout", format!("{}ms", timeout.as_millis())).start()
}

/// Waits until a new client is no longer refused. A silent upstream counts as a free place.
async fn expect_a_free_place(proxy: &Proxy) {
    let admitted = eventually(async || {
        let (mut client, mut first) = (TcpStream::connect(proxy.addr()).await.unwrap(), [0]);
        let greeting = timeout(Duration::from_secs(2), client.read_exact(&mut first)).await;
        (greeting.is_err() || first == *b"I").then_some(())
    });
    assert!(admitted.await.is_some(), "{}", proxy.stderr());
}

#[tokio::test]
async fn a_client_that_the_server_dropped_gives_up_its_place_and_loses_no_byte() {
    let server = Server::builder().config("ping_interval: \"300ms\", ping_max: 1").start();
    let proxy = with_one_place(server.addr(), TIMEOUT);
    let mut hung = proxy.raw("hung").await;
    expect_a_free_place(&proxy).await;
    let mut rest = String::new();
    soon("the close", hung.socket.read_to_string(&mut rest)).await.unwrap();
    assert!(rest.ends_with("-ERR 'Stale Connection'\r\n"), "{rest}");
}

#[tokio::test]
async fn a_client_that_left_a_frozen_server_gives_up_its_place() {
    let server = Server::start();
    let proxy = with_one_place(server.addr(), TIMEOUT);
    let client = Raw::open(proxy.addr()).await;
    server.signal(Signal::STOP);
    drop(client);
    expect_a_free_place(&proxy).await;
}

/// A proxy with the test at both ends: the client's, then the server's.
async fn by_hand(timeout: Duration) -> (Proxy, TcpListener, TcpStream, TcpStream) {
    let upstream = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = with_one_place(upstream.local_addr().unwrap(), timeout);
    let client = TcpStream::connect(proxy.addr()).await.unwrap();
    let (server, _) = soon("the dial", upstream.accept()).await.unwrap();
    (proxy, upstream, client, server)
}

#[tokio::test]
async fn a_client_that_stopped_reading_keeps_its_place_until_the_server_is_gone() {
    let (proxy, _upstream, mut client, mut server) = by_hand(TIMEOUT).await;
    // The last write waits out twice the longest timeout.
    while let Ok(written) = timeout(TIMEOUT * 12, server.write(&[0; 1 << 16])).await {
        written.unwrap();
    }
    client.write_all(b"x").await.unwrap();
    assert_eq!(soon("a byte", server.read_u8()).await.unwrap(), b'x');

    server.set_zero_linger().unwrap();
    drop(server);
    expect_a_free_place(&proxy).await;
    let ending = soon("the end", client.read_to_end(&mut Vec::new())).await;
    assert_eq!(ending.unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[tokio::test]
async fn a_half_closed_connection_stays_while_bytes_move() {
    let (_proxy, _upstream, mut client, mut server) = by_hand(TIMEOUT * 15).await;
    server.shutdown().await.unwrap();
    for byte in 0..25 {
        client.write_u8(byte).await.unwrap();
        assert_eq!(soon("a byte", server.read_u8()).await.unwrap(), byte);
        sleep(TIMEOUT).await;
    }
}
