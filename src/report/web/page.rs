//! The page as one document, with a content security policy that admits nothing else.

use std::iter::once;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{SHA256, digest};

const TEMPLATE: &str = include_str!("assets/page.html");
const STYLE: &str = concat!(include_str!("assets/page.css"), include_str!("assets/charts.css"));

/// Each comes after those that it imports. They become one module, so their imports must each
/// take one line, and their top-level names must differ.
const MODULES: &[&str] = &[
    include_str!("assets/format.js"),
    include_str!("assets/dom.js"),
    include_str!("assets/incidents.js"),
    include_str!("assets/filter.js"),
    include_str!("assets/scope.js"),
    include_str!("assets/steady.js"),
    include_str!("assets/copy.js"),
    include_str!("assets/timeline.js"),
    include_str!("assets/figures.js"),
    include_str!("assets/detail.js"),
    include_str!("assets/listing.js"),
    include_str!("assets/diagnoses.js"),
    include_str!("assets/axis.js"),
    include_str!("assets/clients.js"),
    include_str!("assets/consumers.js"),
    include_str!("assets/latency.js"),
    include_str!("assets/drawing.js"),
    include_str!("assets/flows.js"),
    include_str!("assets/frame.js"),
    include_str!("assets/source.js"),
    include_str!("assets/main.js"),
];

static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let lines = MODULES.iter().flat_map(|module| module.lines());
    lines.filter(|line| !line.starts_with("import ")).collect::<Vec<_>>().join("\n")
});

/// The page that fetches its data from where it came from.
pub fn live() -> String {
    around_data(&live_policy()).concat()
}

pub fn live_policy() -> String {
    policy("'self'")
}

/// The page with its data inside, from the pieces of its JSON.
pub fn with_data(json: impl Iterator<Item = String>) -> impl Iterator<Item = String> {
    let [before, after] = around_data(&policy("'none'"));
    // Only a `<` can end or confuse a script element, and JSON has one only within strings.
    once(before).chain(json.map(|piece| piece.replace('<', "\\u003c"))).chain(once(after))
}

fn around_data(policy: &str) -> [String; 2] {
    let (before, after) = TEMPLATE.split_once("{{data}}").unwrap_or((TEMPLATE, ""));
    [
        before.replace("{{policy}}", policy).replace("{{style}}", STYLE),
        after.replace("{{script}}", &SCRIPT),
    ]
}

/// Trusted types make the browser refuse to turn any string into markup.
fn policy(connect: &str) -> String {
    let [script, style] =
        [&SCRIPT, STYLE].map(|text| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes())));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; \
         img-src data:; connect-src {connect}; base-uri 'none'; form-action 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_keeps_its_value_and_cannot_leave_its_element() {
        let name = "</script><!--<script>{{script}}";
        let page = String::from_iter(with_data(once(serde_json::to_string(name).unwrap())));
        let element = page.split_once(r#"id="data">"#).unwrap().1.split_once('<').unwrap().0;
        assert_eq!(serde_json::from_str::<String>(element).unwrap(), name);
    }
}
