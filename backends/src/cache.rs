//! A provider's prompt cache, simulated from the requests alone.
//!
//! It bills requests that were never sent: a replay's, and the caller's own in place of a compiled one. The planner has
//! a model of its own, so that it is not judged by its own beliefs.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tersec_ir::{CacheKind, CacheRule, Digest, Kind, Lifetime, Role, Tokens, Usage};

use crate::lower::Lowered;

/// The prefixes that have been cached, by their keys.
#[derive(Default)]
pub struct Cache {
    /// Those that have expired stay, since their sizes are still worth knowing.
    pub entries: FxHashMap<Digest, Entry>,
}

/// One cached prefix.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Its size.
    pub tokens: Tokens,
    /// When it was last read or written, in seconds.
    pub last_used: u64,
    /// How long it outlives that.
    pub lifetime: Lifetime,
}

/// A request up to and including one fragment.
#[derive(Clone, Copy, Debug)]
pub struct Prefix {
    /// Equal for prefixes that are the same to the provider.
    pub key: Digest,
    /// Its size.
    pub tokens: Tokens,
    /// Its place when looking back from a marker. A run of calls, or of results, has one.
    pub position: usize,
}

/// A request to cache the prefix that ends with the fragment at `index`.
#[derive(Clone, Copy, Debug)]
pub struct Marker {
    /// The index of that fragment, and so of the prefix.
    pub index: usize,
    /// How long the entry lives.
    pub lifetime: Lifetime,
}

/// The number of leading fragments that are tools and system text.
pub fn preamble(request: &Lowered) -> usize {
    request.fragments.iter().take_while(|fragment| fragment.role == Role::System).count()
}

/// Each prefix of `request` that could be cached.
pub fn prefixes(request: &Lowered, rule: &CacheRule) -> Vec<Prefix> {
    let fragments = &request.fragments[..request.fragments.len() - request.frame.trailing];
    let has_images = rule.keyed_on_images && fragments.iter().any(|fragment| fragment.kind == Kind::Image);
    let preamble = preamble(request);
    let mut key = Digest::default();
    let mut tokens = request.frame.hidden;
    let mut position = 0;
    let mut prefixes = Vec::with_capacity(fragments.len());
    for (index, fragment) in fragments.iter().enumerate() {
        // A change of settings, or the first image, forfeits the cached messages but not the preamble.
        if index == preamble {
            key = key.then(request.frame.setup).and([u8::from(has_images)]);
        }
        let continues_run = matches!(fragment.kind, Kind::Call | Kind::Result)
            && index > 0
            && fragments[index - 1].kind == fragment.kind;
        if !continues_run {
            position += 1;
        }
        // What the provider has since taken out of the model's sight is no part of the prefix.
        if !fragment.unseen {
            key = key.then(fragment.digest);
        }
        tokens += fragment.tokens;
        prefixes.push(Prefix { key, tokens, position });
    }
    prefixes
}

/// The markers that the body of `request` has on its first `cacheable` fragments, and any that the provider adds.
pub fn markers(request: &Lowered, cacheable: usize, kind: CacheKind) -> Vec<Marker> {
    let frame = &request.frame;
    let given =
        frame.markers.iter().map(|given| Marker { index: given.after.index(), lifetime: given.lifetime });
    let mut markers: Vec<_> = given.filter(|marker| marker.index < cacheable).collect();
    // Such a provider marks the end by itself, unless the request tells it not to. That does not cut short a long-lived
    // marker in the same place.
    if kind == CacheKind::Implicit
        && !frame.manual_cache
        && let Some(index) = cacheable.checked_sub(1)
        && !markers.iter().any(|marker| marker.index == index && marker.lifetime == Lifetime::Long)
    {
        markers.push(Marker { index, lifetime: frame.lifetime.unwrap_or(Lifetime::Short) });
    }
    markers
}

/// The bill for a request of `total` tokens that finds its first `read` in the cache.
pub fn bill(prefixes: &[Prefix], total: Tokens, markers: &[Marker], read: Tokens, rule: &CacheRule) -> Usage {
    let mut usage = Usage { read, ..Usage::default() };
    let markers = in_effect(markers, prefixes, rule);
    // All that is written up to the last long-lived marker is at that marker's price.
    let last_long = markers.iter().rposition(|marker| marker.lifetime == Lifetime::Long);
    for (rank, marker) in markers.iter().enumerate() {
        let new = prefixes[marker.index].tokens - usage.total();
        if last_long.is_some_and(|last| rank <= last) {
            usage.written_long += new;
        } else {
            usage.written += new;
        }
    }
    Usage { plain: total - usage.total(), ..usage }
}

/// What a request of `total` tokens is billed as a read, if its first `cached` are in the cache.
pub fn readable(cached: Tokens, total: Tokens, rule: &CacheRule) -> Tokens {
    let read = if total - cached < rule.holdback { cached - rule.holdback } else { cached };
    Tokens(read.0 - read.0 % rule.step.max(1))
}

impl Cache {
    /// Bills a request of `total` tokens that is sent at `now`, and keeps what it writes.
    pub fn send(
        &mut self,
        prefixes: &[Prefix],
        total: Tokens,
        markers: &[Marker],
        now: u64,
        rule: &CacheRule,
    ) -> Usage {
        let effective = in_effect(markers, prefixes, rule);
        let hit = self.longest_hit(prefixes, &effective, now, rule);
        for &Marker { index, lifetime } in &effective {
            let Prefix { key, tokens, .. } = prefixes[index];
            if hit.is_none_or(|hit| hit < index) {
                self.entries.insert(key, Entry { tokens, last_used: now, lifetime });
            }
        }
        // Behind the hit a marker writes nothing, and only keeps alive what is there.
        for index in effective.iter().map(|marker| marker.index).chain(hit) {
            if let Some(entry) = self.entries.get_mut(&prefixes[index].key)
                && entry.is_alive(now, rule)
            {
                entry.last_used = now;
            }
        }
        let cached = hit.map_or(Tokens(0), |hit| prefixes[hit].tokens);
        bill(prefixes, total, markers, readable(cached, total, rule), rule)
    }

    /// The longest cached prefix that the provider finds: it looks back only so far from each marker.
    fn longest_hit(
        &self,
        prefixes: &[Prefix],
        markers: &[Marker],
        now: u64,
        rule: &CacheRule,
    ) -> Option<usize> {
        let is_cached = |index: usize| {
            self.entries.get(&prefixes[index].key).is_some_and(|entry| entry.is_alive(now, rule))
        };
        let is_in_reach = |index: usize| {
            let next = markers.get(markers.partition_point(|marker| marker.index < index));
            next.is_some_and(|next| {
                prefixes[next.index].position - prefixes[index].position < rule.look_back.max(1)
            })
        };
        (0..prefixes.len()).rfind(|&index| is_cached(index) && is_in_reach(index))
    }
}

impl Entry {
    /// Whether it can still be read at `now`.
    pub fn is_alive(&self, now: u64, rule: &CacheRule) -> bool {
        now.saturating_sub(self.last_used) < rule.seconds_for(self.lifetime)
    }
}

/// The markers that make entries. An automatic cache acts as if every fragment had one.
fn in_effect(markers: &[Marker], prefixes: &[Prefix], rule: &CacheRule) -> Vec<Marker> {
    let mut markers = match rule.kind {
        CacheKind::Automatic => {
            (0..prefixes.len()).map(|index| Marker { index, lifetime: Lifetime::Short }).collect()
        }
        _ => markers.to_vec(),
    };
    markers.retain(|marker| prefixes[marker.index].tokens >= rule.minimum);
    markers
}
