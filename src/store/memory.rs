//! The store in this process's memory.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Result, Store};
use crate::store::bounded::Bounded;

/// What the map spends on an entry besides its text.
const OVERHEAD: usize = 96;

/// This process's memory, for several exchangers to share. Past its size, the entries that were least recently used are dropped.
pub struct MemoryStore(Mutex<Bounded<String, String>>);

impl MemoryStore {
    /// A store of at most `bytes`.
    pub fn new(bytes: usize) -> Self {
        Self(Mutex::new(Bounded::new(bytes)))
    }

    /// Erases an entry.
    pub fn remove(&self, key: &str) {
        self.entries().take_weighed(&key.to_owned());
    }

    fn entries(&self) -> MutexGuard<'_, Bounded<String, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A store of 256 MiB.
impl Default for MemoryStore {
    fn default() -> Self {
        Self::new(256 << 20)
    }
}

impl Store for MemoryStore {
    fn get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        let mut entries = self.entries();
        Ok(keys.iter().map(|key| entries.get(key).cloned()).collect())
    }

    fn put(&self, new: &[(String, String)]) -> Result<()> {
        let mut entries = self.entries();
        for (key, text) in new {
            entries.put(key.clone(), text.clone(), key.len() + text.len() + OVERHEAD);
        }
        Ok(())
    }
}
