//! Prices each fragment's renderings, to make the problem that the search solves.

use std::sync::Arc;

use tersec_ir::{Body, FragmentId, Kind, Loss, Rendering, Reshown, Tokens};

use crate::need::Need;
use crate::rates::{RECALL_STAYS, Rates};
use crate::search::{Alternative, Problem};
use crate::state::State;

/// A problem, with the rendering behind each of its alternatives.
pub(crate) struct Priced<'a> {
    pub problem: Problem<'a>,
    pub renderings: Vec<Option<&'a Arc<Rendering>>>,
}

/// What one attempt at a plan may and must do.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    /// Fragments before this one stay as they are.
    pub frozen: usize,
    /// The recall tool is declared.
    pub recall: bool,
    /// The model could call it now, so more may be hidden.
    pub may_hide: bool,
    /// No larger text may be hidden, since the savings so far would not cover its recall.
    pub insured: Option<Tokens>,
    /// An image that must stay, lest the request be left with none.
    pub held: Option<FragmentId>,
    /// Images that must go, in order.
    pub evicted: Vec<FragmentId>,
    /// Not all images would fit, so none that is hidden may come back in its place.
    pub crowded: bool,
    /// Reasoning from this fragment on must go.
    pub unbind_from: Option<usize>,
    /// Tools that must go; all others must be there. `None` leaves them as they are.
    pub withdrawn: Option<Vec<FragmentId>>,
    pub reshown: Vec<Reshown>,
    /// It is the last request over again, so nothing changes unless it must.
    pub settled: bool,
    /// A limit is at stake, so even what was just recalled may be shortened.
    pub pressed: bool,
}

pub(crate) struct Pricer<'a> {
    pub state: &'a State,
    pub need: Need<'a>,
    pub rates: Rates,
    /// Offers that hold for the new fragments only, in order.
    pub first_offers: &'a [(FragmentId, Arc<Rendering>)],
    pub dropped: &'a Arc<Rendering>,
}

pub(crate) fn dropped() -> Arc<Rendering> {
    Arc::new(Rendering {
        pass: "dropped".into(),
        body: Body::Dropped,
        tokens: Tokens(0),
        loss: Loss::Waived,
        sources: Vec::new(),
    })
}

impl<'a> Pricer<'a> {
    pub fn price(&self, first: usize, scope: &Scope) -> Priced<'a> {
        let mut priced = Priced { problem: Problem { first, ..Problem::default() }, renderings: Vec::new() };
        for id in self.state.history.ids().skip(first) {
            let start = priced.renderings.len();
            self.options(id, scope, &mut priced.renderings);
            let reshown: Tokens = scope
                .reshown
                .iter()
                .filter(|reshown| reshown.ahead_of == id)
                .map(|reshown| reshown.tokens)
                .sum();
            let is_covered = scope.reshown.iter().any(|reshown| reshown.image == id);
            let has_alternatives = priced.renderings.len() > start + 1;
            let distraction = if has_alternatives { self.distraction(id) } else { 0.0 };
            for rendering in &priced.renderings[start..] {
                let (tokens, loss) = rendering
                    .map_or((self.state.history[id].tokens, Loss::Nothing), |sent| (sent.tokens, sent.loss));
                let recalls = if has_alternatives && !is_covered { self.recall_risk(id, loss) } else { 0.0 };
                let sources = rendering.map_or(&[][..], |sent| &sent.sources);
                let risk = recalls + distraction * tokens.float();
                priced.problem.alternatives.push(Alternative {
                    tokens: (tokens + reshown).float(),
                    risk,
                    shows: loss == Loss::Nothing,
                    sources,
                });
            }
            priced.problem.fragments.push(start..priced.renderings.len());
        }
        priced
    }

    /// What recalls of `id` are expected to cost if it is sent with `loss`.
    pub fn recall_risk(&self, id: FragmentId, loss: Loss) -> f64 {
        self.need.recalls(id, loss)
            * (self.rates.recall + self.rates.recalled * self.state.history[id].tokens.float())
    }

    /// Whether a fragment is an answer of the recall tool that the model is still reading.
    pub fn was_just_recalled(&self, id: FragmentId) -> bool {
        let facts = &self.state.analysis[id];
        facts.recalled && self.state.history.turns() - facts.turn < RECALL_STAYS
    }

    /// Whether hiding a fragment would risk more than `scope` covers.
    pub fn is_uninsured(&self, id: FragmentId, scope: &Scope) -> bool {
        let fragment = &self.state.history[id];
        fragment.kind != Kind::Image
            && self.state.analysis[id].rule.is_none()
            && scope.insured.is_some_and(|most| fragment.tokens > most)
    }

    pub fn distraction(&self, id: FragmentId) -> f64 {
        let rate = if self.state.history[id].kind == Kind::Image {
            self.rates.idle_image
        } else {
            self.rates.idle_text
        };
        if rate > 0.0 { rate * self.need.idleness(id) } else { 0.0 }
    }

    /// The renderings open to a fragment. The first is the present one, unless the scope forces a change.
    fn options(&self, id: FragmentId, scope: &Scope, options: &mut Vec<Option<&'a Arc<Rendering>>>) {
        let (current, facts) = (self.state.plan.rendering(id), &self.state.analysis[id]);
        let forced = match self.state.history[id].kind {
            _ if id.index() < scope.frozen => Some(current),
            Kind::Reasoning => {
                Some(scope.unbind_from.filter(|&from| id.index() >= from).map(|_| self.dropped).or(current))
            }
            Kind::Tool => Some(
                scope
                    .withdrawn
                    .as_ref()
                    .map_or(current, |withdrawn| withdrawn.contains(&id).then_some(self.dropped)),
            ),
            Kind::Image if scope.evicted.binary_search(&id).is_ok() => Some(facts.offers.first()),
            Kind::Image if scope.crowded && !self.state.shows_pixels(id) => Some(current),
            _ if scope.held == Some(id)
                || (scope.settled || self.was_just_recalled(id)) && !scope.pressed =>
            {
                Some(current)
            }
            _ => None,
        };
        if let Some(forced) = forced {
            return options.push(forced);
        }
        options.push(current);
        let from = self.first_offers.partition_point(|(other, _)| *other < id);
        let first_offers =
            self.first_offers[from..].iter().take_while(|(other, _)| *other == id).map(|(_, offer)| offer);
        let may_hide = scope.may_hide && !self.is_uninsured(id, scope);
        let offers =
            facts.offers.iter().chain(first_offers).filter(|offer| may_hide || !offer.loss.needs_recall());
        options.extend(offers.filter(|&offer| current != Some(offer)).map(Some));
        options.extend(current.map(|_| None));
    }
}
