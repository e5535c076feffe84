//! One message's record, at the time when its story is told.

use std::fmt::{self, Display};
use std::time::Duration;

use super::story::{Outcome, Verdict};
use crate::analyzer::Client;
use crate::time::{Time, spoken};
use crate::track::account::lock::AccountId;
use crate::track::account::state::Account;
use crate::track::base::coverage::Direction;
use crate::track::stories::book::Book;
use crate::track::stories::record::Record;

/// What two connections did within this time of each other, the server may have done in either order.
pub const RACE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    pub record: &'a Record,
    pub book: &'a Book,
    pub accounts: &'a [(AccountId, &'a Account)],
    /// The one that the message is in.
    pub home: AccountId,
    pub now: Time,
    /// The input goes on, so what has not happened yet still may.
    pub is_early: bool,
    /// False for a story that is only counted, which needs no words.
    pub is_worded: bool,
}

impl Inquiry<'_> {
    pub fn account(&self) -> Option<&Account> {
        self.accounts.iter().find(|(id, _)| *id == self.home).map(|(_, account)| *account)
    }

    pub fn words(&self, text: fmt::Arguments<'_>) -> String {
        if self.is_worded { fmt::format(text) } else { String::new() }
    }

    pub fn verdict(&self, outcome: Outcome, why: fmt::Arguments<'_>) -> Verdict {
        Verdict { why: self.words(why), ..outcome.into() }
    }

    pub fn unseen(&self, why: fmt::Arguments<'_>) -> Verdict {
        self.verdict(Outcome::Unseen, why)
    }

    /// For an outcome that holds only if nothing more happens.
    pub fn so_far(&self, verdict: Verdict) -> Verdict {
        if !self.is_early {
            return verdict;
        }
        let (outcome, now) = (verdict.outcome, self.now.of_day());
        let why = self.words(format_args!(
            "{outcome} at {now}, when memory ran short; choose fewer messages"
        ));
        Verdict { outcome: Outcome::Unseen, why, is_inferred: false, ..verdict }
    }

    /// Whether all that was sent on the client's connection, from then to the end, was read.
    pub fn covers(&self, client: &Client, direction: Direction, since: Time) -> bool {
        client.coverage.covers(direction, since..=self.now)
    }

    /// As in `1.2 s later`, from the publish.
    pub fn relative(&self, time: Time) -> impl Display + use<> {
        let published = self.record.at;
        fmt::from_fn(move |f| match time < published {
            true => write!(f, "{} earlier", spoken(published - time)),
            false => write!(f, "{} later", spoken(time - published)),
        })
    }
}

/// A duration that is put into words only if it is shown.
pub fn took(duration: Duration) -> impl Display {
    fmt::from_fn(move |f| f.write_str(&spoken(duration)))
}
