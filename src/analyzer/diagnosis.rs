//! What the analyzer reports. Its JSON form is a public format.

use serde::Serialize;

use crate::rules::finding::Finding;
use crate::time::Time;

/// A rule's finding, stamped with when and where it was made.
#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    schema: u32,
    pub time: Time,
    /// How many findings this line stands for, once repeats are folded.
    pub count: u64,
    pub rule: &'static str,
    #[serde(flatten)]
    pub finding: Finding,
    /// The proxy that made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    /// The flight recorder's file of the traffic around it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<String>,
}

impl Diagnosis {
    const SCHEMA: u32 = 1;

    pub fn new(time: Time, rule: &'static str, finding: Finding) -> Self {
        Self {
            schema: Self::SCHEMA,
            time,
            count: 1,
            rule,
            finding,
            instance: None,
            recording: None,
        }
    }
}
