use super::*;
use crate::analyzer::Severity;
use crate::wire::stan::{PlainResponse, PubAck};

const WAIT: Duration = Duration::from_secs(30);

#[test]
fn a_takeover_after_970_copies_is_one_message_and_no_early_ack() {
    for has_acked_before in [false, true] {
        let mut sim = Simulation::new();
        let first = Member::join(&mut sim, "first", WAIT, 1);
        if has_acked_before {
            first.deliver(&mut sim, 6, 0);
            first.ack(&mut sim, 6);
        }
        for copies in 0..=970 {
            first.deliver(&mut sim, 7, copies);
            sim.wait(WAIT);
        }
        sim.close(first.0, Side::Client);
        let second = Member::join(&mut sim, "second", WAIT, 1);
        second.deliver(&mut sim, 7, 1);
        second.ack(&mut sim, 7);
        sim.wait(WAIT * 10);

        let stats = sim.analyzer.stats().consumers.listed;
        assert_eq!((stats.len(), stats[0].redelivered, stats[0].unsettled), (1, 971, Some(0)));
        let found = sim.finish();
        assert_eq!(found.ids(), [UNDECIDED, NEVER]);
        found.assert_has(NEVER, json!({"sequence": 7, "deliveries": 971}));
    }
}

#[test]
fn a_capture_that_ends_in_the_stall_names_no_cause() {
    let mut sim = Simulation::new();
    let member = Member::join(&mut sim, "signer", WAIT, 1);
    member.deliver(&mut sim, 1, 0);
    member.ack(&mut sim, 1);
    for copies in 0..40 {
        member.deliver(&mut sim, 2, copies);
        sim.wait(WAIT);
    }
    assert_eq!(sim.finish().ids(), [UNDECIDED, UNDECIDED]);
}

#[test]
fn a_retry_that_works_at_once_is_no_slow_handler() {
    let mut sim = Simulation::new();
    let member = Member::join(&mut sim, "signer", WAIT, 1);
    for sequence in 1..=20 {
        member.deliver(&mut sim, sequence, 0);
        if sequence == 2 {
            sim.wait(WAIT);
            member.deliver(&mut sim, sequence, 1);
        }
        sim.wait_ms(5);
        member.ack(&mut sim, sequence);
    }
    sim.wait(WAIT * 10);
    sim.finish().assert_only(UNDECIDED, json!({"sequence": 2}));
}

#[test]
fn early_acks_are_found_by_shape_in_a_capture_that_starts_midway() {
    let mut sim = Simulation::new();
    let member = Member::midway(&mut sim);
    for sequence in 41..=43 {
        for copies in 0..4 {
            member.deliver_sized(&mut sim, sequence, copies, 100_000);
            sim.wait(if copies < 3 { WAIT } else { WAIT / 2 });
        }
        (0..3).for_each(|_| member.ack(&mut sim, sequence - 1));
        member.ack(&mut sim, sequence);
    }
    let found = sim.finish();
    assert_eq!(found.ids(), [UNDECIDED, EARLY]);
    let facts = json!({"channel": "jobs", "ack_wait_ms": null, "estimated_ack_wait_ms": 30_000});
    found.assert_has(EARLY, facts);
}

#[test]
fn a_copy_from_a_member_out_of_sight_is_a_notice() {
    let mut sim = Simulation::new();
    let member = Member::join(&mut sim, "signer", WAIT, 1);
    for (sequence, copies) in [(1, 0), (2, 1), (4, 0), (7, 0), (5, 1)] {
        member.deliver(&mut sim, sequence, copies);
        member.ack(&mut sim, sequence);
        sim.wait_ms(500);
    }
    let found = sim.finish();
    assert_eq!(
        found.assert_only(UNDECIDED, json!({"sequence": 2})).finding.severity,
        Severity::Info
    );
}

#[test]
fn a_connect_is_known_under_any_prefix() {
    let mut sim = Simulation::new();
    let client = sim.connect("app");
    let connect = b"\x0a\x01a\x12\x08_INBOX.x\x18\x01\x22\x100123456789abcdef\x28\x05\x30\x03";
    let inbox = sim.request(client, "corp.find.prod", &[], connect);
    sim.status(client, &format!("{inbox} 0"), "503", &[]);
    sim.request(client, "corp.find.prod", &[], connect);
    sim.wait(WAIT);
    let found = sim.finish();
    assert_eq!(found.ids(), ["stan-error/unknown-cluster-id"; 2]);
    found.assert_has(
        "stan-error/unknown-cluster-id",
        json!({"cluster_id": "prod", "client_id": "a"}),
    );
}

#[test]
fn errors_in_replies_to_publishes_and_pings_are_told() {
    let mut sim = Simulation::new();
    let Member(id) = Member::join(&mut sim, "signer", WAIT, 1);
    for (guid, error) in [("g1", ""), ("g2", "stan: too many channels")] {
        let publish = format!("\x0a\x06signer\x12\x02{guid}\x1a\x03new\x2a\x01x");
        sim.publish(id, "_STAN.pub.main.new", "_STAN.acks.x", &[], publish);
        let reply = PubAck { guid: guid.into(), error: error.into() };
        sim.deliver(id, "_STAN.acks.x 4", &[], reply.encode_to_vec());
    }
    sim.take().assert_only("stan-error/other", json!({"channel": "new", "client_id": "signer"}));

    let inbox = sim.request(id, "_STAN.discover.main.pings", &[], "");
    let reply =
        PlainResponse { error: "client has been replaced or is no longer registered".into() };
    sim.deliver(id, &format!("{inbox} 0"), &[], reply.encode_to_vec());
    sim.finish().assert_only("stan-error/client-unknown", json!({"client_id": "signer"}));
}

#[test]
fn what_is_malformed_is_counted_and_skipped() {
    let mut jobs = Jobs::unseen();
    let Member(id) = Member::join(&mut jobs.sim, "signer", WAIT, 1);
    jobs.sim.deliver(id, &format!("_INBOX.in{id} 5"), &[], b"\x08\x01\x12\x7fjobs");
    jobs.sim.publish(id, &format!("_INBOX.ack{id}"), "", &[], b"\x0a\xff");
    jobs.answer("$JS.ACK.S.c.one.two", "+ACK");
    let skipped = jobs.sim.analyzer.stats().totals.skipped;
    assert_eq!((skipped["stan_message"], skipped["ack_subject"]), (2, 1));
    jobs.sim.finish().assert_silent();
}
