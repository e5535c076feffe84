//! The times of one series.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;

use super::figures::{Bucket, Exported, Kind, Series};
use crate::wire::subject::Name;

/// Two digits keep a percentile within 1%, and a histogram that reaches an hour under 40 KiB.
const SIGNIFICANT_DIGITS: u8 = 2;
const FINEST_NANOS: u64 = 32;
/// The bounds of the buckets in one power of ten, in hundredths. They are evenly spaced on a
/// logarithmic axis, and include the 1, 2.5 and 5 that Prometheus is given.
const STEPS: [u64; 10] = [100, 125, 160, 200, 250, 320, 400, 500, 630, 800];

/// In nanoseconds.
#[derive(Clone, Debug)]
pub struct Distribution {
    histogram: Histogram<u64>,
    sum: u64,
    min: u64,
    max: u64,
}

impl Default for Distribution {
    fn default() -> Self {
        let mut histogram =
            Histogram::new_with_bounds(FINEST_NANOS, 2 * FINEST_NANOS, SIGNIFICANT_DIGITS)
                .expect("the bounds are constants");
        histogram.auto(true);
        Self { histogram, sum: 0, min: u64::MAX, max: 0 }
    }
}

impl Distribution {
    #[inline]
    pub fn record(&mut self, took: Duration) {
        let nanos = u64::try_from(took.as_nanos()).unwrap_or(u64::MAX);
        // It grows to fit, up to a century or so: only a damaged capture is refused.
        if self.histogram.record(nanos).is_ok() {
            self.sum = self.sum.saturating_add(nanos);
            self.min = self.min.min(nanos);
            self.max = self.max.max(nanos);
        }
    }

    pub fn add(&mut self, other: &Self) {
        if self.histogram.add(&other.histogram).is_ok() {
            self.sum = self.sum.saturating_add(other.sum);
            self.min = self.min.min(other.min);
            self.max = self.max.max(other.max);
        }
    }

    pub fn count_and_sum(&self) -> (u64, u64) {
        (self.histogram.len(), self.sum)
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.histogram.distinct_values() * size_of::<u64>()
    }

    /// `None` until something is recorded. A quantile of 1 is the exact maximum.
    pub fn quantile(&self, quantile: f64) -> Option<Duration> {
        (!self.histogram.is_empty()).then(|| Duration::from_nanos(self.nanos_at(quantile)))
    }

    fn nanos_at(&self, quantile: f64) -> u64 {
        // No wait at all is common, and should not read as the top of the first cell.
        let nanos =
            Some(self.histogram.value_at_quantile(quantile)).filter(|it| *it >= FINEST_NANOS);
        nanos.unwrap_or(0).clamp(self.min, self.max)
    }

    /// `None` until something is recorded.
    pub fn series(&self, kind: Kind, name: Name) -> Option<Series> {
        (!self.histogram.is_empty()).then(|| Series {
            kind,
            name,
            sampled: kind.is_sampled(),
            count: self.histogram.len(),
            sum_ns: self.sum,
            min_ns: self.min,
            p50_ns: self.nanos_at(0.5),
            p99_ns: self.nanos_at(0.99),
            p999_ns: self.nanos_at(0.999),
            max_ns: self.max,
            buckets: self.buckets(),
            partial: false,
            exported: Exported::Whole,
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
