//! How the proxy tells someone what it forwards.

use std::time::Duration;

use crate::analyzer::{FailedDial, Input, Opened};
use crate::time::Time;

/// Gives each connection its [`Tap`].
pub trait Observer: Send + Sync + 'static {
    type Tap: Tap;

    /// Called once the upstream has answered the dial.
    fn open(&self, now: Time, opened: Opened) -> Self::Tap;

    /// Called before `open`, if another upstream answered.
    fn dial_failed(&self, now: Time, dial: FailedDial);
}

/// Watches one connection from inside its copy loop, so it must neither block nor panic.
///
/// It sees plaintext where the proxy ends TLS, and INFO as the client gets it.
pub trait Tap: Send + 'static {
    fn feed(&mut self, now: Time, input: Input<'_>);

    /// When it wants its next [`Input::Tick`]. Asked after every burst of inputs.
    fn deadline(&self) -> Option<Time>;

    /// The proxy's own delay, from a read to the end of its write, for a sample of the reads.
    fn forwarded(&mut self, _took: Duration) {}

    /// The last call. When the proxy itself ends the connection, no close comes before it.
    fn finish(self, now: Time);
}
