//! Rules about a connection as a whole.

mod traffic_unreadable;

use super::Rule;

pub const RULES: &[&Rule] = &[&traffic_unreadable::RULE];
