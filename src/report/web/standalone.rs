//! The page as one file that needs no server.

use serde::Serialize;

use super::history::Kept;
use super::overview::Overview;
use super::page;
use super::source::Source;

#[derive(Serialize)]
struct Data {
    #[serde(flatten)]
    kept: Kept,
    overview: Overview,
}

/// Every view of `source` as it is now.
pub fn report(source: &Source) -> serde_json::Result<String> {
    let data = Data { kept: source.history.kept(), overview: Overview::of(source) };
    Ok(page::with_data(&serde_json::to_string(&data)?))
}
