//! Lowers a Chat Completions request.

use tersec_ir::{ErrorKind, Result, Role};

use super::Chat;
use crate::dialect::{Header, ReadRequest, Section, Sign};
use crate::document::Document;
use crate::draft::{Call, ToolSpec};
use crate::json::{Json, Object};
use crate::lowering::{Lowering, automatic_marker};
use crate::openai;
use crate::picture::ImageSource;

/// What no Messages request has.
const OWN_SETTINGS: [&str; 8] = [
    "max_completion_tokens",
    "response_format",
    "stream_options",
    "reasoning_effort",
    "parallel_tool_calls",
    "stop",
    "n",
    "seed",
];
/// Where LiteLLM and OpenRouter carry another provider's reasoning.
const REASONING_KEYS: [&str; 2] = ["thinking_blocks", "reasoning_details"];
const NOT_CHAT: &str = "this belongs to the anthropic format";

impl ReadRequest for Chat {
    fn header<'a>(&self, document: &'a Document) -> Header<'a> {
        Header {
            server_clears: openai::manages_context(document),
            choice: openai::read_choice(document),
            manual_cache: openai::manual_cache(document),
            automatic_marker: automatic_marker(document),
            schema: document.at(&["response_format", "json_schema", "schema"]),
            json: document.at(&["response_format", "type"]).and_then(Json::word) == Some("json_object"),
            ..Header::default()
        }
    }

    fn lower<'a>(&self, section: Section, unit: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        match section {
            Section::Tools => self.tool(&lowering.object(unit, "a tool")?, lowering),
            Section::System | Section::Messages => {
                self.message(&lowering.object(unit, "a message")?, lowering)
            }
        }
    }

    fn tool_spec(&self, block: &Object) -> Option<ToolSpec> {
        ToolSpec::read(&block.get("function")?.object()?, "parameters")
    }

    fn call(&self, block: &Object) -> Option<Call> {
        let custom = block.get("custom");
        let function = custom.or(block.get("function"))?.object()?;
        Some(Call {
            id: Some(block.string("id")?),
            name: function.string("name")?,
            arguments: function.get("arguments").or(function.get("input"))?.lossy_string()?,
            is_custom: custom.is_some(),
        })
    }

    fn image_source(&self, block: &Object) -> Option<ImageSource> {
        let image = block.get("image_url")?;
        image.at(&["url"]).unwrap_or(image).string().map(ImageSource::from_url)
    }

    fn claims(&self, sign: Sign) -> bool {
        match sign {
            Sign::Tool(tool) => tool.get("function").or(tool.get("custom")).is_some(),
            Sign::Message(message) => {
                message.get("tool_calls").is_some()
                    || REASONING_KEYS.iter().any(|key| message.get(key).is_some())
                    || matches!(message.word("role"), Some("tool" | "developer"))
            }
            Sign::BlockType(kind) => matches!(kind, "image_url" | "input_audio" | "file"),
            Sign::OpeningRole(role) => role == "system",
            Sign::Settings(document) => OWN_SETTINGS.iter().any(|key| document.has(key)),
            // Every server takes this format, whatever its model.
            Sign::Model(..) => true,
        }
    }
}

impl Chat {
    fn tool<'a>(&self, tool: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        if let Some(schema) = tool.get("input_schema") {
            return Err(lowering.fault(ErrorKind::Input, schema, NOT_CHAT));
        }
        let function = tool.get("function").and_then(Json::object);
        if let Some(function) = &function {
            lowering.understood(function, &["name", "description", "parameters", "strict"]);
        }
        let custom_name = tool.whole.at(&["custom", "name"]).and_then(Json::string);
        let (_, site) = lowering.tool(tool, self.tool_spec(tool));
        site.answered_by_caller |= custom_name.is_some();
        lowering.declares(custom_name, tool);
        // Gateways take a marker in either place.
        lowering.marked(tool);
        if let Some(function) = &function {
            lowering.marked(function);
        }
        Ok(())
    }

    fn message<'a>(&self, message: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        let Some(role) = openai::role(message.word("role")) else {
            let at = lowering.required(message, "role")?;
            return Err(lowering.fault(ErrorKind::Input, at, "not a role of the openai-chat format"));
        };
        let mut known = vec!["role", "content", "tool_calls", "tool_call_id"];
        // A result's name only repeats its call's, so a conversion loses nothing with it.
        if role == Role::Tool {
            known.push("name");
        }
        lowering.understood(message, &known);
        match message.get("content") {
            Some(content) if content.is_string() => {
                lowering.text(role, content, content)?;
            }
            Some(content) => {
                for part in lowering.list(content, "a string or a list of parts")? {
                    self.part(role, &lowering.object(part, "a part")?, lowering)?;
                }
            }
            None => {}
        }
        // Some servers refuse a reply with calls that has no `content`, or an empty list there.
        if role == Role::Assistant
            && let Some(content) = message.get("content")
        {
            let content = lowering.span(content);
            for (_, site) in lowering.since(0) {
                site.element = Some(content.clone());
                site.leaves_null = true;
            }
        }
        if let Some(calls) = message.get("tool_calls") {
            for call in lowering.list(calls, "a list of calls")? {
                tool_call(&lowering.object(call, "a call")?, message, lowering)?;
            }
        }
        if message.word("role") == Some("tool") {
            lowering.answers(0, message.whole, Some(&lowering.string(message, "tool_call_id")?));
        } else if lowering.mark() == 0 {
            // Every message needs a fragment, even one with nothing that we know.
            lowering.opaque(role, message);
        }
        if role == Role::Assistant {
            for (fragment, _) in lowering.since(0) {
                fragment.markable = false;
            }
            note_reasoning(message, lowering);
        }
        // LiteLLM also takes a marker on a whole message.
        lowering.marked(message);
        lowering.message(true);
        Ok(())
    }

    fn part<'a>(&self, role: Role, part: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        match (part.word("type"), self.image_source(part)) {
            (Some("text"), _) => {
                lowering.understood(part, &["type", "text"]);
                lowering.text(role, part.whole, lowering.required(part, "text")?)?;
            }
            (Some("image_url"), Some(source)) => {
                let detail = openai::detail(part.whole.at(&["image_url", "detail"]), lowering);
                lowering.image(role, part, &source, detail)?;
            }
            (Some("tool_use" | "tool_result"), _) => {
                return Err(lowering.fault(ErrorKind::Input, part.whole, NOT_CHAT));
            }
            (Some("file" | "input_audio"), _) => {
                lowering.file(role, part, part.whole.at(&["file", "file_data"]));
            }
            _ => {
                lowering.opaque(role, part);
            }
        }
        lowering.marked(part);
        Ok(())
    }
}

fn tool_call<'a>(call: &Object<'a>, message: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
    let function = match call.get("custom") {
        Some(custom) => custom,
        None => lowering.required(call, "function")?,
    };
    let function = lowering.object(function, "a function")?;
    let id = lowering.string(call, "id")?;
    let name = lowering.string(&function, "name")?;
    lowering.understood(call, &["id", "type", "function", "index"]);
    lowering.understood_here(call, &["custom"]);
    let arguments = function.get("arguments");
    // An empty list of calls is refused, so the list goes with the last of them.
    let all_calls = message.member("tool_calls").map(|calls| lowering.member_span(calls));
    let (fragment, site) = lowering.call(call.whole, id, name, arguments.or(function.get("input")));
    fragment.sealed = arguments.is_none();
    site.element = all_calls;
    lowering.marked(call);
    Ok(())
}

/// Notes on a reply's first fragment any signed reasoning that a gateway has put beside its content.
fn note_reasoning(message: &Object, lowering: &mut Lowering) {
    let is_signed = |block: &Json| {
        ["signature", "data"].iter().any(|key| block.at(&[key]).is_some_and(|seal| seal.0 != "\"\""))
    };
    let members = REASONING_KEYS.iter().filter_map(|key| message.member(key));
    let signed =
        members.filter(|(_, blocks)| blocks.items().is_some_and(|blocks| blocks.iter().any(is_signed)));
    let spans: Vec<_> = signed.map(|member| lowering.member_span(member)).collect();
    if let Some((fragment, site)) = lowering.since(0).first_mut() {
        fragment.carries_reasoning = !spans.is_empty();
        site.reasoning = spans;
    }
}
