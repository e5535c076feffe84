//! A real nats-server on ports of its own choosing.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{Generation, Process, Signal, http, wait_until};

/// One of the server's listeners.
#[derive(Clone)]
struct Listener {
    /// Its configuration, around the placeholder `{listen}`.
    template: String,
    /// What precedes its address in the log, which unlike the ports file covers MQTT.
    announcement: &'static str,
    /// Known after the first start, and kept from then on.
    address: Option<SocketAddr>,
}

const CLIENTS: &str = "Listening for client connections on ";
const MONITOR: &str = "Starting http monitor on ";
const MQTT: &str = "Listening for MQTT clients on ";
const WEBSOCKET: &str = "Listening for websocket clients on ";
const ROUTES: &str = "Listening for route connections on ";
const LEAVES: &str = "Listening for leafnode connections on ";

#[derive(Clone)]
pub struct ServerBuilder {
    generation: Generation,
    name: String,
    jetstream: Option<String>,
    listeners: Vec<Listener>,
    config: String,
}

impl ServerBuilder {
    pub fn generation(self, generation: Generation) -> Self {
        Self { generation, ..self }
    }

    pub fn name(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn without_jetstream(self) -> Self {
        Self { jetstream: None, ..self }
    }

    /// Settings for the `jetstream` block, such as `domain: hub`.
    pub fn jetstream(self, settings: &str) -> Self {
        Self { jetstream: Some(settings.into()), ..self }
    }

    /// Adds top-level configuration: accounts, `tls`, `max_payload` and so on.
    pub fn config(mut self, text: impl AsRef<str>) -> Self {
        self.config += &format!("{}\n", text.as_ref());
        self
    }

    pub fn mqtt(self) -> Self {
        self.mqtt_with("")
    }

    /// Opens the MQTT port, with settings for the `mqtt` block.
    pub fn mqtt_with(self, settings: &str) -> Self {
        self.listener("mqtt", MQTT, settings)
    }

    pub fn websocket(self) -> Self {
        self.websocket_with("no_tls: true")
    }

    /// Opens the WebSocket port. The settings need `no_tls: true` or a `tls` block.
    pub fn websocket_with(self, settings: &str) -> Self {
        self.listener("websocket", WEBSOCKET, settings)
    }

    /// Opens the port for leaf nodes.
    pub fn leafnodes(self) -> Self {
        self.listener("leafnodes", LEAVES, "")
    }

    /// Opens the port for routes, with settings for the `cluster` block.
    pub fn cluster_with(self, settings: &str) -> Self {
        self.listener("cluster", ROUTES, settings)
    }

    fn listener(mut self, block: &str, announcement: &'static str, settings: &str) -> Self {
        let template = format!("{block} {{\nlisten: {{listen}}\n{settings}\n}}");
        self.listeners.retain(|listener| listener.announcement != announcement);
        self.listeners.push(Listener { template, announcement, address: None });
        self
    }

    pub fn start(self) -> Server {
        let folder = TempDir::new().unwrap();
        let process = self.launch(folder.path());
        let mut server = Server { process, settings: self, folder };
        server.learn_addresses();
        server
    }

    fn launch(&self, folder: &Path) -> Process {
        self.write_config(folder);
        let mut command = Command::new(self.generation.binary());
        let mut process = Process::spawn(command.arg("-c").arg(folder.join("server.conf")));
        assert!(process.logs("Server is ready"), "the server did not start: {process}");
        process
    }

    fn write_config(&self, folder: &Path) {
        let mut lines = vec![format!("server_name: {:?}", self.name)];
        for listener in &self.listeners {
            // A reload refuses to pin the monitoring port, so that one is free to move.
            let pinned = listener.address.filter(|_| listener.announcement != MONITOR);
            let listen = pinned.map_or("127.0.0.1:-1".into(), |it| it.to_string());
            lines.push(listener.template.replace("{listen}", &format!("{listen:?}")));
        }
        if let Some(settings) = &self.jetstream {
            lines.push(format!("jetstream {{\nstore_dir: {folder:?}\n{settings}\n}}"));
        }
        lines.push(self.config.clone());
        fs::write(folder.join("server.conf"), lines.join("\n")).unwrap();
    }
}

pub struct Server {
    // Declared first, so that the server is dead before its store is removed.
    process: Process,
    settings: ServerBuilder,
    folder: TempDir,
}

impl Server {
    /// The latest generation, with JetStream.
    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn builder() -> ServerBuilder {
        let listener = |key, announcement| Listener {
            template: format!("{key}: {{listen}}"),
            announcement,
            address: None,
        };
        ServerBuilder {
            generation: Generation::Latest,
            name: "test".into(),
            jetstream: Some(String::new()),
            listeners: vec![listener("listen", CLIENTS), listener("http", MONITOR)],
            config: String::new(),
        }
    }

    pub fn name(&self) -> &str {
        &self.settings.name
    }

    pub fn addr(&self) -> SocketAddr {
        self.address_of(CLIENTS)
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.addr())
    }

    pub fn mqtt_addr(&self) -> SocketAddr {
        self.address_of(MQTT)
    }

    pub fn websocket_addr(&self) -> SocketAddr {
        self.address_of(WEBSOCKET)
    }

    pub fn cluster_addr(&self) -> SocketAddr {
        self.address_of(ROUTES)
    }

    pub fn leafnode_addr(&self) -> SocketAddr {
        self.address_of(LEAVES)
    }

    fn address_of(&self, announcement: &str) -> SocketAddr {
        self.opened(announcement).expect("the builder did not open that port")
    }

    fn opened(&self, announcement: &str) -> Option<SocketAddr> {
        self.settings.listeners.iter().find(|it| it.announcement == announcement)?.address
    }

    /// A client that does not pass the proxy.
    pub async fn connect(&self, name: &str) -> async_nats::Client {
        async_nats::ConnectOptions::new().name(name).connect(self.url()).await.unwrap()
    }

    /// A page of the monitoring port, such as `connz` or `jsz`.
    pub fn monitor(&self, page: &str) -> Option<Value> {
        let mut response =
            http().get(format!("http://{}/{page}", self.address_of(MONITOR))).call().ok()?;
        response.body_mut().read_json().ok()
    }

    /// The log since the last start.
    pub fn log(&self) -> String {
        self.process.stderr()
    }

    pub async fn expect_log(&self, text: &str) {
        self.process.expect_log(text).await;
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    /// `Signal::USR2` starts lame-duck mode; `STOP` and `CONT` freeze and thaw.
    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Replaces the text given to [`ServerBuilder::config`], and waits until it is in force.
    pub fn reload(&mut self, config: impl AsRef<str>) {
        let reloads = |log: String| log.matches("Reloaded server configuration").count();
        let before = reloads(self.log());
        self.settings.config = config.as_ref().into();
        self.settings.write_config(self.folder.path());
        self.signal(Signal::HUP);
        let reloaded = wait_until(|| (reloads(self.log()) > before).then_some(()));
        assert!(reloaded.is_some(), "the reload failed: {}", self.process);
    }

    /// Ends the server abruptly, as a crash would.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the server if it runs, and starts it on the same ports and store.
    pub fn restart(&mut self) {
        self.kill();
        self.process = self.settings.launch(self.folder.path());
        self.learn_addresses();
    }

    /// Restarts with other settings, on the ports that it already has.
    pub fn restart_as(&mut self, mut settings: ServerBuilder) {
        for listener in &mut settings.listeners {
            listener.address = self.opened(listener.announcement);
        }
        self.settings = settings;
        self.restart();
    }

    fn learn_addresses(&mut self) {
        for listener in &mut self.settings.listeners {
            listener.address = Some(self.process.address_after(listener.announcement));
        }
    }
}
