use std::time::Duration;

use serde_json::{Value, json};

use crate::catalog::code::STREAM_NOT_FOUND;
use crate::rules::change::Change;
use crate::rules::command::Command;
use crate::rules::context::{Context, FOLLOW_UP};
use crate::rules::finding::{Confidence, Detail, Finding, Severity};
use crate::rules::{Claim, Rule, causes};
use crate::track::base::ids::StreamId;
use crate::track::event::Event;
use crate::track::sources::SourceEvent;
use crate::wire::jetstream::source::External;

pub static RULE: Rule = Rule {
    id: "stream-source-broken",
    about: "A stream gets nothing from a stream that it mirrors or sources",
    page: "The server accepts a mirror or a source without looking for its origin, and says what it found only in the \
stream's info. The rule reads the infos that clients ask for, and compares each update with the configuration before \
it. It reports each source once, and not if a stream of that name turns up within 1.5 s. An origin that was never \
heard from is a warning 5 s after the stream was seen being set up, and a notice if that was not seen.",
    causes: Cause::DOCS,
    check,
};

causes![
    ExternalDroppedByUpdate {
        id: "external-dropped-by-update",
        means: "An update kept a source's name and left out the account or domain that it is in.",
        fix: "Update again, with `external`.",
    },
    OriginMissing {
        id: "origin-missing",
        means: "The origin does not exist, or has never answered.",
        fix: "Correct its name or prefix. A mirror must be created again.",
    },
    OriginRefuses {
        id: "origin-refuses",
        means: "The server could not make its consumer on the origin.",
        fix: "See `natsleuth explain` for the error's code.",
    },
];

/// An origin that has no messages is first heard from by its heartbeat.
const FIRST_CONTACT: Duration = Duration::from_secs(5);

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Source(event) = event else { return Claim::Pass };
    let Some(finding) = explain(event, cx) else { return Claim::Mine };
    let SourceEvent { client, stream, source, .. } = &**event;
    let finding = finding.client(client).fact("stream", &stream.name).fact("source", &source.name);
    let key = format!(
        "{:?} {:?} {stream:?} {} {}",
        client.system,
        client.account,
        source.name,
        finding.severity == Severity::Info
    );
    if source.external.is_some() || finding.has_cause(Cause::OriginRefuses) {
        cx.report_once(key, finding);
        return Claim::Mine;
    }
    let (client, origin) =
        (client.clone(), StreamId { realm: stream.realm.clone(), name: source.name.clone() });
    cx.after(FOLLOW_UP, move |cx| {
        cx.with_stream(&client, origin.clone(), move |cx, _| {
            if cx.account.configs.stream(&origin).is_none() {
                cx.report_once(key, finding);
            }
        });
    });
    Claim::Mine
}

fn explain(event: &SourceEvent, cx: &Context<'_>) -> Option<Finding> {
    let SourceEvent { client, stream, is_mirror, source, lost_external } = event;
    let (name, origin) = (&stream.name, &source.name);
    if let Some(external) = lost_external {
        let prefix = &external.api;
        let summary = format!(
            "an update of stream {name} dropped the API prefix of its source {origin}, so nothing more comes from there"
        );
        let finding = Finding::error(Cause::ExternalDroppedByUpdate, summary)
            .at_most(Confidence::Likely)
            .seen(cx.at, format!("{client} updated the stream, leaving out external.api = {prefix}"))
            .note(format!("the server now looks for {origin} beside {name}, where none was seen"))
            .and(restoring(event, external, cx))
            .fix("an update replaces the whole configuration: check that the library keeps `external` or `domain` when it reads one back");
        return Some(finding);
    }
    let what = format!(
        "stream {name} gets nothing from {origin}, which it {}",
        if *is_mirror { "mirrors" } else { "sources" }
    );
    let finding = match &source.error {
        Some(error) if error.err_code != STREAM_NOT_FOUND => {
            let finding = Finding::warning(Cause::OriginRefuses, format!("{what}: {}", error.description))
                .seen(cx.at, "the stream's info has this error; the server keeps trying")
                .fix(format!("if it lasts, see `natsleuth explain {}`, and check the link to the origin's server", error.err_code));
            return Some(finding);
        }
        Some(_) => {
            let place =
                if source.external.is_some() { "" } else { " in its own account and domain" };
            Finding::warning(
                Cause::OriginMissing,
                format!("{what}: there is no such stream{place}"),
            )
        }
        None => {
            let severity = match cx.account.configs.stream(stream)?.changed {
                Some(changed) if cx.at - changed < FIRST_CONTACT => return None,
                Some(_) => Severity::Warning,
                None => Severity::Info,
            };
            Finding::new(severity, Cause::OriginMissing, format!("{what}: it has never answered"))
                .at_most(Confidence::Likely)
        }
    };
    let finding = finding
        .seen(cx.at, format!("the stream's info said so to {client}"))
        .fix(match &source.external {
            Some(external) => format!(
                "check the name, and that {} reaches the origin's domain or account",
                external.api
            ),
            None => format!(
                "compare the name with {}; an origin in another domain or account needs `external`",
                Command::nats(&stream.realm, "stream ls")
            ),
        })
        .when(*is_mirror, |finding| {
            finding.fix(format!(
                "a mirror cannot be edited: to correct it, delete {name} and create it again"
            ))
        });
    Some(finding)
}

fn restoring(event: &SourceEvent, external: &External, cx: &Context<'_>) -> impl Detail {
    let stored = cx.account.configs.stream(&event.stream).map(|known| &*known.info);
    let sources = stored.and_then(|stored| stored.config.fields().remove("sources"));
    let edit = sources.map(|mut sources| {
        let all = sources.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
        for source in
            all.filter(|it| it.get("name").is_some_and(|name| name == event.source.name.as_str()))
        {
            source.insert("external".into(), json!(external));
        }
        Change::update_stream(&event.stream, stored, json!({"sources": sources}))
    });
    let fix = format!(
        "update the stream again with the source's `external` ({}), and it catches up",
        external.api
    );
    move |finding: Finding| match edit {
        Some(edit) => finding.fix_by(format!("{fix}: {edit}"), edit),
        None => finding.fix(fix),
    }
}
