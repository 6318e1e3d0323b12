//! The sums of outcomes. Every front that shows a total gets it from here.

use serde::{Deserialize, Serialize};
use tersec_sidecar::GateCounts;

use super::outcome::{Mode, Outcome};

/// The sums of some exchanges. Money is in US dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(default)]
#[non_exhaustive]
pub struct Totals {
    /// The requests that callers made.
    pub requests: u32,
    /// Those that went out compiled.
    pub compiled: u32,
    /// Those that gave no whole reply.
    pub failed: u32,
    /// Those for which the provider gave no usage, so that their cost is an estimate.
    pub estimated: u32,
    /// Those whose model's prices are a guess.
    pub guessed: u32,
    /// What was billed, for recalls, renewals and the sidecar too.
    pub dollars: f64,
    /// What the callers alone would have paid, less that. A loss is negative.
    pub saved_dollars: f64,
    /// What would have been, of those that were only watched.
    pub would_save_dollars: f64,
    /// The recalls that were answered.
    pub recalls: u32,
    /// What they cost.
    pub recall_dollars: f64,
    /// What the sidecar cost.
    pub sidecar_dollars: f64,
    /// What came to the novelty gate.
    pub gate: GateCounts,
    /// The requests that missed the cache.
    pub misses: u32,
    /// The requests of the proxy's own that kept a cache alive.
    pub renewals: u32,
    /// What they cost.
    pub renewal_dollars: f64,
    /// The requests in which earlier reasoning was left out for the first time.
    pub reasoning_drops: u32,
    /// The tokens of that reasoning.
    pub dropped_reasoning: u64,
}

impl Totals {
    /// Adds an exchange.
    pub fn add(&mut self, outcome: &Outcome) {
        self.dollars += outcome.billed.dollars;
        self.add_sidecar(outcome.sidecar_dollars, outcome.gate);
        *self.saving_in(outcome.mode) += outcome.saved_dollars;
        if outcome.mode == Mode::Renewal {
            self.renewals += 1;
            self.renewal_dollars += outcome.billed.dollars;
            return;
        }
        self.requests += 1;
        self.compiled += u32::from(outcome.mode == Mode::Compiled);
        self.failed += u32::from(!outcome.complete);
        self.estimated += u32::from(outcome.billed.estimated);
        self.guessed += u32::from(outcome.billed.guessed);
        self.reasoning_drops += u32::from(outcome.dropped_reasoning > 0);
        self.dropped_reasoning += u64::from(outcome.dropped_reasoning);
        self.recalls += outcome.recalls;
        self.recall_dollars += outcome.recall_dollars;
        self.misses += u32::from(outcome.miss.is_some());
    }

    pub(super) fn add_sidecar(&mut self, dollars: f64, gate: GateCounts) {
        self.dollars += dollars;
        self.sidecar_dollars += dollars;
        self.gate += gate;
    }

    pub(super) fn saving_in(&mut self, mode: Mode) -> &mut f64 {
        if mode == Mode::Shadow { &mut self.would_save_dollars } else { &mut self.saved_dollars }
    }

    /// Adds the exchanges that `other` sums.
    pub fn merge(&mut self, other: &Self) {
        self.requests += other.requests;
        self.compiled += other.compiled;
        self.failed += other.failed;
        self.estimated += other.estimated;
        self.guessed += other.guessed;
        self.dollars += other.dollars;
        self.saved_dollars += other.saved_dollars;
        self.would_save_dollars += other.would_save_dollars;
        self.recalls += other.recalls;
        self.recall_dollars += other.recall_dollars;
        self.sidecar_dollars += other.sidecar_dollars;
        self.gate += other.gate;
        self.misses += other.misses;
        self.renewals += other.renewals;
        self.renewal_dollars += other.renewal_dollars;
        self.reasoning_drops += other.reasoning_drops;
        self.dropped_reasoning += other.dropped_reasoning;
    }
}
