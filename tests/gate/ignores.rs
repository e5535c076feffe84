//! Globs in ignores, and ignores that match nothing.

use super::*;

#[test]
fn ignores_take_globs_and_unused_ones_are_named() {
    let project = Project::new();
    let outcome =
        project.analyze(FAULTY, "--fail-on error --ignore immutable-*/*,*-stream-field,batch-*");
    assert_ends(&outcome, 0, r#"unused ignore, which matched no finding: rule = "batch-*""#);
    assert_eq!(outcome.stderr.matches("unused ignore").count(), 1, "{outcome}");
    assert_ends(&project.analyze(FAULTY, "--ignore *"), 2, "matches every diagnosis");

    for (recording, entry, code) in [
        (FAULTY, "stream = '?U*'", 0),
        (FAULTY, "stream = 'E'", 1),
        (FAULTY, "stream = '[E]U'", 1),
        (FAULTY, "consumer = '*'", 1),
        ("consumer-old-config-unseen", "consumer = 're*'", 0),
    ] {
        project.write("config", format!("[[ignore]]\n{entry}"));
        let outcome = project.analyze(recording, "--fail-on error --config config");
        assert_ends(&outcome, code, if code == 0 { "ignored" } else { "unused ignore" });
    }
}

#[test]
fn an_ignored_verdict_takes_its_undecided_along() {
    let project = Project::new();
    let told = project.analyze("stan-ack-before-work", "--format json");
    let verdict = told.diagnoses.iter().find(|it| it["replaces"] == "undecided").unwrap();
    let flags = format!("--fail-on warning --ignore redelivery/{}", verdict.cause());
    let outcome = project.analyze("stan-ack-before-work", &flags);
    assert!(!outcome.assert_success().stderr.contains("undecided"), "{outcome}");
}
