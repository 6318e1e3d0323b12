//! OpenAI Responses.

use tersec_ir::{ErrorKind, Lifetime, Result, Role};

use super::{Dialect, Section, SettingPaths, openai};
use crate::document::Document;
use crate::draft::{Call, Draft, Part, ToolSpec, turns};
use crate::json::{Json, Object, Raw, object, raw};
use crate::lower::Header;
use crate::lowering::Lowering;
use crate::picture::ImageSource;

/// Tools whose calls come back to the caller.
const CLIENT_TOOLS: [&str; 6] = ["custom", "namespace", "shell", "local_shell", "apply_patch", "computer"];

pub(super) struct Responses;

impl Dialect for Responses {
    fn sections(&self) -> &'static [(&'static str, Section)] {
        &[("tools", Section::Tools), ("instructions", Section::System), ("input", Section::Messages)]
    }

    fn prefix_settings(&self) -> &'static [&'static str] {
        &["parallel_tool_calls", "text", "reasoning", "prompt_cache_key"]
    }

    fn setting_paths(&self) -> SettingPaths {
        SettingPaths {
            max_tokens: &[&["max_output_tokens"]],
            temperature: &["temperature"],
            top_p: &["top_p"],
            stop: &[],
            stream: &["stream"],
            effort: &["reasoning", "effort"],
            schema_options: &["text", "format"],
            carried: &[&["tool_choice"], &["text", "format"], &["include"], &["store"]],
        }
    }

    fn header<'a>(&self, document: &'a Document) -> Header<'a> {
        let by_reference =
            |item: &std::sync::Arc<str>| item.len() < 256 && item.contains("\"item_reference\"");
        Header {
            server_held: ["previous_response_id", "conversation", "prompt"]
                .iter()
                .any(|key| document.get(key).is_some())
                || document.list("input").iter().any(by_reference),
            choice: openai::read_choice(document),
            manual_cache: openai::manual_cache(document),
            schema: document.at(&["text", "format", "schema"]),
            json: document.at(&["text", "format", "type"]).and_then(Json::word) == Some("json_object"),
            is_stored: document.get("store").is_none_or(|flag| flag.0 != "false"),
            ..Header::default()
        }
    }

    fn lower<'a>(&self, section: Section, unit: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        if section == Section::Tools {
            let tool = lowering.object(unit, "a tool")?;
            lowering.understood(&tool, &["type", "name", "description", "parameters", "strict"]);
            let (_, site) = lowering.tool(&tool, self.tool_spec(&tool));
            site.answered_by_caller |= tool.word("type").is_some_and(|kind| CLIENT_TOOLS.contains(&kind));
        } else if unit.is_string() {
            let role = if section == Section::System { Role::System } else { Role::User };
            let (fragment, _) = lowering.text(role, unit, unit)?;
            // A bare string here cannot become a list of parts.
            fragment.markable = false;
            if !fragment.text.is_empty() {
                lowering.message(false);
            }
        } else {
            self.item(&lowering.object(unit, "an item")?, lowering)?;
        }
        Ok(())
    }

    fn tool_spec(&self, block: &Object) -> Option<ToolSpec> {
        ToolSpec::read(block, "parameters").filter(|_| block.word("type") == Some("function"))
    }

    fn call(&self, block: &Object) -> Option<Call> {
        Some(Call {
            id: Some(block.string("call_id")?),
            name: block.string("name")?,
            arguments: block.string("arguments")?,
        })
    }

    fn image_source(&self, block: &Object) -> Option<ImageSource> {
        let by_url = block.string("image_url").map(ImageSource::from_url);
        by_url.or_else(|| block.string("file_id").map(ImageSource::File))
    }

    fn text_block(&self, text: &str) -> Raw {
        object!("type": "input_text", "text": text)
    }

    fn image_block(&self, source: &ImageSource) -> Raw {
        match source {
            ImageSource::File(id) => object!("type": "input_image", "file_id": id, "detail": "auto"),
            _ => object!("type": "input_image", "image_url": source.url(), "detail": "auto"),
        }
    }

    fn marker(&self, lifetime: Lifetime) -> &'static str {
        openai::marker(lifetime)
    }

    fn tools(&self, tools: &[&ToolSpec]) -> Vec<Raw> {
        let tool = |tool: &&ToolSpec| {
            // Here, unlike in the other formats, a function is strict unless it says otherwise.
            object!("type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema_or_empty(), "strict": tool.strict)
        };
        tools.iter().map(tool).collect()
    }

    fn messages(&self, parts: &[Part]) -> Vec<Raw> {
        let mut items = Vec::new();
        for (role, parts) in turns(parts, |role| if role == Role::System { "developer" } else { role.name() })
        {
            let mut blocks = Vec::new();
            for part in parts {
                match part {
                    Part::Text(Role::Assistant, text) => {
                        let content = [object!("type": "output_text", "text": text)];
                        items.push(object!("type": "message", "role": role, "content": content));
                    }
                    Part::Text(_, text) => blocks.push(self.text_block(text)),
                    Part::Image(source) => blocks.push(self.image_block(source)),
                    Part::Call(call) => {
                        items.push(object!("type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments));
                    }
                    Part::Result(result) => {
                        let text = openai::result_text(result);
                        let images = result.images.iter().map(|source| self.image_block(source));
                        let blocks: Vec<_> = [self.text_block(&text)].into_iter().chain(images).collect();
                        let output = if result.images.is_empty() { raw(&text) } else { raw(&blocks) };
                        items.push(
                            object!("type": "function_call_output", "call_id": result.id, "output": output),
                        );
                    }
                    Part::Break => {}
                }
            }
            items.extend((!blocks.is_empty()).then(|| object!("role": role, "content": blocks)));
        }
        items
    }

    /// System text becomes a developer message, since the newest models never cache `instructions`.
    fn write(&self, draft: &Draft) -> Raw {
        let named = |schema| object!("type": "json_schema", "name": openai::schema_name(draft), "schema": schema, "strict": draft.schema_is_strict);
        let format = draft.schema.as_ref().map(named).or_else(|| openai::any_json(draft));
        object!(
            "model": draft.model,
            "max_output_tokens": draft.max_tokens,
            "tools": draft.tools_in(self),
            "tool_choice": openai::write_choice(&draft.choice, false),
            "input": self.messages(&draft.parts),
            "text": format.as_ref().map(|format| object!("format": format)),
            "reasoning": draft.effort.as_ref().map(|effort| object!("effort": effort)),
            "temperature": draft.temperature,
            "top_p": draft.top_p,
            "stream": draft.stream,
        )
    }
}

impl Responses {
    fn item<'a>(&self, item: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        match item.word("type").unwrap_or(if item.get("role").is_some() {
            "message"
        } else {
            "item_reference"
        }) {
            "message" => {
                let Some(role) = openai::role(item.word("role")).filter(|&role| role != Role::Tool) else {
                    let at = lowering.required(item, "role")?;
                    return Err(lowering.fault(
                        ErrorKind::Input,
                        at,
                        "not a role of the openai-responses format",
                    ));
                };
                lowering.understood(item, &["type", "role", "content", "id", "status"]);
                self.content(role, lowering.required(item, "content")?, lowering)?;
                lowering.message(false);
            }
            kind @ ("function_call" | "custom_tool_call") => {
                let (id, name) = (lowering.string(item, "call_id")?, lowering.string(item, "name")?);
                lowering.understood(item, &["type", "call_id", "name", "arguments", "id", "status"]);
                let arguments = item.get("arguments").or(item.get("input"));
                lowering.call(item.whole, id, name, arguments).0.sealed |= kind == "custom_tool_call";
            }
            "function_call_output" | "custom_tool_call_output" => {
                lowering.understood(item, &["type", "call_id", "output", "id", "status"]);
                self.content(Role::Tool, lowering.required(item, "output")?, lowering)?;
                lowering.answers(0, item.whole, &lowering.string(item, "call_id")?);
            }
            "reasoning" => lowering.reasoning(item.whole, String::new()),
            kind => {
                let from_model =
                    kind.ends_with("_call") || matches!(kind, "mcp_list_tools" | "mcp_approval_request");
                let (fragment, _) =
                    lowering.opaque(if from_model { Role::Assistant } else { Role::User }, item);
                fragment.call_id = item.string("call_id").filter(|_| from_model);
            }
        }
        let tie = item.member("id").map(|id| lowering.member_span(id));
        if let Some((fragment, site)) = lowering.since(0).first_mut() {
            site.tie = tie.filter(|_| fragment.role == Role::Assistant && !fragment.sealed);
        }
        Ok(())
    }

    fn content<'a>(&self, role: Role, content: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        let from_model = role == Role::Assistant;
        if content.is_string() {
            lowering.text(role, content, content)?.0.markable &= !from_model;
            return Ok(());
        }
        for part in lowering.list(content, "a string or a list of parts")? {
            let part = lowering.object(part, "a part")?;
            match (part.word("type"), self.image_source(&part)) {
                (Some("input_text" | "output_text"), _) => {
                    lowering.understood(&part, &["type", "text"]);
                    lowering.text(role, part.whole, lowering.required(&part, "text")?)?.0.markable &=
                        !from_model;
                }
                (Some("input_image"), Some(source)) => {
                    let detail = openai::detail(part.get("detail"), lowering);
                    lowering.image(role, &part, &source, detail)?;
                }
                _ => drop(lowering.opaque(role, &part)),
            }
            lowering.marked(&part);
        }
        Ok(())
    }
}
