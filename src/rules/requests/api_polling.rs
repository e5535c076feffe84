use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::rates::{how_often, rate_facts};
use crate::rules::{Claim, Rule, causes};
use crate::track::event::Event;
use crate::track::requests::event::RequestEvent;

pub static RULE: Rule = Rule {
    id: "api-polling",
    about: "A client asks for one stream's or consumer's info over and over",
    page: "Info requests wait in the same queue as every other JetStream API request, and in a cluster they go to a \
leader. At a high rate they delay creates and leader changes for everybody.

Reported at `api_polling_count` (50) requests for one object from one connection within `rate_window` (10 s).",
    causes: Cause::DOCS,
    check,
};

causes![
    ConsumerInfo {
        id: "consumer-info",
        means: "Consumer info is fetched per message or per pull.",
        fix: "Read the pending count from each message's metadata, and keep the consumer handle.",
    },
    StreamInfo {
        id: "stream-info",
        means: "Stream info is fetched per operation.",
        fix: "Get the stream or bucket handle once, and keep it.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Request(event) = event else { return Claim::Pass };
    let RequestEvent::Polled { client, stream, consumer, rate } = &**event else {
        return Claim::Pass;
    };
    let (stream, often) = (&stream.name, how_often(*rate, cx.at));
    let finding = match consumer {
        Some(consumer) => Finding::warning(
            Cause::ConsumerInfo,
            format!("{client} asked for the info of consumer {consumer} of stream {stream} {often}"),
        )
        .fix("read the number of pending messages from each message's metadata, which costs no request")
        .fix("get the consumer handle once and keep it, since libraries ask for info each time they make one"),
        None => Finding::warning(Cause::StreamInfo, format!("{client} asked for the info of stream {stream} {often}"))
            .fix("get the stream or bucket handle once and keep it, since libraries ask for info each time they make one"),
    };
    let finding = finding
        .client(client)
        .fact("stream", stream)
        .fact("consumer", consumer)
        .and(rate_facts("requests", *rate, cx.at))
        .note(
            "each request waits in the API queue that all of the server's JetStream clients share",
        );
    cx.report(finding);
    Claim::Mine
}
