//! Text for a terminal: styles, and names from the wire made harmless.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

use crate::analyzer::Severity;
use crate::wire::secret::masked;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const LABEL: Style = AnsiColor::Cyan.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();

/// The most characters shown of one name, and of one whole text.
const LONGEST_WORD: usize = 300;
const LONGEST_TEXT: usize = 2000;

pub fn style_of(severity: Severity) -> Style {
    let colour = match severity {
        Severity::Info => AnsiColor::Blue,
        Severity::Warning => AnsiColor::Yellow,
        Severity::Error => AnsiColor::Red,
    };
    colour.on_default().bold()
}

/// Styled text. An [`Outlet`](super::Outlet) removes the style where there is no terminal.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Text that may come from the wire, on one line, of bounded length, and unable to drive a terminal.
pub fn safe(text: &str) -> String {
    let words: Vec<_> = text.split(' ').map(|word| shorten(word, LONGEST_WORD)).collect();
    escape(&shorten(&words.join(" "), LONGEST_TEXT))
}

/// Like [`safe`], at full length.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_treacherous(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Leaves out the middle of a long text, because names tend to differ at their ends.
pub fn shorten(text: &str, longest: usize) -> String {
    let length = text.chars().count();
    if length <= longest {
        return text.to_owned();
    }
    let tail = longest / 3;
    let head = longest.saturating_sub(tail + 1);
    text.chars().take(head).chain(['…']).chain(text.chars().skip(length - tail)).collect()
}

/// JSON escapes only the ASCII controls by itself. This escapes the rest, to the same value.
pub fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if is_treacherous(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Controls, and the invisible characters that break lines or reorder what is shown.
fn is_treacherous(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// Lines whose columns are aligned, two spaces apart. Columns that are empty throughout vanish.
pub fn aligned<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let mut widths = [0; N];
    for row in rows {
        for (widest, cell) in widths.iter_mut().zip(row) {
            *widest = width(cell).max(*widest);
        }
    }
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).filter(|(_, widest)| *widest > 0);
        let padded = cells.map(|(cell, widest)| cell.clone() + &" ".repeat(widest - width(cell)));
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

fn width(styled: &str) -> usize {
    anstream::adapter::strip_str(styled).map(|part| part.chars().count()).sum()
}

/// As [`safe`], for text that may also hold a secret.
pub fn safe_masked(text: &str) -> String {
    safe(&masked(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_reordering_are_shown_not_obeyed() {
        assert_eq!(safe("a\x1b[2J\r\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}é");
    }

    #[test]
    fn a_long_name_is_cut_and_the_sentence_around_it_is_kept() {
        let shown = safe(&format!("no stream takes a.{}.z today", "é".repeat(5000)));
        assert!(shown.starts_with("no stream takes a.é") && shown.ends_with("é.z today"));
        assert_eq!(shown.chars().count(), "no stream takes  today".len() + LONGEST_WORD);
        assert_eq!(safe(&"a ".repeat(5000)).chars().count(), LONGEST_TEXT);
    }

    #[test]
    fn escaped_json_keeps_its_value() {
        let name = "a\u{7f}\u{9b}\u{202e}\n";
        let json = escape_json(&serde_json::to_string(name).unwrap());
        assert!(json.bytes().all(|byte| byte.is_ascii_graphic()));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), name);
    }
}
