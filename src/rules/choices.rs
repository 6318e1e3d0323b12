//! Checked choices of a tool bundle and of a model.

use std::time::Duration;

use tersec_ir::{Dollars, Error, ErrorKind, Kind, Result, Role, excerpt};
use tersec_planner::Past;
use tersec_sidecar::{Candidate, MOST_CANDIDATES, Pick, Record, UncheckedChoice};

use crate::compile::compiler::Compiler;
use crate::read::request::Request;

const CHOICE_HOLDS: Duration = Duration::from_secs(60);

/// The outcome of a checked choice.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice {
    /// The bundle or model to use. `None` means that the ordinary behaviour stands.
    pub chosen: Option<String>,
    /// What happened. Set its `succeeded` once that is known, and keep it.
    pub record: Record,
    unchecked: UncheckedChoice,
    question: Question,
}

#[derive(Clone, Debug)]
enum Question {
    Bundle,
    /// Each model's name, and what it is good for.
    Model(Vec<(String, String)>),
}

impl Compiler {
    /// Lets the sidecar pick the bundle for `request`, to be passed to [`Request::bundle`].
    pub fn choose_bundle<'a>(&self, request: impl Into<Request<'a>>) -> Result<Choice> {
        self.choose("tools", Question::Bundle, request.into())
    }

    /// Lets the sidecar pick among `models`, each a name and what it is good for, for a new conversation.
    ///
    /// It is shown each model's compiled cost, and not those that the request does not fit. It is
    /// not asked if this compiler pins a model, or if the conversation is under way.
    pub fn route<'a>(&self, request: impl Into<Request<'a>>, models: &[(&str, &str)]) -> Result<Choice> {
        if models.len() > MOST_CANDIDATES {
            return Err(Error::new(
                ErrorKind::Settings,
                format!("a choice takes at most {MOST_CANDIDATES} models"),
            ));
        }
        let models = models.iter().map(|&(name, purpose)| (name.into(), purpose.into()));
        self.choose("model", Question::Model(models.collect()), request.into())
    }

    /// Checks an earlier choice against the request that is now to be sent, without asking again.
    ///
    /// Nothing is chosen if the candidates or their costs have changed since, or the answer is too old.
    pub fn confirm<'a>(&self, choice: Choice, request: impl Into<Request<'a>>) -> Result<Choice> {
        let record = choice.unchecked.check(&self.candidates(&choice.question, request.into())?);
        Ok(Choice { chosen: record.chosen.first().cloned(), record, ..choice })
    }

    fn choose(&self, purpose: &'static str, question: Question, request: Request) -> Result<Choice> {
        let task = self.task(request)?;
        let candidates = self.candidates(&question, request)?;
        let client = self.options.scorers.client();
        let unchecked =
            UncheckedChoice::ask(client, purpose, &task, candidates.clone(), Pick::One, CHOICE_HOLDS);
        let record = unchecked.check(&candidates);
        Ok(Choice { chosen: record.chosen.first().cloned(), record, unchecked, question })
    }

    /// What the sidecar is told of a request: the start of each of its last three messages.
    fn task(&self, request: Request) -> Result<String> {
        let fragments = self.read(request)?.fragments;
        let latest = fragments.iter().filter(|fragment| fragment.kind == Kind::Message).rev().take(3);
        let mut lines: Vec<_> = latest
            .map(|message| format!("{}: {}", message.role.name(), excerpt(&message.text, 1500)))
            .collect();
        lines.reverse();
        Ok(lines.join("\n"))
    }

    fn candidates(&self, question: &Question, request: Request) -> Result<Vec<Candidate>> {
        match question {
            Question::Bundle => Ok(self.bundle_candidates()),
            Question::Model(models) => self.model_candidates(models, request),
        }
    }

    fn bundle_candidates(&self) -> Vec<Candidate> {
        let bundles = self.options.config.bundles.iter();
        bundles
            .map(|(name, tools)| Candidate { id: name.clone(), description: format!("The tools {tools:?}") })
            .collect()
    }

    fn model_candidates(&self, models: &[(String, String)], request: Request) -> Result<Vec<Candidate>> {
        let prepared = self.read(request)?;
        // Changing the model of a conversation that is under way would forfeit its cache.
        let is_under_way = prepared.lowered.frame.server_held
            || prepared.fragments.iter().any(|fragment| fragment.role == Role::Assistant);
        if is_under_way || self.options.config.model.is_some() {
            return Ok(Vec::new());
        }
        Ok(models.iter().filter_map(|(name, purpose)| self.model_candidate(name, purpose, request)).collect())
    }

    /// `None` if the request cannot be compiled for the model, or does not fit it.
    fn model_candidate(&self, name: &str, purpose: &str, request: Request) -> Option<Candidate> {
        let compiler = self.to_builder().model(name).past(Past::Replay).build().ok()?;
        let compiled = compiler.compile(request).ok()?;
        let bill = compiled.report().sent;
        if bill.tokens > compiled.account.request.model.profile.limits.input.0 {
            return None;
        }
        let description = format!(
            "{purpose} This request costs {} for {} input tokens.",
            Dollars(bill.dollars),
            bill.tokens
        );
        Some(Candidate { id: name.into(), description })
    }
}
