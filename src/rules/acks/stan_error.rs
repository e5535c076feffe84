use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding, ServerError};
use crate::rules::{Claim, Rule, causes};
use crate::track::event::Event;
use crate::track::stan::{StanFailure, StanRequest};
use crate::wire::stan::Request;
use crate::wire::subject::Name;

pub static RULE: Rule = Rule {
    id: "stan-error",
    about: "A NATS Streaming server refused a request, or none answered",
    page: "NATS Streaming reports errors inside its protobuf replies, so they show neither as an `-ERR` nor in the \
NATS server's log. It is recognised under any discover prefix. It has reached its end of life, and JetStream \
replaces it.",
    causes: Cause::DOCS,
    check,
};

causes![
    DuplicateClientId {
        id: "duplicate-client-id",
        means: "A live client already has this id.",
        fix: "Give each process its own id."
    },
    InvalidClientId {
        id: "invalid-client-id",
        means: "The id has a forbidden character.",
        fix: "Use letters, digits, `-` and `_`."
    },
    DuplicateDurable {
        id: "duplicate-durable",
        means: "The durable is already open.",
        fix: "Close it first, or use a queue group."
    },
    InvalidAckWait {
        id: "invalid-ack-wait",
        means: "AckWait is under 1 s.",
        fix: "Use whole seconds."
    },
    InvalidMaxInflight {
        id: "invalid-max-inflight",
        means: "MaxInflight is under 1.",
        fix: "Use 1 or more."
    },
    InvalidChannel {
        id: "invalid-channel",
        means: "The channel's name is not a literal subject.",
        fix: "Leave out wildcards."
    },
    UnknownClusterId {
        id: "unknown-cluster-id",
        means: "No streaming server answers to this cluster id and discover prefix.",
        fix: "Match the server's, or start it."
    },
    ClientUnknown {
        id: "client-unknown",
        means: "The server has dropped or replaced this client.",
        fix: "Connect and subscribe again."
    },
    ServerGone {
        id: "server-gone",
        means: "The streaming server no longer listens.",
        fix: "Start it, and connect again."
    },
    Other {
        id: "other",
        means: "Any other error in a reply.",
        fix: "Read the text and the streaming server's log."
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Stan(event) = event else { return Claim::Pass };
    let call = &event.call;
    let said = |code, text: &str| ServerError {
        code,
        err_code: None,
        description: text.into(),
        context: Some(format!("in reply to {}", action(call.kind))),
    };
    let finding = match &event.failure {
        StanFailure::Refused(text) => refused(call, text).server_error(said(None, text)),
        StanFailure::NoResponders => absent(call).server_error(said(Some(503), "no responders")),
        StanFailure::Silence => absent(call)
            .at_most(Confidence::Likely)
            .seen(call.sent, "the connect request was sent, and never answered"),
    };
    cx.report(
        finding
            .client(&event.client)
            .fact("cluster_id", &call.cluster)
            .fact("client_id", &call.client_id)
            .fact("channel", &call.channel)
            .fact("durable", &call.durable),
    );
    Claim::Mine
}

fn action(kind: Request) -> &'static str {
    match kind {
        Request::Connect => "a connect",
        Request::Subscribe => "a subscribe",
        Request::Unsubscribe => "an unsubscribe",
        Request::CloseSubscription => "the close of a subscription",
        Request::Publish => "a publish",
        Request::Ping => "a ping",
        Request::Close => "a close",
    }
}

fn shown(name: Option<&Name>) -> &str {
    name.map_or("(not seen)", |name| if name.is_empty() { "(empty)" } else { name })
}

fn absent(call: &StanRequest) -> Finding {
    if call.kind != Request::Connect {
        let summary = format!("no NATS Streaming server was there to take {}", action(call.kind));
        return Finding::error(Cause::ServerGone, summary)
            .fix("check that the streaming server runs and is connected to this NATS server")
            .fix("if it has restarted without its state, connect and subscribe again");
    }
    let summary =
        format!("no NATS Streaming server answers to cluster id {}", shown(call.cluster.as_ref()));
    Finding::error(Cause::UnknownClusterId, summary)
        .note("libraries report this as a connect timeout")
        .fix("use the server's cluster id (its -cid flag, test-cluster by default) and its discover prefix")
        .fix("or start the streaming server, and check that it is connected to this NATS server and account")
}

fn refused(call: &StanRequest, text: &str) -> Finding {
    let (client_id, channel) = (shown(call.client_id.as_ref()), shown(call.channel.as_ref()));
    let subscription = format!("the subscription to channel {channel} was refused");
    let (ack_wait, max_in_flight) = call.asked.unwrap_or_default();
    let says = |words: &str| text.to_lowercase().contains(words);
    if says("clientid already registered") {
        Finding::error(Cause::DuplicateClientId, format!("client id {client_id} is taken by a client that is still alive"))
            .note("the server asked the holder of the id for a heartbeat, and got one")
            .fix("give each process an id of its own, such as one with its host or pod name; a durable queue group keeps its position whatever the ids")
    } else if says("invalid clientid") {
        Finding::error(
            Cause::InvalidClientId,
            format!("client id {client_id} is not one that NATS Streaming allows"),
        )
        .fix("use only letters, digits, - and _; host names often bring in dots")
    } else if says("duplicate durable") {
        let durable = shown(call.durable.as_ref());
        Finding::error(Cause::DuplicateDurable, format!("{subscription}: this client already has durable {durable} open"))
            .fix("close the first subscription before opening it again; unsubscribing would lose its position")
            .fix("or share the durable through a queue group")
    } else if says("invalid ack wait") {
        Finding::error(
            Cause::InvalidAckWait,
            format!("{subscription}: its AckWait was sent as {ack_wait} s"),
        )
        .fix("use an AckWait of 1 s or more; it travels in whole seconds, and stan.go rounds down")
    } else if says("invalid maxinflight") {
        Finding::error(
            Cause::InvalidMaxInflight,
            format!("{subscription}: its MaxInflight is {max_in_flight}"),
        )
        .fix("use a MaxInflight of 1 or more; 0 does not mean unlimited")
    } else if says("invalid subject") || says("invalid channel") {
        Finding::error(Cause::InvalidChannel, format!("{channel} is not a valid name for a channel"))
            .fix("name one channel literally, without wildcards or slashes; JetStream has wildcard consumers")
    } else if says("client has been replaced")
        || says("unknown clientid")
        || says("invalid publish request")
    {
        Finding::error(Cause::ClientUnknown, format!("the streaming server no longer knows client {client_id}"))
            .at_most(Confidence::Likely)
            .note("it drops a client that misses its heartbeats or whose id is taken over, and forgets all when it restarts without a store")
            .fix("set a connection-lost handler that connects and subscribes again; the NATS reconnect does not")
    } else {
        let on =
            call.channel.as_ref().map(|name| format!(" on channel {name}")).unwrap_or_default();
        Finding::error(
            Cause::Other,
            format!("the streaming server refused {}{on}: {text}", action(call.kind)),
        )
        .fix("compare the request with the streaming server's limits, which it logs when it starts")
    }
}
