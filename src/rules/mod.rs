//! One module per rule: its check, its causes, its wording and its reference page.

pub mod action;
mod catalogued;
mod cause;
mod change;
mod command;
mod consumer_editor;
pub mod context;
mod edit_flags;
pub mod finding;
mod in_force;
pub mod near_miss;
pub mod ordered;
mod outcome;
mod rates;
mod refusal;
mod rule;
pub mod symptom;

mod acks;
mod api_error;
mod config;
mod connection;
pub mod incident;
mod misrouted;
mod mqtt;
mod publish;
mod requests;
mod routing;

use self::cause::causes;
pub use self::cause::{CauseDoc, RuleCause};
pub use self::rule::{Claim, Rule};

/// Rules are offered each event in this order, until one claims it.
static FAMILIES: &[&[&Rule]] = &[
    publish::RULES,
    config::RULES,
    acks::RULES,
    routing::RULES,
    requests::RULES,
    misrouted::RULES,
    connection::RULES,
    incident::RULES,
    mqtt::RULES,
    // Last, because it claims every refusal.
    api_error::RULES,
];

pub fn all() -> impl Iterator<Item = &'static Rule> {
    FAMILIES.iter().copied().flatten().copied()
}

/// The families whose notices are loose ends: where messages went, which may or may not be meant.
static WITH_LOOSE_ENDS: &[&[&Rule]] =
    &[misrouted::RULES, routing::RULES, &[&config::kv_expiry_suspect::RULE]];

pub fn has_loose_ends(id: &str) -> bool {
    WITH_LOOSE_ENDS.iter().copied().flatten().any(|rule| rule.id == id)
}
