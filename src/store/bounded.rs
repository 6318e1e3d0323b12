//! A map that drops what was least recently used once it is over its weight.

use lru::LruCache;

pub(crate) struct Bounded<V> {
    entries: LruCache<String, (V, usize)>,
    weight: usize,
    most: usize,
}

impl<V> Bounded<V> {
    pub fn new(most: usize) -> Self {
        Self { entries: LruCache::unbounded(), weight: 0, most }
    }

    pub fn get(&mut self, key: &str) -> Option<&V> {
        self.entries.get(key).map(|(value, _)| value)
    }

    pub fn take(&mut self, key: &str) -> Option<V> {
        let (value, weight) = self.entries.pop(key)?;
        self.weight -= weight;
        Some(value)
    }

    /// The newest entry stays, whatever it weighs.
    pub fn put(&mut self, key: String, value: V, weight: usize) {
        self.take(&key);
        self.weight += weight;
        while self.weight > self.most
            && let Some((_, (_, dropped))) = self.entries.pop_lru()
        {
            self.weight -= dropped;
        }
        self.entries.put(key, (value, weight));
    }
}
