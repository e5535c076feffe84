//! Follows a client's use of the JetStream API: what it asks for, and how often.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use serde_json::Value;

use super::context::Context;
use super::follower::Follower;
use crate::memory::limits;
use crate::track::base::ids::{Realm, StreamId};
use crate::track::base::inbox::fingerprint;
use crate::track::base::rate::RateWindow;
use crate::track::base::table::Table;
use crate::track::requests::activity::ApiChange;
use crate::track::requests::event::{CreatePattern, RequestEvent};
use crate::track::requests::request::{ApiCall, Reply, ReplyKind, Request};
use crate::wire::Side;
use crate::wire::jetstream::api::Operation;
use crate::wire::nats::{Message, Op, SMALL_PAYLOAD};
use crate::wire::subject::Name;

struct Creation {
    /// A hash of its durable name, or else of its filters.
    purpose: u64,
    /// An ephemeral pull consumer, which a client can drop without a word.
    is_ephemeral_pull: bool,
    /// Where it starts, if it could be an ordered consumer that resumes.
    resumes_at: Option<u64>,
    before: Endings,
}

impl Creation {
    fn resumes(&self, earlier: &Self) -> bool {
        self.purpose == earlier.purpose && self.resumes_at > earlier.resumes_at
    }
}

/// Running counts of the ways in which a client shows that it is done with a consumer.
#[derive(Clone, Copy, Default)]
struct Endings {
    /// Deletes, and unsubscribes from an ephemeral push consumer.
    discards: u64,
    /// Of any kind. Many libraries send one after each fetch.
    unsubscribes: u64,
}

#[derive(Default)]
pub struct ApiUsage {
    /// Kept out of line until a client first needs them.
    rates: Option<Box<Rates>>,
    endings: Endings,
}

struct Rates {
    polls: Table<(StreamId, Option<Name>), RateWindow>,
    creations: Table<StreamId, RateWindow<Creation>>,
    /// The deliver subjects of the latest ephemeral push consumers, as fingerprints.
    pushed_to: VecDeque<u64>,
}

impl Default for Rates {
    fn default() -> Self {
        Self {
            polls: Table::new(&limits::POLLED_OBJECTS),
            creations: Table::new(&limits::CHURNED_STREAMS),
            pushed_to: VecDeque::new(),
        }
    }
}

impl Rates {
    const MOST_PUSHED_TO: usize = 64;

    fn polled(&mut self, cx: &mut Context, call: &ApiCall) -> Option<RequestEvent> {
        let (thresholds, key) =
            (cx.resources.thresholds.load(), (call.stream_id()?, call.consumer.clone()));
        let window = self.polls.touch_or_insert(
            cx.now,
            &key,
            &cx.resources.counters,
            RateWindow::default,
        )?;
        let (rate, _) =
            window.add(cx.now, (), thresholds.api_polling_count, thresholds.rate_window)?;
        let (stream, consumer) = key;
        Some(RequestEvent::Polled { client: Arc::clone(&cx.client), stream, consumer, rate })
    }

    fn created(
        &mut self,
        cx: &mut Context,
        call: &ApiCall,
        endings: Endings,
    ) -> Option<RequestEvent> {
        let (stream, request) = (call.stream_id()?, call.json()?);
        let purpose = purpose(&stream, &request)?;
        let field = |key: &str| request["config"][key].as_str().filter(|text| !text.is_empty());
        let (durable, pushed_to) = (field("durable_name"), field("deliver_subject"));
        if let (None, Some(subject)) = (durable, pushed_to) {
            self.pushed_to.truncate(Self::MOST_PUSHED_TO - 1);
            self.pushed_to.push_front(fingerprint(subject.as_bytes()));
        }
        let is_ephemeral_pull = durable.is_none() && pushed_to.is_none();
        let is_ordered = durable.is_none() && field("ack_policy").is_none_or(|it| it == "none");
        let resumes_at = request["config"]["opt_start_seq"].as_u64().filter(|_| is_ordered);
        let creation = Creation { purpose, is_ephemeral_pull, resumes_at, before: endings };
        let (thresholds, counters) = (cx.resources.thresholds.load(), &cx.resources.counters);
        let window =
            self.creations.touch_or_insert(cx.now, &stream, counters, RateWindow::default)?;
        let (rate, creations) = window.add(
            cx.now,
            creation,
            thresholds.consumer_churn_count,
            thresholds.rate_window,
        )?;
        let half = rate.count / 2;
        let purposes: HashSet<u64> = creations.iter().map(|creation| creation.purpose).collect();
        let before = creations.first()?.before;
        let pulled = creations.iter().filter(|creation| creation.is_ephemeral_pull).count() as u64;
        let discards = (endings.discards - before.discards)
            .max(pulled.min(endings.unsubscribes - before.unsubscribes));
        let successors = creations.iter().zip(creations.iter().skip(1));
        let pattern =
            if successors.filter(|(earlier, later)| later.resumes(earlier)).count() >= half {
                CreatePattern::Resuming
            } else if purposes.len() <= half || discards >= half as u64 {
                CreatePattern::Disposable
            } else {
                CreatePattern::Kept
            };
        Some(RequestEvent::ConsumersCreated {
            client: Arc::clone(&cx.client),
            stream,
            rate,
            pattern,
        })
    }
}

/// `None` for a create that a client cannot do without.
fn purpose(stream: &StreamId, request: &Value) -> Option<u64> {
    let config = request.get("config")?;
    let filter = config["filter_subject"].as_str().unwrap_or_default();
    // An object store hands out an object's chunks only through a consumer.
    let reads_object = stream.name.starts_with("OBJ_") && filter.split('.').nth(2) == Some("C");
    if reads_object || request["action"] == "update" {
        return None;
    }
    let purpose = match config["durable_name"].as_str() {
        Some(durable) if !durable.is_empty() => durable.to_owned(),
        _ => format!("{filter} {}", config["filter_subjects"]),
    };
    Some(fingerprint(purpose.as_bytes()))
}

fn unlisted(cx: &Context, call: &ApiCall, reply: &Message<'_>) -> Option<RequestEvent> {
    let subject =
        call.json()?.get("subject")?.as_str().filter(|it| !matches!(*it, "" | ">"))?.into();
    let list: Value =
        serde_json::from_slice(reply.whole_body().filter(|body| body.len() <= SMALL_PAYLOAD)?)
            .ok()?;
    let (client, realm) = (Arc::clone(&cx.client), call.realm.clone());
    (list["total"] == 0).then_some(RequestEvent::NoStreamListed { client, realm, subject })
}

fn learn_limits(cx: &mut Context, reply: &Message<'_>) -> Option<()> {
    let body = reply.whole_body().filter(|body| body.len() <= SMALL_PAYLOAD)?;
    let info: Value = serde_json::from_slice(body).ok()?;
    // With several tiers there is no one limit to name.
    let holder = match info["tiers"].as_object() {
        Some(tiers) if tiers.len() > 1 => return None,
        tiers => tiers.and_then(|tiers| tiers.values().next()).unwrap_or(&info),
    };
    cx.account.lock().activity.limits = holder["limits"].as_object().cloned();
    Some(())
}

impl Follower for ApiUsage {
    #[inline]
    fn requested(&mut self, cx: &mut Context, request: &Request, _message: &Message<'_>) {
        let Some(call) = &request.api else { return };
        let (change, named) = match call.operation {
            Operation::StreamCreate => (ApiChange::StreamCreate, None),
            Operation::StreamDelete => (ApiChange::StreamDelete, None),
            Operation::ConsumerCreate => {
                let named = call.consumer_id().map(|id| ApiChange::ConsumerCreate(Some(id.name)));
                (ApiChange::ConsumerCreate(None), named)
            }
            Operation::ConsumerDelete => return self.endings.discards += 1,
            _ => return,
        };
        let Some(stream) = call.stream_id() else { return };
        for change in named.into_iter().chain([change]) {
            cx.account.lock().activity.ask(cx.now, stream.clone(), change, &cx.resources.counters);
        }
    }

    #[inline]
    fn answered(&mut self, cx: &mut Context, request: &Request, reply: &Reply<'_>) {
        let (Some(call), ReplyKind::Api(error)) = (&request.api, &reply.kind) else { return };
        if let Some(domain) = call.realm.domain() {
            cx.account.lock().configs.learn_domain(&domain);
        }
        let event = match (call.operation, error) {
            (Operation::StreamNames, None) => unlisted(cx, call, reply.message),
            (Operation::StreamInfo | Operation::ConsumerInfo, _) => {
                self.rates.get_or_insert_default().polled(cx, call)
            }
            (Operation::ConsumerCreate, None) => {
                self.rates.get_or_insert_default().created(cx, call, self.endings)
            }
            (Operation::AccountInfo, None) if call.realm == Realm::OWN => {
                learn_limits(cx, reply.message);
                None
            }
            _ => None,
        };
        cx.events.extend(event.map(Into::into));
    }

    fn control(&mut self, cx: &mut Context, _from: Side, op: &Op<'_>) {
        let Op::Unsub { sid, max: None | Some(0) } = op else { return };
        self.endings.unsubscribes += 1;
        if let Some(rates) = &self.rates
            && !rates.pushed_to.is_empty()
            && let Some(subscription) = cx.subscriptions.get(sid)
            && rates.pushed_to.contains(&fingerprint(subscription.subject.as_bytes()))
        {
            self.endings.discards += 1;
        }
    }
}
