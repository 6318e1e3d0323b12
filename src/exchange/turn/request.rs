//! Making a turn's request, at first and for each retry.

use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::request::Parts;
use tersec_backends::{Extra, names_deferral, names_marker};
use tersec_ir::{ErrorKind, FragmentId, Lifetime, Marker, Result};
use tersec_planner::{Past, Target};

use super::{Outgoing, Turn};
use crate::compile::compiled::Compiled;
use crate::config::options::Options;
use crate::config::{Markers, Reasoning, Recall};
use crate::exchange::notices;
use crate::exchange::outcome::Mode;
use crate::exchange::retry::Attempt;
use crate::exchange::tally::Tally;
use crate::read::request::{Request, Timing};

impl Turn {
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
        let request = http::Request::from_parts(head, body);
        if self.renews {
            self.sent = Some(request.clone());
        }
        request
    }

    /// Makes the request of a retry, from the state as it was before the turn.
    pub(super) fn prepare(&mut self, retry: &Attempt, tally: &mut Tally) {
        match retry {
            Attempt::First | Attempt::AfterRecall => return,
            Attempt::CallersModel => self.give_up_model(tally),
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
            compiled = compiled.and_then(|_| {
                self.conversation
                    .follow_up(&round.reply, round.as_sent(&self.approach.rules, self.route.format))
            });
        }
        self.set_outgoing(compiled, tally);
    }

    /// With bound reasoning and no state, the history went out either as it stands or as it would be compiled.
    pub(super) fn guess_past(&mut self, tally: &mut Tally) -> Result<Compiled> {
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

    pub(super) fn restore(&mut self, tally: &mut Tally) {
        let compiler = &self.exchanger.compiler;
        self.conversation = self.origin.restore(compiler).unwrap_or_else(|cause| {
            tally.warn(format!("the conversation's state could not be read: {cause}"));
            self.origin.forget_state();
            self.approach.past = compiler.options.config.past;
            self.retries.other_past = None;
            compiler.conversation()
        });
    }

    pub(super) fn compile(&mut self) -> Result<Compiled> {
        self.conversation.read_with(self.options());
        let timing =
            Timing { at: Some(self.seconds()), renewed: self.origin.renewed, may_renew: self.renews };
        self.conversation.state.choices = self.choices.clone();
        let bundle = self.choices.bundle.as_deref();
        let request =
            Request { parsed: Some(&self.document), timing, bundle, ..Request::from(text(&self.given)) };
        match self.conversation.compile(request) {
            // The steps after a lost one may not fit what was worked out in its place. They are tried only once.
            Err(error) if error.kind() == ErrorKind::Bug && self.origin.has_gap() => {
                self.conversation.compile(request)
            }
            compiled => compiled,
        }
    }

    /// The compiler's options, with what the route and the approach say. A reply comes in the request's own format.
    pub(super) fn options(&self) -> Arc<Options> {
        let mut options = Options::clone(&self.exchanger.compiler.options);
        options.addressed_model.clone_from(&self.route.model);
        options.config.format = Some(self.route.format);
        options.config.to = None;
        options.keeps_archives = true;
        options.intercepts_calls = true;
        options.defers_sidecar_bill = true;
        // Each return of a tool would forfeit the whole cache.
        options.keeps_all_tools = self.choices.has_switched_bundle;
        if let Some(chosen) = &self.choices.model {
            options.config.model = Some(chosen.name.clone());
        }
        if !self.route.counts {
            options.siblings = Some(self.exchanger.applications.siblings(&self.trail, &self.host.model));
        }
        options.config.past = self.approach.past;
        if self.is_bound {
            options.settings.target = Target::NONE;
        }
        // An exchange answers recalls itself, so a chat needs no tool loop of its own to have images left out.
        if matches!(options.config.recall, None | Some(Recall::Auto)) {
            options.config.recall = Some(Recall::Images);
        }
        // It also keeps the state that a drop needs, and tells the user of each.
        if options.config.reasoning.is_none()
            && Reasoning::in_exchange(options.settings.target) == Reasoning::MayDrop
        {
            options.config.reasoning = Some(Reasoning::MayDrop);
            options.settings.may_drop_reasoning = true;
        }
        options.habits = self.exchanger.habits();
        let rules = &self.approach.rules;
        options.refuses_deferral = rules.refuses(&Extra::DeferredTools);
        options.keeps_lifetimes = rules.refuses(&Extra::LongLifetime);
        if rules.refuses(&Extra::Markers) {
            options.config.markers = Some(Markers::Off);
        }
        if rules.refuses(&Extra::RecallTool) {
            options.config.recall = Some(Recall::Off);
        }
        Arc::new(options)
    }

    /// What tersec added to the request, and has not yet given up, that may have caused `error`.
    pub(super) fn suspect(&self, error: &str) -> Option<Extra> {
        let account = &self.compiled()?.account;
        let rules = &self.approach.rules;
        let defers =
            (0..account.plan.renderings.len()).any(|index| account.plan.defers(FragmentId::new(index)));
        if defers && account.request.provider_defers && names_deferral(error) {
            return Some(Extra::DeferredTools);
        }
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
        // A model that takes no tools at all is refused in words that name none.
        let names_tool = error.contains(&recall.name) || !frame.has_loop && error.contains("tool");
        let suspects = [
            (Extra::RecallTool, account.plan.recall && !recall.is_given && names_tool),
            // Hosts word this refusal in too many ways, and the long lifetime is the least to lose.
            (Extra::LongLifetime, has_long(&account.plan.markers) && !asked_for_long),
            (Extra::Markers, has_own_markers && names_marker(error)),
        ];
        suspects
            .into_iter()
            .find(|(extra, is_suspect)| *is_suspect && !rules.refuses(extra))
            .map(|(extra, _)| extra)
    }

    pub(super) fn set_outgoing(&mut self, compiled: Result<Compiled>, tally: &mut Tally) {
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
                let bundles = &self.exchanger.compiler.options.config.bundles;
                let bundle = self.choices.bundle.as_ref().and_then(|name| bundles.get(name));
                self.outgoing =
                    Outgoing::Fallback(self.conversation.fallback_within(bundle, text(&self.given)));
                tally.sending_fallback(&error, self.conversation.last_lowered());
            }
        }
        if let Some(archive) = &self.origin.archive {
            self.conversation.inherit(Arc::clone(archive));
        }
        if self.only_watches() {
            tally.outcome.mode = if self.exchanger.shadow { Mode::Shadow } else { Mode::Holdout };
            tally.outcome.dropped_reasoning = 0;
        }
    }
}

/// A request that is not text never gets this far.
pub(super) fn text(body: &[u8]) -> &str {
    str::from_utf8(body).unwrap_or_default()
}
