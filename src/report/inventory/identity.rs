//! What makes two findings the same one, within a run and from one run to the next.

use std::fmt;

use serde_json::Value;

use super::generated;
use crate::analyzer::Diagnosis;
use crate::report::text::{escape_json, shorten};
use crate::wire::secret::masked;

/// The facts that name what a finding concerns, in the order in which they are written.
const OBJECTS: [&str; 17] = [
    "stream",
    "bucket",
    "channel",
    "source",
    "consumer",
    "durable",
    "subject",
    "subscription",
    "filter",
    "topic",
    "topic_filter",
    "queue",
    "queue_group",
    "operation",
    "field",
    "err_code",
    "client",
];
const SUBJECTS: [&str; 3] = ["subject", "subscription", "filter"];
const LONGEST_NAME: usize = 200;
/// The cause of a finding whose verdict is still to come.
const UNDECIDED: &str = "undecided";

type Names = [Option<String>; OBJECTS.len()];

/// Displays as `rule/cause stream=ORDERS client="order desk"`, which is also how it is read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub rule: String,
    /// Each with a space before it.
    objects: String,
    cause: String,
}

impl Identity {
    pub fn of(diagnosis: &Diagnosis) -> Self {
        let names = OBJECTS.map(|key| name_of(key, diagnosis));
        Self::new(diagnosis.rule, &diagnosis.finding.cause, names)
    }

    fn new(rule: &str, cause: &str, names: Names) -> Self {
        let named = OBJECTS.iter().zip(names).filter_map(|(key, name)| Some((key, name?)));
        let objects = named.map(|(key, name)| format!(" {key}={}", quoted(&name))).collect();
        Self { rule: rule.into(), objects, cause: cause.into() }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let (kind, rest) = first_word(text);
        let is_id = |id: &str| !id.is_empty() && !id.contains(['/', '=', '"']);
        let (rule, cause) =
            (kind.split_once('/').filter(|(rule, cause)| is_id(rule) && is_id(cause)))
                .ok_or_else(|| format!("expected RULE/CAUSE, not `{kind}`"))?;
        Ok(Self::new(rule, cause, parse_names(rest)?))
    }

    /// Why no finding can have this identity, which was typed.
    pub fn mistake(&self) -> Option<String> {
        let names = parse_names(self.objects.trim_start()).ok()?;
        OBJECTS.iter().zip(names).find_map(|(key, name)| {
            let name = name?;
            let written = without_ids(key, &name, true);
            // A subject's wildcard is a whole token.
            let is_glob = name.split('.').any(|token| token.contains('*') && token != "*")
                || name == "*" && !SUBJECTS.contains(key);
            match written == name {
                true => is_glob.then(|| "an entry takes no globs".into()),
                false => Some(format!("write it with {key}={}", quoted(&written))),
            }
        })
    }

    pub fn with_cause(&self, cause: &str) -> Self {
        Self { cause: cause.into(), ..self.clone() }
    }

    pub fn as_undecided(&self) -> Self {
        self.with_cause(UNDECIDED)
    }

    pub fn is_undecided(&self) -> bool {
        self.cause == UNDECIDED
    }

    /// Whether at most the cause differs. Such identities sort next to each other.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        (&self.rule, &self.objects) == (&other.rule, &other.objects)
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.rule.len() + self.objects.len() + self.cause.len()
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}{}", self.rule, self.cause, self.objects)
    }
}

fn parse_names(mut rest: &str) -> Result<Names, String> {
    let mut names = [const { None }; OBJECTS.len()];
    while !rest.is_empty() {
        let (key, value) =
            (rest.split_once('=').filter(|(key, _)| !key.contains(char::is_whitespace)))
                .ok_or_else(|| format!("expected KEY=NAME, not `{}`", first_word(rest).0))?;
        let place = (OBJECTS.iter().position(|known| *known == key))
            .ok_or_else(|| format!("unknown key `{key}`; the keys are {}", OBJECTS.join(", ")))?;
        let name;
        (name, rest) =
            unquoted(value).ok_or_else(|| format!("the quotes of `{key}` do not match"))?;
        if names[place].replace(name).is_some() {
            return Err(format!("`{key}` is given twice"));
        }
    }
    Ok(names)
}

fn name_of(key: &str, diagnosis: &Diagnosis) -> Option<String> {
    let finding = &diagnosis.finding;
    let text = match key {
        "client" => finding.client.as_ref()?.name.as_deref()?,
        // Errors that the catalogue lacks share one cause.
        "err_code" => {
            let error = finding.server_error.as_ref().filter(|_| finding.cause == "other")?;
            return error.err_code.map(|code| code.to_string());
        }
        _ => finding.facts.get(key)?.as_str()?,
    };
    let text = masked(text);
    let name = match key {
        "subject" if text.starts_with("$JS.") && finding.facts.contains_key("operation") => {
            return None;
        }
        "subject" if text.starts_with("$JS.") && finding.facts.contains_key("stream") => {
            // The rest repeats the stream and the consumer, or counts deliveries.
            let is_verb =
                |token: &&str| token.bytes().all(|it| it.is_ascii_uppercase() || it == b'$');
            let stream = finding.facts.get("stream").and_then(Value::as_str);
            let verbs = text.split('.').take_while(|token| Some(*token) != stream).filter(is_verb);
            Vec::from_iter(verbs.chain([">"])).join(".")
        }
        _ => without_ids(key, &text, key == "consumer" && diagnosis.is_about_a_durable()),
    };
    Some(shorten(&name, LONGEST_NAME))
}

fn without_ids(key: &str, text: &str, is_durable: bool) -> String {
    match key {
        "stream" | "bucket" | "channel" | "source" | "topic" | "topic_filter" => {
            generated::stream(text)
        }
        "consumer" => generated::consumer(text, is_durable),
        _ if SUBJECTS.contains(&key) => generated::subject(text),
        _ => generated::name(text),
    }
}

/// As it is where that is unambiguous, and else as a JSON string.
fn quoted(name: &str) -> String {
    let is_bare = !name.is_empty() && name.bytes().all(|it| it.is_ascii_graphic() && it != b'"');
    if is_bare { name.into() } else { escape_json(&Value::from(name).to_string()) }
}

/// The name that `text` starts with, and what follows it.
fn unquoted(text: &str) -> Option<(String, &str)> {
    if !text.starts_with('"') {
        let (name, rest) = first_word(text);
        return (!name.contains('"')).then(|| (name.into(), rest));
    }
    let mut strings = serde_json::Deserializer::from_str(text).into_iter();
    let name = strings.next()?.ok()?;
    Some((name, text.get(strings.byte_offset()..)?.trim_start()))
}

pub fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::analyzer::Finding;
    use crate::time::Time;

    proptest! {
        #[test]
        fn any_name_is_written_on_one_line_and_read_back(stream in any::<String>(), subject in "[ -~\n\u{85}\u{ffff}]{0,30}") {
            let finding = Finding::error("a-cause", "").fact("stream", stream).fact("subject", subject);
            let identity = Identity::of(&Diagnosis::new(Time::default(), "a-rule", finding));
            prop_assert!(!identity.to_string().contains(char::is_control));
            prop_assert_eq!(Identity::parse(&identity.to_string()), Ok(identity));
        }
    }
}
