//! Takes JSON apart without building a tree, which for a file of numbers would be 36 times its size.
//!
//! Every part is a slice of the file's text, so an error can say where in the file it is.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer as _, SeqAccess, Visitor};
use serde_json::value::RawValue;

pub struct Fault<'a> {
    /// The text of a value, from the faulty byte on.
    from: &'a [u8],
    message: String,
}

impl<'a> Fault<'a> {
    pub fn new(json: &'a RawValue, message: impl fmt::Display) -> Self {
        Self { from: json.get().as_bytes(), message: message.to_string() }
    }

    /// Of parsing `text`, from whose start the error counts its lines.
    pub fn parsing(text: &'a str, error: &serde_json::Error) -> Self {
        let lines_before = text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let offset = lines_before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let place = format!(" at line {} column {}", error.line(), error.column());
        let message = error.to_string().trim_end_matches(&place).to_owned();
        Self { from: &text.as_bytes()[offset.min(text.len())..], message }
    }

    pub fn followed_by(self, advice: &str) -> Self {
        Self { message: format!("{}; {advice}", self.message), ..self }
    }

    pub fn located_in(&self, file: &str) -> String {
        let offset = self.from.as_ptr().addr() - file.as_ptr().addr();
        let before = &file[..file.floor_char_boundary(offset)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|it| *it != '\n').count() + 1;
        format!("line {line}, column {column}: {}", self.message)
    }
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T, Fault<'a>> {
    serde_json::from_str(json.get()).map_err(|error| Fault::parsing(json.get(), &error))
}

pub fn is_list(json: &RawValue) -> bool {
    json.get().starts_with('[')
}

/// Visits the items of a list without collecting them.
pub fn each<'a>(
    list: &'a RawValue,
    mut visit: impl FnMut(&'a RawValue) -> Result<(), Fault<'a>>,
) -> Result<(), Fault<'a>> {
    let mut fault = None;
    let goes_on = |item| visit(item).map_err(|it| fault = Some(it)).is_ok();
    let result = list.deserialize_seq(Each(goes_on));
    result.map_err(|error| fault.unwrap_or_else(|| Fault::parsing(list.get(), &error)))
}

struct Each<F>(F);

impl<'de, F: FnMut(&'de RawValue) -> bool> Visitor<'de> for Each<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        while let Some(item) = list.next_element()? {
            if !(self.0)(item) {
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
