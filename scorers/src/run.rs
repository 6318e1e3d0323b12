//! Runs the scorers of one turn: the default one on every image, and then the images' own, within a budget.
//!
//! The budget counts the text that the slow models are given, not time, so every worker gets the same scores.

use std::sync::Arc;

use serde_json::Value;
use tersec_ir::{Error, Result, Turn};

use crate::facts;
use crate::helpers::Helpers;
use crate::script::{DEFAULT_SOURCE, compile, refused};

const SLOW_HELPERS: [&str; 2] = ["nli_scores", "text_entities"];
/// About 12 ms of inference.
pub(crate) const INFERENCE_BUDGET: usize = 128;

/// An image that cannot be scored is taken to be needed.
const NEEDED: f32 = 100.0;

/// What became of an image's own scorer.
pub(crate) enum Outcome {
    Scored(f32),
    Failed(Error),
    OverBudget,
}

/// The default score of each earlier image, and the first failure, if there was one.
pub(crate) fn defaults(turn: &Turn, helpers: &Arc<Helpers>) -> (Vec<f32>, Option<Error>) {
    let scores = match compile(DEFAULT_SOURCE) {
        Ok(scorer) => scorer.run(&turn.message, facts::of(turn, &[]), helpers.clone()),
        Err(error) => return (vec![NEEDED; turn.earlier.len()], Some(error)),
    };
    let values = scores.iter().map(|score| score.as_ref().map_or(NEEDED, |&value| bounded(value))).collect();
    let failure = scores.into_iter().find_map(|score| score.err());
    (values, failure.map(refused))
}

/// What each of `scorers`, an index among the earlier images and a source, makes of its image.
///
/// Once `budget` bytes have gone to the slow helpers, no further scorer that names one is run.
pub(crate) fn own(
    turn: &Turn,
    mut scorers: Vec<(usize, &str)>,
    defaults: &[f32],
    budget: usize,
    helpers: &Arc<Helpers>,
) -> Vec<(usize, Outcome)> {
    if scorers.is_empty() {
        return Vec::new();
    }
    let facts = facts::of(turn, defaults);
    // The budget goes to the likeliest images.
    scorers.sort_by(|&(a, _), &(b, _)| defaults[b].total_cmp(&defaults[a]));
    let mut outcomes = Vec::new();
    for (index, source) in scorers {
        let is_slow = SLOW_HELPERS.iter().any(|name| source.contains(name));
        let outcome = if is_slow && helpers.slow_bytes() >= budget {
            Outcome::OverBudget
        } else {
            match one(source, &turn.message, facts[index].clone(), helpers) {
                Ok(value) => Outcome::Scored(bounded(value)),
                Err(error) => Outcome::Failed(error),
            }
        };
        outcomes.push((index, outcome));
    }
    outcomes
}

/// Runs `source` on the facts of one image.
pub(crate) fn one(source: &str, message: &str, image: Value, helpers: &Arc<Helpers>) -> Result<f64> {
    compile(source)?.run(message, vec![image], helpers.clone()).remove(0).map_err(refused)
}

/// Two places, so that the last bits of a model's arithmetic do not reach the plan.
fn bounded(score: f64) -> f32 {
    (score.clamp(0.0, 100.0) as f32 * 100.0).round() / 100.0
}
