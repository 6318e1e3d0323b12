//! Checked choices of a tool bundle and of a model, and the records that decisions leave.

use std::time::Duration;

use tersec_ir::{Digest, Error, ErrorKind, Kind, Result, Role, excerpt};
use tersec_passes::RecallId;
use tersec_sidecar::{Ballot, Candidate, Check, MOST_CANDIDATES, Record};

use crate::intake::Intake;
use crate::{Compiler, Conversation, Past, Request};

const CHOICE_HOLDS: Duration = Duration::from_secs(60);

/// The outcome of a checked choice.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice {
    /// The bundle or model to use. `None` means that the ordinary behaviour stands.
    pub chosen: Option<String>,
    /// What happened. Set its `succeeded` once that is known, and keep it.
    pub record: Record,
}

impl Compiler {
    /// Lets the sidecar pick the bundle for `request`, to be passed to [`Request::bundle`].
    pub fn choose_bundle<'a>(&self, request: impl Into<Request<'a>>) -> Result<Choice> {
        let intake = self.conversation().read(&request.into())?;
        let describe = |(name, tools): &(String, Vec<String>)| Candidate {
            id: name.clone(),
            description: format!("The tools {tools:?}"),
        };
        Ok(self.choose("tools", &intake, self.options.bundles.iter().map(describe).collect(), true))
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
        let request = request.into();
        let intake = self.conversation().read(&request)?;
        let is_new = intake.fragments.iter().all(|fragment| fragment.role != Role::Assistant)
            && !intake.lowered.frame.server_held;
        let is_open = is_new && self.options.model.is_none();
        let candidate = |&(name, purpose): &(&str, &str)| {
            let compiled =
                self.to_builder().model(name).past(Past::Replay).build().ok()?.compile(request).ok()?;
            let bill = compiled.report().sent;
            let description = format!(
                "{purpose} This request costs ${:.4} for {} input tokens.",
                bill.dollars, bill.tokens
            );
            (bill.tokens <= compiled.intake.model.profile.limits.input.0)
                .then(|| Candidate { id: name.into(), description })
        };
        Ok(self.choose(
            "model",
            &intake,
            models.iter().filter(|_| is_open).filter_map(candidate).collect(),
            is_open,
        ))
    }

    fn choose(
        &self,
        purpose: &'static str,
        intake: &Intake,
        candidates: Vec<Candidate>,
        is_open: bool,
    ) -> Choice {
        let recent = intake.fragments.iter().filter(|said| said.kind == Kind::Message).rev().take(3);
        let mut task: Vec<_> =
            recent.map(|said| format!("{}: {}", said.role.name(), excerpt(&said.text, 1500))).collect();
        task.reverse();
        let client = self.options.scorers.sidecar.as_ref().filter(|_| is_open);
        let record = Ballot::put(client, purpose, &task.join("\n"), candidates.clone(), false, CHOICE_HOLDS)
            .check(&candidates);
        Choice { chosen: record.chosen.first().cloned(), record }
    }
}

impl Conversation {
    /// The records of image decisions and recalls since this was last called.
    pub fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.scoring.records)
    }

    /// The scorer runs that the novelty gate has made unnecessary.
    pub fn evaluations_avoided(&self) -> u64 {
        self.scoring.gate.avoided
    }

    /// Waits for the scorers that the sidecar is writing, so that [`Self::save`] holds them. Says if there were any.
    pub fn wait_for_sidecar(&mut self) -> bool {
        self.scoring.wait(&self.compiler.options.scorers)
    }

    /// Records the recalls in the reply that this request brings.
    pub(crate) fn record_recalls(&mut self, intake: &Intake) {
        let history = self.planner.history();
        let reply = history.ids().rev().take_while(|&id| history.turn_of(id) == history.turns());
        let calls = reply.map(|id| &history[id]).filter(|call| {
            call.kind == Kind::Call && call.tool.as_ref().is_some_and(|tool| self.is_recall(tool))
        });
        let ids = calls.flat_map(|call| tersec_passes::strings_in(&call.text));
        let recalled =
            ids.filter_map(|id| RecallId::find(&id, |id| intake.fragments[..intake.stable].get(id.index())));
        // The conversation's own fingerprint lets a tally count it once.
        let conversation = intake
            .fragments
            .iter()
            .find(|said| said.role == Role::User)
            .map_or(Digest::default(), |first| first.digest);
        let tools: Vec<_> =
            recalled.map(|id| Vec::from_iter(history.tool_of(id.fragment).map(str::to_owned))).collect();
        tools.into_iter().for_each(|tool| {
            self.scoring.record(Record::new("recall", tool, conversation, Check::NeverAsked))
        });
    }
}
