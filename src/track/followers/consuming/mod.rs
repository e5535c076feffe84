//! Follows a client as it consumes from JetStream: deliveries and acks, pulls, heartbeats.

mod confirmation;
mod descriptions;
mod flow_control;
mod heartbeats;
mod imported;
mod known;
mod links;
mod pulls;

use self::confirmation::Confirmation;
use self::descriptions::Deletions;
use self::flow_control::FlowControl;
use self::heartbeats::Heartbeats;
use self::imported::ImportedPulls;
use self::links::Links;
use self::pulls::Pulls;
use super::context::Context;
use super::follower::{Follower, Taken};
use crate::time::{Time, earliest};
use crate::track::requests::request::{Reply, Request};
use crate::wire::Side;
use crate::wire::class::{Delivered, Published};
use crate::wire::nats::{Head, Message, Op, Status};

#[derive(Default)]
pub struct Consuming(Option<Box<Parts>>);

/// Kept out of line until a client first needs them.
#[derive(Default)]
struct Parts {
    links: Links,
    confirmation: Confirmation,
    pulls: Pulls,
    heartbeats: Heartbeats,
    deletions: Deletions,
    flow_control: FlowControl,
    imported: ImportedPulls,
}

impl Consuming {
    #[inline]
    fn parts(&mut self) -> &mut Parts {
        self.0.get_or_insert_default()
    }

    fn status(&mut self, cx: &mut Context, message: &Message<'_>, status: Status<'_>) -> Taken {
        let Parts { confirmation, pulls, heartbeats, deletions, flow_control, imported, .. } =
            self.parts();
        imported.status(message.head.subject);
        if status.code == Status::CONTROL {
            flow_control.asked(cx, message);
        }
        if status.code == Status::NO_RESPONDERS
            && confirmation.bounced(cx, message.head.subject, deletions)
        {
            return Taken::Yes;
        }
        match pulls.status(cx, message, status, deletions) {
            Some(taken) => taken,
            None if status.code == Status::CONTROL && heartbeats.beat(cx, message.head.subject) => {
                Taken::Yes
            }
            None => Taken::No,
        }
    }
}

impl Follower for Consuming {
    #[inline(always)]
    fn published(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Published<'_>,
    ) -> Taken {
        let Head { subject, reply, .. } = message.head;
        match (class, reply) {
            (Published::Ack, _) => {
                let Parts { links, confirmation, flow_control, .. } = self.parts();
                flow_control.acked(cx.now);
                let ack = links.answered(cx, subject, message.body);
                if let Some(inbox) = reply {
                    confirmation.expect(inbox, ack);
                }
                Taken::Yes
            }
            (Published::Pull(api), Some(inbox)) => {
                let Parts { pulls, imported, .. } = self.parts();
                imported.sent(cx, api, inbox, message.body);
                pulls.sent(cx, message, api, inbox)
            }
            (Published::FlowControl, _) => {
                self.parts().flow_control.answered(subject);
                Taken::No
            }
            _ => Taken::No,
        }
    }

    #[inline(always)]
    fn delivered(
        &mut self,
        cx: &mut Context,
        message: &Message<'_>,
        class: &Delivered<'_>,
    ) -> Taken {
        match *class {
            Delivered::Consumer { ack_subject } => {
                let Parts { links, heartbeats, flow_control, imported, .. } = self.parts();
                flow_control.delivered(cx.now, message.head.sid, ack_subject);
                imported.delivered(ack_subject);
                links.delivered(cx, message, ack_subject, |cx, id| heartbeats.watch(cx, id));
                Taken::Yes
            }
            Delivered::Status(status) => self.status(cx, message, status),
            _ => Taken::No,
        }
    }

    #[inline]
    fn requested(&mut self, cx: &mut Context, request: &Request, _message: &Message<'_>) {
        if let Some(call) = request.api.as_deref().filter(|call| Deletions::is_one(call)) {
            self.parts().deletions.note(cx.now, call);
        }
    }

    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        if request.api.is_some()
            && let Some(id) = descriptions::read(cx, request, reply)
        {
            self.parts().heartbeats.watch(cx, &id);
        }
    }

    fn control(&mut self, cx: &mut Context, from: Side, op: &Op<'_>) {
        if let (Side::Server, Op::Err(text)) = (from, op) {
            let parts = self.parts();
            parts.links.read_err(cx, text);
            parts.pulls.distrust_silence();
        }
    }

    fn blocked(&mut self, cx: &mut Context, _reader: Side, is_blocked: bool) {
        if let Some(parts) = &mut self.0 {
            parts.heartbeats.excuse_until(if is_blocked { Time::MAX } else { cx.now });
            parts.pulls.expect_nothing();
            parts.flow_control.excuse();
            parts.imported = ImportedPulls::default();
        }
    }

    fn finished(&mut self, cx: &mut Context) {
        if let Some(parts) = self.0.take() {
            parts.links.finished(cx);
        }
    }

    #[inline]
    fn deadline(&self) -> Option<Time> {
        let parts = self.0.as_ref()?;
        earliest([
            parts.pulls.deadline(),
            parts.heartbeats.deadline(),
            parts.flow_control.deadline(),
            parts.imported.deadline(),
        ])
    }

    fn tick(&mut self, cx: &mut Context) {
        if let Some(parts) = &mut self.0 {
            parts.pulls.tick(cx);
            parts.flow_control.tick(cx);
            parts.imported.tick(cx);
            parts.heartbeats.tick(cx, &parts.deletions);
        }
    }
}
