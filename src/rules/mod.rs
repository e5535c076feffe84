//! One file per rule: its check, its causes, its words and its reference page.

mod catalogued;
mod cause;
mod command;
pub mod context;
pub mod finding;
mod in_force;
mod near_miss;
mod ordered;
mod rates;
mod refusal;

mod acks;
mod api_error;
mod config;
mod connection;
mod mqtt;
mod publish;
mod requests;

use self::cause::causes;
pub use self::cause::{CauseDoc, RuleCause};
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
    pub causes: &'static [CauseDoc],
    pub check: fn(&Event, &mut Context<'_>) -> Claim,
}

/// One symptom gives one rule, so an event goes no further than the rule that claims it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Mine,
    Pass,
}
