//! The analysis of one connection. Whoever reads the connection owns it, so it takes no lock.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::engine::Engine;
use super::input::{Input, Opened};
use super::output::Outbox;
use crate::memory::{Lease, limits};
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::counters::Traffic;
use crate::track::base::coverage::Coverage;
use crate::track::base::roster::ClientMeter;
use crate::track::event::Event;
use crate::track::followers::context::Context;
use crate::track::followers::narrator::Narrator;
use crate::track::latency::figures::Kind;
use crate::track::session::Session;
use crate::wire::greeting::{self, Greetings};
use crate::wire::nats::{Head, Message};
use crate::wire::{Decoder, Frame, Side, Unreadable, Visitor, mqtt, nats};

/// How many events of one input are judged on the connection's own task.
const JUDGED_AT_ONCE: usize = 128;
/// How many operations of one read may pass before others get a turn at the account.
const OPERATIONS_PER_HOLD: u64 = 256;

pub struct AnalysedConnection {
    decoder: Decoder,
    analysis: Analysis,
    meter: ClientMeter,
    is_understood: bool,
    has_messages: bool,
    has_panicked: bool,
}

struct Analysis {
    session: Session,
    engine: Arc<Engine>,
    outbox: Outbox,
    /// In the read at hand.
    operations: u64,
    /// Those of them that are not messages, which are the fewer to count.
    controls: u64,
    /// How many more events of the input at hand may be judged.
    room: usize,
    /// For the large body that each side is in the middle of.
    bodies: [Option<(Lease, usize)>; 2],
    /// For the rest of what the decoder holds.
    frames: Lease,
    /// When each side last sent something that was seen. A gap lies after that.
    last_read: [Time; 2],
    /// Whether the decoder may still be searching each side for the start of an operation.
    is_searching: [bool; 2],
    greetings: Greetings,
    /// Nothing that follows means anything: the two sides speak different protocols, or the client
    /// is natsleuth itself.
    is_ignored: bool,
    has_server_spoken: bool,
}

impl AnalysedConnection {
    pub(super) fn new(
        now: Time,
        opened: Opened,
        instance: Option<Arc<str>>,
        engine: Arc<Engine>,
    ) -> Self {
        let frames = engine.resources.counters.lease(&limits::UNFINISHED_FRAMES);
        engine.resources.latencies.connected(now);
        let mut client = Client::new(opened.id, opened.client, opened.server);
        client.instance = instance;
        if !opened.from_start {
            client.coverage = Arc::new(Coverage::since(now));
        }
        let accounts = Arc::clone(&engine.accounts);
        let listed = accounts.supplied.connections.identify(&mut client, now, opened.from_start);
        client.name_account(&engine.resources.account_names.load());
        let mut session = Session::new(Context::new(
            now,
            client,
            Arc::clone(&engine.resources),
            Arc::clone(&engine.accounts),
        ));
        if let Some(book) = &engine.book {
            session.narrate(Narrator::new(Arc::clone(book)));
        }
        let mut connection = Self {
            decoder: Decoder::new(opened.from_start),
            meter: engine.roster.enter(now, &session.cx.client),
            analysis: Analysis {
                session,
                engine,
                outbox: Outbox::default(),
                operations: 0,
                controls: 0,
                room: 0,
                bodies: [None, None],
                frames,
                last_read: [now; 2],
                is_searching: [!opened.from_start; 2],
                greetings: Greetings::new(opened.from_start),
                is_ignored: false,
                has_server_spoken: false,
            },
            is_understood: false,
            has_messages: false,
            has_panicked: false,
        };
        if !listed.is_empty() {
            connection.guarded(now, |_, analysis| analysis.session.take_over(listed));
        }
        connection
    }

    pub fn feed(&mut self, now: Time, input: Input<'_>) {
        self.guarded(now, |decoder, analysis| analysis.feed(decoder, input));
        if let Input::Bytes { from, bytes } = input {
            let operations = std::mem::take(&mut self.analysis.operations);
            let counters = &self.analysis.engine.resources.counters;
            let traffic = Traffic { bytes: bytes.len() as u64, operations };
            counters.read(from, traffic);
            self.meter.count(now, &self.analysis.session.cx.client, from, traffic);
            if !self.has_messages && operations > std::mem::take(&mut self.analysis.controls) {
                self.has_messages = true;
                self.analysis.engine.has_seen_a_message.store(true, Relaxed);
            }
            if operations > 0 && !std::mem::replace(&mut self.is_understood, true) {
                counters.update(|totals| totals.understood_connections += 1);
                let server = self.analysis.session.cx.client.server_address;
                self.analysis.engine.resources.reachability.recognised(now, server, counters);
            }
        }
    }

    pub fn forwarded(&self, took: Duration) {
        let cx = &self.analysis.session.cx;
        cx.resources.latencies.record(Kind::ProxyDelay, "", cx.now, took);
    }

    pub fn deadline(&self) -> Option<Time> {
        if self.has_panicked { None } else { self.analysis.session.deadline() }
    }

    pub fn finish(mut self, now: Time) {
        self.guarded(now, |_, analysis| analysis.session.finish());
        self.analysis.engine.roster.leave(&self.meter, self.analysis.session.cx.close);
    }

    /// A panic ends the analysis of this connection, and nothing else.
    fn guarded(&mut self, now: Time, work: impl FnOnce(&mut Decoder, &mut Analysis)) {
        if self.has_panicked {
            return;
        }
        let Self { decoder, analysis, .. } = self;

        let outcome = catch_unwind(AssertUnwindSafe(|| {
            analysis.room = JUDGED_AT_ONCE;
            analysis.session.begin(now);
            work(decoder, analysis);
            analysis.judge();
            analysis.engine.release(&mut analysis.session.cx.account, &mut analysis.outbox);
            analysis.engine.book_ticks(&mut analysis.session.cx.left_accounts);
        }));
        if outcome.is_err() {
            self.has_panicked = true;
            analysis.give_up();
        }
    }
}

impl Analysis {
    fn feed(&mut self, decoder: &mut Decoder, input: Input<'_>) {
        match input {
            Input::Bytes { .. } | Input::Blocked { .. } if self.is_ignored => {}
            Input::Bytes { from, bytes } => {
                if from == Side::Server && !self.has_server_spoken {
                    self.server_spoke();
                }
                if self.greetings.awaits(from) && !self.greet(from, bytes) {
                    self.is_ignored = true;
                    return self.session.lose_sight();
                }
                self.session.sent(from);
                decoder.feed(from, bytes, self);
                self.last_read[from as usize] = self.session.cx.now;
                if self.is_searching[from as usize] {
                    self.note_search(decoder, from);
                }
                self.bodies[from as usize].take_if(|_| decoder.unfinished(from).is_none());
                if !self.has_room_for(decoder) {
                    self.shed(decoder, from);
                }
            }
            Input::Gap { from, length } => {
                self.engine.resources.counters.update(|totals| totals.gaps += 1);
                self.session.sent(from);
                self.session.gap(from, self.last_read[from as usize]);
                self.is_searching[from as usize] = true;
                decoder.gap(from, length, self);
            }
            Input::Blocked { reader } => self.session.blocked(reader, true),
            Input::Unblocked { reader } => self.session.blocked(reader, false),
            Input::WentDark { since } => self.session.cx.client.coverage.suspend(since),
            Input::CameBack => self.session.cx.client.coverage.resume(self.session.cx.now),
            Input::Closed { by, how } => {
                self.session.closed(by, how, decoder.unfinished(Side::Client))
            }
            Input::TlsFailed { with, reason } => {
                let cx = &mut self.session.cx;
                cx.raise(Event::TlsFailed {
                    client: Arc::clone(&cx.client),
                    with,
                    reason: reason.to_owned(),
                });
            }
            Input::ProxyHeaderRefused { error } => {
                let cx = &mut self.session.cx;
                cx.raise(Event::ProxyHeaderRefused {
                    client: Arc::clone(&cx.client),
                    error: error.map(Into::into),
                });
            }
            Input::Aside(_) => {}
            Input::Tick => self.session.tick(),
        }
    }

    #[cold]
    fn server_spoke(&mut self) {
        self.has_server_spoken = true;
        let (cx, resources) = (&mut self.session.cx, &self.engine.resources);
        let ended =
            resources.reachability.reached(cx.now, cx.client.server_address, &resources.counters);
        ended.into_iter().for_each(|outage| cx.raise(Event::Reached(outage)));
    }

    /// Takes a side's first read, and says whether the rest is worth analysing.
    #[cold]
    fn greet(&mut self, from: Side, bytes: &[u8]) -> bool {
        let Some(mismatch) = self.greetings.read(from, bytes) else {
            return !greeting::is_own(bytes);
        };
        self.operations += 1;
        let cx = &mut self.session.cx;
        cx.raise(Event::WrongPort { client: Arc::clone(&cx.client), mismatch });
        false
    }

    #[inline]
    fn has_room_for(&mut self, decoder: &Decoder) -> bool {
        let bodies = self.bodies.iter().flatten().map(|(_, size)| size).sum();
        self.frames.resize(decoder.buffered().saturating_sub(bodies))
    }

    /// Lets go of unfinished frames, first that of the side that grew. They then count as not seen.
    #[cold]
    fn shed(&mut self, decoder: &mut Decoder, grown: Side) {
        for from in [grown, grown.opposite()] {
            self.engine.resources.counters.evicted(&limits::UNFINISHED_FRAMES);
            self.bodies[from as usize] = None;
            self.feed(decoder, Input::Gap { from, length: None });
            if self.has_room_for(decoder) {
                break;
            }
        }
    }

    /// What the decoder passes over while it searches is as unread as a gap.
    #[cold]
    fn note_search(&mut self, decoder: &Decoder, from: Side) {
        self.is_searching[from as usize] = !decoder.is_in_step(from);
        if self.is_searching[from as usize] {
            self.session.gap(from, self.session.cx.now);
        }
    }

    #[inline]
    fn judge(&mut self) {
        let cx = &mut self.session.cx;
        if !cx.events.is_empty() {
            self.engine.judge_within(
                &mut self.room,
                cx.now,
                &mut cx.account,
                &mut cx.events,
                &mut self.outbox,
            );
        }
        if self.operations % OPERATIONS_PER_HOLD == OPERATIONS_PER_HOLD - 1 {
            cx.account.make_way();
        }
    }

    fn give_up(&mut self) {
        self.engine.resources.counters.update(|totals| {
            totals.unanalysed_connections += 1;
            totals.panics += 1;
        });
        // The account must learn that acks may now pass unseen. That could panic again, to no further harm.
        let _ = catch_unwind(AssertUnwindSafe(|| self.session.lose_sight()));
        let cx = &mut self.session.cx;
        cx.events = vec![Event::Panicked { client: Some(Arc::clone(&cx.client)) }];
        self.room = 1;
        let _ = catch_unwind(AssertUnwindSafe(|| self.judge()));
        self.session.cx.account.release();
        let _ = catch_unwind(AssertUnwindSafe(|| {
            self.engine.release(&mut self.session.cx.account, &mut self.outbox)
        }));
    }
}

impl Visitor for Analysis {
    fn wants_mqtt_payloads(&self) -> bool {
        self.session.is_narrated()
    }

    fn wants_body(&mut self, from: Side, head: &Head<'_>) -> bool {
        if !self.session.wants_body(from, head) {
            return false;
        }
        let resources = &self.engine.resources;
        let mut lease = resources.counters.lease(&limits::LARGE_BODIES);
        self.bodies[from as usize] = None;
        let fits = lease.take(head.total_size);
        if fits {
            self.bodies[from as usize] = Some((lease, head.total_size));
        } else {
            resources.counters.evicted(&limits::LARGE_BODIES);
        }
        fits
    }

    #[inline]
    fn published(&mut self, _from: Side, message: &Message<'_>, _span: Range<u64>) {
        self.operations += 1;
        self.session.published(message);
        self.judge();
    }

    #[inline]
    fn delivered(&mut self, _from: Side, message: &Message<'_>, _span: Range<u64>) {
        self.operations += 1;
        self.session.delivered(message);
        self.judge();
    }

    fn frame(&mut self, from: Side, frame: Frame<'_>, _span: Range<u64>) {
        match &frame {
            Frame::Nats(nats::Op::Pub(_) | nats::Op::Msg(_))
            | Frame::Mqtt(mqtt::Packet::Publish(_)) => self.operations += 1,
            Frame::Nats(_) | Frame::Mqtt(_) => {
                self.operations += 1;
                self.controls += 1;
            }
            Frame::Unreadable(why) => self.engine.resources.counters.update(|totals| match why {
                Unreadable::Tls => totals.tls_connections += 1,
                Unreadable::Malformed(_) | Unreadable::Arguments(_) | Unreadable::OverLimit(_) => {
                    totals.unanalysed_connections += 1;
                    totals.broken_connections += 1;
                }
                _ => totals.unanalysed_connections += 1,
            }),
            _ => {}
        }
        self.session.frame(from, frame);
        // Rules see the state as this operation left it, however the bytes were split into reads.
        self.judge();
    }
}
