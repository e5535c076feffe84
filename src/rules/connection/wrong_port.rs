use crate::rules::context::Context;
use crate::rules::finding::Finding;
use crate::rules::{Claim, Rule, causes};
use crate::track::event::Event;
use crate::wire::greeting::Mismatch;

pub static RULE: Rule = Rule {
    id: "wrong-port",
    about: "A client speaks one protocol to a port that serves another",
    page: "nats-server has one port each for NATS, WebSocket, MQTT and HTTP monitoring, and none of them detects \
another's protocol. The rule compares the first bytes of the two sides, so it needs the start of the connection. A \
NATS library that dials the WebSocket or MQTT port waits in silence for a greeting, which shows nothing.",
    causes: Cause::DOCS,
    check,
};

causes![
    WebSocketToClientPort {
        id: "websocket-to-client-port",
        means: "A WebSocket upgrade met the greeting of the plain client port.",
        fix: "Add a `websocket` block to the server, and dial its port.",
    },
    MqttToClientPort {
        id: "mqtt-to-client-port",
        means: "An MQTT CONNECT met the greeting of the plain client port.",
        fix: "Add an `mqtt` block to the server, and dial its port.",
    },
    HttpToClientPort {
        id: "http-to-client-port",
        means: "An HTTP request, such as a health check, met that greeting. It is a notice.",
        fix: "Use the monitoring port.",
    },
    NatsToHttpPort {
        id: "nats-to-http-port",
        means: "A NATS CONNECT was answered in HTTP.",
        fix: "Dial the client port, or use a `ws://` URL.",
    },
];

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::WrongPort { client, mismatch } = event else { return Claim::Pass };
    let (host, server) = (client.address.ip(), client.server_address);
    let sent =
        |what| format!("{host} sent {what} to {server}, which is the port for plain NATS clients");
    let finding = match mismatch {
        Mismatch::WebSocketToNats => Finding::error(Cause::WebSocketToClientPort, sent("a WebSocket upgrade"))
            .note("the server greeted it with INFO, which a browser reports as an invalid HTTP response")
            .fix("add `websocket { port: 8080 }` to the server's configuration, with `tls` or `no_tls: true`, and dial that port"),
        Mismatch::MqttToNats => Finding::error(Cause::MqttToClientPort, sent("an MQTT CONNECT"))
            .note("the server greeted it with INFO, which an MQTT library reports as a malformed packet")
            .fix("add `mqtt { port: 1883 }` to the server's configuration, which needs JetStream, and dial that port"),
        Mismatch::HttpToNats => Finding::info(Cause::HttpToClientPort, sent("an HTTP request"))
            .fix("for /healthz and /varz, set `http_port: 8222` and use that port"),
        Mismatch::NatsToHttp => Finding::error(
            Cause::NatsToHttpPort,
            format!("{host} sent a NATS CONNECT to {server}, which answered in HTTP"),
        )
        .note("that is a WebSocket or monitoring port, or an HTTP proxy")
        .fix("dial the client port, 4222 by default; for a WebSocket port, use a ws:// or wss:// URL"),
    };
    cx.report(finding.client(client).about(format!("{host} to {server}")));
    Claim::Mine
}
