//! What an exchange has to tell: its outcome, its warnings and its reports.

use std::sync::Arc;

use tersec_backends::{Catalogue, Format, Lowered, Round};
use tersec_ir::Error;
use tersec_sidecar::{Activity, Record};

use super::billing::{Billing, Reply};
use super::caller::{Caller, Sender};
use super::notices::{self, Notice, NoticeCause};
use super::outcome::{Arm, Mode, Outcome};
use crate::compile::compiled::Compiled;
use crate::read::prepared::Model;
use crate::report::MissCause;
use crate::report::counterfactual::{Counterfactual, Track};
use crate::state::log::Origin;

pub(super) struct Tally {
    pub outcome: Outcome,
    pub compiled: Vec<Arc<Compiled>>,
    pub records: Vec<Record>,
    pub sender: Sender,
    warnings: Vec<String>,
    /// `None` until the model is known.
    billing: Option<Billing>,
}

impl Tally {
    pub fn new(format: Option<Format>, caller: Caller, sender: Sender) -> Self {
        let outcome = Outcome { format, caller, ..Outcome::default() };
        Self {
            outcome,
            compiled: Vec::new(),
            records: Vec::new(),
            sender,
            warnings: Vec::new(),
            billing: None,
        }
    }

    pub fn price_for(&mut self, model: Model, catalogue: &Catalogue) {
        self.outcome.model.clone_from(&model.name);
        self.billing = Some(Billing::new(model, catalogue.clone()));
    }

    /// Prices the rounds for a model that stands in for the caller's.
    pub fn price_chosen(&mut self, model: &str) {
        self.outcome.model = model.into();
        if let Some(billing) = &mut self.billing {
            billing.switch_to(model);
        }
    }

    pub fn record(&mut self, mut record: Record) {
        record.conversation = Some(self.outcome.conversation.to_string());
        self.records.push(record);
    }

    pub fn add_sidecar(&mut self, activity: Activity) {
        self.outcome.sidecar_dollars += activity.dollars;
        self.outcome.saved_dollars -= activity.dollars;
        self.outcome.gate += activity.gate;
        if let Some(warning) = activity.warning {
            self.warn(warning);
        }
    }

    /// Takes the conversation that the request goes on from, and what bills the request that will not be sent.
    pub fn go_on_from(&mut self, origin: &Origin, counterfactual: Counterfactual) {
        let session = &origin.session;
        self.outcome.conversation = origin.id.clone();
        self.outcome.session = session.id.clone();
        self.outcome.arm = match (session.is_drawn, session.is_held_out) {
            (false, _) => None,
            (true, false) => Some(Arm::Compiled),
            (true, true) => Some(Arm::Holdout),
        };
        if let Some(billing) = &mut self.billing {
            billing.counterfactual = Some(counterfactual);
        }
    }

    /// What the next turn needs in order to be billed.
    pub fn track(&self) -> Option<Track> {
        self.billing.as_ref()?.counterfactual.as_ref()?.track.clone()
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// The warnings, after the notice if the user can do something about that.
    pub fn warnings(&self) -> Vec<String> {
        let is_worth_telling = |notice: &&Notice| match notice.cause {
            // A warning may give the error itself.
            NoticeCause::Failed => self.warnings.is_empty(),
            cause => !self.sender.is_agent() || !cause.is_cured_in_the_request(),
        };
        let notice = self.outcome.notice.as_ref().filter(is_worth_telling).map(|notice| &notice.detail);
        notice.into_iter().chain(&self.warnings).cloned().collect()
    }

    pub fn unchanged(&mut self, notice: Notice) {
        self.outcome.mode = Mode::Unchanged;
        self.outcome.notice = Some(notice);
    }

    pub fn sending_compiled(&mut self, compiled: Arc<Compiled>, notice: Option<Notice>) {
        let account = &compiled.account;
        let is_agent = self.sender.is_agent();
        self.outcome.mode = Mode::Compiled;
        self.outcome.is_side_call = self.sender.makes_side_call(&account.request.lowered);
        if let Some(tokens) = compiled.dropped_reasoning() {
            // Reasoning whose size cannot be told is a loss all the same.
            self.outcome.dropped_reasoning = tokens.max(1);
        }
        if self.outcome.caller.project.is_empty() {
            self.outcome.caller.project = self.sender.project(&account.request.lowered).unwrap_or_default();
        }
        if !self.outcome.is_side_call {
            self.outcome.notice = notice;
            let warnings = if is_agent { account.warnings_cured_by_settings() } else { account.warnings() };
            for warning in warnings {
                self.warn(warning);
            }
        }
        self.compiled.push(compiled);
    }

    /// `readable` is as much of the request as could be read.
    pub fn sending_fallback(&mut self, error: &Error, readable: Option<&Lowered>) {
        self.outcome.mode = Mode::Fallback;
        self.outcome.is_side_call = readable.is_some_and(|request| self.sender.makes_side_call(request));
        if !self.outcome.is_side_call {
            self.outcome.notice = Some(notices::failed(error));
            self.warn(format!("compiling failed, so the safest request is sent: {error}"));
        }
    }

    /// Notes why a round missed the cache. A side call has nothing to find there.
    pub fn missed(&mut self, cause: MissCause) {
        if !self.outcome.is_side_call {
            self.outcome.miss.get_or_insert(cause);
        }
    }

    /// Adds a round. `compiled` is its request, if that was compiled.
    pub fn add(&mut self, round: &Round, compiled: Option<&Compiled>) {
        if let Some(billing) = &mut self.billing {
            billing.add(&mut self.outcome, &Reply::whole(&round.reply), compiled);
        }
    }

    /// Adds a round that was cut short, whose `reply` had come as far as these `messages`.
    pub fn add_part(&mut self, reply: &str, messages: &[String], compiled: Option<&Compiled>) {
        if let Some(billing) = &mut self.billing {
            billing.add(&mut self.outcome, &Reply::part(reply, messages, compiled), compiled);
        }
    }
}
