//! The novelty gate: a verdict that calls for no action stands for as long as nothing that it depended on changes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// After this many reuses the subject is judged afresh, in case its key misses something that matters.
const MOST_REUSES: u32 = 8;

/// The last verdict on each subject, where that was to do nothing. Stored states hold this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gate {
    verdicts: BTreeMap<String, Verdict>,
    /// The evaluations that were not needed.
    pub avoided: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Verdict {
    /// All that it depended on. It is readable, so that a miss explains itself.
    key: String,
    value: f32,
    reuses: u32,
}

impl Gate {
    /// The verdict to reuse, if `key` is unchanged and no review is due.
    pub fn reuse(&mut self, subject: &str, key: &str) -> Option<f32> {
        let last = self.verdicts.get_mut(subject)?;
        if last.key != key || last.reuses >= MOST_REUSES {
            return None;
        }
        last.reuses += 1;
        self.avoided += 1;
        Some(last.value)
    }

    /// Keeps a fresh verdict that calls for no action.
    pub fn remember(&mut self, subject: &str, key: String, value: f32) {
        self.verdicts.insert(subject.to_owned(), Verdict { key, value, reuses: 0 });
    }

    /// Has `subject` judged afresh next time: its verdict called for action, or its judge failed.
    pub fn forget(&mut self, subject: &str) {
        self.verdicts.remove(subject);
    }
}
