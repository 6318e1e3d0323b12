//! What the provider's cache is believed to hold of one sequence of requests.

use tersec_ir::{CacheKind, CacheRule, FragmentId, History, Lifetime, Marker, Tokens, Usage};

#[derive(Clone, Debug, Default)]
pub(crate) struct Cache {
    /// In order of their ends. An automatic cache has one, and serves any prefix of it.
    entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    /// The number of fragments in it.
    end: usize,
    lifetime: Lifetime,
    idle_seconds: u64,
    /// The last request marked it, so sending that again renews it.
    is_in_use: bool,
}

impl Entry {
    fn new(end: usize, lifetime: Lifetime) -> Self {
        Self { end, lifetime, idle_seconds: 0, is_in_use: true }
    }
}

impl Cache {
    /// Lets `seconds` pass. What the last request used was `renewed` so many seconds before their end, if at all.
    pub fn wait(&mut self, seconds: u64, renewed: Option<u64>, rule: &CacheRule) {
        self.entries.retain_mut(|entry| {
            entry.idle_seconds = match renewed {
                Some(since) if entry.is_in_use => since,
                _ => entry.idle_seconds.saturating_add(seconds),
            };
            entry.idle_seconds < rule.seconds_for(entry.lifetime)
        });
    }

    /// Forgets what lies past the first `intact` fragments.
    pub fn cut(&mut self, intact: usize, rule: &CacheRule) {
        match rule.kind {
            CacheKind::Automatic => {
                for entry in &mut self.entries {
                    entry.end = entry.end.min(intact);
                }
            }
            _ => self.entries.retain(|entry| entry.end <= intact),
        }
    }

    /// The fragments that are read from the cache if the first `intact` are unchanged.
    pub fn hit(&self, intact: usize, rule: &CacheRule) -> usize {
        let mut ends = self.entries.iter().map(|entry| entry.end);
        match rule.kind {
            CacheKind::Automatic => ends.next_back().map(|end| end.min(intact)),
            _ => ends.rfind(|&end| end <= intact),
        }
        .unwrap_or(0)
    }

    /// Bills a request of `len` fragments whose first `n` take `upto(n)` tokens, and keeps what it writes.
    pub fn send(
        &mut self,
        len: usize,
        markers: &[Marker],
        upto: impl Fn(usize) -> Tokens,
        rule: &CacheRule,
    ) -> Usage {
        let hit = self.hit(len, rule);
        let total = upto(len);
        let mut read = if hit > 0 && upto(hit) >= rule.minimum { upto(hit) } else { Tokens(0) };
        if total - read < rule.holdback {
            read = read - rule.holdback;
        }
        read.0 -= read.0 % rule.step.max(1);
        if rule.kind == CacheKind::Automatic {
            let entry = Entry::new(len, Lifetime::Short);
            self.entries = Vec::from_iter((total >= rule.minimum).then_some(entry));
            let written = if total >= rule.minimum { total - read } else { Tokens(0) };
            return Usage { read, written, plain: total - read - written, ..Usage::default() };
        }
        let mut usage = Usage { read, ..Usage::default() };
        for entry in &mut self.entries {
            entry.is_in_use = false;
            // A read renews an entry, whether or not it is marked again.
            if entry.end == hit {
                entry.idle_seconds = 0;
            }
        }
        for (index, marker) in markers.iter().enumerate() {
            let end = marker.after.index() + 1;
            if let Some(entry) = self.entries.iter_mut().find(|entry| entry.end == end) {
                *entry = Entry::new(end, entry.lifetime);
            } else if end > hit && upto(end) >= rule.minimum {
                // Each token is billed at the longest lifetime that covers it.
                let is_long = markers[index..].iter().any(|marker| marker.lifetime == Lifetime::Long);
                let new = upto(end) - usage.total();
                if is_long {
                    usage.written_long += new;
                } else {
                    usage.written += new;
                }
                self.entries.push(Entry::new(end, marker.lifetime));
            }
        }
        Usage { plain: total - usage.total(), ..usage }
    }
}

/// What a careful caller would mark: the end of the preamble, and the end.
pub(crate) fn usual_markers(history: &History, lifetime: Lifetime, rule: &CacheRule) -> Vec<Marker> {
    let mut ends = vec![history.preamble(), history.len()];
    ends.dedup();
    let ends = ends.into_iter().filter(|&end| end > 0 && rule.kind != CacheKind::Automatic);
    ends.map(|end| Marker { after: FragmentId::new(end - 1), lifetime }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: CacheRule = CacheRule {
        kind: CacheKind::Marked,
        minimum: Tokens(1024),
        step: 1,
        holdback: Tokens(0),
        markers: 4,
        look_back: 20,
        seconds: 300,
        long_seconds: Some(3600),
        keyed_on_images: false,
    };

    /// Sends five fragments of 1,000 tokens, and returns what is read, written short and written long.
    fn send(cache: &mut Cache, markers: &[(usize, Lifetime)]) -> [u32; 3] {
        let markers: Vec<_> = markers
            .iter()
            .map(|&(end, lifetime)| Marker { after: FragmentId::new(end - 1), lifetime })
            .collect();
        let usage = cache.send(5, &markers, |count| Tokens(count as u32 * 1000), &RULE);
        [usage.read.0, usage.written.0, usage.written_long.0]
    }

    #[test]
    fn mixed_lifetimes_are_billed_as_documented() {
        use Lifetime::{Long, Short};
        assert_eq!(send(&mut Cache::default(), &[(2, Short), (5, Long)]), [0, 0, 5000]);
        let mut cache = Cache::default();
        assert_eq!(send(&mut cache, &[(2, Long), (5, Short)]), [0, 3000, 2000]);
        cache.wait(600, None, &RULE);
        assert_eq!(send(&mut cache, &[(5, Short)]), [2000, 3000, 0]);
        assert_eq!(send(&mut Cache::default(), &[(1, Short)]), [0, 0, 0]);
    }

    #[test]
    fn a_renewal_keeps_only_what_the_last_request_marked() {
        let mut cache = Cache::default();
        send(&mut cache, &[(2, Lifetime::Short), (3, Lifetime::Short)]);
        send(&mut cache, &[(2, Lifetime::Short), (5, Lifetime::Short)]);
        cache.wait(900, Some(100), &RULE);
        assert_eq!([cache.hit(4, &RULE), cache.hit(5, &RULE)], [2, 5]);
    }
}
