//! The way of a request, from its fragments to the body that is sent.

use std::sync::Arc;

use tersec_backends::{Emission, Emitted, ImageSource, Lowered, Meter};
use tersec_ir::{
    Body, CacheKind, Deferral, Digest, Fragment, FragmentId, ImageScorer, Kind, Result, Role, Tokens,
};
use tersec_planner::{Decision, Environment, Marking, Past, PlanInput, RecallTool, Summary};

use crate::compile::bundle;
use crate::compile::compiled::Compiled;
use crate::config::options::Options;
use crate::config::{Markers, Overflow, Recall};
use crate::read::prepared::Prepared;
use crate::report::account::Account;
use crate::rules::counts;
use crate::scoring::{self, ScoringState};
use crate::state::State;
use crate::state::feedback;

/// The share of the model's limit from which the provider is asked to clear old results.
const CLEARING_FROM: f64 = 0.85;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Planned,
    /// What was sent before, and the rest as it stands.
    Verbatim,
}

/// Compiles a request that has been read. After an error, `state` is as it was.
pub(crate) fn run(
    request: &Arc<Prepared>,
    state: &mut State,
    options: &Arc<Options>,
    mode: Mode,
) -> Result<Compiled> {
    let edit = feedback::first_edit(request, state.planner.journal());
    let mut scoring = state.scoring.clone();

    // Passes propose, the planner picks and the verifier checks. Nothing after this can fail.
    let decision = plan(request, state, &mut scoring, options, mode)?;
    let Emitted { body, betas } = emit(request, state, options);

    for record in counts::records(&state.planner, request) {
        scoring.record(record);
    }
    state.scoring = scoring;
    state.hidden.switch_to(&request.hidden, &mut state.left);
    state.feedback.sent(request, edit, state.planner.journal());
    Ok(Compiled::new(body, Account::new(Arc::clone(request), decision, betas, state, Arc::clone(options))))
}

fn plan(
    request: &Prepared,
    state: &mut State,
    scoring: &mut ScoringState,
    options: &Options,
    mode: Mode,
) -> Result<Option<Decision>> {
    let lowered = &request.lowered;
    let profile = &request.model.profile;
    let meter = Meter::new(&options.tokenizer, profile);
    let env = Environment {
        profile,
        counter: &meter,
        settings: &options.settings,
        fingerprint: options.fingerprint,
    };
    let (fragments, trailing) = request.fragments.split_at(request.stable);
    let unwanted = if options.keeps_all_tools { None } else { bundle::unwanted_tools(request) };
    let bare_input = lowered.bare_input();
    let input = PlanInput {
        fragments,
        hidden: lowered.frame.hidden,
        trailing: trailing.iter().map(|fragment| fragment.tokens).sum(),
        recall: recall_tool(request, state, options, &meter),
        markers: &lowered.frame.markers,
        marking: match options.config.markers {
            _ if lowered.frame.manual_cache => Marking::Manual,
            Some(Markers::Off) => Marking::Off,
            _ => Marking::Planned,
        },
        lifetime: lowered.frame.lifetime,
        may_change_lifetime: lowered.frame.may_change_lifetime && !options.keeps_lifetimes,
        may_renew: request.timing.may_renew
            && lowered.frame.can_be_renewed
            && profile.cache.kind != CacheKind::Automatic,
        renewed: request.timing.renewed,
        habits: &options.habits,
        may_cite: !lowered.frame.server_clears && options.config.overflow != Some(Overflow::ProviderClears),
        setup: lowered.frame.setup.then(Digest::of(&request.model.name)),
        at: request.timing.at,
        past: options.config.past,
        siblings: options.siblings.as_deref(),
        unbind_from: state.feedback.unbind_from(lowered, state.planner.journal()),
        deferral: deferral(request, options),
        unwanted_tools: unwanted.as_deref(),
        cannot_host: bare_input.as_slice(),
        scores: &request.scores(),
        shrink: &|id, side| shrink(lowered, &meter, id, side),
    };
    let planner = &mut state.planner;
    // A request that must repeat the last one is replayed like any other if there is no record of that.
    let is_replayed = planner.journal().steps.is_empty() && options.config.past != Some(Past::Adopt);
    if mode == Mode::Verbatim || lowered.frame.must_repeat && !is_replayed {
        return planner.plan_verbatim(&env, &input).map(|()| None);
    }
    let work = |scorer: &mut dyn ImageScorer| planner.plan(&env, &input, scorer);
    scoring::with_scorer(scoring, request, &options.scorers, options.settings.target, work).map(Some)
}

fn emit(request: &Prepared, state: &State, options: &Options) -> Emitted {
    let planner = &state.planner;
    let profile = &request.model.profile;
    let recall = &request.recall;
    let plan = planner.current();
    let tool = (plan.recall && !recall.is_given).then(|| state.recall_tool.declared(request, plan));
    let allowed = bundle::allowed_tools(request, plan.recall);
    let trigger = profile.limits.input.scaled(CLEARING_FROM);
    let size = planner.journal().steps.last().map(|step| step.usage.total().scaled(planner.scale()));
    let clears = options.config.overflow == Some(Overflow::ProviderClears) && size > Some(trigger);
    let emission = Emission {
        cache: if options.config.markers == Some(Markers::Off) {
            CacheKind::Automatic
        } else {
            profile.cache.kind
        },
        implicit_off: plan.markers.last().is_none_or(|last| last.after.index() + 1 != plan.renderings.len()),
        tool: tool.as_ref(),
        provider_defers: request.provider_defers,
        allowed: allowed.as_deref(),
        clear_above: clears.then_some(trigger),
    };
    request.lowered.emit(plan, &emission)
}

/// Whether the request asks for the summary that will replace its history.
pub(crate) fn asks_for_summary(request: &Prepared, options: &Options) -> bool {
    let mut newest = request.fragments.iter().rev().take_while(|fragment| fragment.role != Role::Assistant);
    let has_history = request.fragments.iter().any(|fragment| fragment.role == Role::Assistant);
    has_history
        && newest
            .any(|fragment| fragment.role == Role::User && options.agents.asks_for_summary(&fragment.text))
}

fn recall_tool<'a>(request: &'a Prepared, state: &State, options: &Options, meter: &Meter) -> RecallTool<'a> {
    let Prepared { lowered, recall, .. } = request;
    let frame = &lowered.frame;
    let setting = options.config.recall.unwrap_or_default();
    let name = &*recall.name;
    let is_possible = !frame.server_held && frame.has_room_for_tool;
    let has_attachments = || request.fragments.iter().any(|it| matches!(it.kind, Kind::Image | Kind::Data));
    let for_attachments = is_possible && setting == Recall::Images && !frame.has_loop && has_attachments();
    let wanted =
        for_attachments || is_possible && (setting == Recall::On || setting != Recall::Off && frame.has_loop);
    let callable = frame.choice.allows(name) && setting != Recall::Off && !frame.server_held;
    // A call that this request's choice would not allow shows that earlier requests had another.
    let contradicts = |call: &Arc<Fragment>| {
        call.kind == Kind::Call && call.tool.as_ref().is_some_and(|tool| !frame.choice.allows(tool))
    };
    let is_first_tool = lowered.fragments.first().is_none_or(|first| first.kind != Kind::Tool);
    let tokens = meter.added_tool(&state.recall_tool.named(name), lowered.format(), is_first_tool);
    let fate = if options.keeps_archives { Summary::Archived } else { Summary::Final };
    let summary = asks_for_summary(request, options).then_some(fate);
    RecallTool {
        name,
        tokens: if recall.is_given { Default::default() } else { tokens },
        wanted,
        for_attachments,
        from_start: wanted && !for_attachments && (setting == Recall::On || !request.may_be_chained),
        is_given: recall.is_given,
        // An agent forbids calls while its summary is written, if only in words.
        callable: callable && summary.is_none(),
        was_callable: callable || wanted && lowered.fragments.iter().any(contradicts),
        summary,
    }
}

/// How the request's tools may be deferred, if they may.
fn deferral(request: &Prepared, options: &Options) -> Option<Deferral> {
    let manages_its_tools = request.lowered.frame.defers_tools || !options.config.bundles.is_empty();
    // The recall tool's description says how to load them, and the caller's own is not ours to change.
    if manages_its_tools || request.recall.is_given {
        None
    } else if request.provider_defers {
        Some(Deferral::ByProvider)
    } else if options.intercepts_calls {
        Some(Deferral::ByName)
    } else {
        None
    }
}

fn shrink(lowered: &Lowered, meter: &Meter, id: FragmentId, longest_side: u32) -> Option<(Body, Tokens)> {
    let (ImageSource::Inline { media_type, data }, size) = lowered.image(id)?.shrunk(longest_side)? else {
        return None;
    };
    Some((Body::Image { media_type, data }, lowered.image_tokens(meter, size)))
}
