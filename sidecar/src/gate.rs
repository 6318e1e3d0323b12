//! The novelty gate: a passive verdict stands for as long as nothing that it depended on changes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// After this many reuses a review is due.
const MOST_REUSES: u32 = 8;

/// The last passive verdict on each subject.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gate {
    verdicts: BTreeMap<String, Passive>,
    /// The evaluations that were not needed.
    pub avoided: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Passive {
    /// Readable, so that a miss explains itself.
    key: String,
    value: f32,
    reuses: u32,
}

impl Gate {
    /// The verdict to reuse, if `key` is unchanged and no review is due. A reuse is no new evidence.
    pub fn reuse(&mut self, subject: &str, key: &str) -> Option<f32> {
        let last =
            self.verdicts.get_mut(subject).filter(|last| last.key == key && last.reuses < MOST_REUSES)?;
        last.reuses += 1;
        self.avoided += 1;
        Some(last.value)
    }

    /// Notes a fresh evaluation. Give `None` for an active verdict or a failure, or to force a review.
    pub fn note(&mut self, subject: &str, passive: Option<(String, f32)>) {
        match passive {
            Some((key, value)) => {
                drop(self.verdicts.insert(subject.to_owned(), Passive { key, value, reuses: 0 }))
            }
            None => drop(self.verdicts.remove(subject)),
        }
    }
}
