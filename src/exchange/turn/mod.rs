//! The conversation's side of an exchange: compiling for it, answering recalls, and keeping it.

mod choose;
mod keep;
mod pause;
mod recalls;
mod request;

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use http::StatusCode;
use tersec_backends::{
    Addressee, Call, Document, Extra, Format, HostRules, Round, Route, Trail, credential_digest,
};
use tersec_ir::{Digest, ErrorKind};
use tersec_planner::Past;

use super::exchanger::Exchanger;
use super::hosts::Host;
use super::incoming::{CallerRequest, Incoming};
use super::retry::{Attempt, Refusal, Retries};
use super::tally::Tally;
use crate::compile::compiled::Compiled;
use crate::compile::conversation::Conversation;
use crate::recall::Recalled;
use crate::recall::hidden_rounds::Ending;
use crate::report::counterfactual::{Counterfactual, Sends};
use crate::state::choices::Choices;
use crate::state::log::Origin;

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
    /// Its identity.
    request: Digest,
    /// Its cache will be renewed in the pause after it.
    renews: bool,
    /// The last round as it was sent, which is kept only for that.
    sent: Option<http::Request<Bytes>>,
    trail: Trail,
    origin: Origin,
    /// The request asks, by a token alone, for the rest of the reply at `origin`.
    continues_reply: bool,
    /// The exchanger is in shadow, but reasoning is bound to what this conversation has sent.
    is_bound: bool,
    sends: Sends,
    conversation: Conversation,
    choices: Choices,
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
    answers: Vec<Recalled>,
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
        // So did the last replies that an agent keeps beside its summary.
        let went_through = origin.has_state() || origin.follows_summary;
        let is_known = went_through || exchanger.shadow;
        let approach = Approach {
            past: given_past.or(is_known.then_some(Past::Replay)),
            rules,
            given_up: Vec::new(),
            refused_reasoning: None,
        };
        let mut retries = Retries::default();
        if went_through && !origin.is_current && given_past.is_none() {
            retries.other_past = Some(Past::Adopt);
        }
        // A count is followed by the real request, which needs the warm conversation more.
        let warm = if route.counts { None } else { origin.take_warm(&exchanger.log) };
        let sends = match (origin.session.is_held_out, exchanger.shadow && !is_bound) {
            (_, true) => Sends::Shadowed,
            (true, false) => Sends::HeldOut,
            (false, false) => Sends::Compiled,
        };
        let credential = credential_digest(&request.head.uri, &request.head.headers);
        let now = request.since_epoch().as_secs();
        let caches = exchanger.caches.clone();
        let counterfactual =
            Counterfactual::new(caches, credential, now, sends).after(origin.track(), origin.renewed);
        tally.go_on_from(&origin, counterfactual);
        if is_bound {
            tally.warn(BOUND_IN_SHADOW);
        }

        let renews = exchanger.renews
            && sends == Sends::Compiled
            && !approach.rules.refuses(&Extra::Renewals)
            && Addressee::of(&request.head.uri, &request.head.headers).has_api_key;
        if !route.counts {
            exchanger.log.note_request(&origin.id, now);
        }

        let mut turn = Self {
            request: trail.request(),
            renews,
            sent: None,
            exchanger: exchanger.clone(),
            route,
            host,
            given: request.body.clone(),
            document,
            is_bound,
            sends,
            time: request.time,
            trail,
            origin,
            continues_reply,
            conversation: exchanger.compiler.conversation(),
            choices: Choices::default(),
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
        turn.choose(&request.wishes, tally);
        let compiled = match turn.compile() {
            Err(error) if error.kind() == ErrorKind::Settings && turn.approach.past.is_none() => {
                turn.guess_past(tally)
            }
            compiled => compiled,
        };
        turn.set_outgoing(compiled, tally);
        turn.account_for_helpers(tally);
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

    /// Whether the caller's own request goes out, and compiling is only on paper.
    pub fn only_watches(&self) -> bool {
        self.sends != Sends::Compiled
    }

    /// Whether only the end of the reply will show if a guess was wrong, so that the caller must not see it before.
    pub fn withholds_reply(&self) -> bool {
        self.route.drops_reasoning() && self.retries.other_past.is_some() && !self.origin.has_state()
    }

    /// Whether a call is tersec's to answer, and kept from the caller.
    pub fn hides(&self, call: &Call) -> bool {
        // After compiling has failed, the conversation does not learn of the rounds that load a tool.
        let may_have_loaded = self.compiled().is_none() && !self.recall_rounds.is_empty();
        if may_have_loaded && self.conversation.has_yet_to_load(&call.name) {
            return false;
        }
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
        let refusal = Refusal {
            attempt,
            status,
            error,
            past: self.approach.past,
            suspect: self.suspect(error),
            tries_chosen_model: self.tries_chosen_model(),
        };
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
        self.account_for_helpers(tally);
        for record in self.conversation.take_records() {
            tally.record(record);
        }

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

    /// Lets the conversation learn from a round's usage, and says whether the provider dropped earlier reasoning.
    fn observe_dropped_reasoning(&mut self, round: &Round, tally: &mut Tally) -> bool {
        if self.compiled().is_none() {
            return false;
        }
        // A Chat Completions stream has usage only if the caller asked for it.
        let Ok(observed) = self.conversation.observe(&round.reply) else { return false };
        if let Some(miss) = observed.miss {
            tally.missed(miss.cause);
        }
        observed.unbound
    }
}
