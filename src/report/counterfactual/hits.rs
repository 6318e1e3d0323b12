//! What the request that was not sent would have read from the cache.
//!
//! A simulated cache says so, from that request's own markers and the clock. The provider's report on the other request
//! corrects it in all that has nothing to do with tersec: an entry that was there before, lost early, or kept longer.

use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use tersec_backends::cache::{self, Cache, Entry};
use tersec_ir::{CacheKind, CacheRule, Digest, Lifetime, Tokens, Usage};
use tersec_planner::Renewed;

use super::Both;
use super::shape::Shape;
use super::size::Ratio;
use crate::store::bounded::Bounded;

/// The entries that are kept for all credentials, and for one.
const MOST_ENTRIES: usize = 1 << 18;
const MOST_ENTRIES_EACH: usize = MOST_ENTRIES / 4;
/// What a cache weighs besides its entries.
const CACHE_WEIGHT: usize = 8;
/// How far the provider's count of a prefix may be above our estimate of it.
const SLACK: f64 = 1.25;

/// The simulated caches of one process. Through them, conversations share a prompt and a client's keep-alive counts.
#[derive(Clone)]
pub(crate) struct Caches(Arc<Mutex<Bounded<Digest, Cache>>>);

/// What one turn showed of the cache.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Hits {
    /// In seconds.
    at: u64,
    /// The entries that the request which was not sent would have used, for a worker that has not seen it.
    entries: Vec<(Digest, Entry)>,
    /// What the request that was sent left in the real cache, and for how many seconds.
    cached: Tokens,
    seconds: u64,
    /// How much of what was due the provider has read so far.
    reliability: Ratio,
}

/// What is known of this turn's requests.
pub(super) struct Turn<'a> {
    pub now: u64,
    pub renewed: Option<Renewed>,
    pub rule: &'a CacheRule,
    pub size: Both<Tokens>,
    /// The provider's bill for the one that was sent.
    pub reported: Option<Usage>,
    /// Whether each only adds to the last turn's.
    pub extends: Both<bool>,
}

impl Caches {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Bounded::new(MOST_ENTRIES))))
    }

    /// Runs `work` on the cache of `owner`, a credential and a model.
    pub(super) fn with<T>(&self, owner: Digest, work: impl FnOnce(&mut Cache) -> T) -> T {
        let mut caches = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut cache, _) = caches.take_weighed(&owner).unwrap_or_default();
        let result = work(&mut cache);
        if cache.entries.len() > MOST_ENTRIES_EACH {
            let mut times: Vec<_> = cache.entries.values().map(|entry| entry.last_used).collect();
            let (_, &mut median, _) = times.select_nth_unstable(MOST_ENTRIES_EACH / 2);
            cache.entries.retain(|_, entry| entry.last_used > median);
        }
        let weight = CACHE_WEIGHT + cache.entries.len();
        caches.put(owner, cache, weight);
        result
    }
}

impl Turn<'_> {
    /// The bill for the request that was sent, where the provider gave none. The planner `predicted` a bill for it.
    pub fn assume(&self, sent: &mut Shape, predicted: Usage, last: Option<&Hits>) -> Usage {
        let total = self.size.sent;
        sent.resize(total, |_| None);
        let cached = match last {
            Some(last) if self.extends.sent && last.is_warm(self.now) => last.cached,
            _ => total.scaled(predicted.read.float() / predicted.total().float().max(1.0)),
        };
        let read = cache::readable(cached.min(total), total, self.rule);
        cache::bill(&sent.prefixes, total, &sent.markers, read, self.rule)
    }

    /// What the request that was not sent reads from `cache`, if the other was `billed` so. Its shape is resized.
    pub fn read(
        &self,
        cache: &mut Cache,
        shapes: &mut Both<Shape>,
        billed: Usage,
        last: Option<&Hits>,
    ) -> (Tokens, Hits) {
        let Both { sent, unsent } = shapes;
        let mut reliability = last.map(|last| last.reliability).unwrap_or_default();
        let mut share = reliability.or(1.0);
        if let Some(last) = last {
            last.restore(cache, self.last_use(last, unsent, billed));
            if let Some(due) = self.due(last) {
                let found = billed.read.min(due);
                reliability.add(found.float(), due.float());
                share = found.float() / due.float();
            }
        }

        match self.counted_prefix(sent, unsent) {
            Some((counted, size)) => unsent.resize(self.size.unsent, |key| (key == counted).then_some(size)),
            None => unsent.resize(self.size.unsent, |key| Some(cache.entries.get(&key)?.tokens)),
        }
        let known = unsent.prefixes.iter().rfind(|prefix| cache.entries.contains_key(&prefix.key));
        let known = known.map_or(Tokens(0), |prefix| prefix.tokens);
        let simulated = cache.send(&unsent.prefixes, self.size.unsent, &unsent.markers, self.now, self.rule);
        let mut read = simulated.read.scaled(share);
        // Where the last turn does not explain what was read, another conversation has left it.
        if !self.extends.sent && !self.extends.unsent {
            let warm = self.warm_before(unsent, billed);
            // What is known to have expired was kept only by the other request's lifetimes.
            let has_expired = simulated.read.scaled(SLACK) < known && warm <= known.scaled(SLACK);
            if !has_expired {
                read = read.max(warm);
            }
        }

        let hits = Hits {
            at: self.now,
            entries: self.entries(cache, unsent),
            cached: left_in_cache(billed, self.rule),
            seconds: self.rule.seconds_for(sent.lifetime().unwrap_or(Lifetime::Short)),
            reliability,
        };
        (read, hits)
    }

    /// The key and the size of what the provider has cached, if both requests start with it and go on after it.
    ///
    /// A marked prompt and the uncached text after it may count quite differently, and this says where they part.
    fn counted_prefix(&self, sent: &Shape, unsent: &Shape) -> Option<(Digest, Tokens)> {
        let billed = self.reported.filter(|_| self.rule.kind == CacheKind::Marked)?;
        let index = sent.markers.last()?.index;
        let key = sent.prefixes[index].key;
        let is_shared = index + 1 < unsent.prefixes.len() && unsent.prefixes[index].key == key;
        let size = billed.total() - billed.plain;
        if is_shared && size > Tokens(0) { Some((key, size)) } else { None }
    }

    /// What the request that was sent must read unless the provider has lost it, if that can be told.
    fn due(&self, last: &Hits) -> Option<Tokens> {
        if self.reported.is_none() || !self.extends.sent || !last.is_warm(self.now) {
            return None;
        }
        let due = cache::readable(last.cached, self.size.sent, self.rule);
        if due > Tokens(0) { Some(due) } else { None }
    }

    /// When the entries of the `last` turn count as used, if the other request was `billed` so.
    fn last_use(&self, last: &Hits, unsent: &Shape, billed: Usage) -> u64 {
        match self.renewed {
            // The caller's own keep-alive, which another worker may have taken.
            Some(Renewed { at, count: 0 }) => at,
            None if self.has_outlived(last, unsent, billed) => self.now,
            _ => last.at,
        }
    }

    /// Whether the provider has kept the one request by itself, and so would have kept the other.
    fn has_outlived(&self, last: &Hits, unsent: &Shape, billed: Usage) -> bool {
        if self.rule.kind == CacheKind::Automatic {
            return billed.read > Tokens(0);
        }
        let asks_for_as_long =
            self.rule.seconds_for(unsent.lifetime().unwrap_or(Lifetime::Short)) >= last.seconds;
        asks_for_as_long && self.extends.sent && billed.read >= last.cached
    }

    /// What `unsent` would have found of what the other request did: a prompt that an earlier session left, say.
    fn warm_before(&self, unsent: &Shape, billed: Usage) -> Tokens {
        let reach = match self.rule.kind {
            CacheKind::Automatic => self.size.unsent,
            _ => unsent.markers.last().map_or(Tokens(0), |last| unsent.prefixes[last.index].tokens),
        };
        let only_in_sent = self.size.sent - self.size.unsent;
        (billed.read - only_in_sent).min(reach)
    }

    /// The live entries at the markers of `unsent`, and at its end.
    fn entries(&self, cache: &Cache, unsent: &Shape) -> Vec<(Digest, Entry)> {
        let mut keys: Vec<_> = unsent.markers.iter().map(|it| unsent.prefixes[it.index].key).collect();
        keys.extend(unsent.prefixes.last().map(|last| last.key));
        keys.dedup();
        let entries = keys.into_iter().filter_map(|key| Some((key, *cache.entries.get(&key)?)));
        entries.filter(|(_, entry)| entry.is_alive(self.now, self.rule)).collect()
    }
}

impl Hits {
    /// Whether the real cache must still hold the request that was sent.
    fn is_warm(&self, now: u64) -> bool {
        now.saturating_sub(self.at) < self.seconds
    }

    /// Puts its entries into `cache`, as used at `last_use` or later.
    fn restore(&self, cache: &mut Cache, last_use: u64) {
        for &(key, own) in &self.entries {
            let entry = cache.entries.entry(key).or_insert(own);
            entry.tokens = own.tokens;
            entry.last_used = entry.last_used.max(last_use);
        }
    }
}

/// Whether the host billed no write for a request that asked for one. It would have billed none for the other either.
pub(super) fn charges_no_writes(billed: Usage, sent: &Shape, rule: &CacheRule) -> bool {
    let marks_end = sent.markers.last().is_some_and(|last| last.index + 1 == sent.prefixes.len());
    let asks_for_write = rule.kind == CacheKind::Automatic || marks_end && billed.plain >= rule.minimum;
    asks_for_write && billed.written + billed.written_long == Tokens(0)
}

/// What the next request can read of one that was `billed` so.
fn left_in_cache(billed: Usage, rule: &CacheRule) -> Tokens {
    let written = billed.written + billed.written_long;
    let reports_writes = written > Tokens(0) || rule.kind == CacheKind::Marked && billed.read > Tokens(0);
    let cached = if reports_writes { billed.read + written } else { billed.total() };
    if cached >= rule.minimum { cached } else { Tokens(0) }
}
