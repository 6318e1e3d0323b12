//! The conversation's side of an exchange: compiling for it, answering recalls, and keeping it.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use http::StatusCode;
use http::header::CONTENT_LENGTH;
use http::request::Parts;
use tersec_backends::{
    Call, Document, Extra, Format, HistoryKey, HostRules, Round, Route, Shown, Trail, names_marker,
};
use tersec_ir::{ErrorKind, Lifetime, Marker, Result};
use tersec_planner::{Past, Target};

use super::exchanger::Exchanger;
use super::hosts::Host;
use super::incoming::{CallerRequest, Incoming};
use super::notices;
use super::outcome::Mode;
use super::retry::{Attempt, Refusal, Retries};
use super::tally::Tally;
use crate::compile::compiled::Compiled;
use crate::compile::conversation::Conversation;
use crate::config::options::Options;
use crate::config::{Markers, Recall};
use crate::read::request::Request;
use crate::recall::hidden_rounds::Ending;
use crate::state::log::{FinishedTurn, Origin, Save, ServerReply, Summary};

const NO_MORE_RECALLS: &str =
    "No more recalls are answered in this turn. Go on with your other tools, or with what you have.";
const BOUND_IN_SHADOW: &str = "a conversation's reasoning is bound to requests that were compiled, so its history \
    still goes out as it did; only its new turns are left as they are";

pub(super) struct Turn {
    exchanger: Exchanger,
    route: Route,
    host: Host,
    /// The caller's request. It is let go once it is compiled, since the conversation then has it too.
    given: Bytes,
    /// The same as it was read, which shares its text with the conversation.
    document: Document,
    /// When it was made.
    time: SystemTime,
    trail: Trail,
    origin: Origin,
    /// The request asks, by a token alone, for the rest of the reply at `origin`.
    continues_reply: bool,
    /// The exchanger is in shadow, but reasoning is bound to what this conversation has sent.
    is_bound: bool,
    conversation: Conversation,
    approach: Approach,
    retries: Retries,
    outgoing: Outgoing,
    /// The compiled body, until it is sent.
    unsent: Bytes,
    /// The rounds so far in which the model did nothing but recall.
    recall_rounds: Vec<RecallRound>,
    /// The answers to recalls in the last round, which go with the caller's own results.
    open_answers: Vec<Arc<str>>,
}

/// How the request is compiled. Each retry changes one of these.
struct Approach {
    /// How to take the requests that the state does not know.
    past: Option<Past>,
    /// What the host takes.
    rules: HostRules,
    /// What it has refused in this turn. Only a reply shows that this was the cause.
    given_up: Vec<Extra>,
    /// The provider's error about reasoning that is to be left out.
    refused_reasoning: Option<String>,
}

/// A reply that only recalled, with its answers.
struct RecallRound {
    reply: String,
    /// As the host wrote them.
    messages: Vec<String>,
    answers: Vec<Arc<str>>,
}

/// The body to send.
enum Outgoing {
    Compiled(Arc<Compiled>),
    /// The safest one, after compiling failed.
    Fallback(String),
}

/// What follows a round.
pub(super) enum Next {
    /// The reply is the caller's.
    End,
    /// Another round, whose reply adds to this one.
    Round,
    /// The same request in another form, whose reply replaces this one.
    Retry(Attempt),
    /// The caller gets an error.
    Fail(String),
}

impl Turn {
    /// Compiles the request for the conversation at `origin`.
    pub fn begin(
        exchanger: &Exchanger,
        request: &CallerRequest,
        incoming: Incoming,
        origin: Origin,
        tally: &mut Tally,
    ) -> Self {
        let continues_reply = incoming.continues_reply();
        let is_bound = incoming.is_bound;
        let (route, mut trail, document) = incoming.into_parts();
        trail.trust_only(origin.proof);
        let host = Host::new(&request.head.uri, &tally.outcome.model);
        let mut rules = exchanger.compiler.options.hosts.rules(&request.head.uri);
        for extra in exchanger.refusals.of(&host) {
            rules.refuse(extra);
        }
        // What a state does not know went through tersec too, most likely.
        let given_past = exchanger.compiler.options.config.past;
        let is_known = origin.has_state() || exchanger.shadow;
        let approach = Approach {
            past: given_past.or(is_known.then_some(Past::Replay)),
            rules,
            given_up: Vec::new(),
            refused_reasoning: None,
        };
        let mut retries = Retries::default();
        if origin.has_state() && !origin.is_current && given_past.is_none() {
            retries.other_past = Some(Past::Adopt);
        }
        // A count is followed by the real request, which needs the warm conversation more.
        let warm = if route.counts { None } else { origin.take_warm(&exchanger.log) };
        tally.outcome.conversation = origin.id.clone();
        if is_bound {
            tally.warn(BOUND_IN_SHADOW);
        }

        let mut turn = Self {
            exchanger: exchanger.clone(),
            route,
            host,
            given: request.body.clone(),
            document,
            is_bound,
            time: request.time,
            trail,
            origin,
            continues_reply,
            conversation: exchanger.compiler.conversation(),
            approach,
            retries,
            outgoing: Outgoing::Fallback(String::new()),
            unsent: Bytes::new(),
            recall_rounds: Vec::new(),
            open_answers: Vec::new(),
        };
        match warm {
            Some(warm) => turn.conversation = warm,
            None => turn.restore(tally),
        }
        let compiled = match turn.compile() {
            Err(error) if error.kind() == ErrorKind::Settings && turn.approach.past.is_none() => {
                turn.guess_past(tally)
            }
            compiled => compiled,
        };
        turn.set_outgoing(compiled, tally);
        turn
    }

    pub fn format(&self) -> Format {
        self.route.format
    }

    pub fn compiled(&self) -> Option<&Compiled> {
        match &self.outgoing {
            Outgoing::Compiled(compiled) => Some(compiled),
            Outgoing::Fallback(_) => None,
        }
    }

    /// The request to send, under the caller's `head`.
    pub fn take_request(&mut self, mut head: Parts) -> http::Request<Bytes> {
        let body = match &self.outgoing {
            Outgoing::Fallback(body) => body.clone().into(),
            Outgoing::Compiled(compiled) if compiled.account.betas.is_empty() => {
                std::mem::take(&mut self.unsent)
            }
            Outgoing::Compiled(compiled) => {
                let mut body = text(&std::mem::take(&mut self.unsent)).to_owned();
                for beta in &compiled.account.betas {
                    self.route.add_beta(beta, &mut head.headers, &mut body);
                }
                body.into()
            }
        };
        head.headers.insert(CONTENT_LENGTH, body.len().into());
        http::Request::from_parts(head, body)
    }

    /// Whether the caller's own request goes out, and compiling is only on paper.
    pub fn only_watches(&self) -> bool {
        self.exchanger.shadow && !self.is_bound || self.origin.is_held_out
    }

    /// Whether only the end of the reply will show if a guess was wrong, so that the caller must not see it before.
    pub fn withholds_reply(&self) -> bool {
        self.route.drops_reasoning() && self.retries.other_past.is_some() && !self.origin.has_state()
    }

    /// Whether a call is tersec's to answer, and kept from the caller.
    pub fn hides(&self, call: &Call) -> bool {
        self.conversation.intercepts(&call.name, &call.arguments)
            && !self.conversation.is_callers_recall(call)
    }

    /// Takes the provider's refusal of `attempt`. If there is another to make, its request is ready.
    pub fn retry_after(
        &mut self,
        attempt: &Attempt,
        status: StatusCode,
        error: &str,
        tally: &mut Tally,
    ) -> Option<Attempt> {
        let refusal =
            Refusal { attempt, status, error, past: self.approach.past, suspect: self.suspect(error) };
        let retry = self.retries.after_refusal(refusal)?;
        self.prepare(&retry, tally);
        Some(retry)
    }

    /// Takes a whole reply. If it `is_unseen` by the caller, another can replace it.
    pub fn take_round(&mut self, round: &Round, is_unseen: bool, tally: &mut Tally) -> Next {
        tally.add(round, self.compiled());
        for extra in std::mem::take(&mut self.approach.given_up) {
            tally.warn(format!(
                "the provider refuses {extra}, so this model does without; a hosts file can say so beforehand"
            ));
            self.exchanger.refusals.add(&self.host, extra);
        }
        if self.observe_dropped_reasoning(round, tally) {
            if is_unseen && let Some(retry) = self.retries.try_other_past() {
                self.prepare(&retry, tally);
                return Next::Retry(retry);
            }
            tally.warn("the provider dropped earlier reasoning, which no longer matches the history");
        }
        self.retries.other_past = None;

        // Asking again in secret would hide a refusal from the caller, so its recalls go unanswered.
        if round.is_refusal && !round.hidden.is_empty() {
            self.conversation.end_reply(Ending::default());
            Next::End
        } else if round.hidden.is_empty() || round.awaits_caller {
            self.end_reply(round, tally);
            Next::End
        } else {
            self.go_round(round, tally)
        }
    }

    /// Keeps the conversation as it stands after the reply that the caller got, whose `last` round this was.
    pub fn keep_whole(mut self, shown: Shown, last: &Round, was_streamed: bool) -> Option<Save> {
        let mut keys = Vec::new();
        let summary = self.summary(&shown.messages);
        // The caller will hold the pieces of a reply that was continued as one.
        let mut whole_reply = shown.messages.clone();
        if self.continues_reply {
            whole_reply.splice(..0, self.origin.unfinished().iter().cloned());
            let mut joined = self.trail.clone();
            joined.extend(&whole_reply);
            keys = last_keys(&joined, was_streamed);
        }
        self.trail.extend(&shown.messages);
        keys.extend(last_keys(&self.trail, was_streamed));
        keys.extend(shown.token.as_deref().map(|token| self.trail.key_of_handle(token)));
        let is_unfinished = shown.token.is_some() && self.route.token_holds_reply();
        let unfinished = if is_unfinished { whole_reply } else { Vec::new() };
        let server_reply = self.server_reply(shown.id, last);
        let log = Arc::clone(&self.exchanger.log);
        log.append(FinishedTurn { unfinished, server_reply, summary, ..self.finish(keys) })
    }

    /// Keeps the conversation as it stands after the start of a reply.
    pub fn keep_part(mut self, shown: &Shown) -> Option<Save> {
        self.trail.extend(&shown.messages);
        let key = self.trail.key_of_start(self.trail.open_reply()?)?;
        self.conversation.end_reply(Ending::default());
        let log = Arc::clone(&self.exchanger.log);
        log.append(self.finish(vec![key]))
    }

    fn finish(self, keys: Vec<HistoryKey>) -> FinishedTurn {
        FinishedTurn {
            at: self.seconds(),
            proof: self.trail.proof(),
            origin: self.origin,
            conversation: self.conversation,
            keys,
            unfinished: Vec::new(),
            server_reply: None,
            summary: None,
        }
    }

    /// What must outlast the history, if `reply` is the summary that will replace it.
    fn summary(&self, reply: &[String]) -> Option<Summary> {
        if self.only_watches() {
            return None;
        }
        Some(Summary::new(self.conversation.archive()?, &shared(reply), &self.trail, self.seconds()))
    }

    fn seconds(&self) -> u64 {
        self.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
    }

    /// What a request that goes on from the server's copy of the reply will need, if it needs anything.
    fn server_reply(&mut self, shown_id: Option<String>, last: &Round) -> Option<(HistoryKey, ServerReply)> {
        let (shown_id, id) = shown_id.zip(last.id.clone())?;
        let differs = shown_id != id || !self.open_answers.is_empty();
        if !differs || !self.compiled()?.account.request.may_be_chained {
            return None;
        }
        let answers = std::mem::take(&mut self.open_answers);
        Some((self.trail.key_of_handle(&shown_id), ServerReply { id, answers }))
    }

    /// Lets the conversation learn from a round's usage, and says whether the provider dropped earlier reasoning.
    fn observe_dropped_reasoning(&mut self, round: &Round, tally: &mut Tally) -> bool {
        if self.compiled().is_none() {
            return false;
        }
        // A Chat Completions stream has usage only if the caller asked for it.
        let Ok(observed) = self.conversation.observe(&round.reply) else { return false };
        tally.outcome.miss = tally.outcome.miss.or(observed.miss.map(|miss| miss.cause));
        observed.unbound
    }

    /// Answers a round of nothing but recalls, and makes the request for the next.
    fn go_round(&mut self, round: &Round, tally: &mut Tally) -> Next {
        let most = self.exchanger.max_recalls;
        let refusal = match (self.recall_rounds.len() + 1).saturating_sub(most as usize) {
            0 => None,
            1 => Some(NO_MORE_RECALLS),
            _ => {
                return Next::Fail(format!(
                    "the model kept recalling after {most} rounds and a refusal, so its reply is cut short; \
                     raise `max_recalls`"
                ));
            }
        };
        let next_request = self.answer(round, refusal, tally).and_then(|answers| {
            let round = RecallRound { reply: round.reply.clone(), messages: round.messages.clone(), answers };
            self.follow_up(round, tally)
        });
        match next_request {
            Ok(()) => Next::Round,
            Err(error) => Next::Fail(format!("a recall could not be answered: {error}")),
        }
    }

    fn follow_up(&mut self, round: RecallRound, tally: &mut Tally) -> Result<()> {
        let messages = round.as_sent(&self.approach.rules);
        let round = self.recall_rounds.push_mut(round);
        let Outgoing::Fallback(body) = &mut self.outgoing else {
            let compiled = self.conversation.follow_up(&round.reply, messages)?;
            self.set_outgoing(Ok(compiled), tally);
            return Ok(());
        };
        // The conversation may know only a part of this request, so the round is added to its text.
        let mut document = Document::parse(body, &Document::default())?;
        document.follow(&round.reply, self.route.format);
        document.make_list(self.route.format.messages_key()).extend(messages);
        *body = document.to_json();
        Ok(())
    }

    fn end_reply(&mut self, last: &Round, tally: &mut Tally) {
        if self.compiled().is_none() {
            return;
        }
        let ending = match self.answer(last, None, tally) {
            Ok(answers) => Ending {
                messages: sent_back(&last.messages, &self.approach.rules),
                answers,
                shown: last.shown,
            },
            Err(error) => {
                tally.warn(format!("a recall could not be kept: {error}"));
                Ending::default()
            }
        };
        self.open_answers.clone_from(&ending.answers);
        self.conversation.end_reply(ending);
    }

    /// The messages that answer a round's hidden calls, with `refusal` in place of each answer if there is one.
    fn answer(&self, round: &Round, refusal: Option<&str>, tally: &mut Tally) -> Result<Vec<Arc<str>>> {
        let mut answers = Vec::new();
        for call in &round.hidden {
            let answer = self.conversation.recall(call)?;
            if answer.is_recall && refusal.is_none() {
                tally.outcome.recalls += 1;
            }
            answers.push(answer.or_refused(refusal));
        }
        Ok(crate::recall::messages(answers, self.format()))
    }

    /// Makes the request of a retry, from the state as it was before the turn.
    fn prepare(&mut self, retry: &Attempt, tally: &mut Tally) {
        match retry {
            Attempt::First | Attempt::AfterRecall => return,
            Attempt::OtherPast(past) => self.approach.past = Some(*past),
            Attempt::Without(extra) => {
                self.approach.rules.refuse(extra.clone());
                self.approach.given_up.push(extra.clone());
            }
            Attempt::WithoutReasoning { past, error } => {
                self.approach.past = *past;
                self.approach.refused_reasoning = Some(error.clone());
                tally.warn("the provider refused earlier reasoning, so it is left out");
            }
        }
        if let Some(compiled) = self.compiled() {
            self.given = compiled.account.request.given.to_json().into();
        }
        self.restore(tally);
        let mut compiled = self.compile();
        // The error names a message of the request as it was sent, so that is compiled first.
        if let Some(error) = &self.approach.refused_reasoning {
            self.conversation.repair(error);
            compiled = self.compile();
        }
        for round in &self.recall_rounds {
            compiled = compiled
                .and_then(|_| self.conversation.follow_up(&round.reply, round.as_sent(&self.approach.rules)));
        }
        self.set_outgoing(compiled, tally);
    }

    /// With bound reasoning and no state, the history went out either as it stands or as it would be compiled.
    fn guess_past(&mut self, tally: &mut Tally) -> Result<Compiled> {
        self.approach.past = Some(Past::Adopt);
        let fits =
            |it: &Compiled| it.account.step.usage.total() <= it.account.request.model.profile.limits.input;
        if let Some(adopted) = self.compile().ok().filter(fits) {
            self.retries.other_past = Some(Past::Replay);
            return Ok(adopted);
        }
        self.approach.past = Some(Past::Replay);
        self.restore(tally);
        self.compile()
    }

    fn restore(&mut self, tally: &mut Tally) {
        let compiler = &self.exchanger.compiler;
        self.conversation = self.origin.restore(compiler).unwrap_or_else(|cause| {
            tally.warn(format!("the conversation's state could not be read: {cause}"));
            self.origin.forget_state();
            self.approach.past = compiler.options.config.past;
            self.retries.other_past = None;
            compiler.conversation()
        });
    }

    fn compile(&mut self) -> Result<Compiled> {
        self.conversation.read_with(self.options());
        let request =
            Request { parsed: Some(&self.document), ..Request::from(text(&self.given)).at(self.time) };
        match self.conversation.compile(request) {
            // The steps after a lost one may not fit what was worked out in its place. They are tried only once.
            Err(error) if error.kind() == ErrorKind::Bug && self.origin.has_gap() => {
                self.conversation.compile(request)
            }
            compiled => compiled,
        }
    }

    /// The compiler's options, with what the route and the approach say. A reply comes in the request's own format.
    fn options(&self) -> Arc<Options> {
        let mut options = Options::clone(&self.exchanger.compiler.options);
        options.addressed_model.clone_from(&self.route.model);
        options.config.format = Some(self.route.format);
        options.config.to = None;
        options.keeps_archives = true;
        options.config.past = self.approach.past;
        if self.is_bound {
            options.settings.target = Target::NONE;
        }
        // An exchange answers recalls itself, so a chat needs no tool loop of its own to have images left out.
        if matches!(options.config.recall, None | Some(Recall::Auto)) {
            options.config.recall = Some(Recall::Images);
        }
        let rules = &self.approach.rules;
        if rules.refuses(&Extra::LongLifetime) {
            options.settings.lifetime.get_or_insert(Lifetime::Short);
        }
        if rules.refuses(&Extra::Markers) {
            options.config.markers = Some(Markers::Off);
        }
        if rules.refuses(&Extra::RecallTool) {
            options.config.recall = Some(Recall::Off);
        }
        Arc::new(options)
    }

    /// What tersec added to the request, and has not yet given up, that may have caused `error`.
    fn suspect(&self, error: &str) -> Option<Extra> {
        let account = &self.compiled()?.account;
        let rules = &self.approach.rules;
        // The host has taken the rest of a hidden round's request already.
        if !self.recall_rounds.is_empty() {
            return rules.member_named_in(error, self.recall_rounds.iter().flat_map(|round| &round.messages));
        }
        let frame = &account.request.lowered.frame;
        let recall = &account.request.recall;
        let has_long = |markers: &[Marker]| markers.iter().any(|marker| marker.lifetime == Lifetime::Long);
        let asked_for_long = has_long(&frame.markers)
            || frame.lifetime == Some(Lifetime::Long)
            || self.exchanger.compiler.options.config.lifetime.is_some();
        let has_own_markers = account.plan.markers.iter().any(|marker| !frame.markers.contains(marker));
        let suspects = [
            (Extra::RecallTool, account.plan.recall && !recall.is_given && error.contains(&recall.name)),
            // Hosts word this refusal in too many ways, and the long lifetime is the least to lose.
            (Extra::LongLifetime, has_long(&account.plan.markers) && !asked_for_long),
            (Extra::Markers, has_own_markers && names_marker(error)),
        ];
        suspects
            .into_iter()
            .find(|(extra, is_suspect)| *is_suspect && !rules.refuses(extra))
            .map(|(extra, _)| extra)
    }

    fn set_outgoing(&mut self, compiled: Result<Compiled>, tally: &mut Tally) {
        match compiled {
            Ok(mut compiled) => {
                let body = if self.exchanger.keeps_bodies {
                    compiled.body().to_owned()
                } else {
                    compiled.take_body()
                };
                self.unsent = body.into();
                self.given = Bytes::new();
                let compiled = Arc::new(compiled);
                let notice =
                    notices::nothing_to_hide(&compiled, &self.route, &self.exchanger.compiler.options);
                tally.sending_compiled(Arc::clone(&compiled), notice);
                self.outgoing = Outgoing::Compiled(compiled);
            }
            Err(error) => {
                tally.sending_fallback(&error);
                self.outgoing = Outgoing::Fallback(self.conversation.fallback(text(&self.given)));
            }
        }
        if let Some(archive) = &self.origin.archive {
            self.conversation.inherit(Arc::clone(archive));
        }
        if self.only_watches() {
            tally.outcome.mode = if self.exchanger.shadow { Mode::Shadow } else { Mode::Holdout };
        }
    }
}

impl RecallRound {
    fn as_sent(&self, rules: &HostRules) -> Vec<Arc<str>> {
        [sent_back(&self.messages, rules), self.answers.clone()].concat()
    }
}

fn sent_back(messages: &[String], rules: &HostRules) -> Vec<Arc<str>> {
    messages.iter().map(|message| rules.sent_back(message).into()).collect()
}

/// The keys of the last reply in a history. One that was streamed may come back in part.
fn last_keys(trail: &Trail, was_streamed: bool) -> Vec<HistoryKey> {
    let Some(reply) = trail.replies().checked_sub(1) else { return Vec::new() };
    let mut keys = trail.keys(reply);
    if was_streamed {
        keys.extend(trail.key_of_start(reply));
    }
    keys
}

fn shared(messages: &[String]) -> Vec<Arc<str>> {
    messages.iter().map(|message| message.as_str().into()).collect()
}

/// A request that is not text never gets this far.
fn text(body: &[u8]) -> &str {
    str::from_utf8(body).unwrap_or_default()
}
