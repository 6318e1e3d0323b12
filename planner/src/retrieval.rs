//! A chat that retrieves passages for each question, and keeps them in its history.
//!
//! The next question will bring its own, and these will then be hidden. So they are not worth writing to the cache,
//! and hiding them is no bet on a long conversation: it is repaid within a request or two.

use tersec_ir::{FragmentId, Loss};
use tersec_passes::Subject;

use crate::input::Environment;
use crate::state::State;

/// Whether a fragment is a passage that was retrieved for a question.
pub(crate) fn is_passage(state: &State, id: FragmentId) -> bool {
    state.analysis[id].subject == Subject::Document && state.analysis.documents.are_retrieved()
}

/// The first of the newest passages, if the next request is expected to hide them as this one hides the last.
pub(crate) fn passing_from(state: &State, env: &Environment) -> Option<usize> {
    let turn = state.history.turns();
    if env.profile.binds_reasoning || !state.analysis.documents.come_with_most_requests(turn) {
        return None;
    }
    let facts = |id: FragmentId| &state.analysis[id];
    let recent = state.history.ids().rev().take_while(|&id| facts(id).turn + 1 >= turn);
    let (newest, last): (Vec<_>, Vec<_>) =
        recent.filter(|&id| is_passage(state, id)).partition(|&id| facts(id).turn == turn);
    let is_hidden = |id| state.plan.rendering(id).is_some_and(|sent| matches!(sent.loss, Loss::Text { .. }));
    if last.into_iter().any(is_hidden) { newest.last().map(|id| id.index()) } else { None }
}
