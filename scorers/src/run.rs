//! Runs the scorers of one turn: the default one on every image, and then the images' own, within a budget.

use std::sync::Arc;

use serde_json::Value;
use tersec_ir::{Digest, Error, FragmentId, ImageToScore, Result, Turn};

use crate::budget::{Budget, Metered};
use crate::facts;
use crate::helpers::Helpers;
use crate::script::{DEFAULT_SOURCE, compile, refused};

/// What a scorer is rehearsed with. Any message would do.
const REHEARSAL: &str = "What does this show?";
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
/// Once `budget` bytes have gone to the slow helpers, a scorer that needs more of them has no score.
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
    let mut facts = facts::of(turn, defaults);
    let budget = Budget::shared(budget);
    // The budget goes to the likeliest images.
    scorers.sort_by(|&(a, _), &(b, _)| defaults[b].total_cmp(&defaults[a]));
    let mut outcomes = Vec::new();
    for (index, source) in scorers {
        let metered = Arc::new(Metered::new(helpers, &budget, source, turn.earlier[index].description));
        let outcome = match one(source, &turn.message, facts[index].take(), metered.clone()) {
            _ if metered.has_overrun() => Outcome::OverBudget,
            Ok(value) => Outcome::Scored(bounded(value)),
            Err(error) => Outcome::Failed(error),
        };
        outcomes.push((index, outcome));
    }
    outcomes
}

/// Runs an image's scorer once, so that it is compiled and the models remember its fixed texts.
pub(crate) fn rehearse(source: &str, description: &str, helpers: &Arc<Helpers>) {
    own(&alone(REHEARSAL, description), vec![(0, source)], &[0.0], 0, helpers);
}

/// A turn whose only earlier image has `description`.
pub(crate) fn alone<'a>(message: &str, description: &'a str) -> Turn<'a> {
    let image = ImageToScore {
        id: FragmentId::new(0),
        digest: Digest::default(),
        description,
        described: true,
        scorer: None,
        age: 1,
        previous_score: None,
    };
    Turn { message: message.into(), earlier: vec![image], ..Turn::default() }
}

/// Runs `source` on the facts of one image.
pub(crate) fn one(
    source: &str,
    message: &str,
    image: Value,
    helpers: Arc<dyn tersec_sandbox::Helpers>,
) -> Result<f64> {
    compile(source)?.run(message, vec![image], helpers).remove(0).map_err(refused)
}

/// Two places, so that the last bits of a model's arithmetic do not reach the plan.
fn bounded(score: f64) -> f32 {
    (score.clamp(0.0, 100.0) as f32 * 100.0).round() / 100.0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of five images get a score of their own from `expression`, within a budget of one call.
    fn scored(expression: &str) -> usize {
        let descriptions = ["Map of Oslo", "Map of Lima", "Map of Pune", "Map of Kiel", "Map of Cork"];
        let earlier = descriptions.iter().flat_map(|text| alone("", text).earlier).collect();
        let turn = Turn { message: "Where is the port?".into(), earlier, ..Turn::default() };
        let source = format!("def score(message, image):\n    return {expression}");
        let scorers = (0..5).map(|index| (index, &*source)).collect();
        let outcomes = own(&turn, scorers, &[0.0; 5], 1, &Arc::new(Helpers::new(None, None)));
        outcomes.iter().filter(|(_, outcome)| matches!(outcome, Outcome::Scored(_))).count()
    }

    #[test]
    fn only_new_work_on_the_message_counts_against_the_budget() {
        assert_eq!(scored("nli_scores(message, image['description'])['neutral']"), 1);
        assert_eq!(scored("nli_scores(message, 'It asks for a place.')['neutral']"), 5);
        assert_eq!(scored("len(text_entities(message) + text_entities(image['description']))"), 5);
        assert_eq!(scored("'Oslo' in image['description'] and len(text_entities(message + '!'))"), 5);
    }
}
