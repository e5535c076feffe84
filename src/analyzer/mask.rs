//! Takes the secrets out of what the analyzer has to show. Findings pass here as they are
//! printed, and statistics as they are taken, so the rules may quote the wire freely and repeats
//! that are folded away cost nothing. A client needs no masking: it never held a secret.
//!
//! The patterns name every field, so that a new one does not compile until it is dealt with.

use std::sync::Arc;

use serde_json::Value;

use crate::rules::action::Action;
use crate::rules::finding::{BatchRow, Evidence, FieldRow, Figure, Finding, Mark, ServerError};
use crate::rules::incident::IncidentSummary;
use crate::track::base::ids::{ConsumerId, StreamId};
use crate::track::deliveries::settings::{ConsumerOrigin, StanId};
use crate::track::deliveries::stats::Consumers;
use crate::track::latency::figures::Figures;
use crate::wire::secret::{mask, mask_member, mask_value, masked};
use crate::wire::subject::Name;

pub fn mask_finding(finding: &mut Finding) {
    let Finding {
        cause: _,
        severity: _,
        confidence: _,
        finding_id: _,
        replaces: _,
        incident: _,
        trace_id: _,
        symptom: _,
        lookups: _,
        object: _,
        involved: _,
        peers: _,
        summary,
        client: _,
        server_error,
        facts,
        evidence,
        figure,
        fixes,
        actions,
    } = finding;
    mask(summary);
    fixes.iter_mut().for_each(mask);
    actions.iter_mut().for_each(mask_action);
    evidence.iter_mut().for_each(|Evidence { text, time: _, drawn: _ }| mask(text));
    // The keys of facts are our own.
    facts.values_mut().for_each(mask_value);
    if let Some(ServerError { description, context, code: _, err_code: _ }) = server_error {
        context.iter_mut().chain([description]).for_each(mask);
    }
    figure.iter_mut().for_each(mask_figure);
}

fn mask_action(action: &mut Action) {
    let Action {
        stream,
        consumer,
        set,
        api_prefix,
        command,
        fix: _,
        kind: _,
        sequence: _,
        safety: _,
    } = action;
    consumer.iter_mut().chain(api_prefix).chain(command).chain([stream]).for_each(mask);
    let mut fields = Value::Object(std::mem::take(set));
    mask_value(&mut fields);
    if let Value::Object(masked) = fields {
        *set = masked;
    }
}

fn mask_figure(figure: &mut Figure) {
    match figure {
        Figure::Batch { messages } => {
            for BatchRow { subject, asks, note, batch_sequence: _ } in messages {
                note.iter_mut().chain([subject, asks]).for_each(mask);
            }
        }
        Figure::Comparison { fields } => {
            for FieldRow { field, stored, requested, fixed: _ } in fields {
                for value in stored.iter_mut().chain([requested]) {
                    mask_member(field, value);
                }
                mask(field);
            }
        }
        Figure::Timeline { marks, ack_wait_ms: _ } => {
            for Mark { label, time: _, sequence: _, what: _, copies: _ } in marks {
                mask(label);
            }
        }
    }
}

pub fn mask_consumers(mut consumers: Consumers) -> Consumers {
    let shown = |name: &Name| Name::from(masked(name));
    for consumer in &mut consumers.listed {
        consumer.origin = match &consumer.origin {
            ConsumerOrigin::JetStream(id) => {
                let ConsumerId { stream, name } = &**id;
                let stream = StreamId { realm: stream.realm.clone(), name: shown(&stream.name) };
                ConsumerOrigin::JetStream(Arc::new(ConsumerId { stream, name: shown(name) }))
            }
            ConsumerOrigin::Stan(id) => {
                let StanId { cluster, channel, queue, durable, owner } = &**id;
                let [cluster, queue, durable, owner] =
                    [cluster, queue, durable, owner].map(|name| name.as_ref().map(shown));
                ConsumerOrigin::Stan(Arc::new(StanId {
                    cluster,
                    channel: shown(channel),
                    queue,
                    durable,
                    owner,
                }))
            }
        };
    }
    consumers
}

pub fn mask_incident(mut incident: IncidentSummary) -> IncidentSummary {
    let IncidentSummary { summary, facts, incident: _, began: _, ended: _ } = &mut incident;
    mask(summary);
    facts.values_mut().for_each(mask_value);
    incident
}

/// A series that is named by a secret is left out. Masked, two could have the same labels, and
/// Prometheus would refuse that.
pub fn mask_figures(mut figures: Figures) -> Figures {
    figures.series.retain(|series| masked(&series.name) == series.name.as_str());
    figures
}
