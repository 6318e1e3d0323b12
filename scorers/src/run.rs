//! Runs the scorers of one turn: the default one on every image, and then the images' own, within a budget.
//!
//! The budget counts the text that the slow models are given, not time, so every worker gets the same scores.

use std::sync::Arc;

use tersec_ir::{Error, ErrorKind, Result, Turn};

use crate::facts;
use crate::helpers::Helpers;
use crate::script::{DEFAULT_SOURCE, compile, refused};

const SLOW_HELPERS: [&str; 2] = ["nli_scores", "text_entities"];
/// No further slow scorer starts once this many bytes have gone to those helpers.
const SLOW_BYTES: usize = 256;
/// It decides which scorers fit in the budget, so it does not follow the number of cores.
const SIDE_BY_SIDE: usize = 2;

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
pub(crate) fn own(
    turn: &Turn,
    mut scorers: Vec<(usize, &str)>,
    defaults: &[f32],
    helpers: &Arc<Helpers>,
) -> Vec<(usize, Option<Result<f32>>)> {
    let facts = if scorers.is_empty() { Vec::new() } else { facts::of(turn, defaults) };
    let run = |&(index, source): &(usize, &str)| {
        let scored = compile(source).and_then(|scorer| {
            scorer.run(&turn.message, vec![facts[index].clone()], helpers.clone()).remove(0).map_err(refused)
        });
        (index, Some(scored.map(bounded)))
    };
    // The budget goes to the likeliest images.
    scorers.sort_by(|a, b| defaults[b.0].total_cmp(&defaults[a.0]));
    let (slow, quick): (Vec<_>, Vec<_>) =
        scorers.into_iter().partition(|(_, source)| SLOW_HELPERS.iter().any(|name| source.contains(name)));
    let mut scores: Vec<_> = quick.iter().map(run).collect();
    for wave in slow.chunks(SIDE_BY_SIDE) {
        if helpers.slow_bytes() >= SLOW_BYTES {
            scores.extend(wave.iter().map(|&(index, _)| (index, None)));
            continue;
        }
        std::thread::scope(|scope| {
            let running: Vec<_> = wave.iter().map(|scorer| (scorer.0, scope.spawn(|| run(scorer)))).collect();
            let lost = |index| (index, Some(Err(Error::new(ErrorKind::Helper, "its thread failed"))));
            scores.extend(running.into_iter().map(|(index, thread)| thread.join().unwrap_or(lost(index))));
        });
    }
    scores
}

/// Two places, so that the last bits of a model's arithmetic do not reach the plan.
fn bounded(score: f64) -> f32 {
    (score.clamp(0.0, 100.0) as f32 * 100.0).round() / 100.0
}
