//! Adds up the bill of one replay.

use std::iter::Sum;
use std::ops::AddAssign;
use std::sync::Arc;

use serde::Serialize;
use tersec_backends::Lowered;
use tersec_ir::{CacheKind, FragmentId, Lifetime, Result, Tokens, Usage};

use crate::cache::{self, Cache, Mark};
use crate::judge::Judge;
use crate::recording::Recording;

/// The seconds between two requests, where a recording has no times.
const PACE: u64 = 24;
/// The output tokens of a recall call.
const RECALL_CALL: Tokens = Tokens(60);
/// The requests for which recalled content is paid for, unless reasoning binds it for good.
const RECALL_STAYS: usize = 8;
/// What a strong model's own recalls cost in blind reading, over those that the judge finds.
const READER_FACTOR: f64 = 2.3;

/// Bills the requests of a recording as they were sent, with a recall wherever a reply quotes what was hidden.
pub struct Till<'a> {
    recording: &'a Recording,
    judge: Judge<'a>,
    /// Each way to mark the requests, with its cache and its bill. The cheapest counts.
    accounts: Vec<(Option<Lifetime>, Cache, Vec<Outcome>)>,
    last: Arc<Lowered>,
    now: u64,
    /// Recalled fragments, each with the last request that carries it.
    carried: Vec<(FragmentId, usize)>,
}

/// Where the cache markers of the requests are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marking {
    /// Where the bodies have them.
    AsSent,
    /// Where a careful caller would put them: after the system prompt and at the end, with the better lifetime.
    Usual,
}

/// What a run of requests came to, recalls included.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The number of requests.
    pub requests: u64,
    /// The bill for their input.
    pub dollars: f64,
    /// Their tokens.
    pub tokens: u64,
    /// Those read from the cache.
    pub cached_tokens: u64,
    /// The requests that would have needed a recall.
    pub recalls: u64,
    /// The part of `dollars` that those recalls cost.
    pub recall_dollars: f64,
    /// The time spent compiling.
    pub compile_seconds: f64,
}

impl Outcome {
    /// The bill if recalls cost what they did in blind reading, which is more than a recorded reply shows.
    pub fn cautious_dollars(&self) -> f64 {
        self.dollars + (READER_FACTOR - 1.0) * self.recall_dollars
    }
}

impl AddAssign for Outcome {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.dollars += other.dollars;
        self.tokens += other.tokens;
        self.cached_tokens += other.cached_tokens;
        self.recalls += other.recalls;
        self.recall_dollars += other.recall_dollars;
        self.compile_seconds += other.compile_seconds;
    }
}

impl Sum for Outcome {
    fn sum<I: Iterator<Item = Self>>(outcomes: I) -> Self {
        outcomes.fold(Self::default(), |mut total, outcome| {
            total += outcome;
            total
        })
    }
}

impl<'a> Till<'a> {
    /// A till with nothing charged yet.
    pub fn new(recording: &'a Recording, marking: Marking) -> Self {
        let lifetimes = match marking {
            Marking::AsSent => vec![None],
            Marking::Usual if recording.profile.cache.long_seconds.is_none() => vec![Some(Lifetime::Short)],
            Marking::Usual => vec![Some(Lifetime::Short), Some(Lifetime::Long)],
        };
        let accounts = lifetimes.into_iter().map(|usual| (usual, Cache::default(), Vec::new())).collect();
        let (judge, last) = (Judge::new(&recording.whole.fragments), Arc::clone(&recording.whole));
        Self { recording, judge, accounts, last, now: 0, carried: Vec::new() }
    }

    /// Charges for `body`, sent as the request at `index`, and returns what its reply had to recall.
    pub fn charge(&mut self, index: usize, body: &str) -> Result<Vec<FragmentId>> {
        self.last = Arc::new(self.recording.lower(body, &self.last)?);
        Ok(self.charge_last(index))
    }

    /// Charges for the request at `index` as it was recorded.
    pub fn charge_plain(&mut self, index: usize) -> Result<()> {
        self.last = Arc::new(self.recording.lower_parsed(self.recording.document(index), &self.last)?);
        self.charge_last(index);
        Ok(())
    }

    fn charge_last(&mut self, index: usize) -> Vec<FragmentId> {
        let (recording, profile) = (self.recording, &self.recording.profile);
        self.now = recording.time(index).unwrap_or(self.now.saturating_add(PACE));
        self.carried.retain(|&(_, until)| index <= until);
        let held: Vec<_> = self.carried.iter().map(|&(id, _)| id).collect();
        let recalled = self.judge.missed(recording.reply(index), &self.last.fragments, &held);
        let until = if profile.binds_reasoning { usize::MAX } else { index + RECALL_STAYS };
        self.carried.extend(recalled.iter().map(|&id| (id, until)));

        let size =
            |ids: &[FragmentId]| ids.iter().map(|id| recording.whole.fragments[id.index()].tokens).sum();
        let (prefixes, total) = (cache::prefixes(&self.last, &profile.cache), self.last.tokens());
        for (usual, cache, charges) in &mut self.accounts {
            let marks = marks(&self.last, prefixes.len(), *usual, profile.cache.kind);
            let usage = cache.send(&prefixes, total, &marks, self.now, &profile.cache);
            let mut bills = vec![Usage { read: usage.read + size(&held), ..usage }];
            if !recalled.is_empty() {
                bills.push(Usage { read: bills[0].total(), written: size(&recalled), ..Usage::default() });
            }
            let call = if recalled.is_empty() { 0.0 } else { profile.price.output.of(RECALL_CALL) };
            let dollars = call + bills.iter().map(|&bill| profile.dollars(bill)).sum::<f64>();
            let charge = Outcome {
                requests: 1,
                dollars,
                tokens: bills.iter().map(|bill| u64::from(bill.total().0)).sum(),
                cached_tokens: bills.iter().map(|bill| u64::from(bill.read.0)).sum(),
                recalls: u64::from(!recalled.is_empty()),
                recall_dollars: dollars - profile.dollars(usage),
                compile_seconds: 0.0,
            };
            charges.push(if recording.is_billed(index) { charge } else { Outcome::default() });
        }
        recalled
    }

    /// What each request so far was charged.
    pub fn charges(self) -> Vec<Outcome> {
        let dollars = |charges: &Vec<Outcome>| charges.iter().map(|charge| charge.dollars).sum::<f64>();
        let accounts = self.accounts.into_iter().map(|(_, _, charges)| charges);
        accounts.min_by(|a, b| dollars(a).total_cmp(&dollars(b))).unwrap_or_default()
    }
}

fn marks(request: &Lowered, len: usize, usual: Option<Lifetime>, kind: CacheKind) -> Vec<Mark> {
    let at = |end: usize, lifetime| Some((end.checked_sub(1)?, lifetime));
    if let Some(lifetime) = usual {
        return [cache::preamble(request), len].into_iter().filter_map(|end| at(end, lifetime)).collect();
    }
    let given = request.frame.markers.iter().map(|marker| (marker.after.index(), marker.lifetime));
    let implied =
        at(len, Lifetime::Short).filter(|_| kind == CacheKind::Implicit && !request.frame.manual_cache);
    given.filter(|&(index, _)| index < len).chain(implied).collect()
}
