//! The ways from a client to the server that are compared.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use clap::ValueEnum;
use tempfile::TempDir;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::client::{Client, Security};
use crate::support::{Outcome, Process, Proxy, Server, Signal, tool, wait_until};

/// In running order, which keeps HAProxy next to natsleuth.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    Direct,
    Nginx,
    Haproxy,
    Natsleuth,
    /// natsleuth with --capture
    Capture,
    /// Direct, with the server's trace on
    Trace,
}

impl Kind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Nginx => "nginx",
            Self::Haproxy => "HAProxy",
            Self::Natsleuth => "natsleuth",
            Self::Capture => "natsleuth `--capture`",
            Self::Trace => "server trace",
        }
    }

    pub fn is_relay(self) -> bool {
        !matches!(self, Self::Direct | Self::Trace)
    }

    pub fn ends_tls(self) -> bool {
        matches!(self, Self::Haproxy | Self::Natsleuth)
    }
}

pub struct Path {
    kind: Kind,
    addr: SocketAddr,
    security: Security,
    relay: Option<Process>,
    _own_server: Option<Server>,
    _files: Option<TempDir>,
}

impl Path {
    pub fn start(kind: Kind, server: &Server, tls: bool) -> Self {
        let files = TempDir::new().unwrap();
        let certificate = tls.then(|| Certificate::generate(&files));
        let (upstream, tls) = (server.addr(), certificate.as_ref());
        let (addr, relay) = match kind {
            Kind::Direct | Kind::Trace => return Self::direct(kind, server),
            Kind::Nginx => nginx(upstream, &files),
            Kind::Haproxy => haproxy(upstream, &files, tls),
            Kind::Natsleuth => natsleuth(upstream, None, tls),
            Kind::Capture => natsleuth(upstream, Some(files.path().join("all.pcapng")), tls),
        };
        let security = match certificate {
            None => Security::Plain,
            Some(certificate) if kind == Kind::Haproxy => Security::TlsFirst(certificate.trust),
            Some(certificate) => Security::TlsAfterInfo(certificate.trust),
        };
        Self { kind, addr, security, relay: Some(relay), _own_server: None, _files: Some(files) }
    }

    /// Turns on the trace of a server that no other path uses. It logs to a file.
    pub fn traced(mut server: Server) -> Self {
        server.reload("trace: true");
        let direct = Self::direct(Kind::Trace, &server);
        Self { _own_server: Some(server), ..direct }
    }

    pub fn through(proxy: Proxy) -> Self {
        let (addr, security, relay) = (proxy.addr(), Security::Plain, Some(proxy.into_process()));
        Self { kind: Kind::Natsleuth, addr, security, relay, _own_server: None, _files: None }
    }

    fn direct(kind: Kind, server: &Server) -> Self {
        let (addr, security) = (server.addr(), Security::Plain);
        Self { kind, addr, security, relay: None, _own_server: None, _files: None }
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.addr(), &self.security)
    }

    pub fn relay(&self) -> Option<&Process> {
        self.relay.as_ref()
    }

    /// Ends the processes, and prints what natsleuth had to say.
    pub fn stop(self) -> Kind {
        let kind = self.kind;
        if let Some(outcome) = self.outcome() {
            let diagnoses = outcome.diagnoses.iter().map(|diagnosis| diagnosis.summary());
            let warnings = outcome.stderr.lines().filter(|line| line.contains("WARN"));
            diagnoses.chain(warnings).for_each(|line| eprintln!("{}: {line}", kind.label()));
        }
        kind
    }

    /// Ends the processes. natsleuth's figures count only if it read all of the traffic.
    pub fn outcome(mut self) -> Option<Outcome> {
        let proxy =
            self.relay.as_mut().filter(|_| matches!(self.kind, Kind::Natsleuth | Kind::Capture))?;
        proxy.signal(Signal::INT);
        let outcome = proxy.wait();
        assert!(outcome.assert_success().of_rule("traffic-unreadable").is_empty(), "{outcome}");
        Some(outcome)
    }
}

struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    trust: Arc<ClientConfig>,
}

impl Certificate {
    fn generate(files: &TempDir) -> Self {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.der().clone()).unwrap();
        #[expect(deprecated, reason = "ring, the only provider here, is not post-quantum")]
        let trust = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        Self {
            chain: write(files, "tls.pem", made.cert.pem()),
            // HAProxy looks for the key under this name.
            key: write(files, "tls.pem.key", made.signing_key.serialize_pem()),
            trust: trust.into(),
        }
    }
}

fn natsleuth(
    upstream: SocketAddr,
    capture: Option<PathBuf>,
    tls: Option<&Certificate>,
) -> (SocketAddr, Process) {
    let mut proxy = Proxy::builder(upstream);
    if let Some(file) = capture {
        proxy = proxy.flag("--capture", file);
    }
    if let Some(tls) = tls {
        proxy = proxy.flag("--tls-cert", &tls.chain).flag("--tls-key", &tls.key);
    }
    let proxy = proxy.start();
    (proxy.addr(), proxy.into_process())
}

/// With a thread for each core, as natsleuth has.
fn haproxy(
    upstream: SocketAddr,
    files: &TempDir,
    tls: Option<&Certificate>,
) -> (SocketAddr, Process) {
    let addr = free_address();
    let tls = tls.map(|tls| format!("ssl crt {:?}", tls.chain)).unwrap_or_default();
    let config = format!(
        "global
            tune.bufsize 65536
        listen nats
            mode tcp
            timeout connect 10s
            timeout client 1h
            timeout server 1h
            bind {addr} {tls}
            server nats {upstream}\n"
    );
    let config = write(files, "haproxy.cfg", config);
    listening(addr, Command::new(required("haproxy")).args(["-db", "-f"]).arg(config))
}

/// As one process, whose processor time and memory are then the whole cost.
fn nginx(upstream: SocketAddr, files: &TempDir) -> (SocketAddr, Process) {
    let (addr, nginx) = (free_address(), required("nginx"));
    let build = Outcome::of(Command::new(&nginx).arg("-V")).stderr;
    let modules = build.split_whitespace().find_map(|flag| flag.strip_prefix("--modules-path="));
    let load = modules.filter(|_| build.contains("--with-stream=dynamic"));
    let load = load
        .map(|folder| format!("load_module {folder}/ngx_stream_module.so;"))
        .unwrap_or_default();
    let config = format!(
        "{load}
        daemon off;
        master_process off;
        pid nginx.pid;
        events {{ worker_connections 16384; }}
        stream {{ server {{ listen {addr}; proxy_pass {upstream}; proxy_buffer_size 64k; }} }}\n"
    );
    let config = write(files, "nginx.conf", config);
    listening(
        addr,
        Command::new(nginx).args(["-e", "stderr", "-p"]).arg(files.path()).arg("-c").arg(config),
    )
}

fn required(program: &str) -> PathBuf {
    tool(program).expect("on Debian: apt-get install haproxy nginx-light libnginx-mod-stream")
}

/// Neither relay can pick a port and report it.
fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

fn listening(addr: SocketAddr, command: &mut Command) -> (SocketAddr, Process) {
    let mut relay = Process::spawn(command);
    wait_until(|| (!relay.is_running() || TcpStream::connect(addr).is_ok()).then_some(()));
    assert!(relay.is_running(), "{relay}");
    (addr, relay)
}

fn write(files: &TempDir, name: &str, text: String) -> PathBuf {
    let path = files.path().join(name);
    fs::write(&path, text).unwrap();
    path
}
