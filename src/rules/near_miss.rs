//! Finds the subject or the name that a client probably meant.

use crate::wire::subject::{has_wildcard, matches, overlap};

/// How far back the lists of streams and subscribers are searched, since this runs for every 503.
pub const MOST_CANDIDATES: usize = 256;

/// How a subject just misses a filter. The likelier explanations come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Miss {
    /// The subject has a wildcard of its own.
    WildcardPublished,
    Case,
    /// They differ only in what stands between the words, or around them.
    Punctuation,
    /// The filter has a glob's or MQTT's wildcard, which is an ordinary character.
    NoWildcard,
    /// `*` was taken for `>`.
    StarIsOneToken,
    Spelling,
    TooShort,
    TooLong,
    /// One has a first token that the other lacks.
    Prefix,
}

impl Miss {
    /// `None` if the filter takes the subject, or is nothing like it.
    pub fn of(filter: &str, subject: &str) -> Option<Self> {
        let (wanted, given) = (filter.as_bytes(), subject.as_bytes());
        match Self::by_token(filter, subject) {
            _ if matches(wanted, given) => None,
            _ if has_wildcard(given) && overlap(wanted, given) => Some(Self::WildcardPublished),
            Some(Self::Case) => Some(Self::Case),
            _ if is_meant_as_wildcard(filter, subject) => Some(Self::NoWildcard),
            _ if differs_in_punctuation(filter, subject) => Some(Self::Punctuation),
            by_token => {
                by_token.or_else(|| differs_by_prefix(filter, subject).then_some(Self::Prefix))
            }
        }
    }

    fn by_token(filter: &str, subject: &str) -> Option<Self> {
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
            Self::WildcardPublished => "a wildcard in a published subject is an ordinary character",
            Self::Punctuation => "they differ in punctuation, and only `.` separates tokens",
            Self::NoWildcard => "the only wildcards are `*` and `>`, each as a whole token",
            Self::Prefix => "one has a prefix that the other lacks",
            Self::Case => "subjects are case-sensitive",
            Self::StarIsOneToken => "`*` stands for exactly one token, and `>` for all the rest",
            Self::Spelling => "one token is spelt differently",
            Self::TooShort => "the subject has too few tokens",
            Self::TooLong => "the subject has too many tokens",
        }
    }
}

/// As in `orders*`, `orders.new-*`, `orders.**` and `orders.#`.
fn is_meant_as_wildcard(filter: &str, subject: &str) -> bool {
    let mut given = subject.split('.');
    for (position, want) in filter.split('.').enumerate() {
        let Some(token) = given.next() else { return false };
        match want.split_once(['*', '>', '#', '+']) {
            _ if want == token || want == "*" => {}
            Some((start, end)) if want != ">" => {
                let end = end.trim_matches(['*', '>']);
                return token.starts_with(start)
                    && token.ends_with(end)
                    && (position > 0 || want.len() > 2);
            }
            _ => return false,
        }
    }
    false
}

/// As in `orders/new`, `orders_new`, `orders/*` and `'orders.new'`, for `orders.new`.
fn differs_in_punctuation(filter: &str, subject: &str) -> bool {
    let words =
        |text| str::split(text, ['.', '/', ':', '_', '-', '"', '\'']).filter(|it| !it.is_empty());
    let (mut given, mut shared) = (words(subject), 0);
    for want in words(filter) {
        match given.next() {
            Some(word) if want == word => shared += 1,
            Some(_) if want == "*" => {}
            Some(_) if want == ">" || want == "#" => return shared > 0,
            _ => return false,
        }
    }
    shared > 0 && given.next().is_none()
}

/// As in `prod.orders.*` for `orders.new`. A single token is too little to go by.
fn differs_by_prefix(filter: &str, subject: &str) -> bool {
    let fits = |filter: &str, subject: &str| {
        filter.contains('.')
            && !filter.starts_with('*')
            && matches(filter.as_bytes(), subject.as_bytes())
    };
    without_prefix(filter).is_some_and(|rest| fits(rest, subject))
        || without_prefix(subject).is_some_and(|rest| fits(filter, rest))
}

/// A first token such as `$KV` is put there by a library, so nobody forgot it.
fn without_prefix(subject: &str) -> Option<&str> {
    subject.split_once('.').filter(|(first, _)| !first.starts_with('$')).map(|(_, rest)| rest)
}

/// Whether one name is probably meant to be another.
pub fn is_slip_for(wanted: &str, given: &str) -> bool {
    wanted != given && (wanted.eq_ignore_ascii_case(given) || is_misspelt(wanted, given))
}

/// Short words and numbers differ by one character without being mistakes.
fn is_misspelt(wanted: &str, given: &str) -> bool {
    let letters = |word| str::chars(word).filter(|c| !c.is_ascii_digit());
    // The distance is slow to work out. An edit adds at most one character to the set, and removes one.
    let characters = |word| str::chars(word).fold(0_u128, |set, c| set | 1 << (c as u32 % 128));
    let longer = wanted.len().max(given.len());
    (4..=64).contains(&longer)
        && wanted.len().abs_diff(given.len()) <= 2
        && (characters(wanted) ^ characters(given)).count_ones() <= 4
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
            ("orders.new", "orders.*", Some(Miss::WildcardPublished)),
            ("orders/*", "orders.new", Some(Miss::Punctuation)),
            ("order-created", "order.created", Some(Miss::Punctuation)),
            ("'orders.new'", "orders.new", Some(Miss::Punctuation)),
            ("orders*", "orders.new", Some(Miss::NoWildcard)),
            ("orders.#", "orders.eu.new", Some(Miss::NoWildcard)),
            ("orders.*", "prod.orders.new", Some(Miss::Prefix)),
            ("prod.orders.new", "test.orders.new", None),
            ("$KV.stock.>", "stock.check", None),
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
