//! The server-sent events that keep the page current.
//!
//! An event is made only when the connection can take it, from the state of that moment.
//! A browser that stalls therefore has no queue, and misses nothing that is still kept.

use std::sync::Arc;
use std::time::Duration;

use axum::response::sse::Event;
use futures_util::{Stream, stream};
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::history::{Entry, Kept};
use super::overview::OverviewCache;

const PERIOD: Duration = Duration::from_secs(1);
/// Lets a burst of diagnoses share one event.
const GATHER: Duration = Duration::from_millis(50);

#[derive(Serialize)]
struct DiagnosesEvent<'a> {
    added: Vec<&'a Entry>,
    /// The ids of all that are still kept, oldest first.
    kept: Vec<&'a str>,
    forgotten: u64,
}

struct Feed {
    cache: Arc<OverviewCache>,
    changes: watch::Receiver<()>,
    /// The number of the last diagnosis that was sent.
    sent: u64,
    next_overview: Instant,
}

pub fn stream(cache: Arc<OverviewCache>) -> impl Stream<Item = Result<Event, axum::Error>> {
    let mut changes = cache.source.history.changes();
    changes.mark_changed();
    let feed = Feed { cache, changes, sent: 0, next_overview: Instant::now() };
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
        let Kept { diagnoses, forgotten } = self.cache.source.history.kept();
        let added = diagnoses.iter().map(Arc::as_ref).filter(|it| it.number > self.sent).collect();
        let kept = diagnoses.iter().map(|entry| entry.id.as_str()).collect();
        self.sent = diagnoses.last().map_or(self.sent, |entry| entry.number);
        Event::default().event("diagnoses").json_data(DiagnosesEvent { added, kept, forgotten })
    }
}
