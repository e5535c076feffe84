//! The JSON of every recording, so that any change of behaviour shows as a diff.
//!
//! `INSTA_UPDATE=always cargo test --test snapshots` rewrites tests/snapshots/recordings/.

mod support;

use serde_json::Value;
use support::{analyze, name_of, recordings};

#[test]
fn every_recording_gives_the_json_of_its_snapshot() {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("snapshots/recordings");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let _bound = settings.bind_to_scope();
    for recording in recordings() {
        let outcome = analyze(&recording);
        let indented = |line| format!("{:#}\n", serde_json::from_str::<Value>(line).unwrap());
        let json: String = outcome.assert_success().stdout.lines().map(indented).collect();
        insta::assert_snapshot!(name_of(&recording), json);
    }
}
