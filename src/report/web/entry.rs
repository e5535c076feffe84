//! One diagnosis as the page and the API are given it.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::analyzer::Figure;
use crate::report::figure::setting;
use crate::report::fold::Line;

/// Of a finding that is told again and again, the first ids and the latest stay good.
const MOST_EARLIER_IDS: usize = 8;
/// What an entry takes besides its JSON, with its places in the history's indexes.
const OVERHEAD: usize = 512;

#[derive(Serialize)]
#[serde(transparent)]
pub struct Entry {
    /// Each is higher than all before it.
    #[serde(skip)]
    pub number: u64,
    #[serde(skip)]
    pub id: String,
    #[serde(skip)]
    earlier_ids: Vec<String>,
    /// As `rule/cause`.
    #[serde(skip)]
    pub cause: String,
    /// How many findings it stands for.
    #[serde(skip)]
    pub count: u64,
    /// That of the finding, unless the line counts others too.
    #[serde(skip)]
    pub finding_id: Option<String>,
    json: Box<RawValue>,
}

/// A line as `--format json` prints it, and what the page needs besides.
#[derive(Serialize)]
struct PageEntry<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    earlier_ids: &'a [String],
    #[serde(flatten)]
    line: &'a Line,
    /// The positions of the evidence that the figure shows too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    drawn: Vec<usize>,
    /// The stored and the requested value of each field of a comparison, for people.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    compared: Vec<[Option<String>; 2]>,
}

impl Entry {
    /// Links to the entry that it has `replaced` lead to it too.
    pub fn new(number: u64, line: &Line, replaced: Option<&Self>) -> Option<Self> {
        let diagnosis = &line.diagnosis;
        // With the time in it, a link from before a restart cannot lead to another diagnosis.
        let mut hasher = DefaultHasher::new();
        (number, diagnosis.time).hash(&mut hasher);
        let id = format!("{:012x}", hasher.finish() >> 16);
        let earlier_ids = Vec::from_iter(replaced.into_iter().flat_map(|it| {
            it.earlier_ids.iter().take(MOST_EARLIER_IDS - 1).chain([&it.id]).cloned()
        }));

        let evidence = diagnosis.finding.evidence.iter().enumerate();
        let drawn = evidence.filter(|(_, it)| it.drawn).map(|(position, _)| position).collect();
        let compared = compared(diagnosis.finding.figure.as_ref());
        let json =
            to_raw_value(&PageEntry { id: &id, earlier_ids: &earlier_ids, line, drawn, compared })
                .inspect_err(|error| {
                    tracing::error!("a diagnosis cannot be written as JSON: {error}")
                })
                .ok()?;
        Some(Self {
            number,
            id,
            earlier_ids,
            cause: format!("{}/{}", diagnosis.rule, diagnosis.finding.cause),
            count: diagnosis.count,
            finding_id: diagnosis.finding.finding_id.clone().filter(|_| diagnosis.count == 1),
            json,
        })
    }

    pub fn has_id(&self, id: &str) -> bool {
        self.id == id || self.earlier_ids.iter().any(|it| it == id)
    }

    pub fn json(&self) -> &str {
        self.json.get()
    }

    pub fn weight(&self) -> usize {
        self.json().len() + OVERHEAD
    }
}

fn compared(figure: Option<&Figure>) -> Vec<[Option<String>; 2]> {
    let Some(Figure::Comparison { fields }) = figure else { return Vec::new() };
    let rows = fields.iter().map(|row| {
        let shown = |value: &Value| setting(&row.field, value);
        [row.stored.as_ref().map(shown), Some(shown(&row.requested))]
    });
    rows.collect()
}
