//! What a capture keeps of a diagnosis.

use crate::analyzer::{Aside, ConnectionId, Diagnosis};
use crate::time::Time;

#[derive(Clone, Debug)]
pub struct Annotation {
    pub time: Time,
    pub earliest_evidence: Time,
    pub client: Option<ConnectionId>,
    pub involved: Vec<ConnectionId>,
    /// It is about a server, and rests on what all connections saw of that.
    pub is_about_servers: bool,
    pub stream: Option<String>,
    pub consumer: Option<String>,
    /// What it rests on besides traffic, each with the time by which a replay needs it.
    pub grounds: Vec<(Time, Aside)>,
    /// The packet comment.
    pub text: String,
}

impl Annotation {
    pub fn of(diagnosis: &Diagnosis) -> Self {
        let Diagnosis { time, rule, finding, .. } = diagnosis;
        let headline =
            format!("{}[{rule}/{}]: {}", finding.severity, finding.cause, finding.summary);
        let lines =
            [headline].into_iter().chain(finding.fixes.iter().map(|fix| format!("fix: {fix}")));
        // Names from the wire may hold control characters, and tshark prints comments as they are.
        let lines: Vec<_> = lines.map(|line| line.replace(char::is_control, " ")).collect();
        let fact = |key| Some(finding.facts.get(key)?.as_str()?.to_owned());
        Self {
            time: *time,
            earliest_evidence: finding
                .evidence
                .iter()
                .filter_map(|evidence| evidence.time)
                .fold(*time, Time::min),
            client: finding.client.as_ref().map(|client| client.connection),
            involved: finding.involved.clone(),
            is_about_servers: finding.incident.is_some(),
            stream: fact("stream"),
            consumer: fact("consumer"),
            grounds: diagnosis.grounds(),
            text: lines.join("\n"),
        }
    }

    /// Roughly how much memory it holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + self.text.len()
            + self.grounds.iter().map(|(_, it)| it.weight()).sum::<usize>()
    }

    pub fn connections(&self) -> impl Iterator<Item = ConnectionId> {
        self.client.into_iter().chain(self.involved.iter().copied())
    }
}
