//! What Chat Completions and Responses have in common.

use tersec_ir::{Lifetime, Role, Tokens, Usage};

use crate::count::Detail;
use crate::dialect::{Counts, Marking};
use crate::document::Document;
use crate::draft::{Draft, ToolChoice, ToolResult};
use crate::json::{Json, Object, Raw, object, raw};
use crate::lowering::Lowering;

pub(crate) fn role(name: Option<&str>) -> Option<Role> {
    match name? {
        "system" | "developer" => Some(Role::System),
        "user" => Some(Role::User),
        "assistant" => Some(Role::Assistant),
        "tool" | "function" => Some(Role::Tool),
        _ => None,
    }
}

pub(crate) fn marker(marking: Marking) -> &'static str {
    match marking.lifetime {
        Lifetime::Long => r#""prompt_cache_breakpoint":{"mode":"explicit","ttl":"12h"}"#,
        // A marker that names no lifetime takes that of the request.
        _ if marking.inherited == Lifetime::Long => {
            r#""prompt_cache_breakpoint":{"mode":"explicit","ttl":"30m"}"#
        }
        _ => r#""prompt_cache_breakpoint":{"mode":"explicit"}"#,
    }
}

/// Says whether it could: the caller's own options are left as they are.
pub(crate) fn drop_implicit_marker(document: &mut Document) -> bool {
    let is_ours = document.get("prompt_cache_options").is_none();
    if is_ours {
        document.set("prompt_cache_options", &object!("mode": "explicit"));
    }
    is_ours
}

pub(crate) fn manual_cache(document: &Document) -> bool {
    document.at(&["prompt_cache_options", "mode"]).and_then(Json::word) == Some("explicit")
}

pub(crate) fn manages_context(document: &Document) -> bool {
    document.get("context_management").is_some_and(|edits| edits.minified() != "[]")
}

pub(crate) fn read_choice(document: &Document) -> ToolChoice {
    let name = |tool: Json| tool.at(&["name"]).or(tool.at(&["function", "name"]))?.string();
    let Some(choice) = document.get("tool_choice") else { return ToolChoice::Auto };
    let allowed = choice.at(&["allowed_tools"]).unwrap_or(choice);
    match (choice.word(), allowed.at(&["tools"]).and_then(Json::items)) {
        (Some("none"), _) => ToolChoice::Forbidden,
        (Some("required"), _) => ToolChoice::Any,
        (Some(_), _) => ToolChoice::Auto,
        (None, None) => ToolChoice::Forced(name(choice).into_iter().collect()),
        (None, Some(tools)) => {
            let names = tools.into_iter().filter_map(name).collect();
            let required = allowed.at(&["mode"]).and_then(Json::word) == Some("required");
            if required { ToolChoice::Forced(names) } else { ToolChoice::Allowed(names) }
        }
    }
}

/// Chat Completions is `nested`: it wraps a function's name, and the allowed list, in one more object.
pub(crate) fn write_choice(choice: &ToolChoice, nested: bool) -> Option<Raw> {
    let function = |name: &String| {
        if nested {
            object!("type": "function", "function": object!("name": name))
        } else {
            object!("type": "function", "name": name)
        }
    };
    let (mode, names) = match choice {
        ToolChoice::Auto => return None,
        ToolChoice::Any => return Some(raw("required")),
        ToolChoice::Forbidden => return Some(raw("none")),
        ToolChoice::Forced(names) if names.len() == 1 => return Some(function(&names[0])),
        ToolChoice::Forced(names) => ("required", names),
        ToolChoice::Allowed(names) => ("auto", names),
    };
    Some(allowed_tools(mode, names.iter().map(function).collect(), nested))
}

/// The choice of one among `tools`.
pub(crate) fn allowed_tools(mode: &str, tools: Vec<Raw>, nested: bool) -> Raw {
    if tools.is_empty() && mode == "auto" {
        raw("none")
    } else if nested {
        object!("type": "allowed_tools", "allowed_tools": object!("mode": mode, "tools": tools))
    } else {
        object!("type": "allowed_tools", "mode": mode, "tools": tools)
    }
}

pub(crate) fn schema_name(draft: &Draft) -> &str {
    draft.schema_name.as_deref().unwrap_or("output")
}

/// The output format that asks for JSON of any shape, if the draft does.
pub(crate) fn any_json(draft: &Draft) -> Option<Raw> {
    if draft.json { Some(object!("type": "json_object")) } else { None }
}

/// An image's resolution, which no conversion carries over.
pub(crate) fn detail(value: Option<Json>, lowering: &mut Lowering) -> Detail {
    if let Some(value) = value.filter(|value| value.word().is_some_and(|word| word != "auto")) {
        lowering.foreign(value);
    }
    Detail::named(value.and_then(Json::word))
}

/// These formats have no flag for a failure, so the text has to say it.
pub(crate) fn result_text(result: &ToolResult) -> String {
    if result.failed { format!("Error: {}", result.text) } else { result.text.clone() }
}

/// The text of a message, whether its content is a string or a list of parts.
pub(crate) fn words(message: &Object) -> Vec<String> {
    let parts =
        message.whole.items_at(&["content"]).into_iter().filter_map(|part| part.at(&["text"])?.string());
    message.string("content").into_iter().chain(parts).collect()
}

/// The output that is billed. Some hosts, such as xAI, count reasoning in the total and not at `pointer`.
pub(crate) fn output(counts: Counts, pointer: &str, input: Usage) -> Tokens {
    counts.or_zero(pointer).max(counts.or_zero("/total_tokens") - input.total())
}

/// The body of an error.
pub(crate) fn error(status: u16, message: &str) -> serde_json::Value {
    let kind = if status >= 500 { "server_error" } else { "invalid_request_error" };
    serde_json::json!({"error": {"message": message, "type": kind, "param": null, "code": null}})
}
