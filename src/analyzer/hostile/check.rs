//! What must hold for any script.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Analyzer, Diagnosis, Line, Replay, Settings, Sink, json_line, render, script};

#[derive(Default)]
struct Kept(Mutex<Vec<Diagnosis>>);

impl Sink for Kept {
    fn diagnosis(&self, diagnosis: Diagnosis) {
        self.0.lock().unwrap().push(diagnosis);
    }
}

/// Analyses a script, prints what is found in both forms, and returns each `rule/cause`.
pub fn check(script: &[u8]) -> Vec<String> {
    let kept = Arc::new(Kept::default());
    let analyzer = Analyzer::new(Settings::default(), kept.clone());
    let mut replay = Replay::new(analyzer.clone());
    let end = script::play(script, |record| replay.feed(record));
    replay.finish(end + Duration::from_secs(10));
    json_line(&analyzer.stats());

    let diagnoses = std::mem::take(&mut *kept.0.lock().unwrap());
    let checked = diagnoses.into_iter().map(|diagnosis| {
        let id = format!("{}/{}", diagnosis.rule, diagnosis.finding.cause);
        // The analyzer catches its own panics, and reports them so.
        assert_ne!(id, "traffic-unreadable/analysis-failed");
        let line = Line { diagnosis, folded: None };
        for text in [render(&line), json_line(&line)] {
            assert!(!text.contains("\u{1b}[2J"), "the wire can drive a terminal: {text:?}");
        }
        id
    });
    checked.collect()
}
