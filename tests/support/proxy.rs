//! The built binary, running as `natsleuth proxy`.

use std::ffi::OsStr;
use std::fmt::Display;
use std::net::SocketAddr;
use std::process::{Command, Stdio};

use super::{Diagnosis, Outcome, Process, Raw, Server, Signal, eventually, natsleuth};

const FREE_PORT: &str = "127.0.0.1:0";
const LISTENING: &str = "nats: listening on ";

pub struct ProxyBuilder {
    command: Command,
    format: &'static str,
    stdout: Option<Stdio>,
}

impl ProxyBuilder {
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// A flag with its value, which may be a path: `.flag("--capture", &file)`.
    pub fn flag(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.arg(name).arg(value)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn mqtt(self, upstream: impl Display) -> Self {
        self.flag("--mqtt-listen", FREE_PORT).flag("--mqtt-upstream", upstream.to_string())
    }

    pub fn websocket(self, upstream: impl Display) -> Self {
        self.flag("--ws-listen", FREE_PORT).flag("--ws-upstream", upstream.to_string())
    }

    pub fn http(self) -> Self {
        self.flag("--http", FREE_PORT)
    }

    /// Prints for people instead of as JSON, so only [`Proxy::stdout`] shows the diagnoses.
    pub fn human(self) -> Self {
        Self { format: "human", ..self }
    }

    /// Sends the diagnoses elsewhere, such as into a pipe that nobody reads.
    pub fn stdout(self, stdout: impl Into<Stdio>) -> Self {
        Self { stdout: Some(stdout.into()), ..self }
    }

    pub fn start(mut self) -> Proxy {
        self.command.args(["--format", self.format]);
        let mut process = Process::spawn_with_stdout(&mut self.command, self.stdout);
        assert!(process.logs(LISTENING), "the proxy did not start: {process}");
        Proxy { addr: process.address_after(LISTENING), process }
    }
}

pub struct Proxy {
    process: Process,
    addr: SocketAddr,
}

impl Proxy {
    pub fn start(server: &Server) -> Self {
        Self::builder(server.addr()).start()
    }

    /// `upstream` is anything that `--upstream` takes.
    pub fn builder(upstream: impl Display) -> ProxyBuilder {
        let mut command = natsleuth();
        command.args(["proxy", "--listen", FREE_PORT, "--upstream", &upstream.to_string()]);
        ProxyBuilder { command, format: "json", stdout: None }
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.addr)
    }

    pub fn mqtt_addr(&self) -> SocketAddr {
        self.process.address_after("mqtt: listening on ")
    }

    pub fn websocket_addr(&self) -> SocketAddr {
        self.process.address_after("websocket: listening on ")
    }

    pub fn http_addr(&self) -> SocketAddr {
        self.process.address_after("http: listening on ")
    }

    pub async fn connect(&self, name: &str) -> async_nats::Client {
        self.connect_with(async_nats::ConnectOptions::new().name(name)).await
    }

    pub async fn connect_with(&self, options: async_nats::ConnectOptions) -> async_nats::Client {
        let connected = options.connection_timeout(super::PATIENCE).connect(self.url()).await;
        connected.unwrap_or_else(|error| panic!("{error}, through {}", self.process))
    }

    /// A logged-in client that sends whatever it is given.
    pub async fn raw(&self, name: &str) -> Raw {
        Raw::connect(self.addr, serde_json::json!({ "name": name })).await
    }

    /// The diagnoses so far.
    pub fn diagnoses(&self) -> Vec<Diagnosis> {
        Diagnosis::parse_all(&self.stdout())
    }

    /// Waits for the first diagnosis with this rule and cause.
    pub async fn expect(&self, rule: &str, cause: &str) -> Diagnosis {
        self.expect_where(&format!("{rule}/{cause}"), |diagnosis| diagnosis.is(rule, cause)).await
    }

    /// Waits for the first diagnosis that `wanted` accepts; `what` names it in the failure.
    pub async fn expect_where(&self, what: &str, wanted: impl Fn(&Diagnosis) -> bool) -> Diagnosis {
        let found = eventually(async || self.diagnoses().into_iter().find(&wanted)).await;
        found.unwrap_or_else(|| panic!("no {what} from {}", self.process))
    }

    /// Waits for `text` on standard error.
    pub async fn expect_log(&self, text: &str) {
        self.process.expect_log(text).await;
    }

    /// The body of `/metrics`.
    pub fn metrics(&self) -> String {
        let mut response =
            super::http().get(format!("http://{}/metrics", self.http_addr())).call().unwrap();
        assert_eq!(response.headers()["content-type"], "text/plain; version=0.0.4; charset=utf-8");
        response.body_mut().read_to_string().unwrap()
    }

    pub fn stdout(&self) -> String {
        self.process.stdout()
    }

    pub fn stderr(&self) -> String {
        self.process.stderr()
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// In bytes.
    pub fn resident_memory(&self) -> u64 {
        self.process.resident_memory()
    }

    pub fn peak_memory(&self) -> u64 {
        self.process.peak_memory()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Interrupts the proxy, as Ctrl-C does, and waits for it to end.
    pub fn stop(self) -> Outcome {
        self.signal(Signal::INT);
        self.wait()
    }

    /// Waits for the proxy to end, after a [`Self::signal`].
    pub fn wait(mut self) -> Outcome {
        self.process.wait()
    }

    pub fn into_process(self) -> Process {
        self.process
    }
}
