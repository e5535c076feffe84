//! The copy loop: one task for both directions, neither of which waits for the other.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::task::coop::unconstrained;
use tokio::task::yield_now;
use tokio::time::{Instant, timeout_at};

use super::flow::{Broken, Flow, Peer};
use super::idle::IdleTimer;
use super::protocol::Protocol;
use super::silence::{Greeting, WAITS_FOR_TLS};
use super::tap::Tap;
use super::timed_tap::TimedTap;
use super::tls::Legs;
use crate::analyzer::{Ending, Input, Side};

/// How many reads a busy direction gets before other connections have their turn.
const READS_PER_TURN: usize = 4;
/// How long the bytes that came before a reset may hold it up.
const RESET_GRACE: Duration = Duration::from_secs(2);

/// How many half-close timeouts must pass in a row where ending a connection could cost bytes.
const CAUTIOUS_TIMEOUTS: u32 = 6;

pub struct Relay<T: Tap> {
    client: Peer,
    server: Peer,
    from_client: Flow,
    from_server: Flow,
    tap: TimedTap<T>,
    idle: IdleTimer,
}

enum Turn {
    /// There is more to do at once.
    Spent,
    Ended,
}

impl<T: Tap> Relay<T> {
    pub fn new(
        Legs { client, server }: Legs,
        hide_cluster_urls: bool,
        half_close_timeout: Duration,
        tap: TimedTap<T>,
    ) -> Self {
        Self {
            client: Peer::new(Side::Client, client),
            server: Peer::new(Side::Server, server),
            from_client: Flow::default(),
            from_server: if hide_cluster_urls {
                Flow::hiding_cluster_urls()
            } else {
                Flow::default()
            },
            tap,
            idle: IdleTimer::new(half_close_timeout),
        }
    }

    /// Forwards until the server has first spoken or closed. `None` if the connection ended on the way.
    pub async fn begin(mut self: Box<Self>, greeting: &Greeting<'_>) -> Option<Box<Self>> {
        match self.copy_greeting(greeting).await {
            Ok(Turn::Spent) => return Some(self),
            Ok(Turn::Ended) => {}
            Err(Broken(side)) => self.pass_reset(side).await,
        }
        None
    }

    async fn copy_greeting(&mut self, greeting: &Greeting<'_>) -> Result<Turn, Broken> {
        let has_answered = |it: &Self| it.from_server.sent() > 0 || !it.from_server.is_reading();
        let is_prompted = |it: &Self| it.from_client.sent() > 0;
        let owes = |it: &Self| greeting.protocol == Protocol::Nats || is_prompted(it);
        if !greeting.is_awaited() {
            return Ok(Turn::Spent);
        }
        if let Turn::Ended = self.copy_until(|it| owes(it) || has_answered(it)).await? {
            return Ok(Turn::Ended);
        }
        let answered = self.copy_until(|it| {
            if is_prompted(it) {
                greeting.prompted();
            }
            has_answered(it)
        });
        let turn = greeting.expect(answered).await?;
        let has_left = self.from_server.sent() == 0 && !self.from_server.is_open();
        if has_left && self.from_client.is_open() && greeting.was_waiting_for_tls() {
            self.tap.feed(Input::TlsFailed { with: Side::Server, reason: WAITS_FOR_TLS });
        }
        Ok(turn)
    }

    /// Forwards until both sides have closed, one has reset, or one has closed and the other hangs.
    pub async fn run(mut self: Box<Self>) {
        if let Err(Broken(side)) = self.copy().await {
            Box::pin(self.pass_reset(side)).await;
        }
    }

    async fn copy(&mut self) -> Result<(), Broken> {
        self.copy_until(|_| false).await.map(drop)
    }

    async fn copy_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<Turn, Broken> {
        while !is_done(self) {
            let turn = poll_fn(|cx| match self.poll_turn(cx) {
                Poll::Pending if is_done(self) => Poll::Ready(Ok(Turn::Spent)),
                turn => turn,
            });
            // Turns are counted here because the runtime's own budget makes a write look blocked.
            match unconstrained(turn).await? {
                Turn::Spent => yield_now().await,
                Turn::Ended => return Ok(Turn::Ended),
            }
        }
        Ok(Turn::Spent)
    }

    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<Result<Turn, Broken>> {
        let Self { client, server, from_client, from_server, tap, .. } = self;
        let mut turn = Poll::Ready(Ok(Turn::Spent));
        for _ in 0..READS_PER_TURN {
            let up = from_client.poll_step(cx, client, server, tap)?;
            let down = from_server.poll_step(cx, server, client, tap)?;
            if from_client.has_ended() && from_server.has_ended() {
                return Poll::Ready(Ok(Turn::Ended));
            }
            if up.is_pending() && down.is_pending() {
                turn = Poll::Pending;
                break;
            }
            if (up.is_ready() && from_client.was_slow())
                || (down.is_ready() && from_server.was_slow())
            {
                break;
            }
        }
        tap.poll_timer(cx);
        if turn.is_pending() && (from_client.has_ended() || !from_server.is_reading()) {
            return self.poll_hung(cx);
        }
        turn
    }

    /// Ends a connection that one side has closed and on which nothing moves.
    ///
    /// nats-server never half-closes, so a hung client that it has dropped would otherwise keep its
    /// place under `--max-connections` for good.
    fn poll_hung(&mut self, cx: &mut Context<'_>) -> Poll<Result<Turn, Broken>> {
        let Self { server, from_client, from_server, idle, .. } = self;
        let timeouts = ready!(idle.poll_idle(cx, from_client.sent() + from_server.sent()));
        let is_overdue = timeouts >= CAUTIOUS_TIMEOUTS;
        Poll::Ready(if from_server.has_ended() || (is_overdue && from_server.is_reading()) {
            // All that the closed side sent has been passed on, so the other sees an ordinary close.
            Ok(Turn::Ended)
        } else if is_overdue && server.stream.is_closed_by_peer() {
            // The client will not take the server's last bytes. A reset tells it that some are lost.
            Err(Broken(Side::Server))
        } else {
            Ok(Turn::Spent)
        })
    }

    /// Forwards what a side sent before its socket broke, and then resets the other.
    async fn pass_reset(mut self: Box<Self>, broken: Side) {
        let deadline = Instant::now() + RESET_GRACE;
        self.flow_from(broken.opposite()).abandon();
        // However this ends, the reset follows.
        let _ = timeout_at(deadline, self.copy()).await;
        if self.flow_from(broken).is_open() {
            self.tap.closed(broken, Ending::Reset);
        }
        let survivor = match broken {
            Side::Client => self.server,
            Side::Server => self.client,
        };
        if let Err(error) = survivor.stream.reset(deadline).await {
            tracing::debug!("a reset may have overtaken bytes for the {}: {error}", survivor.side);
        }
    }

    fn flow_from(&mut self, side: Side) -> &mut Flow {
        match side {
            Side::Client => &mut self.from_client,
            Side::Server => &mut self.from_server,
        }
    }
}
