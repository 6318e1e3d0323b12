//! The proxy's own routes, under `/tersec/`.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::{Path, Query, Request, State};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{any, get, post};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS};
use serde::Deserialize;

use crate::pages;
use crate::server::Proxy;
use crate::summary::{Filter, SessionDetail};

const METRICS: &str = "/tersec/metrics";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const NOT_KEPT: &str = "This proxy has no record of that. It may have expired, or be another replica's.\n";

#[derive(Deserialize)]
#[serde(default)]
struct Days {
    days: u32,
}

#[derive(Deserialize, PartialEq)]
enum Body {
    #[serde(rename = "sent.json")]
    Sent,
    #[serde(rename = "given.json")]
    Given,
}

impl Default for Days {
    fn default() -> Self {
        Self { days: 30 }
    }
}

pub(crate) fn routes(proxy: &Arc<Proxy>) -> Router<Arc<Proxy>> {
    let metrics = |State(proxy): State<Arc<Proxy>>| async move {
        ([(CONTENT_TYPE, OPEN_METRICS)], proxy.metrics.text(&proxy.exchanger.store_health()))
    };
    Router::new()
        .route("/tersec/", get(overview))
        .route("/tersec/summary.json", get(summary))
        .route("/tersec/conversations/{id}", get(session))
        .route("/tersec/recordings/{id}/{body}", get(recording))
        .route(METRICS, get(metrics))
        .route("/tersec/{*rest}", any(StatusCode::NOT_FOUND))
        .route_layer(middleware::from_fn_with_state(Arc::clone(proxy), guarded))
        .route("/tersec", get(Redirect::permanent("/tersec/")))
        .route("/tersec/tasks/{id}", post(crate::tasks::end))
        .route("/tersec/health", get(health))
}

/// It stays 200 while the store fails, since requests are still answered and a restart would lose what is in memory.
async fn health(State(proxy): State<Arc<Proxy>>) -> &'static str {
    if proxy.exchanger.store_health().failure.is_some() { "degraded: the store is failing\n" } else { "ok\n" }
}

async fn guarded(State(proxy): State<Arc<Proxy>>, request: Request, next: Next) -> Response {
    let guard = &proxy.guard;
    let headers = request.headers();
    let is_metrics = request.uri().path() == METRICS;
    // A scraper comes by whatever name its network gives the proxy, and no browser has its token.
    let is_scraper = is_metrics && guard.has_tokens();
    if guard.is_foreign(headers) && !is_scraper {
        let why =
            "This page is not served to other sites. To reach it by a name, give that to --allow-host.\n";
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    let is_let_in = if is_metrics { guard.opens_metrics(headers) } else { guard.opens_dashboard(headers) };
    if !is_let_in {
        let challenge = [(WWW_AUTHENTICATE, "Basic realm=\"tersec\"")];
        let why = "The password is the proxy's TERSEC_ADMIN_TOKEN, which is not the token of its clients.\n";
        return (StatusCode::UNAUTHORIZED, challenge, why).into_response();
    }
    let private =
        [(CACHE_CONTROL, "no-store"), (X_FRAME_OPTIONS, "DENY"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (private, next.run(request).await).into_response()
}

async fn overview(
    State(proxy): State<Arc<Proxy>>,
    Query(Days { days }): Query<Days>,
    Query(filter): Query<Filter>,
) -> Response {
    from_ledger(proxy, move |proxy| {
        let page = pages::overview(&proxy.options.data.period(days)?, filter)?;
        Ok(Some(Html(page).into_response()))
    })
    .await
}

async fn summary(
    State(proxy): State<Arc<Proxy>>,
    Query(Days { days }): Query<Days>,
    Query(filter): Query<Filter>,
) -> Response {
    from_ledger(proxy, move |proxy| {
        let summary = proxy.options.data.period(days)?.summary(&filter)?;
        Ok(Some(json(serde_json::to_vec(&summary)?)))
    })
    .await
}

/// `name` is the session's id, and `.json` after that asks for data.
async fn session(State(proxy): State<Arc<Proxy>>, Path(name): Path<String>) -> Response {
    from_ledger(proxy, move |proxy| {
        let id = name.trim_end_matches(".json");
        let Some(detail) = SessionDetail::read(id, &proxy.options.data.ledger()?)? else { return Ok(None) };
        if id != name {
            return Ok(Some(json(serde_json::to_vec(&detail)?)));
        }
        let has_replicas = proxy.options.data.redis.is_some();
        Ok(Some(Html(pages::session(&detail, has_replicas)?).into_response()))
    })
    .await
}

async fn recording(State(proxy): State<Arc<Proxy>>, Path((id, body)): Path<(String, Body)>) -> Response {
    from_ledger(proxy, move |proxy| Ok(proxy.options.data.ledger()?.body(&id, body == Body::Sent)?.map(json)))
        .await
}

/// Reading the disk takes a while, so it is done where no stream waits for it.
async fn from_ledger(
    proxy: Arc<Proxy>,
    read: impl FnOnce(&Proxy) -> Result<Option<Response>> + Send + 'static,
) -> Response {
    let work = move || {
        proxy.ledger.flush();
        read(&proxy)
    };
    match tokio::task::spawn_blocking(work).await.unwrap_or_else(|cause| Err(cause.into())) {
        Ok(Some(response)) => response,
        Ok(None) => (StatusCode::NOT_FOUND, NOT_KEPT).into_response(),
        Err(cause) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{cause:#}\n")).into_response(),
    }
}

fn json(body: Vec<u8>) -> Response {
    ([(CONTENT_TYPE, "application/json")], body).into_response()
}
