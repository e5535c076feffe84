//! Lists decoded operations, with replies tied to their requests and without secrets.

mod decode;
mod line;
mod live;
mod operation;
mod related;
mod selection;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use ahash::RandomState;
use hashlink::{LinkedHashMap, LruCache};
use parking_lot::Mutex;

use self::decode::Conversation;
pub use self::live::LiveTracer;
use self::operation::{Answers, Operation};
pub use self::related::Related;
pub use self::selection::{Moment, Selection};
use crate::analyzer::{AccountNames, ConnectionId, Input, Record, Side, Step};
use crate::capture::{Masker, Privacy};
use crate::memory::{Lease, Memory, limits};
use crate::prose::counted;
use crate::report::{self, Format};
use crate::time::Time;

#[derive(Default)]
pub struct Options {
    pub selection: Selection,
    /// Kept current for whoever selects the diagnoses.
    pub related: Option<Arc<Mutex<Related>>>,
    pub account_names: Arc<AccountNames>,
    pub payloads: bool,
    pub format: Format,
    pub memory: Memory,
}

pub struct Tracer {
    conversations: LinkedHashMap<ConnectionId, Conversation, RandomState>,
    /// Connections that there was no room for.
    refused: u64,
    masker: Masker,
    listing: Listing,
}

impl Tracer {
    pub fn new(options: Options, print: impl FnMut(&str) + Send + 'static) -> io::Result<Self> {
        let listing = Listing {
            lease: options.memory.lease(&limits::TRACE_REQUESTS),
            options,
            requests: LruCache::with_hasher(usize::MAX, RandomState::new()),
            print: Box::new(print),
            listed: 0,
        };
        Ok(Self {
            conversations: LinkedHashMap::default(),
            refused: 0,
            masker: Masker::new(Privacy::default())?,
            listing,
        })
    }

    pub fn feed(&mut self, Record { time, connection, step }: Record<'_>) {
        match step {
            Step::Open(opened) => {
                let Options { payloads, memory, account_names, .. } = &self.listing.options;
                let lease = memory.lease(&limits::TRACE_CONNECTIONS);
                match Conversation::new(opened, *payloads, Arc::clone(account_names), lease) {
                    Some(conversation) => drop(self.conversations.insert(connection, conversation)),
                    None => self.refused += 1,
                }
            }
            Step::Input(input) => {
                if let Some(conversation) = self.conversations.get_mut(&connection) {
                    conversation.feed(time, input, &self.masker, |it| self.listing.offer(it));
                }
            }
            Step::Finish => drop(self.conversations.remove(&connection)),
        }
    }

    /// Records of any connection may have been lost.
    fn lose_track(&mut self, time: Time) {
        for (_, conversation) in &mut self.conversations {
            for from in [Side::Client, Side::Server] {
                let gap = Input::Gap { from, length: None };
                conversation.feed(time, gap, &self.masker, drop);
            }
        }
    }

    /// What the trace lacks for want of memory, besides the gaps that it lists.
    pub fn loss(&self) -> Option<String> {
        (self.refused > 0).then(|| {
            format!(
                "the trace had no room for {}; raise --memory-limit",
                counted(self.refused, "connection")
            )
        })
    }

    /// How many operations were printed.
    pub fn listed(&self) -> u64 {
        self.listing.listed
    }
}

/// Decides what to print. A request and its reply are printed together or not at all.
struct Listing {
    options: Options,
    /// By connection, the side that is to answer, and the address that it will answer to.
    requests: LruCache<(ConnectionId, Side, String), Request, RandomState>,
    lease: Lease,
    print: Box<dyn FnMut(&str) + Send>,
    listed: u64,
}

struct Request {
    operation: Operation,
    is_listed: bool,
    weight: usize,
}

impl Listing {
    fn offer(&mut self, mut operation: Operation) {
        let connection = operation.client.connection;
        let key = operation.sent_to.take().map(|address| (connection, operation.from, address));
        let mut request = key.and_then(|key| self.requests.get_mut(&key));
        if let Some(Request { operation: asked, .. }) = &request {
            operation.answers = Some(Answers::between(asked, operation.time));
            operation.stream = operation.stream.take().or_else(|| asked.stream.clone());
        }
        if let Some(related) = &self.options.related {
            related.lock().note(&operation, self.options.selection.takes_subject_of(&operation));
        }
        let is_listed = self.options.selection.takes(&operation);
        let mut list = |operation: &Operation| {
            self.listed += 1;
            (self.print)(&match self.options.format {
                Format::Human => line::render(operation),
                Format::Json => report::json_line(operation),
            });
        };
        // Only the reply tells that a publish failed, or which stream took it.
        if let Some(request) = request.as_mut().filter(|it| is_listed && !it.is_listed) {
            list(&request.operation);
            request.is_listed = true;
        }
        if is_listed {
            list(&operation);
        }
        if let Some(address) = operation.awaits.take() {
            let weight = operation.weight() + address.len();
            let key = (connection, operation.from.opposite(), address);
            self.remember(key, Request { operation, is_listed, weight });
        }
    }

    /// The oldest requests make room.
    fn remember(&mut self, key: (ConnectionId, Side, String), request: Request) {
        while self.requests.len() >= limits::TRACE_REQUESTS.capacity
            || !self.lease.take(request.weight)
        {
            let Some((_, oldest)) = self.requests.remove_lru() else { return };
            self.lease.give_back(oldest.weight);
        }
        if let Some(replaced) = self.requests.insert(key, request) {
            self.lease.give_back(replaced.weight);
        }
    }
}
