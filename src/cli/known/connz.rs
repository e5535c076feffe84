//! One entry of the server's `/connz`.
//!
//! Its `jwt` is not read, and its `authorized_user` is never shown: some servers put a password
//! or a token there.

use std::net::{IpAddr, SocketAddr};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{Fault, each, parse};
use crate::analyzer::{ListedConnection, ListedSubscription};
use crate::time::Time;
use crate::wire::handshake::Connect;
use crate::wire::subject::Name;

#[derive(Deserialize)]
struct Entry<'a> {
    ip: Option<IpAddr>,
    #[serde(default)]
    port: u16,
    #[serde(borrow)]
    start: Option<&'a RawValue>,
    #[serde(borrow)]
    stop: Option<&'a RawValue>,
    name: Option<String>,
    mqtt_client: Option<String>,
    lang: Option<String>,
    version: Option<String>,
    authorized_user: Option<String>,
    account: Option<String>,
    #[serde(borrow)]
    subscriptions_list: Option<&'a RawValue>,
    #[serde(borrow)]
    subscriptions_list_detail: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Detail {
    subject: Name,
    qgroup: Option<Name>,
    sid: Name,
    /// It ends by itself after this many messages, at a time that the list does not tell.
    #[serde(default)]
    max: u64,
}

/// `None` for a connection inside the server's process. `count` is told of each subscription.
pub fn connection<'a>(
    json: &'a RawValue,
    mut count: impl FnMut(&'a RawValue) -> Result<(), Fault<'a>>,
) -> Result<Option<(SocketAddr, ListedConnection)>, Fault<'a>> {
    let entry: Entry<'a> = parse(json)?;
    let Some(ip) = entry.ip else { return Ok(None) };
    let is_mqtt = entry.mqtt_client.is_some();
    let mut subscriptions = Vec::new();
    // An MQTT client's are the server's translation of its topic filters, among others of its own.
    let list = entry.subscriptions_list_detail.or(entry.subscriptions_list).filter(|_| !is_mqtt);
    if let Some(list) = list {
        each(list, |item| {
            count(item)?;
            subscriptions.extend(subscription(item)?);
            Ok(())
        })?;
    }
    let connect = Connect {
        name: entry.name.or(entry.mqtt_client),
        lang: entry.lang.or(is_mqtt.then(|| "MQTT".into())),
        version: entry.version,
        user: entry.authorized_user,
        // A user without a password may be a token, and then hides a name that repeats it. Devices
        // do use their token as their id, but a service's name is often just its user's.
        pass: (!is_mqtt).then(String::new),
        ..Connect::default()
    };
    let period = time(entry.start)?.unwrap_or(Time::MIN)..=time(entry.stop)?.unwrap_or(Time::MAX);
    let listed = ListedConnection::new(&connect, entry.account.as_deref(), period, subscriptions);
    Ok(Some((SocketAddr::new(ip, entry.port), listed)))
}

fn subscription(json: &RawValue) -> Result<Option<ListedSubscription>, Fault<'_>> {
    if json.get().starts_with('"') {
        return Ok(Some(ListedSubscription { subject: parse(json)?, sid: None, queue: None }));
    }
    let Detail { subject, qgroup, sid, max } = parse(json)?;
    Ok((max == 0).then_some(ListedSubscription { subject, sid: Some(sid), queue: qgroup }))
}

fn time(json: Option<&RawValue>) -> Result<Option<Time>, Fault<'_>> {
    let Some(json) = json else { return Ok(None) };
    let stamp = parse::<String>(json)?.parse::<Timestamp>();
    let stamp =
        stamp.map_err(|_| Fault::new(json, "expected a time such as 2026-01-05T10:00:05Z"))?;
    Ok(Some(Time::from_unix_nanos(stamp.as_nanosecond().try_into().unwrap_or_default())))
}
