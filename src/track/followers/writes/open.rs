//! What is known of a connection's open publishes, beyond what any request keeps.

use std::collections::VecDeque;

use super::atomic::BatchPosition;
use crate::track::requests::open::OpenRequests;
use crate::track::requests::request::Request;
use crate::track::writes::write::WriteHashes;

#[derive(Clone, Copy, Default)]
pub struct OpenPublish {
    pub hashes: WriteHashes,
    pub position: Option<BatchPosition>,
}

/// By the number of their requests, ascending. It holds only publishes with headers.
#[derive(Default)]
pub struct OpenPublishes(VecDeque<(u64, OpenPublish)>);

impl OpenPublishes {
    /// For a request that is about to be opened.
    #[inline]
    pub fn open(&mut self, requests: &OpenRequests, publish: OpenPublish) {
        if self.0.len() == self.0.capacity() {
            self.prune(requests);
        }
        self.0.push_back((requests.next_number(), publish));
    }

    #[inline]
    pub fn close(&mut self, request: &Request) -> OpenPublish {
        let position = match self.0.front() {
            Some((first, _)) if *first == request.number => Some(0),
            _ => self.0.binary_search_by_key(&request.number, |(number, _)| *number).ok(),
        };
        position.and_then(|at| self.0.remove(at)).map(|(_, publish)| publish).unwrap_or_default()
    }

    /// Drops those whose requests were given up, and the memory of a burst that is over.
    pub fn prune(&mut self, requests: &OpenRequests) {
        let oldest = requests.oldest_number();
        while self.0.pop_front_if(|(number, _)| *number < oldest).is_some() {}
        if self.0.is_empty() {
            self.0 = VecDeque::new();
        }
    }
}
