//! Rules about requests: who answers them, and how often they are made.

mod api_polling;
mod consumer_churn;
mod no_responders;
mod queue_member_backlog;
mod request_intercepted;
mod request_unanswered;

mod missing_reply;
#[cfg(test)]
mod tests;

use super::Rule;

pub const RULES: &[&Rule] = &[
    &no_responders::RULE,
    &request_unanswered::RULE,
    &request_intercepted::RULE,
    &queue_member_backlog::RULE,
    &api_polling::RULE,
    &consumer_churn::RULE,
];
