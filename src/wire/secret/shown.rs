//! Text and JSON as they may be shown.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use serde_json::Value;

use super::name::{find_named, is_secret_name};
use super::shape::find;

const MASK: &str = "***";

/// `text` with `***` for each secret.
pub fn masked(text: &str) -> Cow<'_, str> {
    let mut found: Vec<Range<usize>> =
        find(text.as_bytes()).chain(find_named(text.as_bytes())).collect();
    if found.is_empty() {
        return text.into();
    }
    found.sort_by_key(|range| range.start);
    let (mut shown, mut done) = (String::new(), 0);
    for range in found {
        if let Some(before) = text.get(done..range.start) {
            shown.extend([before, MASK]);
        }
        done = done.max(range.end);
    }
    (shown + text.get(done..).unwrap_or_default()).into()
}

pub fn mask(text: &mut String) {
    if let Cow::Owned(shown) = masked(text) {
        *text = shown;
    }
}

/// Masks every text in `value`, and all of each member that has a secret name.
pub fn mask_value(value: &mut Value) {
    match value {
        Value::String(text) => mask(text),
        Value::Array(items) => items.iter_mut().for_each(mask_value),
        Value::Object(members) => {
            for (mut key, mut member) in mem::take(members) {
                mask_member(&key, &mut member);
                mask(&mut key);
                members.insert(key, member);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// Masks the value that goes by this name.
pub fn mask_member(name: &str, value: &mut Value) {
    match value {
        Value::Null | Value::Bool(_) => {}
        _ if is_secret_name(name.as_bytes()) => *value = MASK.into(),
        _ => mask_value(value),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_goes_and_the_sentence_around_it_stays() {
        for (text, shown) in [
            (
                r#"has {"a":"b","db.password": "x\"é y","pwd":12}"#,
                r#"has {"a":"b","db.password": "***","pwd":***}"#,
            ),
            (r#"cut {"token":"ab…"#, r#"cut {"token":"***"#),
            ("Server=db;Password=é=1;Port=1", "Server=db;Password=***;Port=1"),
            ("--metadata api_key='a b' now", "--metadata api_key='***' now"),
            ("jwt=eyJ0eXAi.eyJqdGki.c2ln, or nats://u:p@a", "jwt=*** or nats://***@a"),
        ] {
            assert_eq!(masked(text), shown);
        }
    }

    #[test]
    fn words_about_secrets_are_not_secrets() {
        let text = r#"token: none, password = unset, key=user.1, {"auth_required":true,"pass":""}"#;
        assert_eq!(masked(text), text);
    }

    #[test]
    fn json_is_masked_at_any_depth() {
        let mut value =
            json!([{"owner": "ann", "secrets": {"db": "x"}, "url": ["a://t@b"], "auth": true}]);
        mask_value(&mut value);
        assert_eq!(
            value,
            json!([{"owner": "ann", "secrets": "***", "url": ["a://***@b"], "auth": true}])
        );
    }
}
