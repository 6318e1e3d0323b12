//! When old reasoning may be dropped, and what that costs.
//!
//! Reasoning is paid for as input at every request, and where it is bound it keeps the past from being shortened. But
//! it cannot be recalled, so the model has to find its place again. Hence a drop is priced, and rare.

use tersec_ir::{Body, FragmentId, Role, Tokens};

use crate::choose::{Attempt, Chooser};

/// The fewest replies before the first drop, and from one to the next. After each, a model takes nearly two more requests
/// to find its place, so this keeps those to an eighth.
const REPLIES_BETWEEN_DROPS: usize = 15;

impl Chooser<'_> {
    /// Whether the caller allows it, the request starts a turn of the user's that is no call for a summary, and the last drop is long ago.
    pub(crate) fn may_drop_reasoning(&self) -> bool {
        let state = self.pricer.state;
        let history = &state.history;
        let tail =
            || history.ids().rev().map(|id| history[id].role).take_while(|&role| role != Role::Assistant);
        self.env.settings.may_drop_reasoning
            && !self.repeats
            && self.input.recall.summary.is_none()
            && tail().any(|role| role == Role::User)
            && tail().all(|role| role != Role::Tool)
            && history.turns() >= state.last_drop.unwrap_or(0) + REPLIES_BETWEEN_DROPS
            && state.frozen(history.len()) > 0
    }

    /// The tokens that the model is expected to write besides after a drop. It does not think more again than it had.
    pub(crate) fn rethinking(&self) -> f64 {
        let state = self.pricer.state;
        let sent =
            state.analysis.reasoning.iter().filter(|&&id| state.plan.sends_reasoning(&state.history, id));
        let thought: Tokens = sent.map(|&id| state.history[id].tokens).sum();
        thought.float().min(self.env.settings.numbers.rethinking)
    }

    /// What an attempt is charged for the reasoning that it drops. The new thoughts are carried as input too.
    pub(crate) fn reasoning_charge(&self, attempt: &Attempt) -> f64 {
        if self.dropped_reasoning(attempt).iter().all(|&id| self.pricer.state.history[id].unseen) {
            return 0.0;
        }
        self.rethinking() * (self.pricer.rates.output + self.pricer.rates.fresh)
    }

    /// The reasoning that an attempt gives up: what it leaves out, what is bound to text that it changes, and what the
    /// provider has refused.
    pub(crate) fn dropped_reasoning(&self, attempt: &Attempt) -> Vec<FragmentId> {
        let state = self.pricer.state;
        let scope = &attempt.scope;
        let mut from = scope.unbind_from.unwrap_or(usize::MAX);
        let mut dropped = Vec::new();
        if scope.may_drop_reasoning {
            let first_change = self.changes(attempt).next().map_or(usize::MAX, |(id, _)| id.index());
            let first_change = if scope.declares { 0 } else { first_change };
            if first_change < self.pricer.frozen {
                from = from.min(first_change);
            }
            let left_out =
                self.changes(attempt).filter(|(_, pick)| pick.is_some_and(|it| it.body == Body::Dropped));
            dropped.extend(left_out.map(|(id, _)| id).take_while(|id| id.index() < from));
        }
        let all = &state.analysis.reasoning;
        dropped.extend(&all[all.partition_point(|id| id.index() < from)..]);
        dropped.retain(|&id| state.plan.sends_reasoning(&state.history, id));
        dropped
    }
}
