//! The Compose set-up, as far as it can be tried without a container engine.

mod support;

use std::collections::HashMap;
use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use rumqttc::{AsyncClient, Event, MqttOptions, Packet};
use serde_json::json;
use support::{
    Generation, Outcome, Process, Raw, Signal, eventually, natsleuth, project_file, project_text,
    soon, tool,
};

const REPORTING: &str = "report: reporting to";
const COLLECTING: &str = "collect: reading from";

/// The lines under nested keys of docker-compose.yml, less any list marker.
fn compose(keys: &[&str]) -> Vec<String> {
    let file = project_text("docker-compose.yml");
    let mut lines: Vec<_> = file.lines().filter(|line| !line.is_empty()).collect();
    for key in keys {
        let after =
            lines.into_iter().skip_while(|line| line.strip_suffix(':') != Some(key)).skip(1);
        lines = after.map_while(|line| line.strip_prefix("  ")).collect();
    }
    assert!(!lines.is_empty(), "docker-compose.yml has no {keys:?}");
    lines.iter().map(|line| line.trim_start_matches("- ").into()).collect()
}

/// Where each port of the set-up is when it runs on loopback.
#[derive(Default)]
struct Ports(HashMap<String, SocketAddr>);

impl Ports {
    /// Notes where a process listens in place of the `0.0.0.0:PORT` that follows `setting`.
    fn learn(&mut self, text: &str, setting: &str, actual: SocketAddr) {
        let rest =
            text.split_once(setting).and_then(|(_, rest)| rest.split_once("0.0.0.0:")).unwrap().1;
        self.0.insert(rest.chars().take_while(char::is_ascii_digit).collect(), actual);
    }

    fn of(&self, address: &str) -> SocketAddr {
        let port = address.rsplit(':').next().unwrap();
        *self.0.get(port).unwrap_or_else(|| panic!("nothing listens for {address}"))
    }

    /// Fetches the URL that ends `text`, under the host name that the URL has.
    fn status_of(&self, text: &str) -> u16 {
        let (address, path) = text.split_once("http://").unwrap().1.split_once('/').unwrap();
        let url = format!("http://{}/{}", self.of(address), path.trim_end_matches(['"', ']']));
        support::http().get(&url).header("Host", address).call().unwrap().status().into()
    }

    fn assert_healthy(&self, check: &str) {
        assert_eq!(self.status_of(check), 200, "{check}");
    }
}

/// Puts `free` in place of every `0.0.0.0:PORT`.
fn on_loopback(text: &str, free: &str) -> String {
    let mut parts = text.split("0.0.0.0:");
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |text, part| {
        text + free + part.trim_start_matches(|c: char| c.is_ascii_digit())
    })
}

fn start_server(folder: &tempfile::TempDir) -> (Process, Ports) {
    let config = project_text("deploy/nats-server.conf");
    let local =
        on_loopback(&config, "127.0.0.1:-1").replace("\"/data\"", &format!("{:?}", folder.path()));
    let file = folder.path().join("nats-server.conf");
    fs::write(&file, local).unwrap();

    let mount = &compose(&["services", "nats", "volumes"])[0];
    let mounted = mount.strip_prefix("./deploy/nats-server.conf:").unwrap().trim_end_matches(":ro");
    let args = compose(&["services", "nats", "command"]);
    let args = args.iter().map(|arg| arg.replace(mounted, file.to_str().unwrap()));
    let mut server = Process::spawn(Command::new(Generation::Latest.binary()).args(args));
    assert!(server.logs("Server is ready"), "{server}");

    let mut ports = Ports::default();
    ports.learn(&config, "\nlisten:", server.address_after("client connections on "));
    ports.learn(&config, "\nhttp:", server.address_after("http monitor on "));
    ports.learn(&config, "\nmqtt {", server.address_after("MQTT clients on "));
    (server, ports)
}

/// Starts natsleuth with the set-up's arguments, and waits until it has `logged`.
fn start(args: &[String], server: &Ports, logged: &str) -> Process {
    let local = args.iter().map(|arg| match arg.split_once("=nats:") {
        Some((flag, port)) => format!("{flag}={}", server.of(port)),
        None if arg.starts_with("--listen=") => "--listen=127.0.0.1:0".into(),
        None => on_loopback(arg, "127.0.0.1:0"),
    });
    let mut process = Process::spawn(natsleuth().args(local));
    assert!(process.logs(logged), "{process}");
    process
}

/// `listeners` has each one's flag, and its name in the log.
fn start_service(
    service: &str,
    server: &Ports,
    logged: &str,
    listeners: &[(&str, &str)],
) -> (Process, Ports) {
    let args = compose(&["services", service, "command"]);
    let (process, mut ports) = (start(&args, server, logged), Ports::default());
    for (flag, name) in listeners {
        ports.learn(
            &args.join(" "),
            flag,
            process.address_after(&format!("{name}: listening on ")),
        );
    }
    (process, ports)
}

async fn assert_diagnosed_by(processes: [&Process; 2], through: SocketAddr) {
    let mut client = Raw::connect(through, json!({})).await;
    client.create_stream("ORDERS", json!({})).await;
    client.request("ORDERS", &[("Nats-Rollup", "sub")], "").await;
    for process in processes {
        let diagnosed =
            eventually(async || process.stdout().contains("rollup-rejected").then_some(()));
        assert!(diagnosed.await.is_some(), "{process}");
    }
}

#[tokio::test]
async fn the_compose_services_work_together() {
    let folder = tempfile::tempdir().unwrap();
    let (_server, server_ports) = start_server(&folder);
    let listeners = [("--http", "http"), ("--listen", "nats"), ("--mqtt-listen", "mqtt")];
    let (mut proxy, ports) = start_service("natsleuth", &server_ports, REPORTING, &listeners);
    let (collector, its_ports) =
        start_service("collector", &server_ports, COLLECTING, &listeners[..1]);
    its_ports.assert_healthy(&compose(&["services", "collector", "healthcheck"])[0]);

    server_ports.assert_healthy(&compose(&["services", "nats", "healthcheck"])[0]);
    ports.assert_healthy(&compose(&["services", "natsleuth", "healthcheck"])[0]);
    ports.assert_healthy(
        project_text("Dockerfile").lines().find(|line| line.starts_with("HEALTHCHECK")).unwrap(),
    );
    let scraped = project_text("deploy/prometheus.yml");
    let target = scraped.split('"').find(|text| text.starts_with("natsleuth:")).unwrap();
    ports.assert_healthy(&format!("http://{target}/metrics"));
    assert_eq!(ports.status_of("http://localhost:18222/"), 200);
    assert_eq!(ports.status_of("http://rebound.test:18222/"), 403);

    let published = compose(&["services", "natsleuth", "ports"]);
    let mqtt = ports.of(&published[1]);
    let (_device, mut session) =
        AsyncClient::new(MqttOptions::new("device", "127.0.0.1", mqtt.port()), 1);
    let greeting = soon("a CONNACK", session.poll()).await;
    assert!(matches!(greeting, Ok(Event::Incoming(Packet::ConnAck(_)))), "{greeting:?}");

    assert_diagnosed_by([&proxy, &collector], ports.of(&published[0])).await;

    // As `docker compose down` does.
    proxy.signal(Signal::TERM);
    proxy.wait().assert_success();
}

#[tokio::test]
async fn the_kubernetes_sidecar_reports_to_its_collector() {
    let file = project_text("deploy/kubernetes.yml");
    let [sidecar, collector] = [1, 2].map(|index| {
        let lines = file.split("args:\n").nth(index).unwrap().lines();
        Vec::from_iter(
            lines.map_while(|line| Some(line.trim_start().strip_prefix("- ")?.to_owned())),
        )
    });
    let folder = tempfile::tempdir().unwrap();
    let (_server, ports) = start_server(&folder);
    let (sidecar, collector) =
        (start(&sidecar, &ports, REPORTING), start(&collector, &ports, COLLECTING));
    assert_diagnosed_by([&sidecar, &collector], sidecar.address_after("nats: listening on ")).await;
}

#[test]
fn ports_are_published_on_loopback_only() {
    let services = compose(&["services"]).into_iter().filter(|line| !line.starts_with(' '));
    let publishing: Vec<_> = services
        .map(|line| line.trim_end_matches(':').to_owned())
        .filter(|service| {
            compose(&["services", service]).iter().any(|line| line.starts_with("ports:"))
        })
        .collect();
    assert_eq!(publishing, ["natsleuth", "collector", "prometheus"]);
    for port in publishing.iter().flat_map(|service| compose(&["services", service, "ports"])) {
        assert!(port.starts_with("127.0.0.1:"), "{port}");
    }
}

#[test]
fn compose_accepts_the_file() {
    let Some(docker_compose) = tool("docker-compose") else { return };
    let mut command = Command::new(docker_compose);
    command.current_dir(project_file("")).args(["--profile", "metrics", "config"]);
    let resolved = Outcome::of(&mut command);
    assert!(resolved.assert_success().stdout.contains("prom/prometheus"), "{resolved}");
}

#[test]
fn prometheus_accepts_its_configuration() {
    let Some(promtool) = tool("promtool") else { return };
    let config = project_file("deploy/prometheus.yml");
    Outcome::of(Command::new(promtool).args(["check", "config"]).arg(config)).assert_success();
}
