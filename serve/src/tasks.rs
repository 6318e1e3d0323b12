//! `POST /tersec/tasks/ID?succeeded=true`, by which a client says how the task in a conversation went.

use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use http::StatusCode;
use http::header::ORIGIN;
use serde::Deserialize;
use tersec::Record;

use crate::server::Proxy;

const LONGEST_ID: usize = 64;

#[derive(Deserialize)]
pub(crate) struct Task {
    succeeded: bool,
}

pub(crate) async fn end(
    State(proxy): State<Arc<Proxy>>,
    Path(conversation): Path<String>,
    Query(task): Query<Task>,
    mut request: Request,
) -> (StatusCode, &'static str) {
    if !proxy.guard.admits(&mut request) {
        return (StatusCode::UNAUTHORIZED, "Give this proxy's token in x-tersec-token.\n");
    }
    // Any site's page can post to this machine.
    if request.headers().contains_key(ORIGIN) {
        return (StatusCode::FORBIDDEN, "This is not taken from a web page.\n");
    }
    // It may be another replica's, so only its form can be checked. That keeps any text out of the records.
    if conversation.len() > LONGEST_ID || !conversation.bytes().all(|letter| letter.is_ascii_hexdigit()) {
        return (StatusCode::NOT_FOUND, "Give the id from a response's header x-tersec-conversation.\n");
    }
    proxy.ledger.add_records(&[Record::task(&conversation, task.succeeded)]);
    (StatusCode::NO_CONTENT, "")
}
