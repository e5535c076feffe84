use super::facts::connection_facts;
use crate::catalog::ErrKind;
use crate::rules::catalogued::catalogue_advice;
use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::symptom::symptom_at;
use crate::rules::{Claim, Rule, causes};
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::event::Event;
use crate::wire::{Side, Unreadable};

pub static RULE: Rule = Rule {
    id: "tls-failed",
    about: "A TLS handshake failed, so the client could not connect",
    page: "Where the proxy ends TLS there are two handshakes, one with the client and one with the server, and the \
cause says which failed. A handshake that is passed through cannot be read, and shows only if the server complains in \
plain text.",
    causes: Cause::DOCS,
    check,
};

causes![
    Client {
        id: "client",
        means: "The handshake with the client failed.",
        fix: "The client must use TLS, trust `--tls-cert` and dial a name in it.",
    },
    Server {
        id: "server",
        means: "The proxy's handshake with the server failed.",
        fix: "Give the server's authority with `--upstream-ca`, and its name with `--upstream-name`.",
    },
];

/// What to do, by a phrase of the reason. The first that fits is taken.
const FIXES: [(&str, &str); 12] = [
    (
        "waits for TLS first",
        "if the server has `handshake_first`, have the client shake hands first too, or give the proxy a tls:// upstream",
    ),
    ("--upstream-ca", "give the authority that signed the server's certificate with --upstream-ca"),
    (
        "--upstream-name",
        "dial the server by a name that its certificate has, or give that name with --upstream-name",
    ),
    ("expired", "renew that certificate; the proxy picks up a new file without a restart"),
    (
        "--upstream-cert",
        "give the proxy a certificate that the server trusts, with --upstream-cert and --upstream-key; it is shown only with --tls-client-ca or --lend-upstream-cert",
    ),
    (
        "--tls-client-ca",
        "give the client a certificate that the authority in --tls-client-ca has signed",
    ),
    (
        "has no certificate",
        "run the proxy with --tls-cert and --tls-key, or connect the client without TLS",
    ),
    (
        "--tls-cert",
        "have the client trust the authority that signed --tls-cert, and dial a name that the certificate has",
    ),
    ("plaintext", "connect the client with a tls:// URL"),
    (
        "--handshake-timeout",
        "make both ends agree on whether TLS comes before INFO (`handshake_first`, --tls-first)",
    ),
    (
        "not TLS",
        "make both ends agree on whether they use TLS, and on whether it comes before INFO",
    ),
    (
        "the server closed the connection",
        "read the server's log; if this is an MQTT or WebSocket port without TLS, write its upstream as mqtt:// or ws://",
    ),
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let finding = match event {
        Event::TlsFailed { client, with, reason } => {
            handshake(client, *with, reason, cx.at).client(client)
        }
        Event::Unreadable { client, why: Unreadable::TlsExpected } => {
            let summary = format!(
                "the WebSocket port at {} speaks only TLS, and the client dialled it without",
                client.server_address
            );
            Finding::error(Cause::Client, summary)
                .client(client)
                .about(client.address.ip().to_string())
                .fact("side", "client")
                .fix("connect with a wss:// URL instead of ws://")
        }
        Event::Health(event) => match event.err.as_ref().and_then(|it| it.entry) {
            Some(entry) if entry.kind == ErrKind::TlsRequired => Finding::error(
                Cause::Client,
                format!("the server requires TLS, and {} did not start it in time", event.client),
            )
            .and(connection_facts(event))
            .fact("side", "client")
            .and(catalogue_advice(&entry.explanation, Default::default())),
            _ => return Claim::Pass,
        },
        _ => return Claim::Pass,
    };
    cx.report(finding);
    Claim::Mine
}

fn handshake(client: &Client, with: Side, reason: &str, at: Time) -> Finding {
    let (cause, side, peer, object) = match with {
        Side::Client => (Cause::Client, "client", client.address, client.address.ip().to_string()),
        Side::Server => {
            (Cause::Server, "server", client.server_address, client.server_address.to_string())
        }
    };
    let fix =
        FIXES.iter().find(|(phrase, _)| reason.contains(phrase)).map(|(_, fix)| (*fix).to_owned());
    Finding::error(cause, format!("TLS with the {side} at {peer} failed: {reason}"))
        .about(object)
        .fact("side", side)
        .fact("reason", reason)
        .and(symptom_at((with == Side::Server).then_some(peer), at))
        .fix(fix.unwrap_or_else(|| format!("read the {side}'s log for its side of the handshake")))
}
