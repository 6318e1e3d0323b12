//! Keeping a conversation's cache alive through a pause, by sending its last request again for no output.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_LENGTH};
use http::{HeaderValue, Request, StatusCode};
use tersec_backends::{Document, Extra, Response};
use tersec_ir::{Digest, Tokens, Usage};
use tersec_planner::{Renewals, Renewed};

use super::billing::{Billing, Reply};
use super::exchanger::Exchanger;
use super::hosts::Host;
use super::outcome::{Billed, Mode, Outcome};
use crate::read::prepared::Model;

/// What a renewal sets in a request.
const OPTIONS: [&str; 4] = ["max_tokens", "max_output_tokens", "prewarm", "prompt_cache_options"];
const NOT_TAKEN: &str = "the provider does not take requests that only renew its cache, so no more are sent for this \
    model; a hosts file can say so beforehand";
const REFUSED: &str =
    "the provider refused to renew a conversation's cache; if that goes on, use --renewals off";

/// The renewals that may follow an exchange. It holds the caller's key, so drop it once they are over.
///
/// Wait until [`Self::due`], send what [`Self::begin`] gives, and hand the response to [`Self::end`].
#[derive(Clone)]
pub struct Renewal {
    pub(super) exchanger: Exchanger,
    /// The exchange's last round, as it was sent.
    pub(super) request: Request<Bytes>,
    /// The identity of the caller's request, and when that was made.
    pub(super) identity: (Digest, u64),
    pub(super) host: Host,
    pub(super) model: Arc<Model>,
    /// The outcome of that exchange.
    pub(super) after: Outcome,
    pub(super) plan: Renewals,
    /// When the cache was last read.
    pub(super) last_use: SystemTime,
    pub(super) made: u32,
    pub(super) most: u32,
}

impl Renewal {
    /// When the next one is to be sent, or `None` if there are no more.
    pub fn due(&self) -> Option<SystemTime> {
        (self.made < self.most).then(|| self.last_use + self.plan.every)
    }

    /// The size of the request that it holds.
    pub fn bytes(&self) -> usize {
        self.request.body().len()
    }

    /// The request to send `now`. This blocks on the store.
    ///
    /// There is none if the cache has expired, as after a laptop's sleep, or any worker has seen a newer request.
    pub fn begin(&mut self, now: SystemTime) -> Option<Request<Bytes>> {
        self.due()?;
        let has_expired = now >= self.last_use + self.plan.lifetime;
        let (identity, at) = self.identity;
        if has_expired || !self.exchanger.log.is_latest(&self.after.conversation, identity, at) {
            self.most = self.made;
            return None;
        }
        let document =
            Document::parse(str::from_utf8(self.request.body()).ok()?, &Document::default()).ok()?;
        let mut request = self.request.clone();
        *request.body_mut() = document.renewal(self.model.format).to_json().into();
        let headers = request.headers_mut();
        headers.remove(CONTENT_LENGTH);
        // A server that honours this key would answer with the first request's reply.
        headers.remove("idempotency-key");
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        self.last_use = now;
        self.made += 1;
        Some(request)
    }

    /// Takes the response, and returns what it cost and anything that the user should know. This blocks on the store.
    ///
    /// Anything but a pure read ends the renewals.
    pub fn end(&mut self, status: StatusCode, body: &str) -> (Outcome, Option<String>) {
        let response = Response::parse(body).ok().filter(|_| status.is_success()).unwrap_or_default();
        let outcome = self.outcome(status, body);
        let has_output = response.charges.output() > Tokens(0);
        let is_pure_read = response
            .usage
            .is_some_and(|usage| usage.read > usage.plain && usage.written + usage.written_long == Tokens(0));
        if is_pure_read && !has_output {
            let at = self.last_use.duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO).as_secs();
            self.exchanger.log.note_renewal(&self.after.conversation, Renewed { at, count: self.made });
            return (outcome, None);
        }
        self.most = self.made;
        // These show that the host knows no such request. Any other failure may be this request's alone.
        let is_refused = status == StatusCode::BAD_REQUEST;
        if has_output || is_refused && OPTIONS.iter().any(|option| body.contains(option)) {
            self.exchanger.refusals.add(&self.host, Extra::Renewals);
            return (outcome, Some(NOT_TAKEN.into()));
        }
        (outcome, is_refused.then(|| REFUSED.into()))
    }

    /// Ends the renewals after one that got no whole response. It is taken to have been billed as a read.
    pub fn end_unanswered(&mut self) -> Outcome {
        self.most = self.made;
        let profile = &self.model.profile;
        let Billed { input, guessed, .. } = self.after.billed;
        let dollars = profile.dollars(Usage { read: Tokens(input), ..Usage::default() });
        Outcome {
            status: None,
            billed: Billed { input, read: input, dollars, guessed, estimated: true, ..Billed::default() },
            saved_dollars: -dollars,
            ..self.outcome(StatusCode::GATEWAY_TIMEOUT, "")
        }
    }

    fn outcome(&self, status: StatusCode, body: &str) -> Outcome {
        let Outcome { conversation, session, arm, caller, model, format, .. } = self.after.clone();
        let mut outcome = Outcome {
            conversation,
            session,
            arm,
            caller,
            model,
            format,
            mode: Mode::Renewal,
            status: Some(status.as_u16()),
            complete: status.is_success(),
            ..Outcome::default()
        };
        if status.is_success() {
            let catalogue = self.exchanger.compiler.options.catalogue.clone();
            Billing::new(Model::clone(&self.model), catalogue).add(&mut outcome, &Reply::whole(body), None);
        }
        outcome
    }
}

/// This leaves the request out, which holds a key and a conversation.
impl fmt::Debug for Renewal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renewal").field("due", &self.due()).finish_non_exhaustive()
    }
}
