//! Reads commands as natscli and nsc would, by the table in `natscli.txt`.

use std::path::Path;
use std::process::Command;

use serde_json::{Map, Value, json};

use crate::api::{SECOND, actions};
use crate::support::{Diagnosis, files_in, project_file};

const REALM_FLAGS: [&str; 2] = ["--js-domain", "--js-api-prefix"];

/// A row of the table.
struct Usage {
    subcommand: Vec<&'static str>,
    operands: Vec<&'static str>,
    flags: Vec<Flag>,
    needs_a_flag: bool,
}

#[derive(Clone, Copy)]
struct Flag {
    name: &'static str,
    takes_value: bool,
    field: Option<&'static str>,
}

fn usages() -> Vec<Usage> {
    let mut usages: Vec<Usage> = Vec::new();
    let lines = include_str!("natscli.txt").lines().filter(|line| !line.starts_with('#'));
    for word in lines.flat_map(str::split_whitespace) {
        if ["nats", "nsc"].contains(&word) {
            usages.push(Usage {
                subcommand: vec![],
                operands: vec![],
                flags: vec![],
                needs_a_flag: false,
            });
        }
        let usage = usages.last_mut().unwrap();
        match word.as_bytes()[0] {
            b'+' => usage.needs_a_flag = true,
            b'-' => {
                let (name, field) =
                    word.split_once(':').map_or((word, None), |it| (it.0, Some(it.1)));
                usage.flags.push(Flag {
                    name: name.trim_end_matches('='),
                    takes_value: name.ends_with('='),
                    field,
                });
            }
            b'a'..=b'z' => usage.subcommand.push(word),
            _ => usage.operands.push(word),
        }
    }
    usages
}

struct Parsed {
    subcommand: String,
    operands: Vec<String>,
    flags: Vec<(Flag, Option<String>)>,
}

fn parse(command: &[String]) -> Result<Parsed, String> {
    let mut words = command.to_vec();
    if words.get(1).is_some_and(|word| REALM_FLAGS.contains(&word.as_str())) {
        words.drain(1..3);
    }
    let usage = usages()
        .into_iter()
        .find(|it| it.subcommand.iter().eq(words.iter().take(it.subcommand.len())));
    let usage = usage.ok_or("unknown subcommand")?;
    let mut parsed =
        Parsed { subcommand: usage.subcommand.join(" "), operands: vec![], flags: vec![] };
    let is_syntax = |word: &String| word.starts_with(['-', '@']);
    let mut rest = words.into_iter().skip(usage.subcommand.len());
    while let Some(word) = rest.next() {
        if word == "--" {
            parsed.operands.extend(&mut rest);
        } else if is_syntax(&word) {
            let (name, joined) =
                word.split_once('=').map_or((&*word, None), |it| (it.0, Some(it.1.into())));
            let flag =
                *usage.flags.iter().find(|it| it.name == name).ok_or(format!("unknown {name}"))?;
            let mut next = || rest.next().filter(|it| !is_syntax(it));
            let value = flag
                .takes_value
                .then(|| joined.or_else(&mut next).ok_or(format!("{name} lacks a value")));
            parsed.flags.push((flag, value.transpose()?));
        } else {
            parsed.operands.push(word);
        }
    }
    let required = usage.operands.iter().filter(|it| !it.starts_with('[')).count();
    if !(required..=usage.operands.len()).contains(&parsed.operands.len()) {
        return Err(format!("its operands are {:?}", usage.operands));
    }
    if usage.needs_a_flag && parsed.flags.is_empty() {
        return Err("without a flag it does nothing, or something else".into());
    }
    Ok(parsed)
}

/// The action that a command amounts to.
fn effect(command: &[String]) -> Value {
    let Parsed { subcommand, operands, flags } =
        parse(command).unwrap_or_else(|it| panic!("{command:?}: {it}"));
    let (kind, second) = match subcommand.as_str() {
        "nats stream edit" => ("update-stream", ""),
        "nats stream rm" => ("delete-stream", ""),
        "nats stream rmm" => ("delete-message", "sequence"),
        "nats consumer edit" => ("update-consumer", "consumer"),
        "nats consumer resume" => ("resume-consumer", "consumer"),
        "nats consumer reset" => ("reset-consumer", "consumer"),
        "nats consumer rm" => ("delete-consumer", "consumer"),
        other => panic!("{other} changes nothing"),
    };
    let mut effect = json!({"kind": kind, "stream": operands[0]});
    match second {
        "consumer" => effect["consumer"] = operands[1].as_str().into(),
        "sequence" => effect["sequence"] = value_of(&operands[1]),
        _ => {}
    }
    match command[1].as_str() {
        "--js-domain" => effect["api_prefix"] = format!("$JS.{}.API", command[2]).into(),
        "--js-api-prefix" => effect["api_prefix"] = command[2].as_str().into(),
        _ => {}
    }
    for (flag, value) in flags {
        match (flag.field, value) {
            (None, value) => effect[flag.name.trim_start_matches('-')] = value_of(&value.unwrap()),
            (Some(field), None) => {
                effect["set"][field.trim_start_matches('!')] = (!field.starts_with('!')).into()
            }
            (Some("subjects"), Some(subject)) => {
                let earlier = effect["set"]["subjects"].as_array().into_iter().flatten().cloned();
                effect["set"]["subjects"] =
                    earlier.chain(subject.split(',').map(Value::from)).collect();
            }
            (Some(field), Some(value)) => effect["set"][field] = value_of(&value),
        }
    }
    effect
}

/// A number, a duration in nanoseconds, or text.
fn value_of(word: &str) -> Value {
    let (number, unit) =
        word.split_at(word.find(|c: char| !c.is_ascii_digit()).unwrap_or(word.len()));
    let units = [
        ("", 1),
        ("ms", SECOND / 1000),
        ("s", SECOND),
        ("m", 60 * SECOND),
        ("h", 3600 * SECOND),
        ("d", 86_400 * SECOND),
    ];
    match (number.parse::<u64>(), units.iter().find(|it| it.0 == unit)) {
        (Ok(number), Some((_, size))) => (number * size).into(),
        _ => word.into(),
    }
}

/// The commands in a sentence, as `sh` splits them.
pub fn commands_in(sentence: &str) -> Vec<Vec<String>> {
    let split = |line| {
        let script = format!("printf '%s\\0' {line}");
        let output =
            Command::new("/bin/sh").args(["-fc", &script]).env("PATH", "/none").output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap().split_terminator('\0').map(Into::into).collect()
    };
    backquoted_commands(sentence).map(split).collect()
}

fn backquoted_commands(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.match_indices("`nats ").chain(text.match_indices("`nsc "));
    starts.filter_map(|(at, _)| text[at + 1..].split('`').next())
}

/// The action's command, if it has one, is in its sentence and does just what the action does.
#[track_caller]
pub fn assert_agrees(diagnosis: &Diagnosis, action: &Value) {
    let Some(command) = action.get("command") else { return };
    let command: Vec<String> = serde_json::from_value(command.clone()).unwrap();
    let sentence = &diagnosis["fixes"][action["fix"].as_u64().unwrap() as usize - 1];
    assert!(commands_in(sentence.as_str().unwrap()).contains(&command), "{diagnosis}");

    let mut meant: Map<_, _> = action.as_object().unwrap().clone();
    meant.retain(|key, _| !["fix", "command", "safety"].contains(&key.as_str()));
    let mut effect = effect(&command);
    // It only keeps what the stream has.
    if action["set"].get("no_ack").is_none()
        && let Some(Value::Object(set)) = effect.get_mut("set")
    {
        set.remove("no_ack");
    }
    assert_eq!(effect, Value::Object(meant), "{diagnosis}");
}

fn sources_in(directory: &Path) -> Vec<String> {
    let is_test =
        |path: &Path| path.file_stem().is_some_and(|stem| stem == "tests" || stem == "command");
    let paths = files_in(directory).into_iter().filter(|path| !is_test(path));
    paths
        .flat_map(|it| {
            if it.is_dir() { sources_in(&it) } else { vec![std::fs::read_to_string(it).unwrap()] }
        })
        .collect()
}

fn sources() -> Vec<String> {
    ["src/rules", "src/catalog"].iter().flat_map(|it| sources_in(&project_file(it))).collect()
}

#[test]
fn every_command_that_is_written_out_is_complete() {
    let (mut checked, mut faults) = (0, Vec::new());
    for source in sources() {
        let text = Vec::from_iter(source.lines().filter(|it| !it.trim_start().starts_with("//")))
            .join("\n");
        for line in backquoted_commands(&text) {
            checked += 1;
            let words = Vec::from_iter(line.split(' ').map(String::from));
            faults.extend(parse(&words).err().map(|fault| format!("{line}: {fault}")));
        }
    }
    assert!(checked > 100 && faults.is_empty(), "of {checked}: {faults:#?}");
}

#[test]
fn every_flag_and_subcommand_that_a_rule_puts_together_exists() {
    let usages = usages();
    let flags =
        Vec::from_iter(usages.iter().flat_map(|it| &it.flags).map(|it| it.name).chain(REALM_FLAGS));
    let subcommands = Vec::from_iter(usages.iter().map(|it| it.subcommand[1..].join(" ")));
    let mut checked = 0;
    for source in sources() {
        let literal_after = |at: usize| source[at..].split('"').nth(1).unwrap();
        let flags_in_it =
            source.match_indices("\"--").filter(|_| source.contains("command::Command"));
        for (at, _) in flags_in_it.filter(|(at, _)| literal_after(*at) != "--") {
            checked += 1;
            assert!(flags.contains(&literal_after(at)), "{}", literal_after(at));
        }
        for start in ["Command::on_stream(", "Command::on_consumer(", "Command::nsc("] {
            for (at, _) in source.match_indices(start) {
                checked += 1;
                assert!(
                    subcommands.iter().any(|it| it == literal_after(at)),
                    "{}",
                    literal_after(at)
                );
            }
        }
    }
    assert!(checked > 50, "{checked}");
}

/// The snapshots hold every diagnosis of every recording.
#[test]
fn every_command_for_a_recording_is_complete_and_does_what_its_action_does() {
    let mut checked = 0;
    for snapshot in files_in(&project_file("tests/snapshots/recordings")) {
        let text = std::fs::read_to_string(&snapshot).unwrap();
        let json = text.splitn(3, "---\n").nth(2).unwrap();
        for diagnosis in
            serde_json::Deserializer::from_str(json).into_iter().map(|it| Diagnosis(it.unwrap()))
        {
            let fixes = diagnosis["fixes"].as_array().into_iter().flatten();
            for command in fixes.flat_map(|fix| commands_in(fix.as_str().unwrap())) {
                checked += 1;
                assert_eq!(parse(&command).err(), None, "{command:?} in {diagnosis}");
            }
            actions(&diagnosis).iter().for_each(|action| assert_agrees(&diagnosis, action));
        }
    }
    assert!(checked > 50, "{checked}");
}
