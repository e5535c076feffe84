//! Times how long a connection has stood still.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Sleep, sleep};

/// Counts the timeouts that pass without a byte moving. It starts when it is first polled.
pub struct IdleTimer {
    timeout: Duration,
    sleep: Option<Pin<Box<Sleep>>>,
    progress: u64,
    timeouts: u32,
}

impl IdleTimer {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, sleep: None, progress: 0, timeouts: 0 }
    }

    /// Ready after each timeout, with how many have passed since `progress` last changed.
    pub fn poll_idle(&mut self, cx: &mut Context<'_>, progress: u64) -> Poll<u32> {
        let timer = self.sleep.get_or_insert_with(|| Box::pin(sleep(self.timeout)));
        if progress != self.progress {
            (self.progress, self.timeouts) = (progress, 0);
            // Putting a deadline off takes no lock, unlike starting a new timer.
            timer.as_mut().reset(sleep(self.timeout).deadline());
        }
        ready!(timer.as_mut().poll(cx));
        timer.set(sleep(self.timeout));
        self.timeouts = self.timeouts.saturating_add(1);
        Poll::Ready(self.timeouts)
    }
}
