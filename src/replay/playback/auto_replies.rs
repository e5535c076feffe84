//! What a client does with what the capture never shows it getting: a message that a fix has
//! let through, or a flow control request at another place.

use ahash::AHashSet;

use super::aliases::Aliases;
use super::matcher::{ConsumerKey, consumer_of};
use crate::replay::script::{Lane, Message};
use crate::replay::setup::Plan;

/// The clients that were seen to leave things unanswered, and will again.
pub struct AutoReplies {
    never_acked: AHashSet<ConsumerKey>,
    ignore_flow_control: AHashSet<Lane>,
}

impl AutoReplies {
    pub fn of(plan: &Plan) -> Self {
        let steps = &plan.script.steps;

        // Those that left something unanswered, and those that answered something.
        let (mut consumers, mut lanes) = <([AHashSet<_>; 2], [AHashSet<_>; 2])>::default();
        let unchanged = Aliases::default();
        for (id, step) in steps.iter().enumerate() {
            let Some(message) = step.received().filter(|it| it.reply.is_some()) else { continue };
            let (account, is_answered) =
                (plan.roles[step.lane].account, !plan.script.effects(id).is_empty());
            consumers[usize::from(is_answered)].extend(consumer_of(account, message, &unchanged));
            lanes[usize::from(is_answered)].extend(message.is_control().then_some(step.lane));
        }
        Self {
            never_acked: &consumers[0] - &consumers[1],
            ignore_flow_control: &lanes[0] - &lanes[1],
        }
    }

    pub fn ack(&self, consumer: &ConsumerKey, delivery: &Message) -> Option<Message> {
        let subject = delivery.reply.as_ref().filter(|_| !self.never_acked.contains(consumer))?;
        Some(Message::new(subject, "+ACK"))
    }

    pub fn resume_flow(&self, lane: Lane, request: &Message) -> Option<Message> {
        let answers = request.is_control() && !self.ignore_flow_control.contains(&lane);
        Some(Message::new(request.reply.as_ref().filter(|_| answers)?, ""))
    }
}
