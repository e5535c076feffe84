//! The JSON of INFO and CONNECT, and the claims of a user's JWT.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// What a server says of itself. The default stands for an INFO that was not seen.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Info {
    pub server_name: Option<String>,
    pub version: Option<String>,
    pub max_payload: Option<usize>,
    pub jetstream: bool,
    pub domain: Option<String>,
    pub cluster: Option<String>,
    pub remote_account: Option<String>,
    pub connect_urls: Vec<String>,
    /// Lame-duck mode.
    pub ldm: bool,
}

impl Info {
    pub fn parse(json: &[u8]) -> Option<Self> {
        ignoring_key_case(json)
    }

    pub fn release(&self) -> Option<Release> {
        let mut numbers =
            self.version.as_deref()?.trim_start_matches('v').split('.').map(str::parse);
        Some(Release(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    /// False when the version is unknown.
    pub fn is_older_than(&self, release: Release) -> bool {
        self.release().is_some_and(|own| own < release)
    }
}

/// A server's major and minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32, pub u32);

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// What a client says of itself. It holds secrets, so it has no `Debug`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Connect {
    pub name: Option<String>,
    pub lang: Option<String>,
    pub version: Option<String>,
    pub user: Option<String>,
    pub pass: Option<String>,
    pub auth_token: Option<String>,
    pub nkey: Option<String>,
    pub jwt: Option<String>,
    pub no_responders: bool,
}

impl Connect {
    pub fn parse(json: &[u8]) -> Option<Self> {
        ignoring_key_case(json)
    }
}

/// Reads an object as the server does: keys in any case, and null or "" as good as absent.
fn ignoring_key_case<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    let fields: Map<String, Value> = serde_json::from_str(&String::from_utf8_lossy(json)).ok()?;
    let fields = fields
        .into_iter()
        .filter(|(_, value)| !value.is_null() && value != "")
        .map(|(key, value)| (key.to_lowercase(), value));
    serde_json::from_value(Value::Object(fields.collect())).ok()
}

/// The public key of the account that a user's JWT belongs to. The signature is not checked.
pub fn account_of_jwt(jwt: &str) -> Option<String> {
    let claims = URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    ["/nats/issuer_account", "/issuer_account", "/iss"]
        .iter()
        .find_map(|path| claims.pointer(path)?.as_str().filter(|key| !key.is_empty()))
        .map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_ignore_case_and_escapes() {
        let connect =
            Connect::parse(br#"{"NAME":"a","\u0075ser":"b","pass":"","jwt":null}"#).unwrap();
        assert_eq!(connect.name.as_deref(), Some("a"));
        assert_eq!(connect.user.as_deref(), Some("b"));
        assert_eq!((connect.pass, connect.jwt), (None, None));
    }

    #[test]
    fn releases_compare_as_numbers() {
        let info = Info::parse(br#"{"version":"2.9.10-beta.1"}"#).unwrap();
        assert!(info.is_older_than(Release(2, 10)));
        assert!(!Info::default().is_older_than(Release(2, 10)));
    }

    #[test]
    fn a_signing_key_does_not_hide_the_account() {
        let jwt = |claims: &str| format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims));
        let account = |claims| account_of_jwt(&jwt(claims));
        assert_eq!(
            account(r#"{"iss":"AKEY","nats":{"issuer_account":"ACC"}}"#).as_deref(),
            Some("ACC")
        );
        assert_eq!(account(r#"{"iss":"ACC","nats":{}}"#).as_deref(), Some("ACC"));
        assert_eq!(account_of_jwt("hunter2"), None);
    }
}
