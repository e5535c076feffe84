//! What is served where. Everything is read-only.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderName, StatusCode};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{Html, IntoResponse, Response, Sse};
use axum::routing::get;
use axum::{Json, Router};
use futures_util::stream;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::guard::{self, Guard};
use super::history::News;
use super::overview::{Overview, OverviewCache};
use super::source::Source;
use super::{events, page, standalone};
use crate::analyzer::FlowSelection;
use crate::report::metrics;
use crate::time::Time;

type AppState = State<Arc<OverviewCache>>;

pub fn router(guard: Arc<Guard>, source: Source) -> Router {
    let page = Html(Bytes::from(page::live()));
    let headers = [
        (CONTENT_SECURITY_POLICY, page::live_policy() + "; frame-ancestors 'none'"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        (REFERRER_POLICY, "no-referrer".into()),
        (CACHE_CONTROL, "no-store".into()),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin".into()),
    ];
    Router::new()
        .route("/", get(page))
        .route("/metrics", get(metrics))
        .route("/report.html", get(report))
        .route("/api/diagnoses", get(diagnoses))
        .route("/api/diagnoses/{id}", get(diagnosis))
        .route("/api/status", get(async |it: AppState| json(&it.overview().status)))
        .route("/api/clients", get(async |it: AppState| json(&it.overview().clients)))
        .route("/api/consumers", get(async |it: AppState| json(&it.overview().consumers)))
        .route("/api/latency", get(async |it: AppState| json(&it.overview().latency)))
        .route("/api/flows", get(flows))
        .route(guard::UPDATES, get(updates))
        .route("/api/events", get(async |State(cache): AppState| Sse::new(events::stream(cache))))
        .layer(from_fn_with_state(guard, guard::admit))
        // Probes know no token and send any Host. They learn only that the process is up.
        .route("/healthz", get("ok\n"))
        .layer(map_response(move |response: Response| {
            std::future::ready((headers.clone(), response))
        }))
        .with_state(Arc::new(OverviewCache::new(source)))
}

fn json(value: &impl Serialize) -> Response {
    Json(value).into_response()
}

fn streamed(
    content_type: &'static str,
    pieces: serde_json::Result<impl Iterator<Item = String> + Send + 'static>,
) -> Response {
    let Ok(pieces) = pieces else { return StatusCode::INTERNAL_SERVER_ERROR.into_response() };
    let body = Body::from_stream(stream::iter(pieces.map(Ok::<_, Infallible>)));
    ([(CONTENT_TYPE, content_type)], body).into_response()
}

async fn diagnoses(cache: AppState) -> Response {
    let kept = cache.source.history.kept();
    let forgotten = kept.forgotten;
    streamed("application/json", standalone::json_object(kept, &forgotten))
}

#[derive(Deserialize)]
struct Position {
    after: Option<u64>,
}

#[derive(Serialize)]
struct Updates<'a> {
    started: Time,
    #[serde(flatten)]
    news: News,
    #[serde(skip_serializing_if = "Option::is_none")]
    overview: Option<&'a Overview>,
}

/// Answers at once. A browser has six connections for all its tabs, so the page holds none open.
async fn updates(cache: AppState, Query(Position { after }): Query<Position>) -> Response {
    let (history, overview) = (&cache.source.history, cache.overview());
    let news = history.news(after);
    json(&Updates { started: history.started, overview: (!news.more).then_some(&overview), news })
}

async fn diagnosis(cache: AppState, Path(id): Path<String>) -> Response {
    match cache.source.history.kept().diagnoses.iter().find(|entry| entry.has_id(&id)) {
        Some(entry) => json(entry),
        None => (StatusCode::NOT_FOUND, Json(json!({"error": "no such diagnosis is kept"})))
            .into_response(),
    }
}

async fn flows(cache: AppState, Query(selection): Query<FlowSelection>) -> Response {
    match selection == FlowSelection::default() {
        true => json(&cache.overview().flows),
        false => json(&cache.source.analyzer.flows(&selection)),
    }
}

async fn report(cache: AppState) -> Response {
    streamed("text/html; charset=utf-8", standalone::report(&cache.source))
}

async fn metrics(cache: AppState) -> impl IntoResponse {
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render((cache.source.snapshot)()))
}
