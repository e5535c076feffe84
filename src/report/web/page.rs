//! The page as one document, with a content security policy that admits nothing else.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{SHA256, digest};

const TEMPLATE: &str = include_str!("assets/page.html");
const STYLE: &str = concat!(include_str!("assets/page.css"), include_str!("assets/charts.css"));

/// Each comes after those that it imports. They become one module, so their imports must each
/// take one line, and their top-level names must differ.
const MODULES: &[&str] = &[
    include_str!("assets/dom.js"),
    include_str!("assets/format.js"),
    include_str!("assets/incidents.js"),
    include_str!("assets/timeline.js"),
    include_str!("assets/figures.js"),
    include_str!("assets/detail.js"),
    include_str!("assets/diagnoses.js"),
    include_str!("assets/axis.js"),
    include_str!("assets/clients.js"),
    include_str!("assets/consumers.js"),
    include_str!("assets/latency.js"),
    include_str!("assets/drawing.js"),
    include_str!("assets/flows.js"),
    include_str!("assets/source.js"),
    include_str!("assets/main.js"),
];

static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let lines = MODULES.iter().flat_map(|module| module.lines());
    lines.filter(|line| !line.starts_with("import ")).collect::<Vec<_>>().join("\n")
});

/// The page that fetches its data from where it came from.
pub fn live() -> String {
    document(&live_policy(), "")
}

pub fn live_policy() -> String {
    policy("'self'")
}

/// The page with its data inside.
pub fn with_data(json: &str) -> String {
    // Only a `<` can end or confuse a script element, and JSON has one only within strings.
    document(&policy("'none'"), &json.replace('<', "\\u003c"))
}

fn document(policy: &str, data: &str) -> String {
    // The data goes in last, so that nothing in it is taken for a placeholder.
    TEMPLATE
        .replace("{{policy}}", policy)
        .replace("{{style}}", STYLE)
        .replace("{{script}}", &SCRIPT)
        .replace("{{data}}", data)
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
        let page = with_data(&serde_json::to_string(name).unwrap());
        let element = page.split_once(r#"id="data">"#).unwrap().1.split_once('<').unwrap().0;
        assert_eq!(serde_json::from_str::<String>(element).unwrap(), name);
    }
}
