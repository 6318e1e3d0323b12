//! Chooses the renderings of one request: the search, under the limits and options that couple fragments.

use std::ops::Range;
use std::sync::Arc;

use tersec_ir::{FragmentId, Horizon, Rendering, Tokens};

use crate::fold;
use crate::input::{Environment, PlanInput, Summary};
use crate::need::Need;
use crate::pricing::{Priced, Pricer};
use crate::rates::{Caching, Rates};
use crate::scope::{self, Scope};
use crate::search::{Allowance, Solution, Terms};
use crate::state::State;
use crate::upkeep::Upkeep;

/// The fragments that every request looks back over. Every second request looks twice as far, and so on.
const WINDOW: usize = 192;
/// Once a limit forces a rewrite, this share of it is aimed for, so that the next request fits too.
const HEADROOM: f64 = 0.8;
/// The share of the model's limit that is used, since the count is an estimate and the provider would refuse more.
const WITHIN_ERROR: f64 = 0.97;
/// The range in which the price on tokens that makes a request fit is looked for. At its top, nothing else counts.
const PRESSURES: (f64, f64) = (1e-3, 1e9);

pub(crate) struct Chooser<'a> {
    pub pricer: Pricer<'a>,
    pub env: &'a Environment<'a>,
    pub input: &'a PlanInput<'a>,
    /// The request is about to be sent, not being replayed.
    pub live: bool,
    /// It is the last request over again.
    pub repeats: bool,
    /// The last request was planned under other settings.
    pub has_new_settings: bool,
    /// The last request was over the limit even at its smallest, so all that is old is as small as it gets.
    pub follows_overflow: bool,
}

/// A plan for one request.
pub(crate) struct Attempt<'a> {
    pub scope: Scope,
    pub priced: Priced<'a>,
    /// What it is priced at, with no pressure from a limit.
    pub terms: Terms,
    pub solution: Solution,
    pub tokens: f64,
}

/// A conversation is expected to go on for about as long as it has lasted, within bounds.
fn horizon(state: &State, env: &Environment) -> Horizon {
    let numbers = &env.settings.numbers;
    let is_bound = state.frozen(state.bound(env)) > 0;
    let longest = if is_bound { numbers.longest_bound_horizon } else { numbers.longest_horizon };
    let estimate = (state.history.turns() as f64).max(numbers.shortest_horizon).min(longest);
    env.settings.horizon.unwrap_or(Horizon::new(estimate))
}

impl<'a> Chooser<'a> {
    pub fn new(
        state: &'a State,
        first_offers: &'a [(FragmentId, Arc<Rendering>)],
        env: &'a Environment,
        input: &'a PlanInput,
    ) -> Self {
        let lacks_recall = scope::lacks_recall(state, env, input);
        // What comes back for a turn that cannot recall may leave again after it.
        let horizon = if lacks_recall { Horizon::new(1.0) } else { horizon(state, env) };
        let sent = state.plan.renderings.len();
        let totals = state.totals;
        let new: Tokens = state.history.ids().skip(sent).map(|id| state.history[id].tokens).sum();
        let context = (state.upto(sent, input) + new).float();
        // Until the provider has been seen to miss a good deal, it is taken at its word.
        let hit_rate =
            (totals.billed_reads + 2.0 * context + 1.0) / (totals.predicted_reads + 2.0 * context + 1.0);
        let upkeep = Upkeep { state, env, input };
        let lifetime = upkeep.lifetime();
        let caching = Caching { lifetime, hit_rate, upkeep: upkeep.per_request(lifetime) };
        let pricer = Pricer {
            state,
            need: Need {
                history: &state.history,
                analysis: &state.analysis,
                settings: env.settings,
                horizon,
                wants_all: lacks_recall && input.recall.summary == Some(Summary::Final),
                last: Default::default(),
            },
            rates: Rates::new(env.settings.target, env.profile, &env.settings.numbers, horizon, caching),
            first_offers,
            markers: input.markers,
            heading: fold::heading(env),
            context,
            frozen: state.frozen(state.bound(env)),
            binds: env.profile.binds_reasoning,
        };
        let live = state.history.len() == input.fragments.len();
        let mut chooser = Self {
            pricer,
            env,
            input,
            live,
            repeats: false,
            has_new_settings: false,
            follows_overflow: false,
        };
        if lacks_recall {
            chooser.pricer.rates.round_trip += env.settings.numbers.unmet_need;
        }
        chooser
    }

    /// The best plan that fits the limits, or else the smallest.
    pub fn choose(&self) -> Attempt<'a> {
        let scopes = self.scopes();
        let limit = self.limit();
        let mut attempts: Vec<_> = scopes.iter().map(|scope| self.within(scope.clone(), limit)).collect();
        attempts.retain(|attempt| !self.overspends_on_tool(attempt, limit));
        // A request just over a price tier may be cheaper if it is pressed under it.
        let tier = self.env.profile.tier.map(|tier| self.unscaled(tier.above));
        if let Some(tier) = tier.filter(|&tier| attempts[0].tokens > tier && tier < limit) {
            attempts.push(self.within(scopes[0].clone(), tier));
        }
        if attempts.iter().all(|attempt| attempt.tokens > limit)
            && self.env.settings.drop_reasoning
            && scopes[0].frozen > 0
        {
            attempts.push(self.within(self.unbound(&scopes[0]), limit));
        }
        let rank = |attempt: &Attempt| (attempt.tokens.max(limit), self.value(attempt));
        attempts
            .into_iter()
            .reduce(|best, other| if rank(&other) < rank(&best) { other } else { best })
            .expect("one scope at least")
    }

    /// The most tokens that a request may have, in our own estimate.
    pub fn limit(&self) -> f64 {
        let model = self.env.profile.limits.input.scaled(WITHIN_ERROR);
        self.unscaled(self.env.settings.budget.map_or(model, |budget| budget.min(model)))
    }

    pub fn hit(&self, intact: usize) -> usize {
        self.pricer.state.cache.hit(intact, &self.env.profile.cache)
    }

    /// The tokens that are read from the cache if the first `intact` fragments are unchanged.
    pub fn read(&self, intact: usize) -> Tokens {
        let hit = self.hit(intact);
        let read = self.pricer.state.upto(hit, self.input);
        if hit > 0 && read >= self.env.profile.cache.minimum { read } else { Tokens(0) }
    }

    /// The fragments that this request looks back over.
    pub fn depth(&self) -> usize {
        if self.repeats { 0 } else { WINDOW << self.pricer.state.history.turns().trailing_zeros().min(20) }
    }

    fn unscaled(&self, tokens: Tokens) -> f64 {
        (tokens.float() / self.pricer.state.totals.scale.unwrap_or(1.0)).floor()
    }

    /// The best plan in `scope`, with as much pressure on tokens as it takes to fit `limit`.
    fn within(&self, scope: Scope, limit: f64) -> Attempt<'a> {
        let relaxed = self.attempt(scope);
        if relaxed.tokens <= limit {
            return relaxed;
        }
        let mut scope =
            Scope { pressed: true, held: None, insured: None, uninsured_images: Vec::new(), ..relaxed.scope };
        scope.reshown.retain(|reshown| reshown.ahead_of.index() < scope.frozen);
        let mut attempt = self.attempt(scope);
        let smallest = self.solve(&attempt, PRESSURES.1);
        let aim = |aim: f64| {
            let (mut low, mut high) = PRESSURES;
            while high / low > 1.1 {
                let middle = (low * high).sqrt();
                if self.solve(&attempt, middle).1 <= aim {
                    high = middle;
                } else {
                    low = middle;
                }
            }
            self.solve(&attempt, high)
        };
        let unread_hidden = |(solution, _): &(Solution, f64)| {
            let new = self.pricer.state.plan.renderings.len() - attempt.priced.problem.first;
            let renderings = solution.picks[new..].iter().filter_map(|&pick| attempt.priced.renderings[pick]);
            renderings.filter(|sent| sent.loss.needs_recall()).count()
        };
        (attempt.solution, attempt.tokens) = if smallest.1 > limit {
            smallest
        } else {
            // Headroom is for the cache's sake, and not worth hiding what the model has yet to read.
            let roomy = aim((limit * HEADROOM).max(smallest.1));
            let tight = aim(limit);
            if unread_hidden(&roomy) <= unread_hidden(&tight) { roomy } else { tight }
        };
        attempt
    }

    fn attempt(&self, scope: Scope) -> Attempt<'a> {
        let state = self.pricer.state;
        let forced = self.first_forced(&scope);
        // With nothing cached, or much to gain, the whole history is worth a look.
        let looks_far = scope.pressed && (self.live || !self.follows_overflow)
            || scope.may_drop_reasoning
            || self.lacks_recall()
            || self.live && !self.repeats && self.hit(forced) <= state.history.preamble();
        let window = if looks_far { 0 } else { state.history.len().saturating_sub(self.depth()) };
        let first = window.max(scope.frozen).max(state.finished()).min(forced);
        let cached = self.hit(forced);
        let priced = self.pricer.price(first, cached, &scope);
        let terms = self.terms(first, cached, &scope);
        let solution = Solution { point: first, picks: Vec::new() };
        let mut attempt = Attempt { scope, priced, terms, solution, tokens: 0.0 };

        // A small context makes every recall cheap, which no fragment can see by itself. So recalls are priced at
        // the size that the request has when all choose freely, and choose as if it were at its smallest.
        let problem = &attempt.priced.problem;
        let smallest = |all: &Range<usize>| {
            problem.alternatives[all.clone()].iter().map(|one| one.tokens).fold(f64::MAX, f64::min)
        };
        let outside = self.outside(&attempt);
        let recall = self.pricer.rates.recall(outside + problem.fragments.iter().map(smallest).sum::<f64>());
        let free = problem.solve(Terms { recall, cached: 0, ..terms }, |_| false);
        attempt.terms.recall = self.pricer.rates.recall(outside + problem.tokens(&free));
        (attempt.solution, attempt.tokens) = self.solve(&attempt, 0.0);
        attempt
    }

    fn terms(&self, first: usize, cached: usize, scope: &Scope) -> Terms {
        let Rates { kept, fresh, .. } = self.pricer.rates;
        let price = &self.env.profile.price;
        let may_wait = !scope.pressed && !self.lacks_recall() && self.env.settings.horizon.is_none();
        Terms {
            kept,
            fresh,
            recall: self.pricer.rates.recall(self.pricer.context),
            cached,
            ahead: (self.pricer.state.upto(first, self.input) - self.read(first.min(cached))).float(),
            allowance: match self.risk_budget() {
                Some(budget) if may_wait && scope.may_drop_reasoning => {
                    Allowance::UpTo(budget - self.rethinking() * self.pricer.rates.output)
                }
                Some(budget) if may_wait => Allowance::UpTo(budget),
                _ => Allowance::Any,
            },
            read: price.read,
            write: self.pricer.rates.write,
        }
    }

    /// Solves an attempt's problem with `pressure` added to the price of every token, and sizes the whole request.
    fn solve(&self, attempt: &Attempt, pressure: f64) -> (Solution, f64) {
        let problem = &attempt.priced.problem;
        let terms = attempt.terms;
        let is_point = |place: usize| self.hit(place) == place && self.read(place) > Tokens(0);
        let solution = problem
            .solve(Terms { kept: terms.kept + pressure, fresh: terms.fresh + pressure, ..terms }, is_point);
        let tokens = self.outside(attempt) + problem.tokens(&solution);
        (solution, tokens)
    }

    /// The tokens of the request that are not in an attempt's problem.
    fn outside(&self, attempt: &Attempt) -> f64 {
        let state = self.pricer.state;
        let declared =
            if attempt.scope.recall && !state.plan.recall { self.input.recall.tokens } else { Tokens(0) };
        (state.upto(attempt.priced.problem.first, self.input) + declared + self.input.trailing).float()
    }

    /// What an attempt costs over the horizon, in a measure that its rivals share.
    fn value(&self, attempt: &Attempt) -> f64 {
        let state = self.pricer.state;
        let terms = attempt.terms;
        let problem = &attempt.priced.problem;
        let read = self.read(problem.first.min(terms.cached)).float();
        let written = self.outside(attempt) - read - terms.ahead;
        let value = read * terms.kept + written * terms.fresh + problem.value(&attempt.solution, terms);
        let size = Tokens(attempt.tokens as u32).scaled(state.totals.scale.unwrap_or(1.0));
        value * self.env.profile.tier_factor(size) + self.reasoning_charge(attempt)
    }
}
