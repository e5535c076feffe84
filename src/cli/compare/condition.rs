//! What `--fail-if` takes: `[KIND[:NAME]:]FIGURE>+CHANGE`.

use std::str::FromStr;

use jiff::SignedDuration;

use super::estimate::Statistic;
use crate::wire::subject;

/// Parts of a request that is judged as a whole, and the proxy's own time. They are small, so
/// noise is a large percentage of them.
const ONLY_BY_NAME: [&str; 6] = [
    "request_transit",
    "responder_network",
    "responder_queue",
    "responder_handler",
    "responder_unsplit",
    "proxy_delay",
];

#[derive(Clone, Debug)]
pub struct Condition {
    pub text: String,
    kind: Option<String>,
    name: Option<String>,
    pub statistic: Statistic,
    growth: Growth,
}

#[derive(Clone, Copy, Debug)]
enum Growth {
    Percent(f64),
    Nanos(u128),
}

impl Condition {
    pub fn selects(&self, kind: &str, name: &str) -> bool {
        let is_named = |filter: &String| {
            filter == name || subject::matches(filter.as_bytes(), name.as_bytes())
        };
        self.kind.as_ref().map_or(!ONLY_BY_NAME.contains(&kind), |own| own == kind)
            && self.name.as_ref().is_none_or(is_named)
    }

    pub fn is_exceeded(&self, before_ns: u64, after_ns: u64) -> bool {
        let grown = after_ns.saturating_sub(before_ns);
        match self.growth {
            Growth::Percent(percent) => grown as f64 * 100.0 > before_ns as f64 * percent,
            Growth::Nanos(nanos) => u128::from(grown) > nanos,
        }
    }
}

impl FromStr for Condition {
    type Err = &'static str;

    /// From the right, since a name may hold `>` and `:`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (left, growth) = text.rsplit_once('>').ok_or(
            "expected a figure, > and a change, such as 'p99>+20%'; without the quotes, a shell takes the > for itself",
        )?;
        let (scope, statistic) = left.rsplit_once(':').unwrap_or(("", left));
        let (kind, name) = scope.split_once(':').unwrap_or((scope, ""));
        let statistic = match statistic.trim().to_ascii_lowercase().as_str() {
            "p999" => Some(Statistic::P999),
            label => Statistic::ALL.into_iter().find(|it| it.label() == label),
        };
        let given =
            |part: &str| Some(part.trim().to_owned()).filter(|it| !it.is_empty() && it != "*");
        Ok(Self {
            text: text.to_owned(),
            kind: given(kind),
            name: given(name),
            statistic: statistic.ok_or(
                "the figure is one of mean, p50, p99, p99.9 and max, as in 'p99>+20%' or 'request_to_reply:orders.get:p99>+20%'",
            )?,
            growth: growth.trim().parse()?,
        })
    }
}

impl FromStr for Growth {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected an increase such as +20% or +5ms after the >";
        if let Some(number) = text.strip_suffix('%') {
            let percent =
                number.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
            return percent.map(Self::Percent).ok_or(EXPECTED);
        }
        let time = text.parse::<SignedDuration>().ok().and_then(|it| it.as_nanos().try_into().ok());
        match time.ok_or(EXPECTED)? {
            nanos if text.starts_with('+') => Ok(Self::Nanos(nanos)),
            _ => {
                Err("a time is an increase, not a ceiling; write it with a plus, as in 'p99>+5ms'")
            }
        }
    }
}
