//! A map that drops what was least recently used once it is over its weight.

use std::hash::Hash;

use lru::LruCache;

pub(crate) struct Bounded<K, V> {
    entries: LruCache<K, (V, usize)>,
    weight: usize,
    most: usize,
}

impl<K: Eq + Hash, V> Bounded<K, V> {
    pub fn new(most: usize) -> Self {
        Self { entries: LruCache::unbounded(), weight: 0, most }
    }

    pub fn get(&mut self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(value, _)| value)
    }

    /// Takes an entry out, and returns it with its weight.
    pub fn take_weighed(&mut self, key: &K) -> Option<(V, usize)> {
        let (value, weight) = self.entries.pop(key)?;
        self.weight -= weight;
        Some((value, weight))
    }

    /// Returns the entries that made room. The newest stays, whatever it weighs.
    pub fn put(&mut self, key: K, value: V, weight: usize) -> Vec<(K, V)> {
        self.take_weighed(&key);
        self.weight += weight;
        let mut evicted = Vec::new();
        while self.weight > self.most
            && let Some((key, (value, weight))) = self.entries.pop_lru()
        {
            self.weight -= weight;
            evicted.push((key, value));
        }
        self.entries.put(key, (value, weight));
        evicted
    }
}
