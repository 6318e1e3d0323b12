//! The proxy's own routes, under `/tersec/`.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::{Path, Query, Request, State};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{any, get};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, WWW_AUTHENTICATE, X_FRAME_OPTIONS};
use serde::Deserialize;

use crate::server::Proxy;

const METRICS: &str = "/tersec/metrics";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const DAYS: u32 = 30;

#[derive(Deserialize)]
struct Period {
    days: Option<u32>,
}

pub(crate) fn routes(proxy: &Arc<Proxy>) -> Router<Arc<Proxy>> {
    let metrics = |State(proxy): State<Arc<Proxy>>| async move {
        ([(CONTENT_TYPE, OPEN_METRICS)], proxy.metrics.text(&proxy.exchanger.store_health()))
    };
    Router::new()
        .route("/tersec/", get(overview))
        .route("/tersec/conversations/{id}", get(conversation))
        .route(METRICS, get(metrics))
        .route("/tersec/{*rest}", any(StatusCode::NOT_FOUND))
        .route_layer(middleware::from_fn_with_state(Arc::clone(proxy), guarded))
        .route("/tersec", get(Redirect::permanent("/tersec/")))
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
    ([(CACHE_CONTROL, "no-store"), (X_FRAME_OPTIONS, "DENY")], next.run(request).await).into_response()
}

async fn overview(State(proxy): State<Arc<Proxy>>, Query(period): Query<Period>) -> Response {
    page(move || {
        proxy.ledger.flush();
        let summary = proxy.options.data.summary(period.days.unwrap_or(DAYS))?;
        let mut pages = minijinja::Environment::new();
        pages.add_filter("dollars", |dollars: f64| {
            format!("${:.*}", if dollars.abs() < 10.0 { 4 } else { 2 }, dollars.abs())
        });
        let context = minijinja::context!(summary, records => proxy.options.record);
        Ok(Some(pages.render_named_str(
            "dashboard.html",
            include_str!("../templates/dashboard.html"),
            context,
        )?))
    })
    .await
}

async fn conversation(State(proxy): State<Arc<Proxy>>, Path(id): Path<String>) -> Response {
    page(move || {
        let options = &proxy.options;
        let request = options.data.ledger()?.request(&id)?;
        request
            .map(|(model, body)| (options.inspector)(&options.compiler, &id, &model, str::from_utf8(&body)?))
            .transpose()
    })
    .await
}

/// Pages read the disk and may compile a whole conversation, so they are made where no stream waits for them.
async fn page(make: impl FnOnce() -> Result<Option<String>> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(make).await.unwrap_or_else(|cause| Err(cause.into())) {
        Ok(Some(page)) => Html(page).into_response(),
        Ok(None) => (StatusCode::NOT_FOUND, "No request of this conversation is kept. See --record.\n")
            .into_response(),
        Err(cause) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{cause:#}\n")).into_response(),
    }
}
