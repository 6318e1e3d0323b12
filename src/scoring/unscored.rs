//! Scoring in a build without scorers: images go by their age, and stored scorers are kept unread.

use serde::{Deserialize, Serialize};
use tersec_ir::{Digest, Error, ErrorKind, History, ImageScorer, Result, Score, Turn};
use tersec_planner::Target;

use crate::config::ScorersConfig;
use crate::read::prepared::Prepared;

#[derive(Clone, Default)]
pub(crate) struct Scorers;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ScoringState(serde_json::Map<String, serde_json::Value>);

pub(crate) fn configured(config: &ScorersConfig) -> Result<Scorers> {
    let lacking = || {
        Error::new(
            ErrorKind::Settings,
            "a sidecar or a scorer needs the `scorers` feature of the tersec crate",
        )
    };
    let is_plain = config.sidecar.is_none() && config.scorer.is_none() && config.scorer_file.is_none();
    is_plain.then_some(Scorers).ok_or_else(lacking)
}

impl Scorers {
    pub fn custom(&self) -> Option<&str> {
        None
    }
}

impl ScoringState {
    pub fn source(&self, _: Digest, _: &str) -> Option<&str> {
        None
    }
}

impl ImageScorer for ScoringState {
    fn score(&mut self, _: &Turn) -> Vec<Score> {
        Vec::new()
    }
}

pub(crate) fn with_scorer<T>(
    state: &mut ScoringState,
    _: &Prepared,
    _: &Scorers,
    _: Target,
    work: impl FnOnce(&mut dyn ImageScorer) -> T,
) -> T {
    work(state)
}

pub(crate) fn record_recalls(_: &mut ScoringState, _: &History, _: &Prepared) {}
