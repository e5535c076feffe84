use super::facts::{device_facts, lookup_gaps};
use super::jetstream_fault::{self, JetStreamFault};
use super::remedy::Remedy;
use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding};
use crate::rules::{Claim, Rule, causes};
use crate::time::Time;
use crate::track::base::client::AccountNames;
use crate::track::base::ids::Realm;
use crate::track::base::lookup::{Lookup, Question};
use crate::track::event::Event;
use crate::track::mqtt::event::{MqttEvent, RefusedFilters, TopicFilter};

pub static RULE: Rule = Rule {
    id: "mqtt-subscribe-refused",
    about: "The server answered an MQTT SUBSCRIBE with 0x80",
    page: "The connection stays open and many libraries raise no error, so the client just gets no messages. \
The SUBACK gives no reason. Each QoS 1 or 2 filter takes a consumer on `$MQTT_msgs`, or two if it ends in \
`/#`, and a session with QoS 2 takes one on `$MQTT_out`.",
    causes: Cause::DOCS,
    check,
};

causes![
    InvalidFilter {
        id: "invalid-filter",
        means: "The filter has white space, has `#` before its last level, or lies under `$MQTT/`.",
        fix: "Change the filter.",
    },
    NotPermitted {
        id: "not-permitted",
        means: "A valid QoS 0 filter was refused, which takes a permission or a subscription limit.",
        fix: "Allow the user to subscribe to the filter's subject.",
    },
    MaxConsumers {
        id: "max-consumers",
        means: "The account's limit on consumers per stream is reached. Needs a lookup.",
        fix: "Raise `max_consumers`, or subscribe at QoS 0.",
    },
    ServerError {
        id: "server-error",
        means: "A lookup overheard another JetStream error for the subscription's consumer.",
        fix: "Follow the advice for that error.",
    },
    Undecided {
        id: "undecided",
        means: "A limit or a permission; the wire does not say which.",
        fix: "Read the server's log, or run the proxy with `--lookup`.",
    },
];

const PERMISSIONS: &str =
    "check that the user may subscribe to the filter as a NATS subject (a/+/# is a.*.>)";

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Mqtt(MqttEvent::SubscribeRefused(refusal)) = event else { return Claim::Pass };
    let Some((sent, wanted)) = refusal.first.clone() else {
        let finding = Finding::error(Cause::Undecided, "the server refused an MQTT subscription")
            .note("the SUBSCRIBE was not seen")
            .fix("read the server's log for this moment");
        cx.report(described(finding, refusal, cx.at));
        return Claim::Mine;
    };
    if let Some(finding) = evident(&wanted) {
        cx.report(described(finding, refusal, cx.at));
    } else {
        let (client, refusal) = (&refusal.client, refusal.clone());
        cx.look_up(client, &Realm::OWN, vec![Question::Survey], move |cx, lookup| {
            let finding = looked_up(&wanted, sent, lookup, &cx.account_names.load());
            cx.report(described(finding, &refusal, cx.at));
        });
    }
    Claim::Mine
}

fn described(finding: Finding, refusal: &RefusedFilters, at: Time) -> Finding {
    let RefusedFilters { client, first, refused, asked } = refusal;
    let share =
        if *asked > 1 { format!(" for {refused} of {asked} filters") } else { String::new() };
    finding
        .with(first.as_ref(), |finding, (_, wanted)| {
            finding.fact("topic_filter", &wanted.filter).fact("qos", wanted.qos)
        })
        .seen(at, format!("the SUBACK has 0x80{share}; the connection stays open"))
        .and(device_facts(client))
}

fn headline(TopicFilter { filter, qos }: &TopicFilter) -> String {
    format!("the server refused the QoS {qos} subscription to \"{filter}\"")
}

/// The causes that need no lookup.
fn evident(wanted: &TopicFilter) -> Option<Finding> {
    let filter = &wanted.filter;
    let (flaw, fix) = if filter.contains(|c: char| c.is_ascii_whitespace()) {
        ("has white space", "nats-server allows none in topics: rename the topic")
    } else if filter.split('/').rev().skip(1).any(|level| level == "#") {
        ("has # before its last level", "use + for one level, and # only at the end")
    } else if filter.starts_with("$MQTT/") {
        ("is reserved for the server", "subscribe to the topics that clients publish to")
    } else if wanted.qos == 0 {
        let summary = format!("{}, probably for lack of permission", headline(wanted));
        let finding = Finding::error(Cause::NotPermitted, summary)
            .at_most(Confidence::Likely)
            .note("QoS 0 takes no consumer, so JetStream's limits play no part")
            .fix(format!("{PERMISSIONS}, and is below its limit on subscriptions"));
        return Some(finding);
    } else {
        return None;
    };
    Some(
        Finding::error(Cause::InvalidFilter, format!("{}, which {flaw}", headline(wanted)))
            .fix(fix),
    )
}

fn looked_up(wanted: &TopicFilter, sent: Time, lookup: &Lookup, names: &AccountNames) -> Finding {
    let headline = headline(wanted);
    let found = lookup.survey.as_ref().and_then(|survey| {
        let found = jetstream_fault::to_subscription(survey, sent, wanted.qos)?;
        let cause = match found.fault { JetStreamFault::MaxConsumers(_) => Cause::MaxConsumers, _ => Cause::ServerError, };
        let finding = Remedy::new(cause, survey, names, &found, &headline).finding(lookup.assumed);
        Some(finding.when(cause == Cause::MaxConsumers, |finding| {
            finding.fix("or subscribe at QoS 0, which takes no consumer but loses what is sent while the client is away")
        }))
    });
    found.unwrap_or_else(|| {
        Finding::error(Cause::Undecided, headline)
            .note("the usual causes are the account's max_consumers, the user's permissions, and a session whose subscriptions' max_ack_pending add up to over 65535")
            .and(lookup_gaps(lookup))
            .fix("read the server's log for this moment, which has the reason")
            .fix(format!(
                "{PERMISSIONS}; 2.9 and 2.10 also need {} for QoS {}",
                if wanted.qos == 2 { "$MQTT.sub.> and $MQTT.deliver.pubrel.>" } else { "$MQTT.sub.>" },
                wanted.qos
            ))
            .when(lookup.survey.is_none(), |finding| {
                finding.fix("compare the consumers in `nats stream info '$MQTT_msgs'` with the limit in `nats account info`; a proxy with --lookup does that")
            })
    })
}
