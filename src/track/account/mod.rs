//! Who shares what. State belongs to an account on a system, which is one server or one cluster.

pub mod evidence;
pub mod lock;
pub mod placement;
pub mod positions;
mod registry;
pub mod state;
#[cfg(test)]
mod tests;
mod topology;
