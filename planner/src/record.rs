//! Writes the chosen plan into a step of the journal.

use std::sync::Arc;

use tersec_ir::{FragmentId, Kind, Rendering, Tokens};
use tersec_passes::Round;

use crate::choose::{Attempt, Chooser};
use crate::fold;
use crate::journal::{PricedRewrite, Step};
use crate::pricing::DROPPED;
use crate::search::{Allowance, Terms};

impl Chooser<'_> {
    /// Writes an attempt into `step` as its difference from what was last sent.
    pub(crate) fn record(&self, attempt: &Attempt, step: &mut Step) {
        let state = self.pricer.state;
        let mut changes = self.changes(attempt).map(|(id, pick)| (id, pick.cloned())).collect();
        step.overflows = attempt.tokens > self.limit();
        let worth_reopening = |round: &Round| {
            round.fragments.start >= self.pricer.frozen
                && (step.overflows || self.pays_to_reopen(round, attempt))
        };
        fold::join(&mut changes, state, worth_reopening, self.env);
        changes.retain(|&id, sent| sent.as_ref() != state.plan.rendering(id));
        for id in self.dropped_reasoning(attempt) {
            let fragment = &state.history[id];
            // What the model no longer reads is no loss to it.
            if !fragment.unseen {
                let size = if fragment.kind == Kind::Reasoning { fragment.tokens } else { Tokens(0) };
                *step.dropped_reasoning.get_or_insert_default() += size;
            }
            if fragment.kind == Kind::Reasoning {
                changes.entry(id).or_insert_with(|| Some(Arc::clone(&DROPPED)));
            } else {
                step.stripped.push(id);
            }
        }
        step.changes = changes.into_iter().collect();
        step.reshown = (attempt.scope.reshown != state.plan.reshown).then(|| attempt.scope.reshown.clone());
        step.recall = attempt.scope.recall;
        step.rewrite = self.rewrite(attempt, step);
    }

    /// Whether the heading and the call of the index in `round` cost more than sending its lines again in the next one.
    fn pays_to_reopen(&self, round: &Round, attempt: &Attempt) -> bool {
        let Terms { kept, fresh, .. } = attempt.terms;
        let saved = self.pricer.heading + fold::tokens_that_stay(round, self.pricer.state);
        let forfeited = self.read(attempt.solution.point) - self.read(round.fragments.start);
        saved.float() * kept > (forfeited - saved).float() * (fresh - kept)
    }

    pub(crate) fn changes<'a>(
        &self,
        attempt: &Attempt<'a>,
    ) -> impl Iterator<Item = (FragmentId, Option<&'a Arc<Rendering>>)> {
        let state = self.pricer.state;
        let picks = state.history.ids().skip(attempt.priced.problem.first).zip(&attempt.solution.picks);
        // A round that is folded again is listed whole, so that its index can be written anew.
        let is_change = |&(id, &pick): &(FragmentId, &usize)| {
            attempt.priced.problem.alternatives[pick].folds
                || attempt.priced.renderings[pick].map(Arc::as_ptr)
                    != state.plan.rendering(id).map(Arc::as_ptr)
        };
        picks.filter(is_change).map(|(id, &pick)| (id, attempt.priced.renderings[pick]))
    }

    /// The sum for what `step` changes of what had been sent, if it changes any.
    fn rewrite(&self, attempt: &Attempt, step: &Step) -> Option<PricedRewrite> {
        let state = self.pricer.state;
        let problem = &attempt.priced.problem;
        let sent = state.plan.renderings.len();
        let rewritten = || step.changes.iter().filter(|(id, _)| id.index() < sent);
        let unshown = state
            .plan
            .reshown
            .iter()
            .find(|old| !attempt.scope.reshown.contains(old))
            .map(|old| old.ahead_of);
        let declared = (sent > 0 && step.recall != state.plan.recall).then_some(FragmentId::new(0));
        let stripped = step.stripped.first().copied().filter(|id| id.index() < sent);
        let from =
            rewritten().map(|(id, _)| *id).take(1).chain(unshown).chain(declared).chain(stripped).min()?;

        let before: Tokens =
            rewritten().map(|&(id, _)| Rendering::size(state.plan.rendering(id), &state.history[id])).sum();
        let after: Tokens =
            rewritten().map(|(id, rendering)| Rendering::size(rendering.as_ref(), &state.history[*id])).sum();
        let terms = Terms { cached: self.hit(sent), ..attempt.terms };
        let mut unchanged = problem.solve(Terms { allowance: Allowance::Nothing, ..terms }, |_| true);
        let already_sent = unchanged.picks.iter_mut().zip(&problem.fragments).take(sent - problem.first);
        for (pick, alternatives) in already_sent {
            *pick = alternatives.start;
        }
        Some(PricedRewrite {
            from: from.index(),
            saved: before - after,
            lost: self.read(sent) - self.read(attempt.solution.point.min(from.index())),
            gain: problem.value(&unchanged, terms)
                - problem.value(&attempt.solution, terms)
                - self.reasoning_charge(attempt),
        })
    }
}
