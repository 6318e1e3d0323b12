//! What each way of lowering the bill is worth, found by switching them on one after another.

use tersec::{Compiler, Reasoning, Recall, measure};
use tersec_ir::Result;

use crate::outcome::Outcome;
use crate::recording::Recording;
use crate::replay::{Renewing, reasoning_in_proxy};

/// A way to lower the bill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lever {
    /// Placing cache markers, and choosing how long their entries live.
    Lifetimes,
    /// Renewing a cache that is about to expire.
    Renewals,
    /// The passes.
    Shortening,
    /// Leaving old reasoning out, and folding what it held in place.
    DroppingReasoning,
}

impl Lever {
    /// All, in the order in which they are switched on: those that lose nothing come first.
    pub const ALL: [Self; 4] = [Self::Lifetimes, Self::Renewals, Self::Shortening, Self::DroppingReasoning];

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lifetimes => "cache lifetimes",
            Self::Renewals => "renewals",
            Self::Shortening => "shortening",
            Self::DroppingReasoning => "dropping reasoning",
        }
    }

    /// Whether `compiler` uses it.
    pub fn is_on(self, compiler: &Compiler) -> bool {
        self != Self::DroppingReasoning || reasoning_in_proxy(compiler) == Reasoning::MayDrop
    }
}

impl Recording {
    /// For each of [`Lever::ALL`], the outcome with that and those ahead of it. `own` is that of `compiler` as it is.
    pub fn levers(&self, compiler: &Compiler, own: Outcome) -> Result<[Outcome; 4]> {
        let with = |reasoning| compiler.to_builder().reasoning(reasoning);
        let replay = |settings, renewing| self.replay_with(settings, renewing, |_| {}).map(|it| it.total());

        let mut unshortened = with(Reasoning::Keep).recall(Recall::Off);
        for pass in measure::PASSES {
            unshortened = unshortened.without(pass);
        }
        let lifetimes = replay(unshortened.clone(), Renewing::Never)?;
        let may_renew = self.facts.iter().any(|facts| facts.may_renew);
        let renewals = if may_renew { replay(unshortened, Renewing::AsProxy)? } else { lifetimes };

        let has_reasoning = self.whole().fragments.iter().any(|fragment| fragment.has_reasoning());
        let [shortening, dropping] = if !has_reasoning {
            [own, own]
        } else if Lever::DroppingReasoning.is_on(compiler) {
            [replay(with(Reasoning::Keep), Renewing::AsProxy)?, own]
        } else {
            [own, replay(with(Reasoning::MayDrop), Renewing::AsProxy)?]
        };
        Ok([lifetimes, renewals, shortening, dropping])
    }
}
