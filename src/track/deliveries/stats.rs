//! Each consumer's numbers, for the summary and the metrics.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::json;

use super::consumer::Consumer;
use super::event::SeenShare;
use super::settings::ConsumerOrigin;
use crate::time::millis;
use crate::track::latency::distribution::Distribution;
use crate::track::latency::pool::Part;

#[derive(Clone, Debug)]
pub struct ConsumerStats {
    pub origin: ConsumerOrigin,
    pub account: Option<String>,
    pub account_name: Option<String>,
    /// A holder's, if the server did not name the account.
    pub user: Option<String>,
    /// Deliveries seen, copies included.
    pub delivered: u64,
    /// The copies among them, also those that a NAK asked for.
    pub redelivered: u64,
    /// `None` if it takes no acks, or has not shown that it does.
    pub unsettled: Option<u64>,
    /// By its configuration; `None` if that was not seen.
    pub needs_acks: Option<bool>,
    /// Some unsettled messages were evicted, so there may be more.
    pub has_forgotten: bool,
    /// `None` if its configuration was not seen, or it takes no acks.
    pub ack_wait: Option<Duration>,
    /// From a message's first unanswered delivery to its ack.
    pub ack_times: Distribution,
    /// The `+WPI`s that were seen.
    pub in_progress: u64,
    /// The longest that an ack or a `+WPI` has been waited for, which is what AckWait limits.
    pub longest_silence: Option<Duration>,
    /// Set when some of its deliveries were not seen.
    pub share: Option<SeenShare>,
}

/// With the keys that facts use. What is unknown is left out.
impl Serialize for ConsumerStats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let names = match &self.origin {
            ConsumerOrigin::JetStream(id) => json!({"stream": id.stream.name, "consumer": id.name}),
            ConsumerOrigin::Stan(id) => {
                json!({"channel": id.channel, "queue_group": id.queue, "durable": id.durable})
            }
        };
        let micros = |quantile| self.ack_times.quantile(quantile).map(|took| took.as_micros());
        let numbers = json!({
            "account": self.account,
            "account_name": self.account_name,
            "user": self.user,
            "delivered": self.delivered,
            "redelivered": self.redelivered,
            "unsettled": self.unsettled,
            "needs_acks": self.needs_acks,
            "ack_wait_ms": self.ack_wait.map(millis),
            "ack_p50_us": micros(0.5),
            "ack_p99_us": micros(0.99),
            "ack_max_us": micros(1.0),
            "in_progress": (self.in_progress > 0).then_some(self.in_progress),
            "silence_max_us": self.longest_silence.map(|silence| silence.as_micros()),
            "seen_percent": self.share.map(SeenShare::percent),
        });
        let fields = [&names, &numbers].into_iter().filter_map(|part| part.as_object()).flatten();
        serializer.collect_map(fields.filter(|(_, value)| !value.is_null()))
    }
}

/// The consumers that matter most, the most troubled first.
#[derive(Debug, Default, Serialize)]
pub struct Consumers {
    pub listed: Vec<ConsumerStats>,
    pub unlisted: usize,
}

impl Consumers {
    /// Their histograms are copied while the account is locked, so the list must be short.
    pub(super) const MOST_LISTED: usize = 500;

    pub(super) fn add<'a>(&mut self, consumers: impl Iterator<Item = &'a Consumer>) {
        let mut active: Vec<_> = consumers.filter(|one| one.counts.delivered > 0).collect();
        let total = self.listed.len() + self.unlisted + active.len();
        if active.len() > Self::MOST_LISTED {
            active.select_nth_unstable_by_key(Self::MOST_LISTED, |consumer| {
                Reverse((consumer.counts.redelivered, consumer.counts.delivered))
            });
        }
        self.listed.extend(active.into_iter().take(Self::MOST_LISTED).map(ConsumerStats::of));
        self.listed.sort_by_key(|stats| Reverse((stats.redelivered, stats.delivered)));
        self.listed.truncate(Self::MOST_LISTED);
        self.unlisted = total - self.listed.len();
    }
}

impl ConsumerStats {
    fn of(consumer: &Consumer) -> Self {
        let Consumer { ledger, counts, .. } = consumer;
        let settings = ledger.settings.as_ref().filter(|settings| settings.needs_acks());
        let client = ledger.holders.first().map(|holder| &holder.client);
        Self {
            origin: ledger.origin.clone(),
            account: client.and_then(|it| it.account.clone()),
            account_name: client.and_then(|it| Some(it.account_name.as_ref()?.to_string())),
            user: client.filter(|it| it.account.is_none()).and_then(|it| it.user.clone()),
            delivered: counts.delivered,
            redelivered: counts.redelivered,
            unsettled: consumer.takes_acks().then_some(ledger.pending.len() as u64),
            needs_acks: ledger.settings.as_ref().map(|settings| settings.needs_acks()),
            has_forgotten: counts.forgotten > 0,
            ack_wait: settings.map(|settings| settings.ack_wait),
            ack_times: counts.ack_times.as_ref().map(Part::times).unwrap_or_default(),
            in_progress: counts.in_progress,
            longest_silence: (counts.ack_times.is_some() || counts.in_progress > 0)
                .then_some(counts.longest_silence),
            share: ledger.sequence.share(),
        }
    }
}
