//! Names a budget that a refused request does fit.
//!
//! Its smallest size need not be one: replayed under that budget, the earlier requests come out
//! otherwise, and reasoning may bind them so. Each candidate is therefore tried.

use tersec_ir::{Error, ErrorKind, ImageScorer, Tokens};

use crate::input::{Environment, PlanInput, Settings};
use crate::journal::Journal;
use crate::planner::{Planner, Refusal};

/// The error for a request that has `size` tokens at its smallest.
pub(crate) fn refusal(
    journal: &Journal,
    size: Tokens,
    env: &Environment,
    input: &PlanInput,
    scorer: &mut dyn ImageScorer,
) -> Error {
    let mut size_under = |budget: u32| {
        let settings = &Settings { budget: Some(Tokens(budget)), ..env.settings.clone() };
        match Planner::resume(journal.clone()).try_plan(&Environment { settings, ..*env }, input, scorer) {
            Err(Refusal::OverBudget(size)) => Some(size.0),
            _ => None,
        }
    };
    let mut refused = size.0.saturating_sub(1);
    let mut fitting = size.0;
    let mut stride = 0;
    while let Some(size) = size_under(fitting) {
        refused = fitting;
        fitting = size.saturating_add(stride);
        stride = (2 * stride).max(size / 64);
    }
    // To within a hundredth, since each trial replays the conversation.
    while fitting - refused > 1 + fitting / 100 {
        let middle = refused.midpoint(fitting);
        if size_under(middle).is_none() {
            fitting = middle;
        } else {
            refused = middle;
        }
    }
    let budget = env.settings.budget.unwrap_or_default();
    let message =
        format!("the request cannot fit in {budget} tokens; the smallest budget that fits is {fitting}");
    Error::new(ErrorKind::Budget, message).within("$")
}
