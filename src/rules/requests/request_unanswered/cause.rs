//! The causes of `request-unanswered`.

use crate::rules::causes;

causes![
    pub(super),
    ResponderSilent {
        id: "responder-silent",
        means: "A subscriber got the request and did not reply.",
        fix: "Reply on every path, errors included.",
    },
    ReplyTooLate {
        id: "reply-too-late",
        means: "The reply came after the caller had left, closed its inbox or asked again.",
        fix: "Set the timeout above the measured time, or make the responder quicker.",
    },
    NoStreamOnlySubscriber {
        id: "no-stream-only-subscriber",
        means: "No stream takes a JetStream publish, and a plain subscriber keeps the server from saying so.",
        fix: "Correct the subject, or cover it with a stream.",
    },
    StreamWithoutAcks {
        id: "stream-without-acks",
        means: "The stream has `no_ack`, so it stores messages and never answers.",
        fix: "Publish without waiting for a reply, or turn `no_ack` off.",
    },
    JetStreamSilent {
        id: "jetstream-silent",
        means: "A stream or the JetStream API did not answer, as during a leader election.",
        fix: "Retry, with a `Nats-Msg-Id` on publishes. If it lasts, look at the cluster.",
    },
    UnknownApiSubject {
        id: "unknown-api-subject",
        means: "JetStream ignores the request, because a name in it has a dot or the server is too old for it.",
        fix: "Use names without dots, or upgrade the server.",
    },
    ConnectionLost {
        id: "connection-lost",
        means: "The server closed the connection while publishes were waiting for their acks.",
        fix: "Publish them again, with a `Nats-Msg-Id`.",
    },
    InboxClosed {
        id: "inbox-closed",
        means: "A pull names an inbox that its client has unsubscribed from.",
        fix: "Subscribe again before fetching.",
    },
    ResponderUnseen {
        id: "responder-unseen",
        means: "No reply came, and whoever got the request was not seen.",
        fix: "Put the responder behind natsleuth too.",
    },
];
