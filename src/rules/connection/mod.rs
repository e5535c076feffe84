//! Rules about a connection as a whole.

mod auth_failed;
mod cluster_bypass;
mod connection_churn;
mod facts;
mod lame_duck;
mod max_payload;
mod permission_denied;
mod proxy_header_refused;
mod server_error;
mod slow_consumer;
mod stale_connection;
#[cfg(test)]
mod tests;
mod tls_failed;
mod traffic_unreadable;
mod upstream_unreachable;
mod wrong_port;

use super::Rule;

pub const RULES: &[&Rule] = &[
    &permission_denied::RULE,
    &auth_failed::RULE,
    &max_payload::RULE,
    &slow_consumer::RULE,
    &stale_connection::RULE,
    &connection_churn::RULE,
    &wrong_port::RULE,
    &upstream_unreachable::RULE,
    &tls_failed::RULE,
    &proxy_header_refused::RULE,
    &server_error::RULE,
    &cluster_bypass::RULE,
    &lame_duck::RULE,
    &traffic_unreadable::RULE,
];
