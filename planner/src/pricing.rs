//! Prices each fragment's renderings, to make the problem that the search solves.

use std::sync::{Arc, LazyLock};

use tersec_ir::{Body, FragmentId, Kind, Loss, Marker, Rendering, Tokens};
use tersec_passes::Round;

use crate::fold;
use crate::need::Need;
use crate::rates::{RECALL_STAYS, Rates};
use crate::retrieval;
use crate::scope::Scope;
use crate::search::{Alternative, Foldable, Problem};
use crate::state::State;

/// The model imitates its latest calls, so this many rounds keep their form.
const EXEMPLARY: usize = 3;

/// Reasoning, or a tool, that is left out.
pub(crate) static DROPPED: LazyLock<Arc<Rendering>> = LazyLock::new(|| {
    Arc::new(Rendering { pass: "dropped".into(), ..Rendering::new(Body::Dropped, Tokens(0), Loss::Waived) })
});

/// A problem, with the rendering behind each of its alternatives.
pub(crate) struct Priced<'a> {
    pub problem: Problem<'a>,
    pub renderings: Vec<Option<&'a Arc<Rendering>>>,
}

pub(crate) struct Pricer<'a> {
    pub state: &'a State,
    pub need: Need<'a>,
    pub rates: Rates,
    /// Offers that hold for the new fragments only, in order.
    pub first_offers: &'a [(FragmentId, Arc<Rendering>)],
    /// The caller's cache markers.
    pub markers: &'a [Marker],
    /// What an index takes besides its lines.
    pub heading: Tokens,
    /// The size of the request if nothing changes.
    pub context: f64,
    /// The number of leading fragments that reasoning is bound to.
    pub frozen: usize,
    /// Reasoning binds what is sent, so an image that is shown again can never leave.
    pub binds: bool,
}

impl<'a> Pricer<'a> {
    /// The problem of the fragments from `first` on, of which those before `cached` are in the cache.
    pub fn price(&self, first: usize, cached: usize, scope: &Scope) -> Priced<'a> {
        let mut priced = Priced { problem: Problem { first, ..Problem::default() }, renderings: Vec::new() };
        let count = self.state.history.len() - first;
        priced.problem.fragments.reserve(count);
        priced.problem.alternatives.reserve(3 * count);
        priced.renderings.reserve(3 * count);
        let all = &self.state.analysis.rounds;
        let mut rounds = all[all.partition_point(|round| round.fragments.start < first)..]
            .iter()
            .filter(|round| cached <= round.fragments.start || round.fragments.end <= cached)
            .filter(|round| self.may_fold(round, scope))
            .peekable();
        for id in self.state.history.ids().skip(first) {
            let start = priced.renderings.len();
            self.options(id, scope, &mut priced.renderings);
            let is_in_round = rounds.peek().is_some_and(|round| round.fragments.contains(&id.index()));
            let fold = if is_in_round { self.state.analysis[id].folded.as_ref() } else { None };
            priced.renderings.extend(fold.map(Some));
            self.alternatives(id, &priced.renderings[start..], scope, &mut priced.problem.alternatives);
            priced.problem.fragments.push(start..priced.renderings.len());
            priced.problem.alternatives.last_mut().expect("there is always one").folds = fold.is_some();

            if let Some(round) = rounds.next_if(|round| round.fragments.end == id.index() + 1) {
                priced.problem.rounds.push(Foldable {
                    fragments: round.fragments.start - first..round.fragments.end - first,
                    closing: (self.heading + fold::tokens_that_stay(round, self.state)).float(),
                    leads_on: rounds.peek().is_some_and(|next| round.leads_into(next)),
                });
            }
        }
        priced
    }

    /// What each token of a hidden image is expected to cost later: if it comes and goes, and if it comes back for good.
    pub fn comeback(&self, image: FragmentId) -> (f64, f64) {
        let need = &self.need;
        let rates = self.rates;
        let stay = (rates.kept + self.distraction(image)) * (1.0 - need.absence(image));
        let passing = need.demand(image) * need.horizon.later() * rates.passing;
        (passing, need.comes_back(image) * (rates.fresh - rates.kept) + stay)
    }

    /// What sending `id` with `loss` costs besides its recalls.
    fn drawback(&self, id: FragmentId, loss: Loss) -> f64 {
        match loss {
            Loss::Nuance { share } => f64::from(share) * self.rates.nuance,
            Loss::Pixels => {
                let (passing, staying) = self.comeback(id);
                self.state.history[id].tokens.float()
                    * if self.binds { staying } else { passing.min(staying) }
            }
            _ => 0.0,
        }
    }

    /// Whether a fragment is an answer of the recall tool that the model is still reading.
    pub fn was_just_recalled(&self, id: FragmentId) -> bool {
        let facts = &self.state.analysis[id];
        facts.recalled && self.state.history.turns() - facts.turn < RECALL_STAYS
    }

    /// Whether hiding a fragment would risk more than `scope` covers.
    pub fn is_uninsured(&self, id: FragmentId, scope: &Scope) -> bool {
        let fragment = &self.state.history[id];
        let is_uninsured = match fragment.kind {
            Kind::Image if self.state.analysis[id].score.is_some() => scope.uninsured_images.contains(&id),
            // Old passages are taken to be done with, until the model has gone back to one.
            Kind::Data if retrieval::is_passage(self.state, id) && self.state.analysis.recalls == 0 => false,
            _ => scope.insured.is_some_and(|most| fragment.tokens > most),
        };
        is_uninsured && self.state.analysis[id].rule.is_none()
    }

    pub fn distraction(&self, id: FragmentId) -> f64 {
        let is_image = self.state.history[id].kind == Kind::Image;
        let rate = if is_image { self.rates.idle_image } else { self.rates.idle_text };
        if rate > 0.0 { rate * self.need.idleness(id) } else { 0.0 }
    }

    /// Whether the caller's own pass has said how likely a recall is. Like a rule, that needs no cover from the savings.
    fn has_callers_chance(&self, offer: &Rendering) -> bool {
        matches!(offer.loss, Loss::Detail { .. })
            && self.need.settings.policy.custom.iter().any(|pass| pass.name == offer.pass)
    }

    fn may_hide(&self, id: FragmentId, scope: &Scope) -> bool {
        let was_hidden = || !self.state.plan.shows(id) && scope.reopened.binary_search(&id).is_ok();
        scope.may_hide && !self.is_uninsured(id, scope) && (scope.pressed || !self.was_just_recalled(id))
            || was_hidden()
    }

    fn may_fold(&self, round: &Round, scope: &Scope) -> bool {
        let State { history, plan, .. } = self.state;
        let last = round.last_result;
        let was_folded = plan.folds(last);
        let may_go = |id: FragmentId| {
            let loses_reasoning = plan.sends_reasoning(history, id) && !history[id].unseen;
            (self.state.analysis[id].folded.is_none()
                || was_folded
                || plan.drops(id)
                || self.may_hide(id, scope))
                && (scope.may_drop_reasoning || !loses_reasoning)
        };
        round.fragments.start >= scope.frozen
            && (!was_folded || scope.reopened.binary_search(&last).is_ok())
            && !history[last].unseen
            && (scope.pressed || !scope.settled || was_folded)
            && history.turns() - self.state.analysis[last].turn >= if scope.pressed { 1 } else { EXEMPLARY }
            && self.markers.iter().all(|marker| !round.fragments.contains(&marker.after.index()))
            && round.ids().all(may_go)
    }

    /// Prices the `options` of a fragment.
    fn alternatives(
        &self,
        id: FragmentId,
        options: &[Option<&'a Arc<Rendering>>],
        scope: &Scope,
        out: &mut Vec<Alternative<'a>>,
    ) {
        let fragment = &self.state.history[id];
        let facts = &self.state.analysis[id];
        let current = self.state.plan.rendering(id);
        let reshown: Tokens =
            scope.reshown.iter().filter(|reshown| reshown.ahead_of == id).map(|reshown| reshown.tokens).sum();
        let is_priced = options.len() > 1 && scope.reshown.iter().all(|reshown| reshown.image != id);
        let loss = |rendering: Option<&Arc<Rendering>>| rendering.map_or(Loss::Nothing, |sent| sent.loss);
        let recalls = |rendering| if is_priced { self.need.recalls(id, loss(rendering)) } else { 0.0 };
        let drawback = |rendering| if is_priced { self.drawback(id, loss(rendering)) } else { 0.0 };
        let distraction = if options.len() > 1 { self.distraction(id) } else { 0.0 };
        let recalls_now = recalls(current);
        let tokens_now = Rendering::size(current, fragment).float();
        out.extend(options.iter().map(|&rendering| {
            let is_current = rendering.map(Arc::as_ptr) == current.map(Arc::as_ptr);
            let tokens = Rendering::size(rendering, fragment).float();
            let recalls = if is_current { 0.0 } else { recalls(rendering) - recalls_now };
            Alternative {
                tokens: tokens + reshown.float(),
                recalls,
                risk: recalls * self.rates.recalled * fragment.tokens.float()
                    + distraction * (tokens - tokens_now)
                    + (drawback(rendering) - drawback(current)),
                shows: loss(rendering) == Loss::Nothing
                    && (is_current || facts.stays_citable(current, rendering)),
                folds: false,
                is_bound: scope.may_drop_reasoning
                    && fragment.kind == Kind::Reasoning
                    && rendering.is_none()
                    && id.index() < self.frozen,
                sources: rendering.map_or(&[], |sent| &sent.sources),
            }
        }));
    }

    /// The renderings open to a fragment by itself. The first is the present one, unless the scope forces a change.
    fn options(&self, id: FragmentId, scope: &Scope, options: &mut Vec<Option<&'a Arc<Rendering>>>) {
        let current = self.state.plan.rendering(id);
        let facts = &self.state.analysis[id];
        let is_reopened = scope.reopened.binary_search(&id).is_ok();
        // A note can outlive its source only if it may still be undone.
        let is_settled =
            scope.settled && !scope.pressed && current.is_none_or(|sent| sent.sources.is_empty());
        // The one rendering that it must take, if it has no choice.
        let forced = match self.state.history[id].kind {
            _ if id.index() < scope.frozen => Some(current),
            Kind::Reasoning
                if current.is_none() && scope.unbind_from.is_some_and(|from| id.index() >= from) =>
            {
                Some(Some(&*DROPPED))
            }
            Kind::Reasoning if current.is_none() && scope.may_drop_reasoning => {
                return options.extend([None, Some(&*DROPPED)]);
            }
            Kind::Reasoning => Some(current),
            Kind::Tool => Some(self.declaration(id, scope)),
            Kind::Image if scope.evicted.binary_search(&id).is_ok() => Some(facts.offers.first()),
            Kind::Image if scope.crowded && !self.state.shows_pixels(id) => Some(current),
            Kind::Image if scope.may_hide && !is_reopened && self.is_hidden_and_idle(id) => Some(current),
            _ if !is_reopened && (is_settled || self.state.plan.folds(id)) => Some(current),
            _ => None,
        };
        if let Some(forced) = forced {
            return options.push(forced);
        }
        let current = if is_reopened { None } else { current };
        options.push(current);
        let from = self.first_offers.partition_point(|(other, _)| *other < id);
        let first_offers =
            self.first_offers[from..].iter().take_while(|(other, _)| *other == id).map(|(_, offer)| offer);
        let may_hide = self.may_hide(id, scope) && scope.held != Some(id);
        let is_allowed = |offer: &&Arc<Rendering>| {
            may_hide || !offer.loss.needs_recall() || scope.may_hide && self.has_callers_chance(offer)
        };
        let offers = facts.offers.iter().chain(first_offers).filter(is_allowed);
        // A reader does far better with an extract, so only a limit takes it away.
        let offers = offers.filter(|offer| scope.pressed || offer.loss != Loss::Text { names: 1.0 });
        options.extend(offers.filter(|&offer| current != Some(offer)).map(Some));
        if current.is_some() {
            options.push(None);
        }
    }
}
