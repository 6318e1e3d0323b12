//! Chooses the renderings of one request: the search, under the limits and options that couple fragments.

use std::sync::Arc;

use tersec_ir::{FragmentId, Horizon, Kind, Lifetime, Rendering, Tokens};

use crate::images;
use crate::input::{Environment, PlanInput};
use crate::journal::{PricedRewrite, Step};
use crate::need::Need;
use crate::pricing::{Priced, Pricer, Scope};
use crate::rates::Rates;
use crate::search::{Allowance, Solution, Terms};
use crate::state::State;

/// The fragments that every request looks back over. Every second request looks twice as far, and so on.
const WINDOW: usize = 192;
/// Once a limit forces a rewrite, this share of it is aimed for, so that the next request fits too.
const HEADROOM: f64 = 0.8;
/// The range in which the price on tokens that makes a request fit is looked for. At its top, nothing else counts.
const PRESSURES: (f64, f64) = (1e-3, 1e9);

/// What a limit adds to the price of every token.
#[derive(Clone, Copy)]
pub(crate) enum Pressure {
    /// The request fits as it is, so the planner may hedge, and need not look all the way back.
    None,
    Of(f64),
}

pub(crate) struct Chooser<'a> {
    pub pricer: Pricer<'a>,
    pub env: &'a Environment<'a>,
    pub input: &'a PlanInput<'a>,
    /// The request is about to be sent, not being replayed.
    pub live: bool,
    /// It is the last request over again.
    pub repeats: bool,
}

/// A plan for one request.
pub(crate) struct Attempt<'a> {
    pub scope: Scope,
    pub priced: Priced<'a>,
    pub solution: Solution,
    pub tokens: f64,
    value: f64,
}

/// A conversation is expected to go on for about as long as it has lasted, within bounds.
pub(crate) fn horizon(state: &State, env: &Environment) -> Horizon {
    let numbers = &env.settings.numbers;
    let estimate = (numbers.first_horizon + numbers.horizon_growth * state.history.turns() as f64)
        .min(numbers.longest_horizon);
    env.settings.horizon.unwrap_or(Horizon::new(estimate))
}

impl<'a> Chooser<'a> {
    pub fn new(
        state: &'a State,
        first_offers: &'a [(FragmentId, Arc<Rendering>)],
        dropped: &'a Arc<Rendering>,
        lifetime: Lifetime,
        env: &'a Environment,
        input: &'a PlanInput,
        live: bool,
    ) -> Self {
        let (horizon, sent, totals) = (horizon(state, env), state.plan.renderings.len(), state.totals);
        let context =
            state.upto(sent, input) + state.history.ids().skip(sent).map(|id| state.history[id].tokens).sum();
        // Until the provider has been seen to miss a good deal, it is taken at its word.
        let hit_rate = (totals.billed_reads + 2.0 * context.float() + 1.0)
            / (totals.predicted_reads + 2.0 * context.float() + 1.0);
        let rates = Rates::new(
            env.settings.target,
            env.profile,
            &env.settings.numbers,
            horizon,
            context,
            lifetime,
            hit_rate,
        );
        let need =
            Need { history: &state.history, analysis: &state.analysis, settings: env.settings, horizon };
        Self {
            pricer: Pricer { state, need, rates, first_offers, dropped },
            env,
            input,
            live,
            repeats: false,
        }
    }

    /// The best plan that fits the limits, or else the smallest.
    pub fn choose(&self) -> Attempt<'a> {
        let (state, scope) = (self.pricer.state, self.scope());
        let mut rivals = Vec::new();
        if self.input.recall.wanted && !scope.recall && scope.frozen == 0 && !self.repeats {
            rivals.push(Scope { recall: true, may_hide: self.may_call_recall(), ..scope.clone() });
        }
        // Going without any image forfeits all cached messages, which no hedge could cover.
        if self.savings().is_none()
            && scope.held.is_some_and(|image| image.index() < state.plan.renderings.len())
            && self.depth() >= state.history.len()
        {
            rivals.push(Scope { held: None, ..scope.clone() });
        }
        // Where reasoning binds, a tool that was left out could never come back.
        let may_withdraw = self.live && !self.env.profile.binds_reasoning;
        let unwanted = self.input.unwanted_tools.filter(|unwanted| may_withdraw && !unwanted.is_empty());
        rivals.extend(unwanted.map(|unwanted| Scope { withdrawn: Some(unwanted.to_vec()), ..scope.clone() }));

        let limit = self.limit();
        let scopes: Vec<_> = [scope].into_iter().chain(rivals).collect();
        let mut attempts: Vec<_> = scopes.iter().map(|scope| self.within(scope.clone(), limit)).collect();
        if let Some(tier) = self
            .env
            .profile
            .tier
            .map(|tier| self.unscaled(tier.above))
            .filter(|&tier| attempts[0].tokens > tier && tier < limit)
        {
            attempts.push(self.within(scopes[0].clone(), tier));
        }
        if attempts.iter().all(|attempt| attempt.tokens > limit)
            && self.env.settings.drop_reasoning
            && scopes[0].frozen > 0
        {
            let recall = scopes[0].recall || self.input.recall.wanted;
            let may_hide = recall && self.may_call_recall();
            attempts.push(self.within(
                Scope { frozen: 0, unbind_from: Some(0), recall, may_hide, ..scopes[0].clone() },
                limit,
            ));
        }
        let size = |attempt: &Attempt| attempt.tokens.max(limit);
        attempts
            .into_iter()
            .min_by(|a, b| size(a).total_cmp(&size(b)).then(a.value.total_cmp(&b.value)))
            .expect("one scope at least")
    }

    /// Writes an attempt into `step` as its difference from what was last sent.
    pub fn record(&self, attempt: &Attempt, step: &mut Step) {
        let (state, input) = (self.pricer.state, self.input);
        let picks = state.history.ids().skip(attempt.priced.problem.first).zip(&attempt.solution.picks);
        let picks = picks.map(|(id, &pick)| (id, attempt.priced.renderings[pick]));
        step.changes = picks
            .filter(|&(id, pick)| pick != state.plan.rendering(id))
            .map(|(id, pick)| (id, pick.cloned()))
            .collect();
        step.reshown = (attempt.scope.reshown != state.plan.reshown).then(|| attempt.scope.reshown.clone());
        step.recall = attempt.scope.recall;

        let sent = state.plan.renderings.len();
        let rewritten = || step.changes.iter().filter(|(id, _)| id.index() < sent);
        let unshown = state
            .plan
            .reshown
            .iter()
            .find(|old| !attempt.scope.reshown.contains(old))
            .map(|old| old.ahead_of.index());
        let declared = (sent > 0 && step.recall != state.plan.recall).then_some(0);
        let Some(from) = rewritten().map(|(id, _)| id.index()).take(1).chain(unshown).chain(declared).min()
        else {
            return;
        };
        let size = |id: FragmentId, sent: Option<&Arc<Rendering>>| {
            sent.map_or(state.history[id].tokens, |sent| sent.tokens)
        };
        let before: Tokens = rewritten().map(|(id, _)| size(*id, state.plan.rendering(*id))).sum();
        let after: Tokens = rewritten().map(|(id, rendering)| size(*id, rendering.as_ref())).sum();
        let cached = self.hit(sent);
        let problem = &attempt.priced.problem;
        let mut unchanged = problem
            .solve(Terms { allowance: Allowance::Nothing, ..self.terms(cached, Pressure::None) }, |_| true);
        let already_sent = unchanged.picks.iter_mut().zip(&problem.fragments).take(sent - problem.first);
        already_sent.for_each(|(pick, alternatives)| *pick = alternatives.start);
        let gain = problem.value(&unchanged, self.terms(cached, Pressure::None))
            - problem.value(&attempt.solution, self.terms(cached, Pressure::None));
        let read = |point| if point == 0 { Tokens(0) } else { state.upto(point, input) };
        step.rewrite = Some(PricedRewrite {
            from,
            saved: before - after,
            lost: read(cached) - read(attempt.solution.point),
            gain,
        });
    }

    /// The most tokens that a request may have, in our own estimate.
    pub fn limit(&self) -> f64 {
        let model = self.env.profile.limits.input;
        self.unscaled(self.env.settings.budget.map_or(model, |budget| budget.min(model)))
    }

    pub fn hit(&self, intact: usize) -> usize {
        self.pricer.state.cache.hit(intact, &self.env.profile.cache)
    }

    /// Whether all that lies before `place` is read from the cache if a change starts there.
    fn is_point(&self, place: usize) -> bool {
        let is_cacheable = || self.pricer.state.upto(place, self.input) >= self.env.profile.cache.minimum;
        place == 0 || self.hit(place) == place && is_cacheable()
    }

    pub fn terms(&self, cached: usize, pressure: Pressure) -> Terms {
        let (Rates { kept, fresh, .. }, price) = (self.pricer.rates, &self.env.profile.price);
        let (extra, patience, allowance) = match pressure {
            Pressure::Of(extra) => (extra, 0.0, Allowance::Any),
            Pressure::None if self.env.settings.horizon.is_some() => (0.0, 0.0, Allowance::Any),
            Pressure::None => {
                let allowance = self.savings().map_or(Allowance::Any, Allowance::UpTo);
                (0.0, self.env.settings.numbers.patience * (fresh - kept), allowance)
            }
        };
        let ahead = self.pricer.state.upto(0, self.input).float();
        let (read, write) = (price.read, price.write);
        Terms { kept: kept + extra, fresh: fresh + extra, cached, ahead, patience, allowance, read, write }
    }

    /// What may be spent before the bill passes the plain one, where the bill is hedged against an early end.
    fn savings(&self) -> Option<f64> {
        let (totals, settings) = (self.pricer.state.totals, self.env.settings);
        let dollars = totals.plain_dollars * (1.0 + settings.numbers.rewrite_regret) - totals.dollars;
        (settings.horizon.is_none() && settings.target.favours_cost())
            .then(|| self.in_tokens(dollars).max(0.0))
    }

    /// The largest text whose recall the savings so far would cover, where the bill is hedged.
    fn insured(&self) -> Option<Tokens> {
        let (state, price, numbers) =
            (self.pricer.state, &self.env.profile.price, &self.env.settings.numbers);
        let context = state.upto(state.plan.renderings.len(), self.input).float();
        let regret = numbers.recall_regret * (state.history.turns() as f64 / numbers.established).min(1.0);
        let cover =
            self.savings()? + self.in_tokens(state.totals.plain_dollars) * regret - context * price.read;
        Some(Tokens((cover / price.write) as u32))
    }

    fn in_tokens(&self, dollars: f64) -> f64 {
        let each = self.env.profile.price.input.of(Tokens(1));
        if each > 0.0 { dollars / each } else { 0.0 }
    }

    fn unscaled(&self, tokens: Tokens) -> f64 {
        (tokens.float() / self.pricer.state.totals.scale.unwrap_or(1.0)).floor()
    }

    fn may_call_recall(&self) -> bool {
        if self.live { self.input.recall.callable } else { self.input.recall.was_callable }
    }

    fn depth(&self) -> usize {
        if self.repeats {
            return 0;
        }
        WINDOW << self.pricer.state.history.turns().trailing_zeros().min(20)
    }

    /// What this request may do without any special measure.
    fn scope(&self) -> Scope {
        let (state, input) = (self.pricer.state, self.input);
        let recall =
            state.plan.recall || input.recall.is_given || state.steps == 0 && input.recall.from_start;
        let unbind_from = input.unbind_from.filter(|_| self.live);
        let frozen = state.frozen(self.env);
        let is_reasoning = |&id: &FragmentId| state.history[id].kind == Kind::Reasoning;
        let frozen = unbind_from.map_or(frozen, |from| {
            state.history.ids().take(frozen.min(from)).rfind(is_reasoning).map_or(0, |id| id.index() + 1)
        });
        let is_warm = self.hit(state.history.len()) > state.history.preamble();
        let held = state.analysis.images.iter().copied().rfind(|&image| state.shows_pixels(image));
        let mut scope = Scope {
            frozen,
            recall,
            may_hide: recall && self.may_call_recall(),
            held: held.filter(|_| {
                self.env.profile.cache.keyed_on_images && is_warm && state.plan.reshown.is_empty()
            }),
            insured: self.insured(),
            settled: self.repeats,
            unbind_from,
            reshown: state.plan.reshown.clone(),
            ..Scope::default()
        };
        // A tool that is wanted again must come back, whatever that costs.
        let withdrawn =
            || state.history.ids().take(state.history.preamble()).filter(|&id| state.plan.drops(id));
        let unwanted = input.unwanted_tools.unwrap_or_default();
        if self.live && withdrawn().any(|tool| !unwanted.contains(&tool)) {
            scope.withdrawn = Some(withdrawn().filter(|tool| unwanted.contains(tool)).collect());
        }
        images::reshow(&self.pricer, self.env, input, &mut scope);
        images::evict(&self.pricer, self.env, &mut scope);
        scope
    }

    /// The best plan in `scope`, with as much pressure on tokens as it takes to fit `limit`.
    fn within(&self, scope: Scope, limit: f64) -> Attempt<'a> {
        let relaxed = self.attempt(scope, Pressure::None);
        if relaxed.tokens <= limit {
            return relaxed;
        }
        let mut scope = Scope { pressed: true, held: None, insured: None, ..relaxed.scope };
        scope.reshown.retain(|reshown| reshown.ahead_of.index() < scope.frozen);
        let smallest = self.attempt(scope.clone(), Pressure::Of(PRESSURES.1));
        let aim = |aim: f64| {
            let (mut low, mut high) = PRESSURES;
            while high / low > 1.1 {
                let middle = (low * high).sqrt();
                *(if self.resolve(&smallest, Pressure::Of(middle)).1 <= aim {
                    &mut high
                } else {
                    &mut low
                }) = middle;
            }
            self.attempt(scope.clone(), Pressure::Of(high))
        };
        if smallest.tokens > limit {
            return smallest;
        }
        // Headroom is for the cache's sake, and not worth hiding what the model has yet to read.
        let (roomy, tight) = (aim((limit * HEADROOM).max(smallest.tokens)), aim(limit));
        if self.unread_hidden(&roomy) <= self.unread_hidden(&tight) { roomy } else { tight }
    }

    fn unread_hidden(&self, attempt: &Attempt) -> usize {
        let new = self.pricer.state.plan.renderings.len() - attempt.priced.problem.first;
        attempt.solution.picks[new..]
            .iter()
            .filter(|&&pick| !attempt.priced.problem.alternatives[pick].shows)
            .count()
    }

    fn attempt(&self, scope: Scope, pressure: Pressure) -> Attempt<'a> {
        let (state, rates) = (self.pricer.state, self.pricer.rates);
        let cached = self.cached(&scope);
        let window = match pressure {
            Pressure::None => state.history.len().saturating_sub(self.depth()),
            Pressure::Of(_) => 0,
        };
        let earliest = window.max(scope.frozen).min(cached);
        let first = (earliest..=cached).find(|&place| self.is_point(place)).unwrap_or(cached);
        let priced = self.pricer.price(first, &scope);
        let solution = Solution { point: first, picks: Vec::new() };
        let mut attempt = Attempt { scope, priced, solution, tokens: 0.0, value: 0.0 };
        (attempt.solution, attempt.tokens) = self.resolve(&attempt, pressure);
        let problem = &attempt.priced.problem;
        let terms = self.terms(cached, Pressure::None);
        let rest = attempt.tokens - problem.tokens(&attempt.solution) - terms.ahead;
        let value =
            problem.value(&attempt.solution, terms) + rest * if first > 0 { rates.kept } else { rates.fresh };
        let size = Tokens(attempt.tokens as u32).scaled(state.totals.scale.unwrap_or(1.0));
        attempt.value =
            (value + self.risk_before(first, &attempt.scope)) * self.env.profile.tier_factor(size);
        attempt
    }

    /// Solves an attempt's problem under `pressure`, and sizes the whole request.
    fn resolve(&self, attempt: &Attempt, pressure: Pressure) -> (Solution, f64) {
        let (state, problem) = (self.pricer.state, &attempt.priced.problem);
        let solution =
            problem.solve(self.terms(self.cached(&attempt.scope), pressure), |place| self.is_point(place));
        let declared =
            if attempt.scope.recall && !state.plan.recall { self.input.recall.tokens } else { Tokens(0) };
        let outside = state.upto(problem.first, self.input) + declared + self.input.trailing;
        let tokens = outside.float() + problem.tokens(&solution);
        (solution, tokens)
    }

    /// The risk of what lies before an attempt's window, as far back as any rival's window reaches.
    fn risk_before(&self, first: usize, scope: &Scope) -> f64 {
        let state = self.pricer.state;
        let has_rivals = scope.frozen == 0
            && (self.depth() >= state.history.len() || self.live && self.input.unwanted_tools.is_some());
        let risk = |id| state.plan.rendering(id).map_or(0.0, |sent| self.pricer.recall_risk(id, sent.loss));
        state.history.ids().take(if has_rivals { first } else { 0 }).map(risk).sum()
    }

    /// How far the cache can be read, given what `scope` forces.
    fn cached(&self, scope: &Scope) -> usize {
        let state = self.pricer.state;
        let (history, plan) = (&state.history, &state.plan);
        let is_live = |&id: &FragmentId| history[id].kind == Kind::Reasoning && !plan.drops(id);
        let loses_images = self.env.profile.cache.keyed_on_images
            && scope.held.is_none()
            && !scope.pressed
            && plan.reshown.is_empty();
        let forced = [
            (scope.recall != plan.recall || scope.withdrawn.is_some()).then_some(0),
            scope.evicted.first().map(|image| image.index()),
            scope.unbind_from.and_then(|from| history.ids().skip(from).find(is_live)).map(FragmentId::index),
            plan.reshown.iter().find(|old| !scope.reshown.contains(old)).map(|old| old.ahead_of.index()),
            (loses_images && state.images_shown > 0).then_some(history.preamble()),
        ];
        self.hit(forced.into_iter().flatten().fold(plan.renderings.len(), usize::min))
    }
}
