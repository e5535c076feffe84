use crate::rules::context::Context;
use crate::rules::finding::{Confidence, Finding, ServerError};
use crate::rules::{Claim, Rule, causes};
use crate::track::event::Event;

pub static RULE: Rule = Rule {
    id: "proxy-header-refused",
    about: "The server does not take the header of `--proxy-protocol`, so no client can connect",
    page: "The server closed the connection when it had been sent the PROXY header and nothing else. The client is \
not at fault, whatever the server's error and its log suggest.",
    causes: Cause::DOCS,
    check,
};

causes![
    NotEnabled {
        id: "not-enabled",
        means: "The server took the header for the client's first operation.",
        fix: "Set `proxy_protocol: true` on the server, or leave out `--proxy-protocol`.",
    },
    TakenForTls {
        id: "taken-for-tls",
        means: "The server requires TLS, and took the header for a broken handshake.",
        fix: "Set `proxy_protocol: true` on a server of 2.12.9, 2.14.1 or later, or leave out `--proxy-protocol`.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::ProxyHeaderRefused { client, error } = event else { return Claim::Pass };
    let server = client.server_address;
    let summary = format!(
        "the server at {server} closed the connection on the header that --proxy-protocol sends"
    );
    let finding = match error {
        Some(error) => Finding::error(Cause::NotEnabled, summary)
            .server_error(ServerError { description: error.into(), ..ServerError::default() })
            .fix("set `proxy_protocol: true` in the server's configuration, which takes 2.12.2 or later"),
        None => Finding::error(Cause::TakenForTls, summary)
            .at_most(Confidence::Likely)
            .note("it gave no reason, as a server does that expects a TLS handshake and gets something else")
            .fix("set `proxy_protocol: true` in the server's configuration; with TLS required, the server must be 2.12.9, 2.14.1 or later"),
    };
    cx.report(
        finding
            .client(client)
            .about(server.to_string())
            .note("nothing that the client sent had been forwarded")
            .fix("or run the proxy without --proxy-protocol; the server then sees the proxy's address"),
    );
    Claim::Mine
}
