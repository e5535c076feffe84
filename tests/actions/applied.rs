//! Each kind of action: the fault on a real server, the action from its diagnosis, and the fault gone.

use serde_json::{Value, json};

use crate::api::{SECOND, action, actions, apply, assert_ok, operator, put_consumer};
use crate::natscli::commands_in;
use crate::support::{Generation, Message, Proxy, Raw, Server, merged};

/// A server with the stream `S`, which has `messages` on `s.a`, and a client behind a proxy.
struct Stage {
    server: Server,
    proxy: Proxy,
    client: Raw,
}

impl Stage {
    async fn new(server: Server, stream: Value, messages: usize) -> Self {
        let proxy = Proxy::start(&server);
        let mut client = proxy.raw("app").await;
        client.create_stream("S", merged(json!({"subjects": ["s.*"]}), stream)).await;
        for _ in 0..messages {
            assert_ok(&client.request("s.a", &[], "x").await.json());
        }
        Self { server, proxy, client }
    }

    /// Creates or updates the durable `c`.
    async fn durable(&mut self, config: Value) -> Value {
        let config = merged(json!({"durable_name": "c", "ack_policy": "explicit"}), config);
        put_consumer(&mut self.client, "S", config).await
    }

    async fn apply(&self, action: &Value) {
        assert_ok(&apply(&mut operator(&self.server).await, action).await);
    }
}

/// The first message or status that a pull brings.
async fn pull(client: &mut Raw, consumer: &str, request: Value) -> Message {
    let inbox = client.inbox().await;
    let subject = format!("$JS.API.CONSUMER.MSG.NEXT.S.{consumer} {inbox}");
    client.publish(&subject, &[], request.to_string()).await;
    client.message().await
}

/// The stream sequence of a delivery.
#[track_caller]
fn sequence(message: &Message) -> u64 {
    let ack = message.reply.as_ref().unwrap_or_else(|| panic!("no delivery: {message:?}"));
    ack.rsplit('.').nth(3).unwrap().parse().unwrap()
}

#[tokio::test]
async fn an_update_lets_a_stream_take_the_publish_that_it_refused() {
    let batch = [("Nats-Batch-Id", "b"), ("Nats-Batch-Sequence", "1"), ("Nats-Batch-Commit", "1")];
    let schedule =
        [("Nats-Schedule", "@at 2099-01-01T00:00:00Z"), ("Nats-Schedule-Target", "n3.b")];
    let full = |limit: &str, most: u64| json!({limit: most, "discard": "new"});
    let cases: [(&str, Value, &[_], &str); 7] = [
        ("-f", json!({}), &[("Nats-Rollup", "sub")], "rollups-not-allowed"),
        ("@notes", json!({}), &batch, "atomic-disabled"),
        ("a`b'c;$(d)", json!({}), &[("Nats-TTL", "5m")], "message-ttl-disabled"),
        ("LATER", json!({}), &schedule, "message-schedules-disabled"),
        ("SMALL", json!({"max_msg_size": 8}), &[], "stream-message-exceeds-maximum"),
        ("FEW", full("max_msgs", 1), &[], "stream-full-messages"),
        ("TIGHT", full("max_bytes", 80), &[], "stream-full-bytes"),
    ];
    let mut stage = Stage::new(Server::start(), json!({}), 0).await;
    for (number, (name, config, headers, cause)) in cases.into_iter().enumerate() {
        let (subject, body) = (format!("n{number}.a"), "x".repeat(100));
        let config = merged(json!({"subjects": [format!("n{number}.*")]}), config);
        stage.client.create_stream(name, config).await;
        assert_ok(&stage.client.request(&subject, &[], "x").await.json());
        stage.client.request(&subject, headers, &body).await;

        let found = stage.proxy.expect_where(cause, |it| it.cause() == cause).await;
        stage.apply(action(&found, "update-stream", "safe")).await;
        assert_eq!(
            stage.client.request(&subject, headers, &body).await.json()["seq"],
            2,
            "{cause}"
        );
    }
}

#[tokio::test]
async fn an_update_gives_a_stream_the_subject_that_it_just_missed() {
    let mut stage =
        Stage::new(Server::start(), json!({"subjects": ["s.*", "s.b.c", "t"]}), 1).await;
    stage.client.request("s.a.b", &[], "x").await;
    let found = stage.proxy.expect("no-responders", "no-stream-for-subject").await;
    stage.apply(action(&found, "update-stream", "safe")).await;
    for subject in ["s.a.b", "s.a", "s.b.c", "t"] {
        assert_eq!(stage.client.request(subject, &[], "x").await.json()["stream"], "S");
    }
}

#[tokio::test]
async fn an_update_gives_a_source_back_its_way_to_another_domain() {
    let server = Server::builder().jetstream("domain: hub").start();
    let external = json!({"api": "$JS.hub.API", "deliver": "copies"});
    let mut stage =
        Stage::new(server, json!({"sources": [{"name": "T", "external": external}]}), 0).await;
    let update = json!({"name": "S", "subjects": ["s.*"], "sources": [{"name": "T"}]});
    assert_ok(&stage.client.api("STREAM.UPDATE.S", update).await);
    let found = stage.proxy.expect("stream-source-broken", "external-dropped-by-update").await;
    stage.apply(action(&found, "update-stream", "safe")).await;
    let info = stage.client.api("STREAM.INFO.S", Value::Null).await;
    assert_eq!(info["config"]["sources"][0]["external"], external);
}

#[tokio::test]
async fn a_secret_in_a_configuration_reaches_neither_the_action_nor_its_sentence() {
    let mut stage = Stage::new(Server::start(), json!({}), 0).await;
    let config = json!({"name": "S", "subjects": ["s.*"], "description": "password=hunter2", "metadata": {"token.db": "hunter2"}});
    stage.client.api("STREAM.CREATE.S", config).await;
    let found = stage.proxy.expect("immutable-stream-field", "create-on-existing").await;
    assert_eq!(action(&found, "update-stream", "safe")["set"]["metadata"]["token.db"], "***");
    assert!(!found.to_string().contains("hunter2"), "{found}");
}

#[tokio::test]
async fn an_update_allows_direct_gets_and_its_command_leaves_acks_off() {
    let mut stage = Stage::new(Server::start(), json!({"no_ack": true}), 0).await;
    let get = async |client: &mut Raw| {
        client.request("$JS.API.DIRECT.GET.S", &[], r#"{"seq":1}"#).await.headers
    };
    assert!(get(&mut stage.client).await.starts_with("NATS/1.0 503"));
    let found = stage.proxy.expect("no-responders", "direct-get-unavailable").await;
    stage.apply(action(found.assert_fix("--no-ack --allow-direct"), "update-stream", "safe")).await;
    assert!(get(&mut stage.client).await.starts_with("NATS/1.0 404"));
}

#[tokio::test]
async fn an_update_that_another_setting_excludes_is_no_action() {
    let mut stage = Stage::new(Server::start(), json!({"persist_mode": "async"}), 0).await;
    stage.client.request("s.a", &[("Nats-Batch-Id", "b"), ("Nats-Batch-Sequence", "1")], "x").await;
    let found = stage.proxy.expect("batch-rejected", "atomic-disabled").await;
    assert!(actions(found.assert_fix("while the stream has persist_mode async")).is_empty());
    let update = json!({"kind": "update-stream", "stream": "S", "set": {"allow_atomic": true}});
    assert_eq!(apply(&mut stage.client, &update).await["error"]["err_code"], 10052);
}

#[tokio::test]
async fn an_update_lets_a_consumer_take_the_pull_that_it_refused_even_if_natscli_cannot_send_it() {
    let cases = [
        ("max-batch", json!({"durable_name": "a", "max_batch": 2}), json!({"batch": 5})),
        (
            "max-bytes",
            json!({"durable_name": "b", "max_bytes": 9}),
            json!({"batch": 1, "max_bytes": 999}),
        ),
        (
            "max-expires",
            json!({"durable_name": "c", "max_expires": SECOND}),
            json!({"batch": 1, "expires": SECOND * 5 / 2}),
        ),
        (
            "max-batch",
            json!({"name": "d", "max_batch": 2, "inactive_threshold": 600 * SECOND}),
            json!({"batch": 5}),
        ),
    ];
    for generation in Generation::all() {
        let mut stage =
            Stage::new(Server::builder().generation(generation).start(), json!({}), 1).await;
        for (cause, config, request) in cases.clone() {
            let is_durable = config.get("durable_name").is_some();
            let config =
                merged(config, json!({"ack_policy": "explicit", "ack_wait": 600 * SECOND}));
            let name = put_consumer(&mut stage.client, "S", config).await["name"].take();
            let name = name.as_str().unwrap();
            pull(&mut stage.client, name, request.clone()).await;

            let found = stage
                .proxy
                .expect_where(cause, |it| it.cause() == cause && it["facts"]["consumer"] == name)
                .await;
            let update = action(&found, "update-consumer", "safe");
            assert_eq!(update.get("command").is_some(), is_durable, "{found}");
            assert_eq!(found["fixes"].to_string().contains("consumer edit"), is_durable, "{found}");
            stage.apply(update).await;
            assert_eq!(sequence(&pull(&mut stage.client, name, request).await), 1);
        }
    }
}

#[tokio::test]
async fn a_max_batch_that_the_server_imposed_is_not_raised_on_the_consumer() {
    let server = Server::builder().jetstream("limits { max_request_batch: 2 }").start();
    let mut stage = Stage::new(server, json!({}), 0).await;
    stage.durable(json!({})).await;
    stage.client.api("CONSUMER.INFO.S.c", Value::Null).await;
    pull(&mut stage.client, "c", json!({"batch": 5})).await;
    let found = stage.proxy.expect("pull-rejected", "max-batch").await;
    assert!(actions(found.assert_fix("until you raise max_request_batch")).is_empty());
    assert_eq!(stage.durable(json!({"max_batch": 5})).await["error"]["err_code"], 10125);
}

#[tokio::test]
async fn a_full_window_is_widened_as_far_as_the_stream_allows() {
    let mut stage =
        Stage::new(Server::start(), json!({"consumer_limits": {"max_ack_pending": 3}}), 5).await;
    stage.durable(json!({"max_ack_pending": 1, "ack_wait": 600 * SECOND})).await;
    let request = json!({"batch": 1, "expires": SECOND / 4});
    let deadline = std::time::Instant::now() + crate::support::PATIENCE;
    while !stage.proxy.diagnoses().iter().any(|it| it.rule() == "consumer-stalled") {
        assert!(std::time::Instant::now() < deadline, "no stall was reported");
        pull(&mut stage.client, "c", request.clone()).await;
    }
    let found = stage.proxy.expect("consumer-stalled", "unacked-fill-window").await;
    stage.apply(action(&found, "update-consumer", "safe")).await;
    assert_eq!(sequence(&pull(&mut stage.client, "c", json!({"batch": 1})).await), 2);
}

#[tokio::test]
async fn an_update_gives_a_consumer_the_wait_that_its_backoff_list_took_away() {
    for generation in Generation::all() {
        let mut stage =
            Stage::new(Server::builder().generation(generation).start(), json!({}), 0).await;
        stage.durable(json!({"ack_wait": 20 * SECOND, "backoff": [SECOND, 60 * SECOND], "max_deliver": 5})).await;
        let found = stage.proxy.expect("ack-wait-suspect", "overridden-by-backoff").await;
        stage.apply(action(&found, "update-consumer", "safe")).await;
        let config = &stage.client.api("CONSUMER.INFO.S.c", Value::Null).await["config"];
        assert_eq!(config["backoff"], json!([20 * SECOND, 60 * SECOND]));
        assert_eq!(config["ack_wait"], 20 * SECOND);
    }
}

#[tokio::test]
async fn a_limit_on_attempts_leaves_room_for_a_long_backoff_list() {
    let mut stage = Stage::new(Server::start(), json!({}), 2).await;
    stage.durable(json!({"backoff": vec![600 * SECOND; 12]})).await;
    let nak = async |client: &mut Raw| {
        let message = pull(client, "c", json!({"batch": 1})).await;
        client.request(message.reply.as_ref().unwrap(), &[], "-NAK").await;
        sequence(&message)
    };
    for _ in 0..12 {
        assert_eq!(nak(&mut stage.client).await, 1);
    }
    let found = stage.proxy.expect("redelivery", "nak-loop").await;
    stage.apply(action(&found, "update-consumer", "loses-data")).await;
    assert_eq!([nak(&mut stage.client).await, nak(&mut stage.client).await], [1, 2]);
}

#[tokio::test]
async fn a_paused_consumer_is_resumed() {
    let mut stage = Stage::new(Server::start(), json!({}), 0).await;
    assert_ok(&stage.durable(json!({"pause_until": "2099-01-01T00:00:00Z"})).await);
    let inbox = stage.client.inbox().await;
    stage.client.publish(&format!("$JS.API.CONSUMER.MSG.NEXT.S.c {inbox}"), &[], "1").await;
    stage.client.request("s.a", &[], "x").await;
    let found = stage.proxy.expect("messages-waiting", "consumer-paused").await;
    stage.apply(action(&found, "resume-consumer", "safe")).await;
    assert_eq!(sequence(&pull(&mut stage.client, "c", json!({"batch": 1})).await), 1);
}

#[tokio::test]
async fn a_consumer_is_reset_or_deleted_for_another_start() {
    let start_at =
        |sequence| json!({"deliver_policy": "by_start_sequence", "opt_start_seq": sequence});
    let mut stage = Stage::new(Server::start(), json!({}), 3).await;
    stage.durable(start_at(1)).await;
    stage.durable(start_at(3)).await;
    let found = stage.proxy.expect("immutable-consumer-field", "start-position-changed").await;

    // Servers have the reset from 2.14 on, and the latest may be 2.12.
    let version = stage.client.info["version"].as_str().unwrap();
    if version.split('.').nth(1).unwrap().parse::<u32>().unwrap() >= 14 {
        stage
            .apply(action(found.assert_fix("natscli 0.4.0"), "reset-consumer", "loses-state"))
            .await;
        assert_eq!(sequence(&pull(&mut stage.client, "c", json!({"batch": 1})).await), 3);
    }
    stage.apply(action(&found, "delete-consumer", "loses-state")).await;
    assert_ok(&stage.durable(start_at(3)).await);
    assert_eq!(sequence(&pull(&mut stage.client, "c", json!({"batch": 1})).await), 3);
}

#[tokio::test]
async fn a_stream_is_deleted_for_another_storage() {
    let mut stage = Stage::new(Server::start(), json!({}), 1).await;
    let config = json!({"name": "S", "subjects": ["s.*"], "storage": "memory"});
    stage.client.api("STREAM.CREATE.S", config.clone()).await;
    let found = stage.proxy.expect("immutable-stream-field", "create-on-existing").await;
    stage.apply(action(&found, "delete-stream", "loses-data")).await;
    stage.client.create_stream("S", config).await;
}

#[tokio::test]
async fn a_message_that_a_work_queue_has_given_up_on_is_deleted() {
    let mut stage = Stage::new(Server::start(), json!({"retention": "workqueue"}), 2).await;
    stage.durable(json!({"max_deliver": 1, "ack_wait": 600 * SECOND})).await;
    let message = pull(&mut stage.client, "c", json!({"batch": 1})).await;
    stage.client.request(&message.reply.unwrap(), &[], "-NAK").await;
    let found = stage.proxy.expect("max-deliver-exhausted", "last-attempt-refused").await;
    stage.apply(action(&found, "delete-message", "loses-data")).await;
    let state = &stage.client.api("STREAM.INFO.S", Value::Null).await["state"];
    assert_eq!((&state["messages"], &state["first_seq"]), (&json!(1), &json!(2)));
}

#[tokio::test]
async fn a_name_that_looks_like_a_placeholder_stays_one_word_of_a_catalogued_command() {
    let mut stage = Stage::new(Server::start(), json!({}), 0).await;
    stage.client.api("CONSUMER.UNPIN.<consumer>.;echo${IFS}X;", json!({})).await;
    let found = stage.proxy.expect("api-error", "unpin-group-missing").await;
    let expected = ["nats", "consumer", "unpin", "<consumer>", ";echo${IFS}X;", "GROUP"];
    assert_eq!(commands_in(found["fixes"][0].as_str().unwrap()), [expected]);
}
