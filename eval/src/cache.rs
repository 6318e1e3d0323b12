//! A provider's prompt cache, simulated from the requests alone.

use rustc_hash::FxHashMap;
use tersec_backends::Lowered;
use tersec_ir::{CacheKind, CacheRule, Digest, Kind, Lifetime, Role, Tokens, Usage};

/// The prefixes that are cached, each with the time of its last use and its lifetime.
#[derive(Default)]
pub(crate) struct Cache(FxHashMap<Digest, (u64, Lifetime)>);

/// A request up to and including one fragment.
pub(crate) struct Prefix {
    key: Digest,
    tokens: Tokens,
    /// Its place when looking back from a marker. A run of calls, or of results, has one.
    place: usize,
}

/// The index of a marked fragment, and how long its entry lives.
pub(crate) type Mark = (usize, Lifetime);

pub(crate) fn preamble(request: &Lowered) -> usize {
    request.fragments.iter().take_while(|fragment| fragment.role == Role::System).count()
}

/// Each prefix of `request` that could be cached.
pub(crate) fn prefixes(request: &Lowered, rule: &CacheRule) -> Vec<Prefix> {
    let fragments = &request.fragments[..request.fragments.len() - request.frame.trailing];
    let has_images = rule.keyed_on_images && fragments.iter().any(|fragment| fragment.kind == Kind::Image);
    let (mut key, mut tokens, mut place, preamble) =
        (Digest::default(), request.frame.hidden, 0, preamble(request));
    let prefix = |index: usize| {
        let fragment = &fragments[index];
        if index == preamble {
            key = key.then(request.frame.setup).and([u8::from(has_images)]);
        }
        let goes_on = index > 0 && fragments[index - 1].kind == fragment.kind;
        place += usize::from(!(goes_on && matches!(fragment.kind, Kind::Call | Kind::Result)));
        (key, tokens) = (key.then(fragment.digest), tokens + fragment.tokens);
        Prefix { key, tokens, place }
    };
    (0..fragments.len()).map(prefix).collect()
}

impl Cache {
    /// Bills a request of `total` tokens that is sent at `now`, and keeps what it writes.
    pub fn send(
        &mut self,
        prefixes: &[Prefix],
        total: Tokens,
        marks: &[Mark],
        now: u64,
        rule: &CacheRule,
    ) -> Usage {
        self.0.retain(|_, &mut (used, lifetime)| now.saturating_sub(used) < rule.seconds_for(lifetime));
        let every: Vec<_>;
        let marks = if rule.kind == CacheKind::Automatic {
            every = (0..prefixes.len()).map(|index| (index, Lifetime::Short)).collect();
            &every
        } else {
            marks
        };
        let is_in_sight = |index: usize| {
            let mark = marks.get(marks.partition_point(|&(marked, _)| marked < index));
            mark.is_some_and(|&(marked, _)| {
                prefixes[marked].place - prefixes[index].place < rule.look_back.max(1)
            })
        };
        let hit = (0..prefixes.len())
            .rfind(|&index| self.0.contains_key(&prefixes[index].key) && is_in_sight(index));
        let cached = hit.map_or(Tokens(0), |hit| prefixes[hit].tokens);
        let mut read = if total - cached < rule.holdback { cached - rule.holdback } else { cached };
        read.0 -= read.0 % rule.step.max(1);

        let mut usage = Usage { read, ..Usage::default() };
        let last_long =
            marks.iter().rfind(|(_, lifetime)| *lifetime == Lifetime::Long).map(|&(index, _)| index);
        for &(index, lifetime) in marks.iter().filter(|&&(index, _)| prefixes[index].tokens >= rule.minimum) {
            if Some(index) > hit {
                let new = prefixes[index].tokens - usage.total();
                *(if Some(index) <= last_long { &mut usage.written_long } else { &mut usage.written }) += new;
                self.0.insert(prefixes[index].key, (now, lifetime));
            }
        }
        // Behind the hit a marker writes nothing, and only keeps alive what is there.
        for index in marks.iter().map(|&(index, _)| index).chain(hit) {
            self.0.entry(prefixes[index].key).and_modify(|(used, _)| *used = now);
        }
        Usage { plain: total - usage.total(), ..usage }
    }
}
