//! Reads what is compared of a `--summary-json` file. Kinds and rules stay text, since a later
//! release may add some.

use std::collections::HashSet;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::report::text::safe;
use crate::wire::secret::masked;

const SCHEMA: u64 = 1;

#[derive(Deserialize)]
pub struct Summary {
    pub latency: Latency,
    #[serde(default)]
    pub diagnoses: Vec<CauseCount>,
}

#[derive(Deserialize)]
pub struct Latency {
    #[serde(default)]
    pub warm_up_ms: u64,
    #[serde(default)]
    pub partial: bool,
    pub series: Vec<Series>,
}

#[derive(Deserialize)]
pub struct Series {
    pub kind: String,
    pub name: String,
    #[serde(default)]
    pub partial: bool,
    pub count: u64,
    pub sum_ns: u64,
    pub min_ns: u64,
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub p999_ns: u64,
    pub max_ns: u64,
    #[serde(default)]
    pub buckets: Vec<Bucket>,
}

#[derive(Deserialize)]
pub struct Bucket {
    pub up_to_ns: u64,
    pub count: u64,
}

#[derive(Deserialize)]
pub struct CauseCount {
    pub rule: String,
    pub cause: String,
    pub severity: String,
    pub count: u64,
}

impl Summary {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let first = match values.next() {
            None => bail!("it is empty; --summary-json writes its file only when the run ends"),
            Some(Err(error)) if error.is_eof() => bail!("it is cut short"),
            Some(value) => value.context("it is not JSON")?,
        };
        ensure!(
            first.get("rule").is_none(),
            "it holds diagnoses, as --format json prints them; compare takes what --summary-json writes"
        );
        if let Some(schema @ 2..) = first["schema"].as_u64() {
            bail!("it has schema {schema}, and this natsleuth reads {SCHEMA}; use a later release");
        }
        ensure!(first.get("latency").is_some(), "it is JSON, but not what --summary-json writes");
        ensure!(first["schema"] == SCHEMA, "its `schema` is not the whole number {SCHEMA}");
        ensure!(values.next().is_none(), "something follows the summary; a file holds one run");
        let summary: Self = serde_json::from_str(text).map_err(|error| {
            anyhow::anyhow!("it is damaged: {}", safe(&masked(&error.to_string())))
        })?;
        let mut seen = HashSet::new();
        for Series { kind, name, .. } in &summary.latency.series {
            ensure!(seen.insert((kind, name)), "it has {} {} twice", safe(kind), safe(name));
        }
        Ok(summary)
    }
}
