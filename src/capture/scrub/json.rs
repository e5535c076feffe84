//! Masks values inside JSON, which stays valid and as long as it was.

use std::fmt;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nom::Offset;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::mask::{BLANK, Masker};
use crate::wire::handshake::Connect;

/// Deeper values are masked whole. The server's own JSON is far shallower.
const MAX_DEPTH: usize = 16;

/// What becomes of a member's value.
#[derive(Clone, Copy)]
pub enum Fate {
    Keep,
    /// Its own members decide.
    Descend,
    Blank,
    Hash,
    Credential,
    /// It is base64, and this masks what it encodes.
    Decode(fn(&mut [u8], &Masker)),
}

/// Anything that is not known to be harmless goes, whatever its key's case or escapes.
pub fn mask_connect(json: &mut [u8], masker: &Masker) {
    // A user without a password is often a token in the wrong place.
    let has_password = Connect::parse(json).is_some_and(|connect| connect.pass.is_some());
    let fate = |key: &str| match key {
        "user" if !has_password => Fate::Hash,
        "name" | "lang" | "version" | "protocol" | "user" | "nkey" | "account" => Fate::Keep,
        "auth_token" | "jwt" => Fate::Credential,
        _ => Fate::Blank,
    };
    if !mask(json, &fate, masker) {
        json.fill(BLANK);
    }
}

/// Masks an object by the `fate` of each key, in lower case. False, and untouched, if it is not one.
pub fn mask(json: &mut [u8], fate: &dyn Fn(&str) -> Fate, masker: &Masker) -> bool {
    let Some(text) = str::from_utf8(json).ok().filter(|text| members(text).is_some()) else {
        return false;
    };
    let mut doomed = Vec::new();
    collect(text, text.trim(), Fate::Descend, MAX_DEPTH, fate, &mut doomed);
    for (range, fate) in doomed {
        replace(&mut json[range], fate, masker);
    }
    true
}

fn collect(
    whole: &str,
    value: &str,
    own: Fate,
    depth: usize,
    fate: &dyn Fn(&str) -> Fate,
    doomed: &mut Vec<(Range<usize>, Fate)>,
) {
    let span = whole.offset(value)..whole.offset(value) + value.len();
    let children = match (own, value.as_bytes().first()) {
        (Fate::Keep, _) | (_, Some(b't' | b'f' | b'n')) => return,
        (Fate::Descend, Some(b'{')) => members(value).map(|members| {
            members
                .into_iter()
                .map(|(key, child)| (fate(&key.to_lowercase()), child))
                .collect::<Vec<_>>()
        }),
        (Fate::Descend, Some(b'[')) => serde_json::from_str::<Vec<&RawValue>>(value)
            .ok()
            .map(|items| items.into_iter().map(|item| (own, item)).collect()),
        (Fate::Descend, _) => return,
        _ => return doomed.push((span, own)),
    };
    match children.filter(|_| depth > 0) {
        Some(children) => {
            children
                .into_iter()
                .for_each(|(own, child)| collect(whole, child.get(), own, depth - 1, fate, doomed));
        }
        None => doomed.push((span, Fate::Blank)),
    }
}

/// What escapes took up is made good with blanks after the closing quote.
fn replace(value: &mut [u8], fate: Fate, masker: &Masker) {
    let Some(room) = value.len().checked_sub(2).filter(|_| b"\"{[".contains(&value[0])) else {
        return value.fill(b'1');
    };
    let mut content =
        serde_json::from_slice(value).map_or_else(|_| vec![BLANK; room], String::into_bytes);
    content.truncate(room);
    match fate {
        Fate::Hash => masker.hash(&mut content),
        Fate::Credential => masker.credential(&mut content),
        Fate::Decode(mask) => match STANDARD.decode(&content) {
            Ok(mut plain) => {
                mask(&mut plain, masker);
                content = STANDARD.encode(plain).into_bytes();
            }
            Err(_) => masker.hash(&mut content),
        },
        _ => content.fill(BLANK),
    }
    let mut quoted = [b"\"", &content[..], b"\""].concat();
    quoted.resize(value.len(), b' ');
    value.copy_from_slice(&quoted);
}

/// An object's members as they lie in `json`. A map would hide the first of two equal keys.
fn members(json: &str) -> Option<Vec<(String, &RawValue)>> {
    struct Members;

    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_map(Members).ok().filter(|_| parser.end().is_ok())
}
