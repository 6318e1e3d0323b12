//! What records add up to: whether the sidecar's choices help.

use std::collections::HashMap;

use serde::Serialize;

use crate::record::{Check, Record};

/// Counts over records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Choices in which the sidecar had no part.
    pub never_asked: usize,
    /// Its answers that were followed.
    pub followed: usize,
    /// Times that it declined.
    pub abstained: usize,
    /// Times that it failed, or its answer did not pass the check.
    pub refused: usize,
    /// Its answers after which the task succeeded.
    pub model_successes: usize,
    /// Those after which it failed.
    pub model_failures: usize,
    /// Choices that were made without its answer, after which the task succeeded. That is not to its credit.
    pub fallback_successes: usize,
    /// Those after which it failed.
    pub fallback_failures: usize,
    /// Choices after which nobody has said how the task went.
    pub unknown: usize,
    /// Results that were hidden.
    pub hidden: usize,
    /// Recalls.
    pub recalls: usize,
}

impl Summary {
    /// Counts `records`, which are in the order in which they were made.
    pub fn of(records: &[Record]) -> Self {
        let mut summary = Self::default();
        // From the end, so that each choice meets the first end of a task that follows it.
        let mut tasks = HashMap::new();
        for record in records.iter().rev() {
            let count = record.content.as_ref().map_or(1, |content| content.count as usize);
            match (record.purpose.as_str(), &record.conversation) {
                (Record::HIDDEN, _) => summary.hidden += count,
                (Record::RECALL, _) => summary.recalls += count,
                (Record::TASK, conversation) => {
                    tasks.insert(conversation, record.succeeded);
                }
                (_, conversation) => {
                    let of_task = tasks.get(conversation).copied().flatten();
                    summary.add_choice(record.check, record.succeeded.or(of_task));
                }
            }
        }
        summary
    }

    fn add_choice(&mut self, check: Check, succeeded: Option<bool>) {
        match check {
            Check::Passed => self.followed += 1,
            Check::NeverAsked => self.never_asked += 1,
            Check::Abstained => self.abstained += 1,
            _ => self.refused += 1,
        }
        match (check, succeeded) {
            (_, None) => self.unknown += 1,
            (Check::Passed, Some(true)) => self.model_successes += 1,
            (Check::Passed, Some(false)) => self.model_failures += 1,
            (_, Some(true)) => self.fallback_successes += 1,
            (_, Some(false)) => self.fallback_failures += 1,
        }
    }
}
