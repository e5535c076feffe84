//! What streams and consumers have in common: a lifetime, and a configuration to be found out.

use serde_json::{Map, Value};

use super::task::{AccountId, BEFOREHAND};
use crate::prose::listed;
use crate::time::{Time, spoken};
use crate::wire::jetstream::info::as_duration;

pub type Config = Map<String, Value>;

/// One stream or consumer, from its creation to its end. Another of the same name is another asset.
pub struct Asset {
    pub account: AccountId,
    pub name: String,
    pub origin: Origin,
    /// When the traffic first and last relied on it.
    pub first_used: Time,
    pub last_used: Time,
    pub end: Option<End>,
    /// The first configuration that the server gave for it.
    described: Option<(Config, Source)>,
    /// Settings that the server's answers gave away before that, each with its reason.
    implied: Vec<(&'static str, Value, &'static str)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A client had created it by this time, as it will in the replay.
    Seen(Time),
    /// The replay has to create it by this time.
    Presupposed(Time),
}

#[derive(Clone, Copy)]
pub enum End {
    Deleted(Time),
    /// It was found missing at this time, and nobody was seen deleting it.
    Vanished(Time),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Reply,
    /// It says what the configuration became, and is only a guess at what it was.
    Update,
    /// A request that was refused for differing from it.
    Refusal,
    File,
}

impl Asset {
    pub fn new(account: AccountId, name: &str, origin: Origin, now: Time) -> Self {
        Self {
            account,
            name: name.into(),
            origin,
            first_used: now,
            last_used: now,
            end: None,
            described: None,
            implied: Vec::new(),
        }
    }

    /// The earliest time at which a task can rely on it.
    pub fn ready(&self) -> Time {
        match self.origin {
            Origin::Seen(at) => just_after(at),
            Origin::Presupposed(at) => at,
        }
    }

    pub fn is_presupposed(&self) -> bool {
        matches!(self.origin, Origin::Presupposed(_))
    }

    /// It turns out to be older than the create request that it was first seen in.
    pub fn existed_already(&mut self) {
        self.origin = Origin::Presupposed(BEFOREHAND);
    }

    pub fn describe(&mut self, config: &Value, source: Source) {
        let is_better = match self.described {
            None => true,
            Some((_, Source::Refusal)) => matches!(source, Source::Reply | Source::File),
            Some(_) => false,
        };
        if let Some(config) = config.as_object().filter(|_| is_better) {
            self.described = Some((config.clone(), source));
        }
    }

    pub fn described(&self) -> Option<&Config> {
        self.described.as_ref().map(|(config, _)| config)
    }

    /// Whether its configuration as it was at first is known, and not just inferred.
    pub fn is_known(&self) -> bool {
        matches!(self.described, Some((_, Source::Reply | Source::File)))
    }

    /// The first evidence of a setting counts, since later evidence may follow an update.
    pub fn imply(&mut self, field: &'static str, value: impl Into<Value>, because: &'static str) {
        let is_updated = matches!(self.described, Some((_, Source::Update)));
        if !is_updated && self.implied.iter().all(|(known, ..)| *known != field) {
            self.implied.push((field, value.into(), because));
        }
    }

    /// The configuration to create it with. `defaults` fill in what nothing has shown.
    pub fn config(&self, defaults: Value) -> Config {
        let mut config = self.described().cloned().unwrap_or_default();
        if !self.is_known() {
            config
                .extend(self.implied.iter().map(|(key, value, _)| ((*key).into(), value.clone())));
            for (field, value) in defaults.as_object().into_iter().flatten() {
                config.entry(field).or_insert_with(|| value.clone());
            }
        }
        // The server writes these itself.
        if let Some(metadata) = config.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|key, _| !key.starts_with("_nats."));
        }
        config
    }

    /// Where that configuration comes from, as the end of a sentence.
    pub fn provenance(&self) -> String {
        let basis = match self.described.as_ref().map(|(_, source)| source) {
            Some(Source::Reply) => return "as the server described it".into(),
            Some(Source::File) => return "as --known describes it".into(),
            Some(Source::Update) => "as a later update left it",
            Some(Source::Refusal) => "like the request that it refused",
            None => "with the server's defaults",
        };
        let shown = self.implied.iter().filter(|(_, value, _)| *value != false);
        let settings = listed(shown.map(|(field, value, because)| {
            let value = as_duration(field, value).map_or_else(|| value.to_string(), spoken);
            format!("{field} {value} ({because})")
        }));
        if settings.is_empty() { basis.into() } else { format!("{basis}, but {settings}") }
    }
}

/// A task at this time follows the steps of `time`.
pub fn just_after(time: Time) -> Time {
    time + std::time::Duration::from_nanos(1)
}
