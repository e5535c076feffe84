//! The names that nats.go and nats.js give an ordered consumer: a unique id, `_`, and a serial number.

use crate::wire::subject::Name;

const ID_LENGTH: usize = 22;

/// The name of the consumer with which its library will replace it. `None` if it is not an ordered one.
pub fn successor(consumer: &str) -> Option<Name> {
    let (stem, serial) = consumer.rsplit_once('_')?;
    let id = stem.rsplit('_').next()?;
    let is_generated = id.len() == ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let next = serial.parse::<u64>().ok()?.checked_add(1)?;
    is_generated.then(|| format!("{stem}_{next}").into())
}
