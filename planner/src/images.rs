//! What a request must do about its images: show one again, or meet the provider's limits.

use tersec_ir::{FragmentId, Kind, Reshown, Role};

use crate::choose::Chooser;
use crate::input::Environment;
use crate::pricing::Pricer;
use crate::scope::Scope;

/// Once a limit on images forces a rewrite, this share of it is aimed for, so that batches are rare.
const IMAGE_HEADROOM: f64 = 0.5;

impl Chooser<'_> {
    /// At a new message of the user's, lets go of the images that were shown again, and shows those that it needs.
    pub(crate) fn reshow(&self, scope: &mut Scope) {
        let state = self.pricer.state;
        let need = &self.pricer.need;
        let asks = |&id: &FragmentId| {
            let fragment = &state.history[id];
            fragment.kind == Kind::Message && fragment.role == Role::User && !fragment.notes.volatile
        };
        let host = state.history.ids().skip(state.plan.renderings.len().max(scope.frozen)).rfind(asks);
        let Some(ahead_of) = host.filter(|&host| !self.input.cannot_host.contains(&host)) else { return };
        let cached = self.hit(state.history.len());
        // A request with no image at all would forfeit the cached messages.
        let may_leave = !self.env.profile.cache.keyed_on_images
            || state.analysis.images.iter().any(|&image| state.shows_pixels(image));
        if may_leave && scope.may_hide {
            let frozen = scope.frozen;
            scope.reshown.retain(|reshown| reshown.ahead_of.index() < frozen || !self.leaves(reshown));
        }
        let mut budget = self.risk_budget();
        for &image in &state.analysis.images {
            // What is not cached comes back in its own place, if it is planned at all.
            let is_due = !state.shows_pixels(image)
                && self.pricer.is_worth_showing(image)
                && image.index() < cached.max(scope.frozen);
            if !is_due || scope.reshown.iter().any(|other| other.image == image) {
                continue;
            }
            let tokens = state.history[image].tokens + self.env.counter.count(&Reshown::caption(image));
            let visits = 1.0 + need.demand(image) * need.horizon.later();
            let rates = self.pricer.rates;
            let passing = may_leave
                && !self.pricer.binds
                && visits * rates.passing
                    < rates.fresh + self.pricer.distraction(image).max(rates.idle_image / 2.0)
                && budget.is_none_or(|left| left >= 2.0 * tokens.float());
            budget = budget.map(|left| left - tokens.float());
            scope.reshown.push(Reshown { image, ahead_of, tokens, passing });
        }
    }

    /// Whether it pays to take out an image that was shown again. If it is still wanted, it moves to the new message.
    fn leaves(&self, reshown: &Reshown) -> bool {
        let state = self.pricer.state;
        let rates = self.pricer.rates;
        let tokens = reshown.tokens.float();
        let len = state.history.len();
        let place = reshown.ahead_of.index();
        if place >= self.hit(len) {
            return reshown.image.index() < self.hit(len) || !self.pricer.is_worth_showing(reshown.image);
        }
        let lost = (self.read(len) - self.read(place)).float() - tokens;
        let (passing, staying) = self.pricer.comeback(reshown.image);
        let gain = tokens * (rates.kept + self.pricer.distraction(reshown.image) - passing.min(staying));
        !self.pricer.is_worth_showing(reshown.image)
            && gain > lost * (rates.fresh - rates.kept)
            && self.risk_budget().is_none_or(|left| left >= (lost + 2.0 * tokens) * rates.write)
    }
}

impl Pricer<'_> {
    /// Whether this message needs an image, or is likely enough to that a recall would weigh more than showing it.
    fn is_worth_showing(&self, image: FragmentId) -> bool {
        let Self { state, need, rates, .. } = self;
        let score = state.analysis[image].score.as_ref().filter(|(_, turn)| *turn == state.history.turns());
        let price = state.history[image].tokens.float()
            * (rates.passing + rates.idle_image / need.horizon.requests());
        need.is_wanted(image)
            || score.is_some_and(|(score, _)| need.chance(score) * rates.recall(self.context) > price)
    }

    /// Whether an image is hidden, and its scores give no reason to show it. It then stays hidden, cache or no cache.
    pub(crate) fn is_hidden_and_idle(&self, image: FragmentId) -> bool {
        !self.state.shows_pixels(image)
            && self.state.analysis[image].score.is_some()
            && !self.is_worth_showing(image)
    }
}

/// Meets the provider's limits on images in one batch, oldest first.
pub(crate) fn evict(pricer: &Pricer, env: &Environment, scope: &mut Scope) {
    let state = pricer.state;
    let limits = &env.profile.limits;
    let picture = |id: FragmentId| state.history[id].picture.unwrap_or_default();
    let shown = || state.analysis.images.iter().copied().filter(|&image| state.shows_pixels(image));
    let all = || shown().chain(scope.reshown.iter().map(|reshown| reshown.image));
    let is_large = |side| {
        state
            .analysis
            .images
            .iter()
            .any(|&image| picture(image).size.is_some_and(|(width, height)| width.max(height) > side))
    };
    let most = limits
        .crowd
        .filter(|&(_, side)| is_large(side))
        .map_or(limits.images, |(crowd, _)| crowd.min(limits.images));
    // A tenth of the body is left for the text.
    let most = most as f64;
    let room = limits.bytes as f64 * 0.9;
    let fit = |images: Vec<FragmentId>| {
        images.len() as f64 <= most
            && images.iter().map(|&image| picture(image).bytes as f64).sum::<f64>() <= room
    };
    scope.crowded = !fit(state
        .analysis
        .images
        .iter()
        .copied()
        .chain(scope.reshown.iter().map(|reshown| reshown.image))
        .collect());
    if !scope.crowded || fit(all().collect()) {
        return;
    }
    scope.reshown.retain(|reshown| reshown.ahead_of.index() < scope.frozen);
    let mut count = shown().count() as f64;
    let mut bytes = shown().map(|image| picture(image).bytes as f64).sum::<f64>();
    let can_go = |&image: &FragmentId| {
        scope.may_hide && image.index() >= scope.frozen && !state.analysis[image].offers.is_empty()
    };
    for image in shown().filter(can_go).collect::<Vec<_>>() {
        let is_old = image.index() < state.plan.renderings.len();
        let share = if is_old { IMAGE_HEADROOM } else { 1.0 };
        if count > most * share || bytes > room * share {
            scope.evicted.push(image);
            count -= 1.0;
            bytes -= picture(image).bytes as f64;
        }
    }
}
