//! What tokens and recalls cost under a target.

use tersec_ir::{Horizon, Lifetime, Profile, Tokens};

use crate::numbers::Numbers;
use crate::target::Target;

/// The output tokens of a recall call.
pub(crate) const RECALL_CALL: Tokens = Tokens(60);
/// The requests for which recalled content stays before it can be hidden again.
pub(crate) const RECALL_STAYS: usize = 5;
/// The requests for which it is paid for, since hiding it again has to wait for a rewrite.
const RECALL_PAID: f64 = 8.0;
/// Keeps a token from being free where cost has no weight, so that ties go to the cheaper plan.
const LEAST_COST: f64 = 1e-3;

/// What things cost under a target, over the horizon, in units of one plain input token.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rates {
    /// A token that is read from the cache now.
    pub kept: f64,
    /// A token that is written to the cache now.
    pub fresh: f64,
    /// A token that the model writes.
    pub output: f64,
    /// A token that is sent this once, after the last cache marker.
    pub passing: f64,
    /// An answer that is the worse for a terse form, at each request.
    pub nuance: f64,
    /// What writing a token adds to this one request's bill.
    pub write: f64,
    /// One recall, besides the context that it sends again and what it returns.
    pub round_trip: f64,
    /// Each token of that context.
    resent: f64,
    /// Each token that a recall returns.
    pub recalled: f64,
    /// A token of an image that the model has no use for.
    pub idle_image: f64,
    /// A token of a result that the model has no use for.
    pub idle_text: f64,
}

/// How the cache is expected to serve a conversation.
#[derive(Clone, Copy)]
pub(crate) struct Caching {
    pub lifetime: Lifetime,
    /// The share of predicted reads that the provider grants.
    pub hit_rate: f64,
    /// What pauses add to each later read of a token: renewing it, or writing it again.
    pub upkeep: f64,
}

impl Rates {
    pub fn new(
        target: Target,
        profile: &Profile,
        numbers: &Numbers,
        horizon: Horizon,
        caching: Caching,
    ) -> Self {
        let Caching { lifetime, hit_rate, upkeep } = caching;
        let Target { speed, quality, .. } = target;
        let cost = target.cost.max(LEAST_COST);
        let price = &profile.price;
        let fresh_now = cost * price.write_for(lifetime) + speed * (1.0 + profile.speed.context);
        let kept_now =
            hit_rate * (cost * price.read + speed * profile.speed.context) + (1.0 - hit_rate) * fresh_now;
        let kept_later = kept_now + cost * upkeep;
        let output = if price.input.0 > 0.0 { cost * price.output.0 / price.input.0 } else { 0.0 };
        let stays = if profile.binds_reasoning { horizon.later() } else { horizon.later().min(RECALL_PAID) };
        Self {
            kept: kept_now + kept_later * horizon.later(),
            fresh: fresh_now + kept_later * horizon.later(),
            output,
            passing: cost + speed * (1.0 + profile.speed.context),
            nuance: quality * numbers.miss * horizon.requests(),
            write: price.write_for(lifetime),
            round_trip: output * RECALL_CALL.float()
                + speed * profile.speed.round_trip
                + quality * numbers.miss,
            resent: kept_now,
            recalled: fresh_now + kept_later * stays,
            idle_image: quality * horizon.requests(),
            idle_text: quality * numbers.idle_text * horizon.requests(),
        }
    }

    /// One recall in a request of `context` tokens, whatever it returns.
    pub fn recall(&self, context: f64) -> f64 {
        self.round_trip + self.resent * context
    }
}
