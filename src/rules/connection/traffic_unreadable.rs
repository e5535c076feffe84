use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::{Claim, Rule, causes};
use crate::track::event::Event;
use crate::wire::Unreadable;

pub static RULE: Rule = Rule {
    id: "traffic-unreadable",
    about: "A connection is forwarded untouched, but cannot be analysed",
    page: "Nothing is diagnosed on such a connection from that point on, so silence about it says nothing of its \
health. TLS and server links are reported once per server address, the other causes once per connection.",
    causes: Cause::DOCS,
    check,
};

causes![
    Tls {
        id: "tls",
        means: "The connection is encrypted from the client to the server.",
        fix: "Let the proxy end TLS with `--tls-cert` and `--tls-key`, or decrypt a capture with `--keylog`.",
    },
    ServerLink {
        id: "server-link",
        means: "It is a leaf node, route or gateway link.",
        fix: "Put the proxy in front of the clients instead.",
    },
    UnknownProtocol {
        id: "unknown-protocol",
        means: "It is not NATS, MQTT or WebSocket.",
        fix: "Check what is pointed at the port, and what the upstream is.",
    },
    Malformed {
        id: "malformed",
        means: "It began as a known protocol and then broke its rules.",
        fix: "Look for a space in a subject or a queue group, a wrong size, or two threads writing to one socket.",
    },
    OverLimit {
        id: "over-limit",
        means: "A line or a frame is larger than natsleuth analyses.",
        fix: "None is needed for the traffic, which still flows.",
    },
    AnalysisFailed {
        id: "analysis-failed",
        means: "natsleuth hit a bug of its own.",
        fix: "Report it, with a capture.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    match event {
        Event::Unreadable { client, why } => {
            let finding = unreadable(why).client(client);
            if matches!(why, Unreadable::Tls | Unreadable::Link(_)) {
                cx.report_once(format!("{why:?} {}", client.server_address), finding);
            } else {
                cx.report(finding.about(client.address.ip().to_string()));
            }
        }
        Event::Panicked { client } => {
            let what = if client.is_some() {
                "this connection is no longer analysed"
            } else {
                "a finding was lost"
            };
            let finding = Finding::info(Cause::AnalysisFailed, format!("natsleuth hit a bug of its own, and {what}"))
                .note("traffic is still forwarded unchanged")
                .fix("report the panic message on standard error to natsleuth's maintainers, with a --capture of the traffic");
            cx.report(finding.with(client.as_ref(), Finding::client));
        }
        _ => return Claim::Pass,
    }
    Claim::Mine
}

fn unreadable(why: &Unreadable) -> Finding {
    match why {
        Unreadable::Tls => Finding::info(Cause::Tls, "connections to this server use TLS, and those that are not decrypted are not analysed").fix(
            "run the proxy with --tls-cert and --tls-key for the name that clients dial, and --upstream-ca if the \
             server's certificate is from a private CA; its --capture then holds the plaintext",).fix("to read a capture, have the clients write a TLS key log, and give it with --keylog"),
        Unreadable::Link(kind) => {
            Finding::info(Cause::ServerLink, format!("this is a {kind} link between servers, which is not analysed"))
                .fact("link", kind.to_string())
                .fix("to diagnose its traffic, put natsleuth between the clients and their own server")
        }
        Unreadable::UnknownProtocol => {
            Finding::info(Cause::UnknownProtocol, "this connection is not NATS or MQTT, so it is not analysed")
                .fix("check that this client is meant to use this port, and that the upstream is a nats-server")
        }
        Unreadable::Malformed(what) => {
            Finding::warning(Cause::Malformed, format!("this connection carried {what}, which breaks the protocol; it is not analysed from here on"))
                .fact("problem", what)
                .fix("look for a size that does not match its payload, or two threads writing to one socket; the server closes a client that sends this")
        }
        Unreadable::Arguments(operation) => {
            let what = format!("a {operation} with the wrong number of arguments");
            let names = if *operation == "SUB" { "the subject or the queue group" } else { "the subject or the reply subject" };
            Finding::warning(Cause::Malformed, format!("this connection carried {what}, which breaks the protocol; it is not analysed from here on"))
                .fact("problem", what)
                .fact("operation", operation)
                .fix(format!("look for a space in {names}, or an empty subject; the server closes a client that sends this"))
        }
        Unreadable::UpgradeRefused(status) => upgrade_refused(*status),
        // tls-failed claims it first.
Unreadable::TlsExpected => upgrade_refused(400),
        Unreadable::OverLimit(what) => {
            Finding::info(Cause::OverLimit, format!("this connection carried {what}, which is over an analysis limit; it is not analysed from here on"))
                .fact("problem", what)
        }
    }
}

fn upgrade_refused(status: u16) -> Finding {
    Finding::warning(Cause::Malformed, format!("the server refused a WebSocket upgrade with HTTP status {status}"))
        .fact("problem", "a WebSocket upgrade that the server refused")
        .fact("status", status)
        .fix("read the server's log for the reason; for 403, compare the page's origin with `same_origin` and `allowed_origins`")
}
