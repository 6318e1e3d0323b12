//! A recorded conversation, and its replay through a compiler.

use std::sync::Arc;

use tersec_backends::{Format, ToolSpec};
use tersec_eval::{Logged, Logs, Marking, Outcome, Till};
use tersec_ir::{Error, ErrorKind, FragmentId, Kind, Result};
use tersec_planner::{Past, Target};

use super::replay::{Billed, Replay};
use super::run::Run;
use crate::compile::compiled::Compiled;
use crate::compile::compiler::Compiler;
use crate::config::builder::Builder;
use crate::context::Annotations;
use crate::read::prepared::Prepared;
use crate::read::request::Request;

const BARE_TOOLS: &str = "the log has no tool definitions, so bare ones stand in; the real ones are billed too, and \
    make the saving a smaller share of the bill";

/// A recorded conversation.
pub struct Recording {
    pub(crate) requests: tersec_eval::Recording,
    annotations: Option<Arc<Annotations>>,
    model: String,
    warnings: Vec<String>,
}

impl Recording {
    /// Reads the last conversation of anything that [`Logs`](super::Logs) reads, as it stands.
    ///
    /// A body may have a list `times`, with the seconds at which each of its requests was sent.
    pub fn read(text: &str, compiler: &Compiler) -> Result<Self> {
        let mut logs = Logs::new(compiler.options.config.format);
        let found = logs.read("", text.as_bytes())?;
        found.skipped.into_iter().try_for_each(Err)?;
        let last = found.conversations.into_iter().chain(logs.finish()).next_back();
        Self::of(
            &last.ok_or_else(|| Error::new(ErrorKind::Input, "there is no conversation in it"))?,
            compiler,
        )
    }

    /// Reads the same, and fills in what a recording usually lacks and a live request would have.
    ///
    /// That is bare definitions of the tools that were called. If the compiler names another model, it is also that
    /// model's own format and, if it binds reasoning, an empty block of that in each reply.
    pub fn read_as_live(text: &str, compiler: &Compiler) -> Result<Self> {
        Self::read(text, compiler)?.into_live(compiler)
    }

    pub(super) fn of(logged: &Logged, compiler: &Compiler) -> Result<Self> {
        let mut recording = Self::new(compiler.read(&logged.body)?, compiler);
        if recording.requests.whole.fragments.iter().all(|fragment| fragment.role == tersec_ir::Role::System)
        {
            return Err(Error::new(ErrorKind::Input, "it holds no message"));
        }
        match recording.requests.stated_times()? {
            Some(times) => recording.requests.sent = times,
            None => recording.take_log(logged.requests.clone()),
        }
        Ok(recording)
    }

    pub(super) fn into_live(self, compiler: &Compiler) -> Result<Self> {
        let (options, whole, from) = (&compiler.options, &self.requests.whole, self.format());
        let is_other_model = options.config.model.is_some();
        let native = options.catalogue.native_format(&self.model).filter(|_| is_other_model);
        let (format, mut document) = (options.config.to.or(native).unwrap_or(from), whole.document().clone());
        let mut names: Vec<_> = whole.fragments.iter().filter_map(|call| call.tool.clone()).collect();
        let lacks_tools = !names.is_empty() && whole.tool_names().next().is_none();
        if !lacks_tools && !is_other_model {
            return Ok(self);
        }
        if lacks_tools {
            names.sort_unstable();
            names.dedup();
            let bare =
                |name| ToolSpec { name, description: None, schema: None, strict: false }.to_json(from).into();
            document.make_list("tools").splice(.., names.into_iter().map(bare));
        }
        let converter = compiler.to_builder().from(from).to(format).lossy_conversion(true).build()?;
        let mut live = converter.read(&document.to_json())?;
        let lacks_reasoning = live.fragments.iter().all(|any| any.kind != Kind::Reasoning);
        if is_other_model && live.model.profile.binds_reasoning && lacks_reasoning {
            let body = live.lowered.document().clone().with_empty_reasoning(format).to_json();
            live = converter.to_builder().from(format).build()?.read(&body)?;
        }
        let mut live =
            Self { annotations: self.annotations, warnings: self.warnings, ..Self::new(live, compiler) };
        live.warnings.extend(lacks_tools.then(|| BARE_TOOLS.into()));
        let is_cut_alike = live.requests() == self.requests.requests();
        match is_cut_alike {
            true => live.requests.sent = self.requests.sent,
            false => live.take_log(self.requests.sent),
        }
        Ok(live)
    }

    fn new(Prepared { lowered, model, warnings, annotations, .. }: Prepared, compiler: &Compiler) -> Self {
        let tokenizer = Arc::clone(&compiler.options.tokenizer);
        let requests = tersec_eval::Recording::new(lowered, model.profile.clone(), tokenizer);
        Self { requests, annotations, model: model.name.clone(), warnings }
    }

    fn take_log(&mut self, sent: Vec<tersec_eval::Sent>) {
        if sent.len() == self.requests() {
            self.requests.sent = sent;
        } else if !sent.is_empty() {
            let format = self.format();
            self.warnings.push(format!(
                "the {format} format cuts the log into other requests, so its times and usage are not used"
            ));
        }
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
        let target = [compiler.options.settings.target];
        Ok(self.replay_recalls(compiler, &target, |_, index, compiled, _| visit(index, compiled))?[0].total())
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
        self.replay_recalls(compiler, targets, |run, _, compiled, _| visit(run, compiled))
    }

    /// The same, with the request's index, and the fragments that its reply would have had to recall.
    pub(crate) fn replay_recalls(
        &self,
        compiler: &Compiler,
        targets: &[Target],
        mut visit: impl FnMut(usize, usize, &Compiled, &[FragmentId]),
    ) -> Result<Vec<Replay>> {
        let begin = |&target| {
            Ok(Run::new(&self.requests, self.settings(compiler).past(Past::Replay).target(target).build()?))
        };
        let mut runs = targets.iter().map(begin).collect::<Result<Vec<_>>>()?;
        for index in 0..self.requests() {
            let (body, mut read) = (self.request(index), None);
            for (number, run) in runs.iter_mut().enumerate() {
                let (compiled, recalled) = run.send(index, self.timed(&body, index), &mut read)?;
                visit(number, index, &compiled, &recalled);
            }
        }
        Ok(runs.into_iter().map(Run::finish).collect())
    }

    /// The replay of the requests as they were recorded, with the cache used well.
    pub fn plain(&self) -> Result<Replay> {
        let mut till = Till::new(&self.requests, Marking::Usual);
        (0..self.requests()).try_for_each(|index| till.charge_plain(index))?;
        Ok(Replay {
            requests: till.charges(),
            recalled: vec![Vec::new(); self.requests()],
            ..Replay::default()
        })
    }

    /// Sets what the log says was billed beside the `plain` replay.
    pub fn billed(&self, plain: &Replay) -> Billed {
        let mut total = Billed::default();
        for (sent, charge) in self.requests.sent.iter().zip(&plain.requests).filter(|(sent, _)| !sent.is_past)
        {
            let dollars = sent.billed.map(|usage| self.requests.profile.dollars(usage));
            total += dollars.map_or_else(Billed::default, |dollars| Billed {
                requests: 1,
                dollars,
                simulated_dollars: charge.dollars,
            });
        }
        total
    }

    /// The outcome of clearing all but the last 10 results, 20 at a time, with the usual two markers.
    pub fn masked(&self, _: &Compiler) -> Result<Outcome> {
        let mut till = Till::new(&self.requests, Marking::Usual);
        for index in 0..self.requests() {
            till.charge(index, &self.requests.masked_request(index)?)?;
        }
        Ok(till.charges().into_iter().sum())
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

    fn timed<'a>(&'a self, body: &'a str, index: usize) -> Request<'a> {
        Request { at: self.requests.time(index), annotations: self.annotations.as_ref(), ..body.into() }
    }

    fn settings(&self, compiler: &Compiler) -> Builder {
        compiler.to_builder().from(self.format()).to(self.format())
    }
}
