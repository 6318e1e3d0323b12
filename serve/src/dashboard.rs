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
        ([(CONTENT_TYPE, OPEN_METRICS)], proxy.metrics.text())
    };
    Router::new()
        .route("/tersec/", get(overview))
        .route("/tersec/conversations/{id}", get(conversation))
        .route(METRICS, get(metrics))
        .route("/tersec/{*rest}", any(StatusCode::NOT_FOUND))
        .route_layer(middleware::from_fn_with_state(Arc::clone(proxy), guarded))
        .route("/tersec", get(Redirect::permanent("/tersec/")))
        .route("/tersec/health", get("ok\n"))
}

async fn guarded(State(proxy): State<Arc<Proxy>>, request: Request, next: Next) -> Response {
    // A scraper comes by whatever name its network gives the proxy, and no browser has its token.
    let is_scraper = proxy.guard.token.is_some() && request.uri().path() == METRICS;
    if proxy.guard.is_foreign(request.headers()) && !is_scraper {
        let why =
            "This page is not served to other sites. To reach it by a name, give that to --allow-host.\n";
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    if !proxy.guard.has_token(request.headers()) {
        let challenge = [(WWW_AUTHENTICATE, "Basic realm=\"tersec\"")];
        return (StatusCode::UNAUTHORIZED, challenge, "Give the proxy's token as the password.\n")
            .into_response();
    }
    ([(CACHE_CONTROL, "no-store"), (X_FRAME_OPTIONS, "DENY")], next.run(request).await).into_response()
}

async fn overview(State(proxy): State<Arc<Proxy>>, Query(period): Query<Period>) -> Response {
    page(move || {
        proxy.finish();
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
