//! The HTTP exchange that opens a WebSocket.

use std::net::IpAddr;
use std::ops::Range;

use httparse::{EMPTY_HEADER, Header, Status};
use nom::Offset;

use crate::wire::Unreadable;

/// The most header lines in a request or its reply.
const MAX_HEADER_LINES: usize = 256;

/// The headers that carry no credentials. Any other might: a cookie, `Authorization`,
/// a subprotocol used as a token, or whatever a gateway in front has added.
const HARMLESS: [&str; 14] = [
    "connection",
    "content-length",
    "content-type",
    "date",
    "host",
    "nats-no-masking",
    "origin",
    "sec-websocket-accept",
    "sec-websocket-extensions",
    "sec-websocket-key",
    "sec-websocket-version",
    "upgrade",
    "user-agent",
    "x-forwarded-for",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpgradeRequest<'a> {
    /// Without the query string.
    pub path: &'a str,
    /// The first address in `X-Forwarded-For`, which the server takes as the client's.
    pub forwarded_for: Option<IpAddr>,
    /// The query string, and the values of cookies, `Authorization` and unfamiliar headers.
    pub secrets: Vec<Range<usize>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpgradeReply {
    pub status: u16,
    /// The terms of permessage-deflate, if it was agreed.
    pub deflate: Option<Deflate>,
    /// The values of cookies and unfamiliar headers.
    pub secrets: Vec<Range<usize>>,
}

/// Whether each side's messages may refer back to its earlier ones. With nats-server they never do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deflate {
    pub client_keeps_context: bool,
    pub server_keeps_context: bool,
}

/// A parsed head and its length, or nothing while it is not whole.
type Parsed<T> = Result<Option<(T, usize)>, Unreadable>;

pub fn request(bytes: &[u8]) -> Parsed<UpgradeRequest<'_>> {
    let mut headers = [EMPTY_HEADER; MAX_HEADER_LINES];
    let mut request = httparse::Request::new(&mut headers);
    let Status::Complete(length) = request.parse(bytes).map_err(unreadable)? else {
        return Ok(None);
    };
    if !values(request.headers, "upgrade").any(|value| value.eq_ignore_ascii_case("websocket")) {
        return Err(Unreadable::UnknownProtocol);
    }
    let target = request.path.unwrap_or_default();
    let (path, query) =
        target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
    let query = query.map(|query| range_in(bytes, query.as_bytes()));
    let request = UpgradeRequest {
        path,
        forwarded_for: values(request.headers, "x-forwarded-for")
            .next()
            .and_then(|ip| ip.parse().ok()),
        secrets: query.into_iter().chain(secrets(bytes, request.headers)).collect(),
    };
    Ok(Some((request, length)))
}

pub fn reply(bytes: &[u8]) -> Parsed<UpgradeReply> {
    let mut headers = [EMPTY_HEADER; MAX_HEADER_LINES];
    let mut reply = httparse::Response::new(&mut headers);
    let Status::Complete(length) = reply.parse(bytes).map_err(unreadable)? else { return Ok(None) };
    let deflate = values(reply.headers, "sec-websocket-extensions").find_map(|extension| {
        let has =
            |word: &str| extension.split(';').any(|part| part.trim().eq_ignore_ascii_case(word));
        has("permessage-deflate").then(|| Deflate {
            client_keeps_context: !has("client_no_context_takeover"),
            server_keeps_context: !has("server_no_context_takeover"),
        })
    });
    let secrets = secrets(bytes, reply.headers).collect();
    Ok(Some((UpgradeReply { status: reply.code.unwrap_or_default(), deflate, secrets }, length)))
}

fn unreadable(error: httparse::Error) -> Unreadable {
    match error {
        httparse::Error::TooManyHeaders => {
            Unreadable::OverLimit("an HTTP head of more than 256 lines")
        }
        _ => Unreadable::UnknownProtocol,
    }
}

/// The comma-separated values of every header with this name.
fn values<'a>(headers: &[Header<'a>], name: &str) -> impl Iterator<Item = &'a str> {
    headers
        .iter()
        .filter(move |header| header.name.eq_ignore_ascii_case(name))
        .filter_map(|header| str::from_utf8(header.value).ok())
        .flat_map(|list| list.split(',').map(str::trim))
}

fn secrets(head: &[u8], headers: &[Header<'_>]) -> impl Iterator<Item = Range<usize>> {
    headers
        .iter()
        .filter(|header| !HARMLESS.iter().any(|name| header.name.eq_ignore_ascii_case(name)))
        .filter(|header| !header.value.is_empty() && header.value != b"mqtt")
        .map(move |header| range_in(head, header.value))
}

fn range_in(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = whole.offset(part);
    start..start + part.len()
}
