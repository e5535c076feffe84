//! Applies actions as docs/output.md tells a program to.

use serde_json::{Value, json};

use crate::natscli;
use crate::support::{Diagnosis, Raw, Server, merged};

pub const SECOND: u64 = 1_000_000_000;

/// A client that does not pass the proxy.
pub async fn operator(server: &Server) -> Raw {
    Raw::connect(server.addr(), json!({})).await
}

pub fn actions(diagnosis: &Diagnosis) -> &[Value] {
    diagnosis["actions"].as_array().map_or(&[], Vec::as_slice)
}

/// The first action of this kind, which must have this safety.
#[track_caller]
pub fn action<'a>(diagnosis: &'a Diagnosis, kind: &str, safety: &str) -> &'a Value {
    let found = actions(diagnosis).iter().find(|action| action["kind"] == kind);
    let found = found.unwrap_or_else(|| panic!("no {kind} in {diagnosis}"));
    assert_eq!(found["safety"], safety, "{diagnosis}");
    natscli::assert_agrees(diagnosis, found);
    found
}

#[track_caller]
pub fn assert_ok(reply: &Value) {
    assert!(reply.get("error").is_none(), "{reply}");
}

/// Returns the server's answer.
pub async fn apply(client: &mut Raw, action: &Value) -> Value {
    let stream = action["stream"].as_str().unwrap();
    let consumer = format!("{stream}.{}", action["consumer"].as_str().unwrap_or_default());
    let updated = |info: Value| merged(info["config"].clone(), action["set"].clone());
    let (operation, body) = match action["kind"].as_str().unwrap() {
        "update-stream" => {
            let info = client.api(&format!("STREAM.INFO.{stream}"), Value::Null).await;
            (format!("STREAM.UPDATE.{stream}"), updated(info))
        }
        "update-consumer" => {
            let info = client.api(&format!("CONSUMER.INFO.{consumer}"), Value::Null).await;
            let body = json!({"stream_name": stream, "config": updated(info)});
            (format!("CONSUMER.CREATE.{consumer}"), body)
        }
        "resume-consumer" => (format!("CONSUMER.PAUSE.{consumer}"), json!({})),
        "reset-consumer" => {
            (format!("CONSUMER.RESET.{consumer}"), json!({"seq": action["sequence"]}))
        }
        "delete-consumer" => (format!("CONSUMER.DELETE.{consumer}"), Value::Null),
        "delete-stream" => (format!("STREAM.DELETE.{stream}"), Value::Null),
        "delete-message" => {
            (format!("STREAM.MSG.DELETE.{stream}"), json!({"seq": action["sequence"]}))
        }
        kind => panic!("{kind} is not documented"),
    };
    client.api(&operation, body).await
}

/// Creates or updates the consumer that `config` names, and returns the server's answer.
pub async fn put_consumer(client: &mut Raw, stream: &str, config: Value) -> Value {
    let name = config.get("durable_name").or(config.get("name")).unwrap().as_str().unwrap();
    let body = json!({"stream_name": stream, "config": config});
    client.api(&format!("CONSUMER.CREATE.{stream}.{name}"), body).await
}
