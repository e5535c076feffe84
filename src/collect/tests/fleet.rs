//! Proxies, a bus and a collector on a simulated clock.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::analyzer::simulation::{Collected, Diagnoses};
use crate::analyzer::{Analyzer, Input, Record, Replay, Settings, Step};
use crate::capture::{self, RecordBuffer};
use crate::collect::feed::Feed;
use crate::collect::format::{Batch, Block, RoundTrip};
use crate::collect::key::Key;
use crate::collect::merge::Merge;
use crate::collect::progress::Counts;
use crate::collect::report::Encoder;
use crate::collect::share::Share;
use crate::memory::{Memory, limits};
use crate::time::Time;

pub const MAX_DELAY: Duration = Duration::from_secs(5);
const ROUND: Duration = Duration::from_millis(100);
/// Each way between a proxy and the bus.
const LATENCY: Duration = Duration::from_micros(200);

/// Messages, each with the time at which it was stored.
pub type Stream = Vec<(Time, Bytes)>;

pub struct Traffic {
    pub name: String,
    records: RecordBuffer,
    pub span: Range<Time>,
}

#[derive(Clone, Default)]
pub struct Proxy {
    /// How far its clock is ahead, in seconds.
    pub skew: i64,
    /// It cannot reach the bus, and catches up afterwards.
    pub cut_off: Range<Time>,
    /// It drops its blocks.
    pub dropping: Range<Time>,
    pub killed: Option<Time>,
}

impl Traffic {
    /// `None` for a recording that no proxy could have made, since it lacks something.
    pub fn recorded(file: PathBuf) -> Option<Self> {
        let name =
            file.file_name()?.to_str()?.trim_end_matches(".gz").strip_suffix(".pcap")?.to_owned();
        let (mut records, mut is_whole) = (buffer(), true);
        let summary = capture::read(&[file], drop, |record| {
            is_whole &= match record.step {
                Step::Open(opened) => opened.from_start,
                step => !matches!(step, Step::Input(Input::Gap { .. } | Input::WentDark { .. })),
            };
            records.record(record);
        });
        let span = records.records().next()?.time..summary.unwrap().last_packet?;
        (is_whole && records.dropped_bytes == 0).then_some(Self { name, records, span })
    }

    /// The time at which this share of its records has passed.
    pub fn moment(&self, share: f64) -> Time {
        let index = (self.records.items.len() as f64 * share) as usize;
        self.records.records().nth(index).unwrap().time
    }

    /// What one proxy would say of all of it.
    pub fn analysed(&self) -> Diagnoses {
        let said = Arc::new(Collected::default());
        let mut replay = Replay::new(Analyzer::new(Settings::default(), said.clone()));
        self.records.records().for_each(|record| replay.feed(record));
        replay.finish(self.span.end);
        said.take()
    }

    /// The stream that these proxies fill, when the connections take them in turn.
    pub fn reported(&self, proxies: &[Proxy]) -> Stream {
        let mut stream = Stream::new();
        for (index, proxy) in proxies.iter().enumerate() {
            let is_its = |it: &Record<'_>| it.connection as usize % proxies.len() == index;
            proxy.report(index, self.records.records().filter(is_its), &self.span, &mut stream);
        }
        stream.sort_by_key(|(stored, _)| *stored);
        stream
    }
}

impl Proxy {
    fn report<'a>(
        &self,
        index: usize,
        records: impl Iterator<Item = Record<'a>>,
        span: &Range<Time>,
        stream: &mut Stream,
    ) {
        let own = |time: Time| time.shifted(self.skew * 1_000_000_000);
        let (run, instance) = (index as u64, format!("pod-{index}"));
        let mut heading = Batch { run, instance, ..Batch::default() };
        let mut publish = |now: Time, blocks: Vec<Block>| {
            let [sent, acknowledged] = [now, now + 2 * LATENCY].map(|it| own(it).unix_nanos());
            stream.push((now + LATENCY, Batch { sent, blocks, ..heading.clone() }.write()));
            heading.previous = Some(RoundTrip { sent, acknowledged });
        };

        let (mut now, key) = (span.start - ROUND, Key::new(&[7; 16]).unwrap());
        let mut encoder = Encoder::new(own(now), &key, &Memory::default()).unwrap();
        let (mut records, mut buffer, mut backlog) = (records.peekable(), buffer(), Vec::new());
        publish(now, Vec::new());
        while now < span.end && self.killed.is_none_or(|killed| now + ROUND < killed) {
            now = span.end.min(now + ROUND);
            while let Some(record) = records.next_if(|it| it.time <= now) {
                buffer.record(Record { time: own(record.time), ..record });
            }
            encoder.round(&buffer, Some(&key), own(now), now == span.end, |it| backlog.push(it));
            buffer.clear();
            if self.dropping.contains(&now) {
                backlog.clear();
                encoder.repeat_preambles_soon();
            }
            if !backlog.is_empty() && !self.cut_off.contains(&now) {
                if self.cut_off.contains(&(now - ROUND)) {
                    encoder.repeat_preambles_soon();
                }
                publish(now, std::mem::take(&mut backlog));
            }
        }
        publish(now.max(self.cut_off.end), backlog);
    }
}

fn buffer() -> RecordBuffer {
    RecordBuffer::new(Memory::default().lease(&limits::CAPTURE_QUEUE))
}

pub struct Collection {
    pub said: Diagnoses,
    pub counts: Counts,
    pub analyzer: Analyzer,
}

/// Reads a stream to its end, as a collector does that is then stopped.
pub fn collect(stream: &[(Time, Bytes)], share: Share, memory: Memory) -> Collection {
    let said = Arc::new(Collected::default());
    let analyzer = Analyzer::new(Settings::default(), said.clone());
    let mut feed = Feed::new(analyzer.clone(), Box::new(|_| {}));
    let mut merge = Merge::new(share, MAX_DELAY, memory);
    for (stored, message) in stream {
        merge.add(*stored, message, &mut feed);
        let horizon = merge.horizon();
        while merge.release(horizon, &mut feed) {}
    }
    let horizon = merge.last_horizon();
    while merge.release(horizon, &mut feed) {}
    let counts = feed.counts;
    feed.finish();
    Collection { said: said.take(), counts, analyzer }
}
