//! One file per rule: its check, its causes, its words and its reference page.

mod catalogued;
pub mod context;
pub mod finding;
mod near_miss;
mod ordered;
mod rates;
mod stored;
mod words;

mod acks;
mod api_error;
mod config;
mod connection;
mod mqtt;
mod publish;
mod requests;

use self::context::Context;
use crate::track::event::Event;

/// Rules are offered each event in this order, until one claims it.
static FAMILIES: &[&[&Rule]] = &[
    publish::RULES,
    config::RULES,
    acks::RULES,
    requests::RULES,
    connection::RULES,
    mqtt::RULES,
    // Last, because it claims every refusal.
    api_error::RULES,
];

pub fn all() -> impl Iterator<Item = &'static Rule> {
    FAMILIES.iter().copied().flatten().copied()
}

pub struct Rule {
    pub id: &'static str,
    /// What it reports, in one line.
    pub about: &'static str,
    /// Its reference page, in Markdown: how NATS behaves, and the limits of the rule.
    pub page: &'static str,
    pub causes: &'static [Cause],
    pub check: fn(&Event, &mut Context<'_>) -> Claim,
}

/// A row of a rule's reference page.
pub struct Cause {
    pub id: &'static str,
    /// What happened.
    pub means: &'static str,
    /// What to do about it, in general. A diagnosis says it with names and numbers.
    pub fix: &'static str,
}

/// One symptom gives one rule, so an event goes no further than the rule that claims it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Mine,
    Pass,
}
