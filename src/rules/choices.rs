//! Checked choices of a tool bundle and of a model.

use std::time::Duration;

use tersec_ir::{Error, ErrorKind, Kind, Result, Role, excerpt};
use tersec_planner::Past;
use tersec_sidecar::{Ballot, Candidate, MOST_CANDIDATES, Record};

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
    ballot: Ballot,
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
        let record = choice.ballot.check(&self.candidates(&choice.question, request.into())?);
        Ok(Choice { chosen: record.chosen.first().cloned(), record, ..choice })
    }

    fn choose(&self, purpose: &'static str, question: Question, request: Request) -> Result<Choice> {
        let (fragments, candidates) = (self.read(request)?.fragments, self.candidates(&question, request)?);
        let recent = fragments.iter().filter(|said| said.kind == Kind::Message).rev().take(3);
        let mut task: Vec<_> =
            recent.map(|said| format!("{}: {}", said.role.name(), excerpt(&said.text, 1500))).collect();
        task.reverse();
        let client = self.options.scorers.client();
        let ballot = Ballot::put(client, purpose, &task.join("\n"), candidates.clone(), false, CHOICE_HOLDS);
        let record = ballot.check(&candidates);
        Ok(Choice { chosen: record.chosen.first().cloned(), record, ballot, question })
    }

    fn candidates(&self, question: &Question, request: Request) -> Result<Vec<Candidate>> {
        let Question::Model(models) = question else {
            let describe = |(name, tools): (&String, _)| Candidate {
                id: name.clone(),
                description: format!("The tools {tools:?}"),
            };
            return Ok(self.options.config.bundles.iter().map(describe).collect());
        };
        let prepared = self.read(request)?;
        let is_new = prepared.fragments.iter().all(|fragment| fragment.role != Role::Assistant)
            && !prepared.lowered.frame.server_held;
        let is_open = is_new && self.options.config.model.is_none();
        let candidate = |(name, purpose): &(String, String)| {
            let compiled =
                self.to_builder().model(name).past(Past::Replay).build().ok()?.compile(request).ok()?;
            let bill = compiled.report().sent;
            let description = format!(
                "{purpose} This request costs ${:.4} for {} input tokens.",
                bill.dollars, bill.tokens
            );
            (bill.tokens <= compiled.account.request.model.profile.limits.input.0)
                .then(|| Candidate { id: name.into(), description })
        };
        Ok(models.iter().filter(|_| is_open).filter_map(candidate).collect())
    }
}
