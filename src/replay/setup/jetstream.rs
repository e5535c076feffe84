//! From the evidence of streams and consumers to the tasks that rebuild them.

use std::time::Duration;

use serde_json::Value;

use super::asset::{Asset, End, Origin, Source, just_after};
use super::assets::{Assets, Mention};
use super::consumer::{Backlog, Consumer};
use super::contents::MOST_PLACEHOLDERS;
use super::subjects::{example_of, takes};
use super::subscriptions::Subscriptions;
use super::survey::Survey;
use super::task::{BEFOREHAND, SetUp};
use crate::analyzer::SuppliedConfigs;
use crate::replay::script::{Message, Script};
use crate::time::Time;

use crate::wire::nats::MAX_BODY;

/// From a `--known` with more streams than this, only those that the traffic names are created.
const MOST_UNMENTIONED: usize = 100;

/// For all streams together.
const MOST_MADE_UP: u64 = 10 * MOST_PLACEHOLDERS;
const MOST_MADE_UP_BYTES: usize = 2 * MAX_BODY;

pub fn rebuild(
    survey: &mut Survey<'_>,
    script: &Script,
    subscriptions: &Subscriptions,
    known: &SuppliedConfigs,
    set_up: &mut SetUp,
) {
    add_known(&mut survey.assets, known);
    survey.writes.place_staged(&mut survey.assets);
    add_interest(&mut survey.assets);
    add_backlogs(survey);
    date_streams(survey);
    let Assets { streams, consumers, .. } = &mut survey.assets;
    for consumer in consumers.iter_mut() {
        subscriptions.explain(consumer);
        consumer.conclude(&streams[consumer.stream], script.end);
    }
    // A stream with interest retention keeps nothing until it has a consumer. One that skips
    // the first messages can only start at a sequence that is there.
    let (late, early): (Vec<_>, Vec<_>) =
        consumers.iter().partition(|it| it.resumes_at(&streams[it.stream]).is_some());
    let length: Duration = script.end - script.start();
    streams.iter().for_each(|stream| stream.create(set_up));
    early.iter().for_each(|it| it.rebuild(&streams[it.stream], length, set_up));
    streams.iter().for_each(|stream| stream.fill(set_up));
    late.iter().for_each(|it| it.rebuild(&streams[it.stream], length, set_up));
}

fn add_known(assets: &mut Assets, known: &SuppliedConfigs) {
    let mention = |stream, consumer| Mention { account: 0, stream, consumer, at: BEFOREHAND };
    if known.streams().count() <= MOST_UNMENTIONED {
        for info in known.streams() {
            let it = mention(&info.config.name, "");
            if !assets.has_heard_of(it) && !assets.streams.iter().any(|s| s.asset.name == it.stream)
            {
                assets.stream(it);
            }
        }
    }
    for stream in assets.streams.iter_mut().filter(|stream| stream.asset.is_presupposed()) {
        if let Some(info) = known.stream(&stream.asset.name) {
            stream.asset.describe(&Value::Object(info.config.fields()), Source::File);
        }
    }
    for consumer in assets.consumers.iter_mut().filter(|it| it.asset.is_presupposed()) {
        let stream = &assets.streams[consumer.stream].asset.name;
        if let Some(info) = known.consumer(stream, &consumer.asset.name) {
            consumer.asset.describe(&Value::Object(info.config.fields()), Source::File);
        }
    }
}

/// A stream with interest retention drops what no consumer wants, so even an unseen one matters.
fn add_interest(assets: &mut Assets) {
    for (index, stream) in assets.streams.iter().enumerate() {
        let retention = stream.asset.described().and_then(|config| config.get("retention"));
        if stream.has_consumers
            && retention.is_some_and(|it| it == "interest")
            && assets.consumers.iter().all(|consumer| consumer.stream != index)
        {
            let (account, at) = (stream.asset.account, stream.asset.ready());
            let asset = Asset::new(account, "unseen", Origin::Presupposed(at), at);
            assets.consumers.push(Consumer::new(asset, index));
        }
    }
}

/// Makes up the messages that the server counted and no client read.
fn add_backlogs(survey: &mut Survey<'_>) {
    let Assets { streams, consumers, .. } = &mut survey.assets;
    for consumer in consumers.iter() {
        let stream = &mut streams[consumer.stream];
        if stream.asset.described().is_none() && stream.subjects.is_empty() {
            stream.subjects.extend(consumer.some_subject());
        }
    }
    let is_explained = Vec::from_iter(streams.iter().map(|it| survey.writes.may_have_filled(it)));
    let (mut budget, mut bytes) = (MOST_MADE_UP, MOST_MADE_UP_BYTES);
    let has_backlog = |it: &&Consumer| {
        it.too_large.is_some() || it.backlog.as_ref().is_some_and(|it| it.count > 0)
    };
    for consumer in consumers.iter().filter(has_backlog).filter(|it| !is_explained[it.stream]) {
        let stream = &mut streams[consumer.stream];
        let nothing = Backlog { first: 1, count: 0, since: BEFOREHAND, subject: None };
        let Backlog { first, count, since, subject } =
            consumer.backlog.as_ref().unwrap_or(&nothing);
        let subject = subject.as_deref().map_or_else(|| stream.some_subject(), example_of);
        let size = consumer.too_large.map(|size| (size as usize).min(MAX_BODY));
        if let Some(size) = size.filter(|size| *size <= bytes) {
            bytes -= size;
            let body = vec![b'?'; size];
            stream.contents.held(*first, Message::new(&subject, body), *since);
        }
        if takes(&stream.filters(), &subject) {
            budget -= stream.contents.held_backlog(*first, budget.min(*count), &subject, *since);
        }
    }
    for (stream, _) in streams.iter_mut().zip(is_explained).filter(|(_, explained)| !explained) {
        if let Some((extent, at)) = stream.extent.clone() {
            let (first, subject) = (*extent.start(), stream.some_subject());
            budget -= stream.contents.held_backlog(
                first,
                budget.min(extent.count() as u64),
                &subject,
                at,
            );
        }
    }
}

/// A 503 on one of its subjects shows that a stream was not there yet, or no longer.
fn date_streams(survey: &mut Survey<'_>) {
    for stream in &mut survey.assets.streams {
        let (filters, asset) = (stream.filters(), &mut stream.asset);
        let own = |(account, subject, _): &&(_, &str, Time)| {
            *account == asset.account && takes(&filters, subject)
        };
        let times = Vec::from_iter(survey.writes.unserved.iter().filter(own).map(|(.., at)| *at));
        let before = times.iter().rfind(|at| **at < asset.first_used);
        if let (Origin::Presupposed(BEFOREHAND), Some(at)) = (asset.origin, before) {
            asset.origin = Origin::Presupposed(just_after(*at));
        }
        let after = times.iter().find(|at| **at > asset.last_used);
        if let Some(at) = after.filter(|_| asset.is_presupposed() && !asset.is_known()) {
            asset.end.get_or_insert(End::Vanished(*at));
        }
    }
}
