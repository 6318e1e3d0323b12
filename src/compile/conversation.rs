//! One conversation: what callers do with it, each handed to the part that does it.

use std::sync::Arc;

use tersec_backends::{Call, Document, Lowered};
use tersec_ir::{Error, ErrorKind, RecallId, Result, Role};
use tersec_planner::{Past, Target};

use crate::compile::bundle;
use crate::compile::compiled::Compiled;
use crate::compile::pipeline::{self, Mode};
use crate::config::options::Options;
use crate::context::Annotations;
use crate::read::prepared::Prepared;
use crate::read::reader::Reader;
use crate::read::request::{Request, Source};
use crate::recall::hidden_rounds::{Ending, HiddenRounds};
use crate::recall::{self, Archive, Recalled, Sources};
use crate::report::Observation;
use crate::state::State;

const NEEDS_STATE: &str =
    "this model binds reasoning, so an adopted conversation is shortened only if its state is kept (--state)";

/// The requests of one conversation, and what has been sent of them.
pub struct Conversation {
    options: Arc<Options>,
    pub(crate) state: State,
    /// The last request, so that the next one pays only for what is new.
    last: Option<Arc<Prepared>>,
    /// What was hidden before the summary that this conversation goes on from.
    archive: Option<Arc<Archive>>,
}

impl Conversation {
    pub(crate) fn new(options: Arc<Options>, state: State) -> Self {
        Self { options, state, last: None, archive: None }
    }

    /// Goes on under options that differ only in how a request is read.
    pub(crate) fn read_with(&mut self, options: Arc<Options>) {
        self.options = options;
    }

    /// Compiles the next request, which holds the whole history as the caller keeps it.
    ///
    /// After an error the conversation is as it was, and can go on.
    pub fn compile<'a>(&mut self, request: impl Into<Request<'a>>) -> Result<Compiled> {
        let request = request.into();
        let prepared = self.read(&request)?;
        match self.options.settings.target {
            Target::NONE => self.pass_through(prepared, &request),
            _ => self.send(prepared, Mode::Planned),
        }
    }

    /// The safest body to send after [`Self::compile`] failed: the prefix as last sent, and the rest as it stands.
    pub fn fallback(&mut self, body: &str) -> String {
        self.fallback_within(None, body)
    }

    /// The same, narrowed to the tools of a `bundle`.
    pub(crate) fn fallback_within(&mut self, bundle: Option<&Vec<String>>, body: &str) -> String {
        let mut attempt = || {
            let (mut readable, mut rest) = self.reader(&self.state.hidden).salvage(body)?;
            readable.bundle = bundle.cloned();
            let key = readable.model.format.messages_key();
            let mut sent =
                Document::parse(self.send(readable, Mode::Verbatim).ok()?.body(), &Document::default())
                    .ok()?;
            if let Some(messages) = sent.list_mut(key) {
                messages.append(&mut rest);
            }
            Some(sent.to_json())
        };
        let plain = || {
            let given = Document::parse(body, &Document::default()).ok()?;
            Some(Annotations::plain(&given, given.format(None).ok()?)?.to_json())
        };
        attempt().or_else(plain).unwrap_or_else(|| body.to_owned())
    }

    /// Whether `tool` is this conversation's recall tool, under any prefix that a host gave it.
    pub fn is_recall(&self, tool: &str) -> bool {
        self.last.as_ref().map_or(&recall::tool::Name::default(), |last| &last.recall).matches(tool)
    }

    /// Whether a call that the model made is for tersec to answer, and must not be run.
    ///
    /// That holds for a recall, a call outside the request's bundle, a call of a deferred tool that is yet to be
    /// loaded, and a call into whose `arguments` the model has copied one of
    /// tersec's notes: run as it is, it would write the note in place of the text that it stands for.
    pub fn intercepts(&self, tool: &str, arguments: &str) -> bool {
        self.is_recall(tool)
            || self.last.as_ref().is_some_and(|last| recall::intercepts(tool, arguments, self.sources(last)))
    }

    /// Whether `tool` is deferred, and the last request does not hold its definition.
    pub(crate) fn has_yet_to_load(&self, tool: &str) -> bool {
        self.last.as_ref().is_some_and(|last| recall::deferred::refusal(tool, self.sources(last)).is_some())
    }

    /// Answers a call of the recall tool from the history of the last request.
    ///
    /// `call` is the JSON of the call as the provider's reply holds it.
    pub fn recall(&self, call: &str) -> Result<Recalled> {
        let last = self.last("compile the request before answering its calls")?;
        recall::answer_json(call, self.sources(last))
    }

    /// Whether the last request asked for the summary that will replace the history.
    pub(crate) fn asks_for_summary(&self) -> bool {
        self.last.as_ref().is_some_and(|last| pipeline::asks_for_summary(last, &self.options))
    }

    /// All that can be recalled, if anything can.
    pub(crate) fn archive(&self) -> Option<Archive> {
        let last = self.last.as_ref()?;
        Some(Archive::of(self.sources(last))).filter(|archive| !archive.is_empty())
    }

    /// Answers recalls from `archive` too.
    pub(crate) fn inherit(&mut self, archive: Arc<Archive>) {
        self.archive = Some(archive);
    }

    /// Whether the last request's bundle takes in a call of `tool`. This grants nothing.
    pub fn within_bundle(&self, tool: &str) -> bool {
        let bundle = self.last.as_ref().and_then(|last| last.bundle.as_ref());
        bundle.is_none_or(|tools| bundle::takes_in(tools, tool)) || self.is_recall(tool)
    }

    /// Whether a recall asks for what the caller has hidden, as a tersec does that stands in front of this one.
    pub(crate) fn is_callers_recall(&self, call: &Call) -> bool {
        let Some(last) = self.last.as_deref().filter(|last| last.recall.is_given) else { return false };
        let is_note = |text: &str| text.contains("[tersec:") && RecallId::written_in(text).next().is_some();
        let has_notes =
            last.fragments.iter().any(|given| given.role != Role::Assistant && is_note(&given.text));
        let ids: Vec<_> = RecallId::written_in(&call.arguments).collect();
        let is_ours = |id: &&str| {
            RecallId::find(id, |id| last.fragments.get(id.index())).is_some()
                || self.archive.as_ref().is_some_and(|archive| archive.holds(id))
        };
        last.recall.matches(&call.name) && has_notes && (ids.is_empty() || !ids.iter().all(is_ours))
    }

    /// The request that follows `reply`, a round that the caller will not see. `messages` are that and its answers.
    pub(crate) fn follow_up(&mut self, reply: &str, messages: Vec<Arc<str>>) -> Result<Compiled> {
        let mut last = self.last("there is no request for this reply")?.clone();
        let mut hidden = self.state.hidden.clone();
        hidden.add_round(&last, messages);
        last.converted.follow(reply, last.model.format);
        let follow_up = self.reader(&hidden).follow_up(&last)?;
        self.send(follow_up, Mode::Planned)
    }

    /// The last request that could be read.
    pub(crate) fn last_lowered(&self) -> Option<&Lowered> {
        self.last.as_ref().map(|last| &*last.lowered)
    }

    /// The bytes of the last request, and of the text in it.
    pub(crate) fn sizes(&self) -> (usize, usize) {
        let Some(last) = &self.last else { return (0, 0) };
        (last.given.bytes(), last.fragments.iter().map(|fragment| fragment.text.len()).sum())
    }

    /// Notes how the reply to the last request ended.
    pub(crate) fn end_reply(&mut self, ending: Ending) {
        if let Some(last) = &self.last {
            self.state.hidden.end_reply(last, ending);
        }
    }

    /// Takes the provider's answer to the last request: a response, its usage, or the text of its stream.
    ///
    /// It corrects this conversation's token estimates and what is believed of its cache.
    pub fn observe(&mut self, response: &str) -> Result<Observation> {
        let State { feedback, planner, hidden, .. } = &mut self.state;
        feedback.observe(
            response,
            planner,
            Reader { options: &self.options, last: self.last.as_deref(), hidden, planned: &[] },
        )
    }

    /// Takes the provider's error or response about reasoning that no longer matches the history.
    ///
    /// From the next request on, that reasoning and all after it is left out, for good. Returns
    /// `false`, and changes nothing, if the provider said no such thing.
    pub fn repair(&mut self, response: &str) -> bool {
        self.state.feedback.repair(response)
    }

    /// The state, for [`Compiler::restore`](crate::Compiler::restore). It holds parts of the conversation's text.
    pub fn save(&self) -> String {
        self.state.save()
    }

    /// The records of image decisions, and of what was hidden and recalled, since this was last called.
    pub fn take_records(&mut self) -> Vec<tersec_sidecar::Record> {
        self.state.scoring.take_records()
    }

    /// The scorer runs that the novelty gate has made unnecessary.
    #[cfg(feature = "scorers")]
    pub fn evaluations_avoided(&self) -> u64 {
        self.state.scoring.evaluations_avoided()
    }

    /// Waits for the scorers that the sidecar is writing, so that [`Self::save`] holds them. Says if there were any.
    #[cfg(feature = "scorers")]
    pub fn wait_for_sidecar(&mut self) -> bool {
        self.state.scoring.wait(&self.options.scorers)
    }

    /// Compiles a request of which no state will be kept.
    pub(crate) fn compile_once(mut self, request: Request) -> Result<Compiled> {
        let settings = &self.options.settings;
        if self.options.config.past != Some(Past::Adopt) || settings.target == Target::NONE {
            return self.compile(request);
        }
        let mut prepared = self.reader(&self.state.hidden).read(&request)?;
        if !prepared.model.profile.binds_reasoning {
            return self.send(prepared, Mode::Planned);
        }
        // The next request will take this one as sent verbatim, and its reasoning depends on that being so.
        let size = prepared.lowered.tokens();
        if let Some(budget) = settings.budget.filter(|&budget| size > budget) {
            let message = format!("the request's {size} tokens cannot fit in {budget}: {NEEDS_STATE}");
            return Err(Error::new(ErrorKind::Budget, message).within("$"));
        }
        prepared.warnings.push(NEEDS_STATE.into());
        self.send(prepared, Mode::Verbatim)
    }

    /// Sends the request as it is, unless reasoning is bound to what was sent in its place before.
    fn pass_through(&mut self, mut prepared: Prepared, request: &Request) -> Result<Compiled> {
        let mut compiled = if !self.state.planner.journal().has_changed_anything() {
            self.send(prepared, Mode::Verbatim)?
        } else if prepared.model.profile.binds_reasoning || self.state.planner.journal().has_bound_anything()
        {
            return self.send(prepared, Mode::Verbatim);
        } else {
            let mut afresh = Self::new(Arc::clone(&self.options), State::default());
            prepared = self.reader(&afresh.state.hidden).read(request)?;
            let compiled = afresh.send(prepared, Mode::Verbatim)?;
            *self = afresh;
            compiled
        };
        let Prepared { unconverted, annotations, .. } = &*compiled.account.request;
        let is_as_given =
            unconverted.is_none() && annotations.is_none() && self.options.config.model.is_none();
        compiled.make_plain(match request.source {
            Source::Body(body) if is_as_given => body.trim_start_matches('\u{feff}').trim().to_owned(),
            _ => compiled.account.request.lowered.document().to_json(),
        });
        Ok(compiled)
    }

    /// Reads a request with the hidden rounds of whichever history it goes on from.
    pub(crate) fn read(&self, request: &Request) -> Result<Prepared> {
        let mut best = self.reader(&self.state.hidden).read(request)?;
        for left in &self.state.left {
            if left.shown_in(&best.converted, best.model.format) > best.hidden.len() {
                let other = self.reader(left).read(request)?;
                if other.hidden.len() > best.hidden.len() {
                    best = other;
                }
            }
        }
        Ok(best)
    }

    pub(crate) fn send(&mut self, request: impl Into<Arc<Prepared>>, mode: Mode) -> Result<Compiled> {
        let request = request.into();
        // What the planner has worked out is counted for one model.
        let changes_model = self.last.as_ref().is_some_and(|last| !Arc::ptr_eq(&last.model, &request.model));
        if changes_model {
            self.state.planner.reconsider();
        }
        let compiled = pipeline::run(&request, &mut self.state, &self.options, mode)?;
        self.last = Some(request);
        Ok(compiled)
    }

    fn sources<'a>(&'a self, request: &'a Prepared) -> Sources<'a> {
        let plan = Some(self.state.planner.current()).filter(|plan| !plan.renderings.is_empty());
        Sources { request, plan, archive: self.archive.as_deref(), agents: &self.options.agents }
    }

    fn reader<'a>(&'a self, hidden: &'a HiddenRounds) -> Reader<'a> {
        let planned = &self.state.planner.journal().digests;
        Reader { options: &self.options, last: self.last.as_deref(), hidden, planned }
    }

    fn last(&self, complaint: &str) -> Result<&Prepared> {
        self.last.as_deref().ok_or_else(|| Error::new(ErrorKind::Settings, complaint))
    }
}
