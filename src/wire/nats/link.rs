//! Tells links between servers from clients. They share verbs, but not their grammar.
//!
//! A client of a clustered or leaf server is told `cluster`, `connect_urls`, `domain` and
//! `remote_account` too, so none of those counts.

use nom::branch::alt;
use nom::bytes::streaming::tag;
use nom::combinator::value;
use nom::{IResult, Parser};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::wire::{LinkKind, Unreadable};

/// The keys of INFO and CONNECT that matter here, and only by being present.
#[derive(Default, Deserialize)]
struct Keys {
    cluster: Option<IgnoredAny>,
    compress_mode: Option<IgnoredAny>,
    gateway: Option<IgnoredAny>,
    info_on_connect: Option<IgnoredAny>,
    lang: Option<IgnoredAny>,
    leafnode_urls: Option<IgnoredAny>,
    lnoc: Option<IgnoredAny>,
    server_id: Option<IgnoredAny>,
}

/// Passes the JSON of an INFO that is meant for a client.
pub fn refuse_info(json: &[u8]) -> Result<&[u8], Unreadable> {
    let kind = match serde_json::from_slice(json).unwrap_or_default() {
        Keys { gateway: Some(_), .. } => LinkKind::Gateway,
        Keys { lnoc: Some(_), .. } => LinkKind::Route,
        Keys { info_on_connect: Some(_), .. } | Keys { leafnode_urls: Some(_), .. } => {
            LinkKind::Leaf
        }
        _ => return Ok(json),
    };
    Err(Unreadable::Link(kind))
}

/// Passes the JSON of a CONNECT that comes from a client.
pub fn refuse_connect(json: &[u8]) -> Result<&[u8], Unreadable> {
    let kind = match serde_json::from_slice(json).unwrap_or_default() {
        // The server, too, knows a client by this key.
        Keys { lang: Some(_), .. } => return Ok(json),
        Keys { gateway: Some(_), .. } => LinkKind::Gateway,
        Keys { server_id: Some(_), .. } | Keys { compress_mode: Some(_), .. } => LinkKind::Leaf,
        Keys { lnoc: Some(_), cluster: Some(_), .. } => LinkKind::Route,
        _ => return Ok(json),
    };
    Err(Unreadable::Link(kind))
}

/// A verb that only links use, or the start of an s2 stream. Gateways share the routes' verbs,
/// and routes can be compressed like leaves, so without an INFO the kind is the likelier one.
pub fn marker(input: &[u8]) -> IResult<&[u8], LinkKind> {
    let s2 = tag(&b"\xff\x06\x00\x00S2sTwO"[..]);
    alt((
        value(LinkKind::Leaf, alt((tag("LS+ "), tag("LS- "), tag("LMSG "), s2))),
        value(LinkKind::Route, alt((tag("RS+ "), tag("RS- "), tag("RMSG ")))),
        value(LinkKind::Gateway, alt((tag("A+ "), tag("A- ")))),
    ))
    .parse(input)
}
