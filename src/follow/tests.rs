use std::sync::Arc;

use serde_json::{Value, json};

use super::{Options, Teller};
use crate::analyzer::simulation::Simulation;
use crate::analyzer::{Analyzer, ConnectionId, Settings, Side};
use crate::memory::{MIB, Memory};
use crate::report::Format;
use crate::track::stories::book::Following;
use crate::track::stories::selector::{Condition, Selector, StreamSequence};

type Print = Box<dyn FnMut(&str)>;

struct Run {
    sim: Simulation,
    teller: Teller<Print>,
    output: Arc<parking_lot::Mutex<String>>,
}

fn subject(pattern: &str) -> Selector {
    let condition = Condition::Subject { pattern: pattern.into(), as_topic: None };
    Selector { conditions: vec![condition], stored_as: None }
}

impl Run {
    fn new(selector: Selector) -> Self {
        Self::within(selector, Memory::default())
    }

    fn within(selector: Selector, memory: Memory) -> Self {
        let following = Some(Following { selector, keeps_payloads: false });
        let sim = Simulation::with(|sink| {
            Analyzer::new(Settings { following, memory, ..Settings::default() }, sink)
        });
        let output = Arc::<parking_lot::Mutex<String>>::default();
        let (options, shared) =
            (Options { format: Format::Json, ..Options::default() }, Arc::clone(&output));
        let print: Print = Box::new(move |text| shared.lock().push_str(text));
        Self {
            teller: Teller::new(sim.analyzer.book().unwrap(), options, print).unwrap(),
            sim,
            output,
        }
    }

    fn subscriber(&mut self, name: &str, filter: &str) -> ConnectionId {
        let id = self.sim.connect(name);
        self.sim.send(id, Side::Client, format!("SUB {filter} 1\r\n"));
        self.sim.wait_ms(50);
        id
    }

    /// A client that has made stream S on `s.>`, with consumer c.
    fn with_stream(&mut self, stream: Value, consumer: Value) -> ConnectionId {
        let id = self.sim.connect("app");
        let mut config = json!({"subjects": ["s.>"]});
        config.as_object_mut().unwrap().extend(stream.as_object().unwrap().clone());
        self.sim.create_stream(id, "S", config);
        self.sim.create_consumer(id, "S", "c", consumer);
        id
    }

    fn store(&mut self, id: ConnectionId, subject: &str, body: &str, sequence: u64) {
        let inbox = self.sim.request(id, subject, &[], body);
        self.sim.reply(id, &inbox, json!({"stream": "S", "seq": sequence}));
    }

    /// Returns the ack subject.
    fn deliver(&mut self, id: ConnectionId, subject: &str, body: &str, sequence: u64) -> String {
        let ack = format!("$JS.ACK.S.c.1.{sequence}.{sequence}.{}.0", self.sim.now.unix_nanos());
        self.sim.deliver(id, &format!("{subject} 9 {ack}"), &[], body);
        ack
    }

    fn stories(mut self) -> Vec<Value> {
        self.sim.wait_ms(500);
        let end = self.sim.now;
        self.sim.finish();
        self.teller.finish(end);
        self.output.lock().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Each story's outcomes, in one string.
    fn outcomes(self) -> Vec<String> {
        self.stories().iter().map(outcomes).collect()
    }
}

fn outcomes(story: &Value) -> String {
    let fates = story["fates"].as_array().unwrap().iter();
    Vec::from_iter(fates.map(|fate| fate["outcome"].as_str().unwrap())).join(" ")
}

#[test]
fn identical_messages_are_told_apart_by_when_each_reader_was_there() {
    let mut run = Run::new(subject("beat"));
    let publisher = run.sim.connect("heart");
    run.sim.publish(publisher, "beat", "", &[], "ok");
    run.sim.wait_ms(200);
    let slow = run.subscriber("slow", "beat");
    (0..2).for_each(|_| run.sim.publish(publisher, "beat", "", &[], "ok"));
    run.sim.wait_ms(3000);
    (0..2).for_each(|_| run.sim.deliver(slow, "beat 1", &[], "ok"));
    run.sim.send(slow, Side::Client, "UNSUB 1\r\n");
    run.sim.publish(publisher, "beat", "", &[], "ok");

    assert_eq!(run.outcomes(), ["not-yet-subscribed", "delivered", "delivered", "unsubscribed"]);
}

#[test]
fn a_queue_group_that_lags_behind_identical_messages_gets_each_once() {
    let mut run = Run::new(subject("job"));
    let members = ["one", "other"].map(|name| run.subscriber(name, "job workers"));
    let publisher = run.sim.connect("bench");
    (0..600).for_each(|_| run.sim.publish(publisher, "job", "", &[], "same"));
    run.sim.wait_ms(1000);
    for member in members {
        (0..300).for_each(|_| run.sim.deliver(member, "job 1", &[], "same"));
    }
    assert_eq!(run.outcomes(), ["delivered other-member"; 600]);
}

#[test]
fn under_ack_all_a_terminate_settles_earlier_messages_as_an_ack_does() {
    for (verb, outcome) in [("+ACK", "stored acked"), ("+TERM", "stored terminated")] {
        let mut run = Run::new(subject("s.>"));
        let app = run.with_stream(json!({}), json!({"ack_policy": "all"}));
        let [_, second] = [1, 2].map(|sequence| {
            run.store(app, "s.a", "m", sequence);
            run.deliver(app, "s.a", "m", sequence)
        });
        run.sim.publish(app, &second, "", &[], verb);
        assert_eq!(run.outcomes(), ["stored acked", outcome]);
    }
}

#[test]
fn a_delivery_that_overtakes_the_publish_ack_is_of_the_same_story() {
    let mut run = Run::new(subject("s.>"));
    let app = run.with_stream(json!({}), json!({"ack_policy": "explicit"}));
    let inboxes = [(); 2].map(|()| run.sim.request(app, "s.a", &[], "same"));
    let acks = [1, 2].map(|sequence| run.deliver(app, "s.a", "same", sequence));
    run.sim.publish(app, &acks[1], "", &[], "+TERM");
    for (inbox, sequence) in inboxes.iter().zip(1..) {
        run.sim.reply(app, inbox, json!({"stream": "S", "seq": sequence}));
    }
    run.sim.publish(app, &acks[0], "", &[], "");

    assert_eq!(run.outcomes(), ["stored acked", "stored terminated"]);
}

#[test]
fn a_publish_without_a_reply_subject_is_stored_only_if_a_consumer_shows_it() {
    let stored_as = Some(StreamSequence { stream: "S".into(), sequence: 1 });
    for (selector, expected) in [
        (subject("s.>"), &["stored delivered", "unconfirmed unseen"][..]),
        (Selector { conditions: Vec::new(), stored_as }, &["stored delivered"]),
    ] {
        let mut run = Run::new(selector);
        let app = run.with_stream(json!({}), json!({"ack_policy": "none"}));
        run.sim.publish(app, "s.a", "", &[], "first");
        run.sim.publish(app, "s.a", "", &[], "second");
        run.deliver(app, "s.a", "first", 1);

        let stories = run.stories();
        assert_eq!(Vec::from_iter(stories.iter().map(outcomes)), expected);
        assert_eq!(stories[0]["published"]["client"]["name"], "app");
        assert_eq!(stories[0]["fates"][0]["confidence"], "likely");
    }
}

#[test]
fn a_commit_numbers_the_whole_batch() {
    let mut run = Run::new(subject("s.a"));
    let app = run.with_stream(json!({}), json!({}));
    let headers = |place| {
        [("Nats-Batch-Id", "b"), ("Nats-Batch-Sequence", place), ("Nats-Batch-Commit", "1")]
    };
    let staged = run.sim.request(app, "s.a", &headers("1")[..2], "1");
    run.sim.reply(app, &staged, "");
    run.sim.publish(app, "s.a", "", &headers("2")[..2], "2");
    let commit = run.sim.request(app, "s.b", &headers("3"), "3");
    run.sim.reply(app, &commit, json!({"stream": "S", "seq": 12, "batch": "b", "count": 3}));

    let stories = run.stories();
    assert_eq!(Vec::from_iter(stories.iter().map(|it| &it["fates"][0]["sequence"])), [10, 11]);
    assert!(stories[0]["request"].is_null());
}

#[test]
fn a_last_attempt_that_times_out_is_given_up() {
    for (wait_ms, expected) in [(0, "stored unacked"), (2000, "stored given-up")] {
        let mut run = Run::new(subject("s.a"));
        let config = json!({"ack_policy": "explicit", "max_deliver": 1, "ack_wait": 2_000_000_000});
        let app = run.with_stream(json!({}), config);
        run.store(app, "s.a", "job", 1);
        run.deliver(app, "s.a", "job", 1);
        run.sim.wait_ms(wait_ms);
        assert_eq!(run.outcomes(), [expected]);
    }
}

#[test]
fn a_removal_is_still_explained_after_the_stream_has_lost_thousands_more() {
    let mut run = Run::new(subject("s.wanted"));
    let app = run.with_stream(json!({}), json!({"ack_policy": "explicit"}));
    for sequence in 1..12_000 {
        run.store(app, if sequence == 1 { "s.wanted" } else { "s.other" }, "x", sequence);
        if sequence % 2 == 1 {
            let (request, reply) = (json!({"seq": sequence}), json!({"success": true}));
            run.sim.api(app, "$JS.API.STREAM.MSG.DELETE.S", request, "stream_msg_delete", reply);
        }
        run.teller.keep_up(run.sim.now);
    }
    assert_eq!(run.stories()[0]["fates"][1]["why"], "a client deleted it");
}

#[test]
fn short_of_memory_stories_are_told_early_and_claim_nothing_of_what_follows() {
    const MESSAGES: u64 = 4000;
    let mut run = Run::within(subject("s.>"), Memory::new(4 * MIB));
    let app = run.with_stream(json!({}), json!({"ack_policy": "none"}));
    for sequence in 1..=MESSAGES {
        run.store(app, "s.a", &format!("message {sequence}"), sequence);
        run.teller.keep_up(run.sim.now);
    }
    for sequence in 1..=MESSAGES {
        run.deliver(app, "s.a", &format!("message {sequence}"), sequence);
    }

    let stories = run.stories();
    assert!(stories.iter().map(|it| it["fates"][0]["sequence"].as_u64().unwrap()).eq(1..=MESSAGES));
    let mut outcomes = Vec::from_iter(stories.iter().map(outcomes));
    outcomes.dedup();
    assert_eq!(outcomes, ["stored unseen", "stored delivered"]);
}

#[test]
fn secrets_in_names_are_masked() {
    let mut run = Run::new(subject(">"));
    let (app, seed) = (run.sim.connect("app"), nkeys::KeyPair::new_user().seed().unwrap());
    run.sim.publish(app, &format!("keys.{seed}"), "", &[("Nats-Msg-Id", &seed)], "");

    let story = &run.stories()[0];
    assert_eq!([&story["subject"], &story["msg_id"]], ["keys.***", "***"]);
}
