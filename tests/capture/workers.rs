//! The causes of redeliveries in random nats-py applications, whose workers logged the truth.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use tempfile::tempdir;

use crate::packets::{USUAL, load};
use crate::support::{Diagnosis, Outcome, analyze, project_file, project_text};

#[derive(Deserialize)]
struct Truth {
    stream: String,
    redelivered: u64,
    /// Some message was acked after AckWait.
    late: bool,
    causes: Vec<String>,
    also_true: Vec<String>,
}

impl Truth {
    fn all() -> Vec<Self> {
        let text = project_text("proto-fixtures/workers/truth.jsonl");
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn capture(&self) -> PathBuf {
        project_file(&format!("proto-fixtures/workers/{}.pcap.gz", self.stream))
    }

    fn is_cause(&self, said: &Diagnosis) -> bool {
        self.causes.iter().any(|cause| cause == said.cause())
    }

    fn allows(&self, said: &Diagnosis) -> bool {
        self.is_cause(said) || self.also_true.iter().any(|cause| cause == said.cause())
    }
}

#[derive(Debug, Default)]
struct Score {
    /// Runs in which a message came back.
    faulty: usize,
    /// A true cause is named and no other; and of those, above `possible`.
    right: usize,
    right_and_likely: usize,
    /// A false cause is named above `possible`.
    wrong: usize,
}

/// It also asserts that healthy runs are silent.
fn score(view: impl Fn(&Truth) -> Outcome) -> Score {
    let mut score = Score::default();
    let is_sure = |said: &&Diagnosis| said["confidence"] != "possible";
    for truth in Truth::all() {
        let outcome = view(&truth);
        if truth.redelivered == 0 && !truth.late {
            outcome.assert_quiet();
        }
        let mut said = outcome.assert_success().of_rule("redelivery");
        said.retain(|it| it.cause() != "undecided");
        let is_right =
            said.iter().any(|it| truth.is_cause(it)) && said.iter().all(|it| truth.allows(it));
        score.faulty += usize::from(truth.redelivered > 0);
        score.right += usize::from(is_right);
        score.right_and_likely += usize::from(is_right && said.iter().any(is_sure));
        score.wrong +=
            usize::from(said.iter().copied().filter(is_sure).any(|it| !truth.allows(it)));
        if truth.redelivered > 0 && !is_right {
            let said = Vec::from_iter(
                said.iter().map(|it| format!("{} {}", it.cause(), it["confidence"])),
            );
            println!("{}: {said:?} for {:?}", truth.stream, truth.causes);
        }
    }
    println!("{score:?}");
    score
}

#[test]
fn the_true_cause_is_named() {
    let score = score(|truth| analyze(truth.capture()));
    assert!(score.faulty > 100 && score.right * 10 >= score.faulty * 9, "{score:?}");
    assert!(score.right_and_likely * 10 >= score.faulty * 8, "{score:?}");
    assert!(score.wrong * 50 <= score.faulty, "{score:?}");
}

#[test]
fn a_late_start_leads_to_no_confident_wrong_cause() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("view");
    let score = score(|truth| {
        let mut packets = load(&truth.capture());
        let start = packets[0].time + Duration::from_millis(1500);
        packets.retain(|packet| packet.time >= start);
        fs::write(&path, USUAL.encode(&packets)).unwrap();
        analyze(&path)
    });
    assert!(score.wrong * 50 <= score.faulty, "{score:?}");
}
