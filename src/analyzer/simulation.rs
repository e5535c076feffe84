//! Scripted traffic on a simulated clock, for tests.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Analyzer, ConnectionId, Diagnosis, Ending, Input, Opened, Record, Replay, Settings, Side, Sink,
    Step,
};
use crate::time::Time;

pub type Header<'a> = (&'a str, &'a str);

#[derive(Default)]
pub struct Collected(Mutex<Vec<Diagnosis>>);

impl Collected {
    /// The diagnoses since the last call.
    pub fn take(&self) -> Diagnoses {
        Diagnoses(std::mem::take(&mut self.0.lock()))
    }
}

impl Sink for Collected {
    fn diagnosis(&self, diagnosis: Diagnosis) {
        self.0.lock().push(diagnosis);
    }
}

pub struct Simulation {
    pub now: Time,
    pub analyzer: Analyzer,
    /// Where new connections go.
    pub server_port: u16,
    replay: Replay,
    collected: Arc<Collected>,
    serial: u64,
}

impl Simulation {
    /// The sid of the inbox subscription that [`connect`](Self::connect) makes.
    pub const INBOX_SID: &str = "0";

    pub fn new() -> Self {
        Self::with(|sink| Analyzer::new(Settings::default(), sink))
    }

    pub fn with(analyzer: impl FnOnce(Arc<dyn Sink>) -> Analyzer) -> Self {
        let collected = Arc::new(Collected::default());
        let analyzer = analyzer(collected.clone());
        let now = Time::from_unix_nanos(1_767_607_200_000_000_000);
        Self {
            now,
            replay: Replay::new(analyzer.clone()),
            analyzer,
            collected,
            server_port: 4222,
            serial: 0,
        }
    }

    /// A TCP connection on which nothing has been said.
    pub fn open(&mut self, from_start: bool) -> ConnectionId {
        self.serial += 1;
        let id = self.serial;
        let address = |port| SocketAddr::from(([127, 0, 0, 1], port));
        self.step(
            id,
            Step::Open(Opened {
                id,
                client: address(id as u16),
                server: address(self.server_port),
                from_start,
            }),
        );
        id
    }

    /// A named client of a current server, in the default account.
    pub fn connect(&mut self, name: &str) -> ConnectionId {
        self.connect_with(
            json!({"name": name}),
            json!({"version": "2.15.1", "remote_account": "$G"}),
        )
    }

    /// The fields are added to an ordinary CONNECT and INFO.
    pub fn connect_with(&mut self, connect: Value, info: Value) -> ConnectionId {
        let id = self.open(true);
        let info = merged(
            json!({"server_id": "N", "headers": true, "max_payload": 1 << 20, "jetstream": true}),
            info,
        );
        let connect = merged(
            json!({"verbose": false, "protocol": 1, "headers": true, "no_responders": true}),
            connect,
        );
        self.send(id, Side::Server, format!("INFO {info} \r\n"));
        self.send(
            id,
            Side::Client,
            format!("CONNECT {connect}\r\nPING\r\nSUB _INBOX.{id}.* {}\r\n", Self::INBOX_SID),
        );
        self.send(id, Side::Server, "PONG\r\n");
        id
    }

    pub fn send(&mut self, id: ConnectionId, from: Side, bytes: impl AsRef<[u8]>) {
        self.input(id, Input::Bytes { from, bytes: bytes.as_ref() });
    }

    pub fn input(&mut self, id: ConnectionId, input: Input<'_>) {
        self.step(id, Step::Input(input));
    }

    /// `reply` may be empty.
    pub fn publish(
        &mut self,
        id: ConnectionId,
        subject: &str,
        reply: &str,
        headers: &[Header<'_>],
        body: impl AsRef<[u8]>,
    ) {
        self.send(
            id,
            Side::Client,
            message("PUB", &format!("{subject} {reply}"), "", headers, body.as_ref()),
        );
    }

    /// `route` is the subject, the sid and any reply subject.
    pub fn deliver(
        &mut self,
        id: ConnectionId,
        route: &str,
        headers: &[Header<'_>],
        body: impl AsRef<[u8]>,
    ) {
        self.send(id, Side::Server, message("MSG", route, "", headers, body.as_ref()));
    }

    /// Publishes with a fresh reply subject, and returns that.
    pub fn request(
        &mut self,
        id: ConnectionId,
        subject: &str,
        headers: &[Header<'_>],
        body: impl AsRef<[u8]>,
    ) -> String {
        self.serial += 1;
        let inbox = format!("_INBOX.{id}.{}", self.serial);
        self.publish(id, subject, &inbox, headers, body);
        inbox
    }

    pub fn reply(&mut self, id: ConnectionId, inbox: &str, body: impl ToString) {
        self.deliver(id, &format!("{inbox} {}", Self::INBOX_SID), &[], body.to_string());
    }

    /// `status` is as in `409 Exceeded MaxWaiting`.
    pub fn status(&mut self, id: ConnectionId, route: &str, status: &str, headers: &[Header<'_>]) {
        self.send(id, Side::Server, message("MSG", route, &format!(" {status}"), headers, b""));
    }

    /// A JetStream API request and its reply. `kind` is as in `stream_create`.
    pub fn api(
        &mut self,
        id: ConnectionId,
        subject: &str,
        request: Value,
        kind: &str,
        reply: Value,
    ) {
        let inbox = self.request(id, subject, &[], request.to_string());
        self.reply(
            id,
            &inbox,
            merged(json!({"type": format!("io.nats.jetstream.api.v1.{kind}_response")}), reply),
        );
    }

    pub fn create_stream(&mut self, id: ConnectionId, name: &str, config: Value) {
        let config = merged(json!({"name": name}), config);
        self.api(
            id,
            &format!("$JS.API.STREAM.CREATE.{name}"),
            config.clone(),
            "stream_create",
            json!({"config": config}),
        );
    }

    pub fn create_consumer(&mut self, id: ConnectionId, stream: &str, name: &str, config: Value) {
        let config = merged(json!({"durable_name": name, "name": name}), config);
        let info = json!({"stream_name": stream, "name": name, "config": config});
        self.api(
            id,
            &format!("$JS.API.CONSUMER.CREATE.{stream}.{name}"),
            info.clone(),
            "consumer_create",
            info,
        );
    }

    pub fn close(&mut self, id: ConnectionId, by: Side) {
        self.input(id, Input::Closed { by, how: Ending::Fin });
        self.input(id, Input::Closed { by: by.opposite(), how: Ending::Fin });
        self.step(id, Step::Finish);
    }

    pub fn wait(&mut self, duration: Duration) {
        self.now = self.now + duration;
        self.replay.advance(self.now);
    }

    pub fn wait_ms(&mut self, millis: u64) {
        self.wait(Duration::from_millis(millis));
    }

    /// The diagnoses since the last call.
    pub fn take(&mut self) -> Diagnoses {
        self.collected.take()
    }

    /// Ends the input, and returns the diagnoses not yet taken.
    pub fn finish(self) -> Diagnoses {
        self.replay.finish(self.now);
        self.collected.take()
    }

    /// Each step takes a microsecond, so that no two happen at once.
    fn step(&mut self, connection: ConnectionId, step: Step<'_>) {
        self.now = self.now + Duration::from_micros(1);
        self.replay.feed(Record { time: self.now, connection, step });
    }
}

#[derive(Debug)]
pub struct Diagnoses(pub Vec<Diagnosis>);

impl Diagnoses {
    /// Each as `rule/cause`.
    pub fn ids(&self) -> Vec<String> {
        self.0
            .iter()
            .map(|diagnosis| format!("{}/{}", diagnosis.rule, diagnosis.finding.cause))
            .collect()
    }

    #[track_caller]
    pub fn assert_silent(&self) {
        assert!(self.0.is_empty(), "expected silence, got {self:#?}");
    }

    /// Asserts that there is just one diagnosis, of this `rule/cause` and with at least these facts.
    #[track_caller]
    pub fn assert_only(&self, id: &str, facts: Value) -> &Diagnosis {
        assert_eq!(self.ids(), [id], "{self:#?}");
        self.assert_has(id, facts)
    }

    #[track_caller]
    pub fn assert_has(&self, id: &str, facts: Value) -> &Diagnosis {
        let position = self.ids().iter().position(|found| found == id);
        let diagnosis = &self.0[position.unwrap_or_else(|| panic!("no {id} in {self:#?}"))];
        for (key, value) in facts.as_object().unwrap() {
            assert_eq!(
                diagnosis.finding.facts.get(key).unwrap_or(&Value::Null),
                value,
                "{key} in {diagnosis:#?}"
            );
        }
        diagnosis
    }
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn message(
    verb: &str,
    arguments: &str,
    status: &str,
    headers: &[Header<'_>],
    body: &[u8],
) -> Vec<u8> {
    let head = if headers.is_empty() && status.is_empty() {
        format!("{verb} {arguments} {}\r\n", body.len())
    } else {
        let lines: String =
            headers.iter().map(|(key, value)| format!("{key}: {value}\r\n")).collect();
        let block = format!("NATS/1.0{status}\r\n{lines}\r\n");
        format!("H{verb} {arguments} {} {}\r\n{block}", block.len(), block.len() + body.len())
    };
    [head.as_bytes(), body, b"\r\n"].concat()
}
