//! The phases of an exchange, and what each event does in them.
//!
//! ```text
//! Read ─► Find ◄─► Loading
//!          │
//!          ▼
//!       Sending ─► Receiving ─► Judge ─► Saving ─► Draining ─► Done
//!          ▲                      │
//!          └─ a retry, a recall ──┘
//! ```
//!
//! `Read`, `Find` and `Judge` are the tasks of the phase `Computing`.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{Request, Response, StatusCode};
use tersec_backends::{Joiner, Round, Route};
use tersec_ir::{Error, ErrorKind};
use tersec_sidecar::Record;

use super::action::{Action, Event};
use super::caller::Caller;
use super::delivery::Delivery;
use super::exchanger::{Exchanger, Usage};
use super::incoming::{CallerRequest, Incoming};
use super::notices::{self, Notice};
use super::outcome::Outcome;
use super::renewal::Renewal;
use super::retry::Attempt;
use super::tally::Tally;
use super::timers::{Timer, Timers};
use super::turn::{Next, Turn};
use super::wishes;
use crate::compile::compiled::Compiled;
use crate::state::log::{Save, Saved};
use crate::store::link::{Access, NO_ANSWER};

/// After the last event, the end of a response is worth a short wait, which keeps its connection for reuse.
const LINGER: Duration = Duration::from_millis(500);

/// One request of a caller's, and all the rounds that it takes. See the [module](super) for how to drive it.
pub struct Exchange {
    exchanger: Exchanger,
    request: CallerRequest,
    /// `None` for a request in no known API.
    route: Option<Route>,
    /// It asks for a reply, and not for a count or anything else.
    has_outcome: bool,
    phase: Phase,
    /// The operation that the driver is yet to be told to start.
    operation: Option<Action>,
    timers: Timers,
    /// `None` until the conversation is found, for a request that is not compiled, and once the reply has ended.
    turn: Option<Turn>,
    delivery: Delivery,
    tally: Tally,
    renewal: Option<Renewal>,
}

enum Phase {
    Computing(Task),
    /// The store is asked for the conversation.
    Loading(Box<Incoming>),
    /// The provider's response has not begun.
    Sending(Attempt),
    Receiving(Attempt, Body),
    /// The end of the reply waits for the store, since the caller may answer at once, and through another worker.
    Saving {
        end: Vec<u8>,
        is_still_open: bool,
    },
    /// The caller has the whole reply, and the provider has yet to close its response.
    Draining,
    Done,
}

/// What is too slow to be done while an event is handled.
enum Task {
    Read,
    Find(Box<Incoming>),
    /// Decide what follows a response. If it is still open, it has had its last event.
    Judge {
        attempt: Attempt,
        body: Body,
        is_still_open: bool,
    },
}

/// What is done with the body of a response.
enum Body {
    /// It is the caller's as it is. Its last bytes wait until it is counted, since a caller stops reading at them.
    Passing { last: Vec<u8> },
    /// It is an error, which may have a cure.
    Refusal(Response<()>, Vec<u8>),
    /// It is one round of the caller's reply.
    Round(Response<()>),
}

impl Exchange {
    pub(super) fn begin(exchanger: Exchanger, request: Request<Bytes>, now: SystemTime) -> Self {
        let is_concerned = Exchanger::concerns(request.method(), request.uri());
        let route = if is_concerned { Route::find(request.uri()) } else { None };
        let (head, body) = request.into_parts();
        let (caller, sender) = Caller::of(&head);
        Self {
            exchanger,
            request: CallerRequest::new(head, body, now),
            has_outcome: is_concerned && !route.as_ref().is_some_and(|route| route.counts),
            tally: Tally::new(route.as_ref().map(|route| route.format), caller, sender),
            route,
            phase: Phase::Computing(Task::Read),
            operation: None,
            timers: Timers::default(),
            turn: None,
            renewal: None,
            delivery: Delivery::default(),
        }
    }

    /// The next thing to do at `now`, or `None` once the exchange is over.
    pub fn poll(&mut self, now: SystemTime) -> Option<Action> {
        // A timer runs from when its action is handed out, so that time spent computing does not count against it.
        if let Some(delivered) = self.delivery.ready.pop_front() {
            self.start_ping_timer(now);
            return Some(delivered);
        }
        if let Some(operation) = self.operation.take() {
            match (&operation, &self.phase) {
                (Action::Load(_), _) => self.start_store_timer(Access::Read, now),
                (Action::Save(_), _) => self.start_store_timer(Access::Write, now),
                (_, Phase::Draining) => self.timers.set(Timer::Linger, now + LINGER),
                _ => {}
            }
            return Some(operation);
        }
        match self.phase {
            Phase::Computing(_) => Some(Action::Compute),
            Phase::Done => None,
            _ => Some(Action::Wait(self.timers.earliest())),
        }
    }

    /// Takes an event. This is always quick. One that the exchange is not waiting for is ignored.
    pub fn handle(&mut self, event: Event) {
        self.phase = match (mem::replace(&mut self.phase, Phase::Done), event) {
            (phase, Event::Time(now)) => {
                let expired = self.timers.take_expired(now);
                expired.into_iter().fold(phase, |phase, timer| self.on_timer(phase, timer, now))
            }
            (Phase::Loading(mut incoming), Event::Loaded(loaded)) => {
                self.timers.stop(Timer::Store);
                incoming.search.receive(loaded);
                Phase::Computing(Task::Find(incoming))
            }
            (Phase::Sending(attempt), Event::Head(head)) => self.on_head(attempt, head),
            (Phase::Receiving(attempt, body), Event::Data(data)) => self.on_data(attempt, body, data),
            (Phase::Receiving(attempt, body), Event::End) => {
                Phase::Computing(Task::Judge { attempt, body, is_still_open: false })
            }
            (Phase::Saving { end, is_still_open }, Event::Saved(Saved(saved))) => {
                self.timers.stop(Timer::Store);
                self.on_saved(saved, end, is_still_open)
            }
            (Phase::Draining, Event::Data(data)) => {
                self.delivery.give(data);
                self.read(Phase::Draining)
            }
            (Phase::Draining, Event::End) => Phase::Done,
            (phase, _) => phase,
        };
    }

    /// Does the work that [`Action::Compute`] stands for: reading the request, compiling, and judging a response.
    pub fn compute(&mut self) {
        self.phase = match mem::replace(&mut self.phase, Phase::Done) {
            Phase::Computing(Task::Read) => self.or_unchanged(Self::read_request),
            Phase::Computing(Task::Find(incoming)) => self.or_unchanged(|exchange| exchange.find(incoming)),
            Phase::Computing(Task::Judge { attempt, body, is_still_open }) => match body {
                Body::Passing { last } => self.judge_passed(last, is_still_open),
                Body::Refusal(head, body) => self.judge_refusal(&attempt, head, body),
                Body::Round(head) => self.judge_round(head, is_still_open),
            },
            phase => phase,
        };
    }

    /// Ends the exchange early, because the caller has hung up or the provider cannot be reached.
    ///
    /// A caller may keep the part of a stream that it has got. Run the job, if there is one, so that every worker
    /// can go on from that.
    #[must_use]
    pub fn abort(&mut self) -> Option<Save> {
        self.phase = Phase::Done;
        self.delivery.ready.clear();
        match self.operation.take() {
            Some(Action::Save(save)) => Some(save),
            _ => self.keep_part(),
        }
    }

    /// The account so far, which is final once [`Self::poll`] returns `None`. Only requests for a reply have one.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.has_outcome.then_some(&self.tally.outcome)
    }

    /// What has come up that the caller should know. Unlike the outcome, it may quote the request.
    pub fn warnings(&self) -> Vec<String> {
        if self.has_outcome { self.tally.warnings() } else { Vec::new() }
    }

    /// The records of its choices, and of what it hid and was asked to recall. They hold no content.
    pub fn records(&self) -> &[Record] {
        if self.has_outcome { &self.tally.records } else { &[] }
    }

    /// Each request that has been compiled so far, for its report.
    pub fn compiled(&self) -> &[Arc<Compiled>] {
        if self.has_outcome { &self.tally.compiled } else { &[] }
    }

    /// What would keep the conversation's cache alive until its next request. See [`Exchanger::renewals`].
    pub fn renewal(&self) -> Option<Renewal> {
        self.renewal.clone()
    }

    /// The body of the caller's request, without any scorers that were not to be run. See [`Exchanger::keep_bodies`].
    pub fn request_body(&self) -> &Bytes {
        &self.request.body
    }

    /// Whatever goes wrong before the first request is sent, a panic included, the caller's own can still go out.
    fn or_unchanged(&mut self, work: impl FnOnce(&mut Self) -> Result<Phase, Notice>) -> Phase {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self)));
        outcome.unwrap_or_else(|_| Err(notices::failed(&Error::new(ErrorKind::Bug, "")))).unwrap_or_else(
            |notice| {
                self.turn = None;
                self.tally.unchanged(notice);
                self.send(Attempt::First)
            },
        )
    }

    fn read_request(&mut self) -> Result<Phase, Notice> {
        let route = self.route.clone().ok_or_else(notices::unknown_api)?;
        let incoming = Incoming::read(&mut self.request, route, &self.exchanger, &mut self.tally)?;
        self.find(Box::new(incoming))
    }

    fn find(&mut self, mut incoming: Box<Incoming>) -> Result<Phase, Notice> {
        let origin =
            match incoming.find(&mut self.request, &self.exchanger, self.tally.sender.session.as_deref()) {
                Ok(origin) => origin?,
                Err(missing) => {
                    self.operation = incoming.search.load(missing).map(Action::Load);
                    return Ok(Phase::Loading(incoming));
                }
            };
        if let Some(cause) = incoming.search.failure.take() {
            self.tally.warn(format!("the conversation's state could not be read: {cause}"));
        }
        self.turn = Some(Turn::begin(&self.exchanger, &self.request, *incoming, origin, &mut self.tally));
        Ok(self.send(Attempt::First))
    }

    fn send(&mut self, attempt: Attempt) -> Phase {
        let mut request = match &mut self.turn {
            Some(turn) if !turn.only_watches() => turn.take_request(self.request.head.clone()),
            _ => self.request.uncompiled(),
        };
        if !self.exchanger.keeps_bodies {
            self.request.forget_body();
        }
        if !matches!(attempt, Attempt::First) {
            // A server that honours this key would answer with the first request's reply.
            request.headers_mut().remove("idempotency-key");
            self.delivery.allow_pings(true);
        }
        self.operation = Some(Action::Send(request));
        Phase::Sending(attempt)
    }

    fn read(&mut self, phase: Phase) -> Phase {
        self.operation = Some(Action::Read);
        phase
    }

    fn on_head(&mut self, attempt: Attempt, mut head: Response<()>) -> Phase {
        self.tally.outcome.status = Some(head.status().as_u16());
        if head.status().is_success()
            && self.has_outcome
            && let Some(route) = &self.route
        {
            self.delivery.begin_reply(&head, route.format, self.request.framing);
        }
        if self.relayed_turn().is_none() || !self.has_outcome {
            self.delivery.give_head(head);
            return self.read(Phase::Receiving(attempt, Body::Passing { last: Vec::new() }));
        }
        if !head.status().is_success() {
            return self.read(Phase::Receiving(attempt, Body::Refusal(head, Vec::new())));
        }
        if head.headers().get(CONTENT_ENCODING).is_some_and(|name| name != "identity") {
            return self
                .fail(StatusCode::BAD_GATEWAY, "the provider's reply is compressed, and cannot be read");
        }
        head.headers_mut().remove(CONTENT_LENGTH);
        if self.exchanger.makes_choices()
            && let Ok(id) = self.tally.outcome.conversation.parse()
        {
            head.headers_mut().insert(wishes::CONVERSATION, id);
        }
        if self.delivery.streams() {
            self.delivery.give_head(head.clone());
        }
        self.read(Phase::Receiving(attempt, Body::Round(head)))
    }

    fn on_data(&mut self, attempt: Attempt, mut body: Body, data: Bytes) -> Phase {
        match (&mut body, &mut self.delivery.joiner, &self.turn) {
            (Body::Refusal(_, error), ..) => error.extend(data),
            (Body::Round(_), Some(joiner), Some(turn)) => {
                joiner.take(&data, &|call| turn.hides(call));
                self.delivery.allow_pings(self.tally.outcome.rounds > 0);
                if !turn.withholds_reply() {
                    self.delivery.flush();
                }
            }
            (Body::Passing { last }, Some(joiner), _) => {
                joiner.take(&data, &|_| false);
                if joiner.is_closing() { last.extend(data) } else { self.delivery.give(data) }
            }
            _ => self.delivery.give(data),
        }
        // A gateway may keep its response open long after the last event.
        if self.delivery.joiner.as_ref().is_some_and(Joiner::has_last_event) {
            return Phase::Computing(Task::Judge { attempt, body, is_still_open: true });
        }
        self.read(Phase::Receiving(attempt, body))
    }

    fn on_timer(&mut self, phase: Phase, timer: Timer, now: SystemTime) -> Phase {
        match (timer, phase) {
            (Timer::Store, Phase::Loading(mut incoming)) => {
                self.note_stall(Access::Read);
                incoming.search.go_on_alone(NO_ANSWER.into());
                Phase::Computing(Task::Find(incoming))
            }
            (Timer::Store, Phase::Saving { end, is_still_open }) => {
                self.note_stall(Access::Write);
                self.on_saved(Err(NO_ANSWER.into()), end, is_still_open)
            }
            (Timer::Ping, phase @ (Phase::Sending(_) | Phase::Receiving(..)))
                if self.relayed_turn().is_some() =>
            {
                self.delivery.ping();
                self.start_ping_timer(now);
                phase
            }
            (Timer::Linger, _) => Phase::Done,
            (_, phase) => phase,
        }
    }

    fn on_saved(&mut self, saved: Result<(), String>, end: Vec<u8>, is_still_open: bool) -> Phase {
        if let Err(cause) = saved {
            self.tally.warn(format!("the conversation's state could not be kept: {cause}"));
        }
        self.delivery.give(end);
        if is_still_open { self.read(Phase::Draining) } else { Phase::Done }
    }

    fn judge_passed(&mut self, last: Vec<u8>, is_still_open: bool) -> Phase {
        let mut save = None;
        if let Some(joiner) = &mut self.delivery.joiner {
            if let Some(round) = joiner.close_round(&|_| false) {
                self.tally.add(&round, self.turn.as_ref().and_then(Turn::compiled));
                save = self.keep_whole(&round);
            } else {
                save = self.keep_part();
            }
        } else {
            self.tally.outcome.complete = self.tally.outcome.status.is_some_and(|status| status < 300);
        }
        self.save(save, last, is_still_open)
    }

    fn judge_refusal(&mut self, attempt: &Attempt, head: Response<()>, body: Vec<u8>) -> Phase {
        let Some(turn) = &mut self.turn else { return Phase::Done };
        let error = String::from_utf8_lossy(&body);
        if let Some(retry) = turn.retry_after(attempt, head.status(), &error, &mut self.tally) {
            return self.send(retry);
        }
        self.delivery.pass_error(head, body, turn.format(), self.request.framing);
        self.end_short()
    }

    fn judge_round(&mut self, head: Response<()>, is_still_open: bool) -> Phase {
        let (Some(turn), Some(joiner)) = (&mut self.turn, &mut self.delivery.joiner) else {
            return Phase::Done;
        };
        let Some(round) = joiner.close_round(&|call| turn.hides(call)) else {
            joiner.cut();
            self.delivery.give_head(head);
            self.delivery.flush();
            return self.end_short();
        };
        let is_unseen = turn.withholds_reply() || !joiner.streams();
        match turn.take_round(&round, is_unseen, &mut self.tally) {
            Next::Fail(message) => self.fail(StatusCode::UNPROCESSABLE_ENTITY, &message),
            Next::Retry(retry) => {
                self.delivery.joiner = None;
                self.send(retry)
            }
            Next::Round => {
                joiner.go_on();
                self.delivery.flush();
                self.send(Attempt::AfterRecall)
            }
            Next::End => {
                let save = self.keep_whole(&round);
                let end = self.delivery.joiner.as_mut().map(Joiner::output).unwrap_or_default();
                self.delivery.give_head(head);
                self.save(save, end, is_still_open)
            }
        }
    }

    fn fail(&mut self, status: StatusCode, message: &str) -> Phase {
        self.tally.outcome.status = Some(status.as_u16());
        self.tally.warn(message);
        if let Some(route) = &self.route {
            self.delivery.fail(status, message, route.format);
        }
        self.end_short()
    }

    /// Ends an exchange whose reply is not whole.
    fn end_short(&mut self) -> Phase {
        let save = self.keep_part();
        self.save(save, Vec::new(), false)
    }

    /// Ends the reply after its `last` round, and keeps the conversation as it then stands.
    fn keep_whole(&mut self, last: &Round) -> Option<Save> {
        self.tally.outcome.complete = true;
        let shown = self.delivery.joiner.as_mut()?.end(self.exchanger.usage == Usage::Sum);
        let mut turn = self.turn.take()?;
        self.tally.outcome.awaits = turn.awaits(last, &self.tally);
        self.renewal = turn.renewal(&self.tally);
        turn.keep_whole(shown, last, self.delivery.streams(), &self.tally)
    }

    /// Bills a stream that was cut short, and keeps the conversation as it stands after what the caller got of it.
    fn keep_part(&mut self) -> Option<Save> {
        let turn = self.turn.take();
        let joiner = self.delivery.joiner.take()?;
        if let Some((reply, messages)) = joiner.unfinished_round() {
            self.tally.add_part(&reply, &messages, turn.as_ref().and_then(Turn::compiled));
        }
        if !joiner.streams() || !self.delivery.has_head() {
            return None;
        }
        turn?.keep_part(&joiner.shown(), &self.tally)
    }

    /// Gives the caller the `end` of its reply, once the store has the turn.
    fn save(&mut self, save: Option<Save>, end: Vec<u8>, is_still_open: bool) -> Phase {
        let Some(save) = save else { return self.on_saved(Ok(()), end, is_still_open) };
        self.operation = Some(Action::Save(save));
        Phase::Saving { end, is_still_open }
    }

    /// The turn, unless the caller's own request goes out.
    fn relayed_turn(&self) -> Option<&Turn> {
        self.turn.as_ref().filter(|turn| !turn.only_watches())
    }

    fn start_store_timer(&mut self, access: Access, now: SystemTime) {
        if let Some(link) = self.exchanger.log.link() {
            self.timers.set(Timer::Store, now + link.patience(access));
        }
    }

    fn start_ping_timer(&mut self, now: SystemTime) {
        if let Some(time) = self.exchanger.ping_after.and_then(|silence| now.checked_add(silence)) {
            self.timers.set(Timer::Ping, time);
        }
    }

    fn note_stall(&self, access: Access) {
        if let Some(link) = self.exchanger.log.link() {
            link.note_stall(access);
        }
    }
}
