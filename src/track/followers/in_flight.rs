//! Finds the publishes that were waiting for a stream's ack when the server closed the connection.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::context::Context;
use crate::track::base::ids::Realm;
use crate::track::requests::event::{CutOffPublishes, RequestEvent};
use crate::track::requests::responders::Responders;
use crate::wire::subject::Name;

/// As many as nats.go lets wait by default.
const MOST_PUBLISHES: usize = 4000;
const MOST_STREAMS: usize = 16;

pub fn cut_off(cx: &mut Context, answers: &Responders) {
    let mut by_stream = BTreeMap::<Name, CutOffPublishes>::new();
    for request in cx.requests.waiting().take(MOST_PUBLISHES) {
        // An atomic batch is stored whole or not at all, and has a rule of its own.
        if request.api.is_some() || !request.is_owed_a_reply || request.is_in_batch() {
            continue;
        }
        let (realm, history) = (Realm::OWN, answers.history(&request.subject));
        let known = cx.account.lock().configs.stream_taking(&realm, &request.subject);
        let stream = match known.map(|known| &known.info.config) {
            Some(config) if config.no_ack || history.was_served => None,
            Some(config) => Some(config.name.clone()),
            None => history.stored_in,
        };
        if let Some(stream) = stream.filter(|_| cx.covers(request.sent..)) {
            let new = || CutOffPublishes {
                client: Arc::clone(&cx.client),
                stream: stream.clone(),
                first: request.clone(),
                count: 0,
            };
            by_stream.entry(stream.clone()).or_insert_with(new).count += 1;
        }
    }
    for publishes in by_stream.into_values().take(MOST_STREAMS) {
        cx.raise(RequestEvent::CutOff(publishes));
    }
}
