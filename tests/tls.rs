//! Every arrangement of TLS, between real clients and a real server.

mod support;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use async_nats::{Client, ConnectOptions};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use support::{PATIENCE, Proxy, ProxyBuilder, Raw, Server, exchange, soon};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

/// An authority, and the certificates that it signed for the server, the proxy and a user.
struct Pki {
    folder: TempDir,
    authority: CertifiedIssuer<'static, KeyPair>,
}

impl Pki {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(DnType::CommonName, format!("authority {}", fastrand::u32(..)));
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let pki = Self { folder, authority };
        fs::write(pki.file("ca.pem"), pki.authority.pem()).unwrap();
        for holder in ["server", "proxy", "user"] {
            pki.issue(holder, "127.0.0.1");
        }
        pki
    }

    fn issue(&self, holder: &str, name: &str) {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new([name.to_owned()]).unwrap();
        let certificate = params.signed_by(&key, &self.authority).unwrap();
        fs::write(self.file(&format!("{holder}.pem")), certificate.pem()).unwrap();
        fs::write(self.file(&format!("{holder}.key")), key.serialize_pem()).unwrap();
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn tls_block(&self, settings: &str) -> String {
        let [cert, key, ca] = ["server.pem", "server.key", "ca.pem"].map(|name| self.file(name));
        format!(
            "tls {{ cert_file: {cert:?}, key_file: {key:?}, ca_file: {ca:?}, timeout: 30\n{settings} }}"
        )
    }

    fn server(&self, settings: &str) -> Server {
        Server::builder().config(self.tls_block(settings)).start()
    }

    fn towards_clients(&self, proxy: ProxyBuilder) -> ProxyBuilder {
        proxy.flag("--tls-cert", self.file("proxy.pem")).flag("--tls-key", self.file("proxy.key"))
    }

    fn towards_server(&self, server: &Server) -> ProxyBuilder {
        Proxy::builder(server.addr()).flag("--upstream-ca", self.file("ca.pem"))
    }

    fn both_sides(&self, server: &Server) -> ProxyBuilder {
        self.towards_clients(self.towards_server(server))
    }

    fn with_identity(&self, proxy: ProxyBuilder) -> ProxyBuilder {
        proxy
            .flag("--upstream-cert", self.file("proxy.pem"))
            .flag("--upstream-key", self.file("proxy.key"))
    }

    fn client(&self) -> ConnectOptions {
        ConnectOptions::new().require_tls(true).add_root_certificates(self.file("ca.pem"))
    }

    #[expect(deprecated, reason = "ring is the only provider that is built")]
    async fn handshake(&self, socket: TcpStream) -> impl AsyncRead + AsyncWrite + Unpin + use<> {
        let mut roots = RootCertStore::empty();
        roots.add(self.authority.der().clone()).unwrap();
        let config = ClientConfig::builder_with_provider(ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let handshake =
            TlsConnector::from(Arc::new(config)).connect("127.0.0.1".try_into().unwrap(), socket);
        soon("the handshake", handshake).await.unwrap()
    }
}

const BAD_STREAM: &str = r#"{"name":"BAD","max_age":1000000000,"duplicate_window":9000000000}"#;

async fn make_a_mistake(client: &Client, stream: &str) {
    let (subject, config) =
        (format!("$JS.API.STREAM.CREATE.{stream}"), BAD_STREAM.replace("BAD", stream));
    let reply = client.request(subject, config.into()).await.unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&reply.payload).unwrap()["error"]["err_code"],
        10052
    );
}

/// The client connects, and the proxy reads its traffic well enough to diagnose a mistake.
async fn assert_diagnoses(proxy: &Proxy, options: ConnectOptions) -> Client {
    let name = format!("S{}", fastrand::u32(..));
    let client = proxy.connect_with(options.name(&name).request_timeout(Some(PATIENCE))).await;
    make_a_mistake(&client, &name).await;
    proxy
        .expect_where("api-error", |it| it.rule() == "api-error" && it["client"]["name"] == name)
        .await;
    client
}

async fn assert_fails(proxy: &Proxy, options: ConnectOptions, reason: &str) {
    assert!(options.connection_timeout(PATIENCE).connect(proxy.url()).await.is_err());
    expect_failure(proxy, reason).await;
}

async fn expect_failure(proxy: &Proxy, reason: &str) {
    proxy
        .expect_where(reason, |it| it.rule() == "tls-failed" && it.to_string().contains(reason))
        .await;
}

/// Whether the server's connection with this client is encrypted.
fn server_sees_tls(server: &Server, client: &Client) -> bool {
    let connz = server.monitor(&format!("connz?cid={}", client.server_info().client_id)).unwrap();
    connz["connections"].as_array().unwrap()[0].get("tls_version").is_some()
}

#[tokio::test]
async fn without_certificates_tls_passes_through_with_the_clients_identity() {
    let pki = Pki::new();
    let server = pki.server("verify: true");
    let proxy = Proxy::builder(server.addr()).arg("--hide-cluster-urls").start();
    let options = pki.client().add_client_certificate(pki.file("user.pem"), pki.file("user.key"));
    make_a_mistake(&proxy.connect_with(options).await, "UNSEEN").await;
    let outcome = proxy.stop();
    assert_eq!(outcome.of_rule("traffic-unreadable").len(), 1, "{outcome}");
    assert!(outcome.of_rule("api-error").is_empty(), "{outcome}");
}

#[tokio::test]
async fn tls_after_info_is_ended_and_started_again() {
    let pki = Pki::new();
    let server = pki.server("");
    // The system's roots, with no flag for the server's side.
    let proxy = Proxy::builder(server.addr()).env("SSL_CERT_FILE", pki.file("ca.pem"));
    let proxy = pki.towards_clients(proxy).start();
    let client = assert_diagnoses(&proxy, pki.client()).await;
    assert!(server_sees_tls(&server, &client));
    // A health check is no failed handshake.
    drop(Raw::open(proxy.addr()).await);
    proxy.stop().assert_only(&["api-error"]);
}

#[tokio::test]
async fn large_messages_and_a_half_close_cross_both_sessions() {
    let pki = Pki::new();
    let server = pki.server("");
    let proxy = pki.both_sides(&server).start();
    let mut client = pki.handshake(Raw::open(proxy.addr()).await.socket.into_inner()).await;
    let payload: String = std::iter::repeat_with(fastrand::alphanumeric).take(1_000_000).collect();
    let repeated = |verb| format!("{verb} {}\r\n{payload}\r\n", payload.len()).repeat(12);
    let script = format!("CONNECT {{\"verbose\":false}}\r\nSUB a 1\r\n{}", repeated("PUB a"));
    client.write_all(script.as_bytes()).await.unwrap();
    client.shutdown().await.unwrap();
    let mut echoed = String::new();
    soon("the echo", client.read_to_string(&mut echoed)).await.unwrap();
    assert!(
        echoed.replace("PING\r\n", "") == repeated("MSG a 1"),
        "{} bytes came back",
        echoed.len()
    );
}

#[tokio::test]
async fn a_handshake_before_info_is_followed() {
    let pki = Pki::new();
    let server = pki.server("handshake_first: true");
    assert_diagnoses(&pki.both_sides(&server).start(), pki.client().tls_first()).await;
    assert_diagnoses(&pki.towards_server(&server).start(), ConnectOptions::new()).await;
}

#[tokio::test]
async fn a_server_that_takes_the_handshake_first_or_later_gets_both() {
    let pki = Pki::new();
    let server = pki.server("handshake_first: auto");
    assert_diagnoses(&pki.both_sides(&server).start(), pki.client()).await;
    assert_diagnoses(&pki.both_sides(&server).arg("--tls-first").start(), pki.client().tls_first())
        .await;
}

#[tokio::test]
async fn clients_may_shake_hands_first_when_the_server_does_not() {
    let pki = Pki::new();
    let (plain, encrypted) = (Server::start(), pki.server(""));
    for proxy in [pki.towards_clients(Proxy::builder(plain.addr())), pki.both_sides(&encrypted)] {
        assert_diagnoses(&proxy.arg("--tls-first").start(), pki.client().tls_first()).await;
    }
}

#[tokio::test]
async fn optional_tls_stays_the_clients_choice() {
    let pki = Pki::new();
    let server = Server::builder().config(pki.tls_block("")).config("allow_non_tls: true").start();
    let proxy = pki
        .towards_clients(Proxy::builder(server.addr()).env("SSL_CERT_FILE", pki.file("ca.pem")))
        .start();
    assert!(server_sees_tls(&server, &assert_diagnoses(&proxy, pki.client()).await));
    assert!(!server_sees_tls(&server, &assert_diagnoses(&proxy, ConnectOptions::new()).await));
}

#[tokio::test]
async fn tls_towards_clients_alone_is_added_to_info_and_enforced() {
    let (pki, server) = (Pki::new(), Server::start());
    let proxy = pki.towards_clients(Proxy::builder(server.addr())).start();
    assert!(!server_sees_tls(&server, &assert_diagnoses(&proxy, pki.client()).await));

    let mut plaintext = Raw::open(proxy.addr()).await;
    assert_eq!(plaintext.info["tls_required"], true);
    plaintext.send("PING\r\n").await;
    assert_eq!(plaintext.line().await, None);
    expect_failure(&proxy, "the client sent plaintext").await;
}

#[tokio::test]
async fn tls_towards_the_server_alone_is_removed_from_info() {
    let pki = Pki::new();
    let server = pki.server("");
    let by_url =
        Proxy::builder(format!("tls://{}", server.addr())).env("SSL_CERT_FILE", pki.file("ca.pem"));
    let unverified = Proxy::builder(server.addr()).arg("--upstream-insecure");
    for proxy in [pki.towards_server(&server), by_url, unverified].map(ProxyBuilder::start) {
        assert_eq!(Raw::open(proxy.addr()).await.info.get("tls_required"), None);
        assert!(server_sees_tls(&server, &assert_diagnoses(&proxy, ConnectOptions::new()).await));
    }
}

#[tokio::test]
async fn the_server_is_verified() {
    let pki = Pki::new();
    pki.issue("server", "nats.example");
    let (server, plain, stranger) = (pki.server(""), Server::start(), Pki::new());
    for (proxy, reason) in [
        (stranger.towards_server(&server).start(), "is not signed by a trusted authority"),
        (pki.towards_server(&server).start(), "is not for the name 127.0.0.1"),
        (pki.towards_server(&plain).start(), "the server does not offer TLS"),
    ] {
        assert_fails(&proxy, ConnectOptions::new(), reason).await;
    }
    let proxy = pki.towards_server(&server).flag("--upstream-name", "nats.example").start();
    assert_diagnoses(&proxy, ConnectOptions::new()).await;
}

#[tokio::test]
async fn the_proxys_identity_serves_only_clients_that_have_their_own() {
    let pki = Pki::new();
    let server = pki.server("verify: true");
    let proxy = pki
        .with_identity(pki.both_sides(&server))
        .flag("--tls-client-ca", pki.file("ca.pem"))
        .start();
    let holding =
        |of: &Pki| pki.client().add_client_certificate(of.file("user.pem"), of.file("user.key"));
    assert_diagnoses(&proxy, holding(&pki)).await;
    assert_fails(&proxy, pki.client(), "the client showed no certificate").await;
    assert_fails(&proxy, holding(&Pki::new()), "is not signed by the authority in --tls-client-ca")
        .await;
}

#[tokio::test]
async fn the_proxys_identity_is_lent_only_when_asked() {
    let pki = Pki::new();
    let server = pki.server("verify: true");
    assert_fails(&pki.both_sides(&server).start(), pki.client(), "(--upstream-cert)").await;

    let unasked = pki.with_identity(pki.both_sides(&server)).start();
    unasked.expect_log("--upstream-cert is withheld").await;
    assert_fails(&unasked, pki.client(), "--lend-upstream-cert").await;
    let trusting = pki.server("");
    assert_diagnoses(&pki.with_identity(pki.both_sides(&trusting)).start(), pki.client()).await;

    let proxy = pki.with_identity(pki.towards_server(&server)).arg("--lend-upstream-cert").start();
    assert_diagnoses(&proxy, ConnectOptions::new()).await;
}

#[tokio::test]
async fn a_renewed_certificate_is_used_once_its_key_has_followed() {
    let (old, new, server) = (Pki::new(), Pki::new(), Server::start());
    let proxy = old.towards_clients(Proxy::builder(server.addr())).start();
    let earlier = proxy.connect_with(old.client()).await;

    fs::copy(new.file("proxy.pem"), old.file("proxy.pem")).unwrap();
    assert_diagnoses(&proxy, old.client()).await;
    proxy.expect_log("keeping the previous certificates").await;

    fs::copy(new.file("proxy.key"), old.file("proxy.key")).unwrap();
    assert_diagnoses(&proxy, new.client()).await;
    assert_fails(&proxy, old.client(), "the client does not trust the authority").await;
    make_a_mistake(&earlier, "STILL").await;
}

#[tokio::test]
async fn a_stalled_handshake_is_cut() {
    let (pki, server) = (Pki::new(), Server::start());
    let proxy = pki
        .towards_clients(Proxy::builder(server.addr()))
        .flag("--capture", pki.file("cut.pcapng"))
        .flag("--handshake-timeout", "2s")
        .start();
    let mut client = Raw::open(proxy.addr()).await;
    client.send(b"\x16\x03\x01").await;
    assert_eq!(client.line().await, None);
    expect_failure(&proxy, "the client did not finish the handshake within 2 s").await;
    let (live, again) = (proxy.stop(), support::analyze(pki.file("cut.pcapng")));
    let [live, again] = [&live, &again].map(|it| it.expect("tls-failed", "client").summary());
    assert_eq!(live, again);
}

#[tokio::test]
async fn a_frozen_server_is_not_a_tls_mistake() {
    let pki = Pki::new();
    let server = pki.server("");
    server.signal(support::Signal::STOP);
    let proxies = [pki.towards_clients(Proxy::builder(server.addr())), pki.both_sides(&server)]
        .map(|builder| builder.flag("--handshake-timeout", "1s").start());
    for (proxy, is_in_doubt) in proxies.into_iter().zip([true, false]) {
        let _client = TcpStream::connect(proxy.addr()).await.unwrap();
        let silent = proxy.expect("upstream-unreachable", "silent").await;
        assert_eq!(silent.says("waits for the client to speak first"), is_in_doubt, "{silent}");
        proxy.stop().assert_only(&["upstream-unreachable"]);
    }
}

#[tokio::test]
async fn a_server_that_gives_up_on_a_client_that_waits_for_info_wants_tls_first() {
    let pki = Pki::new();
    let config = pki.tls_block("handshake_first: true").replace("timeout: 30", "timeout: 2");
    let server = Server::builder().config(config).start();
    let proxies =
        [Proxy::start(&server), pki.towards_clients(Proxy::builder(server.addr())).start()];
    // A busy machine can move the server's close out of the time in which it is evidence.
    let tries = proxies.iter().map(|proxy| {
        support::eventually(async || {
            let mut client = TcpStream::connect(proxy.addr()).await.unwrap();
            _ = tokio::io::AsyncReadExt::read(&mut client, &mut [0]).await;
            proxy.diagnoses().into_iter().find(|it| it.is("tls-failed", "server"))
        })
    });
    for found in futures_util::future::join_all(tries).await {
        found.expect("tls-failed").assert_fix("`handshake_first`");
    }
}

#[tokio::test]
async fn the_mqtt_port_takes_tls_to_a_server_with_or_without() {
    const CONNECT: &[u8] = b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01a";
    const ACCEPTED: &[u8] = b"\x20\x02\x00\x00";
    let pki = Pki::new();
    for (settings, scheme) in [(pki.tls_block(""), ""), (String::new(), "mqtt://")] {
        let server = Server::builder().mqtt_with(&settings).start();
        let proxy = pki.both_sides(&server).mqtt(format!("{scheme}{}", server.mqtt_addr())).start();
        let mut device = pki.handshake(TcpStream::connect(proxy.mqtt_addr()).await.unwrap()).await;
        exchange(&mut device, CONNECT, ACCEPTED).await;
        let outcome = proxy.stop();
        assert!(outcome.of_rule("traffic-unreadable").is_empty(), "{outcome}");
    }
}

#[tokio::test]
async fn the_websocket_port_takes_tls() {
    let pki = Pki::new();
    let server = Server::builder().websocket_with(&pki.tls_block("")).start();
    let proxy =
        pki.both_sides(&server).websocket(format!("wss://{}", server.websocket_addr())).start();
    let options = pki.client().connection_timeout(PATIENCE).request_timeout(Some(PATIENCE));
    let client = options.connect(format!("wss://{}", proxy.websocket_addr())).await.unwrap();
    make_a_mistake(&client, "BROWSER").await;
    let diagnosis = proxy.expect_where("api-error", |it| it.rule() == "api-error").await;
    diagnosis.assert_facts(json!({"stream": "BROWSER"}));
}

#[tokio::test]
async fn a_lookup_over_tls_explains_an_mqtt_failure_over_tls() {
    const CONNECT: &[u8] = b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01a";
    const ACCOUNT: &str =
        "accounts { A { jetstream: {max_streams: 3}, users: [{user: a}] } }\nno_auth_user: a";
    let pki = Pki::new();
    let tls = pki.tls_block("");
    let server = Server::builder().config(&tls).config(ACCOUNT).mqtt_with(&tls).start();
    let (url, context) = (format!("tls://{}", server.addr()), pki.file("context.json"));
    fs::write(&context, json!({"url": url, "ca": pki.file("ca.pem")}).to_string()).unwrap();
    let proxy = || pki.both_sides(&server).mqtt(server.mqtt_addr());
    for proxy in [
        proxy().flag("--lookup", &url).env("SSL_CERT_FILE", pki.file("ca.pem")),
        proxy().flag("--lookup-context", &context),
    ] {
        let proxy = proxy.start_with_lookups(1).await;
        let connect = async || {
            let socket = TcpStream::connect(proxy.mqtt_addr()).await.unwrap();
            let mut device = pki.handshake(socket).await;
            device.write_all(CONNECT).await.unwrap();
            let _ = soon("the close", device.read_u8()).await;
        };
        let diagnosis = proxy.provoke_lookup("mqtt-setup-failed", connect).await;
        diagnosis.assert_facts(json!({"stream": "$MQTT_out", "max_streams": 3}));
    }
}

#[tokio::test]
async fn a_lookup_says_why_its_handshake_failed() {
    let (pki, stranger) = (Pki::new(), Pki::new());
    let server = pki.server("verify: true");
    for (trusted, reason) in
        [(&stranger, "not signed by a trusted authority"), (&pki, "wants a client certificate")]
    {
        let proxy = Proxy::builder(server.addr()).flag("--lookup", server.url());
        proxy.env("SSL_CERT_FILE", trusted.file("ca.pem")).start().expect_log(reason).await;
    }
}

#[tokio::test]
async fn the_proxy_protocol_serves_both_kinds_of_client_of_a_server_that_takes_either() {
    let pki = Pki::new();
    // As `auto`, but with time for a hello on a busy machine.
    let config = pki.tls_block("handshake_first: \"500ms\"") + "\nproxy_protocol: true";
    let server = Server::builder().config(config).start();
    for builder in [Proxy::builder(server.addr()), pki.both_sides(&server)] {
        let proxy = builder.arg("--proxy-protocol").start();
        for options in [pki.client(), pki.client().tls_first()] {
            proxy.connect_with(options).await.flush().await.unwrap();
        }
        proxy.stop().assert_quiet();
    }
}

#[tokio::test]
async fn pem_files_may_have_a_byte_order_mark() {
    let pki = Pki::new();
    for name in ["proxy.pem", "proxy.key"] {
        let text = format!("\u{feff}{}", fs::read_to_string(pki.file(name)).unwrap());
        let saved = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        fs::write(pki.file(name), saved).unwrap();
    }
    let server = Server::start();
    let proxy = pki.towards_clients(Proxy::builder(server.addr())).start();
    proxy.connect_with(pki.client()).await.flush().await.unwrap();
}

#[tokio::test]
async fn a_tls_server_without_the_proxy_protocol_is_named_and_no_client_is_blamed() {
    let pki = Pki::new();
    for (settings, client) in [
        ("", pki.client()),
        ("handshake_first: auto", pki.client()),
        ("handshake_first: true", pki.client().tls_first()),
    ] {
        let server = pki.server(settings);
        for builder in [Proxy::builder(server.addr()), pki.both_sides(&server)] {
            let proxy = builder.arg("--proxy-protocol").start();
            assert!(client.clone().connect(proxy.url()).await.is_err());
            let found = proxy.expect("proxy-header-refused", "taken-for-tls").await;
            assert_eq!(proxy.stop().diagnoses, [found], "{settings}");
        }
    }
}
