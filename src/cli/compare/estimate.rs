//! A figure of one series, and how far from it another run of the same load could land.
//!
//! The number of samples above a true percentile is binomial, whatever their distribution. That
//! gives the ranks between which the percentile lies, and the buckets give the times at those ranks.

use serde::Serialize;

use super::summary::Series;

/// The chance that the truth is beyond one of the bounds, and its normal deviate.
const RISK: f64 = 0.05;
const DEVIATE: f64 = 1.645;
/// From this variance on, the binomial distribution is as good as normal.
const NEARLY_NORMAL: f64 = 100.0;
/// How exactly a summary's percentiles and buckets agree.
const PRECISION: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Statistic {
    Mean,
    P50,
    P99,
    P999,
    Max,
}

impl Statistic {
    pub const ALL: [Self; 5] = [Self::Mean, Self::P50, Self::P99, Self::P999, Self::Max];

    pub fn label(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            Self::P50 => "p50",
            Self::P99 => "p99",
            Self::P999 => "p99.9",
            Self::Max => "max",
        }
    }

    /// The mean and the maximum are asked for as many samples as the median.
    fn quantile(self) -> f64 {
        match self {
            Self::Mean | Self::P50 | Self::Max => 0.5,
            Self::P99 => 0.99,
            Self::P999 => 0.999,
        }
    }

    /// With fewer, all the samples may well be below the true percentile, so nothing bounds it.
    pub fn samples_needed(self) -> u64 {
        RISK.log(self.quantile()).ceil() as u64
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub ns: u64,
    pub low_ns: u64,
    pub high_ns: u64,
}

impl Estimate {
    pub fn of(series: &Series, statistic: Statistic) -> Self {
        let ns = match statistic {
            Statistic::Mean => series.sum_ns.checked_div(series.count).unwrap_or(0),
            Statistic::P50 => series.p50_ns,
            Statistic::P99 => series.p99_ns,
            Statistic::P999 => series.p999_ns,
            Statistic::Max => series.max_ns,
        };
        let [low, high] = match statistic {
            Statistic::Max => [ns; 2],
            Statistic::Mean => {
                let error = (DEVIATE * deviation(series) / (series.count as f64).sqrt()) as u64;
                [ns.saturating_sub(error), ns.saturating_add(error)]
            }
            _ => {
                let curve = curve(series);
                ranks(series.count, statistic.quantile()).map(|rank| time_at(&curve, rank))
            }
        };
        Self { ns, low_ns: low.min(ns), high_ns: high.max(ns) }
    }
}

/// Counted from 1, and no further out than the samples go.
fn ranks(count: u64, quantile: f64) -> [f64; 2] {
    let (count, above) = (count as f64, 1.0 - quantile);
    let variance = count * quantile * above;
    if variance >= NEARLY_NORMAL {
        let spread = DEVIATE * variance.sqrt();
        return [(count * quantile - spread).floor(), (count * quantile + spread).ceil() + 1.0];
    }
    // Steps down from the largest sample, adding up the chance that so few exceed the percentile.
    let (mut exceeding, mut high) = (0.0, count);
    let mut chance = quantile.powf(count);
    let mut sum = chance;
    while sum < 1.0 - RISK && exceeding < count {
        if sum <= RISK {
            high = count - exceeding;
        }
        chance *= (count - exceeding) / (exceeding + 1.0) * above / quantile;
        (sum, exceeding) = (sum + chance, exceeding + 1.0);
    }
    [(count - exceeding).max(1.0), high]
}

/// The ranks whose times are known, with those times, in order.
fn curve(series: &Series) -> Vec<(f64, f64)> {
    let count = series.count as f64;
    let percentiles = [(0.5, series.p50_ns), (0.99, series.p99_ns), (0.999, series.p999_ns)];
    let percentiles = percentiles.map(|(quantile, ns)| ((count * quantile).ceil(), ns));
    let known =
        [(1.0, series.min_ns)].into_iter().chain(percentiles).chain([(count, series.max_ns)]);
    let known = Vec::from_iter(known.map(|(rank, ns)| (rank, ns as f64)));
    // A bucket's bounds lie between the ranks of two samples.
    let mut below = 0.5;
    let bounds = series.buckets.iter().map(|bucket| {
        below += bucket.count as f64;
        (below, bucket.up_to_ns as f64)
    });
    let fits = |(rank, ns): &(f64, f64)| {
        known.iter().all(|(own_rank, own)| match own_rank < rank {
            true => *own <= ns * (1.0 + PRECISION),
            false => *own >= ns * (1.0 - PRECISION),
        })
    };
    let mut points = Vec::from_iter(bounds.filter(fits));
    points.extend(&known);
    points.sort_by(|one, other| one.0.total_cmp(&other.0).then(one.1.total_cmp(&other.1)));
    points
}

fn time_at(curve: &[(f64, f64)], rank: f64) -> u64 {
    let next = curve.partition_point(|(known, _)| *known < rank);
    match (next.checked_sub(1).and_then(|at| curve.get(at)), curve.get(next)) {
        (Some((from, low)), Some((to, high))) => {
            (low + (high - low) * (rank - from) / (to - from)) as u64
        }
        (Some((_, ns)), None) | (None, Some((_, ns))) => *ns as u64,
        (None, None) => 0,
    }
}

/// The standard deviation, with the times spread evenly between the points of the curve.
fn deviation(series: &Series) -> f64 {
    let (count, curve) = (series.count as f64, curve(series));
    let mean = series.sum_ns as f64 / count;
    let squares = curve.windows(2).map(|pair| {
        let [(from, low), (to, high)] =
            [pair[0], pair[1]].map(|(rank, ns)| (rank.min(count), ns - mean));
        (to - from) * (low * low + low * high + high * high) / 3.0
    });
    (squares.sum::<f64>() / (count - 1.0).max(1.0)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_those_of_the_binomial_distribution() {
        assert_eq!(Statistic::ALL.map(Statistic::samples_needed), [5, 5, 299, 2995, 5]);
        assert_eq!(ranks(5, 0.5), [1.0, 5.0]);
        assert_eq!(ranks(100, 0.5), [42.0, 59.0]);
        assert_eq!(ranks(1000, 0.99), [985.0, 996.0]);
        assert_eq!(ranks(10_000, 0.5), [4917.0, 5084.0]);
    }
}
