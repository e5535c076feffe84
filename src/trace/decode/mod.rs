//! From one connection's bytes to operations.

mod message;
mod mqtt;
mod text;

use std::ops::Range;
use std::sync::Arc;

use self::text::text;
use super::operation::Operation;
use crate::analyzer::{AccountNames, Client, Ending, Input, Opened};
use crate::capture::{Masker, Messages};
use crate::memory::Lease;

use crate::time::Time;
use crate::wire::class::Classifier;
use crate::wire::handshake::{Connect, Info};
use crate::wire::mqtt::Packet;
use crate::wire::nats::{Head, Op};
use crate::wire::{Decoder, Frame, Side, Unreadable, Visitor};

/// What any connection costs, with both its handshakes.
const WEIGHT: usize = size_of::<Conversation>() + 1536;

pub struct Conversation {
    decoder: Decoder,
    connection: Connection,
}

struct Connection {
    client: Arc<Client>,
    account_names: Arc<AccountNames>,
    classifier: Classifier,
    /// Knows which replies hold secrets, exactly as for a capture file.
    masking: Messages,
    payloads: bool,
    /// Traffic that is not NATS at all is left out of the trace.
    has_spoken: bool,
    lease: Lease,
    /// The size of the large body that each side is in the middle of, if it is being kept.
    bodies: [usize; 2],
}

impl Conversation {
    /// `None` if there is no room for it.
    pub fn new(
        opened: Opened,
        payloads: bool,
        account_names: Arc<AccountNames>,
        mut lease: Lease,
    ) -> Option<Self> {
        if !lease.resize(WEIGHT) {
            return None;
        }
        let client = Arc::new(Client::new(opened.id, opened.client, opened.server));
        let connection = Connection {
            client,
            account_names,
            classifier: Classifier::default(),
            masking: Messages::default(),
            payloads,
            has_spoken: false,
            lease,
            bodies: [0; 2],
        };
        Some(Self { decoder: Decoder::new(opened.from_start), connection })
    }

    pub fn feed(
        &mut self,
        time: Time,
        input: Input<'_>,
        masker: &Masker,
        emit: impl FnMut(Operation),
    ) {
        let mut reader = Reader { time, connection: &mut self.connection, masker, emit };
        match input {
            Input::Bytes { from, bytes } => {
                self.decoder.feed(from, bytes, &mut reader);
                reader.stay_within_lease(&mut self.decoder, from);
            }
            Input::Gap { from, length } => {
                reader.mention(reader.operation(from, "gap").with("size", length));
                self.decoder.gap(from, length, &mut reader);
            }
            Input::Closed { by, how } => {
                let op = if how == Ending::Reset { "reset" } else { "close" };
                reader.mention(reader.operation(by, op));
            }
            _ => {}
        }
    }
}

impl Connection {
    fn update_client(&mut self, change: impl FnOnce(&mut Client)) {
        let client = Arc::make_mut(&mut self.client);
        change(client);
        client.name_account(&self.account_names);
    }
}

struct Reader<'a, F> {
    time: Time,
    connection: &'a mut Connection,
    masker: &'a Masker,
    emit: F,
}

impl<F: FnMut(Operation)> Visitor for Reader<'_, F> {
    // Secrets can be found only in a whole body.
    fn wants_body(&mut self, from: Side, head: &Head<'_>) -> bool {
        let Connection { payloads, lease, bodies, .. } = self.connection;
        let is_kept = *payloads && lease.take(head.total_size);
        bodies[from as usize] = if is_kept { head.total_size } else { 0 };
        is_kept
    }

    fn frame(&mut self, from: Side, frame: Frame<'_>, _: Range<u64>) {
        let operation = match frame {
            Frame::Nats(op) => self.nats(from, op),
            Frame::Mqtt(packet) => {
                if let Packet::Connect(connect) = &packet {
                    self.connection
                        .update_client(|client| client.introduce(&Connect::of_mqtt(connect)));
                }
                mqtt::describe(&packet, |op| self.operation(from, op))
            }
            Frame::Unreadable(why) => {
                return self.mention(self.operation(from, "unreadable").with("why", reason(why)));
            }
            _ => return,
        };
        self.connection.has_spoken = true;
        (self.emit)(operation);
    }
}

impl<F: FnMut(Operation)> Reader<'_, F> {
    fn operation(&self, from: Side, op: &'static str) -> Operation {
        Operation::new(self.time, &self.connection.client, from, op)
    }

    /// What there is no room for is listed as a gap, first on the side that `grew`.
    fn stay_within_lease(&mut self, decoder: &mut Decoder, grew: Side) {
        if decoder.unfinished(grew).is_none() {
            self.connection.bodies[grew as usize] = 0;
        }
        for from in [grew, grew.opposite()] {
            let Connection { classifier, masking, lease, bodies, .. } = self.connection;
            let frames = decoder.buffered().max(bodies.iter().sum());
            if lease.resize(WEIGHT + frames + classifier.weight() + masking.weight()) {
                return;
            }
            if masking.weight() > frames {
                masking.shed();
                continue;
            }
            bodies[from as usize] = 0;
            self.mention(self.operation(from, "gap"));
            decoder.gap(from, None, self);
        }
    }

    fn mention(&mut self, event: Operation) {
        if self.connection.has_spoken {
            (self.emit)(event);
        }
    }

    fn nats(&mut self, from: Side, op: Op<'_>) -> Operation {
        match op {
            Op::Info(json) => {
                let info = Info::parse(json).unwrap_or_default();
                let operation = self.operation(from, "INFO");
                let operation = operation
                    .with("server", info.server_name.as_ref().map(|it| text(it.as_bytes())));
                let operation =
                    operation.with("version", info.version.as_ref().map(|it| text(it.as_bytes())));
                self.connection.update_client(|client| client.inform(info));
                operation
            }
            // Nothing of it is shown but what a diagnosis says of its client.
            Op::Connect(json) => {
                let connect = Connect::parse(json).unwrap_or_default();
                self.connection.update_client(|client| client.introduce(&connect));
                self.operation(from, "CONNECT")
            }
            Op::Pub(message) | Op::Msg(message) => {
                let operation =
                    self.operation(from, if from == Side::Client { "PUB" } else { "MSG" });
                let Connection { classifier, masking, payloads, .. } = self.connection;
                let class = classifier.classify(from, &message);
                let operation = message::describe(operation, &class, &message);
                message::quote(operation, &class, &message, *payloads, masking, self.masker)
            }
            Op::Sub { subject, queue, sid } => {
                let operation = self.operation(from, "SUB").on(text(subject));
                operation.with("queue", queue.map(text)).with("sid", text(sid))
            }
            Op::Unsub { sid, max } => {
                self.operation(from, "UNSUB").with("sid", text(sid)).with("max", max)
            }
            Op::Ping => self.operation(from, "PING"),
            Op::Pong => self.operation(from, "PONG"),
            Op::Ok => self.operation(from, "+OK"),
            Op::Err(words) => self.operation(from, "-ERR").failed(None, text(words)),
        }
    }
}

fn reason(why: Unreadable) -> String {
    match why {
        Unreadable::Tls => "TLS".into(),
        Unreadable::Link(kind) => format!("a {kind} link"),
        Unreadable::Arguments(operation) => {
            format!("a {operation} with the wrong number of arguments")
        }
        Unreadable::UpgradeRefused(status) => {
            format!("a WebSocket upgrade that was refused with {status}")
        }
        Unreadable::TlsExpected => "plain WebSocket on a TLS port".into(),
        Unreadable::UnknownProtocol => "another protocol".into(),
        Unreadable::Malformed(what) | Unreadable::OverLimit(what) => what.into(),
    }
}
