//! A recorded conversation, and its replay through a compiler.

use std::sync::Arc;
use std::time::Instant;

use tersec_backends::{Format, ToolSpec};
use tersec_eval::{Marking, Outcome, Till, read_transcript};
use tersec_ir::{FragmentId, Kind, Result};
use tersec_planner::{Past, Target};

use crate::builder::Builder;
use crate::compiled::Compiled;
use crate::compiler::Compiler;
use crate::prepared::Prepared;
use crate::request::Request;

/// A recorded conversation.
pub struct Recording {
    pub(crate) requests: tersec_eval::Recording,
    model: String,
    warnings: Vec<String>,
}

impl Recording {
    /// Reads a request body in any format, or a Claude Code transcript, as it stands.
    ///
    /// A body may have a list `times`, with the seconds at which each of its requests was sent.
    pub fn read(text: &str, compiler: &Compiler) -> Result<Self> {
        let (body, times) = read_transcript(text)?.unwrap_or_else(|| (text.to_owned(), Vec::new()));
        let mut recording = Self::new(compiler.read(&body)?, &times, compiler);
        if let Some(times) = recording.requests.stated_times()? {
            recording.requests.times = times;
        }
        Ok(recording)
    }

    /// Reads the same, and fills in what a recording usually lacks and a live request would have.
    ///
    /// That is the model's own format, bare definitions of the tools that were called, and, on a
    /// model that binds reasoning, an empty block of it in each reply.
    pub fn read_as_live(text: &str, compiler: &Compiler) -> Result<Self> {
        let recorded = Self::read(text, compiler)?;
        let (options, whole, from) = (&compiler.options, &recorded.requests.whole, recorded.format());
        let format = options.config.to.or(options.catalogue.native_format(&recorded.model)).unwrap_or(from);
        let mut document = whole.document().clone();
        if document.list("tools").is_empty() {
            let mut names: Vec<_> = whole.fragments.iter().filter_map(|call| call.tool.clone()).collect();
            names.sort_unstable();
            names.dedup();
            let bare =
                |name| ToolSpec { name, description: None, schema: None, strict: false }.to_json(from).into();
            document.make_list("tools");
            document.list_mut("tools").expect("made above").splice(.., names.into_iter().map(bare));
        }
        let converter = compiler.to_builder().from(from).to(format).lossy_conversion(true).build()?;
        let mut live = converter.read(&document.to_json())?;
        if live.model.profile.binds_reasoning && live.fragments.iter().all(|any| any.kind != Kind::Reasoning)
        {
            let body = live.lowered.document().clone().with_empty_reasoning(format).to_json();
            live = converter.to_builder().from(format).build()?.read(&body)?;
        }
        live.warnings.retain(|warning| recorded.warnings.contains(warning));
        let mut live = Self::new(live, &[], compiler);
        if live.requests() == recorded.requests() {
            live.requests.times = recorded.requests.times;
        } else if recorded.requests.times.iter().any(Option::is_some) {
            live.warnings.push(format!(
                "its replies are cut otherwise in the {format} format, so its times are not used"
            ));
        }
        Ok(live)
    }

    fn new(
        Prepared { lowered, model, warnings, .. }: Prepared,
        arrivals: &[Option<u64>],
        compiler: &Compiler,
    ) -> Self {
        let tokenizer = Arc::clone(&compiler.options.tokenizer);
        let requests = tersec_eval::Recording::new(lowered, model.profile.clone(), tokenizer, arrivals);
        Self { requests, model: model.name.clone(), warnings }
    }

    /// The number of requests: one for each reply, and a last one if the recording ends without its reply.
    pub fn requests(&self) -> usize {
        self.requests.requests()
    }

    /// The body of a request as the caller would have made it. An index past the end gives the whole recording.
    pub fn request(&self, index: usize) -> String {
        self.requests.request(index)
    }

    /// What the caller should know of how it was read.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The format of its requests.
    pub fn format(&self) -> Format {
        self.requests.whole.format()
    }

    /// The model that it is priced for.
    pub fn model(&self) -> &str {
        &self.model
    }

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
        let marking =
            if compiler.options.settings.target == Target::NONE { Marking::Usual } else { Marking::AsSent };
        let mut conversation = self.settings(compiler).past(Past::Replay).build()?.conversation();
        let (mut till, mut seconds) = (Till::new(&self.requests, marking), 0.0);
        for index in 0..self.requests() {
            let (body, start) = (self.request(index), Instant::now());
            let compiled = conversation.compile(self.timed(&body, index))?;
            seconds += start.elapsed().as_secs_f64();
            visit(index, &compiled, &till.charge(index, compiled.body())?);
        }
        let mut outcome = till.outcome();
        outcome.compile_seconds = seconds;
        Ok(outcome)
    }

    /// The outcome of clearing all but the last 10 results, 20 at a time, with the usual two markers.
    pub fn masked(&self, _: &Compiler) -> Result<Outcome> {
        let mut till = Till::new(&self.requests, Marking::Usual);
        for index in 0..self.requests() {
            till.charge(index, &self.requests.masked_request(index)?)?;
        }
        Ok(till.outcome())
    }

    /// Compiles the request at `index`. Those before it matter only for the time between them.
    pub fn compile(&self, compiler: &Compiler, index: usize) -> Result<Compiled> {
        let mut conversation = self.settings(compiler).build()?.conversation();
        let mut compile = |index| conversation.compile(self.timed(&self.request(index), index));
        let adopts = compiler.options.config.past == Some(Past::Adopt);
        let mut timed = (0..index).filter(|&earlier| self.requests.time(earlier).is_some() && !adopts);
        timed.try_for_each(|earlier| compile(earlier).map(drop))?;
        compile(index)
    }

    fn timed<'a>(&self, body: &'a str, index: usize) -> Request<'a> {
        Request { at: self.requests.time(index), ..body.into() }
    }

    fn settings(&self, compiler: &Compiler) -> Builder {
        compiler.to_builder().from(self.format()).to(self.format())
    }
}
