//! Views that lack the start of the traffic, or a part of it.

use super::*;
use crate::analyzer::Input;
use crate::rules::finding::Confidence;

#[test]
fn terms_that_come_late_show_a_term_to_have_settled_earlier_messages() {
    let mut jobs = Jobs::unseen();
    jobs.deliver(1, 1);
    jobs.handle(2, 1, "+TERM");
    jobs.sim.wait_ms(2000);
    let settings = json!({"ack_policy": "all", "ack_wait": SECOND.as_nanos(), "max_deliver": 1});
    let reply = json!({
        "type": "io.nats.jetstream.api.v1.consumer_info_response",
        "stream_name": "S", "name": "c", "config": settings, "delivered": {"consumer_seq": 2},
    });
    let inbox = jobs.sim.request(jobs.worker, "$JS.API.CONSUMER.INFO.S.c", &[], "");
    jobs.sim.reply(jobs.worker, &inbox, reply);
    jobs.after(2000).assert_silent();
}

#[test]
fn an_ack_is_not_timed_from_another_delivery_than_its_own() {
    for (seen, acked) in [(1, 2), (2, 1)] {
        let mut jobs = Jobs::new(json!({}));
        jobs.deliver(1, seen);
        jobs.after(900);
        let subject = jobs.next_subject(1, acked);
        jobs.answer(&subject, "+ACK");
        jobs.after(500).assert_silent();
    }
}

#[test]
fn a_cause_is_only_possible_if_some_of_the_holder_s_acks_were_missed() {
    let mut jobs = Jobs::new(json!({}));
    let first = jobs.deliver(1, 1);
    jobs.after(1000);
    jobs.deliver(1, 2);
    jobs.after(500);
    jobs.sim.input(jobs.worker, Input::Gap { from: Side::Client, length: Some(60) });
    jobs.answer(&first, "+ACK");
    let found = jobs.after(500);
    assert_eq!(found.assert_only(SLOW, json!({})).finding.confidence, Confidence::Possible);
}

#[test]
fn a_stall_involves_the_client_that_pulls_in_vain() {
    let mut jobs = Jobs::new(json!({"max_ack_pending": 2, "ack_wait": (SECOND * 60).as_nanos()}));
    let holder = jobs.sim.connect("holder");
    jobs.waiting = 5;
    jobs.deliver_to(holder, 1, 1);
    jobs.deliver_to(holder, 2, 1);
    let inbox = jobs.pull(json!({"batch": 1}));
    jobs.end_pull(&inbox, "408 Request Timeout");
    let found = jobs.after(4000);
    let stall = found.assert_only("consumer-stalled/unacked-fill-window", json!({}));
    assert!(stall.finding.involved.contains(&jobs.worker));
}
