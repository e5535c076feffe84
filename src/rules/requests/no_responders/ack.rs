//! A 503 on an ack that asked to be confirmed, from a consumer that takes none.

use super::cause::Cause;
use crate::rules::finding::Finding;
use crate::track::deliveries::fault::ConsumerFaultEvent;

pub fn finding(ConsumerFaultEvent { client, id, .. }: &ConsumerFaultEvent) -> Finding {
    let summary = format!(
        "consumer {} has ack policy none, so nothing listens for an ack and none is confirmed",
        id.name
    );
    Finding::warning(Cause::ConsumerWithoutAcks, summary)
        .client(client)
        .fact("stream", &id.stream.name)
        .fact("consumer", &id.name)
        .note("the message counted as done when it was sent, and will not come again")
        .fix("do not ack this consumer's messages")
        .fix("or, to have failed messages delivered again, create a new consumer with ack policy explicit")
}
