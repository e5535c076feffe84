//! Who may ask: the `Host` check and the token.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{Digest, SHA256, digest};
use subtle::ConstantTimeEq;

/// The path that the page asks each second.
pub const UPDATES: &str = "/api/updates";

const WRONG_HOST: &str = "natsleuth does not answer to this host name. \
    Use localhost, or start it with --http-allow-host NAME.\n";
const WRONG_TOKEN: &str = "natsleuth wants its --http-token: \
    as the password, with any user name, or as a bearer token.\n";

pub struct Guard {
    /// Names besides this machine's own; `None` lets any through.
    hosts: Option<Vec<String>>,
    /// Comparing digests keeps the token's length a secret too.
    token: Option<Digest>,
}

impl Guard {
    pub fn new(bound: IpAddr, hosts: &[String], token: Option<&str>) -> Self {
        Self {
            hosts: (is_loopback(bound) || !hosts.is_empty()).then(|| hosts.to_vec()),
            token: token.map(|token| digest(&SHA256, token.as_bytes())),
        }
    }

    /// A web site can point its own name at 127.0.0.1, and its scripts could then read this page.
    /// The port is not checked, because tunnels change it.
    fn knows_host(&self, headers: &HeaderMap) -> bool {
        let Some(names) = &self.hosts else { return true };
        let authority = headers.get(HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
        authority.is_some_and(|authority| {
            let host = authority.host().trim_matches(['[', ']']);
            let mut names = names.iter().map(String::as_str).chain(["localhost"]);
            host.parse().is_ok_and(is_loopback) || names.any(|it| it.eq_ignore_ascii_case(host))
        })
    }

    fn accepts_token(&self, headers: &HeaderMap) -> bool {
        self.token.is_none_or(|token| {
            offered_token(headers).is_some_and(|offered| {
                digest(&SHA256, &offered).as_ref().ct_eq(token.as_ref()).into()
            })
        })
    }
}

pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    if !guard.knows_host(request.headers()) {
        (StatusCode::FORBIDDEN, WRONG_HOST).into_response()
    } else if !guard.accepts_token(request.headers()) {
        let challenge = match request.uri().path() {
            // With `Basic`, the browser would put up a dialog and hide the refusal from the page.
            UPDATES => r#"Bearer realm="natsleuth""#,
            // The browser asks for the token itself, which keeps it out of URLs and cookies.
            _ => r#"Basic realm="natsleuth", charset="UTF-8""#,
        };
        (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, challenge)], WRONG_TOKEN).into_response()
    } else {
        next.run(request).await
    }
}

pub fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

fn offered_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let authorization = str::from_utf8(headers.get(AUTHORIZATION)?.as_bytes()).ok()?;
    let (scheme, credentials) = authorization.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(credentials.trim().into()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
            pair.splitn(2, |byte| *byte == b':').nth(1).map(Vec::from)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn knows(guard: &Guard, host: &str) -> bool {
        guard.knows_host(&HeaderMap::from_iter([(HOST, host.parse().unwrap())]))
    }

    #[test]
    fn on_loopback_only_this_machine_is_known() {
        let guard = Guard::new([127, 0, 0, 1].into(), &[], None);
        for host in ["localhost", "LocalHost:9000", "127.0.0.1:18222", "127.8.0.1", "[::1]:80"] {
            assert!(knows(&guard, host), "{host}");
        }
        for host in ["", "a.test", "localhost.a.test", "127.0.0.1.a.test", "localhost@a.test"] {
            assert!(!knows(&guard, host), "{host}");
        }
        assert!(!guard.knows_host(&HeaderMap::new()));
    }

    #[test]
    fn elsewhere_any_host_is_known_until_some_are_named() {
        let everywhere = [0, 0, 0, 0].into();
        assert!(knows(&Guard::new(everywhere, &[], None), "a.test"));
        let guard = Guard::new(everywhere, &["b.test".into()], None);
        assert!(knows(&guard, "b.test:18222") && knows(&guard, "localhost"));
        assert!(!knows(&guard, "a.test"));
    }
}
