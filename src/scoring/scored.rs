//! Scoring in a build with the `scorers` feature.

use tersec_backends::ImageSource;
use tersec_ir::{Error, ImageScorer, Result};
use tersec_planner::Target;
use tersec_scorers::TurnScorer;
pub(crate) use tersec_scorers::{Scorers, ScoringState};

use crate::config::{ScorersConfig, read_file};
use crate::read::prepared::Prepared;

impl ScorersConfig {
    /// The scorers that these settings describe.
    pub fn scorers(&self) -> Result<Scorers> {
        let mut scorers = Scorers::new().judge_each_turn(self.judge == Some(true));
        if let Some(folder) = &self.models {
            scorers = scorers.models(folder);
        }
        if let Some(sidecar) = super::sidecar(self) {
            scorers = scorers.sidecar(sidecar);
        }
        if let Some(bytes) = self.inference_budget {
            scorers = scorers.inference_budget(bytes as usize);
        }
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
