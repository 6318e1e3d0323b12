//! Replays recorded conversations and bills them, against a simulated cache.
//!
//! Recalls are estimated: one is charged wherever the recorded reply quotes something that was hidden.

#[cfg(feature = "scorers")]
mod images;
#[cfg(feature = "scorers")]
mod live;
mod masking;
mod quotes;
mod recording;
mod transcript;

use std::ops::AddAssign;
use std::time::{Duration, Instant};

use serde::Serialize;
use tersec_ir::{FragmentId, Plan, Profile, Result, Usage};
use tersec_passes::{RECALL_CALL, RECALL_STAYS};

use crate::{Builder, Compiled, Compiler, Past, Request};
use quotes::Quotes;
pub use recording::Recording;
#[cfg(feature = "scorers")]
pub use {
    images::{ImageOutcome, Relevance},
    live::{LiveOutcome, Trial},
};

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
    /// The time spent compiling.
    pub compile_seconds: f64,
}

impl AddAssign for Outcome {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.dollars += other.dollars;
        self.tokens += other.tokens;
        self.cached_tokens += other.cached_tokens;
        self.recalls += other.recalls;
        self.compile_seconds += other.compile_seconds;
    }
}

impl Recording {
    /// Compiles each request in turn, and shows each to `visit` with its index.
    pub fn replay(&self, compiler: &Compiler, mut visit: impl FnMut(usize, &Compiled)) -> Result<Outcome> {
        self.replay_recalls(compiler, |index, compiled, _| visit(index, compiled))
    }

    /// The same, with the fragments that the reply to each request would have had to recall.
    pub(crate) fn replay_recalls(
        &self,
        compiler: &Compiler,
        mut visit: impl FnMut(usize, &Compiled, &[FragmentId]),
    ) -> Result<Outcome> {
        let compiler = self.reader(compiler).past(Past::Replay).build()?;
        let (mut conversation, mut till) = (compiler.conversation(), Till::new(self));
        for index in 0..self.requests() {
            let body = self.request(index);
            let start = Instant::now();
            let compiled = conversation.compile(Request { at: self.time(index), ..Request::from(&body) })?;
            let recalled = till.charge(index, compiled.step.usage, &compiled.plan, start.elapsed());
            visit(index, &compiled, &recalled);
        }
        Ok(till.outcome)
    }

    /// Compiles the request at `index`. Those before it matter only for the time between them.
    pub fn compile(&self, compiler: &Compiler, index: usize) -> Result<Compiled> {
        let mut conversation = self.reader(compiler).build()?.conversation();
        let mut compile = |index| {
            conversation.compile(Request { at: self.time(index), ..Request::from(&self.request(index)) })
        };
        let timed = (0..index)
            .filter(|&earlier| self.time(earlier).is_some() && compiler.options.past != Some(Past::Adopt));
        timed.into_iter().try_for_each(|earlier| compile(earlier).map(drop))?;
        compile(index)
    }

    fn reader(&self, compiler: &Compiler) -> Builder {
        compiler.to_builder().from(self.format()).to(self.format())
    }
}

/// Adds up the bill of one replay.
struct Till<'a> {
    recording: &'a Recording,
    /// Recalled fragments, each with the last request that carries it.
    carried: Vec<(FragmentId, usize)>,
    outcome: Outcome,
}

impl<'a> Till<'a> {
    fn new(recording: &'a Recording) -> Self {
        Self { recording, carried: Vec::new(), outcome: Outcome::default() }
    }

    fn charge(&mut self, index: usize, mut usage: Usage, plan: &Plan, time: Duration) -> Vec<FragmentId> {
        let (fragments, profile): (_, &Profile) = (self.recording.fragments(), self.recording.profile());
        let size = |id: &FragmentId| fragments[id.index()].tokens;
        self.carried.retain(|&(_, until)| index <= until);
        usage.read += self.carried.iter().map(|(id, _)| size(id)).sum();
        self.add(usage);
        let quotes: &Quotes = self.recording.quotes();
        let recalled = quotes.missed(
            self.recording.reply(index),
            plan,
            self.carried.iter().map(|&(id, _)| id).collect(),
        );
        if !recalled.is_empty() {
            self.add(Usage {
                read: usage.total(),
                written: recalled.iter().map(size).sum(),
                ..Usage::default()
            });
            self.outcome.dollars += profile.price.output.of(RECALL_CALL);
            self.outcome.recalls += 1;
            let until = if profile.binds_reasoning { usize::MAX } else { index + RECALL_STAYS };
            self.carried.extend(recalled.iter().map(|&id| (id, until)));
        }
        self.outcome.requests += 1;
        self.outcome.compile_seconds += time.as_secs_f64();
        recalled
    }

    fn add(&mut self, usage: Usage) {
        self.outcome.dollars += self.recording.profile().dollars(usage);
        self.outcome.tokens += u64::from(usage.total().0);
        self.outcome.cached_tokens += u64::from(usage.read.0);
    }
}
