//! Takes records from the book, and prints or counts their stories.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use indicatif::HumanCount;
use parking_lot::Mutex;

use super::inquiry::Inquiry;
use super::removals::Removals;
use super::story::{Outcome, Publish, SCHEMA, Story};
use super::{misses, near, payload, requests, streams, subscriptions, terminal};
use crate::capture::{Masker, Privacy};
use crate::prose::counted;
use crate::report::{Format, json_line};
use crate::time::Time;

use crate::track::stories::book::Book;
use crate::track::stories::record::{Record, StoryId};
use crate::track::stories::sighting::Protocol;
use crate::wire::secret::{mask_value, masked};

/// Output is handed over in pieces of this size, since a write for each story would cost the most.
const PIECE: usize = 64 << 10;
/// Well under the number of removals that a stream remembers.
const INPUTS_BETWEEN_LOOKS: u64 = 1024;

#[derive(Default)]
pub struct Options {
    pub format: Format,
    /// Only stories with one of these are printed. Empty for all.
    pub outcomes: Vec<Outcome>,
    /// Further stories are only counted.
    pub limit: Option<u64>,
}

pub struct Teller<P> {
    book: Arc<Mutex<Book>>,
    options: Options,
    masker: Masker,
    print: P,
    unprinted: String,
    tally: Tally,
    removals: Removals,
    inputs: u64,
}

#[derive(Default)]
struct Tally {
    followed: u64,
    /// Those that have one of the wanted outcomes.
    wanted: u64,
    printed: u64,
    /// Those that were told before the input ended.
    early: u64,
    unreceived: u64,
    fates: BTreeMap<(Outcome, &'static str), u64>,
}

impl<P: FnMut(&str)> Teller<P> {
    pub fn new(book: Arc<Mutex<Book>>, options: Options, print: P) -> io::Result<Self> {
        let masker = Masker::new(Privacy::default())?;
        Ok(Self {
            book,
            options,
            masker,
            print,
            unprinted: String::new(),
            tally: Tally::default(),
            removals: Removals::default(),
            inputs: 0,
        })
    }

    /// Call it after each input. It tells the oldest stories if the book has outgrown its memory.
    pub fn keep_up(&mut self, now: Time) {
        self.inputs += 1;
        if self.inputs.is_multiple_of(INPUTS_BETWEEN_LOOKS) {
            self.look_for_removals(now);
        }
        if !self.book.lock().has_room() {
            self.tell_from_book(now, true);
        }
    }

    fn look_for_removals(&mut self, now: Time) {
        let book = &*self.book.lock();
        for (id, record) in
            book.first_chosen(Removals::MOST_STORIES).filter(|(_, it)| !it.writes.is_empty())
        {
            let Some(account) = book.accounts.get(record.account.id()) else { continue };
            let (home, state) = (account.id(), account.lock());
            let inquiry = Inquiry {
                record,
                book,
                accounts: &[(home, &state)],
                home,
                now,
                is_early: true,
                is_worded: false,
            };
            if streams::fates(&inquiry).iter().any(|fate| self.removals.is_news(id, fate)) {
                let fates = streams::fates(&Inquiry { is_worded: true, ..inquiry });
                fates.into_iter().for_each(|fate| self.removals.remember(id, fate));
            }
        }
    }

    /// Tells the rest, and returns the lines of a summary. Finish the analyzer first.
    pub fn finish(mut self, end: Time) -> Vec<String> {
        self.tell_from_book(end, false);
        (self.print)(&self.unprinted);
        let book = self.book.lock();
        match &book.closest {
            Some(closest) => misses::explain(&book.following.selector, closest),
            None => self.tally.summary(),
        }
    }

    fn tell_from_book(&mut self, now: Time, is_early: bool) {
        let book = Arc::clone(&self.book);
        let book = &mut *book.lock();
        let all = book.accounts.all();
        let locked = Vec::from_iter(all.iter().map(|account| (account.id(), account.lock())));
        let accounts = &Vec::from_iter(locked.iter().map(|(id, account)| (*id, &**account)));
        while let Some((id, record)) = book.pop(is_early) {
            let is_worded = self.options.limit.is_none_or(|limit| self.tally.printed < limit);
            let home = book.accounts.current(record.account.id());
            let is_sure_to_show = is_worded && self.options.outcomes.is_empty();
            let inquiry = Inquiry {
                record: &record,
                book,
                accounts,
                home,
                now,
                is_early,
                is_worded: is_sure_to_show,
            };
            let mut story = self.story(id, &inquiry);
            self.tally.count(&story, is_early);
            if !self.is_wanted(&story) {
                continue;
            }
            self.tally.wanted += 1;
            if is_worded {
                if !inquiry.is_worded {
                    story = self.story(id, &Inquiry { is_worded, ..inquiry });
                }
                self.show(&story);
            }
        }
    }

    fn is_wanted(&self, story: &Story) -> bool {
        let wanted = &self.options.outcomes;
        wanted.is_empty() || story.fates.iter().any(|fate| wanted.contains(&fate.verdict.outcome))
    }

    fn story(&self, id: StoryId, inquiry: &Inquiry<'_>) -> Story {
        let record @ Record { content, .. } = inquiry.record;
        let mut fates = streams::fates(inquiry);
        self.removals.restore(id, &mut fates);
        let request = requests::outcome(inquiry, !fates.is_empty());
        fates.extend(subscriptions::fates(inquiry));
        let (time, denied, confirmed) = (record.at, record.denied, record.confirmed);
        Story {
            schema: SCHEMA,
            subject: content.subject.clone(),
            protocol: match content.protocol {
                Protocol::Nats => None,
                Protocol::Mqtt => Some("mqtt"),
                Protocol::Stan => Some("stan"),
            },
            topic: content.topic.clone(),
            size: content.size,
            msg_id: content.msg_id.clone(),
            kv_operation: content.kv_operation.clone(),
            published: record.publisher.clone().map(|client| Publish {
                time,
                client,
                denied,
                confirmed,
            }),
            request,
            near_misses: if inquiry.is_worded { near::misses(inquiry, &fates) } else { Vec::new() },
            fates,
            payload: inquiry.is_worded.then(|| payload::of(content, &self.masker)).flatten(),
        }
    }

    fn show(&mut self, story: &Story) {
        self.tally.printed += 1;
        match self.options.format {
            Format::Human => self.unprinted += &terminal::render(story),
            Format::Json => self.unprinted += &json(story),
        }
        if self.unprinted.len() >= PIECE {
            (self.print)(&self.unprinted);
            self.unprinted.clear();
        }
    }
}

/// Hardly any story holds a secret, and only such a one is taken apart to be masked.
fn json(story: &Story) -> String {
    let line = json_line(story);
    if masked(&line) == line {
        return line;
    }
    let mut parts = serde_json::to_value(story).unwrap_or_default();
    mask_value(&mut parts);
    json_line(&parts)
}

impl Tally {
    fn count(&mut self, story: &Story, is_early: bool) {
        self.followed += 1;
        self.early += u64::from(is_early);
        self.unreceived += u64::from(story.fates.is_empty());
        for fate in &story.fates {
            *self.fates.entry((fate.verdict.outcome, fate.recipient.kind())).or_default() += 1;
        }
    }

    fn summary(&self) -> Vec<String> {
        let mut lines = vec![format!("followed {}", counted(self.followed, "message"))];
        for kind in ["stream", "consumer", "subscription"].into_iter().filter(|_| self.followed > 1)
        {
            let own = self.fates.iter().filter(|((_, of), _)| *of == kind);
            let counts: Vec<_> = own
                .map(|((outcome, _), count)| format!("{} {outcome}", HumanCount(*count)))
                .collect();
            lines.extend((!counts.is_empty()).then(|| format!("  {kind}s: {}", counts.join(", "))));
        }
        if self.unreceived > 0 && self.followed > 1 {
            lines.push(format!("  for nobody in view: {}", HumanCount(self.unreceived)));
        }
        if self.wanted == 0 {
            lines.push("none of them has such an outcome".into());
        } else if self.printed < self.wanted {
            let (printed, wanted) = (HumanCount(self.printed), HumanCount(self.wanted));
            lines.push(format!("showed the first {printed} of {wanted}; --outcome picks among them, and --limit 0 shows all"));
        }
        if self.early > 0 {
            let early = counted(self.early, "message");
            lines.push(format!("{early} could not be followed to the end of the capture; choose fewer, or raise --memory-limit"));
        }
        lines
    }
}
