//! What the caller should know of a compiled request, each with its cure.

use tersec_ir::{Body, Fragment, Kind, Rendering, Role, THRESHOLD};
use tersec_passes::{MANY_TOOLS, PassFailure};
use tersec_planner::{Target, Verdict};

use super::Account;
use crate::compile::bundle;
use crate::config::{Reasoning, Recall};
use crate::report::MissCause;
use crate::scoring::HOW_TO_GET_SCORERS;

const CANNOT_RECALL: &str = "some earlier content is still hidden, and on this turn the model cannot call the recall \
    tool to get it; allow that call in the tool choice, or pin what the model needs";
const NO_ROOM_FOR_TOOL: &str = "the request has as many tools as the API takes, so nothing can be hidden; leave room for the recall tool";
const SLIDING_WINDOW: &str = "each request changes the start of the history, as a sliding window does, so the \
    messages are not cached; pass the whole history, and set a budget to bound it";
const TOOL_ORDER: &str = "the same tools came in another order than in the last request, so nothing was read from the \
    cache; sort them";
const CHANGING_TOOLS: &str = "each request has other tools than the last, so nothing is cached; declare all of them \
    each time, and narrow them with a bundle";
const CHANGING_PROMPT: &str = "each request changes the system prompt, so the messages are not cached; put what \
    changes, such as retrieved passages or the time, in the last message";
const COMPILED_TWICE: &str = "this request has been compiled before, so what it hides cannot be recalled; pass your \
    own history instead, or send a `Context` with its `send`";
const BECAUSE_BOUND: &str = "this model refuses its earlier reasoning if the history before it changes; let tersec \
    give that reasoning up where it pays (--reasoning may-drop)";
const BECAUSE_NO_TOOLS: &str = "the request has no tools, so the model could not ask for one back; send it through \
    `wrap` or the proxy, or add the recall tool (--recall on) and answer its calls yourself";
const BECAUSE_FORCED: &str =
    "the first request forces a call, so the model could not load one; let it choose there";
const BECAUSE_STRICT: &str = "they are strict, and a name and a line would lose the check of their arguments; leave \
    `strict` off those that are rarely called";

impl Account {
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.request.warnings.clone();
        warnings.extend(bundle::warnings(&self.request));
        if self.hides_what_cannot_be_recalled() {
            warnings.push(CANNOT_RECALL.into());
        }
        warnings.extend(self.why_history_is_not_cached().map(str::to_owned));
        if let Some(why) = self.why_tools_stay_whole() {
            warnings.push(format!("this conversation's many tools are all sent whole, because {why}"));
        }
        // The request's own hold the one about its model.
        let others = self.warnings_cured_by_settings();
        warnings.extend(others.into_iter().filter(|warning| !self.request.warnings.contains(warning)));
        warnings
    }

    /// Those that the user of a coding agent can act on, who does not write its requests.
    pub fn warnings_cured_by_settings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.request.model.warning.clone());
        if self.decision.as_ref().is_some_and(|decision| decision.overflows) {
            let limit = self.request.model.profile.limits.input;
            warnings.push(format!(
                "even at its smallest, the request seems to be over the model's {limit} tokens"
            ));
        }
        if self.lacks_room_for_tool() {
            warnings.push(NO_ROOM_FOR_TOOL.into());
        }
        if let Some(why) = self.why_images_must_stay() {
            warnings.push(format!("earlier images cannot be left out, because {why}"));
        }
        warnings.extend(self.failed_scorer());
        warnings.extend(self.failed_passes());
        warnings.extend(self.sidecar.warning.clone());
        if self.was_compiled_before() {
            warnings.push(COMPILED_TWICE.into());
        }
        if self.misses_scorers() {
            warnings.push(format!(
                "this build has no image scorers, so earlier images are judged by their age, and not by what each \
                 message asks; {HOW_TO_GET_SCORERS}"
            ));
        }
        warnings
    }

    fn why_history_is_not_cached(&self) -> Option<&'static str> {
        if self.miss.as_ref().is_some_and(|miss| miss.cause == MissCause::ToolOrder) {
            return Some(TOOL_ORDER);
        }
        let (recurs, intact) = self.step.recurs.zip(self.step.cut)?;
        let changing = self.request.fragments.get(recurs..)?;
        let loses_replies = changing.iter().any(|fragment| fragment.role == Role::Assistant);
        // An edit that moves on with the conversation costs only its last steps.
        if recurs > intact || !loses_replies {
            return None;
        }
        Some(match (changing[0].kind, changing[0].role) {
            (Kind::Tool, _) => CHANGING_TOOLS,
            (_, Role::System) => CHANGING_PROMPT,
            _ => SLIDING_WINDOW,
        })
    }

    /// Tools are deferred in the first request or never, so this is said once.
    fn why_tools_stay_whole(&self) -> Option<&'static str> {
        let request = &self.request;
        let frame = &request.lowered.frame;
        let functions = || request.fragments.iter().filter_map(|fragment| fragment.function.as_ref());
        let is_wanted = self.options.settings.target == Target::COST
            && !self.is_recall_off()
            && !frame.defers_tools
            && !self.options.config.without.iter().any(|pass| pass == "defer");
        let is_first = request.fragments.iter().all(|fragment| fragment.role != Role::Assistant);
        if !is_wanted || !is_first || functions().count() < MANY_TOOLS {
            None
        } else if !frame.choice.allows(&request.recall.name) {
            Some(BECAUSE_FORCED)
        } else if !request.provider_defers && functions().all(|function| function.is_strict) {
            Some(BECAUSE_STRICT)
        } else {
            None
        }
    }

    fn is_recall_off(&self) -> bool {
        self.options.config.recall == Some(Recall::Off)
    }

    fn hides_what_cannot_be_recalled(&self) -> bool {
        let can_recall =
            self.request.lowered.frame.choice.allows(&self.request.recall.name) && !self.is_recall_off();
        let is_hidden =
            |sent: &Rendering| sent.loss.needs_recall() && !matches!(sent.body, Body::Deferred { .. });
        !can_recall && self.plan.renderings.iter().flatten().any(|sent| is_hidden(sent))
    }

    fn lacks_room_for_tool(&self) -> bool {
        !self.request.lowered.frame.has_room_for_tool && !self.plan.recall && !self.is_recall_off()
    }

    /// Whether the settings and the request let any image be left out at all.
    fn may_hide_images(&self) -> bool {
        self.options.settings.target != Target::NONE
            && !self.is_recall_off()
            && !self.request.lowered.frame.server_held
    }

    fn why_images_must_stay(&self) -> Option<&'static str> {
        if !self.may_hide_images() {
            return None;
        }
        let config = &self.options.config;
        let verdicts = &self.decision.as_ref()?.verdicts;
        let is_toolless = !self.request.lowered.frame.has_loop
            && !self.plan.recall
            && config.recall != Some(Recall::Images);
        let could_drop =
            config.reasoning != Some(Reasoning::MayDrop) && !self.options.settings.target.favours_quality();
        let mut idle =
            self.images.iter().filter(|(_, image)| image.score.is_none_or(|score| score < THRESHOLD));
        idle.find_map(|(id, _)| match verdicts.get(id.index())? {
            Verdict::Bound if could_drop => Some(BECAUSE_BOUND),
            Verdict::NoRecall if is_toolless => Some(BECAUSE_NO_TOOLS),
            _ => None,
        })
    }

    /// The first failure of each of the caller's own passes.
    fn failed_passes(&self) -> impl Iterator<Item = String> {
        self.options.passes.iter().filter_map(|own| {
            let PassFailure { fragment, pass, cause } =
                self.pass_failures.iter().find(|it| it.pass == own.name)?;
            Some(format!("your pass `{pass}` failed on {fragment}, which is planned without it: {cause}"))
        })
    }

    fn failed_scorer(&self) -> Option<String> {
        self.images.iter().find_map(|(id, image)| {
            let failure = image.fallback.as_ref()?.strip_prefix("the custom scorer failed: ")?;
            Some(format!("your scorer failed on the image {id}, so the default scorer stands in: {failure}"))
        })
    }

    /// Whether a build with scorers would have scored an image: one that a reply and then a message have followed.
    fn misses_scorers(&self) -> bool {
        if cfg!(feature = "scorers") || !self.may_hide_images() {
            return false;
        }
        let Some((oldest, _)) = self.images.iter().find(|(_, image)| image.score.is_none()) else {
            return false;
        };
        let later = self.request.fragments[oldest.index()..].iter();
        let mut after_a_reply = later.skip_while(|fragment| fragment.role != Role::Assistant);
        after_a_reply.any(|fragment| fragment.kind == Kind::Message && fragment.role == Role::User)
    }

    fn was_compiled_before(&self) -> bool {
        self.request.recall.is_given && self.request.fragments.iter().any(|fragment| is_our_note(fragment))
    }
}

/// Whether a fragment opens with a note that tersec wrote in place of hidden content.
fn is_our_note(fragment: &Fragment) -> bool {
    let first_line = fragment.text.lines().next().unwrap_or_default();
    fragment.role != Role::Assistant
        && fragment.kind != Kind::Tool
        && first_line.starts_with("[tersec:")
        && first_line.contains(" recall f")
}
