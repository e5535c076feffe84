//! Fixes as data: that real servers take each action, and that its command says the same.

mod api;
mod applied;
mod existing;
mod natscli;
#[path = "../support/mod.rs"]
mod support;
