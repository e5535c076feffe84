//! A stream's `subject_transform`, which rewrites subjects as it stores them.

use serde::Deserialize;

use crate::wire::subject::{Name, matches};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Transform {
    src: Name,
    dest: Name,
}

impl Transform {
    /// The filter of the subjects that it rewrites.
    pub fn source(&self) -> &str {
        if self.src.is_empty() { ">" } else { &self.src }
    }

    /// A filter that matches all that it makes.
    pub fn destination(&self) -> Name {
        let mut tokens = Vec::new();
        for token in self.dest.split('.') {
            match Function::parse(token) {
                None => tokens.push(token),
                Some(Function::Wildcard(_) | Function::Partition(..)) => tokens.push("*"),
                // It may make any number of tokens.
                Some(Function::Other) => {
                    tokens.push(">");
                    break;
                }
            }
        }
        tokens.join(".").into()
    }

    /// `None` if it uses a function other than `wildcard` and `partition`.
    pub fn apply(&self, subject: &str) -> Option<Name> {
        if !matches(self.source().as_bytes(), subject.as_bytes()) {
            return Some(subject.into());
        }
        let wanted = self.source().split('.');
        let pairs = wanted.clone().zip(subject.splitn(wanted.count(), '.'));
        let matched_by = |wildcard| pairs.clone().filter(move |it| it.0 == wildcard).map(|it| it.1);
        let star = |number: usize| matched_by("*").nth(number.checked_sub(1)?);
        let rewrite = |token: &str| match Function::parse(token) {
            None if token == ">" => matched_by(">").next().map(String::from),
            None => Some(token.to_owned()),
            Some(Function::Wildcard(number)) => star(number).map(String::from),
            Some(Function::Partition(count, stars)) => {
                let key: Option<String> = stars.iter().map(|number| star(*number)).collect();
                let key = if stars.is_empty() { subject.to_owned() } else { key? };
                Some((fnv1a(&key) as usize).checked_rem(count)?.to_string())
            }
            Some(Function::Other) => None,
        };
        let tokens: Option<Vec<_>> = self.dest.split('.').map(rewrite).collect();
        Some(tokens?.join(".").into())
    }
}

/// Its arguments count the source's `*` tokens from one.
enum Function {
    Wildcard(usize),
    Partition(usize, Vec<usize>),
    Other,
}

impl Function {
    /// `None` for a literal token.
    fn parse(token: &str) -> Option<Self> {
        if let Some(number) = token.strip_prefix('$').and_then(|digits| digits.parse().ok()) {
            return Some(Self::Wildcard(number));
        }
        let call = token.strip_prefix("{{")?.strip_suffix("}}")?.trim().strip_suffix(')')?;
        let (name, arguments) = call.split_once('(')?;
        let numbers: Option<Vec<usize>> =
            arguments.split(',').map(|number| number.trim().parse().ok()).collect();
        Some(match (name.trim(), numbers.as_deref()) {
            ("wildcard" | "Wildcard", Some([number])) => Self::Wildcard(*number),
            ("partition" | "Partition", Some([count, stars @ ..])) => {
                Self::Partition(*count, stars.to_vec())
            }
            _ => Self::Other,
        })
    }
}

/// The hash by which the server picks a partition.
fn fnv1a(key: &str) -> u32 {
    key.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewrites_as_the_server_does() {
        for (src, dest, published, stored, filter) in [
            ("in.>", "kept.>", "in.a.b", Some("kept.a.b"), "kept.>"),
            ("in.>", "kept.>", "other", Some("other"), "kept.>"),
            ("", "v1.>", "a.b", Some("v1.a.b"), "v1.>"),
            ("a.*.*", "b.{{ wildcard(2) }}.$1", "a.x.y", Some("b.y.x"), "b.*.*"),
            ("o.*", "o.{{partition(1000,1)}}", "o.a", Some("o.220"), "o.*"),
            ("a.*", "b.{{split(1,-)}}.c", "a.x-y", None, "b.>"),
        ] {
            let transform = Transform { src: src.into(), dest: dest.into() };
            assert_eq!(transform.apply(published).as_deref(), stored);
            assert_eq!(transform.destination(), filter);
        }
    }
}
