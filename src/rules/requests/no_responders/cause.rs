//! The causes of `no-responders`.

use crate::rules::causes;

causes![
    pub(super),
    NoStreamForSubject {
        id: "no-stream-for-subject",
        means: "A JetStream publish matches no stream's subjects, and was not stored.",
        fix: "Correct the subject, or cover it with a stream. `*` is one token, and `>` is all the rest.",
    },
    StreamUnavailable {
        id: "stream-unavailable",
        means: "A stream or a consumer that exists did not answer, as during a leader election.",
        fix: "Retry after a pause. If it lasts, look at the stream's replicas.",
    },
    WrongDomain {
        id: "wrong-domain",
        means: "The request names a JetStream domain that the server cannot reach.",
        fix: "Use the server's own domain or none, or bring back the leaf node of that domain.",
    },
    JetStreamUnavailable {
        id: "jetstream-unavailable",
        means: "Nothing answers on the JetStream API.",
        fix: "Enable JetStream on the server and for the account.",
    },
    DirectGetUnavailable {
        id: "direct-get-unavailable",
        means: "A direct get names a stream that is missing or does not allow it.",
        fix: "Create the stream or bucket, or set `allow_direct` on it.",
    },
    NoConsumer {
        id: "no-consumer",
        means: "A pull names a consumer that does not exist.",
        fix: "Create the consumer before pulling, and again if it goes away.",
    },
    ConsumerWithoutAcks {
        id: "consumer-without-acks",
        means: "An ack asked to be confirmed, and its consumer has ack policy none.",
        fix: "Do not ack, or use a consumer with ack policy explicit.",
    },
    UnknownApiSubject {
        id: "unknown-api-subject",
        means: "A stream or consumer name is empty, so the API subject matches no operation.",
        fix: "Set the name.",
    },
    NoService {
        id: "no-service",
        means: "Nobody is subscribed to the subject.",
        fix: "Start the service, and compare its subject and account with the caller's.",
    },
];
