//! What the findings about core messages have in common.

use crate::prose::counted;
use crate::rules::context::Context;
use crate::rules::finding::{Detail, Finding};
use crate::time::spoken;
use crate::track::interest::subscriber::Subscriber;
use crate::track::interest::unheard::Publishes;
use crate::track::latency::pattern::pattern;

pub const KEEP_IN_A_STREAM: &str = "core NATS keeps nothing for later: to get what is published meanwhile, put the subject in a stream and read it with a durable consumer";

/// Says it once for its cause, account and object.
pub fn say_once(finding: Finding, cx: &mut Context<'_>) {
    let account = finding.client.as_ref().map(|client| (client.system, &client.account));
    cx.report_once(format!("{} {account:?} {:?}", finding.cause, finding.object), finding);
}

/// Makes the finding one about all subjects like this one.
pub fn about_pattern(subject: &str) -> impl Detail {
    let pattern = pattern(subject.as_bytes());
    move |finding: Finding| finding.about(pattern)
}

pub fn messages(publishes: &Publishes) -> String {
    counted(publishes.count, "message")
}

pub fn published(publishes: &Publishes) -> impl Detail {
    move |finding: Finding| {
        let Publishes { client, subject, count, first, last } = publishes;
        let more = match count {
            1 => String::new(),
            _ if first == last => format!(", the first of {} at once", messages(publishes)),
            _ => format!(", the first of {} in {}", messages(publishes), spoken(*last - *first)),
        };
        finding
            .fact("subject", subject)
            .fact("publisher", &client.name)
            .fact("messages", count)
            .seen(*first, format!("{client} published to {subject}{more}"))
    }
}

pub fn subscribed(subscriber: &Subscriber) -> impl Detail {
    move |finding: Finding| {
        finding
            .fact("subscription", subscriber.filter())
            .fact("subscriber", &subscriber.client.name)
            .fact("queue", &subscriber.queue)
            .and(subscription_line(subscriber))
    }
}

pub fn subscription_line(subscriber: &Subscriber) -> impl Detail {
    move |finding: Finding| {
        let Subscriber { client, queue, since, received, .. } = subscriber;
        let group =
            queue.as_ref().map(|queue| format!(" in queue group {queue}")).unwrap_or_default();
        let got = if *received == 0 { "nothing".into() } else { counted(*received, "message") };
        let filter = subscriber.filter();
        finding
            .seen(*since, format!("{client} subscribed to {filter}{group}, and has received {got}"))
    }
}
