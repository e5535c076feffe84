//! The requests that a client was given and has yet to answer.

use std::collections::VecDeque;

use ahash::RandomState;
use hashlink::LinkedHashMap;

use super::imports::ImportedRequest;
use crate::time::Time;

pub struct DeliveredRequest {
    pub at: Time,
    pub imported: Option<Box<ImportedRequest>>,
}

/// By the fingerprint of the reply subject, oldest first. A service mostly answers in order, so
/// they wait in a line, which moves to a map only when one is answered out of turn.
#[derive(Default)]
pub struct DeliveredRequests {
    /// All are older than those in line.
    indexed: LinkedHashMap<u64, DeliveredRequest, RandomState>,
    in_line: VecDeque<(u64, DeliveredRequest)>,
}

impl DeliveredRequests {
    #[inline]
    pub fn len(&self) -> usize {
        self.indexed.len() + self.in_line.len()
    }

    #[inline]
    pub fn push(&mut self, reply: u64, request: DeliveredRequest) {
        // Two subscriptions of one client are given the same request, which takes one reply.
        if self.in_line.back().is_none_or(|(last, _)| *last != reply) {
            self.in_line.push_back((reply, request));
        }
    }

    #[inline]
    pub fn remove(&mut self, reply: u64) -> Option<DeliveredRequest> {
        match self.in_line.pop_front_if(|(first, _)| *first == reply) {
            Some((_, first)) => Some(first),
            None => self.remove_out_of_turn(reply),
        }
    }

    fn remove_out_of_turn(&mut self, reply: u64) -> Option<DeliveredRequest> {
        self.indexed.extend(self.in_line.drain(..));
        self.indexed.remove(&reply)
    }

    pub fn oldest(&self) -> Option<Time> {
        let oldest = self.indexed.values().chain(self.in_line.iter().map(|(_, it)| it)).next();
        oldest.map(|request| request.at)
    }

    pub fn pop_oldest(&mut self) -> Option<(u64, DeliveredRequest)> {
        self.indexed.pop_front().or_else(|| self.in_line.pop_front())
    }
}
