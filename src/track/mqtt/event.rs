//! What can go wrong on an MQTT connection.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::time::Time;
use crate::track::base::client::Client;
use crate::wire::Side;
use crate::wire::mqtt::{Connect, LEVEL_3_1_1};
use crate::wire::subject::{Name, name};

/// For this long after a takeover, the server holds a CONNECT with that id as long, and drops it.
pub const PENALTY: Duration = Duration::from_secs(1);

/// What the network and the server may add to that.
pub const SLACK: Duration = Duration::from_millis(500);

pub enum MqttEvent {
    /// A CONNACK said no.
    Refused {
        attempt: ConnectAttempt,
        return_code: u8,
    },
    /// The server closed the connection instead of sending a CONNACK.
    Unanswered(UnansweredConnect),
    Contested(ClientIdClash),
    SubscribeRefused(RefusedFilters),
    PublishRefused(BarredTopic),
    Stalled(QosStall),
}

/// A publish whose topic has a character that no subject can hold.
pub struct BarredTopic {
    pub client: Arc<Client>,
    pub topic: Name,
    pub character: char,
    pub sent: Time,
}

#[derive(Clone, Debug)]
pub struct ConnectAttempt {
    pub client: Arc<Client>,
    pub sent: Time,
    pub client_id: Name,
    pub protocol_level: u8,
    pub has_password: bool,
    pub flaw: Option<ConnectFlaw>,
    /// Eclipse Paho's libraries try MQTT 3.1 after any failure with 3.1.1, which has been reported.
    pub is_fallback: bool,
}

impl ConnectAttempt {
    /// A character of the client id for which 2.15 refuses it, though older servers do not.
    pub fn barred_in_id(&self) -> Option<char> {
        self.client_id.chars().find(|c| c.is_whitespace() || ".*>".contains(*c))
    }
}

/// What makes the server drop a CONNECT before it looks at JetStream.
#[derive(Clone, Debug)]
pub enum ConnectFlaw {
    Version,
    StrayWillFlags,
    /// The reserved flag, or a will QoS of 3.
    UndefinedFlags,
    PasswordWithoutUser,
    /// The CONNACK for this can get lost over WebSocket, where the server closes without flushing.
    SessionWithoutId,
    WillTopic(Name),
}

impl ConnectFlaw {
    pub fn of(connect: &Connect<'_>) -> Option<Self> {
        if connect.protocol_level != LEVEL_3_1_1 || connect.protocol_name != b"MQTT" {
            return Some(Self::Version);
        }
        if connect.has_stray_will_flags {
            return Some(Self::StrayWillFlags);
        }
        if connect.has_reserved_flag || connect.will.as_ref().is_some_and(|will| will.qos > 2) {
            return Some(Self::UndefinedFlags);
        }
        if connect.password.is_some() && connect.user.is_none() {
            return Some(Self::PasswordWithoutUser);
        }
        if connect.client_id.is_empty() && !connect.clean_session {
            return Some(Self::SessionWithoutId);
        }
        let topic = connect.will.as_ref()?.topic;

        (topic.is_empty() || topic.iter().any(is_barred)).then(|| Self::WillTopic(kept(topic)))
    }
}

pub struct UnansweredConnect {
    pub attempt: ConnectAttempt,
    /// From the CONNECT to the close.
    pub waited: Duration,
    /// What shows that the client id had just been taken over.
    pub takeover: Option<(Time, Takeover)>,
    /// Other devices of the account are connected to this server, so its MQTT streams are set up.
    pub has_connected_devices: bool,
}

impl UnansweredConnect {
    pub fn was_held_for_a_second(&self) -> bool {
        (PENALTY.mul_f32(0.95)..PENALTY + SLACK).contains(&self.waited)
    }
}

/// The two halves of a takeover. Either may happen out of sight.
#[derive(Clone, Debug)]
pub enum Takeover {
    Accepted(Arc<Client>),
    /// The server closed an established connection.
    Dropped(Arc<Client>),
}

/// Connections that keep evicting each other.
pub struct ClientIdClash {
    pub evicted: Arc<Client>,
    pub client_id: Name,
    /// When, and from where, the CONNECT came that evicted it.
    pub rival: (Time, SocketAddr),
    pub takeovers: u32,
}

/// QoS 1 is PUBLISH, PUBACK. QoS 2 is PUBLISH, PUBREC, PUBREL, PUBCOMP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QosPacket {
    Puback,
    Pubrec,
    Pubrel,
    Pubcomp,
}

impl QosPacket {
    /// Who sends it, given the publisher; and equally the publisher, given who sent it.
    pub fn counterpart(self, side: Side) -> Side {
        if self == Self::Pubrel { side } else { side.opposite() }
    }

    pub fn next(self) -> Option<Self> {
        match self {
            Self::Pubrec => Some(Self::Pubrel),
            Self::Pubrel => Some(Self::Pubcomp),
            Self::Puback | Self::Pubcomp => None,
        }
    }
}

/// The oldest of the exchanges that one side has left without one kind of packet.
pub struct QosStall {
    pub client: Arc<Client>,
    pub missing: QosPacket,
    pub owed_by: Side,
    pub packet_id: u16,
    /// Absent if the PUBLISH was not seen.
    pub topic: Option<Name>,
    /// When the packet before the missing one passed.
    pub since: Time,
    /// How many later exchanges wait for the same.
    pub others: u64,
}

#[derive(Clone, Debug)]
pub struct TopicFilter {
    pub filter: Name,
    pub qos: u8,
}

#[derive(Clone, Debug)]
pub struct RefusedFilters {
    pub client: Arc<Client>,
    /// When the SUBSCRIBE passed, and the first filter that was refused; absent if it was not seen.
    pub first: Option<(Time, TopicFilter)>,
    pub refused: usize,
    pub asked: usize,
}

/// A topic or a client id, which may be 64 KiB long, cut to what is worth keeping.
pub fn kept(bytes: &[u8]) -> Name {
    const LONGEST: usize = 256;
    name(bytes.get(..LONGEST).unwrap_or(bytes))
}

/// Whether no version of the server takes this byte in the topic of a message.
pub fn is_barred(byte: &u8) -> bool {
    matches!(byte, b'+' | b'#' | 0) || byte.is_ascii_whitespace()
}
