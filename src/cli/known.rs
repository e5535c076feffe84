//! `--known FILE`: streams and consumers as the `nats` command describes them.
//!
//! Nothing is parsed into a tree, which for a file of numbers would take 36 times its size.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use serde::de::{self, Deserializer as _, IgnoredAny, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use crate::analyzer::SuppliedConfigs;

use crate::text_file;

const MAX_CONFIG_BYTES: usize = 256 << 10;
/// These two are for all files together.
const MAX_DESCRIPTIONS: usize = 100_000;
const MAX_TOTAL_BYTES: usize = 24 << 20;
/// What a description takes once it is parsed, besides its configuration as text.
const DESCRIPTION_WEIGHT: usize = 768;
/// A list of pages, each with its list, comes to three levels.
const MAX_DEPTH: usize = 4;

const EXPECTED: &str =
    "expected the output of `nats stream info --json` or `nats consumer info --json`";

/// Also returns about how much memory they hold.
pub fn load(paths: &[PathBuf], mebibytes: u64) -> anyhow::Result<(SuppliedConfigs, usize)> {
    let mut loader = Loader::default();
    for path in paths {
        loader
            .add_file(path, mebibytes)
            .with_context(|| format!("cannot use --known {}", path.display()))?;
    }
    Ok((loader.given, loader.config_bytes + loader.descriptions * DESCRIPTION_WEIGHT))
}

#[derive(Default)]
struct Loader {
    given: SuppliedConfigs,
    descriptions: usize,
    config_bytes: usize,
}

/// The keys that tell a stream, a consumer and a page of either apart.
#[derive(Deserialize)]
#[serde(expecting = "a stream or a consumer")]
struct Outline<'a> {
    #[serde(borrow)]
    config: Option<&'a RawValue>,
    stream_name: Option<IgnoredAny>,
    #[serde(borrow)]
    streams: Option<&'a RawValue>,
    #[serde(borrow)]
    consumers: Option<&'a RawValue>,
}

impl Loader {
    fn add_file(&mut self, path: &Path, mebibytes: u64) -> anyhow::Result<()> {
        let (text, before) = (text_file::read_up_to(path, mebibytes)?, self.descriptions);
        // Outputs that were appended to one file follow each other.
        for document in Deserializer::from_str(&text).into_iter() {
            self.add(document.map_err(|error| anyhow!("{error}; {EXPECTED}"))?, 0)?;
        }
        ensure!(self.descriptions > before, "it describes no stream or consumer; {EXPECTED}");
        Ok(())
    }

    /// Adds a description, or a list or a page of them.
    fn add(&mut self, json: &RawValue, depth: usize) -> anyhow::Result<()> {
        ensure!(depth <= MAX_DEPTH, "its lists are nested too deeply; {EXPECTED}");
        if is_list(json) {
            let each = Each(|item: &RawValue| self.add(item, depth + 1));
            return json.deserialize_seq(each).map_err(|error| anyhow!(without_place(&error)));
        }
        let Outline { config, stream_name, streams, consumers } = parse(json)?;
        if let Some(list) = [streams, consumers].into_iter().flatten().find(|it| is_list(it)) {
            return self.add(list, depth + 1);
        }
        self.count(
            config.with_context(|| format!("it has an entry without `config`; {EXPECTED}"))?,
        )?;
        match stream_name {
            Some(_) => self.given.add_consumer(parse(json)?),
            None => self.given.add_stream(parse(json)?),
        }
        Ok(())
    }

    fn count(&mut self, config: &RawValue) -> anyhow::Result<()> {
        let bytes = config.get().len();
        ensure!(
            bytes <= MAX_CONFIG_BYTES,
            "a `config` in it is above {} KiB",
            MAX_CONFIG_BYTES >> 10
        );
        self.descriptions += 1;
        self.config_bytes += bytes;
        ensure!(
            self.descriptions <= MAX_DESCRIPTIONS && self.config_bytes <= MAX_TOTAL_BYTES,
            "the files hold more than {MAX_DESCRIPTIONS} configurations, or {} MiB of them; \
             give only those that the traffic uses",
            MAX_TOTAL_BYTES >> 20
        );
        Ok(())
    }
}

fn is_list(json: &RawValue) -> bool {
    json.get().starts_with('[')
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> anyhow::Result<T> {
    T::deserialize(json).map_err(|error| anyhow!("{}; {EXPECTED}", without_place(&error)))
}

/// The line of an error in one entry counts from that entry's start, and so would mislead.
fn without_place(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.split(" at line ").next().unwrap_or(&text).to_owned()
}

/// Visits the items of a list without collecting them.
struct Each<F>(F);

impl<'de, F: FnMut(&RawValue) -> anyhow::Result<()>> Visitor<'de> for Each<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        while let Some(item) = list.next_element()? {
            (self.0)(item).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}
