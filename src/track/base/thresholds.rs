//! The numbers at which something becomes a finding. The field names are keys of the configuration file.

use std::time::Duration;

use jiff::SignedDuration;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// Connections are analysed on different threads, so another's events can arrive this late.
pub const SETTLING: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    /// How long a request may go without a reply.
    #[serde(deserialize_with = "duration")]
    pub request_timeout: Duration,
    /// The share of AckWait, in percent, from which an ack is close to the deadline. 0 counts as 1.
    pub ack_deadline_percent: u32,
    /// An AckWait below this was probably given in the wrong unit.
    #[serde(deserialize_with = "duration")]
    pub shortest_ack_wait: Duration,
    /// NAKs without a delay for one message that make a loop.
    pub nak_loop_count: u32,
    /// Deliveries of one message without any verb that make it never acked.
    pub never_acked_deliveries: u32,
    /// How long a consumer's window may stay full and still.
    #[serde(deserialize_with = "duration")]
    pub consumer_stall: Duration,
    /// Heartbeats that a push consumer may miss.
    pub missed_heartbeats: u32,
    /// How long a client must have stopped reading to be called slow.
    #[serde(deserialize_with = "duration")]
    pub slow_reader: Duration,
    /// How long an MQTT QoS 1 or 2 exchange may wait for its next packet.
    #[serde(deserialize_with = "duration")]
    pub mqtt_qos_stall: Duration,
    /// The period over which the next three are counted.
    #[serde(deserialize_with = "duration")]
    pub rate_window: Duration,
    /// Info requests for one object from one connection.
    pub api_polling_count: u32,
    /// Consumers created on one stream by one connection.
    pub consumer_churn_count: u32,
    /// Short-lived connections with one address and name.
    pub connection_churn_count: u32,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            request_timeout: Duration::from_secs(5),
            ack_deadline_percent: 80,
            shortest_ack_wait: Duration::from_millis(100),
            nak_loop_count: 5,
            never_acked_deliveries: 5,
            consumer_stall: Duration::from_secs(3),
            missed_heartbeats: 3,
            slow_reader: Duration::from_secs(1),
            mqtt_qos_stall: Duration::from_secs(10),
            rate_window: Duration::from_secs(10),
            api_polling_count: 50,
            consumer_churn_count: 20,
            connection_churn_count: 20,
        }
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let expected = || {
        D::Error::custom(r#"expected a positive duration with its unit, such as "500ms" or "10s""#)
    };
    let text = String::deserialize(deserializer).map_err(|_| expected())?;
    let parsed = text.trim().parse::<SignedDuration>().ok().filter(SignedDuration::is_positive);
    parsed.map(|duration| duration.unsigned_abs()).ok_or_else(expected)
}
