//! Points in time as the analyzer sees them: handed in, never read from a clock.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Nanoseconds since the Unix epoch.
///
/// Arithmetic saturates, because captures hold absurd and out-of-order times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

impl Time {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);

    pub const fn from_unix_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    pub const fn unix_nanos(self) -> u64 {
        self.0
    }

    /// Later, or earlier if `nanos` is negative.
    pub const fn shifted(self, nanos: i64) -> Self {
        Self(self.0.saturating_add_signed(nanos))
    }

    /// The UTC time of day, as in `10:00:00.123`.
    pub fn of_day(self) -> impl fmt::Display {
        self.timestamp().strftime("%H:%M:%S%.3f")
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_nanosecond(self.0.into()).unwrap_or(Timestamp::MAX)
    }

    pub fn abs_diff(self, other: Self) -> Duration {
        self.max(other) - self.min(other)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self(self.0.saturating_add(nanos(later)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, earlier: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(earlier)))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// RFC 3339 in UTC, with microseconds.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", self.timestamp())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stamp: Timestamp =
            String::deserialize(deserializer)?.parse().map_err(D::Error::custom)?;
        stamp.as_nanosecond().try_into().map(Self::from_unix_nanos).map_err(D::Error::custom)
    }
}

/// The unit of JetStream's API.
pub fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

/// The earliest of several optional deadlines.
#[inline]
pub fn earliest(deadlines: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
    // It runs after every read, and `flatten().min()` is not unrolled.
    deadlines.into_iter().fold(None, |one, other| match (one, other) {
        (Some(one), Some(other)) => Some(other.min(one)),
        _ => one.or(other),
    })
}

/// Whole milliseconds, as facts named `*_ms` carry them.
pub fn millis(duration: Duration) -> u64 {
    nanos(duration) / 1_000_000
}

/// A duration as a person would say it: `850 µs`, `1.5 s`, `30 min`.
pub fn spoken(duration: Duration) -> String {
    // The unit, its length in seconds, and how many of it are too many.
    const UNITS: [(&str, f64, f64); 5] = [
        ("ns", 1e-9, 999.5),
        ("µs", 1e-6, 999.5),
        ("ms", 1e-3, 999.5),
        ("s", 1.0, 120.0),
        ("min", 60.0, 120.0),
    ];
    let seconds = duration.as_secs_f64();
    let (unit, amount) = UNITS
        .iter()
        .find(|(_, length, limit)| seconds / length < *limit)
        .map_or(("h", seconds / 3600.0), |(unit, length, _)| (*unit, seconds / length));
    let scale = if amount < 10.0 {
        100.0
    } else if amount < 100.0 {
        10.0
    } else {
        1.0
    };
    format!("{} {unit}", (amount * scale).round() / scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_in_utc() {
        let time = Time::from_unix_nanos(1_767_607_200_123_456_789);
        assert_eq!(time.to_string(), "2026-01-05T10:00:00.123456Z");
        assert_eq!(time.of_day().to_string(), "10:00:00.123");
    }

    #[test]
    fn arithmetic_saturates() {
        assert_eq!(Time::default() - Time::MAX, Duration::ZERO);
        assert_eq!(Time::MAX + Duration::MAX, Time::MAX);
    }

    #[test]
    fn durations_keep_three_digits() {
        let said = [15, 850_000, 600_400_000, 1_503_000_000, 30_000_000_000, 1_800_000_000_000]
            .map(|nanos| spoken(Duration::from_nanos(nanos)));
        assert_eq!(said, ["15 ns", "850 µs", "600 ms", "1.5 s", "30 s", "30 min"]);
    }
}
