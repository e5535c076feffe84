use super::*;

#[test]
fn every_secret_of_a_connect_is_masked_however_it_is_spelled() {
    for key in [
        "pass",
        "auth_token",
        "jwt",
        "sig",
        "proxy_sig",
        "PASS",
        r"p\u0061ss",
        "paſſ",
        "newer_secret",
    ] {
        let connect = format!(
            "connect {{\"{key}\":\"{SECRET}\",\"name\":\"shop\",\"{key}\" : \"\\\"{SECRET}\"}} \r\n"
        );
        assert_masked(Privacy::default(), &[(Client, connect)], r#""name":"shop""#);
    }
    assert_masked(
        Privacy::default(),
        &[(Client, format!("CONNECT {{\"pass\":\"{SECRET}}}\r\n"))],
        "CONNECT *",
    );
}

#[test]
fn a_user_without_a_password_may_be_a_token() {
    let connect = |fields: &str| [(Client, format!("CONNECT {{{fields}}}\r\n"))];
    assert_masked(Privacy::default(), &connect(&format!(r#""user":"{SECRET}","pass":"""#)), "user");
    assert_masked(
        Privacy::default(),
        &connect(&format!(r#""user":"ann","pass":"{SECRET}""#)),
        "ann",
    );
}

pub fn mqtt_connect(id: &str, user: &str, password: Option<&str>) -> (Side, Vec<u8>) {
    let flags = if password.is_some() { 0xc2 } else { 0x82 };
    let mut rest = [&b"\0\x04MQTT\x04"[..], &[flags, 0, 60]].concat();
    for field in [id, user].into_iter().chain(password) {
        rest.extend((field.len() as u16).to_be_bytes().into_iter().chain(field.bytes()));
    }
    assert!(rest.len() < 128);
    (Client, [vec![0x10, rest.len() as u8], rest].concat())
}

#[test]
fn nats_and_mqtt_logins_lose_the_same_parts() {
    let (jwt, joined) = (jwt(r#"{"iss":"A"}"#), format!("id-{SECRET}"));
    for (name, user, password, kept) in [
        ("pump", "ann", Some(SECRET), &["pump", "ann"][..]),
        ("pump", SECRET, Some(SECRET), &["pump"]),
        ("pump", SECRET, None, &["pump"]),
        ("pump", &jwt, Some("x"), &["pump"]),
        ("pump", &joined, Some(SECRET), &["pump"]),
        (SECRET, "ann", Some(SECRET), &["ann"]),
        (&jwt, "ann", Some("x"), &["ann"]),
    ] {
        let fields = serde_json::json!({"name": name, "user": user, "pass": password});
        let nats = (Client, format!("CONNECT {fields}\r\n").into_bytes());
        for connect in [nats, mqtt_connect(name, user, password)] {
            let written = scrub(Privacy::default(), &[connect]);
            assert!(!written.contains("hunter2") && !written.contains(OMITTED), "{written}");
            assert!(kept.iter().all(|kept| written.contains(kept)), "{written}");
        }
    }
}

#[test]
fn a_masked_login_names_the_user_that_the_real_one_did() {
    let named = jwt(r#"{"iss":"ACME","name":"ann"}"#);
    for (fields, user) in [
        (format!(r#""jwt":"{named}""#), Some("ann")),
        (format!(r#""user":"bob","pass":"{SECRET}""#), Some("bob")),
        (format!(r#""user":"{SECRET}","pass":"{SECRET}""#), None),
    ] {
        let written = scrub(Privacy::default(), &[(Client, format!("CONNECT {{{fields}}}\r\n"))]);
        let masked = Connect::parse(&written.as_bytes()["CONNECT".len()..]).unwrap();
        assert_eq!(masked.user_name().as_deref(), user, "{written}");
    }
}
