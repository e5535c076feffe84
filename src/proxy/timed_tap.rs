//! A connection's tap, with its clock and its one timer.

use std::pin::Pin;
use std::task::Context;

use tokio::time::{Sleep, sleep_until};

use super::clock::Clock;
use super::tap::Tap;
use crate::analyzer::{Ending, Input, Side};
use crate::time::Time;

/// Finishes its tap when dropped, however the connection ended.
pub struct TimedTap<T: Tap> {
    /// Taken only by `drop`.
    tap: Option<T>,
    clock: Clock,
    timer: Pin<Box<Sleep>>,
    /// When the timer will fire, if it is running.
    armed: Option<Time>,
}

impl<T: Tap> TimedTap<T> {
    pub fn new(tap: T, clock: Clock) -> Self {
        let timer = Box::pin(sleep_until(clock.instant(Time::default())));
        Self { tap: Some(tap), clock, timer, armed: None }
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn feed_at(&mut self, time: Time, input: Input<'_>) {
        if let Some(tap) = &mut self.tap {
            tap.feed(time, input);
        }
    }

    pub fn feed(&mut self, input: Input<'_>) {
        self.feed_at(self.now(), input);
    }

    pub fn closed(&mut self, by: Side, how: Ending) {
        self.feed(Input::Closed { by, how });
    }

    /// Reports that what was read at `read_at` has just been written.
    pub fn forwarded(&mut self, read_at: Time) {
        if let Some(tap) = &mut self.tap {
            tap.forwarded(self.clock.now() - read_at);
        }
    }

    /// Ticks the tap if its deadline has passed, and asks to be woken for the next one.
    ///
    /// A deadline that moves later leaves the timer alone, so steady traffic does no timer work.
    pub fn poll_timer(&mut self, cx: &mut Context<'_>) {
        let Some(tap) = &mut self.tap else { return };
        if let Some(deadline) = tap.deadline()
            && self.armed.is_none_or(|armed| deadline < armed)
        {
            self.timer.as_mut().reset(self.clock.instant(deadline));
            self.armed = Some(deadline);
        }
        if self.armed.is_some() && self.timer.as_mut().poll(cx).is_ready() {
            self.armed = None;
            let now = self.clock.now();
            if tap.deadline().is_some_and(|deadline| deadline <= now) {
                tap.feed(now, Input::Tick);
            }
            // Re-arm on the next poll: a tap that is always due must not keep the traffic waiting.
            cx.waker().wake_by_ref();
        }
    }
}

impl<T: Tap> Drop for TimedTap<T> {
    fn drop(&mut self) {
        if let Some(tap) = self.tap.take() {
            tap.finish(self.clock.now());
        }
    }
}
