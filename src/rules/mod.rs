//! One file per rule: its check, its causes, its words and its reference page.

pub mod finding;
