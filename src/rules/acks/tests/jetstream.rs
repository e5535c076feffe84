use super::*;
use crate::analyzer::{Analyzer, Input, Settings, Severity, SuppliedConfigs};

const EXPIRED: &str = "max-deliver-exhausted/last-attempt-expired";

#[test]
fn one_of_three_healthy_workers_raises_only_a_notice() {
    let mut jobs = Jobs::new(json!({"max_ack_pending": 3, "max_deliver": 2}));
    jobs.waiting = 100;
    for round in 0..50 {
        jobs.number += 2;
        // The other two NAK now and then, and this one gets the copy.
        let (sequence, count) = if round % 10 == 9 { (3 * round, 2) } else { (3 * round + 1, 1) };
        let subject = jobs.deliver(sequence, count);
        jobs.sim.wait_ms(200);
        jobs.answer(&subject, "+ACK");
    }
    assert_eq!(jobs.sim.analyzer.stats().consumers.listed[0].share.unwrap().percent(), 33);
    let found = jobs.after(10_000);
    let notice = &found.assert_only(UNDECIDED, json!({"seen_percent": 35})).finding;
    assert_eq!(notice.severity, Severity::Info);
}

#[test]
fn acks_that_may_have_gone_elsewhere_are_not_missed() {
    let mut jobs = Jobs::new(json!({"max_deliver": 1}));
    for sequence in [1, 4, 7] {
        jobs.deliver(sequence, 1);
        jobs.number += 2;
        jobs.sim.wait_ms(100);
    }
    jobs.after(10_000).assert_silent();
}

#[test]
fn an_ack_analysed_before_its_delivery_settles_it() {
    let mut jobs = Jobs::new(json!({"max_deliver": 1}));
    let acker = jobs.sim.connect("acker");
    let subject = jobs.next_subject(1, 1);
    jobs.sim.publish(acker, &subject, "", &[], "+ACK");
    jobs.sim.deliver(jobs.worker, &format!("jobs 1 {subject}"), &[], "job");
    jobs.after(5000).assert_silent();

    jobs.deliver(2, 1);
    jobs.after(5000).assert_only(EXPIRED, json!({"sequence": 2, "max_deliver": 1}));
}

#[test]
fn a_nak_analysed_after_its_copy_still_asked_for_it() {
    let mut jobs = Jobs::new(json!({}));
    let other = jobs.sim.connect("other");
    let first = jobs.deliver(1, 1);
    let second = jobs.deliver_to(other, 1, 2);
    jobs.answer(&first, "-NAK");
    jobs.sim.publish(other, &second, "", &[], "+ACK");
    jobs.sim.wait_ms(5000);
    jobs.sim.finish().assert_silent();
}

#[test]
fn a_wildcard_subscriber_does_not_double_the_deliveries() {
    let mut jobs = Jobs::new(json!({"deliver_subject": "d"}));
    let monitor = jobs.sim.connect("monitor");
    for (count, verb) in [(1, "-NAK"), (2, "+ACK")] {
        let subject = jobs.deliver(1, count);
        jobs.answer(&subject, verb);
        jobs.sim.deliver(monitor, &format!("jobs 1 {subject}"), &[], "job");
    }
    jobs.after(5000).assert_silent();
    assert_eq!(jobs.sim.analyzer.stats().consumers.listed[0].delivered, 2);
}

#[test]
fn a_gap_withholds_what_rests_on_a_missing_ack() {
    let mut jobs = Jobs::new(json!({"max_deliver": 1}));
    jobs.deliver(1, 1);
    jobs.sim.input(jobs.worker, Input::Gap { from: Side::Client, length: Some(60) });
    jobs.after(5000).assert_silent();
}

#[test]
fn a_body_that_is_no_verb_is_pointed_out() {
    let mut jobs = Jobs::new(json!({}));
    for count in 1..=5 {
        jobs.handle(1, count, "ACK");
        jobs.sim.wait_ms(1000);
    }
    let found = jobs.sim.finish();
    let fixes = &found.assert_has(NEVER, json!({})).finding.fixes;
    assert!(fixes.iter().any(|fix| fix.contains("exactly +ACK")));
}

#[test]
fn a_holder_that_leaves_with_many_is_one_finding() {
    let mut jobs = Jobs::new(json!({}));
    let other = jobs.sim.connect("other");
    (1..=20).for_each(|sequence| drop(jobs.deliver(sequence, 1)));
    jobs.sim.close(jobs.worker, Side::Client);
    jobs.sim.wait_ms(1000);
    jobs.worker = other;
    (1..=20).for_each(|sequence| jobs.handle(sequence, 2, "+ACK"));
    jobs.after(5000).assert_only(LEFT, json!({"sequence": 1, "held": 20}));
}

#[test]
fn a_copy_after_an_ack_is_told_as_that() {
    let mut jobs = Jobs::new(json!({}));
    jobs.handle(1, 1, "+ACK");
    jobs.sim.wait_ms(1000);
    jobs.handle(1, 2, "+ACK");
    let found = jobs.after(200);
    assert!(found.assert_only(UNDECIDED, json!({})).finding.summary.contains("had been acked"));
}

#[test]
fn each_attempt_has_its_own_step_of_the_backoff() {
    let steps = [1, 10].map(|seconds| (SECOND * seconds).as_nanos());
    let mut jobs = Jobs::new(json!({"backoff": steps, "max_deliver": 3}));
    jobs.handle(1, 1, "-NAK");
    let second = jobs.deliver(1, 2);
    jobs.sim.wait_ms(5000);
    jobs.answer(&second, "-NAK");
    jobs.deliver(1, 3);
    jobs.after(9000).assert_silent();
    jobs.after(2000).assert_only(EXPIRED, json!({"sequence": 1}));
}

#[test]
fn a_deleted_consumer_gives_up_on_nothing() {
    let mut jobs = Jobs::new(json!({"max_deliver": 1}));
    jobs.deliver(1, 1);
    let (subject, reply) = ("$JS.API.CONSUMER.DELETE.S.c", json!({"success": true}));
    jobs.sim.api(jobs.worker, subject, json!({}), "consumer_delete", reply);
    jobs.after(5000).assert_silent();
}

#[test]
fn a_lone_worker_is_told_of_deadlines_that_it_misses() {
    let mut jobs = Jobs::new(json!({}));
    let batch: Vec<_> = (1..=8).map(|sequence| jobs.deliver(sequence, 1)).collect();
    for subject in &batch {
        jobs.sim.wait_ms(150);
        jobs.answer(subject, "+ACK");
    }
    let facts = json!({"sequence": 6, "suggested_batch": 3});
    jobs.after(200).assert_only("ack-deadline-near/queued-in-client", facts);
}

#[test]
fn delayed_naks_can_fill_the_window() {
    let mut jobs = Jobs::new(json!({"max_ack_pending": 2, "deliver_subject": "d"}));
    jobs.waiting = 9;
    jobs.handle(1, 1, "-NAK 1m");
    jobs.handle(2, 1, "-NAK 1m");
    jobs.after(2900).assert_silent();
    let facts = json!({"max_ack_pending": 2, "num_pending": 9});
    jobs.after(50_000).assert_only("consumer-stalled/delayed-naks-fill-window", facts);
}

#[test]
fn a_full_window_with_a_pull_waiting_is_no_stall() {
    let mut jobs = Jobs::new(json!({"max_ack_pending": 1, "ack_wait": (SECOND * 30).as_nanos()}));
    jobs.waiting = 9;
    for sequence in 1..=3 {
        let subject = jobs.deliver(sequence, 1);
        jobs.pull(json!({"batch": 1}));
        jobs.sim.wait_ms(10_000);
        jobs.answer(&subject, "+ACK");
    }
    jobs.sim.finish().assert_silent();
}

#[test]
fn a_configuration_from_outside_the_traffic_is_used_and_named() {
    let mut given = SuppliedConfigs::default();
    let config = json!({"ack_policy": "explicit", "ack_wait": SECOND.as_nanos()});
    let info = json!({"stream_name": "S", "name": "c", "config": config});
    given.add_consumer(None, serde_json::from_str(&info.to_string()).unwrap());
    let settings = Settings { given, ..Settings::default() };
    let mut jobs = Jobs::on(Simulation::with(|sink| Analyzer::new(settings, sink)));
    let subject = jobs.deliver(1, 1);
    jobs.sim.wait_ms(900);
    jobs.answer(&subject, "+ACK");
    let found = jobs.after(200);
    let near = found.assert_only("ack-deadline-near/slow-handler", json!({"ack_wait_ms": 1000}));
    assert!(near.finding.evidence.iter().any(|it| it.text.contains("--known")));
}

#[test]
fn an_ack_of_a_delivery_that_was_not_seen_times_no_handler() {
    let mut jobs = Jobs::unseen();
    let unseen = [1, 2].map(|sequence| jobs.next_subject(sequence, 1));
    jobs.deliver(1, 2);
    jobs.deliver(2, 2);
    jobs.sim.wait_ms(400);
    jobs.answer(&unseen[0], "+ACK");
    jobs.sim.wait_ms(600);
    jobs.deliver(2, 3);
    jobs.sim.wait_ms(50);
    jobs.answer(&unseen[1], "+ACK");
    assert_eq!(jobs.sim.finish().ids(), [UNDECIDED, "redelivery/queued-in-client"]);
}

#[test]
fn limits_that_were_raised_out_of_sight_are_not_held_against_a_client() {
    let mut jobs = Jobs::new(json!({"deliver_subject": "d", "max_deliver": 2}));
    let subject = jobs.deliver(1, 1);
    jobs.sim.wait_ms(3000);
    jobs.answer(&subject, "+ACK");
    jobs.handle(2, 1, "-NAK 1s");
    jobs.handle(2, 3, "-NAK 1s");
    jobs.after(5000).assert_silent();
}

#[test]
fn a_late_nak_of_an_earlier_delivery_does_not_hide_the_last() {
    let mut jobs = Jobs::new(json!({"max_deliver": 2}));
    let first = jobs.deliver(1, 1);
    jobs.sim.wait_ms(1000);
    jobs.deliver(1, 2);
    jobs.sim.wait_ms(500);
    jobs.answer(&first, "-NAK");
    jobs.after(5000).assert_has(EXPIRED, json!({"sequence": 1}));
}

#[test]
fn with_ack_policy_all_a_term_settles_earlier_messages_too() {
    let mut jobs = Jobs::new(json!({"ack_policy": "all", "max_deliver": 1}));
    jobs.deliver(1, 1);
    jobs.handle(2, 1, "+TERM");
    jobs.after(5000).assert_silent();
}

#[test]
fn a_consumer_that_is_made_again_at_once_starts_afresh() {
    let mut jobs = Jobs::new(json!({"max_deliver": 1}));
    jobs.deliver(1, 1);
    jobs.sim.wait_ms(10);
    let settings =
        json!({"ack_policy": "explicit", "ack_wait": SECOND.as_nanos(), "max_deliver": 1});
    jobs.sim.create_consumer(jobs.worker, "S", "c", settings);
    jobs.after(5000).assert_silent();
}

#[test]
fn a_push_consumer_behind_an_api_prefix_has_its_terms() {
    let mut jobs = Jobs::unseen();
    let config =
        json!({"ack_policy": "explicit", "ack_wait": SECOND.as_nanos(), "deliver_subject": "d"});
    let info = json!({"stream_name": "S", "name": "c", "config": config});
    jobs.sim.api(jobs.worker, "$JS.hub.API.CONSUMER.INFO.S.c", json!({}), "consumer_info", info);
    let subject = jobs.deliver(1, 1);
    jobs.sim.wait_ms(900);
    jobs.answer(&subject, "+ACK");
    jobs.after(200).assert_only("ack-deadline-near/slow-handler", json!({"ack_wait_ms": 1000}));
}

#[test]
fn a_holder_that_the_server_dropped_is_not_told_to_shut_down_better() {
    let mut jobs = Jobs::new(json!({}));
    jobs.deliver(1, 1);
    jobs.sim.close(jobs.worker, Side::Server);
    jobs.sim.wait_ms(1000);
    jobs.worker = jobs.sim.connect("worker");
    jobs.handle(1, 2, "+ACK");
    let found = jobs.after(200);
    assert!(found.assert_only(LEFT, json!({})).finding.summary.contains("the server closed"));
}

#[test]
fn workers_that_take_turns_are_stalled_only_after_half_of_ack_wait() {
    let mut jobs = Jobs::new(json!({"max_ack_pending": 1, "ack_wait": (SECOND * 30).as_nanos()}));
    let busy = jobs.sim.connect("busy");
    jobs.waiting = 9;
    jobs.deliver_to(busy, 1, 1);
    let inbox = jobs.pull(json!({"batch": 1}));
    jobs.end_pull(&inbox, "408 Request Timeout");
    jobs.after(14_000).assert_silent();
    jobs.after(2000).assert_only("consumer-stalled/unacked-fill-window", json!({}));
}

#[test]
fn a_copy_in_the_same_read_is_not_early_for_a_tiny_ack_wait() {
    let mut jobs = Jobs::new(json!({"ack_wait": 30_000}));
    let subject = jobs.deliver(1, 1);
    jobs.deliver(1, 2);
    jobs.sim.wait_ms(70);
    jobs.answer(&subject, "+ACK");
    let found = jobs.sim.finish();
    let finding = &found.assert_has(SLOW, json!({})).finding;
    assert!(finding.evidence.iter().all(|line| !line.text.contains("well before")));
}
