//! Makes up subjects and filters that fit what was seen.

use std::collections::BTreeMap;

use crate::wire::subject::includes;

/// A subject that `filter` takes, and that a narrower filter is unlikely to.
pub fn example_of(filter: &str) -> String {
    let token = |token| if matches!(token, "*" | ">") { "unseen" } else { token };
    Vec::from_iter(filter.split('.').map(token)).join(".")
}

/// The narrowest filter that takes all of `subjects`.
pub fn covering<'a>(subjects: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let split = subjects.into_iter().map(|subject| Vec::from_iter(subject.split('.')));
    let common = split.reduce(|one, other| {
        let either = |(a, b): (&&'a str, &&'a str)| if a == b { *a } else { "*" };
        let mut common = Vec::from_iter(one.iter().zip(&other).map(either));
        let is_open = one.len() != other.len() || one.last() == Some(&">");
        if let Some(last) = common.last_mut().filter(|_| is_open) {
            *last = ">";
        }
        common
    });
    Some(common?.join("."))
}

/// Filters that take all of `subjects`, and little else unless those are very many.
pub fn filters_for<'a>(subjects: impl ExactSizeIterator<Item = &'a String>) -> Vec<String> {
    const MOST_LITERALS: usize = 256;
    if subjects.len() <= MOST_LITERALS {
        return subjects.cloned().collect();
    }
    let mut families = BTreeMap::<_, Vec<&str>>::new();
    for subject in subjects {
        let shape = (subject.split('.').next(), subject.split('.').count());
        families.entry(shape).or_default().push(subject);
    }
    families.into_values().filter_map(covering).collect()
}

pub fn takes(filters: &[String], subject: &str) -> bool {
    filters.iter().any(|filter| includes(filter.as_bytes(), subject.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_covering_filter_is_as_narrow_as_it_can_be() {
        for (subjects, filter) in [
            (&["a.b", "a.b"][..], "a.b"),
            (&["a.b.c", "a.x.c"], "a.*.c"),
            (&["a.b", "a.b.c"], "a.>"),
            (&["a.b.c", "a.b.c.d", "a.b.e"], "a.b.>"),
        ] {
            assert_eq!(covering(subjects.iter().copied()).as_deref(), Some(filter));
        }
    }

    #[test]
    fn many_subjects_become_wildcards() {
        let subjects = Vec::from_iter((0..1000).map(|id| format!("orders.{id}.paid")));
        assert_eq!(filters_for(subjects.iter()), ["orders.*.paid"]);
        assert_eq!(filters_for(subjects[..2].iter()), subjects[..2]);
    }
}
