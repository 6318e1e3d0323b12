//! OpenAI Chat Completions.

use tersec_ir::{ErrorKind, Lifetime, Result, Role};

use super::{Dialect, Section, SettingPaths, openai};
use crate::document::Document;
use crate::draft::{Call, Draft, Part, ToolSpec, turns};
use crate::json::{Json, Object, Raw, object, raw};
use crate::lower::Header;
use crate::lowering::Lowering;
use crate::picture::ImageSource;

const NOT_CHAT: &str = "this belongs to the anthropic format";

pub(super) struct Chat;

impl Dialect for Chat {
    fn sections(&self) -> &'static [(&'static str, Section)] {
        &[("tools", Section::Tools), ("messages", Section::Messages)]
    }

    fn prefix_settings(&self) -> &'static [&'static str] {
        &["parallel_tool_calls", "response_format", "reasoning_effort", "verbosity", "prompt_cache_key"]
    }

    fn setting_paths(&self) -> SettingPaths {
        SettingPaths {
            max_tokens: &[&["max_completion_tokens"], &["max_tokens"]],
            temperature: &["temperature"],
            top_p: &["top_p"],
            stop: &["stop"],
            stream: &["stream"],
            effort: &["reasoning_effort"],
            schema_options: &["response_format", "json_schema"],
            carried: &[
                &["tool_choice"],
                &["stream_options"],
                &["response_format", "json_schema"],
                &["response_format", "type"],
            ],
        }
    }

    fn header<'a>(&self, document: &'a Document) -> Header<'a> {
        Header {
            choice: openai::read_choice(document),
            manual_cache: openai::manual_cache(document),
            schema: document.at(&["response_format", "json_schema", "schema"]),
            json: document.at(&["response_format", "type"]).and_then(Json::word) == Some("json_object"),
            ..Header::default()
        }
    }

    fn lower<'a>(&self, section: Section, unit: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        if section != Section::Tools {
            return self.message(&lowering.object(unit, "a message")?, lowering);
        }
        let tool = lowering.object(unit, "a tool")?;
        if let Some(schema) = tool.get("input_schema") {
            return Err(lowering.fault(ErrorKind::Input, schema, NOT_CHAT));
        }
        if let Some(function) = tool.get("function").and_then(Json::object) {
            lowering.understood(&function, &["name", "description", "parameters", "strict"]);
        }
        lowering.tool(&tool, self.tool_spec(&tool));
        Ok(())
    }

    fn tool_spec(&self, block: &Object) -> Option<ToolSpec> {
        ToolSpec::read(&block.get("function")?.object()?, "parameters")
    }

    fn call(&self, block: &Object) -> Option<Call> {
        let function = block.get("function")?.object()?;
        Some(Call {
            id: Some(block.string("id")?),
            name: function.string("name")?,
            arguments: function.string("arguments")?,
        })
    }

    fn image_source(&self, block: &Object) -> Option<ImageSource> {
        let image = block.get("image_url")?;
        image.at(&["url"]).unwrap_or(image).string().map(ImageSource::from_url)
    }

    fn text_block(&self, text: &str) -> Raw {
        object!("type": "text", "text": text)
    }

    fn image_block(&self, source: &ImageSource) -> Raw {
        object!("type": "image_url", "image_url": object!("url": source.url()))
    }

    fn marker(&self, lifetime: Lifetime) -> &'static str {
        openai::marker(lifetime)
    }

    fn tools(&self, tools: &[&ToolSpec]) -> Vec<Raw> {
        let function = |tool: &ToolSpec| object!("name": tool.name, "description": tool.description, "parameters": tool.schema, "strict": tool.strict.then_some(true));
        tools.iter().map(|tool| object!("type": "function", "function": function(tool))).collect()
    }

    fn messages(&self, parts: &[Part]) -> Vec<Raw> {
        let mut messages = Vec::new();
        for (role, parts) in turns(parts, Role::name) {
            let (mut blocks, mut calls) = (Vec::new(), Vec::new());
            for part in parts {
                match part {
                    Part::Text(_, text) => blocks.push(self.text_block(text)),
                    Part::Image(source) => blocks.push(self.image_block(source)),
                    Part::Call(call) => {
                        let function = object!("name": call.name, "arguments": call.arguments);
                        calls.push(object!("id": call.id, "type": "function", "function": function));
                    }
                    Part::Result(result) => {
                        messages.push(object!("role": "tool", "tool_call_id": result.id, "content": openai::result_text(result)));
                        blocks.extend(result.images.iter().map(|source| self.image_block(source)));
                    }
                    Part::Break => {}
                }
            }
            let content = match parts {
                [Part::Text(_, text), ..] if blocks.len() == 1 => Some(raw(text)),
                _ => (!blocks.is_empty()).then(|| raw(&blocks)),
            };
            if content.is_some() || !calls.is_empty() {
                // Tool messages hold only text, so their images follow them in a user message.
                let role = if role == "tool" { "user" } else { role };
                messages.push(object!("role": role, "content": content, "tool_calls": (!calls.is_empty()).then_some(&calls)));
            }
        }
        messages
    }

    fn write(&self, draft: &Draft) -> Raw {
        let named = |schema| object!("name": openai::schema_name(draft), "schema": schema, "strict": draft.schema_is_strict);
        let format = |schema| object!("type": "json_schema", "json_schema": named(schema));
        object!(
            "model": draft.model,
            "max_completion_tokens": draft.max_tokens,
            "tools": draft.tools_in(self),
            "tool_choice": openai::write_choice(&draft.choice, true),
            "messages": self.messages(&draft.parts),
            "response_format": draft.schema.as_ref().map(format).or_else(|| openai::any_json(draft)),
            "reasoning_effort": draft.effort,
            "temperature": draft.temperature,
            "top_p": draft.top_p,
            "stop": draft.stop,
            "stream": draft.stream,
        )
    }
}

impl Chat {
    fn message<'a>(&self, message: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        let Some(role) = openai::role(message.word("role")) else {
            let at = lowering.required(message, "role")?;
            return Err(lowering.fault(ErrorKind::Input, at, "not a role of the openai-chat format"));
        };
        lowering.understood(
            message,
            &["role", "content", "tool_calls", "tool_call_id", if role == Role::Tool { "name" } else { "" }],
        );
        match message.get("content") {
            Some(content) if content.is_string() => drop(lowering.text(role, content, content)?),
            Some(content) => {
                for part in lowering.list(content, "a string or a list of parts")? {
                    self.part(role, &lowering.object(part, "a part")?, lowering)?;
                }
            }
            None => {}
        }
        for call in message
            .get("tool_calls")
            .map(|calls| lowering.list(calls, "a list of calls"))
            .transpose()?
            .into_iter()
            .flatten()
        {
            let call = lowering.object(call, "a call")?;
            let function = call.get("custom").map_or_else(|| lowering.required(&call, "function"), Ok)?;
            let function = lowering.object(function, "a function")?;
            let (id, name) = (lowering.string(&call, "id")?, lowering.string(&function, "name")?);
            lowering.understood(&call, &["id", "type", "function", "index"]);
            let arguments = function.get("arguments");
            lowering.call(call.whole, id, name, arguments.or(function.get("input"))).0.sealed |=
                arguments.is_none();
        }
        if message.word("role") == Some("tool") {
            lowering.answers(0, message.whole, &lowering.string(message, "tool_call_id")?);
        } else if lowering.mark() == 0 {
            lowering.opaque(role, message);
        }
        if role == Role::Assistant {
            lowering.since(0).iter_mut().for_each(|(fragment, _)| fragment.markable = false);
        }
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
            _ => drop(lowering.opaque(role, part)),
        }
        lowering.marked(part);
        Ok(())
    }
}
