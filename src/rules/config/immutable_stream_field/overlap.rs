//! Which other stream takes a subject that a request asks for.

use serde_json::Value;

use crate::rules::command::Command;
use crate::rules::config::defaults::{self, Fields};
use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::in_force::{config_source, not_seen};
use crate::track::base::ids::StreamId;
use crate::track::base::lookup::Lookup;
use crate::track::configs::Known;
use crate::wire::handshake::Info;
use crate::wire::jetstream::info::StreamInfo;
use crate::wire::subject::{Name, overlap};

use super::cause::Cause;

pub fn wanted_subjects(request: &Fields, server: &Info) -> Vec<Name> {
    let requested = defaults::of_stream(request, server);
    let subjects = requested.get("subjects").and_then(Value::as_array);
    subjects.into_iter().flatten().filter_map(Value::as_str).map(Name::from).collect()
}

pub struct Overlap {
    other: Known<StreamInfo>,
    subject: Name,
    taken: Name,
}

impl Overlap {
    /// A stream that has been created or changed since the error cannot be blamed for it.
    pub fn find(id: &StreamId, wanted: &[Name], cx: &Context<'_>) -> Option<Self> {
        (cx.account.configs.streams_in(&id.realm))
            .filter(|other| other.info.config.name != id.name && other.changed <= Some(cx.at))
            .find_map(|other| {
                let (subject, taken) = (other.info.config.subjects.iter())
                    .flat_map(|taken| wanted.iter().map(move |subject| (subject, taken)))
                    .find(|(subject, taken)| overlap(subject.as_bytes(), taken.as_bytes()))?;
                Some(Self { other: other.clone(), subject: subject.clone(), taken: taken.clone() })
            })
    }
}

pub fn subject_overlap(
    id: &StreamId,
    wanted: &[Name],
    found: Option<Overlap>,
    lookup: &Lookup,
) -> Finding {
    let name = &id.name;
    let Some(Overlap { other, subject, taken }) = found else {
        let list = Command::streams_taking(&id.realm, wanted.first().map_or(">", Name::as_str));
        return Finding::error(Cause::SubjectOverlap, format!("the subjects of stream {name} overlap those of another stream"))
            .fact("field", "subjects")
            .fact("requested", wanted)
            .and(not_seen("the other stream", lookup.missing.as_ref()))
            .fix(format!("find it with {list}, for each subject in turn; then use other subjects, or source from that stream with a filter"));
    };
    let other_name = &other.info.config.name;
    Finding::error(Cause::SubjectOverlap, format!("stream {name} cannot take {subject}, because stream {other_name} takes {taken}"))
        .fact("subject", &subject)
        .fact("conflicting_stream", other_name)
        .fact("conflicting_subject", &taken)
        .and(config_source(&format!("the configuration of {other_name}"), &other))
        .fix(format!("give {name} subjects outside {taken}, or narrow those of {other_name}"))
        .fix(format!(r#"to have the messages in both, leave {subject} out and give {name} "sources": [{{"name": "{other_name}", "filter_subject": "{subject}"}}]"#))
}
