//! Everything that a lookup may send. The connection is wrapped so that nothing else can be.

use async_nats::{Client, Request, RequestError, ServerInfo, Subscriber};

use crate::wire::jetstream::api::{DEFAULT_PREFIX, Operation, prefix_of};
use crate::wire::subject::Name;

pub const ADVISORIES: &str = "$JS.EVENT.ADVISORY.API";

/// A JetStream domain, or `None` for that of the server which the lookup is connected to.
pub type Domain = Option<Name>;

/// Whose JetStream is asked.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    /// That of the lookup's account, on the server which it is connected to.
    Own,
    Domain(Name),
    /// Another account's, under the prefix with which the lookup's imports it.
    Imported(Name),
}

impl Api {
    /// `None` if it would be more than literal tokens.
    pub fn prefix(&self) -> Option<String> {
        match self {
            Self::Own => Some(DEFAULT_PREFIX.into()),
            Self::Domain(domain) => is_literal_token(domain).then(|| prefix_of(domain)),
            Self::Imported(prefix) => {
                prefix.split('.').all(is_literal_token).then(|| prefix.to_string())
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    AccountInfo,
    StreamList,
    StreamInfo { stream: Name },
    ConsumerInfo { stream: Name, consumer: Name },
}

/// The subject of a [`Call`]; there is no other way to make one.
#[derive(Clone, Debug)]
pub struct Allowed(String);

impl Allowed {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Call {
    /// `None` if a name would be more than one literal token of the subject.
    pub fn subject(&self, api: &Api) -> Option<Allowed> {
        let (operation, names) = match self {
            Self::AccountInfo => (Operation::AccountInfo, vec![]),
            Self::StreamList => (Operation::StreamList, vec![]),
            Self::StreamInfo { stream } => (Operation::StreamInfo, vec![stream]),
            Self::ConsumerInfo { stream, consumer } => {
                (Operation::ConsumerInfo, vec![stream, consumer])
            }
        };
        if !names.iter().all(|name| is_literal_token(name)) {
            return None;
        }
        let prefix = api.prefix()?;
        let mut tokens = vec![prefix.as_str(), operation.tokens()];
        tokens.extend(names.into_iter().map(Name::as_str));
        Some(Allowed(tokens.join(".")))
    }
}

fn is_literal_token(name: &str) -> bool {
    const LONGEST: usize = 255;
    let is_barred = |c: char| {
        c.is_whitespace()
            || c.is_control()
            || matches!(c, '.' | '*' | '>' | char::REPLACEMENT_CHARACTER)
    };
    (1..=LONGEST).contains(&name.len()) && !name.contains(is_barred)
}

pub struct ReadOnly(Client);

impl ReadOnly {
    pub fn new(client: Client) -> Self {
        Self(client)
    }

    /// `None` before the first connection.
    pub fn server(&self) -> Option<ServerInfo> {
        self.0.try_server_info()
    }

    pub fn new_inbox(&self) -> String {
        self.0.new_inbox()
    }

    pub async fn advisories(&self) -> Option<Subscriber> {
        self.0.subscribe(ADVISORIES).await.ok()
    }

    /// Each request has an inbox of its own, so one that is never answered leaves nothing behind.
    pub async fn request(
        &self,
        subject: &Allowed,
        inbox: &str,
        offset: usize,
    ) -> Result<bytes::Bytes, RequestError> {
        let body = if offset == 0 { String::new() } else { format!(r#"{{"offset":{offset}}}"#) };
        let request = Request::new().inbox(inbox.to_owned()).payload(body.into());
        Ok(self.0.send_request(subject.0.clone(), request).await?.payload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subjects_follow_the_domain() {
        let call = Call::ConsumerInfo { stream: "$MQTT_out".into(), consumer: "wörker".into() };
        let subject = |api| call.subject(&api).unwrap().0;
        assert_eq!(subject(Api::Own), "$JS.API.CONSUMER.INFO.$MQTT_out.wörker");
        assert_eq!(
            subject(Api::Domain("hub".into())),
            "$JS.hub.API.CONSUMER.INFO.$MQTT_out.wörker"
        );
    }

    #[test]
    fn no_name_widens_a_subject() {
        for name in ["", "*", ">", "a.b", "a b", "a\tb", "a\r\nPING", "a\0", &"a".repeat(256)] {
            let (bad, good) = (|| Name::from(name), || Name::from("S"));
            for (call, api) in [
                (Call::StreamInfo { stream: bad() }, Api::Own),
                (Call::ConsumerInfo { stream: bad(), consumer: good() }, Api::Own),
                (Call::ConsumerInfo { stream: good(), consumer: bad() }, Api::Own),
                (Call::AccountInfo, Api::Domain(bad())),
            ] {
                assert!(call.subject(&api).is_none(), "{call:?} in {api:?}");
            }
        }
    }
}
