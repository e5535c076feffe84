//! The optional read-only side connections, which answer what the wire does not show.
//!
//! [`call::Call`] is the list of what they may send.

mod advisory;
mod backlog;
mod cache;
mod call;
mod choice;
mod context;
mod link;
mod outage;
mod reply;
mod target;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use self::backlog::Backlog;
use self::call::{Api, Call};
use self::link::Link;
pub use self::target::{Target, server_url};
use crate::analyzer::{Analyzer, Lookup, LookupRequest, Lookups};
use crate::time::Time;
use crate::track::base::lookup::{NoAnswer, Question};

/// How many requests may wait, and how many more may be in hand. Most share a few answers.
const QUEUE: usize = 4096;
/// How long a request waits for links that are making their first connection.
const START_UP: Duration = Duration::from_millis(400);
/// The advisory for a failure, or for a change just before it, travels apart from it.
const ADVISORY_LAG: Duration = Duration::from_millis(50);

struct Queue {
    requests: mpsc::Sender<LookupRequest>,
    backlog: Arc<Backlog>,
}

impl Lookups for Queue {
    /// A request that finds the queue full is dropped, and its diagnosis says that no answer came.
    fn ask(&self, request: LookupRequest) {
        let Ok(place) = self.requests.try_reserve() else { return self.backlog.dropped() };
        self.backlog.add();
        place.send(request);
    }
}

pub struct Service {
    targets: Vec<Target>,
    requests: mpsc::Receiver<LookupRequest>,
    pub backlog: Arc<Backlog>,
}

impl Service {
    /// The service, and the analyzer's way to it unless there is nobody to ask.
    pub fn new(targets: Vec<Target>) -> (Self, Option<Arc<dyn Lookups>>) {
        let (sender, requests) = mpsc::channel(QUEUE);
        let backlog = Arc::<Backlog>::default();
        let queue = Queue { requests: sender, backlog: Arc::clone(&backlog) };
        let queue = (!targets.is_empty()).then(|| Arc::new(queue) as _);
        (Self { targets, requests, backlog }, queue)
    }

    /// Connects, stays connected and answers, until it is dropped.
    pub async fn serve(mut self, analyzer: &Analyzer, now: impl Fn() -> Time + Sync) {
        let links: Vec<_> = self.targets.iter().map(|target| Link::new(target, &now)).collect();
        let requests = stream::poll_fn(|cx| self.requests.poll_recv(cx));
        let answering = requests.for_each_concurrent(QUEUE, async |request| {
            let lookup = look_up(&links, &request).await;
            let lookup = lookup.unwrap_or_else(|reason| NoAnswer::Failed(reason).into());
            analyzer.answer(now(), request.id, lookup);
            self.backlog.answered();
        });
        let listening = join_all(links.iter().zip(&self.targets).map(|(link, to)| link.run(to)));
        tokio::join!(biased; listening, answering);
        std::future::pending().await
    }
}

/// An error is a clause for the diagnosis.
async fn look_up(links: &[Link<'_>], request: &LookupRequest) -> Result<Lookup, String> {
    let _ = timeout(START_UP, join_all(links.iter().map(Link::started))).await;
    sleep(ADVISORY_LAG).await;
    let candidates: Vec<_> = links.iter().map(|link| link.candidate_for(&request.client)).collect();
    let choice = choice::choose(&candidates, request)?;
    let (link, api) = (&links[choice.index], &choice.api);
    let mut lookup = Lookup { assumed: choice.assumed, ..Lookup::default() };
    for part in join_all(request.questions.iter().map(|it| answer(link, api, it))).await {
        lookup.answers.extend(part.answers);
        lookup.survey = lookup.survey.or(part.survey);
        lookup.missing = lookup.missing.or(part.missing);
    }
    Ok(lookup)
}

async fn answer(link: &Link<'_>, api: &Api, question: &Question) -> Lookup {
    let call = match question.clone() {
        Question::StreamList => Call::StreamList,
        Question::StreamInfo { stream } => Call::StreamInfo { stream },
        Question::ConsumerInfo { stream, consumer } => Call::ConsumerInfo { stream, consumer },
        Question::Survey => return survey(link, api).await,
    };
    match link.ask(api, call).await {
        Ok(reply) => Lookup { answers: reply.answers(), missing: reply.gap(), ..Lookup::default() },
        Err(reason) => NoAnswer::Failed(reason).into(),
    }
}

/// What was overheard is worth having even if both requests fail.
async fn survey(link: &Link<'_>, api: &Api) -> Lookup {
    let (info, list) =
        tokio::join!(link.ask(api, Call::AccountInfo), link.ask(api, Call::StreamList));
    let mut survey = link.overview(api);
    let gaps = [&info, &list].map(|reply| match reply {
        Ok(reply) => {
            survey.asked = survey.asked.min(reply.asked);
            reply.gap()
        }
        Err(reason) => Some(NoAnswer::Failed(reason.clone())),
    });
    survey.info = info.ok().and_then(|reply| reply.account_info());
    survey.streams = list.ok().and_then(|reply| reply.streams());
    Lookup { survey: Some(survey), missing: gaps.into_iter().flatten().next(), ..Lookup::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analyzer::Stats;
    use crate::track::base::ids::Realm;

    #[test]
    fn requests_beyond_the_queue_are_counted() {
        let (service, queue) = Service::new(vec![Target::from_urls("127.0.0.1:1").unwrap()]);
        let (queue, address) = (queue.unwrap(), "127.0.0.1:1".parse().unwrap());
        let client = Arc::new(crate::analyzer::Client::new(1, address, address));
        for id in 0..QUEUE as u64 + 3 {
            let (client, realm) = (Arc::clone(&client), Realm::default());
            queue.ask(LookupRequest { id, client, realm, questions: Vec::new() });
        }
        assert_eq!(service.backlog.added_to(Stats::default()).totals.evicted["lookup_requests"], 3);
    }
}
