//! What a capture keeps of a diagnosis.

use crate::analyzer::{ConnectionId, Diagnosis};
use crate::time::Time;

#[derive(Clone, Debug)]
pub struct Annotation {
    pub time: Time,
    pub earliest_evidence: Time,
    pub client: Option<ConnectionId>,
    pub involved: Vec<ConnectionId>,
    pub stream: Option<String>,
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
        Self {
            time: *time,
            earliest_evidence: finding
                .evidence
                .iter()
                .filter_map(|evidence| evidence.time)
                .fold(*time, Time::min),
            client: finding.client.as_ref().map(|client| client.connection),
            involved: finding.involved.clone(),
            stream: finding
                .facts
                .get("stream")
                .and_then(|stream| stream.as_str())
                .map(str::to_owned),
            text: lines.join("\n"),
        }
    }

    pub fn connections(&self) -> impl Iterator<Item = ConnectionId> {
        self.client.into_iter().chain(self.involved.iter().copied())
    }
}
