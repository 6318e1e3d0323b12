//! Where the scorers meet a request. In a build without them, `unscored.rs` stands in for this file.

use tersec_backends::ImageSource;
use tersec_ir::{Digest, Error, History, ImageScorer, Kind, RecallId, Result, Role};
use tersec_planner::Target;
pub(crate) use tersec_scorers::{Scorers, ScoringState};
use tersec_scorers::{Sidecar, TurnScorer};
use tersec_sidecar::{Check, Record};

use crate::config::{ScorersConfig, SidecarApi, read_file};
use crate::read::prepared::Prepared;

impl ScorersConfig {
    /// The scorers that these settings describe.
    pub fn scorers(&self) -> Result<Scorers> {
        let model = self.sidecar_model.as_deref().unwrap_or_default();
        let sidecar = self.sidecar.iter().map(|url| match self.sidecar_api.unwrap_or_default() {
            SidecarApi::OpenAi => Sidecar::openai(url, model),
            SidecarApi::Anthropic => Sidecar::anthropic(url, model),
        });
        let scorers = self.models.iter().fold(Scorers::new(), Scorers::models);
        let scorers = sidecar.fold(scorers, Scorers::sidecar).judge_each_turn(self.judge == Some(true));
        let scorers = self
            .inference_budget
            .map(|bytes| bytes as usize)
            .into_iter()
            .fold(scorers, Scorers::inference_budget);
        let (source, name) = match (&self.scorer, &self.scorer_file) {
            (Some(source), _) => (source.clone(), "scorer".into()),
            (None, Some(path)) => (read_file(path)?, path.display().to_string()),
            (None, None) => return Ok(scorers),
        };
        scorers.scorer(&source).map_err(|error| Error::new(error.kind(), &error).within(name))
    }
}

pub(crate) fn configured(config: &ScorersConfig) -> Result<Scorers> {
    config.scorers()
}

/// Hands `work` the scorer of this request's images.
pub(crate) fn with_scorer<T>(
    state: &mut ScoringState,
    request: &Prepared,
    scorers: &Scorers,
    target: Target,
    work: impl FnOnce(&mut dyn ImageScorer) -> T,
) -> T {
    let pixels = &|image| match request.lowered.image(image)? {
        ImageSource::Inline { media_type, data } => Some((media_type, data)),
        _ => None,
    };
    work(&mut TurnScorer { scorers, state, target, fragments: &request.lowered.fragments, pixels })
}

/// Records the recalls in the reply that this request brings.
pub(crate) fn record_recalls(state: &mut ScoringState, history: &History, request: &Prepared) {
    let reply = history.ids().rev().take_while(|&id| history.turn_of(id) == history.turns());
    let is_recall = |tool: &String| request.recall.matches(tool);
    let calls = reply
        .map(|id| &history[id])
        .filter(|call| call.kind == Kind::Call && call.tool.as_ref().is_some_and(is_recall));
    let fragments = &request.fragments[..request.stable];
    for text in calls.flat_map(|call| RecallId::written_in(&call.text)) {
        let Some(id) = RecallId::find(text, |id| fragments.get(id.index())) else { continue };
        // The conversation's own fingerprint lets a tally count it once.
        let first = fragments.iter().find(|said| said.role == Role::User);
        let tool = Vec::from_iter(history.tool_of(id.fragment).map(str::to_owned));
        state.record(Record::new(
            "recall",
            tool,
            first.map_or(Digest::default(), |first| first.digest),
            Check::NeverAsked,
        ));
    }
}
