//! An empty answer to "which stream takes this subject?", which a library turns into an error.

use std::sync::Arc;

use super::cause::Cause;
use crate::catalog::{self, code::STREAM_NOT_FOUND};
use crate::rules::command::Command;
use crate::rules::context::{Context, FOLLOW_UP};
use crate::rules::finding::Confidence::Likely;
use crate::rules::finding::{Finding, Severity};
use crate::rules::near_miss::{MOST_CANDIDATES, nearest};
use crate::track::base::client::Client;
use crate::track::base::ids::Realm;
use crate::wire::subject::{Name, overlap};

pub fn report(client: &Arc<Client>, realm: &Realm, subject: &Name, cx: &mut Context<'_>) {
    let (client, realm, subject) = (Arc::clone(client), realm.clone(), subject.clone());
    cx.after(FOLLOW_UP, move |cx| {
        if let Some(finding) = finding(&client, &realm, &subject, cx) {
            cx.report(finding);
        }
    });
}

/// `None` if the question came before a create.
fn finding(
    client: &Arc<Client>,
    realm: &Realm,
    subject: &Name,
    cx: &Context<'_>,
) -> Option<Finding> {
    let filters = || {
        let streams = cx.account.configs.streams_in(realm).take(MOST_CANDIDATES);
        streams
            .flat_map(|it| it.info.config.subjects.iter().map(move |filter| (filter.as_str(), it)))
    };
    if filters().any(|(filter, stream)| {
        stream.seen >= cx.at && overlap(filter.as_bytes(), subject.as_bytes())
    }) {
        return None;
    }
    let cause = Cause::Catalogued(&catalog::jetstream_error(STREAM_NOT_FOUND)?.general.explanation);
    // Somebody who lists streams by hand has read the answer.
    let severity = if client.is_nats_command() { Severity::Info } else { Severity::Warning };
    let finding = Finding::new(severity, cause, format!("{client} looked for the stream that takes {subject}, and there is none"))
        .at_most(Likely)
        .client(client)
        .about(subject.as_str())
        .fact("operation", "STREAM.NAMES")
        .fact("subject", subject)
        .note("libraries ask this in order to subscribe, and then fail with \"not found\" or \"no stream matches subject\"")
        .with(nearest(subject, filters()), |finding, (miss, filter, stream)| {
            let name = &stream.info.config.name;
            finding.fact("nearest_stream", name).note(format!("{name} takes {filter}: {}", miss.reason()))
        });
    Some(finding.fix(format!(
        "create the stream before subscribing, or correct the subject; {} under the client's credentials shows the streams",
        Command::nats(realm, "stream ls")
    )))
}
