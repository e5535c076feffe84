use super::*;

fn plain(question: &str) -> String {
    let answer = answer(question).unwrap_or_else(|why| panic!("{question}: {why}"));
    anstream::adapter::strip_str(&answer).to_string()
}

fn codes(text: &str) -> Vec<u32> {
    let code = |entry| match entry {
        Entry::JetStream(error, _) => Some(error.code),
        _ => None,
    };
    search::entries(&text.to_lowercase()).into_iter().filter_map(code).collect()
}

#[test]
fn the_commonest_words_get_the_commonest_meaning() {
    assert!(plain("timeout").starts_with(plain("nats: timeout").lines().next().unwrap()));
    let refused = plain("dial tcp 127.0.0.1:4222: connect: connection refused");
    assert!(refused.contains("could not connect to any server"), "{refused}");
}

#[test]
fn every_rule_and_cause_is_listed_and_explained() {
    let index = plain("");
    for rule in rules::all() {
        assert!(index.contains(rule.id));
        assert!(
            plain(&format!("10:00:00.123 error[{}]: what happened", rule.id)).contains(rule.about)
        );
        for cause in rule.causes {
            let id = format!("{}/{}", rule.id, cause.id);
            assert!(plain(&id).starts_with(&id), "{id}");
            // A rule of the same name comes first.
            assert!(ignore::check_rule(cause.id).is_ok() || plain(cause.id).contains(&id), "{id}");
        }
    }
}

#[test]
fn every_entry_is_found_by_its_name_and_by_its_own_words() {
    for entry in Entry::all() {
        assert!(plain(entry.name()).contains(entry.name()));
        let texts = match entry {
            Entry::JetStream(error, None) => vec![error.code.to_string()],
            Entry::JetStream(error, Some(it)) => vec![format!("{} ({})", it.contains, error.code)],
            Entry::Protocol(error) => vec![format!("-ERR '{}'", error.text)],
            Entry::Status(status) if status.contains.is_empty() => vec![status.code.to_string()],
            Entry::Status(status) => vec![format!("{} {}", status.code, status.text)],
            Entry::Text(text) => text.contains.clone(),
        };
        for text in texts {
            let found: Vec<_> =
                search::entries(&text.to_lowercase()).into_iter().map(Entry::name).collect();
            assert!(found.contains(&entry.name()), "{text}: {found:?}, not {}", entry.name());
        }
    }
}

#[test]
fn codes_are_found_as_each_library_prints_them() {
    for text in [
        "nats: API error: code=400 err_code=10071 description=wrong last sequence: 10059",
        "nats: BadRequestError: code=400 err_code=10071 description='wrong last sequence: 2'",
        "io.nats.client.JetStreamApiException: wrong last sequence: 6 [10071]",
        "jetstream error: wrong last sequence: 6 (code 400, error code 10071)",
        r#"{"error":{"code":400,"err_code":10071,"description":"wrong last sequence: 6"}}"#,
        "nats: wrong last sequence: 10059",
    ] {
        assert_eq!(codes(text), [10071], "{text}");
    }
    assert_eq!(codes("wrong last sequence"), [10071, 10164]);
    assert_eq!(codes("dial tcp 127.0.0.1:10059: connection refused"), [0; 0]);
}

#[test]
fn a_log_line_gets_both_its_own_entry_and_its_code() {
    let answer = plain(
        "[ERR] 10.0.0.7:50122 - mid:9 - unable to connect: create QoS2 outgoing PUBREL stream for \
         account \"APP\": maximum number of streams reached (10027)",
    );
    assert!(answer.starts_with("mqtt-pubrel-stream") && answer.contains("JetStream error 10027"));
}

#[test]
fn an_error_names_the_rule_that_catches_it() {
    assert!(plain("nats: stream not found").contains("rule: api-error"));
    assert!(plain("-ERR 'Unknown Protocol Operation'").contains("the connection closes"));
}

#[test]
fn a_mistake_gets_advice() {
    let advice = |question| answer(question).unwrap_err();
    assert!(advice("api-eror").ends_with("did you mean `api-error`?"));
    assert!(advice("traffic-unreadable/malfromed").ends_with("did you mean `malformed`?"));
    assert!(advice("10999").contains("10002 to 10228"));
    assert!(advice("the cat sat on the mat").contains("lists the rules"));
}
