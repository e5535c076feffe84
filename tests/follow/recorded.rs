//! The random systems in `proto-fixtures/fates/`, whose clients logged what became of each message.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use tempfile::NamedTempFile;

use crate::packets::{Packet, USUAL, load};
use crate::support::{files_in, name_of, project_file};
use crate::truth::{Score, Truth};
use crate::{client_name, follow};

const EVERYTHING: [&str; 3] = ["--subject", "shop.>", "--payloads"];

fn systems() -> impl Iterator<Item = (PathBuf, Truth)> {
    let files = files_in(&project_file("proto-fixtures/fates"));
    files.into_iter().filter(|path| path.extension().is_some_and(|it| it == "gz")).map(|capture| {
        let truth = fs::read(capture.with_file_name(format!("{}.json", name_of(&capture))));
        (capture, serde_json::from_slice(&truth.unwrap()).unwrap())
    })
}

#[test]
fn every_publish_has_a_story_in_order_and_its_fates_are_right() {
    let mut score = Score::default();
    for (capture, truth) in systems() {
        let stories = follow(&capture, &EVERYTHING);
        let bodies = stories.iter().map(|story| story["payload"]["text"].as_str().unwrap());
        assert!(bodies.eq(truth.messages.iter().map(|it| &*it.body)), "{capture:?}");
        score.add(name_of(&capture), &truth, &stories, client_name);
    }
    score.assert_right(98);
}

#[test]
fn a_sequence_chooses_the_same_story_as_its_subject() {
    for (capture, truth) in systems() {
        let place = truth.messages.iter().rposition(|it| it.sequence.is_some()).unwrap() / 2;
        let stories = follow(&capture, &EVERYTHING);
        let stream = &stories[place]["fates"][0];
        let selector = format!("{}:{}", stream["stream"].as_str().unwrap(), stream["sequence"]);
        let chosen = follow(&capture, &["--sequence", &selector, "--payloads"]);

        // A duplicate names the sequence too.
        let same = stories.iter().filter(|it| it["fates"][0]["sequence"] == stream["sequence"]);
        assert_eq!(Vec::from_iter(&chosen), Vec::from_iter(same), "{capture:?}");
    }
}

/// Scores a few views of each system, each of which lacks something from some packet.
fn score_views(view: impl Fn(&[Packet], usize) -> Vec<Packet>) -> Score {
    const VIEWS: usize = 2;
    let (mut score, file) = (Score::default(), NamedTempFile::new().unwrap());
    for (capture, truth) in systems() {
        // A client whose handshake is cut off has no name.
        let whole = follow(&capture, &EVERYTHING);
        let clients =
            whole.iter().flat_map(|it| it["fates"].as_array().unwrap()).map(|it| &it["client"]);
        let names =
            BTreeMap::from_iter(clients.map(|it| (it["address"].to_string(), client_name(it))));

        let packets = load(&capture);
        let carrying =
            Vec::from_iter((0..packets.len()).filter(|&at| !packets[at].payload.is_empty()));
        for at in (1..=VIEWS).map(|step| carrying[carrying.len() * step / (VIEWS + 1)]) {
            fs::write(&file, USUAL.encode(&view(&packets, at))).unwrap();
            let label = format!("{} at packet {}", name_of(&capture), at + 1);
            let name_of =
                |client: &serde_json::Value| names[&client["address"].to_string()].clone();
            score.add(&label, &truth, &follow(file.path(), &EVERYTHING), name_of);
        }
    }
    score
}

#[test]
fn a_late_start_gives_unseen_and_not_wrong_fates() {
    score_views(|packets, at| packets[at..].to_vec()).assert_right(50);
}

#[test]
fn a_lost_packet_gives_unseen_and_not_wrong_fates() {
    score_views(|packets, at| [&packets[..at], &packets[at + 1..]].concat()).assert_right(70);
}
