//! The map of flows, for a terminal.

use std::cmp::Reverse;

use indicatif::HumanCount;

use super::text::{BOLD, DIM, LABEL, aligned, paint, safe, shorten, style_of};
use crate::analyzer::{
    AccountFlows, ConsumerFlow, FlowMap, Party, Severity, StreamFlow, SubjectFlow,
};
use crate::prose::{counted, listed};

const WIDEST_NAME: usize = 60;

/// What it is, how many messages, and a remark.
type Row = [String; 3];

pub fn render(map: &FlowMap) -> String {
    let mut sections = Vec::new();
    for account in &map.accounts {
        let title = (map.accounts.len() > 1).then(|| title(account));
        sections.push(Vec::from_iter(title.into_iter().chain(aligned(&rows(account)))).join("\n"));
    }
    if map.unlisted_accounts > 0 {
        sections.push(format!("and {}", counted(map.unlisted_accounts as u64, "quieter account")));
    }
    Vec::from_iter(sections.iter().map(|section| section.trim_end().to_owned() + "\n")).join("\n")
}

fn title(account: &AccountFlows) -> String {
    let name = (account.account_name.as_deref())
        .or(account.account.as_deref())
        .map_or("an unnamed account".into(), |it| format!("account {}", shown(it)));
    let server = account.server.as_ref().map(|it| format!(" on {it}")).unwrap_or_default();
    paint(LABEL, format!("── {name}{server} ──"))
}

fn rows(account: &AccountFlows) -> Vec<Row> {
    let idle = account.idle_subscriptions.iter().map(|it| {
        let filter = paint(BOLD, shown(it.subscription.as_deref().unwrap_or_default()));
        vec![
            [filter, "0".into(), dead_end("nothing arrived for this subscription")],
            subscriber(it, None),
        ]
    });
    let groups = (account.subjects.iter().map(subject))
        .chain(idle)
        .chain(account.streams.iter().map(stream));
    let mut rows =
        Vec::from_iter(groups.flat_map(|group| group.into_iter().chain([Row::default()])));
    if account.unlisted > 0 {
        let more = format!("and {} more", HumanCount(account.unlisted as u64));
        rows.push([
            more,
            String::new(),
            paint(DIM, "narrow the map with --subject, --client or --stream"),
        ]);
    }
    let widest = rows.iter().map(|[_, count, _]| count.len()).max().unwrap_or(0);
    rows.into_iter()
        .map(|[what, count, remark]| [what, format!("{count:>widest$}"), remark])
        .collect()
}

fn subject(flow: &SubjectFlow) -> Vec<Row> {
    let remark = match flow {
        SubjectFlow { dead_end: true, .. } => dead_end("nobody was seen to receive these"),
        SubjectFlow { unheard: 1.., .. } => {
            alert(format!("at least {} reached nobody who was seen", HumanCount(flow.unheard)))
        }
        _ => String::new(),
    };
    let published = if flow.published > 0 { count(flow.published) } else { String::new() };
    let mut rows = vec![[paint(BOLD, shown(&flow.pattern)), published, remark]];
    if flow.published == 0 {
        rows.push([
            format!("  from {}", paint(DIM, "publishers that were not seen")),
            String::new(),
            String::new(),
        ]);
    }
    rows.extend(
        busiest_first(&flow.publishers)
            .map(|it| [format!("  from {}", party(it)), count(it.messages), String::new()]),
    );
    rows.extend(others("from", flow.published, &flow.publishers));
    if let Some(stream) = &flow.stream {
        let (stored, remark) = match flow.published.saturating_sub(flow.stored) {
            _ if flow.published == 0 => (String::new(), String::new()),
            0 => (count(flow.stored), String::new()),
            rest => (
                count(flow.stored),
                paint(DIM, format!("{} not acknowledged as stored", HumanCount(rest))),
            ),
        };
        rows.push([format!("  to   stream {}", shown(stream)), stored, remark]);
    }
    rows.extend(busiest_first(&flow.subscribers).map(|it| subscriber(it, Some(&flow.pattern))));
    rows.extend(others("to  ", flow.delivered, &flow.subscribers));
    if flow.answered > 0 && flow.delivered == 0 && flow.stream.is_none() {
        rows.push([
            format!("  to   {}", paint(DIM, "responders that were not seen")),
            count(flow.answered),
            String::new(),
        ]);
    }
    rows
}

fn subscriber(it: &Party, pattern: Option<&str>) -> Row {
    let filter = match (it.subscription.as_deref(), pattern) {
        (None, _) => Some("its SUB was not seen".into()),
        (Some(filter), Some(pattern)) if filter != pattern => Some(format!("on {}", shown(filter))),
        _ => None,
    };
    let queue = it.queue.as_ref().map(|queue| format!("in queue group {}", shown(queue)));
    let remark = Vec::from_iter(filter.into_iter().chain(queue)).join(", ");
    [format!("  to   {}", party(it)), count(it.messages), dim(remark)]
}

fn others(direction: &str, total: u64, parties: &[Party]) -> Option<Row> {
    let rest = total.saturating_sub(parties.iter().map(|it| it.messages).sum());
    (rest > 0).then(|| {
        [format!("  {direction} {}", paint(DIM, "other clients")), count(rest), String::new()]
    })
}

fn stream(flow: &StreamFlow) -> Vec<Row> {
    let name =
        format!("stream {}{}", shown(&flow.name), if flow.deleted { " (deleted)" } else { "" });
    let remark = match &flow.subjects {
        _ if flow.dead_end => dead_end("nobody was seen to read it"),
        None => dim("its configuration was not seen".into()),
        Some(subjects) => dim(naming("takes", subjects)),
    };
    let stored = if flow.stored > 0 { count(flow.stored) } else { String::new() };
    let mut rows = vec![[paint(BOLD, name), stored, remark]];
    rows.extend(
        flow.sources
            .iter()
            .map(|it| [format!("  from stream {}", shown(it)), String::new(), String::new()]),
    );
    rows.extend(flow.consumers.iter().flat_map(consumer));
    if flow.unlisted_consumers > 0 {
        let more = counted(flow.unlisted_consumers as u64, "more consumer");
        rows.push([format!("  to   {}", paint(DIM, more)), String::new(), String::new()]);
    }
    rows
}

fn consumer(flow: &ConsumerFlow) -> Vec<Row> {
    let like = if flow.instances > 1 { format!(" ×{}", flow.instances) } else { String::new() };
    let again =
        flow.readers.iter().map(|it| it.messages).sum::<u64>().saturating_sub(flow.delivered);
    let remarks = [
        if flow.dead_end { dead_end("no delivery was seen") } else { String::new() },
        dim(naming("filters on", flow.filters.as_deref().unwrap_or_default())),
        dim(if again > 0 { format!("{} sent again", HumanCount(again)) } else { String::new() }),
        dim(if flow.acked > 0 { counted(flow.acked, "ack") } else { String::new() }),
    ];
    let remark = Vec::from_iter(remarks.into_iter().filter(|it| !it.is_empty())).join(", ");
    let readers = busiest_first(&flow.readers)
        .map(|it| [format!("         to {}", party(it)), count(it.messages), String::new()]);
    [[format!("  to   consumer {}{like}", shown(&flow.name)), count(flow.delivered), remark]]
        .into_iter()
        .chain(readers)
        .collect()
}

fn busiest_first(parties: &[Party]) -> impl Iterator<Item = &Party> {
    let mut parties = Vec::from_iter(parties);
    parties.sort_by_key(|it| (Reverse(it.messages), &it.client));
    parties.into_iter()
}

fn party(party: &Party) -> String {
    match party.connections.len() {
        ..=1 => shown(&party.client),
        connections => format!("{} ×{connections}", shown(&party.client)),
    }
}

fn naming(verb: &str, subjects: &[impl AsRef<str>]) -> String {
    const MOST: usize = 3;
    let more = (subjects.len() > MOST).then(|| format!("{} more", subjects.len() - MOST));
    let names = listed(subjects.iter().take(MOST).map(|it| shown(it.as_ref())).chain(more));
    if names.is_empty() { names } else { format!("{verb} {names}") }
}

fn shown(name: &str) -> String {
    safe(&shorten(name, WIDEST_NAME))
}

fn count(messages: u64) -> String {
    HumanCount(messages).to_string()
}

fn dim(text: String) -> String {
    if text.is_empty() { text } else { paint(DIM, text) }
}

fn dead_end(why: &str) -> String {
    alert(format!("dead end: {why}"))
}

fn alert(text: String) -> String {
    paint(style_of(Severity::Warning), text)
}
