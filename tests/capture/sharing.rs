//! What connections share in captures that begin late, and in those of many servers.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;

use crate::analyze_all;
use crate::support::{Diagnosis, Outcome, analyze, natsleuth, project_file, recordings};

fn view(name: &str) -> PathBuf {
    project_file(&format!("proto-fixtures/partial-views/{name}.pcap"))
}

fn causes(outcome: &Outcome) -> Vec<String> {
    let found = outcome.assert_success().diagnoses.iter();
    let problems = found.filter(|it| it.severity() != "info");
    problems.map(|it| format!("{}/{}", it.rule(), it.cause())).collect()
}

#[test]
fn each_partial_view_gives_its_causes() {
    let (reused, silent) = ("duplicate-dropped/id-reused", "request-unanswered/responder-silent");
    for (name, expected) in [
        ("faults-midstream-two", &[reused, silent][..]),
        ("made-acked-on-new-connection", &[]),
        ("made-server-side-unreadable", &["traffic-unreadable/malformed"]),
        ("made-old-worker-restarts", &["redelivery/holder-disconnected"]),
        ("made-config-on-other-connection", &["ack-deadline-near/slow-handler"]),
        ("made-two-accounts-same-names", &[]),
    ] {
        assert_eq!(causes(&analyze(view(name))), expected, "{name}");
    }
}

#[test]
fn old_connections_give_the_causes_that_new_ones_do() {
    let [whole, late] =
        ["faults-from-start-1node", "faults-midstream-1node"].map(|it| analyze(view(it)));
    let [mut new, mut old] = [&whole, &late].map(causes);
    new.sort();
    old.sort();
    assert_eq!(old, new);
    let imported = whole
        .of_rule("request-unanswered")
        .into_iter()
        .rev()
        .find(|it| it["facts"]["subject"] == "billing.charge")
        .unwrap();
    imported.assert_facts(json!({"responder": "payments", "responder_subject": "pay.charge"}));
    assert_eq!(imported["client"]["user"], "billing");
}

#[test]
fn what_rests_on_a_presumed_account_is_certain_only_with_one_account() {
    for (flags, confidence) in [(&[][..], "likely"), (&["--one-account"], "certain")] {
        let mut command = natsleuth();
        command.args(["analyze", "--format", "json"]).args(flags).arg(view("faults-midstream-two"));
        let outcome = Outcome::of(&mut command);
        assert_eq!(outcome.expect("duplicate-dropped", "id-reused")["confidence"], confidence);
    }
}

#[test]
fn namesakes_whose_sequences_do_not_fit_are_two_consumers() {
    let outcome = analyze(view("made-two-accounts-same-names"));
    assert_eq!(outcome.stderr.matches("\n  S > c").count(), 2, "{}", outcome.stderr);
}

/// The recordings are of unrelated servers whose streams, consumers and subjects have like names.
#[test]
fn a_capture_of_many_servers_says_what_each_server_s_own_does() {
    let gist = |it: &Diagnosis| {
        format!("{}/{} {}: {}", it.rule(), it.cause(), it["confidence"], it.summary())
    };
    let problems = |outcome: Outcome| {
        let found = outcome.diagnoses.into_iter();
        found.filter(|it| it.severity() != "info")
    };
    for group in recordings().chunks(20) {
        let apart: BTreeSet<_> =
            group.iter().map(analyze).flat_map(problems).map(|it| gist(&it)).collect();
        let together: BTreeSet<_> = problems(analyze_all(group)).map(|it| gist(&it)).collect();
        let differences = Vec::from_iter(together.symmetric_difference(&apart));
        assert!(differences.is_empty(), "{differences:#?}");
    }
}
