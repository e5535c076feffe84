//! What the analyzer really allocates, against what it is allowed.

use std::ops::Range;

use serde_json::json;

use crate::analyzer::Side::{Client, Server};
use crate::analyzer::simulation::Simulation;
use crate::analyzer::{Analyzer, Settings};
use crate::memory::{MIB, Memory};

fn with_room(bytes: usize) -> Simulation {
    let settings = Settings { memory: Memory::new(bytes), ..Settings::default() };
    Simulation::with(|sink| Analyzer::new(settings, sink))
}

#[test]
fn connections_beyond_the_room_are_counted_and_their_places_come_back() {
    const ROOM: usize = 6 * MIB;
    let mut sim = with_room(ROOM);
    let mut clients = Vec::new();
    let usage =
        allocation_counter::measure(|| clients.extend((0..3000).map(|_| sim.connect("device"))));
    assert!(usage.bytes_max < ROOM as u64, "{usage:?}");
    let totals = sim.analyzer.stats().totals;
    assert!((1..2500).contains(&totals.unanalysed_connections), "{totals:?}");
    assert_eq!(totals.evicted["connections"], totals.unanalysed_connections);

    clients.into_iter().for_each(|client| sim.close(client, Client));
    sim.connect("device");
    let later = sim.analyzer.stats().totals;
    assert_eq!(later.unanalysed_connections, totals.unanalysed_connections);
    assert_eq!(later.open_connections, 1);
}

#[test]
fn a_connection_that_lost_an_unfinished_frame_is_analysed_again() {
    let mut sim = with_room(MIB);
    let client = sim.connect("bulky");
    let block = format!("NATS/1.0\r\nA: {}\r\n\r\n", "x".repeat(900_000));
    sim.send(client, Client, format!("HPUB a {0} {0}\r\n{1}", block.len(), &block[..800_000]));
    assert_eq!(sim.analyzer.stats().totals.evicted["unfinished_frames"], 1);
    sim.send(client, Client, format!("{}\r\n", &block[800_000..]));
    sim.send(client, Client, "PING\r\n");
    let inbox = sim.request(client, "prices", &[], "");
    sim.status(client, &format!("{inbox} 0"), "503", &[]);
    assert!(sim.finish().ids().iter().any(|id| id.starts_with("no-responders/")));
}

/// Clients that bring a consumer and subjects of their own, use them, and leave. Half of them
/// delete the consumer, and the rest leave it to expire.
fn visit(sim: &mut Simulation, numbers: Range<u64>) {
    for number in numbers {
        let (name, client) = (format!("v{number}"), sim.connect("visitor"));
        let config = json!({"ack_policy": "explicit", "inactive_threshold": 30_000_000_000_u64});
        sim.create_consumer(client, "ORDERS", &name, config);
        let ack = format!("$JS.ACK.ORDERS.{name}.1.{number}.1.1.0");
        sim.send(client, Client, format!("SUB events.{name} 7\r\n"));
        sim.send(client, Server, format!("MSG orders.{name} 7 {ack} 0\r\n\r\n"));
        sim.send(client, Client, format!("PUB {ack} 0\r\n\r\n"));
        if number % 2 == 0 {
            let inbox =
                sim.request(client, &format!("$JS.API.CONSUMER.DELETE.ORDERS.{name}"), &[], "");
            let kind = "io.nats.jetstream.api.v1.consumer_delete_response";
            sim.reply(client, &inbox, json!({"type": kind, "success": true}));
        }
        sim.wait_ms(200);
        sim.close(client, Client);
        sim.take();
    }
}

#[test]
fn memory_levels_off_although_no_name_is_used_twice() {
    const A_MINUTE: u64 = 300;
    let mut sim = Simulation::new();
    visit(&mut sim, 0..20 * A_MINUTE);
    let later = allocation_counter::measure(|| visit(&mut sim, 20 * A_MINUTE..25 * A_MINUTE));
    assert!(later.bytes_current < 100_000, "{later:?}");
}
