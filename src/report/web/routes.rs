//! What is served where. Everything is read-only.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, State};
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
use super::overview::Recent;
use super::source::Source;
use super::{events, page, standalone};
use crate::report::metrics;

type Shared = State<Arc<Recent>>;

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
        .route("/api/diagnoses", get(async |it: Shared| Json(it.source.history.kept())))
        .route("/api/diagnoses/{id}", get(diagnosis))
        .route("/api/status", get(async |it: Shared| json(&it.overview().status)))
        .route("/api/clients", get(async |it: Shared| json(&it.overview().clients)))
        .route("/api/consumers", get(async |it: Shared| json(&it.overview().consumers)))
        .route("/api/latency", get(async |it: Shared| json(&it.overview().latency)))
        .route("/api/events", get(async |State(recent): Shared| Sse::new(events::stream(recent))))
        .layer(from_fn_with_state(guard, guard::admit))
        // Probes know no token and send any Host. They learn only that the process is up.
        .route("/healthz", get("ok\n"))
        .layer(map_response(move |response: Response| {
            std::future::ready((headers.clone(), response))
        }))
        .with_state(Arc::new(Recent::new(source)))
}

fn json(value: &impl serde::Serialize) -> Response {
    Json(value).into_response()
}

async fn diagnosis(recent: Shared, Path(id): Path<String>) -> Response {
    match recent.source.history.kept().diagnoses.iter().find(|entry| entry.id == id) {
        Some(entry) => json(entry),
        None => (StatusCode::NOT_FOUND, Json(json!({"error": "no such diagnosis is kept"})))
            .into_response(),
    }
}

async fn report(recent: Shared) -> Result<Html<String>, StatusCode> {
    standalone::report(&recent.source).map(Html).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn metrics(recent: Shared) -> impl IntoResponse {
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render((recent.source.snapshot)()))
}
