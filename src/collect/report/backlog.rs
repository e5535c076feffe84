//! The blocks that the bus has yet to acknowledge. When it is full, the oldest are dropped.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::collect::format::Block;
use crate::memory::{Lease, Memory, limits};

const MAX_WEIGHT: usize = 8 << 20;
/// Collectors wait for a proxy that is behind, so this bounds how long it can delay them.
const MAX_AGE: Duration = Duration::from_secs(60);

pub struct Backlog {
    state: Mutex<State>,
    added: Notify,
}

struct State {
    blocks: VecDeque<Block>,
    weight: usize,
    lease: Lease,
    dropped_bytes: u64,
    was_interrupted: bool,
}

impl Backlog {
    pub fn new(memory: &Memory) -> Self {
        let state = State {
            blocks: VecDeque::new(),
            weight: 0,
            lease: memory.lease(&limits::REPORT_BACKLOG),
            dropped_bytes: 0,
            was_interrupted: false,
        };
        Self { state: Mutex::new(state), added: Notify::new() }
    }

    pub fn add(&self, block: Block) {
        let state = &mut *self.state.lock();
        let oldest = block.until.saturating_sub(MAX_AGE.as_nanos() as u64);
        state.weight += block.weight();
        while state.weight > MAX_WEIGHT
            || !state.lease.resize(state.weight)
            || state.blocks.front().is_some_and(|it| it.until < oldest)
        {
            let Some(dropped) = state.blocks.pop_front() else { break };
            state.weight -= dropped.weight();
            state.dropped_bytes += dropped.size() as u64;
        }
        state.blocks.push_back(block);
        self.added.notify_one();
    }

    /// Waits for blocks, and copies the oldest: as many as weigh `room`, and at least one.
    pub async fn oldest(&self, mut room: usize) -> Vec<Block> {
        while self.state.lock().blocks.is_empty() {
            self.added.notified().await;
        }
        let state = self.state.lock();
        let fitting = state.blocks.iter().enumerate().take_while(|(index, block)| {
            room = room.saturating_sub(block.weight());
            room > 0 || *index == 0
        });
        fitting.map(|(_, block)| block.clone()).collect()
    }

    /// Lets go of the blocks up to this number.
    pub fn release(&self, number: u64) {
        let state = &mut *self.state.lock();
        while let Some(block) = state.blocks.pop_front_if(|it| it.number <= number) {
            state.weight -= block.weight();
        }
    }

    /// A collector may have missed blocks, or given up waiting for them.
    pub fn note_interruption(&self) {
        self.state.lock().was_interrupted = true;
    }

    pub fn take_interruption(&self) -> bool {
        mem::take(&mut self.state.lock().was_interrupted)
    }

    pub fn count_dropped(&self, bytes: u64) {
        self.state.lock().dropped_bytes += bytes;
    }

    pub fn dropped_bytes(&self) -> u64 {
        self.state.lock().dropped_bytes
    }

    pub fn waiting_bytes(&self) -> u64 {
        self.state.lock().blocks.iter().map(|block| block.size() as u64).sum()
    }
}
