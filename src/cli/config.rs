//! `--config FILE`: thresholds, ignores and account names, in TOML.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use serde::Deserialize;
use toml::Spanned;

use super::ignore;
use super::suggest::did_you_mean;
use crate::analyzer::{AccountNames, Thresholds};
use crate::report::Ignore;
use crate::report::text::safe;
use crate::text_file;

#[derive(Debug, Default)]
pub struct Config {
    pub thresholds: Thresholds,
    pub ignores: Vec<Ignore>,
    pub account_names: Arc<AccountNames>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    thresholds: Thresholds,
    ignore: Vec<Spanned<Entry>>,
    accounts: BTreeMap<String, Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [[ignore]] table, such as rule = \"redelivery\"")]
struct Entry {
    rule: Option<Spanned<String>>,
    cause: Option<Spanned<String>>,
    stream: Option<String>,
    consumer: Option<String>,
    subject: Option<Spanned<String>>,
    client: Option<String>,
}

/// What is wrong, and the bytes of the file that it is about.
#[derive(Debug)]
struct ConfigError(String, Range<usize>);

impl Config {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let text =
            text_file::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        // TOML does not take a lone carriage return for the end of a line.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        Self::parse(&text).map_err(|it| anyhow!("{}, {it}", path.display()))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let parse = || {
            let file: File = toml::from_str(text).map_err(|error| {
                ConfigError(reworded(error.message()), error.span().unwrap_or_default())
            })?;
            let ignores = file.ignore.into_iter().map(checked).collect::<Result<_, _>>()?;
            let names = file.accounts.into_iter().map(named).collect::<Result<_, _>>()?;
            Ok(Self { thresholds: file.thresholds, ignores, account_names: Arc::new(names) })
        };
        parse().map_err(|ConfigError(what, place)| {
            let line = text.bytes().take(place.start).filter(|byte| *byte == b'\n').count() + 1;
            let has_odd_space = text.lines().nth(line - 1).is_some_and(|it| it.contains('\u{a0}'));
            let hint = if has_odd_space { "; the line has a no-break space" } else { "" };
            format!("line {line}: {}{hint}", safe(&what))
        })
    }
}

fn checked(entry: Spanned<Entry>) -> Result<Ignore, ConfigError> {
    let place = entry.span();
    let Entry { rule, cause, stream, consumer, subject, client } = entry.into_inner();
    let mut ignore = Ignore::default();
    if let Some(rule) = rule {
        ignore = ignore::rule_and_cause(rule.get_ref())
            .map_err(|what| ConfigError(what, rule.span()))?;
    }
    if let Some(cause) = cause {
        let blame = |what| ConfigError(what, cause.span());
        if ignore.cause.is_some() {
            return Err(blame("`rule` names a cause already".into()));
        }
        ignore::check_cause(ignore.rule.as_ref(), cause.get_ref()).map_err(blame)?;
        ignore.cause = Some(cause.get_ref().as_str().into());
    }
    if let Some(subject) = subject {
        let pattern = ignore::subject_pattern(subject.get_ref());
        ignore.subject = Some(pattern.map_err(|what| ConfigError(what, subject.span()))?);
    }
    let [stream, consumer, client] =
        [stream, consumer, client].map(|it| it.as_deref().map(Into::into));
    let ignore = Ignore { stream, consumer, client, ..ignore };
    if ignore.covers_everything() {
        let what =
            "this would ignore everything; set rule, cause, stream, consumer, subject or client";
        return Err(ConfigError(what.into(), place));
    }
    Ok(ignore)
}

fn named((account, name): (String, Spanned<String>)) -> Result<(String, Arc<str>), ConfigError> {
    const LONGEST: usize = 128;
    let is_key = |text: &str| {
        text.len() == 56 && text.bytes().all(|it| matches!(it, b'A'..=b'Z' | b'2'..=b'7'))
    };
    let text = name.get_ref().trim();
    let what = match text.chars().count() {
        _ if is_key(text) => {
            "write the account's key first, and then its name: KEY = \"name\"".into()
        }
        _ if is_key(&account) && !account.starts_with('A') => {
            "this is not an account's key, which begins with A".into()
        }
        1..=LONGEST => return Ok((account, text.into())),
        _ => format!("an account's name must have 1 to {LONGEST} characters"),
    };
    Err(ConfigError(what, name.span()))
}

/// serde says "unknown field `a`, expected one of `b`, `c`". The nearest is of more use.
fn reworded(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(key) if message.starts_with("unknown field") => {
            let valid: Vec<_> = quoted.collect();
            let advice = did_you_mean(key, valid.iter().copied())
                .unwrap_or_else(|| format!("the keys here are {}", valid.join(", ")));
            format!("unknown key `{key}`; {advice}")
        }
        _ if message == "invalid type: map, expected a sequence" => {
            "write [[ignore]], with two pairs of brackets".into()
        }
        _ if message == "invalid type: sequence, expected a map" => {
            "write [accounts], with one pair of brackets, and under it KEY = \"name\"".into()
        }
        _ => message.trim().replace('\n', "; ").replace("u32", "a whole number"),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn reads_thresholds_and_ignores() {
        let text = "[thresholds]\nrequest_timeout = '1m 30s'\n\
                    [[ignore]]\nrule = 'api-error/stream-not-found'\nsubject = 'probe.>'";
        let config = Config::parse(text).unwrap();
        assert_eq!(config.thresholds.request_timeout, Duration::from_secs(90));
        let expected = r#"rule = "api-error", cause = "stream-not-found", subject = "probe.>""#;
        assert_eq!(Vec::from_iter(config.ignores.iter().map(Ignore::to_string)), [expected]);
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, expected) in [
            ("\n[treshold]", "line 2: unknown key `treshold`; did you mean `thresholds`?"),
            (
                "[thresholds]\n\nrequest-timeout = '1s'",
                "line 3: unknown key `request-timeout`; did",
            ),
            (
                "[thresholds]\nrequest_timeout = 5",
                "line 2: expected a positive duration with its unit",
            ),
            ("[[ignore]]\nsteam = 'A'", "line 2: unknown key `steam`; did you mean `stream`?"),
            ("[[ignore]]\nzzz = 'A'", "line 2: unknown key `zzz`; the keys here are rule, cause,"),
            ("[[ignore]]\nrule = 'api-eror'", "line 2: there is no rule `api-eror`; did you mean"),
            ("[[ignore]]\ncause = 'malfromed'", "line 2: no rule has a cause `malfromed`; did you"),
            ("[[ignore]]\nsubject = 'a.>.b'", "line 2: `a.>.b` is not a subject pattern"),
            ("[[ignore]]\nstream = 'A'\n[[ignore]]", "line 3: this would ignore everything"),
            (
                "[thresholds]\nnak_loop_count = '5'",
                "line 2: invalid type: string \"5\", expected a whole",
            ),
            ("[[ignore]]\nrule = '*'\ncause = '**'", "line 1: this would ignore everything"),
            ("[[ignore]]\nrule = 'bach-*'", "line 2: there is no rule `bach-*`"),
            ("[[ignore]]\nrule = 'batch-*/zz*'", "line 2: `batch-*` has no cause `zz*`"),
            ("[accounts]\nAPP = ''", "line 2: an account's name must have"),
            (
                &format!("[accounts]\nshop = '{}'", "A".repeat(56)),
                "line 2: write the account's key",
            ),
            (
                &format!("[accounts]\n{} = 'shop'", "U".repeat(56)),
                "line 2: this is not an account's",
            ),
            ("[[accounts]]\nkey = 'A'", "line 1: write [accounts]"),
            ("[ignore]\nstream = 'A'", "line 1: write [[ignore]]"),
        ] {
            let mistake = Config::parse(text).unwrap_err();
            assert!(mistake.starts_with(expected), "{mistake}");
        }
    }

    #[test]
    fn the_manual_shows_every_threshold_with_its_default() {
        let manual = include_str!("../../docs/configuration.md");
        let example = manual.split("```toml\n").find(|block| block.starts_with("[thresholds]"));
        let example = example.unwrap().split("```").next().unwrap();
        let defaults = format!("{:#?}", Thresholds::default());
        assert_eq!(format!("{:#?}", Config::parse(example).unwrap().thresholds), defaults);
        for (key, _) in defaults.lines().filter_map(|line| line.trim().split_once(':')) {
            assert!(example.contains(&format!("\n{key} =")), "docs/configuration.md lacks {key}");
        }
    }
}
