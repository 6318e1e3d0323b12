//! The HTTP side of an exchange: what to send, and what the caller gets of each response.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use tersec_backends::{Document, Framing, Joiner, Route};
use tersec_ir::{Error, ErrorKind};

use super::exchanger::{Exchanger, Usage};
use super::notices;
use super::outcome::{Notice, Outcome};
use super::tally::Tally;
use super::turn::{Log, Next, Sending, Turn};
use crate::compile::compiled::Compiled;
use crate::context::Annotations;
use crate::read::prepared::Model;

/// A hidden round that is silent for more pings than this has stalled, and the caller should be left to notice.
const ROUND_PINGS: u32 = 20;

/// One request of a caller's, and all the rounds that it takes. See the [module](super) for how to drive it.
///
/// Only [`Exchanger::begin`] and [`Self::receive_end`] compile or use the store; the rest is quick. To give up,
/// as after a network error, drop it: the conversation stays as it was.
pub struct Exchange {
    request: Parts,
    route: Option<Route>,
    /// How the caller asked for the reply to be framed.
    framing: Option<Framing>,
    turn: Option<Turn>,
    log: Log,
    sums_usage: bool,
    actions: VecDeque<Action>,
    reading: Reading,
    joiner: Option<Joiner>,
    has_head: bool,
    has_outcome: bool,
    pings_left: u32,
}

/// What an [`Exchange`] needs done next.
#[derive(Debug)]
pub enum Action {
    /// Send this to the provider, and pass the response's head to [`Exchange::receive_head`].
    Send(Request<Bytes>),
    /// Pass the response's next bytes, decompressed, to [`Exchange::receive`], or call [`Exchange::receive_end`].
    Read,
    /// Give the caller this head. It comes once, before any data.
    Head(Response<()>),
    /// Give the caller these bytes.
    Data(Bytes),
}

/// What is done with the response that is being read.
enum Reading {
    Nothing,
    /// It is the caller's as it is. Its last bytes wait until it is counted, since a caller stops reading at them.
    Passing(Vec<u8>),
    /// It is an error, which may have a cure.
    Refusal(Response<()>, Vec<u8>),
    Reply(Response<()>),
}

impl Exchange {
    pub(super) fn begin(exchanger: &Exchanger, request: Request<Bytes>, now: SystemTime) -> Self {
        let (request, mut body) = request.into_parts();
        let is_concerned = Exchanger::concerns(&request.method, &request.uri);
        let route = Route::find(&request.uri).filter(|_| is_concerned);
        let tally = Tally::new(route.as_ref().map(|route| route.format));
        let mut exchange = Self {
            has_outcome: is_concerned && !route.as_ref().is_some_and(|route| route.counts),
            request,
            route,
            framing: None,
            turn: None,
            log: Log { tally, warnings: Vec::new(), compiled: Vec::new() },
            sums_usage: exchanger.usage == Usage::Sum,
            actions: VecDeque::new(),
            reading: Reading::Nothing,
            joiner: None,
            has_head: false,
            pings_left: 0,
        };
        let begun = catch_unwind(AssertUnwindSafe(|| exchange.begin_turn(exchanger, &mut body, now)));
        match begun.unwrap_or_else(|_| Err(notices::failed(&Error::new(ErrorKind::Bug, "")))) {
            Ok(turn) => exchange.turn = Some(turn),
            Err(notice) => exchange.log.tally.unchanged(notice),
        }
        if exchange.turn.as_ref().is_some_and(|turn| !turn.only_watches()) {
            exchange.send_turn();
        } else {
            exchange.actions.push_back(Action::Send(Request::from_parts(exchange.request.clone(), body)));
        }
        if !exchange.has_outcome {
            (exchange.turn, exchange.log.warnings, exchange.log.compiled) = (None, Vec::new(), Vec::new());
        }
        exchange
    }

    /// The next thing to do, or `None` once the exchange is over.
    pub fn poll(&mut self) -> Option<Action> {
        self.actions.pop_front().or((!matches!(self.reading, Reading::Nothing)).then_some(Action::Read))
    }

    /// Takes the status and headers of the response to the last request.
    pub fn receive_head(&mut self, mut head: Response<()>) {
        self.log.tally.outcome.status = Some(head.status().as_u16());
        let is_reply = head.status().is_success();
        if let Some(route) =
            self.route.as_ref().filter(|_| is_reply && self.has_outcome && self.joiner.is_none())
        {
            let says = |word| {
                head.headers()
                    .get(CONTENT_TYPE)
                    .and_then(|it| it.to_str().ok())
                    .is_some_and(|it| it.contains(word))
            };
            let framing =
                self.framing.filter(|_| !says("json")).or(says("text/event-stream").then_some(Framing::Text));
            self.joiner = Some(Joiner::new(route.format, framing));
        }
        if !self.is_relaying() {
            self.reading = Reading::Passing(Vec::new());
            return self.give_head(head);
        }
        if !is_reply {
            self.reading = Reading::Refusal(head, Vec::new());
            return;
        }
        head.headers_mut().remove(CONTENT_LENGTH);
        if head.headers().get(CONTENT_ENCODING).is_some_and(|name| name != "identity") {
            return self
                .fail(StatusCode::BAD_GATEWAY, "the provider's reply is compressed, and cannot be read");
        }
        if self.joiner.as_ref().is_some_and(Joiner::streams) {
            self.give_head(head.clone());
        }
        self.reading = Reading::Reply(head);
    }

    /// Takes the next bytes of that response.
    pub fn receive(&mut self, bytes: &[u8]) {
        let turn = self.turn.as_ref();
        match (&mut self.reading, &mut self.joiner) {
            (Reading::Refusal(_, body), _) => body.extend(bytes),
            (Reading::Reply(_), Some(joiner)) => {
                joiner.take(bytes, &|call| turn.is_some_and(|turn| turn.hides(call)));
                self.pings_left = if self.log.tally.outcome.rounds > 0 { ROUND_PINGS } else { 1 };
                if !self.is_withholding() {
                    self.give_output();
                }
            }
            (Reading::Passing(last), joiner) => {
                joiner.iter_mut().for_each(|joiner| joiner.take(bytes, &|_| false));
                match joiner.as_ref().is_some_and(Joiner::is_closing) {
                    true => last.extend(bytes),
                    false => self.actions.push_back(Action::Data(Bytes::copy_from_slice(bytes))),
                }
            }
            _ => {}
        }
    }

    /// Whether that response has had its last event. If its server lingers, there is no need to wait for its end.
    pub fn has_last_event(&self) -> bool {
        self.joiner.as_ref().is_some_and(Joiner::has_last_event)
    }

    /// Takes the end of that response. This may compile another request, or write to the store.
    pub fn receive_end(&mut self) {
        match std::mem::replace(&mut self.reading, Reading::Nothing) {
            Reading::Nothing => {}
            Reading::Passing(last) => {
                self.end_passing();
                self.actions.extend((!last.is_empty()).then(|| Action::Data(last.into())));
            }
            Reading::Refusal(head, body) => self.end_refusal(head, body),
            Reading::Reply(head) => self.end_reply(head),
        }
    }

    /// Bytes that only keep the caller's stream alive, if its silence is tersec's doing and not a stall.
    pub fn ping(&mut self) -> Option<Bytes> {
        self.pings_left = self.pings_left.checked_sub(1)?;
        let is_streaming = self.has_head && self.is_relaying() && self.actions.is_empty();
        let ping = self.joiner.as_mut().filter(|_| is_streaming)?.ping();
        (!ping.is_empty()).then(|| ping.into())
    }

    /// The account so far, which is final once [`Self::poll`] returns `None`. Only requests for a reply have one.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.has_outcome.then_some(&self.log.tally.outcome)
    }

    /// What has come up that the caller should know. Unlike the outcome, it may quote the request.
    pub fn warnings(&self) -> Vec<String> {
        let notice = self.outcome().and_then(|outcome| outcome.notice.as_ref());
        let notice = notice.filter(|notice| notice.cause != "failed" || self.log.warnings.is_empty());
        notice.map(|notice| &notice.detail).into_iter().chain(&self.log.warnings).cloned().collect()
    }

    /// Each request that has been compiled so far, for its report.
    pub fn compiled(&self) -> &[Arc<Compiled>] {
        &self.log.compiled
    }

    fn begin_turn(
        &mut self,
        exchanger: &Exchanger,
        body: &mut Bytes,
        now: SystemTime,
    ) -> Result<Turn, Notice> {
        let (route, options) =
            (self.route.as_ref().ok_or_else(notices::unknown_api)?, &exchanger.compiler.options);
        let document =
            str::from_utf8(body).ok().and_then(|text| Document::parse(text, &Document::default()).ok());
        let name = options
            .config
            .model
            .clone()
            .or(document.as_ref().and_then(Document::model))
            .or(route.model.clone());
        self.log.tally.price_for(Arc::new(Model::find(
            &name.unwrap_or_default(),
            route.format,
            &options.catalogue,
        )));
        self.framing = document.as_ref().and_then(|document| route.framing(document));
        let sealed = notices::sealed(&self.request);
        let mut document = document.ok_or_else(|| sealed.clone().unwrap_or_else(notices::unreadable))?;
        if let Some((key, shown)) = route.previous(&document).filter(|_| sealed.is_none())
            && let Ok(Some(real)) = exchanger.states.real_id(&shown)
        {
            document.set(key, &real);
            *body = document.to_json().into();
            self.request.headers.remove(CONTENT_LENGTH);
        }
        let given = body.clone();
        // Should the request go out uncompiled, a provider would refuse what a context has added to it.
        if let Some(plain) = Annotations::plain(&document, route.format) {
            *body = plain.to_json().into();
            self.request.headers.remove(CONTENT_LENGTH);
        }
        sealed.map_or(Ok(()), Err)?;
        if let Some(what) = route.obstacle(&self.request.uri, &document) {
            return Err(notices::unsupported(what));
        }
        if options.config.to.is_some_and(|to| to != route.format) {
            self.log
                .warnings
                .push("a reply comes in its request's format, so conversion (--to) is left out".into());
        }
        Ok(Turn::begin(exchanger, route, (&self.request, given, &document), now, &mut self.log))
    }

    fn send_turn(&mut self) {
        let (Some(turn), Some(route)) = (&self.turn, &self.route) else { return };
        let mut request = self.request.clone();
        let body = match &turn.sending {
            Sending::Fallback(body) => body.clone(),
            Sending::Compiled(compiled) => {
                let mut body = compiled.body().to_owned();
                compiled
                    .account
                    .betas
                    .iter()
                    .for_each(|beta| route.add_beta(beta, &mut request.headers, &mut body));
                body
            }
        };
        request.headers.insert(CONTENT_LENGTH, body.len().into());
        // A server that honours this key would answer a later round with the first one's reply.
        if self.log.tally.outcome.status.is_some() {
            request.headers.remove("idempotency-key");
            self.pings_left = ROUND_PINGS;
        }
        self.actions.push_back(Action::Send(Request::from_parts(request, body.into())));
    }

    fn end_passing(&mut self) {
        let Some(mut joiner) = self.joiner.take() else {
            let outcome = &mut self.log.tally.outcome;
            outcome.complete = outcome.status.is_some_and(|status| status < 300);
            return;
        };
        let Some(round) = joiner.close_round(&|_| false) else { return };
        match &mut self.turn {
            Some(turn) => drop(turn.take(&round, false, &mut self.log)),
            None => self.log.tally.add(&round, None),
        }
        self.keep(&joiner.end(self.sums_usage), &round);
    }

    fn end_refusal(&mut self, head: Response<()>, body: Vec<u8>) {
        let (status, error) = (head.status(), String::from_utf8_lossy(&body));
        let is_bad_request = matches!(status, StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE);
        if self.turn.as_mut().is_some_and(|turn| turn.refused(is_bad_request, &error, &mut self.log)) {
            return self.send_turn();
        }
        if let Some(route) = self.route.as_ref().filter(|_| self.has_head) {
            self.joiner
                .get_or_insert_with(|| Joiner::new(route.format, self.framing))
                .pass_error(status.as_u16(), &error);
            self.give_output();
        } else {
            self.give_head(head);
            self.actions.push_back(Action::Data(body.into()));
        }
        self.turn = None;
    }

    fn end_reply(&mut self, head: Response<()>) {
        let is_withholding = self.is_withholding();
        let (Some(turn), Some(joiner)) = (&mut self.turn, &mut self.joiner) else { return };
        let may_retry = is_withholding || !joiner.streams();
        match joiner.close_round(&|call| turn.hides(call)) {
            None => {
                joiner.cut();
                self.turn = None;
            }
            Some(round) => match turn.take(&round, may_retry, &mut self.log) {
                Next::Fail(message) => return self.fail(StatusCode::UNPROCESSABLE_ENTITY, &message),
                Next::Retry => {
                    self.joiner = None;
                    return self.send_turn();
                }
                Next::Round => {
                    joiner.go_on();
                    self.give_output();
                    return self.send_turn();
                }
                Next::End => {
                    // The state is kept first, since the caller may answer as soon as it has the end.
                    let shown = joiner.end(self.sums_usage);
                    self.keep(&shown, &round);
                }
            },
        }
        self.give_head(head);
        self.give_output();
    }

    fn keep(&mut self, shown: &tersec_backends::Shown, last: &tersec_backends::Round) {
        self.log.tally.outcome.complete = true;
        if let Some(Err(cause)) = self.turn.take().map(|turn| turn.keep(shown, last)) {
            self.log.warnings.push(format!("the conversation's state could not be kept: {cause}"));
        }
    }

    fn fail(&mut self, status: StatusCode, message: &str) {
        (self.turn, self.log.tally.outcome.status) = (None, Some(status.as_u16()));
        self.log.warnings.push(message.into());
        if let Some(route) = self.route.as_ref().filter(|_| !self.has_head) {
            self.joiner = Some(Joiner::new(route.format, None));
            let mut head = Response::new(());
            *head.status_mut() = status;
            head.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            self.give_head(head);
        }
        self.joiner.iter_mut().for_each(|joiner| joiner.fail(status.as_u16(), message));
        self.give_output();
    }

    fn is_relaying(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| !turn.only_watches())
    }

    fn is_withholding(&self) -> bool {
        self.route.as_ref().is_some_and(Route::drops_reasoning)
            && self.turn.as_ref().is_some_and(Turn::is_on_trial)
    }

    fn give_head(&mut self, head: Response<()>) {
        if !std::mem::replace(&mut self.has_head, true) {
            self.actions.push_back(Action::Head(head));
        }
    }

    fn give_output(&mut self) {
        if let Some(output) = self.joiner.as_mut().map(Joiner::output).filter(|output| !output.is_empty()) {
            self.actions.push_back(Action::Data(output.into()));
            self.pings_left = 0;
        }
    }
}
