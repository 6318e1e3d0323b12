//! The sums that a replay comes to. Every front takes its figures from these.

use std::iter::Sum;
use std::ops::AddAssign;

use serde::Serialize;

/// What a strong model's own recalls cost in blind reading, over those that the judge finds.
const READER_FACTOR: f64 = 2.3;

/// What a run of requests came to, recalls and renewals included.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The number of requests.
    pub requests: u64,
    /// Those that seem to have been sent on a subscription, whose dollars nobody pays.
    pub subscription_requests: u64,
    /// Their whole bill.
    pub dollars: f64,
    /// The part of that which is for output.
    pub output_dollars: f64,
    /// Their sizes, as the provider counts them.
    pub request_tokens: u64,
    /// The part of that which was read from the cache.
    pub request_cached_tokens: u64,
    /// All input tokens, those of recalls included.
    pub tokens: u64,
    /// Those read from the cache.
    pub cached_tokens: u64,
    /// The requests that would have needed a recall.
    pub recalls: u64,
    /// The part of `dollars` that those recalls cost.
    pub recall_dollars: f64,
    /// The requests that were sent only to keep the cache alive.
    pub renewals: u64,
    /// The part of `dollars` that those cost.
    pub renewal_dollars: f64,
    /// The requests that newly left old reasoning out.
    pub drops: u64,
    /// The size of that reasoning.
    pub dropped_tokens: u64,
    /// The part of `output_dollars` that is for thinking some of it again.
    pub rethinking_dollars: f64,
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
        self.subscription_requests += other.subscription_requests;
        self.dollars += other.dollars;
        self.output_dollars += other.output_dollars;
        self.request_tokens += other.request_tokens;
        self.request_cached_tokens += other.request_cached_tokens;
        self.tokens += other.tokens;
        self.cached_tokens += other.cached_tokens;
        self.recalls += other.recalls;
        self.recall_dollars += other.recall_dollars;
        self.renewals += other.renewals;
        self.renewal_dollars += other.renewal_dollars;
        self.drops += other.drops;
        self.dropped_tokens += other.dropped_tokens;
        self.rethinking_dollars += other.rethinking_dollars;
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

/// The tokens of one tool's calls and results, counted once for each request that held them.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ToolUse {
    /// As they were given.
    pub tokens: u64,
    /// As they were sent.
    pub sent_tokens: u64,
    /// The recalls that were mostly for one of them. Over all tools, these add up to [`Outcome::recalls`].
    pub recalls: u64,
}

/// The requests of a recording whose log says what the provider billed.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Billed {
    /// Their number.
    pub requests: u64,
    /// Those that the proxy's ledger accounts for. Their dollars are its estimate of the bill without tersec.
    pub proxied_requests: u64,
    /// What those cost as the proxy really sent them, without renewals.
    pub proxied_dollars: f64,
    /// What their usage comes to, at the catalogue's prices.
    pub dollars: f64,
    /// What the replay charged for the same requests.
    pub simulated_dollars: f64,
}

impl AddAssign for ToolUse {
    fn add_assign(&mut self, other: Self) {
        self.tokens += other.tokens;
        self.sent_tokens += other.sent_tokens;
        self.recalls += other.recalls;
    }
}

impl AddAssign for Billed {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.proxied_requests += other.proxied_requests;
        self.proxied_dollars += other.proxied_dollars;
        self.dollars += other.dollars;
        self.simulated_dollars += other.simulated_dollars;
    }
}
