//! `--known FILE`: streams, consumers and connections, as the `nats` command and the server's
//! monitoring describe them.

mod connz;
mod json;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Deserializer;
use serde_json::value::RawValue;

use self::json::{Fault, each, is_list, parse};
use crate::analyzer::SuppliedConfigs;
use crate::text_file;
use crate::wire::jetstream::info::{ConsumerSettings, StreamSettings};
use crate::wire::subject::Name;

const MAX_CONFIG_BYTES: usize = 256 << 10;
/// These two are for all files together.
const MAX_DESCRIPTIONS: usize = 100_000;
const MAX_TOTAL_BYTES: usize = 24 << 20;
/// What a description takes once it is parsed, besides its configuration as text.
const DESCRIPTION_WEIGHT: usize = 768;
const SUBSCRIPTION_WEIGHT: usize = 96;
/// A consumer in a list of the servers' answers to a request for JSZ is eight levels down.
const MAX_DEPTH: usize = 8;

const EXPECTED: &str = "expected the output of `nats stream info --json` or `nats consumer info \
    --json`, or the server's /jsz?streams=1&consumers=1&config=1 or /connz?subs=detail&auth=1";

/// Also returns about how much memory they hold.
pub fn load(paths: &[PathBuf], mebibytes: u64) -> anyhow::Result<(SuppliedConfigs, usize)> {
    let mut loader = Loader::default();
    for path in paths {
        loader
            .add_file(path, mebibytes)
            .with_context(|| format!("cannot use --known {}", path.display()))?;
    }
    if loader.connections < loader.most_connected {
        tracing::warn!(
            "--known lists {} of a server's {} connections; add &limit={1} to /connz",
            loader.connections,
            loader.most_connected
        );
    }
    Ok((loader.given, loader.bytes + loader.descriptions * DESCRIPTION_WEIGHT))
}

#[derive(Default)]
struct Loader {
    given: SuppliedConfigs,
    /// Streams, consumers, connections and accounts.
    descriptions: usize,
    bytes: usize,
    connections: usize,
    /// The largest `total` of a page of connections.
    most_connected: usize,
    is_file_useful: bool,
}

/// The keys that tell the kinds of entry apart.
#[derive(Deserialize)]
#[serde(expecting = "a stream or a consumer")]
struct Outline<'a> {
    #[serde(borrow)]
    config: Option<&'a RawValue>,
    stream_name: Option<IgnoredAny>,
    /// Lists in a page of the API, and counts in `/jsz`.
    streams: Option<&'a RawValue>,
    consumers: Option<&'a RawValue>,
    /// What a server answers on its system account.
    data: Option<&'a RawValue>,
    server_id: Option<IgnoredAny>,
    account_details: Option<&'a RawValue>,
    /// Of an account: its name or, under an operator, its key.
    id: Option<&'a RawValue>,
    stream_detail: Option<&'a RawValue>,
    consumer_detail: Option<&'a RawValue>,
    connections: Option<&'a RawValue>,
    total: Option<usize>,
    cid: Option<IgnoredAny>,
}

impl Loader {
    fn add_file(&mut self, path: &Path, mebibytes: u64) -> anyhow::Result<()> {
        let text = text_file::read_up_to(path, mebibytes)?;
        self.is_file_useful = false;
        // Outputs that were appended to one file follow each other.
        for document in Deserializer::from_str(&text).into_iter() {
            document
                .map_err(|error| Fault::parsing(&text, &error).followed_by(EXPECTED))
                .and_then(|json| self.add(json, None, 0))
                .map_err(|fault| anyhow!(fault.located_in(&text)))?;
        }
        ensure!(self.is_file_useful, "it describes no stream, consumer or connection; {EXPECTED}");
        Ok(())
    }

    /// Adds a description, or a list or a page of them.
    fn add<'a>(
        &mut self,
        json: &'a RawValue,
        account: Option<&Name>,
        depth: usize,
    ) -> Result<(), Fault<'a>> {
        if depth > MAX_DEPTH {
            return Err(Fault::new(json, "its lists are nested too deeply").followed_by(EXPECTED));
        }
        if is_list(json) {
            return each(json, |item| self.add(item, account, depth + 1));
        }
        let it: Outline<'a> = parse(json).map_err(|fault| fault.followed_by(EXPECTED))?;
        if it.connections.is_some() {
            self.most_connected = self.most_connected.max(it.total.unwrap_or_default());
        }
        let lists = [it.account_details, it.connections, it.streams, it.consumers];
        let inner = lists.into_iter().flatten().find(|it| is_list(it)).or(it.data);
        match it {
            _ if let Some(inner) = inner => self.add(inner, account, depth + 1),
            // The `config` of a page that lists nothing is the server's own.
            Outline { server_id: Some(_), .. } => Ok(()),
            Outline { cid: Some(_), .. } => self.add_connection(json),
            Outline { id: Some(id), config: None, stream_detail, .. } => {
                let account: Name = parse(id)?;
                self.count(id, 1, account.len())?;
                self.given.add_account(&account);
                stream_detail.map_or(Ok(()), |streams| self.add(streams, Some(&account), depth + 1))
            }
            Outline { config: None, .. } => {
                Err(Fault::new(json, "this entry has no `config`").followed_by(EXPECTED))
            }
            Outline { config: Some(config), stream_name, consumer_detail, .. } => {
                self.add_config(json, config, stream_name.is_some(), account)?;
                consumer_detail.map_or(Ok(()), |consumers| self.add(consumers, account, depth + 1))
            }
        }
    }

    fn add_config<'a>(
        &mut self,
        json: &'a RawValue,
        config: &'a RawValue,
        is_consumer: bool,
        account: Option<&Name>,
    ) -> Result<(), Fault<'a>> {
        if config.get().len() > MAX_CONFIG_BYTES {
            let limit = MAX_CONFIG_BYTES >> 10;
            return Err(Fault::new(config, format_args!("this `config` is above {limit} KiB")));
        }
        self.count(config, 1, config.get().len())?;
        // Inside its entry, a configuration's errors would count their lines from its own start.
        if is_consumer {
            parse::<ConsumerSettings>(config)?;
            self.given.add_consumer(account, parse(json)?);
        } else {
            parse::<StreamSettings>(config)?;
            self.given.add_stream(account, parse(json)?);
        }
        self.is_file_useful = true;
        Ok(())
    }

    fn add_connection<'a>(&mut self, json: &'a RawValue) -> Result<(), Fault<'a>> {
        self.count(json, 1, 0)?;
        let count =
            |item: &'a RawValue| self.count(item, 0, SUBSCRIPTION_WEIGHT + item.get().len());
        if let Some((address, listed)) = connz::connection(json, count)? {
            self.given.connections.add(address, listed);
        }
        self.connections += 1;
        self.is_file_useful = true;
        Ok(())
    }

    fn count<'a>(
        &mut self,
        json: &'a RawValue,
        descriptions: usize,
        bytes: usize,
    ) -> Result<(), Fault<'a>> {
        self.descriptions += descriptions;
        self.bytes += bytes;
        if self.descriptions <= MAX_DESCRIPTIONS && self.bytes <= MAX_TOTAL_BYTES {
            return Ok(());
        }
        let message = format!(
            "the files hold more than {MAX_DESCRIPTIONS} configurations and connections, or {} MiB \
             of them; give only those that the traffic uses",
            MAX_TOTAL_BYTES >> 20
        );
        Err(Fault::new(json, message))
    }
}
