use crate::rules::causes;

causes![
    pub(super),
    NobodyListened {
        id: "nobody-listened",
        means: "Publishes reached no subscription that was seen, and no known stream.",
        fix: "If somebody should get them, subscribe first, or keep them in a stream.",
    },
    SubscribedTooLate {
        id: "subscribed-too-late",
        means: "A matching subscription was made only after the publishes.",
        fix: "Flush after subscribing and before anything publishes; or use a stream and a consumer.",
    },
    SubscriberAway {
        id: "subscriber-away",
        means: "They were published between a subscriber's disconnect and its new subscription.",
        fix: "Use a stream and a durable consumer, or a second member in a queue group.",
    },
    SubscriptionEnded {
        id: "subscription-ended",
        means: "Publishes went on after the last subscriber unsubscribed, reached its `max` or disconnected.",
        fix: "Keep the subscription and its connection for as long as messages are wanted.",
    },
    WildcardTooNarrow {
        id: "wildcard-too-narrow",
        means: "A subscription misses the subject only by the number of tokens, as `a.>` does `a`, and `a.*` does `a.b.c`.",
        fix: "Subscribe to the bare subject too; use `>` for several tokens.",
    },
    SubjectNearMiss {
        id: "subject-near-miss",
        means: "A subscription or a stream misses the subject by case, spelling, a separator, a prefix or a wildcard that is none.",
        fix: "Make the two agree.",
    },
    WildcardInPublish {
        id: "wildcard-in-publish",
        means: "The published subject has `*` or `>`, which only a subscription expands.",
        fix: "Publish to each subject, or to one that all subscribe to.",
    },
    SpaceInSubject {
        id: "space-in-subject",
        means: "The reply subject is no inbox and nobody uses it, so it is probably the rest of a subject with a space.",
        fix: "Replace white space in tokens.",
    },
    NoEcho {
        id: "no-echo",
        means: "The only subscriber is the publisher's own connection, which turned `echo` off.",
        fix: "Leave `echo` on, or publish on another connection.",
    },
    OtherAccount {
        id: "other-account",
        means: "They reached nobody, while a matching subscription in another account got nothing.",
        fix: "Use one account, or add both an export and an import.",
    },
    OtherServer {
        id: "other-server",
        means: "They reached nobody, while a matching subscription on an unrelated server got nothing.",
        fix: "Connect both to one server, or join the servers by routes or a leaf node.",
    },
    NotDelivered {
        id: "not-delivered",
        means: "A subscription matched and was in force, and the server sent it nothing.",
        fix: "Look for a `deny` permission, a subject mapping or a broken route.",
    },
    OverlappingSubscriptions {
        id: "overlapping-subscriptions",
        means: "Two subscriptions of one connection take the same subject, so it gets each message twice.",
        fix: "Subscribe once; libraries restore subscriptions after a reconnect by themselves.",
    },
    ReplicasWithoutQueueGroup {
        id: "replicas-without-queue-group",
        means: "Instances of one application each get every message: they have no queue group, or different ones.",
        fix: "If each message is to be handled once, give them all the same queue group.",
    },
    QueueGroupShared {
        id: "queue-group-shared",
        means: "Different applications are in one queue group, so each gets only a part of the messages.",
        fix: "Give each application a queue group of its own.",
    },
    QueueMemberIdle {
        id: "queue-member-idle",
        means: "One member of a queue group gets nothing, while the others get more than chance explains.",
        fix: "Connect the members to one cluster: leaf nodes and gateways prefer local members.",
    },
    DiscoveryInQueueGroup {
        id: "discovery-in-queue-group",
        means: "`$SRV.PING`, `INFO` or `STATS` is subscribed in a queue group, so only one service answers.",
        fix: "Subscribe to them without a queue group.",
    },
];
