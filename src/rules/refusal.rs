//! What any finding about a JetStream error needs to know and say.

use super::finding::{Confidence, Detail, ServerError};
use crate::catalog::code::MESSAGE_TOO_LARGE;
use crate::catalog::{self, Diagnostic};
use crate::track::event::Refusal;
use crate::track::writes::batch::Batch;
use crate::track::writes::event::RefusedPublish;
use crate::wire::jetstream::reply::ApiError;

impl From<&ApiError> for ServerError {
    fn from(error: &ApiError) -> Self {
        Self {
            code: Some(error.code),
            err_code: Some(error.err_code).filter(|code| *code != 0),
            description: error.description.clone(),
            context: None,
        }
    }
}

/// Adds who was refused, by which stream, and with what error.
pub fn refusal_facts(refusal: &Refusal) -> impl Detail {
    move |finding| {
        finding.client(&refusal.client)
            .server_error(&refusal.error)
            .fact("stream", refusal.stream.as_ref().map(|stream| &stream.name))
            .when(refusal.request.shares_inbox, |finding| {
                finding
                    .at_most(Confidence::Likely)
                    .note("several open requests had the same reply subject, so the error was paired by order")
            })
    }
}

/// The catalogue's entry for the error.
pub fn diagnostic(error: &ApiError) -> Option<&'static Diagnostic> {
    Some(catalog::jetstream_error(error.err_code)?.described_as(&error.description))
}

/// The batch, if the error answers its commit and may be about another of its messages.
pub fn failed_commit(refusal: &Refusal) -> Option<&Batch> {
    let publish = refusal.publish.as_deref().filter(|publish| publish.write.commit.is_some())?;
    // The size of each message is tested as it arrives.
    let is_own_fault = refusal.error.err_code == MESSAGE_TOO_LARGE;
    let has_others = publish.write.batch_sequence.is_some_and(|number| number > 1);
    publish.batch.as_ref().filter(|_| has_others && !is_own_fault)
}

/// Adds the batch that a refused publish belongs to, and what became of it.
pub fn batch_outcome(publish: &RefusedPublish) -> impl Detail {
    move |mut finding| {
        if let Some(fast) = &publish.fast {
            finding = finding.fact("batch_id", &fast.id).fact("batch_sequence", fast.sequence);
        }
        let Some(batch) = &publish.batch else { return finding };
        if let Some(error) = &mut finding.server_error {
            error.context = Some(fate(batch));
        }
        finding.fact("batch_id", &batch.id)
    }
}

/// What the error answered, and what became of the batch that ends with that frame.
fn fate(batch: &Batch) -> String {
    if batch.frames.last().is_some_and(|last| last.commit.is_some()) {
        return match batch.messages() {
            2 if batch.misnumbered().is_none() => {
                "in reply to the commit; both messages were discarded".into()
            }
            count @ 3.. if batch.misnumbered().is_none() => {
                format!("in reply to the commit; all {count} messages were discarded")
            }
            _ => "in reply to the commit; nothing of the batch was stored".into(),
        };
    }
    let number = batch.number(batch.frames.len().saturating_sub(1));
    format!("in reply to message {number}; nothing of the batch was stored")
}
