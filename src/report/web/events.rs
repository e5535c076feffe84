//! The server-sent events for programs that follow a live run.
//!
//! An event is made only when the connection can take it, from the state of that moment.
//! A reader that stalls therefore has no queue, and misses nothing that is still kept.

use std::sync::Arc;
use std::time::Duration;

use axum::response::sse::Event;
use futures_util::{Stream, stream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::overview::OverviewCache;

const PERIOD: Duration = Duration::from_secs(1);
/// Lets a burst of diagnoses share one event.
const GATHER: Duration = Duration::from_millis(50);

struct Feed {
    cache: Arc<OverviewCache>,
    changes: watch::Receiver<()>,
    /// The number of the last diagnosis that was sent.
    sent: Option<u64>,
    next_overview: Instant,
}

pub fn stream(cache: Arc<OverviewCache>) -> impl Stream<Item = Result<Event, axum::Error>> {
    let mut changes = cache.source.history.changes();
    changes.mark_changed();
    let feed = Feed { cache, changes, sent: None, next_overview: Instant::now() };
    stream::unfold(feed, async |mut feed| Some((feed.next().await, feed)))
}

impl Feed {
    async fn next(&mut self) -> Result<Event, axum::Error> {
        if Instant::now() < self.next_overview
            && let Ok(Ok(())) = timeout_at(self.next_overview, self.changes.changed()).await
        {
            sleep(GATHER).await;
            return self.diagnoses();
        }
        // A slow reader finds an overview due whenever it asks, and must not get only those.
        if self.changes.has_changed().unwrap_or_default() {
            return self.diagnoses();
        }
        self.next_overview = Instant::now() + PERIOD;
        Event::default().event("overview").retry(PERIOD).json_data(&*self.cache.overview())
    }

    fn diagnoses(&mut self) -> Result<Event, axum::Error> {
        self.changes.mark_unchanged();
        let news = self.cache.source.history.news(self.sent);
        if news.more {
            self.changes.mark_changed();
        }
        let is_known = self.sent.replace(news.last) == Some(news.last);
        match is_known {
            // The change came in time for the previous event.
            true => Ok(Event::default().comment("")),
            false => Event::default().event("diagnoses").json_data(news),
        }
    }
}
