use serde_json::json;

use crate::analyzer::simulation::{Diagnoses, Simulation};
use crate::analyzer::{ConnectionId, Input, Side};

fn subscriber(sim: &mut Simulation, name: &str, subject_and_queue: &str) -> ConnectionId {
    let id = sim.connect(name);
    sim.send(id, Side::Client, format!("SUB {subject_and_queue} 1\r\n"));
    sim.wait_ms(200);
    id
}

/// Publishes a message, which the server delivers to each connection's sid 1.
fn send(sim: &mut Simulation, from: ConnectionId, subject: &str, to: &[ConnectionId]) {
    sim.publish(from, subject, "", &[], "x");
    to.iter().for_each(|id| sim.deliver(*id, &format!("{subject} 1"), &[], "x"));
    sim.wait_ms(20);
}

fn settled(mut sim: Simulation) -> Diagnoses {
    sim.wait_ms(60_000);
    sim.finish()
}

fn with_publisher() -> (Simulation, ConnectionId) {
    let mut sim = Simulation::new();
    let publisher = sim.connect("shop");
    (sim, publisher)
}

#[test]
fn messages_that_arrive_raise_nothing() {
    let (mut sim, shop) = with_publisher();
    let billing = subscriber(&mut sim, "billing", "orders.*");
    let workers = ["pack-1", "pack-2"].map(|name| subscriber(&mut sim, name, "orders.* pack"));
    subscriber(&mut sim, "admin", "orders.cancelled");
    for n in 0..200 {
        send(&mut sim, shop, &format!("orders.{n}"), &[billing, workers[n % 2]]);
    }
    settled(sim).assert_silent();
}

#[test]
fn a_publisher_that_nobody_hears_is_said_once() {
    let (mut sim, shop) = with_publisher();
    for n in 0..3000 {
        send(&mut sim, shop, &format!("orders.{}.{}", n % 50, ["new", "paid"][n % 2]), &[]);
    }
    settled(sim).assert_only("message-misrouted/nobody-listened", json!({"publisher": "shop"}));
}

#[test]
fn a_stream_hears_what_it_takes_and_not_what_it_nearly_does() {
    let (mut sim, shop) = with_publisher();
    sim.create_stream(shop, "ORDERS", json!({"subjects": ["orders.*"]}));
    send(&mut sim, shop, "orders.new", &[]);
    send(&mut sim, shop, "order.new", &[]);
    let facts = json!({"subject": "order.new", "stream": "ORDERS"});
    settled(sim).assert_only("message-misrouted/subject-near-miss", facts);
}

#[test]
fn each_kind_of_near_miss_is_named_once() {
    for (filter, subject, cause) in [
        ("orders.*", "orders.eu.new", "wildcard-too-narrow"),
        ("orders", "orders.new", "wildcard-too-narrow"),
        ("Orders.new", "orders.new", "subject-near-miss"),
        ("orders/new", "orders.new", "subject-near-miss"),
        ("orders*", "orders.new", "subject-near-miss"),
        ("orders.new", "orders.*", "wildcard-in-publish"),
    ] {
        let (mut sim, shop) = with_publisher();
        subscriber(&mut sim, "billing", filter);
        send(&mut sim, shop, subject, &[]);
        let facts = json!({"subject": subject, "subscription": filter});
        settled(sim).assert_only(&format!("message-misrouted/{cause}"), facts);
    }
}

#[test]
fn a_silent_subscription_is_compared_with_subjects_that_others_receive() {
    let (mut sim, shop) = with_publisher();
    let billing = subscriber(&mut sim, "billing", "orders.created");
    subscriber(&mut sim, "audit", "orders.craeted");
    subscriber(&mut sim, "refunds", "orders.created.refund");
    send(&mut sim, shop, "orders.created", &[billing]);
    settled(sim).assert_only("message-misrouted/subject-near-miss", json!({"subscriber": "audit"}));
}

#[test]
fn a_late_subscriber_misses_exactly_what_came_before() {
    let (mut sim, shop) = with_publisher();
    (0..7).for_each(|_| send(&mut sim, shop, "ticks", &[]));
    let board = sim.connect("board");
    sim.send(board, Side::Client, "SUB ticks 1\r\n");
    (0..7).for_each(|_| send(&mut sim, shop, "ticks", &[board]));
    settled(sim).assert_only("message-misrouted/subscribed-too-late", json!({"messages": 7}));
}

#[test]
fn a_publish_that_is_seen_before_the_sub_may_still_arrive() {
    let (mut sim, shop) = with_publisher();
    let board = sim.connect("board");
    sim.publish(shop, "ticks", "", &[], "x");
    sim.send(board, Side::Client, "SUB ticks 1\r\n");
    sim.deliver(board, "ticks 1", &[], "x");
    settled(sim).assert_silent();
}

#[test]
fn a_reconnect_loses_what_others_receive_meanwhile_unless_the_group_covers_it() {
    for (subscription, is_lost) in [("ticks", true), ("ticks group", false)] {
        let (mut sim, shop) = with_publisher();
        let other = subscriber(&mut sim, if is_lost { "archive" } else { "board-2" }, subscription);
        let board = subscriber(&mut sim, "board", subscription);
        send(&mut sim, shop, "ticks", &[board, other]);
        sim.close(board, Side::Server);
        (0..3).for_each(|_| send(&mut sim, shop, "ticks", &[other]));
        let board = subscriber(&mut sim, "board", subscription);
        send(&mut sim, shop, "ticks", &[board, other]);
        match is_lost {
            true => drop(
                settled(sim)
                    .assert_only("message-misrouted/subscriber-away", json!({"messages": 3})),
            ),
            false => settled(sim).assert_silent(),
        }
    }
}

#[test]
fn an_ended_subscription_is_named_with_its_reason() {
    for (unsub, ended_by) in [("UNSUB 1 2\r\n", "max-messages"), ("UNSUB 1\r\n", "unsubscribe")] {
        let (mut sim, shop) = with_publisher();
        let board = subscriber(&mut sim, "board", "ticks");
        send(&mut sim, shop, "ticks", &[board]);
        sim.send(board, Side::Client, unsub);
        send(&mut sim, shop, "ticks", &[board][..usize::from(ended_by == "max-messages")]);
        (0..3).for_each(|_| send(&mut sim, shop, "ticks", &[]));
        settled(sim)
            .assert_only("message-misrouted/subscription-ended", json!({"ended_by": ended_by}));
    }
}

#[test]
fn a_client_without_echo_does_not_hear_itself() {
    let mut sim = Simulation::new();
    let chat = sim.connect_with(json!({"name": "chat", "echo": false}), json!({}));
    sim.send(chat, Side::Client, "SUB room 1\r\n");
    send(&mut sim, chat, "room", &[]);
    settled(sim).assert_only("message-misrouted/no-echo", json!({"subject": "room"}));
}

#[test]
fn a_subscription_that_is_sent_nothing_is_reported_unless_there_was_a_gap() {
    for has_gap in [false, true] {
        let (mut sim, shop) = with_publisher();
        let board = subscriber(&mut sim, "board", "ticks");
        send(&mut sim, shop, "ticks", &[]);
        if has_gap {
            sim.input(board, Input::Gap { from: Side::Server, length: None });
        }
        let expected = ["message-misrouted/not-delivered"];
        assert_eq!(settled(sim).ids(), expected[..usize::from(!has_gap)]);
    }
}

#[test]
fn a_subscription_from_before_the_capture_counts_once_it_receives() {
    let (mut sim, shop) = with_publisher();
    let old = sim.open(false);
    sim.send(old, Side::Server, "PING\r\n");
    (0..5).for_each(|n| send(&mut sim, shop, &format!("orders.{n}"), &[old]));
    settled(sim).assert_silent();
}

#[test]
fn a_denied_publish_or_subscription_is_left_to_its_own_rule() {
    let (mut sim, shop) = with_publisher();
    let board = subscriber(&mut sim, "board", "ticks");
    sim.send(board, Side::Server, "-ERR 'Permissions Violation for Subscription to \"ticks\"'\r\n");
    send(&mut sim, shop, "ticks", &[]);
    send(&mut sim, shop, "secret", &[]);
    sim.send(shop, Side::Server, "-ERR 'Permissions Violation for Publish to \"secret\"'\r\n");
    let ids = settled(sim).ids();
    assert!(ids.len() == 2 && ids.iter().all(|id| id.starts_with("permission-denied")), "{ids:?}");
}

#[test]
fn two_subscriptions_of_one_connection_get_a_message_twice() {
    let (mut sim, shop) = with_publisher();
    let board = subscriber(&mut sim, "board", "orders.>");
    sim.send(board, Side::Client, "SUB orders.new 2\r\n");
    send(&mut sim, shop, "orders.new", &[board]);
    sim.deliver(board, "orders.new 2", &[], "x");
    let facts = json!({"subscription": "orders.new", "other_subscription": "orders.>"});
    settled(sim).assert_only("message-misrouted/overlapping-subscriptions", facts);
}

#[test]
fn queue_groups_are_compared_with_the_names_of_their_members() {
    for (members, cause) in [
        ([("mail-1", "jobs"), ("mail-2", "jobs")], "replicas-without-queue-group"),
        ([("mail", "jobs host1"), ("mail", "jobs host2")], "replicas-without-queue-group"),
        ([("mail", "jobs q"), ("audit", "jobs q")], "queue-group-shared"),
    ] {
        let (mut sim, shop) = with_publisher();
        let ids = members.map(|(name, subscription)| subscriber(&mut sim, name, subscription));
        ids.iter().for_each(|id| send(&mut sim, shop, "jobs", &[*id]));
        settled(sim).assert_only(&format!("message-misrouted/{cause}"), json!({"subject": "jobs"}));
    }
}

#[test]
fn a_member_is_idle_only_beyond_chance() {
    for (messages, expected) in [(10, &[][..]), (100, &["message-misrouted/queue-member-idle"])] {
        let (mut sim, shop) = with_publisher();
        let [busy, _] = ["mail-1", "mail-2"].map(|name| subscriber(&mut sim, name, "jobs q"));
        (0..messages).for_each(|_| send(&mut sim, shop, "jobs", &[busy]));
        assert_eq!(settled(sim).ids(), expected);
    }
}

#[test]
fn replies_to_a_custom_inbox_are_not_publishes_to_nobody() {
    let mut sim = Simulation::new();
    let service = subscriber(&mut sim, "quotes", "quote");
    let inbox = "acme.0f8fad5b-d9cb-469f-a165-70867728950e.1";
    sim.deliver(service, &format!("quote 1 {inbox}"), &[], "?");
    send(&mut sim, service, inbox, &[]);
    settled(sim).assert_silent();
}

#[test]
fn a_subscriber_on_an_unrelated_server_is_out_of_reach() {
    let (mut sim, shop) = with_publisher();
    sim.server_port += 1;
    let board = sim.connect_with(json!({"name": "board"}), json!({"server_id": "M"}));
    sim.send(board, Side::Client, "SUB ticks 1\r\n");
    send(&mut sim, shop, "ticks", &[]);
    settled(sim).assert_only("message-misrouted/other-server", json!({"subscriber": "board"}));
}

#[test]
fn a_plain_subscription_does_not_read_what_a_stream_holds() {
    let (mut sim, shop) = with_publisher();
    sim.create_stream(shop, "ORDERS", json!({"subjects": ["orders.*"]}));
    send(&mut sim, shop, "orders.new", &[]);
    subscriber(&mut sim, "billing", "orders.*");
    settled(sim).assert_has("message-misrouted/subscribed-too-late", json!({"stream": "ORDERS"}));
}
