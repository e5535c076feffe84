//! `create-on-existing` against real servers. Each configuration is created twice, with one field
//! added or left out. The diagnosis must blame that field, and advise a delete only if the server
//! does refuse the update.

use serde_json::{Value, json};

use crate::api::{SECOND, actions, apply, operator};
use crate::natscli::assert_agrees;
use crate::support::{Diagnosis, Generation, Proxy, Raw, Server, merged};

/// With more findings of one cause, the proxy would only count them.
const PER_PROXY: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Stream,
    Consumer,
}

/// What both creates have in common. Most draw a default or are dropped by some server.
fn stream_bases() -> Value {
    json!([
        {},
        {"republish": {"dest": "copy.NAME.>"}, "max_msgs": -1},
        {"allow_msg_schedules": true},
        {"subject_delete_marker_ttl": 5 * SECOND, "deny_purge": true},
        {"sources": [{"name": "ORIGIN"}]},
        {"mirror": {"name": "ORIGIN"}},
        {"compression": "s2", "metadata": {"a": "b"}, "allow_atomic": true, "allow_batched": true, "first_seq": 5},
    ])
}

fn stream_differences() -> Value {
    json!({
        "allow_direct": true, "allow_msg_counter": true, "allow_msg_schedules": true, "allow_msg_ttl": true,
        "deny_delete": true, "discard": "new", "duplicate_window": 9 * SECOND, "max_age": 20 * SECOND,
        "max_consumers": 3, "max_msgs_per_subject": 2, "no_ack": true, "republish": {"dest": "more.NAME.>"},
        "retention": "interest", "sources": [{"name": "ORIGIN"}], "storage": "file",
        "subject_delete_marker_ttl": 2 * SECOND, "subjects": ["NAME.a"],
    })
}

fn consumer_bases() -> Value {
    json!([
        {},
        {"ack_policy": "explicit"},
        {"ack_policy": "explicit", "deliver_subject": "to.NAME"},
        {"ack_policy": "flow_control", "deliver_subject": "to.NAME"},
        {"ack_policy": "all", "priority_policy": "pinned_client", "priority_groups": ["g"]},
        {"ack_policy": "explicit", "backoff": [SECOND, 2 * SECOND], "max_deliver": 9},
    ])
}

fn consumer_differences() -> Value {
    json!({
        "ack_policy": "all", "ack_wait": 5 * SECOND, "backoff": [3 * SECOND], "deliver_policy": "new",
        "deliver_subject": "to.NAME", "description": "other", "filter_subject": "origin.a", "headers_only": true,
        "inactive_threshold": 600 * SECOND, "max_ack_pending": 7, "max_batch": 7, "max_deliver": 5,
        "max_waiting": 5, "mem_storage": true, "metadata": {"a": "b"}, "pause_until": "2099-01-01T00:00:00Z",
        "priority_timeout": 9 * SECOND, "replay_policy": "original", "sample_freq": "10",
    })
}

struct Case {
    kind: Kind,
    name: String,
    field: String,
    first: Value,
    second: Value,
}

fn cases(kind: Kind) -> Vec<Case> {
    let (bases, differences, common) = match kind {
        Kind::Stream => {
            (stream_bases(), stream_differences(), json!({"name": "NAME", "storage": "memory"}))
        }
        Kind::Consumer => {
            (consumer_bases(), consumer_differences(), json!({"durable_name": "NAME"}))
        }
    };
    let mut cases = Vec::new();
    for base in bases.as_array().unwrap() {
        for (field, value) in
            differences.as_object().unwrap().iter().filter(|it| base.get(it.0).is_none())
        {
            let without = merged(common.clone(), base.clone());
            let with = merged(without.clone(), json!({field: value}));
            for pair in [[&without, &with], [&with, &without]] {
                let name = format!("n{}", cases.len());
                let [first, second] =
                    pair.map(|it| it.to_string().replace("NAME", &name).parse().unwrap());
                cases.push(Case { kind, name, field: field.clone(), first, second });
            }
        }
    }
    cases
}

impl Case {
    /// `verb` is `create` or `update`. Returns the error's code, if there is one.
    async fn send(&self, client: &mut Raw, verb: &str, config: &Value) -> Option<u64> {
        let (operation, body) = match self.kind {
            Kind::Stream => (format!("STREAM.{}", verb.to_uppercase()), config.clone()),
            Kind::Consumer => (
                "CONSUMER.CREATE.ORIGIN".into(),
                json!({"stream_name": "ORIGIN", "action": verb, "config": config}),
            ),
        };
        client.api(&format!("{operation}.{}", self.name), body).await["error"]["err_code"].as_u64()
    }

    /// Whether the server takes the first, and refuses the second because it exists.
    async fn clashes(&self, client: &mut Raw) -> bool {
        self.send(client, "create", &self.first).await.is_none()
            && matches!(self.send(client, "create", &self.second).await, Some(10058 | 10148))
    }

    async fn check(&self, diagnosis: &Diagnosis, client: &mut Raw) -> Result<(), String> {
        if diagnosis["facts"]["field"] != self.field.as_str() {
            return Err(format!("blames {}", diagnosis["facts"]["field"]));
        }
        let Some(action) = actions(diagnosis).first() else { return Err("has no action".into()) };
        assert_agrees(diagnosis, action);
        if action["kind"].as_str().unwrap().starts_with("delete") {
            let is_updated = self.send(client, "update", &self.second).await.is_none();
            if is_updated && self.send(client, "create", &self.second).await.is_none() {
                return Err("advises a needless delete".into());
            }
        }
        if let Some(error) = apply(client, action).await.get("error") {
            return Err(format!("{action} is refused: {error}"));
        }
        match self.send(client, "create", &self.second).await {
            Some(code) => Err(format!("after {action} the create gets {code}")),
            None => Ok(()),
        }
    }
}

async fn compare(kind: Kind, generation: Generation, limits: &str) {
    if !generation.available() {
        return;
    }
    let server = Server::builder().generation(generation).jetstream(limits).start();
    let mut operator = operator(&server).await;
    let origin = json!({"subjects": ["origin.*"], "storage": "memory", "allow_direct": true});
    operator.create_stream("ORIGIN", origin).await;

    // 2.9 refuses every second create of a stream with sources.
    let can_match = |case: &Case| {
        !matches!(generation, Generation::V2_9) || case.second.get("sources").is_none()
    };
    let mut cases = cases(kind).into_iter().filter(can_match).peekable();
    let (mut checked, mut faults) = (0, Vec::new());
    while cases.peek().is_some() {
        let proxy = Proxy::start(&server);
        let (mut client, mut clashing) = (proxy.raw("app").await, Vec::new());
        while clashing.len() < PER_PROXY
            && let Some(case) = cases.next()
        {
            if case.clashes(&mut client).await {
                clashing.push(case);
            }
        }
        drop(client);
        let outcome = proxy.stop();
        for case in clashing {
            let key = if kind == Kind::Stream { "stream" } else { "consumer" };
            let is_its = |it: &&Diagnosis| {
                it.cause() == "create-on-existing" && it["facts"][key] == case.name.as_str()
            };
            let result = match outcome.diagnoses.iter().find(is_its) {
                Some(diagnosis) => case.check(diagnosis, &mut operator).await,
                None => Err("is not reported".into()),
            };
            faults.extend(
                result.err().map(|it| format!("{}, then {}: {it}", case.first, case.second)),
            );
            checked += 1;
        }
    }

    assert!(
        checked >= 80 && faults.is_empty(),
        "{} of {checked}:\n{}",
        faults.len(),
        faults.join("\n")
    );
}

const LIMITS: &str = "limits { max_ack_pending: 50, max_request_batch: 50, duplicate_window: 30s }";

#[tokio::test]
async fn streams() {
    compare(Kind::Stream, Generation::Latest, "").await;
}

#[tokio::test]
async fn streams_on_2_10_with_limits() {
    compare(Kind::Stream, Generation::V2_10, LIMITS).await;
}

#[tokio::test]
async fn streams_on_2_9() {
    compare(Kind::Stream, Generation::V2_9, "").await;
}

#[tokio::test]
async fn consumers_with_limits() {
    compare(Kind::Consumer, Generation::Latest, LIMITS).await;
}

#[tokio::test]
async fn the_same_create_of_a_consumer_that_is_not_durable_clashes_over_its_threshold() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let mut client = proxy.raw("app").await;
    client.create_stream("ORIGIN", json!({})).await;
    // With a subscriber, it does not expire.
    client.subscribe("to.c").await;
    let config = json!({"name": "c", "deliver_subject": "to.c"});
    let case = Case {
        kind: Kind::Consumer,
        name: "c".into(),
        field: "inactive_threshold".into(),
        first: config.clone(),
        second: config,
    };
    assert!(case.clashes(&mut client).await);
    let found = proxy.expect("immutable-consumer-field", "create-on-existing").await;
    found.assert_facts(json!({"field": case.field})).assert_fix("state inactive_threshold");
    let stated =
        merged(case.second.clone(), json!({"inactive_threshold": found["facts"]["current"]}));
    assert_eq!(case.send(&mut client, "create", &stated).await, None);
}

/// On 2.9 every create of a consumer is also an update, so none clashes.
#[tokio::test]
async fn consumers_on_2_10() {
    compare(Kind::Consumer, Generation::V2_10, "").await;
}
