//! The replay of a recording through a compiler.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use tersec::{
    Builder, Compiled, Compiler, Conversation, Markers, Past, Reasoning, Renewals, Request, Target, measure,
};
use tersec_backends::Format;
use tersec_ir::{FragmentId, History, Kind, Result};

use crate::biller::Biller;
use crate::outcome::{Billed, Outcome, ToolUse};
use crate::recording::Recording;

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

impl Replay {
    /// The sum of all requests.
    pub fn total(&self) -> Outcome {
        self.requests.iter().copied().sum()
    }
}

/// One request of a replay.
pub(crate) struct Step {
    /// Its place in the recording.
    pub index: usize,
    pub compiled: Compiled,
    /// What its reply would have had to recall.
    pub recalled: Vec<FragmentId>,
}

/// Whether a replay keeps the cache alive through pauses.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Renewing {
    Never,
    /// As the compiler advises, wherever the proxy would be allowed to.
    AsProxy,
}

impl Recording {
    /// Compiles each request in turn, and shows each to `visit` with its index.
    pub fn replay(&self, compiler: &Compiler, mut visit: impl FnMut(usize, &Compiled)) -> Result<Outcome> {
        Ok(self.replay_steps(compiler, |step| visit(step.index, &step.compiled))?.total())
    }

    /// The same under each of `targets`, with the figures of each request and each tool.
    ///
    /// `visit` is shown the index of the target, and each request in turn.
    pub fn replay_targets(
        &self,
        compiler: &Compiler,
        targets: &[Target],
        mut visit: impl FnMut(usize, &Compiled),
    ) -> Result<Vec<Replay>> {
        let mut runs = Vec::new();
        for &target in targets {
            runs.push(Run::new(self, compiler.to_builder().target(target), Renewing::AsProxy)?);
        }
        for index in 0..self.requests() {
            let body = self.request(index);
            for (number, run) in runs.iter_mut().enumerate() {
                visit(number, &run.send(index, self.timed(&body, index))?.compiled);
            }
        }
        Ok(runs.into_iter().map(Run::finish).collect())
    }

    pub(crate) fn replay_steps(&self, compiler: &Compiler, visit: impl FnMut(Step)) -> Result<Replay> {
        self.replay_with(compiler.to_builder(), Renewing::AsProxy, visit)
    }

    pub(crate) fn replay_with(
        &self,
        settings: Builder,
        renewing: Renewing,
        mut visit: impl FnMut(Step),
    ) -> Result<Replay> {
        let mut run = Run::new(self, settings, renewing)?;
        for index in 0..self.requests() {
            visit(run.send(index, self.timed(&self.request(index), index))?);
        }
        Ok(run.finish())
    }

    /// The replay of the requests as they were recorded, with the caller's own use of the cache.
    pub fn plain(&self) -> Result<Replay> {
        let mut biller = Biller::with_callers_markers(self);
        for index in 0..self.requests() {
            biller.charge_plain(index)?;
        }
        Ok(Replay {
            requests: biller.charges(),
            recalled: vec![Vec::new(); self.requests()],
            ..Replay::default()
        })
    }

    /// Sets what the log says was billed beside the `plain` replay.
    pub fn billed(&self, plain: &Replay) -> Billed {
        let mut total = Billed::default();
        for (facts, charge) in self.facts.iter().zip(&plain.requests) {
            if facts.is_billed
                && let Some(invoice) = facts.invoice
            {
                total += Billed {
                    requests: 1,
                    proxied_requests: u64::from(invoice.proxied_dollars.is_some()),
                    proxied_dollars: invoice.proxied_dollars.unwrap_or_default(),
                    dollars: invoice.dollars,
                    simulated_dollars: charge.dollars,
                };
            }
        }
        total
    }

    /// Compiles the request at `index`.
    pub fn compile(&self, compiler: &Compiler, index: usize) -> Result<Compiled> {
        // The compiler can work out the earlier requests from the history, but not the time between them.
        if compiler.config().past == Some(Past::Adopt) || self.time(0).is_none() || index >= self.requests() {
            let mut conversation = self.compiler(compiler.to_builder())?.conversation();
            return conversation.compile(self.timed(&self.request(index), index));
        }
        let mut run = Run::new(self, compiler.to_builder(), Renewing::AsProxy)?;
        for earlier in 0..index {
            run.send(earlier, self.timed(&self.request(earlier), earlier))?;
        }
        Ok(run.send(index, self.timed(&self.request(index), index))?.compiled)
    }

    /// A compiler that treats reasoning and markers as the proxy does. Any conversion was made when the recording was read.
    fn compiler(&self, mut settings: Builder) -> Result<Compiler> {
        if self.refuses_markers() {
            settings = settings.markers(Markers::Off);
        }
        let compiler = settings.from(self.format()).to(self.format()).build()?;
        compiler.to_builder().reasoning(reasoning_in_proxy(&compiler)).build()
    }

    /// Whether it went to the host of ChatGPT subscriptions, which takes no cache markers.
    pub(crate) fn refuses_markers(&self) -> bool {
        self.format() == Format::OpenAiResponses && self.facts.iter().any(|facts| facts.is_subscription)
    }

    /// When the proxy would have renewed the cache of the request at `index`, going by the compiler's `advice`.
    fn renewal_times(&self, index: usize, advice: Renewals) -> Vec<u64> {
        let facts = &self.facts[index];
        let Some(sent) = facts.time else { return Vec::new() };
        let has_calls = self.whole().fragments[self.reply(index)].iter().any(|said| said.kind == Kind::Call);
        let most = if has_calls { advice.after_calls } else { advice.after_answer };
        let next = self.facts.get(index + 1).filter(|next| next.is_billed || !facts.is_billed);
        // `tersec run` stops renewing when its command ends.
        if facts.is_noninteractive && (next.is_none() || !has_calls) {
            return Vec::new();
        }
        // Otherwise every renewal after the last request that was really sent is made, in vain.
        let end = next.map_or(u64::MAX, |next| next.time.unwrap_or(sent));
        let times = (1..=u64::from(most)).map(|count| sent + count * advice.every.as_secs());
        times.take_while(|&time| time < end).collect()
    }
}

/// What the proxy would do with reasoning under the settings of `compiler`.
pub(crate) fn reasoning_in_proxy(compiler: &Compiler) -> Reasoning {
    let config = compiler.config();
    config.reasoning.unwrap_or(Reasoning::in_exchange(config.target.unwrap_or_default()))
}

/// One target's way through a recording.
struct Run<'a> {
    recording: &'a Recording,
    conversation: Conversation,
    biller: Biller<'a>,
    renewing: Renewing,
    /// When the last request's cache was renewed.
    renewed: Vec<u64>,
    /// For each request so far.
    compile_seconds: Vec<f64>,
    /// For each request so far.
    recalled: Vec<Vec<usize>>,
    /// For each fragment.
    uses: Vec<ToolUse>,
}

impl<'a> Run<'a> {
    fn new(recording: &'a Recording, settings: Builder, renewing: Renewing) -> Result<Self> {
        let compiler = recording.compiler(settings.past(Past::Replay))?;
        let biller = if compiler.config().target == Some(Target::NONE) {
            Biller::with_callers_markers(recording)
        } else {
            Biller::with_own_markers(recording)
        };
        Ok(Self {
            recording,
            conversation: compiler.conversation(),
            biller,
            renewing,
            renewed: Vec::new(),
            compile_seconds: Vec::new(),
            recalled: Vec::new(),
            uses: vec![ToolUse::default(); recording.whole().fragments.len()],
        })
    }

    /// Compiles and bills the request at `index`.
    fn send(&mut self, index: usize, mut request: Request) -> Result<Step> {
        if self.renewing == Renewing::AsProxy && self.recording.facts[index].may_renew {
            request = request.renewable();
        }
        if let Some(&last) = self.renewed.last() {
            request = request
                .renewed(self.renewed.len() as u32, SystemTime::UNIX_EPOCH + Duration::from_secs(last));
        }
        let start = Instant::now();
        let compiled = self.conversation.compile(request)?;
        self.compile_seconds.push(start.elapsed().as_secs_f64());
        let recalled = self.biller.charge(index, compiled.body())?;
        let advice = compiled.renewals();
        self.renewed = advice.map(|advice| self.recording.renewal_times(index, advice)).unwrap_or_default();
        if !self.renewed.is_empty() {
            self.biller.renew(index, &self.renewed);
        }
        self.recalled.push(recalled.iter().map(|id| id.index()).collect());
        if self.recording.facts[index].is_billed {
            self.count_uses(&compiled, &recalled);
        }
        Ok(Step { index, compiled, recalled })
    }

    fn count_uses(&mut self, compiled: &Compiled, recalled: &[FragmentId]) {
        for ((fragment, sent), used) in measure::sent_sizes(compiled).zip(&mut self.uses) {
            if matches!(fragment.kind, Kind::Call | Kind::Result | Kind::Image) {
                used.tokens += u64::from(fragment.tokens.0);
                used.sent_tokens += u64::from(sent.0);
            }
        }
        // One recall may bring several fragments back, and is counted once.
        if let Some(largest) = recalled.iter().max_by_key(|id| self.recording.sizes.of([id.index()])) {
            self.uses[largest.index()].recalls += 1;
        }
    }

    fn finish(self) -> Replay {
        let mut requests = self.biller.charges();
        for (outcome, seconds) in requests.iter_mut().zip(self.compile_seconds) {
            if outcome.requests > 0 {
                outcome.compile_seconds = seconds;
            }
        }
        let history: History = self.recording.whole().fragments.iter().cloned().collect();
        let mut tools = BTreeMap::<String, ToolUse>::new();
        for (id, used) in history.ids().zip(self.uses).filter(|(_, used)| used.tokens + used.recalls > 0) {
            let no_tool = if history[id].kind == Kind::Image { "(images)" } else { "(other text)" };
            let tool = history.tool_of(id).unwrap_or(no_tool);
            *tools.entry(tool.to_owned()).or_default() += used;
        }
        Replay { requests, recalled: self.recalled, tools }
    }
}
