use super::facts::connection_facts;
use crate::catalog::{ErrKind, Explanation};
use crate::rules::context::Context;
use crate::rules::finding::{Finding, Severity};
use crate::rules::{Claim, Rule, RuleCause, catalogued};
use crate::track::event::Event;
use crate::track::health::event::ConnectionFault;

pub static RULE: Rule = Rule {
    id: "server-error",
    about: "The server sent an `-ERR` that no other rule covers",
    page: "The cause is the error's name in the catalogue, which `natsleuth explain` prints for the error's text. A \
text that is newer than the catalogue has the cause `unknown-error`. Most of these errors close the connection.",
    causes: &[],
    check,
};

/// The page refers to the catalogue for its causes, and has no rows.
#[derive(Clone, Copy)]
enum Cause {
    Catalogued(&'static Explanation),
    UnknownError,
}

impl RuleCause for Cause {
    fn id(self) -> &'static str {
        match self {
            Self::Catalogued(entry) => &entry.name,
            Self::UnknownError => "unknown-error",
        }
    }
}

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Health(event) = event else { return Claim::Pass };
    let (ConnectionFault::Other { subject }, Some(complaint)) = (&event.fault, &event.err) else {
        return Claim::Pass;
    };
    let client = &event.client;
    let finding = match complaint.entry {
        Some(entry) => {
            let (severity, what) = match subject {
                Some(subject) => {
                    (Severity::Error, format!("{client} could not subscribe to \"{subject}\""))
                }
                None if entry.closes => (Severity::Error, format!("{client} was disconnected")),
                // The message is routed all the same.
                None if entry.kind == ErrKind::InvalidPublishSubject => {
                    (Severity::Warning, format!("the server complained to {client}"))
                }
                None => (Severity::Error, format!("the server refused {client}")),
            };
            let entry = &entry.explanation;
            catalogued::finding(
                severity,
                Cause::Catalogued(entry),
                &what,
                entry,
                Default::default(),
            )
        }
        None => Finding::error(
            Cause::UnknownError,
            format!("the server told {client}: {}", complaint.text),
        )
        .note(
            "this text is not in natsleuth's catalogue; most libraries close the connection on it",
        )
        .fix("read the server's log for that time, which usually gives the reason"),
    };
    cx.report(finding.and(connection_facts(event)).fact("subject", subject));
    Claim::Mine
}
