//! The causes of `redelivery`.

use crate::rules::causes;

causes![
    pub(super),
    Undecided {
        id: "undecided",
        means: "The message came back, and what was seen fits several causes.",
        fix: "Keep watching until the client acks it.",
    },
    HandlerSlowerThanAckWait {
        id: "handler-slower-than-ack-wait",
        means: "The handler acked more than AckWait after the delivery or its last `+WPI`.",
        fix: "Send `+WPI` every third of AckWait, or set AckWait to twice the slowest run.",
    },
    AckBeforeWork {
        id: "ack-before-work",
        means: "The handler acks first and works afterwards, so the next message waits in the client.",
        fix: "Ack last, and send `+WPI` meanwhile or raise AckWait.",
    },
    QueuedInClient {
        id: "queued-in-client",
        means: "The handler is quick, but the client was handed more than it can finish within AckWait.",
        fix: "Pull smaller batches, or lower `max_ack_pending`.",
    },
    MaxInFlightTooHigh {
        id: "max-in-flight-too-high",
        means: "The same on NATS Streaming.",
        fix: "Keep MaxInflight times the handler's time below AckWait.",
    },
    PullOutlastsAckWait {
        id: "pull-outlasts-ack-wait",
        means: "It waited in a fetch that returns only when it is full or expires, which took longer than AckWait.",
        fix: "Keep the pull's `expires` well under AckWait, or handle messages as they arrive.",
    },
    NeverAcked {
        id: "never-acked",
        means: "It was delivered five times without an answer although its turn had come, and the client moved on or left.",
        fix: "Ack, NAK or terminate on every path through the handler.",
    },
    HolderDisconnected {
        id: "holder-disconnected",
        means: "The client that held it left without acking it.",
        fix: "Finish or NAK what is held before closing.",
    },
    NakLoop {
        id: "nak-loop",
        means: "It was NAKed five times without a delay, and came straight back each time.",
        fix: "NAK with a delay, terminate what can never work, and set `max_deliver`.",
    },
];
