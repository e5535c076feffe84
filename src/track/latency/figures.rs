//! Latencies as they are reported. Their JSON form is a public format.

use serde::Serialize;

use crate::wire::subject::Name;

/// The name of the series that takes what the others have no room for.
pub const OVERFLOW: &str = "(other)";

/// What was timed. Reports list the kinds in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// By stream.
    PublishToAck,
    /// From an atomic batch's first message to the ack of its commit, by stream.
    BatchToCommit,
    /// By JetStream API operation.
    ApiCall,
    /// By subject pattern.
    RequestToReply,
    /// The part of a request that its responder took, by subject pattern.
    Responder,
    /// The part of that which is the round trip to the responder.
    ResponderNetwork,
    /// The part for which the request waited behind others in the responder.
    ResponderQueue,
    /// The part that its handler took.
    ResponderHandler,
    /// All of it, where those three cannot be told apart.
    ResponderUnsplit,
    /// The rest of that request: the server and the network, both ways.
    RequestTransit,
    /// By subject pattern.
    PublishToDelivery,
    /// From a publish to a consumer's first delivery of it, by stream.
    PublishToConsumer,
    /// By consumer.
    DeliveryToAck,
    /// From the proxy's read to the end of its write.
    ProxyDelay,
}

impl Kind {
    /// Whether only a share of such events is timed, at least once traffic is heavy.
    pub fn is_sampled(self) -> bool {
        matches!(
            self,
            Self::Responder
                | Self::ResponderNetwork
                | Self::ResponderQueue
                | Self::ResponderHandler
                | Self::ResponderUnsplit
                | Self::RequestTransit
                | Self::PublishToDelivery
                | Self::PublishToConsumer
                | Self::ProxyDelay
        )
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Figures {
    /// How much of the start was left out.
    pub warm_up_ms: u64,
    /// Some traffic was not analysed, so some events were not timed.
    pub partial: bool,
    /// By kind, then by name.
    pub series: Vec<Series>,
}

/// Percentiles are within 1%; the other figures are exact.
#[derive(Clone, Debug, Serialize)]
pub struct Series {
    pub kind: Kind,
    /// From the wire, so it is text to be escaped. Empty for the proxy's delay.
    pub name: Name,
    /// `count` is of the events that were timed, which may be fewer than there were.
    pub sampled: bool,
    pub count: u64,
    pub sum_ns: u64,
    pub min_ns: u64,
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub p999_ns: u64,
    pub max_ns: u64,
    /// Ten to each power of ten, from the first that holds anything to the last.
    pub buckets: Vec<Bucket>,
    /// Other times of the same name may be in the overflow series.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    #[serde(skip)]
    pub(super) exported: Exported,
}

#[derive(Clone, Debug)]
pub(super) enum Exported {
    Whole,
    Only(Box<Series>),
    No,
}

impl Series {
    /// What of it the metrics have: nothing of a series that has given up its place.
    pub fn as_metric(&self) -> Option<&Self> {
        match &self.exported {
            Exported::Whole => Some(self),
            Exported::Only(part) => Some(part),
            Exported::No => None,
        }
    }
}

/// The events that took longer than the previous bucket's bound, and no longer than this one's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Bucket {
    pub up_to_ns: u64,
    pub count: u64,
}
