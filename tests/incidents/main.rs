//! Real servers that are absent, killed, frozen or rolled, behind the proxy.

mod faults;
#[path = "../support/mod.rs"]
mod support;
mod upstreams;
