use super::*;

#[test]
fn seeds_and_jwts_go_wherever_they_stand() {
    let seed = nkeys::KeyPair::new_user().seed().unwrap();
    let spaced =
        ["{ \"alg\": \"none\" }", "{\n  \"iss\": \"A\"\n}"].map(|it| URL_SAFE_NO_PAD.encode(it));
    let spaced = format!("{}.{SECRET}", spaced.join("."));
    for (secret, telling) in [(&seed, &seed[3..]), (&spaced, SECRET)] {
        let topic = format!("a/{secret}");
        let mqtt =
            [&[0x30, topic.len() as u8 + 2, 0, topic.len() as u8], topic.as_bytes()].concat();
        for (from, read) in [
            publish("a", &format!("my {secret}")),
            publish(&format!("a.{secret}"), "body"),
            deliver(&format!("a.{secret}"), "body"),
            publish("$JS.API.STREAM.CREATE.S box", &format!(r#"{{"description":"\n{secret}"}}"#)),
            publish("$JS.API.STREAM.CREATE.S box", &format!(r#"{{"metadata":{{"{secret}":""}}}}"#)),
            with_header(&format!("X-Note: {secret}")),
            with_header(&format!("Nats-Expected-Last-Msg-Id: {secret}")),
            (Client, format!("CONNECT {{\"nkey\":\"{secret}\"}}\r\n")),
            (Client, format!("SUB a.{secret} 1\r\n")),
            (Server, format!("-ERR 'Permissions Violation for Publish to \"a.{secret}\"'\r\n")),
        ] {
            for privacy in [Privacy::default(), REDACT] {
                let written = scrub(privacy, &[(from, &read)]);
                assert!(!written.contains(telling) && written.len() == read.len(), "{written}");
            }
        }
        let written = scrub(
            Privacy::default(),
            &[super::logins::mqtt_connect("a", "b", None), (Client, mqtt)],
        );
        assert!(!written.contains(telling) && written.contains("a/"), "{written}");
    }
}

#[test]
fn a_header_is_masked_by_its_name() {
    for name in [
        "api_key",
        "X_API_KEY",
        "X-Access-Key",
        "Private-Key",
        "Ocp-Apim-Subscription-Key",
        "Nats-Token",
    ] {
        assert_masked(Privacy::default(), &[with_header(&format!("{name}: {SECRET}"))], name);
    }
    let plain = [with_header("Idempotency-Key: 7")];
    assert_eq!(scrub(Privacy::default(), &plain), plain[0].1);
}

#[test]
fn a_configuration_loses_its_secrets_also_where_an_advisory_quotes_it() {
    let config = serde_json::json!({
        "type": "io.nats.jetstream.api.v1.stream_create_response",
        "description": format!("Server=db;Password={SECRET}"),
        "metadata": {"db_password": SECRET, "url": format!("postgres://u:{SECRET}@db"), "owner": "payments"},
    })
    .to_string();
    let advisory = serde_json::json!({"request": config, "response": config}).to_string();
    let create = publish("$JS.API.STREAM.CREATE.S box", &config);
    for privacy in [Privacy::default(), REDACT] {
        assert_masked(privacy, &[create.clone(), deliver("box", &config)], "payments");
        assert_masked(privacy, &[deliver("$JS.EVENT.ADVISORY.API", &advisory)], "payments");
    }
}
