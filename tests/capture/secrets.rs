//! Secrets from the wire, and from the command line, against every output.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tempfile::tempdir;

use crate::support::{Operator, Outcome, Proxy, Raw, Server, http, natsleuth};

#[tokio::test]
async fn no_output_quotes_a_secret_from_the_wire() {
    let directory = tempdir().unwrap();
    let [capture, summary] = ["nats.pcapng", "summary.json"].map(|it| directory.path().join(it));
    let user = Operator::generate().account("APP", json!({})).user("ann");
    let server = Server::builder().jetstream("").start();
    let proxy = Proxy::builder(server.addr())
        .human()
        .http()
        .flag("--capture", &capture)
        .flag("--summary-json", &summary)
        .args(["--trace", ">", "--trace-payloads"])
        .start();
    let mut client = Raw::connect(proxy.addr(), json!({"name": user.seed, "lang": user.jwt})).await;
    let config = |storage, version| {
        json!({
            "name": "ORDERS",
            "subjects": ["orders"],
            "storage": storage,
            "description": format!("{version} {}", user.jwt),
            "metadata": {"db_password": format!("planted-{version}"), "url": "db://u:planted-url@db", "owner": "payments"},
        })
    };
    client.create_stream("ORDERS", config("file", 1)).await;
    client.api("STREAM.UPDATE.ORDERS", config("memory", 2)).await;
    client.request(&format!("nobody.{}", user.jwt), &[], "").await;
    // A stream's and a consumer's names reach the tables and the metrics.
    client.create_stream(&user.seed, json!({"subjects": ["jobs"]})).await;
    client.request("jobs", &[], "").await;
    let consumer = json!({"stream_name": user.seed, "config": {"durable_name": user.seed}});
    client.api(&format!("CONSUMER.CREATE.{0}.{0}", user.seed), consumer).await;
    let inbox = client.inbox().await;
    client.publish(&format!("$JS.API.CONSUMER.MSG.NEXT.{0}.{0} {inbox}", user.seed), &[], "").await;
    client.message().await;
    client.flush().await;
    let fetch = |path| {
        let mut response =
            http().get(format!("http://{}/{path}", proxy.http_addr())).call().unwrap();
        response.body_mut().read_to_vec().unwrap()
    };
    let mut outputs = Vec::from(
        ["metrics", "api/diagnoses", "api/clients", "api/consumers", "api/latency"].map(fetch),
    );
    let live = proxy.stop();
    assert!(live.stdout.contains("payments") && live.stdout.contains("no-responders"), "{live:?}");

    outputs.extend([live.stdout, live.stderr].map(String::into_bytes));
    outputs.extend([&capture, &summary].map(|file| fs::read(file).unwrap()));
    let signature = user.jwt.rsplit('.').next().unwrap();
    for output in outputs.iter().map(|output| String::from_utf8_lossy(output)) {
        for secret in ["planted-", &user.seed[20..40], &user.jwt[80..100], &signature[60..]] {
            assert!(!output.contains(secret), "{secret} in {output}");
        }
    }
}

#[test]
fn no_error_quotes_a_credential_given_in_the_wrong_place() {
    let user = Operator::generate().account("APP", json!({})).user("ann");
    let (creds, encoded) = (user.creds(), BASE64_STANDARD.encode(user.creds()));
    let (one_line, quoted) = (creds.replace('\n', " "), format!("'{}'", user.seed));
    let secrets = ["planted", &user.seed[20..40], &user.jwt[80..100], &encoded[100..120]];
    let proxy = || {
        let mut command = natsleuth();
        command.args(["proxy", "--listen", "127.0.0.1:0"]).env("NATSLEUTH_LOOKUP", "127.0.0.1:1");
        command
    };
    let mut outcomes = vec![Outcome::of(proxy().args(["--lookup-creds", &creds]))];
    for (variable, values) in [
        ("LOOKUP_CREDS", &[&creds, &one_line, &encoded, &quoted, "u:planted", "planted/1="][..]),
        ("LOOKUP_CONTEXT", &[&creds, r#"{"url":"a","token":"planted"}"#]),
        ("LOOKUP", &["nats://u:planted"]),
        ("UPSTREAM", &["nats://u:planted", "u:planted%40127.0.0.1:1"]),
    ] {
        let name = format!("NATSLEUTH_{variable}");
        outcomes.extend(values.iter().map(|value| Outcome::of(proxy().env(&name, value))));
    }
    for outcome in outcomes {
        assert_eq!(outcome.status.code(), Some(2), "{outcome:?}");
        assert!(!secrets.iter().any(|secret| outcome.stderr.contains(secret)), "{outcome:?}");
    }
}
