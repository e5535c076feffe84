//! The members of a folded line, as few lines of a terminal.

use std::cmp::Reverse;

use hashlink::LinkedHashMap;
use indicatif::HumanCount;

use super::line::{Folded, Member};
use super::text::safe;
use crate::prose::counted;

/// Of a list that is longer than `MOST`, only the `LARGEST` are shown.
const MOST: usize = 500;
const LARGEST: usize = 30;
const WIDTH: usize = 100;

/// A word for what is named, if it needs one, and the name.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Named(&'static str, String);

/// Lines that are safe to print, the most findings first.
pub fn member_lines(folded: &Folded) -> Vec<String> {
    let mut members = Vec::from_iter(&folded.members);
    members.sort_by_key(|member| Reverse(member.count));
    let left_out = members.split_off(if members.len() > MOST { LARGEST } else { members.len() });

    let by_client = grouped(&members, client_of, object_of);
    let by_object = grouped(&members, object_of, client_of);
    let is_by_client = by_client.len() <= by_object.len();
    let (mut lines, mut lone) = (Vec::new(), Vec::new());
    for (heading, items) in if is_by_client { by_client } else { by_object } {
        match &items[..] {
            [(item, count)] if is_by_client => lone.push(paired(&heading, item, *count)),
            [(item, count)] => lone.push(paired(item, &heading, *count)),
            _ => lines.extend(wrapped(&heading.text(), listed(&items))),
        }
    }
    lines.extend(wrapped("", lone));

    if !left_out.is_empty() {
        let findings = counted(left_out.iter().map(|member| member.count).sum(), "finding");
        let others = HumanCount(left_out.len() as u64);
        lines.push(format!("and {others} others with {findings}, which --format json lists"));
    }
    if folded.unlisted > 0 {
        let findings = counted(folded.unlisted, "finding");
        lines.push(format!("and {findings} of others, for which the list had no room"));
    }
    lines
}

fn grouped(
    members: &[&Member],
    heading: fn(&Member) -> Named,
    item: fn(&Member) -> Named,
) -> LinkedHashMap<Named, Vec<(Named, u64)>> {
    let mut groups = LinkedHashMap::<_, Vec<_>>::new();
    for member in members {
        let (heading, item) = (heading(member), (item(member), member.count));
        match groups.get_mut(&heading) {
            Some(items) => items.push(item),
            None => drop(groups.insert(heading, vec![item])),
        }
    }
    groups
}

fn client_of(member: &Member) -> Named {
    let Some(client) = &member.client else { return Named::default() };
    let (host, address) = (client.address.ip(), client.address);
    let mut text = match (&client.name, member.several_connections) {
        (Some(name), _) => format!("{name} at {host}"),
        (None, false) => address.to_string(),
        (None, true) => format!("other connections from {host}"),
    };
    if let Some(account) = client.notable_account() {
        text += &format!(" in {account}");
    }
    Named("", safe(&text))
}

fn object_of(member: &Member) -> Named {
    let (noun, name) = match (&member.stream, &member.consumer, &member.subject) {
        (Some(parent), Some(consumer), _) | (None, Some(consumer), Some(parent)) => {
            ("consumer", format!("{parent} > {consumer}"))
        }
        (None, Some(consumer), None) => ("consumer", consumer.clone()),
        (Some(stream), None, _) => ("stream", stream.clone()),
        (None, None, Some(subject)) => ("subject", subject.clone()),
        (None, None, None) => ("", member.object.clone().unwrap_or_default()),
    };
    let responder = member.responder.as_ref().map(|it| format!(" at responder {it}"));
    Named(noun, safe(&(name + &responder.unwrap_or_default())))
}

impl Named {
    fn text(&self) -> String {
        if self.0.is_empty() { self.1.clone() } else { format!("{} {}", self.0, self.1) }
    }
}

/// `shop at 10.0.0.7 on stream ORDERS (4)`.
fn paired(client: &Named, object: &Named, count: u64) -> String {
    let names = [client.text(), object.text()].into_iter().filter(|text| !text.is_empty());
    with_count(&Vec::from_iter(names).join(" on "), count)
}

/// `stream A (2)`, `B (1)`: a word that would repeat is left out.
fn listed(items: &[(Named, u64)]) -> Vec<String> {
    let mut previous = "";
    let text = |(item, count): &(Named, u64)| {
        let repeats = std::mem::replace(&mut previous, item.0) == item.0;
        with_count(&if repeats { item.1.clone() } else { item.text() }, *count)
    };
    items.iter().map(text).collect()
}

fn with_count(name: &str, count: u64) -> String {
    format!("{} ({})", if name.is_empty() { "others" } else { name }, HumanCount(count))
}

/// The items with commas between them, indented under their heading if there is one.
fn wrapped(heading: &str, items: Vec<String>) -> Vec<String> {
    let indent = if heading.is_empty() { "" } else { "  " };
    let mut lines = Vec::from_iter((!heading.is_empty()).then(|| format!("{heading}:")));
    let last = items.len().saturating_sub(1);
    for (place, item) in items.into_iter().enumerate() {
        let item = item + if place < last { "," } else { "" };
        match lines.last_mut() {
            Some(line) if line.chars().count() + item.chars().count() < WIDTH => {
                *line += &format!(" {item}");
            }
            _ => lines.push(format!("{indent}{item}")),
        }
    }
    lines
}
