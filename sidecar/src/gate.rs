//! The novelty gate: a verdict that calls for no action stands for as long as nothing that it depended on changes.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// After this many reuses the subject is judged afresh, in case its key misses something that matters.
const MOST_REUSES: u32 = 8;
/// Past this many subjects, one is forgotten for each that is added.
const MOST_SUBJECTS: usize = 4096;

/// The last verdict on each subject, where that was to do nothing. Stored states hold this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gate<Value = f32> {
    verdicts: BTreeMap<String, Verdict<Value>>,
    /// All the evaluations that were not needed.
    pub avoided: u64,
    /// What it has let through and spared, until someone takes that.
    #[serde(skip)]
    pub counts: GateCounts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Verdict<Value> {
    /// All that it depended on. It is readable, so that a miss explains itself.
    key: String,
    value: Value,
    reuses: u32,
}

/// The runs of scorers and the questions to the sidecar that came to the novelty gate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(as = "ShownCounts"))]
#[serde(default, into = "ShownCounts")]
pub struct GateCounts {
    /// Those that were made.
    pub fresh: u32,
    /// Those for which an earlier verdict was reused.
    pub reused: u32,
}

impl<Value: Clone> Gate<Value> {
    /// The verdict to reuse, if `key` is unchanged and no review is due. Otherwise the subject must be judged.
    pub fn reuse(&mut self, subject: &str, key: &str) -> Option<Value> {
        match self.verdicts.get_mut(subject) {
            Some(last) if last.key == key && last.reuses < MOST_REUSES => {
                last.reuses += 1;
                self.avoided += 1;
                self.counts += GateCounts { fresh: 0, reused: 1 };
                Some(last.value.clone())
            }
            _ => {
                self.counts += GateCounts { fresh: 1, reused: 0 };
                None
            }
        }
    }

    /// Keeps a fresh verdict that calls for no action.
    pub fn remember(&mut self, subject: &str, key: String, value: Value) {
        if self.verdicts.len() >= MOST_SUBJECTS {
            self.verdicts.pop_first();
        }
        self.verdicts.insert(subject.to_owned(), Verdict { key, value, reuses: 0 });
    }

    /// Has `subject` judged afresh next time: its verdict called for action, or its judge failed.
    pub fn forget(&mut self, subject: &str) {
        self.verdicts.remove(subject);
    }
}

impl GateCounts {
    /// How [`Self::spared`] is worked out.
    pub const FORMULA: &str = "reused / (fresh + reused)";

    /// An estimate of the share of that work which the gate spared. It takes each evaluation to be worth the same.
    pub fn spared(self) -> f64 {
        f64::from(self.reused) / (f64::from(self.fresh) + f64::from(self.reused)).max(1.0)
    }
}

impl AddAssign for GateCounts {
    fn add_assign(&mut self, more: Self) {
        self.fresh = self.fresh.saturating_add(more.fresh);
        self.reused = self.reused.saturating_add(more.reused);
    }
}

/// The counts as they are shown. The estimate goes wherever they go, and never without its formula.
#[derive(Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
struct ShownCounts {
    fresh: u32,
    reused: u32,
    spared: f64,
    formula: &'static str,
}

impl From<GateCounts> for ShownCounts {
    fn from(counts: GateCounts) -> Self {
        let GateCounts { fresh, reused } = counts;
        Self { fresh, reused, spared: counts.spared(), formula: GateCounts::FORMULA }
    }
}
