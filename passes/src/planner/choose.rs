//! Chooses the renderings of one request: the search, under the limits and options that couple fragments.

use std::sync::Arc;

use tersec_ir::{FragmentId, Horizon, Kind, Lifetime, Loss, Rendering, Reshown, Role, Tokens};

use super::journal::{Rewrite, Step};
use super::menu::{Menu, Pricer, Scope};
use super::need::Need;
use super::search::{Solution, Terms};
use super::state::State;
use super::target::Rates;
use super::{Env, Occasion};

/// The fragments that every request looks back over. Every second request looks twice as far, and so on.
const WINDOW: usize = 192;
/// Once a limit forces a rewrite, this share of it is aimed for, so that the next request fits too.
const HEADROOM: f64 = 0.8;
/// The same for a limit on images, whose batches come dearer.
const IMAGE_HEADROOM: f64 = 0.5;
/// The pressure on a token at which nothing else counts.
const CRUSHING: f64 = 1e9;
/// The most requests that are counted on, unless the caller gives a horizon.
const LONGEST_HORIZON: f64 = 28.0;
/// A rewrite must earn this share of the cache that it forfeits over again, so that edits come in batches.
const PATIENCE: f64 = 0.3;
/// How far a rewrite may leave the bill above the plain one, should the conversation end there.
const REWRITE_REGRET: f64 = 0.03;
/// How much further one recall may, which is far less likely than that end.
const RECALL_REGRET: f64 = 0.35;
/// The replies over which that grows from nothing, since a short conversation has no time to earn a loss back.
const ESTABLISHED: f64 = 16.0;

pub(super) struct Chooser<'a> {
    pub pricer: Pricer<'a>,
    pub env: &'a Env<'a>,
    pub occasion: &'a Occasion<'a>,
    /// The request is about to be sent, not being replayed.
    pub live: bool,
    /// It is the last request over again.
    pub repeats: bool,
}

/// A plan for one request.
pub(super) struct Attempt<'a> {
    pub scope: Scope,
    pub menu: Menu<'a>,
    pub solution: Solution,
    pub tokens: f64,
    value: f64,
}

/// A conversation is expected to go on for about as long as it has lasted, within bounds.
pub(super) fn horizon(state: &State, env: &Env) -> Horizon {
    let estimate = (8.0 + 0.7 * state.history.turns() as f64).min(LONGEST_HORIZON);
    env.settings.horizon.unwrap_or(Horizon::new(estimate))
}

impl<'a> Chooser<'a> {
    pub fn new(
        state: &'a State,
        first_offers: &'a [(FragmentId, Arc<Rendering>)],
        dropped: &'a Arc<Rendering>,
        lifetime: Lifetime,
        env: &'a Env,
        occasion: &'a Occasion,
        live: bool,
    ) -> Self {
        let (horizon, sent, record) = (horizon(state, env), state.plan.renderings.len(), state.record);
        let context = state.upto(sent, occasion)
            + state.history.ids().skip(sent).map(|id| state.history[id].tokens).sum();
        // Until the provider has been seen to miss a good deal, it is taken at its word.
        let hit_rate = (record.billed_reads + 2.0 * context.float() + 1.0)
            / (record.predicted_reads + 2.0 * context.float() + 1.0);
        let rates = Rates::new(env.settings.target, env.profile, horizon, context, lifetime, hit_rate);
        let need = Need { history: &state.history, study: &state.study, settings: env.settings, horizon };
        Self {
            pricer: Pricer { state, need, rates, first_offers, dropped },
            env,
            occasion,
            live,
            repeats: false,
        }
    }

    /// The best plan that fits the limits, or else the smallest.
    pub fn choose(&self) -> Attempt<'a> {
        let (state, scope) = (self.pricer.state, self.scope());
        let mut rivals = Vec::new();
        if self.occasion.recall.wanted && !scope.recall && scope.frozen == 0 && !self.repeats {
            rivals.push(Scope { recall: true, may_hide: self.may_call_recall(), ..scope.clone() });
        }
        // Going without any image forfeits all cached messages, which no hedge could cover.
        let is_hedged = self.terms(0, 0.0).allowance.is_finite();
        if !is_hedged
            && scope.held.is_some_and(|image| image.index() < state.plan.renderings.len())
            && self.depth() >= state.history.len()
        {
            rivals.push(Scope { held: None, ..scope.clone() });
        }
        // Where reasoning binds, a tool that was left out could never come back.
        let may_withdraw = self.live && !self.env.profile.binds_reasoning;
        let unwanted = self.occasion.unwanted_tools.filter(|unwanted| may_withdraw && !unwanted.is_empty());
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
            let recall = scopes[0].recall || self.occasion.recall.wanted;
            let may_hide = recall && self.may_call_recall();
            attempts.push(self.within(
                Scope { frozen: 0, unbind_from: Some(0), recall, may_hide, ..scopes[0].clone() },
                limit,
            ));
        }
        let rank = |attempt: &Attempt| (attempt.tokens.max(limit), attempt.value);
        attempts
            .into_iter()
            .min_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal))
            .expect("one scope at least")
    }

    /// Writes an attempt into `step` as its difference from what was last sent.
    pub fn record(&self, attempt: &Attempt, step: &mut Step) {
        let (state, occasion) = (self.pricer.state, self.occasion);
        let picks = state.history.ids().skip(attempt.menu.problem.first).zip(&attempt.solution.picks);
        let picks = picks.map(|(id, &pick)| (id, attempt.menu.renderings[pick]));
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
        let problem = &attempt.menu.problem;
        let mut unchanged =
            problem.solve(Terms { allowance: f64::NEG_INFINITY, ..self.terms(cached, 0.0) }, |_| true);
        let already_sent = unchanged.picks.iter_mut().zip(&problem.fragments).take(sent - problem.first);
        already_sent.for_each(|(pick, choices)| *pick = choices.start);
        let gain = problem.value(&unchanged, self.terms(cached, 0.0))
            - problem.value(&attempt.solution, self.terms(cached, 0.0));
        let read = |point| if point == 0 { Tokens(0) } else { state.upto(point, occasion) };
        step.rewrite = Some(Rewrite {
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
        let is_cacheable = || self.pricer.state.upto(place, self.occasion) >= self.env.profile.cache.minimum;
        place == 0 || self.hit(place) == place && is_cacheable()
    }

    pub fn terms(&self, cached: usize, pressure: f64) -> Terms {
        let (Rates { kept, fresh, .. }, price) = (self.pricer.rates, &self.env.profile.price);
        let (state, settings) = (self.pricer.state, self.env.settings);
        let (record, is_hedged) = (state.record, settings.horizon.is_none() && pressure == 0.0);
        let dollars = record.plain_dollars * (1.0 + REWRITE_REGRET) - record.dollars;
        let allowance = dollars / price.input.of(Tokens(1)).max(f64::MIN_POSITIVE);
        Terms {
            kept: kept + pressure,
            fresh: fresh + pressure,
            cached,
            ahead: state.upto(0, self.occasion).float(),
            patience: if is_hedged { PATIENCE * (fresh - kept) } else { 0.0 },
            allowance: if is_hedged && settings.target.favours_cost() {
                allowance.max(0.0)
            } else {
                f64::INFINITY
            },
            read: price.read,
            write: price.write,
        }
    }

    /// The largest text whose recall the savings so far would cover, where the bill is hedged.
    fn insured(&self) -> Option<Tokens> {
        let (state, price) = (self.pricer.state, &self.env.profile.price);
        let allowance = self.terms(0, 0.0).allowance;
        let context = state.upto(state.plan.renderings.len(), self.occasion).float();
        let plain = state.record.plain_dollars / price.input.of(Tokens(1)).max(f64::MIN_POSITIVE);
        let regret = RECALL_REGRET * (state.history.turns() as f64 / ESTABLISHED).min(1.0);
        let cover = allowance + plain * regret - context * price.read;
        allowance.is_finite().then(|| Tokens((cover / price.write) as u32))
    }

    fn unscaled(&self, tokens: Tokens) -> f64 {
        (tokens.float() / self.pricer.state.record.scale.unwrap_or(1.0)).floor()
    }

    fn may_call_recall(&self) -> bool {
        if self.live { self.occasion.recall.callable } else { self.occasion.recall.was_callable }
    }

    fn depth(&self) -> usize {
        if self.repeats {
            return 0;
        }
        WINDOW << self.pricer.state.history.turns().trailing_zeros().min(20)
    }

    /// What this request may do without any special measure.
    fn scope(&self) -> Scope {
        let (state, occasion) = (self.pricer.state, self.occasion);
        let recall =
            state.plan.recall || occasion.recall.is_given || state.steps == 0 && occasion.recall.from_start;
        let unbind_from = occasion.unbind_from.filter(|_| self.live);
        let frozen = state.frozen(self.env);
        let is_reasoning = |&id: &FragmentId| state.history[id].kind == Kind::Reasoning;
        let frozen = unbind_from.map_or(frozen, |from| {
            state.history.ids().take(frozen.min(from)).rfind(is_reasoning).map_or(0, |id| id.index() + 1)
        });
        let is_warm = self.hit(state.history.len()) > state.history.preamble();
        let held = state.study.images.iter().copied().rfind(|&image| state.shows_pixels(image));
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
        let unwanted = occasion.unwanted_tools.unwrap_or_default();
        if self.live && withdrawn().any(|tool| !unwanted.contains(&tool)) {
            scope.withdrawn = Some(withdrawn().filter(|tool| unwanted.contains(tool)).collect());
        }
        self.reshow(&mut scope);
        self.evict(&mut scope);
        scope
    }

    /// Shows a hidden image again at the new message, where that is cheaper than its recall.
    fn reshow(&self, scope: &mut Scope) {
        let (state, rates) = (self.pricer.state, self.pricer.rates);
        let asks = |&id: &FragmentId| {
            state.history[id].kind == Kind::Message && state.history[id].role == Role::User
        };
        let host = state.history.ids().skip(state.plan.renderings.len().max(scope.frozen)).rfind(asks);
        let Some(ahead_of) = host.filter(|&host| !self.occasion.cannot_host.contains(&host)) else { return };
        for &image in state.study.images.iter().filter(|&&image| !state.shows_pixels(image)) {
            let tokens = state.history[image].tokens + self.env.counter.count(&Reshown::caption(image));
            let price = tokens.float() * (rates.fresh + self.pricer.distraction(image));
            let is_wanted = self.pricer.recall_risk(image, Loss::Pixels) > price;
            if is_wanted
                && image.index() < self.hit(state.history.len())
                && scope.reshown.iter().all(|other| other.image != image)
            {
                scope.reshown.push(Reshown { image, ahead_of, tokens });
            }
        }
    }

    /// Meets the provider's limits on images in one batch, oldest first.
    fn evict(&self, scope: &mut Scope) {
        let (state, limits) = (self.pricer.state, &self.env.profile.limits);
        let picture = |id: FragmentId| state.history[id].picture.unwrap_or_default();
        let shown = || state.study.images.iter().copied().filter(|&image| state.shows_pixels(image));
        let all = || shown().chain(scope.reshown.iter().map(|reshown| reshown.image));
        let is_large = |side| {
            state
                .study
                .images
                .iter()
                .any(|&image| picture(image).size.is_some_and(|(width, height)| width.max(height) > side))
        };
        let most = limits
            .crowd
            .filter(|&(_, side)| is_large(side))
            .map_or(limits.images, |(crowd, _)| crowd.min(limits.images));
        // A tenth of the body is left for the text.
        let (most, room) = (most as f64, limits.bytes as f64 * 0.9);
        let fit = |images: Vec<FragmentId>| {
            images.len() as f64 <= most
                && images.iter().map(|&image| picture(image).bytes as f64).sum::<f64>() <= room
        };
        scope.crowded = !fit(state
            .study
            .images
            .iter()
            .copied()
            .chain(scope.reshown.iter().map(|reshown| reshown.image))
            .collect());
        if !scope.crowded || fit(all().collect()) {
            return;
        }
        scope.reshown.retain(|reshown| reshown.ahead_of.index() < scope.frozen);
        let (mut count, mut bytes) =
            (shown().count() as f64, shown().map(|image| picture(image).bytes as f64).sum::<f64>());
        let can_go = |&image: &FragmentId| {
            scope.may_hide && image.index() >= scope.frozen && !state.study[image].offers.is_empty()
        };
        for image in shown().filter(can_go).collect::<Vec<_>>() {
            let is_old = image.index() < state.plan.renderings.len();
            let share = if is_old { IMAGE_HEADROOM } else { 1.0 };
            if count > most * share || bytes > room * share {
                scope.evicted.push(image);
                (count, bytes) = (count - 1.0, bytes - picture(image).bytes as f64);
            }
        }
    }

    /// The best plan in `scope`, with as much pressure on tokens as it takes to fit `limit`.
    fn within(&self, scope: Scope, limit: f64) -> Attempt<'a> {
        let relaxed = self.attempt(scope, self.depth(), 0.0);
        if relaxed.tokens <= limit {
            return relaxed;
        }
        let mut scope = Scope { pressed: true, held: None, insured: None, ..relaxed.scope };
        scope.reshown.retain(|reshown| reshown.ahead_of.index() < scope.frozen);
        let smallest = self.attempt(scope.clone(), usize::MAX, CRUSHING);
        let aim = |aim: f64| {
            let (mut low, mut high) = (1e-3_f64, CRUSHING);
            while high / low > 1.1 {
                let middle = (low * high).sqrt();
                *(if self.resolve(&smallest, middle).1 <= aim { &mut high } else { &mut low }) = middle;
            }
            self.attempt(scope.clone(), usize::MAX, high)
        };
        if smallest.tokens > limit {
            return smallest;
        }
        // Headroom is for the cache's sake, and not worth hiding what the model has yet to read.
        let (roomy, tight) = (aim((limit * HEADROOM).max(smallest.tokens)), aim(limit));
        if self.unread_hidden(&roomy) <= self.unread_hidden(&tight) { roomy } else { tight }
    }

    fn unread_hidden(&self, attempt: &Attempt) -> usize {
        let new = self.pricer.state.plan.renderings.len() - attempt.menu.problem.first;
        attempt.solution.picks[new..]
            .iter()
            .filter(|&&pick| !attempt.menu.problem.choices[pick].shows)
            .count()
    }

    fn attempt(&self, scope: Scope, depth: usize, pressure: f64) -> Attempt<'a> {
        let (state, rates) = (self.pricer.state, self.pricer.rates);
        let cached = self.cached(&scope);
        let earliest = state.history.len().saturating_sub(depth).max(scope.frozen).min(cached);
        let first = (earliest..=cached).find(|&place| self.is_point(place)).unwrap_or(cached);
        let menu = self.pricer.menu(first, &scope);
        let solution = Solution { point: first, picks: Vec::new() };
        let mut attempt = Attempt { scope, menu, solution, tokens: 0.0, value: 0.0 };
        (attempt.solution, attempt.tokens) = self.resolve(&attempt, pressure);
        let problem = &attempt.menu.problem;
        let terms = self.terms(cached, 0.0);
        let rest = attempt.tokens - problem.tokens(&attempt.solution) - terms.ahead;
        let value =
            problem.value(&attempt.solution, terms) + rest * if first > 0 { rates.kept } else { rates.fresh };
        let size = Tokens(attempt.tokens as u32).scaled(state.record.scale.unwrap_or(1.0));
        attempt.value =
            (value + self.risk_before(first, &attempt.scope)) * self.env.profile.tier_factor(size);
        attempt
    }

    /// Solves an attempt's problem under `pressure`, and sizes the whole request.
    fn resolve(&self, attempt: &Attempt, pressure: f64) -> (Solution, f64) {
        let (state, problem) = (self.pricer.state, &attempt.menu.problem);
        let solution =
            problem.solve(self.terms(self.cached(&attempt.scope), pressure), |place| self.is_point(place));
        let declared =
            if attempt.scope.recall && !state.plan.recall { self.occasion.recall.tokens } else { Tokens(0) };
        let outside = state.upto(problem.first, self.occasion) + declared + self.occasion.trailing;
        let tokens = outside.float() + problem.tokens(&solution);
        (solution, tokens)
    }

    /// The risk of what lies before an attempt's window, as far back as any rival's window reaches.
    fn risk_before(&self, first: usize, scope: &Scope) -> f64 {
        let state = self.pricer.state;
        let has_rivals = scope.frozen == 0
            && (self.depth() >= state.history.len() || self.live && self.occasion.unwanted_tools.is_some());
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
