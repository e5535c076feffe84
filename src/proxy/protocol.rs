//! The protocols that the proxy listens for.

use std::fmt;

/// Which of the server's ports a listener stands in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Nats,
    Mqtt,
    WebSocket,
}

impl Protocol {
    /// How its `listen` and `upstream` flags begin.
    pub fn flag_prefix(self) -> &'static str {
        match self {
            Self::Nats => "--",
            Self::Mqtt => "--mqtt-",
            Self::WebSocket => "--ws-",
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nats => "NATS",
            Self::Mqtt => "MQTT",
            Self::WebSocket => "WebSocket",
        })
    }
}
