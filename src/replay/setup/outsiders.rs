//! Stand-ins for the publishers and services that a capture shows only by their messages.

use std::collections::BTreeSet;
use std::time::Duration;

use ahash::{AHashMap, AHashSet};

use super::assets::Assets;
use super::clients::Role;
use super::subjects::takes;
use super::task::{SetUp, Task};
use crate::prose::counted;
use crate::replay::script::{Answer, Lane, Message, Protocol, Script, StepId};
use crate::time::Time;
use crate::wire::jetstream::header;

/// Equal messages that reach different subscriptions within this time are one message.
const FAN_OUT: Duration = Duration::from_millis(50);

pub fn stand_in(script: &Script, roles: &[Role], assets: &Assets, set_up: &mut SetUp) {
    publish(script, roles, assets, set_up);
    listen(script, roles, assets, set_up);
}

fn is_the_servers(subject: &str) -> bool {
    subject.starts_with("$JS.") || subject.starts_with("$SYS.")
}

fn publish(script: &Script, roles: &[Role], assets: &Assets, set_up: &mut SetUp) {
    let has_mqtt = script.connections.iter().any(|it| it.protocol == Protocol::Mqtt);
    let stored = assets.streams.iter().flat_map(|stream| {
        stream.contents.unpublished().map(|(_, it)| (stream.asset.account, &it.subject, &it.body))
    });
    let mut published = AHashSet::from_iter(stored);
    let mut latest = AHashMap::<_, (Time, BTreeSet<(Lane, &str)>)>::new();
    let mut count = 0;
    for step in &script.steps {
        let account = roles[step.lane].account;
        published.extend(step.published().map(|it| (account, &it.subject, &it.body)));
        let Some(message) = step.received() else { continue };
        let key = (account, &message.subject, &message.body);
        let request = step.cause.and_then(|request| script.steps[request].published());
        let is_from_mqtt = has_mqtt && message.header("Nmqtt-Pub").is_some();
        if published.contains(&key) || is_from_mqtt || comes_from_the_server(message, request) {
            continue;
        }
        let (since, reached) = latest.entry(key).or_default();
        if step.time - *since > FAN_OUT || !reached.insert((step.lane, &message.sid)) {
            (*since, *reached) = (step.time, [(step.lane, &*message.sid)].into());
            let message = Message { sid: String::new(), ..message.clone() };
            set_up.add(step.time, account, Task::Publish(message));
            count += 1;
        }
    }
    if count > 0 {
        let count = counted(count, "message");
        set_up
            .assume(format!("clients out of sight sent {count}, which the replay sends for them"));
    }
}

fn comes_from_the_server(message: &Message, request: Option<&Message>) -> bool {
    let answers = |request: &Message| {
        is_the_servers(&request.subject)
            || !matches!(Answer::of(request, message), Answer::Other)
            || request.header(header::BATCH_ID).is_some()
    };
    let as_any_reply = Answer::of(&Message::default(), message);
    is_the_servers(&message.subject)
        || message.delivery().is_some()
        || message.header(header::STREAM).is_some()
        || request.map_or(!matches!(as_any_reply, Answer::Other), answers)
}

fn listen(script: &Script, roles: &[Role], assets: &Assets, set_up: &mut SetUp) {
    let received = script.steps.iter().filter_map(|step| {
        let message = step.received()?;
        Some((&message.subject, message.reply.as_ref()?))
    });
    let received = AHashSet::from_iter(received);
    let streams = Vec::from_iter(assets.streams.iter().map(|it| (it.asset.account, it.filters())));
    let is_taken_by_the_server = |id: StepId, account, subject: &str| {
        is_the_servers(subject)
            || script.answers(id).any(|(_, answer)| !matches!(answer, Answer::Other))
            || streams.iter().any(|(own, filters)| *own == account && takes(filters, subject))
    };
    let mut count = 0;
    for (id, step) in script.steps.iter().enumerate() {
        let account = roles[step.lane].account;
        if let Some(request @ Message { subject, reply: Some(reply), .. }) = step.published()
            && !received.contains(&(subject, reply))
            && request.api().is_none()
            && !is_taken_by_the_server(id, account, subject)
        {
            set_up.add(step.time, account, Task::Listen(subject.clone()));
            count += 1;
        }
    }
    if count > 0 {
        set_up.assume(format!("subscribers out of sight took {}", counted(count, "request")));
    }
}
