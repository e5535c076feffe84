//! Finds a member of a queue group in which requests wait while another member has nothing to do.
//!
//! The server chooses a member at random, so short lines beside an idle member are usual. Only
//! waits that are many times what the idle member takes are out of the ordinary.

use std::sync::Arc;
use std::time::Duration;

use crate::memory::limits;
use crate::time::Time;
use crate::track::base::client::Client;
use crate::track::base::counters::Counters;
use crate::track::base::table::Table;
use crate::track::latency::request_log::LoggedRequest;
use crate::track::latency::window::rank;
use crate::wire::subject::Name;

/// The latest to report.
const MOST_MEMBERS: usize = 16;
/// Of waits in one member, and of requests that the other has answered.
const FEWEST: usize = 8;
/// For a member whose handler is slower: a wait's least length, and its least multiple of the idle member's time.
const BEHIND_SLOWER: (Duration, u32) = (Duration::from_millis(50), 3);
/// Between equal members, chance and a short pause of the process must not be enough.
const BEHIND_EQUAL: (Duration, u32) = (Duration::from_millis(250), 10);

#[derive(Clone, Copy)]
pub struct Handled {
    pub arrived: Time,
    /// As `arrived`, unless it is known to have waited.
    began: Time,
    replied: Time,
}

impl From<&LoggedRequest> for Handled {
    fn from(request: &LoggedRequest) -> Self {
        let (network, queue) = request.parts.map(|it| (it.network, it.queue)).unwrap_or_default();
        let arrived = request.delivered + network;
        Self { arrived, began: arrived + queue, replied: request.replied }
    }
}

pub struct Member {
    pub client: Arc<Client>,
    /// All that it was given from the first of them up to `until`, in that order.
    pub requests: Vec<Handled>,
    pub until: Time,
}

pub struct Backlog {
    pub subject: Name,
    pub queue: Name,
    pub busy: Arc<Client>,
    pub idle: Arc<Client>,
    /// How many requests waited long while the other was idle, and when the first arrived.
    pub waited: u64,
    pub since: Time,
    pub longest_wait: Duration,
    /// The median times of their handlers.
    pub busy_handler: Duration,
    pub idle_handler: Duration,
    pub is_slower: bool,
}

/// By subject and queue group.
pub struct QueueGroups(Table<(Name, Name), Vec<Member>>);

impl Default for QueueGroups {
    fn default() -> Self {
        Self(Table::new(&limits::QUEUE_GROUPS))
    }
}

impl QueueGroups {
    pub fn update(
        &mut self,
        now: Time,
        group: &(Name, Name),
        member: Member,
        counters: &Counters,
    ) -> Option<Backlog> {
        let mut members = self.0.remove(group).unwrap_or_default();
        members.retain(|it| it.client.connection != member.client.connection);
        let found = members.iter().rev().find_map(|other| {
            backlog(group, &member, other).or_else(|| backlog(group, other, &member))
        });
        members.drain(..members.len().saturating_sub(MOST_MEMBERS - 1));
        members.push(member);
        let weight =
            |it: &Member| it.client.weight() + it.requests.capacity() * size_of::<Handled>();
        let bytes = members.iter().map(weight).sum();
        self.0.insert_holding(now, group.clone(), members, bytes, counters);
        found
    }
}

fn backlog((subject, queue): &(Name, Name), busy: &Member, idle: &Member) -> Option<Backlog> {
    let waiting = |least| busy.requests.iter().filter(move |it| it.began - it.arrived >= least);
    if idle.requests.len() < FEWEST || waiting(BEHIND_SLOWER.0).count() < FEWEST {
        return None;
    }
    let (busy_handler, idle_handler) = (busy.handler_time(50)?, idle.handler_time(50)?);
    // A handler's times scatter, so even the quicker ones must exceed the other's slower ones.
    let is_slower =
        busy_handler > idle_handler * 3 / 2 && busy.handler_time(25) > idle.handler_time(75);
    let (shortest, multiple) = if is_slower { BEHIND_SLOWER } else { BEHIND_EQUAL };
    let least = shortest.max(idle.mean_time().saturating_mul(multiple));
    let pauses = idle.pauses();
    let waited = Vec::from_iter(waiting(least).filter(|it| {
        let first = pauses.partition_point(|(_, end)| *end <= it.arrived);
        let within = pauses[first..].iter().take_while(|(start, _)| *start < it.began);
        let idled: Duration =
            within.map(|(start, end)| it.began.min(*end) - it.arrived.max(*start)).sum();
        let seen = it.began.min(idle.until) - it.arrived.max(idle.requests[0].arrived);
        idled >= seen.max(least) / 2
    }));
    (waited.len() >= FEWEST).then(|| Backlog {
        subject: subject.clone(),
        queue: queue.clone(),
        busy: Arc::clone(&busy.client),
        idle: Arc::clone(&idle.client),
        waited: waited.len() as u64,
        since: waited[0].arrived,
        longest_wait: waited.iter().map(|it| it.began - it.arrived).max().unwrap_or_default(),
        busy_handler,
        idle_handler,
        is_slower,
    })
}

impl Member {
    fn handler_time(&self, percentile: usize) -> Option<Duration> {
        rank(&mut Vec::from_iter(self.requests.iter().map(|it| it.replied - it.began)), percentile)
    }

    /// With its waits.
    fn mean_time(&self) -> Duration {
        let sum: Duration = self.requests.iter().map(|it| it.replied - it.arrived).sum();
        sum.checked_div(self.requests.len() as u32).unwrap_or_default()
    }

    /// The periods in which it had no request to answer.
    fn pauses(&self) -> Vec<(Time, Time)> {
        let next_arrivals = self.requests.iter().skip(1).map(|it| it.arrived).chain([self.until]);
        let mut free = Time::MIN;
        let pauses = self.requests.iter().zip(next_arrivals).filter_map(|(request, next)| {
            free = free.max(request.replied);
            (free < next).then_some((free, next))
        });
        pauses.collect()
    }
}
