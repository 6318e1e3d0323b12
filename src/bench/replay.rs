//! What a replay came to. Every front takes its figures from here.

use std::collections::BTreeMap;

use serde::Serialize;
use tersec_eval::Outcome;

/// A recording as one compiler sent it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Replay {
    /// What each request came to, with any recall that its reply needed.
    pub requests: Vec<Outcome>,
    /// For each request, the indexes of the fragments that its reply had to recall.
    pub recalled: Vec<Vec<usize>>,
    /// What the calls and results of each tool took, over all requests.
    pub tools: BTreeMap<String, ToolUse>,
}

/// The tokens of one tool's calls and results, counted once for each request that held them.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ToolUse {
    /// As they were given.
    pub tokens: u64,
    /// As they were sent.
    pub sent_tokens: u64,
    /// The times that one had to be recalled.
    pub recalls: u64,
}

/// The requests of a recording whose log says what the provider billed.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Billed {
    /// Their number.
    pub requests: u64,
    /// The input that was billed, at the prices of the recording's model.
    pub dollars: f64,
    /// What the replay charged for the same requests.
    pub simulated_dollars: f64,
}

impl Replay {
    /// The sum of all requests.
    pub fn total(&self) -> Outcome {
        self.requests.iter().copied().sum()
    }
}

impl std::ops::AddAssign for ToolUse {
    fn add_assign(&mut self, other: Self) {
        self.tokens += other.tokens;
        self.sent_tokens += other.sent_tokens;
        self.recalls += other.recalls;
    }
}

impl std::ops::AddAssign for Billed {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.dollars += other.dollars;
        self.simulated_dollars += other.simulated_dollars;
    }
}
