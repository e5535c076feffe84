//! Follows requests across service imports.
//!
//! The responder is in another account, and gets the request under another subject and with a reply
//! subject of the server's. What stays is the body, and the server names the caller's account.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;

use super::activity::HeldRequest;
use super::request::{Request, body_key};
use crate::time::Time;
use crate::track::base::client::Client;
use crate::wire::jetstream::header;
use crate::wire::nats::Message;
use crate::wire::subject::{Name, name};

const REPLY_PREFIX: &[u8] = b"_R_.";
const MOST_HELD: usize = 1024;
const MOST_ANSWERED: usize = 16;
const LONGEST_NAME: usize = 256;
/// From a request to its delivery.
const TRANSIT: Duration = Duration::from_secs(1);

/// A request as its responder got it.
pub struct ImportedRequest {
    body: u64,
    caller_account: Option<Name>,
    pub subject: Name,
}

#[derive(Default)]
pub struct Imports {
    /// Those that their responders are sitting on, oldest first.
    held: Mutex<VecDeque<(ImportedRequest, HeldRequest)>>,
    answered: Mutex<VecDeque<Handling>>,
    /// When the latest of those was answered, so that most replies need not look.
    latest: AtomicU64,
}

#[derive(Clone, Copy)]
pub struct Handling {
    body: u64,
    pub delivered: Time,
    pub responded: Time,
}

impl ImportedRequest {
    #[inline]
    pub fn of(message: &Message<'_>) -> Option<Box<Self>> {
        message.head.reply?.starts_with(REPLY_PREFIX).then(|| Box::new(Self::read(message)))
    }

    #[cold]
    fn read(message: &Message<'_>) -> Self {
        #[derive(Deserialize)]
        struct RequestInfo {
            acc: Name,
        }
        let info = message
            .headers
            .get(header::REQUEST_INFO)
            .and_then(|json| serde_json::from_slice(json).ok());
        let subject = message.head.subject;
        Self {
            body: body_key(message),
            caller_account: info
                .map(|RequestInfo { acc }| acc)
                .filter(|it| it.len() <= LONGEST_NAME),
            subject: name(subject.get(..LONGEST_NAME).unwrap_or(subject)),
        }
    }
}

impl Imports {
    pub fn hold(&self, request: ImportedRequest, held: HeldRequest) {
        let mut all = self.held.lock();
        if all.len() == MOST_HELD {
            all.pop_front();
        }
        all.push_back((request, held));
    }

    /// Who is sitting on what may be this request: of several, the one that got it first.
    pub fn holder(&self, caller: &Client, request: &Request) -> Option<HeldRequest> {
        let is_it = |imported: &ImportedRequest, held: &HeldRequest| {
            let accounts = imported.caller_account.as_deref().zip(caller.account.as_deref());
            imported.body == request.body
                && accounts.is_none_or(|(named, own)| named == own)
                && held.client.system == caller.system
                && (request.sent..=request.sent + TRANSIT).contains(&held.delivered)
        };
        let all = self.held.lock();
        let fitting = all.iter().filter(|(imported, held)| is_it(imported, held));
        fitting.map(|(_, held)| held).min_by_key(|held| held.delivered).cloned()
    }

    pub fn responded(&self, now: Time, request: &ImportedRequest, delivered: Time) {
        let mut all = self.answered.lock();
        if all.len() == MOST_ANSWERED {
            all.pop_front();
        }
        all.push_back(Handling { body: request.body, delivered, responded: now });
        self.latest.store(now.unix_nanos(), Relaxed);
    }

    /// How a request that has just had its reply was handled, unless several would fit.
    #[inline]
    pub fn handling(&self, request: &Request) -> Option<Handling> {
        (self.latest.load(Relaxed) >= request.sent.unix_nanos())
            .then(|| self.take_handling(request))?
    }

    #[cold]
    fn take_handling(&self, request: &Request) -> Option<Handling> {
        let fits = |it: &Handling| it.body == request.body && it.delivered >= request.sent;
        let mut all = self.answered.lock();
        let first =
            all.iter().position(fits).filter(|&first| all.iter().rposition(fits) == Some(first))?;
        all.remove(first)
    }
}
