//! Parsers for the values of flags.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use jiff::SignedDuration;

/// Less than this would not hold a handshake and some traffic.
const SMALLEST_SIZE: usize = 16 << 10;

/// `host:port`, where a name stands for its IPv4 address if it has one.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text.to_socket_addrs().ok();
    addresses
        .and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6))
        .ok_or_else(|| "expected an address and a port, such as 127.0.0.1:14222".to_owned())
}

/// `500ms`, `30s`, `2m`, or a number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| text.parse::<SignedDuration>().ok()?.try_into().ok())
        .ok_or_else(|| "expected a time such as 500ms, 30s or 2m".to_owned())
}

/// One or more.
pub fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

/// Bytes, or a number with a unit. All units are powers of 1024.
pub fn size(text: &str) -> Result<usize, &'static str> {
    const EXPECTED: &str = "expected a size such as 500KB, 100MB or 2GB";
    let digits = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    let unit: usize = match text[digits.len()..].trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kb" | "ki" | "kib" => 1 << 10,
        "m" | "mb" | "mi" | "mib" => 1 << 20,
        "g" | "gb" | "gi" | "gib" => 1 << 30,
        _ => return Err(EXPECTED),
    };
    let size = digits.parse().ok().and_then(|number| unit.checked_mul(number)).ok_or(EXPECTED)?;
    if size < SMALLEST_SIZE { Err("must be at least 16KB") } else { Ok(size) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations() {
        let millis = ["500ms", "30s", "2m", "1.5", "0s"].map(|t| duration(t).unwrap().as_millis());
        assert_eq!(millis, [500, 30_000, 120_000, 1_500, 0]);
        assert!(["-1s", "-1", "soon", ""].iter().all(|text| duration(text).is_err()));
    }

    #[test]
    fn sizes_take_units_and_have_a_floor() {
        assert_eq!(["65536", "64KB", "64 KiB", "64k"].map(size), [Ok(65536); 4]);
        assert_eq!(size("2GB"), Ok(2 << 30));
        for bad in ["", "MB", "100", "1.5GB", "-1MB", "10 furlongs", "99999999999999999GB"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }
}
