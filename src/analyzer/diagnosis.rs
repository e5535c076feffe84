//! What the analyzer reports. Its JSON form is a public format.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::grounds::OutsideConfigs;
use super::input::Aside;
use crate::rules::finding::Finding;
use crate::rules::incident;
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
    /// The proxy that made it. A collector names that of the client, or else itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    /// The flight recorder's file of the traffic around it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<String>,
    #[serde(skip)]
    pub(super) configs: OutsideConfigs,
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
            configs: OutsideConfigs::default(),
        }
    }

    /// The incident that explains it, unless it is one of that incident's own lines.
    pub fn symptom_of(&self) -> Option<u64> {
        self.finding.incident.filter(|_| self.rule != incident::RULE.id)
    }

    /// Whether its consumer is known to be durable, and so has a name that someone chose.
    pub fn is_about_a_durable(&self) -> bool {
        self.configs.is_durable
    }

    pub fn ends_incident(&self) -> Option<u64> {
        self.finding
            .incident
            .filter(|_| self.symptom_of().is_none() && incident::is_recovery(&self.finding))
    }

    /// What it rests on besides traffic, each with the time by which a replay needs it.
    pub fn grounds(&self) -> Vec<(Time, Aside)> {
        let configs = self.configs.descriptions().map(|it| (Time::default(), Aside::Described(it)));
        let just_before = self.time - Duration::from_micros(1);
        let lookups =
            self.finding.lookups.iter().map(|it| (just_before, Aside::LookedUp(Arc::clone(it))));
        configs.chain(lookups).collect()
    }
}
