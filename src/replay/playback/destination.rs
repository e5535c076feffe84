//! Where a replay is played: on a scratch server, or on one that the user names.

use std::collections::BTreeSet;
use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::admin::Admin;
use super::login::Access;
use super::scratch::Scratch;
use crate::lookup::server_url;
use crate::prose::counted;
use crate::replay::script::Message;
use crate::replay::setup::{Plan, api_request};
use crate::report::text::{safe, safe_masked};
use crate::wire::jetstream::api::{DEFAULT_PREFIX, Operation};

pub enum Destination {
    /// This program is started afresh for each run.
    Scratch(PathBuf),
    Given {
        access: Access,
        allows_streams: bool,
    },
}

/// A server for one run.
pub enum Server {
    Scratch(Box<Scratch>),
    /// With the streams that the run may create, and must not leave.
    Given(Access, BTreeSet<String>),
}

impl Destination {
    pub fn scratch(program: PathBuf) -> Result<Self> {
        if let Err(error) = Command::new(&program).arg("--version").output() {
            bail!(
                "cannot run {} ({}); get one from https://github.com/nats-io/nats-server/releases \
                 and put it on the PATH or in NATS_SERVER, or use --server URL",
                program.display(),
                error.kind()
            );
        }
        Ok(Self::Scratch(program))
    }

    /// No error quotes the URL, which may hold a password.
    pub fn at(url: &str, allows_streams: bool) -> Result<Self> {
        const FORM: &str = "--server takes nats://[USER:PASSWORD@]HOST:PORT";
        let url = server_url(url).filter(|it| it.scheme() == "nats").context(FORM)?;
        let address = format!("{}:{}", url.host_str().context(FORM)?, url.port().unwrap_or(4222));
        let addresses = address.to_socket_addrs().context("cannot find the host of --server")?;
        let nats = addresses.min_by_key(|it| it.is_ipv6()).context(FORM)?;
        let login = match (url.username(), url.password()) {
            ("", _) => vec![],
            (token, None) => vec![("auth_token", token)],
            (user, Some(password)) => vec![("user", user), ("pass", password)],
        };
        let decoded = |text| Value::from(percent_decode_str(text).decode_utf8_lossy());
        let login =
            Map::from_iter(login.into_iter().map(|(key, text)| (key.into(), decoded(text))));
        let access = Access { nats, mqtt: None, logins: vec![login], is_scratch: false };
        Ok(Self::Given { access, allows_streams })
    }

    pub fn is_scratch(&self) -> bool {
        matches!(self, Self::Scratch(_))
    }

    pub async fn server_for(&self, plan: &Plan) -> Result<Server> {
        match self {
            Self::Scratch(program) => {
                Ok(Server::Scratch(Box::new(Scratch::start(program, &plan.server).await?)))
            }
            Self::Given { access, allows_streams } => {
                if let Some(subject) =
                    plan.requests().find(|it| reaches_further(it)).map(|it| &it.subject)
                {
                    bail!(
                        "the capture has a request on {}, which could reach other servers or accounts than --server; replay it on a scratch server",
                        safe_masked(subject)
                    );
                }
                let existing = streams(access).await.context("cannot use --server")?;
                ensure!(
                    existing.is_empty() || *allows_streams,
                    "the server already has {}, and the capture's requests could change or delete \
                     what it holds; use an empty server, or --allow-streams",
                    counted(existing.len() as u64, "stream")
                );
                let created = plan.streams();
                if let Some(name) = created.intersection(&existing).next() {
                    bail!(
                        "the server already has stream {}, which the replay would purge, fill and delete as its own; use a server without it",
                        safe(name)
                    );
                }
                Ok(Server::Given(access.clone(), created))
            }
        }
    }
}

impl Server {
    pub fn access(&self) -> &Access {
        match self {
            Self::Scratch(scratch) => &scratch.access,
            Self::Given(access, _) => access,
        }
    }

    pub async fn clear_up(self) -> Result<()> {
        match self {
            Self::Scratch(scratch) => scratch.stop().await,
            Self::Given(access, created) => {
                let mut admin = Admin::open(&access, 0).await?;
                for stream in created.intersection(&streams(&access).await?) {
                    let delete = api_request(Operation::StreamDelete, &[stream], &Value::Null);
                    if let Err(refusal) = admin.call(delete).await? {
                        tracing::warn!("cannot remove the replay's stream {stream:?}: {refusal:?}");
                    }
                }
            }
        }
        Ok(())
    }
}

/// Whether it goes to another JetStream domain, through an import, or to the servers themselves.
/// None of those has been checked to be empty.
fn reaches_further(request: &Message) -> bool {
    request.api().is_some_and(|api| api.prefix != DEFAULT_PREFIX.as_bytes())
        || (request.subject.starts_with("$SYS.") && request.subject != "$SYS.REQ.USER.INFO")
}

/// Empty where no JetStream answers. A leaf node without one of its own passes the question to its hub.
async fn streams(access: &Access) -> Result<BTreeSet<String>> {
    let (mut admin, mut names) = (Admin::open(access, 0).await?, BTreeSet::new());
    loop {
        let offset = names.len();
        let request = api_request(Operation::StreamNames, &[], &json!({"offset": offset}));
        let page = match admin.call(request).await? {
            Ok(page) => page,
            Err(_) if !admin.info.jetstream => return Ok(names),
            Err(refusal) => bail!("it lists no streams: {}", safe(&refusal.to_string())),
        };
        let listed = page["streams"].as_array().into_iter().flatten();
        names.extend(listed.filter_map(Value::as_str).map(String::from));
        if names.len() == offset {
            return Ok(names);
        }
    }
}
