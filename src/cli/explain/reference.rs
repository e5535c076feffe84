//! docs/rules.md, made from the rules themselves.

use std::{env, fs};

use crate::rules::{self, Rule};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/rules.md");
const UPDATE: &str = "UPDATE_DOCS=1 cargo test --lib rule_reference";

fn reference() -> String {
    let mut rules: Vec<_> = rules::all().collect();
    rules.sort_by_key(|rule| rule.id);
    let mut text = format!(
        "<!-- Generated from src/rules/. To update: {UPDATE} -->\n\n# Rules\n\n\
         A diagnosis names a rule and one of its causes. Both ids are stable, and `--ignore` takes \
         them as `RULE` or `RULE/CAUSE`. `natsleuth explain RULE` prints the same text as this page.\n\n\
         | Rule | Reports |\n|---|---|\n"
    );
    for Rule { id, about, .. } in &rules {
        text += &format!("| [`{id}`](#{id}) | {} |\n", cell(about));
    }
    text + &rules.into_iter().map(section).collect::<String>()
}

fn section(rule: &Rule) -> String {
    let mut text = format!("\n## {}\n\n{}.\n\n{}\n", rule.id, rule.about, rule.page.trim());
    if !rule.causes.is_empty() {
        text += "\n| Cause | What happened | What to do |\n|---|---|---|\n";
    }
    for cause in rule.causes {
        text += &format!("| `{}` | {} | {} |\n", cause.id, cell(cause.means), cell(cause.fix));
    }
    text
}

fn cell(text: &str) -> String {
    text.replace('|', r"\|").replace('\n', " ")
}

#[test]
fn the_rule_reference_is_current() {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PATH, reference()).unwrap();
    }
    let is_current = fs::read_to_string(PATH).is_ok_and(|text| text == reference());
    assert!(is_current, "docs/rules.md is out of date; run {UPDATE}");
}
