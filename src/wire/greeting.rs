//! What each side's first bytes say that it speaks, and whether the two can agree.

use memchr::memmem;

use super::{Side, mqtt};

/// The name of the connections on which proxies report and collectors read.
pub const OWN_NAME: &str = "natsleuth-records";

/// Where proxies keep the key of their hashes, and the stream that holds it.
pub const KEY_SUBJECT: &str = "natsleuth.state.key";
pub const STATE_STREAM: &str = "NATSLEUTH_STATE";

/// Whether a message stores that key, or asks for it.
pub fn concerns_key(subject: &[u8]) -> bool {
    subject == KEY_SUBJECT.as_bytes()
        || subject
            .strip_suffix(STATE_STREAM.as_bytes())
            .is_some_and(|it| it.ends_with(b".MSG.GET."))
}

/// Whether a client's first read opens one of those.
pub fn is_own(bytes: &[u8]) -> bool {
    let connect =
        bytes.strip_prefix(b"CONNECT {").and_then(|it| it.split(|it| *it == b'\n').next());
    connect
        .is_some_and(|it| memmem::find(it, format!(r#""name":"{OWN_NAME}""#).as_bytes()).is_some())
}

/// A client that speaks something other than the port that it dialled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    WebSocketToNats,
    MqttToNats,
    HttpToNats,
    NatsToHttp,
}

#[derive(Clone, Copy)]
enum Greeting {
    Nats,
    Mqtt,
    Upgrade,
    Http,
    Other,
}

/// The first read of each side.
pub struct Greetings([Option<Greeting>; 2]);

impl Greetings {
    pub fn new(from_start: bool) -> Self {
        Self([(!from_start).then_some(Greeting::Other); 2])
    }

    #[inline]
    pub fn awaits(&self, from: Side) -> bool {
        self.0[from as usize].is_none()
    }

    /// Takes a side's first read. Either side may be the first to speak.
    #[cold]
    pub fn read(&mut self, from: Side, bytes: &[u8]) -> Option<Mismatch> {
        self.0[from as usize] = Some(Greeting::of(from, bytes));
        match (self.0[Side::Client as usize]?, self.0[Side::Server as usize]?) {
            (Greeting::Upgrade, Greeting::Nats) => Some(Mismatch::WebSocketToNats),
            (Greeting::Mqtt, Greeting::Nats) => Some(Mismatch::MqttToNats),
            (Greeting::Http, Greeting::Nats) => Some(Mismatch::HttpToNats),
            (Greeting::Nats, Greeting::Http) => Some(Mismatch::NatsToHttp),
            _ => None,
        }
    }
}

impl Greeting {
    fn of(from: Side, bytes: &[u8]) -> Self {
        match from {
            Side::Server if bytes.starts_with(b"INFO {\"server_id\"") => Self::Nats,
            Side::Server if bytes.starts_with(b"HTTP/1.") => Self::Http,
            Side::Client if bytes.starts_with(b"CONNECT {") => Self::Nats,
            Side::Client if mqtt::starts_with_connect(bytes) == Some(true) => Self::Mqtt,
            Side::Client if bytes.starts_with(b"GET /") => {
                match memmem::find(&bytes.to_ascii_lowercase(), b"\nsec-websocket-key:") {
                    Some(_) => Self::Upgrade,
                    None => Self::Http,
                }
            }
            _ => Self::Other,
        }
    }
}
