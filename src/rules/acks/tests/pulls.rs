use super::*;

const EXPIRED: &str = "consumer-vanished/inactive-threshold";
const STOPPED: &str = "consumer-vanished/heartbeats-stopped";

#[test]
fn every_failing_status_has_a_cause_and_routine_ones_have_none() {
    for (status, cause) in [
        ("409 Exceeded MaxRequestExpires of 1.5s", Some("max-expires")),
        ("409 Exceeded MaxRequestMaxBytes of 100", Some("max-bytes")),
        ("409 Exceeded MaxWaiting", Some("max-waiting")),
        ("409 Consumer Deleted", Some("consumer-deleted")),
        ("409 Consumer is push based", Some("push-consumer")),
        ("400 Bad Request - Priority Group missing", Some("priority-group-missing")),
        ("409 Something New", Some("other")),
        ("599 Something Newer", Some("other")),
        ("409 Leadership Change", None),
        ("409 Batch Completed", None),
        ("408 Requests Pending", None),
        ("423 Nats-Pin-Id mismatch", None),
    ] {
        let mut jobs = Jobs::new(json!({}));
        let inbox = jobs.pull(json!({"batch": 5, "max_bytes": 500, "expires": 5_000_000_000u64}));
        jobs.end_pull(&inbox, status);
        let expected = Vec::from_iter(cause.map(|cause| format!("pull-rejected/{cause}")));
        assert_eq!(jobs.after(60_000).ids(), expected, "{status}");
    }
}

#[test]
fn deleting_ones_own_consumer_is_no_refusal() {
    let mut jobs = Jobs::new(json!({}));
    let inbox = jobs.pull(json!({"batch": 5}));
    jobs.sim.request(jobs.worker, "$JS.API.CONSUMER.DELETE.S.c", &[], "");
    jobs.end_pull(&inbox, "409 Consumer Deleted");
    jobs.after(100).assert_silent();
}

#[test]
fn a_top_up_that_does_not_fit_is_routine() {
    let mut jobs = Jobs::new(json!({}));
    for (max_bytes, unused) in [(1000, "100"), (500, "500")] {
        let route = format!("{} 0", jobs.pull(json!({"batch": 99, "max_bytes": max_bytes})));
        let status = "409 Message Size Exceeds MaxBytes";
        jobs.sim.status(jobs.worker, &route, status, &[("Nats-Pending-Bytes", unused)]);
    }
    jobs.after(100).assert_silent();
}

#[test]
fn a_503_is_expiry_only_after_a_long_pause_and_only_once() {
    for (pause, rule) in [(3000, EXPIRED), (500, "no-responders/")] {
        let mut jobs = Jobs::new(json!({"inactive_threshold": SECOND.as_nanos()}));
        jobs.sim.wait_ms(pause);
        for _ in 0..3 {
            let inbox = jobs.pull(json!({"batch": 1}));
            jobs.end_pull(&inbox, "503");
        }
        let ids = jobs.after(3000).ids();
        assert_eq!(ids.len(), if rule == EXPIRED { 1 } else { 3 }, "{ids:?}");
        assert!(ids.iter().all(|id| id.starts_with(rule)), "{ids:?}");
    }
}

#[test]
fn an_ack_after_the_pause_does_not_hide_the_expiry() {
    for is_confirmed in [false, true] {
        let mut jobs = Jobs::new(json!({"inactive_threshold": SECOND.as_nanos(), "ack_wait": 0}));
        let subject = jobs.deliver(1, 1);
        // The default AckWait, and then the threshold.
        jobs.sim.wait_ms(32_000);
        if is_confirmed {
            let inbox = jobs.sim.request(jobs.worker, &subject, &[], "+ACK");
            jobs.end_pull(&inbox, "503");
        } else {
            jobs.answer(&subject, "+ACK");
        }
        jobs.sim.wait_ms(10);
        let inbox = jobs.pull(json!({"batch": 1}));
        jobs.end_pull(&inbox, "503");
        jobs.after(5000).assert_has(EXPIRED, json!({"pause_ms": 32_000}));
    }
}

#[test]
fn a_consumer_that_is_deleted_under_a_long_pull_has_not_expired() {
    let mut jobs = Jobs::new(json!({"inactive_threshold": SECOND.as_nanos()}));
    for status in ["409 Consumer Deleted", "503"] {
        let inbox = jobs.pull(json!({"batch": 1}));
        jobs.sim.wait_ms(if status == "503" { 1 } else { 3000 });
        jobs.end_pull(&inbox, status);
    }
    assert!(!jobs.after(5000).ids().contains(&EXPIRED.into()));
}

#[test]
fn a_503_for_a_confirmed_ack_is_told_unless_the_client_deleted_the_consumer() {
    for has_deleted in [false, true] {
        let mut jobs = Jobs::unseen();
        let subject = jobs.deliver(1, 1);
        if has_deleted {
            jobs.sim.request(jobs.worker, "$JS.API.CONSUMER.DELETE.S.c", &[], "");
        }
        let inbox = jobs.sim.request(jobs.worker, &subject, &[], "+ACK");
        jobs.end_pull(&inbox, "503");
        let expected = Vec::from_iter((!has_deleted).then_some("consumer-vanished/ack-unheard"));
        assert_eq!(jobs.after(1000).ids(), expected);
    }
}

#[test]
fn a_pull_with_heartbeats_that_gets_none_is_over_max_waiting_only_if_others_are_served() {
    for are_others_served in [true, false] {
        let mut jobs = Jobs::new(json!({}));
        let request =
            json!({"batch": 1, "expires": 30_000_000_000u64, "idle_heartbeat": 1_000_000_000});
        let first = jobs.pull(request.clone());
        jobs.pull(request);
        jobs.sim.wait_ms(2000);
        if are_others_served {
            jobs.end_pull(&first, "100 Idle Heartbeat");
        }
        let expected = Vec::from_iter(are_others_served.then_some("pull-rejected/max-waiting"));
        assert_eq!(jobs.after(60_000).ids(), expected);
    }
}

fn beating() -> Jobs {
    let mut jobs = Jobs::new(json!({"deliver_subject": "d", "idle_heartbeat": SECOND.as_nanos()}));
    jobs.sim.send(jobs.worker, Side::Client, "SUB d 1\r\n");
    for sequence in 1..=10 {
        jobs.sim.wait_ms(900);
        if sequence < 6 {
            jobs.handle(sequence, 1, "+ACK");
        } else {
            jobs.sim.status(jobs.worker, "d 1", "100 Idle Heartbeat", &[]);
        }
    }
    jobs
}

#[test]
fn three_missed_heartbeats_are_told_once() {
    let mut jobs = beating();
    jobs.after(2900).assert_silent();
    jobs.after(60_000).assert_only(STOPPED, json!({"consumer": "c", "idle_heartbeat_ms": 1000}));
}

#[test]
fn no_heartbeat_is_owed_after_an_unsubscribe() {
    let mut jobs = beating();
    jobs.sim.send(jobs.worker, Side::Client, "SUB > 2\r\nUNSUB 1\r\n");
    jobs.after(60_000).assert_silent();
}

#[test]
fn a_heartbeat_that_is_too_large_only_for_the_rest_of_a_fetch_is_routine() {
    const TOO_LARGE: &str = "400 Bad Request - heartbeat value too large";
    let request = |expires_ms: u64| json!({"batch": 5, "expires": expires_ms * 1_000_000, "idle_heartbeat": 400_000_000});
    let mut jobs = Jobs::new(json!({}));
    let inbox = jobs.pull(request(1000));
    let pull_again_after = |jobs: &mut Jobs, millis| {
        jobs.sim.wait_ms(millis);
        jobs.sim.publish(
            jobs.worker,
            "$JS.API.CONSUMER.MSG.NEXT.S.c",
            &inbox,
            &[],
            request(600).to_string(),
        );
        jobs.end_pull(&inbox, TOO_LARGE);
        jobs.after(100)
    };
    pull_again_after(&mut jobs, 400).assert_silent();
    let found = pull_again_after(&mut jobs, 2000);
    let refusal = found.assert_only("pull-rejected/pull-heartbeat-too-large", json!({}));
    assert!(refusal.finding.summary.ends_with("heartbeat of 400 ms and an expiry of only 600 ms"));
}

#[test]
fn the_deletion_of_an_ordered_consumer_is_only_a_notice() {
    use crate::rules::finding::Severity::{Error, Info};
    for (name, severity) in [("oF54bTcc6Nl0WkZYKoX0tY_1", Info), ("worker_1", Error)] {
        let mut jobs = Jobs::unseen();
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.S.{name}");
        let inbox = jobs.sim.request(jobs.worker, &subject, &[], "");
        jobs.end_pull(&inbox, "409 Consumer Deleted");
        let found = jobs.after(100);
        assert_eq!(
            found.assert_only("pull-rejected/consumer-deleted", json!({})).finding.severity,
            severity
        );
    }
}
