//! Runs the scorers of one turn: the default one on every image, and then the images' own, within a budget.
//!
//! The budget counts the text that the slow models are given, not time, so every worker gets the same scores.

use std::sync::Arc;

use tersec_ir::{Error, Result, Turn};

use crate::facts;
use crate::helpers::Helpers;
use crate::script::{DEFAULT_SOURCE, compile, refused};

const SLOW_HELPERS: [&str; 2] = ["nli_scores", "text_entities"];
/// About 12 ms of inference.
pub(crate) const INFERENCE_BUDGET: usize = 128;

/// The default score of each earlier image, and why one is missing. That image is taken to be needed.
pub(crate) fn defaults(turn: &Turn, helpers: &Arc<Helpers>) -> (Vec<f32>, Option<Error>) {
    let scores = match compile(DEFAULT_SOURCE) {
        Ok(scorer) => scorer.run(&turn.message, facts::of(turn, &[]), helpers.clone()),
        Err(error) => return (vec![100.0; turn.earlier.len()], Some(error)),
    };
    let values = scores.iter().map(|score| score.as_ref().map_or(100.0, |&value| bounded(value))).collect();
    (values, scores.into_iter().find_map(|score| score.err()).map(refused))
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
) -> Vec<(usize, Option<Result<f32>>)> {
    let facts = if scorers.is_empty() { Vec::new() } else { facts::of(turn, defaults) };
    let run = |index: usize, source: &str| {
        let scored = compile(source).and_then(|scorer| {
            scorer.run(&turn.message, vec![facts[index].clone()], helpers.clone()).remove(0).map_err(refused)
        });
        scored.map(bounded)
    };
    // The budget goes to the likeliest images.
    scorers.sort_by(|a, b| defaults[b.0].total_cmp(&defaults[a.0]));
    let is_affordable = |source: &str| {
        helpers.slow_bytes() < budget || !SLOW_HELPERS.iter().any(|name| source.contains(name))
    };
    scorers
        .into_iter()
        .map(|(index, source)| (index, is_affordable(source).then(|| run(index, source))))
        .collect()
}

/// Two places, so that the last bits of a model's arithmetic do not reach the plan.
fn bounded(score: f64) -> f32 {
    (score.clamp(0.0, 100.0) as f32 * 100.0).round() / 100.0
}
