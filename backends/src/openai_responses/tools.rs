//! Tool definitions: at the top level, in a namespace, or in an `additional_tools` item.

use tersec_ir::{Kind, Role};

use crate::draft::ToolSpec;
use crate::json::{Json, Object};
use crate::lowering::Lowering;

/// The types of tools whose calls come back to the caller.
const CLIENT_TOOLS: [&str; 8] = [
    "function",
    "custom",
    "namespace",
    "shell",
    "local_shell",
    "apply_patch",
    "computer",
    "computer_use_preview",
];

/// Lowers an element of the request's `tools`.
pub(super) fn lower<'a>(tool: &Object<'a>, lowering: &mut Lowering<'a>) {
    lowering.understood(tool, &["type", "name", "description", "parameters", "strict"]);
    let (_, site) = lowering.tool(tool, spec(tool));
    site.answered_by_caller = runs_here(tool);
    declare_unnamed(tool, lowering);
}

/// Makes the opaque fragment of an `additional_tools` item one fragment of tools.
pub(super) fn recast_additional(item: &Object, lowering: &mut Lowering) {
    let Some(list) = item.get("tools").filter(|list| list.is_list()) else { return };
    let tools = members(item);
    for tool in &tools {
        lowering.declares(tool.string("name"), tool);
        declare_unnamed(tool, lowering);
    }
    // One more tool goes ahead of the closing bracket.
    lowering.findings.tool_slot = Some(lowering.span(list).end - 1);
    let tokens = tools.iter().map(|tool| lowering.tool_tokens(tool, spec(tool).as_ref())).sum();
    let (fragment, site) = lowering.recast(Kind::Tool, Role::System, list.minified());
    fragment.tokens = tokens;
    site.answered_by_caller = tools.iter().any(runs_here);
}

pub(super) fn spec(tool: &Object) -> Option<ToolSpec> {
    if tool.word("type") == Some("function") { ToolSpec::read(tool, "parameters") } else { None }
}

pub(super) fn runs_here(tool: &Object) -> bool {
    tool.word("type").is_some_and(|kind| CLIENT_TOOLS.contains(&kind))
}

/// What a tool goes by. One that OpenAI defines has no name but its type.
pub(super) fn name(tool: &Object) -> Option<String> {
    tool.string("name").or_else(|| tool.string("server_label")).or_else(|| tool.string("type"))
}

/// Declares what the `name` of `tool` does not cover: a built-in tool, or the members of a namespace.
fn declare_unnamed(tool: &Object, lowering: &mut Lowering) {
    if tool.get("name").is_none() {
        lowering.declares(name(tool), tool);
    }
    for member in members(tool) {
        lowering.declares(member.string("name"), &member);
    }
}

fn members<'a>(holder: &Object<'a>) -> Vec<Object<'a>> {
    holder.get("tools").and_then(Json::items).into_iter().flatten().filter_map(Json::object).collect()
}
