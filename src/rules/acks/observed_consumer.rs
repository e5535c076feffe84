//! The JetStream consumer or NATS Streaming subscription that a finding is about, with its ack settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::facts::consumer_facts;
use crate::prose::counted;
use crate::rules::consumer_editor::ConsumerEditor;
use crate::rules::context::Context;
use crate::rules::finding::{Figure, Finding, Mark, MarkKind};
use crate::rules::in_force::{ConfigInForce, config_source_or_gap};
use crate::time::millis;
use crate::track::base::ids::ConsumerId;
use crate::track::configs::{Known, Source};
use crate::track::deliveries::event::{ConsumerSnapshot, SeenShare};
use crate::track::deliveries::settings::{AckSettings, ConsumerOrigin};
use crate::wire::jetstream::info::ConsumerInfo;

pub struct ObservedConsumer {
    pub about: ConsumerSnapshot,
    /// `None` for NATS Streaming.
    pub editor: Option<ConsumerEditor>,
    /// Where its configuration came from, or why there is none. `None` if it was seen on the wire.
    source: Option<ConfigInForce<ConsumerInfo>>,
}

/// Reports what `find` makes of a consumer, after looking up its configuration if that was not seen.
pub fn report(
    cx: &mut Context<'_>,
    about: &ConsumerSnapshot,
    find: impl FnOnce(&Context<'_>, &ObservedConsumer) -> Option<Finding> + Send + 'static,
) {
    let mut consumer = ObservedConsumer { about: about.clone(), editor: None, source: None };
    let finish = |cx: &mut Context<'_>, mut consumer: ObservedConsumer| {
        consumer.editor = consumer.jetstream_id().map(|id| ConsumerEditor::new(id, cx.account));
        if let Some(finding) = find(cx, &consumer) {
            cx.report(consumer.frame(finding));
        }
    };
    match &about.origin {
        ConsumerOrigin::JetStream(id) if about.settings.is_none() => {
            cx.with_consumer(&about.client, (**id).clone(), move |cx, stored| {
                if let Ok(known) = &stored {
                    let terms = AckSettings::of_consumer(&known.info.config);
                    consumer.about.is_pull = terms.is_pull;
                    consumer.about.settings = Some(Arc::new(terms));
                }
                finish(cx, ObservedConsumer { source: Some(stored), ..consumer });
            });
        }
        ConsumerOrigin::JetStream(id) => {
            let known = cx.account.configs.consumer(id);
            if let Some(Known { source: Source::Reply(reader), .. }) = known {
                consumer.about.peers.push(Arc::clone(reader));
            }
            let supplied = known.filter(|known| {
                known.is_before_restart || !matches!(known.source, Source::Reply(_))
            });
            finish(cx, ObservedConsumer { source: supplied.cloned().map(Ok), ..consumer });
        }
        ConsumerOrigin::Stan(_) => finish(cx, consumer),
    }
}

impl ObservedConsumer {
    pub fn terms(&self) -> Option<&AckSettings> {
        self.about.settings.as_deref()
    }

    /// `None` for NATS Streaming.
    pub fn jetstream_id(&self) -> Option<&ConsumerId> {
        match &self.about.origin {
            ConsumerOrigin::JetStream(id) => Some(id),
            ConsumerOrigin::Stan(_) => None,
        }
    }

    pub fn is_stan(&self) -> bool {
        self.jetstream_id().is_none()
    }

    /// How long the server waited after that delivery, if its configuration is known.
    pub fn wait_after(&self, count: u64) -> Option<Duration> {
        self.terms().map(|terms| terms.wait_after(count))
    }

    /// The timeline as a figure, and as evidence for outputs that draw none.
    pub fn draw(&self, finding: Finding, mut marks: Vec<Mark>) -> Finding {
        marks.sort_by_key(|mark| mark.time);
        let finding = marks.iter().fold(finding, |finding, mark| {
            let what = match mark.what {
                MarkKind::Delivered => "was delivered",
                MarkKind::Copy => "was sent again",
                MarkKind::Ack => "was acked",
                MarkKind::Nak => "was NAKed",
                MarkKind::InProgress => "was reported in progress",
                MarkKind::Disconnected => "lost its holder",
            };
            finding.drawn(mark.time, format!("message {} {what}: {}", mark.sequence, mark.label))
        });
        let ack_wait_ms = self.terms().map(|terms| millis(terms.ack_wait));
        finding.figure(Figure::Timeline { ack_wait_ms, marks })
    }

    /// Adds what every finding about a consumer has, with the names ahead of the other facts.
    fn frame(&self, mut finding: Finding) -> Finding {
        let own_facts = std::mem::take(&mut finding.facts);
        let window = self.terms().and_then(|terms| terms.max_ack_pending);
        finding = match &self.about.origin {
            ConsumerOrigin::JetStream(id) => {
                finding.and(consumer_facts(id)).fact("max_ack_pending", window)
            }
            ConsumerOrigin::Stan(id) => finding
                .fact("channel", &id.channel)
                .fact("queue_group", &id.queue)
                .fact("durable", &id.durable)
                .fact("max_in_flight", window)
                .about(self.about.origin.to_string()),
        };
        finding = finding.fact("ack_wait_ms", self.terms().map(|terms| millis(terms.ack_wait)));
        finding.facts.extend(own_facts);
        finding = self.about.peers.iter().fold(finding, |finding, peer| finding.involving(peer));
        finding.involved.extend(self.about.puller);
        finding
            .client(&self.about.client)
            .with(self.source.as_ref(), |finding, source| {
                finding.and(config_source_or_gap("the consumer's configuration", source))
            })
            .when(self.is_stan() && self.terms().is_none(), |finding| {
                finding.note("the subscribe exchange was not seen, so deliveries and acks were recognised by their shape")
            })
            .with(self.about.share, partial)
    }
}

fn partial(finding: Finding, share: SeenShare) -> Finding {
    finding.fact("seen_percent", share.percent()).note(format!(
        "this is a partial view: {} of {} passed here, and other clients may have had the rest",
        share.seen,
        counted(share.of, "message"),
    ))
}

/// `consumer renderer`, or `channel orders`.
impl fmt::Display for ObservedConsumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.about.origin {
            ConsumerOrigin::JetStream(id) => write!(f, "consumer {}", id.name),
            ConsumerOrigin::Stan(id) => write!(f, "channel {}", id.channel),
        }
    }
}
