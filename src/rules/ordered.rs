//! Recognises ordered consumers, which their libraries replace whenever one is lost.

use crate::track::base::ids::ConsumerId;
use crate::track::configs::Configs;
use crate::wire::jetstream::info::AckPolicy;
use crate::wire::subject::Name;

const ID_LENGTH: usize = 22;

/// By its name, or because it is not durable and takes no acks.
pub fn may_be_ordered(id: &ConsumerId, configs: &Configs) -> bool {
    let config = configs.consumer(id).map(|known| &known.info.config);
    successor(&id.name).is_some()
        || config.is_some_and(|it| it.durable_name.is_none() && it.ack_policy == AckPolicy::None)
}

/// The name of the consumer with which its library will replace it, if it has the form that nats.go
/// and nats.js give an ordered one: a unique id, `_`, and a serial number.
pub fn successor(consumer: &str) -> Option<Name> {
    let (stem, serial) = consumer.rsplit_once('_')?;
    let id = stem.rsplit('_').next()?;
    let is_generated = id.len() == ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let next = serial.parse::<u64>().ok()?.checked_add(1)?;
    is_generated.then(|| format!("{stem}_{next}").into())
}
