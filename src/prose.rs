//! Counts and lists, as a sentence has them.

use std::fmt::Display;

use indicatif::HumanCount;

/// `1 message`, `12,000 messages`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// Like [`listed`], with all but the first few counted.
pub fn sampled(
    items: impl IntoIterator<Item = impl Display, IntoIter: ExactSizeIterator>,
) -> String {
    const MOST: usize = 6;
    let items = items.into_iter();
    let more = items.len().checked_sub(MOST + 1).map(|more| format!("{} more", more + 1));
    listed(items.take(MOST).map(|item| item.to_string()).chain(more))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_read_as_prose() {
        assert_eq!(listed(["a"]), "a");
        assert_eq!(listed(["a", "b", "c"]), "a, b and c");
        assert_eq!(sampled(1..9), "1, 2, 3, 4, 5, 6 and 2 more");
    }
}
