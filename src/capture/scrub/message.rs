//! Decides whose a message's body is, and masks it accordingly.
//!
//! A likeness is enough to mask something, but never to keep it. Under redaction a body stays
//! only if its subject is the protocol's, or if it answers a request of this connection.

use memchr::memmem;

use super::jetstream::{mask_ack, mask_api, mask_publish_ack};
use super::mask::{BLANK, Masker};
use super::payload::{mask_application, mask_headers, mask_report};
use super::requests::{Request, Requests};
use super::stan;
use crate::analyzer::Side;
use crate::capture::event::{Asset, Role};
use crate::wire::class::{Class, Delivered, Published, Reply, System};
use crate::wire::greeting::concerns_key;
use crate::wire::jetstream::api::{ApiSubject, Operation};
use crate::wire::jetstream::reply::PubAck;
use crate::wire::nats::{Head, Headers, Message};
use crate::wire::stan::Sent;
use crate::wire::subject::name;

/// Masks the messages of one connection.
#[derive(Default)]
pub struct Messages {
    requests: Requests,
}

impl Messages {
    /// Whether a later file may have to repeat the message.
    pub fn is_needed_whole(&self, from: Side, head: &Head<'_>) -> bool {
        match from {
            Side::Client => {
                ApiSubject::parse(head.subject).and_then(|api| question(&api, head)).is_some()
            }
            Side::Server => self.requests.peek(head.subject).is_some_and(|it| it.is_question),
        }
    }

    pub fn weight(&self) -> usize {
        self.requests.weight()
    }

    pub fn shed(&mut self) {
        self.requests.forget_open();
    }

    /// `payload` is the header block and the body.
    pub fn mask(
        &mut self,
        class: &Class<'_>,
        head: &Head<'_>,
        payload: &mut [u8],
        masker: &Masker,
    ) -> Role {
        let (headers, body) = payload.split_at_mut(head.header_size.min(payload.len()));
        mask_headers(headers, masker);
        if let Some(system) = self.system(class, head) {
            match system {
                System::Credentials => body.fill(BLANK),
                System::Report => mask_report(body, masker),
            }
            return Role::Traffic;
        }
        match class {
            Class::Published(published) => self.published(published, head, body, masker),
            Class::Delivered(delivered) => self.delivered(delivered, head, body, masker),
        }
    }

    /// Whether it is on a system subject, or answers a message that was. Either side may ask.
    fn system(&mut self, class: &Class<'_>, head: &Head<'_>) -> Option<System> {
        let own = || concerns_key(head.subject).then_some(System::Credentials);
        let Some(system) = System::of(head.subject).or_else(own) else {
            return self.requests.system_reply(head.subject);
        };
        let is_stored = matches!(class, Class::Delivered(Delivered::Consumer { .. }));
        if let Some(inbox) = head.reply.filter(|_| !is_stored) {
            self.requests.open_system(inbox, system);
        }
        Some(system)
    }

    fn published(
        &mut self,
        class: &Published<'_>,
        head: &Head<'_>,
        body: &mut [u8],
        masker: &Masker,
    ) -> Role {
        let redact = masker.privacy.redact_payloads;
        let about = match class {
            Published::Api(api) => question(api, head),
            Published::Stan(Sent::Request(request)) => stan::settings(*request, head.subject, body),
            _ => None,
        };
        match class {
            Published::Ack => mask_ack(body, masker),
            Published::Api(api) | Published::Pull(api)
                if !redact || self.requests.is_jetstream(api) =>
            {
                mask_api(body, masker);
            }
            Published::Stan(sent) => stan::mask_sent(*sent, body, masker),
            _ => mask_application(body, masker),
        }
        let Some(inbox) = head.reply else { return Role::Traffic };
        match class {
            Published::Pull(api) => self.requests.pulled(api),
            Published::Api(api) => self.requests.open(inbox, Some(*api), about.is_some()),
            Published::Core | Published::Bucket { .. } if redact => {
                self.requests.open(inbox, None, false)
            }
            _ if about.is_some() => self.requests.open(inbox, None, true),
            _ => {}
        }
        about.map_or(Role::Traffic, |about| Role::Question { inbox: inbox.into(), about })
    }

    fn delivered(
        &mut self,
        class: &Delivered<'_>,
        head: &Head<'_>,
        body: &mut [u8],
        masker: &Masker,
    ) -> Role {
        if let Delivered::Consumer { ack_subject } = class {
            self.requests.delivered(ack_subject);
            mask_application(body, masker);
            return Role::Traffic;
        }
        let request = self.requests.close(head.subject);
        match (class, request) {
            (Delivered::Stan(received), _) => stan::mask_received(*received, body, masker),
            (Delivered::FastIngest(_), _) => mask_publish_ack(body, masker),
            (_, Some(request)) => self.reply(request, head, body, masker),
            (_, None) => mask_application(body, masker),
        }
        match request.is_some_and(|it| it.is_question)
            && memmem::find(body, br#""error":"#).is_none()
        {
            true => Role::Answer { inbox: head.subject.into() },
            false => Role::Traffic,
        }
    }

    fn reply(&mut self, request: Request, head: &Head<'_>, body: &mut [u8], masker: &Masker) {
        /// JetStream numbers its errors from here.
        const FIRST_ERROR: u32 = 10_000;
        let is_streams =
            |ack: &PubAck| ack.error.as_ref().is_none_or(|it| it.err_code >= FIRST_ERROR);
        let message = Message { head: *head, headers: Headers::default(), body };
        match Reply::of(&message, request.operation()) {
            Reply::Api(_) if request.operation().is_some() => {
                self.requests.confirm(request);
                mask_api(body, masker);
            }
            Reply::PubAck(ack) if is_streams(&ack) => mask_publish_ack(body, masker),
            _ => mask_application(body, masker),
        }
    }
}

/// The asset whose configuration the reply to this call will give.
fn question(api: &ApiSubject<'_>, head: &Head<'_>) -> Option<Asset> {
    use Operation::*;
    let (inbox, text) = (head.reply?, |bytes| name(bytes).into_string());
    let consumer = match api.operation {
        StreamCreate | StreamUpdate | StreamInfo | StreamDelete => None,
        // Only the reply names a consumer that the server named.
        ConsumerCreate | ConsumerInfo | ConsumerDelete => Some(api.consumer.unwrap_or(inbox)),
        _ => return None,
    };
    Some(Asset { stream: text(api.stream?), consumer: consumer.map(text) })
}
