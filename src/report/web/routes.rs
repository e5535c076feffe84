//! What is served where. Everything is read-only.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderName, StatusCode};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{Html, IntoResponse, Response, Sse};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;

use super::guard::{self, Guard};
use super::overview::OverviewCache;
use super::source::Source;
use super::{events, page, standalone};
use crate::analyzer::FlowSelection;
use crate::report::metrics;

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
        .route("/api/diagnoses", get(async |it: AppState| Json(it.source.history.kept())))
        .route("/api/diagnoses/{id}", get(diagnosis))
        .route("/api/status", get(async |it: AppState| json(&it.overview().status)))
        .route("/api/clients", get(async |it: AppState| json(&it.overview().clients)))
        .route("/api/consumers", get(async |it: AppState| json(&it.overview().consumers)))
        .route("/api/latency", get(async |it: AppState| json(&it.overview().latency)))
        .route("/api/flows", get(flows))
        .route("/api/events", get(async |State(cache): AppState| Sse::new(events::stream(cache))))
        .layer(from_fn_with_state(guard, guard::admit))
        // Probes know no token and send any Host. They learn only that the process is up.
        .route("/healthz", get("ok\n"))
        .layer(map_response(move |response: Response| {
            std::future::ready((headers.clone(), response))
        }))
        .with_state(Arc::new(OverviewCache::new(source)))
}

fn json(value: &impl serde::Serialize) -> Response {
    Json(value).into_response()
}

async fn diagnosis(cache: AppState, Path(id): Path<String>) -> Response {
    match cache.source.history.kept().diagnoses.iter().find(|entry| entry.id == id) {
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

async fn report(cache: AppState) -> Result<Html<String>, StatusCode> {
    standalone::report(&cache.source).map(Html).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn metrics(cache: AppState) -> impl IntoResponse {
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render((cache.source.snapshot)()))
}
