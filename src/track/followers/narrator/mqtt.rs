//! MQTT messages, for their stories.

use super::awaiting::Awaiting;
use crate::time::Time;
use crate::track::followers::context::Context;
use crate::track::stories::book::Book;
use crate::track::stories::passing::Addressee;
use crate::track::stories::sighting::{Protocol, Sighting};
use crate::wire::Side;
use crate::wire::mqtt::{Packet, Publish, subject_of};

#[derive(Default)]
pub struct MqttMessages {
    /// By packet id, as are those that were delivered.
    published: Awaiting<u16>,
    delivered: Awaiting<u16>,
    /// When it last subscribed.
    subscribed: Time,
}

impl MqttMessages {
    pub fn advance(&mut self, book: &mut Book, cx: &mut Context, from: Side, packet: &Packet<'_>) {
        match (packet, from) {
            (Packet::Publish(publish), _) => self.message(book, cx, from, publish),
            (Packet::PubAck { id } | Packet::PubRec { id }, Side::Server) => {
                let Some(story) = self.published.take(id) else { return };
                book.update(story, |record| {
                    record.confirmed = Some(cx.now);
                    0
                });
            }
            (Packet::PubAck { id } | Packet::PubRec { id }, Side::Client) => {
                let Some(story) = self.delivered.take(id) else { return };
                book.update(story, |record| {
                    let mut receipts = record.receipts.iter_mut();
                    if let Some(own) =
                        receipts.rfind(|it| it.client.connection == cx.client.connection)
                    {
                        own.acked.get_or_insert(cx.now);
                    }
                    0
                });
            }
            (Packet::Subscribe { .. }, _) => self.subscribed = cx.now,
            _ => {}
        }
    }

    fn message(&mut self, book: &mut Book, cx: &mut Context, from: Side, publish: &Publish<'_>) {
        cx.ensure_placed();
        let subject = subject_of(publish.topic);
        let sighting = Sighting {
            protocol: Protocol::Mqtt,
            subject: subject.as_bytes(),
            topic: Some(publish.topic),
            body: publish.payload,
            size: publish.payload_size,
            ..Sighting::default()
        };
        let to = Addressee { since: self.subscribed.max(cx.opened), ..Addressee::default() };
        let (story, awaiting) = match from {
            Side::Client => (book.published(cx.vantage(), &sighting, true), &mut self.published),
            Side::Server => (book.received(cx.vantage(), &sighting, to, true), &mut self.delivered),
        };
        if let Some((id, story)) = publish.id.zip(story) {
            // An id is used again once it has been acked, or given up.
            awaiting.take(&id);
            awaiting.push(id, story);
        }
    }
}
