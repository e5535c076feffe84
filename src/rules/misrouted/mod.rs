//! Core messages that reach nobody, the wrong number of subscribers, or one of them twice.

mod cause;
mod missed;
mod near;
mod sharing;
#[cfg(test)]
mod tests;
mod unheard;
mod wording;

use self::cause::Cause;
use super::context::Context;
use super::{Claim, Rule};
use crate::track::event::Event;
use crate::track::interest::event::InterestEvent;

pub const RULES: &[&Rule] = &[&RULE];

static RULE: Rule = Rule {
    id: "message-misrouted",
    about: "Core messages reach nobody, miss a subscriber, or reach one twice",
    page: "A core message goes to the subscriptions that match at the moment when the server reads it, and to one member of \
each queue group. It is kept for nobody, and no error says that it went nowhere.

The wire shows what happened and not what was meant, and a subscriber that is not behind natsleuth may have got the message. \
So every cause but `discovery-in-queue-group` is a loose end: a notice, said once for each subject pattern or subscription. \
`natsleuth flows` shows the counts behind it. A request that reaches nobody is `no-responders`.",
    causes: Cause::DOCS,
    check,
};

fn check(event: &Event, cx: &mut Context<'_>) -> Claim {
    let Event::Interest(event) = event else { return Claim::Pass };
    let found = match &**event {
        InterestEvent::Unheard { publishes, elsewhere } => {
            [unheard::check(publishes, elsewhere.as_deref(), cx), None]
        }
        InterestEvent::StrayReplySubject { publishes, reply } => {
            [unheard::space_in_subject(publishes, reply), None]
        }
        InterestEvent::Review { subscriber, is_last } => {
            match cx.account.interest.subscribers.get(*subscriber) {
                Some(it) => [missed::review(it, *is_last, cx), sharing::review(it, cx)],
                None => [None, None],
            }
        }
    };
    found.into_iter().flatten().for_each(|finding| wording::say_once(finding, cx));
    Claim::Mine
}
