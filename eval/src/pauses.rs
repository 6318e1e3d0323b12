//! What a recording's pauses leave for cache lifetimes and renewals to save.

use std::ops::AddAssign;

use crate::recording::Recording;

/// Counts of the requests that a recording bills.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Pauses {
    /// Those whose time is known.
    pub timed: u64,
    /// Those that came after the caller's own cache had expired.
    pub expiries: u64,
    /// Those of the `expiries` that a longer lifetime could have avoided.
    pub within_longest_lifetime: u64,
}

impl Recording {
    /// Counts its pauses.
    pub fn pauses(&self) -> Pauses {
        let may_lengthen = !self.refuses_markers();
        let mut pauses = Pauses::default();
        for facts in self.facts.iter().filter(|facts| facts.is_billed) {
            pauses.timed += u64::from(facts.time.is_some());
            if let Some(pause) = facts.long_pause {
                let is_within = facts.model.profile.cache.long_seconds.is_some_and(|longest| pause < longest);
                pauses.expiries += 1;
                pauses.within_longest_lifetime += u64::from(may_lengthen && is_within);
            }
        }
        pauses
    }
}

impl AddAssign for Pauses {
    fn add_assign(&mut self, other: Self) {
        self.timed += other.timed;
        self.expiries += other.expiries;
        self.within_longest_lifetime += other.within_longest_lifetime;
    }
}
