//! The `nats` commands that fixes suggest, quoted so that they are safe to paste.

use std::borrow::Cow;

use crate::track::base::ids::Realm;

/// A name from the wire as one shell word, since fixes get pasted into terminals.
pub fn shell(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.,:/=@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

/// A `nats` command in backquotes, aimed at the JetStream that the client addressed.
pub fn nats_command<'a>(realm: &Realm, words: impl IntoIterator<Item = &'a str>) -> String {
    let mut command = String::from("`nats");
    if let Some(domain) = realm.domain() {
        command += &format!(" --js-domain {}", shell(&domain));
    } else if realm.is_imported() {
        command += &format!(" --js-api-prefix {}", shell(realm.prefix()));
    }
    for word in words {
        command += &format!(" {}", shell(word));
    }
    command + "`"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_break_out_of_a_command() {
        let command = nats_command(&Realm::default(), ["stream", "info", "$MQTT_out", "a';reboot"]);
        assert_eq!(command, r"`nats stream info '$MQTT_out' 'a'\'';reboot'`");
    }
}
