//! What to say when a selector has matched nothing.

use indicatif::HumanCount;

use crate::prose::{counted, listed};
use crate::report::text::safe_masked;
use crate::track::stories::closest::{Closest, Nearest, Search};
use crate::track::stories::selector::{Condition, Selector, StreamSequence};

const MOST_STREAMS: usize = 5;

/// One sentence to a line.
pub fn explain(selector: &Selector, closest: &Closest) -> Vec<String> {
    let mut lines = vec![match closest.searched {
        0 if closest.sequences.is_empty() => {
            "no message matches: the capture holds no application's message".to_owned()
        }
        _ => "no message matches".to_owned(),
    }];
    if closest.searched > 0 {
        let searches = selector.conditions.iter().zip(&closest.conditions);
        lines.extend(searches.map(|(condition, search)| of_condition(condition, search, closest)));
    }
    lines.extend(selector.stored_as.iter().map(|wanted| of_sequence(wanted, closest)));
    lines.iter().map(|line| safe_masked(line)).collect()
}

fn of_condition(condition: &Condition, search: &Search, closest: &Closest) -> String {
    let flag = match condition {
        Condition::Subject { .. } => "--subject",
        Condition::MsgId(_) => "--msg-id",
        Condition::Header { .. } => "--header",
        Condition::Contains(_) => "--contains",
    };
    if search.held > 0 {
        return format!("{flag} alone matches; all selectors must hold for one message");
    }
    let (values, names) = (list(&search.values), list(&search.names));
    let finding = match (condition, values, names) {
        (Condition::Subject { .. }, Some(subjects), _) => {
            format!("the closest subjects are {subjects}")
        }
        (Condition::Subject { .. }, None, _) => "no subject is like it".into(),
        (Condition::MsgId(_), Some(ids), _) => format!("the closest ids are {ids}"),
        (Condition::MsgId(_), None, _) => "no message has a Nats-Msg-Id".into(),
        (Condition::Header { name, .. }, Some(values), _) => {
            format!("the closest values of {name} are {values}")
        }
        (Condition::Header { name, .. }, None, _) if search.has_secret_values => {
            format!("{name} has other values, which may be secret")
        }
        (Condition::Header { name, .. }, None, Some(names)) => {
            format!("no message has {name}; the closest headers are {names}")
        }
        (Condition::Header { .. }, None, None) => "no message has headers".into(),
        (Condition::Contains(_), Some(subjects), _) => {
            format!("it is in no payload, but in the subject {subjects}")
        }
        (Condition::Contains(_), None, Some(names)) => {
            format!("it is in no payload, but in the header {names}")
        }
        (Condition::Contains(_), None, None) if closest.cut_short > 0 => {
            format!(
                "it is in no payload, but {} could be searched only in part",
                counted(closest.cut_short, "payload")
            )
        }
        (Condition::Contains(_), None, None) => {
            "it is in no payload, subject or header; case matters, and payloads are not decoded"
                .into()
        }
    };
    format!("{flag}: {finding}")
}

fn of_sequence(wanted: &StreamSequence, closest: &Closest) -> String {
    let StreamSequence { stream, sequence } = wanted;
    let finding = match closest.sequences.get(stream) {
        Some(seen) => {
            let (first, last) = (HumanCount(*seen.start()), HumanCount(*seen.end()));
            let among = if seen.contains(sequence) { "some " } else { "" };
            format!("the capture has {among}sequences from {first} to {last} of {stream}")
        }
        None if closest.sequences.is_empty() => {
            "no stream was seen to store or deliver a message".into()
        }
        None => {
            let likeness =
                |name: &str| strsim::jaro_winkler(&name.to_lowercase(), &stream.to_lowercase());
            let mut streams: Vec<_> = closest.sequences.keys().collect();
            streams.sort_by(|one, other| likeness(other).total_cmp(&likeness(one)));
            format!(
                "the capture has no message of {stream}, but has some of {}",
                listed(streams.iter().take(MOST_STREAMS))
            )
        }
    };
    format!("--sequence: {finding}")
}

fn list(nearest: &Nearest) -> Option<String> {
    Some(listed(nearest.texts())).filter(|list| !list.is_empty())
}
