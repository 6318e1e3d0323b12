//! What the caller wants of a plan.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tersec_ir::{Error, ErrorKind, Result};

/// What to compile for: a weighted sum of cost, speed and quality.
///
/// It parses from `cost`, `quality`, `speed`, `none`, or weights such as `cost=2,speed=1`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(type = "string"))]
pub struct Target {
    pub(crate) cost: f64,
    pub(crate) speed: f64,
    pub(crate) quality: f64,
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

impl Serialize for Target {
    fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Target {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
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
