//! Checked choices of a tool bundle and of a model.

use std::sync::Arc;
use std::time::Duration;

use tersec_ir::{Dollars, Error, ErrorKind, Result, Role, excerpt};
use tersec_planner::Past;
use tersec_sidecar::{Candidate, Client, MOST_CANDIDATES, Pick, Question, Record, UncheckedChoice};

use super::{counts, steps};
use crate::compile::bundle;
use crate::compile::compiler::Compiler;
use crate::config::options::Options;
use crate::read::prepared::Prepared;
use crate::read::request::Request;

const CHOICE_HOLDS: Duration = Duration::from_secs(60);
/// The characters in which the sidecar is told a bundle's tools.
const LONGEST_LIST: usize = 1000;

/// The outcome of a checked choice.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice {
    /// The bundle or model to use. `None` means that the ordinary behaviour stands.
    pub chosen: Option<String>,
    /// What happened. Keep it, and [`Record::task`] once you know how the task went.
    pub record: Record,
    pub(crate) unchecked: UncheckedChoice,
    among: Among,
}

/// What is chosen.
#[derive(Clone, Debug)]
pub(crate) enum Among {
    /// The compiler's bundles, of which one may be in force.
    Bundles { standing: Option<String> },
    /// Each model's name, and what it is good for.
    Models(Vec<(String, String)>),
}

impl Compiler {
    /// Lets the sidecar pick the bundle for `request`, to be passed to [`Request::bundle`].
    pub fn choose_bundle<'a>(&self, request: impl Into<Request<'a>>) -> Result<Choice> {
        self.read_and_choose(Among::Bundles { standing: None }, request.into())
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
        self.read_and_choose(Among::Models(models.collect()), request.into())
    }

    /// Checks an earlier choice against the request that is now to be sent, without asking again.
    ///
    /// Nothing is chosen if the candidates or their costs have changed since, or the answer is too old.
    pub fn confirm<'a>(&self, choice: Choice, request: impl Into<Request<'a>>) -> Result<Choice> {
        let request = request.into();
        let candidates = self.candidates(&choice.among, request, &self.read(request)?);
        let mut record = choice.unchecked.check(&candidates);
        record.conversation = choice.record.conversation;
        Ok(Choice { chosen: record.chosen.first().cloned(), record, ..choice })
    }

    /// Puts a question to `client`. `prepared` is `request` as it has been read.
    pub(crate) fn choose(
        &self,
        client: Option<&Client>,
        among: Among,
        request: Request,
        prepared: &Prepared,
    ) -> Choice {
        let candidates = self.candidates(&among, request, prepared);
        let (purpose, fallback, standing) = match &among {
            Among::Bundles { standing } => ("tools", "all tools".into(), standing.clone()),
            Among::Models(_) => ("model", prepared.model.name.clone(), Some(prepared.model.name.clone())),
        };
        let task = steps::describe(&prepared.fragments);
        let question =
            Question { purpose, task, candidates: candidates.clone(), pick: Pick::One, fallback, standing };
        let unchecked = UncheckedChoice::ask(client, question, CHOICE_HOLDS);
        let mut record = unchecked.check(&candidates);
        record.conversation = Some(counts::opening(prepared).to_string());
        Choice { chosen: record.chosen.first().cloned(), record, unchecked, among }
    }

    fn read_and_choose(&self, among: Among, request: Request) -> Result<Choice> {
        Ok(self.choose(self.options.scorers.client(), among, request, &self.read(request)?))
    }

    fn candidates(&self, among: &Among, request: Request, prepared: &Prepared) -> Vec<Candidate> {
        match among {
            Among::Bundles { .. } => self.bundle_candidates(prepared),
            Among::Models(_) if is_under_way(prepared) || self.options.config.model.is_some() => Vec::new(),
            Among::Models(models) => models
                .iter()
                .filter_map(|(name, purpose)| self.model_candidate(name, purpose, request))
                .collect(),
        }
    }

    /// Each bundle with those of its tools that the request declares.
    fn bundle_candidates(&self, prepared: &Prepared) -> Vec<Candidate> {
        let bundles = &self.options.config.bundles;
        let candidate = |(name, patterns): (&String, &Vec<String>)| {
            let tools: Vec<_> = bundle::tools(patterns, prepared).collect();
            Candidate {
                id: name.clone(),
                description: excerpt(&format!("The tools {tools:?}"), LONGEST_LIST),
            }
        };
        bundles.iter().map(candidate).collect()
    }

    /// `None` if the request cannot be compiled for the model, or does not fit it.
    fn model_candidate(&self, name: &str, purpose: &str, request: Request) -> Option<Candidate> {
        let mut options = Options { defers_sidecar_bill: true, ..Options::clone(&self.options) };
        options.config.model = Some(name.into());
        options.config.past = Some(Past::Replay);
        let compiled = Self { options: Arc::new(options) }.compile(request).ok()?;
        let bill = compiled.report().sent;
        if bill.tokens > compiled.account.request.model.profile.limits.input.0 {
            return None;
        }
        let description = format!(
            "{purpose} This request costs {} for {} input tokens.",
            Dollars(bill.dollars).precise(),
            bill.tokens
        );
        Some(Candidate { id: name.into(), description })
    }
}

/// Changing the model of a conversation that is under way would forfeit its cache.
fn is_under_way(request: &Prepared) -> bool {
    request.lowered.frame.server_held
        || request.fragments.iter().any(|fragment| fragment.role == Role::Assistant)
}
