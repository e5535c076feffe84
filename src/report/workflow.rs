//! GitHub Actions' workflow commands: writing annotations, and keeping other text from being one.
//!
//! The runner reads both standard output and standard error. It obeys a line that starts with `::`
//! after any blanks, and `##[` anywhere in a line.

use std::borrow::Cow;

use super::text::escape;

pub fn is_running() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Text that the runner only shows. The escapes are JSON's, so a line of JSON keeps its value.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains("::") && !text.contains("##[") {
        return text.into();
    }
    let lines = text.split_inclusive(['\n', '\r']).map(|line| {
        let line = line.replace("##[", r"##\u005b");
        if line.trim_start().starts_with("::") { line.replacen(':', r"\u003a", 1) } else { line }
    });
    lines.collect()
}

/// `level` is `error`, `warning` or `notice`.
pub fn annotation(level: &str, title: &str, lines: &[String]) -> String {
    let data = |text: &str| inert(&escape(text)).replace('%', "%25");
    let title = data(title).replace(':', "%3A").replace(',', "%2C");
    let message = Vec::from_iter(lines.iter().map(|line| data(line))).join("%0A");
    format!("::{level} title={title}::{message}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_is_left_a_command() {
        assert_eq!(
            inert("[::1]:4222\n \u{a0}::error::a\r::b"),
            "[::1]:4222\n \u{a0}\\u003a:error::a\r\\u003a:b"
        );
        let json = inert(r#""\\###[error]""#);
        assert!(!json.contains("##["));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), r"\###[error]");
    }

    #[test]
    fn an_annotation_is_one_line_whose_title_cannot_end_early() {
        let line = annotation("error", "a,file=b::c", &["100%0A\n::d".into(), "e".into()]);
        assert_eq!(line, "::error title=a%2Cfile=b%3A%3Ac::100%250A\\n::d%0Ae\n");
    }
}
