//! The times of one series.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;

use super::figures::{Bucket, Kind, Series};
use crate::wire::subject::Name;

/// Two digits keep a percentile within 1%, and a histogram that reaches an hour under 40 KiB.
const SIGNIFICANT_DIGITS: u8 = 2;
/// The bounds of the buckets in one power of ten, in hundredths. They are evenly spaced on a
/// logarithmic axis, and include the 1, 2.5 and 5 that Prometheus is given.
const STEPS: [u64; 10] = [100, 125, 160, 200, 250, 320, 400, 500, 630, 800];

/// In nanoseconds.
#[derive(Clone)]
pub struct Distribution {
    histogram: Histogram<u64>,
    sum: u64,
    min: u64,
    max: u64,
}

impl Default for Distribution {
    fn default() -> Self {
        let histogram = Histogram::new(SIGNIFICANT_DIGITS).expect("the precision is a constant");
        Self { histogram, sum: 0, min: u64::MAX, max: 0 }
    }
}

impl Distribution {
    #[inline]
    pub fn record(&mut self, nanos: u64) {
        // It grows to fit, up to a century or so: only a damaged capture is refused.
        if self.histogram.record(nanos).is_ok() {
            self.sum = self.sum.saturating_add(nanos);
            self.min = self.min.min(nanos);
            self.max = self.max.max(nanos);
        }
    }

    /// `None` until something is recorded.
    pub fn series(&self, kind: Kind, name: Name) -> Option<Series> {
        let at = |quantile| self.histogram.value_at_quantile(quantile).clamp(self.min, self.max);
        (!self.histogram.is_empty()).then(|| Series {
            kind,
            name,
            sampled: kind.is_sampled(),
            count: self.histogram.len(),
            sum_ns: self.sum,
            min_ns: self.min,
            p50_ns: at(0.5),
            p99_ns: at(0.99),
            p999_ns: at(0.999),
            max_ns: self.max,
            buckets: self.buckets(),
        })
    }

    fn buckets(&self) -> Vec<Bucket> {
        let (mut counts, mut bounds) = (BTreeMap::new(), bounds().peekable());
        for cell in self.histogram.iter_recorded() {
            let nanos = self.histogram.lowest_equivalent(cell.value_iterated_to());
            while let Some(passed) = bounds.next_if(|bound| *bound < nanos) {
                if !counts.is_empty() {
                    counts.entry(passed).or_insert(0);
                }
            }
            let bound = bounds.peek().copied().unwrap_or(u64::MAX);
            *counts.entry(bound).or_insert(0) += cell.count_at_value();
        }
        counts.into_iter().map(|(up_to_ns, count)| Bucket { up_to_ns, count }).collect()
    }
}

/// From 100 ns to 25 years.
fn bounds() -> impl Iterator<Item = u64> {
    (0..16).flat_map(|power| STEPS.map(|step| step * 10u64.pow(power)))
}
