//! What everything else in `track` is made of: identities, bounded tables, and what was seen.

pub mod aliases;
pub mod client;
pub mod counters;
pub mod coverage;
pub mod dial;
pub mod ending;
pub mod filters;
pub mod ids;
pub mod inbox;
pub mod listed;
pub mod login;
pub mod lookup;
pub mod rate;
pub mod reachability;
pub mod replies;
pub mod roster;
pub mod subscriptions;
pub mod table;
pub mod thresholds;
