//! How several collectors divide the accounts among them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::key::stable_hash;

/// A proxy names a connection's account within this time or never, so a collector that reads this
/// far ahead knows it at the opening. It is as long as a server waits for a login by default.
pub const NAMING_TIME: Duration = Duration::from_secs(2);
/// Everyone is in it until accounts are configured.
const GLOBAL_ACCOUNT: &str = "$G";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    /// From 1.
    number: u32,
    of: u32,
}

impl Share {
    pub const WHOLE: Self = Self { number: 1, of: 1 };

    /// Connections whose account has no name may all be in one, so they stay together.
    pub(super) fn takes(self, account: Option<&str>) -> bool {
        let named = account.filter(|name| *name != GLOBAL_ACCOUNT);
        named.map_or(0, |name| stable_hash(name.as_bytes()) % self.of) + 1 == self.number
    }

    pub(super) fn lookahead(self) -> Duration {
        if self == Self::WHOLE { Duration::ZERO } else { NAMING_TIME }
    }
}

impl FromStr for Share {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let share = text.split_once('/').and_then(|(number, of)| {
            Some(Self { number: number.parse().ok()?, of: of.parse().ok()? })
        });
        share
            .filter(|share| (1..=share.of).contains(&share.number))
            .ok_or("expected a collector's number and how many there are, from 1/3 to 3/3")
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_account_has_one_collector_and_unnamed_ones_have_the_first() {
        let shares = ["1/3", "2/3", "3/3"].map(|text| text.parse::<Share>().unwrap());
        let takers = |account: Option<&str>| shares.map(|share| u32::from(share.takes(account)));
        assert_eq!([takers(None), takers(Some("$G"))], [[1, 0, 0]; 2]);

        let all = Vec::from_iter((0..300).map(|n| takers(Some(&format!("TENANT{n}")))));
        assert!(all.iter().all(|takers| takers.iter().sum::<u32>() == 1));
        assert!((0..3).all(|share| all.iter().map(|takers| takers[share]).sum::<u32>() > 70));
    }

    #[test]
    fn a_share_lies_within_the_whole() {
        for text in ["0/3", "4/3", "1/0", "2", "a/b", "-1/2", ""] {
            assert!(text.parse::<Share>().is_err(), "{text}");
        }
    }
}
