//! A provider's prompt cache, simulated from the requests alone.

use rustc_hash::FxHashMap;
use tersec_backends::Lowered;
use tersec_ir::{CacheKind, CacheRule, Digest, Kind, Lifetime, Role, Tokens, Usage};

/// The prefixes that are cached, by their keys.
#[derive(Default)]
pub(crate) struct Cache {
    entries: FxHashMap<Digest, Entry>,
}

struct Entry {
    last_used: u64,
    lifetime: Lifetime,
}

/// A request up to and including one fragment.
pub(crate) struct Prefix {
    key: Digest,
    tokens: Tokens,
    /// Its place when looking back from a marker. A run of calls, or of results, has one.
    position: usize,
}

/// A request to cache the prefix that ends with the fragment at `index`.
#[derive(Clone, Copy)]
pub(crate) struct Marker {
    pub index: usize,
    pub lifetime: Lifetime,
}

/// The number of leading fragments that are tools and system text.
pub(crate) fn preamble(request: &Lowered) -> usize {
    request.fragments.iter().take_while(|fragment| fragment.role == Role::System).count()
}

/// Each prefix of `request` that could be cached.
pub(crate) fn prefixes(request: &Lowered, rule: &CacheRule) -> Vec<Prefix> {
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
        key = key.then(fragment.digest);
        tokens += fragment.tokens;
        prefixes.push(Prefix { key, tokens, position });
    }
    prefixes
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
        self.entries
            .retain(|_, entry| now.saturating_sub(entry.last_used) < rule.seconds_for(entry.lifetime));
        let markers: Vec<_> = match rule.kind {
            CacheKind::Automatic => {
                (0..prefixes.len()).map(|index| Marker { index, lifetime: Lifetime::Short }).collect()
            }
            _ => markers.to_vec(),
        };

        let hit = self.longest_hit(prefixes, &markers, rule);
        let mut read = hit.map_or(Tokens(0), |hit| prefixes[hit].tokens);
        if total - read < rule.holdback {
            read = read - rule.holdback;
        }
        read.0 -= read.0 % rule.step.max(1);

        let mut usage = Usage { read, ..Usage::default() };
        // All that is written up to the last long-lived marker is at that marker's price.
        let last_long =
            markers.iter().rfind(|marker| marker.lifetime == Lifetime::Long).map(|marker| marker.index);
        for marker in &markers {
            let prefix = &prefixes[marker.index];
            if prefix.tokens < rule.minimum || hit.is_some_and(|hit| marker.index <= hit) {
                continue;
            }
            let new = prefix.tokens - usage.total();
            if last_long.is_some_and(|long| marker.index <= long) {
                usage.written_long += new;
            } else {
                usage.written += new;
            }
            self.entries.insert(prefix.key, Entry { last_used: now, lifetime: marker.lifetime });
        }
        // Behind the hit a marker writes nothing, and only keeps alive what is there.
        for index in markers.iter().map(|marker| marker.index).chain(hit) {
            if let Some(entry) = self.entries.get_mut(&prefixes[index].key) {
                entry.last_used = now;
            }
        }
        Usage { plain: total - usage.total(), ..usage }
    }

    /// The longest cached prefix that the provider finds: it looks back only so far from each marker.
    fn longest_hit(&self, prefixes: &[Prefix], markers: &[Marker], rule: &CacheRule) -> Option<usize> {
        let is_in_reach = |index: usize| {
            let next = markers.get(markers.partition_point(|marker| marker.index < index));
            next.is_some_and(|next| {
                prefixes[next.index].position - prefixes[index].position < rule.look_back.max(1)
            })
        };
        (0..prefixes.len())
            .rfind(|&index| self.entries.contains_key(&prefixes[index].key) && is_in_reach(index))
    }
}
