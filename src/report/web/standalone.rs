//! The page as one file that needs no server.
//!
//! A long history is given out in pieces, so that it is never in memory twice.

use std::iter::once;

use serde::Serialize;

use super::history::{Forgotten, Kept};
use super::overview::Overview;
use super::page;
use super::source::Source;

#[derive(Serialize)]
struct BesideDiagnoses {
    #[serde(flatten)]
    forgotten: Forgotten,
    overview: Overview,
}

/// Every view of `source` as it is now.
pub fn report(source: &Source) -> serde_json::Result<impl Iterator<Item = String> + use<>> {
    // In this order, the lines hold all that the overview counts.
    let overview = Overview::of(source);
    let kept = (source.history_with_held)();
    let rest = BesideDiagnoses { forgotten: kept.forgotten, overview };
    Ok(page::with_data(json_object(kept, &rest)?))
}

/// The pieces of an object with the `diagnoses`, and the members of `rest`, which has at least one.
pub fn json_object<T: Serialize>(
    Kept { diagnoses, .. }: Kept,
    rest: &T,
) -> serde_json::Result<impl Iterator<Item = String> + use<T>> {
    let rest = serde_json::to_string(rest)?.replacen('{', "],", 1);
    let entries = diagnoses.into_iter().enumerate();
    let entries = entries.map(|(at, it)| format!("{}{}", if at > 0 { "," } else { "" }, it.json()));
    Ok(once(r#"{"diagnoses":["#.into()).chain(entries).chain(once(rest)))
}
