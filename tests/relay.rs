//! Whatever passes through the proxy arrives unchanged, and one connection's trouble stays its own.

mod support;

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use support::{
    Generation, Outcome, Proxy, ProxyBuilder, Raw, Server, Signal, eventually, natsleuth, soon,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};

const LOGIN: &str = "authorization { token: right }";

/// A proxy in front of a listener that the test plays by hand.
struct Bench {
    proxy: Proxy,
    upstream: TcpListener,
}

impl Bench {
    async fn start() -> Self {
        Self::with(|proxy, _| proxy).await
    }

    async fn with(settings: impl FnOnce(ProxyBuilder, SocketAddr) -> ProxyBuilder) -> Self {
        let upstream = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = upstream.local_addr().unwrap();
        Self { proxy: settings(Proxy::builder(address), address).start(), upstream }
    }

    /// The client's and the server's end of a new connection.
    async fn connect(&self) -> (TcpStream, TcpStream) {
        self.connect_to(self.proxy.addr()).await
    }

    /// Two connections: one with the client's end first, and one with the server's.
    async fn connect_both_ways(&self) -> [(TcpStream, TcpStream); 2] {
        let (client, server) = self.connect().await;
        [self.connect().await, (server, client)]
    }

    async fn connect_to(&self, listener: SocketAddr) -> (TcpStream, TcpStream) {
        let client = TcpStream::connect(listener).await.unwrap();
        let (server, _) = soon("the dial", self.upstream.accept()).await.unwrap();
        client.set_nodelay(true).unwrap();
        server.set_nodelay(true).unwrap();
        (client, server)
    }
}

async fn assert_passes(from: &mut TcpStream, to: &mut TcpStream, bytes: &[u8]) {
    from.write_all(bytes).await.unwrap();
    let mut arrived = vec![0; bytes.len()];
    soon("the bytes", to.read_exact(&mut arrived)).await.unwrap();
    assert_eq!(arrived, bytes);
}

/// Everything up to the end of the stream, and the error if that was not a FIN.
async fn rest(mut socket: impl AsyncRead + Unpin) -> (Vec<u8>, Option<ErrorKind>) {
    let mut bytes = Vec::new();
    let ending = soon("the end", socket.read_to_end(&mut bytes)).await;
    (bytes, ending.err().map(|error| error.kind()))
}

fn noise(rng: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    rng.fill(&mut bytes);
    bytes
}

/// Valid operations, which an odd seed goes on to damage.
fn traffic(seed: u64, greeting: &str, verb: &str) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    let mut bytes = greeting.as_bytes().to_vec();
    for _ in 0..rng.usize(..200) {
        let length = if rng.u8(..40) == 0 { rng.usize(..300_000) } else { rng.usize(..200) };
        bytes.extend(format!("{verb} {length}\r\n").bytes());
        bytes.extend(noise(&mut rng, length));
        bytes.extend(if rng.bool() { &b"\r\n"[..] } else { b"\r\nPING\r\n" });
    }
    if seed % 2 == 1 {
        let at = rng.usize(..bytes.len());
        let damage =
            [noise(&mut rng, 999), b"\r\nPUB a 999999999\r\n".into(), b"\x16\x03\x01".into()];
        bytes.splice(at..at, rng.choice(damage).unwrap());
        bytes.truncate(rng.usize(at..bytes.len()) + 1);
    }
    bytes
}

async fn send_in_pieces(mut socket: impl AsyncWrite + Unpin, mut bytes: &[u8], seed: u64) {
    let mut rng = Rng::with_seed(seed);
    while !bytes.is_empty() {
        let most = 1 << rng.u8(..18);
        let (piece, later) = bytes.split_at(rng.usize(1..=most).min(bytes.len()));
        socket.write_all(piece).await.unwrap();
        bytes = later;
    }
    socket.shutdown().await.unwrap();
}

#[tokio::test]
async fn valid_and_broken_streams_arrive_byte_for_byte_on_every_listener() {
    let bench = Bench::with(|proxy, upstream| proxy.mqtt(upstream).websocket(upstream)).await;
    let listeners = [bench.proxy.addr(), bench.proxy.mqtt_addr(), bench.proxy.websocket_addr()];
    for (seed, listener) in (0..36).zip(listeners.into_iter().cycle()) {
        let up = traffic(seed, "CONNECT {}\r\n", "PUB a");
        let down = traffic(seed / 2, "INFO {\"connect_urls\":[\"a:1\"]} \r\n", "MSG a 1");
        let (mut client, mut server) = bench.connect_to(listener).await;
        let ((client_in, client_out), (server_in, server_out)) = (client.split(), server.split());
        let (at_server, at_client, (), ()) = tokio::join!(
            rest(server_in),
            rest(client_in),
            send_in_pieces(client_out, &up, seed),
            send_in_pieces(server_out, &down, !seed),
        );
        assert!(at_server == (up, None), "seed {seed}, towards the server");
        assert!(at_client == (down, None), "seed {seed}, towards the client");
    }
    bench.proxy.stop().assert_success();
}

#[tokio::test]
async fn either_side_may_speak_first_and_close_its_half() {
    let bench = Bench::start().await;
    for (mut first, mut second) in bench.connect_both_ways().await {
        assert_passes(&mut first, &mut second, b"PING\r\n").await;
        first.shutdown().await.unwrap();
        assert_eq!(rest(&mut second).await, (vec![], None));
        assert_passes(&mut second, &mut first, b"PONG\r\n").await;
        drop(second);
        assert_eq!(rest(first).await, (vec![], None));
    }
}

#[tokio::test]
async fn a_reset_follows_the_bytes_before_it() {
    let bench = Bench::start().await;
    for (mut resetter, mut survivor) in bench.connect_both_ways().await {
        assert_passes(&mut survivor, &mut resetter, b"PING\r\n").await;
        resetter.write_all(b"-ERR 'last words'\r\n").await.unwrap();
        resetter.set_zero_linger().unwrap();
        drop(resetter);
        let expected = (b"-ERR 'last words'\r\n".into(), Some(ErrorKind::ConnectionReset));
        assert_eq!(rest(survivor).await, expected);
    }
}

#[tokio::test]
async fn a_client_that_never_reads_stalls_its_server_and_nobody_else() {
    // Well above what the kernel buffers for two loopback connections.
    const TOO_MUCH: usize = 64 << 20;
    let bench = Bench::start().await;
    let (mut client, mut server) = bench.connect().await;
    let (block, mut sent) = (noise(&mut Rng::with_seed(1), 1 << 20), Vec::new());
    while let Ok(written) = timeout(Duration::from_secs(1), server.write(&block)).await {
        sent.extend_from_slice(&block[..written.unwrap()]);
        assert!(sent.len() < TOO_MUCH, "the proxy buffers for a slow client");
    }

    assert_passes(&mut client, &mut server, b"PING\r\n").await;
    let (mut other_client, mut other_server) = bench.connect().await;
    assert_passes(&mut other_server, &mut other_client, b"PING\r\n").await;

    server.shutdown().await.unwrap();
    assert!(rest(client).await == (sent, None));
}

#[tokio::test]
async fn a_byte_a_second_is_forwarded_as_it_comes() {
    let bench = Bench::start().await;
    let (mut client, mut server) = bench.connect().await;
    let (mut other_client, mut other_server) = bench.connect().await;
    for byte in b"PING\r\n".chunks(1) {
        assert_passes(&mut client, &mut server, byte).await;
        assert_passes(&mut other_client, &mut other_server, b"PING\r\n").await;
        sleep(Duration::from_secs(1)).await;
    }
}

#[tokio::test]
async fn a_server_killed_mid_message_ends_its_clients_and_serves_again_once_restarted() {
    let mut server = Server::start();
    let proxy = Proxy::start(&server);
    let mut client = proxy.raw("cut-off").await;
    client.send("PUB orders 1000\r\nthe first part").await;
    server.kill();
    let last_words = String::from_utf8(rest(&mut client.socket).await.0).unwrap();
    assert!(!last_words.contains("-ERR"), "the proxy spoke for the server: {last_words}");

    assert_eq!(rest(TcpStream::connect(proxy.addr()).await.unwrap()).await.0, b"");
    proxy.expect_log(&format!("cannot reach upstream {}", server.addr())).await;

    server.restart();
    let created = proxy.raw("back").await.api("STREAM.CREATE.A", json!({"name": "A"})).await;
    assert_eq!(created["config"]["name"], "A");
    proxy.stop().assert_success();
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn running_out_of_file_descriptors_spares_open_connections_and_passes() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let bench = Bench::start().await;
    let (mut client, mut server) = bench.connect().await;
    let usual = getrlimit(Resource::Nofile);
    let pid = Pid::from_raw(bench.proxy.pid() as i32);
    let before = prlimit(pid, Resource::Nofile, Rlimit { current: Some(3), ..usual }).unwrap();
    assert_eq!(before.current, usual.maximum, "the proxy raises its own limit");

    let mut waiting = TcpStream::connect(bench.proxy.addr()).await.unwrap();
    bench.proxy.expect_log("cannot accept a client: out of file descriptors").await;
    assert_passes(&mut client, &mut server, b"PING\r\n").await;

    prlimit(pid, Resource::Nofile, before).unwrap();
    let (mut served, _) = soon("the dial", bench.upstream.accept()).await.unwrap();
    assert_passes(&mut waiting, &mut served, b"PING\r\n").await;
}

#[tokio::test]
async fn a_client_over_the_limit_is_refused_until_another_leaves() {
    let server = Server::start();
    let proxy = Proxy::builder(server.addr()).env("NATSLEUTH_MAX_CONNECTIONS", "1").start();
    let greeting = async || {
        let mut start = [0; 4];
        TcpStream::connect(proxy.addr()).await.unwrap().read_exact(&mut start).await.unwrap();
        start
    };
    let mut first = proxy.raw("first").await;
    let refusal = rest(TcpStream::connect(proxy.addr()).await.unwrap()).await;
    assert_eq!(refusal, (b"-ERR 'maximum connections exceeded at natsleuth'\r\n".into(), None));
    proxy.expect_log("--max-connections (1) is reached").await;
    first.flush().await;

    drop(first);
    assert!(eventually(async || (greeting().await == *b"INFO").then_some(())).await.is_some());
}

#[tokio::test]
async fn draining_serves_open_connections_until_they_close() {
    let bench = Bench::with(|proxy, _| proxy.flag("--drain", "1h")).await;
    let (mut client, mut server) = bench.connect().await;
    bench.proxy.signal(Signal::TERM);
    bench.proxy.expect_log("draining").await;
    assert_passes(&mut client, &mut server, b"PING\r\n").await;
    assert_passes(&mut server, &mut client, b"PONG\r\n").await;
    drop((client, server));
    bench.proxy.wait().assert_success();
}

#[tokio::test]
async fn draining_ends_with_its_period_or_an_interrupt() {
    for (period, signal) in [("200ms", Signal::TERM), ("1h", Signal::INT)] {
        let bench = Bench::with(|proxy, _| proxy.flag("--drain", period)).await;
        let (mut client, mut server) = bench.connect().await;
        assert_passes(&mut client, &mut server, b"PING\r\n").await;
        bench.proxy.signal(signal);
        assert_eq!(rest(client).await, (vec![], None));
        bench.proxy.wait().assert_quiet();
    }
}

#[tokio::test]
async fn an_unreachable_upstream_is_named_once_without_its_password() {
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = closed.local_addr().unwrap();
    let proxy = Proxy::builder(format!("nats://me:hunter2@{address}")).start();
    for _ in 0..3 {
        assert_eq!(rest(TcpStream::connect(proxy.addr()).await.unwrap()).await.0, b"");
    }
    let outcome = proxy.stop();
    let line = format!("cannot reach upstream {address}: connection refused");
    assert_eq!(outcome.stderr.matches(&line).count(), 1, "{outcome}");
    assert!(!outcome.to_string().contains("hunter2"), "{outcome}");
}

#[track_caller]
fn assert_refuses_to_start(listen: SocketAddr, upstream: &str, cause: &str) {
    let listen = listen.to_string();
    let outcome =
        Outcome::of(natsleuth().args(["proxy", "--listen", &listen, "--upstream", upstream]));
    assert_eq!((outcome.status.code(), outcome.stderr.lines().count()), (Some(2), 1), "{outcome}");
    assert!(outcome.stderr.contains(cause), "{outcome}");
}

#[test]
fn a_port_in_use_is_one_clear_line() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let cause = format!("cannot listen on {address}: the port is already in use");
    assert_refuses_to_start(address, &address.to_string(), &cause);
}

#[test]
fn an_upstream_that_is_the_proxy_itself_is_one_clear_line() {
    let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let upstream = format!("localhost:{}", free.port());
    assert_refuses_to_start(free, &upstream, "it is this proxy's own address");
}

#[tokio::test]
async fn the_proxy_protocol_shows_the_server_the_clients_own_address() {
    let server = Server::builder().config("proxy_protocol: true").start();
    let proxy = Proxy::builder(server.addr()).arg("--proxy-protocol").start();
    let client = Raw::connect(proxy.addr(), json!({})).await;
    let port = client.socket.get_ref().local_addr().unwrap().port();
    assert_eq!(server.monitor("connz").unwrap()["connections"][0]["port"], port);
    proxy.stop().assert_quiet();
}

#[tokio::test]
async fn a_server_without_the_proxy_protocol_is_named_and_no_client_is_blamed() {
    for generation in Generation::all() {
        for (config, error) in
            [("", "Unknown Protocol Operation"), (LOGIN, "Authorization Violation")]
        {
            let server = Server::builder().generation(generation).config(config).start();
            let proxy = Proxy::builder(server.addr()).arg("--proxy-protocol").start();
            assert!(
                async_nats::ConnectOptions::with_token("right".into())
                    .connect(proxy.url())
                    .await
                    .is_err()
            );
            let found = proxy.expect("proxy-header-refused", "not-enabled").await;
            assert_eq!(found["server_error"]["description"], error);
            assert!(found.summary().contains("--proxy-protocol"), "{found}");
            assert_eq!(proxy.stop().diagnoses, [found]);
        }
    }
}

#[tokio::test]
async fn other_refusals_are_not_blamed_on_the_proxy_protocol() {
    let server = Server::builder().config(LOGIN).config("proxy_protocol: true").start();
    let proxy = Proxy::builder(server.addr()).arg("--proxy-protocol").start();
    assert!(
        async_nats::ConnectOptions::with_token("wrong".into()).connect(proxy.url()).await.is_err()
    );
    proxy.expect("auth-failed", "credentials-rejected").await;
    assert!(proxy.stop().of_rule("proxy-header-refused").is_empty());

    let full = Server::builder().config("max_connections: 1").start();
    let _only = full.connect("only").await;
    let proxy = Proxy::builder(full.addr()).arg("--proxy-protocol").start();
    Raw::open(proxy.addr()).await.expect_line("-ERR 'maximum connections").await;
    assert!(proxy.stop().of_rule("proxy-header-refused").is_empty());
}
