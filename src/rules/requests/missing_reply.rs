//! What `no-responders` and `request-unanswered` share: whether a stream should have replied.

use serde_json::json;

use crate::rules::change::Change;
use crate::rules::command::Command;
use crate::rules::context::Context;
use crate::rules::finding::Detail;
use crate::rules::in_force::config_source;
use crate::rules::near_miss::{self, Miss};
use crate::track::base::ids::{Realm, StreamId};
use crate::track::configs::Known;
use crate::track::requests::activity::ApiChange;
use crate::track::requests::event::FailedRequest;
use crate::wire::jetstream::header;
use crate::wire::jetstream::info::StreamInfo;
use crate::wire::subject::{Name, matches};

/// The header that shows a publish to be meant for a stream.
pub fn stream_header(call: &FailedRequest) -> Option<Name> {
    let directs = |key: &[u8]| {
        key.starts_with(b"Nats-Expected-")
            || [header::MSG_ID, header::BATCH_ID, header::ROLLUP, header::KV_OPERATION]
                .iter()
                .any(|known| known.as_bytes() == key)
    };
    let (key, _) = call.request.headers().iter().find(|(key, _)| directs(key))?;
    Some(crate::wire::subject::name(key))
}

pub fn stream_taking(call: &FailedRequest, cx: &Context<'_>) -> Option<Known<StreamInfo>> {
    cx.account.configs.stream_taking(&Realm::OWN, &call.request.subject).cloned()
}

/// Whether a stream that took the subject before was seen to be deleted, or to drop the subject.
pub fn no_longer_takes(call: &FailedRequest, stream: &Name, cx: &Context<'_>) -> bool {
    let id = StreamId { realm: Realm::OWN, name: stream.clone() };
    match cx.account.configs.stream(&id) {
        Some(_) => stream_taking(call, cx).is_none(),
        None => cx.account.activity.asked(&id, ApiChange::StreamDelete) > call.history.stored_at,
    }
}

/// A stream whose subjects a publish just misses.
pub struct NearStream {
    miss: Miss,
    filter: Name,
    stream: Known<StreamInfo>,
}

impl NearStream {
    pub fn find(call: &FailedRequest, cx: &Context<'_>) -> Option<Self> {
        let realm = Realm::OWN;
        let filters = cx.account.configs.streams_in(&realm).flat_map(|stream| {
            stream.info.config.subjects.iter().map(move |filter| (filter.as_str(), stream))
        });
        let (miss, filter, stream) = near_miss::nearest(&call.request.subject(), filters)?;
        Some(Self { miss, filter: filter.into(), stream: stream.clone() })
    }
}

/// The bucket that a subject writes to: its kind, the `nats` subcommand that lists that kind, and its name.
pub fn written_bucket(subject: &str) -> Option<(&'static str, &'static str, &str)> {
    let (kind, command, rest) = match subject.split_once('.')? {
        ("$KV", rest) => ("key-value bucket", "kv ls", rest),
        ("$O", rest) => ("object store", "object ls", rest),
        _ => return None,
    };
    Some((kind, command, rest.split_once('.')?.0))
}

/// Adds who asked, and on which subject.
pub fn caller_facts(call: &FailedRequest) -> impl Detail {
    move |finding| finding.client(&call.client).fact("subject", call.request.subject())
}

/// Completes a summary which says that no stream takes the subject, and adds the fix.
pub fn missing_stream_advice(subject: &str, near: Option<NearStream>) -> impl Detail {
    move |mut finding| {
        if let Some((kind, command, bucket)) = written_bucket(subject) {
            let list = Command::nats(&Realm::OWN, command);
            return finding.fact("bucket", bucket).fix(format!("create the {kind} {bucket} before writing, or correct its name; {list} under the client's credentials shows the names"));
        }
        let Some(NearStream { miss, filter, stream }) = near else {
            let list = Command::nats(&Realm::OWN, "stream ls");
            return finding.fix(format!(
                "create a stream that covers {subject} before publishing, or correct the subject; \
                 {list} under the client's credentials shows the streams"
            ));
        };
        let config = &stream.info.config;
        finding.summary += &format!("; {} takes {filter}", config.name);
        let (wider, added) = match filter.strip_suffix('*') {
            Some(stem) if miss == Miss::StarIsOneToken => {
                (format!("change {filter} to {stem}> in"), format!("{stem}>"))
            }
            _ => (format!("add {subject} to"), subject.to_owned()),
        };
        // A stream's subjects may not overlap each other.
        let kept = config.subjects.iter().filter(|it| !matches(added.as_bytes(), it.as_bytes()));
        let subjects = Vec::from_iter(kept.map(Name::as_str).chain([added.as_str()]));
        let id = StreamId { realm: Realm::OWN, name: config.name.clone() };
        let edit = Change::update_stream(&id, Some(&stream.info), json!({"subjects": subjects}));
        finding
            .fact("nearest_stream", &config.name)
            .fact("nearest_subject", &filter)
            .and(config_source(&format!("the configuration of stream {}", config.name), &stream))
            .note(miss.reason())
            .fix(format!("publish to a subject that matches {filter}"))
            .fix_by(format!("or {wider} the stream's subjects: {edit}"), edit)
    }
}

/// For a stream that exists and does not answer.
pub fn leader_election_advice(realm: &Realm, stream: &str) -> impl Detail {
    move |finding| {
        finding.fact("stream", stream)
            .note("the client did nothing wrong: a stream answers nobody while it elects a leader or its server restarts")
            .fix("retry after a pause, with a Nats-Msg-Id on publishes so that none is stored twice")
            .fix(format!(
                "if it lasts more than a few seconds, look for a leader and a majority of current replicas in {}",
                Command::nats(realm, "stream info").operand(stream)
            ))
    }
}
