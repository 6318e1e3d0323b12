//! The latest requests under each credential, from which the planner learns what part of a request recurs.

use std::sync::{Arc, Mutex, PoisonError};

use tersec_backends::{HistoryKey, Trail};
use tersec_planner::Siblings;

use crate::store::bounded::Bounded;

/// Each takes a megabyte at most.
const MOST_APPLICATIONS: usize = 128;

pub(super) struct Applications(Mutex<Bounded<HistoryKey, Arc<Siblings>>>);

impl Applications {
    pub fn new() -> Self {
        Self(Mutex::new(Bounded::new(MOST_APPLICATIONS)))
    }

    /// The requests that share a provider's cache with the one of `trail`.
    pub fn siblings(&self, trail: &Trail, model: &str) -> Arc<Siblings> {
        let key = trail.key_of_cache(model);
        let mut applications = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let siblings = applications.get(&key).cloned().unwrap_or_default();
        applications.put(key, Arc::clone(&siblings), 1);
        siblings
    }
}
