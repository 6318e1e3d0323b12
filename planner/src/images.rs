//! What a request must do about its images: show one again, or meet the provider's limits.

use tersec_ir::{FragmentId, Kind, Loss, Reshown, Role};

use crate::input::{Environment, PlanInput};
use crate::pricing::Pricer;
use crate::scope::Scope;

/// Once a limit on images forces a rewrite, this share of it is aimed for, so that batches are rare.
const IMAGE_HEADROOM: f64 = 0.5;

/// Shows a hidden image again at the new message, where that is cheaper than its recall.
pub(crate) fn reshow(pricer: &Pricer, env: &Environment, input: &PlanInput, scope: &mut Scope) {
    let (state, rates) = (pricer.state, pricer.rates);
    let asks =
        |&id: &FragmentId| state.history[id].kind == Kind::Message && state.history[id].role == Role::User;
    let host = state.history.ids().skip(state.plan.renderings.len().max(scope.frozen)).rfind(asks);
    let Some(ahead_of) = host.filter(|&host| !input.cannot_host.contains(&host)) else { return };
    for &image in state.analysis.images.iter().filter(|&&image| !state.shows_pixels(image)) {
        let tokens = state.history[image].tokens + env.counter.count(&Reshown::caption(image));
        let price = tokens.float() * (rates.fresh + pricer.distraction(image));
        let is_wanted = pricer.recall_risk(image, Loss::Pixels) > price;
        if is_wanted
            && image.index() < state.cache.hit(state.history.len(), &env.profile.cache)
            && scope.reshown.iter().all(|other| other.image != image)
        {
            scope.reshown.push(Reshown { image, ahead_of, tokens });
        }
    }
}

/// Meets the provider's limits on images in one batch, oldest first.
pub(crate) fn evict(pricer: &Pricer, env: &Environment, scope: &mut Scope) {
    let (state, limits) = (pricer.state, &env.profile.limits);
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
    let (most, room) = (most as f64, limits.bytes as f64 * 0.9);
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
    let (mut count, mut bytes) =
        (shown().count() as f64, shown().map(|image| picture(image).bytes as f64).sum::<f64>());
    let can_go = |&image: &FragmentId| {
        scope.may_hide && image.index() >= scope.frozen && !state.analysis[image].offers.is_empty()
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
