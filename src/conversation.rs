//! One conversation, and the pipeline that each of its requests goes through.

use std::sync::Arc;

use tersec_backends::{Document, Format, ImageSource, Lowered, Meter, ToolChoice};
use tersec_ir::{
    Body, CacheKind, Constraints, Digest, Error, ErrorKind, FragmentId, Kind, Loss, Plan, Rendering, Result,
    Violation, verify,
};
use tersec_passes::{Decision, Env, Occasion, Past, Planner, RecallTool, Target};

use crate::aside::Asides;
use crate::feedback::Feedback;
use crate::intake::Intake;
use crate::request::{Request, Source};
use crate::scoring::Memory;
use crate::{Compiled, Compiler, Overflow, Recall, recall};

/// The share of the model's limit from which the provider is asked to clear old results.
const CLEARING_FROM: f64 = 0.85;
const NEEDS_STATE: &str =
    "this model binds reasoning, so an adopted conversation is shortened only if its state is kept (--state)";

/// The requests of one conversation, and what has been sent of them.
pub struct Conversation {
    pub(crate) compiler: Compiler,
    pub(crate) planner: Planner,
    pub(crate) asides: Asides,
    pub(crate) feedback: Feedback,
    pub(crate) scoring: Memory,
    /// The last request at each stage, so that the next one pays only for what is new.
    pub(crate) given: Document,
    pub(crate) unconverted: Option<Lowered>,
    pub(crate) last: Option<Intake>,
    /// The last request's time and bundle, for its follow-ups.
    pub(crate) last_at: Option<u64>,
    pub(crate) last_bundle: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Planned,
    /// What was sent before, and the rest as it stands.
    Verbatim,
}

impl Conversation {
    pub(crate) fn new(compiler: Compiler) -> Self {
        let (planner, asides, feedback, scoring, given) = Default::default();
        Self {
            compiler,
            planner,
            asides,
            feedback,
            scoring,
            given,
            unconverted: None,
            last: None,
            last_at: None,
            last_bundle: None,
        }
    }

    /// Compiles the next request, which holds the whole history as the caller keeps it.
    ///
    /// After an error, what has been sent is still known and the conversation can go on.
    pub fn compile<'a>(&mut self, request: impl Into<Request<'a>>) -> Result<Compiled> {
        let request = request.into();
        if self.compiler.options.settings.target != Target::NONE {
            return self.run(&request, Mode::Planned);
        }
        if self.planner.journal().steps.iter().any(|step| step.recall || !step.changes.is_empty()) {
            // Reasoning is bound to what was sent, so there the originals cannot come back.
            if self.read(&request)?.model.profile.binds_reasoning {
                return self.run(&request, Mode::Verbatim);
            }
            *self = Self::new(self.compiler.clone());
        }
        let mut compiled = self.run(&request, Mode::Verbatim)?;
        let is_as_given = self.unconverted.is_none() && self.compiler.options.model.is_none();
        compiled.body = match request.source {
            Source::Body(body) if is_as_given => body.trim_start_matches('\u{feff}').trim().to_owned(),
            _ => compiled.intake.lowered.document().to_json(),
        };
        compiled.step.usage = compiled.step.plain;
        compiled.spent.0 = compiled.spent.1;
        Ok(compiled)
    }

    /// Compiles a request of which no state will be kept.
    pub(crate) fn compile_once(mut self, request: Request) -> Result<Compiled> {
        let options = Arc::clone(&self.compiler.options);
        let adopts = options.past == Some(Past::Adopt) && options.settings.target != Target::NONE;
        if !adopts || !self.read(&request)?.model.profile.binds_reasoning {
            return self.compile(request);
        }
        // The next request will take this one as sent verbatim, and its reasoning depends on that being so.
        let mut compiled = self.run(&request, Mode::Verbatim)?;
        let size = compiled.step.usage.total();
        if let Some(budget) = options.settings.budget.filter(|&budget| size > budget) {
            let message = format!("the request's {size} tokens cannot fit in {budget}: {NEEDS_STATE}");
            return Err(Error::new(ErrorKind::Budget, message).within("$"));
        }
        compiled.intake.warnings.push(NEEDS_STATE.into());
        Ok(compiled)
    }

    /// The safest body to send after [`Self::compile`] failed: the prefix as last sent, and the rest as it stands.
    pub fn fallback(&mut self, body: &str) -> String {
        let mut attempt = || {
            let (mut document, model, _) = self.document(body).ok()?;
            let key = model.format.messages_key();
            // Messages that cannot be lowered are put back, untouched, after those that can.
            let mut rest = Vec::new();
            let intake = loop {
                match self.lower(document.clone(), Arc::clone(&model), Vec::new()) {
                    Ok(intake) => break intake,
                    Err(error) => {
                        let index = error
                            .place()?
                            .strip_prefix(&format!("$.{key}["))?
                            .split(']')
                            .next()?
                            .parse::<usize>()
                            .ok()?;
                        let messages = document.list_mut(key)?;
                        rest.splice(..0, messages.drain(index.min(messages.len().checked_sub(1)?)..));
                    }
                }
            };
            let mut sent = Document::parse(self.send(intake, Mode::Verbatim).ok()?.body(), &document).ok()?;
            sent.list_mut(key).into_iter().for_each(|messages| messages.append(&mut rest));
            Some(sent.to_json())
        };
        attempt().unwrap_or_else(|| body.to_owned())
    }

    /// Whether the last request's bundle takes in a call of `tool`. This grants nothing.
    pub fn within_bundle(&self, tool: &str) -> bool {
        self.bundle().ok().flatten().is_none_or(|tools| tools.iter().any(|name| name == tool))
            || self.is_recall(tool)
    }

    fn run(&mut self, request: &Request, mode: Mode) -> Result<Compiled> {
        let intake = self.read(request)?;
        (self.last_at, self.last_bundle) = (request.at, request.bundle.map(str::to_owned));
        self.send(intake, mode)
    }

    /// The pipeline from lowered fragments on.
    pub(crate) fn send(&mut self, mut intake: Intake, mode: Mode) -> Result<Compiled> {
        let is_declared =
            |name: &&String| intake.fragments.iter().any(|tool| tool.tool.as_ref() == Some(name));
        let missing = self.bundle()?.unwrap_or_default().iter().filter(|name| !is_declared(name));
        intake
            .warnings
            .extend(missing.map(|name| format!("the bundle names {name:?}, which is not among the tools")));
        if self.last.as_ref().is_some_and(|last| !Arc::ptr_eq(&last.model, &intake.model)) {
            self.planner.reconsider();
        }
        self.last = Some(intake.clone());
        let recall = recall::name(&intake.lowered);
        let edit = self.first_edit(&intake);
        let planned = self.plan(&intake, &recall, mode)?;
        if let Some((_, before)) = &planned {
            self.verify(&intake, before)?;
        }
        let (body, betas) = self.emit(&intake, &recall)?;
        #[cfg(feature = "scorers")]
        self.record_recalls(&intake);
        self.feedback.sent(&intake, edit, self.planner.journal());
        Ok(Compiled::new(body, betas, intake, planned.map(|(decision, _)| decision), self))
    }

    fn plan(
        &mut self,
        intake: &Intake,
        recall: &recall::Name,
        mode: Mode,
    ) -> Result<Option<(Decision, Plan)>> {
        let (options, lowered, profile) =
            (Arc::clone(&self.compiler.options), &intake.lowered, &intake.model.profile);
        let tokenizer = Arc::clone(&self.compiler.tokenizer);
        let meter = Meter::new(&tokenizer, profile);
        let env =
            Env { profile, counter: &meter, settings: &options.settings, fingerprint: options.fingerprint };
        let (fragments, trailing) = intake.fragments.split_at(intake.stable);
        let downscale = |id| smaller_image(lowered, &meter, id, options.downscale?);
        let (unwanted, bare_input) = (self.unwanted_tools(lowered, &recall.name)?, lowered.bare_input());
        let occasion = Occasion {
            fragments,
            hidden: lowered.frame.hidden,
            trailing: trailing.iter().map(|fragment| fragment.tokens).sum(),
            recall: recall_tool(intake, recall, options.recall, &meter),
            markers: &lowered.frame.markers,
            manual_cache: lowered.frame.manual_cache,
            setup: lowered.frame.setup.then(Digest::of(&intake.model.name)),
            at: self.last_at,
            past: options.past,
            unbind_from: self.feedback.unbind_from(lowered),
            unwanted_tools: unwanted.as_deref(),
            cannot_host: bare_input.as_slice(),
            scores: &intake.scores,
            downscale: Some(&downscale),
        };
        #[cfg(feature = "scorers")]
        let scorer = &mut crate::scoring::Judge {
            scorers: &options.scorers,
            memory: &mut self.scoring,
            target: options.settings.target,
            request: Some(lowered),
        };
        #[cfg(not(feature = "scorers"))]
        let scorer = &mut self.scoring;
        match mode {
            Mode::Verbatim => self.planner.plan_verbatim(&env, &occasion).map(|()| None),
            Mode::Planned => self.planner.plan(&env, &occasion, scorer).map(Some),
        }
    }

    fn verify(&self, intake: &Intake, before: &Plan) -> Result<()> {
        let profile = &intake.model.profile;
        let constraints = Constraints {
            bound_to: profile.binds_reasoning.then_some(before),
            given: &intake.lowered.frame.markers,
            markers: profile.cache.markers,
            long_first: profile.cache.kind == CacheKind::Marked,
        };
        let violations: Vec<_> = verify(self.planner.history(), self.planner.current(), &constraints)
            .iter()
            .map(Violation::to_string)
            .collect();
        match violations.is_empty() {
            true => Ok(()),
            false => Err(Error::new(
                ErrorKind::Bug,
                format!("the plan does not verify: {}", violations.join("; ")),
            )),
        }
    }

    /// The body, and the betas that it needs.
    fn emit(&self, intake: &Intake, recall: &recall::Name) -> Result<(String, Vec<&'static str>)> {
        let (lowered, plan, profile) = (&intake.lowered, self.planner.current(), &intake.model.profile);
        let tool = (plan.recall && !recall.is_given).then(|| recall::tool(&recall.name));
        let body = lowered.emit(plan, profile.cache.kind, tool.as_ref());

        let is_anthropic = lowered.format() == Format::Anthropic;
        let bundle = self
            .bundle()?
            .filter(|_| !is_anthropic && lowered.frame.has_loop && lowered.frame.choice == ToolChoice::Auto);
        let trigger = profile.limits.input.scaled(CLEARING_FROM);
        let is_full = self
            .planner
            .journal()
            .steps
            .last()
            .is_some_and(|step| step.usage.total().scaled(self.planner.scale()) > trigger);
        let clears = is_anthropic && is_full && self.compiler.options.overflow == Overflow::ProviderClears;
        if bundle.is_none() && !clears {
            return Ok((body, Vec::new()));
        }
        let mut document = Document::parse(&body, lowered.document())?;
        if let Some(bundle) = bundle {
            let declared = lowered
                .fragments
                .iter()
                .filter(|fragment| fragment.kind == Kind::Tool)
                .filter_map(|tool| tool.tool.clone());
            let allowed = declared.filter(|name| bundle.contains(name) && *name != recall.name);
            document.allow_only(
                lowered.format(),
                allowed.chain(plan.recall.then(|| recall.name.clone())).collect(),
            );
        }
        let betas = clears.then(|| document.ask_for_clearing(trigger.0));
        Ok((document.to_json(), Vec::from_iter(betas)))
    }

    fn bundle(&self) -> Result<Option<&[String]>> {
        let Some(wanted) = &self.last_bundle else { return Ok(None) };
        let found = self.compiler.options.bundles.iter().find(|(name, _)| name == wanted);
        found
            .map(|(_, tools)| Some(&tools[..]))
            .ok_or_else(|| Error::new(ErrorKind::Settings, format!("no bundle is named {wanted:?}")))
    }

    /// The tools outside the bundle, in the one format that can narrow them only by leaving them out.
    fn unwanted_tools(&self, lowered: &Lowered, recall: &str) -> Result<Option<Vec<FragmentId>>> {
        let bundle = self
            .bundle()?
            .filter(|_| lowered.format() == Format::Anthropic && lowered.frame.choice == ToolChoice::Auto);
        // A tool that was ever called stays declared, and one with a marker keeps the marker in place.
        let is_called = |name: &String| {
            lowered.fragments.iter().any(|call| call.kind == Kind::Call && call.tool.as_ref() == Some(name))
        };
        let tools =
            lowered.fragments.iter().enumerate().filter(|(_, tool)| tool.kind == Kind::Tool && tool.markable);
        Ok(bundle.map(|bundle| {
            let is_unwanted = |name: &String| !bundle.contains(name) && name != recall && !is_called(name);
            tools
                .filter(|(_, tool)| tool.tool.as_ref().is_some_and(is_unwanted))
                .map(|(index, _)| FragmentId::new(index))
                .collect()
        }))
    }
}

fn recall_tool<'a>(
    intake: &Intake,
    recall: &'a recall::Name,
    setting: Recall,
    meter: &Meter,
) -> RecallTool<'a> {
    let (lowered, frame, name) = (&intake.lowered, &intake.lowered.frame, &*recall.name);
    let wanted = !frame.server_held && (setting == Recall::On || setting == Recall::Auto && frame.has_loop);
    let callable = frame.choice.allows(name) && setting != Recall::Off && !frame.server_held;
    // A call that this request's choice would not allow shows that earlier requests had another.
    let contradicts = |call: &Arc<tersec_ir::Fragment>| {
        call.kind == Kind::Call && call.tool.as_ref().is_some_and(|tool| !frame.choice.allows(tool))
    };
    let is_first_tool = lowered.fragments.first().is_none_or(|first| first.kind != Kind::Tool);
    let tokens = meter.added_tool(&recall::tool(name), lowered.format(), is_first_tool);
    RecallTool {
        name,
        tokens: if recall.is_given { Default::default() } else { tokens },
        wanted,
        from_start: wanted && (setting == Recall::On || !intake.may_be_chained),
        is_given: recall.is_given,
        callable,
        was_callable: callable || wanted && lowered.fragments.iter().any(contradicts),
    }
}

fn smaller_image(lowered: &Lowered, meter: &Meter, id: FragmentId, longest_side: u32) -> Option<Rendering> {
    let fragment = &lowered.fragments[id.index()];
    fragment.picture?.size.filter(|&(width, height)| width.max(height) > longest_side)?;
    let (ImageSource::Inline { media_type, data }, size) = lowered.image(id)?.shrunk(longest_side)? else {
        return None;
    };
    let tokens = lowered.image_tokens(meter, size) + fragment.framing;
    Some(Rendering {
        pass: "downscale".into(),
        body: Body::Image { media_type, data },
        tokens,
        loss: Loss::Waived,
        sources: Vec::new(),
    })
}
