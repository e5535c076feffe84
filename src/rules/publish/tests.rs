//! Orders, partial views and timings that a live server will not produce on demand.

use std::time::Duration;

use serde_json::{Value, json};

use crate::analyzer::simulation::{Header, Simulation};
use crate::analyzer::{Confidence, ConnectionId, Ending, Input, Side};
use crate::wire::jetstream::header::{self, EXPECTED_SUBJECT_SEQUENCE as SUBJ};

fn error(code: u32, description: &str) -> Value {
    json!({"error": {"code": 400, "err_code": code, "description": description}, "stream": "S", "seq": 0})
}

fn store(
    sim: &mut Simulation,
    client: ConnectionId,
    subject: &str,
    headers: &[Header<'_>],
    sequence: u64,
) {
    let inbox = sim.request(client, subject, headers, "x");
    sim.reply(client, &inbox, json!({"stream": "S", "seq": sequence}));
}

/// Sends a frame of batch `tx`, and returns its reply subject.
fn frame(
    sim: &mut Simulation,
    client: ConnectionId,
    number: u64,
    subject: &str,
    more: &[Header<'_>],
) -> String {
    let number = number.to_string();
    let headers = [&[(header::BATCH_ID, "tx"), (header::BATCH_SEQUENCE, &*number)], more].concat();
    sim.request(client, subject, &headers, "x")
}

fn stage(
    sim: &mut Simulation,
    client: ConnectionId,
    number: u64,
    subject: &str,
    more: &[Header<'_>],
) {
    let inbox = frame(sim, client, number, subject, more);
    sim.reply(client, &inbox, "");
}

const COMMIT: Header<'_> = (header::BATCH_COMMIT, "1");

#[test]
fn the_acks_seen_pick_the_stale_check_out_of_several() {
    let mut sim = Simulation::new();
    let (app, other) = (sim.connect("app"), sim.connect("other"));
    store(&mut sim, app, "s.a", &[], 1);
    store(&mut sim, app, "s.b", &[], 2);
    store(&mut sim, other, "s.b", &[], 3);
    stage(&mut sim, app, 1, "s.a", &[(SUBJ, "1")]);
    let commit = frame(&mut sim, app, 2, "s.b", &[(SUBJ, "2"), COMMIT]);
    sim.reply(app, &commit, error(10071, "wrong last sequence: 3"));
    let facts = json!({"subject": "s.b", "batch_sequence": 2, "expected": 2, "actual": 3, "other_client": "other"});
    sim.finish().assert_only("wrong-last-sequence/subject-moved-on", facts);
}

#[test]
fn no_subject_is_blamed_when_several_checks_fit() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    stage(&mut sim, app, 1, "s.a", &[(SUBJ, "1")]);
    let commit = frame(&mut sim, app, 2, "s.b", &[(SUBJ, "2"), COMMIT]);
    sim.reply(app, &commit, error(10071, "wrong last sequence: 9"));
    sim.finish()
        .assert_only("wrong-last-sequence/subject-moved-on", json!({"subject": null, "actual": 9}));
}

#[test]
fn a_pipelined_batch_with_the_same_id_is_kept_apart() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    stage(&mut sim, app, 1, "s.a", &[]);
    let commit = frame(&mut sim, app, 2, "s.a", &[(SUBJ, "1"), COMMIT]);
    let first = frame(&mut sim, app, 1, "s.a", &[(SUBJ, "0")]);
    let second = frame(&mut sim, app, 2, "s.b", &[COMMIT]);
    sim.reply(app, &commit, error(10164, "wrong last sequence"));
    sim.reply(app, &first, "");
    sim.reply(app, &second, json!({"stream": "S", "seq": 2, "batch": "tx", "count": 2}));
    sim.close(app, Side::Client);
    let facts = json!({"batch_sequence": 2, "conflicting_batch_sequence": 1});
    sim.finish().assert_only("wrong-last-sequence/subject-written-earlier-in-batch", facts);
}

#[test]
fn another_connection_may_finish_a_batch_after_a_break() {
    let mut sim = Simulation::new();
    let first = sim.connect("app");
    stage(&mut sim, first, 1, "s.a", &[]);
    sim.input(first, Input::Closed { by: Side::Server, how: Ending::Reset });
    sim.close(first, Side::Server);
    sim.wait_ms(2000);
    let second = sim.connect("app");
    let commit = frame(&mut sim, second, 2, "s.b", &[COMMIT]);
    sim.reply(second, &commit, json!({"stream": "S", "seq": 2, "batch": "tx", "count": 2}));
    sim.wait(Duration::from_secs(60));
    sim.finish().assert_silent();
}

#[test]
fn a_batch_that_is_open_when_the_input_ends_is_not_abandoned() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    stage(&mut sim, app, 1, "s.a", &[]);
    sim.finish().assert_silent();
}

#[test]
fn a_forwarded_message_with_batch_headers_is_no_batch() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    for number in ["1", "2"] {
        let headers = [(header::BATCH_ID, "tx"), (header::BATCH_SEQUENCE, number), (SUBJ, "1")];
        sim.publish(app, "fanout.a", "", &headers, "x");
    }
    sim.close(app, Side::Client);
    sim.finish().assert_only("message-misrouted/nobody-listened", json!({}));
}

#[test]
fn frames_lost_from_a_capture_are_not_called_a_gap_in_the_batch() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    stage(&mut sim, app, 1, "s.a", &[]);
    sim.input(app, Input::Gap { from: Side::Client, length: Some(90) });
    let commit = frame(&mut sim, app, 3, "s.c", &[COMMIT]);
    sim.reply(app, &commit, error(10176, "atomic publish batch is incomplete"));
    sim.finish().assert_only("batch-rejected/undecided", json!({"batch_id": "tx"}));
}

#[test]
fn a_refused_batch_is_reported_once() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    stage(&mut sim, app, 1, "s.a", &[]);
    for (number, more) in [(3, &[][..]), (4, &[]), (5, &[COMMIT])] {
        let inbox = frame(&mut sim, app, number, "s.b", more);
        sim.reply(app, &inbox, error(10176, "atomic publish batch is incomplete"));
    }
    sim.close(app, Side::Client);
    sim.finish().assert_only("batch-rejected/sequence-gap", json!({"missing_batch_sequence": 2}));
}

#[test]
fn an_id_stored_after_the_commit_is_not_its_cause() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    stage(&mut sim, app, 1, "s.a", &[(header::MSG_ID, "m")]);
    let commit = frame(&mut sim, app, 2, "s.b", &[(header::MSG_ID, "m"), COMMIT]);
    sim.reply(app, &commit, error(10201, "atomic publish batch contains duplicate message id"));
    store(&mut sim, app, "s.a", &[(header::MSG_ID, "m")], 1);
    sim.finish().assert_only("batch-rejected/duplicate-id-in-batch", json!({"value": "m"}));
}

#[test]
fn on_2_9_an_error_that_overtakes_an_ack_is_an_own_write_in_flight() {
    let mut sim = Simulation::new();
    let app = sim.connect_with(json!({}), json!({"version": "2.9.10", "cluster": "c"}));
    let first = sim.request(app, "s.a", &[(SUBJ, "0")], "x");
    let second = sim.request(app, "s.a", &[(SUBJ, "1")], "x");
    sim.reply(app, &second, error(10071, "wrong last sequence: 0"));
    sim.reply(app, &first, r#"{"stream":"S", "seq":1}"#);
    sim.finish().assert_only("wrong-last-sequence/own-write-in-flight", json!({"expected": 1}));
}

#[test]
fn a_later_pipelined_write_is_not_in_flight_before_the_check() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    let first = sim.request(app, "s.a", &[(SUBJ, "5")], "x");
    sim.request(app, "s.a", &[], "x");
    sim.reply(app, &first, error(10071, "wrong last sequence: 0"));
    sim.wait_ms(200);
    sim.take().assert_only("wrong-last-sequence/subject-has-no-messages", json!({"expected": 5}));
}

#[test]
fn a_kv_create_is_judged_by_the_read_that_follows_it() {
    let ids_after_reading = |operation: Option<&str>| {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        let create = sim.request(app, "$KV.locks.a.b", &[(SUBJ, "0")], "x");
        let mut refusal = error(10071, "wrong last sequence: 7");
        refusal["stream"] = json!("KV_locks");
        sim.reply(app, &create, refusal);
        sim.wait_ms(400);
        let read = sim.request(app, "$JS.API.DIRECT.GET.KV_locks.$KV.locks.a.b", &[], "");
        let mut headers = vec![("Nats-Subject", "$KV.locks.a.b"), ("Nats-Sequence", "7")];
        headers.extend(operation.map(|operation| (header::KV_OPERATION, operation)));
        sim.deliver(app, &format!("{read} 0"), &headers, "");
        sim.wait_ms(700);
        sim.take()
    };
    ids_after_reading(Some("DEL")).assert_silent();
    let found = ids_after_reading(None);
    let exists = found
        .assert_only("wrong-last-sequence/kv-key-exists", json!({"bucket": "locks", "key": "a.b"}));
    assert_eq!(exists.finding.confidence, Confidence::Certain);
}

#[test]
fn a_write_whose_ack_may_have_been_lost_is_not_said_to_be_in_flight() {
    for (loses_bytes, cause) in [(false, "own-write-in-flight"), (true, "subject-moved-on")] {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        sim.request(app, "s.a", &[], "x");
        if loses_bytes {
            sim.input(app, Input::Gap { from: Side::Server, length: Some(50) });
        }
        let check = sim.request(app, "s.a", &[(SUBJ, "9")], "x");
        sim.reply(app, &check, error(10071, "wrong last sequence: 7"));
        sim.finish().assert_only(&format!("wrong-last-sequence/{cause}"), json!({}));
    }
}

#[test]
fn a_batch_left_by_a_client_of_unknown_account_may_have_been_finished_by_another() {
    let mut sim = Simulation::new();
    let app = sim.open(false);
    stage(&mut sim, app, 1, "s.a", &[]);
    sim.wait_ms(1);
    stage(&mut sim, app, 2, "s.b", &[]);
    sim.close(app, Side::Client);
    let found = sim.finish();
    let abandoned = found.assert_only("batch-abandoned/closed-before-commit", json!({}));
    assert_eq!(abandoned.finding.confidence, Confidence::Likely);
}

#[test]
fn many_creates_at_once_over_delete_markers_are_silent() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    for sequence in 1..=500 {
        let (key, sequence) = (format!("$KV.locks.k{sequence}"), sequence.to_string());
        let create = sim.request(app, &key, &[(SUBJ, "0")], "x");
        let mut refusal = error(10071, &format!("wrong last sequence: {sequence}"));
        refusal["stream"] = json!("KV_locks");
        sim.reply(app, &create, refusal);
        let read = sim.request(app, &format!("$JS.API.DIRECT.GET.KV_locks.{key}"), &[], "");
        let headers =
            [("Nats-Subject", &*key), ("Nats-Sequence", &sequence), (header::KV_OPERATION, "DEL")];
        sim.deliver(app, &format!("{read} 0"), &headers, "");
    }
    sim.finish().assert_silent();
}

#[test]
fn a_duplicate_whose_original_is_acked_late_on_another_connection_is_still_compared() {
    let mut sim = Simulation::new();
    let (one, other) = (sim.connect("one"), sim.connect("other"));
    let first = sim.request(one, "s.a", &[(header::MSG_ID, "m")], "opened");
    let second = sim.request(other, "s.a", &[(header::MSG_ID, "m")], "closed");
    sim.reply(other, &second, json!({"stream": "S", "seq": 1, "duplicate": true}));
    sim.reply(one, &first, json!({"stream": "S", "seq": 1}));
    sim.finish().assert_only("duplicate-dropped/id-reused", json!({"msg_id": "m", "sequence": 1}));
}

#[test]
fn writers_of_a_stream_that_was_created_again_are_forgotten() {
    let mut sim = Simulation::new();
    let (old, app) = (sim.connect("old"), sim.connect("app"));
    (1..=3).for_each(|sequence| store(&mut sim, old, "s.a", &[], sequence));
    store(&mut sim, app, "s.a", &[], 1);
    let inbox = sim.request(app, "s.a", &[(SUBJ, "1")], "x");
    sim.reply(app, &inbox, error(10071, "wrong last sequence: 2"));
    sim.finish().assert_only("wrong-last-sequence/subject-moved-on", json!({"other_client": null}));
}

#[test]
fn deleting_the_bucket_does_not_change_what_a_kv_create_met() {
    let create_after = |earlier: Option<&[Header<'_>]>| {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        if let Some(headers) = earlier {
            let write = sim.request(app, "$KV.locks.a", headers, "");
            sim.reply(app, &write, json!({"stream": "KV_locks", "seq": 7}));
        }
        let create = sim.request(app, "$KV.locks.a", &[(SUBJ, "0")], "x");
        let mut refusal = error(10071, "wrong last sequence: 7");
        refusal["stream"] = json!("KV_locks");
        sim.reply(app, &create, refusal);
        sim.wait_ms(10);
        let deleted = json!({"success": true});
        sim.api(app, "$JS.API.STREAM.DELETE.KV_locks", json!({}), "stream_delete", deleted);
        sim.finish()
    };
    create_after(Some(&[(header::KV_OPERATION, "DEL")])).assert_silent();
    create_after(None).assert_silent();
    create_after(Some(&[])).assert_only("wrong-last-sequence/kv-key-exists", json!({"actual": 7}));
}

#[test]
fn a_kv_create_may_read_what_it_met_from_a_mirror() {
    let create_over = |entry: &[Header<'_>]| {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        let create = sim.request(app, "$JS.hub.API.$KV.locks.a", &[(SUBJ, "0")], "x");
        let mut refusal = error(10071, "wrong last sequence: 7");
        (refusal["stream"], refusal["domain"]) = (json!("KV_locks"), json!("hub"));
        sim.reply(app, &create, refusal);
        let read = sim.request(app, "$JS.API.DIRECT.GET.KV_edge.$KV.locks.a", &[], "");
        let place = [("Nats-Subject", "$KV.locks.a"), ("Nats-Sequence", "7")];
        sim.deliver(
            app,
            &format!("{read} {}", Simulation::INBOX_SID),
            &[&place, entry].concat(),
            "",
        );
        sim.finish()
    };
    create_over(&[(header::KV_OPERATION, "DEL")]).assert_silent();
    let exists = create_over(&[]);
    let exists = exists.assert_only("wrong-last-sequence/kv-key-exists", json!({"actual": 7}));
    assert_eq!(exists.finding.confidence, Confidence::Certain);
}

#[test]
fn of_several_checks_of_one_wildcard_the_first_wrong_one_is_blamed() {
    let blamed = |expected: [&str; 3]| {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        let check = |frame: usize| [(SUBJ, expected[frame]), (header::CHECKED_SUBJECT, "s.*")];
        stage(&mut sim, app, 1, "s.a", &check(0));
        stage(&mut sim, app, 2, "s.b", &check(1));
        let commit = frame(&mut sim, app, 3, "s.c", &[&check(2)[..], &[COMMIT]].concat());
        sim.reply(app, &commit, error(10071, "wrong last sequence: 5"));
        sim.finish()
    };
    let facts = json!({"batch_sequence": 2, "expected": 6, "actual": 5});
    blamed(["5", "6", "7"])
        .assert_only("wrong-last-sequence/wildcard-check-counts-batch-writes", facts);
    blamed(["4", "4", "4"])
        .assert_only("wrong-last-sequence/subject-moved-on", json!({"batch_sequence": 1}));
}

#[test]
fn of_two_checks_that_are_seen_to_be_stale_the_first_is_blamed() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    store(&mut sim, app, "s.a", &[], 3);
    let inbox = sim.request(app, "s.a", &[(header::EXPECTED_LAST_SEQUENCE, "1"), (SUBJ, "1")], "x");
    sim.reply(app, &inbox, error(10071, "wrong last sequence: 3"));
    sim.finish().assert_only("wrong-last-sequence/stream-moved-on", json!({"actual": 3}));
}

#[test]
fn an_error_belongs_to_the_domain_in_which_its_stream_was_seen() {
    let mut sim = Simulation::new();
    let (app, other) = (sim.connect("app"), sim.connect("other"));
    let write = sim.request(other, "s.a", &[], "x");
    sim.reply(other, &write, r#"{"stream":"S","domain":"hub","seq":7}"#);
    let check = sim.request(app, "s.a", &[(SUBJ, "0")], "x");
    sim.reply(app, &check, error(10071, "wrong last sequence: 7"));
    let found = sim.finish();
    let moved =
        found.assert_only("wrong-last-sequence/subject-moved-on", json!({"other_client": "other"}));
    assert!(moved.finding.fixes[0].contains("--js-domain hub"));
}

#[test]
fn a_kv_create_after_a_delete_is_silent_behind_any_prefix() {
    for (api, lead) in
        [("$JS.hub.API", ""), ("$JS.hub.API", "$JS.hub.API."), ("partner", "partner.")]
    {
        let mut sim = Simulation::new();
        let app = sim.connect("app");
        let info = json!({"config": {"name": "KV_k", "subjects": ["$KV.k.>"]}});
        sim.api(app, &format!("{api}.STREAM.INFO.KV_k"), json!({}), "stream_info", info);
        let create = sim.request(app, &format!("{lead}$KV.k.a"), &[(SUBJ, "0")], "x");
        let mut refusal = error(10071, "wrong last sequence: 7");
        refusal["stream"] = json!("KV_k");
        sim.reply(app, &create, refusal);
        let read = sim.request(app, &format!("{api}.DIRECT.GET.KV_k.$KV.k.a"), &[], "");
        let headers =
            [("Nats-Subject", "$KV.k.a"), ("Nats-Sequence", "7"), (header::KV_OPERATION, "DEL")];
        sim.deliver(app, &format!("{read} 0"), &headers, "");
        sim.finish().assert_silent();
    }
}

#[test]
fn a_dropped_duplicate_is_reported_although_its_stream_is_deleted_at_once() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    store(&mut sim, app, "s.a", &[(header::MSG_ID, "m")], 1);
    let second = sim.request(app, "s.b", &[(header::MSG_ID, "m")], "x");
    sim.reply(app, &second, r#"{"stream":"S","seq":1,"duplicate":true}"#);
    sim.api(app, "$JS.API.STREAM.DELETE.S", json!({}), "stream_delete", json!({"success": true}));
    sim.finish().assert_only("duplicate-dropped/id-reused", json!({"sequence": 1}));
}

#[test]
fn a_gap_left_by_an_unnumbered_message_is_blamed_on_that_message() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    sim.create_stream(app, "S", json!({"subjects": ["s.*"], "allow_atomic": true}));
    stage(&mut sim, app, 1, "s.a", &[]);
    sim.publish(app, "s.b", "", &[(header::BATCH_ID, "tx")], "x");
    let commit = frame(&mut sim, app, 3, "s.c", &[COMMIT]);
    sim.reply(app, &commit, error(10176, "atomic publish batch is incomplete"));
    sim.finish().assert_only("batch-rejected/sequence-missing", json!({"subject": "s.b"}));
}

#[test]
fn any_other_error_at_a_commit_is_not_blamed_on_the_last_message() {
    let mut sim = Simulation::new();
    let app = sim.connect("app");
    stage(&mut sim, app, 1, "s.a", &[("Nats-Expected-Stream", "T")]);
    let commit = frame(&mut sim, app, 2, "s.b", &[("Nats-Expected-Stream", "S"), COMMIT]);
    sim.reply(app, &commit, error(10060, "expected stream does not match"));
    let facts = json!({"batch_id": "tx", "messages": 2, "subject": null, "value": null});
    sim.finish().assert_only("api-error/stream-not-match", facts);
}
