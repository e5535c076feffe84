//! What is known to have become of each message, and how much of that the stories get right.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
pub struct Truth {
    /// In the order of publishing.
    pub messages: Vec<Message>,
}

#[derive(Default, Deserialize)]
pub struct Message {
    /// Unique in its system.
    pub body: String,
    pub subject: String,
    pub sequence: Option<u64>,
    pub stream: String,
    /// The publisher had no permission.
    #[serde(default)]
    pub is_denied: bool,
    /// Any of a consumer's outcomes is right. With none, it is not judged.
    pub consumers: BTreeMap<String, Vec<String>>,
    /// By the client's name.
    pub subscribers: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Score {
    pub right: usize,
    pub unseen: Vec<String>,
    pub wrong: Vec<String>,
}

impl Score {
    /// `stories` are told with their payloads. `name_of` names a story's client.
    pub fn add(
        &mut self,
        label: &str,
        truth: &Truth,
        stories: &[Value],
        name_of: impl Fn(&Value) -> String,
    ) {
        for story in stories {
            let body = story["payload"]["text"].as_str().unwrap();
            let message = truth.messages.iter().find(|it| it.body == body).unwrap();
            let mut expected = message.expected();
            for fate in story["fates"].as_array().unwrap() {
                let who = match fate["to"].as_str().unwrap() {
                    "stream" => "stream".into(),
                    "consumer" => format!("consumer {}", fate["consumer"].as_str().unwrap()),
                    _ => format!("subscriber {}", name_of(&fate["client"])),
                };
                let (outcome, right) = (fate["outcome"].as_str().unwrap(), expected.remove(&who));
                let line = || format!("{label} {body} {who}: {right:?}, but {fate}");
                let is_misplaced =
                    outcome == "stored" && fate["sequence"].as_u64() != message.sequence;
                match &right {
                    Some(right) if right.is_empty() => {}
                    Some(right) if right.contains(&outcome) && !is_misplaced => self.right += 1,
                    _ if outcome == "unseen" => self.unseen.push(line()),
                    _ => self.wrong.push(line()),
                }
            }
            let untold = expected.iter().filter(|(_, right)| !right.is_empty());
            self.unseen.extend(
                untold.map(|(who, right)| format!("{label} {body} {who}: {right:?}, but no fate")),
            );
        }
    }

    pub fn total(&self) -> usize {
        self.right + self.unseen.len() + self.wrong.len()
    }

    /// At most 0.2% may be wrong.
    #[track_caller]
    pub fn assert_right(&self, percent: usize) {
        println!("{self}");
        assert!(self.right > 0 && self.right * 100 >= self.total() * percent, "too few are right");
        assert!(self.wrong.len() * 500 <= self.total(), "too many are wrong");
    }
}

impl Message {
    fn expected(&self) -> BTreeMap<String, Vec<&str>> {
        let consumers = (self.consumers.iter()).map(|(name, right)| {
            (format!("consumer {name}"), right.iter().map(String::as_str).collect())
        });
        let subscribers = (self.subscribers.iter())
            .map(|(name, right)| (format!("subscriber {name}"), vec![&**right]));
        consumers.chain(subscribers).chain([("stream".into(), vec![&*self.stream])]).collect()
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { right, unseen, wrong } = self;
        writeln!(f, "{right} right, {} unseen, {} wrong", unseen.len(), wrong.len())?;
        wrong.iter().take(200).try_for_each(|line| writeln!(f, "wrong: {line}"))?;
        unseen.iter().take(200).try_for_each(|line| writeln!(f, "unseen: {line}"))
    }
}
