//! What a rule is.

use super::cause::CauseDoc;
use super::context::Context;
use crate::track::event::Event;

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
