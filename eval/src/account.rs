//! One way to mark the requests of a replay, and what the provider's cache then does with them.
//!
//! A log's usage shows things that no rule foresees: a prompt that other sessions had cached, an entry that outlasted its
//! lifetime, a miss with no pause. They would have befallen a compiled request too, so every account gets them.

use rustc_hash::FxHashMap;
use tersec_backends::Lowered;
use tersec_backends::cache::{self, Cache, Marker};
use tersec_ir::{Lifetime, Usage};

use crate::facts::Facts;
use crate::marking::Reach;
use crate::outcome::Outcome;
use crate::sizes::Measured;

pub(crate) struct Account {
    marking: Marking,
    /// One for each model.
    caches: FxHashMap<String, Cache>,
    pub charges: Vec<Outcome>,
}

/// Where the cache markers of the requests are.
#[derive(Clone, Copy)]
pub(crate) enum Marking {
    /// Where the bodies have them.
    AsSent,
    /// Where the caller had them, with this lifetime unless the log shows another.
    Callers(Reach, Lifetime),
}

/// A request on its way to the provider.
pub(crate) struct Sending<'a> {
    pub request: &'a Lowered,
    pub measured: &'a Measured,
    pub facts: &'a Facts,
    /// How much the caller had marked, when it sent the plain request.
    pub reach: Reach,
    pub now: u64,
    /// When the last request was sent.
    pub last: u64,
}

impl Account {
    pub fn new(marking: Marking) -> Self {
        Self { marking, caches: FxHashMap::default(), charges: Vec::new() }
    }

    /// What the provider bills for the input of a request.
    pub fn send(&mut self, sending: &Sending) -> Usage {
        let Sending { measured, facts, now, last, .. } = *sending;
        let rule = &facts.model.profile.cache;
        let markers = self.marking.markers(sending);
        let cache = self.caches.entry(facts.model.name.clone()).or_default();
        let Some(Usage { read: logged_read, .. }) = facts.input else {
            return cache.send(&measured.prefixes, measured.total, &markers, now, rule);
        };

        let has_outlasted = facts.is_cold && logged_read > measured.plain_preamble;
        if has_outlasted {
            for entry in cache.entries.values_mut().filter(|entry| entry.last_used >= last) {
                entry.last_used = now;
            }
        }
        let mut read = cache.send(&measured.prefixes, measured.total, &markers, now, rule).read;
        // Where the pause explains a miss, a longer lifetime or a renewal may have spared it.
        let is_beyond_help = !facts.is_cold || has_outlasted;
        if is_beyond_help && sending.reach == Reach::Everything {
            read = read.min(measured.standing_for(logged_read));
        }
        read = read.max(logged_read.min(measured.preamble)).min(measured.total);
        cache::bill(&measured.prefixes, measured.total, &markers, read, rule)
    }

    /// Sends the last request again for no output, and adds that to its charge.
    pub fn renew(&mut self, sending: &Sending) {
        let Sending { measured, facts, now, .. } = *sending;
        let profile = &facts.model.profile;
        let markers = self.marking.markers(sending);
        let cache = self.caches.entry(facts.model.name.clone()).or_default();
        let usage = cache.send(&measured.prefixes, measured.total, &markers, now, &profile.cache);
        if facts.is_billed
            && let Some(charge) = self.charges.last_mut()
        {
            let dollars = facts.invoice.map_or(1.0, |invoice| invoice.factor) * profile.dollars(usage);
            *charge += Outcome { dollars, renewals: 1, renewal_dollars: dollars, ..Outcome::default() };
        }
    }

    pub fn dollars(&self) -> f64 {
        self.charges.iter().map(|charge| charge.dollars).sum()
    }
}

impl Marking {
    fn markers(self, sending: &Sending) -> Vec<Marker> {
        let Sending { request, measured, facts, .. } = *sending;
        let cacheable = measured.prefixes.len();
        let Self::Callers(reach, usual_lifetime) = self else {
            return cache::markers(request, cacheable, facts.model.profile.cache.kind);
        };
        let lifetime = facts.lifetime.unwrap_or(usual_lifetime);
        let ends = reach.ends(cache::preamble(request), cacheable);
        ends.into_iter().filter_map(|count| Some(Marker { index: count.checked_sub(1)?, lifetime })).collect()
    }
}
