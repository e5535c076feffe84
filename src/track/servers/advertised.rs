//! The nodes that a cluster lists in `connect_urls`, and which of them it has dropped.

use std::time::Duration;

use crate::time::Time;

const MOST_URLS: usize = 256;
const LONGEST_URL: usize = 300;
/// The nodes do not all learn of a change at once, so a new connection may be told the old list.
const STALE_FOR: Duration = Duration::from_secs(1);
const RETIRED_AFTER: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Advertised(Vec<Url>);

pub struct Url {
    pub url: String,
    pub is_missing: bool,
    /// When it was last dropped or listed again.
    pub changed: Time,
}

impl Advertised {
    /// `before` is what the same connection was told last, if anything. Says whether that is news.
    pub fn update(&mut self, now: Time, before: Option<&[String]>, listed: &[String]) -> bool {
        let listed = &listed[..listed.len().min(MOST_URLS)];
        let before = before.map(|urls| &urls[..urls.len().min(MOST_URLS)]);
        // A collector may hear of an INFO long after it has heard of later ones.
        let is_outdated = self.0.iter().any(|known| known.changed - now > STALE_FOR);
        if listed.is_empty() || is_outdated {
            return false;
        }
        // WebSocket clients are told of other ports.
        if !self.0.iter().any(|known| listed.contains(&known.url)) {
            if self.missing().next().is_some() {
                return false;
            }
            self.0.clear();
            self.add(now, before.unwrap_or_default());
        }
        let mut is_news = false;
        for known in &mut self.0 {
            let is_listed = listed.contains(&known.url);
            let is_change = match before {
                Some(before) => before.contains(&known.url) != is_listed,
                None => now - known.changed > STALE_FOR,
            };
            if is_change && known.is_missing == is_listed {
                (known.is_missing, known.changed, is_news) = (!is_listed, now, true);
            }
        }
        self.add(now, listed) || is_news
    }

    /// A new address takes the place of a missing one, as when a pod is scheduled again.
    fn add(&mut self, now: Time, urls: &[String]) -> bool {
        let mut has_replaced = false;
        for url in urls.iter().filter(|url| url.len() <= LONGEST_URL) {
            if self.get(url).is_some() {
                continue;
            }
            let new = Url { url: url.clone(), is_missing: false, changed: Time::MIN };
            if let Some(old) = self.0.iter_mut().find(|it| it.is_missing) {
                (*old, has_replaced) = (Url { changed: now, ..new }, true);
            } else if self.0.len() < MOST_URLS {
                self.0.push(new);
            }
        }
        has_replaced
    }

    /// Forgets the nodes that left a while ago and have not been missed.
    pub fn retire(&mut self, now: Time) {
        self.0.retain(|known| !known.is_missing || now - known.changed < RETIRED_AFTER);
    }

    pub fn get(&self, url: &str) -> Option<&Url> {
        self.0.iter().find(|known| known.url == url)
    }

    pub fn missing(&self) -> impl Iterator<Item = &Url> {
        self.0.iter().filter(|known| known.is_missing)
    }

    /// How many are missing, of how many.
    pub fn census(&self) -> (usize, usize) {
        (self.missing().count(), self.0.len())
    }

    pub fn weight(&self) -> usize {
        self.0.iter().map(|known| size_of_val(known) + known.url.len()).sum()
    }
}
