//! Image decisions on conversations whose turns are labelled with the images that they need.

use tersec_eval::ImageOutcome;
use tersec_ir::{ImageScorer, Result};
use tersec_planner::Target;
use tersec_scorers::{Scorers, ScoringState, TurnScorer, keywords};

/// The conversations of a relevance file.
pub struct Relevance(tersec_eval::Relevance);

impl Relevance {
    /// Reads JSON Lines, each `{"turns": [{"images": [{"id", "description"}], "user", "needs", "assistant"}]}`.
    pub fn read(text: &str) -> Result<Self> {
        tersec_eval::Relevance::read(text).map(Self)
    }

    /// The outcome of the scorers, with an image included from 65. A sidecar's scorers are waited for.
    pub fn scored(&self, scorers: &Scorers) -> ImageOutcome {
        let state = &mut ScoringState::default();
        let name = match (scorers.custom(), scorers.client()) {
            (Some(_), _) => "your scorer",
            (None, Some(_)) => "sidecar scorers",
            (None, None) => "default scorer",
        };
        self.0.scored(name, |turn, is_first| {
            if is_first {
                *state = ScoringState::default();
            }
            state.wait(scorers);
            TurnScorer { scorers, state, target: Target::COST, fragments: &[], pixels: &|_| None }.score(turn)
        })
    }

    /// The outcomes of sending every image, the last one, and those with a keyword in the last three messages.
    pub fn baselines(&self) -> Vec<ImageOutcome> {
        self.0.baselines(|text| keywords(text).to_vec())
    }
}
