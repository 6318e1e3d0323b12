//! The conversation's side of an exchange: finding it, compiling for it, answering recalls and keeping it.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use http::request::Parts;
use tersec_backends::{Call, Document, Response, Round, Route, Shown, Trail, released_keys};
use tersec_ir::{ErrorKind, Result};
use tersec_planner::Past;

use super::exchanger::Exchanger;
use super::notices;
use super::outcome::Mode;
use super::states::{Found, Snapshot};
use super::tally::Tally;
use crate::compile::compiled::Compiled;
use crate::compile::compiler::Compiler;
use crate::compile::conversation::Conversation;
use crate::config::Recall;
use crate::config::options::Options;
use crate::read::request::Request;

const REFUSAL: &str =
    "No more recalls are answered in this turn. Go on with your other tools, or with what you have.";

/// What follows a round.
pub(super) enum Next {
    /// The reply is the caller's.
    End,
    /// Another round, whose reply adds to this one.
    Round,
    /// The same request in another form, whose reply replaces this one.
    Retry,
    /// The caller gets an error.
    Fail(String),
}

/// What a turn leaves behind besides its conversation.
pub(super) struct Log {
    pub tally: Tally,
    pub warnings: Vec<String>,
    pub compiled: Vec<Arc<Compiled>>,
}

pub(super) struct Turn {
    exchanger: Exchanger,
    route: Route,
    given: Bytes,
    now: SystemTime,
    trail: Trail,
    from: Snapshot,
    conversation: Conversation,
    /// The request to send.
    pub sending: Sending,
    /// How the requests that the state does not know are taken, and the other way, while that is untried.
    past: Option<Past>,
    untried: Option<Past>,
    /// The guess with which the provider took the most reasoning: how much, and what it said of the rest.
    best_refusal: Option<(usize, Option<Past>, String)>,
    is_repaired: bool,
    /// The rounds in which the model did nothing but recall.
    recall_rounds: u32,
}

pub(super) enum Sending {
    Compiled(Arc<Compiled>),
    Fallback(String),
}

impl Turn {
    /// `given` is the text of `document`.
    pub fn begin(
        exchanger: &Exchanger,
        route: &Route,
        (parts, given, document): (&Parts, Bytes, &Document),
        now: SystemTime,
        log: &mut Log,
    ) -> Self {
        let namespace = if exchanger.shadow { "shadow" } else { "" };
        let trail = Trail::new(route.format, &parts.uri, &parts.headers, document, namespace);
        let name = trail.name(since_epoch(now).as_nanos());
        let found = find(exchanger, route, document, &trail, &name).unwrap_or_else(|cause| {
            log.warnings.push(format!("the conversation's state could not be read: {cause}"));
            None
        });
        let draw = u64::from_str_radix(&name, 16).unwrap_or_default() as f64 / u64::MAX as f64;
        let is_held_out = trail.replies() == 0 && draw < exchanger.holdout;
        let is_stale = found.as_ref().is_some_and(|found| !found.is_current);
        let (from, live) = match found {
            Some(Found { snapshot, live, .. }) => (snapshot, live),
            None => (Snapshot::new(name, is_held_out, String::new()), None),
        };
        let given_past = exchanger.compiler.options.config.past;
        let mut turn = Self {
            exchanger: exchanger.clone(),
            route: route.clone(),
            given,
            now,
            trail,
            conversation: exchanger.compiler.conversation(),
            sending: Sending::Fallback(String::new()),
            past: given_past.or((!from.state.is_empty() || exchanger.shadow).then_some(Past::Replay)),
            untried: (is_stale && given_past.is_none()).then_some(Past::Adopt),
            from,
            best_refusal: None,
            is_repaired: false,
            recall_rounds: 0,
        };
        log.tally.outcome.conversation.clone_from(&turn.from.conversation);
        match live {
            Some(live) => turn.conversation = live,
            None => turn.restore(log),
        }
        let compiled = turn.compile().or_else(|error| match error.kind() {
            ErrorKind::Settings if turn.past.is_none() => turn.guess_past(log),
            _ => Err(error),
        });
        turn.send(compiled, log);
        turn
    }

    /// Whether the caller's own request goes out, and compiling is only on paper.
    pub fn only_watches(&self) -> bool {
        self.exchanger.shadow || self.from.is_held_out
    }

    /// Whether the reply may show a guess to be wrong, and must be kept back until it is whole.
    pub fn is_on_trial(&self) -> bool {
        self.untried.is_some() && self.from.state.is_empty() && !self.only_watches()
    }

    pub fn hides(&self, call: &Call) -> bool {
        !self.only_watches() && self.conversation.intercepts(&call.name, &call.arguments)
    }

    /// Takes the provider's refusal of the first round, and says whether there is another request to try.
    pub fn refused(&mut self, is_bad_request: bool, error: &str, log: &mut Log) -> bool {
        if let Some(response) = Response::parse(error).ok().filter(|response| response.unbound) {
            let taken = response.unbound_from.unwrap_or_default();
            if self.best_refusal.as_ref().is_none_or(|(best, ..)| taken > *best) {
                self.best_refusal = Some((taken, self.past, error.to_owned()));
            }
        } else if !is_bad_request || self.past != Some(Past::Adopt) {
            return false;
        }
        self.try_other_past(log) || self.repair(log)
    }

    /// Takes a whole reply. With `may_retry`, the caller has seen none of it.
    pub fn take(&mut self, round: &Round, may_retry: bool, log: &mut Log) -> Next {
        let compiled = match &self.sending {
            Sending::Compiled(compiled) => Some(&**compiled),
            Sending::Fallback(_) => None,
        };
        log.tally.add(round, compiled);
        if self.only_watches() {
            return Next::End;
        }
        // A Chat Completions stream has usage only if the caller asked for it.
        if let Some(observed) = compiled.and_then(|_| self.conversation.observe(&round.reply).ok()) {
            let miss = &mut log.tally.outcome.miss;
            *miss = miss.take().or(observed.miss.map(|miss| miss.cause));
            if observed.unbound && may_retry && self.try_other_past(log) {
                return Next::Retry;
            }
            let dropped = "the provider dropped earlier reasoning, which no longer matches the history";
            log.warnings.extend(observed.unbound.then(|| dropped.to_owned()));
        }
        (self.untried, self.is_repaired) = (None, true);
        let only_recalls = !round.hidden.is_empty() && !round.calls_others;
        self.recall_rounds += u32::from(only_recalls);
        let excess =
            if only_recalls { self.recall_rounds.saturating_sub(self.exchanger.max_recalls) } else { 0 };
        if excess > 1 {
            let most = self.exchanger.max_recalls;
            return Next::Fail(format!(
                "the model kept recalling after {most} rounds and a refusal, so its reply is cut short; \
                 raise `max_recalls`"
            ));
        }
        let calls = round.hidden.iter().filter_map(|call| Call::parse(call, self.route.format));
        let recalls = calls.filter(|call| excess == 0 && self.conversation.is_recall(&call.name)).count();
        log.tally.outcome.recalls += recalls as u32;
        match self.answer(round, (excess > 0).then_some(REFUSAL), log) {
            Ok(true) => Next::Round,
            Err(error) if only_recalls => Next::Fail(format!("a recall could not be answered: {error}")),
            Err(error) => {
                log.warnings.push(format!("a recall could not be kept: {error}"));
                Next::End
            }
            Ok(false) => Next::End,
        }
    }

    /// Keeps the conversation as it stands after the reply that the caller got.
    pub fn keep(mut self, shown: &Shown, last: &Round) -> crate::store::Result<()> {
        let states = &self.exchanger.states;
        if let Some((shown, real)) =
            shown.id.as_ref().zip(last.id.as_ref()).filter(|(shown, real)| shown != real)
            && matches!(&self.sending, Sending::Compiled(compiled) if compiled.account.request.may_be_chained)
        {
            states.alias(shown, real)?;
        }
        self.conversation.shown(&format!("[{}]", shown.messages.join(",")))?;
        self.trail.extend(&shown.messages);
        states.keep(
            &self.trail,
            self.from,
            self.conversation,
            self.given.len(),
            since_epoch(self.now).as_secs(),
        )
    }

    /// Answers the hidden calls of a round, and says whether that makes another request.
    fn answer(&mut self, round: &Round, refusal: Option<&str>, log: &mut Log) -> Result<bool> {
        match &mut self.sending {
            Sending::Compiled(_) if round.hidden.is_empty() && self.recall_rounds == 0 => Ok(false),
            Sending::Compiled(_) => {
                let reply = format!("[{}]", round.messages.join(","));
                let follow_up = self.conversation.answer_reply(&reply, true, refusal)?;
                Ok(follow_up.map(|compiled| self.send(Ok(compiled), log)).is_some())
            }
            Sending::Fallback(_) if round.hidden.is_empty() || round.calls_others => Ok(false),
            // The conversation may know only a part of this request, so the round is added to its text.
            Sending::Fallback(body) => {
                let (mut document, format) =
                    (Document::parse(body, &Document::default())?, self.route.format);
                let (messages, mut answers) = (document.make_list(format.messages_key()), Vec::new());
                for call in &round.hidden {
                    answers.push(self.conversation.recall(call)?.or_refused(refusal));
                }
                messages.extend(round.messages.iter().map(|message| message.as_str().into()));
                messages.extend(crate::recall::messages(answers, format));
                *body = document.to_json();
                Ok(true)
            }
        }
    }

    /// With bound reasoning and no state, the history went out either as it stands or as it would be compiled.
    fn guess_past(&mut self, log: &mut Log) -> Result<Compiled> {
        (self.past, self.untried) = (Some(Past::Adopt), Some(Past::Replay));
        let fits =
            |it: &Compiled| it.account.step.usage.total() <= it.account.request.model.profile.limits.input;
        if let Some(adopted) = self.compile().ok().filter(fits) {
            return Ok(adopted);
        }
        self.past = self.untried.take();
        self.restore(log);
        self.compile()
    }

    fn try_other_past(&mut self, log: &mut Log) -> bool {
        let Some(past) = self.untried.take() else { return false };
        self.past = Some(past);
        self.restore(log);
        let compiled = self.compile();
        self.send(compiled, log);
        true
    }

    /// Leaves out the reasoning that no guess made valid.
    fn repair(&mut self, log: &mut Log) -> bool {
        let Some((_, past, error)) = self.best_refusal.take().filter(|_| !self.is_repaired) else {
            return false;
        };
        if past != self.past {
            self.untried = past;
            self.try_other_past(log);
        }
        self.is_repaired = self.conversation.repair(&error);
        log.warnings.push("the provider refused earlier reasoning, so it is left out".into());
        let compiled = self.compile();
        self.send(compiled, log);
        true
    }

    fn restore(&mut self, log: &mut Log) {
        let compiler = &self.exchanger.compiler;
        let restored = (!self.from.state.is_empty()).then(|| compiler.restore(&self.from.state));
        self.conversation = match restored {
            Some(Ok(conversation)) => conversation,
            None => compiler.conversation(),
            Some(Err(cause)) => {
                log.warnings.push(format!("the conversation's state could not be read: {cause}"));
                self.from =
                    Snapshot::new(self.from.conversation.clone(), self.from.is_held_out, String::new());
                self.past = compiler.options.config.past;
                compiler.conversation()
            }
        };
    }

    fn compile(&mut self) -> Result<Compiled> {
        self.conversation.read_with(reading(&self.exchanger.compiler, &self.route, self.past));
        self.conversation.compile(Request::from(text(&self.given)).at(self.now))
    }

    fn send(&mut self, compiled: Result<Compiled>, log: &mut Log) {
        let (outcome, options) = (&mut log.tally.outcome, &self.exchanger.compiler.options);
        (outcome.mode, outcome.notice, self.sending) = match compiled.map(Arc::new) {
            Ok(compiled) => {
                log.warnings.extend(compiled.warnings());
                log.compiled.push(Arc::clone(&compiled));
                (
                    Mode::Compiled,
                    notices::nothing_to_hide(&compiled, &self.route, options),
                    Sending::Compiled(compiled),
                )
            }
            Err(error) => {
                log.warnings.push(format!("compiling failed, so the safest request is sent: {error}"));
                let safest = self.conversation.fallback(text(&self.given));
                (Mode::Fallback, Some(notices::failed(&error)), Sending::Fallback(safest))
            }
        };
        if self.only_watches() {
            outcome.mode = if self.exchanger.shadow { Mode::Shadow } else { Mode::Holdout };
        }
    }
}

fn find(
    exchanger: &Exchanger,
    route: &Route,
    document: &Document,
    trail: &Trail,
    name: &str,
) -> crate::store::Result<Option<Found>> {
    let found = exchanger.states.find(trail, !route.counts)?;
    if found.is_some() || trail.replies() == 0 || exchanger.shadow {
        return Ok(found);
    }
    let state = exchanger.states.find_released(&released_keys(route.format, document))?;
    Ok(state.map(|state| Found {
        snapshot: Snapshot::new(name.into(), false, state),
        live: None,
        is_current: false,
    }))
}

/// The compiler's options, with what the route says of a request. A reply comes in the request's own format.
fn reading(compiler: &Compiler, route: &Route, past: Option<Past>) -> Arc<Options> {
    let mut options = Options { addressed_model: route.model.clone(), ..Options::clone(&compiler.options) };
    (options.config.format, options.config.to, options.config.past) = (Some(route.format), None, past);
    options.config.recall =
        options.config.recall.filter(|&given| given != Recall::Auto).or(Some(Recall::Images));
    Arc::new(options)
}

fn text(body: &[u8]) -> &str {
    str::from_utf8(body).unwrap_or_default()
}

fn since_epoch(time: SystemTime) -> std::time::Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
