//! Which way of working a redelivery is put down to.

use super::*;

#[test]
fn a_message_that_is_passed_over_is_never_acked_until_its_ack_comes() {
    let mut jobs = Jobs::new(json!({}));
    let poison = jobs.deliver(1, 1);
    for count in 2..=8 {
        jobs.handle(count, 1, "+ACK");
        jobs.sim.wait_ms(1000);
        jobs.deliver(1, count);
    }
    let found = jobs.sim.take();
    assert_eq!(found.ids(), [UNDECIDED, NEVER]);
    found.assert_has(NEVER, json!({"sequence": 1, "deliveries": 5}));

    jobs.answer(&poison, "+ACK");
    let found = jobs.after(100);
    let correction = &found.assert_only(SLOW, json!({"handler_ms": 7000})).finding;
    assert!(correction.evidence.iter().any(|it| it.text.contains("corrects")));
}

#[test]
fn a_dropped_message_whose_copy_works_is_no_slow_handler() {
    let mut jobs = Jobs::new(json!({}));
    jobs.deliver(1, 1);
    jobs.sim.wait_ms(1000);
    let copy = jobs.deliver(1, 2);
    jobs.sim.wait_ms(300);
    jobs.answer(&copy, "+ACK");
    jobs.sim.wait_ms(5000);
    jobs.sim.finish().assert_only(UNDECIDED, json!({"sequence": 1}));
}

#[test]
fn progress_on_one_message_does_not_help_those_behind_it() {
    let mut jobs = Jobs::new(json!({}));
    let (first, second) = (jobs.deliver(1, 1), jobs.deliver(2, 1));
    for beat in 1..=5 {
        jobs.sim.wait_ms(250);
        jobs.answer(&first, "+WPI");
        if beat == 4 {
            jobs.deliver(2, 2);
        }
    }
    jobs.answer(&first, "+ACK");
    jobs.answer(&second, "+WPI");
    jobs.after(100).assert_only("redelivery/queued-in-client", json!({"sequence": 2}));
}

#[test]
fn a_batch_that_is_acked_as_a_whole_and_too_late_is_a_slow_handler() {
    let mut jobs = Jobs::new(json!({"ack_policy": "all"}));
    let last = (1..=3).map(|sequence| jobs.deliver(sequence, 1)).collect::<Vec<_>>().remove(2);
    for count in 2..=7 {
        jobs.sim.wait_ms(1000);
        (1..=3).for_each(|sequence| drop(jobs.deliver(sequence, count)));
    }
    jobs.answer(&last, "+ACK");
    assert_eq!(jobs.sim.finish().ids(), [UNDECIDED, SLOW]);
}

#[test]
fn copies_that_cross_overdue_acks_are_one_slow_handler() {
    for (mut jobs, redo_ms) in
        [(Jobs::new(json!({})), 1500), (Jobs::new(json!({})), 1), (Jobs::unseen(), 1500)]
    {
        for sequence in 1..=4 {
            for (count, work_ms) in [(1, 1500), (2, redo_ms)] {
                let subject = jobs.deliver(sequence, count);
                jobs.sim.wait_ms(work_ms);
                jobs.answer(&subject, "+ACK");
                jobs.sim.wait_ms(5);
            }
        }
        jobs.after(5000).assert_only(SLOW, json!({"sequence": 1, "handler_ms": 1500}));
    }
}

#[test]
fn a_copy_that_crosses_the_last_ack_of_a_batch_is_a_queue() {
    let mut jobs = Jobs::unseen();
    let batch: Vec<_> = (1..=8).map(|sequence| jobs.deliver(sequence, 1)).collect();
    for subject in &batch {
        jobs.sim.wait_ms(150);
        jobs.answer(subject, "+ACK");
    }
    jobs.handle(8, 2, "+ACK");
    jobs.after(200).assert_only("redelivery/queued-in-client", json!({"sequence": 8}));
}

#[test]
fn handlers_that_run_side_by_side_are_no_queue() {
    let mut jobs = Jobs::new(json!({"deliver_subject": "d"}));
    let pauses = [60, 310, 130, 250];
    let mut running: Vec<_> = Vec::new();
    for (sequence, pause) in (1..).zip(pauses) {
        running.push(jobs.deliver(sequence, 1));
        jobs.sim.wait_ms(pause);
    }
    for (subject, pause) in running.iter().zip(pauses) {
        jobs.answer(subject, "+ACK");
        jobs.sim.wait_ms(pause + 20);
    }
    jobs.after(200).assert_only("ack-deadline-near/slow-handler", json!({"sequence": 4}));
}

#[test]
fn an_undecided_line_and_its_verdict_are_one_finding() {
    let mut jobs = Jobs::new(json!({}));
    let first = jobs.deliver(1, 1);
    jobs.sim.wait_ms(1000);
    jobs.deliver(1, 2);
    jobs.sim.wait_ms(500);
    jobs.answer(&first, "+ACK");
    let found = jobs.sim.finish();
    let [undecided, verdict] = [UNDECIDED, SLOW].map(|id| &found.assert_has(id, json!({})).finding);
    assert!(undecided.finding_id.is_some() && undecided.finding_id == verdict.finding_id);
    assert_eq!((undecided.replaces, verdict.replaces), (None, Some("undecided")));
}

#[test]
fn a_long_pull_is_not_blamed_for_a_handler_that_outlasts_it() {
    for (answer_ms, cause) in [(510, "redelivery/pull-outlasts-ack-wait"), (2500, SLOW)] {
        let mut jobs = Jobs::new(json!({}));
        let inbox = jobs.pull(json!({"batch": 10, "expires": 1_500_000_000}));
        let first = jobs.deliver(1, 1);
        jobs.sim.wait_ms(1000);
        let copy = jobs.deliver(1, 2);
        jobs.sim.wait_ms(500);
        jobs.end_pull(&inbox, "408 Request Timeout");
        jobs.sim.wait_ms(answer_ms - 500);
        jobs.answer(&first, "+ACK");
        jobs.answer(&copy, "+ACK");
        assert_eq!(jobs.sim.finish().ids().last().unwrap(), cause);
    }
}

#[test]
fn a_line_far_longer_than_the_log_is_one_queue() {
    let mut jobs = Jobs::new(json!({"deliver_subject": "d"}));
    let line = Vec::from_iter((1..=5000).map(|sequence| jobs.deliver(sequence, 1)));
    for (done, subject) in (1..).zip(&line) {
        jobs.sim.wait(Duration::from_micros(500));
        jobs.answer(subject, "+ACK");
        if done % 2000 == 0 {
            (done + 1..=5000).for_each(|sequence| drop(jobs.deliver(sequence, 1 + done / 2000)));
        }
    }
    let mut found = jobs.sim.finish();
    found.0.retain(|it| it.rule == "redelivery");
    assert!(found.ids().iter().all(|id| id == QUEUED), "{:?}", found.ids());
    let batch =
        found.assert_has(QUEUED, json!({"sequence": 2001})).finding.facts["suggested_batch"]
            .as_u64();
    assert!((Some(950)..Some(1050)).contains(&batch), "{batch:?}");
}

#[test]
fn an_early_ack_shows_though_the_next_message_comes_only_during_the_work() {
    let mut jobs = Jobs::new(json!({"deliver_subject": "d", "max_ack_pending": 1}));
    jobs.handle(1, 1, "+ACK");
    jobs.sim.wait_ms(500);
    let mut skipped: Option<String> = None;
    for sequence in 2..=4 {
        let first = jobs.deliver(sequence, 1);
        jobs.sim.wait_ms(1000);
        let copy = jobs.deliver(sequence, 2);
        jobs.sim.wait_ms(if sequence == 2 { 300 } else { 800 });
        skipped.replace(copy).inspect(|copy| jobs.answer(copy, "+ACK"));
        jobs.answer(&first, "+ACK");
    }
    assert_eq!(jobs.sim.finish().ids(), [UNDECIDED, EARLY]);
}
