//! How nats-server turns MQTT topics into subjects.

use crate::wire::subject::{Name, name};

/// The subject of a topic, or of a topic filter. An empty level becomes the token `/`.
///
/// A filter that ends in `#` also takes its parent, which the subject `parent.>` does not.
pub fn subject_of(topic: &[u8]) -> Name {
    let mut subject = Name::default();
    for (position, level) in topic.split(|byte| *byte == b'/').enumerate() {
        if position > 0 {
            subject.push('.');
        }
        match level {
            b"" => subject.push('/'),
            b"+" => subject.push('*'),
            b"#" => subject.push('>'),
            _ if level.contains(&b'.') => subject.push_str(&name(level).replace('.', "//")),
            _ => subject.push_str(&name(level)),
        }
    }
    subject
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_become_tokens() {
        for (topic, subject) in [
            ("home/+/temp/#", "home.*.temp.>"),
            ("/home/", "/.home./"),
            ("home//temp", "home./.temp"),
            ("fw/1.2", "fw.1//2"),
        ] {
            assert_eq!(subject_of(topic.as_bytes()), subject);
        }
    }
}
