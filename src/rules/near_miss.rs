//! Finds the subject or the name that a client probably meant.

/// How far back the lists of streams and subscribers are searched, since this runs for every 503.
pub const MOST_CANDIDATES: usize = 256;

/// How a subject just misses a filter. The likelier explanations come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Miss {
    Case,
    /// `*` was taken for `>`.
    StarIsOneToken,
    Spelling,
    TooShort,
    TooLong,
}

impl Miss {
    pub fn of(filter: &str, subject: &str) -> Option<Self> {
        let (mut wanted, mut given) = (filter.split('.'), subject.split('.'));
        let (mut miss, mut shared, mut last) = (None, 0, "");
        let length = loop {
            match (wanted.next(), given.next()) {
                (None, None) | (Some(">"), Some(_)) => return miss,
                (None, Some(_)) if last == "*" => break Self::StarIsOneToken,
                (None, Some(_)) => break Self::TooLong,
                (Some(_), None) => break Self::TooShort,
                (Some(want), Some(token)) => {
                    last = want;
                    if want == token {
                        shared += 1;
                    } else if want.eq_ignore_ascii_case(token) {
                        miss = miss.or(Some(Self::Case));
                    } else if miss.is_none() && is_misspelt(want, token) {
                        miss = Some(Self::Spelling);
                    } else if want != "*" {
                        return None;
                    }
                }
            }
        };
        (miss.is_none() && shared > 0).then_some(length)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Case => "subjects are case-sensitive",
            Self::StarIsOneToken => "`*` stands for exactly one token, and `>` for all the rest",
            Self::Spelling => "one token is spelt differently",
            Self::TooShort => "the subject has too few tokens",
            Self::TooLong => "the subject has too many tokens",
        }
    }
}

/// Whether one name is probably meant to be another.
pub fn is_slip_for(wanted: &str, given: &str) -> bool {
    wanted != given && (wanted.eq_ignore_ascii_case(given) || is_misspelt(wanted, given))
}

/// Short words and numbers differ by one character without being mistakes.
fn is_misspelt(wanted: &str, given: &str) -> bool {
    let letters = |word| str::chars(word).filter(|c| !c.is_ascii_digit());
    let longer = wanted.len().max(given.len());
    (4..=64).contains(&longer)
        && wanted.len().abs_diff(given.len()) <= 2
        && !letters(wanted).eq(letters(given))
        && strsim::osa_distance(wanted, given) <= if longer >= 8 { 2 } else { 1 }
}

/// The candidate whose filter the subject misses most narrowly.
pub fn nearest<'a, T>(
    subject: &str,
    candidates: impl Iterator<Item = (&'a str, T)>,
) -> Option<(Miss, &'a str, T)> {
    candidates
        .take(MOST_CANDIDATES)
        .filter_map(|(filter, owner)| Some((Miss::of(filter, subject)?, filter, owner)))
        .min_by_key(|(miss, ..)| *miss)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_one_slip_and_no_more() {
        for (filter, subject, miss) in [
            ("orders.*", "order.new", Some(Miss::Spelling)),
            ("orders.new", "odrers.new", Some(Miss::Spelling)),
            ("orders.>", "Orders.new", Some(Miss::Case)),
            ("orders.*", "orders.eu.new", Some(Miss::StarIsOneToken)),
            ("orders.>", "orders", Some(Miss::TooShort)),
            ("orders", "orders.new", Some(Miss::TooLong)),
            ("orders.*", "orders.new", None),
            ("orders.*", "order.eu.new", None),
            ("orders.new", "orders.paid", None),
            ("shard1.*", "shard2.x", None),
            ("*", "price.quote", None),
            ("a.get", "a.set", None),
        ] {
            assert_eq!(Miss::of(filter, subject), miss, "{filter} and {subject}");
        }
    }
}
