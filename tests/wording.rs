//! What a person reads, for one recording of each rule family, so that a change shows as a diff.
//!
//! `INSTA_UPDATE=always cargo test --test wording` rewrites tests/snapshots/.

mod support;

use insta::assert_snapshot;
use support::{Outcome, fixture, natsleuth};

fn analyze(recording: &str) -> Outcome {
    let outcome =
        Outcome::of(natsleuth().arg("analyze").arg(fixture(recording)).env("NO_COLOR", "1"));
    outcome.assert_success();
    outcome
}

#[test]
fn diagnoses() {
    for (family, recording) in [
        ("acks", "ack-before-work-push"),
        ("api_error", "three-replicas-on-one-server"),
        ("config", "consumer-start-sequence-changed"),
        ("connection", "denied-publish-looks-like-timeout"),
        ("mqtt", "mqtt-pubrel-stream-limit-wire"),
        ("publish", "batch-same-subject-checked-twice"),
        ("requests", "publish-misses-stream-subjects"),
    ] {
        assert_snapshot!(family, analyze(recording).stdout, recording);
    }
}

#[test]
fn closing_summary() {
    assert_snapshot!(analyze("ack-before-work-push").stderr);
}
