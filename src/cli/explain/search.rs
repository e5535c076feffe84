//! Finds the catalogue's entries for a pasted error, however a library or a log has wrapped it.

use crate::catalog::{self, Entry, JetStreamError};

/// Fewer characters than this could be part of any sentence.
const DISTINCTIVE: usize = 12;
/// A description may be shorter, since it is a whole one: `bad request`.
const SHORTEST_DESCRIPTION: usize = 8;
const MOST: usize = 4;

/// `text` is in lower case.
pub fn entries(text: &str) -> Vec<Entry> {
    let text = &text.split_whitespace().collect::<Vec<_>>().join(" ");
    if let Ok(code) = text.parse() {
        return by_code(code);
    }
    let mut found = best_matches(text);
    if let Some(error) = code_in(text) {
        // The code settles which error it is. A log's own words around it may still say more.
        found.retain(|entry| matches!(entry, Entry::Text(it) if it.code.is_none_or(|code| code == error.code)));
        found.push(described(error, text));
    }
    if found.is_empty() && text.len() >= DISTINCTIVE {
        found.extend(Entry::all().filter(|entry| is_part_of(text, *entry)));
    }
    found.truncate(MOST);
    found
}

fn by_code(code: u32) -> Vec<Entry> {
    let has_code = |entry: &Entry| match entry {
        Entry::JetStream(error, None) => error.code == code,
        Entry::Status(status) => u32::from(status.code) == code,
        _ => false,
    };
    Entry::all().filter(has_code).collect()
}

/// The entries that account for the most of the text.
fn best_matches(text: &str) -> Vec<Entry> {
    let mut scored = Vec::new();
    scored.extend(catalog::TEXTS.iter().find_map(|entry| {
        let longest = entry.contains.iter().filter(|it| text.contains(*it)).map(String::len).max();
        Some((longest?, Entry::Text(entry)))
    }));
    if let Some(error) = catalog::protocol_error(text) {
        let score = quoted(&error.text, text).max(error.contains.len());
        scored.push((score, Entry::Protocol(error)));
    }
    scored.extend(catalog::JETSTREAM_ERRORS.iter().map(|error| {
        let entry = described(error, text);
        let general = quoted(&error.text, text);
        let particular = match entry {
            Entry::JetStream(_, Some(variant)) => variant.contains.len(),
            _ => 0,
        };
        (if general > 0 || particular >= DISTINCTIVE { general + particular } else { 0 }, entry)
    }));
    scored.extend(catalog::STATUSES.iter().map(|status| {
        let is_named = numbers(text).any(|(_, number)| number == u32::from(status.code));
        let is_quoted = !status.contains.is_empty() && text.contains(&status.contains);
        let score = match status.contains.len() {
            length if is_quoted && is_named => length + "409 ".len(),
            length if is_quoted && length >= DISTINCTIVE => length,
            _ => 0,
        };
        (score, Entry::Status(status))
    }));
    let best = scored.iter().map(|(score, _)| *score).max().unwrap_or(0).max(1);
    scored.into_iter().filter(|(score, _)| *score == best).map(|(_, entry)| entry).collect()
}

fn described(error: &'static JetStreamError, text: &str) -> Entry {
    Entry::JetStream(error, error.variants.iter().find(|variant| text.contains(&variant.contains)))
}

/// How many characters of a template such as `wrong last sequence: {seq}` the text quotes, if it
/// quotes all the words around the placeholders.
fn quoted(template: &str, text: &str) -> usize {
    let template = template.to_lowercase();
    let literals = || template.split(['{', '}']).step_by(2);
    let words = |literal| str::trim_matches(literal, |it: char| !it.is_alphanumeric());
    if !literals().all(|literal| text.contains(words(literal))) {
        return 0;
    }
    let length =
        |literal| if text.contains(literal) { str::len(literal) } else { words(literal).len() };
    Some(literals().map(length).sum()).filter(|sum| *sum >= SHORTEST_DESCRIPTION).unwrap_or(0)
}

/// A number that is presented as an error code, and so is not a port or a sequence.
fn code_in(text: &str) -> Option<&'static JetStreamError> {
    numbers(text).find_map(|(before, number)| {
        let error = catalog::jetstream_error(number)?;
        let label = before.trim_end_matches(|it: char| !it.is_alphanumeric());
        let is_labelled = ["code", "err", "error"].iter().any(|word| label.ends_with(word));
        let is_code = is_labelled || before.is_empty() || before.ends_with(['(', '[']);
        (is_code || quoted(&error.text, text) > 0).then_some(error)
    })
}

/// Each number, with the text before it.
fn numbers(text: &str) -> impl Iterator<Item = (&str, u32)> {
    let is_digit = |it: char| it.is_ascii_digit();
    text.match_indices(is_digit).filter_map(move |(start, _)| {
        let (before, rest) = text.split_at(start);
        let number = rest.split(|it| !is_digit(it)).next()?.parse().ok()?;
        (!before.ends_with(is_digit)).then_some((before, number))
    })
}

/// For a paste that is only a piece of the server's words.
fn is_part_of(text: &str, entry: Entry) -> bool {
    let whole = match entry {
        Entry::JetStream(_, Some(variant)) => &variant.contains,
        Entry::JetStream(error, None) => &error.text,
        Entry::Protocol(error) => &error.text,
        Entry::Status(status) => &status.text,
        Entry::Text(entry) => return entry.contains.iter().any(|whole| whole.contains(text)),
    };
    whole.to_lowercase().contains(text)
}
