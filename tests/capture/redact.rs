//! `natsleuth redact`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::tempdir;

use crate::support::{Outcome, analyze, fixture, natsleuth};
use crate::{assert_wireshark_is_content, gist, gist_without, holds, recordings};

fn redact(input: &Path, output: &Path, flags: &[&str]) -> Outcome {
    Outcome::of(natsleuth().arg("redact").args([input, output]).args(flags))
}

#[test]
fn every_recording_keeps_its_diagnoses_with_or_without_payloads() {
    let directory = tempdir().unwrap();
    let (copy, all) = (directory.path().join("copy"), directory.path().join("all"));
    let (mut sections, mut failures) = (Vec::new(), Vec::new());
    for recording in recordings() {
        // Bytes that cannot be parsed cannot be masked, so the copy leaves them out.
        let expected = gist_without(&analyze(&recording), &["traffic-unreadable", "wrong-port"]);
        for flags in [&["--overwrite"][..], &["--overwrite", "--redact-payloads"]] {
            redact(&recording, &copy, flags).assert_success();
            let got = gist(&analyze(&copy));
            if got != expected {
                failures.push(format!(
                    "{} {flags:?}\n{got:#?}\nand not\n{expected:#?}",
                    recording.display()
                ));
            }
        }
        sections.extend(fs::read(&copy).unwrap());
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    // pcapng files can be joined end to end, which saves starting tshark for each.
    fs::write(&all, sections).unwrap();
    assert_wireshark_is_content(&all);
}

#[test]
fn the_copy_is_private_and_replaces_nothing_unasked() {
    let directory = tempdir().unwrap();
    let (recording, copy) = (fixture("login-wrong-then-missing"), directory.path().join("copy"));
    redact(&recording, &copy, &[]).assert_success();
    assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let before = fs::read(&copy).unwrap();
    for (input, flags, complaint) in [
        (&recording, &[][..], "--overwrite"),
        (&copy, &["--overwrite"], "is also the input"),
        (&recording.with_extension("json"), &["--overwrite"], "is not a pcap"),
    ] {
        let outcome = redact(input, &copy, flags);
        assert!(
            outcome.status.code() == Some(2) && outcome.stderr.contains(complaint),
            "{outcome:?}"
        );
        assert_eq!(fs::read(&copy).unwrap(), before);
    }
}

#[test]
fn stan_keeps_its_framing_and_loses_its_data() {
    let directory = tempdir().unwrap();
    let (recording, copy) = (fixture("stan-ack-before-work"), directory.path().join("copy"));
    redact(&recording, &copy, &["--redact-payloads"]).assert_success();
    assert!(holds(&recording, "job 1") && !holds(&copy, "job 1") && holds(&copy, "signer-1"));
}
