//! Masks values inside JSON, which stays valid and as long as it was.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nom::Offset;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::mask::{BLANK, Masker};
use crate::wire::secret;

/// Deeper values are masked whole. The server's own JSON is far shallower.
const MAX_DEPTH: usize = 16;

/// What becomes of a member's value.
#[derive(Clone, Copy)]
pub enum Fate {
    /// It stays, but for what has the shape of a secret. An object's own members decide.
    Search,
    Blank,
    Hash,
    Credential,
    /// It is base64, and this masks what it encodes.
    Decode(fn(&mut [u8], &Masker)),
    /// It is JSON inside a string, and this masks it.
    Unquote(fn(&mut [u8], &Masker)),
}

/// Gives a member's fate from its key, in lower case, and its value if that is a string.
pub type Policy<'a> = &'a dyn Fn(&str, &str) -> Fate;

impl Fate {
    pub fn apply(self, text: &mut [u8], masker: &Masker) {
        match self {
            Self::Search => masker.secrets(text),
            Self::Blank => text.fill(BLANK),
            Self::Hash => masker.hash(text),
            Self::Credential => masker.credential(text),
            Self::Decode(mask) => match STANDARD.decode(&text) {
                Ok(mut plain) => {
                    mask(&mut plain, masker);
                    text.copy_from_slice(STANDARD.encode(plain).as_bytes());
                }
                Err(_) => masker.hash(text),
            },
            Self::Unquote(mask) => mask(text, masker),
        }
    }
}

/// Masks an object. False, and untouched, if it is not one.
pub fn mask(json: &mut [u8], policy: Policy<'_>, masker: &Masker) -> bool {
    let Some(text) = str::from_utf8(json).ok().filter(|text| members(text).is_some()) else {
        return false;
    };
    let mut doomed = Vec::new();
    collect(text, text.trim(), Fate::Search, MAX_DEPTH, policy, &mut doomed);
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
    policy: Policy<'_>,
    doomed: &mut Vec<(Range<usize>, Fate)>,
) {
    let span = whole.offset(value)..whole.offset(value) + value.len();
    let children = match (own, value.as_bytes().first()) {
        (_, Some(b't' | b'f' | b'n')) => return,
        (Fate::Search, Some(b'{')) => members(value).map(|members| {
            let fate =
                |key: String, child: &RawValue| policy(&key.to_lowercase(), &text(child.get()));
            members.into_iter().map(|(key, child)| (fate(key, child), child)).collect::<Vec<_>>()
        }),
        (Fate::Search, Some(b'[')) => serde_json::from_str::<Vec<&RawValue>>(value)
            .ok()
            .map(|items| items.into_iter().map(|item| (own, item)).collect()),
        (Fate::Search, _) if !secret::is_in(text(value).as_bytes()) => return,
        _ => return doomed.push((span, own)),
    };
    match children.filter(|_| depth > 0) {
        Some(children) => children
            .into_iter()
            .for_each(|(own, child)| collect(whole, child.get(), own, depth - 1, policy, doomed)),
        None => doomed.push((span, Fate::Blank)),
    }
}

/// What a string says, and nothing for any other value.
fn text(value: &str) -> Cow<'_, str> {
    match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(plain) if !plain.contains('\\') => plain.into(),
        Some(escaped) => serde_json::from_str(value).map_or(escaped.into(), Cow::Owned),
        None => "".into(),
    }
}

/// What escapes took up is made good with blanks after the closing quote.
fn replace(value: &mut [u8], fate: Fate, masker: &Masker) {
    let Some(room) = value.len().checked_sub(2).filter(|_| b"\"{[".contains(&value[0])) else {
        return value.fill(b'1');
    };
    let content = serde_json::from_slice(value).ok().and_then(|text: String| {
        let mut content = text.into_bytes();
        fate.apply(&mut content, masker);
        serde_json::to_vec(str::from_utf8(&content).ok()?).ok()
    });
    let mut quoted = content
        .filter(|quoted| quoted.len() <= value.len())
        .unwrap_or_else(|| [&b"\""[..], &vec![BLANK; room], b"\""].concat());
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
