//! Who shares what: the state of an account, and which connections belong to it.

pub mod lock;
pub mod registry;
pub mod state;
