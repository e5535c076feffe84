//! "Did you mean": the known names that are near a mistyped one.

const MOST: usize = 3;

/// The nearest names first; none if nothing is close.
fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let typed = typed.to_lowercase().replace(['_', ' '], "-");
    let closeness = |name: &str| {
        let name = name.replace('_', "-");
        let is_part = typed.len() >= 3 && name.contains(&typed);
        strsim::normalized_damerau_levenshtein(&typed, &name).max(if is_part { 0.7 } else { 0.0 })
    };
    let mut near: Vec<_> = names.into_iter().map(|name| (closeness(name), name)).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    near.dedup_by_key(|(_, name)| *name);
    let floor = near.first().map_or(0.0, |(best, _)| best - 0.1).max(0.6);
    near.into_iter().take_while(|(score, _)| *score >= floor).map(|it| it.1).take(MOST).collect()
}

/// The question that ends an error message, if any name is near.
pub fn did_you_mean<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let near = nearest(typed, names);
    (!near.is_empty()).then(|| format!("did you mean `{}`?", near.join("` or `")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typos_and_parts_are_near_and_strangers_are_not() {
        let names = ["redelivery", "batch-rejected", "batch-conflict", "slow-consumer"];
        assert_eq!(nearest("redelivrey", names), ["redelivery"]);
        assert_eq!(nearest("Slow_Consumer", names), ["slow-consumer"]);
        assert_eq!(nearest("batch", names), ["batch-conflict", "batch-rejected"]);
        assert_eq!(did_you_mean("banana", names), None);
    }
}
