//! A nats-server of the replay's own, on loopback, which leaves nothing behind.

use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use data_encoding::HEXLOWER;
use ring::rand::{self, SystemRandom};
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};

use super::login::Access;
use crate::replay::setup::ServerSettings;

const STARTUP: Duration = Duration::from_secs(30);
/// A stream reserves its `max_bytes`, however little the replay writes.
const BOUNDLESS: u64 = 1 << 50;

pub struct Scratch {
    pub access: Access,
    process: Child,
    _directory: TempDir,
}

impl Scratch {
    pub async fn start(program: &Path, settings: &ServerSettings) -> Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("natsleuth-replay-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir();
        let directory = directory.context("cannot make a directory for the scratch server")?;
        let random =
            rand::generate::<[u8; 16]>(&SystemRandom::new()).ok().context("no random numbers")?;
        let (config, logins) =
            configuration(settings, &format!("x{}", HEXLOWER.encode(&random.expose())));
        let file = directory.path().join("server.conf");
        fs::write(&file, format!("{config:#}\n"))?;
        let mut command = Command::new(program);
        command.arg("-c").arg(file);
        if settings.has_jetstream() {
            command.arg("-sd").arg(directory.path());
        }
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        // It stays in our process group, so that whatever kills the group takes it too.
        let process = command.kill_on_drop(true).spawn();
        let mut process = process.with_context(|| format!("cannot run {}", program.display()))?;
        let mut log = BufReader::new(process.stderr.take().context("the server has no log")?);
        let ready = tokio::time::timeout(STARTUP, addresses(&mut log)).await;
        let ready = ready.unwrap_or_else(|_| Err(anyhow!("it was not ready in {STARTUP:?}")));
        let (nats, mqtt) = ready.with_context(|| format!("{} did not start", program.display()))?;
        tokio::spawn(async move { tokio::io::copy(&mut log, &mut tokio::io::sink()).await });
        let access = Access { nats, mqtt, logins, is_scratch: true };
        Ok(Self { access, process, _directory: directory })
    }

    /// Waits for its end, so that it writes nothing into the directory that is being removed.
    pub async fn stop(mut self) {
        self.process.kill().await.ok();
    }
}

/// Reads the log until the server is ready, for the ports that it chose.
async fn addresses(log: &mut BufReader<ChildStderr>) -> Result<(SocketAddr, Option<SocketAddr>)> {
    let (mut lines, mut last) = (log.lines(), String::from("it said nothing"));
    let (mut nats, mut mqtt, mut is_ready) = (None, None, false);
    while let Some(line) = lines.next_line().await? {
        let after = |words| line.split_once(words).and_then(|(_, address)| address.parse().ok());
        nats = nats.or(after("client connections on "));
        mqtt = mqtt.or(after("MQTT clients on mqtt://"));
        is_ready |= line.ends_with("Server is ready");
        if let Some(nats) = nats.filter(|_| is_ready) {
            return Ok((nats, mqtt));
        }
        last = line;
    }
    bail!(last)
}

/// Whether a name from the wire can stand in the server's configuration, whose strings are not
/// quite JSON's.
fn is_plain(name: &str) -> bool {
    let is_plain_token = |token: &str| {
        !token.is_empty()
            && token.chars().all(|it| it.is_ascii_alphanumeric() || "$_-".contains(it))
    };
    name.split('.').all(is_plain_token)
}

fn jetstream(settings: &ServerSettings) -> Value {
    let store = settings.max_store.unwrap_or(BOUNDLESS);
    let mut jetstream = json!({"max_memory_store": store, "max_file_store": store});
    if let Some(domain) = settings.domain().filter(|domain| is_plain(domain)) {
        jetstream["domain"] = domain.into();
    }
    for (limit, value) in [
        ("max_msgs", settings.max_batch_size.map(Value::from)),
        ("max_inflight_per_stream", settings.max_open_batches.map(Value::from)),
        ("timeout", settings.batch_timeout.map(duration)),
    ] {
        if let Some(value) = value {
            jetstream["limits"]["batch"][limit] = value;
        }
    }
    jetstream
}

fn duration(duration: Duration) -> Value {
    format!("{}ms", duration.as_millis().max(1)).into()
}

/// The server's configuration, and a login for each account. The password keeps the host's other
/// users from the capture's payloads. MQTT clients are played with no login, so with them it cannot.
fn configuration(settings: &ServerSettings, password: &str) -> (Value, Vec<Map<String, Value>>) {
    let mut config = json!({"listen": "127.0.0.1:-1", "server_name": "scratch"});
    if let Some(limit) = settings.info.as_ref().and_then(|info| info.max_payload) {
        config["max_payload"] = limit.clamp(1, 64 << 20).into();
    }
    if let Some(interval) = settings.ping_interval {
        config["ping_interval"] = duration(interval);
    }
    if settings.has_jetstream() {
        config["jetstream"] = jetstream(settings);
        if settings.has_mqtt {
            config["mqtt"] = json!({"listen": "127.0.0.1:-1"});
        }
    }
    let prefixes = settings.api_prefixes.iter().filter(|prefix| is_plain(prefix));
    let mappings = Map::from_iter(prefixes.map(|it| (format!("{it}.>"), "$JS.API.>".into())));
    if settings.accounts.len() == 1 {
        config["mappings"] = mappings.into();
        if settings.has_mqtt {
            return (config, Vec::new());
        }
        config["authorization"] = json!({"token": password});
        return (config, vec![Map::from_iter([("auth_token".into(), password.into())])]);
    }
    let mut logins = Vec::new();
    for (index, name) in settings.accounts.iter().enumerate() {
        let is_free = |name: &&str| config["accounts"].get(*name).is_none();
        let name =
            name.as_deref().filter(|it| is_plain(it) && !it.contains(['$', '.'])).filter(is_free);
        let (name, user) =
            (name.map_or(format!("account-{index}"), String::from), format!("user-{index}"));
        config["accounts"][name] = json!({
            "jetstream": if settings.has_jetstream() { "enabled" } else { "disabled" },
            "users": [{"user": user, "password": password}],
            "mappings": mappings,
        });
        logins
            .push(Map::from_iter([("user".into(), user.into()), ("pass".into(), password.into())]));
    }
    if settings.has_mqtt {
        config["no_auth_user"] = "user-0".into();
    }
    (config, logins)
}
