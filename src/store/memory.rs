//! The store in this process's memory.

use std::sync::{Mutex, PoisonError};

use super::{Result, Store};
use crate::store::bounded::Bounded;

/// What the map spends on an entry besides its text.
const OVERHEAD: usize = 96;

/// This process's memory. Past its size, the entries that were least recently used are dropped.
pub struct MemoryStore(Mutex<Bounded<String>>);

impl MemoryStore {
    /// A store of at most `bytes`.
    pub fn new(bytes: usize) -> Self {
        Self(Mutex::new(Bounded::new(bytes)))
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
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(keys.iter().map(|key| entries.get(key).cloned()).collect())
    }

    fn put(&self, new: &[(String, String)]) -> Result<()> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for (key, text) in new {
            entries.put(key.clone(), text.clone(), key.len() + text.len() + OVERHEAD);
        }
        Ok(())
    }
}
