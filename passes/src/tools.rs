//! Which of a request's tools are unlikely to be called.
//!
//! Only the tools and the system prompt are looked at, and never the task. So all the conversations of one
//! application defer the same tools, and go on sharing the start of the cache.

use heck::ToSnakeCase;
use tersec_ir::{Deferral, Fragment, FragmentId, History, Kind, Tokens};

use crate::agents::Agents;
use crate::input::Resources;
use crate::policy::Action;

/// A set with fewer tools and fewer tokens than these was most likely put together for the task.
pub const MANY_TOOLS: usize = 30;
const MANY_TOKENS: Tokens = Tokens(8000);
/// The tools outside its own that a model turns to in its first request. Later requests add fewer and fewer.
const CALLED_AT_FIRST: f32 = 1.0;

/// The tools that could be deferred, each with the chance that a request needs its definition.
pub(crate) fn unlikely(history: &History, resources: Resources) -> Vec<(FragmentId, f32)> {
    let Some(deferral) = resources.deferral else { return Vec::new() };
    let agents = &resources.policy.agents;
    let preamble = || history.ids().take(history.preamble()).map(|id| (id, &*history[id]));
    let tools = || preamble().filter_map(|(id, tool)| Some((id, tool, tool.tool.as_deref()?)));
    if tools().any(|(_, _, name)| agents.loader_tools.has(&name.to_snake_case())) {
        return Vec::new();
    }

    // An agent that marks the tools of servers by their names was built around the others.
    let marks_servers = tools().any(|(_, _, name)| agents.server_tools.is_in(name));
    let is_own = |name: &str| !agents.server_tools.is_in(name) && (marks_servers || is_core(name, agents));
    let is_in_prompt =
        |name: &str| preamble().any(|(_, it)| it.kind == Kind::Prompt && it.text.contains(name));
    let is_pinned = |name: &str| {
        let rule = resources.policy.rule_for(&[name.to_owned()], &[], None);
        rule.is_some_and(|rule| resources.policy.rules[rule].action == Action::Keep)
    };
    let mut unlikely = Vec::new();
    for (id, tool, name) in tools() {
        if can_defer(tool, deferral) && !is_own(name) && !is_in_prompt(name) && !is_pinned(name) {
            unlikely.push(id);
        }
    }
    let tokens: Tokens = unlikely.iter().map(|&id| history[id].tokens).sum();
    if unlikely.len() < MANY_TOOLS && tokens < MANY_TOKENS {
        return Vec::new();
    }
    let chance = CALLED_AT_FIRST / unlikely.len() as f32;
    unlikely.into_iter().map(|id| (id, chance)).collect()
}

/// A name and a line would lose the provider's check of the arguments, and whatever else a definition asks for.
fn can_defer(tool: &Fragment, deferral: Deferral) -> bool {
    let Some(function) = &tool.function else { return false };
    deferral == Deferral::ByProvider || !function.is_strict && !tool.has_unknown
}

/// Whether an agent needs the tool at once, or its description tells the model how to work.
fn is_core(name: &str, agents: &Agents) -> bool {
    let name = name.to_snake_case();
    let by_a_word = [
        &agents.shell_tools,
        &agents.question_tools,
        &agents.instruction_tools,
        &agents.plan_tools,
        &agents.work_list_tools,
        &agents.work_item_tools,
    ];
    agents.core_tools.has(&name)
        || agents.subagent_tools.has(&name)
        || by_a_word.iter().any(|names| names.is_in(&name))
}
