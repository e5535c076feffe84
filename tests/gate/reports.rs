//! `--junit`, and annotations in GitHub Actions.

use super::*;

const HOSTILE: &str = "a\n::error::x ##[error]y <b>&]]>\"\u{0}\u{1b}\u{ffff}%0A,";

/// The report's cases that have this element, once its totals are checked.
fn cases_with(project: &Project, element: &str) -> Vec<String> {
    let text = project.read("junit.xml");
    let document = roxmltree::Document::parse(&text).unwrap();
    let all =
        |name: &str| Vec::from_iter(document.descendants().filter(|it| it.has_tag_name(name)));
    for (total, name) in [("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")] {
        assert_eq!(all("testsuite")[0].attribute(total), Some(&*all(name).len().to_string()));
    }
    all(element).iter().map(|it| it.parent().unwrap().attribute("name").unwrap().into()).collect()
}

#[test]
fn junit_agrees_with_the_exit_code() {
    let (server, project) = (Server::start(), Project::new());
    for (flags, failures, skipped) in [
        ("", 0, 0),
        ("--fail-on error", 1, 0),
        ("--fail-on info", 2, 0),
        ("--baseline known --update-baseline", 0, 1),
        ("--baseline known --fail-on info", 1, 1),
    ] {
        let outcome = project.analyze(FAULTY, &format!("--junit junit.xml {flags}"));
        assert_eq!(outcome.status.success(), failures == 0, "{outcome}");
        assert_eq!(
            ["failure", "skipped"].map(|it| cases_with(&project, it).len()),
            [failures, skipped]
        );
    }
    let absent = format!("run --upstream {} --junit junit.xml -- ./absent", server.url());
    for (mut command, code, case) in [
        (project.run(&server, "--junit junit.xml", "exit 7"), 7, "the command succeeds"),
        (
            project.run(&server, "--junit junit.xml --require-traffic", "true"),
            1,
            "traffic is seen and read",
        ),
        (project.command(&absent), 127, "the command succeeds"),
    ] {
        assert_eq!(Outcome::of(&mut command).status.code(), Some(code));
        assert_eq!(cases_with(&project, "failure"), [case]);
    }
}

#[test]
fn text_from_the_wire_stays_text() {
    let (server, project) = (Server::start(), Project::new());
    let clients = [(HOSTILE, long_window("::stop-commands::<##[group]&"))];
    for format in ["human", "json"] {
        let flags = format!("--fail-on error --junit junit.xml --trace > --format {format}");
        let outcome =
            Outcome::of(project.suite(&server, &flags, &clients).env("GITHUB_ACTIONS", "true"));
        let log = format!("{}{}", outcome.stdout, outcome.stderr);
        let commands = log
            .split(['\n', '\r'])
            .filter(|it| it.trim_start().starts_with("::") || it.contains("##["));
        let [annotation] = Vec::from_iter(commands)[..] else { panic!("{outcome}") };
        assert!(annotation.starts_with("::error title=natsleuth%3A api-error::"), "{annotation}");
        assert!(annotation.contains("%250A") && !annotation.contains("##["), "{annotation}");
        assert!(cases_with(&project, "failure")[0].contains("<b>&]]>"));
        if format == "json" {
            let lines =
                outcome.stdout.lines().map(|line| line.parse::<serde_json::Value>().unwrap());
            let names = Vec::from_iter(
                lines.filter_map(|it| Some(it["facts"]["stream"].as_str()?.to_owned())),
            );
            assert_eq!(names, ["::stop-commands::<##[group]&"]);
        }
    }
}

#[test]
fn annotations_are_for_actions_and_leave_out_what_is_known() {
    let project = Project::new();
    assert!(!project.analyze(FAULTY, "--fail-on error").stderr.contains("::error"));
    project.analyze(FAULTY, "--baseline known --update-baseline").assert_success();
    for (flags, count) in [("", 1), ("--baseline known", 0)] {
        let mut command = project.command(&format!("analyze {flags}"));
        let outcome = Outcome::of(command.arg(fixture(FAULTY)).env("GITHUB_ACTIONS", "true"));
        assert_eq!(
            outcome.assert_success().stderr.matches("\n::error ").count(),
            count,
            "{outcome}"
        );
    }
}
