//! Writes and amends a Chat Completions request.

use std::sync::Arc;

use tersec_ir::{CacheKind, Refusals, Role};

use super::Chat;
use crate::anthropic::Anthropic;
use crate::dialect::{Marking, WriteRequest};
use crate::document::Document;
use crate::draft::{Draft, Part, ToolSpec, turns};
use crate::json::{Json, Raw, object, raw};
use crate::openai;
use crate::picture::ImageSource;

impl WriteRequest for Chat {
    fn text_block(&self, text: &str) -> Raw {
        object!("type": "text", "text": text)
    }

    fn image_block(&self, source: &ImageSource) -> Raw {
        object!("type": "image_url", "image_url": object!("url": source.url()))
    }

    /// Gateways to Claude take its own markers, on parts of content.
    fn marker(&self, marking: Marking) -> &'static str {
        if marking.cache == CacheKind::Marked { Anthropic.marker(marking) } else { openai::marker(marking) }
    }

    fn drop_implicit_marker(&self, document: &mut Document) -> bool {
        openai::drop_implicit_marker(document)
    }

    fn declaration(&self, tool: &ToolSpec) -> Raw {
        let schema = &tool.schema;
        let strict = tool.strict.then_some(true);
        let function = object!("name": tool.name, "description": tool.description, "parameters": schema, "strict": strict);
        object!("type": "function", "function": function)
    }

    fn messages(&self, parts: &[Part]) -> Vec<Raw> {
        let mut messages = Vec::new();
        for (role, parts) in turns(parts, Role::name) {
            let mut blocks = Vec::new();
            let mut calls = Vec::new();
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
            "tools": (!draft.tools.is_empty()).then(|| self.tools(&draft.tools)),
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

    fn lost_of_tool(&self, tool: &ToolSpec) -> Option<String> {
        tool.unplain_name()
    }

    fn lost_settings(&self, draft: &Draft, refuses: Refusals) -> Vec<String> {
        let is_refused = refuses.chat_tools && !draft.tools.is_empty();
        Vec::from_iter(
            is_refused.then(|| "the tools, which this model takes only in openai-responses".to_owned()),
        )
    }

    fn narrow(&self, document: &mut Document, names: &[String]) {
        let entry = |name: &String| {
            let is_named =
                |tool: &Arc<str>| Json(tool).at(&["custom", "name"]).and_then(Json::word) == Some(name);
            if document.list("tools").iter().any(is_named) {
                object!("type": "custom", "custom": object!("name": name))
            } else {
                object!("type": "function", "function": object!("name": name))
            }
        };
        let choice = openai::allowed_tools("auto", names.iter().map(entry).collect(), true);
        document.set("tool_choice", &choice);
    }
}
