//! Deferred tools: what the model is told of them, how it loads one, and which it may call.

use std::fmt::Write;

use tersec_ir::{Deferral, Fragment, FragmentId, Kind, Plan, RecallId, Role};
use tersec_passes::definition_of;

use super::Sources;
use super::lookup::Found;
use crate::read::prepared::Prepared;

// Caches and reasoning are bound to these two, so they must never change.
const BY_NAME: &str = "It also loads a tool that is marked \"load first\": give the names of those that you need as \
    `id`, and then call them.";
const BY_PROVIDER: &str = "It also loads the tools below, which you can call once they are loaded: give the names of \
    those that you need as `id`.";

const NOT_RUN: &str = "Your call was not run, because you had not loaded the tool. Call it again, with the \
    arguments that this definition gives.";

/// What the recall tool's description says of the tools that `plan` defers, if it defers any.
pub(crate) fn guide(request: &Prepared, plan: &Plan) -> Option<String> {
    let mut listing = String::new();
    let mut has_any = false;
    for (id, name) in tools(request) {
        let Some((by, line)) = request.deferral(id, plan) else { continue };
        has_any = true;
        if by == Deferral::ByProvider {
            let _ = write!(listing, "\n{name}: {line}");
        }
    }
    if !has_any {
        return None;
    }
    Some(if listing.is_empty() { BY_NAME.into() } else { format!("{BY_PROVIDER}{listing}") })
}

/// The answer to a recall of `ids`, if any of them names a tool.
pub(super) fn load(ids: &str, sources: Sources) -> Option<Found> {
    let request = sources.request;
    let words: Vec<_> = ids.split(|c: char| c.is_whitespace() || "\"',[]".contains(c)).collect();
    let is_named = |&(id, name): &(FragmentId, &str)| {
        let own_id = RecallId::new(id, &request.fragments[id.index()]).to_string();
        words
            .iter()
            .any(|&word| word == name || word == own_id || word.strip_prefix("functions.") == Some(name))
    };
    let named: Vec<_> = tools(request).filter(is_named).collect();
    if named.is_empty() {
        return None;
    }
    let definitions: Vec<_> = named.iter().map(|&(id, name)| definition(id, name, request)).collect();
    let mut found = Found { text: definitions.join("\n"), is_definition: true, ..Found::default() };
    let by_provider = named.iter().filter(|&&(id, _)| deferral(id, sources) == Some(Deferral::ByProvider));
    found.tools = by_provider.map(|&(_, name)| name.to_owned()).collect();
    Some(found)
}

/// What the model is told of a call of `tool`, if it has yet to see that tool's whole definition.
pub(crate) fn refusal(tool: &str, sources: Sources) -> Option<String> {
    let request = sources.request;
    let (id, _) = tools(request).find(|&(_, name)| name == tool)?;
    let heading = definition_of(tool);
    let loads_it = |answer: &Fragment| match answer.kind {
        Kind::Result => answer.text.contains(&heading),
        _ => request.provider_defers && answer.role == Role::Tool && answer.tool.as_deref() == Some(tool),
    };
    if deferral(id, sources).is_none() || request.fragments.iter().any(|answer| loads_it(answer)) {
        return None;
    }
    Some(format!("{}\n{NOT_RUN}", definition(id, tool, request)))
}

fn tools(request: &Prepared) -> impl Iterator<Item = (FragmentId, &str)> {
    let tools = request.fragments.iter().take_while(|fragment| fragment.kind == Kind::Tool).enumerate();
    tools.filter_map(|(index, tool)| Some((FragmentId::new(index), tool.tool.as_deref()?)))
}

fn deferral(tool: FragmentId, sources: Sources) -> Option<Deferral> {
    sources.request.deferral(tool, sources.plan?).map(|(by, _)| by)
}

fn definition(tool: FragmentId, name: &str, request: &Prepared) -> String {
    format!("{}\n{}", definition_of(name), request.fragments[tool.index()].text)
}
