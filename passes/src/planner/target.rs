//! What the caller wants of a plan, and the rates that follow from it.

use std::fmt;
use std::str::FromStr;

use tersec_ir::{Error, ErrorKind, Horizon, Lifetime, Profile, Result, Tokens};

/// What to compile for: a weighted sum of cost, speed and quality.
///
/// It parses from `cost`, `quality`, `speed`, `none`, or weights such as `cost=2,speed=1`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    cost: f64,
    speed: f64,
    quality: f64,
}

impl Target {
    /// The lowest bill, recalls included.
    pub const COST: Self = Self { cost: 1.0, speed: 0.0, quality: 0.0 };
    /// Nothing needed hidden and nothing idle shown, at the lowest bill that allows.
    pub const QUALITY: Self = Self { cost: 0.25, speed: 0.0, quality: 1.0 };
    /// The least time to the answer.
    pub const SPEED: Self = Self { cost: 0.0, speed: 1.0, quality: 0.0 };
    /// The request as it is.
    pub const NONE: Self = Self { cost: 0.0, speed: 0.0, quality: 0.0 };

    const PRESETS: [(&str, Self); 4] =
        [("cost", Self::COST), ("quality", Self::QUALITY), ("speed", Self::SPEED), ("none", Self::NONE)];

    /// A mix. Only the ratios of the weights matter.
    pub fn weighted(cost: f64, speed: f64, quality: f64) -> Result<Self> {
        let largest = cost.max(speed).max(quality);
        if largest == 0.0 || ![cost, speed, quality].iter().all(|weight| weight.is_finite() && *weight >= 0.0)
        {
            return Err(Error::new(
                ErrorKind::Settings,
                "weights must be numbers from zero up, and not all zero",
            ));
        }
        Ok(Self { cost: cost / largest, speed: speed / largest, quality: quality / largest })
    }

    pub(super) fn favours_cost(self) -> bool {
        self.cost >= self.speed.max(self.quality)
    }

    /// Whether speed outweighs the other two.
    #[doc(hidden)]
    pub fn favours_speed(self) -> bool {
        self.speed > self.cost.max(self.quality)
    }

    /// Whether quality outweighs the other two.
    #[doc(hidden)]
    pub fn favours_quality(self) -> bool {
        self.quality > self.cost.max(self.speed)
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::COST
    }
}

impl FromStr for Target {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        if let Some((_, preset)) = Self::PRESETS.iter().find(|(name, _)| *name == lower) {
            return Ok(*preset);
        }
        let mut weights = [0.0; 3];
        for term in lower.split(',') {
            let parsed = term.split_once('=').and_then(|(name, weight)| {
                Some((
                    ["cost", "speed", "quality"].iter().position(|known| *known == name.trim())?,
                    weight.trim().parse().ok()?,
                ))
            });
            let wrong = || {
                format!(
                    "unknown target {text:?}; use cost, quality, speed, none, or weights such as cost=2,speed=1"
                )
            };
            let (index, weight) = parsed.ok_or_else(|| Error::new(ErrorKind::Settings, wrong()))?;
            weights[index] = weight;
        }
        Self::weighted(weights[0], weights[1], weights[2])
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((name, _)) = Self::PRESETS.iter().find(|(_, preset)| preset == self) {
            return f.pad(name);
        }
        let terms = [("cost", self.cost), ("speed", self.speed), ("quality", self.quality)];
        let terms: Vec<_> = terms
            .iter()
            .filter(|(_, weight)| *weight > 0.0)
            .map(|(name, weight)| format!("{name}={weight}"))
            .collect();
        f.pad(&terms.join(","))
    }
}

/// The output tokens of a recall call.
pub const RECALL_CALL: Tokens = Tokens(60);
/// The requests for which recalled content stays before it can be hidden again.
pub const RECALL_STAYS: usize = 8;
/// What quality charges for hiding something that turns out to be needed, in tokens of an idle image.
const MISS: f64 = 30_000.0;
/// How much a token of idle text distracts, beside one of an idle image.
const IDLE_TEXT: f64 = 0.01;
/// Keeps a token from being free where cost has no weight, so that ties go to the cheaper plan.
const LEAST_COST: f64 = 1e-3;

/// What things cost under a target, over the horizon, in units of one plain input token.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rates {
    /// A token that is read from the cache now.
    pub kept: f64,
    /// A token that is written to the cache now.
    pub fresh: f64,
    /// One recall, whatever it returns.
    pub recall: f64,
    /// Each token that a recall returns.
    pub recalled: f64,
    /// A token of an image that the model has no use for.
    pub idle_image: f64,
    /// A token of a result that the model has no use for.
    pub idle_text: f64,
}

impl Rates {
    /// `hit_rate` is the share of predicted cache reads that the provider grants.
    pub fn new(
        target: Target,
        profile: &Profile,
        horizon: Horizon,
        context: Tokens,
        lifetime: Lifetime,
        hit_rate: f64,
    ) -> Self {
        let Target { speed, quality, .. } = target;
        let (cost, price) = (target.cost.max(LEAST_COST), &profile.price);
        let fresh_now = cost * price.write_for(lifetime) + speed * (1.0 + profile.speed.context);
        let kept_now =
            hit_rate * (cost * price.read + speed * profile.speed.context) + (1.0 - hit_rate) * fresh_now;
        let call =
            if price.input.0 > 0.0 { RECALL_CALL.float() * price.output.0 / price.input.0 } else { 0.0 };
        let stays =
            if profile.binds_reasoning { horizon.later() } else { horizon.later().min(RECALL_STAYS as f64) };
        Self {
            kept: kept_now * horizon.requests(),
            fresh: fresh_now + kept_now * horizon.later(),
            recall: kept_now * context.float()
                + cost * call
                + speed * profile.speed.round_trip
                + quality * MISS,
            recalled: fresh_now + kept_now * stays,
            idle_image: quality * horizon.requests(),
            idle_text: quality * IDLE_TEXT * horizon.requests(),
        }
    }
}
