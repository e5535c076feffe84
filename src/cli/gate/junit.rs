//! `--junit`: a verdict as a test report, with a case for each check and each distinct finding.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::verdict::{Standing, Verdict};
use crate::report::text::escape;
use crate::report::workflow::inert;

const SUITE: &str = "natsleuth";

struct Case {
    class: String,
    name: String,
    standing: Standing,
    /// The first is the message.
    details: Vec<String>,
}

pub fn report(verdict: &Verdict) -> io::Result<String> {
    let checks = verdict.checks.iter().map(|check| Case {
        class: SUITE.into(),
        name: check.name.into(),
        standing: if check.failure.is_some() { Standing::Fails } else { Standing::Passes },
        details: Vec::from_iter(check.failure.clone()),
    });
    let findings = verdict.findings.iter().map(|it| Case {
        class: format!("{SUITE}.{}", it.identity.rule),
        name: it.identity.to_string(),
        standing: it.standing,
        details: it.details(),
    });
    let totals = [
        ("tests", verdict.checks.len() + verdict.findings.len()),
        ("failures", verdict.failures()),
        ("errors", 0),
        ("skipped", verdict.standing(Standing::Known).count()),
    ]
    .map(|(key, count)| (key, count.to_string()));
    let attributes =
        || [("name", SUITE)].into_iter().chain(totals.iter().map(|(key, it)| (*key, it.as_str())));

    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(attributes().take(4)).write_inner_content(
        |xml| {
            let suite = xml.create_element("testsuite").with_attributes(attributes());
            suite
                .write_inner_content(|xml| {
                    checks.chain(findings).try_for_each(|case| case.write(xml))
                })
                .map(drop)
        },
    )?;
    Ok(String::from_utf8(xml.into_inner()).map_err(io::Error::other)? + "\n")
}

impl Case {
    fn write(&self, xml: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let (class, name) = (legal(&self.class), legal(&self.name));
        let case = xml.create_element("testcase").with_attributes([
            ("classname", &*class),
            ("name", &*name),
            ("time", "0"),
        ]);
        let lines = Vec::from_iter(self.details.iter().map(|line| legal(line)));
        let Some(message) = lines.first() else { return case.write_empty().map(drop) };
        case.write_inner_content(|xml| {
            let element = match self.standing {
                Standing::Fails => {
                    xml.create_element("failure").with_attribute(("message", message.as_str()))
                }
                Standing::Known => {
                    xml.create_element("skipped").with_attribute(("message", "in the baseline"))
                }
                Standing::Passes => xml.create_element("system-out"),
            };
            element.write_text_content(BytesText::new(&lines.join("\n"))).map(drop)
        })
        .map(drop)
    }
}

/// XML has no way to write most controls, nor these two, even as references.
fn legal(text: &str) -> String {
    inert(&escape(text)).replace('\u{fffe}', r"\u{fffe}").replace('\u{ffff}', r"\u{ffff}")
}
