//! Provokes JetStream errors from a real server, and checks the diagnosis of each.

mod support;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use support::{Diagnosis, Proxy, Raw, Server, merged};

/// A request, and what it must be diagnosed as.
struct Case {
    code: u64,
    cause: &'static str,
    subject: String,
    header: Option<(&'static str, &'static str)>,
    body: String,
    /// The field or header to be named, with the value that the request gave it.
    field: Option<&'static str>,
    limit: Option<Value>,
}

impl Case {
    fn new(code: u64, cause: &'static str, subject: &str, body: impl ToString) -> Self {
        let (subject, body) = (subject.to_owned(), body.to_string());
        Self { code, cause, subject, header: None, body, field: None, limit: None }
    }

    fn field(self, field: &'static str) -> Self {
        Self { field: Some(field), ..self }
    }

    fn limit(self, limit: impl Into<Value>) -> Self {
        Self { limit: Some(limit.into()), ..self }
    }

    fn header(self, name: &'static str, value: &'static str) -> Self {
        Self { header: Some((name, value)), ..self }.field(name)
    }

    fn value(&self, field: &str) -> Value {
        let in_body = || {
            let body: Value = serde_json::from_str(&self.body).unwrap();
            field.split('.').fold(&body, |value, key| &value[key]).clone()
        };
        self.header.map_or_else(in_body, |(_, value)| value.into())
    }

    fn check(&self, diagnosis: &Diagnosis) {
        assert_eq!(diagnosis["server_error"]["err_code"], self.code, "{diagnosis}");
        assert!(diagnosis["fixes"][0].is_string(), "{diagnosis}");
        diagnosis.assert_facts(json!({"subject": self.subject}));
        if let Some(field) = self.field {
            diagnosis.assert_facts(json!({"field": field, "value": self.value(field)}));
        }
        if let Some(limit) = &self.limit {
            diagnosis.assert_facts(json!({"limit": limit}));
        }
    }
}

fn api(code: u64, cause: &'static str, operation: &str, body: impl ToString) -> Case {
    Case::new(code, cause, &format!("$JS.API.{operation}"), body)
}

fn stream(code: u64, cause: &'static str, config: Value) -> Case {
    api(code, cause, "STREAM.CREATE.NEW", merged(json!({"name": "NEW"}), config))
}

fn consumer_of(stream: &str, code: u64, cause: &'static str, config: Value) -> Case {
    let config = merged(json!({"durable_name": "c", "ack_policy": "explicit"}), config);
    let request = json!({"stream_name": stream, "config": config});
    api(code, cause, &format!("CONSUMER.CREATE.{stream}.c"), request)
}

fn consumer(code: u64, cause: &'static str, config: Value) -> Case {
    consumer_of("PLAIN", code, cause, config)
}

fn publish(code: u64, cause: &'static str, subject: &str) -> Case {
    Case::new(code, cause, subject, "")
}

const PAYLOAD: &str = "a payload that is not to be shown";

#[rustfmt::skip]
fn stream_cases() -> Vec<Case> {
    let mirror = |more| json!({"mirror": merged(json!({"name": "PLAIN"}), more)});
    let mirror_with = |more| merged(mirror(json!({})), more);
    let source = |more| json!({"sources": [merged(json!({"name": "PLAIN"}), more)]});
    let transforms = |pairs: &[(&str, &str)]| {
        json!({"subject_transforms": Value::from_iter(pairs.iter().map(|(src, dest)| json!({"src": src, "dest": dest})))})
    };
    let filter = json!({"filter_subject": "plain.a"});
    vec![
        stream(10025, "unknown-field", json!({"password": PAYLOAD})),
        stream(10025, "duration-not-a-number", json!({"max_age": "1h"})).field("max_age"),
        stream(10028, "memory-resources-exceeded", json!({"storage": "memory", "max_bytes": 1 << 30})).field("max_bytes"),
        stream(10047, "storage-resources-exceeded", json!({"max_bytes": 1 << 30})).field("max_bytes"),
        stream(10052, "max-age-too-small", json!({"max_age": 60})).field("max_age").limit("100ms"),
        stream(10052, "too-many-replicas", json!({"num_replicas": 7})).field("num_replicas").limit(5),
        stream(10052, "own-subjects-overlap", json!({"subjects": ["n.*", "n.a"]})).field("subjects"),
        stream(10056, "stream-mismatch", json!({"name": "OTHER"})).field("name"),
        stream(10074, "stream-replicas-not-supported", json!({"num_replicas": 3})).field("num_replicas"),
        stream(10133, "replicas-count-cannot-be-negative", json!({"num_replicas": -1})).field("num_replicas"),
        api(10128, "stream-name-contains-path-separators", "STREAM.CREATE.a/b", json!({"name": "a/b"})).field("name"),
        stream(10155, "stream-transform-invalid-source", json!({"subject_transform": {"src": "a..b", "dest": "c"}})).field("subject_transform.src"),
        stream(10156, "stream-transform-invalid-destination", json!({"subject_transform": {"src": "a.*", "dest": "b.{{wildcard(2)}}"}})).field("subject_transform.dest"),
        stream(10157, "pedantic-window-over-max-age", json!({"pedantic": true, "max_age": 1_000_000_000})).field("max_age"),
        stream(10030, "mirror-max-message-size-too-big", json!({"mirror": {"name": "SMALL"}, "max_msg_size": 1})).field("max_msg_size"),
        stream(10031, "mirror-with-sources", mirror_with(source(json!({})))).field("mirror.name"),
        stream(10034, "mirror-with-subjects", mirror_with(json!({"subjects": ["m"]}))).field("subjects"),
        stream(10142, "mirror-invalid-stream-name", mirror(json!({"name": "a.b"}))).field("mirror.name"),
        stream(10143, "mirror-with-first-seq", mirror_with(json!({"first_seq": 5}))).field("first_seq"),
        stream(10150, "mirror-multiple-filters-not-allowed", mirror(merged(transforms(&[("a", "b")]), filter.clone()))).field("mirror.filter_subject"),
        stream(10151, "mirror-invalid-subject-filter", mirror(transforms(&[("a..b", "c")]))).field("mirror.subject_transforms"),
        stream(10152, "mirror-overlapping-subject-filters", mirror(transforms(&[("a.*", ""), ("a.b", "")]))).field("mirror.subject_transforms"),
        stream(10154, "mirror-invalid-transform-destination", mirror(transforms(&[("a.*", "b.{{wildcard(2)}}")]))).field("mirror.subject_transforms"),
        stream(10173, "mirror-with-counters", mirror_with(json!({"allow_msg_counter": true}))).field("allow_msg_counter"),
        stream(10186, "mirror-with-msg-schedules", mirror_with(json!({"allow_msg_schedules": true}))).field("allow_msg_schedules"),
        stream(10198, "mirror-with-atomic-publish", mirror_with(json!({"allow_atomic": true}))).field("allow_atomic"),
        stream(10021, "stream-external-api-overlap", mirror(json!({"external": {"api": "$JS.API"}}))).field("mirror.external.api"),
        stream(10024, "stream-invalid-external-delivery-subj", mirror(json!({"external": {"api": "far", "deliver": "d.*"}}))).field("mirror.external.deliver"),
        stream(10046, "source-max-message-size-too-big", json!({"sources": [{"name": "SMALL"}], "max_msg_size": 1})).field("max_msg_size"),
        stream(10140, "source-duplicate-detected", json!({"sources": [{"name": "PLAIN"}, {"name": "PLAIN"}]})).field("sources"),
        stream(10141, "source-invalid-stream-name", source(json!({"name": "a.b"}))).field("sources"),
        stream(10144, "source-multiple-filters-not-allowed", source(merged(transforms(&[("a", "b")]), filter))).field("sources"),
        stream(10145, "source-invalid-subject-filter", source(transforms(&[("a..b", "c")]))).field("sources"),
        stream(10146, "source-invalid-transform-destination", source(transforms(&[("a.*", "b.{{wildcard(2)}}")]))).field("sources"),
        stream(10147, "source-overlapping-subject-filters", source(transforms(&[("a.*", ""), ("a.b", "")]))).field("sources"),
        stream(10187, "source-with-msg-schedules", merged(source(json!({})), json!({"allow_msg_schedules": true}))).field("allow_msg_schedules"),
    ]
}

#[rustfmt::skip]
fn consumer_cases() -> Vec<Case> {
    let push = |more| merged(json!({"deliver_subject": "to.me"}), more);
    let request = |config| json!({"stream_name": "PLAIN", "config": config});
    vec![
        api(10017, "consumer-durable-name-not-match-subject", "CONSUMER.DURABLE.CREATE.PLAIN.a", request(json!({"durable_name": "b"}))).field("config.durable_name"),
        api(10018, "consumer-durable-name-not-set", "CONSUMER.DURABLE.CREATE.PLAIN.a", request(json!({}))),
        api(10020, "consumer-ephemeral-with-durable-name", "CONSUMER.CREATE.PLAIN", request(json!({"durable_name": "a"}))).field("config.durable_name"),
        api(10127, "consumer-name-contains-path-separators", "CONSUMER.CREATE.PLAIN.a/b", request(json!({"name": "a/b"}))).field("config.name"),
        api(10131, "consumer-create-filter-subject-mismatch", "CONSUMER.CREATE.PLAIN.c.plain.a", request(json!({"name": "c", "filter_subject": "plain.b"}))).field("config.filter_subject"),
        api(10137, "consumer-multiple-filters-not-allowed", "CONSUMER.CREATE.PLAIN.c.plain.a", request(json!({"name": "c", "filter_subjects": ["plain.a"]}))).field("config.filter_subjects"),
        api(10149, "consumer-does-not-exist", "CONSUMER.CREATE.SMALL.u", json!({"stream_name": "SMALL", "action": "update", "config": {"durable_name": "u"}})).field("action"),
        consumer_of("FULL", 10026, "maximum-consumers-limit", json!({})).limit(1),
        consumer(10079, "consumer-deliver-to-wildcards", json!({"deliver_subject": "to.*"})).field("config.deliver_subject"),
        consumer(10080, "consumer-push-max-waiting", push(json!({"max_waiting": 5}))).field("config.max_waiting"),
        consumer(10081, "consumer-deliver-cycle", json!({"deliver_subject": "plain.again"})).field("config.deliver_subject"),
        consumer(10082, "consumer-max-pending-ack-policy-required", push(json!({"ack_policy": "none", "max_ack_pending": 5}))).field("config.max_ack_pending"),
        consumer(10083, "consumer-small-heartbeat", push(json!({"idle_heartbeat": 5}))).field("config.idle_heartbeat").limit("100ms"),
        consumer(10086, "consumer-pull-with-rate-limit", json!({"rate_limit_bps": 1000})).field("config.rate_limit_bps"),
        consumer(10088, "consumer-hb-requires-push", json!({"idle_heartbeat": 1_000_000_000})).field("config.idle_heartbeat"),
        consumer(10089, "consumer-fc-requires-push", json!({"flow_control": true})).field("config.flow_control"),
        consumer(10090, "consumer-direct-requires-push", json!({"direct": true})).field("config.direct"),
        consumer(10091, "consumer-direct-requires-ephemeral", push(json!({"direct": true}))).field("config.direct"),
        consumer(10094, "start-sequence-with-other-policy", json!({"deliver_policy": "all", "opt_start_seq": 5})).field("config.deliver_policy"),
        consumer(10095, "consumer-invalid-sampling", json!({"sample_freq": "often"})).field("config.sample_freq"),
        consumer(10107, "consumer-description-too-long", json!({"description": "x".repeat(5000)})).limit(4096),
        consumer(10108, "consumer-with-flow-control-needs-heartbeats", push(json!({"flow_control": true}))).field("config.flow_control"),
        consumer(10112, "consumer-invalid-deliver-subject", json!({"deliver_subject": "to..me"})).field("config.deliver_subject"),
        consumer(10115, "consumer-max-request-expires-too-small", json!({"max_expires": 5})).field("config.max_expires").limit("1ms"),
        consumer(10116, "consumer-max-deliver-backoff", json!({"max_deliver": 1, "backoff": [1_000_000_000, 2_000_000_000u64]})).field("config.max_deliver"),
        consumer(10121, "consumer-max-pending-ack-excess", json!({"max_ack_pending": 5000})).field("config.max_ack_pending").limit(2000),
        consumer(10125, "consumer-max-request-batch-exceeded", json!({"max_batch": 500})).field("config.max_batch").limit(100),
        consumer(10135, "consumer-metadata-length", json!({"metadata": {"k": "x".repeat(140_000)}})),
        consumer(10136, "consumer-duplicate-filter-subjects", json!({"filter_subject": "plain.a", "filter_subjects": ["plain.b"]})).field("config.filter_subject"),
        consumer(10138, "consumer-overlapping-subject-filters", json!({"filter_subjects": ["plain.*", "plain.b"]})).field("config.filter_subjects"),
        consumer(10139, "consumer-empty-filter", json!({"filter_subjects": ["plain.a", ""]})).field("config.filter_subjects"),
        consumer_of("SMALL", 10153, "consumer-inactive-threshold-excess", json!({"inactive_threshold": 9_000_000_000u64})).field("config.inactive_threshold"),
        consumer(10159, "consumer-priority-policy-without-group", json!({"priority_policy": "overflow"})).field("config.priority_policy"),
        consumer(10161, "consumer-empty-group-name", json!({"priority_policy": "overflow", "priority_groups": [""]})).field("config.priority_groups"),
        consumer(10162, "consumer-invalid-group-name", json!({"priority_policy": "overflow", "priority_groups": ["a b"]})).field("config.priority_groups"),
        consumer(10178, "consumer-push-with-priority-group", push(json!({"priority_policy": "overflow", "priority_groups": ["a"]}))).field("config.priority_policy"),
        consumer(10196, "consumer-priority-group-with-policy-none", json!({"priority_groups": ["a"]})).field("config.priority_groups"),
        consumer(10197, "consumer-pinned-ttl-without-priority-policy-none", json!({"priority_timeout": 1_000_000_000})).field("config.priority_timeout"),
        consumer(10184, "consumer-back-off-negative", json!({"backoff": [1_000_000_000, -1]})).field("config.backoff"),
        consumer_of("QUEUE", 10084, "consumer-pull-requires-ack", json!({"ack_policy": "none"})).field("config.ack_policy"),
        consumer_of("QUEUE", 10098, "consumer-wq-requires-explicit-ack", json!({"ack_policy": "all"})).field("config.ack_policy"),
        consumer_of("QUEUE", 10099, "consumer-wq-multiple-unfiltered", json!({})),
        consumer_of("QUEUE", 10100, "consumer-wq-consumer-not-unique", json!({"filter_subject": "queue.a"})).field("config.filter_subject"),
        consumer_of("QUEUE", 10101, "consumer-wq-consumer-not-deliver-all", json!({"filter_subject": "queue.b", "deliver_policy": "new"})).field("config.deliver_policy"),
    ]
}

#[rustfmt::skip]
fn other_cases() -> Vec<Case> {
    vec![
        api(10003, "bad-request", "STREAM.PURGE.PLAIN", json!({"seq": 1, "keep": 1})).field("seq"),
        api(10010, "cluster-required", "STREAM.LEADER.STEPDOWN.PLAIN", ""),
        api(10014, "consumer-not-found", "CONSUMER.INFO.SEALED.nobody", ""),
        api(10015, "snapshot-deliver-subject-invalid", "STREAM.SNAPSHOT.PLAIN", json!({"deliver_subject": "a..b"})).field("deliver_subject"),
        api(10037, "no-message-found", "STREAM.MSG.GET.PLAIN", json!({"seq": 99})).field("seq"),
        api(10038, "not-empty-request", "STREAM.DELETE.PLAIN", json!({"force": true})),
        api(10057, "delete-beyond-last-sequence", "STREAM.MSG.DELETE.FULL", json!({"seq": 99})).field("seq"),
        api(10059, "stream-not-found", "STREAM.PURGE.NOWHERE", ""),
        api(10109, "stream-sealed", "STREAM.PURGE.SEALED", ""),
        api(10110, "stream-purge-failed", "STREAM.PURGE.SMALL", ""),
        api(10130, "stream-name-exist-restore-failed", "STREAM.RESTORE.PLAIN", json!({"config": {"name": "PLAIN"}})).field("config.name"),
        Case::new(10054, "stream-message-exceeds-maximum", "small.a", PAYLOAD).limit(8),
        publish(10060, "stream-not-match", "plain.a").header("Nats-Expected-Stream", "OTHER"),
        publish(10070, "stream-wrong-last-msg-id", "plain.a").header("Nats-Expected-Last-Msg-Id", "m-1"),
        Case::new(10077, "stream-full-messages", "full.a", PAYLOAD).limit(1),
        publish(10165, "message-ttl-invalid", "timed.a").header("Nats-TTL", "soon"),
        publish(10166, "message-ttl-disabled", "plain.a").header("Nats-TTL", "5s"),
        publish(10168, "message-incr-disabled", "plain.a").header("Nats-Incr", "+1"),
        publish(10169, "message-incr-missing", "count.a"),
        Case::new(10170, "message-incr-payload", "count.a", PAYLOAD).header("Nats-Incr", "+1"),
        publish(10171, "message-incr-invalid", "count.a").header("Nats-Incr", "one"),
        publish(10188, "message-schedules-disabled", "plain.a").header("Nats-Schedule", "@at 2099-01-01T00:00:00Z"),
        publish(10189, "message-schedules-pattern-invalid", "timed.a").header("Nats-Schedule", "whenever"),
    ]
}

async fn prepare(client: &mut Raw) {
    let mut call = async |operation: String, body: Value| {
        let reply = client.api(&operation, body).await;
        assert!(reply["error"].is_null(), "{operation}: {reply}");
    };
    let limits = json!({"inactive_threshold": 5_000_000_000u64});
    for (name, config) in [
        ("PLAIN", json!({})),
        ("SMALL", json!({"max_msg_size": 8, "deny_purge": true, "consumer_limits": limits})),
        ("FULL", json!({"max_msgs": 1, "discard": "new", "max_consumers": 1})),
        ("QUEUE", json!({"retention": "workqueue"})),
        ("TIMED", json!({"allow_msg_ttl": true, "allow_msg_schedules": true})),
        ("COUNT", json!({"allow_msg_counter": true})),
        ("SEALED", json!({})),
    ] {
        let subjects = [format!("{}.*", name.to_lowercase())];
        let config = merged(json!({"name": name, "subjects": subjects}), config);
        call(format!("STREAM.CREATE.{name}"), config).await;
    }
    call("STREAM.UPDATE.SEALED".into(), json!({"name": "SEALED", "sealed": true})).await;
    for (stream, filter) in [("FULL", "full.a"), ("QUEUE", "queue.a")] {
        let config =
            json!({"durable_name": "first", "ack_policy": "explicit", "filter_subject": filter});
        call(
            format!("CONSUMER.CREATE.{stream}.first"),
            json!({"stream_name": stream, "config": config}),
        )
        .await;
    }
    client.request("full.a", &[], "").await;
}

#[tokio::test]
async fn each_error_is_named_with_its_field_and_its_limit() {
    let limits = "max_memory_store: 10MB, max_file_store: 10MB, limits { max_ack_pending: 2000, max_request_batch: 100 }";
    let server = Server::builder().jetstream(limits).start();
    let proxy = Proxy::start(&server);
    let mut client = proxy.raw("tester").await;
    prepare(&mut client).await;

    let cases: Vec<Case> =
        [stream_cases(), consumer_cases(), other_cases()].into_iter().flatten().collect();
    let mut surprises = Vec::new();
    for case in &cases {
        let reply = client.request(&case.subject, case.header.as_slice(), &case.body).await.json();
        if reply["error"]["err_code"] != case.code {
            surprises.push(format!("{} {}: {:.300}", case.code, case.cause, reply.to_string()));
            client.api("STREAM.DELETE.NEW", Value::Null).await;
            client.api("CONSUMER.DELETE.PLAIN.c", Value::Null).await;
        }
    }
    assert!(surprises.is_empty(), "the server answered otherwise: {surprises:#?}");

    let outcome = proxy.stop();
    cases.iter().for_each(|case| case.check(outcome.expect("api-error", case.cause)));
    // On a slow machine, the consumer that nobody pulls from has waited long enough for a notice.
    let reported = outcome.diagnoses.iter().filter(|it| it.rule() != "messages-waiting");
    assert_eq!(reported.count(), cases.len(), "{outcome}");
    assert!(!outcome.to_string().contains(PAYLOAD));
    let codes: BTreeSet<u64> = cases.iter().map(|case| case.code).collect();
    assert!(codes.len() >= 80, "only {} codes", codes.len());
}
