//! `--known FILE`: streams and consumers as the `nats` command describes them.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::{Deserializer, Value};

use crate::analyzer::Given;
use crate::text_file;

pub fn load(paths: &[PathBuf]) -> anyhow::Result<Given> {
    let mut given = Given::default();
    paths.iter().try_for_each(|path| add_file(path, &mut given))?;
    Ok(given)
}

fn add_file(path: &Path, given: &mut Given) -> anyhow::Result<()> {
    let text = text_file::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut add_all = || {
        let mut added = 0;
        // Outputs that were appended to one file follow each other.
        for document in Deserializer::from_str(&text).into_iter() {
            added += add(&document?, given)?;
        }
        ensure!(added > 0, "it describes no stream or consumer");
        Ok(())
    };
    add_all().with_context(|| {
        let expected = "`nats stream info --json` or `nats consumer info --json`";
        format!("{} is not the output of {expected}", path.display())
    })
}

/// Adds a description or a list of them, and returns how many there were.
fn add(value: &Value, given: &mut Given) -> anyhow::Result<usize> {
    let page = ["streams", "consumers"].into_iter().find_map(|key| value[key].as_array());
    if let Some(list) = value.as_array().or(page) {
        return list.iter().map(|item| add(item, given)).sum();
    }
    if value.get("config").is_none() {
        bail!("it has an entry without `config`");
    } else if value.get("stream_name").is_some() {
        given.add_consumer(serde_json::from_value(value.clone())?);
    } else {
        given.add_stream(serde_json::from_value(value.clone())?);
    }
    Ok(1)
}
