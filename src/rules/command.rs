//! The commands that fixes suggest. Each is an argument list, and only this file turns one
//! into text, so that a name from the wire can neither run nor become a flag when it is pasted.

use std::borrow::Cow;
use std::fmt;

use crate::track::base::ids::{ConsumerId, Realm, StreamId};
use crate::wire::secret::masked;

/// A terminal shows a longer word with a cut in it, which could take a quote away.
const LONGEST_WORD: usize = 280;
/// Stands for a name that cannot be pasted.
const PLACEHOLDER: &str = "NAME";
/// Subcommands and flags that natscli has only from 0.4.0 on.
const RECENT: [&str; 2] = ["reset", "--allow-fast"];

/// What we wrote is `'static`. Whatever may come from the wire is an operand or a flag's value.
#[derive(Clone, Debug)]
pub struct Command {
    program: &'static str,
    realm: Option<Flag>,
    subcommand: Vec<&'static str>,
    operands: Vec<String>,
    flags: Vec<Flag>,
}

#[derive(Clone, Debug)]
struct Flag {
    name: &'static str,
    value: Option<String>,
}

impl Command {
    /// `subcommand` is as in `stream ls`. It goes to the JetStream that the client addressed.
    pub fn nats(realm: &Realm, subcommand: &'static str) -> Self {
        let flag = |name, value: &str| Flag { name, value: Some(value.into()) };
        let realm = match realm.domain() {
            Some(domain) => Some(flag("--js-domain", &domain)),
            None => realm.is_imported().then(|| flag("--js-api-prefix", realm.prefix())),
        };
        Self { realm, ..Self::new("nats", subcommand) }
    }

    /// `subcommand` is as in `edit account`.
    pub fn nsc(subcommand: &'static str) -> Self {
        Self::new("nsc", subcommand)
    }

    fn new(program: &'static str, subcommand: &'static str) -> Self {
        let subcommand = subcommand.split(' ').collect();
        Self { program, realm: None, subcommand, operands: Vec::new(), flags: Vec::new() }
    }

    /// `nats SUBCOMMAND STREAM`.
    pub fn on_stream(subcommand: &'static str, id: &StreamId) -> Self {
        Self::nats(&id.realm, subcommand).operand(&id.name)
    }

    /// `nats SUBCOMMAND STREAM CONSUMER`.
    pub fn on_consumer(subcommand: &'static str, id: &ConsumerId) -> Self {
        Self::on_stream(subcommand, &id.stream).operand(&id.name)
    }

    /// Lists the streams that take a subject, those of buckets and of MQTT among them.
    pub fn streams_taking(realm: &Realm, subject: &str) -> Self {
        Self::nats(realm, "stream ls").flag("--all").option("--subject", subject)
    }

    pub fn operand(mut self, value: impl ToString) -> Self {
        self.operands.push(value.to_string());
        self
    }

    pub fn flag(mut self, name: &'static str) -> Self {
        self.flags.push(Flag { name, value: None });
        self
    }

    pub fn option(mut self, name: &'static str, value: impl ToString) -> Self {
        self.flags.push(Flag { name, value: Some(value.to_string()) });
        self
    }

    /// The argument list, beginning with the program.
    pub fn words(&self) -> Vec<String> {
        self.words_with(|name| name)
    }

    fn words_with(&self, shown: fn(&str) -> &str) -> Vec<String> {
        let flag_words = |Flag { name, value }: &Flag| match value.as_deref().map(shown) {
            None => vec![name.to_string()],
            Some(value) if is_read_as_syntax(value) => vec![format!("{name}={value}")],
            Some(value) => vec![name.to_string(), value.into()],
        };
        let mut words = vec![self.program.to_owned()];
        words.extend(self.realm.iter().flat_map(flag_words));
        words.extend(self.subcommand.iter().map(|word| word.to_string()));
        let operands = Vec::from_iter(self.operands.iter().map(|it| shown(it).to_owned()));
        let flags = self.flags.iter().flat_map(flag_words);
        if operands.iter().any(|operand| is_read_as_syntax(operand)) {
            words.extend(flags.chain(["--".into()]).chain(operands));
        } else {
            words.extend(operands.into_iter().chain(flags));
        }
        words
    }

    /// One line for a shell.
    fn line(&self) -> String {
        let line = |shown| {
            let words = self.words_with(shown);
            Vec::from_iter(words.iter().map(|word| quoted(word))).join(" ")
        };
        let whole = line(|name| if can_be_pasted(name) { name } else { PLACEHOLDER });
        // A mask that is laid over the line later could cover a quote.
        match masked(&whole) {
            Cow::Borrowed(_) => whole,
            Cow::Owned(_) => {
                line(|name| if is_plain(name) && masked(name) == name { name } else { PLACEHOLDER })
            }
        }
    }
}

/// In backquotes, for a sentence.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.line())?;
        let mut own = self.subcommand.iter().chain(self.flags.iter().map(|flag| &flag.name));
        if own.any(|word| RECENT.contains(word)) {
            f.write_str(" (natscli 0.4.0 or later)")?;
        }
        Ok(())
    }
}

/// natscli takes `-x` for a flag, and `@x` for a file of further arguments.
fn is_read_as_syntax(value: &str) -> bool {
    value.starts_with(['-', '@'])
}

/// A terminal acts on a pasted control character, even between quotes.
fn can_be_pasted(name: &str) -> bool {
    !name.contains(char::is_control) && quoted(name).chars().count() <= LONGEST_WORD
}

/// zsh expands a leading `=`.
fn is_plain(word: &str) -> bool {
    let is_inert = |c: char| c.is_ascii_alphanumeric() || "_-.,:/=@".contains(c);
    word.chars().all(is_inert) && !word.is_empty() && !word.starts_with('=')
}

fn quoted(word: &str) -> Cow<'_, str> {
    if is_plain(word) {
        return word.into();
    }
    let mut quoted = String::from("'");
    for character in word.chars() {
        match character {
            '\'' => quoted += r"'\''",
            // Between single quotes, fish reads it as an escape.
            '\\' => quoted += r"'\\'",
            // As itself, it would end the backquotes that show where the command ends.
            '`' => quoted += r#"'"$(printf '\140')"'"#,
            _ => quoted.push(character),
        }
    }
    (quoted + "'").into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::report::text::safe;

    fn last_for(stream: &str, subject: &str) -> Command {
        Command::nats(&Realm::OWN, "stream get").operand(stream).option("--last-for", subject)
    }

    #[test]
    fn a_name_is_never_a_flag_or_a_file_of_arguments() {
        for (stream, subject, shown) in [
            ("$MQTT_out", "a.>", "`nats stream get '$MQTT_out' --last-for 'a.>'`"),
            ("-f", "a", "`nats stream get --last-for a -- -f`"),
            ("@notes", "--server", "`nats stream get --last-for=--server -- @notes`"),
        ] {
            assert_eq!(last_for(stream, subject).to_string(), shown);
        }
    }

    #[test]
    fn a_name_that_an_output_would_alter_is_left_out() {
        for name in ["\x15echo X\n", "token='", "password=x", &"';".repeat(100)] {
            assert_eq!(last_for("S", name).to_string(), "`nats stream get S --last-for NAME`");
        }
    }

    /// What `sh` hands to `nats` when the text between the backquotes is pasted.
    fn pasted(sentence: &str) -> Vec<String> {
        let [_, line, _] = sentence.split('`').collect::<Vec<_>>()[..] else {
            panic!("{sentence}")
        };
        let script = format!("nats() {{ printf '%s\\0' nats \"$@\"; }}; {line}");
        // Should the quoting fail, nothing but the shell's own commands can be found.
        let directory = tempfile::tempdir().unwrap();
        let mut sh = std::process::Command::new("/bin/sh");
        let output = sh.args(["-c", &script]).env("PATH", directory.path()).current_dir(&directory);
        let output = output.output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap().split_terminator('\0').map(Into::into).collect()
    }

    const HOSTILE: &str =
        r#"([-@=~#'"`\\;&|<>(){}\[\]*?!$ aé]|\$\{IFS\}|\$\(echo X\)|;echo X;){0,8}"#;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), ..ProptestConfig::default() })]

        #[test]
        fn a_shell_splits_the_shown_command_into_its_words(stream in HOSTILE, subject in HOSTILE) {
            let command = last_for(&stream, &subject);
            prop_assert_eq!(pasted(&safe(&masked(&command.to_string()))), command.words());
        }
    }
}
