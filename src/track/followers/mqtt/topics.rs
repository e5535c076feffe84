//! Publishes whose topic the server may refuse, which it does by closing the connection.

use std::sync::Arc;
use std::time::Duration;

use crate::track::followers::context::Context;
use crate::track::mqtt::event::{BarredTopic, is_barred, kept};
use crate::wire::Side;
use crate::wire::handshake::Release;
use crate::wire::mqtt::Packet;

/// The server closes as soon as it has read the topic, so a later close has another cause.
const REFUSAL_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Topics {
    /// With its packet id. Of several in a row, the server reads only the first.
    suspect: Option<(BarredTopic, Option<u16>)>,
    takes_dots: bool,
}

impl Topics {
    pub fn read(&mut self, cx: &Context, from: Side, packet: &Packet<'_>) {
        let acked = match (from, packet) {
            (Side::Server, Packet::PubAck { id } | Packet::PubRec { id }) => Some(*id),
            _ => None,
        };
        let survived = self.suspect.take_if(|(topic, id)| {
            cx.now - topic.sent > REFUSAL_TIME || (acked.is_some() && acked == *id)
        });
        self.takes_dots |= survived.is_some_and(|(topic, _)| topic.character == '.');

        let (Side::Client, Packet::Publish(publish)) = (from, packet) else { return };
        let always = publish.topic.iter().find(|byte| is_barred(byte));
        let barred = match &self.suspect {
            Some((topic, _)) if topic.character != '.' => None,
            Some(_) => always,
            None => always.or_else(|| {
                publish.topic.iter().find(|byte| **byte == b'.' && self.may_bar_dots(cx))
            }),
        };
        if let Some(&byte) = barred {
            let (client, topic) = (Arc::clone(&cx.client), kept(publish.topic));
            self.suspect = Some((
                BarredTopic { client, topic, character: byte.into(), sent: cx.now },
                publish.id,
            ));
        }
    }

    /// An MQTT port does not say its version. Earlier dots may have passed unseen.
    fn may_bar_dots(&self, cx: &Context) -> bool {
        let server = &cx.client.server;
        !self.takes_dots
            && cx.covers(..)
            && (server.version.is_none() || server.is_older_than(Release(2, 10)))
    }

    /// The publish that explains a close by the server.
    pub fn refused(&mut self, cx: &Context) -> Option<BarredTopic> {
        let (topic, _) = self.suspect.take()?;
        (cx.now - topic.sent <= REFUSAL_TIME && cx.covers(topic.sent..)).then_some(topic)
    }
}
