//! Writes the tables of docs/limits.md.

use std::fmt::Write;
use std::time::Duration;

use super::limits::DOCS;

const BEGIN: &str = "<!-- Written from src/memory/limits.rs by `UPDATE_DOCS=1 cargo test --lib limit_reference` -->\n";
const END: &str = "<!-- End of the written part -->";

fn kept(lifetime: Duration) -> String {
    match lifetime.as_secs() {
        u64::MAX => String::new(),
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min", seconds / 60),
        seconds @ ..=86_400 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

fn tables() -> String {
    let mut text = String::new();
    for (scope, limits) in DOCS {
        let heading = match *scope {
            "Process" => "the process".to_owned(),
            "Collecting" => "reporting and collecting".to_owned(),
            "Reading" => "reading packet files".to_owned(),
            scope => format!("each {}", scope.to_lowercase()),
        };
        writeln!(text, "\n### For {heading}\n").unwrap();
        text += "| Name | Entries | Kept | Shares | What is lost |\n|---|---|---|---|---|\n";
        for (limit, lost) in *limits {
            let entries = match limit.capacity {
                usize::MAX => String::new(),
                capacity => indicatif::HumanCount(capacity as u64).to_string(),
            };
            let (name, kept, shares) = (limit.name, kept(limit.lifetime), limit.shares);
            writeln!(text, "| `{name}` | {entries} | {kept} | {shares} |{lost} |").unwrap();
        }
    }
    text
}

#[test]
fn limit_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/limits.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (before, rest) = page.split_once(BEGIN).unwrap();
    let (_, after) = rest.split_once(END).unwrap();
    let current = format!("{before}{BEGIN}{}\n{END}{after}", tables());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, current).unwrap();
    }
    assert!(page == current, "run `UPDATE_DOCS=1 cargo test --lib limit_reference`");
}
