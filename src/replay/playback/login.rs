//! How the replay's clients reach its server. No address or credential of the capture is used.

use std::net::SocketAddr;

use serde_json::{Map, Value, json};

use crate::replay::script::Op;
use crate::replay::setup::AccountId;

/// What a recorded CONNECT keeps.
const HARMLESS: [&str; 9] = [
    "name",
    "lang",
    "version",
    "protocol",
    "verbose",
    "pedantic",
    "echo",
    "headers",
    "no_responders",
];

/// It holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Access {
    pub nats: SocketAddr,
    pub mqtt: Option<SocketAddr>,
    /// CONNECT's fields for each account. The last serves for any further accounts.
    pub logins: Vec<Map<String, Value>>,
    /// Whether the replay started the server, so that anything may be sent to it.
    pub is_scratch: bool,
}

impl Access {
    /// A CONNECT with `options` over those that every current library sends.
    pub fn connect(&self, account: AccountId, options: &Value) -> Op {
        let usual = json!({"verbose": false, "pedantic": false, "headers": true, "no_responders": true, "protocol": 1});
        let mut all = usual.as_object().cloned().unwrap_or_default();
        all.extend(options.as_object().cloned().unwrap_or_default());
        self.connect_as_recorded(account, all)
    }

    pub fn connect_as_recorded(&self, account: AccountId, mut fields: Map<String, Value>) -> Op {
        fields.retain(|key, _| HARMLESS.contains(&key.to_lowercase().as_str()));
        fields.extend(self.logins.get(account).or(self.logins.last()).cloned().unwrap_or_default());
        Op::Connect(Value::Object(fields).to_string().into())
    }
}
